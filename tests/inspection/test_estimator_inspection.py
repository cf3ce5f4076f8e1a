import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV

from episodic import EpisodicClassifier, EpisodicError, EpisodicRegressor, GaussNewton

RNG = np.random.default_rng(0)
X = pd.DataFrame({"a": RNG.normal(size=120), "noise": RNG.normal(size=120), "one": 1})
X["$kind$"] = RNG.choice(["u", "$\\v$"], 120)
Y = (X.a**2 + RNG.normal(0, 0.2, 120)).rename("y")


@pytest.fixture(scope="module")
def regressor():
    return EpisodicRegressor(2).fit(X, Y)


def test_staged_predictions_are_those_of_each_layer(regressor, capsys):
    np.testing.assert_array_equal(list(regressor.staged_predict(X))[1], regressor.predict(X, 2))
    classifier = EpisodicClassifier(2, verbose=True).fit(X, Y > 1)
    assert "layer 2" in capsys.readouterr().out
    first, _ = classifier.staged_predict_proba(X)
    np.testing.assert_array_equal(first, classifier.predict_proba(X, 1))
    assert classifier.plot_predictions(X, Y > 1).axes[0].images[0].get_array().sum() == len(X)


def test_weights_are_labelled(regressor):
    weights, layer = regressor.get_weights(2), regressor.model_.stack.layers[1]
    assert weights.columns.is_unique
    np.testing.assert_array_equal(weights["a"], layer.weights[:, 0])
    assert weights.loc["y", "neuron 1"] == layer.output_weights[0, 0]
    assert weights.loc["y", "L1: y"] == layer.weights[-1, -1 - layer.curve_count]


def test_importances_follow_the_columns_of_x(regressor):
    np.testing.assert_allclose(regressor.feature_importances_, [1, 0, 0, 0], atol=0.05)


def test_plots_show_the_predictions(regressor):
    effects = regressor.plot_effects()
    effects.canvas.draw()
    x, y = effects.axes[0].lines[0].get_data()
    np.testing.assert_allclose(y, x**2, atol=0.6)
    points = regressor.plot_predictions(X, Y).axes[0].collections[0].get_offsets()
    np.testing.assert_allclose(points, np.c_[Y, regressor.predict(X)])


def test_trainer_settings_can_be_searched():
    model = EpisodicRegressor(1, trainer=GaussNewton())
    search = GridSearchCV(model, {"trainer__neurons": [0, 3]}, cv=2).fit(X, Y)
    assert search.best_estimator_.get_params()["trainer__neurons"] == 3
    with pytest.raises(EpisodicError, match="trainer__neurons needs a trainer"):
        EpisodicRegressor().set_params(trainer__neurons=3)
