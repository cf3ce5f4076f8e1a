"""Episodic training against a same-sized scikit-learn MLP that is trained end to end.

Takes a directory of CSV tables, as benchmark.py does. Errors are the RMSE or the log loss on a
random fifth of the rows, and times are CPU seconds on one thread. A ratio below 1 favours episodic.
"""

import argparse
from pathlib import Path

import numpy as np
from benchmark import load_tables
from peers import print_header, print_row
from threadpoolctl import threadpool_limits

from episodic.data.dataset import build_dataset
from episodic.demos.backpropagation import compare_with_backpropagation
from episodic.model.settings import Settings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--rows", type=int, default=5000, help="sample a larger table down to this")
    options = parser.parse_args()

    ratios = []
    print_header("table", "rows", "neurons", "error ÷ MLP", "time ÷ MLP", "seconds", "MLP seconds")
    for name, X, y in load_tables(options.directory):
        classes = y.dtype.kind not in "fiu"
        data, scores = build_dataset(X, y.to_frame(), classes=classes), []
        for seed in range(options.splits):
            rows = np.random.default_rng(seed).permutation(len(data.inputs))[: options.rows]
            training, test = np.split(rows, [len(rows) * 4 // 5])
            settings = Settings(split="random", seed=seed)
            with threadpool_limits(1):
                sizes, *pair = compare_with_backpropagation(data[training], data[test], settings)
            scores.append(pair)
        episodic_result, mlp = np.mean(scores, axis=0)
        ratios.append(episodic_result / mlp)
        print_row(
            [name, len(rows), "-".join(map(str, sizes)), *ratios[-1], episodic_result[1], mlp[1]]
        )
    print_row(["**geometric mean**", "", "", *np.exp(np.log(ratios).mean(axis=0)), "", ""])
    print_row(["tables where episodic wins", "", "", *(np.array(ratios) < 1).sum(axis=0), "", ""])


if __name__ == "__main__":
    main()
