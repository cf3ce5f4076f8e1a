"""The forecast component: preprocessing that turns the time column into a trend and seasons."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from episodic.arrays import Floats
from episodic.data.table import Table, TextFormat
from episodic.data.time_index import TimeIndex
from episodic.forecasting.forecast_features import (
    ForecastFit,
    compute_trend_residuals,
    fit_forecast,
    is_multiplicative,
)
from episodic.preprocessing.bounds import Bounds
from episodic.preprocessing.encoder import Encoder, compute_features
from episodic.preprocessing.encoder_fitting import (
    MonotonicConstraint,
    describe_column,
    fit_encoder,
    iter_calendar_features,
    sort_valid_values,
)
from episodic.preprocessing.features import Feature
from episodic.preprocessing.regression_target import (
    LogTargetScale,
    RegressionTarget,
    TargetScale,
    fit_target_scale,
    to_matrix,
)
from episodic.preprocessing.time_features import TimeFeature

_HEADROOM = 100  # a log-scaled forecast may grow exponentially to this multiple of the maximum


@dataclass(frozen=True)
class ForecastComponent:
    timeline: TimeIndex
    country: str | None = None  # the code of a holiday calendar

    def fit_target(self, inputs: Table, targets: Table, bounds: Bounds) -> RegressionTarget:
        """Return target scales that allow predictions far above the training range."""
        timeline, scales = self.timeline, []
        for name, values in zip(targets.columns, to_matrix(targets), strict=True):
            is_logged = bounds.can_use_logarithm and is_multiplicative(timeline, inputs, values)
            sample, residuals = compute_trend_residuals(timeline, inputs, values)
            origin = 0.0 if is_logged else None
            scales.append(
                fit_target_scale(name, values, origin, sample, residuals, bounds, False, _HEADROOM)
            )
        return RegressionTarget(tuple(scales))

    def fit_encoder(
        self,
        inputs: Table,
        targets: Floats,
        weights: Floats,
        constraints: Mapping[str, MonotonicConstraint],
        scales: Sequence[TargetScale] = (),
    ) -> tuple[Encoder, ForecastFit]:
        """Return an encoder whose time features are the fitted trend and seasons of `targets`.

        `scales` are the ones that encoded `targets`, if any.
        """
        timeline, name = self.timeline, self.timeline.column
        times = sort_valid_values(timeline.get_times(inputs), inputs.kinds[name])
        time_column = describe_column(name, inputs.kinds[name], times[-1], times)
        columns = {name: replace(time_column, text_format=inputs.formats.get(name, TextFormat()))}
        features: list[Feature] = []
        covariates = np.empty((0, len(inputs)))
        if other_names := [other for other in inputs.columns if other != name]:
            encoder = fit_encoder(inputs.select_columns(other_names), targets, weights, constraints)
            columns |= {column.name: column for column in encoder.columns}
            features += encoder.features
            covariates = compute_features(
                [feature for feature in features if feature.source not in timeline.series], inputs
            )
        # Calendar features let a covariate's effect vary with the hour or the weekday.
        if len(covariates) and timeline.dated and not timeline.has_custom_cycle:
            features += iter_calendar_features(name, times)
        log_spreads = [scale.spread * isinstance(scale, LogTargetScale) for scale in scales]
        fit = fit_forecast(
            timeline, inputs, covariates, targets, weights, log_spreads, self.country
        )
        features += fit.features
        order = list(inputs.columns)
        features.sort(key=lambda feature: order.index(feature.source))
        return Encoder(tuple(columns[name] for name in order), tuple(features)), fit

    def has_covariates(self, inputs: Table) -> bool:
        return bool(inputs.columns.keys() - {self.timeline.column, *self.timeline.series})


def build_forecast_offsets(encoder: Encoder, output_count: int) -> Floats:
    """Return (n_outputs, n_features), with 1 where a feature is part of an output's forecast."""
    outputs = [
        feature.output if isinstance(feature, TimeFeature) else -1 for feature in encoder.features
    ]
    return 1.0 * (np.arange(output_count)[:, None] == outputs)


def has_forecast(encoder: Encoder) -> bool:
    return any(isinstance(feature, TimeFeature) for feature in encoder.features)
