"""Rows that belong together, such as the visits of one patient."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from episodic.arrays import Ints
from episodic.data.column_status import ColumnStatus
from episodic.data.parsing.columns import TYPED_PARSE_OPTIONS, parse_table
from episodic.data.pii import has_personal_header, has_personal_values
from episodic.data.screening import is_identifier_name
from episodic.data.table import Kind, Labels, Selection, Table, Values, is_missing, to_numeric

_MIN_SUBJECTS = 10
_MIN_GROUPS_IF_INPUT = 21  # fewer groups, such as regions, are a complete set
_MAX_SUBJECT_FRACTION = 0.8  # the ratio of groups to rows
_SAMPLE_SIZE = 1000


@dataclass(frozen=True)
class Groups:
    """Group membership, without the column's values, which may be personal."""

    name: str
    numbers: Ints  # each row's group

    @classmethod
    def from_column(cls, column: pd.Series[Any], rows: Selection) -> Groups:
        return cls(str(column.name), _encode_groups(_parse_group_labels(column)[rows]))

    def __getitem__(self, rows: Selection) -> Groups:
        return replace(self, numbers=pd.factorize(self.numbers[rows])[0])

    @property
    def count(self) -> int:
        return int(self.numbers.max()) + 1

    def match_input_name(self, inputs: Table) -> Groups:
        """Return the groups renamed after an input that defines the same partition, if any."""
        for name, values in inputs.columns.items():
            is_categorical = isinstance(values, Labels) or is_identifier_name(name)
            if is_categorical and np.array_equal(_encode_groups(values), self.numbers):
                return self if self.name in inputs.columns else replace(self, name=name)
        return self


def detect_groups(
    frame: pd.DataFrame, rows: Selection, statuses: Mapping[str, ColumnStatus]
) -> Groups | None:
    """Return groups from the first personal column, or else id column, whose values recur."""

    def is_personal(name: str) -> bool:
        is_text = frame[name].dtype.kind == "O"
        if statuses[name] == ColumnStatus.PERSONAL or has_personal_header(name, is_text):
            return True
        labels = frame[name][:_SAMPLE_SIZE].dropna().unique() if is_text else []
        return len(labels) >= _MIN_SUBJECTS and has_personal_values(list(map(str, labels)))

    for name in [*filter(is_personal, frame.columns), *filter(is_identifier_name, frame.columns)]:
        if frame[name].dtype.kind == "f" and (frame[name] % 1 > 0).any():
            continue
        groups = Groups.from_column(frame[name], rows)
        sizes = np.bincount(groups.numbers)
        min_group_count = (
            _MIN_GROUPS_IF_INPUT
            if statuses[name] == ColumnStatus.INPUT and not is_personal(name)
            else _MIN_SUBJECTS
        )
        is_recurring = (
            sizes > 1
        ).sum() >= min_group_count and groups.count <= _MAX_SUBJECT_FRACTION * sizes.sum()
        if is_recurring and sizes.max() < sizes.sum() / 3:
            return groups
    return None


def _parse_group_labels(column: pd.Series[Any]) -> Values:
    return parse_table(
        column.to_frame("group"), {"group": Kind.CATEGORY}, TYPED_PARSE_OPTIONS
    ).columns["group"]


def _encode_groups(values: Values) -> Ints:
    """Return zero-based group indices by first occurrence. Each blank is a separate group."""
    numbers = pd.factorize(to_numeric(values))[0]
    return pd.factorize(np.where(is_missing(values), -1 - np.arange(len(numbers)), numbers))[0]
