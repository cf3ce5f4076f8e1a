"""What monotone rules cost: the RMSE with them ÷ without, for episodic and for LightGBM.

DIRECTORY holds the public tables named below, as benchmark.py reads them.
"""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from benchmark import fit_episodic, load_tables
from joblib import Parallel, delayed
from peers import fit_with_early_stopping, measure_error_and_seconds, print_header, print_row
from sklearn.datasets import make_friedman1, make_friedman2
from sklearn.model_selection import train_test_split
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer

ORDERS = {
    "cut": ["Fair", "Good", "Very Good", "Premium", "Ideal"],
    "color": list("JIHGFED"),
    "clarity": ["I1", "SI2", "SI1", "VS2", "VS1", "VVS2", "VVS1", "IF"],
}
PLAUSIBLE_RULES = {
    "auto_mpg": {"weight": -1, "horsepower": -1},
    "california": {"median_income": 1},
    "concrete": {"age_days": 1},
    "diamonds": {"carat": 1, "color": 1, "clarity": 1},
    "insurance": {"age": 1, "bmi": 1},
    "power": {"ambient_temperature": -1},
    "yacht": {"froude_number": 1},
}


def load_constrained_tables(
    directory: Path,
) -> Iterator[tuple[str, pd.DataFrame, pd.Series, dict[str, int]]]:
    """Yield tables and their constraints, starting with two synthetic ones that satisfy them."""
    for name, make, noise, rules in [
        ("Friedman 1", make_friedman1, 1, {"x3": 1, "x4": 1}),
        ("Friedman 2", make_friedman2, 60, {"x0": 1, "x2": 1}),
    ]:
        X, y = make(2000, noise=noise, random_state=0)
        yield name, pd.DataFrame(X).add_prefix("x"), pd.Series(y, name="y"), rules
    for name, X, y in load_tables(directory):
        if name in PLAUSIBLE_RULES:
            kinds = {
                c: pd.CategoricalDtype(ORDERS.get(c), True)
                for c in X.select_dtypes(exclude="number")
            }
            yield name, X.astype(kinds), y, PLAUSIBLE_RULES[name]


def encode_categories(X: pd.DataFrame) -> pd.DataFrame:
    return X.assign(**{name: X[name].cat.codes for name in X.select_dtypes("category")})


def fit_constrained_lightgbm(
    X: pd.DataFrame, y: pd.Series, classes: bool, seed: int, monotonic_cst: dict[str, int]
) -> Pipeline:
    A, B, a, b = train_test_split(encode_categories(X), y, test_size=0.15, random_state=seed)
    constraints = [monotonic_cst.get(name, 0) for name in X]
    model = fit_with_early_stopping(
        lightgbm.LGBMRegressor,
        (A, a),
        (B, b),
        seed,
        min_child_samples=5,
        monotone_constraints=constraints,
    )
    return make_pipeline(FunctionTransformer(encode_categories), model)


def compute_error_ratios(X: pd.DataFrame, y: pd.Series, rules: dict[str, int]) -> list[float]:
    def measure_error(fit: Any, rules: dict[str, int]) -> float:
        seeds = range(3 if len(X) > 5000 else 6)
        ruled = partial(fit, monotonic_cst=rules)
        return float(np.mean([measure_error_and_seconds(ruled, X, y, seed)[0] for seed in seeds]))

    episodic_result, peer = (
        measure_error(fit_episodic, rules),
        measure_error(fit_constrained_lightgbm, rules),
    )
    return [
        episodic_result / measure_error(fit_episodic, {}),
        peer / measure_error(fit_constrained_lightgbm, {}),
        episodic_result / peer,
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    found = list(load_constrained_tables(parser.parse_args().directory))
    rows = Parallel(-1)(delayed(compute_error_ratios)(*table) for _, *table in found)
    print_header("table", "ruled inputs", "episodic", "LightGBM", "episodic ÷ LightGBM, both ruled")
    for (name, _, _, rules), row in zip(found, rows, strict=True):
        print_row([name, ", ".join(rules), *row])
    print_row(["**geometric mean**", "", *(f"**{r:.3f}**" for r in np.exp(np.log(rows).mean(0)))])


if __name__ == "__main__":
    main()
