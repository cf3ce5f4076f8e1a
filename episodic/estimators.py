"""The scikit-learn estimators."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import asdict, replace
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state, estimator_html_repr
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from episodic.arrays import Floats, Objects
from episodic.data.column_names import find_names, normalize_name, select_columns
from episodic.data.column_status import ColumnStatus
from episodic.data.dataset import Dataset, SplitOptions, build_dataset
from episodic.data.period_options import PeriodOptions
from episodic.data.sample_weights import are_proportional
from episodic.data.table import Table, format_cell
from episodic.errors import UnfamiliarCaseWarning, append_hints, require
from episodic.export.write import export_spreadsheet, export_sql
from episodic.inspection.explanations import explain_predictions, resolve_output_index
from episodic.inspection.permutation_importance import compute_permutation_importance
from episodic.inspection.weight_table import build_weight_table
from episodic.io.readers.frames import (
    generate_column_names,
    has_names,
    to_input_frame,
    to_pandas,
    to_target_frame,
)
from episodic.model.column_descriptions import describe_columns
from episodic.model.diagnostics import collect_notes, find_unfamiliar_rows
from episodic.model.fitted import Model
from episodic.model.fitting import ignore_progress
from episodic.model.limits import PREDICT_ROWS
from episodic.model.parameters import Parameters, build_docstring, to_parameters, to_settings
from episodic.model.pipeline import fit_model
from episodic.model.predictor import PredictionResult
from episodic.model.settings import Settings
from episodic.model.simulation import simulate_model
from episodic.plotting import plot_effects, plot_layers, plot_predictions, render_layer_table
from episodic.preprocessing.classification_target import ClassificationTarget
from episodic.preprocessing.notes import warn_of_unknown
from episodic.preprocessing.sampling import sample_spaced_rows
from episodic.training.trainer import Trainer
from episodic.training.trainer_plan import TRAINERS
from episodic.workbook.reading.model import read_model
from episodic.workbook.write import write_workbook

# About 1% of ordinary rows exceed an unfamiliarity of 1, so a warning takes more than that.
_NOVELTY_THRESHOLD, _MAX_NOVEL_FRACTION = 2, 0.2
_NOVELTY_SAMPLE_SIZE = 5000


class _EpisodicEstimator(Parameters, BaseEstimator):  # type: ignore[misc]
    trainer: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Train the layers, one episode each. Rows with a blank target are not used in training.

        `sample_weight` has the row weights, and `groups` identifies rows that are held out
        together. Each has a value for every row, or names a column of X.
        """
        previous = getattr(self, "model_", None) if self.warm_start else None
        draft = copy(self)  # a failure must leave this estimator as it was
        data = draft._build_dataset(X, y, sample_weight, groups)
        progress = print if self.verbose else ignore_progress
        draft._set_model(fit_model(data, draft._build_settings(previous), progress, previous))
        self.__dict__ = draft.__dict__
        if self.verbose:
            print(self.layer_scores_.to_string(), f"Best layer: {self.best_layer_}", sep="\n")
        return self

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters. With `deep`, a trainer's settings appear as `trainer__name`."""
        parameters = super().get_params(deep)
        if deep and isinstance(self.trainer, Trainer):
            parameters |= {
                f"trainer__{name}": value for name, value in asdict(self.trainer).items()
            }
        return parameters

    def set_params(self, **parameters: Any) -> Self:
        """Set parameters. `trainer__name` sets a setting of the trainer, or of each in a list."""
        nested_names = [name for name in parameters if name.startswith("trainer__")]
        changes = {name.removeprefix("trainer__"): parameters.pop(name) for name in nested_names}
        super().set_params(**parameters)
        if changes:
            self.trainer = _replace_trainer_settings(self.trainer, changes)
        return self

    def _build_dataset(self, X: Any, y: Any, weights: Any = None, groups: Any = None) -> Dataset:
        X, y = to_pandas(X), to_pandas(y)
        frame = to_input_frame(X)
        targets = to_target_frame(y, len(frame))
        self._flat_target = len(targets.columns) == 1 and np.asarray(y).ndim == 1
        self._set_feature_names(list(frame.columns), has_names(X))
        self._constraints = _parse_monotonic_constraints(self.monotonic_cst, frame)
        categories = [
            str(name)
            for name, dtype in frame.dtypes.items()
            if isinstance(dtype, pd.CategoricalDtype)
        ]
        return build_dataset(
            frame,
            targets,
            isinstance(self, ClassifierMixin),
            self.inputs,
            named=has_names(X),
            categories=categories,
            split_options=SplitOptions(
                self.split, self.time, _resolve_column(groups, frame, "groups")
            ),
            period_options=PeriodOptions(self.horizon, self.resample, self.missing_periods),
            weights=_resolve_weight_column(
                weights, frame, [*targets.columns, *(self.inputs or ())]
            ),
        )

    def _set_feature_names(self, names: list[str], is_named: bool) -> None:
        self.n_features_in_ = len(names)
        self.__dict__.pop("feature_names_in_", None)
        if is_named:
            self.feature_names_in_ = np.array(names, dtype=object)

    def _build_settings(self, previous: Model | None = None) -> Settings:
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = (
                previous.settings.seed if previous else check_random_state(seed).randint(2**31 - 1)
            )
        return to_settings(vars(self) | self._constraints, int(seed))

    def _set_model(self, model: Model) -> Self:
        self.model_ = model
        self.layer_scores_ = model.build_layer_table()
        self.best_layer_ = model.best_layer
        self.output_layer_ = model.output_layer
        self.loss_curves_ = list(model.losses)
        self.evaluation_ = model.evaluation.to_frame()
        self.columns_ = describe_columns(model)
        self.notes_ = [append_hints(note, note.hints) for note in collect_notes(model)]
        return self

    def _parse_inputs(self, X: Any) -> Table:
        check_is_fitted(self)
        X = to_pandas(X)
        frame, kinds = to_input_frame(X), self.model_.encoder.kinds
        if not has_names(X) or not (
            hasattr(self, "feature_names_in_") or kinds.keys() <= set(frame)
        ):
            frame = frame.set_axis(self._get_positional_names(frame.shape[1]), axis=1)
        return self.model_.encoder.parse_frame(frame)

    def _predict(self, X: Any, layer: int | None, level: float | None = None) -> PredictionResult:
        table, predictor = self._parse_inputs(X), self.model_.predictor
        warn_of_unknown(predictor.encoder, table, self.model_.report.split.counts[0])
        predicted = predictor.predict(table, self.model_.resolve_layer_number(layer), level)
        sample = table[sample_spaced_rows(len(table), _NOVELTY_SAMPLE_SIZE)]
        is_novel = (predictor.score_novelty(sample) > _NOVELTY_THRESHOLD) & sample.complete_rows
        if is_novel.mean() > _MAX_NOVEL_FRACTION:
            scores = predictor.score_novelty(table)
            note = find_unfamiliar_rows(table, scores, np.arange(len(table)))
            warnings.warn(str(note), UnfamiliarCaseWarning, stacklevel=3)
        is_blank = ~predictor.get_predictable_rows(table)
        for values in (predicted.values, predicted.interval):
            if values is not None:
                values[..., is_blank] = np.nan
        return predicted

    def staged_predict(self, X: Any) -> Iterator[Any]:
        """Yield the result of `predict` for each layer in turn."""
        check_is_fitted(self)
        return (self.predict(X, layer) for layer in self.layer_scores_.index)

    def get_weights(self, layer: int | None = None) -> pd.DataFrame:
        """Return a layer's weights: a row per neuron and output, and a column per input."""
        check_is_fitted(self)
        return build_weight_table(self.model_, self.model_.resolve_layer_number(layer))

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the permutation importance, in the order of the columns of X."""
        check_is_fitted(self)
        importance = compute_permutation_importance(self.model_)
        return np.array(
            [importance.get(name, 0.0) for name in self._get_positional_names(self.n_features_in_)]
        )

    def explain(self, X: Any, layer: int | None = None, output: Any = None) -> pd.DataFrame:
        """Return the typical row's prediction and each input's effect, summing to the prediction.

        For two classes, the prediction is the second's probability. For more classes or several
        targets, `output` names one.
        """
        table, model = self._parse_inputs(X), self.model_
        effects = explain_predictions(
            model, table, model.resolve_layer_number(layer), resolve_output_index(model, output)
        )
        effects[~model.predictor.get_predictable_rows(table)] = np.nan
        return effects.set_axis(X.index) if isinstance(X, pd.DataFrame) else effects

    def unfamiliarity(self, X: Any) -> Floats:
        """Return each row's novelty score. Above 1, the row is unlike the training rows."""
        table = self._parse_inputs(X)
        return self.model_.predictor.score_novelty(table)

    def _get_positional_names(self, column_count: int) -> list[str]:
        require(
            column_count == self.n_features_in_,
            f"X has {column_count} features, but {type(self).__name__} is expecting "
            f"{self.n_features_in_} features as input.",
        )
        return list(getattr(self, "feature_names_in_", generate_column_names("x", column_count)))

    def to_excel(
        self,
        path: str | PathLike[str],
        *,
        data: bool = True,
        predict_rows: int = PREDICT_ROWS,
        share_labels: str | Sequence[str] | None = None,
    ) -> None:
        """Write the model as a workbook. With `data=False`, it holds no row of the table."""
        check_is_fitted(self)
        write_workbook(self.model_, Path(path), data, predict_rows, _to_names(share_labels))

    def export(
        self,
        path: str | PathLike[str],
        format: str = "sheet",
        share_labels: str | Sequence[str] | None = None,
    ) -> None:
        """Write the model as one scoring tab ("sheet") or as an Excel function ("lambda")."""
        check_is_fitted(self)
        export_spreadsheet(self.model_, Path(path), format, _to_names(share_labels))

    def to_sql(
        self,
        table: str = "cases",
        dialect: str = "duckdb",
        share_labels: str | Sequence[str] | None = None,
    ) -> str:
        """Return one SELECT of the columns of `table` and the model's predictions."""
        check_is_fitted(self)
        return export_sql(self.model_, table, dialect, _to_names(share_labels))

    def plot_layers(self) -> Any:
        """Return a matplotlib figure of the MSE by layer and of each episode's loss."""
        check_is_fitted(self)
        return plot_layers(self.model_)

    def plot_effects(self, output: Any = None) -> Any:
        """Return a matplotlib figure of the prediction against each of the leading inputs."""
        check_is_fitted(self)
        return plot_effects(self.model_, output)

    def plot_predictions(self, X: Any, y: Any) -> Any:
        """Return a matplotlib figure of predicted against actual values, or a confusion matrix."""
        return plot_predictions(self.model_, np.asarray(y), self.predict(X))

    def _html_repr(self) -> str:
        """Override scikit-learn's hook for notebooks, unless its `display` setting is "text"."""
        if hasattr(self, "model_"):
            return render_layer_table(self.model_, repr(self))
        return str(estimator_html_repr(self))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.target_tags.multi_output = isinstance(self, RegressorMixin)
        return tags


