"""Monotonic constraints hold in every layer, for any inputs, and in the workbook."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.tables import QUICK, SMALL, save_table, to_classes
from support.workbooks import (
    RecalculatedWorkbook,
    assert_sheet_agrees,
    edit_workbook,
    to_cell_entries,
)

from episodic import (
    Adam,
    EpisodicClassifier,
    EpisodicError,
    EpisodicRegressor,
    GaussNewton,
    read_workbook,
)
from episodic.network.activations import ACTIVATIONS
from episodic.training import gauss_newton

GRADES = ["poor", "fair", "good", "fine"]
CONSTRAINTS = {"area": 1, "age": -1, "garden": 1, "grade": 1}
SWEEPS = {
    "area": np.r_[-1e9, np.linspace(-50, 400, 90), 1e9],
    "age": np.r_[-1e9, np.linspace(-20, 90, 90), 1e9],
    "garden": [False, True],
    "grade": GRADES,
}


def make_houses(rows=300, seed=0, oscillation=0.0):
    """Return a table that satisfies the constraints if `oscillation` is 0."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "area": rng.lognormal(4.4, 0.5, rows).round(1),
            "age": rng.integers(0, 60, rows).astype(float),
            "garden": rng.random(rows) < 0.5,
            "grade": pd.Categorical(rng.choice(GRADES, rows), GRADES, ordered=True),
            "east": rng.normal(size=rows).round(2),
        }
    )
    grade = np.array([0, 2, 25, 30])[X.grade.cat.codes]
    y = 200 + np.sqrt(X.area) * (9 + 3 * X.garden) - 40 * np.tanh(X.age / 20) + grade
    y += 20 * np.sin(2 * X.east) + rng.normal(0, 10, rows)
    y += oscillation * (np.sin(X.area / 15) + np.sin(X.age / 4) + X.east * (X.garden + grade / 20))
    X.loc[rng.choice(rows, rows // 20), "age"] = np.nan
    return X, y.rename("price")


def find_max_violation(predict, cases):
    """Return the largest change against any constraint, along sweeps through `cases`."""
    violation = 0
    for name, values in SWEEPS.items():
        swept = cases.loc[cases.index.repeat(len(values))].assign(**{name: [*values] * len(cases)})
        steps = np.diff(predict(swept).reshape(len(cases), len(values), -1), axis=1)
        violation = max(violation, (-CONSTRAINTS[name] * steps).max())
    return violation


@pytest.mark.slow
@settings(max_examples=10)
@given(
    st.integers(0, 999),
    st.sampled_from(list(ACTIVATIONS)),
    st.sampled_from(["cascade", "skip", "chain"]),
    st.sampled_from(["amount", "two amounts", "classes"]),
)
def test_every_layer_is_monotonic_on_non_monotonic_data(seed, activation, wiring, kind):
    X, y = make_houses(150, seed, oscillation=60)
    cases = make_houses(8, seed + 1)[0].assign(east=lambda rows: 5 * rows.east)
    options = {
        "layers": 3,
        "activation": activation,
        "wiring": wiring,
        "monotonic_cst": CONSTRAINTS,
    }
    options["trainer"] = [Adam(neurons=4, steps=40), GaussNewton(neurons=3), Adam(steps=40)]
    if kind == "classes":
        model = EpisodicClassifier(**options).fit(X, to_classes(y, ["cheap", "dear"]))
    else:
        model = EpisodicRegressor(**options).fit(X, y if kind == "amount" else np.c_[y, -y])

    for layer in 1, 2, 3:

        def predict(rows, layer=layer):
            if kind == "classes":
                return model.predict_proba(rows, layer)[:, 1]
            return model.predict(rows, layer)

        assert find_max_violation(predict, cases) < 1e-9


def test_unconstrained_model_is_not_monotonic():
    X, y = make_houses(oscillation=60)
    assert find_max_violation(EpisodicRegressor(**SMALL).fit(X, y).predict, X[:8]) > 1


def test_constraints_hold_above_max_direct_weights(monkeypatch):
    monkeypatch.setattr(gauss_newton, "MAX_DIRECT_WEIGHTS", 2)
    X, y = make_houses()
    model = EpisodicRegressor(**SMALL, monotonic_cst=CONSTRAINTS).fit(X, -y)
    assert find_max_violation(lambda rows: model.predict(rows, 1), X[:8]) < 1e-9


def test_valid_constraints_keep_accuracy_and_give_no_warning():
    (X, y), (new, expected) = make_houses(600), make_houses(3000, 1)
    unconstrained, constrained = (
        EpisodicRegressor(monotonic_cst=constraints).fit(X, y)
        for constraints in (None, CONSTRAINTS)
    )
    errors = [(model.predict(new) - expected).std() for model in (unconstrained, constrained)]
    assert errors[1] < 1.02 * errors[0]
    assert "Rule: the prediction never rises as 'age' rises." in constrained.notes_
    assert not any("against" in note for note in constrained.notes_)


@pytest.mark.parametrize("name", CONSTRAINTS)
def test_contradicted_constraint_is_reported(name):
    constraints = CONSTRAINTS | {name: -CONSTRAINTS[name]}
    model = EpisodicRegressor(**SMALL, monotonic_cst=constraints).fit(*make_houses())
    (note,) = (note for note in model.notes_ if "against" in note)
    assert f"'{name}'" in note


def test_rank_of_a_single_row_category_does_not_leak_its_target():
    X, y = make_houses()
    X["grade"] = X.grade.cat.add_categories("best")
    X.loc[0, "grade"] = "best"
    model = EpisodicRegressor(1, validation=0, monotonic_cst={"grade": 1})
    ranks = (
        model.fit(X, y + 300 * (X.grade == "best"))
        .model_.encoder.find_lookup_feature("grade")
        .effects
    )
    assert ranks[-1] - ranks[-2] == pytest.approx(0.1, abs=1e-3)  # the minimum step


def test_positional_constraints_match_named_constraints():
    X, y = make_houses()
    named, listed = (
        EpisodicRegressor(**SMALL, monotonic_cst=constraints).fit(X, y)
        for constraints in (CONSTRAINTS, np.array([1, -1, 1, 1, 0]))
    )
    np.testing.assert_array_equal(named.predict(X), listed.predict(X))


@pytest.mark.slow
def test_constraints_hold_in_the_workbook(path, engine):
    X, y = make_houses(120, oscillation=60)
    model = EpisodicRegressor(**SMALL, monotonic_cst=CONSTRAINTS).fit(X, y)
    model.to_excel(path, predict_rows=8)
    cases = X.loc[[0] * 8].assign(grade=GRADES + ["fine"] * 4, area=[80] * 4 + [81, 120, 300, 1e6])
    edit_workbook(path, predict_inputs=to_cell_entries(cases))
    sheet = RecalculatedWorkbook(path, engine)
    assert_sheet_agrees(sheet, model, cases)
    prices = sheet.read_grid("predict_outputs")[:, 0].astype(float)
    assert (np.diff(prices) >= 0).all() and prices[-1] > prices[0]
    loaded = read_workbook(path)
    assert loaded.monotonic_cst == CONSTRAINTS
    np.testing.assert_allclose(loaded.predict(cases), prices)


@pytest.mark.slow
def test_command_parses_constraints_and_category_order(run, tmp_path):
    X, y = make_houses(oscillation=60)
    save_table(tmp_path / "t.csv", X, y)
    fit = f"fit t.csv --target price -o m.xlsx --folds 0 {QUICK} --increasing Area,garden,grade"
    assert '--order "grade=' in run(fit).err
    assert "lacks 'good'" in run(fit, "--order", "grade=poor,fair,fine").err
    assert "both" in run(fit, "--decreasing", "area").err
    result = run(fit, "--decreasing", "age", "--order", "grade=poor, Fair, good, fine")
    assert result.code == 0 and "never falls as 'grade' goes from 'poor'" in result.out
    assert find_max_violation(read_workbook(tmp_path / "m.xlsx").predict, X[:8]) < 1e-9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"monotonic_cst": {"areas": 1}}, "Did you mean 'area'"),
        ({"monotonic_cst": {"area": 2}}, "from -1 to 1; got 2"),
        ({"monotonic_cst": [1, 0]}, "each of the 5 columns"),
        ({"monotonic_cst": {"area": 1}, "inputs": ["age"]}, "'area' is no input"),
        ({"monotonic_cst": {"area": 1}, "classic": True}, "gradient cannot follow"),
        ({"monotonic_cst": {"grade": 1}}, "ordered=True"),
    ],
)
def test_invalid_constraints_raise(options, message):
    X, y = make_houses(60)
    with pytest.raises(EpisodicError, match=message):
        EpisodicRegressor(**options).fit(X.astype({"grade": str}), y)


