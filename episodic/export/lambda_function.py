"""The renderer of a scoring graph as named LAMBDA functions, with a LET variable per stage.

Formulas hold no text of the user's, only references to the constants on the function's tab.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from episodic.errors import require
from episodic.export.graph import (
    Constant,
    Input,
    ScoringGraph,
    Step,
    Vector,
    list_constants,
    replace_leaves,
)
from episodic.export.spreadsheet import (
    MAX_FORMULA_LENGTH,
    add_dropdown,
    get_cell_shape,
    get_input_style,
    get_output_style,
    render_with_cached_values,
    to_identifier,
    write_constants,
)
from episodic.expressions.cell_formulas import compile_formula, join_formulas
from episodic.expressions.functions import IF
from episodic.expressions.nodes import Expression, Reference
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.page import COLUMNS, Page
from episodic.workbook.grid.sheet import Sheet
from episodic.workbook.schema import Name

MAX_PARAMETERS, MAX_LET_VARIABLES = 253, 126
_MAX_BODY_LENGTH, _MAX_ELEMENTS = 6000, 100  # leave room for a function's parameter list
_PREFIX = "_xlpm."  # of a parameter or a LET variable, in the file
_VARIABLE = re.compile(r"_xlpm\.\w+")
# Excel reads these as references, booleans or the functions that the formula calls.
_RESERVED_NAME = re.compile(r"[a-z]{1,3}\d+|(r\d*)?(c\d*)?|\d.*|true|false|index|lambda")


def render_lambda(graph: ScoringGraph) -> bytes:
    """Return the .xlsx file that defines, documents and demonstrates the functions."""
    require(
        len(graph.inputs) <= MAX_PARAMETERS,
        f"A LAMBDA takes at most {MAX_PARAMETERS} arguments; the model has "
        f"{len(graph.inputs):,} inputs. Export it as a sheet or as SQL.",
    )
    names = [f"PREDICT_{name.upper()}" for name in _create_names(graph.target_names, "target")]
    parameters = _create_names((node.column.name for node in graph.inputs), "input")
    sheet = Sheet(
        names[0][:31],
        names[0],
        "A function for Excel 365 or 2024. Its constants are on this tab, so keep the tab.",
        printed_columns=COLUMNS,
    )
    constants = list_constants(graph)
    origin = sheet.get_area(4, COLUMNS + 1, sum(get_cell_shape(node)[0] for node in constants))
    references = write_constants(sheet, constants, origin)
    sheet.write_values(origin[0, 0].shift_by(down=-1), "Constants", styles.SECTION)

    # A dot cannot occur in `names`, so no function of another model can have these names.
    details, variables = f"{names[0]}.ALL", [_PREFIX + name for name in parameters]
    builder = _FunctionBuilder(graph, names[0], references)
    builder.define_function(details, variables, f"{builder.build_entry()}({','.join(variables)})")
    for index, name in enumerate(names, start=1):
        body = f"INDEX({details}({','.join(variables)}),1,{index})"
        builder.define_function(name, variables, body)
    sheet.functions |= builder.functions
    _write_documentation(Page(sheet), graph, [*names, details], parameters, references)
    return render_with_cached_values(sheet)


def _create_names(titles: Iterable[str], default: str) -> list[str]:
    """Return a distinct, valid Excel name for each of `titles`."""
    names: list[str] = []
    for number, title in enumerate(titles, start=1):
        name = to_identifier(title, f"{default}_{number}")
        if _RESERVED_NAME.fullmatch(name):
            name = f"{default}_{name}"
        while name in names:
            name += f"_{number}"
        names.append(name)
    return names


class _FunctionBuilder:
    """Splits the graph into functions that stay within Excel's limits."""

    def __init__(self, graph: ScoringGraph, name: str, references: dict[Constant, Area]) -> None:
        self.graph, self.name, self.references = graph, name, references
        self.functions: dict[str, str] = {}
        self.variables: dict[Expression, str] = {}
        for number, node in enumerate(graph.inputs, start=1):
            self.variables[node] = f"{_PREFIX}x_{number}"
        for number, stage in enumerate(graph.stages, start=1):
            self.variables[stage] = variable = f"{_PREFIX}stage_{number}"
            for index, step in enumerate(stage.steps, start=1):
                self.variables[step] = f"INDEX({variable},1,{index})"

    def define_function(self, name: str, parameters: Sequence[str], body: str) -> None:
        formula = f"_xlfn.LAMBDA({','.join([*parameters, body])})"
        require(
            len(formula) < MAX_FORMULA_LENGTH and len(parameters) <= MAX_PARAMETERS,
            f"The function {name} would have {len(formula):,} characters and {len(parameters)} "
            f"parameters; Excel's limits are {MAX_FORMULA_LENGTH:,} and {MAX_PARAMETERS}. "
            "Export the model as a sheet or as SQL.",
        )
        self.functions[name] = formula

    def build_entry(self) -> str:
        """Define the function from the inputs to the outputs and the note; return its name."""
        graph, inputs = self.graph, [self.variables[node] for node in self.graph.inputs]
        outputs = [IF(graph.is_ready > 0, output.formula, "") for output in graph.outputs]
        result = self._format_array(map(self._format_formula, [*outputs, graph.note]))
        bindings: list[tuple[str, str]] = []
        for stage in reversed(graph.stages):
            array = self._format_array(self._format_formula(step.formula) for step in stage.steps)
            length = len(_format_let(bindings, result)) + len(array)
            if len(bindings) == MAX_LET_VARIABLES or (bindings and length > _MAX_BODY_LENGTH):
                bound = {variable for variable, _ in bindings}
                result, bindings = self._extract_function(_format_let(bindings, result), bound), []
            bindings.insert(0, (self.variables[stage], array))
        bound = {variable for variable, _ in bindings}
        result = self._extract_function(_format_let(bindings, result), bound)
        # A range would be reduced to one of its cells without notice.
        sizes = self._format_array(f"IFERROR(ROWS({x})*COLUMNS({x}),1)" for x in inputs)
        self.define_function(
            name := f"{self.name}.RUN", inputs, f"IF(MAX({sizes})>1,NA(),{result})"
        )
        return name

    def _extract_function(self, body: str, bound: Iterable[str] = ()) -> str:
        """Define `body` as a function of its free variables, and return the call."""
        parameters = sorted(set(_VARIABLE.findall(body)).difference(bound))
        self.define_function(
            name := f"{self.name}.PART_{len(self.functions) + 1}", parameters, body
        )
        return f"{name}({','.join(parameters)})"

    def _format_array(self, elements: Iterable[str]) -> str:
        """Return a short formula for the row of `elements`."""
        batches: list[list[str]] = []
        for element in elements:
            if (
                not batches
                or len(batches[-1]) == _MAX_ELEMENTS
                or len(",".join([*batches[-1], element])) > _MAX_BODY_LENGTH
            ):
                batches.append([])
            batches[-1].append(element)
        calls = [self._extract_function(_format_row(batch)) for batch in batches]
        return calls[0] if len(calls) == 1 else self._format_array(calls)

    def _format_formula(self, formula: Expression) -> str:
        return next(compile_formula(replace_leaves(formula, self._get_reference)).fill_down(1))

    def _get_reference(self, node: Expression) -> Expression:
        match node:
            case Constant():
                return self.references[node]
            case Vector(steps) if node not in self.variables:
                return Reference(self._format_array(self.variables[step] for step in steps))
            case Input() | Step() | Vector():
                return Reference(self.variables[node])
        return node


