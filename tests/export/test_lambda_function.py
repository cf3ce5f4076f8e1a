"""The exported LAMBDA, recalculated in IronCalc and linted against Excel's limits."""

import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
from export_models import EXAMPLES, draw_models, get_example, get_wide_model
from hypothesis import given, settings
from openpyxl.formula import Tokenizer
from support.exports import (
    assert_outputs_equal,
    predict_in_python,
    read_frame,
    read_named_areas,
    score_in_lambda,
)
from support.portability import FUNCTIONS

from episodic import EpisodicError, EpisodicRegressor
from episodic.workbook.grid.engines import Formula, IronCalc

CELL_ADDRESS = r"(?i)[a-z]{1,3}\d+|(r\d*)?(c\d*)?"
MAX_ARGUMENTS = {"_xlfn.LET": 2 * 126 + 1, "_xlfn.LAMBDA": 254, "_xlfn.HSTACK": 254}


def find_limit_violations(name, formula, names):
    if len(name) > 255 or re.fullmatch(CELL_ADDRESS, name):
        yield "invalid name"
    if len(formula) > 8192:
        yield "too long"
    for variable in re.findall(r"_xlpm\.([\w.]+)", formula):
        if re.fullmatch(CELL_ADDRESS, variable) or not re.fullmatch(r"[a-z]\w*", variable):
            yield f"invalid variable {variable}"
    calls = []  # [function, argument count] of each open call
    for token in Tokenizer(f"={formula}").items:
        if token.subtype == "OPEN":
            calls.append([token.value[:-1], 1])
        elif token.type == "SEP":
            calls[-1][1] += 1
        elif token.subtype == "CLOSE":
            function, argument_count = calls.pop()
            if argument_count > MAX_ARGUMENTS.get(function, 255):
                yield f"too many arguments for {function}"
            if function not in ("", *MAX_ARGUMENTS, *names) and not re.fullmatch(
                FUNCTIONS, function
            ):
                yield f"unknown function {function}"
        if len(calls) > 64:
            yield "too deep"


def assert_lambda_matches_python(model, rows, path):
    result = score_in_lambda(model, rows, path)
    assert_outputs_equal(result.iloc[:, :-1], predict_in_python(model, rows))
    names = openpyxl.load_workbook(path, read_only=True).defined_names
    for name, definition in names.items():
        assert list(find_limit_violations(name, definition.attr_text, names)) == []


@pytest.mark.parametrize(
    ("name", "formula", "violation"),
    [
        ("L1", "1", "invalid name"),
        ("F_1", "1+" * 4096 + "1", "too long"),
        ("F_1", "_xlfn.LAMBDA(_xlpm.x1,1)", "invalid variable x1"),
        ("F_1", f"_xlfn.LET({'_xlpm.x_1,1,' * 127}1)", "too many arguments for _xlfn.LET"),
        ("F_1", "HSTACK(1)", "unknown function HSTACK"),
    ],
    ids=range(5),
)
def test_linter_detects_violation(name, formula, violation):
    assert list(find_limit_violations(name, formula, [])) == [violation]


@pytest.mark.parametrize("name", EXAMPLES)
def test_fitted_model_matches_python(name, path):
    estimator, rows = get_example(name)
    assert_lambda_matches_python(estimator.model_, rows, path)


@settings(max_examples=5)
@given(draw_models())
def test_random_model_matches_python(tmp_path_factory, example):
    assert_lambda_matches_python(*example, tmp_path_factory.mktemp("lambda") / "model.xlsx")


@pytest.mark.slow
@pytest.mark.parametrize(("neuron_count", "layer_count"), [(128, 6), (2, 45)])
def test_wide_or_deep_model_stays_within_the_limits(neuron_count, layer_count, path):
    model, rows = get_wide_model(neuron_count, layer_count)
    assert_lambda_matches_python(model, rows[:2], path)


def test_each_target_has_a_function_that_takes_values_and_refuses_a_range(path):
    X = pd.DataFrame(
        np.random.default_rng(0).normal(size=(40, 4)), columns=["x1", "c", "ж", "Größe"]
    )
    y = pd.DataFrame({"Unit price": X.sum(axis=1), "unit-price": X["c"]})
    estimator = EpisodicRegressor(1, neurons=1).fit(X, y)
    estimator.export(path, "lambda")
    tab = openpyxl.load_workbook(path, data_only=True).active
    assert tab["A5"].value.startswith("PREDICT_UNIT_PRICE(input_x1, input_c, input_3, groe)")
    calls = ["PREDICT_UNIT_PRICE(1,0,-1,2)", "PREDICT_UNIT_PRICE_2(1,0,-1,2)"]
    calls.append("PREDICT_UNIT_PRICE(B12:B13,0,-1,2)")
    cells = [(tab.title, 500 + index, 0) for index in range(3)]
    book = IronCalc(
        path, {cell: Formula(f"={call}") for cell, call in zip(cells, calls, strict=True)}
    )
    *values, error = (book.get_value(*cell) for cell in cells)
    expected = estimator.predict(pd.DataFrame([[1, 0, -1, 2]], columns=X.columns))[0]
    assert values == pytest.approx(expected, 1e-9)
    assert "#N/A" in str(error)


def test_demonstration_predicts_the_typical_case(path):
    estimator, _ = get_example("numeric_codes")
    estimator.export(path, "lambda", "all")
    book = IronCalc(path)
    inputs, outputs = (read_frame(book, area).T for area in read_named_areas(path))
    rows = inputs.set_axis(["store_id", "x"], axis=1)
    assert_outputs_equal(outputs, predict_in_python(estimator.model_, rows))


def test_too_many_inputs_are_refused(path):
    X = np.random.default_rng(0).normal(size=(20, 254))
    estimator = EpisodicRegressor(1, neurons=0, split="random").fit(X, X[:, 0] ** 2)
    with pytest.raises(EpisodicError, match="at most 253 arguments; the model has 254 inputs"):
        estimator.export(path, "lambda")
    assert not path.exists()