def test_multiclass_constraints_raise():
    X, y = make_houses(60)
    with pytest.raises(EpisodicError, match="3 classes"):
        EpisodicClassifier(monotonic_cst={"area": 1}).fit(X, to_classes(y, ["a", "b", "c"]))


@pytest.mark.slow
@pytest.mark.parametrize("column", ["month", "price"])
def test_constraints_hold_for_time_series(column):
    rng, months = np.random.default_rng(0), pd.date_range("2015-01-01", periods=72, freq="MS")
    X = pd.DataFrame({"month": months, "price": rng.uniform(1, 9, 72).round(2)})
    y = 50 + np.arange(72) + 20 * np.sin(months.month / 2) + 9 * np.sin(X.price)
    model = EpisodicRegressor(**SMALL, monotonic_cst={column: 1}).fit(X, y)
    swept = (
        X.assign(price=5) if column == "month" else X.assign(month=months[9]).sort_values(column)
    )
    assert (np.diff(model.predict(swept)) > -1e-9).all()


def test_contradicted_constraint_is_reported_despite_a_collinear_input():
    X, y = make_houses()
    X["rooms"] = (X.area / 20 + np.random.default_rng(0).normal(0, 0.1, len(X))).round(2)
    model = EpisodicRegressor(**SMALL, monotonic_cst={"area": -1}).fit(X, y)
    assert any("against the rule for 'area'" in note for note in model.notes_)
