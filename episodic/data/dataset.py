"""Construction of a training dataset from a user's DataFrames."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from episodic.arrays import Floats, Ints, Mask
from episodic.data.column_names import find_names, normalize_name
from episodic.data.column_status import ColumnStatus
from episodic.data.groups import Groups, detect_groups
from episodic.data.leaks import find_leak_suspects, find_outcome_columns
from episodic.data.letter_case import separate_letter_cases
from episodic.data.missing_periods import count_ambiguous_periods, fill_missing_periods
from episodic.data.notes import describe_excluded_leak, describe_reinterpretations
from episodic.data.number_formats import NumberFormat
from episodic.data.parsing.columns import TYPED_PARSE_OPTIONS, ParseOptions, parse_table
from episodic.data.parsing.date_parts import join_date_parts
from episodic.data.parsing.missing_values import find_blank_class_markers
from episodic.data.period_options import DEFAULT_PERIOD_OPTIONS, PeriodOptions
from episodic.data.resampling import Resampler, list_series_candidates
from episodic.data.row_matching import compute_row_keys
from episodic.data.sample_weights import describe_zero_weights, normalize_weights, read_weights
from episodic.data.screening import find_excluded_columns
from episodic.data.table import (
    Kind,
    Labels,
    Selection,
    Table,
    concatenate_tables,
    format_cell,
    is_missing,
    normalize_category,
    to_numeric,
)
from episodic.data.text import has_usable_parts
from episodic.data.time_index import TimeIndex, detect_time_index, is_time_header
from episodic.diagnostics import Diagnostic, Severity
from episodic.errors import Option, OptionHint, require
from episodic.formatting import format_count, format_list, quote_value

MAX_INPUTS, MAX_TARGETS, MAX_CLASSES = 2000, 50, 100


class SplitOptions(NamedTuple):
    """The user's choice of split strategy, time column and group column."""

    split: str = "auto"
    time: str | None = None
    groups: pd.Series[Any] | None = None


DEFAULT_SPLIT_OPTIONS = SplitOptions()


@dataclass(frozen=True)
class UnlabelledRows:
    """Rows without a target, for the Predict tab."""

    numbers: Ints  # one-based row numbers in the user's table; 0 for a generated row
    inputs: Table

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Selection) -> UnlabelledRows:
        return UnlabelledRows(self.numbers[rows], self.inputs[rows])

    def __add__(self, other: UnlabelledRows) -> UnlabelledRows:
        numbers = np.r_[self.numbers, other.numbers]
        return UnlabelledRows(numbers, concatenate_tables([self.inputs, other.inputs]))


@dataclass(frozen=True)
class Dataset:
    inputs: Table
    targets: Table
    numbers: Ints  # row numbers in the user's table
    unlabelled: UnlabelledRows
    labels: tuple[Any, ...] | None  # the classes, if the target has classes
    column_status: dict[str, ColumnStatus]
    notes: list[Diagnostic] = field(default_factory=list)
    timeline: TimeIndex | None = None
    groups: Groups | None = None  # None if there is a timeline
    weights: Floats | None = None  # sample weights: positive, finite and as given
    leak_suspects: tuple[str, ...] = ()
    has_column_names: bool = True
    ledger: Table | None = None  # the daily totals, if the rows were resampled
    number_formats: dict[str, NumberFormat] = field(default_factory=dict)

    @property
    def has_group_input(self) -> bool:
        return self.groups is not None and self.groups.name in self.inputs.columns

    def drop_inputs(self, names: Sequence[str]) -> Dataset:
        """Return the dataset with the inputs in `names` left out as leaks."""
        return replace(
            self,
            inputs=self.inputs.drop_columns(names),
            unlabelled=replace(self.unlabelled, inputs=self.unlabelled.inputs.drop_columns(names)),
            column_status=self.column_status | dict.fromkeys(names, ColumnStatus.LEAK),
        )

    def fill_missing_periods(self) -> Dataset:
        """Return the dataset with a row of zeros for each missing period that is not unlabelled."""
        require(
            self.timeline and self.timeline.step and not self.labels,
            "missing_periods takes a numeric target over time, with at most one row for each "
            "period and series. This table was not read as one.",
            OptionHint(Option.RESAMPLE),
        )
        assert self.timeline
        zeros, sources = fill_missing_periods(self.timeline, self.inputs, [])
        keys = [self.timeline.column, *self.timeline.series]
        known, added = compute_row_keys(
            self.unlabelled.inputs.select_columns(keys), zeros.select_columns(keys)
        )
        is_new = ~np.isin(added, known)
        if not (count := int(is_new.sum())):
            return self
        data = self[np.r_[np.arange(len(self.inputs)), sources[is_new]]]
        for values in data.targets.columns.values():
            to_numeric(values)[-count:] = 0
        last_number = np.r_[self.numbers, self.unlabelled.numbers].max()
        data.numbers[-count:] = last_number + 1 + np.arange(count)
        note = Diagnostic(
            "zeros_added", f"Counted {format_count(count, 'missing period')} as 0.", Severity.NOTICE
        )
        return replace(
            data, inputs=concatenate_tables([self.inputs, zeros[is_new]]), notes=[*self.notes, note]
        )

    def flag_leak_suspects(self) -> Dataset:
        exempt = {self.timeline.column, *self.timeline.series} if self.timeline else set()
        return replace(self, leak_suspects=find_leak_suspects(self.inputs, self.targets, exempt))

    @property
    def input_columns(self) -> list[str]:
        """The user's columns from which the inputs are parsed."""
        used = (ColumnStatus.INPUT, ColumnStatus.DATE_PART)
        return [name for name, status in self.column_status.items() if status in used]

    @cached_property
    def relative_weights(self) -> Floats:
        """The sample weights with a mean of 1; all 1 if none were given."""
        return normalize_weights(self.weights, len(self.numbers))

    def get_normalized_weights(self, rows: Ints) -> Floats:
        """Return the sample weights of `rows`, with a mean of 1."""
        return normalize_weights(self.relative_weights[rows], len(rows))

    def __getitem__(self, rows: Ints) -> Dataset:
        return replace(
            self,
            inputs=self.inputs[rows],
            targets=self.targets[rows],
            numbers=self.numbers[rows],
            groups=self.groups and self.groups[rows],
            weights=None if self.weights is None else self.weights[rows],
        )


