import csv
import json
import re
import subprocess
import sys
import unicodedata
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from support.tables import QUICK, make_mixed_table, make_smooth_table, save_table, to_classes
from support.workbooks import RecalculatedWorkbook, edit_workbook

from episodic import EpisodicRegressor, __version__, read_workbook
from episodic.demos import DEMOS

X, Y = make_mixed_table()
LINEAR = "--layers 1 --neurons 0 --folds 0 --predict-rows 1"


@pytest.fixture(scope="module")
def fit_cache():
    return {}


@pytest.fixture
def fitted(run, fit_cache):
    """Write t.csv and m.xlsx, and return the result of `fit`, which runs once per module."""
    save_table("t.csv", X, Y)
    if not fit_cache:
        result = run(f"fit t.csv --target spend {QUICK} -o m.xlsx")
        assert (result.code, result.err) == (0, "")
        fit_cache.update(result=result, content=Path("m.xlsx").read_bytes())
    Path("m.xlsx").write_bytes(fit_cache["content"])
    return fit_cache["result"]


def test_fit_gives_the_estimators_model_and_reports_it(fitted):
    model = EpisodicRegressor(2, neurons=2, folds=5).fit(X, Y)
    np.testing.assert_allclose(read_workbook("m.xlsx").predict(X), model.predict(X))
    rmse = model.evaluation_.set_index("measure").loc["rmse"]
    assert "102 training and 18 validation" in fitted.out
    assert re.search(rf"RMSE +{rmse.model:#.4g} +{rmse.linear:#.4g} +{rmse.naive:#.4g}", fitted.out)
    assert "120 rows by cross-validation" in fitted.out
    assert fitted.out.endswith("Wrote m.xlsx\n")


@pytest.mark.slow
def test_layers_reflects_workbook_edits(fitted, run):
    edit_workbook("m.xlsx", weights_2=9)
    best = RecalculatedWorkbook(Path("m.xlsx"))["best_layer"]
    edit_workbook("m.xlsx", layer_override=3 - best)
    report = json.loads(run("layers m.xlsx --json").out)
    assert (report["best_layer"], report["output_layer"]) == (best, 3 - best)
    mses = [layer["validation_mse"] for layer in report["layers"]]
    np.testing.assert_allclose(
        mses, RecalculatedWorkbook(Path("m.xlsx")).read_numbers("layer_mse")[:, 0]
    )
    assert "override" in run("layers m.xlsx").out


def test_training_options_reach_each_layer(run):
    options = (
        "--layers 2 --trainer delta,monte-carlo --activation identity,tanh --rate 0.01 --tries 50 "
        "--global-bias 0.5,0 --no-bias"
    )
    assert (
        run(f"fit {save_table('t.csv', *make_smooth_table())} --target y -o m.xlsx {options}").code
        == 0
    )
    layers = read_workbook("m.xlsx").model_.stack.layers
    assert [
        (layer.output_activation, layer.global_bias, layer.biases.any()) for layer in layers
    ] == [("identity", 0.5, False), ("tanh", 0, False)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nowhere.csv --target spend", "There is no file nowhere.csv"),
        ("t.csv --target spnd", "no column 'spnd'. Did you mean 'spend'?"),
        ("t.csv --target spend --ignore regoin", "Did you mean 'region'?"),
        ("t.csv --target seen", "'seen' is a date"),
        ("t.csv --target region --task regression", "is not a number"),
        ("t.csv --target region --target spend", "must be the only target"),
        ("t.csv --target spend --inputs spend", "is named twice"),
        ("t.csv --target spend --rate 0.1", "Choose one with --trainer"),
        ("t.csv --target spend --neurons many", "--neurons takes a whole number"),
        ("t.csv --target spend --encoding klingon", "Cannot decode"),
        (
            "t.csv --target spend --classic --activation identity --rate 9",
            "Layer 1 diverged at learning rate 9",
        ),
    ],
)
def test_user_error_prints_one_line(arguments, message, run):
    save_table("t.csv", X, Y)
    result = run(f"fit {arguments} -o m.xlsx")
    assert result.code == 1 and message in result.err and result.err.count("\n") == 1
    assert not Path("m.xlsx").exists()


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["--help", "--version"])
def test_help_and_version_do_not_import_numeric_libraries(flag):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "episodic", flag],
        capture_output=True,
        text=True,
        check=True,
    )
    assert ("simulate" if flag == "--help" else __version__) in result.stdout
    assert not any(module_name in result.stderr for module_name in ("sklearn", "pandas", "numpy"))


@pytest.mark.slow
def test_demos_are_listed_and_written(run):
    assert all(name in run("demo").out for name in DEMOS)
    assert "Try:" in run("demo linear").out
    assert run("verify linear.xlsx").code == 0
    assert "must be one of option-prices" in run("demo options").err


