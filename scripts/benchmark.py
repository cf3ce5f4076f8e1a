"""Accuracy and fit time against the peers, over directories of CSV tables.

A table's target is its last column, unless a tables.tsv in or above the directory lists its
`targets`; then the first is used and the others are dropped. A target of text makes it a
classification. Each fit has one thread.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Memory, Parallel, delayed
from peers import (
    fit_catboost,
    fit_lightgbm,
    fit_linear,
    fit_mlp,
    measure_error_and_seconds,
    print_header,
    print_row,
)

from episodic import EpisodicClassifier, EpisodicError, EpisodicRegressor


def fit_episodic(X: pd.DataFrame, y: pd.Series, classes: bool, seed: int, **options: Any) -> Any:
    kind = EpisodicClassifier if classes else EpisodicRegressor
    return kind(split="random", random_state=seed, **options).fit(X, y)


PEERS = {"LightGBM": fit_lightgbm, "CatBoost": fit_catboost, "linear": fit_linear, "MLP": fit_mlp}
MAX_SMALL_ROWS, MIN_SPLITS = 5000, 3


def load_tables(directory: Path) -> Iterator[tuple[str, pd.DataFrame, pd.Series]]:
    listed = {}
    for index in (directory.parent / "tables.tsv", directory / "tables.tsv"):
        if index.exists():
            rows = pd.read_csv(index, sep="\t").itertuples()
            listed |= {Path(row.file).name: row.targets.split(",") for row in rows}
    for path in sorted(directory.glob("*.csv*")):
        table = pd.read_csv(path)
        targets = listed.get(path.name, [table.columns[-1]])
        yield path.name.partition(".csv")[0], table.drop(columns=targets), table[targets[0]]


def list_seeds(row_count: int, split_count: int, peer: str = "") -> range:
    """Return the seeds of the splits. Large tables and the slow MLP get at most `MIN_SPLITS`."""
    is_slow = row_count > MAX_SMALL_ROWS or peer == "MLP"
    return range(min(split_count, MIN_SPLITS) if is_slow else split_count)


def compute_error_ratios(
    X: pd.DataFrame, y: pd.Series, options: argparse.Namespace
) -> dict[str, float]:
    """Return ratios of mean errors over the splits, or none if episodic rejects the table."""
    seeds = list_seeds(len(X), options.splits)
    try:
        episodic_result = np.array(
            [measure_error_and_seconds(fit_episodic, X, y, seed) for seed in seeds]
        )
    except EpisodicError:
        return {}
    measure_cached = Memory(options.cache, verbose=0).cache(measure_error_and_seconds)
    ratios = {}
    for peer in options.peers:
        seeds = list_seeds(len(X), options.splits, peer)
        results = [measure_cached(PEERS[peer], X, y, seed) for seed in seeds]
        means = episodic_result[: len(seeds)].mean(axis=0)
        ratios[f"÷ {peer}"], time_ratio = means / np.mean(results, axis=0)
        if peer == "MLP":
            ratios["fit time ÷ MLP"] = time_ratio
    return ratios


def print_ratios(
    title: str, tables: list[tuple[str, pd.DataFrame, pd.Series]], options: argparse.Namespace
) -> None:
    rows = pd.DataFrame(
        Parallel(-1)(delayed(compute_error_ratios)(X, y, options) for _, X, y in tables)
    )
    print_header(title, "rows × inputs", *rows.columns)
    for (name, X, _), row in zip(tables, rows.to_numpy(), strict=True):
        print_row([name, f"{len(X):,} × {X.shape[1]}", *row])
    print_row(["**geometric mean**", "", *(f"**{r:.3f}**" for r in np.exp(np.log(rows).mean()))])
    print_row(["median", "", *rows.median()])
    print_row(["worst", "", *rows.max()])
    for limit in (1.05, 1.1):
        print_row([f"tables above {limit}", "", *(rows > limit).sum()])
    print_row(["tables that episodic refused", "", *rows.isna().sum()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", type=Path, nargs="+")
    parser.add_argument("--splits", type=int, default=9, help="at most 3 above 5,000 rows")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--cache", type=Path, help="a directory for the peers' results")
    options = parser.parse_args()
    for directory in options.directories:
        tasks = defaultdict(list)
        for name, X, y in load_tables(directory):
            tasks["regression" if y.dtype.kind in "fiu" else "classes"].append((name, X, y))
        for task, tables in tasks.items():
            print_ratios(f"{directory.name}: {task}", tables, options)


if __name__ == "__main__":
    main()
