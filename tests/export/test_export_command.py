"""`episodic export`, and what an export may reveal."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from export_models import get_example
from support.exports import assert_outputs_equal, query_duckdb, read_named_areas
from support.tables import make_smooth_table
from support.workbooks import edit_workbook, read_parts

from episodic import EpisodicClassifier, EpisodicError, EpisodicRegressor

FORMATS = ["sheet", "lambda", "sql"]


@pytest.fixture(scope="module")
def workbook_bytes(tmp_path_factory):
    path = tmp_path_factory.mktemp("workbook") / "model.xlsx"
    get_example("numeric_codes")[0].to_excel(path, data=False, predict_rows=1, share_labels="all")
    return path.read_bytes()


def export_text(estimator, format, path, share_labels=None):
    if format == "sql":
        return estimator.to_sql(share_labels=share_labels)
    estimator.export(path, format, share_labels)
    return b"".join(read_parts(path).values()).decode()


def test_export_takes_the_edited_weights_and_the_output_layer(run):
    X, y = make_smooth_table()
    estimator = EpisodicRegressor(3, neurons=2).fit(X, y)
    estimator.to_excel("model.xlsx", predict_rows=1)
    edit_workbook("model.xlsx", layer_override=1, weights_1={(0, 1): 2.5}, interval_level=0.8)
    X.to_csv("new.csv", index=False)
    assert run("predict model.xlsx new.csv --interval -o scored.csv").code == 0
    assert "from layer 1" in run("export model.xlsx -o model.sql").out
    result, expected = query_duckdb(Path("model.sql").read_text(), X), pd.read_csv("scored.csv")
    assert list(result) == list(expected)
    assert_outputs_equal(result, expected)
    assert not np.allclose(expected["predicted_y"], estimator.predict(X, layer=1))
    for format, tab in (("sheet", "Predict_y"), ("lambda", "PREDICT_Y")):
        assert run(f"export model.xlsx --format {format} -o {format}.xlsx").code == 0
        assert read_named_areas(f"{format}.xlsx")[0].sheet == tab


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o out.xlsx --format json", "--format must be one of sheet, lambda, sql; got 'json'"),
        ("-o out.xlsx --format sql", "must end in .sql"),
        ("-o out.xlsx --dialect sqlite", "--dialect and --table need --format sql"),
        ("-o out.sql --table a..b --share-labels all", "got 'a..b'"),
        ("-o out.sql", "--share-labels"),
        ("-o model.xlsx --force", "is an input of this command"),
    ],
)
def test_invalid_options_are_refused(run, workbook_bytes, options, message):
    Path("model.xlsx").write_bytes(workbook_bytes)
    result = run(f"export model.xlsx {options}")
    assert result.code == 1 and message in result.err
    assert [path.name for path in Path().iterdir()] == ["model.xlsx"]


@pytest.mark.parametrize("format", FORMATS)
def test_long_label_list_needs_permission(format, path):
    estimator, _ = get_example("regressor")
    with pytest.raises(EpisodicError, match=r"export would still list the values of 'shop' \(24"):
        export_text(estimator, format, path)
    assert "shop 23" in export_text(estimator, format, path, ["shop"])


@pytest.mark.parametrize("format", FORMATS)
def test_export_holds_no_row_and_no_rare_label(format, path):
    X, y = make_smooth_table()
    X.loc[0, "a"], X["kind"] = 1.23456789, ["unique kind", *["p", "q"] * 59, "p"]
    classes = np.where(y > 50, "high", "low").astype(object)
    classes[:2] = "rare outcome"
    text = export_text(EpisodicClassifier(1, neurons=1).fit(X, classes), format, path)
    assert "high" in text and "(rare class 1)" in text
    assert not any(secret in text for secret in ("1.23456789", "unique kind", "rare outcome"))
