"""The node types of an expression tree. Python's operators on nodes build larger trees."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce

type Operand = Expression | float | str  # a number or a string becomes a `Literal`
type Constants = Mapping[str, Expression]  # where a renderer keeps each fitted field, by its name


class Expression:
    """A scalar or array value that a renderer can write in its language."""

    def __add__(self, other: Operand) -> Expression:
        return build_operation("+", self, other)

    def __radd__(self, other: Operand) -> Expression:
        return build_operation("+", other, self)

    def __sub__(self, other: Operand) -> Expression:
        return build_operation("-", self, other)

    def __rsub__(self, other: Operand) -> Expression:
        return build_operation("-", other, self)

    def __mul__(self, other: Operand) -> Expression:
        return build_operation("*", self, other)

    def __rmul__(self, other: Operand) -> Expression:
        return build_operation("*", other, self)

    def __truediv__(self, other: Operand) -> Expression:
        return build_operation("/", self, other)

    def __rtruediv__(self, other: Operand) -> Expression:
        return build_operation("/", other, self)

    def __pow__(self, other: Operand) -> Expression:
        return build_operation("^", self, other)

    def __lt__(self, other: Operand) -> Expression:
        return build_operation("<", self, other)

    def __gt__(self, other: Operand) -> Expression:
        return build_operation(">", self, other)

    def equals(self, other: Operand) -> Expression:
        """Return the condition `self = other`; `==` compares the trees themselves."""
        return build_operation("=", self, other)


@dataclass(frozen=True)
class Literal(Expression):
    """A number or a text that belongs to the method itself, never to the user's data."""

    value: float | str


@dataclass(frozen=True)
class Reference(Expression):
    """A value that the output language supplies, such as a defined name or a column."""

    target: object


@dataclass(frozen=True)
class Operation(Expression):
    """A binary operation: arithmetic, a comparison, or `&` for concatenation."""

    operator: str
    left: Expression
    right: Expression


@dataclass(frozen=True)
class Call(Expression):
    """A call of one of the functions in `episodic.expressions.functions`."""

    function: Function
    arguments: tuple[Expression, ...]


@dataclass(frozen=True)
class Variable(Expression):
    """A subtree that is used more than once, which a renderer may bind to `name` or inline."""

    name: str
    value: Expression


@dataclass(frozen=True)
class Function:
    """A function that every renderer must implement. Calling it builds a `Call` node."""

    name: str

    def __call__(self, *arguments: Operand) -> Expression:
        return Call(self, tuple(map(to_expression, arguments)))


def to_expression(operand: Operand) -> Expression:
    return operand if isinstance(operand, Expression) else Literal(operand)


def build_operation(operator: str, *operands: Operand) -> Expression:
    """Return `operands` combined by `operator` from left to right."""
    return reduce(
        lambda left, right: Operation(operator, left, right), map(to_expression, operands)
    )