class EpisodicRegressor(RegressorMixin, _EpisodicEstimator):  # type: ignore[misc]
    __doc__ = build_docstring("An episodic deep MLP for one or several numeric targets.")

    def predict(self, X: Any, layer: int | None = None) -> Floats:
        """Return the predictions of the output layer, or of `layer`, counted from 1."""
        return self._reshape_output(self._predict(X, layer).values)

    def predict_interval(
        self, X: Any, layer: int | None = None, level: float | None = None
    ) -> tuple[Floats, Floats]:
        """Return the lower and upper bounds. The default `level` is 0.9, or the workbook's."""
        check_is_fitted(self)
        level = self.model_.predictor.level if level is None else level
        interval = self._predict(X, layer, level).interval
        assert interval is not None
        low, high = interval
        return self._reshape_output(low), self._reshape_output(high)

    def _reshape_output(self, values: Floats) -> Floats:
        return values[0] if self._flat_target else values.T


class EpisodicClassifier(ClassifierMixin, _EpisodicEstimator):  # type: ignore[misc]
    __doc__ = build_docstring("An episodic deep MLP for two or more classes.")

    def _build_dataset(self, X: Any, y: Any, weights: Any = None, groups: Any = None) -> Dataset:
        y = to_pandas(y)
        if y is not None and not isinstance(y, pd.Series | pd.DataFrame):
            y = column_or_1d(y, warn=True)
        if y is not None and (labels := np.asarray(y)).dtype.kind == "f":
            require(not np.isinf(labels).any(), "y must hold class labels; got an infinity.")
            check_classification_targets(labels[~np.isnan(labels)])
        return super()._build_dataset(X, y, weights, groups)

    @property
    def _classes(self) -> ClassificationTarget:
        assert isinstance(self.model_.target, ClassificationTarget)
        return self.model_.target

    @property
    def classes_(self) -> Objects:
        labels = self._classes.labels
        return np.array(labels, dtype=object if any(isinstance(x, str) for x in labels) else None)

    @property
    def cut_off_(self) -> float:
        """With two classes, the probability at or above which the second is predicted."""
        return self.model_.predictor.cut_off

    def predict_proba(self, X: Any, layer: int | None = None) -> Floats:
        """Return probabilities of shape (n_rows, n_classes), in the order of `classes_`."""
        return self._predict(X, layer).values.T

    def staged_predict_proba(self, X: Any) -> Iterator[Floats]:
        """Yield the result of `predict_proba` for each layer in turn."""
        check_is_fitted(self)
        return (self.predict_proba(X, layer) for layer in self.layer_scores_.index)

    def predict(self, X: Any, layer: int | None = None) -> Objects:
        """Return each row's class, from the output layer or from `layer`, counted from 1."""
        probabilities = self._predict(X, layer).values
        labels = self.classes_[self._classes.select_classes(probabilities, self.cut_off_)]
        is_blank = np.isnan(probabilities[0])
        return np.where(is_blank, np.array(None), labels) if is_blank.any() else labels


