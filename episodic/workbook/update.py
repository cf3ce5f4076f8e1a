"""Updating a model's workbook with new rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from episodic.diagnostics import Diagnostic
from episodic.errors import EpisodicError, require, require_choice
from episodic.formatting import format_list, quote_value
from episodic.inspection.permutation_importance import compute_permutation_importance
from episodic.io.source import ReadOptions
from episodic.model.batches import (
    ON_MATCH_ACTIONS,
    Batch,
    get_auxiliary_columns,
    has_targets,
    read_batch,
)
from episodic.model.comparison import Comparison, compare_models
from episodic.model.diagnostics import diagnose_newly_varying_columns
from episodic.model.fitted import Model
from episodic.model.limits import MAX_PREDICT_ROWS
from episodic.model.new_rows import read_new_rows
from episodic.model.pipeline import ProgressCallback
from episodic.model.resampled_update import update_totals
from episodic.model.row_merge import compute_checksum, merge_update_rows
from episodic.model.settings import resolve_evaluation_defaults
from episodic.model.update import (
    build_update_dataset,
    fill_full_table,
    refit_model,
    strip_updated_row_data,
)
from episodic.threads import limit_to_one_thread
from episodic.workbook.reading.cells import CellReader
from episodic.workbook.reading.data_tab import DataTab
from episodic.workbook.reading.model import read_format_version, read_model_from_cells
from episodic.workbook.reading.template import is_template
from episodic.workbook.schema import Name
from episodic.workbook.write import write_workbook

_DEFAULTS_USED = (
    "The old workbook does not record how its layers were trained or tested, so the defaults were "
    "used."
)


@dataclass(frozen=True)
class UpdateResult:
    model: Model
    has_data: bool
    notes: list[Diagnostic]
    comparison: Comparison | None  # None if the old rows could not be told apart


def update_workbook(
    workbook: Path,
    tables: Sequence[Path],
    output: Path,
    options: ReadOptions,
    progress: ProgressCallback,
    *,
    full_table: bool = False,
    data: bool = True,
    on_match: str | None = None,
    share_labels: Sequence[str] = (),
) -> UpdateResult:
    """Refit the model and write `output`, which has no data if `workbook` has none."""
    require(tables or not full_table, "The full table was not given. Name it after the workbook.")
    require_choice("on_match", on_match or ON_MATCH_ACTIONS[0], ON_MATCH_ACTIONS)
    cells = CellReader(workbook)
    require(
        not is_template(cells), f"{workbook} is a template. Paste the new rows on its Data tab."
    )
    old = read_model_from_cells(cells)
    require(not old.traces, f"{workbook} is a learning workbook. Use simulate or fit on it.")
    tab = DataTab.from_cells(cells, old)
    stored_rows, typed_rows, table_rows, read_diagnostics = (
        tab.read_fitted_rows(),
        tab.read_added_rows(),
        [],
        list[Diagnostic](),
    )
    for path in tables:
        table_rows.append(_read_update_table(old, path, options, read_diagnostics))
    ledger = old.contents.ledger
    if tables and old.settings.resample:
        totals, full_table, ledger, notes = update_totals(
            old, stored_rows, table_rows, full_table, on_match
        )
        table_rows, on_match, read_diagnostics = [totals], None, read_diagnostics + notes
    elif tables and old.settings.missing_periods == "zero" and (full_table or not old.has_all_rows):
        table_rows[0] = fill_full_table(old, table_rows[0])
    rows, notes, knows_old_rows = merge_update_rows(
        old, stored_rows, typed_rows, table_rows, full_table, on_match
    )
    require(
        tables or len(typed_rows) or old.report.checksum not in (None, compute_checksum(old, rows)),
        f"{workbook} has no new rows. Name a table of them, or type them below Data and save.",
    )

    dataset, settings = (
        build_update_dataset(old, rows, [stored_rows, typed_rows, *table_rows]),
        old.settings,
    )
    if read_format_version(cells) == 1:
        settings = replace(settings, **resolve_evaluation_defaults(dataset, None, None))
        notes.append(Diagnostic("defaults_used", _DEFAULTS_USED))
    if old.override:
        message = f"The layers are new, so the override (layer {old.override}) was not kept."
        notes.append(Diagnostic("override_dropped", message))
    has_data = data and old.contents.rows is not None
    dataset = replace(dataset, notes=[*read_diagnostics, *dataset.notes], ledger=ledger)
    new = refit_model(old, dataset, settings, progress, None if has_data else share_labels)
    is_old = np.pad(rows.old, (0, len(dataset.inputs) - len(rows)))  # added zeros come last
    with limit_to_one_thread():
        comparison = compare_models(old, new, dataset, is_old, progress) if knows_old_rows else None

    progress(f"Writing {output.name}")
    summary = [notes[0], comparison.diagnostic] if comparison else []
    saved = replace(new, report=replace(new.report, notes=(*summary, *new.report.notes)))
    if data and not has_data:
        saved = strip_updated_row_data(old, saved, compute_permutation_importance(saved))
    predict_rows = min(cells.get_area(Name.PREDICT_INPUTS).height, MAX_PREDICT_ROWS)
    write_workbook(saved, output, data, predict_rows, share_labels)
    written_tabs = CellReader(output).book.sheetnames
    if custom_tabs := [name for name in cells.book.sheetnames if name not in written_tabs]:
        message = (
            f"Tabs that only the old workbook has: {format_list(map(quote_value, custom_tabs))}."
        )
        notes.append(Diagnostic("tabs_not_copied", message))
    return UpdateResult(new, has_data, notes, comparison)


def _read_update_table(
    model: Model, path: Path, options: ReadOptions, notes: list[Diagnostic]
) -> Batch:
    if options.fill_down is None and any(model.report.blank_counts.values()):
        options = replace(options, fill_down=False)  # the model knows blanks as blanks
    file = read_new_rows(
        path, options, model.encoder, get_auxiliary_columns(model), model.report.split.time_column
    )
    notes += [*file.notes, *diagnose_newly_varying_columns(model, file.frame)]
    try:
        rows = read_batch(model, file.frame, file.source.parse_options)
    except EpisodicError as error:
        raise EpisodicError(f"In {path}: {error.problem}", *error.hints) from None
    require(
        has_targets(model, rows.table).any(),
        f"{path} has no row with a value in {format_list(map(quote_value, model.target.names))}.",
    )
    return rows
