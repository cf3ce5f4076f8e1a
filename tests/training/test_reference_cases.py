"""Published teaching examples, from the Python trainers and from recalculated workbooks."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support.workbooks import RecalculatedWorkbook, edit_workbook, replace_cached_values

from episodic import (
    DeltaRule,
    DivergenceError,
    EpisodicRegressor,
    GradientDescent,
    MonteCarlo,
    simulate,
)
from episodic.demos import DEMOS, option_prices
from episodic.workbook.write import write_workbook


def train_in_python(name, **changes):
    demo = DEMOS[name]
    table, trainer = demo.table(), replace(demo.settings.trainer, **changes)
    X, y = table.iloc[:, :-1], table.iloc[:, -1]
    model = EpisodicRegressor(1, trainer=trainer, scale=False).fit(X, y)
    return model.model_.stack.layers[0].weights[0], model.predict(X)


def recalculate_demo(name, path, engine="ironcalc", **changes):
    write_workbook(DEMOS[name].build_model(), path)
    edit_workbook(path, **changes) if changes else replace_cached_values(path)
    return RecalculatedWorkbook(path, engine)


def read_log_column(sheet, header, rows):
    return np.array(sheet.read_column("L1", header)[1:][rows], dtype=float)


def round_to_digits(values, digits=6):
    return [float(f"{value:.{digits}g}") for value in values]


def test_agrox(path, engine):
    sheet = recalculate_demo("agrox", path, engine)
    first_weights = [
        read_log_column(sheet, f"New weight: {name}", slice(1))[0]
        for name in ("temperature", "rain")
    ]
    assert round_to_digits([read_log_column(sheet, "Output", slice(1))[0], *first_weights]) == [
        0.554779,
        0.244522,
        0.289044,
    ]
    assert round_to_digits([(np.tanh(np.dot(first_weights, [0.1, 0.2])) + 1) / 2]) == [0.541038]
    weights, outputs = train_in_python("agrox")
    assert round_to_digits(outputs) == [0.612728, 0.908376, 0.999506, 0.998647, 0.5]
    np.testing.assert_allclose(
        sheet.read_column("Data", "Predicted")[:5], outputs, rtol=0, atol=1e-9
    )
    np.testing.assert_allclose(sheet.read_numbers("weights_1")[0], weights, rtol=0, atol=1e-9)


def test_bias_reduces_agrox_error(path):
    sheet = recalculate_demo("agrox", path, global_bias_1=-2)
    for outputs in (
        train_in_python("agrox", bias=True, start=(0, 0.3, 0.4))[1],
        sheet.read_column("Data", "Predicted")[:5],
    ):
        np.testing.assert_allclose(outputs, [0, 1, 1, 1, 0], atol=0.1)


def test_linear(path, engine):
    sheet = recalculate_demo("linear", path, engine)
    in_python = DEMOS["linear"].build_model().traces[0].log.outputs[0]
    np.testing.assert_allclose(
        read_log_column(sheet, "Output", slice(len(in_python))), in_python, rtol=0, atol=1e-9
    )
    assert round_to_digits(in_python[:6]) == [3.1, 4.25, 5.335, 4.826, 4.6089, 5.47876]
    assert round_to_digits(in_python[54:60]) == [
        8.03747,
        2.97986,
        5.01119,
        3.91849,
        3.05499,
        5.98215,
    ]
    for weights in (train_in_python("linear")[0], sheet.read_numbers("weights_1")[0]):
        np.testing.assert_allclose(weights, [0, 1, 2], rtol=0, atol=1e-12)


def test_linear_diverges_at_rate_one(path):
    start = (0.5337, 0.0348, -0.3083)
    with pytest.raises(
        DivergenceError, match="Layer 1 diverged at learning rate 1. Lower its rate"
    ):
        train_in_python("linear", rate=1, start=start)
    with pytest.raises(DivergenceError):  # as the demo tells its reader
        train_in_python("linear", rate=0.2)
    cells = {(0, n): weight for n, weight in enumerate(start)}
    sheet = recalculate_demo("linear", path, learning_rate_1=1, start_weights_1=cells)
    assert read_log_column(sheet, "Output", slice(6)).round(4).tolist() == [
        -0.3216,
        50.1898,
        -75.5784,
        200.4222,
        -1104.8466,
        15985.3658,
    ]
    assert "diverged. Lower its learning rate" in sheet.get_value("L1", "A4")
    assert (sheet["layer_mse"], sheet["best_layer"], sheet.find_errors()) == (
        "diverged",
        "none",
        [],
    )


def test_classic(path, engine):
    colours = pd.DataFrame(
        [(9, 1, 1), (1, 8, 2), (2, 2, 9), (9, 8, 1), (1, 7, 8), (8, 2, 7), (2, 3, 2), (8, 9, 8)],
        columns=["red", "green", "blue"],
    )
    inks = (10 - colours).set_axis(["cyan", "magenta", "yellow"], axis=1)
    trainers = [
        GradientDescent(bias=False, epochs=50, rate=1, global_bias=shift)
        for shift in (1, -1, -1, -1)
    ]
    model = simulate(colours / 10, inks / 10, path, scale=False, trainer=trainers).model_
    replace_cached_values(path)
    sheet = RecalculatedWorkbook(path, engine)
    signals, targets = colours.to_numpy() / 10, inks.to_numpy() / 10
    for number in range(1, 5):  # the method, written out without the product's code
        weights, shift = (
            sheet.read_numbers(f"start_weights_{number}"),
            sheet[f"global_bias_{number}"],
        )
        for _ in range(int(sheet[f"epochs_{number}"])):
            for x, target in zip(signals, targets, strict=True):
                z = weights @ x + shift
                error, slope = (np.tanh(z) + 1) / 2 - target, 0.5 / np.cosh(z) ** 2
                weights -= sheet[f"learning_rate_{number}"] * np.outer(error * slope, x)
        np.testing.assert_allclose(
            sheet.read_numbers(f"weights_{number}"), weights, rtol=0, atol=1e-9
        )
        np.testing.assert_allclose(
            model.stack.layers[number - 1].weights, weights, rtol=0, atol=1e-9
        )
        signals = (np.tanh(signals @ weights.T + shift) + 1) / 2


def test_the_published_xnor_weights(path):
    published = [-2.41, 4.71, -5.09, 2.55, 4.83, -4.86, -2.53, -4.98, 5.04]
    expected = [0.992454, 0.00695265, 0.00783815, 0.992737]
    outputs = train_in_python("xnor", start=published, step=0, tries=1, restarts=1)[1]
    assert round_to_digits(outputs) == expected
    assert round_to_digits([((outputs - [1, 0, 0, 1]) ** 2).sum()]) == [0.000219457]
    sheet = recalculate_demo(
        "xnor",
        path,
        tries_1=0,
        start_biases_1={(0, 0): -2.41, (1, 0): 2.55, (2, 0): -2.53},
        start_weights_1={(0, 0): 4.71, (0, 1): -5.09, (1, 0): 4.83, (1, 1): -4.86},
        start_output_weights_1={(0, 0): -4.98, (0, 1): 5.04},
    )
    np.testing.assert_allclose(
        sheet.read_column("Data", "Predicted")[:4], outputs, rtol=0, atol=1e-9
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "tries", "most"),
    [("xnor", 10_000, 0.001), ("xnor-skip", 15_000, 0.001), ("market", 30_000, 0.25)],
)
def test_the_python_trainer_reaches_the_published_errors_in_small_steps(name, tries, most):
    outputs = train_in_python(name, tries=tries, step=0.01, restarts=60)[1]
    assert ((outputs - DEMOS[name].table().iloc[:, -1]) ** 2).sum() < most


@pytest.mark.parametrize(
    ("name", "most"), [("xnor", 0.001), ("xnor-skip", 0.001), ("market", 0.25)]
)
def test_monte_carlo_demos_reach_their_errors(name, most, path):
    residuals = np.array(
        recalculate_demo(name, path).read_column("Data", "Residual")[: len(DEMOS[name].table())]
    )
    assert (residuals**2).sum() < most  # below 0.25, every row is on the right side of 0.5


@pytest.mark.parametrize(("error", "expected"), [("squared", 3), ("absolute", 1)])
def test_monte_carlo_finds_the_mean_or_the_median(error, expected):
    trainer = MonteCarlo(activation="identity", error=error, tries=3000, start=(2, 0))
    X, y = [[-1]] * 5 + [[1]] * 5, [0, 1, 1, 1, 12] * 2
    model = EpisodicRegressor(1, trainer=trainer, scale=False).fit(X, y)
    np.testing.assert_allclose(model.predict([[0]]), expected, atol=0.03)


@pytest.mark.parametrize("trainer", [MonteCarlo(tries=3000), DeltaRule(rate=0.2), "gradient"])
def test_a_chain_of_single_neurons_fails_on_xnor_where_a_hidden_neuron_succeeds(trainer):
    table = DEMOS["xnor"].table()
    chain = EpisodicRegressor(4, wiring="chain", trainer=trainer, scale=False).fit(
        table[["a", "b"]], table.xnor
    )
    assert chain.layer_scores_.train_mse.min() > 0.16  # a monotone function of a sum gets no lower
    assert DEMOS["xnor-skip"].build_model().layer_mses[0] < 0.00025


@pytest.mark.slow
def test_option_prices_obey_black_scholes():
    from scipy.stats import lognorm

    for spot, strike, years, rate, volatility, price in option_prices()[:3].to_numpy():
        ending = lognorm(
            volatility * years**0.5, scale=spot * np.exp((rate - volatility**2 / 2) * years)
        )
        payoff = ending.expect(lambda end, strike=strike: end - strike, lb=strike)
        assert price == pytest.approx(np.exp(-rate * years) * payoff, abs=1e-4)
    assert DEMOS["option-prices"].build_model().evaluation.metrics[0].model < 0.6
