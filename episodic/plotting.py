"""Notebook output for a fitted model: an HTML table and Matplotlib charts."""

import html
import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import ConfusionMatrixDisplay

from episodic.arrays import Objects
from episodic.data.table import Kind, Labels
from episodic.inspection.explanations import resolve_output_index
from episodic.inspection.headline import build_headline
from episodic.inspection.permutation_importance import compute_permutation_importance
from episodic.inspection.response_curves import build_value_grid
from episodic.model.fitted import Model

_MAX_PANELS, _GRID_SIZE = 6, 25


def render_layer_table(model: Model, title: str) -> str:
    table = model.build_layer_table()
    table[""] = ["◄ output" if layer == model.output_layer else "" for layer in table.index]
    answers, other_notes = build_headline(model)
    sections = [*answers.items(), ("Worth knowing", other_notes)]
    notes = "".join(
        f"<p><b>{heading}</b> {html.escape(' '.join(map(str, lines)))}</p>"
        for heading, lines in sections
        if lines
    )
    body = table.to_html(float_format="{:.5g}".format, na_rep="diverged")
    return f"<div><p><code>{html.escape(title)}</code></p>{body}{notes}</div>"


def plot_effects(model: Model, output: object) -> Any:
    """Plot the typical row's prediction as each of the most important inputs varies."""
    index, layer = resolve_output_index(model, output), model.resolve_layer_number(None)
    columns = {column.name: column for column in model.encoder.columns}
    names = list(compute_permutation_importance(model))[:_MAX_PANELS]
    figure, panels = _create_panels(len(names), sharey=True)
    for axes, name in zip(panels, names, strict=True):
        values = build_value_grid(model.encoder, columns[name], _GRID_SIZE)
        rows = model.encoder.typical_row[np.zeros(len(values), dtype=int)]
        rows = replace(rows, columns=rows.columns | {name: values})
        predictions = model.predictor.predict(rows, layer).values[index]
        if isinstance(values, Labels):
            axes.plot(list(map(_escape_text, values.to_array())), predictions, "o")
            axes.tick_params("x", rotation=90 * (len(values) > 4))
        else:
            is_date = columns[name].kind == Kind.DATE
            axes.plot(
                pd.to_datetime(values, unit="D", origin="1899-12-30") if is_date else values,
                predictions,
            )
        axes.set_xlabel(_escape_text(name))
    figure.supylabel(_escape_text(f"Predicted {model.target.predicted_names[index]}"))
    return figure


def plot_predictions(model: Model, actual: Objects, predicted: Objects) -> Any:
    """Plot a panel for each target. `actual` and `predicted` have a row for each sample."""
    figure, panels = _create_panels(len(model.target.names))
    columns = (values.reshape(len(predicted), -1).T for values in (actual, predicted))
    for axes, name, x, y in zip(panels, model.target.names, *columns, strict=True):
        if model.target.labels:
            ConfusionMatrixDisplay.from_predictions(
                x.astype(str), y.astype(str), ax=axes, colorbar=False
            )
        else:
            axes.scatter(x, y, s=8, alpha=0.6)
            axes.axline((np.nanmean(y),) * 2, slope=1, color="grey", linestyle=":")
        axes.set(xlabel="Actual", ylabel="Predicted", title=_escape_text(name))
    return figure


def _create_panels(count: int, **options: Any) -> tuple[Any, list[Any]]:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("Plots need matplotlib. Install episodic-mlp[plot].") from error
    row_count, column_count = math.ceil(count / 3), min(count, 3)
    size = 4.5 * column_count, 3.8 * row_count
    figure, grid = pyplot.subplots(
        row_count, column_count, figsize=size, layout="constrained", squeeze=False, **options
    )
    for unused in grid.flat[count:]:
        unused.remove()
    return figure, list(grid.flat[:count])


def _escape_text(text: str) -> str:
    """Matplotlib would typeset text between dollar signs as mathematics."""
    return text.replace("$", r"\$")


def plot_layers(model: Model) -> Any:
    figure, (score_axes, loss_axes) = _create_panels(2)
    table = model.build_layer_table()
    for name, mses in table.items():
        score_axes.plot(table.index, mses, marker="o", label=str(name).removesuffix("_mse"))
    if model.output_layer:
        score_axes.axvline(model.output_layer, color="grey", linestyle=":", label="output layer")
    score_axes.set(title="MSE by layer", xlabel="Layer", ylabel="MSE", xticks=table.index)
    score_axes.legend()

    for layer_number, losses in enumerate(model.losses, start=1):
        loss_axes.semilogy(np.linspace(0, 100, len(losses)), losses, label=f"L{layer_number}")
    loss_axes.set(
        title="Loss in each episode",
        xlabel="Share of the episode (%)",
        ylabel="Training loss (scaled)",
    )
    if model.losses:
        loss_axes.legend()
    else:
        loss_axes.text(0.5, 0.5, "This workbook has no loss history.", ha="center")
    return figure
