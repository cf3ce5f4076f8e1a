"""Transformations of a column into a network input, each in NumPy and as an expression.

A feature's fields after `source` are its constants. The workbook stores each in a labelled cell;
`build_expression` receives them by name, with the raw value `x`. Register a new class in
`feature_registry.py`.
"""

from collections.abc import Collection
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from episodic.arrays import Floats
from episodic.data.table import (
    Labels,
    Table,
    Values,
    build_category_key_expression,
    find_case_collisions,
    normalize_category,
    to_labels,
    trim_spaces,
)
from episodic.expressions.functions import (
    CLIP,
    EXACT,
    FIND_LABEL,
    IF,
    INDEX,
    INT,
    IS_NUMERIC,
    ISNUMBER,
    LN,
    MOD,
    NORMALIZE_SPACES,
    PI,
    SIN,
    N,
)
from episodic.expressions.nodes import Constants, Expression, Variable


@dataclass(frozen=True)
class Feature:
    source: str

    method: ClassVar[str]
    continuous: ClassVar[bool] = True

    def build_expression(self, x: Expression, constants: Constants) -> Expression:
        raise NotImplementedError

    def apply(self, x: Any) -> Floats:
        raise NotImplementedError

    def transform_table(self, table: Table) -> Floats:
        return self.apply(table.columns[self.source])

    @property
    def title(self) -> str:
        return self.source

    @classmethod
    def list_constant_names(cls) -> list[str]:
        return [field.name for field in fields(cls)[1:]]


@dataclass(frozen=True)
class Passthrough(Feature):
    blank: float

    method = "as given"

    def build_expression(self, x: Expression, constants: Constants) -> Expression:
        return IF(IS_NUMERIC(x), N(x), constants["blank"])

    def apply(self, x: Floats) -> Floats:
        return np.where(np.isnan(x), self.blank, x)


@dataclass(frozen=True)
class Scaled(Feature):
    blank: float
    floor: float
    ceiling: float
    centre: float
    spread: float

    method = "scaled"

    def build_expression(self, x: Expression, constants: Constants) -> Expression:
        return (self._build_unscaled(x, constants) - constants["centre"]) / constants["spread"]

    def _build_unscaled(self, x: Expression, constants: Constants) -> Expression:
        clipped = CLIP(x, constants["floor"], constants["ceiling"])
        return IF(ISNUMBER(x), clipped, constants["blank"])

    def clip_and_impute(self, x: Floats) -> Floats:
        bounded = x.clip(self.floor, self.ceiling)
        bounded[np.isnan(bounded)] = self.blank
        return bounded

    def apply(self, x: Floats) -> Floats:
        return (self.clip_and_impute(x) - self.centre) / self.spread


@dataclass(frozen=True)
class LogScaled(Scaled):
    origin: float

    method = "log scaled"

    def _build_unscaled(self, x: Expression, constants: Constants) -> Expression:
        return LN(super()._build_unscaled(x, constants) - constants["origin"])

    def apply(self, x: Floats) -> Floats:
        return (np.log(self.clip_and_impute(x) - self.origin) - self.centre) / self.spread


@dataclass(frozen=True)
class IsBlank(Feature):
    method = "1 if blank"
    continuous = False

    def build_expression(self, x: Expression, constants: Constants) -> Expression:
        return IF(IS_NUMERIC(x), 0, 1)

    def apply(self, x: Floats) -> Floats:
        return np.isnan(x).astype(float)

    @property
    def title(self) -> str:
        return f"{self.source} is blank"


@dataclass(frozen=True)
class Cycle(Feature):
    """The sine of a date's phase in the day or the year. A `phase` of 0.25 gives the cosine."""

    period: float
    phase: float

    method = "cycle"

    def build_expression(self, x: Expression, constants: Constants) -> Expression:
        turns = MOD(x, constants["period"]) / constants["period"] + constants["phase"]
        return IF(ISNUMBER(x), SIN(2 * PI() * turns), 0)

    def apply(self, x: Floats) -> Floats:
        return np.nan_to_num(np.sin(2 * np.pi * (x % self.period / self.period + self.phase)))

    @property
    def title(self) -> str:
        cycle = "day" if self.period == 1 else "year"
        return f"{self.source}: time of {cycle}, {'cos' if self.phase else 'sin'}"