@pytest.mark.slow
def test_predict_passes_other_columns_through(fitted, run):
    other = [
        "007",
        "=1+1",
        "-5",
        "-1,5",
        "@x",
        "+44 20",
        "1.50",
        "NA",
        " spaced ",
        'a "b"\nc',
        "12345678901234567890",
        "",
    ]
    rows = (
        X[:12]
        .iloc[:, ::-1]
        .assign(code=other, amount=["1.50", "-2.0", "1e3"] * 4)
        .rename(columns={"region": "Region "})
    )
    rows.loc[0, ["Region ", "size"]] = "west", 1000
    rows.to_csv("new.csv", index=False)
    result = run("predict m.xlsx new.csv -o out.csv --layer 1")
    assert re.search(r"Unknown: .* in region \(1\)", result.out)
    assert re.search(r"Out of range: .* in size \(1\)", result.out)
    before, after = (
        list(csv.reader(Path(name).read_text().splitlines(True))) for name in ("new.csv", "out.csv")
    )
    for row in (2, 5, 6):
        before[row][6] = "'" + before[row][6]
    assert [row[:-1] for row in after] == before
    expected = read_workbook("m.xlsx").predict(rows, layer=1)
    np.testing.assert_allclose(pd.read_csv("out.csv").predicted_spend, expected, rtol=1e-14)

    assert run("predict m.xlsx new.csv -o out.xlsx --layer 1").code == 0
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert [cell.value or "" for cell in sheet["G"][1:]] == other
    assert sheet["G3"].data_type == "s" and sheet["H2"].value == 1.5
    np.testing.assert_allclose([cell.value for cell in sheet["I"][1:]], expected, rtol=1e-14)


@pytest.mark.slow
def test_predict_reads_spreadsheets_and_keeps_a_european_dialect(fitted, run):
    X.to_excel("new.xlsx", index=False)
    X.to_csv("new.csv", sep=";", decimal=",", index=False)
    model = read_workbook("m.xlsx")
    for source, dialect in (("new.xlsx", {}), ("new.csv", {"sep": ";", "decimal": ","})):
        assert run(f"predict m.xlsx {source} -o out.csv --force --interval").code == 0
        scored = pd.read_csv("out.csv", **dialect)
        np.testing.assert_allclose(
            scored[["predicted_spend", "low_spend", "high_spend"]].T,
            [model.predict(X), *model.predict_interval(X)],
        )
        np.testing.assert_array_equal(scored.income, X.income)


@pytest.mark.slow
@pytest.mark.parametrize(("training_form", "scoring_form"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_predict_normalizes_unicode_labels(training_form, scoring_form, run):
    def normalize_labels(form):
        return X.replace({"north": unicodedata.normalize(form, "Zürich")})

    run(
        f"fit {save_table('t.csv', normalize_labels(training_form), Y)} --target spend "
        f"{LINEAR} -o m.xlsx"
    )
    run(f"predict m.xlsx {save_table('new.csv', normalize_labels(scoring_form), Y)} -o out.csv")
    scored, model = pd.read_csv("out.csv"), read_workbook("m.xlsx")
    np.testing.assert_allclose(
        scored.predicted_spend, model.predict(normalize_labels(training_form))
    )
    np.testing.assert_allclose(
        scored.predicted_spend, model.predict(normalize_labels(scoring_form))
    )
    assert unicodedata.normalize(scoring_form, "Zürich") in set(scored.region)


@pytest.mark.slow
def test_predict_names_a_missing_input_and_keeps_earlier_predictions(fitted, run):
    X.drop(columns="income").to_csv("new.csv", index=False)
    assert "no input column 'income'" in run("predict m.xlsx new.csv -o out.csv").err
    run("predict m.xlsx t.csv -o out.csv")
    assert (
        "already has a column 'predicted_spend'" in run("predict m.xlsx out.csv -o again.csv").err
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("labels", "option"),
    [(["=a", "b"], ""), ([False, True], ""), ([0, 1, 2], "--task classification")],
)
def test_fit_and_predict_classification(labels, option, run):
    y = to_classes(Y, labels)
    result = run(
        f"fit {save_table('t.csv', X, y)} --target spend {QUICK} {option} -o m.xlsx "
        "--no-data --share-labels shop --folds 0"
    )
    assert "correctly for" in result.out
    assert ("this is classification" in result.out) == (not option)
    run("predict m.xlsx t.csv -o out.csv")
    scored = pd.read_csv("out.csv")
    assert (scored.predicted_spend == scored.spend).mean() > 0.75
    np.testing.assert_allclose(scored.filter(like="probability_").sum(axis=1), 1)


def test_terminal_escapes_markup_and_control_codes(run):
    X, y = make_smooth_table()
    save_table("t.csv", X.set_axis(["[bold red]a", "\x1b[2Jb", ":smile:"], axis=1), y)
    out = run(f"fit t.csv --target y {LINEAR} -o m.xlsx").out
    assert "[bold red]a, \\x1b[2Jb and :smile:" in out and "\x1b" not in out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rare", "common", "options", "expected"),
    [
        ("bad", "good", "", "bad"),
        ("bad", "good", "--positive good", "good"),
        ("bad", "good", "--increasing a", "good"),
        ("no", "yes", "", "yes"),
        ("no", "yes", "--positive no", "no"),
    ],
)
def test_positive_class_is_a_rare_text_label(run, rare, common, options, expected):
    inputs, _ = make_smooth_table(120)
    labels = pd.Series(np.where(inputs.a < inputs.a.quantile(0.2), rare, common), name="y")
    save_table("t.csv", inputs[:100], labels[:100])
    result = run(f"fit t.csv --target y {LINEAR} {options} -o m.xlsx")
    assert f"rows of '{expected}'" in result.out
    if not options:
        save_table("new.csv", inputs[100:], labels[100:])
        run("update m.xlsx new.csv -o updated.xlsx")
        model = read_workbook("updated.xlsx")
        assert model.classes_[1] == expected and model.score(inputs, labels) > 0.85
