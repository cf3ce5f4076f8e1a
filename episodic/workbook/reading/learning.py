"""Reading a learning workbook's controls, and running the training that its formulas run."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from episodic.model.fitted import Model
from episodic.model_selection.splits import Role
from episodic.network.activations import ACTIVATIONS
from episodic.network.layer import Layer
from episodic.training.classic import ClassicTrainer
from episodic.training.descent import DeltaRule, GradientDescent
from episodic.training.least_squares import MAX_ALPHA, LeastSquares
from episodic.training.linear import LinearModel
from episodic.training.monte_carlo import ERROR_FUNCTIONS, MonteCarlo
from episodic.training.trace import (
    DescentTrace,
    LayerData,
    LeastSquaresTrace,
    MonteCarloTrace,
    TrainingTrace,
)
from episodic.workbook.reading.cells import CellReader
from episodic.workbook.reading.weights import read_layer
from episodic.workbook.schema import Name

_DESCENT_TRAINERS = {
    trainer_class.name: trainer_class for trainer_class in (DeltaRule, GradientDescent)
}


def is_learning(cells: CellReader) -> bool:
    return any(name.with_suffix(1) in cells for name in (Name.SCHEDULE, Name.RIDGE_STRENGTH))


def run_workbook_training(
    cells: CellReader, model: Model, layer_count: int
) -> tuple[TrainingTrace, ...]:
    """Return a trace per layer of the training that the workbook's formulas perform."""
    rows = model.contents.rows
    assert rows is not None
    features = model.encoder.apply(rows.inputs)
    actual = model.target.extract_values(rows.targets)
    training_mask = rows.mask_role(model.target, Role.TRAINING)
    targets, traces = np.nan_to_num(model.target.encode(actual)), list[TrainingTrace]()
    for number in range(1, layer_count + 1):
        stack = replace(model.stack, layers=tuple(trace.layer for trace in traces))
        inputs = stack.compute_next_inputs(features)
        layer_data = LayerData(inputs, targets, training_mask, model.target.link)
        if Name.RIDGE_STRENGTH.with_suffix(number) in cells:
            traces.append(_run_least_squares(cells, number, layer_data))
            continue
        initial_layer = read_layer(cells, model, stack, starting=True)
        run_trainer = _run_monte_carlo if Name.DRAWS.with_suffix(number) in cells else _run_descent
        traces.append(run_trainer(cells, number, layer_data, initial_layer))
    return tuple(traces)


def _run_least_squares(cells: CellReader, number: int, layer_data: LayerData) -> LeastSquaresTrace:
    alpha = cells.get_area(Name.RIDGE_STRENGTH.with_suffix(number))
    if not layer_data.learns.any():
        raise cells.make_cell_error(alpha, "controls a regression that has no training row on Data")
    name, weights = (
        Name.NEURON_WEIGHTS.with_suffix(number),
        np.zeros((0, 1 + len(layer_data.inputs))),
    )
    if name in cells:
        if (area := cells.get_area(name)).width != weights.shape[1]:
            raise cells.make_cell_error(
                area, "starts weights whose columns were added to or deleted"
            )
        weights = cells.read_numbers(area)
    design = cells.get_area(Name.LAYER_DESIGN.with_suffix(number))
    trainer = LeastSquares(
        neurons=len(weights),
        activation=cells.read_choice(design[0, :], ACTIVATIONS),
        alpha=cells.read_bounded_number(alpha, 0, MAX_ALPHA),
    )
    neurons = LinearModel(weights[:, 1:], weights[:, 0])
    return LeastSquaresTrace.record_training(layer_data, trainer, neurons)


def _run_descent(
    cells: CellReader, number: int, layer_data: LayerData, initial_layer: Layer
) -> DescentTrace:
    max_iterations, _, limit = cells.read_numbers(
        cells.get_area(Name.SCHEDULE.with_suffix(number))
    ).flat
    trainer = _DESCENT_TRAINERS[_read_method(cells, number, _DESCENT_TRAINERS)](
        rate=cells.read_number(cells.get_area(Name.LEARNING_RATE.with_suffix(number))),
        epochs=_read_iteration_count(cells, Name.EPOCHS.with_suffix(number), max_iterations),
    )
    trainer = _set_initial_weights(initial_layer, trainer, cells, number)
    return DescentTrace.record_training(layer_data, trainer, int(max_iterations), limit)


def _run_monte_carlo(
    cells: CellReader, number: int, layer_data: LayerData, initial_layer: Layer
) -> MonteCarloTrace:
    max_iterations, restarts, margin = cells.read_numbers(
        cells.get_area(Name.SCHEDULE.with_suffix(number))
    ).flat
    draws = cells.get_area(Name.DRAWS.with_suffix(number))
    if (draws.height, draws.width) != (max_iterations, 2):
        raise cells.make_cell_error(
            draws, "starts draws whose rows or columns were added to or deleted"
        )
    trainer = MonteCarlo(
        step=cells.read_number(cells.get_area(Name.STEP_SIZE.with_suffix(number))),
        tries=_read_iteration_count(cells, Name.TRIES.with_suffix(number), max_iterations),
        error=_read_method(cells, number, ERROR_FUNCTIONS),
        restarts=int(restarts),
    )
    trainer = _set_initial_weights(initial_layer, trainer, cells, number)
    return MonteCarloTrace.record_training(layer_data, trainer, cells.read_numbers(draws), margin)


def _read_method(cells: CellReader, number: int, choices: Collection[str]) -> str:
    """Return the training rule or error function in the last cell of the layer's design."""
    return cells.read_choice(cells.get_area(Name.LAYER_DESIGN.with_suffix(number))[-1, :], choices)


def _read_iteration_count(cells: CellReader, name: str, max_iterations: float) -> int:
    return int(min(max(cells.read_number(cells.get_area(name)), 0), max_iterations))


def _set_initial_weights[TrainerType: ClassicTrainer](
    initial_layer: Layer, trainer: TrainerType, cells: CellReader, number: int
) -> TrainerType:
    trainer = replace(
        trainer,
        neurons=initial_layer.neurons,
        activation=initial_layer.activation,
        output=initial_layer.output_activation,
        direct=initial_layer.direct,
        bias=Name.BIASES.with_suffix(number, starting=True) in cells,
        global_bias=initial_layer.global_bias,
    )
    return replace(trainer, start=trainer.flatten_weights(initial_layer))
