"""Expression trees mean the same in Python and as cell formulas."""

import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.formulas import evaluate_template

from episodic.expressions.cell_formulas import CellRange, compile_formula, join_formulas
from episodic.expressions.functions import ABS, CLIP, IF, MAX, SIN, TANH
from episodic.expressions.nodes import Literal, Variable
from episodic.uncertainty.extrapolation import InputMargin, build_margin_expression

CELL_VALUES = {"a": 1.75, "b": -0.625}
# Each binary operation on expressions, and on floats. Divisors are positive.
OPERATIONS = [
    *((function, function) for function in (operator.add, operator.sub, operator.mul)),
    (lambda x, y: x / (ABS(y) + 1), lambda x, y: x / (abs(y) + 1)),
    (lambda x, y: x / (3 / (ABS(y) + 1)), lambda x, y: x / (3 / (abs(y) + 1))),
    (lambda x, y: SIN(y) - x**2, lambda x, y: np.sin(y) - x**2),
    (lambda x, y: (TANH(x) ** 2) ** 3 * y, lambda x, y: (np.tanh(x) ** 2) ** 3 * y),
    (lambda x, y: CLIP(x, -1, MAX(y, 0)), lambda x, y: np.clip(x, -1, max(y, 0))),
    (lambda x, y: IF(x > 0.3, y, 1 - y), lambda x, y: y if x > 0.3 else 1 - y),
    (lambda x, y: y * Variable("difference", x - y), lambda x, y: y * (x - y)),
]
TREES = st.recursive(
    st.sampled_from([*CELL_VALUES, -2.5, -1, 0, 1e-7, 3]),
    lambda subtrees: st.tuples(st.sampled_from(OPERATIONS), subtrees, subtrees),
    max_leaves=6,
)


def build_expression(tree, cells):
    if not isinstance(tree, tuple):
        return cells[tree] if tree in cells else Literal(tree)
    (build, _), *operands = tree
    return build(*(build_expression(operand, cells) for operand in operands))


def evaluate_tree(tree):
    if not isinstance(tree, tuple):
        return CELL_VALUES.get(tree, tree)
    (_, evaluate), *operands = tree
    return evaluate(*map(evaluate_tree, operands))


@settings(max_examples=150)
@given(TREES)
def test_random_trees_evaluate_alike_in_python_and_ironcalc(tree):
    actual = evaluate_template(lambda **cells: build_expression(tree, cells), **CELL_VALUES)
    assert actual == pytest.approx(evaluate_tree(tree), rel=1e-9, abs=1e-9)


@pytest.mark.parametrize("x", [-1e9, -3, 2, 7.5, 40])
def test_margin_expression_matches_numpy(x):
    margin = InputMargin("x", 2, 10, 0.5, 1.2, 3, 2)
    constants = dict(zip(margin._fields[1:], margin[1:], strict=True))
    actual = evaluate_template(
        lambda x, **cells: build_margin_expression(x, list(cells.values())), x=x, **constants
    )
    assert actual == pytest.approx(margin.apply(np.array([x]))[0])


def test_fill_down_moves_only_relative_rows_and_omits_the_host_sheet():
    relative, absolute = CellRange("Data", 1, 0, 2, row_step=3), CellRange("Inputs", 0, 1)
    formula = t"SUM({join_formulas(',', [relative, absolute + 1])})*{absolute - 2}"
    assert list(compile_formula(formula, "Data").fill_down(2)) == [
        f"SUM({rows},'Inputs'!$B$1+1)*('Inputs'!$B$1-2)" for rows in ("$A2:$A3", "$A5:$A6")
    ]


def test_text_literals_stay_text_when_filled_down():
    formula = CellRange("Data", 0, 0, row_step=1).equals('a"{0}')
    assert list(compile_formula(formula, "Data").fill_down(1)) == ['$A1="a""{0}"']
