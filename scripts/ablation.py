"""What each trick of training and preparation is worth: the rise in error when it is switched off.

Pass directories of tables that the tricks were not tuned on. A trick should be deleted unless it is
worth half a percent on one of them.
"""

import argparse
import math
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from benchmark import fit_episodic, load_tables
from joblib import Parallel, delayed
from peers import measure_error_and_seconds, print_header, print_row

from episodic.preprocessing import hyperparameters as preparation
from episodic.training import hyperparameters as training
from episodic.training.hyperparameters import PowerLaw, Prior

MAX_LOG_RATIO = 0.25  # of a logarithm, so that no one table decides


def replace_in_all(kind: type, **fields: float) -> dict[str, Any]:
    constants = vars(training).items()
    return {name: value._replace(**fields) for name, value in constants if isinstance(value, kind)}


# The constants that switch each trick off.
ABLATIONS: dict[str, dict[str, Any]] = {
    "Gauss-Newton: a weight decay for each column": replace_in_all(Prior, pseudo_count=1e9),
    "later layers: averaging with the previous one": {
        "RETENTION": 1,
        "SHRINKAGE": 1,
        "RETENTION_ODDS": PowerLaw(1e9),
        "SHRINKAGE_ODDS": PowerLaw(1e9),
    },
    "later layers: a smaller step, chosen by validation": {"SHARE_FACTORS": (1,)},
    "later layers: a temperature, chosen by validation": {"TEMPERATURES": (1,)},
    "Adam: L1 shrinkage": {"L1_SHRINKAGE": PowerLaw(0)},
    "Adam: curves": {"CURVES_PER_INPUT": 0},
    "Adam: a second curve for an input": {"CURVES_PER_INPUT": 1},
    "Adam: noise on the inputs": {"JITTER": PowerLaw(0)},
    "Adam: clipped errors": {"ERROR_CLIP": 1e9},
    "Adam: its own settings for classes": replace_in_all(PowerLaw, for_classes=1)
    | {"CLASS_NOISE": 0},
    "inputs: bounds": {"MARGIN": 100, "TAIL": 100},
    "inputs: logarithms": {"MIN_GAIN_WITHOUT_LOG": -math.inf},
    "inputs: no logarithm where it hurts": {"MIN_GAIN_WITHOUT_LOG": math.inf},
    "inputs: no bounds if nearly linear": {"MAX_UNEXPLAINED_IF_LINEAR": 0},
    "inputs: whole numbers as codes": {"MIN_CODES": math.inf},
    "inputs: indicators for many categories": {"MAX_EXTRA_INDICATORS": 0},
    "target: a logarithm": {"MIN_VARIATION": math.inf},
    "target: no logarithm if often at its minimum": {"MAX_FRACTION_AT_MINIMUM": 1},
}


def measure_error(constants: dict[str, Any], X: pd.DataFrame, y: pd.Series, splits: int) -> float:
    def select_constants(module: Any) -> dict[str, Any]:
        return {name: value for name, value in constants.items() if name in vars(module)}

    assert len(select_constants(training)) + len(select_constants(preparation)) == len(constants), (
        "A constant is gone."
    )
    with (
        patch.dict(vars(training), select_constants(training)),
        patch.dict(vars(preparation), select_constants(preparation)),
    ):
        return float(
            np.mean([measure_error_and_seconds(fit_episodic, X, y, n)[0] for n in range(splits)])
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", type=Path, nargs="+")
    parser.add_argument("--splits", type=int, default=2)
    parser.add_argument("--rows", type=int, default=4000, help="larger tables are passed over")
    parser.add_argument("--only", default="", help="the tricks whose names hold this text")
    options = parser.parse_args()
    groups = [
        [(X, y) for _, X, y in load_tables(directory) if len(X) <= options.rows]
        for directory in options.directories
    ]

    def compute_log_errors(constants: dict[str, Any]) -> list[np.ndarray]:
        work = delayed(measure_error)
        return [
            np.log(Parallel(-1)(work(constants, X, y, options.splits) for X, y in group))
            for group in groups
        ]

    print_header(
        "without",
        *(
            f"{directory.name} ({len(group)})"
            for directory, group in zip(options.directories, groups, strict=True)
        ),
    )
    baseline = compute_log_errors({})
    for name, constants in ABLATIONS.items():
        if options.only in name:
            pairs = zip(compute_log_errors(constants), baseline, strict=True)
            rises = [(a - b).clip(-MAX_LOG_RATIO, MAX_LOG_RATIO) for a, b in pairs]
            print_row([name, *(f"{r.mean():+.1%} ± {r.std() / len(r) ** 0.5:.1%}" for r in rises)])


if __name__ == "__main__":
    main()
