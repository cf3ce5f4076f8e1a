"""Monte Carlo in formulas: each row moves one weight of the row above, and keeps or rejects it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from episodic.expressions.cell_formulas import Formula
from episodic.expressions.nodes import Expression
from episodic.network.activations import build_neuron_expression, build_weighted_sum
from episodic.training.classic import MAX_SETTING
from episodic.training.monte_carlo import ACCEPTANCE_RATIO
from episodic.training.trace import MonteCarloTrace, TrialActivations
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.block import Block
from episodic.workbook.grid.charts import ChartSeries
from episodic.workbook.grid.sheet import IntegrityRule, format_less_equal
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

_KEPT, _REJECTED = "kept", "rejected"
_ERROR_FORMULAS: dict[str, Callable[[Expression], Formula]] = {
    "squared": lambda error: t"{error}^2",
    "absolute": lambda error: t"ABS({error})",
}
_WEIGHT = styles.FORMULA.with_number_format("0.0000")


@dataclass
class MonteCarloLog(TrainingLog):
    trace: MonteCarloTrace

    def list_controls(self) -> tuple[Control, Control]:
        trainer, max_tries = self.trace.trainer, len(self.trace.draws)
        step_hint, tries_hint = (
            "How far a try moves a weight.",
            f"How many to make, up to {max_tries:,}.",
        )
        return (
            Control(Name.STEP_SIZE, "Step size", trainer.step, step_hint, 0, MAX_SETTING),
            Control(Name.TRIES, "Tries", trainer.tries, tries_hint, 0, max_tries, "integer"),
        )

    def describe_design(self) -> dict[str, str]:
        return {"Trainer": self.trace.trainer.name, "Error": self.trace.trainer.error}

    def describe_schedule(self) -> dict[str, float]:
        return {
            "Tries laid out": len(self.trace.draws),
            "Runs made": self.trace.trainer.restarts,
            "Tie margin": self.trace.margin,
        }

    def describe_method(self) -> str:
        text = (
            "The weights are found by guessing. Each try moves one, drawn at random, up or down by "
            "the step size. If the error falls, the move is kept; if not, it is undone."
        )
        if (runs := self.trace.trainer.restarts) > 1:
            text += f" This run was the luckiest of {runs:,}, so a change may well do worse."
        return text

    def describe_comparison(self, role: str) -> str:
        if self.trace.trainer.error != "squared":
            return (
                "The chart and the pink MSE differ. Tries are judged by the mean size of their "
                "errors, in the units of the targets on Inputs; the pink MSE squares the errors."
            )
        if not self._get_mse_factor():
            return (
                "The chart and the pink MSE differ. Tries are judged on the scaled targets on "
                "Inputs; the pink MSE divides each target's squared error by its variance."
            )
        return (
            f"{describe_units(self.inputs.target)} A dot is one try's MSE on the training "
            "rows, and the line is the lowest so far. The pink MSE is of the frozen weights, on "
            f"the {role} rows."
        )

    def _get_mse_factor(self) -> MseFactor | None:
        """Return the factor from the training loss to the displayed MSE, if there is one."""
        factor, *others = set(compute_mse_factors(self.inputs.target, len(self.titles.outputs)))
        return None if others or self.trace.trainer.error != "squared" else factor

    def write_log(self, top: int, controls: ControlCells) -> LogCells:
        sheet, trace, trials = self.sheet, self.trace, self.trace.compute_trials()
        block = Block(sheet, top + 2, 0, len(trace.weights))
        names = self._list_weight_names()
        numbered = [f"{number}: {name}" for number, name in enumerate(names, start=1)]
        sheet.write_section_title(top, 0, "Training: a row for each try")

        tries = block.write_labels("Try", ["Start", *range(1, block.height)], styles.MUTED)[1:, :]
        self._write_caption(block, "Random draw")
        draws = block.reserve_columns(["Weight number", "Up or down"])[1:, :]
        self._write_draws(draws, len(names))
        self._write_caption(block, "Did the error fall?")
        measure = "MSE" if self._get_mse_factor() else "error"
        outcome = block.reserve_columns([f"Trial {measure}", "Move", f"Lowest {measure}"])
        self._write_caption(block, "Weights after the try")
        kept = block.reserve_columns(numbered)
        block.skip_column()
        self._write_caption(block, "Weights on trial: those kept in the row above, with one moved")
        on_trial = block.reserve_columns([f"On trial: {name}" for name in names])
        errors = self._write_errors(
            block, self._write_cases(block, on_trial, controls, trials), trials
        )
        self._write_outcome(outcome, errors, controls.schedule[-1, :], trials)

        (number, direction), is_kept = draws.columns, t'{outcome[1:, 1].row_reference}="{_KEPT}"'
        for index, (start, old, new) in enumerate(
            zip(controls.start, kept.columns, on_trial.columns, strict=True)
        ):
            for column in (old, new):
                sheet.write_formula(column[0, :], start, trace.weights[0, index], _WEIGHT)
            step = t"{direction.row_reference}*{controls.step_size}"
            move = t"IF({number.row_reference}={index + 1},{step},0)"
            sheet.write_formula(
                new[1:, :], t"{old.row_reference}+{move}", trials.weights[1:, index], _WEIGHT
            )
            choice = t"IF({is_kept},{new[1:, :].row_reference},{old.row_reference})"
            sheet.write_formula(old[1:, :], choice, trace.weights[1:, index], _WEIGHT)

        sheet.add_conditional_format(outcome[1:, 1:], is_kept, styles.CORRECT)
        moved = t"COLUMN()-COLUMN({kept[0, 0]})+1={number.row_reference}"
        sheet.add_conditional_format(kept[1:, :], t"AND({is_kept},{moved})", styles.CORRECT)
        sheet.add_conditional_format(
            tries.extend_to(kept), t"{tries.row_reference}>{controls.used}", styles.HELD_OUT
        )
        add_scientific_format(sheet, kept.extend_to(errors))
        trial, _, lowest = outcome.columns
        series = [
            ChartSeries(lowest.header_cell, tries, lowest[1:, :]),
            ChartSeries(trial.header_cell, tries, trial[1:, :], "dots"),
        ]
        title = "MSE by try" if self._get_mse_factor() else "Error by try"
        return LogCells(kept, t"{controls.used}+1", title, series, block.left)

    def _write_caption(self, block: Block, text: str) -> None:
        """Write `text` above the header of `block`'s next column."""
        self.sheet.write_cell(block.header_row - 1, block.left, text, styles.NOTE)

    def _list_weight_names(self) -> list[str]:
        trainer, titles = self.trace.trainer, self.titles
        bias = ["bias"] if trainer.bias else []
        direct = titles.inputs if trainer.has_direct_path else []
        return [
            *(
                f"{source} → {neuron}"
                for neuron in titles.neurons
                for source in bias + titles.inputs
            ),
            *(
                f"{source} → {output}"
                for output in titles.outputs
                for source in bias + direct + titles.neurons
            ),
        ]

    def _write_draws(self, draws: Area, weights: int) -> None:
        sheet, values = self.sheet, self.trace.draws
        sheet.write_parameters(draws[:, 0], values[:, 0], styles.CONSTANT)
        sheet.write_parameters(
            draws[:, 1], values[:, 1], styles.CONSTANT.with_number_format("+General;-General;0")
        )
        sheet.add_range_validation(draws[:, 0], 1, weights, "integer")
        sheet.add_range_validation(draws[:, 1], -1, 1, "integer")
        sheet.names[Name.DRAWS.with_suffix(self.number)] = draws
        sheet.rules.append(IntegrityRule(draws.location, t"ROWS({draws.span})={draws.height}"))

    def _write_cases(
        self, block: Block, weights: Area, controls: ControlCells, trials: TrialActivations
    ) -> list[Area]:
        """Write each case's forward pass with the trial weights, and return its estimates."""
        trainer, titles, estimates = self.trace.trainer, self.titles, []
        positions = np.arange(weights.width, dtype=float)
        hidden_indices, output_indices = trainer.split_weights(
            positions, trainer.bias + len(titles.inputs)
        )

        def format_neuron(
            activation: str, first: float, feeds: list[tuple[Area, int]]
        ) -> Expression:
            """Return a neuron's formula. `feeds` has (inputs, width) pairs in weight order."""
            remaining = weights[:, int(first) :]
            terms: list[Expression] = [controls.global_bias]
            if trainer.bias:
                terms.append(remaining[:, 0].row_reference)
                remaining = remaining[:, 1:]
            for source, width in feeds:
                terms.append(build_weighted_sum(source, remaining[:, :width].row_reference, width))
                remaining = remaining[:, width:]
            return build_neuron_expression(activation, terms)

        block.skip_column()
        for case, label in enumerate(self.inputs.labels):
            self._write_caption(block, f"Data row {label}")
            case_inputs = [(feed[case, :], feed.width) for feed in self.feeds]
            formulas = [
                format_neuron(trainer.activation, indices[0], case_inputs)
                for indices in hidden_indices
            ]
            hidden = block.write_formulas(
                titles.neurons, formulas, trials.hidden[..., case].T, styles.STEP
            )
            feeds = case_inputs if trainer.has_direct_path else []
            if hidden:
                feeds = [*feeds, (hidden.row_reference, hidden.width)]
            formulas = [
                format_neuron(trainer.output_activation, indices[0], feeds)
                for indices in output_indices
            ]
            values = trials.outputs[..., case].T
            outputs = block.write_formulas(titles.outputs, formulas, values, styles.STEP)
            estimates.append(self.inputs.target.write_estimates(block, outputs, values))
        return estimates

    def _write_errors(self, block: Block, estimates: list[Area], trials: TrialActivations) -> Area:
        inputs, error, parts = self.inputs, self.trace.trainer.error, []
        format_error = _ERROR_FORMULAS[error]
        block.skip_column()
        self._write_caption(block, f"Each row's {error} error, or 0 if it is not a training row")
        for case, (label, case_estimates) in enumerate(zip(inputs.labels, estimates, strict=True)):
            titles = [name.replace("Output", f"Row {label}", 1) for name in self.titles.outputs]
            formulas = [
                t"{inputs.learns[case, :]}*{format_error(estimate.row_reference - target)}"
                for estimate, target in zip(
                    case_estimates.columns, inputs.encoded[case, :].columns, strict=True
                )
            ]
            parts.append(
                block.write_formulas(titles, formulas, trials.errors[..., case].T, styles.STEP)
            )
        return parts[0].extend_to(parts[-1])

    def _write_outcome(
        self, outcome: Area, errors: Area, margin: Area, trials: TrialActivations
    ) -> None:
        sheet, trace, outputs = self.sheet, self.trace, len(self.titles.outputs)
        trial, move, lowest = outcome.columns
        factor = self._get_mse_factor() or MseFactor(None, 1)
        losses = factor.value * trace.losses
        style = styles.FORMULA.with_error_format(losses[0] / 100)

        count = t"MAX(1,{outputs}*SUM({self.inputs.learns.span}))"
        means = trials.errors.sum(axis=(1, 2)) / max(1, outputs * trace.learns.sum())
        formula = factor.format_product(t"SUM({errors.row_span})/{count}")
        sheet.write_formula(trial, formula, factor.value * means, style)

        trial_loss, previous_loss = trial[1:, :].row_reference, lowest.row_reference
        threshold = t"{previous_loss}*{ACCEPTANCE_RATIO}-{factor.format_product(margin)}"
        formula = t'IF({format_less_equal(threshold, trial_loss)},"{_REJECTED}","{_KEPT}")'
        decisions = np.where(trace.kept[1:], _KEPT, _REJECTED)
        sheet.write_formula(move[1:, :], formula, decisions, styles.FORMULA)

        sheet.write_formula(lowest[0, :], trial[0, :], losses[0], style)
        formula = t'IF({move[1:, :].row_reference}="{_KEPT}",{trial_loss},{previous_loss})'
        sheet.write_formula(lowest[1:, :], formula, losses[1:], style)
