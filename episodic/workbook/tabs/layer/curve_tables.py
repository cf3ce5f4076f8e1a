"""A layer's curves: knots and heights to edit, and the line segments that follow from them."""

from collections.abc import Iterator
from string import ascii_uppercase
from typing import NamedTuple

import numpy as np

from episodic.arrays import Floats
from episodic.data.table import Kind
from episodic.network.curves import SENTINEL, Curves
from episodic.preprocessing.features import Feature, LogScaled, Passthrough, Scaled
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.block import Block
from episodic.workbook.grid.charts import Chart, ChartSeries, build_fitted_axis
from episodic.workbook.grid.sheet import WatchKind
from episodic.workbook.tabs.raw_columns import choose_raw_format


class CurveCells(NamedTuple):
    source: int
    knots: Area
    intercepts: Area
    slopes: Area


def format_curve_titles(curves: Curves, source: str) -> list[str]:
    return [f"Curve {letter} of {source}" for letter in ascii_uppercase[: len(curves.heights)]]


def invert_scaling(feature: Feature, encoded: Floats) -> Floats | None:
    """Return the raw values that `feature` maps to `encoded`, or None if it is no rescaling."""
    if type(feature) is LogScaled:
        return np.exp(encoded * feature.spread + feature.centre) + feature.origin
    if type(feature) is Scaled:
        return encoded * feature.spread + feature.centre
    return encoded if type(feature) is Passthrough else None


def write_raw_knots(block: Block, curves: Curves, source: str, raw: Floats, kind: Kind) -> Chart:
    """Write the knots in input units. Call `write_curves` next: the chart plots its columns."""
    number_format = (
        styles.choose_number_format(raw)
        if kind == Kind.NUMBER
        else choose_raw_format(kind, raw if np.ptp(raw) < 7 else ())
    )
    block.height = len(raw) + 1
    column = block.reserve_columns([source])
    x = block.sheet.write_values(
        column[1:, :], raw, styles.STORED.with_number_format(number_format)
    )
    block.sheet.fit_width(x.left, len(number_format))
    heading = column.header_cell
    series = [
        ChartSeries(heading.shift_by(right=2 + index), x, x.shift_by(right=2 + index))
        for index in range(len(curves.heights))
    ]
    axis = build_fitted_axis(raw)
    if kind != Kind.NUMBER and len(raw) > 1:  # no date is a round number
        axis = {
            "min": raw[0],
            "max": raw[-1],
            "major_unit": np.ptp(raw) / 3,
            "num_format": number_format,
        }
    heights = {"num_format": "General", "num_format_linked": False}
    title = f"How it reshapes {source}"
    return Chart("scatter", title, series, None, "Passed to the neurons", axis, heights)


def write_curves(block: Block, curves: Curves, source: str, name: str) -> Iterator[CurveCells]:
    """Write one input's table of knots, heights, slopes and intercepts, and yield each curve."""
    sheet, muted_style = block.sheet, styles.MUTED.with_number_format("0.000")
    block.height = len(curves.knots) + 1
    knots = block.reserve_columns([f"Knots of {source}"])
    sheet.write_formula(knots[0, :], t"{SENTINEL:G}", SENTINEL, styles.MUTED)
    sheet.watch_cells(WatchKind.RESULTS, knots[0, :], SENTINEL)
    sheet.write_parameters(knots[1:, :], curves.knots, styles.WEIGHT)
    heights = block.reserve_columns(format_curve_titles(curves, source))
    sheet.write_parameters(heights[1:, :], curves.heights.T, styles.WEIGHT)
    sheet.names[name] = knots[1:, :].extend_to(heights)

    for letter, height, intercepts, slopes in zip(
        ascii_uppercase, heights.columns, *curves.segments, strict=False
    ):
        sheet.write_formula(height[0, :], height[1, :], intercepts[0], muted_style)
        slope = block.reserve_columns([f"Slope {letter}"])
        rise, run = (
            t"({column[1:, :].row_reference}-{column.row_reference})" for column in (height, knots)
        )
        # MATCH needs sorted knots, so unsorted ones give a division error.
        sheet.write_formula(slope[:-1, :], t"{rise}/MAX(0,{run})", slopes[:-1], styles.ACTIVATION)
        sheet.write_formula(slope[-1, :], "0", 0, muted_style)
        formula = t"{height.row_reference}-{slope.row_reference}*{knots.row_reference}"
        intercept = block.write_formula(
            f"Intercept {letter}", formula, intercepts, styles.ACTIVATION
        )
        sheet.watch_cells(
            WatchKind.RESULTS, slope.extend_to(intercept), np.c_[slopes, intercepts], slack=1e-9
        )
        yield CurveCells(curves.source, knots, intercept, slope)
