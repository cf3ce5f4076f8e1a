"""Gradient descent in formulas: each row reads the weights in the row above and corrects them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from episodic.arrays import Floats, Mask
from episodic.expressions.cell_formulas import Formula, join_formulas
from episodic.expressions.nodes import Expression, build_operation
from episodic.model_selection.splits import Role
from episodic.network.activations import ACTIVATIONS, build_neuron_expression, build_weighted_sum
from episodic.training.classic import MAX_SETTING
from episodic.training.descent import DIVERGENCE_FRACTION
from episodic.training.trace import DescentTrace
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.block import Block
from episodic.workbook.grid.charts import ChartSeries
from episodic.workbook.grid.sheet import format_less_equal
from episodic.workbook.schema import Name
from episodic.workbook.tabs.learning.training_log import (
    Control,
    ControlCells,
    LogCells,
    MseFactor,
    TrainingLog,
    add_scientific_format,
    compute_mse_factors,
    describe_units,
)


@dataclass
class DescentLog(TrainingLog):
    trace: DescentTrace

    def list_controls(self) -> tuple[Control, Control]:
        trainer, max_epochs = self.trace.trainer, self.trace.epochs_laid_out
        rate_hint, epochs_hint = (
            "How large each correction is.",
            f"Passes through the rows, up to {max_epochs:,}.",
        )
        return (
            Control(Name.LEARNING_RATE, "Learning rate", trainer.rate, rate_hint, 0, MAX_SETTING),
            Control(Name.EPOCHS, "Epochs", trainer.epochs, epochs_hint, 0, max_epochs, "integer"),
        )

    def describe_design(self) -> dict[str, str]:
        return {"Trainer": self.trace.trainer.name}

    def describe_schedule(self) -> dict[str, float]:
        return {
            "Epochs laid out": self.trace.epochs_laid_out,
            "Rows in an epoch": self.trace.rows,
            "Runaway error": self.trace.limit,
        }

    def describe_method(self) -> str:
        trainer = self.trace.trainer
        estimate = "probability" if self.trace.link.is_probabilistic else "output"
        slope = ""
        if trainer.uses_slope and trainer.output_activation != "identity":
            slope = " × slope (how fast the output follows its sum)"
        text = (
            f"The weights are corrected after each row. Error = {estimate} − target. Correction = "
            f"learning rate × error{slope}. New weight = old weight − correction × input."
        )
        if trainer.neurons:
            text += " Each hidden neuron takes a share of the correction."
        return text

    def describe_comparison(self, role: str) -> str:
        return (
            f"{describe_units(self.inputs.target)} They can differ, because an epoch's errors are "
            "made while the weights still change from row to row. The pink MSE is of the frozen "
            f"weights, on the {role} rows."
        )

    def write_log(self, top: int, controls: ControlCells) -> LogCells:
        sheet, trace = self.sheet, self.trace
        sheet.write_section_title(top, 0, "Training: a row for each update")
        note = "Case 1 is the first row on Data. Inputs and targets are as prepared on Inputs."
        if not trace.learns.all():
            note += " Grey rows are held out: they change no weight."
        sheet.write_cell(top + 1, 0, note, styles.NOTE)
        block = Block(sheet, top + 2, 0, trace.epochs_laid_out * trace.rows, gap=1)
        updates = _UpdateRows(block, self, controls)
        block.skip_column()

        heading = f"MSE by epoch{self.inputs.target.error_units}"
        sheet.write_section_title(top, block.left, heading)
        table = Block(sheet, block.header_row, block.left, trace.epochs_laid_out)
        epochs = table.write_constants("Epoch", np.arange(1, table.height + 1), styles.MUTED)
        model, series = self.inputs.model, []
        factors = compute_mse_factors(self.inputs.target, updates.errors.width)
        parts = {"Training": (self.inputs.learns, trace.learns)}
        if model.contents.rows and model.report.split.counts[Role.VALIDATION]:
            validating = model.contents.rows.mask_role(model.target, Role.VALIDATION)
            parts["Held out"] = self.inputs.validating, validating
        for title, rows in parts.items():
            mses = self._write_mses(table, title, updates.errors, factors, *rows)
            series.append(ChartSeries(mses.header_cell, epochs, mses))
        diverged = self._format_divergence_formula(table, epochs, updates.errors, controls)
        frozen_row = t"{controls.used}*{trace.rows}+1"
        return LogCells(updates.weights, frozen_row, "MSE by epoch", series, table.left, diverged)

    def _write_mses(
        self,
        table: Block,
        title: str,
        errors: Area,
        factors: list[MseFactor],
        flags: Area,
        mask: Mask,
    ) -> Area:
        """Write each epoch's MSE over the rows whose `flags` are 1, which are those of `mask`."""
        sums = []
        for column, factor in zip(errors.columns, factors, strict=True):
            x = column.format_strided_reference(self.trace.rows, self.trace.rows).span
            sums.append(factor.format_product(t"SUMPRODUCT({flags.span},{x},{x})"))
        multipliers = np.array([factor.value for factor in factors])
        mses = multipliers @ self.trace.compute_output_mses(mask) / errors.width
        formula = t"({join_formulas('+', sums)})/MAX(1,{errors.width}*SUM({flags.span}))"
        return table.write_formula(title, formula, mses, styles.FORMULA.with_error_format(mses))

    def _format_divergence_formula(
        self, table: Block, epochs: Area, errors: Area, controls: ControlCells
    ) -> Formula:
        """Write the scaled MSEs, and return a formula that is 1 if the layer diverged, else 0."""
        title, factors = "Scaled, to spot divergence", [MseFactor(None, 1)] * errors.width
        scaled = self._write_mses(
            table, title, errors, factors, self.inputs.learns, self.trace.learns
        )
        total = t'SUMIF({epochs.span},"<="&{controls.used},{scaled.span})'
        is_bounded = format_less_equal(
            total, t"({controls.schedule[-1, :]}/{1 / DIVERGENCE_FRACTION:.0f})^2"
        )
        return t"IF({is_bounded},0,1)"


