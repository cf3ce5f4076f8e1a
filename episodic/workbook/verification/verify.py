"""Verifies a workbook's formulas, cached values and predictions."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

from episodic.errors import require_choice
from episodic.model.parallel import start_jobs
from episodic.workbook.grid.engines import ENGINES
from episodic.workbook.reading.cells import CellReader
from episodic.workbook.reading.model import read_format_version, read_model_from_cells
from episodic.workbook.reading.template import is_template
from episodic.workbook.verification.columns import FormulaColumn, iter_manifest_columns
from episodic.workbook.verification.format1 import infer_formula_columns
from episodic.workbook.verification.formulas import find_changed_formulas
from episodic.workbook.verification.predict_tables import (
    PredictTable,
    extend_to_all_rows,
    find_predict_tables,
    get_template_table,
)
from episodic.workbook.verification.predictions import (
    compare_layer_selection,
    compare_predictions,
    find_error_rows,
)
from episodic.workbook.verification.probes import append_probes, insert_probes
from episodic.workbook.verification.values import compare_stored_values, read_stored_values

MIN_PARALLEL_FORMULAS = 150_000
_UPSTREAM = re.compile(r"Inputs|L\d+")


@dataclass
class Findings:
    formulas: int = 0
    changed: list[str] = field(default_factory=list)  # formulas overwritten, cleared or changed
    differing: list[str] = field(default_factory=list)  # cached values that recalculate differently
    disagreeing: list[str] = field(default_factory=list)  # results that differ from Python's

    def __bool__(self) -> bool:
        return bool(self.changed or self.differing or self.disagreeing)


def verify_workbook(path: Path, engine: str = "ironcalc") -> Findings:
    require_choice("engine", engine, ENGINES)
    cells = CellReader(path)
    model = read_model_from_cells(cells, predict_rows=False)
    names = list(model.encoder.kinds)
    overwrites_rows = is_template(cells) or read_format_version(cells) == 1
    if is_template(cells):
        columns, tables = list(iter_manifest_columns(cells)), [get_template_table(cells)]
        probes = insert_probes(model, tables)
    elif overwrites_rows:
        columns = list(infer_formula_columns(cells, len(model.stack.layers)))
        tables = find_predict_tables(cells, names, columns)
        probes = insert_probes(model, tables)
    else:
        columns = list(iter_manifest_columns(cells))
        tables = find_predict_tables(cells, names, columns)
        columns = list(extend_to_all_rows(columns, tables))
        probes = append_probes(cells, model, tables)
    columns.sort(key=_get_dependency_order)

    # A second process reads a large workbook while this one recalculates it.
    if sum(column.area.height for column in columns) > MIN_PARALLEL_FORMULAS:
        saved_states = start_jobs(
            [lambda: _read_saved_state(CellReader(path), columns, tables)], worker_count=2
        )
    else:
        saved_states = iter([_read_saved_state(cells, columns, tables)])
    probed = ENGINES[engine](path, probes.entries)
    recalculated = ENGINES[engine](path) if overwrites_rows else probed
    ((changed, stored),) = saved_states

    findings = Findings(sum(map(len, stored)), changed)
    skipped = {row for table in tables for row in find_error_rows(table, recalculated)}
    for column, cached_values in zip(columns, stored, strict=True):
        findings.differing += compare_stored_values(
            cached_values, column.area, recalculated, model.target.size, skipped
        )
    findings.disagreeing += compare_layer_selection(cells, model, recalculated)
    for table in tables:
        findings.disagreeing += compare_predictions(table, model, recalculated)
    if not findings.disagreeing:
        findings.disagreeing += (
            f"{line}, for a made-up case in that row"
            for table in probes.tables
            for line in compare_predictions(table, model, probed)
        )
    return findings


def _read_saved_state(
    cells: CellReader, columns: Sequence[FormulaColumn], tables: Sequence[PredictTable]
) -> tuple[list[str], list[dict[int, Any]]]:
    """Return messages about changed formulas, and each column's cached values."""
    changed, stored = list[str](), []
    for _, sheet_columns in groupby(columns, lambda column: column.area.sheet):
        for column in sheet_columns:
            changed += find_changed_formulas(cells, column, tables)
            stored.append(read_stored_values(cells, column.area))
        cells.saved.clear_cache()
    return changed, stored


def _get_dependency_order(column: FormulaColumn) -> tuple[bool, str, int]:
    """Return a sort key that lists precedents before their dependents."""
    return not _UPSTREAM.fullmatch(column.area.sheet), column.area.sheet, column.area.left
