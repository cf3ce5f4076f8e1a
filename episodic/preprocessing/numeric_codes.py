"""Detection of integer columns that are categorical, such as shop or patient numbers."""

from collections.abc import Iterator
from functools import cache

import numpy as np
import pandas as pd

from episodic.arrays import Floats, Ints
from episodic.data.column_names import tokenize_name
from episodic.data.table import Kind, Labels, Table, to_numeric
from episodic.preprocessing import hyperparameters

_MAX_CODE = 1e15  # a spreadsheet spells longer numbers with an exponent
# Where no other column tells the subjects apart, only its name shows that a column is an amount.
_QUANTITY_HEADER_WORDS = {"age", "height", "length", "weight"}
_QUANTITY_HEADER_WORDS |= {"amount", "cost", "income", "price", "salary"}


def find_code_columns(table: Table, targets: Floats) -> list[str]:
    """Return the columns whose targets agree within a value but jump between adjacent values."""

    @cache
    def rank_targets() -> Floats:  # on the targets themselves, one outlier would make a jump
        return pd.DataFrame(targets.T).rank().to_numpy().T

    def is_code_column(name: str) -> bool:
        values = to_numeric(table.columns[name])
        is_filled = ~np.isnan(values)
        values = values[is_filled]
        if not ((values == np.floor(values)) & (values >= 0) & (values < _MAX_CODE)).all():
            return False
        row_codes = pd.factorize(values, sort=True)[0]
        if not (
            _has_repeated_codes(row_codes)
            and _has_target_discontinuity(row_codes, rank_targets()[:, is_filled])
        ):
            return False
        return all(
            _has_subject_discontinuity(row_codes, subjects, rank_targets()[:, is_filled])
            for subjects in _iter_subject_candidates(table[is_filled], name, row_codes)
        )

    return [
        name
        for name, kind in table.kinds.items()
        if kind == Kind.NUMBER
        and _QUANTITY_HEADER_WORDS.isdisjoint(tokenize_name(name))
        and is_code_column(name)
    ]


def _has_repeated_codes(row_codes: Ints) -> bool:
    row_counts = np.bincount(row_codes)
    return bool((row_counts > 1).sum() >= hyperparameters.MIN_CODES and np.median(row_counts) >= 2)


def _iter_subject_candidates(table: Table, name: str, row_codes: Ints) -> Iterator[Ints]:
    """Yield subject indices defined by recurring pairs of column `name` and another column."""
    names, count = list(table.columns), row_codes.max() + 1
    for other, values in table.columns.items():
        other_codes, distinct = pd.factorize(to_numeric(values), use_na_sentinel=False)
        subjects, pairs = pd.factorize(other_codes * count + row_codes)
        if len(pairs) == count:
            # Of columns that say the same, text names the subject, or else the first does.
            is_subject_key = isinstance(values, Labels) or names.index(other) < names.index(name)
            if is_subject_key and len(distinct) == count:
                yield subjects
        elif len(distinct) >= hyperparameters.MIN_CODES and _has_repeated_codes(subjects):
            yield subjects


def _has_subject_discontinuity(row_codes: Ints, subjects: Ints, targets: Floats) -> bool:
    """Test the subjects' means. By row, an age would jump too, as it has only a few subjects."""
    codes = row_codes[np.unique(subjects, return_index=True)[1]]
    return _has_repeated_codes(codes) and _has_target_discontinuity(
        codes, _compute_group_means(subjects, targets)
    )


def _compute_group_means(groups: Ints, targets: Floats) -> Floats:
    return np.array([np.bincount(groups, target) for target in targets]) / np.bincount(groups)


def _has_target_discontinuity(row_codes: Ints, targets: Floats) -> bool:
    row_counts, means = np.bincount(row_codes), _compute_group_means(row_codes, targets)
    within_variance = np.square(targets - means[:, row_codes]).sum() / (
        len(row_codes) - len(row_counts)
    )
    # Weighted so that, with no real jumps, each squared step would average the variance within.
    weights = 1 / (1 / row_counts[1:] + 1 / row_counts[:-1])
    steps = weights * np.square(np.diff(means)).sum(axis=0)
    # A few large steps are the tiers of an amount, and must not count for more than the rest.
    excess = steps.clip(max=np.quantile(steps, 0.9, method="lower")).mean() - within_variance
    standard_error = within_variance * np.sqrt(
        3 / len(row_counts) + 2 / (len(row_codes) - len(row_counts))
    )
    min_variance_fraction = (
        hyperparameters.JUMP_IF_EVEN
        if row_counts.std() < hyperparameters.EVEN_COUNTS * row_counts.mean()
        else hyperparameters.JUMP_IF_UNEVEN
    )
    return bool(
        excess > hyperparameters.JUMP_STANDARD_ERRORS * standard_error
        and excess / (2 * weights.mean()) > min_variance_fraction * targets.var(axis=1).sum()
    )
