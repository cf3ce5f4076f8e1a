"""Trace and Plot, recalculated by an independent engine and compared with Python."""

import numpy as np
import pandas as pd
import pytest
from support.portability import find_workbook_violations
from support.tables import make_smooth_table, to_classes
from support.workbooks import RecalculatedWorkbook, edit_workbook, read_parts, to_cell_entries

from episodic import (
    Adam,
    DeltaRule,
    EpisodicClassifier,
    EpisodicRegressor,
    GaussNewton,
    GradientDescent,
    MonteCarlo,
    read_workbook,
    simulate,
)
from episodic.workbook.grid.engines import IronCalc
from episodic.workbook.reading.cells import CellReader
from episodic.workbook.verification.verify import verify_workbook

X, Y = make_smooth_table(40)
CLASSES = to_classes(Y, ["a", "b", "c"])
TINY = {"trainer": [GaussNewton(neurons=2, steps=5), Adam(neurons=2, curves=2, steps=30)]}


def iter_traces(path, case, neurons):
    """Yield each neuron's terms, without blank rows, and its result."""
    cells, engine = CellReader(path), IronCalc(path)

    def select(name, text):
        sheet, row, column = cells.get_area(name).corner
        engine.book.update_cell_with_text(engine.tabs[sheet], row + 1, column + 1, text)

    select("trace_case", case)
    for neuron in neurons:
        select("trace_neuron", neuron)
        engine.book.evaluate()
        terms, results = (
            [
                [engine.get_value(*cell.corner) for cell in row.cells]
                for row in cells.get_area(name).rows
            ]
            for name in ("trace_terms", "trace_results")
        )
        yield np.array([row for row in terms if row[0]], dtype=object), results[-1][0]


@pytest.mark.parametrize("wiring", ["cascade", "product"])
def test_trace_gives_each_neuron_its_activation(wiring, path):
    fitted = EpisodicRegressor(2, wiring=wiring, **TINY).fit(X, Y)
    fitted.to_excel(path, predict_rows=2)
    model = fitted.model_
    features = model.encoder.apply(model.contents.rows.inputs[3:4])
    expected = [np.r_[x.hidden, x.outputs] for x in model.stack.iter_activations(features)]
    neurons = [f"L{n} {name}" for n in (1, 2) for name in ("neuron 1", "neuron 2", "output")]
    results = [result for _, result in iter_traces(path, "Data row 8", neurons)]
    np.testing.assert_allclose(results, np.ravel(expected), atol=1e-12)


@pytest.mark.parametrize(
    ("y", "trainer", "outputs"),
    [
        (Y, GradientDescent(epochs=0, neurons=2, global_bias=0.3), ["output"]),
        (Y, DeltaRule(epochs=0, neurons=2, direct=True, bias=False), ["output"]),
        (CLASSES, GradientDescent(epochs=0, neurons=2), [f"output: {x}" for x in "abc"]),
    ],
)
def test_next_update_is_the_trainers_first(y, trainer, outputs, path):
    model = simulate(X, y, path, layers=2, trainer=trainer, validation=0).model_
    neurons = [f"L2 {name}" for name in ("neuron 1", "neuron 2", *outputs)]
    terms = np.vstack([terms for terms, _ in iter_traces(path, "Data row 5", neurons)])
    is_learned = terms[:, 0] != "Global bias"
    expected = model.traces[1].log.weights[:, 0]
    np.testing.assert_allclose(terms[is_learned, 4].astype(float), expected, atol=1e-12)
    assert (terms[~is_learned, 4] == terms[~is_learned, 2]).all()


def test_only_a_training_row_of_a_descent_layer_has_an_update(path):
    trainers = [DeltaRule(epochs=1), MonteCarlo(tries=2)]
    roles = simulate(X, Y, path, trainer=trainers).model_.contents.rows.roles
    training, held_out = (f"Data row {5 + index}" for index in (roles.argmin(), roles.argmax()))
    for case, expected in [
        (training, [True, False]),
        (held_out, [False]),
        ("The case on Why", [False]),
    ]:
        traces = iter_traces(path, case, ["L1 output", "L2 output"][: len(expected)])
        assert [isinstance(terms[0, 4], float) for terms, _ in traces] == expected


def test_curves_follow_pasted_data(path):
    simulate(X[["a"]], Y, path, layers=2, trainer="least-squares", wiring="product")
    assert not verify_workbook(path)
    assert list(find_workbook_violations(path)) == []
    charts = [xml for name, xml in read_parts(path).items() if "charts/chart" in name]
    assert [xml.count(b"<c:ser>") for xml in charts if b"'Plot'!" in xml] == [3, 3]
    edit_workbook(path, data_inputs=to_cell_entries(100 + 7 * X[["b"]]))
    sheet, model = RecalculatedWorkbook(path), read_workbook(path)
    points = pd.DataFrame({"a": sheet.read_column("Plot", "a")})
    assert 80 < points.a.min() < 90 < 110 < points.a.max() < 120
    for number, expected in enumerate(model.staged_predict(points), start=1):
        np.testing.assert_allclose(sheet.read_column("Plot", f"L{number}"), expected)


def read_grid(sheet, title, size=25):
    tab = sheet.outline["Plot"]
    cell = next(cell for row in tab.iter_rows(max_col=90) for cell in row if cell.value == title)
    rows, columns = range(cell.row, cell.row + size), range(cell.column - 1, cell.column - 1 + size)
    return np.array([[sheet.engine.get_value("Plot", r, c) for c in columns] for r in rows], object)


@pytest.mark.parametrize("labels", [["a", "b"], ["a", "b", "c"]])
def test_regions_show_each_layers_class(labels, path):
    inputs, y = X[["a", "b"]], to_classes(X.a * X.b + X.a, labels)
    model = EpisodicClassifier(2, trainer="least-squares", wiring="product").fit(inputs, y)
    model.to_excel(path, predict_rows=2)
    assert not verify_workbook(path)
    assert list(find_workbook_violations(path)) == []
    sheet = RecalculatedWorkbook(path)
    a, b = (np.linspace(x.lowest, x.highest, 25) for x in model.model_.encoder.columns)
    points = pd.DataFrame({"a": np.tile(a, 25), "b": b[::-1].repeat(25)})
    for number, predicted in enumerate(model.staged_predict(points), start=1):
        indices = read_grid(sheet, f"Layer {number}").astype(int).ravel() - 1
        assert model.classes_[indices].tolist() == predicted.tolist()
    row, column = np.abs(b[::-1] - inputs.b[0]).argmin(), np.abs(a - inputs.a[0]).argmin()
    assert model.classes_[int(read_grid(sheet, "Data")[row, column]) - 1] == y[0]


@pytest.mark.parametrize("data", [True, False])
def test_why_opens_on_a_case_with_effects(data, path):
    EpisodicRegressor(1, trainer="least-squares").fit(X, Y).to_excel(
        path, data=data, predict_rows=2
    )
    effects = RecalculatedWorkbook(path).read_grid("why_effects")[1:, 1].astype(float)
    assert np.abs(effects).max() > Y.std() / 10
    assert not verify_workbook(path)
