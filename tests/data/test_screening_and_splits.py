"""Column screening and held-out splits."""

import numpy as np
import pandas as pd
import pytest
from support.tables import QUICK, make_smooth_table, save_table, to_classes
from support.workbooks import read_parts

from episodic import EpisodicClassifier, EpisodicRegressor
from episodic.data.dataset import build_dataset
from episodic.model_selection.splits import Role

X, Y = make_smooth_table(200)
RNG = np.random.default_rng(0)


def fit_model(X, y=Y, **options):
    return EpisodicRegressor(1, neurons=0, **options).fit(X, y)


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("No", range(1, 201), "left out: row number"),
        ("n", RNG.permutation(200), "left out: row number"),
        ("customer_id", RNG.choice(10**6, 200, replace=False), "input: number"),
        ("customer_id", RNG.choice(600, 200, replace=False), "left out: identifier"),
        ("ticket", [f"T-{n * 7}" for n in range(200)], "left out: identifier"),
        ("contact", [f"user{n % 50}@example.com" for n in range(200)], "left out: personal"),
        ("comment", [f"it was quite good on day {n}" for n in range(200)], "left out: free text"),
        ("country", ["here"] * 200, "left out: constant"),
        ("unused", [None] * 200, "left out: empty"),
        ("year", range(1825, 2025), "input: number"),
        ("area", RNG.choice(10**6, 200, replace=False), "input: number"),
        ("Reynolds number", RNG.choice(10**6, 200, replace=False), "input: number"),
        ("store_id", RNG.integers(1, 9, 200), "input: number"),
        ("zip", RNG.choice(["01234", "1234", "99501"], 200), "input: category, 3 values"),
        ("rooms", RNG.choice(["1", "2", "3+"], 200), "input: category, 3 values"),
        ("region", RNG.choice(["NA", "EU", "None"], 200), "input: category, 3 values"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_column_status(name, values, expected):
    assert fit_model(X.assign(**{name: values})).columns_[name] == expected


def test_row_counter_is_kept_as_the_only_input():
    x = pd.DataFrame({"x": range(1, 41)})
    np.testing.assert_allclose(
        fit_model(x, 2 * x.x).predict(pd.DataFrame({"x": [10, 45]})), [20, 90], rtol=0.02
    )


def test_excluded_columns_are_absent_from_the_workbook_unless_selected(run, path):
    table = save_table(
        "t.csv", X.assign(person=[f"Secret {n}" for n in range(200)], row=range(200)), Y
    )
    result = run(f"fit {table} --target y {QUICK} --ignore c -o", path)
    for line in (
        "left out: identifier person",
        "left out: row number row",
        "left out as asked c",
    ):
        assert line in " ".join(result.out.split())
    content = b"".join(read_parts(path).values())
    assert b"Secret" not in content and b"left out: identifier" in content
    assert "a and row" in run(f"fit {table} --target y {QUICK} --inputs a,row --force -o", path).out


@pytest.mark.parametrize("step", [1, -1])
def test_date_sorted_table_holds_out_the_latest_rows(step):
    dated = X.assign(day=pd.date_range("2024-01-01", periods=100).repeat(2)[::step])
    model = fit_model(dated, test=0.1)
    roles = model.model_.contents.rows.roles[::step]
    assert (np.diff(roles) >= 0).all() and (roles == Role.TEST).sum() == 20
    assert "latest rows by 'day'" in model.notes_[0]
    assert (
        np.diff(fit_model(dated, test=0.1, split="random").model_.contents.rows.roles[::step]) < 0
    ).any()


def test_the_split_is_unrelated_to_data_drawn_with_the_same_seed():
    x = np.random.default_rng(0).random((400, 1))
    roles = fit_model(x, x[:, 0] ** 2, random_state=0).model_.contents.rows.roles
    assert 0.4 < x[roles == Role.VALIDATION].mean() < 0.6


def test_shuffled_dates_are_split_by_time_only_on_request():
    days = pd.date_range("2020-01-01", periods=2000)[RNG.permutation(2000)[:200]]
    for split, is_time_split in (("auto", False), ("time", True)):
        roles = fit_model(X.assign(day=days), split=split).model_.contents.rows.roles
        assert (
            days[roles == Role.VALIDATION].min() > days[roles == Role.TRAINING].max()
        ) == is_time_split


@pytest.mark.parametrize("classes", [False, True])
def test_duplicate_rows_share_a_split_role(classes):
    row_indices = RNG.integers(60, size=300)
    y = to_classes(Y, ["a", "b"]) if classes else Y
    estimator = (EpisodicClassifier if classes else EpisodicRegressor)(1, neurons=0, test=0.2)
    rows = X.iloc[row_indices].assign(number=range(300))
    roles = pd.Series(estimator.fit(rows, y.iloc[row_indices]).model_.contents.rows.roles)
    assert roles.groupby(row_indices).nunique().max() == 1
    assert roles.nunique() == 3


def test_deterministic_input_is_a_leak_suspect():
    def find_suspects(inputs, target):
        return build_dataset(inputs, target.to_frame(), target is labels).leak_suspects

    labels = pd.Series(to_classes(Y, ["a", "b"]), name="y")
    assert find_suspects(X, Y) == find_suspects(X, labels) == ()
    assert find_suspects(X.assign(cents=(Y * 100).round(-1)), Y) == ("cents",)
    assert find_suspects(X.assign(code=labels == "a"), labels) == ("code",)


def test_table_under_thirty_rows_reports_no_held_out_rows(run):
    result = run(f"fit --target y {QUICK} --folds 0 -o m.xlsx", save_table("t.csv", X[:29], Y[:29]))
    for output in (result.out, run("layers m.xlsx").out, run("layers m.xlsx --json").out):
        assert "No rows are held out" in output
    assert "that the model learned from" in result.out
