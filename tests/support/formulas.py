"""Recalculating one expression on its own."""

import ironcalc
import numpy as np

from episodic.expressions.cell_formulas import CellRange, compile_formula
from support.portability import find_formula_violations


def evaluate_template(build_expression, **values):
    """Return IronCalc's result of `build_expression`, which is given each of `values` as cells."""
    book, references = ironcalc.create("book", "en", "UTC"), {}
    for row, (name, value) in enumerate(values.items(), start=1):
        for column, number in enumerate(np.atleast_1d(value)):
            book.set_user_input(0, row + 1, column + 1, repr(float(number)))
        references[name] = CellRange("Sheet1", row, 0, width=np.size(value))
    formula = render_formula(build_expression(**references), "Sheet1")
    assert not list(find_formula_violations(formula, ()))
    book.set_user_input(0, 1, 1, formula)
    book.evaluate()
    return book.get_cell_value(0, 1, 1)


def render_formula(expression, host_sheet):
    return "=" + next(compile_formula(expression, host_sheet).fill_down(1))