def build_dataset(
    inputs: pd.DataFrame,
    targets: pd.DataFrame,
    classes: bool,
    chosen: Sequence[str] | None = None,
    *,
    named: bool = True,
    numbers: Ints | None = None,
    parse_options: ParseOptions = TYPED_PARSE_OPTIONS,
    categories: Sequence[str] = (),
    ignored: Sequence[str] = (),
    split_options: SplitOptions = DEFAULT_SPLIT_OPTIONS,
    period_options: PeriodOptions = DEFAULT_PERIOD_OPTIONS,
    weights: pd.Series[Any] | None = None,
) -> Dataset:
    """Parse and screen the columns, and detect the time index or the groups.

    `chosen` lists the inputs and disables screening. `categories` are parsed as text. A column
    with the name of `weights` is not an input.
    """
    builder = _DatasetBuilder(inputs, targets, named, numbers, parse_options, split_options)
    builder.parse_targets(classes, categories)
    if weights is not None:
        builder.apply_weights(weights, chosen or ())
    builder.validate_row_count()
    builder.parse_inputs(chosen, ignored, categories)
    if period_options.resample:
        builder.resample_rows(period_options, infers_series=chosen is None)
    elif chosen is None:
        builder.screen_inputs()
    builder.resolve_time_index(period_options.is_sparse)
    builder.drop_excluded_inputs()
    data = _resolve_missing_periods(builder.build_dataset(classes), period_options)
    return data.flag_leak_suspects()


def _resolve_missing_periods(data: Dataset, options: PeriodOptions) -> Dataset:
    """Apply `options.missing_periods`. Without it, raise if a forecast depends on it."""
    timeline = data.timeline
    if options.missing_periods == "zero" and not options.resample:
        return data.fill_missing_periods()
    if options.defines_missing_periods or data.labels or not (timeline and timeline.step):
        return data
    if not (count := count_ambiguous_periods(timeline, data.inputs, data.targets)):
        return data
    unit, hint = timeline.step.get_unit_name(timeline.dated), OptionHint(Option.MISSING_PERIODS)
    problem = f"The table has no row for {format_count(count, unit)} of its series."
    last_time = np.nanmax(timeline.get_times(data.inputs))
    require(
        not (options.horizon or (timeline.get_times(data.unlabelled.inputs) > last_time).any()),
        f"{problem} They may mean zero or unknown, and the forecast depends on which.",
        hint,
        *[OptionHint(Option.RESAMPLE)] * (timeline.dated and count > len(data.inputs)),
    )
    note = Diagnostic(
        "periods_missing", f"{problem} They count as unknown.", Severity.NOTICE, hints=(hint,)
    )
    return replace(data, notes=[*data.notes, note])


