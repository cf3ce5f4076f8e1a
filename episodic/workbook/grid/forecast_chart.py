"""A time series chart with a shaded interval band."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from episodic.arrays import Floats
from episodic.data.frequency import YEAR
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.charts import Chart, ChartSeries

_MAX_TICKS = 9
_TICKS = {  # unit: (length in days, allowed multiples, number format)
    "days": (1, (1, 2, 7, 14), "d mmm"),
    "months": (YEAR / 12, (1, 2, 3, 6), "mmm yyyy"),
    "years": (YEAR, (1, 2, 5, 10, 20, 50, 2000), "yyyy"),
}


@dataclass(frozen=True)
class ForecastChart(Chart):
    band: tuple[ChartSeries, ...] = ()  # its lower edge and its height

    @property
    def areas(self) -> list[Area]:
        return super().areas + [area for series in self.band for area in series.areas]

    def build_chart(self, book: Any) -> Any:
        chart = super().build_chart(book)
        if self.band:
            band_chart = book.add_chart({"type": "area", "subtype": "stacked"})
            fills = {"none": True}, {"color": self.series[-1].colour, "transparency": 75}
            for series, fill in zip(self.band, fills, strict=True):
                band_chart.add_series(
                    series.range_options | {"fill": fill, "border": {"none": True}}
                )
            chart.combine(band_chart)
        chart.set_legend({"none": True})
        return chart


def build_time_axis(times: Floats, dated: bool) -> dict[str, Any]:
    """Return a date axis if `times` fall on distinct days, else a text axis, to show hours."""
    if dated and len(np.unique(np.floor(times))) == len(times):
        for unit, (days, counts, number_format) in _TICKS.items():
            for count in counts:
                if np.ptp(times) <= _MAX_TICKS * count * days:
                    ticks = {"major_unit": count, "major_unit_type": unit}
                    return _build_format_options(number_format) | ticks | {"date_axis": True}
    label_interval = 1 + len(times) // _MAX_TICKS
    ticks = {"interval_unit": label_interval, "major_tick_mark": "none"}
    return (
        _build_format_options("d mmm hh:mm" if dated else "General") | ticks | {"text_axis": True}
    )


def _build_format_options(number_format: str) -> dict[str, Any]:
    return {"num_format": number_format, "num_format_linked": False, "position_axis": "on_tick"}
