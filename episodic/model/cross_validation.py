"""Refits: repeating the fit, from preprocessing to layer selection, on subsets of the rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from episodic.arrays import Ints
from episodic.data.dataset import Dataset
from episodic.forecasting.component import ForecastComponent
from episodic.model.fitting import (
    FitContext,
    LayerSelection,
    ProgressCallback,
    preprocess_dataset,
    train_network,
)
from episodic.model.parallel import run_parallel
from episodic.model.partition import create_splitter, split_dataset
from episodic.model.settings import Settings
from episodic.model_selection.backtests import Backtest, add_naive_forecast, get_naive_timeline
from episodic.model_selection.folds import DEFAULT_FOLDS, iter_folds
from episodic.model_selection.held_out import (
    EvaluationBasis,
    HeldOutPredictions,
    concatenate_predictions,
)
from episodic.model_selection.layer_selection import select_best_layer
from episodic.model_selection.splitters.random import RandomSplitter

_MAX_KNOWN_GROUP_ROWS = 300


class RefitSplit(NamedTuple):
    training_rows: Ints
    test_rows: Ints
    forecasts: bool = False  # whether the refit has a forecast component


@dataclass(frozen=True)
class HeldOutResults:
    """The predictions from which a model is calibrated and evaluated."""

    layer: int | None  # None if every layer has diverged
    predictions: dict[EvaluationBasis, HeldOutPredictions]
    backtests: Sequence[Backtest] = ()
    calibration: HeldOutPredictions | None = None  # of new groups, if there are groups
    known_groups: HeldOutPredictions | None = None

    @property
    def horizons(self) -> Ints:
        """The number of periods between each backtest row and its origin."""
        return np.concatenate([backtest.horizons for backtest in self.backtests])


def predict_held_out(
    context: FitContext,
    selection: LayerSelection,
    progress: ProgressCallback,
    runs_backtests: bool = True,
) -> HeldOutResults:
    """Run the backtests or the folds that the splitter plans."""
    # Intervals pool the refits' errors by layer, so every refit needs the same layer count.
    settings = replace(context.settings, layers=len(selection.scores.mses))
    context = replace(context, settings=settings)
    partition, layer = context.partition, selection.layer
    splitter, rows = partition.splitter, partition.non_test_rows
    predictions = {EvaluationBasis(role.label): x for role, x in selection.predictions.items()}
    if not layer:
        return HeldOutResults(layer, predictions)
    if runs_backtests and (backtests := splitter.plan_backtests(rows, settings.horizon)):
        predictions[EvaluationBasis.BACKTEST] = _run_backtests(context, backtests, progress)
        return HeldOutResults(layer, predictions, backtests)

    if folds := splitter.plan_folds(partition.split, rows, settings.folds, settings.test):
        results = run_refits(
            context.data,
            settings,
            [RefitSplit(*fold) for fold in folds],
            lambda number: progress(f"Cross-validating: fold {number} of {len(folds)}"),
        )
        predictions[EvaluationBasis.FOLDS] = concatenate_predictions(results)
    bases = [EvaluationBasis.FOLDS, EvaluationBasis.VALIDATION]
    if context.data.has_group_input:  # its validation rows are from known groups
        bases.insert(1, EvaluationBasis.TEST)
    calibration = next((predictions[basis] for basis in bases if basis in predictions), None)
    known_groups = _predict_known_groups(context, progress) if calibration else None
    return HeldOutResults(layer, predictions, (), calibration, known_groups)


def _run_backtests(
    context: FitContext, backtests: Sequence[Backtest], progress: ProgressCallback
) -> HeldOutPredictions:
    data = context.data
    results = run_refits(
        data,
        context.settings,
        [RefitSplit(training, test, bool(context.forecast)) for training, test, _ in backtests],
        lambda number: progress(f"Backtesting: {number} of {len(backtests)}"),
    )
    if timeline := get_naive_timeline(data, backtests[-1].training):
        results = [
            add_naive_forecast(result, timeline, data, context.target, backtest.training)
            for backtest, result in zip(backtests, results, strict=True)
        ]
    return concatenate_predictions(results)


def _predict_known_groups(
    context: FitContext, progress: ProgressCallback
) -> HeldOutPredictions | None:
    """Return predictions for new rows of known groups, if the group column is an input."""
    groups = context.data.groups
    if not groups or groups.name not in context.encoder.kinds:
        return None
    progress("Testing on known groups")
    data, refits = replace(context.data, groups=None), list[RefitSplit]()
    split = RandomSplitter(data).rank_rows(np.random.default_rng(context.settings.seed))
    for training, test in iter_folds(split, context.partition.non_test_rows, 2 * DEFAULT_FOLDS):
        known = test[np.isin(groups.numbers[test], groups.numbers[training])]
        if len(known) and sum(len(refit.test_rows) for refit in refits) < _MAX_KNOWN_GROUP_ROWS:
            refits.append(RefitSplit(training, known))
    return concatenate_predictions(run_refits(data, context.settings, refits)) if refits else None


def run_refits(
    data: Dataset,
    settings: Settings,
    refits: Sequence[RefitSplit],
    on_refit: Callable[[int], None] = lambda number: None,
) -> list[HeldOutPredictions]:
    """Return each refit's predictions. `on_refit` is called before each result is awaited."""
    jobs = [partial(refit_and_predict, data, settings, refit) for refit in refits]
    results = run_parallel(jobs, len(data.inputs) * len(data.inputs.columns))
    callbacks = map(on_refit, range(1, len(refits) + 1))
    return [result for _, result in zip(callbacks, results, strict=True)]


def refit_and_predict(data: Dataset, settings: Settings, refit: RefitSplit) -> HeldOutPredictions:
    subset, settings = data[refit.training_rows], replace(settings, test=0)
    forecast = None
    if refit.forecasts and data.timeline:
        forecast = ForecastComponent(data.timeline, settings.holidays)
    partition = split_dataset(create_splitter(subset, settings), settings)
    context = preprocess_dataset(partition, settings, forecast)
    predictor, _ = train_network(context)
    role = context.split_record.selection_role
    validation = context.predict_rows(predictor, subset, partition.get_rows(role))
    mses = context.score_candidates(validation, validation.by_layer).mses[:, role]
    layer = select_best_layer(mses, context.target.variance) or 1
    return context.predict_rows(predictor, data, refit.test_rows).select_layer(layer)
