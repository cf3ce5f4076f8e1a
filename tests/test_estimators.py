import re

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from support.tables import SMALL, make_mixed_table, make_smooth_table, to_classes

from episodic import EpisodicClassifier, EpisodicError, EpisodicRegressor
from episodic.model.parameters import to_settings
from episodic.model.settings import Settings
from episodic.model.settings_serialization import serialize_settings


@pytest.mark.parametrize(
    "estimator",
    [
        EpisodicRegressor(1, neurons=0),
        pytest.param(EpisodicRegressor(), marks=pytest.mark.slow),
        pytest.param(EpisodicClassifier(), marks=pytest.mark.slow),
    ],
    ids=repr,
)
def test_scikit_learn_estimator_checks(estimator):
    reason = "A weight of 2 is one row to hold out or learn from, and a repeated row is two."
    expected = {"check_sample_weight_equivalence_on_dense_data": reason}
    results = check_estimator(
        estimator, expected_failed_checks=expected, on_fail=None, on_skip=None
    )
    assert len(results) > 40
    assert {r["check_name"]: repr(r["exception"]) for r in results if r["status"] == "failed"} == {}


@pytest.mark.slow
def test_pipeline_and_parallel_grid_search():
    X, y = make_smooth_table()
    grid = {"episodicregressor__wiring": ["chain", "skip"], "episodicregressor__neurons": [0, 6]}
    search = GridSearchCV(
        make_pipeline(StandardScaler(), EpisodicRegressor(2)), grid, cv=2, n_jobs=2
    )
    assert search.fit(X, y).best_params_["episodicregressor__neurons"] == 6
    assert search.score(X, y) > 0.9


@pytest.mark.parametrize("estimator_type", [EpisodicRegressor, EpisodicClassifier])
def test_parameters_have_the_defaults_of_settings_and_are_documented(estimator_type):
    estimator = estimator_type()
    assert serialize_settings(to_settings(vars(estimator), 0)) == serialize_settings(Settings())
    for name in estimator.get_params():
        assert re.search(rf"^{name} : (?!None)", estimator_type.__doc__, re.MULTILINE)


def test_columns_are_matched_by_name():
    X, y = make_mixed_table()
    model = EpisodicRegressor(**SMALL).fit(X, y)
    other = X[X.columns[::-1]].rename(columns={"size": " SIZE"}).assign(extra=1)
    np.testing.assert_array_equal(model.predict(other), model.predict(X))
    with pytest.raises(EpisodicError, match="no input column 'income'"):
        model.predict(X.drop(columns="income"))


def test_other_dtypes_give_the_same_model():
    X, y = make_mixed_table()
    expected = EpisodicRegressor(**SMALL).fit(X, y).predict(X)
    as_text = X.assign(
        seen=X.seen.dt.strftime("%Y-%m-%d %H:%M"), region=X.region.astype("category")
    )
    for other in (X.convert_dtypes(), X.astype(object), as_text, X.set_axis(X.index[::-1])):
        np.testing.assert_allclose(
            EpisodicRegressor(**SMALL).fit(other, y).predict(other), expected
        )


def test_layer_scores_are_the_mses_of_each_layers_predictions():
    X, y = make_smooth_table()
    model = EpisodicRegressor(**SMALL).fit(X, y)
    assert list(model.layer_scores_.columns) == ["train_mse", "validation_mse"]
    assert model.model_.report.split.counts == (102, 18, 0)
    for layer, scores in model.layer_scores_.iterrows():
        by_role = (
            ((model.predict(X, layer=layer) - y) ** 2)
            .groupby(model.model_.contents.rows.roles)
            .mean()
        )
        np.testing.assert_allclose(scores, by_role)
    assert model.best_layer_ == model.layer_scores_.validation_mse.idxmin()
    np.testing.assert_array_equal(model.predict(X), model.predict(X, layer=model.best_layer_))
    with pytest.raises(EpisodicError, match="from 1 to 3; got 0"):
        model.predict(X, layer=0)


def test_multi_target_scores_are_scale_invariant():
    X, y = make_smooth_table()
    first, second = (EpisodicRegressor(2).fit(X, np.c_[y, X.a**2 * unit]) for unit in (1, 1e6))
    assert first.predict(X).shape == (120, 2)
    np.testing.assert_allclose(first.layer_scores_, second.layer_scores_, rtol=0.05)


@pytest.mark.parametrize(
    "labels", [["no", "yes"], [False, True], [10, 2, 7], ["b", "a", "c", "01"]]
)
def test_classes_keep_their_type_and_are_stratified(labels):
    X, y = make_smooth_table(240)
    y = to_classes(y, labels)
    model = EpisodicClassifier(test=0.25).fit(X, y)
    assert model.classes_.tolist() == sorted(labels)
    assert model.score(X, y) > 0.75
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert (pd.crosstab(y, model.model_.contents.rows.roles).agg(np.ptp) <= 1).all()


def test_intervals_cover_nine_rows_in_ten():
    X, y = make_smooth_table(3000, noise=0.5, seed=99)
    covered = []
    for seed in range(12):
        low, high = (
            EpisodicRegressor(2)
            .fit(*make_smooth_table(400, noise=0.5, seed=seed))
            .predict_interval(X)
        )
        covered.append(((low <= y) & (y <= high)).mean())
    assert 0.87 < np.mean(covered) < 0.93


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layers": 0}, "layers must be an integer from 1"),
        ({"wiring": "ring"}, "wiring must be one of cascade, .*; got 'ring'"),
        ({"layers": 4, "neurons": [1, 2]}, "2 values for 4 layers"),
        ({"activation": "sine"}, "activation must be one of"),
        ({"trainer": "magic"}, "trainer must be one of"),
        ({"test": 10}, "test must be a number from 0 to 0.5"),
        ({"inputs": ["aa"]}, "Did you mean 'a'"),
    ],
)
def test_invalid_parameters_are_named_in_errors(options, message):
    with pytest.raises(EpisodicError, match=message):
        EpisodicRegressor(**options).fit(*make_smooth_table())


def test_a_notebook_shows_the_layer_table_and_the_plots():
    model = EpisodicRegressor(**SMALL)
    assert "validation_mse" not in model._repr_mimebundle_()["text/html"]
    page = model.fit(*make_smooth_table())._repr_mimebundle_()["text/html"]
    assert f"{model.layer_scores_.validation_mse[2]:.5g}" in page
    scores, episodes = model.plot_layers().axes
    np.testing.assert_array_equal(scores.lines[1].get_ydata(), model.layer_scores_.validation_mse)
    assert [list(line.get_ydata()) for line in episodes.lines] == model.loss_curves_
