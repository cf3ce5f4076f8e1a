"""The renderer of a scoring graph as one SELECT, with a common table expression per stage.

NULL stands for both a blank number and a spreadsheet's error value.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import batched, groupby
from typing import Any

from episodic.data.parsing.dates import SECONDS_PER_DAY
from episodic.data.table import Kind, normalize_category, trim_spaces
from episodic.errors import require
from episodic.export.graph import (
    Constant,
    Input,
    ScoringGraph,
    Step,
    Vector,
    create_constant,
    iter_leaves,
    list_constants,
    map_children,
    replace_leaves,
)
from episodic.export.sql_dialects import ROW_COLUMN, SOURCE_ALIAS, Dialect
from episodic.expressions.functions import SUMPRODUCT
from episodic.expressions.nodes import Call, Expression, Function, Literal, Operation, Reference

_UNIX_EPOCH_SERIAL = 25569
_TERMS_PER_SUM, _REPLACEMENTS_PER_COLUMN = 32, 12  # parsers limit the depth of an expression
_SEARCH_FANOUT = 16
_MAX_INLINE_PRODUCTS = 8  # a longer dot product uses arrays, if the dialect has them
_COLUMN_REFERENCE = re.compile("\0(\\d+)\0")  # users' text cannot contain NUL
_UNARY_FUNCTIONS = ("ABS", "EXP", "LN", "LOG10", "LOWER", "SIGN", "SIN", "SQRT", "TANH")
_STANDARD_TEMPLATES = {
    **{name: name.lower() + "({0})" for name in _UNARY_FUNCTIONS},
    "LEFT": "substr({0}, 1, CAST({1} AS INTEGER))",
    "WORD": "split_part({0}, ' ', CAST({1} AS INTEGER))",
    "PI": "pi()",
    "N": "{0}",
    "INT": "floor({0})",
    "MOD": "({0} - {1} * floor({0} / {1}))",
    "ISNUMBER": "({0} IS NOT NULL)",
    "IS_NUMERIC": "({0} IS NOT NULL)",
    "IFERROR": "COALESCE({0}, {1})",
    "MONTH": "date_part('month', DATE '1899-12-30' + CAST({0} AS INTEGER))",
    "DAY": "date_part('day', DATE '1899-12-30' + CAST({0} AS INTEGER))",
}
_TEXT_FUNCTIONS = {"LEFT", "LOWER", "NORMALIZE_SPACES", "SUBSTITUTE", "TO_TEXT", "WORD"}


def render_sql(graph: ScoringGraph, table: str, dialect: Dialect) -> str:
    """Return the query that appends the outputs of `graph` to the rows of `table`."""
    parts = table.split(".")
    require(all(parts), f"table must be a name, or names joined by dots; got {table!r}.")
    return _QueryBuilder(graph, dialect).build_query(".".join(map(dialect.quote_identifier, parts)))


class _QueryBuilder:
    """Translates trees to SQL, in which "\\0n\\0" refers to `self.columns[n]`."""

    def __init__(self, graph: ScoringGraph, dialect: Dialect) -> None:
        self.graph, self.dialect = graph, dialect
        self.templates = {**_STANDARD_TEMPLATES, **dialect.functions}
        self.columns: dict[str, int] = {}  # each column's SQL, and its number
        self.references: dict[Step, str] = {}
        self.arrays: dict[tuple[Step, ...], str] = {}
        self.stage_indices = {x: n for n, stage in enumerate(graph.stages) for x in stage.steps}
        self.text_steps: set[Step] = set()
        texts = (x for node in list_constants(graph) for x in node.values if isinstance(x, str))
        alphabet = set(_fold_case("".join(texts)))
        self.case_pairs = [pair for pair in _list_case_pairs() if pair[1][0] in alphabet]

    def build_query(self, table: str) -> str:
        dialect = self.dialect
        for stage in self.graph.stages:
            if stage.is_dense and dialect.dense_layer:
                self._add_dense_stage(stage)
            else:
                for step in stage.steps:
                    self._add_step(step)
        is_ready = f"{self.render(self.graph.is_ready)} > 0{dialect.filter_barrier}"
        outputs = {
            output.name: f"CASE WHEN {is_ready} THEN {self.render(output.formula)} END"
            for output in self.graph.outputs
        }
        stages = self._schedule_columns(outputs.values())
        blocks = []
        for number, items in enumerate(stages):
            require(
                len(items) <= dialect.max_columns,
                f"The query needs {len(items):,} columns in one stage; the limit of "
                f"{dialect.name} is {dialect.max_columns:,}.",
            )
            source = f"\nFROM episodic_{number - 1}" if number else ""
            if dialect.source_row:
                items.insert(0, ROW_COLUMN if number else f"{dialect.source_row} AS {ROW_COLUMN}")
                source = source or f"\nFROM {table} AS {SOURCE_ALIAS}"
            select = f"SELECT\n  {',\n  '.join(items)}{source}{dialect.stage_suffix}"
            blocks.append(f"episodic_{number} AS ({select})")
        query = dialect.format_query(
            ",\n".join(blocks), f"episodic_{len(stages) - 1}", table, outputs
        )
        return _COLUMN_REFERENCE.sub(r"v\1", query)

    def _add_step(self, step: Step) -> None:
        sql = self.render(_merge_dot_products(step.formula))
        if self.is_text(step.formula):
            self.text_steps.add(step)
        else:
            sql = self.dialect.number_column.format(sql)
        self.references[step] = self.add_column(sql)

    def _add_dense_stage(self, stage: Vector) -> None:
        """Add `stage` as one array column, so that the plan does not grow with its width."""
        formulas = [_merge_dot_products(step.formula) for step in stage.steps]
        references: dict[Expression, Expression] = {}
        leaves: Any
        for leaves in zip(*map(iter_leaves, formulas), strict=True):
            match leaves[0]:
                case Vector() as vector:
                    references[vector], inputs = Reference("inputs"), self._render_array(vector)
                case Constant(shape=shape) as constant:
                    values = create_constant("", [leaf.values for leaf in leaves])
                    template = self.dialect.neuron_weights if shape else self.dialect.neuron_bias
                    sql = template.format(self._format_number_array(values), *shape)
                    references[constant] = Reference(sql)
        neuron = self.render(replace_leaves(formulas[0], lambda x: references.get(x, x)))
        array = self.add_column(self.dialect.dense_layer.format(inputs, len(formulas), neuron))
        self.arrays[stage.steps] = array
        self.references |= {step: f"{array}[{index}]" for index, step in enumerate(stage.steps)}

    def _schedule_columns(self, outputs: Iterable[str]) -> list[list[str]]:
        """Return each stage's select list. A column is passed on until its last use."""
        sources = list(self.columns)
        operands = [set(map(int, _COLUMN_REFERENCE.findall(sql))) for sql in sources]
        first: list[int] = []
        for numbers in operands:
            first.append(1 + max((first[number] for number in numbers), default=-1))
        needed = set(map(int, _COLUMN_REFERENCE.findall("".join(outputs))))
        stage_count = 1 + max(first[number] for number in needed)
        last = dict.fromkeys(needed, stage_count - 1)
        for number in reversed(range(len(sources))):
            for operand in operands[number] if number in last else ():
                last[operand] = max(last.get(operand, 0), first[number] - 1)
        stages: list[list[str]] = [[] for _ in range(stage_count)]
        for number in sorted(last):
            stages[first[number]].append(f"{sources[number]} AS v{number}")
            for stage in stages[first[number] + 1 : last[number] + 1]:
                stage.append(f"v{number}")
        return stages

    def add_column(self, sql: str) -> str:
        """Return a reference to the column that computes `sql`."""
        if _COLUMN_REFERENCE.fullmatch(sql):
            return sql
        return f"\0{self.columns.setdefault(sql, len(self.columns))}\0"

    def is_text(self, node: Expression) -> bool:
        match node:
            case Literal(value) | Constant(values=(value, *_)):
                return isinstance(value, str)
            case Operation(operator):
                return operator == "&"
            case Call(Function("IF"), (_, *branches)) | Call(Function("IFERROR"), (*branches,)):
                return all(map(self.is_text, branches))
            case Call(Function(name), arguments):
                return name in _TEXT_FUNCTIONS or (name == "INDEX" and self.is_text(arguments[0]))
        return isinstance(node, Step) and node in self.text_steps

    def render(self, node: Expression) -> str:
        """Return `node` as SQL of its own type. Among numbers, the empty text becomes NULL."""
        if (text := _evaluate_constant_text(node)) is not None:
            return self.dialect.quote_text(text)
        match node:
            case Step():
                return self.references[node]
            case Reference(str(sql)):
                return sql
            case Input():
                return self.add_column(self._convert_input(node))
            case Literal(value) | Constant(values=(value,)):
                return self.format_literal(float(value))
            case Operation("&", left, right):
                return f"({self.render_text(left)} || {self.render_text(right)})"
            case Operation("^", left, right):
                return f"power({self.render(left)}, {self.render(right)})"
            case Operation("=", left, Literal("")) if not self.is_text(left):
                return f"({self.render(left)} IS NULL)"
            case Operation(operator, left, right):
                return f"({self.render(left)} {operator} {self.render(right)})"
            case Call(Function(name), arguments):
                return self._render_call(name, arguments, self.is_text(node))
        raise TypeError(f"The SQL renderer has no rule for {node!r}.")

    def render_number(self, node: Expression) -> str:
        return "NULL" if node == Literal("") else self.render(node)

    def render_text(self, node: Expression) -> str:
        """Return `node` as text, with a whole number spelled as a spreadsheet spells it."""
        text_type = self.dialect.text_type
        if isinstance(node, Input):
            return f"COALESCE(CAST({self._select_input(node)} AS {text_type}), '')"
        sql = self.render(node)
        if self.is_text(node):
            return sql
        x = self.add_column(sql)
        return (
            f"CASE WHEN {x} IS NULL THEN '' WHEN {x} = floor({x}) AND abs({x}) < 1e15 "
            f"THEN CAST(CAST({x} AS BIGINT) AS {text_type}) ELSE CAST({x} AS {text_type}) END"
        )

    def format_literal(self, value: Any) -> str:
        if isinstance(value, str):
            return self.dialect.quote_text(value)
        if not isinstance(value, float):
            return str(value).upper()
        # With an exponent, a literal is a double rather than an integer or a decimal.
        return repr(value) if "e" in repr(value) else repr(value).removesuffix(".0") + "e0"

    def _select_input(self, node: Input) -> str:
        return self.add_column(f"{SOURCE_ALIAS}.{self.dialect.quote_identifier(node.column.name)}")

    def _convert_input(self, node: Input) -> str:
        kind, conversions, x = node.column.kind, self.dialect.conversions, self._select_input(node)
        sql = conversions.get(kind, conversions[Kind.NUMBER]).format(x)
        text_format = node.column.text_format
        if text_format.decimal == "," or text_format.thousands == ".":
            # An engine would read the text 1.250 with a decimal point, and Python as 1,250.
            sql = f"CASE WHEN NOT {self.dialect.is_text.format(x)} THEN {sql} END"
        if kind == Kind.DATE:  # Python truncates a timestamp to milliseconds
            sql = f"(floor({sql} * 1e3 + 5e-4) / 1e3 + {_UNIX_EPOCH_SERIAL * SECONDS_PER_DAY})"
        return f"{sql} / {SECONDS_PER_DAY}e0" if kind in (Kind.DATE, Kind.TIME) else sql

    def _render_call(self, name: str, arguments: Sequence[Expression], is_text: bool) -> str:
        dialect, render = self.dialect, self.render if is_text else self.render_number
        call: tuple[Any, ...] = (name, *arguments)
        match call:
            case "IF", condition, if_true, if_false:
                branches = f"THEN {render(if_true)} ELSE {render(if_false)}"
                return f"CASE WHEN {self.render(condition)} {branches} END"
            case "AND" | "OR", *conditions:
                return f"({f' {name} '.join(map(self.render, conditions))})"
            case "MIN" | "MAX", *operands:
                items = [item for operand in operands for item in self._render_items(operand)]
                function = dialect.least if name == "MIN" else dialect.greatest
                return f"{function}({', '.join(items)})" if len(items) > 1 else items[0]
            case "CLIP", x, floor, ceiling:
                raised = f"{dialect.greatest}({render(floor)}, {render(x)})"
                return f"{dialect.least}({render(ceiling)}, {raised})"
            case "SUM", vector:
                return self.add_column(_format_sum(self._render_items(vector)))
            case "SUMSQ", vector:
                return _format_sum([f"{item} * {item}" for item in self._render_items(vector)])
            case ("SUMPRODUCT", Constant() as weights, Vector() as vector) | (
                "SUMPRODUCT",
                Vector() as vector,
                Constant() as weights,
            ):
                return self._render_dot_product(weights, vector)
            case "ARGMAX", vector:
                cases = enumerate(self._render_items(vector), start=1)
                whens = " ".join(f"WHEN {item} THEN {index}" for index, item in cases)
                return f"CASE {self._render_call('MAX', [vector], False)} {whens} END"
            case "SEARCH_SORTED", x, knots:
                sql = self.add_column(render(x))
                if template := self.templates.get(name):
                    return self.add_column(template.format(sql, self._format_number_array(knots)))
                return self.add_column(_format_search(sql, self._render_items(knots)[1:]))
            case "LOOKUP", x, knots, Constant() as values:
                return self._render_element(
                    values, self._render_call("SEARCH_SORTED", [x, knots], False)
                )
            case "INDEX", Constant() as values, *rows, column:
                index = (rows[0] - 1) * values.shape[1] + column if values.shape[1:] else column
                return self._render_element(values, self.render(index))
            case "FIND_LABEL", text, Constant(values=labels):
                keys = [dialect.quote_text(_fold_case(normalize_category(x))) for x in labels]
                return dialect.format_position(keys, self._render_lower(text, is_reused=False))
            case "EXACT", left, right:
                return f"({self.render_text(left)} = {self.render_text(right)})"
            case "TO_TEXT", x:
                return self.render_text(x)
            case "SUBSTITUTE", *texts:
                return f"replace({', '.join(map(self.render_text, texts))})"
            case "LOWER", text:
                return self._render_lower(text)
            case "NORMALIZE_SPACES", text:
                return self.templates[name].format(self.render_text(text))
        require(name in self.templates, f"The SQL format cannot express the function {name}.")
        return self.templates[name].format(*map(render, arguments))

    def _render_items(self, node: Expression) -> list[str]:
        if isinstance(node, Constant):
            return list(map(self.format_literal, node.values))
        return list(map(self.render, node.steps if isinstance(node, Vector) else [node]))

    def _render_array(self, vector: Vector) -> str:
        """Return a column of `vector`. Dense layers concatenate an array for each stage."""
        arrays = []
        get_stage_index = self.stage_indices.get if self.dialect.dense_layer else lambda _: 0
        for _, group in groupby(vector.steps, get_stage_index):
            sql = self.dialect.array.format(", ".join(map(self.render, steps := tuple(group))))
            arrays.append(self.arrays.get(steps) or self.add_column(sql))
        return self.add_column(" || ".join(arrays))

    def _render_dot_product(self, weights: Constant, vector: Vector) -> str:
        dialect, template = self.dialect, self.templates.get("SUMPRODUCT")
        if template and len(vector.steps) > _MAX_INLINE_PRODUCTS:
            return template.format(self._format_number_array(weights), self._render_array(vector))
        terms = zip(weights.values, *map(self._render_items, (weights, vector)), strict=True)
        return _format_sum(
            [dialect.weighted_term.format(*pair) for weight, *pair in terms if weight]
        )

    def _format_number_array(self, array: Constant) -> str:
        return self.dialect.number_array.format(",".join(map(repr, array.values)))

    def _render_element(self, array: Constant, index: str) -> str:
        if isinstance(array.values[0], float):
            return self.dialect.element.format(self._format_number_array(array), index)
        items = self._render_items(array)
        whens = (f"WHEN {number} THEN {item}" for number, item in enumerate(items, start=1))
        return f"CASE {index} {' '.join(whens)} END"

    def _render_lower(self, text: Expression, is_reused: bool = True) -> str:
        """Return `_fold_case(text)`. Engines agree only on ASCII, so other letters are replaced."""
        sql, quote = self.render_text(text), self.dialect.quote_text
        pairs = batched(self.case_pairs, _REPLACEMENTS_PER_COLUMN, strict=False)
        for index, batch in enumerate(pairs):
            sql = self.add_column(sql) if index else sql
            for letter, folded in batch:
                sql = f"replace({sql}, {quote(letter)}, {quote(folded)})"
        sql = self.templates["LOWER"].format(sql)
        return self.add_column(sql) if isinstance(text, Step) and is_reused else sql


