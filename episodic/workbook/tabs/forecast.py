"""Forecast: one series' history, and its future periods' predictions from Predict."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from episodic.arrays import Floats, Ints
from episodic.data.table import Kind, to_numeric
from episodic.expressions.cell_formulas import Formula, join_formulas
from episodic.expressions.functions import IF, INDEX
from episodic.expressions.nodes import Expression, Literal
from episodic.forecasting.horizon import (
    ForecastPanel,
    build_case_key_expression,
    build_case_keys,
    format_case_key,
)
from episodic.formatting import format_list
from episodic.preprocessing.features import CategoryEffect
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.block import Block
from episodic.workbook.grid.charts import ChartSeries, build_plain_axis
from episodic.workbook.grid.forecast_chart import ForecastChart, build_time_axis
from episodic.workbook.grid.sheet import Sheet
from episodic.workbook.schema import Name
from episodic.workbook.tabs.dropdown import choose_shared_style, write_dropdown
from episodic.workbook.tabs.forecast_totals import Computed, narrow_bounds, sum_column, sum_series
from episodic.workbook.tabs.formulas import format_row_number
from episodic.workbook.tabs.predict.tab import PredictTab
from episodic.workbook.tabs.raw_columns import choose_raw_format

_CHOICE_ROW, _HEADER_ROW, _CALCULATION_COLUMN = 3, 5, 19
_ROWS_SEARCHED_BELOW = 1000
_ALL_SERIES, _ALL_PERIODS, _LAST_YEAR = "All series", "All periods", "Last year"
_FACTOR_TITLES = ("Factor over periods", "Factor over series", "Factor over both")
_INCOMPLETE = "A sum of all series needs exactly one row on Predict for each series and period."


class _Column(NamedTuple):
    area: Area
    values: Floats

    @property
    def cell(self) -> Computed:
        return Computed(self.area.row_reference, self.values)


def _extend_range(column: Area) -> Area:
    """Extend a column of Predict to its header and below, to survive deleted and added rows."""
    return replace(column.shift_by(down=-1), height=column.height + _ROWS_SEARCHED_BELOW)


class ForecastTab:
    def __init__(self, predict: PredictTab, panel: ForecastPanel) -> None:
        self.predict, self.panel, model = predict, panel, predict.network.model
        self.sheet = sheet = Sheet(
            "Forecast",
            f"Forecast of {format_list(model.target.names)}",
            "The past is blue and the forecast orange, with its interval shaded. The numbers come "
            "from Predict, and follow any change there.",
            fits_page=True,
        )
        kind, times = model.encoder.kinds[panel.time], np.r_[panel.past_times, panel.future_times]
        self.time_style = styles.FORMULA.with_number_format(choose_raw_format(kind, times))
        self.style = choose_shared_style(predict.network.inputs.target.styles)
        self.target_count, self.has_sum = len(model.target.names), len(panel.names) > 1
        self.times = sheet.get_area(_HEADER_ROW + 1, 0, len(panel.future_times))
        outputs = predict.row.outputs
        first_outputs = [outputs[0], *outputs[self.target_count :][:2]]
        titles: list[Any] = ["Forecast", "Low", "High"]
        if self.target_count == 1:  # its bounds' titles state the level
            titles[1:] = [output.title for output in first_outputs[1:]]
        self.headings = [
            (title, replace(output.style, num_format=self.style.num_format))
            for title, output in zip(titles, first_outputs, strict=False)
        ]

        calculations = Block(sheet, _HEADER_ROW, _CALCULATION_COLUMN, 1)
        self._write_series_selector(calculations)
        self._write_target(calculations)
        factors = self._write_factors(calculations)
        calculations.height = len(panel.future_times)
        selected = self._write_selected_series(calculations)
        summed = self._write_sum_of_series(calculations) if self.has_sum else []
        last_year = self._write_last_year(calculations)
        table, left = self._write_table(selected, summed, factors[1], last_year)
        totals = self._write_totals(calculations, left, selected, summed, factors, last_year)
        past = self._write_history(calculations) if len(panel.past_times) else []
        chart = self._write_chart(calculations, table, [x.values for x in selected], past)
        sheet.charts.append((sheet.get_area(totals.bottom + 1, left), chart))
        calculations.collapse_columns(_CALCULATION_COLUMN)

    def _write_series_selector(self, block: Block) -> None:
        sheet, panel = self.sheet, self.panel
        sheet.names[Name.FORECAST_COLUMNS] = block.write_labels(
            "Columns", json.dumps([panel.time, *panel.series], ensure_ascii=False), styles.MUTED
        )
        self.name: Expression = Literal("")
        self.position: Expression = Literal(1)
        if panel.series:
            choices = [*panel.names, *[_ALL_SERIES] * self.has_sum]
            block.height = len(choices)
            names = block.write_labels("Series", choices)
            sheet.names[Name.FORECAST_NAMES] = names[: len(panel.names), :]
            label = sheet.write_cell(_CHOICE_ROW, 0, ", ".join(panel.series), styles.LABEL)
            cell = sheet.names[Name.FORECAST_SERIES] = label.shift_by(right=1)
            sheet.fit_width(cell.left, max(map(len, choices)))
            self.position = write_dropdown(cell, block, names, choices, 0)
            self.name = INDEX(names.span, self.position)
        self.is_sum = self.position > len(panel.names)

    def _write_target(self, block: Block) -> None:
        """Write the target dropdown, if there are several targets."""
        sheet, names = self.sheet, self.predict.network.model.target.names
        self.target: Expression = Literal(1)
        self.grid_column = self.position  # in the result of `_write_grid`
        if len(names) > 1:
            block.height = len(names)
            cell = sheet.write_cell(_CHOICE_ROW - 1, 0, "Target", styles.LABEL).shift_by(right=1)
            sheet.fit_width(cell.left, max(map(len, names)))
            self.target = write_dropdown(cell, block, block.write_labels("Target", names), names, 0)
            self.grid_column += (self.target - 1) * len(self.panel.names)
        self.sum_column = len(names) * len(self.panel.names) + self.target
        if self.has_sum:
            self.grid_column = IF(self.is_sum, self.sum_column, self.grid_column)

    def _write_factors(self, block: Block) -> list[Computed]:
        """Write each target's interval factors, and return those of the selected target."""
        block.height, factors = self.target_count, self.panel.total_factors
        factors = np.ones((block.height, len(_FACTOR_TITLES))) if factors is None else factors
        area = self.sheet.write_values(
            block.reserve_columns(_FACTOR_TITLES), factors, styles.STORED
        )
        self.sheet.names[Name.FORECAST_FACTORS] = area
        return [
            Computed(INDEX(area.span, self.target, index + 1), factors[:1, index])
            for index in range(area.width)
        ]

    def _write_predict_columns(
        self, block: Block, format_lookup: Callable[[Area], Formula], condition: Formula, rows: Ints
    ) -> list[_Column]:
        """Write the selected target's forecast and bounds, which are empty unless `condition`.

        `rows` has the indices on Predict that each period adds up, with -1 for an absent row.
        """
        outputs, columns = self.predict.row.outputs, []
        bounds = outputs[self.target_count :]
        for sources in filter(None, [outputs[: self.target_count], bounds[::2], bounds[1::2]]):
            lookups = join_formulas(",", (format_lookup(_extend_range(x.cells)) for x in sources))
            lookup = t"CHOOSE({self.target},{lookups})" if len(sources) > 1 else lookups
            values = np.where(rows < 0, np.nan, sources[0].values[rows]).astype(float).sum(axis=1)
            formula = t'IF({condition},IFERROR({lookup},""),"")'
            area = block.write_formula("From Predict", formula, values, styles.MUTED)
            columns.append(_Column(area, values))
        return columns

    def _write_selected_series(self, block: Block) -> list[_Column]:
        panel, predict = self.panel, self.predict
        assert predict.row.keys
        keys = np.where(
            predict.parsed.ready.mask, build_case_keys(predict.table, panel.time, panel.series), ""
        )
        first_rows = {key: row for row, key in reversed(list(enumerate(keys)))}
        rows = np.array(
            [first_rows.get(format_case_key(panel.names[0], x), -1) for x in panel.future_times]
        )
        key = build_case_key_expression(self.name, self.times.row_reference)
        match = CategoryEffect.build_index_expression(key, _extend_range(predict.row.keys[:, 0]))
        row = block.write_formula(
            "Row on Predict",
            t'IFERROR({match},"")',
            np.where(rows < 0, np.nan, rows + 2),
            styles.MUTED,
        ).row_reference
        return self._write_predict_columns(
            block, lambda source: INDEX(source, row), t"ISNUMBER({row})", rows[:, None]
        )

    def _write_sum_of_series(self, block: Block) -> list[_Column]:
        """Write each period's sums, which are empty unless Predict has a row for each series."""
        panel, predict, series_count = self.panel, self.predict, len(self.panel.names)
        assert predict.row.keys
        times = np.where(
            predict.parsed.ready.mask, to_numeric(predict.table.columns[panel.time]), np.nan
        )
        matches = [np.flatnonzero(times == time) for time in panel.future_times]
        criterion = t"{_extend_range(predict.row.keys[:, 1])},{self.times.row_reference}"
        count = block.write_formula(
            "Rows on Predict", t"COUNTIF({criterion})", list(map(len, matches)), styles.MUTED
        )
        rows = np.array([x if len(x) == series_count else [-1] * series_count for x in matches])
        is_complete = t"COUNTIF({count.span},{series_count})={count.height}"
        self.sheet.write_formula(
            self.sheet.get_area(_CHOICE_ROW, 2),
            t'IF({is_complete},"","{_INCOMPLETE}")',
            "" if (rows >= 0).all() else _INCOMPLETE,
            styles.HINT,
        )
        return self._write_predict_columns(
            block,
            lambda source: t"SUMIF({criterion},{source})",
            t"{count.row_reference}={series_count}",
            rows,
        )

    def _write_grid(self, block: Block, values: Floats) -> tuple[Area, Floats]:
        """Write `values` by target and series, and then each target's sum. Return all of them."""
        headings = self.panel.names * self.target_count + (_ALL_SERIES,) * self.target_count
        values = np.hstack([values, sum_series(values, len(self.panel.names))])
        return self.sheet.write_values(
            block.reserve_columns(headings), values, styles.STORED
        ), values

    def _write_last_year(self, block: Block) -> list[_Column]:
        """Write last year's values, and return those of the selection and of all series."""
        if self.panel.last_year is None:
            return []
        grid, values = self._write_grid(block, self.panel.last_year)
        self.sheet.names[Name.FORECAST_LAST_YEAR] = grid[:, : -self.target_count]
        columns = []
        for column, index in ((self.grid_column, 0), (self.sum_column, -self.target_count)):
            value = t"INDEX({grid.row_span},1,{column})"
            formula = t'IF(ISNUMBER({value}),{value},"")'
            area = block.write_formula(_LAST_YEAR, formula, values[:, index], styles.MUTED)
            columns.append(_Column(area, values[:, index]))
        return columns

    def _write_table(
        self,
        selected: list[_Column],
        summed: list[_Column],
        factor: Computed,
        last_year: list[_Column],
    ) -> tuple[Area, int]:
        """Write the visible table. Return it without last year, and the next free column."""
        block = Block(self.sheet, _HEADER_ROW, 0, self.times.height)
        block.write_labels(self.panel.time, self.panel.future_times, self.time_style)
        self.sheet.fit_width(0, len(self.time_style.num_format or ""))
        sums = narrow_bounds([column.cell for column in summed], factor) if summed else []
        for index, ((title, style), column) in enumerate(zip(self.headings, selected, strict=True)):
            formula = column.cell.formula
            if sums:
                formula = t"IF({self.is_sum},{sums[index].formula},{formula})"
            last = block.write_formula(title, formula, column.values, style)
        table = self.sheet.names[Name.FORECAST_TABLE] = self.times.extend_to(last)
        if last_year:
            block.write_formula(_LAST_YEAR, *last_year[0].cell, self.style)
        block.skip_column()
        return table, block.left

    def _write_totals(
        self,
        calculations: Block,
        left: int,
        selected: list[_Column],
        summed: list[_Column],
        factors: list[Computed],
        last_year: list[_Column],
    ) -> Area:
        """Write the totals over all future periods: of all series, and of the selected one."""
        sheet, panel = self.sheet, self.panel
        rows = [(selected, factors[0], last_year[:1])]
        if summed:
            rows.insert(0, (summed, factors[2], last_year[1:]))
        block = Block(sheet, _HEADER_ROW, left, len(rows))
        labels = block.reserve_columns(["Total"], styles.HEADER.left)
        sheet.fit_width(left, max(map(len, [*panel.names, _ALL_PERIODS])))
        sheet.write_values(labels[0, :], _ALL_SERIES if summed else _ALL_PERIODS, styles.LABEL)
        if summed:
            label = t'IF({self.is_sum},"",{self.name})'
            sheet.write_formula(labels[1, :], label, panel.names[0], styles.LABEL)

        headings = list(self.headings)
        if last_year:
            headings += [(_LAST_YEAR, self.style), ("Change", styles.SHARE.signed)]
        area = block.reserve_columns([title for title, _ in headings])
        calculations.height = 1
        for row, (columns, factor, earlier) in zip(area.rows, rows, strict=True):
            sums = []
            for column in columns:
                formula, values = sum_column(*column)
                sums.append(
                    Computed(
                        calculations.write_formula("Sum", formula, values, styles.MUTED), values
                    )
                )
            cells = narrow_bounds(sums, factor)
            for column in earlier:
                total, before = row[:, 0], row[:, -2]
                formula, values = sum_column(*column)
                is_valid = t"AND(ISNUMBER({total}),N({before})>0)"
                changes = sums[0].values / np.where(values > 0, values, np.nan) - 1
                cells += [
                    Computed(t'IF(ISNUMBER({total}),{formula},"")', values + 0 * sums[0].values),
                    Computed(t'IF({is_valid},{total}/{before}-1,"")', changes),
                ]
            for cell, computed, (_, style) in zip(row.columns, cells, headings, strict=True):
                sheet.write_formula(cell, *computed, style)
                sheet.fit_width(cell.left, len(f"{computed.values[0]:,.2f}"))
        sheet.names[Name.FORECAST_TOTALS] = area
        return area

    def _write_history(self, block: Block) -> list[Computed]:
        """Write every series' history, and return the selected series' times and values.

        A chart draws an empty text as 0, so a period without a value repeats another point.
        """
        panel, sheet = self.panel, self.sheet
        block.height = len(panel.past_times)
        times = block.write_constants(panel.time, panel.past_times, self.time_style)
        grid, _ = self._write_grid(block, panel.values)
        sheet.names[Name.FORECAST_HISTORY] = times.extend_to(grid[:, : -self.target_count])
        known = ~np.isnan(panel.values[:, 0])
        value = t"INDEX({grid.row_span},1,{self.grid_column})"
        filled = block.write_formula(
            "Filled", t"IF(ISNUMBER({value}),1,0)", 1 * known, styles.MUTED
        )
        point = block.reserve_columns(["Point"])
        row_number = format_row_number(point)
        first = t"IFERROR(MATCH(1,{filled.span},0),{block.height})"
        point_indices = np.maximum.accumulate(np.where(known, np.arange(len(known)), 0))
        point_indices = np.maximum(point_indices, known.argmax() if known.any() else len(known) - 1)
        previous = point.header_cell.row_reference
        formula = t"IF({filled.row_reference}=1,{row_number},MAX({first},N({previous})))"
        sheet.write_formula(point, formula, point_indices + 1, styles.MUTED)
        return [
            Computed(t"INDEX({times.span},{point.row_reference})", panel.past_times[point_indices]),
            Computed(
                t"N(INDEX({grid.span},{point.row_reference},{self.grid_column}))",
                np.nan_to_num(panel.values[point_indices, 0]),
            ),
        ]

    def _write_chart(
        self, block: Block, table: Area, values: list[Floats], past: list[Computed]
    ) -> ForecastChart:
        """Write the chart's points. The forecast and its band start at the last observed point."""
        panel, sheet, count = self.panel, self.sheet, len(self.panel.past_times)
        block.height = count + table.height
        points = block.reserve_columns([panel.time, "Past", "Forecast", "Low", "Interval"])
        times, before, line, low, band = points.columns
        time, forecast, *bounds = (column.row_reference for column in table.columns)
        sheet.write_formula(times[count:, :], time, panel.future_times, self.time_style)
        start = 0.0
        if past:
            sheet.write_formula(times[:count, :], *past[0], self.time_style)
            sheet.write_formula(before[:count, :], *past[1], self.style)
            start = past[1][1][-1]
            sheet.write_formula(low[:count, :], before.row_reference, past[1][1], self.style)
            sheet.write_formula(line[count - 1, :], before[count - 1, :], start, self.style)

        # A period that is missing from Predict repeats the previous forecast.
        filled_forecast = pd.Series(values[0]).ffill().fillna(start).to_numpy()
        line_ahead = line[count:, :]
        formula = t"IF(ISNUMBER({forecast}),{forecast},N({line_ahead.header_cell.row_reference}))"
        sheet.write_formula(line_ahead, formula, filled_forecast, self.style)
        if bounds:
            lows, heights = (
                np.where(np.isnan(values[1]), filled_forecast, values[1]),
                values[2] - values[1],
            )
            formula = t"IF(ISNUMBER({bounds[0]}),{bounds[0]},{line_ahead.row_reference})"
            sheet.write_formula(low[count:, :], formula, lows, self.style)
            formula = t"N({bounds[1]})-N({bounds[0]})"
            sheet.write_formula(band[count:, :], formula, np.nan_to_num(heights), self.style)

        def build_series(column: Area, colour: str | None = None) -> ChartSeries:
            return ChartSeries(column.header_cell, times, column, "line", colour)

        model = self.predict.network.model
        return ForecastChart(
            "line",
            "Past and forecast" if self.target_count > 1 else model.target.names[0],
            [build_series(before, styles.BLUE), build_series(line, styles.ORANGE)],
            x_axis=build_time_axis(
                np.r_[panel.past_times, panel.future_times],
                model.encoder.kinds[panel.time] == Kind.DATE,
            ),
            y_axis=build_plain_axis(np.r_[panel.values.ravel(), values[0]]),
            size=(760, 400),
            band=(build_series(low), build_series(band)) if bounds else (),
        )
