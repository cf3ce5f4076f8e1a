"""Decisions, for binary targets: the cut-off, its confusion counts, and their cost."""

from typing import NamedTuple

import numpy as np

from episodic.expressions.cell_formulas import Formula, join_formulas
from episodic.formatting import format_count
from episodic.inspection.headline import OUTCOME_TEMPLATE, SAVING_TEMPLATE, describe_decision
from episodic.model.diagnostics import (
    MIN_PREDICTED_FRACTION,
    diagnose_unpredicted_classes,
    report_extreme_cut_off,
)
from episodic.model.fitted import Model
from episodic.model_selection.thresholds import CalibrationCurve, ThresholdCounts
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.charts import Chart, ChartSeries, build_share_axis
from episodic.workbook.grid.page import Page
from episodic.workbook.grid.sheet import FormulaHeader, Sheet
from episodic.workbook.schema import Name
from episodic.workbook.tabs.formulas import format_row_number
from episodic.workbook.tabs.summary.metrics import choose_count_format, format_weighted_heading

_CHART_ROWS = 15
_COUNT, _PERCENT = "#,##0", "0.0%"
_STORED_PERCENT = styles.STORED.with_number_format(_PERCENT)
_SHARE_AXIS = {"min": 0, "max": 1, "num_format": "0%"}


class _ThresholdColumns(NamedTuple):
    cut_offs: Area
    true_positives: Area
    false_positives: Area
    share_flagged: Area
    share_caught: Area
    cost: Area


