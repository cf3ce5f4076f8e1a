"""The least-squares trainer and product wiring, in Python and in formulas."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from support.portability import find_workbook_violations
from support.tables import make_smooth_table, to_classes
from support.workbooks import (
    RecalculatedWorkbook,
    assert_sheet_agrees,
    edit_workbook,
    to_cell_entries,
)

from episodic import (
    EpisodicClassifier,
    EpisodicError,
    EpisodicRegressor,
    GradientDescent,
    LeastSquares,
    MonteCarlo,
    read_workbook,
    simulate,
)
from episodic.training.least_squares import solve_ridge
from episodic.workbook.verification.verify import verify_workbook

X, Y = make_smooth_table(40)
PRODUCT = {"wiring": "product", "trainer": "least-squares"}


def make_quartic_table():
    x = np.linspace(-1.7, 2.1, 120)
    return pd.DataFrame({"x": x}), x**4 - 3 * x**2 + np.random.default_rng(0).normal(0, 0.1, 120)


@settings(max_examples=15)
@given(st.integers(2, 30), st.integers(1, 8), st.sampled_from([0.001, 1, 100]))
def test_ridge_solution_matches_scikit_learn(row_count, input_count, alpha):
    rng = np.random.default_rng(row_count)
    inputs, targets = rng.normal(size=(input_count, row_count)), rng.normal(size=(2, row_count))
    weights = rng.uniform(0.5, 2, row_count)
    expected = Ridge(alpha).fit(inputs.T, targets.T, weights)
    actual = solve_ridge(inputs, targets, alpha, weights)
    np.testing.assert_allclose(actual.weights, expected.coef_, atol=1e-8)
    np.testing.assert_allclose(actual.biases, expected.intercept_, atol=1e-8)


def test_each_product_layer_raises_the_degree_by_one(path):
    inputs, y = make_quartic_table()
    fitted = EpisodicRegressor(4, floor=None, **PRODUCT).fit(inputs, y)
    for model in (fitted, simulate(inputs, y, path, layers=4, floor=None, **PRODUCT)):
        *earlier, last = model.layer_scores_.validation_mse
        assert last < min(earlier) / 10
        for degree, predicted in enumerate(model.staged_predict(inputs), start=1):
            polynomial = np.polynomial.Polynomial.fit(inputs.x, predicted, degree)
            np.testing.assert_allclose(polynomial(inputs.x), predicted, atol=1e-9)
    assert not verify_workbook(path)


def test_weight_table_names_the_products_and_the_earlier_outputs():
    inputs, y = make_quartic_table()
    model = EpisodicRegressor(3, **PRODUCT).fit(inputs, pd.Series(y, name="y"))
    assert model.get_weights(3).columns.tolist() == ["x", "x × L2: y", "L1: y", "L2: y", "bias"]


def test_learning_workbook_follows_its_controls_and_data(path, engine):
    targets = pd.DataFrame({"first": Y, "second": Y**2})
    trainers = [LeastSquares(), LeastSquares(neurons=2), LeastSquares(neurons=1, activation="relu")]
    original = simulate(X, targets, path, wiring="product", trainer=trainers)
    assert not verify_workbook(path, engine)
    assert not list(find_workbook_violations(path))
    edit_workbook(
        path,
        ridge_strength_1=5,
        ridge_strength_3=0,
        neuron_weights_2={(1, 2): 0.7},
        data_rows={(3, 2): 0.25},
        predict_inputs=to_cell_entries(X[:5]),
    )
    edited = read_workbook(path)
    assert not np.allclose(edited.predict(X), original.predict(X), rtol=1e-3)
    assert_sheet_agrees(RecalculatedWorkbook(path, engine), edited, X[:5])


def test_learning_workbook_mixes_trainers_under_product_wiring(path):
    trainers = [LeastSquares(), GradientDescent(epochs=2), MonteCarlo(tries=5), LeastSquares()]
    simulate(X[:12], Y[:12], path, wiring="product", trainer=trainers)
    assert not verify_workbook(path)


@pytest.mark.slow
@pytest.mark.parametrize("trainer", [LeastSquares(neurons=3, alpha=1), None])
def test_product_wired_classifier_agrees_with_its_workbook(path, trainer):
    labels = to_classes(Y, ["low", "middle", "high"])
    model = EpisodicClassifier(3, wiring="product", trainer=trainer).fit(X, labels)
    assert model.score(X, labels) > 0.7
    model.to_excel(path)
    edit_workbook(path, predict_inputs=to_cell_entries(X[:5]))
    assert_sheet_agrees(RecalculatedWorkbook(path), model, X[:5])
    np.testing.assert_allclose(read_workbook(path).predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize(
    ("y", "trainer", "message"),
    [
        (to_classes(Y, ["low", "high"]), LeastSquares(), "needs a numeric target"),
        (Y, LeastSquares(neurons=70), "limit is 64"),
    ],
)
def test_learning_workbook_rejects_what_linest_cannot_fit(path, y, trainer, message):
    with pytest.raises(EpisodicError, match=message):
        simulate(X, y, path, trainer=trainer)


def test_product_wiring_rejects_monotonic_constraints():
    with pytest.raises(EpisodicError, match='wiring "product" cannot follow'):
        EpisodicRegressor(wiring="product", monotonic_cst={X.columns[0]: 1}).fit(X, Y)
