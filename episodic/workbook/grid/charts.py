"""Native charts with a uniform style."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from episodic.arrays import Floats
from episodic.data.rounding import list_round_numbers
from episodic.formatting import escape_control_characters, truncate_text
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.styles import BORDER_GREY, GREY, NAVY, SERIES_COLOURS


class ChartSeries(NamedTuple):
    name: Area  # a cell, so that a user's text is never read as a formula
    x: Area
    y: Area
    style: Literal["line", "marked", "dots", "dashed", "bars", "gap"] = "line"
    colour: str | None = None  # None cycles through SERIES_COLOURS

    @property
    def areas(self) -> list[Area]:
        return [self.name, self.x, self.y]

    @property
    def range_options(self) -> dict[str, Any]:
        return {"name": f"={self.name}", "categories": f"={self.x}", "values": f"={self.y}"}


@dataclass(frozen=True)
class Chart:
    kind: Literal["line", "scatter", "column", "bar"]
    title: str
    series: list[ChartSeries]
    x_title: str | Area | None = None
    y_title: str | Area | None = None
    x_axis: dict[str, Any] = field(default_factory=dict)
    y_axis: dict[str, Any] = field(default_factory=dict)
    size: tuple[int, int] = (440, 280)
    offset: tuple[int, int] = (0, 0)
    legend: bool = True
    stacked: bool = False

    @property
    def caption(self) -> str:
        return truncate_text(escape_control_characters(self.title), 50)

    @property
    def areas(self) -> list[Area]:
        """The ranges that the chart refers to."""
        titles = [title for title in (self.x_title, self.y_title) if isinstance(title, Area)]
        return titles + [area for series in self.series for area in series.areas]

    def build_chart(self, book: Any) -> Any:
        chart = book.add_chart(
            {"type": self.kind} | ({"subtype": "stacked"} if self.stacked else {})
        )
        chart.show_hidden_data()
        for index, series in enumerate(self.series):
            colour = series.colour or SERIES_COLOURS[index % len(SERIES_COLOURS)]
            chart.add_series(series.range_options | _get_series_options(series.style, colour))
        font = {"size": 11, "bold": True, "color": NAVY}
        # The zero-width space stops XlsxWriter from parsing a title such as Wow!Q1 as a formula.
        chart.set_title({"name": self.caption.replace("!", "!\u200b"), "name_font": font})
        chart.set_x_axis(
            _build_axis_options(self.x_title, gridlines=self.kind == "bar") | self.x_axis
        )
        chart.set_y_axis(
            _build_axis_options(self.y_title, gridlines=self.kind != "bar") | self.y_axis
        )
        has_legend = self.legend and len(self.series) > 1
        chart.set_legend(
            {"position": "bottom", "font": {"size": 9}} if has_legend else {"none": True}
        )
        chart.set_chartarea({"border": {"color": BORDER_GREY}})
        chart.set_size({"width": self.size[0], "height": self.size[1]})
        return chart


def build_plain_axis(values: Floats) -> dict[str, Any]:
    """Return axis options whose tick labels have no trailing decimals."""
    size = np.abs(np.nan_to_num(values)).max()
    number_format = '#,##0.0,,,"bn"' if size >= 2e9 else "#,##0"
    is_large = 1000 <= size < 1e15
    return {"num_format": number_format if is_large else "General", "num_format_linked": False}


def build_share_axis(values: Floats) -> dict[str, Any]:
    """Return axis options for shares. An automatic maximum could be 120%."""
    if np.nan_to_num(values).max() > 0.5:
        return {"min": 0, "max": 1, "num_format": "0%"}
    return {"min": 0, "num_format": '[>1]"";0%'}  # live values may rise


def build_fitted_axis(values: Floats) -> dict[str, Any]:
    """Return axis options with bounds that cover `values`, and few enough ticks to label."""
    if not np.ptp(values):
        return build_plain_axis(values)
    step = float(list_round_numbers(np.ptp(values) / 20, np.ptp(values) / 2)[-1])
    bounds = {
        "min": step * np.floor(values.min() / step),
        "max": step * np.ceil(values.max() / step),
    }
    return build_plain_axis(values) | bounds | {"major_unit": step}


def _get_series_options(style: str, colour: str) -> dict[str, Any]:
    fill = {"color": colour}
    marker = {"type": "circle", "size": 5, "fill": fill, "border": fill}
    options_by_style: dict[str, dict[str, Any]] = {
        "line": {"line": {"color": colour, "width": 2}, "marker": {"type": "none"}},
        "marked": {"line": {"color": colour, "width": 2}, "marker": marker},
        "dots": {"line": {"none": True}, "marker": marker | {"size": 4}},
        "dashed": {
            "line": {"color": GREY, "width": 1, "dash_type": "dash"},
            "marker": {"type": "none"},
        },
        "bars": {"fill": fill, "gap": 60},
        "gap": {"fill": {"none": True}, "gap": 60},
    }
    return options_by_style[style]


def _build_axis_options(title: str | Area | None, gridlines: bool) -> dict[str, Any]:
    return {
        "name": f"={title}" if isinstance(title, Area) else title,
        "name_font": {"size": 9, "bold": False, "color": GREY},
        "num_font": {"size": 9, "color": GREY},
        "line": {"color": BORDER_GREY},
        "label_position": "low",
        "major_gridlines": {"visible": gridlines, "line": {"color": "#E8EAEE"}},
    }
