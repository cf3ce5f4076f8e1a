import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from support.portability import find_workbook_violations
from support.tables import SMALL, make_smooth_table
from support.workbooks import RecalculatedWorkbook, assert_sheet_agrees, replace_cached_values

from episodic import EpisodicClassifier, EpisodicError, EpisodicRegressor, read_workbook
from episodic.workbook.verification.verify import verify_workbook

X, Y = make_smooth_table(80)
SPECIAL_TEXTS = [
    "=1+1",
    "@x",
    "a*",
    "a?",
    "~a",
    "ab",
    "<5",
    "01",
    "1",
    'say "hi"',
    "it's",
    "a\x01b",
    "two\nlines",
    "😀",
    "x" * 300,
    "{0}",
    "<r>a</r>",
    "+1+1",
    "http://a.example",
]


def assert_round_trip(model, X, y, path, engine="ironcalc"):
    """Fit with the first rows also unlabelled in Predict; then sheet, model and file must agree."""
    new = X[:25].dropna(how="all")
    rows = pd.concat([X, new], ignore_index=True)
    model.fit(rows, y.reindex(rows.index)).to_excel(path, predict_rows=27)
    findings = verify_workbook(path)
    assert (findings.changed, findings.differing) == ([], [])
    replace_cached_values(path)
    sheet = RecalculatedWorkbook(path, engine)
    assert_sheet_agrees(sheet, model, new)
    assert_sheet_agrees(sheet, read_workbook(path), new)
    assert sheet["workbook_check"] == "OK"
    return sheet


@pytest.mark.slow
@pytest.mark.parametrize(
    ("X", "y", "min_r2"),
    [
        (X[:2], Y[:2], -0.01),
        (X[["a"]], X.a**2, 0.99),
        (X * 1e-12, Y * 1e-12, 0.9),
        (X * 1e12, Y * 1e12, 0.9),
        (X[["a"]], 1e9 * X.a, 0.999999),
        (X + 1e6, Y + 1e5, 0.9),
        ((X * 9).round() + 1e14, Y, 0.9),
        (np.exp(X * 2).round() + 1e14, np.exp(X.a * 2).round(), 0.9),
        (X.assign(rare=[1] + [0] * 79, sparse=[None] * 79 + [3.0]), Y, 0.9),
    ],
    ids=[
        "two rows",
        "one input",
        "tiny",
        "huge",
        "exact",
        "far from zero",
        "15 digits",
        "15 digits, skewed",
        "nearly constant",
    ],
)
def test_numerically_extreme_tables_round_trip(X, y, min_r2, path):
    model = EpisodicRegressor()
    assert_round_trip(model, X, y, path)
    assert model.score(X, y) > min_r2


def test_small_changes_around_a_huge_value_verify(path):
    X, y = make_smooth_table(60)
    model = EpisodicRegressor(**SMALL).fit(X * np.pi + 1e12, y * np.e + 1e12)
    assert model.score(X * np.pi + 1e12, y * np.e + 1e12) > 0.8
    model.to_excel(path, predict_rows=27)
    assert not verify_workbook(path)


@pytest.mark.slow
def test_a_constant_target_is_predicted_in_python_and_refused_by_the_command(path, run):
    model = EpisodicRegressor()
    assert_round_trip(model, X, Y * 0 + 7, path)
    np.testing.assert_allclose(model.predict(X), 7, atol=1e-3)
    X.assign(y=7).to_csv("t.csv", index=False)
    assert "'y' is constant" in run("fit t.csv --target y -o m.xlsx").err


@pytest.mark.slow
@pytest.mark.parametrize("column", ["a", "y"])
@pytest.mark.parametrize("row", [0, 1])
def test_extreme_outlier_does_not_degrade_other_predictions(column, row, path):
    table = pd.concat(make_smooth_table(200), axis=1)
    table.loc[row, column] = 1e12
    model = EpisodicRegressor(**SMALL)
    assert_round_trip(model, table[["a", "b", "c"]], table.y, path)
    assert model.score(*make_smooth_table(200, seed=1)) > 0.8


