"""Merging the rows of an update: those on Data, those typed below them, and the tables'."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from episodic.arrays import Ints, Mask
from episodic.data.row_matching import Checksum
from episodic.data.table import to_numeric
from episodic.diagnostics import Diagnostic
from episodic.errors import EpisodicError, Option, OptionHint
from episodic.formatting import format_count, quote_value
from episodic.model.batches import Batch, get_auxiliary_columns, has_targets, merge_batches
from episodic.model.fitted import Model

_MESSAGES = {
    "rows_repeated": "Counted once: {} that the tables repeat.",
    "rows_corrected": "Changed: {} on Data, to what the table now says.",
    "rows_kept": "Kept: {} that Data has and the table lacks.",
    "rows_dropped": "Left out: {} that Data has and the table lacks.",
    "rows_unused": "Left out: {} whose role on Data was removed.",
    "rows_weightless": "Left out: {} with a weight of 0.",
}


class MergedRows(NamedTuple):
    rows: Batch  # each has its targets, and a weight above 0
    diagnostics: list[Diagnostic]  # the first gives the row counts
    knows_old_rows: bool


def describe_missing_data(model: Model) -> str | None:
    """Return why Data does not suffice for a refit, as a verb phrase, or None if it does."""
    groups, rows = model.report.split.groups, model.contents.rows
    total = format_count(_count_fitted_rows(model), "row")
    if rows is None:
        return f"holds none of its {total}"
    if not model.has_all_rows:
        return f"holds only a sample of its {total}"
    if groups in get_auxiliary_columns(model).keys() - {
        *model.target.names,
        model.report.weight_column,
    }:
        return f"does not hold {quote_value(groups)}, the column by which its rows are grouped"
    return None


def merge_update_rows(
    model: Model,
    stored_rows: Batch,
    typed_rows: Batch,
    tables: Sequence[Batch],
    full_table: bool,
    on_match: str | None,
) -> MergedRows:
    """Return the rows to fit. With `full_table`, `tables` replace `stored_rows`."""
    stored_rows, typed_rows, *tables = (
        batch[has_targets(model, batch.table)] for batch in (stored_rows, typed_rows, *tables)
    )
    table_rows = _merge_tables(model, tables, full_table, on_match) if tables else stored_rows[:0]
    has_old_rows = bool(table_rows.old.any())
    rows, is_superset, corrected_count, missing_count = merge_batches(
        model, stored_rows, table_rows, on_match, full_table or has_old_rows
    )
    is_complete = model.has_all_rows or (
        len(stored_rows) > 0 and len(table_rows) >= _count_fitted_rows(model)
    )
    is_full = full_table or has_old_rows or (is_superset and is_complete)
    if (reason := describe_missing_data(model)) and not is_full:
        raise EpisodicError(
            f"The workbook {reason}, so it takes the full table: give a file with the old rows and "
            "the new ones, or the old file and then the new one.",
            *([OptionHint(Option.FULL_TABLE)] if tables else []),
        )
    keeps_missing, knows_old_rows = (
        model.has_all_rows and not full_table,
        model.has_all_rows or has_old_rows,
    )
    if not keeps_missing:
        rows = rows[: len(rows) - missing_count]
    if not knows_old_rows:
        rows = replace(rows, old=np.ones(len(rows), bool))
    rows = merge_batches(model, rows, typed_rows, on_match).rows

    input_count = (
        len(typed_rows)
        + sum(map(len, tables))
        + (len(stored_rows) - corrected_count if keeps_missing else 0)
    )
    is_counted = _find_counted_rows(model, rows)
    counts = {
        "rows_repeated": input_count - len(rows),
        "rows_corrected": corrected_count,
        "rows_kept" if keeps_missing else "rows_dropped": missing_count,
        "rows_unused": int(rows.unused.sum()),
        "rows_weightless": int((~is_counted).sum()),
    }
    rows = rows[is_counted & ~rows.unused]
    diagnostics = [_describe_row_counts(rows, knows_old_rows)]
    for code, count in counts.items():
        if count:
            hints = (OptionHint(Option.FULL_TABLE),) if code == "rows_kept" else ()
            message = _MESSAGES[code].format(format_count(count, "row"))
            diagnostics.append(Diagnostic(code, message, hints=hints))
    return MergedRows(rows, diagnostics, knows_old_rows)


def _describe_row_counts(rows: Batch, knows_old_rows: bool) -> Diagnostic:
    message = f"Fitted again on {format_count(len(rows), 'row')}"
    if knows_old_rows:
        message += f": {rows.old.sum():,} from before, and {(~rows.old).sum():,} new."
    else:
        message += (
            ". The workbook does not show which of them the old model learned from. To compare "
            "the two models, give the old table first, and then the new one."
        )
    return Diagnostic("rows_merged", message)


def _merge_tables(
    model: Model, tables: Sequence[Batch], full_table: bool, on_match: str | None
) -> Batch:
    """Merge `tables`, marking old rows by their checksum if Data lacks them."""

    def mark_old_rows(rows: Batch) -> Batch:
        known = model.has_all_rows or rows.old.any()
        return rows if known else replace(rows, old=_find_old_rows(model, rows))

    first, *others = map(mark_old_rows, tables)
    if others and not model.has_all_rows and (full_table or not model.report.checksum):
        is_counted = _find_counted_rows(model, first)
        if is_counted.sum() == _count_fitted_rows(
            model
        ):  # the old table, then the new, as was asked
            first = replace(first, old=is_counted)
    return mark_old_rows(
        reduce(lambda rows, batch: merge_batches(model, rows, batch, on_match).rows, others, first)
    )


def compute_checksum(model: Model, rows: Batch) -> Checksum:
    return Checksum.from_tables(
        rows.table.select_columns(model.encoder.kinds),
        rows.table.select_columns(model.target.names),
    )


def _count_fitted_rows(model: Model) -> int:
    report = model.report
    return report.checksum.rows if report.checksum else sum(report.split.counts)


def _find_counted_rows(model: Model, rows: Batch) -> Mask:
    if name := model.report.weight_column:
        return to_numeric(rows.table.columns[name]) > 0
    return np.ones(len(rows), bool)


def _find_old_rows(model: Model, rows: Batch) -> Mask:
    """Return the mask of the fitted rows if the checksum finds them all, or else all False."""
    old, checksum = np.zeros(len(rows), bool), model.report.checksum
    for order in _iter_row_orders(model, rows) if checksum else ():
        first = order[_find_counted_rows(model, rows)[order]][: _count_fitted_rows(model)]
        if compute_checksum(model, rows[first]) == checksum:
            old[first] = True
            break
    return old


def _iter_row_orders(model: Model, rows: Batch) -> Iterator[Ints]:
    """Yield orders that put the old rows first: appended, prepended, and sorted by time."""
    yield np.arange(len(rows))
    yield np.arange(len(rows))[::-1]
    if time := model.report.split.time_column:
        yield np.argsort(np.nan_to_num(to_numeric(rows.table.columns[time])), kind="stable")
