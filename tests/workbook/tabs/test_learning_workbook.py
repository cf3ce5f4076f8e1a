import numpy as np
import pandas as pd
import pytest
from support.portability import find_workbook_violations
from support.tables import make_mixed_table, make_smooth_table, save_table, to_classes
from support.workbooks import (
    RecalculatedWorkbook,
    assert_sheet_agrees,
    edit_workbook,
    replace_cached_values,
    to_cell_entries,
)

from episodic import (
    DeltaRule,
    EpisodicError,
    EpisodicRegressor,
    GradientDescent,
    MonteCarlo,
    read_workbook,
    simulate,
)
from episodic.workbook.grid.engines import convert_with_libreoffice
from episodic.workbook.verification.verify import verify_workbook

X, Y = make_smooth_table(40)
TWO = pd.concat([Y, (X.a - X.b).rename("z")], axis=1)
CASES = {
    "classic": (Y, {"trainer": GradientDescent(epochs=3, bias=False)}),
    "delta, skip": (TWO, {"trainer": DeltaRule(epochs=3, activation="identity"), "wiring": "skip"}),
    "hidden": (TWO, {"trainer": GradientDescent(epochs=3, neurons=2, activation="tanh")}),
    "hidden, direct": (
        Y,
        {
            "trainer": DeltaRule(epochs=3, neurons=2, activation="relu", direct=True, bias=False),
            "wiring": "skip",
        },
    ),
    "two classes": (to_classes(Y, ["no", "yes"]), {"trainer": DeltaRule(epochs=3)}),
    "three classes": (
        to_classes(Y, ["a", "b", "c"]),
        {"trainer": GradientDescent(epochs=3, neurons=1, activation="logistic")},
    ),
    "monte carlo": (Y, {"trainer": MonteCarlo(tries=12, step=0.3, neurons=2)}),
    "monte carlo, direct": (
        TWO,
        {
            "trainer": MonteCarlo(tries=12, step=0.3, neurons=1, direct=True, error="absolute"),
            "wiring": "skip",
        },
    ),
    "monte carlo, then descent": (
        to_classes(Y, ["a", "b", "c"]),
        {"trainer": [MonteCarlo(tries=12, step=0.3, bias=False), DeltaRule(epochs=2)]},
    ),
}


def get_weights(model):
    return [layer.weights for layer in model.model_.stack.layers]


def assert_weights(sheet, model):
    for number, expected in enumerate(get_weights(model), start=1):
        np.testing.assert_allclose(
            sheet.read_numbers(f"weights_{number}"), expected, rtol=0, atol=1e-9
        )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "engine"),
    [(name, "ironcalc") for name in CASES]
    + [pytest.param("hidden, direct", "libreoffice", marks=pytest.mark.slow)],
    indirect=["engine"],
)
def test_formula_training_matches_the_python_trainer(name, engine, path):
    y, options = CASES[name]
    simulated = simulate(X, y, path, layers=2, **options)
    fitted = type(simulated)(**simulated.get_params(deep=False)).fit(X, y)
    assert not verify_workbook(path)
    assert list(find_workbook_violations(path)) == []
    edit_workbook(path, predict_inputs=to_cell_entries(X[:5]))
    sheet = RecalculatedWorkbook(path, engine)
    assert_weights(sheet, fitted)
    assert_sheet_agrees(sheet, fitted, X[:5])
    assert_sheet_agrees(sheet, read_workbook(path), X[:5])
    assert sheet["workbook_check"] == "OK"


@pytest.mark.parametrize(
    "y",
    [Y, TWO * [1, 100], to_classes(Y, ["no", "yes"]), to_classes(Y, ["a", "b", "c"])],
    ids=["one target", "two targets", "two classes", "three classes"],
)
def test_epoch_table_is_in_the_units_of_the_layer_mse(y, path):
    model = simulate(X, y, path, layers=1, trainer=GradientDescent(epochs=2, rate=0))
    sheet = RecalculatedWorkbook(path)  # at rate 0, every epoch has the frozen weights' errors
    assert sheet.read_column("L1", "Held out")[1] == pytest.approx(sheet["layer_mse"], rel=1e-9)
    assert sheet.read_column("L1", "Training")[1] == pytest.approx(model.layer_scores_.train_mse[1])


