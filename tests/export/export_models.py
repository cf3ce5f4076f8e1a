"""Fitted models of every kind, each with new rows that exercise its inputs."""

import unicodedata
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import strategies as st
from support.series import make_panel
from support.tables import SMALL, make_mixed_table, to_classes

from episodic import EpisodicClassifier, EpisodicRegressor
from episodic.network.activations import ACTIVATIONS
from episodic.network.curves import Curves
from episodic.network.layer import Layer
from episodic.network.stack import WIRINGS, Stack

SPECIAL_LABELS = ["O'Hare", 'a"b', "x; --", "back\\slash", "${x}", "a*", "=1+1", "Zürich", "Пермь"]
ALIASES = [
    *("o'HARE", "  x;   -- ", "x;\u00a0--", "ZÜRICH", "ПЕРМЬ", "Zurich", "ab", "#N/A", ""),
    *(unicodedata.normalize("NFD", "Zürich"), "O'Hare\u200b", "never seen", None),
]


def make_table(row_count=240):
    X, y = make_mixed_table(row_count)
    rng = np.random.default_rng(1)
    X['it\'s "a"; --\\`'] = labels = rng.choice(SPECIAL_LABELS, row_count)
    X["code"] = rng.choice(["01", "02", "10"], row_count)
    X["gene"] = genes = rng.choice(["AA", "Aa", "aa"], row_count)
    X["opens"] = pd.to_timedelta(rng.integers(0, 86_400, row_count), "s")
    X["shop"] = X["shop"].replace(
        dict(zip([f"shop {n}" for n in range(9)], SPECIAL_LABELS, strict=True))
    )
    return X, y + 20 * (labels == "Zürich") + 60 * (genes == "Aa")


def make_new_rows(X):
    """Return known rows, then aliases and unknown labels, extreme numbers, and a blank row."""
    rows = X[:24].reset_index(drop=True)
    for name in ("shop", X.columns[6]):
        rows[name] = [*SPECIAL_LABELS, *ALIASES, *rows[name][-2:]]
    rows.loc[:3, "code"] = ["1", "2.0", "3", "010"]
    rows.loc[:2, "income"] = [1e12, -5, np.nan]
    rows.loc[4, "seen"] = pd.Timestamp("2031-02-28 23:59:59.123456")
    rows.loc[5, "seen"] = pd.Timestamp("1950-03-01")
    return rows.astype({"member": "boolean"}).reindex(range(25))


def fit_regressor():
    X, y = make_table()
    estimator = EpisodicRegressor(**SMALL, monotonic_cst={"size": 1}, split="random")
    return estimator.fit(X, y), make_new_rows(X)


def fit_two_targets():
    X, y = make_table()
    targets = pd.DataFrame({"o'spend": y, "growth": X["income"] ** 1.5 * (1 + y / y.max())})
    return EpisodicRegressor(**SMALL, split="random").fit(X, targets), make_new_rows(X)


def fit_classifier(labels):
    X, y = make_table()
    estimator = EpisodicClassifier(**SMALL, split="random")
    return estimator.fit(X, to_classes(y, labels)), make_new_rows(X)


def fit_forecast(frequency, period_count):
    X, y = make_panel(frequency, period_count, 3)
    X = X.drop(columns="price")
    rows = X[::7][:24].reset_index(drop=True)
    rows["date"] += pd.to_timedelta(np.arange(len(rows)) * 37, "D")
    rows.loc[:2, "shop"] = ["SHOP 1", "new shop", None]
    rows.loc[3, "date"] = None
    return EpisodicRegressor(**SMALL, time="date", horizon=2).fit(X, y), rows


def fit_holidays():
    X = pd.DataFrame({"date": pd.date_range("2023-01-01", periods=140)})
    y = np.random.default_rng(0).normal(100, 1, len(X)) - 50 * (X.date == "2023-04-09")
    dates = pd.to_datetime(
        ["2001-01-01", "2023-04-09", "2024-03-31", "2024-04-09", "2050-01-01", None]
    )
    return EpisodicRegressor(**SMALL, holidays="DE").fit(X, y), pd.DataFrame({"date": dates})


def fit_numeric_codes():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 40, 600)
    X = pd.DataFrame({"store_id": 100 + codes, "x": rng.normal(size=600)})
    y = pd.Series(rng.normal(0, 5, 40)[codes] + X["x"], name="y")
    rows = pd.DataFrame({"store_id": [100, 117, 139, 7, 101.5, np.nan], "x": 0.5})
    return EpisodicRegressor(**SMALL, split="random").fit(X, y), rows


def fit_date_parts():
    days = pd.Series(pd.date_range("2019-01-01", periods=200, freq="5D"))
    X = pd.DataFrame({"year": days.dt.year, "month": days.dt.strftime("%b"), "day": days.dt.day})
    rows = pd.DataFrame(
        {"year": [2020, 2021, 2100, None], "month": ["Mar", "03", "march", "1"], "day": 31}
    )
    estimator = EpisodicRegressor(**SMALL, split="random")
    return estimator.fit(X, days.dt.day_of_year + days.index), rows


