"""The mapping from input columns to the network's features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property

import numpy as np
import pandas as pd

from episodic.arrays import Floats, Mask
from episodic.data.column_names import select_columns
from episodic.data.parsing.ambiguity import could_be_thousands
from episodic.data.parsing.columns import TYPED_PARSE_OPTIONS, ParseOptions, parse_new_cells
from episodic.data.parsing.date_parts import parse_joined_date
from episodic.data.table import Column as Column
from episodic.data.table import (
    Kind,
    Labels,
    Table,
    Values,
    is_missing,
    normalize_category,
    to_labels,
)
from episodic.expressions.functions import ISNUMBER, SUM
from episodic.expressions.nodes import Expression
from episodic.preprocessing.features import CategoryEffect, Feature, IsCategory
from episodic.preprocessing.time_features import TimeFeature


class InputIssue(StrEnum):
    """A problem with an input value that does not prevent a prediction."""

    BLANK = "Blank"
    UNKNOWN = "Unknown"
    OUT_OF_RANGE = "Out of range"


@dataclass(frozen=True)
class Encoder:
    columns: tuple[Column, ...]
    features: tuple[Feature, ...]

    @cached_property
    def kinds(self) -> dict[str, Kind]:
        return {column.name: column.kind for column in self.columns}

    @property
    def sources(self) -> list[str]:
        """The columns of a user's table from which the inputs are parsed."""
        return [
            name for column in self.columns for name in (*column.text_format.parts, column.name)
        ]

    @property
    def series(self) -> tuple[str, ...]:
        """The columns that identify a forecast's series."""
        return max((f.series for f in self.features if isinstance(f, TimeFeature)), default=())

    @cached_property
    def feature_indices(self) -> dict[str, list[int]]:
        """The indices into `features`, by column name."""
        indices: dict[str, list[int]] = {name: [] for name in self.kinds}
        for index, feature in enumerate(self.features):
            indices[feature.source].append(index)
        return indices

    def parse_frame(
        self, frame: pd.DataFrame, options: ParseOptions = TYPED_PARSE_OPTIONS
    ) -> Table:
        """Return the inputs of `frame`, selected by name and parsed in their learned formats."""
        inputs, columns = select_columns(frame, self.kinds), {}
        for column in self.columns:
            if column.kind == Kind.DATE:
                values = parse_joined_date(frame, column, options)
            else:
                values = parse_new_cells(inputs[column.name], column, options)
            if isinstance(values, Labels):
                values = values.align_spellings(self.list_categories(column.name))
            columns[column.name] = values
        return Table(
            columns, self.kinds, {column.name: column.text_format for column in self.columns}
        )

    def find_ambiguous_decimal_columns(
        self, frame: pd.DataFrame, options: ParseOptions
    ) -> list[str]:
        """Return the columns where a reader may have parsed 1.250 as 1.25, and not as 1,250."""
        mark, inputs = options.likely_decimal, select_columns(frame, self.kinds)
        if not mark or options.decimal or options.typed:
            return []
        return [
            column.name
            for column in self.columns
            if column.kind == Kind.NUMBER
            and inputs[column.name].dtype.kind == "f"
            and could_be_thousands(inputs[column.name].to_numpy(), mark, column)
        ]

    @property
    def typical_row(self) -> Table:
        """A table of one row, with each input's typical value."""
        return self._build_row([column.typical for column in self.columns])

    @property
    def example_row(self) -> Table:
        """A table of one made-up row, which differs from the typical one wherever it can."""
        values = []
        for column in self.columns:
            x = column.typical
            if isinstance(x, str):
                x = next((other for other in self.list_categories(column.name) if other != x), x)
            elif not self.find_lookup_feature(column.name):
                step = ((column.highest if x < column.highest else column.lowest) - x) / 4
                is_whole = column.text_format.whole or column.kind == Kind.FLAG
                x += np.copysign(np.ceil(abs(step)), step) if is_whole else float(f"{step:.2g}")
            values.append(x)
        return self._build_row(values)

    def _build_row(self, values: Sequence[float | str]) -> Table:
        return Table(
            {
                name: Labels.from_texts([x]) if isinstance(x, str) else np.array([x], float)
                for name, x in zip(self.kinds, values, strict=True)
            },
            self.kinds,
        )

    def apply(self, table: Table) -> Floats:
        return compute_features(self.features, table)

    def find_lookup_feature(self, name: str) -> CategoryEffect | None:
        """Return the first lookup feature of column `name`, or None."""
        features = (self.features[index] for index in self.feature_indices[name])
        return next((feature for feature in features if isinstance(feature, CategoryEffect)), None)

    def list_categories(self, name: str) -> list[str]:
        """Return the known categories of column `name`, which are none for a quantity."""
        if lookup := self.find_lookup_feature(name):
            return list(lookup.categories)
        features = [self.features[index] for index in self.feature_indices[name]]
        return [feature.category for feature in features if isinstance(feature, IsCategory)]

    def build_known_expression(
        self, name: str, x: Expression, categories: Expression, features: Expression
    ) -> Expression:
        """Return whether `x` is in `categories`. `features` are those of column `name` alone."""
        if self.find_lookup_feature(name):
            return ISNUMBER(CategoryEffect.build_index_expression(x, categories))
        return SUM(features) > 0

    def is_unknown(self, name: str, values: Values) -> Mask:
        """Return the mask of `values`, including blanks, that are no category of column `name`."""
        labels = to_labels(values)
        if lookup := self.find_lookup_feature(name):
            known = set(map(normalize_category, lookup.categories))
            return np.array([key not in known for key in labels.keys], bool)[labels.codes]
        distinct = replace(labels, codes=np.arange(len(labels.texts)))
        matches = [self.features[index].apply(distinct) for index in self.feature_indices[name]]
        return np.asarray(~np.any(matches, axis=0))[labels.codes]

    def encode_as_unknown(self, name: str, table: Table, features: Floats) -> Floats:
        """Return `features` as if the category of column `name` were unknown in every row."""
        features = features.copy()
        for row, feature in zip(features, self.features, strict=True):
            if feature.source == name and isinstance(feature, IsCategory | CategoryEffect):
                row[:] = 0
            elif isinstance(feature, TimeFeature) and name in feature.series:
                row[:] = replace(feature, series=(), categories=()).transform_table(table)
        return features

    def find_issues(self, column: Column, values: Values) -> dict[InputIssue, Mask]:
        is_blank = is_missing(values)
        if isinstance(values, Labels) or self.find_lookup_feature(column.name):
            is_unknown = self.is_unknown(column.name, values)
            return {InputIssue.BLANK: is_blank, InputIssue.UNKNOWN: is_unknown & ~is_blank}
        tolerance = 1e-15 * np.abs(values)  # a cell does not keep the last digit
        is_outside = (values + tolerance < column.lowest) | (values - tolerance > column.highest)
        return {InputIssue.BLANK: is_blank, InputIssue.OUT_OF_RANGE: is_outside}


def compute_features(features: Sequence[Feature], table: Table) -> Floats:
    """Return the values of `features`, with shape (n_features, n_samples)."""
    values = np.empty((len(features), len(table)))
    for row, feature in zip(values, features, strict=True):
        row[:] = feature.transform_table(table)
    return values
