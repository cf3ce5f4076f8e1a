"""A waterfall chart built from stacked bars, which every spreadsheet program supports."""

import numpy as np

from episodic.arrays import Floats
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.block import Block
from episodic.workbook.grid.charts import ChartSeries

# Bars above and below zero stack apart, so a step that crosses zero takes one of each.
_BARS = {
    "Gap": None,
    "Raises": styles.BLUE,
    "Raises, below 0": styles.BLUE,
    "Lowers": styles.ORANGE,
    "Lowers, below 0": styles.ORANGE,
    "Prediction": styles.NAVY,
}


def write_bars(block: Block, labels: Area, totals: Area, values: Floats) -> list[ChartSeries]:
    """Write the bar lengths, and return their series.

    `totals` are cumulative, with `values` as their values. The last repeats the one before it.
    """
    area, steps = block.reserve_columns(list(_BARS)), slice(1, -1)
    before, after = t"N({totals.row_reference})", t"N({totals[1:, :].row_reference})"
    low, high = t"MIN({before},{after})", t"MAX({before},{after})"
    above, below = t"MAX({high},0)-MAX({low},0)", t"MIN({low},0)-MIN({high},0)"
    increase_condition = t"SIGN({after}-{before})=1"
    formulas = [t"MAX({low},0)+MIN({high},0)"]
    formulas += [t"IF({increase_condition},{part},0)" for part in (above, below)]
    formulas += [t"IF({increase_condition},0,{part})" for part in (above, below)]

    values = np.nan_to_num(values)
    lows, highs = np.sort([values[:-2], values[1:-1]], axis=0)
    parts = np.array([highs.clip(0) - lows.clip(0), lows.clip(max=0) - highs.clip(max=0)])
    is_increase = values[1:-1] > values[:-2]
    lengths = [lows.clip(0) + highs.clip(max=0), *(parts * is_increase), *(parts * ~is_increase)]
    for column, formula, column_lengths in zip(area.columns, formulas, lengths, strict=False):
        block.sheet.write_formula(column[steps, :], formula, column_lengths, styles.MUTED)
    for end in (0, -1):
        block.sheet.write_formula(area[end, -1], t"N({totals[end, :]})", values[end], styles.MUTED)
    return [
        ChartSeries(
            column[0, 0].shift_by(down=-1), labels, column, "bars" if colour else "gap", colour
        )
        for column, colour in zip(area.columns, _BARS.values(), strict=True)
    ]
