"""The linear baseline against scikit-learn's, and the network against the baseline."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import log_loss, mean_squared_error

from episodic import EpisodicClassifier, EpisodicRegressor, GaussNewton
from episodic.model_selection.baselines import fit_linear_baseline
from episodic.preprocessing.ridge import PENALTIES, fit_ridge
from episodic.training import linear

SHAPES = st.integers(12, 150), st.integers(1, 60), st.integers(0, 99)
QUICK = {"layers": 2, "trainer": GaussNewton(neurons=2, nets=2, steps=12)}


def make_table(rows, inputs, outputs, seed=0, relevant=None):
    """Correlated inputs, and outputs of about unit size that are linear in them."""
    rng, relevant = np.random.default_rng(seed), relevant or inputs
    X = rng.normal(size=(rows, inputs)) + 0.5 * rng.normal(size=(rows, 1))
    return X, X[:, :relevant] @ rng.normal(size=(relevant, outputs)) / relevant**0.5, rng


def make_regression(*shape, **options):
    X, signal, rng = make_table(*shape, **options)
    return X, signal + rng.normal(0, 0.3, signal.shape)


def make_classification(*shape, **options):
    X, signal, rng = make_table(*shape, **options)
    y = (4 * signal + rng.gumbel(size=signal.shape)).argmax(axis=1)
    y[: signal.shape[1]] = range(signal.shape[1])
    return X, y


def fit_reference_ridge(X, Y):
    return RidgeCV(PENALTIES, alpha_per_target=True).fit(X, Y)


def fit_reference_logistic(X, y):
    return LogisticRegression(tol=1e-8, max_iter=5000).fit(X, y)


def fit_baseline_classifier(X, y, classes):
    return fit_linear_baseline(X.T, np.eye(classes)[:, y], classes=True)


@settings(max_examples=30)
@given(*SHAPES, st.integers(2, 20))
def test_regression_baseline_matches_ridge_cv_at_any_scale(rows, inputs, seed, targets):
    X, Y = make_regression(rows + 20, inputs, targets, seed)
    units = np.logspace(-6, 9, targets)
    actual = fit_linear_baseline(X[:rows].T, ((Y[:rows] + 50) * units).T, classes=False)
    expected = fit_reference_ridge(X[:rows], Y[:rows]).predict(X)
    np.testing.assert_allclose(actual.predict(X.T).T / units - 50, expected, atol=1e-3)


@settings(max_examples=15)
@given(*SHAPES)
def test_weighted_baselines_match_scikit_learn(rows, inputs, seed):
    weights = np.random.default_rng(seed).lognormal(0, 1, rows)
    weights /= weights.mean()
    X, Y = make_regression(rows, inputs, 2, seed)
    actual = fit_linear_baseline(X.T, Y.T, classes=False, weights=weights)
    reference = RidgeCV(PENALTIES, alpha_per_target=True).fit(X, Y, weights)
    np.testing.assert_allclose(actual.predict(X.T).T, reference.predict(X), atol=1e-3)
    X, y = make_classification(rows, inputs, 3, seed)
    actual = fit_linear_baseline(X.T, np.eye(3)[:, y], classes=True, weights=weights)
    reference = LogisticRegression(tol=1e-8, max_iter=5000).fit(X, y, weights)
    np.testing.assert_allclose(actual.predict(X.T).T, reference.predict_proba(X), atol=5e-3)


def test_leave_one_out_error_matches_ridge_cv():
    X, Y = make_regression(80, 10, 3)
    np.testing.assert_allclose(fit_ridge(X.T, Y.T).errors, -fit_reference_ridge(X, Y).best_score_)


@settings(max_examples=20)
@given(*SHAPES, st.sampled_from([2, 3, 6]))
def test_classes_match_logistic_regression(rows, inputs, seed, classes):
    X, y = make_classification(rows + 20, inputs, classes, seed)
    X[:, 0] += 3
    expected = fit_reference_logistic(X[:rows], y[:rows]).predict_proba(X)
    actual = fit_baseline_classifier(X[:rows], y[:rows], classes).predict(X.T).T
    np.testing.assert_allclose(actual, expected, atol=2e-3)


def test_baseline_matches_reference_above_max_axes(monkeypatch):
    monkeypatch.setattr(linear, "MAX_AXES", 150)
    X, Y = make_regression(1600, 200, 2)
    actual = (
        fit_linear_baseline(X[:600].T, 1e6 * Y[:600].T, classes=False).predict(X[600:].T).T / 1e6
    )
    expected = fit_reference_ridge(X[:600], Y[:600]).predict(X[600:])
    assert mean_squared_error(Y[600:], actual) < 1.05 * mean_squared_error(Y[600:], expected)
    X, y = make_classification(600, 200, 20)
    expected = fit_reference_logistic(X, y).predict_proba(X)
    np.testing.assert_allclose(
        fit_baseline_classifier(X, y, 20).predict(X.T).T, expected, atol=2e-3
    )


@pytest.mark.parametrize("shape", [(3, 40), (40, 3), (2, 1)])
def test_constant_features_predict_the_mean_or_class_priors(shape):
    features, ones = np.ones(shape), np.ones(shape[1])
    targets = np.array([7 * ones, np.arange(shape[1])])
    predicted = fit_linear_baseline(features, targets, classes=False).predict(features)
    np.testing.assert_allclose(predicted[:, 0], targets.mean(axis=1))
    for actual in ([ones, 0 * ones], [0 * ones, ones, 0 * ones]):
        predicted = fit_linear_baseline(features, np.array(actual), classes=True).predict(features)
        np.testing.assert_allclose(predicted, actual, atol=2e-3)


@pytest.mark.parametrize(
    ("rows", "inputs", "targets", "relevant", "max_ratio"),
    [
        (900, 100, 20, 100, 1.02),
        (500, 100, 20, 5, 0.9),
        pytest.param(9000, 300, 1, 300, 1.03, marks=pytest.mark.slow),
    ],
)
def test_the_network_is_as_good_as_ridge_on_wide_tables(rows, inputs, targets, relevant, max_ratio):
    X, Y = make_regression(rows + 3000, inputs, targets, relevant=relevant)
    model = EpisodicRegressor(validation=0, **QUICK).fit(X[:rows], Y[:rows])
    reference = mean_squared_error(
        Y[rows:], fit_reference_ridge(X[:rows], Y[:rows]).predict(X[rows:])
    )
    for layer in (1, 2):
        assert mean_squared_error(Y[rows:], model.predict(X[rows:], layer)) < max_ratio * reference


def test_the_network_is_as_good_as_logistic_regression_on_many_classes():
    X, y = make_classification(3500, 60, 20)
    model = EpisodicClassifier(validation=0, **QUICK).fit(X[:1500], y[:1500])
    reference = fit_reference_logistic(X[:1500], y[:1500])
    assert model.score(X[1500:], y[1500:]) > reference.score(X[1500:], y[1500:]) - 0.01
    actual, reference_loss = (
        log_loss(y[1500:], estimator.predict_proba(X[1500:])) for estimator in (model, reference)
    )
    assert actual < reference_loss