def test_a_class_with_one_member_trains(path):
    y = pd.Series(np.where(Y > 50, "high", "low"), name="level", dtype=object)
    y[5] = "odd"
    model = EpisodicClassifier(test=0.2, **SMALL)
    assert_round_trip(model, X, y, path)
    assert model.classes_.tolist() == ["high", "low", "odd"]
    assert model.model_.contents.rows.roles[5] == 0


def test_infinite_value_error_names_row_and_column():
    with pytest.raises(EpisodicError, match="Row 3, column 'a': 'inf' is infinite"):
        EpisodicRegressor().fit(X.assign(a=X.a.mask(X.index == 3, np.inf)), Y)
    with pytest.raises(EpisodicError, match="Row 3, column 'y': '-inf' is infinite"):
        EpisodicRegressor().fit(X, Y.mask(X.index == 3, -np.inf))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("extra_levels", "classes"), [(0, True), (30, False)], ids=["indicators", "lookup"]
)
def test_special_characters_stay_text(extra_levels, classes, path, engine):
    words = SPECIAL_TEXTS + [f"w{n}" for n in range(extra_levels)]
    codes = np.arange(4 * len(words)) % len(words)
    noise = np.random.default_rng(0).random((len(codes), 3))
    X = pd.DataFrame(noise, columns=["x" * 300, '"a\x01😀"', "@b"]).assign(
        **{"=1+1": np.take(words, codes)}
    )
    y = pd.Series(
        np.take(["=2+2", "01", "1", "a*"], codes % 4) if classes else codes + noise[:, 0],
        name="=SUM(A1)",
    )
    model = (EpisodicClassifier if classes else EpisodicRegressor)(**SMALL)
    sheet = assert_round_trip(model, X, y, path, engine)
    rows = read_workbook(path).model_.contents.rows
    assert list(rows.inputs.columns) == list(X.columns)
    assert rows.inputs.columns["=1+1"].to_array().tolist() == X["=1+1"].tolist()
    assert {"01", "1"} <= set(model.model_.encoder.list_categories("=1+1"))
    assert not any(
        cell.value in words and cell.data_type == "f"
        for tab in sheet.book
        for row in tab
        for cell in row
    )
    assert list(find_workbook_violations(path)) == []


def generate_column(kind, rows, rng):
    columns = {
        "number": rng.normal(rng.normal(0, 100), 10.0 ** rng.integers(-1, 6), rows),
        "skewed": rng.lognormal(0, 2, rows),
        "count": rng.poisson(3, rows),
        "flag": rng.random(rows) < 0.5,
        "date": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, rows), "D"),
        "time": pd.to_timedelta(rng.integers(0, 1440, rows), "min"),
        "category": rng.choice(
            rng.choice(SPECIAL_TEXTS, 4, replace=False).tolist() + ["Word", " word"], rows
        ),
    }
    return pd.Series(columns[kind]).mask(rng.random(rows) < rng.choice([0, 0.2]))


NAMES = st.sampled_from(SPECIAL_TEXTS) | st.text(
    st.characters(exclude_categories=["Cs", "Cn"]), min_size=1, max_size=8
)


@pytest.mark.slow
@settings(max_examples=12, phases=[Phase.generate])
@given(
    kinds=st.dictionaries(
        NAMES,
        st.sampled_from(["number", "skewed", "count", "flag", "date", "time", "category"]),
        min_size=1,
        max_size=5,
    ),
    rows=st.integers(12, 70),
    task=st.sampled_from(["one", "two", "classes"]),
    wiring=st.sampled_from(["skip", "chain"]),
    seed=st.integers(0, 999),
)
def test_random_tables_round_trip(tmp_path_factory, kinds, rows, task, wiring, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({name: generate_column(kind, rows, rng) for name, kind in kinds.items()})
    y = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["the target", "the other"])
    labels = pd.Series(
        np.resize(rng.choice(SPECIAL_TEXTS, 3, replace=False), rows), name="the class"
    )
    estimator = EpisodicClassifier if task == "classes" else EpisodicRegressor
    model = estimator(wiring=wiring, inputs=list(X.columns), **SMALL)
    targets = {"one": y["the target"], "two": y, "classes": labels}[task]
    assert_round_trip(model, X, targets, tmp_path_factory.mktemp("any") / "model.xlsx")
