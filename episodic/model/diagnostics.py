"""Diagnostics of a fitted model."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from episodic.arrays import Floats, Ints
from episodic.data.column_status import ColumnStatus
from episodic.data.parsing.dates import to_datetime_index
from episodic.data.table import Labels, Table
from episodic.data.time_index import TimeIndex
from episodic.diagnostics import Diagnostic, Severity
from episodic.errors import Option, OptionHint
from episodic.formatting import format_count, format_list, quote_value
from episodic.model.fitted import Model
from episodic.model_selection.splits import MIN_ROWS_TO_SPLIT, Role
from episodic.preprocessing.encoder import Encoder
from episodic.preprocessing.text_features import HasOption

MIN_PREDICTED_FRACTION = 0.05  # of the rows of a class
MIN_CATEGORY_ROWS = 10


def collect_notes(model: Model) -> list[Diagnostic]:
    return [*model.report.notes, *derive_notes(model), *diagnose_unpredicted_classes(model)]


def derive_notes(model: Model) -> Iterator[Diagnostic]:
    """Yield the diagnostics that follow from stored values, so their text is not read back."""
    yield from _diagnose_split(model)
    yield from _diagnose_contents(model)
    if model.traces:
        fitted, tolerance = model.report.scores.mses, 1e-10 * model.target.variance
        if not np.allclose(model.scores.mses, fitted, 1e-6, tolerance, equal_nan=True):
            yield Diagnostic(
                "model_retrained",
                "The workbook has learned again since it was written. The MSEs by layer are "
                "current; the other quoted errors describe the original model.",
            )
    elif model.report.signature not in (None, model.predictor.signature):
        yield Diagnostic(
            "model_edited",
            "The model was edited after it was fitted. The quoted errors and the intervals still "
            "describe the original model.",
            Severity.WARNING,
        )
    if (confusion := model.evaluation.confusion) is not None:
        missed = np.flatnonzero(confusion.any(axis=1) & ~confusion.any(axis=0))
        if labels := [quote_value(model.target.predicted_names[index]) for index in missed]:
            yield Diagnostic(
                "classes_never_predicted",
                f"The model never predicted {format_list(labels)} in its evaluation. Use the "
                "probabilities to find such cases.",
                Severity.WARNING,
            )


def _diagnose_split(model: Model) -> Iterator[Diagnostic]:
    split, hints = model.report.split, (OptionHint(Option.SPLIT),)
    if not split.counts[Role.VALIDATION]:
        is_requested = model.settings.validation == 0
        minimum = f"{MIN_ROWS_TO_SPLIT} distinct rows, and more if its classes interleave finely"
        reason = "" if is_requested else f" (a table needs {minimum})"
        yield Diagnostic(
            "no_validation_rows",
            f"No rows are held out for validation{reason}, so the layers are trained and chosen "
            "on the same rows.",
            Severity.WARNING,
        )
    elif split.groups:
        message = f"Rows with the same {quote_value(split.groups)} are held out together."
        yield Diagnostic("group_split", message)
    elif split.by_time and split.time_column is None:
        yield Diagnostic("time_split", "The table's last rows are held out.")
    elif split.time_column and not split.latest_train:
        yield Diagnostic(
            "time_split",
            f"The latest rows by {quote_value(split.time_column)} are held out, so the errors show "
            "how well the model predicts the future.",
            hints=hints,
        )
    if split.latest_train and split.time_column:
        message = (
            f"This is a time series by {quote_value(split.time_column)}, so the errors show how "
            "well the model forecasts."
        )
        other_inputs = model.encoder.kinds.keys() - {split.time_column, *model.encoder.series}
        if other_inputs and not model.settings.resample:
            message += " They assume that you know the other inputs' future values."
        yield Diagnostic("time_series", message, hints=hints)


def _diagnose_contents(model: Model) -> Iterator[Diagnostic]:
    contents = model.contents
    if (panel := contents.panel) and model.settings.horizon:
        periods = format_count(model.settings.horizon, "period")
        message = f"Predict holds the next {periods}, and Forecast charts them."
        if len(model.encoder.kinds) > 1 + len(panel.series) and not model.settings.resample:
            message += " Their other inputs are placeholders: type in what you expect."
        yield Diagnostic("future_rows", message)
    if contents.rows and not model.has_all_rows:
        yield Diagnostic(
            "rows_sampled",
            f"To keep the workbook quick, Data shows a sample: {len(contents.rows.roles):,} of "
            f"{sum(model.report.split.counts):,} rows. The model and its errors are the same as "
            "with all rows shown.",
        )
    if any(contents.unlabelled_counts):
        written_count, total_count = contents.unlabelled_counts
        rows = f"{format_count(total_count, 'row')} without a target"
        message = f"{rows} went to Predict."
        if written_count < total_count:
            message = (
                f"Of {rows}, Predict has the first {written_count:,}. Score the file to get all."
            )
        yield Diagnostic("unlabelled_rows", message, Severity.NOTICE)


def diagnose_unpredicted_classes(model: Model) -> Iterator[Diagnostic]:
    if counts := model.evaluation.cut_offs:
        positives = counts.true_positives + counts.false_positives
        positive_count = positives[counts.find_index(model.predictor.cut_off)]
        if positive_count < MIN_PREDICTED_FRACTION * counts.true_positives[0]:
            yield report_extreme_cut_off(too_high=True)
        elif positives[0] - positive_count < MIN_PREDICTED_FRACTION * counts.false_positives[0]:
            yield report_extreme_cut_off(too_high=False)


def report_extreme_cut_off(too_high: bool) -> Diagnostic:
    cases, change = ("hardly any", "lower") if too_high else ("nearly every", "higher")
    return Diagnostic(
        "extreme_cut_off",
        f"At this cut-off, {cases} case is flagged. Use the probabilities, or set a {change} "
        "cut-off on the Decisions tab.",
        Severity.WARNING,
    )


def report_added_rows(row_count: int) -> Diagnostic:
    return Diagnostic(
        "rows_not_counted",
        f"Data has {format_count(row_count, 'row')} more than the model was fitted with. The extra "
        "rows count in no MSE, and nothing was learned from them. Fit again to use them.",
        Severity.WARNING,
    )


def diagnose_outliers(row_numbers: Ints) -> Iterator[Diagnostic]:
    if len(row_numbers):
        yield Diagnostic(
            "target_outliers",
            f"Check the target in row {format_list(map(str, row_numbers))}: it is so far from the "
            "others that it may be a typo. Training used a less extreme value, but the errors are "
            "measured against the value that you gave.",
            Severity.WARNING,
        )


def diagnose_partial_period(timeline: TimeIndex | None, time: float | None) -> Iterator[Diagnostic]:
    if timeline and time is not None:
        period = f"{time:.15g}"
        if timeline.dated:
            period = str(to_datetime_index(np.array([time]))[0]).removesuffix(" 00:00:00")
        yield Diagnostic(
            "partial_last_period",
            f"The last period, {period}, is far below the ones before it and may be incomplete, "
            "so the forecast does not follow it. If the fall is real, fit again when you have the "
            "next period.",
            Severity.WARNING,
            {"period": period},
        )


def diagnose_thin_categories(inputs: Table, encoder: Encoder) -> Iterator[Diagnostic]:
    """Report the categories with few rows. Only the labels that `encoder` stores are quoted."""
    descriptions = {}
    for name, values in inputs.columns.items():
        features = [encoder.features[index] for index in encoder.feature_indices.get(name, ())]
        if not isinstance(values, Labels) or any(isinstance(f, HasOption) for f in features):
            continue
        row_levels, levels = values.factorize_levels()
        counts = zip(levels, np.bincount(row_levels), strict=True)
        if thin := {level: count for level, count in counts if level and count < MIN_CATEGORY_ROWS}:
            text = f"{len(thin):,} of the {len(levels):,} values of {quote_value(name)}"
            if len(thin) <= 3 and thin.keys() <= set(encoder.list_categories(name)):
                text = f"{format_list(map(quote_value, thin))} in {quote_value(name)}"
            descriptions[text] = sum(thin.values())
    if descriptions:
        texts = sorted(descriptions, key=lambda text: -descriptions[text])
        remainder = f"; and {format_count(len(texts) - 3, 'more column')}" if texts[3:] else ""
        yield Diagnostic(
            "thin_categories",
            f"Predictions are rough for categories with under {MIN_CATEGORY_ROWS} rows: "
            f"{'; '.join(texts[:3])}{remainder}.",
            Severity.NOTICE,
        )


def diagnose_newly_varying_columns(model: Model, new_rows: pd.DataFrame) -> Iterator[Diagnostic]:
    """Report the columns that `model` left out as constant or empty, but that `new_rows` vary."""
    if names := [
        quote_value(name)
        for name, status in model.report.column_status.items()
        if status in (ColumnStatus.CONSTANT, ColumnStatus.EMPTY) and name in new_rows
        if len(new_rows[[name]].dropna().drop_duplicates()) > 1
    ]:
        yield Diagnostic(
            "excluded_columns_vary",
            f"The new rows differ in {format_list(names)}, which the model leaves out because its "
            "first rows did not. To use it, fit again on the full table.",
            Severity.WARNING,
        )


def find_unfamiliar_rows(
    table: Table, unfamiliarity: Floats, row_numbers: Ints
) -> Diagnostic | None:
    """Return a warning about novel rows. Rows with blanks are skipped, as they are imputed."""
    rows = row_numbers[(unfamiliarity > 1) & table.complete_rows]
    if not len(rows):
        return None
    return Diagnostic(
        "unfamiliar_rows",
        f"Unfamiliar: {format_count(len(rows), 'row')} unlike any that the model learned from "
        f"(row {format_list(map(str, rows))}). Treat such predictions with care. About 1 ordinary "
        "row in 100 is flagged.",
        Severity.WARNING,
    )
