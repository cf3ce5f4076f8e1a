"""Merging of new transactions into a ledger, so that each is counted once.

A ledger has a total for each day and series, and the individual transactions of its last day.
"""

import numpy as np

from episodic.arrays import Ints
from episodic.data.overlap import compute_collision_rate, count_pairs
from episodic.data.parsing.dates import format_serial_day
from episodic.data.resampling import Resampler
from episodic.data.row_matching import UNPAIRED, compute_row_keys, match_keys
from episodic.data.table import Table, concatenate_tables
from episodic.errors import Option, OptionHint, require
from episodic.formatting import format_list

_REPEAT_SIGNIFICANCE = 1e-2


def merge_transactions(
    resampler: Resampler, ledger: Table, transactions: Table, on_match: str | None
) -> tuple[Table, int]:
    """Return the merged ledger, and the number of `transactions` that it already had.

    Raise EpisodicError if both have a day and series with different amounts, unless `on_match` says
    whether to append or to replace.
    """
    if on_match == "append":
        return resampler.build_ledger(concatenate_tables([ledger, transactions])), 0
    last_day = np.floor(resampler.get_times(ledger).max())
    new = resampler.sum_by_day(transactions, last_day)
    days = np.floor(resampler.get_times(new))
    old_cells, new_cells = _compute_cell_keys(resampler, ledger, new)
    pairs = match_keys(*compute_row_keys(ledger, new))
    is_unpaired = ~np.isin(np.arange(len(ledger)), pairs)
    is_conflict = np.isin(new_cells, old_cells[is_unpaired])

    amounts = ledger.select_columns(resampler.targets), new.select_columns(resampler.targets)
    chance = compute_collision_rate(np.concatenate(compute_row_keys(*amounts))) ** count_pairs(
        pairs
    )
    is_repeat = chance < _REPEAT_SIGNIFICANCE
    is_counted = pairs != UNPAIRED
    if days[0] == last_day and on_match is None:  # the transactions may continue the last day
        is_conflict[:] = False
    elif is_repeat and np.floor(resampler.get_times(ledger).min()) < days[0] < last_day:
        is_counted |= is_conflict & (days == days[0])  # an export may start within a day
        is_conflict &= days != days[0]

    if on_match is None:
        is_doubtful = is_conflict if is_repeat else is_conflict | is_counted
        dates = format_list(map(format_serial_day, np.unique(days[is_doubtful])), 4)
        require(
            not is_doubtful.any(),
            f"The totals already have transactions of {dates}. The new ones of the same dates may "
            "replace them, or be further transactions.",
            OptionHint(Option.ON_MATCH),
        )
    kept = ledger[~(is_unpaired & np.isin(old_cells, new_cells[is_conflict]))]
    merged = resampler.build_ledger(concatenate_tables([kept, new[~is_counted]]))
    daily_cells, cells = _compute_cell_keys(
        resampler, new[is_counted & (days < last_day)], transactions
    )
    return merged, int(np.isin(cells, daily_cells).sum() + (is_counted & (days >= last_day)).sum())


def _compute_cell_keys(resampler: Resampler, first: Table, second: Table) -> tuple[Ints, Ints]:
    """Return keys that are equal for rows of the same day and series."""
    tables = [table.drop_columns(resampler.targets) for table in (first, second)]
    for table in tables:
        table.columns[resampler.time] = np.floor(resampler.get_times(table))
    return compute_row_keys(*tables)
