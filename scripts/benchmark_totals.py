"""Coverage of the Forecast tab's 90% intervals for totals, on simulated series.

Usage: python scripts/benchmark_totals.py [REPETITIONS [FIRST_SEED]]
"""

import sys
from typing import NamedTuple

import numpy as np
import pandas as pd

from episodic import EpisodicRegressor


class Scenario(NamedTuple):
    frequency: str
    length: int
    horizon: int
    series_count: int
    walk: float = 0.0  # the standard deviation of the level's step; the noise has 5
    shared: float = 0.0  # the fraction of each variance that all series have in common
    is_count: bool = False


SCENARIOS = {
    "monthly, noise": Scenario("MS", 60, 12, 1),
    "monthly, random walk": Scenario("MS", 60, 12, 1, walk=3),
    "short monthly, slow walk": Scenario("MS", 36, 12, 1, walk=1),
    "8 independent series, noise": Scenario("MS", 48, 12, 8),
    "8 independent random walks": Scenario("MS", 48, 12, 8, walk=2),
    "8 correlated random walks": Scenario("MS", 48, 12, 8, walk=2, shared=0.6),
    "daily, slow walk": Scenario("D", 400, 28, 1, walk=0.5),
    "3 intermittent daily series": Scenario("D", 200, 28, 3, is_count=True),
}


def simulate_table(scenario: Scenario, rng: np.random.Generator) -> pd.DataFrame:
    frequency, length, horizon, series_count, walk, shared, is_count = scenario
    shape = length + horizon, series_count

    def draw_shocks() -> np.ndarray:
        common = rng.normal(size=(shape[0], 1))
        return shared**0.5 * common + (1 - shared) ** 0.5 * rng.normal(size=shape)

    season = np.sin(np.arange(shape[0]) * 2 * np.pi / (7 if frequency == "D" else 12))[:, None]
    values = 200 + 20 * season + walk * draw_shocks().cumsum(axis=0) + 5 * draw_shocks()
    sizes = rng.uniform(0.3, 2, series_count)
    values = rng.poisson(sizes, shape) if is_count else values * sizes
    dates = pd.date_range("2018-01-01", periods=shape[0], freq=frequency).repeat(series_count)
    shops = np.tile([f"shop {number}" for number in range(series_count)], shape[0])
    return pd.DataFrame({"date": dates, "shop": shops, "sales": values.ravel()})


def measure_coverage(scenario: Scenario, seed: int) -> dict[str, float]:
    table = simulate_table(scenario, np.random.default_rng(seed))
    future_count = scenario.horizon * scenario.series_count
    past, future = table[:-future_count], table[-future_count:]
    model = EpisodicRegressor(1, horizon=scenario.horizon).fit(past[["date", "shop"]], past.sales)
    low, high = model.predict_interval(future)
    future = future.assign(
        error=future.sales - model.predict(future), half_width=(high - low) / 2, total=0
    )
    coverages = {"single": (future.error.abs() <= future.half_width).mean()}
    factors = model.model_.contents.panel.total_factors[0]
    for key, factor in zip(["shop", "date", "total"], factors, strict=True):
        sums = future.groupby(key)[["error", "half_width"]].sum()
        coverages[f"by {key}"] = (sums.error.abs() <= factor * sums.half_width).mean()
    return coverages | {"total's factor": factors[-1]}


def main(repetitions: int = 40, first_seed: int = 0) -> None:
    seeds = range(first_seed, first_seed + repetitions)
    results = {
        name: pd.DataFrame([measure_coverage(scenario, seed) for seed in seeds]).mean()
        for name, scenario in SCENARIOS.items()
    }
    table = pd.DataFrame(results).T
    table.loc["mean"] = table.mean()
    print(table.round(2).to_string())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
