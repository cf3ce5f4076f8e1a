"""Detection of target leakage."""

import numpy as np
import pandas as pd

from episodic.arrays import Floats, Ints, Mask
from episodic.data.table import Kind, Labels, Table, Values, is_missing, to_numeric

_MAX_ROWS, _MIN_ROWS = 20_000, 20
_SIGNIFICANCE = 1e-6
_MIN_BLANK_COVERAGE, _MIN_ZERO_COVERAGE = 0.25, 0.9  # of the outcome's rows
_MIN_PURITY = 0.99
_MIN_ZERO_SHARE = 0.1  # with fewer zeros, being 0 is no outcome of a numeric target
_MIN_R2, _MIN_RANK_R2, _MAX_ERROR_RATIO = 0.99, 0.999, 0.03


def find_outcome_columns(inputs: Table, targets: Table) -> list[str]:
    """Return the inputs that are filled only for one outcome, such as a cancellation date."""
    rows = slice(None, None, 1 + len(inputs) // _MAX_ROWS)
    names = []
    for target in targets[rows].columns.values():
        numbers = to_numeric(target)
        has_classes = isinstance(target, Labels) or len(pd.unique(numbers)) == 2
        if not has_classes and np.mean(numbers == 0) < _MIN_ZERO_SHARE:
            continue
        outcomes = pd.factorize(numbers if has_classes else numbers != 0)[0]
        for name, values in inputs[rows].columns.items():
            is_default, coverage = is_missing(values), _MIN_BLANK_COVERAGE
            if outcomes.max() > 1 or not is_default.any():
                coverage = _MIN_ZERO_COVERAGE
            if not is_default.any() and has_classes and outcomes.max() == 1:
                is_default = _find_placeholder(values)
            if _is_confined_to_one_outcome(outcomes, ~is_default, coverage):
                names.append(name)
    return list(dict.fromkeys(names))


def _find_placeholder(values: Values) -> Mask:
    """Return the mask of the commonest value, such as 0 or "none", if several others occur."""
    codes = pd.factorize(to_numeric(values))[0]
    return np.asarray(codes == np.bincount(codes).argmax()) & (codes.max() >= 3)


def _is_confined_to_one_outcome(outcomes: Ints, is_filled: Mask, min_coverage: float) -> bool:
    totals = np.bincount(outcomes)
    counts = np.bincount(outcomes[is_filled], minlength=len(totals))
    count, total = counts.max(), totals[counts.argmax()]
    is_confined = count >= max(_MIN_PURITY * counts.sum(), min_coverage * total)
    # The hypergeometric probability that all the filled rows have this outcome.
    drawn = np.arange(count)
    return bool(is_confined and np.prod((total - drawn) / (len(outcomes) - drawn)) < _SIGNIFICANCE)


def find_leak_suspects(inputs: Table, targets: Table, exempt: set[str]) -> tuple[str, ...]:
    """Return the inputs that alone all but determine a target, unless no other would remain."""
    rows = slice(None, None, 1 + len(inputs) // _MAX_ROWS)
    suspects = tuple(
        name
        for name, values in inputs[rows].columns.items()
        if name not in exempt and len(values) >= _MIN_ROWS
        if any(
            _is_deterministic_predictor(values, inputs.kinds[name], y)
            for y in targets[rows].columns.values()
        )
    )
    return suspects if len(suspects) < len(inputs.columns) else ()


def _is_deterministic_predictor(values: Values, kind: Kind, target: Values) -> bool:
    x, y = to_numeric(values), to_numeric(target)
    if isinstance(target, Labels):
        # Predict each row's class by its neighbour in the order of x. Ties are in random order.
        order = np.random.default_rng(0).permutation(len(x))
        order = order[np.argsort(x[order], kind="stable")]
        class_counts = np.bincount(y.astype(int))
        value_count = len(pd.unique(x)) if kind == Kind.CATEGORY else len(class_counts)
        error_count = np.count_nonzero(np.diff(y[order])) - min(value_count, len(x) // 10) + 1
        minority_count = len(y) - class_counts.max()
        return bool(minority_count >= 10 and error_count <= _MAX_ERROR_RATIO * minority_count)
    is_known = ~np.isnan(x)
    if isinstance(values, Labels) or is_known.mean() < 0.5:
        return False
    pair: Floats = np.array([x[is_known], y[is_known]])
    if not pair.std(axis=1).all():
        return False
    r2 = np.corrcoef(pair)[0, 1] ** 2
    if not 0.3 < r2 <= _MIN_R2:
        return bool(r2 > _MIN_R2)
    return bool(pd.DataFrame(pair.T).corr("spearman").to_numpy()[0, 1] ** 2 > _MIN_RANK_R2)
