"""Formula fragments that several tabs use."""

from collections.abc import Sequence

from episodic.expressions.cell_formulas import Formula
from episodic.workbook.grid.area import Area


def format_if_chain(branches: Sequence[tuple[Formula, Formula]], default: Formula) -> Formula:
    """Return nested IFs that give the result of the first true (condition, result) pair."""
    formula = default
    for condition, result in reversed(branches):
        formula = t"IF({condition},{result},{formula})"
    return formula


def format_row_number(area: Area) -> Formula:
    """Return the one-based position of the host cell's row in `area`, without parentheses."""
    return t"ROW()-ROW({area[0, 0]})+1"


def format_value_or_blank(source: Formula) -> Formula:
    """Return a copy of `source` that stays blank where a plain reference would give 0."""
    return t'IF({source}="","",{source})'
