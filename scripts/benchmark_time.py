"""Forecast each table in a directory from its last three origins, a year at a time.

A table is a CSV file with a column `date`, or `year` and `month`, and the target last.
Quarterly tables look two years ahead, and none looks further than a fifth of its length. Figures
are RMSEs divided by that of the naive forecast, as geometric means over the origins. Coverage is
that of `predict_interval` at 90%.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from scipy.stats import gmean
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from episodic import EpisodicRegressor
from episodic.data.dataset import build_dataset
from episodic.model_selection.backtests import Backtest, compute_naive_forecast

ORIGINS = 3


def read_table(path: Path) -> tuple[pd.DataFrame, pd.Series]:
    table = pd.read_csv(path)
    if "date" not in table:  # the peers need it in one column
        months = {"year": table.pop("year"), "month": table.pop("month"), "day": 1}
        table.insert(0, "date", pd.DataFrame(months).pipe(pd.to_datetime))
    table["date"] = pd.to_datetime(table.date)
    table = table.dropna(subset=table.columns[-1], ignore_index=True)
    return table.iloc[:, :-1], table.iloc[:, -1]


def detect_series(X: pd.DataFrame, y: pd.Series):
    data = build_dataset(X, y.to_frame(), classes=False)
    return data.timeline, data.inputs


def predict_with_peers(X: pd.DataFrame, y: pd.Series, plan: Backtest) -> dict[str, np.ndarray]:
    """Return the predictions of ridge and LightGBM, each with calendar features."""
    dates = X.date.dt
    calendar = {"month": dates.month, "weekday": dates.day_of_week, "clock": dates.hour}
    plain = X.assign(date=(X.date - X.date.min()).dt.days, **calendar)
    cycles = [name for name in plain if name in calendar or name.lower() == "hour"]
    models = {
        "linear": (
            make_pipeline(StandardScaler(), RidgeCV(np.logspace(-2, 4, 7))),
            plain.astype(dict.fromkeys(cycles, str)),
        ),
        "lightgbm": (LGBMRegressor(verbose=-1, n_jobs=1), plain.assign(day=dates.day_of_year)),
    }
    predictions = {}
    for name, (model, table) in models.items():
        numbers = pd.get_dummies(table, dtype=float).fillna(0).to_numpy()
        model.fit(numbers[plan.training], y.iloc[plan.training])
        predictions[name] = model.predict(numbers[plan.test])
    return predictions


def score_table(X: pd.DataFrame, y: pd.Series, holidays: str | None) -> dict[str, float]:
    timeline, table = detect_series(X, y)
    periods = timeline.get_period_indices(table)
    year = round(365.25 / timeline.step.length)
    horizon = min(2 * year if year == 4 else year, (periods.max() + 1) // 5)
    ratios, covered = [], []
    for origin in periods.max() - horizon * np.arange(1, ORIGINS + 1):
        plan = Backtest.from_origin(origin, horizon, periods)
        test = plan.test
        then = detect_series(X.iloc[plan.training], y.iloc[plan.training])[0]
        naive = compute_naive_forecast(then, table, y.to_numpy(float)[None], plan.training, test)[0]
        model = EpisodicRegressor(horizon=int(horizon), holidays=holidays)
        model.fit(X.iloc[plan.training], y.iloc[plan.training])
        guesses = {"episodic": model.predict(X.iloc[test]), **predict_with_peers(X, y, plan)}
        errors = pd.DataFrame(guesses).sub(y.to_numpy()[test], axis=0)
        ratios.append(np.sqrt((errors**2).mean() / np.mean((naive - y.iloc[test]) ** 2)))
        covered.append(y.iloc[test].between(*model.predict_interval(X.iloc[test])).mean())
    metrics = pd.DataFrame(ratios).apply(gmean).to_dict()
    return metrics | {"covered": np.mean(covered)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--only", default="*", help="a pattern for the tables' names")
    parser.add_argument("--holidays", help="a country code, such as US")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # about unfamiliar rows
    rows = {}
    for path in sorted(arguments.directory.glob(f"{arguments.only}.csv")):
        X, y = read_table(path)
        rows[path.stem] = score_table(X, y, arguments.holidays) | {"columns": X.shape[1]}
    scores = pd.DataFrame(rows).T
    single = scores[scores.pop("columns") == 1]
    if len(single):
        scores.loc["single series"] = single.apply(gmean)
        scores.loc["single series", "covered"] = single.covered.mean()
        scores.loc["the worst of them"] = single.max()
        scores.loc["the worst of them", "covered"] = single.covered.min()
    print(scores.dropna(axis=1, how="all").round(2).to_string())


if __name__ == "__main__":
    main()
