"""A fitted model: a predictor, its evaluation, and the rows that its workbook shows."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from episodic.arrays import Floats
from episodic.data.column_status import ColumnStatus
from episodic.data.number_formats import NumberFormat
from episodic.data.privacy import MIN_ROWS_TO_ANONYMIZE
from episodic.data.row_matching import Checksum
from episodic.data.table import Table
from episodic.diagnostics import Diagnostic
from episodic.errors import EpisodicError, require, require_integer
from episodic.model.predictor import Predictor
from episodic.model.settings import Settings
from episodic.model.workbook_contents import WorkbookContents
from episodic.model_selection.evaluation import Evaluation
from episodic.model_selection.layer_selection import (
    LayerScores,
    find_overfitting_layers,
    score_layers,
    select_best_layer,
)
from episodic.model_selection.splits import Role, SplitRecord
from episodic.network.stack import Stack
from episodic.preprocessing.encoder import Encoder
from episodic.preprocessing.encoder_fitting import describe_numeric_columns
from episodic.preprocessing.targets import Target
from episodic.training.trace import TrainingTrace

BASELINES = ("Linear model", "Naive guess")


@dataclass(frozen=True)
class FitReport:
    """Statistics and diagnostics of the table that a model was fitted on."""

    split: SplitRecord
    column_status: Mapping[str, ColumnStatus]
    blank_counts: Mapping[str, int]
    scores: LayerScores  # on all rows of each role
    baseline_mses: Floats  # baseline × role
    signature: int | None  # the predictor's, to tell whether it has been edited since
    notes: tuple[Diagnostic, ...] = ()
    introduction: tuple[str, ...] = ()
    importance: Mapping[str, float] | None = None  # kept for a workbook without data
    rare_classes: tuple[int, ...] = ()  # indices of classes whose labels would identify rows
    checksum: Checksum | None = None  # to recognise the rows in a table that has grown
    has_column_names: bool = True  # False if they were generated for an array
    number_formats: Mapping[str, NumberFormat] = field(default_factory=dict)  # of source columns

    def get_number_format(self, column: str) -> NumberFormat:
        return self.number_formats.get(column, NumberFormat())

    @property
    def weight_column(self) -> str | None:
        statuses = self.column_status.items()
        return next((name for name, status in statuses if status == ColumnStatus.WEIGHT), None)


@dataclass(frozen=True)
class Model:
    settings: Settings
    predictor: Predictor
    evaluation: Evaluation
    contents: WorkbookContents
    report: FitReport
    override: int | None = None
    costs: tuple[float, float] = (1.0, 1.0)  # of a miss and of a false alarm, for two classes
    losses: tuple[list[float], ...] = ()  # each episode's history
    traces: tuple[TrainingTrace, ...] = ()  # in a learning workbook

    @property
    def encoder(self) -> Encoder:
        return self.predictor.encoder

    @property
    def target(self) -> Target:
        return self.predictor.target

    @property
    def stack(self) -> Stack:
        return self.predictor.stack

    @property
    def has_all_rows(self) -> bool:
        """Whether Data has every row of the fit."""
        return len(self.contents.live_roles) == len(self.report.split.roles)

    @cached_property
    def focus(self) -> Table:
        """The inputs of the Predict row in focus, or an example's if it has no prediction."""
        number = self.contents.focus_case
        case = self.contents.unlabelled.inputs[number - 1 : number]
        if case.filled_rows.any() and self.output_layer:
            return case
        rows = self.contents.rows
        return rows.inputs[np.array([self.example_index])] if rows else self.encoder.example_row

    @cached_property
    def example_index(self) -> int:
        """The index of a Data row whose prediction is further from the typical case's than most."""
        assert self.contents.rows
        tables, layer = (
            (self.contents.rows.inputs, self.encoder.typical_row),
            self.output_layer or 1,
        )
        predicted, typical = (self.predictor.predict(table, layer).values for table in tables)
        distances = np.abs(predicted - typical).sum(axis=0)
        is_complete = tables[0].complete_rows
        candidates = np.flatnonzero(is_complete == is_complete.any())
        return int(
            candidates[np.argsort(distances[candidates], kind="stable")[int(0.8 * len(candidates))]]
        )

    @cached_property
    def scores(self) -> LayerScores:
        """The layers' scores: recomputed if Data has all rows of a role, or else as fitted."""
        mses, standard_errors = (array.copy() for array in self.report.scores)
        if rows := self.contents.rows:
            actual, live = self.target.extract_values(rows.targets), list(self.contents.live_roles)
            by_layer = self.predictor.predict_by_layer(self.encoder.apply(rows.inputs))
            errors = np.array(
                [self.target.compute_squared_errors(values, actual) for values in by_layer]
            )
            live_mses, standard_errors = score_layers(errors, rows.roles, rows.weights)
            mses[:, live] = live_mses[:, live]
        diverged = [number - 1 for number in self.diverged_layers]
        mses[diverged], standard_errors[diverged] = np.nan, np.nan
        return LayerScores(mses, standard_errors)

    @cached_property
    def diverged_layers(self) -> list[int]:
        return [number for number, trace in enumerate(self.traces, start=1) if trace.diverged]

    @property
    def layer_mses(self) -> Floats:
        """The MSEs on which layers are compared."""
        return self.scores.mses[:, self.report.split.selection_role]

    @cached_property
    def best_layer(self) -> int | None:
        return select_best_layer(self.layer_mses, self.target.variance)

    @property
    def is_overfitting(self) -> bool:
        return bool(find_overfitting_layers(self.scores, self.target.variance).any())

    @property
    def output_layer(self) -> int | None:
        """The override, or else the best layer; None if that layer has diverged."""
        layer = self.override or self.best_layer
        return None if layer in self.diverged_layers else layer

    def build_layer_table(self) -> pd.DataFrame:
        """Without validation rows, `validation_mse` repeats the training MSE."""
        mses = {"train_mse": self.scores.mses[:, Role.TRAINING], "validation_mse": self.layer_mses}
        if self.report.split.counts[Role.TEST]:
            mses["test_mse"] = self.scores.mses[:, Role.TEST]
        return pd.DataFrame(mses, pd.RangeIndex(1, len(self.stack.layers) + 1, name="layer"))

    def resolve_layer_number(self, layer: int | None) -> int:
        if layer is None:
            layer = self.override or self.best_layer
        if layer is None:
            raise EpisodicError("Every layer has diverged. Lower the learning rates.")
        require_integer("layer", layer, 1, len(self.stack.layers))
        require(layer not in self.diverged_layers, f"Layer {layer} has diverged. Lower its rate.")
        return layer

    def strip_row_data(self) -> Model:
        """Return the model without any row of the table, and without training traces."""
        require(
            not self.diverged_layers, "A model with a diverged layer cannot be saved without data."
        )
        row_count = sum(self.report.split.counts)
        require(
            row_count >= MIN_ROWS_TO_ANONYMIZE,
            f"A model of only {row_count} rows gives those rows away, so it cannot be saved "
            f"without data. That takes {MIN_ROWS_TO_ANONYMIZE} rows or more.",
        )
        target = self.target.mask_labels(self.report.rare_classes)
        encoder = self.encoder
        if self.traces and (rows := self.contents.rows):  # its ranges are exact, and so reveal rows
            encoder = describe_numeric_columns(encoder, rows.inputs, exact=False)
        return replace(
            self,
            predictor=replace(self.predictor, encoder=encoder, target=target),
            evaluation=self.evaluation.strip_row_data(),
            contents=self.contents.strip_row_data(self.encoder, self.settings.horizon),
            report=replace(self.report, scores=self.scores),
            traces=(),
        )
