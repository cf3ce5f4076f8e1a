"""The renderer of spreadsheet cell formulas.

Model arithmetic arrives as expression trees. Formulas that exist only in a workbook, such as its
checks, arrive as template strings whose interpolations are ranges, trees or other templates.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from string.templatelib import Interpolation, Template
from typing import NamedTuple

from numpy import format_float_positional
from xlsxwriter.utility import xl_col_to_name

from episodic.expressions import functions
from episodic.expressions.nodes import (
    Call,
    Expression,
    Function,
    Literal,
    Operation,
    Reference,
    Variable,
)

type Formula = Expression | Template | str  # a string is formula source without references

_PRECEDENCE = {"=": 0, "<": 0, ">": 0, "&": 1, "+": 2, "-": 2, "*": 3, "/": 3, "^": 4}
_ATOM_PRECEDENCE = 5
_BRACE_ESCAPES = str.maketrans({"{": "{{", "}": "}}"})
_EXPANSIONS: dict[Function, Callable[..., Template]] = {
    functions.CLIP: lambda x, floor, ceiling: t"MIN({ceiling},MAX({floor},{x}))",
    functions.IS_NUMERIC: lambda x: t"OR(ISNUMBER({x}),ISLOGICAL({x}))",
    # The second character of 1/2 is the locale's decimal mark.
    functions.TO_TEXT: lambda x: (
        t'IF(ISLOGICAL({x}),IF({x},"TRUE","FALSE"),'
        t'IF(ISNUMBER({x}),SUBSTITUTE({x}&"",MID(1/2&"",2,1),"."),{x}&""))'
    ),
    functions.NORMALIZE_SPACES: lambda text: t'TRIM(SUBSTITUTE({text},"\u00a0"," "))',
    # After the padding, each word lies in a window of its own.
    functions.WORD: lambda text, number: (
        t'TRIM(MID(SUBSTITUTE({text}," ",REPT(" ",200)),{number}*200-199,200))'
    ),
    functions.ARGMAX: lambda values: t"MATCH(MAX({values}),{values},0)",
    functions.SEARCH_SORTED: lambda x, values: t"MATCH({x},{values},1)",
    # MATCH reads ~, * and ? as wildcards unless they are escaped.
    functions.FIND_LABEL: lambda text, labels: (
        t'MATCH(SUBSTITUTE(SUBSTITUTE(SUBSTITUTE({text},"~","~~"),"*","~*"),"?","~?"),{labels},0)'
    ),
}


class RelativeRow(NamedTuple):
    """A row number that grows by `step` for each cell that the formula is filled down."""

    first: int  # one-based
    step: int


@dataclass(frozen=True)
class CellRange(Expression):
    """A reference to a rectangle of cells, with zero-based `top` and `left`."""

    sheet: str
    top: int
    left: int
    height: int = 1
    width: int = 1
    row_step: int = 0  # rows moved for each cell filled down; 0 makes the rows absolute
    is_range: bool = False  # write a single cell as A1:A1, for functions that need a range

    def __str__(self) -> str:
        """Return the absolute reference with its sheet, for a defined name or a chart."""
        if self.row_step:
            raise TypeError(f"{self!r} has relative rows; interpolate it in a template string.")
        return self.format_reference(None, {})

    def format_reference(self, host_sheet: str | None, rows: dict[RelativeRow, int]) -> str:
        """Return the reference, with a format field for each relative row, numbered by `rows`."""
        text = "" if self.sheet == host_sheet else f"'{self.sheet}'!"
        text += self._format_cell(self.top, self.left, rows)
        if self.is_range or (self.height, self.width) != (1, 1):
            last_row, last_column = self.top + self.height - 1, self.left + self.width - 1
            text += ":" + self._format_cell(last_row, last_column, rows)
        return text

    def _format_cell(self, row: int, column: int, rows: dict[RelativeRow, int]) -> str:
        if not self.row_step:
            return f"${xl_col_to_name(column)}${row + 1}"
        field = rows.setdefault(RelativeRow(row + 1, self.row_step), len(rows))
        return f"${xl_col_to_name(column)}{{{field}}}"


class CompiledFormula(NamedTuple):
    """A formula without its `=`, ready to be filled down."""

    source: str  # a format string with field n for `rows[n]`
    rows: tuple[RelativeRow, ...]

    def fill_down(self, row_count: int) -> Iterator[str]:
        """Yield the formula as it stands in each of `row_count` consecutive cells."""
        if not self.rows:
            return iter([self.source.format()] * row_count)
        row_numbers = (range(first, first + step * row_count, step) for first, step in self.rows)
        return map(self.source.format, *row_numbers)

    @property
    def moves_row_by_row(self) -> bool:
        return all(row.step == 1 for row in self.rows)


def compile_formula(formula: Formula, host_sheet: str | None = None) -> CompiledFormula:
    """Render `formula` for a cell of `host_sheet`, whose name its references then omit."""
    parts: list[str] = []
    rows: dict[RelativeRow, int] = {}

    def emit(node: object, is_enclosed: bool = False) -> None:
        if is_enclosed:
            parts.append("(")
        match node:
            case CellRange():
                parts.append(node.format_reference(host_sheet, rows))
            case Template(strings=strings):
                for index, field in enumerate(node.interpolations):
                    parts.append(strings[index])
                    if field.format_spec:
                        parts.append(format(field.value, field.format_spec))
                    else:
                        emit(field.value, _needs_parentheses(field.value, strings, index))
                parts.append(strings[-1])
            case Operation(operator, left, right):
                # Spreadsheets disagree on a^b^c, so a power's base is an atom or is enclosed.
                precedence = _PRECEDENCE[operator]
                emit(left, _get_precedence(left) < precedence + (operator == "^"))
                parts.append(operator)
                emit(right, _get_precedence(right) <= precedence)
            case Call(function, arguments) if function in _EXPANSIONS:
                emit(_EXPANSIONS[function](*arguments))
            case Call(function, arguments):
                for index, argument in enumerate(arguments):
                    parts.append("," if index else f"{function.name}(")
                    emit(argument)
                parts.append(")" if arguments else f"{function.name}()")
            case Variable(value=value) | Reference(target=value):
                emit(value)
            case Literal(str(text)):
                parts.append('"{}"'.format(text.replace('"', '""').translate(_BRACE_ESCAPES)))
            case Literal(number):
                parts.append(format_float_positional(float(number), trim="-"))
            case _:
                parts.append(str(node).translate(_BRACE_ESCAPES))
        if is_enclosed:
            parts.append(")")

    emit(formula)
    return CompiledFormula("".join(parts), tuple(rows))


def join_formulas(separator: str, formulas: Iterable[Formula]) -> Template:
    """Return a template of `formulas` with `separator` between them, as `str.join` would."""
    parts = [part for formula in formulas for part in (separator, Interpolation(formula))]
    return Template(*parts[1:])


def _get_precedence(node: object) -> int:
    if type(node) is Operation:
        return _PRECEDENCE[node.operator]
    if type(node) is Variable:
        return _get_precedence(node.value)
    if type(node) is Literal and not isinstance(node.value, str) and node.value < 0:
        return _PRECEDENCE["-"]
    return _ATOM_PRECEDENCE


def _needs_parentheses(value: object, strings: tuple[str, ...], index: int) -> bool:
    """Return whether field `index` of a template is an operation beside another operator."""
    is_argument = strings[index][-1:] in "(," and strings[index + 1][:1] in "),"
    return not is_argument and _get_precedence(value) < _ATOM_PRECEDENCE
