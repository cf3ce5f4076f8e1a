"""Fitting with a trace of every training step, for a learning workbook."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from episodic.data.dataset import Dataset
from episodic.errors import EpisodicError, Option, OptionHint, require
from episodic.formatting import format_count, format_list
from episodic.model.cell_budget import estimate_fixed_cost, estimate_row_cost
from episodic.model.cross_validation import predict_held_out
from episodic.model.fitted import Model
from episodic.model.fitting import (
    FitContext,
    ProgressCallback,
    ignore_progress,
    preprocess_dataset,
    select_layer,
)
from episodic.model.limits import CELL_BUDGET, MAX_LINEST_COLUMNS, PREDICT_ROWS
from episodic.model.partition import create_splitter, split_dataset
from episodic.model.predictor import Predictor
from episodic.model.reporting import build_report, evaluate_predictor
from episodic.model.settings import Settings
from episodic.model.workbook_contents import build_contents
from episodic.model_selection.splits import Role
from episodic.network.layer import Layer
from episodic.network.stack import Stack
from episodic.preprocessing.validation import validate_numbers
from episodic.training.descent import DEFAULT_UPDATES, GradientDescent, compute_divergence_limit
from episodic.training.episodes import run_episodes
from episodic.training.least_squares import LeastSquares
from episodic.training.monte_carlo import MonteCarlo
from episodic.training.trace import (
    DescentTrace,
    LayerData,
    LeastSquaresTrace,
    MonteCarloTrace,
    TrainingTrace,
)
from episodic.training.trainer import Episode

_EPOCHS, _TRIES, _SOLVES = ("epoch", "epochs"), ("try", "tries"), ("LINEST", "LINESTs")
_DEFAULT_EPOCHS, _DEFAULT_TRIES = range(5, 201), range(50, 501)
_DEFAULT_STEP = 0.1  # larger than the trainer's default, as there are few tries
_DEFAULT_CELLS = CELL_BUDGET // 2
_STATISTICS_CELLS = 3  # in a row of Inputs, for each column's live scaling
_SHEET_ROWS, _SHEET_COLUMNS = 1_000_000, 16_000

_Trainer = GradientDescent | MonteCarlo | LeastSquares


def simulate_model(
    data: Dataset, settings: Settings, progress: ProgressCallback = ignore_progress
) -> Model:
    if settings.trainer is None:
        settings = replace(settings, trainer=GradientDescent.name)
    # A learning workbook has a fixed layer count, and its formulas implement no cascade.
    layer_count = settings.layer_limits[0]
    wiring = settings.wiring or (None if settings.classic else "skip")
    settings = replace(settings, layers=layer_count, wiring=wiring)
    require(
        wiring != "cascade",
        'wiring must be "skip", "chain" or "product" in a learning workbook; got "cascade".',
    )
    validate_numbers(data, settings.bounds)
    partition = split_dataset(create_splitter(data, settings), settings)
    context = preprocess_dataset(partition, settings, learning=True)
    trainers = [
        trainer
        for trainer in settings.build_trainers(classes=data.labels is not None)
        if isinstance(trainer, MonteCarlo | LeastSquares)
        or (isinstance(trainer, GradientDescent) and trainer.batch == 1)
    ]
    require(
        len(trainers) == settings.layers,
        "A learning workbook trains by least squares, by Monte Carlo, or row by row by the delta "
        "rule or gradient descent.",
    )
    iteration_counts = _plan_iteration_counts(context, trainers)
    is_training = partition.roles == Role.TRAINING
    features = context.encoder.apply(data.inputs)
    targets = context.target.encode(context.target.extract_values(data.targets))
    first_episode = replace(context.first_episode, inputs=features, targets=targets)
    limit = compute_divergence_limit(context.first_episode)
    traces: list[TrainingTrace] = []

    def train_layer(episode: Episode) -> Layer:
        progress(f"Training layer {episode.number} of {settings.layers}")
        trainer, iteration_count = (
            trainers[episode.number - 1],
            iteration_counts[episode.number - 1],
        )
        layer_data = LayerData(episode.inputs, targets, is_training, episode.link)
        training = replace(
            episode, inputs=episode.inputs[:, is_training], targets=targets[:, is_training]
        )
        if isinstance(trainer, LeastSquares):
            neurons = trainer.draw_neurons(training)
            traces.append(LeastSquaresTrace.record_training(layer_data, trainer, neurons))
        elif isinstance(trainer, MonteCarlo):
            traces.append(_trace_monte_carlo(layer_data, trainer, training, iteration_count))
        else:
            epochs = iteration_count if trainer.epochs is None else trainer.epochs
            trainer = replace(trainer, epochs=epochs).resolve_defaults(training)
            traces.append(DescentTrace.record_training(layer_data, trainer, iteration_count, limit))
        return traces[-1].layer

    stack = run_episodes(
        first_episode, Stack(settings.effective_wiring), layer_count, settings.seed, train_layer
    )
    indices = np.arange(len(is_training))
    contents = build_contents(
        data, partition.roles, indices, min(len(data.unlabelled), PREDICT_ROWS)
    )
    diverged = [number for number, trace in enumerate(traces, start=1) if trace.diverged]
    predictor = Predictor(context.encoder, context.target, stack)
    selection = select_layer(context, predictor, diverged)
    held_out = predict_held_out(context, selection, progress, runs_backtests=False)
    # No intervals or novelty detector: they could not follow a change of controls or data.
    evaluation = evaluate_predictor(context, predictor, held_out)
    report = build_report(context, predictor, selection)
    losses = tuple(trace.compute_epoch_mses().tolist() for trace in traces)
    return Model(
        settings, predictor, evaluation, contents, report, losses=losses, traces=tuple(traces)
    )


def _trace_monte_carlo(
    layer_data: LayerData, trainer: MonteCarlo, training: Episode, iteration_count: int
) -> MonteCarloTrace:
    """Return the trace of the best restart."""
    trainer = replace(
        trainer,
        tries=iteration_count if trainer.tries is None else trainer.tries,
        step=_DEFAULT_STEP if trainer.step is None else trainer.step,
    ).resolve_defaults(training)
    draws = replace(trainer, tries=iteration_count).find_best_draws(training)
    return MonteCarloTrace.record_training(
        layer_data, trainer, draws, trainer.compute_tie_margin(training.targets)
    )


class _IterationLayout(NamedTuple):
    """The size of one epoch or try, each of which passes once over all rows."""

    unit_names: tuple[str, str]  # singular and plural
    requested_count: int | None
    default_range: range
    cells_per_row: int
    fixed_cells: int
    height: int
    width: int


def _measure_iteration(context: FitContext, number: int, trainer: _Trainer) -> _IterationLayout:
    row_count, output_count = len(context.partition.roles), len(context.first_episode.targets)
    stack, classes = Stack(context.settings.effective_wiring), context.data.labels is not None
    input_count = stack.count_inputs(number, len(context.encoder.features), output_count)
    if isinstance(trainer, LeastSquares):
        width = 1 + input_count + trainer.neurons
        require(
            not classes,
            "In a learning workbook, least-squares needs a numeric target: LINEST cannot fit the "
            "probabilities of classes. Use another trainer, or fit.",
        )
        require(
            width <= MAX_LINEST_COLUMNS,
            f"Layer {number}'s LINEST needs {width:,} columns, and the limit is "
            f"{MAX_LINEST_COLUMNS}. Use fewer inputs or neurons, or fit.",
        )
        row_cells = width + output_count
        return _IterationLayout(_SOLVES, 1, range(1, 2), row_cells, width**2, row_count, row_cells)
    weight_count = trainer.count_weights(input_count, output_count)
    if isinstance(trainer, MonteCarlo):
        row_cells, fixed_cells = (
            trainer.neurons + output_count * (4 if classes else 2),
            2 * weight_count + 7,
        )
        return _IterationLayout(
            _TRIES,
            trainer.tries,
            _DEFAULT_TRIES,
            row_cells,
            fixed_cells,
            1,
            fixed_cells + row_count * row_cells,
        )
    row_cells = (
        input_count + 2 * trainer.neurons + output_count * (7 if classes else 4) + weight_count + 1
    )
    default_range = _DEFAULT_EPOCHS[
        : max(DEFAULT_UPDATES // row_count - _DEFAULT_EPOCHS.start, 0) + 1
    ]
    return _IterationLayout(
        _EPOCHS, trainer.epochs, default_range, row_cells, 0, row_count, row_cells
    )


def _plan_iteration_counts(context: FitContext, trainers: list[_Trainer]) -> list[int]:
    """Return each layer's number of epochs or tries. Raise if they exceed the cell budget."""
    row_count, budget = len(context.partition.roles), context.settings.cell_budget
    layouts = [
        _measure_iteration(context, number, trainer)
        for number, trainer in enumerate(trainers, start=1)
    ]
    columns, features = len(context.encoder.columns), len(context.encoder.features)
    outputs = len(context.first_episode.targets)
    products = features * outputs * (context.settings.wiring == "product")
    row_cost = estimate_row_cost(
        columns, features, outputs, [trainer.neurons + 2 * products for trainer in trainers]
    )
    row_cost += _STATISTICS_CELLS * (columns + outputs)
    available_cells = budget - estimate_fixed_cost(budget, columns, row_cost, has_regions=True)

    def count_iterations_within(cells: int) -> int:
        iteration_cost = sum(
            row_count * layout.cells_per_row + layout.fixed_cells for layout in layouts
        )
        max_height = max(layout.height for layout in layouts)
        return min((cells - row_cost * row_count) // iteration_cost, _SHEET_ROWS // max_height)

    default_count = count_iterations_within(min(available_cells, _DEFAULT_CELLS))
    counts = [
        min(max(default_count, layout.default_range[0]), layout.default_range[-1])
        if layout.requested_count is None
        else max(layout.requested_count, 1)
        for layout in layouts
    ]
    per_row = row_cost + int(np.dot(counts, [layout.cells_per_row for layout in layouts]))
    fixed_cells = int(np.dot(counts, [layout.fixed_cells for layout in layouts]))
    height = max(count * layout.height for count, layout in zip(counts, layouts, strict=True))
    width = max(layout.width for layout in layouts)
    if row_count * per_row + fixed_cells > available_cells or height > _SHEET_ROWS:
        unit_names = [layout.unit_names for layout in layouts]
        requested = dict(sorted(zip(unit_names, counts, strict=True)))  # the longest of each kind
        max_iterations = count_iterations_within(available_cells)
        max_rows = (available_cells - fixed_cells) // per_row
        sizes, hints = [format_count(max_rows, "row")] if max_rows > 0 else [], []
        if max_iterations > 0 and width < _SHEET_COLUMNS:
            if _TRIES in requested:
                iterations = _format_iteration_counts(dict.fromkeys(requested, max_iterations))
                sizes.append(f"these rows with {iterations}")
            elif _EPOCHS in requested:
                hints.append(OptionHint(Option.EPOCHS, max_iterations))
        required_cells = row_count * per_row + fixed_cells + budget - available_cells
        raise EpisodicError(
            f"{format_count(row_count, 'row')} × {_format_iteration_counts(requested)} × "
            f"{format_count(len(counts), 'layer')} "
            f"need {required_cells:,} cells, and the budget is {budget:,}. "
            f"It has room for {', or for '.join(sizes) or 'no rows'}.",
            *hints,
        )
    require(
        width < _SHEET_COLUMNS,
        f"A layer's training needs {width:,} columns, and a tab has room for {_SHEET_COLUMNS:,}. "
        "Use fewer inputs or neurons, or with Monte Carlo fewer rows.",
    )
    return counts


def _format_iteration_counts(counts: dict[tuple[str, str], int]) -> str:
    return format_list(
        f"{count:,} {singular if count == 1 else plural}"
        for (singular, plural), count in counts.items()
    )
