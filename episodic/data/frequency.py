"""Regular time steps, such as hours, weeks or months."""

from dataclasses import dataclass

import numpy as np

from episodic.arrays import Floats, Ints
from episodic.data.parsing.dates import SECONDS_PER_DAY, to_serial_days

YEAR, WEEK, DAY = 365.25, 7.0, 1.0  # in days
MONTH = YEAR / 12
_UNIT_NAMES = {
    DAY / 24: "hour",
    DAY: "day",
    WEEK: "week",
    MONTH: "month",
    3 * MONTH: "quarter",
    YEAR: "year",
}
_SHORTEST_MONTH = 28
_MONDAY_SERIAL = 2
_UNIX_EPOCH_SERIAL = float(to_serial_days("1970-01-01"))  # where NumPy starts to count


@dataclass(frozen=True)
class Frequency:
    """The interval between consecutive periods."""

    length: float  # in days, or in a counter's own units
    months: int = 0  # if the periods follow the calendar; `length` is then their average

    @classmethod
    def from_times(cls, times: Floats, dated: bool, is_sparse: bool = False) -> Frequency:
        """Return the most frequent step between `times`, which are distinct and ascending.

        If they are sparse, return the longest step that divides every gap.
        """
        gaps, select_step = np.diff(times), _compute_divisor if is_sparse else _compute_mode
        gap = gaps.min() if is_sparse else np.median(gaps)
        if dated and gap >= _SHORTEST_MONTH and _is_monthly(times):
            months = int(select_step(np.diff(np.unique(to_month_indices(times)))))
            return cls(months * MONTH, months)
        if dated:
            return cls(max(select_step(np.rint(gaps * SECONDS_PER_DAY)), 1) / SECONDS_PER_DAY)
        return cls(select_step(gaps.round(9)) or float(gaps.max()))

    def get_unit_name(self, dated: bool) -> str:
        return _UNIT_NAMES.get(self.length, "period") if dated else "period"

    def count_steps(self, times: Floats, start: float) -> Ints:
        """Return the rounded number of steps from `start` to each of `times`."""
        if self.months:
            steps = (to_month_indices(times) - to_month_indices(np.array([start]))) / self.months
        else:
            steps = (times - start) / self.length
        return np.floor(steps + 0.5).astype(int)

    def get_period_starts(self, days: Floats) -> Floats:
        """Return the first day of the calendar period of each of `days`. Weeks start on Monday."""
        if self.months:
            return get_month_starts(to_month_indices(days) // self.months * self.months)
        return np.floor(days) - (np.floor(days) - _MONDAY_SERIAL) % self.length

    def generate_next_times(self, times: Floats, count: int, origin: int = -1) -> Floats:
        """Return the `count` periods after `times[origin]`. `times` are distinct and ascending."""
        if self.months:
            months = to_month_indices(times)
            future_months = months[origin] + self.months * np.arange(1, count + 1)
            # Month ends stay month ends, because a day that a month lacks becomes its last.
            days = times - get_month_starts(months)
            day = 30 if (times >= get_month_starts(months + 1) - 1).all() else days[-12:].max()
            return np.minimum(
                get_month_starts(future_months) + day, get_month_starts(future_months + 1) - 1
            )
        return times[origin] + self.length * np.arange(1, count + 1)


FREQUENCIES = {
    "day": Frequency(DAY),
    "week": Frequency(WEEK),
    "month": Frequency(MONTH, 1),
    "quarter": Frequency(3 * MONTH, 3),
    "year": Frequency(YEAR, 12),
}


def to_month_indices(days: Floats) -> Ints:
    """Return the months since January 1970 of the serial `days`."""
    dates = (np.floor(days) - _UNIX_EPOCH_SERIAL).astype("datetime64[D]")
    return dates.astype("datetime64[M]").astype(int)


def get_day_offsets(days: Floats) -> Floats:
    return np.floor(days) - get_month_starts(to_month_indices(days))


def get_month_starts(months: Ints) -> Floats:
    return to_serial_days(months.astype("datetime64[M]"))


def _is_monthly(times: Floats) -> bool:
    """Return False for four-week periods, which are as long as February."""
    return bool((np.diff(times) == _SHORTEST_MONTH).mean() < 0.8)


def _compute_divisor(values: Floats) -> float:
    return float(np.gcd.reduce(np.rint(values * 1000).astype(int)) / 1000)


def _compute_mode(values: Floats) -> float:
    distinct, counts = np.unique(values, return_counts=True)
    return float(distinct[counts.argmax()])