def _format_row(elements: Iterable[str]) -> str:
    return f"_xlfn.HSTACK({','.join(elements)})"


def _format_let(bindings: Sequence[tuple[str, str]], result: str) -> str:
    return f"_xlfn.LET({','.join([*map(','.join, bindings), result])})"


def _write_documentation(
    page: Page,
    graph: ScoringGraph,
    names: Sequence[str],
    parameters: Sequence[str],
    references: dict[Constant, Area],
) -> None:
    """Describe the functions `names`, of which the last returns every output, and call them."""
    sheet, signature = page.sheet, f"({', '.join(parameters)})"
    page.write_paragraphs(
        "Functions",
        [
            *(
                f"{name}{signature} returns the predicted {target}."
                for name, target in zip(names[:-1], graph.target_names, strict=True)
            ),
            f"{names[-1]} takes the same arguments, and returns all the results side by side.",
            "Each argument is one cell or one value. An empty cell is a missing value.",
            "If the results are errors, this program has no LAMBDA. Export with --format sheet.",
        ],
    )
    block = page.add_table("Arguments: change a yellow value to try the function", len(parameters))
    block.write_labels("Argument", parameters)
    table = block.reserve_columns(["Value", "Column", "Kind", "Lowest", "Highest"])
    for node, row in zip(graph.inputs, table.rows, strict=True):
        column = node.column
        sheet.write_values(row[0, 0], column.typical, get_input_style(node, styles.ENTRY))
        properties = [column.name, column.kind, column.lowest, column.highest]
        sheet.write_values(row[0, 1:], properties, get_input_style(node, styles.MUTED))
        sheet.fit_width(row.left + 1, len(column.name))
        add_dropdown(sheet, row[0, 0], node, references)

    labels = page.add_section("Results", len(graph.outputs) + 1)
    sheet.write_values(labels, [*(output.title for output in graph.outputs), "Note"], styles.LABEL)
    arguments, results = join_formulas(",", table[:, 0].cells), labels.shift_by(right=1)
    note_style = replace(styles.LABEL, font_color=styles.RED)
    for index, style in enumerate([*map(get_output_style, graph.outputs), note_style]):
        formula = t"INDEX({names[-1]}({arguments}),1,{index + 1})"
        if index < len(graph.target_names):
            formula = t"{names[index]}({arguments})"
        sheet.write_formula(results[index, 0], formula, None, style)
    sheet.names |= {Name.PREDICT_INPUTS: table[:, 0], Name.PREDICT_OUTPUTS: results[:-1, :]}
