"""Detection of columns that should not be inputs."""

import re

import numpy as np

from episodic.arrays import Floats
from episodic.data.column_status import ColumnStatus
from episodic.data.parsing.periods import YEARS
from episodic.data.pii import is_provably_personal
from episodic.data.table import Kind, Labels, Table, Values, is_missing, to_numeric

_OWNERS = (
    "account|card|case|cust(omer)?|emp(loyee)?|invoice|order|policy|record|row|serial|ticket|user"
)
_IDENTIFYING_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|no|nr|ssn|phone|mobile|iban)\W*$|^id[\W_]|^unnamed"
    rf"|^(#|account|index|key|number|row)$|({_OWNERS}|phone|id)[\W_]*(id|key|num(ber)?|no|#)$)"
    r"|[a-z]I[dD]$"
)
_MIN_KEY_ROWS = 100  # a shorter run may be ages or temperatures


def find_excluded_columns(table: Table, named: bool) -> dict[str, ColumnStatus]:
    """Return the status of each excluded column. Unless `named`, only constants are excluded."""
    reasons = {}
    for name, values in table.columns.items():
        if is_missing(values).all():
            reasons[name] = ColumnStatus.EMPTY
        elif _is_constant(to_numeric(values)):
            reasons[name] = ColumnStatus.CONSTANT
        elif named and (reason := _classify_identifier(name, values, table.kinds[name])):
            reasons[name] = reason
    if len(reasons) == len(table.columns):  # x = 1…n with nothing beside it is the input
        return {
            name: reason for name, reason in reasons.items() if reason != ColumnStatus.ROW_NUMBER
        }
    return reasons


def is_identifier_name(name: str) -> bool:
    return bool(_IDENTIFYING_NAME.search(name))


def _is_constant(numbers: Floats) -> bool:
    return bool((numbers == numbers[0]).all())


def _classify_identifier(name: str, values: Values, kind: Kind) -> ColumnStatus | None:
    filled = values[~is_missing(values)]
    if is_provably_personal(values, kind):
        return ColumnStatus.PERSONAL
    if isinstance(filled, Labels):
        return _classify_text_identifier(filled)
    if kind != Kind.NUMBER or (filled != np.round(filled)).any():
        return None
    distinct = np.unique(filled)
    if len(distinct) < max(len(filled), 5) or np.gcd.reduce(np.diff(distinct).astype(int)) > 1:
        return None
    count, extent = len(distinct), np.ptp(distinct) + 1
    are_years = int(distinct[0]) in YEARS and int(distinct[-1]) in YEARS
    is_key = is_identifier_name(name) or (count > _MIN_KEY_ROWS and not are_years)
    if count == extent:
        is_certain = count >= 20 or (np.diff(filled) == 1).all() or is_identifier_name(name)
        return ColumnStatus.ROW_NUMBER if is_certain and (is_key or distinct[0] in (0, 1)) else None
    # Measurements this dense would repeat a value (the birthday problem).
    return ColumnStatus.IDENTIFIER if is_key and np.exp(-(count**2) / 2 / extent) < 1e-4 else None


def _classify_text_identifier(labels: Labels) -> ColumnStatus | None:
    row_levels, levels = labels.factorize_levels()
    unique_fraction = (np.bincount(row_levels) == 1).sum() / len(labels)
    mean_word_count = np.mean([len(level.split()) for level in levels[:200]])
    if mean_word_count >= 5 and unique_fraction > 0.3:
        return ColumnStatus.FREE_TEXT
    return ColumnStatus.IDENTIFIER if len(levels) >= 5 and unique_fraction > 0.8 else None
