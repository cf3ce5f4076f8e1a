"""Deciding by backtests whether a time series gets a forecast component."""

from statistics import geometric_mean

import numpy as np

from episodic.data.dataset import Dataset
from episodic.errors import Option, OptionHint, require
from episodic.forecasting.component import ForecastComponent, has_forecast
from episodic.model.cross_validation import RefitSplit, run_refits
from episodic.model.fitted import Model
from episodic.model.partition import can_forecast
from episodic.model.settings import Settings
from episodic.model_selection.held_out import HeldOutPredictions
from episodic.model_selection.splitters.time import TimeSplitter

# The component is dropped if RMSE without it ÷ RMSE with it is this low: on average, or once.
_MEAN_RMSE_RATIO, _SINGLE_RMSE_RATIO = 0.85, 1 / 3


def select_forecast_component(
    data: Dataset, settings: Settings, previous: Model | None
) -> ForecastComponent | None:
    timeline = data.timeline if can_forecast(data, settings) else None
    require(
        not settings.holidays or (timeline and timeline.dated and timeline.period.months <= 3),
        "holidays needs a forecast: a numeric target, a trend and seasons, and a date column with "
        "one row for each quarter or shorter period of a series.",
        OptionHint(Option.TIME),
    )
    if not timeline:
        return None
    component = ForecastComponent(timeline, settings.holidays)
    if previous:
        return component if has_forecast(previous.encoder) else None
    is_optional = component.has_covariates(data.inputs) and not settings.holidays
    return None if is_optional and _is_better_without_forecast(data, settings) else component


def _is_better_without_forecast(data: Dataset, settings: Settings) -> bool:
    """Compare one-layer models with and without the component.

    A trend absorbs the covariates' nonlinear effects, such as a ratio of two of them. That part
    extrapolates badly, whereas the layers could have learned it.
    """

    def compute_rmse(predictions: HeldOutPredictions) -> float:
        squares = np.square(predictions.model - predictions.actual)
        mses = np.average(squares, axis=1, weights=data.relative_weights[predictions.rows])
        return geometric_mean(mses + 1e-100) ** 0.5

    trainer = settings.build_trainers(classes=False)[0]
    one_layer = Settings(layers=1, trainer=trainer, validation=0, seed=settings.seed)
    refits = [
        RefitSplit(backtest.training, backtest.test, forecasts)
        for backtest in TimeSplitter(data).plan_backtests(np.arange(len(data.inputs)))
        for forecasts in (False, True)
    ]
    rmses = np.array([compute_rmse(result) for result in run_refits(data, one_layer, refits)])
    ratios = (rmses[::2] / rmses[1::2]).tolist()
    return bool(ratios) and not (
        geometric_mean(ratios) > _MEAN_RMSE_RATIO and min(ratios) > _SINGLE_RMSE_RATIO
    )
