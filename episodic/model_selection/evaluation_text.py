"""Descriptions of an evaluation, for Summary, the command and notebooks."""

import math
from collections.abc import Iterator, Mapping

from episodic.data.number_formats import NumberFormat
from episodic.data.table import Kind
from episodic.formatting import format_count, format_significant, quote_value, truncate_text
from episodic.model_selection.evaluation import Evaluation, MetricResult
from episodic.model_selection.folds import MIN_ROWS_TO_FOLD
from episodic.model_selection.held_out import EvaluationBasis, EvaluationProtocol, NaiveMethod
from episodic.model_selection.metrics import METRICS, PRIMARY_METRIC
from episodic.preprocessing.targets import Target

OVERFITTING = (
    "Yes: later layers fit the training rows better, but the validation rows clearly worse."
)
NO_OVERFITTING = "No sign of it."
OVERFITTING_UNKNOWN = "Cannot be judged without validation rows."

_MAX_WINNING_RATIO = 0.99  # to beat a baseline is to have at most this share of its error
_MAX_BASELINE_RATIO = 0.97  # below this fraction of the model's error, a baseline is better
_ERROR_TOLERANCE = 1e-4  # as a share of the naive guess's error
_TARGETS_DESCRIBED = 3
_BASES = {
    EvaluationBasis.TEST: "Measured on {}, kept aside for this test.",
    EvaluationBasis.BACKTEST: "Measured by a backtest: the model was fitted again as of "
    "{origins}, and forecast {}, up to {horizon} ahead.",
    EvaluationBasis.FOLDS: "Measured on {} by cross-validation: each was predicted by a "
    "refit without it.",
    EvaluationBasis.VALIDATION: "Measured on {}, held out for validation. They also chose "
    "the layer.",
    EvaluationBasis.TRAINING: "Measured on {} that the model learned from. Expect larger "
    "errors on new rows.",
}
# The first of these metrics that an evaluation has is compared with the baselines.
_CONTEXTS = {
    "_without_suspects": "Without the suspect inputs",
    "_known": "For known groups",
    "_trimmed": "On the other rows",
    "": "",
}
_NAIVE = {Kind.NUMBER: "always guessing the average", Kind.CATEGORY: "guessing the commonest class"}
_NAIVE_FORECASTS = {
    NaiveMethod.LAST: "repeating the last value",
    NaiveMethod.YEAR: "repeating the same period last year",
    NaiveMethod.WEEK: "repeating the last week",
    NaiveMethod.DAY: "repeating the last day",
    NaiveMethod.CYCLE: "repeating the last cycle",
}


def describe_evaluation(
    evaluation: Evaluation,
    target: Target,
    weights: str | None = None,
    number_formats: Mapping[str, NumberFormat] | None = None,
) -> Iterator[str]:
    """Yield sentences, the last of which names the basis. `weights` is the weight column."""
    if not evaluation.metrics:
        yield "Every layer has diverged, so there is no error to quote. Lower the learning rate."
        return
    protocol, primary_measure = evaluation.protocol, PRIMARY_METRIC[target.kind]

    def get_metrics(suffix: str = "") -> list[MetricResult]:
        return [
            metric for metric in evaluation.metrics if metric.measure == primary_measure + suffix
        ]

    primary_metrics = get_metrics()
    formats = dict.fromkeys(target.names, NumberFormat()) | dict(number_formats or {})
    if protocol.suspects:
        yield _describe_suspects(evaluation, target.names[0], formats[target.names[0]])
    for name in target.names[:_TARGETS_DESCRIBED]:
        yield from _describe_accuracy(evaluation, name, formats[name])
    if trimmed := get_metrics("_trimmed"):
        format_error = formats[trimmed[0].target].format_difference
        yield (
            f"Most of the error comes from row {protocol.dominant_rows}. "
            f"The RMSE of {truncate_text(trimmed[0].target)} is "
            f"{format_error(primary_metrics[0].model)} with, and "
            f"{format_error(trimmed[0].model)} without."
        )
    if evaluation.basis == EvaluationBasis.TRAINING and evaluation.rows < MIN_ROWS_TO_FOLD:
        yield "There are too few rows to judge whether the model would predict new ones."
    else:
        suffix, context = next(item for item in _CONTEXTS.items() if get_metrics(item[0]))
        verdict = _describe_baseline_comparison(get_metrics(suffix), target.kind, protocol)
        yield f"{context}, {verdict[0].lower()}{verdict[1:]}" if context else verdict
    if protocol.groups:
        yield _describe_group_errors(evaluation, primary_metrics[0])
    basis = _BASES[evaluation.basis].format(
        format_count(evaluation.rows, "row"),
        origins=format_count(protocol.origins, "earlier date"),
        horizon=format_count(protocol.horizon, protocol.period),
    )
    yield f"{basis} Every figure is weighted by {quote_value(weights)}." if weights else basis


def is_uninformative(evaluation: Evaluation, target: Target) -> bool:
    """Return whether the model predicts no target better than a constant does."""
    return evaluation.protocol.naive not in _NAIVE_FORECASTS and all(
        metric.model >= _MAX_WINNING_RATIO * metric.naive
        for metric in evaluation.metrics
        if metric.measure == PRIMARY_METRIC[target.kind]
    )


