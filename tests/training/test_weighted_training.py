"""Row weights inside training: every part of a model learns from the heavy rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.tables import SMALL

from episodic import (
    Adam,
    DeltaRule,
    EpisodicClassifier,
    EpisodicRegressor,
    GaussNewton,
    MonteCarlo,
)
from episodic.preprocessing.sampling import resample_by_weight, sample_by_priority

ROWS = 600
RNG = np.random.default_rng(0)
HEAVY = RNG.random(ROWS) < 0.5
WEIGHTS = np.where(HEAVY, 9.0, 1.0)
X = pd.DataFrame({"x": RNG.uniform(-1, 1, ROWS)})


@pytest.mark.parametrize(
    "trainer",
    [
        GaussNewton(neurons=2),
        Adam(neurons=2, curves=1),
        DeltaRule(activation="identity", rate=0.003),
        MonteCarlo(activation="identity", tries=600, restarts=2),
    ],
    ids=lambda trainer: trainer.name,
)
def test_a_trainer_finds_the_weighted_slope(trainer):
    y = np.where(HEAVY, X.x, -X.x)  # equal weights would give a slope of 0, and these give 0.8
    model = EpisodicRegressor(1, trainer=trainer).fit(X, y, sample_weight=WEIGHTS)
    assert np.polyfit(X.x, model.predict(X), 1)[0] == pytest.approx(0.8, abs=0.1)


def test_probabilities_are_weighted_shares():
    model = EpisodicClassifier(**SMALL).fit(X, HEAVY, sample_weight=WEIGHTS)
    for layer in 1, 2, 3:
        assert model.predict_proba(X, layer)[:, 1].mean() == pytest.approx(0.9, abs=0.03)


def test_a_logged_target_adds_up_to_its_weighted_total():
    y = np.exp(3 * X.x + HEAVY)
    model = EpisodicRegressor(**SMALL, validation=0).fit(X, y, sample_weight=WEIGHTS)
    assert model.model_.target.is_log_scaled
    assert model.predict(X) @ WEIGHTS == pytest.approx(y @ WEIGHTS, rel=0.01)


def test_target_encoding_uses_sample_weights():
    shops = np.arange(ROWS) % 30
    truth, decoy = RNG.normal(size=(2, 30))
    shop = pd.DataFrame({"shop": [f"shop {n}" for n in shops]})
    y = np.where(HEAVY, truth[shops], decoy[shops])
    model = EpisodicRegressor(1, inputs=["shop"], split="random")
    model.fit(shop, y, sample_weight=WEIGHTS**3)
    assert np.corrcoef(model.predict(shop[:30]), truth)[0, 1] > 0.95  # 0.7 without weights


def test_forecast_ignores_low_weight_months():
    months = pd.DataFrame({"month": pd.date_range("2015-01-01", periods=84, freq="MS")})
    truth = -200 + np.arange(84) + 10 * np.sin(np.arange(84) * np.pi / 6)
    closed = np.isin(np.arange(72), [50, 62, 70, 71])
    model = EpisodicRegressor(1)
    model.fit(months[:72], truth[:72] - 80 * closed, sample_weight=np.where(closed, 1e-4, 1))
    assert np.abs(model.predict(months[72:]) - truth[72:]).mean() < 6


weight_lists = st.lists(st.floats(1e-3, 1e3), min_size=1, max_size=60).map(np.array)


@given(weight_lists)
def test_resampling_gives_each_row_its_share(weights):
    weights = weights / weights.mean()
    rows = resample_by_weight(weights, np.random.default_rng(0))
    assert (np.abs(np.bincount(rows, minlength=len(weights)) - weights) < 1 + 1e-9).all()


def test_weighted_sample_is_unbiased():
    rng = np.random.default_rng(0)
    weights = rng.lognormal(0, 2, 20_000)
    rows, counts = sample_by_priority(weights, 2000, rng)
    assert len(set(rows)) == 2000
    sizes = np.log(weights)
    assert np.mean(counts * sizes[rows]) == pytest.approx(
        np.average(sizes, None, weights), rel=0.02
    )
