"""Updating the totals of a resampled model with more transactions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from episodic.data.ledger import merge_transactions
from episodic.data.resampling import Resampler
from episodic.data.row_matching import compute_row_keys
from episodic.data.table import Table, concatenate_tables
from episodic.diagnostics import Diagnostic
from episodic.errors import Option, OptionHint, require
from episodic.formatting import format_count
from episodic.model.batches import Batch
from episodic.model.fitted import Model


class UpdatedTotals(NamedTuple):
    rows: Batch
    is_full: bool  # the rows are known to replace those on Data
    ledger: Table
    diagnostics: list[Diagnostic]


def build_resampler(model: Model) -> Resampler:
    time = model.report.split.time_column
    assert time
    series = [name for name in model.encoder.kinds if name != time]
    return Resampler.from_options(model.settings.period_options, time, series, model.target.names)


def update_totals(
    model: Model,
    stored_rows: Batch,
    tables: Sequence[Batch],
    full_table: bool,
    on_match: str | None,
) -> UpdatedTotals:
    """Return the totals of all complete periods, after adding the transactions in `tables`."""
    resampler, diagnostics = build_resampler(model), []
    ledger = old_ledger = None if full_table else model.contents.ledger
    added_count = repeated_count = 0
    for batch in tables:
        transactions, notes = resampler.select_transactions(batch.table)
        ledger, count = (
            merge_transactions(resampler, ledger, transactions, on_match)
            if ledger
            else (resampler.build_ledger(transactions), 0)
        )
        added_count += len(transactions) - count
        repeated_count += count
        diagnostics += notes
    assert ledger
    totals, notes = resampler.resample(ledger)
    message = resampler.describe_totals(added_count)
    if repeated_count:
        message += f" Left out {format_count(repeated_count, 'row')} that had been counted before."
    diagnostics += [Diagnostic("rows_resampled", message), *notes]

    is_full = bool(full_table or old_ledger or model.has_all_rows)
    if model.has_all_rows and not full_table:
        stored = stored_rows.table.select_columns(resampler.columns)
        if old_ledger:
            totals = _apply_changes(resampler, stored, resampler.resample(old_ledger)[0], totals)
        require(
            resampler.get_times(totals).min(initial=np.inf)
            <= np.nanmin(resampler.get_times(stored)),
            "The workbook has no daily totals, so it takes all the transactions: give a file with "
            "the old and the new ones, or the old file and then the new one.",
            OptionHint(Option.FULL_TABLE),
        )
    totals = totals.select_columns(stored_rows.table.columns)
    return UpdatedTotals(
        Batch.from_new_rows(totals, np.arange(len(totals)) + 1), is_full, ledger, diagnostics
    )


def _apply_changes(resampler: Resampler, stored: Table, old: Table, new: Table) -> Table:
    """Return `stored` with the totals that differ between `old` and `new`, keeping other edits."""
    old_keys, new_keys = compute_row_keys(old, new)
    changed = new[~np.isin(new_keys, old_keys)]
    stored_keys, changed_keys = compute_row_keys(
        stored.drop_columns(resampler.targets), changed.drop_columns(resampler.targets)
    )
    totals = concatenate_tables([stored[~np.isin(stored_keys, changed_keys)], changed])
    return totals[np.argsort(resampler.get_times(totals), kind="stable")]
