"""The scoring graph: expression trees whose leaves are inputs, constants and earlier steps."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from episodic.data.number_formats import NumberFormat
from episodic.data.table import Column
from episodic.expressions.functions import IFERROR, NORMALIZE_SPACES, SUM
from episodic.expressions.nodes import Call, Expression, Literal, Operation, Variable


@dataclass(frozen=True, eq=False)
class Input(Expression):
    """A cell or a database column as the user supplies it, before any parsing."""

    column: Column
    categories: Constant | None = None
    date_parts: tuple[Input, ...] = ()  # the columns that are joined into this date


@dataclass(frozen=True)
class Constant(Expression):
    """Fitted numbers or users' text: a scalar, a vector or a matrix, in row-major order."""

    title: str
    values: tuple[Any, ...]
    shape: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Step(Expression):
    """A value that is computed once per row: a cell, an element of a LET variable or a column."""

    title: str
    formula: Expression


@dataclass(frozen=True)
class Vector(Expression):
    """Consecutive steps of one stage, as an array."""

    steps: tuple[Step, ...]
    is_dense: bool = False  # the steps are neurons, and differ only in their bias and weights

    @property
    def titles(self) -> list[str]:
        return [step.title for step in self.steps]

    def build_sum(self) -> Expression:
        return SUM(self) if self.steps else Literal(0)


class Output(NamedTuple):
    name: str  # as in the output of `episodic predict`
    title: str
    formula: Expression
    magnitude: float | None  # selects the number format; None for a class label or a probability
    source_format: NumberFormat = NumberFormat()  # of the target's column


class ScoringGraph(NamedTuple):
    """A step refers only to inputs, constants and the steps of earlier stages."""

    target_names: Sequence[str]  # the first outputs are the predictions of these
    inputs: Sequence[Input]
    stages: Sequence[Vector]
    is_ready: Step  # 1 if the row gets a prediction, else 0; it is alone in its stage
    outputs: Sequence[Output]  # valid only where `is_ready` is 1
    note: Expression


class StageBuilder:
    """Collects stages, and turns each `Variable` into a step of an earlier stage."""

    def __init__(self) -> None:
        self.stages: list[Vector] = []
        self.normalized_texts: set[Expression] = set()  # NORMALIZE_SPACES leaves these unchanged
        self._variables: dict[Expression, Step] = {}

    def add_step(self, title: str, formula: Expression) -> Step:
        return self.add_stage([(title, formula)]).steps[0]

    def add_stage(
        self, formulas: Iterable[tuple[str, Expression]], is_dense: bool = False
    ) -> Vector:
        """Append a step for each (title, formula). The formulas must be mutually independent."""
        depths: dict[Expression, int] = {}
        hoisted: dict[int, list[Step]] = {}

        def hoist_variables(node: Expression, title: str) -> Expression:
            node = map_children(node, lambda child: hoist_variables(child, title))
            match node:
                case Call(function, (Step() as text,)) if function == NORMALIZE_SPACES:
                    return text if text in self.normalized_texts else node
                case Variable(name, value):
                    if value not in self._variables:
                        # Outside its enclosing IF, the value may be an error that nothing reads.
                        step = Step(f"{title}: {name}", IFERROR(value, ""))
                        depths[step] = 1 + max(depths.get(leaf, 0) for leaf in iter_leaves(value))
                        hoisted.setdefault(depths[step], []).append(step)
                        self._variables[value] = step
                    return self._variables[value]
            return node

        steps = tuple(Step(title, hoist_variables(node, title)) for title, node in formulas)
        stage = Vector(steps, is_dense)
        self.stages += [Vector(tuple(hoisted[depth])) for depth in sorted(hoisted)]
        if stage.steps:
            self.stages.append(stage)
        return stage


def create_constant(title: str, values: Any) -> Constant:
    """Return `values` as a constant, with every number converted to a float."""
    array = np.array(values, dtype=object)
    items = (item if isinstance(item, str) else float(item) for item in array.flat)
    return Constant(title, tuple(items), array.shape)


def map_children(node: Expression, function: Callable[[Expression], Expression]) -> Expression:
    """Return `node` with `function` applied to each of its operands."""
    match node:
        case Operation(operator, left, right):
            return Operation(operator, function(left), function(right))
        case Call(called, arguments):
            return Call(called, tuple(map(function, arguments)))
        case Variable(name, value):
            return Variable(name, function(value))
    return node


def replace_leaves(node: Expression, function: Callable[[Expression], Expression]) -> Expression:
    if isinstance(node, Operation | Call | Variable):
        return map_children(node, lambda child: replace_leaves(child, function))
    return function(node)


def iter_leaves(node: Expression) -> Iterator[Expression]:
    match node:
        case Operation(_, left, right):
            yield from iter_leaves(left)
            yield from iter_leaves(right)
        case Call(_, arguments):
            for argument in arguments:
                yield from iter_leaves(argument)
        case _:
            yield node


def list_constants(graph: ScoringGraph) -> list[Constant]:
    """Return the distinct constants: stage by stage, and within a stage by shape."""
    groups = [[step.formula for step in stage.steps] for stage in graph.stages]
    groups.append([graph.note, *(output.formula for output in graph.outputs)])
    constants = [node.categories for node in graph.inputs if node.categories]
    for formulas in groups:
        leaves = (leaf for formula in formulas for leaf in iter_leaves(formula))
        found = [leaf for leaf in leaves if isinstance(leaf, Constant)]
        constants += sorted(found, key=lambda constant: constant.shape)
    return list(dict.fromkeys(constants))
