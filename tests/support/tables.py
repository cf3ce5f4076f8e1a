"""Seeded tables, and small networks that keep the tests quick."""

import numpy as np
import pandas as pd

from episodic import Adam, GaussNewton

SMALL = {
    "layers": 3,
    "trainer": [
        GaussNewton(neurons=2),
        GaussNewton(neurons=3),
        Adam(neurons=4, curves=3, steps=60),
    ],
}
QUICK = "--layers 2 --neurons 2"


def make_smooth_table(rows=120, noise=0.1, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(-2, 2, (rows, 3)).round(3), columns=["a", "b", "c"])
    y = 50 + 10 * (np.sin(X.a) + X.b * X.c / 2 + rng.normal(0, noise, rows))
    return X, y.round(3).rename("y")


def make_mixed_table(rows=120, seed=0):
    """Every kind of column, with blanks."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": rng.normal(10, 2, rows).round(2),
            "income": rng.lognormal(8, 1, rows).round(2),
            "region": rng.choice(["north", "south", "east"], rows).astype(object),
            "shop": [f"shop {n % 24}" for n in rng.permutation(rows)],
            "member": rng.random(rows) < 0.5,
            "seen": pd.Timestamp("2021-01-01")
            + pd.to_timedelta(rng.integers(0, 20_000, rows), "h"),
        }
    )
    y = X["size"] ** 2 + 20 * X.member + 30 * (X.region == "north") + rng.normal(0, 3, rows)
    for name in ("size", "region", "seen"):
        X.loc[rng.choice(rows, rows // 15), name] = None
    return X, y.round(2).rename("spend")


def to_classes(y, labels):
    return pd.qcut(y, len(labels), labels=labels).astype(type(labels[0]))


def save_table(path, X, y):
    pd.concat([X, y], axis=1).to_csv(path, index=False)
    return path
