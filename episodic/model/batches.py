"""Batches of rows for an update, and merging two of them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from episodic.arrays import Ints, Mask
from episodic.data.column_names import find_names, select_columns
from episodic.data.dataset import mask_blank_markers
from episodic.data.overlap import count_pairs, find_overlap
from episodic.data.parsing.columns import ParseOptions, parse_table
from episodic.data.row_matching import UNPAIRED, compute_row_keys, match_keys
from episodic.data.sample_weights import read_weights
from episodic.data.table import Kind, Labels, Selection, Table, concatenate_tables, is_missing
from episodic.errors import EpisodicError, Option, OptionHint
from episodic.formatting import format_count, format_list
from episodic.model.fitted import Model

ON_MATCH_ACTIONS = ("append", "replace")
_GROWN_SHARE = 0.9  # a table with this share of another's rows is that table, grown


@dataclass(frozen=True)
class Batch:
    table: Table  # the inputs, the targets, and any weights and groups
    numbers: Ints  # row numbers in the user's table
    old: Mask  # the model was fitted with the row
    unused: Mask  # the user removed its role on Data

    @classmethod
    def from_new_rows(cls, table: Table, numbers: Ints) -> Batch:
        return cls(table, numbers, np.zeros(len(numbers), bool), np.zeros(len(numbers), bool))

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Selection) -> Batch:
        return Batch(self.table[rows], self.numbers[rows], self.old[rows], self.unused[rows])

    def __add__(self, other: Batch) -> Batch:
        """Concatenate the batches, numbering the rows of `other` after these."""
        return Batch(
            concatenate_tables([self.table, other.table]),
            np.r_[self.numbers, self.numbers.max(initial=0) + 1 + np.arange(len(other))],
            np.r_[self.old, other.old],
            np.r_[self.unused, other.unused],
        )


class MergeResult(NamedTuple):
    rows: Batch
    is_superset: bool  # the later batch is the earlier one, with more rows
    corrected_count: int
    missing_count: int  # earlier rows that the superset lacks; they come last


def get_auxiliary_columns(model: Model) -> dict[str, Kind]:
    """Return the kinds of the target, weight and group columns that are not inputs."""
    report, kinds = model.report, dict.fromkeys(model.target.names, model.target.kind)
    if report.weight_column:
        kinds[report.weight_column] = Kind.NUMBER
    if report.split.groups and report.split.groups not in model.encoder.kinds:
        kinds.setdefault(report.split.groups, Kind.CATEGORY)
    return kinds


def has_targets(model: Model, table: Table) -> Mask:
    return ~np.any([is_missing(table.columns[name]) for name in model.target.names], axis=0)


def read_batch(model: Model, frame: pd.DataFrame, options: ParseOptions) -> Batch:
    """Parse `frame` with the formats that `model` learned."""
    markers = {marker for column in model.encoder.columns for marker in column.text_format.blanks}
    options = replace(options, blanks=(*options.blanks, *markers))
    inputs = model.encoder.parse_frame(frame, _infer_date_order(model, frame, options))
    options = replace(options, coerce=tuple(model.settings.coerce))
    kinds, weight = get_auxiliary_columns(model), model.report.weight_column
    auxiliary = frame.iloc[:, find_names(kinds, list(frame.columns))].set_axis(list(kinds), axis=1)
    columns = parse_table(
        auxiliary[[name for name in kinds if name != weight]], kinds, options
    ).columns
    for name in model.target.names:
        if isinstance(classes := columns[name], Labels):
            known = model.target.predicted_names
            columns[name] = mask_blank_markers(name, classes, known).align_spellings(known)
    table = Table(inputs.columns | columns, inputs.kinds | kinds)
    if weight:
        table.columns[weight] = read_weights(auxiliary[weight], has_targets(model, table), options)
    return Batch.from_new_rows(table, frame.index.to_numpy())


def _infer_date_order(model: Model, frame: pd.DataFrame, options: ParseOptions) -> ParseOptions:
    """Return `options` with the date order that `frame` proves, if the model has none."""
    dates = [column for column in model.encoder.columns if column.kind == Kind.DATE]
    if options.dates or any(
        column.text_format.dates or column.text_format.parts for column in dates
    ):
        return options
    kinds = {column.name: column.kind for column in dates}
    formats = parse_table(select_columns(frame, kinds), kinds, options).formats
    orders = {column.dates for column in formats.values() if column.dates}
    return replace(options, dates=orders.pop()) if len(orders) == 1 else options


def merge_batches(
    model: Model, earlier: Batch, later: Batch, on_match: str | None, is_superset: bool = False
) -> MergeResult:
    """Append `later` to `earlier`, counting repeated rows once.

    Raise EpisodicError for possible corrections, unless `on_match` is set or `is_superset` says
    that `later` is the full table.
    """
    if not len(later):
        return MergeResult(earlier, False, 0, 0)
    if on_match == "append" and not is_superset:
        return MergeResult(earlier + later, False, 0, 0)
    names = [*model.encoder.kinds, *model.target.names]
    old, new = earlier.table.select_columns(names), later.table.select_columns(names)
    repeats, candidates = find_overlap(old, new, _get_unique_key(model, old))
    if (candidates != UNPAIRED).any() and not (is_superset or on_match):
        rows = later.numbers[candidates != UNPAIRED]
        raise EpisodicError(
            f"{format_count(len(rows), 'row')} of the new table (row "
            f"{format_list(map(str, rows))}) match earlier rows too closely for chance. They may "
            "be corrections, or new observations.",
            OptionHint(Option.ON_MATCH),
        )
    pairs = np.maximum(repeats, candidates)
    equal = match_keys(*compute_row_keys(old, new))
    if is_superset and count_pairs(equal) > count_pairs(pairs):
        pairs = equal
    is_superset = is_superset or count_pairs(pairs) >= _GROWN_SHARE * len(earlier)
    later = replace(
        later,
        old=later.old | np.r_[earlier.old, False][pairs],
        unused=later.unused | np.r_[earlier.unused, False][pairs],
    )
    known, (old_keys, new_keys) = pairs != UNPAIRED, compute_row_keys(old, new)
    corrected_count = int((old_keys[pairs[known]] != new_keys[known]).sum())
    if is_superset:
        missing = earlier[np.setdiff1d(np.arange(len(earlier)), pairs)]
        return MergeResult(later + missing, True, corrected_count, len(missing))
    order = np.arange(len(earlier))
    order[pairs[known]] = len(earlier) + np.flatnonzero(known)
    revised = replace((earlier + later)[order], numbers=earlier.numbers)
    return MergeResult(revised + later[~known], False, corrected_count, 0)


def _get_unique_key(model: Model, table: Table) -> list[str]:
    """Return the time and series columns, if a series has one row for each period."""
    split = model.report.split
    if not (split.latest_train and split.time_column):
        return []
    periods = table.select_columns([split.time_column, *model.encoder.series])
    return (
        list(periods.columns)
        if pd.Index(compute_row_keys(periods, periods[:0])[0]).is_unique
        else []
    )
