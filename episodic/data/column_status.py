"""The role of each column of a user's table."""

from enum import StrEnum


class ColumnStatus(StrEnum):
    """A workbook stores a member's name, so its value can be reworded freely."""

    TARGET = "target"
    WEIGHT = "weight: how much each row counts"
    INPUT = "input"
    DATE_PART = "input: part of a date"
    IGNORED = "left out as asked"
    EMPTY = "left out: empty"
    CONSTANT = "left out: constant"
    ROW_NUMBER = "left out: row number"
    IDENTIFIER = "left out: identifier"
    PERSONAL = "left out: personal"
    FREE_TEXT = "left out: free text"
    NOT_A_SERIES = "left out: not a series of the totals"
    LEAK = "left out: filled only for one outcome"

    @property
    def is_excluded(self) -> bool:
        used = ColumnStatus.TARGET, ColumnStatus.WEIGHT, ColumnStatus.INPUT, ColumnStatus.DATE_PART
        return self not in used
