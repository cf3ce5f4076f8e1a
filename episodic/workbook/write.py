"""Saving a model as a workbook."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from episodic.data.table import Labels, Table
from episodic.errors import require_integer
from episodic.inspection.permutation_importance import compute_permutation_importance
from episodic.io.files import write_atomically
from episodic.model.fitted import Model
from episodic.model.label_sharing import validate_label_sharing
from episodic.model.limits import MAX_PREDICT_ROWS, PREDICT_ROWS
from episodic.workbook.grid.render import render
from episodic.workbook.plan import plan_workbook


def write_workbook(
    model: Model,
    path: Path,
    data: bool = True,
    predict_rows: int = PREDICT_ROWS,
    share_labels: Sequence[str] = (),
) -> Model:
    """Write the workbook, and return `model` with the importances that the workbook shows."""
    require_integer("predict_rows", predict_rows, 1, MAX_PREDICT_ROWS)
    if not data:
        validate_label_sharing(model.encoder, model.target, share_labels)
    model = _round_to_cell_precision(model)
    model = replace(
        model, report=replace(model.report, importance=compute_permutation_importance(model))
    )
    content = render(plan_workbook(model if data else model.strip_row_data(), predict_rows))
    with write_atomically(path) as file:
        file.write(content)
    return model


def _round_to_cell_precision(model: Model) -> Model:
    """Round table values to a cell's 16 digits. The 17th matters for small variances near 1e12."""

    def round_table(table: Table) -> Table:
        columns = {
            name: np.array([float(f"{value:.16G}") for value in values.tolist()])
            for name, values in table.columns.items()
            if not isinstance(values, Labels)
        }
        return replace(table, columns=table.columns | columns)

    rows, unlabelled = model.contents.rows, model.contents.unlabelled
    contents = replace(
        model.contents,
        rows=rows
        and replace(rows, inputs=round_table(rows.inputs), targets=round_table(rows.targets)),
        unlabelled=replace(unlabelled, inputs=round_table(unlabelled.inputs)),
    )
    return replace(model, contents=contents)
