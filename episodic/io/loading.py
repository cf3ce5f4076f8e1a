"""Loading of a Dataset from a file."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from episodic.arrays import Floats
from episodic.data.column_names import find_names, normalize_name
from episodic.data.column_status import ColumnStatus
from episodic.data.dataset import Dataset, SplitOptions, build_dataset
from episodic.data.missing_periods import validate_trailing_zeros
from episodic.data.notes import describe_class_target
from episodic.data.parsing.columns import ParseOptions, parse_table
from episodic.data.period_options import DEFAULT_PERIOD_OPTIONS, PeriodOptions
from episodic.data.screening import find_excluded_columns
from episodic.data.table import Kind, to_numeric
from episodic.diagnostics import Diagnostic
from episodic.errors import require, require_choice
from episodic.formatting import format_list, quote_value
from episodic.io.number_formats import read_number_formats
from episodic.io.readers.table_file import TableFile, read_table
from episodic.io.source import ReadOptions

TASKS = ("auto", "regression", "classification")


def load_dataset(
    path: Path,
    targets: Sequence[str],
    options: ReadOptions,
    inputs: Sequence[str] = (),
    ignore: Sequence[str] = (),
    task: str = "auto",
    binary: bool = True,
    *,
    split: str = "auto",
    time: str | None = None,
    period_options: PeriodOptions = DEFAULT_PERIOD_OPTIONS,
    group: str | None = None,
    weight: str | None = None,
    skipped: Sequence[int] = (),
) -> Dataset:
    """Read the table at `path`, and split it into inputs and `targets`.

    With `binary`, a target of 0 and 1 has two classes. `skipped` lists row numbers to exclude.
    """
    require_choice("task", task, TASKS)
    file = read_table(
        path,
        replace(options, categories=tuple(_expand_comma_lists(options.categories))),
        _expand_comma_lists([*targets, *inputs, *filter(None, [weight])]),
    )
    has_target, is_wide = any(map(file.has_column, _expand_comma_lists(targets))), False
    if len(targets) == 1 and (period_options.horizon or not has_target):
        unpivoted = file.unpivot_periods(targets[0], time)
        file, is_wide = unpivoted, unpivoted is not file
    if task == "auto" and (is_wide or period_options.defines_missing_periods):
        task = "regression"
    frame, parse_options = file.frame, file.source.parse_options
    if skipped:
        frame = frame[~frame.index.isin(skipped)]
    names = list(frame.columns)
    targets, inputs, ignore, categories = (
        _resolve_column_names(values, file)
        for values in (targets, inputs, ignore, options.categories)
    )
    parse_options = replace(
        parse_options, coerce=tuple(_resolve_column_names(options.coerce, file))
    )
    named = [*targets, *inputs, *ignore]
    repeated_names = format_list(quote_value(name) for name in names if named.count(name) > 1)
    require(
        not repeated_names,
        f"The column {repeated_names} is named twice, as a target, an input or one to ignore.",
    )
    has_classes, notes = _has_classes(frame[targets], parse_options, task, categories, binary)
    time, group, weight = (
        None if name is None else names[find_names([file.resolve_name(name)], names)[0]]
        for name in (time, group, weight)
    )
    data = build_dataset(
        frame.drop(columns=targets),
        frame[targets],
        has_classes,
        inputs or None,
        numbers=frame.index.to_numpy(),
        parse_options=parse_options,
        categories=categories,
        ignored=[name for name in ignore if name != weight],
        split_options=SplitOptions(split, time, None if group is None else frame[group]),
        period_options=period_options,
        weights=None if weight is None else frame[weight],
    )
    for name, values in data.targets.columns.items():
        require(
            np.ptp(to_numeric(values)) > 0,
            f"The target {quote_value(name)} is constant, so there is nothing to learn.",
        )
    if is_wide and not period_options.defines_missing_periods:
        validate_trailing_zeros(data.inputs, data.targets, data.timeline)
    column_status = {name: data.column_status.get(name, ColumnStatus.IGNORED) for name in names}
    return replace(
        data,
        column_status=column_status,
        notes=[*file.notes, *notes, *data.notes],
        number_formats=read_number_formats(file, data),
    )


def _expand_comma_lists(values: Sequence[str]) -> list[str]:
    """Return each of `values` both whole and split at commas, since a name may contain a comma."""
    return [*values, *(part for value in values if "," in value for part in value.split(","))]


def _resolve_column_names(values: Sequence[str], file: TableFile) -> list[str]:
    """Return the frame's column names for `values`, omitting those of side tables."""
    names = list(file.frame.columns)
    keys, side_keys = set(map(normalize_name, names)), set(map(normalize_name, file.side_headers))
    requested_names = [
        file.resolve_name(part)
        for value in values
        for part in (
            [value] if normalize_name(file.resolve_name(value)) in keys else value.split(",")
        )
        if normalize_name(part) not in side_keys - keys
    ]
    return list(dict.fromkeys(names[index] for index in find_names(requested_names, names)))


def _has_classes(
    targets: pd.DataFrame,
    parse_options: ParseOptions,
    task: str,
    categories: Sequence[str],
    binary: bool,
) -> tuple[bool, list[Diagnostic]]:
    if task != "auto":
        return task == "classification", []
    table = parse_table(targets, dict.fromkeys(categories, Kind.CATEGORY), parse_options)
    for name, kind in table.kinds.items():
        require(
            kind not in (Kind.DATE, Kind.TIME),
            f"The target {quote_value(name)} is a {kind}. It must hold numbers or classes.",
        )
        if kind != Kind.NUMBER:
            reason = find_excluded_columns(table.select_columns([name]), named=True).get(name)
            require(
                reason in (None, ColumnStatus.CONSTANT, ColumnStatus.EMPTY),
                f"The target {quote_value(name)} holds neither numbers nor classes ({reason}).",
            )
            require(
                len(table.kinds) == 1,
                f"The target {quote_value(name)} holds classes, so it must be the only target.",
            )
            return True, [describe_class_target(name, kind)]
        if binary and len(table.kinds) == 1 and _is_binary(to_numeric(table.columns[name])):
            return True, [describe_class_target(name, kind)]
    return False, []


def _is_binary(numbers: Floats) -> bool:
    return np.unique(numbers[~np.isnan(numbers)]).tolist() == [0, 1]