class _DatasetBuilder:
    """The intermediate state of `build_dataset`, which calls the methods in their order here."""

    inputs: Table
    targets: Table
    is_labelled: Mask
    time_index: TimeIndex | None

    def __init__(
        self,
        input_frame: pd.DataFrame,
        target_frame: pd.DataFrame,
        has_names: bool,
        row_numbers: Ints | None,
        parse_options: ParseOptions,
        split_options: SplitOptions,
    ) -> None:
        self.input_frame, self.target_frame, self.has_names = input_frame, target_frame, has_names
        self.row_numbers = np.arange(len(target_frame)) + 1 if row_numbers is None else row_numbers
        self.parse_options, self.split_options = parse_options, split_options
        self.statuses = dict.fromkeys(input_frame.columns, ColumnStatus.IGNORED)
        self.excluded: dict[str, ColumnStatus] = {}
        self.diagnostics: list[Diagnostic] = []
        self.weights: Floats | None = None
        self.ledger: Table | None = None

    @property
    def labelled_rows(self) -> Selection:
        return slice(None) if self.is_labelled.all() else self.is_labelled  # a slice copies nothing

    def parse_targets(self, has_classes: bool, categories: Sequence[str]) -> None:
        names = self.target_frame.columns
        require(
            len(names) <= MAX_TARGETS,
            f"A model has at most {MAX_TARGETS} targets; got {len(names)}.",
        )
        require(
            not has_classes or len(names) == 1,
            f"A model of classes has one target; got {len(names)}.",
        )
        kinds = dict.fromkeys(names, Kind.CATEGORY if has_classes else Kind.NUMBER)
        self.targets = parse_table(self.target_frame, kinds, self.parse_options)
        if has_classes and names[0] not in categories:
            ((name, labels),) = cast(dict[str, Labels], self.targets.columns).items()
            self.targets = Table({name: mask_blank_markers(name, labels)}, self.targets.kinds)
        self.is_labelled = ~np.any(list(map(is_missing, self.targets.columns.values())), axis=0)

    def apply_weights(self, column: pd.Series[Any], input_names: Sequence[str]) -> None:
        """Read the sample weights, and delete the rows whose weight is 0."""
        name = str(column.name)
        require(
            normalize_name(name) not in map(normalize_name, [*self.targets.columns, *input_names]),
            f"The weights {quote_value(name)} cannot also be a target or an input.",
        )
        self.statuses[name] = ColumnStatus.WEIGHT
        self.input_frame = self.input_frame.drop(columns=name, errors="ignore")
        self.weights = read_weights(column, self.is_labelled, self.parse_options)
        if (rows := self.weights != 0).all():
            return
        require(
            self.is_labelled[rows].any(),
            f"Every weight in {quote_value(name)} is zero, so no row counts.",
        )
        self.diagnostics.append(describe_zero_weights(int((~rows).sum())))
        self.input_frame, self.target_frame = self.input_frame[rows], self.target_frame[rows]
        self.targets, self.is_labelled = self.targets[rows], self.is_labelled[rows]
        self.row_numbers, self.weights = self.row_numbers[rows], self.weights[rows]
        if (groups := self.split_options.groups) is not None:
            self.split_options = self.split_options._replace(groups=groups[rows])

    def validate_row_count(self) -> None:
        names = format_list(map(quote_value, self.targets.columns))
        row_count = int(self.is_labelled.sum())
        require(
            row_count >= 2,
            f"Learning takes two rows with a value in {names}; "
            f"got {format_count(row_count, 'sample')}.",
        )

    def parse_inputs(
        self, input_names: Sequence[str] | None, ignored: Sequence[str], categories: Sequence[str]
    ) -> None:
        frame = self.input_frame.drop(columns=list(ignored))
        if input_names is not None:
            frame = frame.iloc[:, sorted(set(find_names(input_names, list(frame.columns))))]
        require(len(frame.columns), "The table has no column to use as an input.")
        table = parse_table(frame, dict.fromkeys(categories, Kind.CATEGORY), self.parse_options)
        table = join_date_parts(table, frame, self.parse_options, categories)
        for name in frame.columns:
            self.statuses[name] = (
                ColumnStatus.INPUT if name in table.kinds else ColumnStatus.DATE_PART
            )
        self.diagnostics += describe_reinterpretations(table, frame)
        self.diagnostics += describe_reinterpretations(self.targets, self.target_frame)
        self.inputs, self.targets = separate_letter_cases(table, self.targets, self.labelled_rows)

    def resample_rows(self, options: PeriodOptions, infers_series: bool) -> None:
        """Replace the rows by their totals. The inputs become the time and the series columns."""
        assert options.resample
        inputs, (split, time, groups) = self.inputs, self.split_options
        require(
            Kind.CATEGORY not in self.targets.kinds.values()
            and (self.weights is None and groups is None and split != "random"),
            "resample makes a time series of totals, so it takes no classes, row weights, groups "
            "or random split.",
        )
        dates = [name for name, kind in inputs.kinds.items() if kind == Kind.DATE]
        if time is not None:
            time = _resolve_time_column(time, inputs, list(self.input_frame.columns))
        time = time or next(iter(dates), "")
        require(time in dates, "resample takes a column of dates.", OptionHint(Option.TIME))
        names = [name for name in inputs.columns if name != time]
        if infers_series:
            self.excluded = find_excluded_columns(inputs.select_columns(names), self.has_names)
            names = list_series_candidates(inputs.drop_columns([time, *self.excluded]))
        resampler = Resampler.from_options(options, time, names, self.targets.columns)
        table = Table(inputs.columns | self.targets.columns, inputs.kinds | self.targets.kinds)
        table, skip_notes = resampler.select_transactions(table)
        if infers_series:
            resampler = resampler.infer_series(table)
            table = table.select_columns(resampler.columns)
        totals, edge_notes = resampler.resample(table)
        resampler.validate_totals(totals)

        others = inputs.drop_columns(resampler.columns).columns
        for name in others:
            status = self.excluded.pop(name, ColumnStatus.NOT_A_SERIES)
            self.statuses |= dict.fromkeys([name, *inputs.formats[name].parts], status)
        hints = (OptionHint(Option.INPUTS),) if others and infers_series else ()
        note = Diagnostic("rows_resampled", resampler.describe_totals(len(table)), hints=hints)
        self.diagnostics += [note, *skip_notes, *edge_notes]
        self.inputs, self.targets = (
            replace(totals.select_columns(part.drop_columns(others).columns), formats=part.formats)
            for part in (inputs, self.targets)
        )
        self.is_labelled, self.row_numbers = np.ones(len(totals), bool), np.arange(len(totals)) + 1
        self.split_options, self.ledger = SplitOptions(split, time), resampler.build_ledger(table)

    def screen_inputs(self) -> None:
        """Mark constant columns, identifiers and target leaks as excluded."""
        self.excluded = find_excluded_columns(self.inputs, self.has_names)
        target = to_numeric(next(iter(self.targets[self.labelled_rows].columns.values())))
        for name, values in self.inputs[self.labelled_rows].columns.items():
            is_unique = self.excluded.get(name) in (ColumnStatus.IDENTIFIER, ColumnStatus.FREE_TEXT)
            if is_unique and isinstance(values, Labels) and has_usable_parts(values, target):
                del self.excluded[name]
        candidates, rows = self.inputs.drop_columns(self.excluded), self.labelled_rows
        if self.has_names and candidates.columns:
            leaks = find_outcome_columns(candidates[rows], self.targets[rows])
            if len(leaks) < len(candidates.columns):
                self.excluded |= dict.fromkeys(leaks, ColumnStatus.LEAK)
                self.diagnostics += map(describe_excluded_leak, leaks)

    def resolve_time_index(self, is_sparse: bool) -> None:
        """Set `time_index`. Its column is an input even if it was screened out."""
        excluded, options, rows = self.excluded, self.split_options, self.labelled_rows
        row_numbers = [name for name in excluded if excluded[name] == ColumnStatus.ROW_NUMBER]
        counters = list(filter(is_time_header, row_numbers))
        personal = [name for name in excluded if excluded[name] == ColumnStatus.PERSONAL]
        usable = [name for name in self.inputs.columns if name not in excluded]
        if options.time is not None:
            time = _resolve_time_column(options.time, self.inputs, list(self.input_frame.columns))
            options, usable = options._replace(time=time), [*usable, time]
            excluded.pop(time, None)
        reasons = format_list(f"{quote_value(name)} ({excluded[name]})" for name in excluded)
        require(usable, f"No column is usable as an input: {reasons}.", OptionHint(Option.INPUTS))
        for name, status in excluded.items():
            self.statuses |= dict.fromkeys([name, *self.inputs.formats[name].parts], status)

        candidates = self.inputs.select_columns([*usable, *personal, *counters])
        index = _resolve_time_index(candidates[rows], self.targets[rows], options, is_sparse)
        if index and index.column in counters:
            excluded.pop(index.column, None)
            self.statuses[index.column] = ColumnStatus.INPUT
        if index and not set(index.series).isdisjoint(personal):
            index = TimeIndex(index.column, index.dated)  # the series' key is not an input
        self.time_index = index

    def drop_excluded_inputs(self) -> None:
        self.inputs = self.inputs.drop_columns(self.excluded)
        require(
            len(self.inputs.columns) <= MAX_INPUTS,
            f"There are {len(self.inputs.columns):,} inputs; the limit is {MAX_INPUTS:,}.",
            OptionHint(Option.INPUTS),
        )

    def build_dataset(self, has_classes: bool) -> Dataset:
        rows, is_unlabelled = self.labelled_rows, ~self.is_labelled
        inputs, targets, labels = self.inputs[rows], self.targets[rows], None
        groups = self._resolve_groups(inputs)
        if has_classes:
            labels = collect_class_labels(self.target_frame.iloc[:, 0][self.is_labelled], targets)
        return Dataset(
            inputs,
            targets,
            self.row_numbers[rows],
            UnlabelledRows(self.row_numbers[is_unlabelled], self.inputs[is_unlabelled]),
            labels,
            dict.fromkeys(targets.columns, ColumnStatus.TARGET) | self.statuses,
            self.diagnostics,
            self.time_index,
            groups,
            None if self.weights is None else self.weights[rows],
            has_column_names=self.has_names,
            ledger=self.ledger,
        )

    def _resolve_groups(self, labelled_inputs: Table) -> Groups | None:
        if (column := self.split_options.groups) is not None:
            groups = Groups.from_column(column, self.labelled_rows).match_input_name(
                labelled_inputs
            )
            require(
                groups.count > 1, f"Every row is in the same group of {quote_value(groups.name)}."
            )
            return groups
        if self.has_names and self.split_options.split == "auto" and not self.time_index:
            return detect_groups(self.input_frame, self.labelled_rows, self.statuses)
        return None


