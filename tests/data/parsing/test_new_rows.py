"""New rows are parsed in the learned format, independently of each other."""

from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest

from episodic import EpisodicError, EpisodicRegressor
from episodic.data.parsing.columns import ParseOptions, parse_new_cells

LINEAR = "--target y --layers 1 --neurons 0"
NUMBERS = np.random.default_rng(0).uniform(0, 1, 60)
DAYS = pd.date_range("2023-01-01", periods=60, freq="5D")
TRAINING = {
    "small": (10 * NUMBERS).round(2),
    "large": (500 + 4000 * NUMBERS).round(2),
    "wide": (5000 * NUMBERS**3).round(2),
    "counts": (5000 * NUMBERS**3).round(),
    "points": [f"{5000 * n**3:,.2f}" for n in NUMBERS],
    "commas": [f"{5000 * n**3:.2f}".replace(".", ",") for n in NUMBERS],
    "days": DAYS,
    "months": pd.date_range("2019-01-01", periods=60, freq="MS"),
    "day first": DAYS.strftime("%d/%m/%Y"),
    "month first": DAYS.strftime("%m/%d/%Y"),
}


@cache
def fit_encoder(trained_on):
    X = pd.DataFrame({"x": TRAINING[trained_on]})
    return EpisodicRegressor(1, neurons=0).fit(X, NUMBERS).model_.encoder


def parse_cells(trained_on, *cells):
    return fit_encoder(trained_on).parse_frame(pd.DataFrame({"x": cells})).columns["x"].tolist()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trained_on", "cells", "expected"),
    [
        ("small", ["1,234"], 1.234),
        ("small", ["1,234", "2,5"], 1.234),
        ("small", ["2,5", "3.5", "4.5"], 2.5),
        ("large", ["1,234"], 1234),
        ("large", ["1.234"], 1234),
        ("wide", ["1,234"], "decimal"),
        ("wide", ["1.234"], 1.234),
        ("counts", ["1,234"], 1234),
        ("points", ["1,234"], 1234),
        ("points", ["1,234", "2,5"], "decimal"),
        ("commas", ["1,234"], 1.234),
        ("day first", ["01/02/2024"], 45323),
        ("month first", ["01/02/2024"], 45293),
        ("month first", ["25/02/2024"], 45347),
        ("month first", ["01/02/2024", "25/02/2024"], "dates"),
        ("days", ["01/02/2024"], "dates"),
        ("days", ["01.02.2024"], 45323),
        ("months", ["2/1/2024"], 45323),
        ("months", ["1/2/2024"], 45323),
    ],
)
def test_ambiguous_cell_is_resolved_by_the_training_column(trained_on, cells, expected):
    if isinstance(expected, str):
        with pytest.raises(EpisodicError) as error:
            parse_cells(trained_on, *cells)
        assert error.value.args[1].option == expected
    else:
        assert parse_cells(trained_on, *cells)[0] == expected


# The style that each cell proves: None if it is valid in both, and "either" if it is ambiguous.
NUMBER_STYLES = {"12": None, "2.5": ".", "1,234.5": ".", "2,5": ",", "1.234,5": ","}
NUMBER_STYLES |= dict.fromkeys(["1,234", "1.234", "999,000"], "either")
DATE_STYLES = {"2024-01-02": None, "25/03/2024": "day-first", "03/25/2024": "month-first"}
DATE_STYLES |= dict.fromkeys(["01/02/2024", "2/1/2024", "3.4.24"], "either")


@pytest.mark.parametrize("trained_on", TRAINING)
def test_other_rows_never_change_a_value_and_reject_it_only_by_proving_the_other_style(trained_on):
    column = fit_encoder(trained_on).columns[0]
    styles, option = (DATE_STYLES, "dates") if column.kind == "date" else (NUMBER_STYLES, "decimal")

    def parse(*cells, style=None):
        options = ParseOptions(typed=True, **{option: style})
        try:
            return parse_new_cells(pd.Series(cells, name="x"), column, options).tolist()
        except EpisodicError:
            return None

    alone = {cell: parse(cell) for cell in styles}
    assert all(alone[cell] for cell in styles if styles[cell] != "either")

    def is_contradicted(cell, other):
        is_proof = styles[other] not in (None, "either")
        return is_proof and parse(cell, style=styles[other]) != alone[cell]

    for first, second in product(styles, repeat=2):
        is_valid = alone[first] and alone[second]
        if not is_valid or is_contradicted(first, second) or is_contradicted(second, first):
            assert parse(first, second) is None
        else:
            assert parse(first, second) == alone[first] + alone[second]


def score_cells(run, tmp_path, separator, cells, *options):
    rows = pd.DataFrame({"x": cells, "note": "a"})
    rows.to_csv(tmp_path / "new.csv", sep=separator, index=False)
    result = run("predict m.xlsx new.csv -o out.csv --force", *options)
    if result.code:
        return result.err
    last_cell = (tmp_path / "out.csv").read_text().splitlines()[1].split("a")[1][1:]
    return float(last_cell.replace(",", "."))


@pytest.mark.slow
@pytest.mark.parametrize(
    "separator", [";", *(pytest.param(mark, marks=pytest.mark.slow) for mark in ",\t")]
)
def test_predict_command_parses_rows_independently(run, tmp_path, separator):
    pd.DataFrame({"x": TRAINING["small"], "y": TRAINING["small"]}).to_csv("t.csv", index=False)
    run(f"fit t.csv {LINEAR} -o m.xlsx")
    for cells in (["1,234"], ["1,234", "2,5"], ["1.234"], ["1.234", "2.5"]):
        assert score_cells(run, tmp_path, separator, cells) == pytest.approx(1.234, abs=0.01)

    sizes = TRAINING["large"].round()
    pd.DataFrame({"x": sizes, "y": sizes}).to_csv("t.csv", index=False)
    run(f"fit t.csv {LINEAR} -o m.xlsx --force")
    for cells in (["1.250"], ["1.250", "950"], ["1.250", "2.345,5"], ["1,250"]):
        assert score_cells(run, tmp_path, separator, cells) == pytest.approx(1250, abs=5)
    assert "--decimal" in score_cells(run, tmp_path, separator, ["1.250", "2.5"])
    explicit = score_cells(run, tmp_path, separator, ["1.250", "2.5"], "--decimal", ".")
    assert explicit == score_cells(run, tmp_path, separator, ["1.25"]) < 100


def test_unitless_column_accepts_a_single_unit():
    assert parse_cells("small", "2.5 mg") == [2.5]
    assert parse_cells("small", "2.5 mg", "3 mg", "4") == [2.5, 3, 4]
    for cells in (["2.5 mg", "3 g"], ["2k"]):
        with pytest.raises(EpisodicError, match=f"'{cells[-1]}' is not a number"):
            parse_cells("small", *cells)
