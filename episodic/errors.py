"""Exceptions, warnings and argument validation."""

from collections.abc import Collection, Iterable, Mapping
from enum import StrEnum, auto
from numbers import Integral, Real
from typing import NamedTuple


class Option(StrEnum):
    """A user option, under its command-line name."""

    ABOUT = auto()
    CATEGORIES = auto()
    CEILING = auto()
    COERCE = auto()
    DATES = auto()
    DECIMAL = auto()
    ENCODING = auto()
    EPOCHS = auto()
    FILL_DOWN = auto()
    FLOOR = auto()
    FORCE = auto()
    FULL_TABLE = auto()
    IGNORE = auto()
    INPUTS = auto()
    MISSING_PERIODS = auto()
    NA = auto()
    ON_MATCH = auto()
    ORDER = auto()
    POSITIVE = auto()
    RANGE = auto()
    RENAME_DUPLICATES = auto()
    RESAMPLE = auto()
    SHARE_LABELS = auto()
    SHEET = auto()
    SPLIT = auto()
    TIME = auto()
    TRAINER = auto()


class OptionHint(NamedTuple):
    """An option that resolves a problem. The Python API and the command word it differently."""

    option: Option
    value: object = None


_PYTHON_HINT_TEMPLATES = {
    Option.ABOUT: "For example, pass output={}.",
    Option.CATEGORIES: "If the column holds codes, convert it with astype('category').",
    Option.CEILING: "If it is a real value, pass ceiling=None.",
    Option.COERCE: "Convert the column to numbers of one unit first.",
    Option.DATES: "Convert the column with pandas.to_datetime first.",
    Option.DECIMAL: "Convert the column to numbers first.",
    Option.EPOCHS: "These rows would fit with epochs={}.",
    Option.FLOOR: "If the target can be that low, pass floor=None.",
    Option.IGNORE: "To leave it out, drop {} from X.",
    Option.INPUTS: "Name the columns to use with inputs=[...].",
    Option.MISSING_PERIODS: "Pass missing_periods='zero' or missing_periods='unknown'.",
    Option.NA: "If it marks a blank, replace it with NaN.",
    Option.ORDER: "Convert it with pandas.Categorical(values, categories, ordered=True).",
    Option.RESAMPLE: "To total the rows for each period, pass resample='day', 'week', 'month', "
    "'quarter' or 'year'.",
    Option.SHARE_LABELS: "If the labels may be shared, pass share_labels=[{}].",
    Option.SPLIT: "Pass split='random' to hold rows out at random.",
    Option.TIME: "Name the time column with time=.",
    Option.TRAINER: "Choose one with trainer=.",
}


def append_hints(
    message: object,
    hints: Iterable[OptionHint],
    templates: Mapping[Option, str] = _PYTHON_HINT_TEMPLATES,
) -> str:
    advice = (templates[option].format(value) for option, value in hints if option in templates)
    return " ".join([str(message), *advice])


class EpisodicError(ValueError):
    """Invalid input. `problem` names the value and its location; `hints` are possible fixes."""

    def __init__(self, problem: str, *hints: OptionHint) -> None:
        super().__init__(problem, *hints)
        self.problem, self.hints = problem, hints

    def __str__(self) -> str:
        return append_hints(self.problem, self.hints)


class DivergenceError(EpisodicError):
    """A layer's error grew without bound."""


class UnfamiliarCaseWarning(UserWarning):
    """Rows to predict lie outside the distribution of the training rows."""


class UnknownCategoryWarning(UserWarning):
    """Rows to predict contain a category that is absent from the training rows."""


def require(condition: object, problem: str, *hints: OptionHint) -> None:
    if not condition:
        raise EpisodicError(problem, *hints)


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    require(value in list(choices), f"{name} must be one of {', '.join(choices)}; got {value!r}.")


def require_integer(name: str, value: object, minimum: int, maximum: int = 10**9) -> None:
    require(
        isinstance(value, Integral) and minimum <= int(value) <= maximum,
        f"{name} must be an integer from {minimum:,} to {maximum:,}; got {value!r}.",
    )


def require_between(name: str, value: object, minimum: float, maximum: float) -> None:
    require(
        isinstance(value, Real) and minimum <= float(value) <= maximum,
        f"{name} must be a number from {minimum:g} to {maximum:g}; got {value!r}.",
    )