def _resolve_time_column(time_name: str, table: Table, names: list[str]) -> str:
    """Return the input that `time_name` refers to. A date part refers to its joined date."""
    name = names[find_names([time_name], names)[0]]
    name = next(
        (date_name for date_name, text in table.formats.items() if name in text.parts), name
    )
    require(name in table.columns, f"The time column {quote_value(name)} must be among the inputs.")
    return name


def _resolve_time_index(
    inputs: Table, targets: Table, options: SplitOptions, is_sparse: bool
) -> TimeIndex | None:
    split, time, groups = options
    require(
        groups is None or (time is None and split != "time"),
        "Rows are held out by time or by group, and both were asked for. Choose one. Several "
        "series over time, such as shops, need no groups.",
    )
    if split == "random" or groups is not None:
        return None
    return detect_time_index(inputs, targets, time, split == "time", is_sparse)


def mask_blank_markers(name: str, labels: Labels, classes: Sequence[str] = ()) -> Labels:
    """Return `labels` with markers such as n/a as blanks, except those in `classes`."""
    markers = find_blank_class_markers(name, [*classes, *labels.texts]) - set(
        map(normalize_category, classes)
    )
    texts = np.where([key in markers for key in labels.keys], "", labels.texts)
    return Labels.from_texts(texts, labels.codes)


def collect_class_labels(cells: pd.Series[Any], targets: Table) -> tuple[Any, ...]:
    """Return the sorted classes, each in its most frequent original form in `cells`."""
    ((name, column),) = cast(dict[str, Labels], targets.columns).items()
    levels: list[Any] = column.factorize_levels()[1]
    require(
        len(levels) > 1,
        f"The target {quote_value(name)} has only one class, {quote_value(levels[0])}.",
    )
    require(
        len(levels) <= MAX_CLASSES,
        f"The target {quote_value(name)} has {len(levels):,} classes; the limit is {MAX_CLASSES}.",
    )
    originals = {format_cell(cell): cell for cell in cells.unique().tolist()}
    if not any(isinstance(cell, str) for cell in originals.values()):
        return tuple(sorted(originals[level] for level in levels))
    rarest_first = np.argsort(np.bincount(column.codes, minlength=len(column.texts)), kind="stable")
    texts_by_key = dict(zip(column.keys[rarest_first], column.texts[rarest_first], strict=True))
    return tuple(sorted(texts_by_key[key] for key in set(column.keys[column.codes])))
