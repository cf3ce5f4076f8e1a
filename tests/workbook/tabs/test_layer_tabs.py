"""The overview on each layer's tab, and the diagram on Summary."""

from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.portability import find_workbook_violations
from support.workbooks import RecalculatedWorkbook, edit_workbook, to_cell_entries

from episodic import Adam, EpisodicClassifier, EpisodicRegressor, read_workbook
from episodic.inspection.layer_effects import compute_layer_effects
from episodic.model_selection.splits import Role
from episodic.network.layer import Layer
from episodic.network.stack import Stack
from episodic.preprocessing.features import Cycle, LogScaled, Passthrough, Scaled
from episodic.training.episodes import sort_neurons_by_effect
from episodic.workbook.tabs.layer.curve_tables import invert_scaling
from episodic.workbook.verification.verify import verify_workbook

RNG = np.random.default_rng(0)
X = pd.DataFrame({"area": RNG.lognormal(4, 0.5, 120), "age": RNG.uniform(0, 50, 120)})
X["noise"] = RNG.normal(size=120)
Y = (X.area * (60 - X.age) + RNG.normal(0, 50, 120)).rename("price")
SMALL = {"layers": 3, "trainer": Adam(neurons=4, curves=2, steps=80), "validation": 0.3}


@pytest.fixture(scope="module")
def model():
    return EpisodicRegressor(**SMALL).fit(X, Y)


def export_workbook(model, path, **options):
    model.to_excel(path, predict_rows=2, **options)


def read_row(sheet, tab, label, columns="BCD"):
    top = next(
        cell.row for cell in sheet.book[tab]["A"] if sheet.get_value(tab, cell.coordinate) == label
    )
    return [sheet.get_value(tab, f"{column}{top}") for column in columns]


def test_overview_has_focus_predictions_mses_and_error_histogram(model, path):
    export_workbook(model, path)
    edit_workbook(path, predict_inputs=to_cell_entries(X[:2]), focus_case=2)
    sheet = RecalculatedWorkbook(path)
    assert sheet["workbook_check"] == "OK"
    before, after = (model.predict(X[1:2], layer=layer)[0] for layer in (1, 2))
    assert read_row(sheet, "L2", "Predicted price") == pytest.approx(
        [before, after, after - before]
    )

    held_out = model.model_.contents.rows.roles == Role.VALIDATION
    absolute_errors = [abs(model.predict(X, layer=layer) - Y)[held_out] for layer in (1, 2)]
    before, after = ((errors**2).mean() for errors in absolute_errors)
    change = round(after / before - 1, 2)
    assert read_row(sheet, "L2", "On validation rows") == pytest.approx([before, after, change])
    assert f" {abs(change):.0%} " in sheet.get_value("L2", "A5")
    bin_edges = [0, *sheet.read_column("L2", "Up to")[:5], np.inf]
    for layer, errors in enumerate(absolute_errors, start=1):
        counts = pd.cut(errors, bin_edges).value_counts(sort=False).tolist()
        assert sheet.read_column("L2", f"After L{layer}")[:6] == counts


def test_diagram_and_layer_statuses_follow_the_override(model, path):
    export_workbook(model, path)
    edit_workbook(path, layer_override=2)
    sheet = RecalculatedWorkbook(path)
    drawn = [read_row(sheet, "Summary", f"Layer {number}", "BG") for number in (1, 2, 3)]
    assert [mse for mse, _ in drawn] == pytest.approx(list(model.layer_scores_.validation_mse))
    assert [output for _, output in drawn] == [None, "Prediction", None]
    statuses = [sheet.get_value(f"L{number}", "A6") for number in (1, 2, 3)]
    assert statuses == [
        "In use: its result is passed on towards layer 2.",
        "In use: every prediction comes from this layer.",
        "Not in use: predictions come from layer 2.",
    ]
    links = {
        cell.value: cell.hyperlink.location for cell in sheet.book["Summary"]["A"] if cell.hyperlink
    }
    assert links["Layer 3"] == "'L3'!A1"


def test_edited_bias_updates_the_verdict_and_the_summary_alert(model, path):
    export_workbook(model, path)
    edit_workbook(path, biases_3={(4, 0): 50})
    sheet = RecalculatedWorkbook(path)
    assert sheet.get_value("L3", "A5") == "More than doubled the error that layer 2 left."
    assert sheet.get_value("Summary", "A4").startswith("EDITED")


@pytest.mark.parametrize("data", [True, False])
def test_losses_round_trip_and_headers_are_frozen(model, path, data):
    export_workbook(model, path, data=data)
    for stored, fitted in zip(read_workbook(path).loss_curves_, model.loss_curves_, strict=True):
        assert stored == pytest.approx(fitted, rel=1e-14)
    tab = openpyxl.load_workbook(path)["L2"]
    assert tab.freeze_panes == "A4"
    assert {"Bias", "age", "Case", "Predicted price"} <= {cell.value for cell in tab[3]}
    assert not list(find_workbook_violations(path))


@pytest.mark.parametrize(
    ("estimator", "y"),
    [
        (EpisodicRegressor(**SMALL), 1e-12 * Y),
        (EpisodicRegressor(2, neurons=0, validation=0), X.age + 2 * X.noise),
        (EpisodicClassifier(**SMALL), pd.qcut(Y, 5, labels=list("abcde")).astype(str)),
    ],
    ids=["tiny", "exact", "five classes"],
)
def test_cached_values_match_recalculation(estimator, y, path):
    export_workbook(estimator.fit(X, y), path)
    assert not verify_workbook(path)


def test_layer_effect_is_attributed_to_the_added_input(model):
    fitted = model.model_
    first = Layer(np.array([[3.0, 0, 0]]), np.zeros((1, 0)), np.zeros(1), "tanh")
    second = Layer(np.array([[0, 2.0, 0, 0], [0, 0, 0, 1]]), np.ones((1, 1)), np.zeros(2), "tanh")
    built = replace(
        fitted, predictor=replace(fitted.predictor, stack=Stack("skip", (first, second)))
    )
    for variant in (built, replace(built, contents=replace(built.contents, rows=None))):
        one, two = compute_layer_effects(variant)
        assert (one.inputs["area"], two.inputs["age"]) == pytest.approx((1, 1))
        assert two.main_inputs == ["age"]


def test_fitted_neurons_are_sorted_by_descending_effect(model):
    for effects in compute_layer_effects(model.model_):
        assert (np.diff(effects.neurons) <= 0).all()


@given(st.integers(0, 99), st.integers(1, 6), st.integers(1, 3), st.booleans())
def test_ordering_neurons_changes_no_output(seed, neurons, outputs, direct):
    draw = np.random.default_rng(seed).standard_normal
    weights = draw((neurons + direct * outputs, 3))
    layer = Layer(weights, draw((outputs, neurons)), draw(neurons + outputs), "tanh")
    inputs = draw((3, 20))
    ordered = sort_neurons_by_effect(layer, inputs)
    np.testing.assert_allclose(ordered.forward(inputs).outputs, layer.forward(inputs).outputs)


@given(st.floats(1, 900))
def test_invert_scaling_recovers_raw_values(x):
    constants = "x", 5, 0, 1000, 3, 2
    for feature in (Passthrough("x", 0), Scaled(*constants), LogScaled(*constants, -4)):
        assert invert_scaling(feature, feature.apply(np.array([x]))) == pytest.approx(x)
    assert invert_scaling(Cycle("x", 1, 0), np.array([x])) is None
