"""Labels that differ only in letter case, such as the genotypes AA, Aa and aa."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import scipy

from episodic.arrays import Floats, Ints
from episodic.data.privacy import MIN_ROWS
from episodic.data.table import (
    Kind,
    Labels,
    Selection,
    Table,
    Values,
    find_case_collisions,
    to_numeric,
    trim_spaces,
)

_INPUT_SIGNIFICANCE = 1e-3  # a needless distinction costs an input little
_CLASS_SIGNIFICANCE = 1e-6
_MAX_COVARIATES, _MAX_LEVELS, _MAX_ROWS = 30, 20, 20_000


def separate_letter_cases(
    inputs: Table, targets: Table, labelled_rows: Selection = slice(None)
) -> tuple[Table, Table]:
    """Return both tables with the letter cases of a column kept apart if they differ.

    An input's cases differ if they predict a target, and a target's if an input predicts them.
    """

    def separate_column(table: Table, others: Table, is_input: bool) -> Table:
        columns = dict(table.columns)
        for name, values in table.columns.items():
            if not isinstance(values, Labels) or not (keys := _find_common_collisions(values)):
                continue
            exact = values.distinguish_case(keys)
            rows = np.arange(len(values))[labelled_rows][:: 1 + len(values) // _MAX_ROWS]
            responses = np.array([*_encode_columns(others[rows])]).reshape(-1, len(rows))
            covariates = table.select_columns(other for other in table.columns if other != name)
            if is_input and covariates.columns:
                responses = _remove_linear_effects(responses, covariates[rows])
            groups = values[rows].factorize_levels()[0]
            subgroups = exact[rows].factorize_levels()[0]
            significance = _INPUT_SIGNIFICANCE if is_input else _CLASS_SIGNIFICANCE
            if not groups.any() or _compute_p_value(responses, groups, subgroups) < significance:
                columns[name] = exact
        return replace(table, columns=columns)

    return separate_column(inputs, targets, True), separate_column(targets, inputs, False)


def _find_common_collisions(labels: Labels) -> set[str]:
    """Return the keys that have several spellings in `MIN_ROWS` rows or more each."""
    if len(set(labels.keys)) == len(labels.keys):
        return set()
    row_counts = pd.Series(np.bincount(labels.codes, minlength=len(labels.texts)))
    totals = row_counts.groupby(np.array(list(map(trim_spaces, labels.texts)), dtype=object)).sum()
    return find_case_collisions(totals.index[totals >= MIN_ROWS])


def _encode_columns(table: Table) -> Iterator[Floats]:
    """Yield ranks for numbers and indicators for labels. A date may only tell sources apart."""
    names = [name for name, kind in table.kinds.items() if kind != Kind.DATE]
    for name in names[:_MAX_COVARIATES]:
        values: Values = table.columns[name]
        if isinstance(values, Labels):
            levels = to_numeric(values)
            yield from (1.0 * (levels == level) for level in np.unique(levels)[:_MAX_LEVELS])
        else:
            yield pd.Series(values).rank(pct=True).fillna(0.5).to_numpy()


def _remove_linear_effects(responses: Floats, covariates: Table) -> Floats:
    row_count = responses.shape[1]
    design = np.column_stack([np.ones(row_count), *_encode_columns(covariates)])
    design = design[:, : 1 + row_count // 10]
    return responses - (design @ np.linalg.lstsq(design, responses.T)[0]).T


def _compute_p_value(responses: Floats, groups: Ints, subgroups: Ints) -> float:
    """Return the Bonferroni-corrected p-value of an F-test of `subgroups` nested in `groups`."""
    added_count, residual_count = subgroups.max() - groups.max(), len(groups) - subgroups.max() - 1
    if not (added_count and residual_count and len(responses)):
        return 1.0
    frame = pd.DataFrame(responses.T)
    coarse, fine = (
        np.square(frame - frame.groupby(keys).transform("mean")).sum()
        for keys in (groups, subgroups)
    )
    statistic = ((coarse - fine) / added_count / (fine / residual_count + 1e-12)).max()
    return float(len(responses) * scipy.special.fdtrc(added_count, residual_count, statistic))
