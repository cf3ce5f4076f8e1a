"""Refitting a model on more rows, with the user's choices kept."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from episodic.arrays import Mask
from episodic.data.dataset import Dataset, UnlabelledRows, collect_class_labels
from episodic.data.groups import Groups
from episodic.data.letter_case import separate_letter_cases
from episodic.data.row_matching import UNPAIRED, compute_row_keys, match_keys
from episodic.data.table import (
    Table,
    concatenate_tables,
    find_case_collisions,
    format_cell,
    normalize_category,
    to_labels,
    to_numeric,
)
from episodic.data.time_index import detect_time_index
from episodic.errors import require
from episodic.model.batches import Batch, has_targets
from episodic.model.fitted import Model
from episodic.model.pipeline import ProgressCallback, copy_user_choices, fit_model
from episodic.model.settings import Settings


def build_update_dataset(model: Model, rows: Batch, sources: Sequence[Batch]) -> Dataset:
    """Return a dataset with the model's columns. Unlabelled rows come from `sources`."""
    require(len(rows) >= 2, f"Learning takes two rows with a target; got {len(rows)}.")
    report, table = model.report, rows.table
    formats = {column.name: column.text_format for column in model.encoder.columns}
    inputs = replace(table.select_columns(model.encoder.kinds), formats=formats)
    targets, time, groups = table.select_columns(model.target.names), report.split.time_column, None
    inputs, targets = separate_letter_cases(inputs, targets)
    if model.target.labels:
        (values,) = targets.columns.values()
        exact = to_labels(values).distinguish_case(
            find_case_collisions(model.target.predicted_names)
        )
        targets = replace(targets, columns={model.target.names[0]: exact})
    if name := report.split.groups:
        groups = Groups.from_column(
            pd.Series(to_labels(table.columns[name]).to_array(), name=name), slice(None)
        )
    options = model.settings.period_options
    data = Dataset(
        inputs,
        targets,
        rows.numbers,
        _collect_unlabelled_rows(model, sources),
        model.target.labels and _merge_class_labels(model.target.labels, targets),
        dict(report.column_status),
        [],
        detect_time_index(inputs, targets, time, is_sparse=options.is_sparse) if time else None,
        groups,
        to_numeric(table.columns[report.weight_column]) if report.weight_column else None,
        has_column_names=report.has_column_names,
        number_formats=dict(report.number_formats),
    )
    if options.missing_periods == "zero":
        data = data.fill_missing_periods()
    return data.flag_leak_suspects()


def fill_full_table(model: Model, rows: Batch) -> Batch:
    """Return `rows` with the zeros that the model's fit added, so that its checksum finds them."""
    data = build_update_dataset(model, rows[has_targets(model, rows.table)], [])
    zeros = data[np.arange(has_targets(model, rows.table).sum(), len(data.inputs))]
    columns = zeros.inputs.columns | zeros.targets.columns
    if name := model.report.weight_column:
        assert zeros.weights is not None
        columns[name] = zeros.weights
    return rows + Batch.from_new_rows(replace(rows.table, columns=columns), zeros.numbers)


def refit_model(
    old: Model,
    data: Dataset,
    settings: Settings,
    progress: ProgressCallback,
    shared_columns: Sequence[str] | None,
) -> Model:
    """Fit `data`, keeping the pending rows of the old Predict tab first on the new one."""
    cases, is_kept = old.contents.unlabelled, _find_pending_rows(old, data)
    focus = int(is_kept[: old.contents.focus_case].sum()) or 1
    cases = cases[is_kept]
    with_cases = replace(data, unlabelled=cases + data.unlabelled)
    new = fit_model(with_cases, settings, progress, shared_columns=shared_columns)
    predict_count = new.contents.unlabelled_counts[0]
    table_row_count = int(np.count_nonzero(cases.numbers))
    contents = replace(
        new.contents,
        unlabelled=cases + new.contents.unlabelled[min(predict_count, len(cases)) :],
        unlabelled_counts=(
            table_row_count + max(predict_count - len(cases), 0),
            table_row_count + len(data.unlabelled),
        ),
        focus_case=focus,
    )
    return copy_user_choices(old, replace(new, contents=contents))


def strip_updated_row_data(old: Model, new: Model, importance: dict[str, float]) -> Model:
    """Return `new` without row data, but with the Predict rows typed into `old`."""
    report = replace(new.report, importance=importance)
    stripped, cases = replace(new, report=report).strip_row_data(), old.contents.unlabelled
    future_rows, focus = stripped.contents.unlabelled, new.contents.focus_case
    if panel := stripped.contents.panel:
        cases = cases[~(to_numeric(cases.inputs.columns[panel.time]) < panel.future_times.min())]
        names = [panel.time, *panel.series]
        future_rows = future_rows[
            _find_absent_rows(
                future_rows.inputs.select_columns(names), cases.inputs.select_columns(names)
            )
        ]
    contents = replace(stripped.contents, unlabelled=cases + future_rows, focus_case=focus)
    return replace(stripped, contents=contents)


def _find_pending_rows(model: Model, data: Dataset) -> Mask:
    """Return the mask of the Predict rows that have no target in `data`, and are not past."""
    cases = model.contents.unlabelled
    is_pending = (cases.numbers == 0) | _find_absent_rows(cases.inputs, data.inputs)
    if data.timeline and model.settings.horizon:
        is_pending &= ~(
            data.timeline.get_times(cases.inputs) <= np.nanmax(data.timeline.get_times(data.inputs))
        )
    return is_pending


def _collect_unlabelled_rows(model: Model, sources: Sequence[Batch]) -> UnlabelledRows:
    """Return the rows of `sources` that have no target and are not on Predict."""
    collected, predict_rows = model.contents.unlabelled[:0], model.contents.unlabelled.inputs
    for source in sources:
        batch = source[~has_targets(model, source.table)]
        rows = UnlabelledRows(batch.numbers, batch.table.select_columns(model.encoder.kinds))
        if len(rows):
            known = concatenate_tables([predict_rows, collected.inputs])
            collected += rows[rows.inputs.filled_rows & _find_absent_rows(rows.inputs, known)]
    return collected


def _find_absent_rows(rows: Table, others: Table) -> Mask:
    return (
        match_keys(*compute_row_keys(others, rows)) == UNPAIRED if len(rows) else np.zeros(0, bool)
    )


def _merge_class_labels(known: tuple[Any, ...], targets: Table) -> tuple[Any, ...]:
    """Return the class labels, keeping the types of the `known` ones."""
    (values,) = targets.columns.values()
    labels = {normalize_category(format_cell(label)): label for label in known}
    numbers = not any(isinstance(label, str) for label in known)

    def resolve_label(text: str) -> Any:
        return labels.get(
            normalize_category(text), int(text) if numbers and _is_integer_text(text) else text
        )

    merged = collect_class_labels(
        pd.Series(list(map(resolve_label, to_labels(values).factorize_levels()[1]))), targets
    )
    return known if set(merged) == set(known) else merged  # keeps the positive class last


def _is_integer_text(text: str) -> bool:
    return text.isdecimal() and str(int(text)) == text