def _merge_dot_products(node: Expression) -> Expression:
    """Return `node` with each sum of dot products as one, which takes DuckDB half the time."""
    match node := map_children(node, _merge_dot_products):
        case Operation(
            "+",
            Operation("+", rest, Call(Function("SUMPRODUCT"), (Constant(_, u), Vector(x)))),
            Call(Function("SUMPRODUCT"), (Constant(_, w), Vector(y))),
        ):
            return rest + SUMPRODUCT(Constant("", u + w, (len(u + w),)), Vector(x + y))
    return node


def _fold_case(text: str) -> str:
    """Return `text` in lower case, by a rule that does not depend on a letter's position."""
    return text.lower().replace("ς", "σ")


_TEXT_EVALUATORS: dict[str, Callable[..., str]] = {
    "LOWER": _fold_case,
    "NORMALIZE_SPACES": trim_spaces,
    "SUBSTITUTE": str.replace,
}


@cache
def _list_case_pairs() -> list[tuple[str, str]]:
    """Return each non-ASCII character that `_fold_case` changes, with its replacement."""
    characters = map(chr, range(128, 0x20000))
    return [(letter, folded) for letter in characters if (folded := _fold_case(letter)) != letter]


def _evaluate_constant_text(node: Expression) -> str | None:
    """Return the value of `node` if it is text that depends on no input, or else None."""
    function: Callable[..., str]
    operands: Sequence[Expression]
    match node:
        case Literal(str(text)) | Constant(values=(str(text),), shape=()):
            return text
        case Operation("&", left, right):
            function, operands = "{}{}".format, (left, right)
        case Call(Function(name), operands) if name in _TEXT_EVALUATORS:
            function = _TEXT_EVALUATORS[name]
        case _:
            return None
    texts = list(map(_evaluate_constant_text, operands))
    return None if None in texts else function(*texts)


def _format_search(x: str, bounds: Sequence[str], offset: int = 1) -> str:
    """Return `offset` plus the number of the ascending `bounds` up to `x`, as a search tree."""
    if not bounds:
        return str(offset)
    stride, cases = len(bounds) // _SEARCH_FANOUT + 1, ""
    while len(bounds) >= stride:
        subtree = _format_search(x, bounds[: stride - 1], offset)
        cases += f"WHEN {x} < {bounds[stride - 1]} THEN {subtree} "
        bounds, offset = bounds[stride:], offset + stride
    return f"CASE {cases}ELSE {_format_search(x, bounds, offset)} END"


def _format_sum(terms: Sequence[str]) -> str:
    if len(terms) > _TERMS_PER_SUM:
        return _format_sum(list(map(_format_sum, batched(terms, _TERMS_PER_SUM, strict=False))))
    return f"({' + '.join(terms or ['0e0'])})"
