"""How far single predictions can be trusted, over a directory of tables as for benchmark.py.

It measures the 90% intervals, the note on unfamiliar cases, and the inputs' effects.
"""

import argparse
from math import comb
from pathlib import Path

import numpy as np
import pandas as pd
from benchmark import load_tables
from peers import compute_winkler_score, fit_lightgbm_intervals, print_header, print_row
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from episodic import EpisodicRegressor

EXPLAINED_ROWS, MAX_INPUTS_FOR_EXACT_EFFECTS = 30, 13


def compute_exact_effects(model: EpisodicRegressor, case: pd.DataFrame) -> np.ndarray:
    """Shapley values against the typical case, from every mixture of the two."""
    predictor, table = model.model_.predictor, model.model_.encoder.parse_frame(case)
    count, typical = len(table.columns), predictor.encoder.typical_row
    swapped = (np.arange(2**count) >> np.arange(count)[:, None]) & 1
    features = np.empty((len(predictor.encoder.features), 2**count))
    case_features, typical_features = map(predictor.encoder.apply, (table, typical))
    for indices, row in zip(predictor.encoder.feature_indices.values(), swapped, strict=True):
        features[indices] = np.where(row, case_features[indices], typical_features[indices])
    predicted = predictor.predict_by_layer(features)[model.output_layer_ - 1, 0]
    weights = np.array([1 / (count * comb(count - 1, size)) for size in range(count)] + [0])
    sizes = swapped.sum(axis=0)
    return np.where(swapped, weights[sizes - 1], -weights[sizes]) @ predicted


def compute_effect_errors(model: EpisodicRegressor, cases: pd.DataFrame) -> list[float]:
    effects = model.explain(cases).to_numpy()[:, 1:]
    if len(model.model_.encoder.columns) > MAX_INPUTS_FOR_EXACT_EFFECTS:
        return [np.nan]
    exact = np.array([compute_exact_effects(model, cases[n : n + 1]) for n in range(len(cases))])
    return np.abs(effects - exact).sum(axis=1) / np.abs(exact).sum(axis=1)


def measure_uncertainty(X: pd.DataFrame, y: pd.Series, seed: int, folds: int) -> dict[str, float]:
    A, B, a, b = train_test_split(X, y, test_size=0.2, random_state=seed)
    model = EpisodicRegressor(folds=folds, split="random", random_state=seed).fit(A, a)
    low, high = model.predict_interval(B)
    inside = (low <= b) & (b <= high)
    ranks = pd.Series(model.predict(B), b.index).rank(method="first")
    thirds = inside.groupby(pd.qcut(ranks, 3, labels=["low third", "middle", "high third"])).mean()
    peer_score = compute_winkler_score(b, *fit_lightgbm_intervals(A, a, seed)(B))
    errors = compute_effect_errors(model, B[:EXPLAINED_ROWS])
    return {
        "covered": inside.mean(),
        **thirds,
        "Winkler ÷ LightGBM": compute_winkler_score(b, low, high) / peer_score,
        "unfamiliar": (model.unfamiliarity(B) > 1).mean(),
        "effects' error, median": np.median(errors),
        "and worst": np.max(errors),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--splits", type=int, default=3, help="a third as many above 5,000 rows")
    parser.add_argument("--folds", type=int, default=0)
    options = parser.parse_args()

    def print_metrics(name: str, metrics: pd.Series) -> None:
        cells = (x if "÷" in title else f"{x:.1%}" for title, x in metrics.items())
        print_row([name, *("" if cell == "nan%" else cell for cell in cells)])

    results = {}
    for name, X, y in load_tables(options.directory):
        seeds = range(options.splits if len(X) <= 5000 else -(-options.splits // 3))
        splits = [measure_uncertainty(X, y, seed, options.folds) for seed in seeds]
        results[name] = pd.DataFrame(splits).mean()
        if len(results) == 1:
            print_header("table", *results[name].index)
        print_metrics(name, results[name])
    print_metrics("**median**", pd.DataFrame(results).median(axis=1))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