@dataclass(frozen=True)
class IsWeekday(Feature):
    weekday: float  # 0 is Saturday, as was the spreadsheet's day 0

    method = "1 on weekday"
    continuous = False

    def build_expression(self, x: Expression, constants: Constants) -> Expression:
        return IF(ISNUMBER(x), IF(MOD(INT(x), 7).equals(constants["weekday"]), 1, 0), 0)

    def apply(self, x: Floats) -> Floats:
        return np.asarray(np.floor(x) % 7 == self.weekday, dtype=float)

    @property
    def title(self) -> str:
        names = ["Sat", "Sun", "Mon", "Tue", "Wed", "Thu", "Fri"]
        return f"{self.source}: {names[int(self.weekday) % 7]}"


@dataclass(frozen=True)
class IsCategory(Feature):
    category: str

    method = "1 if category"
    continuous = False

    def build_expression(self, x: Expression, constants: Constants) -> Expression:
        return IF(EXACT(*map(build_category_key_expression, (x, constants["category"]))), 1, 0)

    @cached_property
    def key(self) -> str:
        return normalize_category(self.category)

    def apply(self, x: Labels) -> Floats:
        return np.asarray((x.keys == self.key)[x.codes], dtype=float)

    @property
    def title(self) -> str:
        return f"{self.source}: {self.category or '(blank)'}"


@dataclass(frozen=True)
class IsExactCategory(IsCategory):
    """The indicator of a category that differs from another only in letter case."""

    method = "1 if category, same case"

    def build_expression(self, x: Expression, constants: Constants) -> Expression:
        return IF(EXACT(NORMALIZE_SPACES(x), NORMALIZE_SPACES(constants["category"])), 1, 0)

    def apply(self, x: Labels) -> Floats:
        category = trim_spaces(self.category)
        return np.array([trim_spaces(text) == category for text in x.texts], dtype=float)[x.codes]


def build_indicators(source: str, categories: Collection[str]) -> list[IsCategory]:
    """Return an indicator for each category, which ignores letter case wherever it can."""
    collisions = find_case_collisions(categories)
    return [
        (IsExactCategory if normalize_category(category) in collisions else IsCategory)(
            source, category
        )
        for category in categories
    ]


@dataclass(frozen=True)
class CategoryEffect(Feature):
    """A target encoding of a high-cardinality column. An unknown category gives 0."""

    categories: tuple[str, ...]
    effects: tuple[float, ...]

    method = "looked up"
    longest: ClassVar = 120  # MATCH takes up to 255 characters, and escaping may double them

    @staticmethod
    def build_index_expression(x: Expression, categories: Expression) -> Expression:
        """Return the one-based index of `x` in `categories`, or an error value if it is absent."""
        return FIND_LABEL(NORMALIZE_SPACES(x), categories)

    def build_expression(self, x: Expression, constants: Constants) -> Expression:
        index = Variable("index", self.build_index_expression(x, constants["categories"]))
        return IF(ISNUMBER(index), INDEX(constants["effects"], index), 0)

    @cached_property
    def by_key(self) -> dict[str, float]:
        pairs = zip(map(normalize_category, self.categories), self.effects, strict=True)
        return {key: effect for key, effect in reversed(list(pairs)) if key}

    def apply(self, x: Values) -> Floats:
        labels = to_labels(x)
        present, codes = np.unique(labels.codes, return_inverse=True)
        return np.array([self.by_key.get(key, 0.0) for key in labels.keys[present]])[codes]

    @property
    def title(self) -> str:
        return f"{self.source}: effect"


@dataclass(frozen=True)
class CodeEffect(CategoryEffect):
    """A target encoding of a numeric column. As in its other features, text counts as blank."""

    method = "looked up as a code"

    def build_expression(self, x: Expression, constants: Constants) -> Expression:
        return IF(ISNUMBER(x), super().build_expression(x, constants), 0)

    @cached_property
    def by_number(self) -> pd.Series[float]:
        """The effects by numeric code, so that `apply` need not format each value."""
        numbers = np.unique([float(key) for key in self.by_key if key.isdecimal()])
        return pd.Series(super().apply(numbers), numbers)

    def apply(self, x: Any) -> Floats:
        effects = self.by_number.reindex(x).to_numpy(float, copy=True)
        unlisted = np.isnan(effects)
        effects[unlisted] = super().apply(x[unlisted])
        return effects


@dataclass(frozen=True)
class CategoryRank(CategoryEffect):
    """An ordinal encoding, whose `effects` ascend with `categories`."""

    method = "ranked"

    @property
    def title(self) -> str:
        return f"{self.source}: rank"
