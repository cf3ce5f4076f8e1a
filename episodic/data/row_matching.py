"""Matching of equal rows between two tables, or between a table and a checksum."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from episodic.arrays import Floats, Ints
from episodic.data.table import Labels, Table, Values, concatenate_tables, to_numeric

UNPAIRED = -1
_RELATIVE_TOLERANCE = 1e-13  # a spreadsheet saves 15 digits
_CHECKSUM_MODULUS = 2**24


class Checksum(NamedTuple):
    """An order-independent hash of a table's rows, too short to reveal one."""

    rows: int
    total: int

    @classmethod
    def from_tables(cls, inputs: Table, targets: Table) -> Checksum:
        hashes = np.zeros(len(inputs), dtype=np.uint64)
        for values in (inputs.columns | targets.columns).values():
            hashes = pd.util.hash_array(hashes + _hash_values(values))
        return cls(len(inputs), int(hashes.sum()) % _CHECKSUM_MODULUS)


def _hash_values(values: Values) -> Ints:
    if isinstance(values, Labels):
        return pd.util.hash_array(Labels.from_texts(values.texts).keys)[values.codes]
    return np.nan_to_num(values + 0.0, nan=0.123).astype(np.float32).view(np.uint32)


def compute_row_keys(first: Table, second: Table) -> tuple[Ints, Ints]:
    """Return an integer key for each row of `first` and of `second`. Equal rows share a key."""
    keys = np.zeros(len(first) + len(second), dtype=int)
    for values in concatenate_tables([first, second]).columns.values():
        keys = pd.factorize(keys * len(keys) + _factorize_numbers(to_numeric(values)))[0]
    return keys[: len(first)], keys[len(first) :]


def _factorize_numbers(numbers: Floats) -> Ints:
    """Return level indices, equal for numbers within `_RELATIVE_TOLERANCE` and for NaNs."""
    distinct, indices = np.unique(numbers, return_inverse=True)
    is_close = np.diff(distinct, prepend=np.nan) <= _RELATIVE_TOLERANCE * np.abs(distinct)
    return (np.cumsum(~is_close) - 1)[indices]


def match_keys(first: Ints, second: Ints) -> Ints:
    """Return a distinct index into `first` for each key in `second`, or `UNPAIRED`."""

    def index_occurrences(keys: Ints) -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays([keys, pd.Series(keys).groupby(keys).cumcount()])

    return index_occurrences(first).get_indexer(index_occurrences(second))
