"""Which labels a workbook without data may list."""

from collections.abc import Sequence

from episodic.data.column_names import find_names, split_names
from episodic.data.pii import has_personal_header, has_personal_values
from episodic.data.table import Column, Kind
from episodic.diagnostics import Diagnostic
from episodic.errors import EpisodicError, Option, OptionHint
from episodic.formatting import format_list, quote_value
from episodic.preprocessing.encoder import Encoder
from episodic.preprocessing.targets import Target
from episodic.preprocessing.text_features import WordEffects
from episodic.preprocessing.time_features import SEPARATOR, TimeFeature

MAX_LABELS = 20
ALL_COLUMNS = "all"
_MIN_ACCOUNT_NUMBER = 1e7


def describe_stored_labels(encoder: Encoder, target: Target) -> Diagnostic:
    lists = (
        f"{quote_value(name)}: "
        + (", ".join(labels) if len(labels) <= MAX_LABELS else f"{len(labels):,} labels")
        for name, labels in get_stored_labels(encoder, target).items()
    )
    message = f"The workbook holds no rows. Labels that it lists: {'; '.join(lists) or 'none'}."
    return Diagnostic("labels_listed", message)


def get_stored_labels(encoder: Encoder, target: Target) -> dict[str, list[str]]:
    """Return the labels that a workbook stores, by column, including numeric lookup keys."""
    labels = {name: list(filter(None, encoder.list_categories(name))) for name in encoder.kinds}
    for feature in encoder.features:
        if isinstance(feature, WordEffects):
            labels[feature.source] += feature.categories
        for series_name in feature.categories if isinstance(feature, TimeFeature) else ():
            for name, part in zip(encoder.series, series_name.split(SEPARATOR), strict=False):
                if encoder.kinds[name] == Kind.NUMBER:
                    labels[name].append(part)
    if target.labels:
        labels[target.names[0]] = target.predicted_names
    return {name: list(dict.fromkeys(values)) for name, values in labels.items() if values}


def validate_label_sharing(
    encoder: Encoder,
    target: Target,
    shared_columns: Sequence[str],
    subject: str = "A workbook without data",
) -> None:
    """Raise EpisodicError if a long or personal list would be stored for an unshared column."""
    names, labels = [*encoder.kinds, *target.names], get_stored_labels(encoder, target)
    if list(shared_columns) == [ALL_COLUMNS] and ALL_COLUMNS not in names:
        return
    shared = {names[index] for index in find_names(split_names(shared_columns, names), names)}
    reasons = {
        column.name: "numbers that may identify people"
        for column in encoder.columns
        if _may_store_personal_numbers(column)
    }
    for name, values in labels.items():
        if len(values) > MAX_LABELS:
            reasons[name] = f"{len(values):,} labels"
        elif has_personal_header(name, len(values) > 2) or has_personal_values(values):
            reasons[name] = "labels that may identify people"
    if unshared := [name for name in reasons if name not in shared]:
        lists = format_list(
            (f"{quote_value(name)} ({reasons[name]})" for name in unshared), len(unshared)
        )
        inputs = [name for name in unshared if name in encoder.kinds]
        raise EpisodicError(
            f"{subject} would still list the values of {lists}.",
            OptionHint(Option.SHARE_LABELS, repr(",".join(unshared))),
            *([OptionHint(Option.IGNORE, repr(",".join(inputs)))] if inputs else []),
        )


def _may_store_personal_numbers(column: Column) -> bool:
    """A number that recurs is stored exactly, as the typical value or as a knot of a curve."""
    if column.kind != Kind.NUMBER or not column.text_format.whole or column.highest < 10:
        return False
    if column.has_only_rare_values:
        return False
    is_long_key = column.lowest >= _MIN_ACCOUNT_NUMBER and float(column.typical) % 100 != 0
    return is_long_key or has_personal_header(column.name, may_hold_names=False)