def fit_lists_and_words():
    rng = np.random.default_rng(0)
    options = ["Python", "SQL", "C*", "Power BI", "Java", "JavaScript", "O'Caml", "Café"]
    vocabulary = [letter + suffix for letter in "abcdefghij" for suffix in ("ist", "er?", "é")]
    has_option, words = rng.random((300, len(options))) < 0.4, rng.integers(30, size=(300, 3))
    X = pd.DataFrame(
        {
            "skills": ["; ".join(np.compress(row, options)) for row in has_option],
            "title": ["{} {}/{}".format(*np.take(vocabulary, row)).title() for row in words],
        }
    )
    y = has_option @ rng.normal(size=len(options)) + rng.normal(size=30)[words].sum(axis=1)
    rows = X[:12].copy()
    rows.loc[:4, "skills"] = ["CAFÉ,power  bi", "Rust", "Java\u200b;SQL", "o'caml | C*", None]
    rows.loc[:4, "title"] = ["BÉ, aist", " ".join(vocabulary * 3), "aerx", None, "x" * 300 + " bé"]
    return EpisodicRegressor(**SMALL, split="random").fit(X, y), rows


FITTERS = {
    "lists_and_words": fit_lists_and_words,
    "date_parts": fit_date_parts,
    "regressor": fit_regressor,
    "two_targets": fit_two_targets,
    "two_classes": lambda: fit_classifier([0, 1]),
    "four_classes": lambda: fit_classifier(SPECIAL_LABELS[:4]),
    "monthly_forecast": lambda: fit_forecast("MS", 48),
    "daily_forecast": lambda: fit_forecast("D", 800),
    "holidays": fit_holidays,
    "numeric_codes": fit_numeric_codes,
}

QUICK_EXAMPLES = ["lists_and_words", "regressor", "four_classes", "monthly_forecast"]
EXAMPLES = [
    pytest.param(name, marks=() if name in QUICK_EXAMPLES else pytest.mark.slow) for name in FITTERS
]


@cache
def get_example(name):
    """Return a fitted estimator and its new rows."""
    return FITTERS[name]()


def randomize_network(model, wiring, neuron_counts, activation, seed):
    """Return `model` with a layer of random weights and curves for each of `neuron_counts`."""
    rng, stack = np.random.default_rng(seed), Stack(wiring)
    features = model.encoder.apply(model.encoder.typical_row)
    output_count = len(model.target.output_names)
    for number, neuron_count in enumerate(neuron_counts, start=1):
        input_count = stack.count_inputs(number, len(features), output_count)
        knot_count = rng.integers(2, 40)
        curves = tuple(
            Curves(source, np.sort(rng.normal(size=knot_count)), rng.normal(size=(2, knot_count)))
            for source in rng.permutation(input_count)[: rng.integers(3)].tolist()
        )
        is_direct = not neuron_count or rng.random() < 0.7
        shape = neuron_count + output_count * is_direct, input_count + 2 * len(curves)
        layer = Layer(
            rng.normal(size=shape) * (rng.random(shape) < 0.9) / shape[1] ** 0.5,
            rng.normal(size=(output_count, neuron_count)) / (1 + neuron_count) ** 0.5,
            rng.normal(size=neuron_count + output_count),
            activation,
            str(rng.choice(["identity", "tanh"])),
            rng.choice([None, 0.5]),
            curves,
        )
        stack = replace(stack, layers=(*stack.layers, layer))
    # The intervals and scores have a row for each layer.
    rows = np.arange(len(neuron_counts)) % len(model.stack.layers)
    intervals = tuple(
        replace(item, lows=item.lows[rows], highs=item.highs[rows])
        for item in model.predictor.intervals
    )
    scores = type(model.scores)(*(array[rows] for array in model.scores))
    return replace(
        model,
        predictor=replace(model.predictor, stack=stack, intervals=intervals),
        report=replace(model.report, scores=scores),
        override=len(neuron_counts),
    )


@st.composite
def draw_models(draw):
    """Draw a fitted model with a random network, output layer, level and cut-off, and its rows."""
    estimator, rows = get_example(draw(st.sampled_from(QUICK_EXAMPLES)))
    neuron_counts = draw(st.lists(st.integers(0, 12), min_size=1, max_size=4))
    model = randomize_network(
        estimator.model_,
        draw(st.sampled_from(list(WIRINGS))),
        neuron_counts,
        draw(st.sampled_from(list(ACTIVATIONS))),
        draw(st.integers(0, 2**32)),
    )
    level, cut_off = draw(st.sampled_from([0.5, 0.9, 0.999])), draw(st.floats(0.05, 0.95))
    predictor = replace(model.predictor, level=level, cut_off=cut_off)
    layer_number = len(neuron_counts) - draw(st.integers(0, len(neuron_counts) - 1))
    return replace(model, predictor=predictor, override=layer_number), rows


def get_wide_model(neuron_count=128, layer_count=4):
    estimator, rows = get_example("regressor")
    neuron_counts = [neuron_count] * layer_count
    return randomize_network(estimator.model_, "cascade", neuron_counts, "relu", 0), rows
