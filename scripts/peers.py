"""The models that episodic is measured against, and what the benchmarks share."""

import math
import time
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import catboost
import lightgbm
import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

warnings.simplefilter("ignore")  # the default MLP seldom converges, and says so


def build_preprocessor(X: pd.DataFrame) -> ColumnTransformer:
    numbers = list(X.select_dtypes("number"))
    others = [name for name in X if name not in numbers]
    scaled = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return ColumnTransformer([("numbers", scaled, numbers), ("others", one_hot, others)])


def fit_linear(X: pd.DataFrame, y: pd.Series, classes: bool, seed: int) -> Pipeline:
    model = LogisticRegression(max_iter=1000) if classes else RidgeCV(np.logspace(-3, 3, 13))
    return make_pipeline(build_preprocessor(X), model).fit(X, y)


def fit_mlp(X: pd.DataFrame, y: pd.Series, classes: bool, seed: int) -> Pipeline:
    scaled = TransformedTargetRegressor(
        MLPRegressor(random_state=seed), transformer=StandardScaler()
    )
    model = MLPClassifier(random_state=seed) if classes else scaled
    return make_pipeline(build_preprocessor(X), model).fit(X, y)


def fit_lightgbm(X: pd.DataFrame, y: pd.Series, classes: bool, seed: int) -> Pipeline:
    prepare = build_preprocessor(X).fit(X)
    A, B, a, b = train_test_split(
        prepare.transform(X), y, test_size=0.15, random_state=seed, stratify=y if classes else None
    )
    kind = lightgbm.LGBMClassifier if classes else lightgbm.LGBMRegressor
    return make_pipeline(
        prepare, fit_with_early_stopping(kind, (A, a), (B, b), seed, min_child_samples=5)
    )


def fit_catboost(X: pd.DataFrame, y: pd.Series, classes: bool, seed: int) -> Pipeline:
    """Stopped as LightGBM is, and with its own handling of categories."""
    text = list(X.select_dtypes(exclude="number"))
    prepare = FunctionTransformer(
        lambda rows: rows.astype(dict.fromkeys(text, str)).fillna(dict.fromkeys(text, ""))
    )
    A, B, a, b = train_test_split(
        prepare.transform(X), y, test_size=0.15, random_state=seed, stratify=y if classes else None
    )
    kind = catboost.CatBoostClassifier if classes else catboost.CatBoostRegressor
    model = kind(random_seed=seed, thread_count=1, verbose=False, allow_writing_files=False)
    model.fit(A, a, cat_features=text, eval_set=(B, b), early_stopping_rounds=50)
    return make_pipeline(prepare, model)


def fit_with_early_stopping(
    kind: type, training: Any, validation: Any, seed: int, **options: Any
) -> Any:
    model = kind(
        n_estimators=2000,
        learning_rate=0.05,
        subsample=0.8,
        subsample_freq=1,
        colsample_bytree=0.8,
        random_state=seed,
        n_jobs=1,
        verbose=-1,
        **options,
    )
    stop = lightgbm.early_stopping(50, verbose=False)
    return model.fit(*training, eval_set=[validation], callbacks=[stop])


def fit_lightgbm_intervals(
    X: pd.DataFrame, y: pd.Series, seed: int, level: float = 0.9
) -> Callable[[pd.DataFrame], tuple[np.ndarray, np.ndarray]]:
    """Conformalised quantile regression (Romano, Patterson and Candès, 2019).

    Like episodic, it both stops and calibrates on the 15% of rows that it holds out.
    """
    prepare = build_preprocessor(X).fit(X)
    A, B, a, b = train_test_split(prepare.transform(X), y, test_size=0.15, random_state=seed)
    low, high = (
        fit_with_early_stopping(
            lightgbm.LGBMRegressor, (A, a), (B, b), seed, objective="quantile", alpha=share
        )
        for share in ((1 - level) / 2, (1 + level) / 2)
    )
    misses = np.sort(np.maximum(low.predict(B) - b, b - high.predict(B)))
    margin = misses[min(math.ceil(level * (len(b) + 1)), len(b)) - 1]

    def predict_intervals(cases: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        prepared = prepare.transform(cases)
        ends = low.predict(prepared) - margin, high.predict(prepared) + margin
        return np.minimum(*ends), np.maximum(*ends)

    return predict_intervals


def compute_winkler_score(actual: Any, low: Any, high: Any, level: float = 0.9) -> float:
    """Return the mean interval width plus the penalty for values outside the intervals."""
    outside = np.maximum(low - actual, 0) + np.maximum(actual - high, 0)
    return float(np.mean(high - low + 2 / (1 - level) * outside))


def time_call(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return work(*arguments), time.perf_counter() - start


def measure_error_and_seconds(
    fit: Callable[..., Any], X: pd.DataFrame, y: pd.Series, seed: int
) -> tuple[float, float]:
    """Return the RMSE or log loss, and the fit's CPU time, on one random 80/20 split."""
    classes = y.dtype.kind not in "fiu"
    A, B, a, b = train_test_split(
        X, y, test_size=0.2, random_state=seed, stratify=y if classes else None
    )
    with threadpool_limits(1):
        start = time.process_time()
        model = fit(A, a, classes, seed)
        seconds = time.process_time() - start
    if classes:
        return log_loss(b, model.predict_proba(B), labels=model.classes_), seconds
    return root_mean_squared_error(b, model.predict(B)), seconds


def print_row(cells: Iterable[Any]) -> None:
    """Print a row of a Markdown table."""
    print(
        "|",
        " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells),
        "|",
        flush=True,
    )


def print_header(*titles: str) -> None:
    print()
    print_row(titles)
    print_row(["---"] + ["--:"] * (len(titles) - 1))