class DecisionsTab:
    def __init__(self, model: Model) -> None:
        self.model, self.count_format = model, choose_count_format(model)
        self.sentence: FormulaHeader | None = None
        target, evaluation = model.target, model.evaluation
        self.sheet = sheet = Sheet(
            "Decisions",
            "Decisions",
            f"A case is flagged as {target.names[0]} = {target.predicted_names[1]} when its "
            "probability reaches the cut-off.",
            fits_page=True,
        )
        page = Page(sheet, row=4)
        choices = {"Cut-off": model.predictor.cut_off}
        cut_off = sheet.names[Name.CUT_OFF] = page.write_pairs(
            "Your choice", choices, styles.ENTRY.with_number_format(_PERCENT)
        )
        sheet.write_hint(cut_off, "Sets the label on Predict, on Data and in Python.")
        sheet.require_between(cut_off, 0, 1)
        if evaluation.cut_offs is None or evaluation.calibration is None:
            return

        miss_cost, alarm_cost = model.costs
        costs = {"Cost of a missed case": miss_cost, "Cost of a false alarm": alarm_cost}
        self.costs = sheet.names[Name.DECISION_COSTS] = page.write_pairs(
            "The cheapest cut-off", costs, styles.ENTRY
        )
        sheet.add_range_validation(self.costs, 0, 1e15)
        page.row -= 1
        best = page.add_section(None, 1)
        outcome = page.add_section(
            f"What your cut-off does to the {format_count(evaluation.rows, 'row')} tested", 6
        )
        if model.report.weight_column:
            hints = [
                "These counts are weighted: a row of average weight counts as 1,",
                "and a row of twice that weight as 2.",
            ]
            sheet.write_values(outcome[:2, :].shift_by(right=2), hints, styles.HINT)
        auc = evaluation.find_metric(target.names[0], "auc")
        cell = page.write_pairs(
            None, {"AUC": auc.model if auc else None}, styles.STORED.with_number_format("0.000")
        )
        sheet.write_hint(
            cell, "How well the probabilities rank the cases: 0.5 is chance, 1 is perfect."
        )
        page.row -= 1
        self.label = page.write_pairs(
            None, {"Flagged class": target.predicted_names[1]}, styles.STORED
        )
        chart_anchor = sheet.get_area(page.row, 0)
        page.row += _CHART_ROWS
        calibration = self._write_calibration(page, evaluation.calibration)
        sheet.printed_rows = page.row
        columns = self._write_cut_offs(page, evaluation.cut_offs)
        self._write_best(best, columns, evaluation.cut_offs)
        self._write_outcome(outcome, columns, evaluation.cut_offs)
        sheet.charts += [
            (chart_anchor, self._build_gains_chart(columns)),
            (chart_anchor, calibration),
        ]

    def _write_calibration(self, page: Page, calibration: CalibrationCurve) -> Chart:
        heading = "Do the probabilities come true? Rows in groups, from the lowest"
        block = page.add_table(format_weighted_heading(self.model, heading), len(calibration.rows))
        rows = block.write_labels(
            "Rows", calibration.rows, styles.STORED.with_number_format(_COUNT)
        )
        predicted = block.write_constants("Predicted", calibration.predicted, _STORED_PERCENT)
        observed = block.write_constants("Happened", calibration.observed, _STORED_PERCENT)
        self.sheet.names[Name.CALIBRATION] = rows.extend_to(observed)
        series = [
            ChartSeries(observed.header_cell, predicted, observed, "marked"),
            ChartSeries(predicted.header_cell, predicted, predicted, "dashed"),
        ]
        axis = build_share_axis(np.r_[calibration.predicted, calibration.observed])
        title = "Calibration: near the dashes is good"
        return Chart(
            "scatter",
            title,
            series,
            "Predicted probability",
            "Share that happened",
            axis,
            axis,
            offset=(450, 0),
            legend=False,
        )

    def _write_cut_offs(self, page: Page, table: ThresholdCounts) -> _ThresholdColumns:
        block = page.add_table(
            format_weighted_heading(self.model, "Every cut-off"), len(table.cut_offs)
        )
        count = styles.STORED.with_number_format(self.count_format)
        cut_offs = block.write_labels("Cut-off", table.cut_offs, _STORED_PERCENT)
        true_positives = block.write_constants("Caught", table.true_positives, count)
        false_positives = block.write_constants("Wrongly flagged", table.false_positives, count)
        self.sheet.names[Name.CUT_OFF_TABLE] = cut_offs.extend_to(false_positives)
        flagged = table.true_positives + table.false_positives
        missed = t"({true_positives[0, 0]}-{true_positives.row_reference})"
        flagged_count = t"{true_positives.row_reference}+{false_positives.row_reference}"
        share_flagged, share_caught = block.write_formulas(
            ["Share of all rows flagged", "Share of cases caught"],
            [
                t"({flagged_count})/({true_positives[0, 0]}+{false_positives[0, 0]})",
                t"IFERROR({true_positives.row_reference}/{true_positives[0, 0]},0)",
            ],
            [flagged / flagged[0], table.true_positives / (table.true_positives[0] or 1)],
            styles.SHARE,
        ).columns
        formula = (
            t"{missed}*N({self.costs[0, 0]})+{false_positives.row_reference}*N({self.costs[1, 0]})"
        )
        cost = block.write_formula(
            "Cost",
            formula,
            table.compute_costs(*self.model.costs),
            styles.FORMULA.with_number_format(self.count_format),
        )
        position = _format_match_formula(cut_offs, self.sheet.names[Name.CUT_OFF])
        in_use = t"{format_row_number(cut_offs)}={position}"
        self.sheet.add_conditional_format(cut_offs.extend_to(cost), in_use, styles.CORRECT)
        return _ThresholdColumns(
            cut_offs, true_positives, false_positives, share_flagged, share_caught, cost
        )

    def _write_best(self, row: Area, columns: _ThresholdColumns, table: ThresholdCounts) -> None:
        formula = t"INDEX({columns.cut_offs},MATCH(MIN({columns.cost}),{columns.cost},0))"
        best = table.cut_offs[table.compute_costs(*self.model.costs).argmin()]
        cell = self.sheet.write_pair(
            row.top,
            "Best cut-off",
            best,
            styles.RESULT.with_number_format(_PERCENT),
            formula=formula,
        )
        hints = [
            "What it costs you not to flag a case that you should have.",
            "What it costs you to flag one wrongly.",
            "Type it above to use it.",
        ]
        self.sheet.write_hint(self.costs.extend_to(cell), hints)

    def _write_outcome(
        self, rows: Area, columns: _ThresholdColumns, table: ThresholdCounts
    ) -> None:
        sheet, index = self.sheet, table.find_index(self.model.predictor.cut_off)
        position = _format_match_formula(columns.cut_offs, Name.CUT_OFF)
        true_positives, false_positives, cost = (
            t"INDEX({column},{position})"
            for column in (columns.true_positives, columns.false_positives, columns.cost)
        )
        positives, negatives = columns.true_positives[0, 0], columns.false_positives[0, 0]
        outcomes = {
            "Caught": (true_positives, table.true_positives[index]),
            "Missed": (
                t"{positives}-{true_positives}",
                table.true_positives[0] - table.true_positives[index],
            ),
            "Wrongly flagged": (false_positives, table.false_positives[index]),
            "Correctly not flagged": (
                t"{negatives}-{false_positives}",
                table.false_positives[0] - table.false_positives[index],
            ),
            "Cost": (cost, table.compute_costs(*self.model.costs)[index]),
        }
        true_positive, false_negative, false_positive, true_negative, total_cost = (
            sheet.write_pair(
                row.top,
                label,
                value,
                styles.RESULT.with_number_format(self.count_format),
                formula=t'IFERROR({formula},"")',
            )
            for row, (label, (formula, value)) in zip(rows.rows[:-1], outcomes.items(), strict=True)
        )
        rare, common = (report_extreme_cut_off(too_high=high) for high in (True, False))
        formula = (
            t'IF(N({true_positive})+N({false_positive})<{MIN_PREDICTED_FRACTION}*{positives},"{rare}",'
            t'IF(N({false_negative})+N({true_negative})<{MIN_PREDICTED_FRACTION}*{negatives},"{common}",""))'
        )
        value = "".join(map(str, diagnose_unpredicted_classes(self.model)))
        warning = sheet.write_formula(sheet.get_area(2, 0), formula, value, styles.CAUTION)

        miss_cost, alarm_cost = (t"N({cell})" for cell in self.costs.rows)
        baseline_cost = sheet.write_pair(
            rows.bottom - 1,
            "Cost without the model",
            table.compute_baseline_cost(*self.model.costs),
            styles.FORMULA.with_number_format(self.count_format),
            formula=t"MIN({positives}*{miss_cost},{negatives}*{alarm_cost})",
        )
        sheet.write_hint(baseline_cost, "Of flagging every row or none, whichever is cheaper.")
        counts = [t"INT({x}+0.5)" for x in (true_positive, positives, false_positive, negatives)]
        outcome = _fill_template(
            OUTCOME_TEMPLATE,
            t"INT(10000*{Name.CUT_OFF}+0.5)/100",
            *counts[:2],
            self.label,
            *counts[2:],
        )
        saving = _fill_template(SAVING_TEMPLATE, t"INT(100.5-100*{total_cost}/{baseline_cost})")
        has_saving = t"AND({miss_cost}<>{alarm_cost},{total_cost}<{baseline_cost})"
        self.sentence = FormulaHeader(
            t'IFERROR({outcome}&IF({has_saving},{saving},"")&IF({warning}="",""," ")&{warning},"")',
            describe_decision(self.model),
        )

    def _build_gains_chart(self, columns: _ThresholdColumns) -> Chart:
        share_flagged, share_caught = columns.share_flagged, columns.share_caught
        series = [
            ChartSeries(share_caught.header_cell, share_flagged, share_caught),
            ChartSeries(share_flagged.header_cell, share_flagged, share_flagged, "dashed"),
        ]
        title = "Gains: the dashes are a random choice"
        return Chart(
            "scatter",
            title,
            series,
            "Share of all rows flagged",
            "Share of cases caught",
            _SHARE_AXIS,
            _SHARE_AXIS,
            legend=False,
        )


def _fill_template(template: str, *values: Formula) -> Formula:
    """Return the formula for `template.format(*values)`."""
    first, *texts = template.split("{}")
    parts = (t'{value}&"{text}"' for value, text in zip(values, texts, strict=True))
    return join_formulas("&", [t'"{first}"', *parts])


def _format_match_formula(cut_offs: Area, cut_off: Formula) -> Formula:
    return t"MATCH({cut_off}+1E-12,{cut_offs},1)"
