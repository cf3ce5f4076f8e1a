"""Editing any constant trips the workbook check, and Python agrees with the sheet or raises."""

import re

import numpy as np
import pytest
from support.tables import make_mixed_table, make_smooth_table, to_classes

from episodic import (
    Adam,
    EpisodicClassifier,
    EpisodicError,
    EpisodicRegressor,
    GaussNewton,
    GradientDescent,
    simulate,
)
from episodic.workbook.grid.engines import IronCalc
from episodic.workbook.grid.saved_book import EMPTY
from episodic.workbook.reading.cells import CellReader
from episodic.workbook.reading.model import read_model_from_cells
from episodic.workbook.verification.columns import iter_manifest_columns
from episodic.workbook.verification.predict_tables import find_predict_tables
from episodic.workbook.verification.predictions import compare_predictions
from episodic.workbook.verification.probes import insert_probes

X, Y = make_mixed_table(60)
X = X[["size", "region", "shop"]]
TINY = {"layers": 2, "trainer": [GaussNewton(neurons=1), Adam(neurons=2, curves=1, steps=30)]}
CONSTANTS = re.compile(
    r"(start_)?(weights|biases|output_weights|global_bias|curves|lookup_table|layer_design"
    r"|learning_rate|epochs|schedule|interval_(weights|line|bounds|lows|highs))_.*"
    r"|familiarity_.*|model_design|input_(recipes|columns)|target_(scaling|methods|classes)"
)
CONTROLS = re.compile(r"(start|global_bias|learning_rate|epochs)_.*")
# Maps each keyword that describes a formula to another valid keyword.
REPLACEMENT_KEYWORDS = {
    "tanh": "relu",
    "identity": "tanh",
    "number": "category",
    "category": "number",
    "scaled": "as given",
    "1 if blank": "as given",
    "skip": "chain",
    "chain": "skip",
    "size": "region",
}


def export_workbook(kind, path):
    if kind == "learning":
        x, y = make_smooth_table(12)
        model = simulate(x[["a"]], y, path, layers=2, trainer=GradientDescent(epochs=2))
    elif kind == "classes":
        model = EpisodicClassifier(**TINY, folds=0).fit(X[["size"]], to_classes(Y, list("abc")))
    else:
        model = EpisodicRegressor(**TINY, folds=0).fit(X, Y)
    model.to_excel(path, data=kind != "no data", predict_rows=6)


class Editor:
    """Applies each edit to both the engine's and the reader's in-memory copy of a workbook."""

    def __init__(self, path):
        self.cells = CellReader(path)
        model = read_model_from_cells(self.cells)
        tables = find_predict_tables(
            self.cells, list(model.encoder.kinds), [*iter_manifest_columns(self.cells)]
        )
        (self.table,), entries = insert_probes(model, tables)
        self.engine = self.cells._engine = IronCalc(path, entries)

    def __getitem__(self, name):
        return self.engine.get_value(*self.cells.get_area(name).corner)

    def get_stored_cell(self, cell):
        return self.cells.saved.read_column(cell)[0]

    def set_cells(self, changes):
        for cell, value in changes.items():
            self.cells.saved.read_rows(cell.sheet)[cell.top][cell.left] = EMPTY._replace(
                value=value
            )
            book, address = (
                self.engine.book,
                (self.engine.tabs[cell.sheet], cell.top + 1, cell.left + 1),
            )
            if isinstance(value, str):
                book.update_cell_with_text(*address, value)
            else:
                book.update_cell_with_number(*address, value)
        self.engine.book.evaluate()

    def read_outputs(self):
        table = self.table
        return [self.engine.get_value(table.sheet, r, c) for r in table.rows for c in table.outputs]

    def iter_edits(self):
        """Yield (name, changes) per named constant: a few cells edited, two numbers swapped."""
        rng = np.random.default_rng(0)
        for name in filter(CONSTANTS.fullmatch, self.cells.book.defined_names):
            area = self.cells.get_area(name)
            if name == "input_columns":
                area = area[:2, :]  # the rest only describe the inputs
            stored = {cell: self.get_stored_cell(cell) for cell in area.cells}
            values = {address: cell.value for address, cell in stored.items() if not cell.formula}
            text_cells = {value: cell for cell, value in values.items() if isinstance(value, str)}
            numbers = [cell for cell, value in values.items() if isinstance(value, int | float)]
            for text, cell in list(text_cells.items())[: 2 if name.startswith("lookup") else None]:
                yield name, {cell: REPLACEMENT_KEYWORDS.get(text, "other")}
            shuffled = [numbers[index] for index in rng.permutation(len(numbers))]
            for cell in shuffled[: None if name in ("input_recipes", "target_scaling") else 1]:
                yield name, {cell: values[cell] * 1.01 + 0.01}
            if len(shuffled) > 1 and values[shuffled[0]] != values[shuffled[1]]:
                yield name, {shuffled[0]: values[shuffled[1]], shuffled[1]: values[shuffled[0]]}


def find_mismatches(editor, is_control):
    check = editor["workbook_check"]
    if is_control and check.startswith("EDITED"):
        yield "a control raised the edited flag"
    if check == "OK" and not is_control:
        yield "the check says OK"
    try:
        model = read_model_from_cells(editor.cells, predict_rows=False)
    except EpisodicError as error:
        if any(isinstance(output, float) for output in editor.read_outputs()):
            yield f"the sheet predicts, but Python raises: {error}"
    else:
        if check.startswith("BROKEN"):
            yield "Python predicts, but the check is BROKEN"
        else:
            yield from list(compare_predictions(editor.table, model, editor.engine))[:1]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["no data", "classes", "learning"])
def test_editing_any_constant_trips_the_workbook_check(kind, path):
    export_workbook(kind, path)
    editor, mismatches, names = Editor(path), [], set()
    before = editor.read_outputs()
    assert editor["workbook_check"] == "OK"
    for name, changes in list(editor.iter_edits()):
        original = {cell: editor.get_stored_cell(cell).value for cell in changes}
        editor.set_cells(changes)
        is_control = kind == "learning" and bool(CONTROLS.fullmatch(name))
        is_rescaled = kind == "learning" and name == "input_recipes"
        mismatches += [
            (name, *changes.items(), mismatch)
            for mismatch in find_mismatches(editor, is_control)
            if not (is_rescaled and mismatch == "the check says OK")
        ]
        editor.set_cells(original)
        names.add(name)
    assert not mismatches, "\n".join(map(str, mismatches))
    assert editor.read_outputs() == before
    if kind == "no data":
        kinds = ["lookup_table", "curves", "interval_line", "familiarity", "model_design"]
        assert all(any(name.startswith(prefix) for name in names) for prefix in kinds)