class _UpdateRows:
    def __init__(self, block: Block, log: DescentLog, controls: ControlCells) -> None:
        trace, titles, inputs = log.trace, log.titles, log.inputs
        self.block, self.trace, self.titles, self.controls = block, trace, titles, controls
        sources = [column for feed in log.feeds for column in feed.columns]
        epoch, case = np.divmod(np.arange(block.height), trace.rows)
        block.write_labels("Epoch", epoch + 1, styles.MUTED)
        self.case = block.write_constants("Case", case + 1, styles.MUTED)
        self.learns = block.write_formula(
            "Learns", self._format_row_lookup(inputs.learns), 1 * trace.learns[case], styles.MUTED
        )
        self.x = self._copy_columns(titles.inputs, sources, trace.inputs[:, case])
        targets = self._copy_columns(
            self._format_output_titles("Target"), inputs.encoded.columns, trace.targets[:, case]
        )
        self.hidden = block.reserve_columns(titles.neurons)
        self.outputs = block.reserve_columns(titles.outputs)
        estimates = inputs.target.write_estimates(block, self.outputs, trace.log.outputs)
        differences = [
            t"{e.row_reference}-{t.row_reference}"
            for e, t in zip(estimates.columns, targets.columns, strict=True)
        ]
        self.errors = block.write_formulas(
            self._format_output_titles("Error"), differences, trace.log.errors, styles.STEP
        )
        self.corrections = self._write_corrections()
        self.hidden_corrections = block.reserve_columns(
            [f"Correction: {title}" for title in titles.neurons]
        )
        self._write_neurons(controls.start)
        steps = self.x.extend_to(self.weights)
        for column in steps.columns:
            block.sheet.fit_width(column.left, 11)
        add_scientific_format(block.sheet, steps)
        held_out = t"{self.learns.row_reference}=0"
        block.sheet.add_conditional_format(
            self.case.shift_by(right=-1).extend_to(self.weights), held_out, styles.HELD_OUT
        )

    def _format_output_titles(self, prefix: str) -> list[str]:
        return [title.replace("Output", prefix, 1) for title in self.titles.outputs]

    def _format_row_lookup(self, column: Area) -> Formula:
        return t"INDEX({column[: self.trace.rows, :]},{self.case.row_reference})"

    def _copy_columns(self, titles: list[str], sources: list[Area], values: Floats) -> Area:
        return self.block.write_formulas(
            titles, [self._format_row_lookup(source) for source in sources], values, styles.STEP
        )

    def _write_corrections(self) -> Area:
        trainer = self.trace.trainer
        rate = self.controls.step_size
        limit = self.controls.schedule[-1, :]
        activation, formulas = ACTIVATIONS[trainer.output_activation], []
        for error, output in zip(self.errors.columns, self.outputs.columns, strict=True):
            correction = t"{self.learns.row_reference}*{rate}*{error.row_reference}"
            if trainer.uses_slope:
                slope = activation.build_slope_expression(output.row_reference)
                correction = t"{correction}*{slope}"
            formulas.append(t"IF(ABS({error.row_reference})>{limit},0,{correction})")
        return self.block.write_formulas(
            self._format_output_titles("Correction"),
            formulas,
            self.trace.log.corrections,
            styles.STEP,
        )

    def _write_neurons(self, start: list[Area]) -> None:
        """Write each neuron's weights, in the trainer's order, and the formulas that use them."""
        trainer = self.trace.trainer
        log = self.trace.log
        sheet = self.block.sheet
        titles = self.titles
        self.weights = sheet.get_area(
            self.block.header_row + 1, self.block.left, self.block.height + 1, len(start)
        )
        sheet.write_cell(self.weights.top, 0, "Start", styles.MUTED.left)
        for cell, source, value in zip(
            self.weights[0, :].columns, start, np.ravel(trainer.start or ()), strict=True
        ):
            sheet.write_formula(cell, source, value, styles.STEP)

        direct = [(self.x, titles.inputs)]
        for index, title in enumerate(titles.neurons):
            formula, _ = self._write_weights(
                title, self.hidden_corrections[:, index], direct, trainer.activation
            )
            sheet.write_formula(self.hidden[:, index], formula, log.hidden[index], styles.STEP)
        feeds = direct if trainer.has_direct_path else []
        if self.hidden:
            feeds = [*feeds, (self.hidden, titles.neurons)]
        from_hidden = []
        for index, title in enumerate(titles.outputs):
            formula, last = self._write_weights(
                title, self.corrections[:, index], feeds, trainer.output_activation
            )
            sheet.write_formula(self.outputs[:, index], formula, log.outputs[index], styles.STEP)
            from_hidden.append(last)
        for index, cells in enumerate(self.hidden_corrections.columns):
            pairs = zip(self.corrections.columns, from_hidden, strict=True)
            backpropagated = build_operation(
                "+", *(c.row_reference * w[:, index].row_reference for c, w in pairs)
            )
            slope = ACTIVATIONS[trainer.activation].build_slope_expression(
                self.hidden[:, index].row_reference
            )
            sheet.write_formula(
                cells, backpropagated * slope, log.hidden_corrections[index], styles.STEP
            )

    def _write_weights(
        self, neuron: str, correction: Area, feeds: list[tuple[Area, list[str]]], activation: str
    ) -> tuple[Expression, Area]:
        """Write a neuron's new weights. Return its formula and the last feed's old weights."""
        into = f" → {neuron}" if len(self.titles.neurons + self.titles.outputs) > 1 else ""

        def write_updated_weights(titles: list[str], steps: Sequence[Formula]) -> Area:
            first = self.block.left - self.weights.left
            old = self.weights[:-1, first : first + len(titles)]
            formulas = [
                t"{weight.row_reference}-{step}"
                for weight, step in zip(old.columns, steps, strict=True)
            ]
            values = self.trace.log.weights[first : first + len(titles)]
            self.block.write_formulas(
                [f"New {title}{into}" for title in titles], formulas, values, styles.STEP
            )
            return old

        terms: list[Expression] = [self.controls.global_bias]
        if self.trace.trainer.bias:
            terms.append(write_updated_weights(["bias"], [correction.row_reference]).row_reference)
        for source, titles in feeds:
            old = write_updated_weights(
                [f"weight: {title}" for title in titles],
                [t"{correction.row_reference}*{x.row_reference}" for x in source.columns],
            )
            terms.append(build_weighted_sum(old.row_reference, source.row_reference, source.width))
        return build_neuron_expression(activation, terms), old