def _replace_trainer_settings(trainer: Any, changes: dict[str, Any]) -> Any:
    if isinstance(trainer, list | tuple):
        return [_replace_trainer_settings(item, changes) for item in trainer]
    if isinstance(trainer, str) and trainer in TRAINERS:
        trainer = TRAINERS[trainer]()
    names = ", ".join(f"trainer__{name}" for name in changes)
    require(
        isinstance(trainer, Trainer) and changes.keys() <= asdict(trainer).keys(),
        f"{names} needs a trainer with such a setting; got trainer={trainer!r}.",
    )
    return replace(trainer, **changes)


def _parse_monotonic_constraints(monotonic_cst: Any, frame: pd.DataFrame) -> dict[str, Any]:
    """Convert `monotonic_cst`, a mapping by name or a list with one value per column."""
    if monotonic_cst is None:
        return {}
    if not isinstance(monotonic_cst, Mapping):
        require(
            np.shape(monotonic_cst) == (frame.shape[1],),
            f"monotonic_cst must be a dict, or have a value for each of the {frame.shape[1]} "
            f"columns; got {monotonic_cst!r}.",
        )
        monotonic_cst = dict(zip(frame.columns, monotonic_cst, strict=True))
    directions = {
        str(name): direction for name, direction in monotonic_cst.items() if direction != 0
    }
    orders = {
        str(name): list(map(format_cell, dtype.categories))
        for name, dtype in select_columns(frame, directions).dtypes.items()
        if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered
    }
    return {"monotonic_cst": directions, "orders": orders}