def _describe_suspects(evaluation: Evaluation, target: str, number_format: NumberFormat) -> str:
    name = "accuracy" if evaluation.find_metric(target, "accuracy") else "rmse"
    metrics = (
        evaluation.find_metric(target, name + suffix) for suffix in ("", "_without_suspects")
    )
    included, excluded = (
        f"{metric.model:.1%}"
        if name == "accuracy"
        else number_format.format_difference(metric.model)
        for metric in metrics
        if metric
    )
    return (
        f"Possible leak: {evaluation.protocol.suspects} all but determines the target. "
        f"{METRICS[name].title} is {included} with it, and {excluded} without."
    )


def _describe_group_errors(evaluation: Evaluation, new: MetricResult) -> str:
    text = f"These errors are for new groups of {quote_value(evaluation.protocol.groups)}."
    if known := evaluation.find_metric(new.target, f"{new.measure}_known"):
        text += (
            f" For groups that the model knows, its {METRICS[new.measure].title} is "
            f"{format_significant(known.model)}, against {format_significant(new.model)} "
            f"for new ones."
        )
    return text


def _describe_accuracy(
    evaluation: Evaluation, target: str, number_format: NumberFormat
) -> Iterator[str]:
    metrics_by_name = {
        metric.measure: metric for metric in evaluation.metrics if metric.target == target
    }
    name = truncate_text(target)
    if "mae" in metrics_by_name:
        percent, r2 = metrics_by_name["relative_mae"].model, metrics_by_name["r2"].model
        percent_text = (
            ""
            if math.isnan(percent) or number_format.suffix == "%"
            else f", or {format_significant(100 * percent, 2)}%"
        )
        text = (
            f"Predictions of {name} are typically off by "
            f"{number_format.format_difference(metrics_by_name['mae'].model)}{percent_text}."
        )
        if r2 > 0:
            text += f" They explain {min(round(100 * r2, 1), 99.9):g}% of its variation (R²)."
        yield text
    elif "rmse" in metrics_by_name:
        rmse = format_significant(metrics_by_name["rmse"].model)
        yield f"Predictions of {name} have an RMSE of {rmse}."
    elif "accuracy" in metrics_by_name:
        accuracy = metrics_by_name["accuracy"]
        text = f"It predicts {name} correctly for {accuracy.model:.1%} of rows"
        if not math.isnan(accuracy.naive):
            text += f" ({accuracy.naive:.1%} by {_NAIVE[Kind.CATEGORY]})"
        yield text + "."
        if "auc" in metrics_by_name and not math.isnan(auc := metrics_by_name["auc"].model):
            yield f"It ranks the rows with an AUC of {auc:.2f} (0.5 is chance, and 1 is perfect)."


def _describe_baseline_comparison(
    metrics: list[MetricResult], kind: Kind, protocol: EvaluationProtocol
) -> str:
    def aggregate_errors(method: str) -> float:
        """Return the norm over the targets, each relative to its naive error if that is known."""
        ratios = [
            getattr(metric, method) / (metric.naive if metric.naive > 0 else 1)
            for metric in metrics
        ]
        floor = _ERROR_TOLERANCE if metrics[0].naive > 0 else 1e-300
        return max(math.hypot(*ratios), floor)

    def compute_error_ratio(baseline: str) -> float:
        return aggregate_errors("model") / aggregate_errors(baseline)

    naive_ratio, linear_ratio = map(compute_error_ratio, ("naive", "linear"))
    is_forecast = protocol.naive in _NAIVE_FORECASTS
    error = "error (RMSE)" if kind == Kind.NUMBER else "error (log loss)"
    method = _NAIVE_FORECASTS.get(protocol.naive, _NAIVE[kind])
    if protocol.scarcity and not is_forecast:
        return (
            f"With {protocol.scarcity}, there are too few to tell whether the model beats {method}."
        )
    if naive_ratio >= _MAX_WINNING_RATIO:
        if is_forecast:
            return f"The model does not beat {method}, so that guess would serve at least as well."
        if aggregate_errors("linear") < _MAX_BASELINE_RATIO * aggregate_errors("naive"):
            return f"The model does not beat {method}, though a linear model does."
        return f"The model does not beat {method}: it found nothing useful in these inputs."

    naive = "" if math.isnan(naive_ratio) else f"{_format_reduction(naive_ratio)} that of {method}"
    if linear_ratio >= _MAX_WINNING_RATIO:
        if is_forecast:
            return (
                f"Its {error} is {naive}. The layers add nothing to a linear model of the same "
                "inputs."
            )
        text = "The model does not beat a linear model, which would serve as well."
        if 1 / linear_ratio < _MAX_BASELINE_RATIO:
            gap = min(round(100 - 100 / linear_ratio), 99)
            text = f"The model does not beat a linear model, whose error is {gap}% lower."
        return f"{text} Its own {error} is {naive}." if naive else text
    linear = f"{_format_reduction(linear_ratio)} a linear model's"
    comparisons = (naive, linear) if is_forecast else (linear, naive)
    return f"Its {error} is {', and '.join(filter(None, comparisons))}."


def _format_reduction(error_ratio: float) -> str:
    return f"{min(round(100 - 100 * error_ratio), 99)}% lower than"
