"""Conversion of DataFrames from any library, and matching of category labels."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support.tables import make_mixed_table, make_smooth_table, to_classes

from episodic import EpisodicClassifier, EpisodicRegressor, UnknownCategoryWarning, read_workbook
from episodic.io.readers.frames import to_pandas

LINEAR = {"layers": 1, "neurons": 0}


def test_class_labels_round_trip(path):
    X, y = make_smooth_table()
    y = to_classes(y, [" <=50K", " >50K  a year "])
    model = EpisodicClassifier(**LINEAR).fit(X, y)
    model.to_excel(path)
    for estimator in (model, read_workbook(path)):
        assert estimator.classes_.tolist() == sorted(set(y))
        assert estimator.score(X, y) > 0.6


@pytest.mark.parametrize("classes", [False, True])
def test_polars_and_pandas_models_are_equal(classes):
    X, y = make_mixed_table()
    X = X.assign(row=range(len(X)), size=X["size"].round().astype("Int64"), code=np.arange(120) % 3)
    X["code"] = X.code.astype(str).astype("category")
    y = to_classes(y, ["a", "b"]) if classes else y
    estimator_class = EpisodicClassifier if classes else EpisodicRegressor
    expected = estimator_class(**LINEAR).fit(X, y)
    cells = X.astype(object).where(X.notna(), None).to_dict("list")
    frame = pl.DataFrame(cells).with_columns(
        pl.col("code").cast(pl.Categorical), pl.col("seen").dt.replace_time_zone("Asia/Tokyo")
    )
    model = estimator_class(**LINEAR).fit(frame, pl.Series(y.name, y.tolist()))
    assert model.columns_ == expected.columns_ and "left out" in model.columns_["row"]
    for other in (frame.select(frame.columns[::-1]), frame.lazy()):
        np.testing.assert_array_equal(model.predict(other), expected.predict(X))


def test_nullable_integers_convert_exactly():
    series = to_pandas(pl.Series([2**60 + 1, None]))
    assert series.name is None and series.tolist() == [2**60 + 1, pd.NA]


def fit_on_codes(codes):
    X = pd.DataFrame({"code": np.resize(codes, 60)})
    return EpisodicRegressor(**LINEAR).fit(X, np.resize(np.arange(len(codes)), 60))


@pytest.mark.parametrize("cells", [[1, 2, 10], [1.0, 2.0, 10.0], ["1", "2.0", "10"]])
def test_code_without_leading_zeros_is_matched(cells):
    with warnings.catch_warnings(action="error"):
        predicted = fit_on_codes(["01", "02", "10"]).predict(pd.DataFrame({"code": cells}))
    np.testing.assert_allclose(predicted, [0, 1, 2], atol=0.01)


@pytest.mark.parametrize("cell", [1, "0002", "other"])
def test_frequent_ambiguous_or_unknown_category_warns(cell):
    with pytest.warns(UnknownCategoryWarning, match=r"Unknown: 10 values, in code") as caught:
        fit_on_codes(["01", "001", "02"]).predict(pd.DataFrame({"code": [cell] * 10 + ["02"]}))
    assert caught[0].filename == __file__
