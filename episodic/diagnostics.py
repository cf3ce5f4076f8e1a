"""Messages for the user that are not errors."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from episodic.errors import OptionHint


class Severity(IntEnum):
    INFO = 0  # what was done
    NOTICE = 1  # data that was skipped, changed or is thin
    WARNING = 2  # what the user should check


@dataclass(frozen=True)
class Diagnostic:
    code: str  # such as "rows_skipped"
    message: str
    severity: Severity = Severity.INFO
    values: Mapping[str, Any] = field(default_factory=dict)  # the facts that programs read
    hints: tuple[OptionHint, ...] = ()

    def __str__(self) -> str:
        return self.message
