"""The user's choices about the periods of a time series."""

from dataclasses import dataclass

from episodic.data.frequency import FREQUENCIES
from episodic.errors import require_choice


@dataclass(frozen=True)
class PeriodOptions:
    horizon: int = 0
    resample: str | None = None
    missing_periods: str | None = None

    def __post_init__(self) -> None:
        require_choice("resample", self.resample or "day", FREQUENCIES)
        require_choice("missing_periods", self.missing_periods or "zero", ("zero", "unknown"))

    @property
    def is_sparse(self) -> bool:
        """Whether the table is known to be a series, which may then lack most of its periods."""
        return bool(self.horizon or self.defines_missing_periods)

    @property
    def defines_missing_periods(self) -> bool:
        return bool(self.resample or self.missing_periods)


DEFAULT_PERIOD_OPTIONS = PeriodOptions()
