"""Evaluation: the metrics measured at fit time, and the live layer selection."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from episodic.expressions.cell_formulas import Formula
from episodic.model.fitted import BASELINES
from episodic.model_selection.evaluation import MetricResult
from episodic.model_selection.held_out import EvaluationProtocol
from episodic.model_selection.layer_selection import (
    TIE_SHARE_OF_MSE,
    TIE_SHARE_OF_VARIANCE,
    compute_tie_threshold,
    find_overfitting_layers,
)
from episodic.model_selection.splits import Role
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.block import Block
from episodic.workbook.grid.page import Page
from episodic.workbook.grid.sheet import Sheet, WatchKind, format_less_equal
from episodic.workbook.schema import Name
from episodic.workbook.tabs.layer.forward_pass import NetworkCells

_PROTOCOL_LABELS = (
    "The naive guess repeats",
    "Backtests",
    "Periods ahead",
    "One period",
    "New groups of",
    "Too few to tell",
    "Rows that dominate the error",
    "Suspected leaks",
)
_RECORD = styles.STORED.with_number_format("[>=1000]#,##0;[>=0.01]0.0000;General")
_TOLERANCE = 1e-10  # as a share of the targets' variance


class EvaluationTab:
    def __init__(self, network: NetworkCells) -> None:
        self.network, self.model, evaluation = network, network.model, network.model.evaluation
        self.mse_style = styles.FORMULA.with_error_format(self.model.layer_mses)
        self.sheet = sheet = Sheet(
            "Evaluation",
            "Evaluation",
            "The figures behind Summary, and the workings of the choice of layer.",
        )
        page = Page(sheet)
        basis = {
            "Measured on": evaluation.basis.value,
            "Rows": evaluation.rows,
            "Output layer": evaluation.layer,
            "Weights' fingerprint": self.model.report.signature,
        }
        sheet.names[Name.EVALUATION_BASIS] = page.write_pairs(
            "When the model was fitted", basis, styles.STORED.with_number_format("0")
        )
        if evaluation.protocol != EvaluationProtocol():
            protocol = dict(zip(_PROTOCOL_LABELS, evaluation.protocol, strict=True))
            sheet.names[Name.EVALUATION_TRIAL] = page.write_pairs(None, protocol, styles.STORED)
        titles = [field.title() for field in MetricResult._fields]
        self._write_records(page, None, Name.EVALUATION, titles, evaluation.metrics)
        self.fitted = self._write_fitted_scores(page)
        self._write_layer_selection(
            page.add_table("The choice of layer, live", len(network.layers)), page
        )
        self.examples = self._write_records(
            page,
            "The rows in Summary's chart",
            Name.EXAMPLE_ROWS,
            ["Row", "Target", "Actual", "Predicted"],
            evaluation.examples,
        )

    def _write_records(
        self, page: Page, heading: str | None, name: Name, titles: list[str], records: Sequence[Any]
    ) -> Area | None:
        if not records:
            return None
        block = page.add_table(heading, len(records))
        first, *others = zip(*records, strict=True)
        area = block.write_labels(titles[0], first, styles.STORED)
        for title, values in zip(titles[1:], others, strict=True):
            area = area.extend_to(block.write_constants(title, values, _RECORD))
        self.sheet.names[name] = area
        return area

    def _write_fitted_scores(self, page: Page) -> Area:
        """Write a row per layer and baseline, with each role's MSE and the standard error."""
        report, layers = self.model.report, self.network.layers
        block = page.add_table("MSE when fitted, on all rows", len(layers) + len(BASELINES))
        block.write_labels("Layer", [*(layer.sheet.name for layer in layers), *BASELINES])
        area = block.reserve_columns(
            [*(f"{role.label.title()} MSE" for role in Role), "Noise in validation MSE"]
        )
        values = np.vstack(
            [np.c_[report.scores], np.c_[report.baseline_mses, np.full(len(BASELINES), np.nan)]]
        )
        self.sheet.names[Name.FITTED_SCORES] = area
        return self.sheet.write_parameters(
            area, values, styles.STORED.with_error_format(self.model.layer_mses)
        )

    def _write_layer_selection(self, block: Block, page: Page) -> None:
        model, sheet, layers = self.model, self.sheet, self.network.layers
        split, variance = model.report.split, model.target.variance
        numbers = sheet.write_values(
            block.reserve_columns(["Layer"], styles.HEADER.left),
            np.arange(len(layers)) + 1,
            styles.LAYER,
        )
        self.mses = {role: self._write_mses(block, role) for role in split.compared_roles}
        selection_mses = self.mses[split.selection_role]
        sheet.watch_cells(
            WatchKind.RESULTS, selection_mses, model.layer_mses, slack=_TOLERANCE * variance
        )

        threshold, mse = (
            compute_tie_threshold(model.layer_mses, variance),
            selection_mses.row_reference,
        )
        margin = t"{TIE_SHARE_OF_VARIANCE:G}*{self.network.inputs.target.variance}"
        threshold_formula = t"MIN({selection_mses})*(1+{TIE_SHARE_OF_MSE:G})+{margin}"
        row = page.add_section(None, 1).top
        threshold_cell = sheet.write_pair(
            row, "Lowest MSE, with ties", threshold, self.mse_style, formula=threshold_formula
        )
        formula = t"IF(ISNUMBER({mse}),IF({format_less_equal(mse, threshold_cell)},1,0),0)"
        self.lowest = block.write_formula(
            "Lowest", formula, 1 * (model.layer_mses <= threshold), styles.FORMULA
        )
        self.overfits = None
        if split.counts[Role.VALIDATION]:
            standard_errors, training = self._write_standard_errors(block), self.mses[Role.TRAINING]
            validation_rose = (
                t"SIGN({mse}-{threshold_cell}-INDEX({standard_errors.span},{Name.BEST_LAYER}))=1"
            )
            training_fell = (
                t"SIGN(INDEX({training.span},{Name.BEST_LAYER})-{training.row_reference})=1"
            )
            is_after_best = t"ROW()-ROW({numbers[0, 0]})>={Name.BEST_LAYER}"
            formula = t"IFERROR(IF(AND({is_after_best},{validation_rose},{training_fell}),1,0),0)"
            values = 1 * find_overfitting_layers(model.scores, variance)
            self.overfits = block.write_formula("Overfits", formula, values, styles.FORMULA)

    def _write_mses(self, block: Block, role: Role) -> Area:
        area, model = block.reserve_columns([f"{role.label.title()} MSE"]), self.model
        for cell, fitted, layer in zip(
            area.rows, self.fitted[:, role].rows, self.network.layers, strict=False
        ):
            if role in model.contents.live_roles:
                layer.write_mse(self.sheet, cell, role, styles.FORMULA)
            else:
                mse = model.scores.mses[layer.number - 1, role]
                self.sheet.write_formula(cell, fitted, mse, self.mse_style)
        return area

    def _write_standard_errors(self, block: Block) -> Area:
        """Write the standard error of each layer's validation MSE."""
        area, model = block.reserve_columns(["Noise in validation MSE"]), self.model
        for index, layer in enumerate(self.network.layers):
            formula: Formula = self.fitted[index, -1]
            if model.contents.rows:
                mse = self.mses[Role.VALIDATION][index, :]
                standard_error = self.network.inputs.format_standard_error(layer.errors, mse)
                formula = t'IFERROR({standard_error},"")'
            value = model.scores.standard_errors[index]
            self.sheet.write_formula(area[index, :], formula, value, self.mse_style)
        return area