def test_a_control_retrains_its_layer_and_those_after_it(engine, path):
    trainer = GradientDescent(epochs=4, rate=0.3, start=0.1)
    before = simulate(X, Y, path, layers=3, trainer=trainer)
    edit_workbook(
        path,
        learning_rate_2=0.9,
        global_bias_2=-0.4,
        epochs_2=2,
        predict_inputs=to_cell_entries(X[:5]),
    )
    edited = GradientDescent(epochs=2, rate=0.9, global_bias=-0.4, start=0.1)
    expected = EpisodicRegressor(3, classic=True, trainer=[trainer, edited, trainer]).fit(X, Y)
    sheet = RecalculatedWorkbook(path, engine)
    assert_weights(sheet, expected)
    assert [
        np.allclose(*pair) for pair in zip(get_weights(before), get_weights(expected), strict=True)
    ] == [True, False, False]
    assert_sheet_agrees(sheet, read_workbook(path), X[:5])


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        {"data_rows": {(0, 2): 1.5, (1, 5): 99, (2, 5): None, (3, 1): "validation"}},
        {"start_weights_1": 2, "start_biases_2": -1},
        {"epochs_1": 0},
        {"epochs_1": 1.5, "epochs_2": 99},
    ],
    ids=str,
)
def test_edits_retrain_the_model_read_back(change, path):
    before = simulate(X, Y, path, layers=2, trainer=GradientDescent(epochs=3))
    edit_workbook(path, predict_inputs=to_cell_entries(X[:5]), **change)
    sheet, read = RecalculatedWorkbook(path), read_workbook(path)
    assert not np.allclose(get_weights(read)[0], get_weights(before)[0])
    assert_weights(sheet, read)
    assert_sheet_agrees(sheet, read, X[:5])
    read.to_excel(path, predict_rows=6)
    assert not verify_workbook(path)


@pytest.mark.slow
def test_workbook_round_trips_through_libreoffice(path, libreoffice):
    model = simulate(X, TWO, path, layers=2, **CASES["hidden"][1])
    replace_cached_values(path)
    saved = convert_with_libreoffice(path, path.parent / "saved", "xlsx")
    np.testing.assert_allclose(read_workbook(saved).predict(X), model.predict(X), rtol=1e-10)
    assert not verify_workbook(saved)


def test_diverged_layer_is_flagged_and_never_selected(engine, path):
    simulate(
        X, Y, path, layers=2, wiring="skip", trainer=DeltaRule(epochs=5, activation="identity")
    )
    edit_workbook(path, learning_rate_2=1e6, predict_inputs=to_cell_entries(X[:5]))
    sheet, read = RecalculatedWorkbook(path, engine), read_workbook(path)
    assert sheet.get_value("L1", "A4") is None
    assert "diverged" in sheet.get_value("L2", "A4")
    assert sheet.read_grid("layer_mse")[1, 0] == "diverged"
    assert sheet.read_column("Summary", "Layer")[:2] == ["L1", "L2 diverged"]
    assert (sheet["best_layer"], read.best_layer_, sheet.find_errors()) == (1, 1, [])
    np.testing.assert_allclose(sheet.read_numbers("predict_outputs")[:5, 0], read.predict(X[:5]))
    with pytest.raises(EpisodicError, match="Layer 2 has diverged"):
        read.predict(X, layer=2)


def test_workbook_verifies_when_its_only_layer_diverges(run):
    result = run(
        "simulate --target y -o m.xlsx --layers 1 --activation identity --rate 5 --epochs 3",
        save_table("t.csv", X, Y),
    )
    assert "Layer 1 diverged at learning rate 5" in result.out
    assert run("verify m.xlsx").code == 0


@pytest.mark.parametrize("rows", [50, pytest.param(200, marks=pytest.mark.slow)])
def test_default_settings_reduce_the_training_loss(rows, path):
    X, y = make_mixed_table(rows)
    model = simulate(X.drop(columns=["seen", "shop"]), y, path)
    assert all(losses[-1] < 0.8 * losses[0] for losses in model.loss_curves_)
    assert model.layer_scores_.train_mse.max() < 0.25 * y.var()


def test_cell_budget_error_reports_the_maximum_epochs(run):
    command = (
        f"simulate {save_table('t.csv', X, Y)} --target y -o m.xlsx --cell-budget 20000 --epochs"
    )
    message = run(command, 1000).err
    assert "the budget is 20,000. It has room for" in message
    max_epochs = int(message.rpartition("--epochs ")[2].strip(".\n"))
    assert (run(command, max_epochs + 1).code, run(command, max_epochs).code) == (1, 0)


@pytest.mark.parametrize("trainer", ["adam", GradientDescent(batch=4)])
def test_unsupported_trainers_raise(trainer, path):
    with pytest.raises(EpisodicError, match="Monte Carlo, or row by row"):
        simulate(X, Y, path, trainer=trainer)