def _to_names(names: str | Sequence[str] | None) -> Sequence[str]:
    return [names] if isinstance(names, str) else names or ()


def _resolve_column(argument: Any, frame: pd.DataFrame, parameter: str) -> pd.Series[Any] | None:
    """Return the column of `frame` that `argument` names, or else `argument` as a Series."""
    if argument is None:
        return None
    if isinstance(argument, str):
        return frame.iloc[:, find_names([argument], list(frame.columns))[0]]
    values, name = np.asarray(argument), getattr(argument, "name", None)
    require(
        values.shape == (len(frame),),
        f"{parameter} needs a value for each of the {len(frame):,} rows; its shape is "
        f"{values.shape}.",
    )
    return pd.Series(values, frame.index, name=str(name or parameter))


def _resolve_weight_column(
    argument: Any, frame: pd.DataFrame, reserved_names: list[str]
) -> pd.Series[Any] | None:
    """Return the weights, renamed if they only share a column's name, as 1 / X["variance"] does."""
    weights = _resolve_column(argument, frame, "sample_weight")
    if weights is None or isinstance(argument, str):
        return weights
    name = str(weights.name)
    if name in frame and name not in reserved_names and are_proportional(weights, frame[name]):
        return weights
    while normalize_name(name) in map(normalize_name, [*frame.columns, *reserved_names]):
        name += " (weights)"
    return weights.rename(name)


def read_workbook(path: str | PathLike[str]) -> EpisodicRegressor | EpisodicClassifier:
    """Return the fitted estimator that a workbook describes, with all edits and the override."""
    model = read_model(Path(path))
    classes = model.target.labels is not None
    estimator = (EpisodicClassifier if classes else EpisodicRegressor)(
        **to_parameters(model.settings, classes)
    )
    estimator._flat_target = len(model.target.names) == 1
    excluded_statuses = (ColumnStatus.TARGET, ColumnStatus.WEIGHT, ColumnStatus.IGNORED)
    statuses = model.report.column_status
    names = [name for name, status in statuses.items() if status not in excluded_statuses]
    estimator._set_feature_names(names, model.report.has_column_names)
    return estimator._set_model(model)


def simulate(
    X: Any, y: Any, path: str | PathLike[str], **parameters: Any
) -> EpisodicRegressor | EpisodicClassifier:
    """Write a learning workbook, and return the estimator that its formulas arrive at.

    `parameters` are an estimator's, and `classic` is on unless it is turned off. Text or boolean
    targets are classes.
    """
    classes = np.asarray(y).dtype.kind in "bOUS"
    parameters.setdefault("classic", True)
    estimator = (EpisodicClassifier if classes else EpisodicRegressor)(**parameters)
    data = estimator._build_dataset(X, y)
    estimator._set_model(simulate_model(data, estimator._build_settings())).to_excel(path)
    return estimator
