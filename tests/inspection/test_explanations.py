"""Why a prediction is what it is, and what other inputs would make of it."""

from itertools import combinations
from math import comb

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.tables import QUICK, SMALL, make_mixed_table, make_smooth_table, save_table, to_classes
from support.workbooks import RecalculatedWorkbook, edit_workbook, to_cell_entries

from episodic import EpisodicClassifier, EpisodicError, EpisodicRegressor, read_workbook
from episodic.data.parsing.dates import to_datetime_index
from episodic.inspection.response_curves import build_value_grid
from episodic.inspection.shapley import build_shapley_design
from episodic.workbook.verification.verify import verify_workbook

X, Y = make_mixed_table()


def compute_exact_shapley(predict, case, typical):
    names = list(case.index)
    subsets = [set(item) for n in range(len(names) + 1) for item in combinations(names, n)]
    rows = [[case[name] if name in item else typical[name] for name in names] for item in subsets]
    value = dict(
        zip(map(frozenset, subsets), predict(pd.DataFrame(rows, columns=names)), strict=True)
    )
    return np.array(
        [
            sum(
                (value[item | {name}] - value[item]) / comb(len(names) - 1, len(item))
                for item in value
                if name not in item
            )
            / len(names)
            for name in names
        ]
    )


@pytest.mark.parametrize(("inputs", "tolerance"), [(1, 1e-9), (2, 1e-9), (5, 1e-9), (9, 0.1)])
def test_effects_are_near_the_exact_shapley_values(inputs, tolerance):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(600, inputs))).add_prefix("in")
    y = np.exp(X.sum(axis=1) / 4) + X.iloc[:, :3].prod(axis=1)
    model = EpisodicRegressor().fit(X, y)
    typical = {column.name: column.typical for column in model.model_.encoder.columns}
    effects = model.explain(X[:8])
    np.testing.assert_allclose(effects.sum(axis=1), model.predict(X[:8]), rtol=1e-12)
    for n, case in X[:8].iterrows():
        exact = compute_exact_shapley(model.predict, case, typical)
        assert np.abs(effects.loc[n, X.columns] - exact).sum() <= tolerance * np.abs(exact).sum()


@given(st.integers(1, 20), st.integers(0, 99))
def test_coalition_estimates_sum_to_prediction(parts, seed):
    swapped, weights = build_shapley_design(parts)
    predicted = np.random.default_rng(seed).normal(size=swapped.shape[1])
    assert len(predicted) <= 10 * parts
    assert (weights @ predicted).sum() == pytest.approx(predicted[1] - predicted[0], abs=1e-8)


def test_an_input_at_its_typical_value_has_no_effect():
    model = EpisodicRegressor(**SMALL).fit(X, Y)
    (typical,) = (item.typical for item in model.model_.encoder.columns if item.name == "income")
    effects = model.explain(X.assign(income=typical).set_axis(X.index + 7))
    assert (effects.income == 0).all() and effects["size"].any()
    assert list(effects.columns) == ["typical", *X.columns] and effects.index[0] == 7


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["amount", "two classes", "wide"])
def test_why_gives_pythons_effects_for_the_case_in_focus(kind, engine, path):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(len(X), 18))).add_prefix("noise")
    rows = X.join(noise) if kind == "wide" else X
    y = to_classes(Y, ["no", "yes"]) if kind == "two classes" else Y
    model = (EpisodicClassifier if kind == "two classes" else EpisodicRegressor)(**SMALL)
    model.fit(rows, y).to_excel(path, data=False, predict_rows=3, share_labels="all")
    edit_workbook(path, predict_inputs=to_cell_entries(rows[:3]), focus_case=3)
    sheet, expected = RecalculatedWorkbook(path, engine), model.explain(rows[2:3]).iloc[0]
    names, effects = sheet.read_grid("why_effects").T
    assert names.tolist() == expected.index.tolist()
    assert (names[-1] == "other inputs") == (kind == "wide")
    np.testing.assert_allclose(effects.astype(float), expected, atol=1e-9)
    shown = np.array(sheet.read_column("Why", "Effect")[1 : len(names)], dtype=float)
    np.testing.assert_allclose(np.abs(shown), np.sort(expected[1:].abs())[::-1], atol=1e-5)
    assert sheet.read_column("Why", "Prediction so far")[len(names)] == pytest.approx(
        expected.sum()
    )

    if engine == "ironcalc":  # the rest uses no other
        read_workbook(path).to_excel(path, predict_rows=3)
        assert RecalculatedWorkbook(path)["focus_case"] == 3 and not verify_workbook(path)


