"""Synthetic inputs for Predict: ordinary, extreme, blank and unknown values."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from episodic.data.table import Column, Kind
from episodic.model.fitted import Model
from episodic.preprocessing.encoder import Encoder
from episodic.workbook.grid.engines import Entries, Formula
from episodic.workbook.grid.formula_text import FormulaPattern
from episodic.workbook.reading.cells import CellReader
from episodic.workbook.verification.predict_tables import PredictTable

PROBE_COUNT = 30


class Probes(NamedTuple):
    tables: list[PredictTable]  # restricted to the probe rows
    entries: Entries


def append_probes(cells: CellReader, model: Model, tables: Sequence[PredictTable]) -> Probes:
    """Return probes in new rows below each table, so that no existing cell changes value."""
    probe_tables = []
    entries: dict[tuple[str, int, int], Formula] = {}
    for table in (table for table in tables if table.rows):
        top = max(len(cells.saved.read_rows(table.sheet)), table.top + model.contents.focus_case)
        rows, last_row = range(top, top + PROBE_COUNT), table.rows[-1]
        for left, cell in cells.saved.read_rows(table.sheet)[last_row].items():
            if cell.formula:
                pattern = FormulaPattern.from_formula(cell.formula, last_row)
                entries |= {
                    (table.sheet, row, left): Formula(pattern.render_at_row(row)) for row in rows
                }
        probe_tables.append(table._replace(rows=list(rows)))
    return Probes(probe_tables, {**entries, **_generate_entries(model.encoder, probe_tables)})


def insert_probes(model: Model, tables: Sequence[PredictTable]) -> Probes:
    """Return probes that overwrite the first rows, for a Predict that cannot be filled down."""
    probe_tables = [table._replace(rows=table.rows[:PROBE_COUNT]) for table in tables]
    return Probes(probe_tables, _generate_entries(model.encoder, probe_tables))


def _generate_entries(encoder: Encoder, tables: Sequence[PredictTable]) -> Entries:
    rng = np.random.default_rng(0)
    return {
        (table.sheet, row, left): value
        for table in tables
        for column, left in zip(encoder.columns, table.inputs, strict=True)
        for row, value in zip(table.rows, _generate_values(encoder, column, rng), strict=False)
    }


def _generate_values(encoder: Encoder, column: Column, rng: np.random.Generator) -> list[Any]:
    categories = encoder.list_categories(column.name)
    values: list[Any]
    if column.kind == Kind.CATEGORY:
        values = [*rng.choice(categories or [""], PROBE_COUNT - 2).tolist(), "no such value"]
    elif column.kind == Kind.FLAG:
        values = (rng.random(PROBE_COUNT - 1) < 0.5).astype(float).tolist()
    else:
        fractions = np.r_[rng.random(PROBE_COUNT - 3), -5, 6]  # of the column's range
        numbers = column.lowest + fractions * (column.highest - column.lowest)
        values = [float(f"{value:.15g}") for value in numbers]
        codes = [float(code) for code in categories if code.isdecimal()][: PROBE_COUNT // 2]
        values[: len(codes)] = codes
    shuffled: list[Any] = rng.permutation(np.array([*values, None], dtype=object)).tolist()
    return shuffled
