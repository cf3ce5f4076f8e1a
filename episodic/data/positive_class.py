"""Selection of the positive class of a binary target, which is the last of its two labels."""

from dataclasses import replace

from episodic.data.dataset import Dataset
from episodic.data.table import format_cell, normalize_category, to_labels
from episodic.diagnostics import Diagnostic
from episodic.errors import Option, OptionHint, require, require_choice
from episodic.formatting import quote_value

_MAX_RARE_SHARE = 1 / 3
_AFFIRMATIVES = ("yes", "y", "true", "t", "1")


def set_positive_class(data: Dataset, label: str) -> Dataset:
    require(data.labels and len(data.labels) == 2, "positive needs a target with two classes.")
    assert data.labels
    require_choice("positive", label, names := list(map(format_cell, data.labels)))
    return data if label == names[1] else replace(data, labels=data.labels[::-1])


def infer_positive_class(data: Dataset) -> Dataset:
    """Return `data` with a rare text label as the positive class, unless the other means yes."""
    match data.labels:
        case (str(first), str(second)) if normalize_category(second) not in _AFFIRMATIVES:
            (column,) = data.targets.columns.values()
            labels = to_labels(column)
            is_first = (labels.keys == normalize_category(first))[labels.codes]
            if 0 < is_first.mean() < _MAX_RARE_SHARE:
                message = f"The cut-off and ranking are for {quote_value(first)}, the rare class."
                hint = OptionHint(Option.POSITIVE, quote_value(second))
                note = Diagnostic("positive_class", message, hints=(hint,))
                return replace(data, labels=(second, first), notes=[*data.notes, note])
    return data
