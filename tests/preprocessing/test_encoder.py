import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.tables import SMALL

from episodic import EpisodicRegressor
from episodic.data.table import Labels
from episodic.preprocessing.target_encoding import fit_target_encodings
from episodic.training.binning import BinnedCurves


def make_costs(rows, seed=0):
    parts = np.random.default_rng(seed).lognormal(3, 1.5, (rows, 3)).round(2)
    return pd.DataFrame(parts, columns=["parts", "labour", "freight"])


@pytest.mark.parametrize("seed", range(3))
def test_sum_is_predicted_at_the_maximum_of_every_input(seed):
    X = make_costs(200, seed)
    model = EpisodicRegressor().fit(X, X.sum(axis=1))
    large = pd.DataFrame([X.max()])
    np.testing.assert_allclose(model.predict(large), large.sum(axis=1), rtol=0.02)


def test_linear_fit_is_robust_to_an_input_outlier():
    X, new = make_costs(200), make_costs(50, seed=1).clip(upper=200)
    y = X.sum(axis=1)
    X.loc[:2, "parts"] = 1e9
    assert EpisodicRegressor(**SMALL).fit(X, y).score(new, new.sum(axis=1)) > 0.9


def test_input_with_logarithmic_effect_is_log_scaled():
    X = make_costs(200)
    model = EpisodicRegressor(**SMALL).fit(X, np.log(X).sum(axis=1))
    assert {model.columns_[name] for name in X} == {"input: number, log scaled"}


@pytest.mark.parametrize(("count", "is_looked_up"), [(120, True), (60, False)])
def test_high_cardinality_effects_are_learned_beside_a_strong_trend(count, is_looked_up):
    rng = np.random.default_rng(0)
    products, months = np.tile(np.arange(count), 7), rng.uniform(0, 12, 7 * count)
    X = pd.DataFrame({"product": [f"product {n}" for n in products], "month": months})
    y = rng.normal(0, 1, count)[products] + 2 * months
    model = EpisodicRegressor().fit(X[:-count], y[:-count])
    assert ("looked up" in model.columns_["product"]) == is_looked_up
    # A product's own mean would miss by 3.
    assert np.std(model.predict(X[-count:]) - y[-count:]) < 0.2


@pytest.mark.parametrize("effect", [0, 3])
def test_only_a_column_with_a_strong_effect_gets_many_indicators(effect):
    rng, shops = np.random.default_rng(0), np.arange(600) % 30
    X = pd.DataFrame({"shop": [f"shop {n}" for n in shops]})
    y = effect * rng.normal(size=30)[shops] + rng.normal(size=600)
    model = EpisodicRegressor(1, split="random").fit(X, y)
    assert len(model.model_.encoder.features) == (30 if effect else 1)


@settings(max_examples=20)
@given(st.integers(0, 1000), st.floats(0.3, 2))
def test_shrinkage_matches_the_true_variance_ratio(seed, spread):
    rng = np.random.default_rng(seed)
    shops = np.tile(np.arange(1000), 4)
    target = rng.normal(0, spread, 1000)[shops] + rng.normal(0, 1, 4000)
    column = Labels.from_texts(map(str, range(1000)), shops)
    [effects] = fit_target_encodings(
        {"shop": column}, np.empty((0, 4000)), target[None], np.ones(4000)
    )["shop"]
    means = effects.partial_residuals.reshape(4, -1).mean(axis=0)
    shrinkage = effects.compute_level_effects() @ means / (means @ means)
    assert shrinkage == pytest.approx(4 / (4 + 1 / spread**2), abs=0.12)


@given(st.integers(0, 9999), st.integers(2, 60))
def test_curve_knots_are_increasing(seed, bins):
    rng = np.random.default_rng(seed)
    x = np.where(rng.random(300) < rng.random(), 0, rng.lognormal(size=300)) / 7 - rng.random()
    curves = BinnedCurves(x[None], np.arange(1), 1, bins, np.zeros(1))
    assert (np.diff(curves.knots[0][1]) > 0).all()
