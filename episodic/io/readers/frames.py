"""Conversion of the estimators' X and y to DataFrames with string column names."""

from collections import Counter
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from sklearn.utils.validation import check_array

from episodic.errors import require
from episodic.formatting import quote_value


def generate_column_names(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{number}" for number in range(1, count + 1)]


def to_pandas(data: Any) -> Any:
    """Convert any library's DataFrame or Series to pandas. Return other `data` unchanged."""
    if isinstance(data, pd.DataFrame | pd.Series):
        return data
    data = nw.from_native(data, pass_through=True, allow_series=True)
    if isinstance(data, nw.LazyFrame):
        data = data.collect()
    if isinstance(data, nw.Series):
        return to_pandas(data.to_frame()).iloc[:, 0].rename(data.name or None)
    if not isinstance(data, nw.DataFrame):
        return data
    frame = data.to_pandas()
    for column in data.iter_columns():
        if column.dtype.is_integer() and column.null_count():  # float64 would round long ids
            frame[column.name] = pd.array(column.to_list())
    return frame


def has_names(table: Any) -> bool:
    return isinstance(table, pd.DataFrame) and any(isinstance(name, str) for name in table.columns)


def to_input_frame(X: Any) -> pd.DataFrame:
    if not isinstance(X, pd.DataFrame):
        array = check_array(
            np.array(X, dtype=object) if isinstance(X, list) else X,
            dtype=None,
            ensure_all_finite=False,
        )
        return pd.DataFrame(array, columns=generate_column_names("x", array.shape[1]), copy=False)
    require(len(X), "X has no rows.")
    if not has_names(X):
        return X.set_axis(generate_column_names("x", X.shape[1]), axis=1)
    return _normalize_column_names(X, "X")


def to_target_frame(y: Any, row_count: int) -> pd.DataFrame:
    require(y is not None, "This estimator requires y to be passed, but the target y is None.")
    if isinstance(y, pd.Series):
        y = y.to_frame(y.name if isinstance(y.name, str) else "y")
    if not has_names(y):
        array = check_array(y, dtype=None, ensure_2d=False, ensure_all_finite=False, input_name="y")
        y = pd.DataFrame(array)
        y.columns = generate_column_names("y", y.shape[1]) if y.shape[1] > 1 else ["y"]
    require(
        len(y) == row_count,
        f"X and y have inconsistent numbers of samples: {row_count} and {len(y)}.",
    )
    return _normalize_column_names(y, "y")


def _normalize_column_names(frame: pd.DataFrame, parameter_name: str) -> pd.DataFrame:
    names = frame.columns.tolist()
    if not all(isinstance(name, str) for name in names):
        frame = frame.set_axis(names := list(map(str, names)), axis=1)
    for name, count in Counter(names).most_common(1):
        require(
            count == 1,
            f"{parameter_name} has {count} columns named {quote_value(name)}. Rename them.",
        )
    return frame
