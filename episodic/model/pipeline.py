"""The fit pipeline: split, preprocess, run the episodes, select, calibrate, evaluate."""

from collections.abc import Sequence
from dataclasses import replace

from episodic.data.dataset import Dataset, UnlabelledRows
from episodic.forecasting.horizon import generate_future_rows
from episodic.formatting import format_list, quote_value
from episodic.model.calibration import calibrate_predictor, calibrate_totals
from episodic.model.cell_budget import count_rows_within_budget, estimate_row_cost
from episodic.model.cross_validation import predict_held_out
from episodic.model.fitted import Model
from episodic.model.fitting import (
    FitContext,
    ignore_progress,
    preprocess_dataset,
    select_layer,
    train_network,
)
from episodic.model.fitting import ProgressCallback as ProgressCallback
from episodic.model.forecast_selection import select_forecast_component
from episodic.model.label_sharing import validate_label_sharing
from episodic.model.limits import MAX_PREDICT_ROWS, PREDICT_ROWS
from episodic.model.partition import create_splitter, split_dataset
from episodic.model.predictor import Predictor
from episodic.model.reporting import build_report, evaluate_predictor
from episodic.model.settings import Settings
from episodic.model.workbook_contents import WorkbookContents, sample_contents
from episodic.model_selection.metrics import METRICS
from episodic.preprocessing.validation import validate_numbers
from episodic.threads import limit_to_one_thread

_WEIGHT_CELLS = 4  # for each row of Data


def fit_model(
    data: Dataset,
    settings: Settings,
    progress: ProgressCallback = ignore_progress,
    previous: Model | None = None,
    shared_columns: Sequence[str] | None = None,
) -> Model:
    """Fit a model. The layers of `previous` are kept, for a warm start.

    Pass `shared_columns` for a workbook without data, to validate its labels before training.
    """
    validate_numbers(data, settings.bounds)
    future_rows = generate_future_rows(data, settings.horizon, MAX_PREDICT_ROWS)
    with limit_to_one_thread():
        splitter = create_splitter(data, settings)
        forecast = select_forecast_component(data, settings, previous)

        partition = split_dataset(splitter, settings)
        context = preprocess_dataset(partition, settings, forecast, previous)
        if shared_columns is not None:
            validate_label_sharing(context.encoder, context.target, shared_columns)
        predictor, losses = train_network(context, progress, previous)
        selection = select_layer(context, predictor)
        held_out = predict_held_out(context, selection, progress)
        predictor = calibrate_predictor(context, predictor, held_out)
        evaluation = evaluate_predictor(context, predictor, held_out)

        contents = _select_workbook_contents(context, predictor, future_rows)
        if panel := contents.panel:
            factors = calibrate_totals(context, predictor, held_out, len(panel.future_times))
            contents = replace(contents, panel=replace(panel, total_factors=factors))
        report = build_report(context, predictor, selection)
    model = Model(settings, predictor, evaluation, contents, report, losses=losses)
    if data.leak_suspects:
        progress("Testing without the suspect inputs")
        model = _add_metrics_without_suspects(model, data)
    return copy_user_choices(previous, model) if previous else model


def copy_user_choices(previous: Model, model: Model) -> Model:
    """Return `model` with the interval level, the cut-off and the costs of `previous`."""
    predictor = replace(
        model.predictor, level=previous.predictor.level, cut_off=previous.predictor.cut_off
    )
    return replace(model, predictor=predictor, costs=previous.costs)


def _add_metrics_without_suspects(model: Model, data: Dataset) -> Model:
    """Return `model` with the metrics of the same fit without the suspected leaks."""
    reduced_data = replace(data.drop_inputs(data.leak_suspects), leak_suspects=())
    reduced_model = fit_model(reduced_data, replace(model.settings, horizon=0))
    metrics = list(model.evaluation.metrics)
    for metric in reduced_model.evaluation.metrics:
        if (measure := f"{metric.measure}_without_suspects") in METRICS:
            metrics.append(metric._replace(measure=measure))
    suspects = format_list(map(quote_value, data.leak_suspects))
    protocol = model.evaluation.protocol._replace(suspects=suspects)
    evaluation = replace(model.evaluation, metrics=tuple(metrics), protocol=protocol)
    return replace(model, evaluation=evaluation)


def _select_workbook_contents(
    context: FitContext, predictor: Predictor, future_rows: UnlabelledRows
) -> WorkbookContents:
    data, encoder, partition = context.data, context.encoder, context.partition
    stack = predictor.stack
    layer_cells = [
        layer.neurons + layer.curve_count + layer.input_count * stack.has_product_inputs(number)
        for number, layer in enumerate(stack.layers, start=1)
    ]
    column_count, output_count = len(encoder.columns), len(context.target.predicted_names)
    hidden_products = sum(
        layer.neurons * stack.count_hidden_inputs(number)
        for number, layer in enumerate(stack.layers, start=1)
    )
    row_cost = estimate_row_cost(
        column_count, len(encoder.features), output_count, layer_cells, hidden_products
    )
    if data.weights is not None:
        row_cost += _WEIGHT_CELLS
    capacity = count_rows_within_budget(
        context.settings.cell_budget, column_count, row_cost, classes=data.labels is not None
    )
    capacity -= max(len(future_rows) - PREDICT_ROWS, 0)
    contents = sample_contents(capacity, data, partition.roles, partition.rng)
    return contents.add_forecast(data, future_rows)