def test_with_several_outputs_one_must_be_named():
    model = EpisodicClassifier(**SMALL).fit(X, to_classes(Y, ["a", "b", "c"]))
    with pytest.raises(EpisodicError, match="pass output='a'"):
        model.explain(X)
    np.testing.assert_allclose(
        model.explain(X, output="b").sum(axis=1), model.predict_proba(X)[:, 1]
    )


def test_the_command_adds_the_same_effects_and_can_rank(run):
    run(f"fit {save_table('t.csv', X, Y)} --target spend {QUICK} --folds 0 -o m.xlsx")
    assert run("predict m.xlsx t.csv --explain --rank -o out.csv").code == 0
    scored, model = pd.read_csv("out.csv"), read_workbook("m.xlsx")
    np.testing.assert_allclose(scored.filter(like="effect_"), model.explain(scored), atol=1e-9)
    np.testing.assert_allclose(scored.predicted_spend, np.sort(model.predict(X))[::-1])
    assert scored["rank"].tolist() == list(range(1, 121)) and sorted(scored.spend) == sorted(Y)


def set_selectors(path, **choices):
    book = openpyxl.load_workbook(path)
    for cell in book["Explore"]["A"]:
        if cell.value in choices:
            cell.offset(column=1).value = choices[cell.value]
    book.save(path)


def test_explore_tries_any_input_and_any_two(engine, path):
    model, case = EpisodicRegressor(**SMALL).fit(X, Y), X.dropna()[:1]
    model.to_excel(path, data=False, predict_rows=1, share_labels="all")
    edit_workbook(path, predict_inputs=to_cell_entries(case))
    set_selectors(path, **{"Choose an input": "region", "Choose a second input": "income"})
    sheet = RecalculatedWorkbook(path, engine)
    assert sheet.read_grid("importance")[0, 0] == "size"
    tab = [
        [sheet.get_value("Explore", f"{column}{row}") for column in "ABCDEFGH"]
        for row in range(1, 36)
    ]
    curve = {row[0]: row[1] for row in tab[6:17] if row[0]}
    assert list(curve) == ["(blank)", "east", "north", "south"]
    for region, value in curve.items():
        assert value == pytest.approx(
            model.predict(case.assign(region=region.replace("(blank)", "")))[0]
        )
    top = next(n for n, row in enumerate(tab) if str(row[0]).startswith("region down"))
    incomes, north = ([x for x in tab[top + n][1:] if x is not None] for n in (1, 4))
    assert len(incomes) >= 3
    np.testing.assert_allclose(
        north,
        model.predict(pd.concat([case] * len(incomes)).assign(region="north", income=incomes)),
    )
    assert sheet.find_errors() == []


def test_value_grids_cover_central_range():
    rng = np.random.default_rng(0)
    X, y = make_smooth_table(300)
    X = X.assign(
        width=np.r_[58.9, rng.normal(5.7, 1, 299)].round(2),
        children=rng.integers(0, 5, 300),
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 20_000, 300), "h"),
    )
    encoder = EpisodicRegressor(1, split="random").fit(X, y).model_.encoder
    swept = {column.name: build_value_grid(encoder, column, 11) for column in encoder.columns}
    assert swept["children"].tolist() == [0, 1, 2, 3, 4]
    assert swept["width"].min() >= 3 and swept["width"].max() <= 9 and len(swept["width"]) > 4
    assert (swept["width"] * 20 % 1 < 1e-9).all()
    assert (swept["day"] % 1 == 0).all() and (to_datetime_index(swept["day"]).day == 1).all()
