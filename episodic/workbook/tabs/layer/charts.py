"""Charts of a layer's training loss and errors, with their source tables."""

from itertools import pairwise

import numpy as np

from episodic.arrays import Floats
from episodic.data.rounding import list_round_numbers
from episodic.expressions.cell_formulas import join_formulas
from episodic.model.fitted import Model
from episodic.model_selection.splits import Role
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.block import Block
from episodic.workbook.grid.charts import Chart, ChartSeries, build_plain_axis
from episodic.workbook.schema import Name
from episodic.workbook.tabs.layer.tab import LayerTab

_BIN_COUNT = 6
_PROBABILITY_EDGES = (0.05, 0.1, 0.25, 0.5, 0.75)
_EDGE_FACTOR = 1.000001  # so that an error equal to a bin edge is in the lower bin in every engine


def write_losses(block: Block, number: int, losses: list[float]) -> Chart:
    block.start_section("Its episode", len(losses))
    progress = block.write_constants(
        "Share done", np.linspace(0, 1, len(losses)), styles.STORED.with_number_format("0%")
    )
    cells = block.write_constants(
        "Training loss", losses, styles.STORED.with_error_format(np.array(losses))
    )
    block.sheet.names[Name.LOSSES.with_suffix(number)] = cells
    plain = {"num_format": "General", "num_format_linked": False}
    use_log_scale = max(losses) > 30 * min(losses) > 0
    return Chart(
        "scatter",
        "Its error on the training rows while it learned",
        [ChartSeries(cells.header_cell, progress, cells)],
        "From the start of its episode to the end",
        "Training loss",
        {"min": 0, "max": 1, "major_unit": 0.25, "num_format": "0%"},
        plain | ({"log_base": 10} if use_log_scale else {"min": 0}),
    )


def write_error_histogram(block: Block, tab: LayerTab) -> Chart:
    """Write live counts of rows by absolute error, before and after the layer."""
    model, sheet = tab.model, tab.sheet
    assert model.contents.rows
    validation = model.contents.rows.roles == Role.VALIDATION
    mask = validation if validation.any() else ~validation
    title = ("Validation rows" if validation.any() else "Rows") + " by the size of their miss"
    edges = _compute_bin_edges(model, tab.squared_errors[mask])
    edge_labels = [f"{edge:,.10g}" for edge in edges]
    bin_labels = [
        f"up to {edge_labels[0]}",
        *map(" to ".join, pairwise(edge_labels)),
        f"over {edge_labels[-1]}",
    ]

    block.start_section(title, len(bin_labels))
    labels = block.write_labels("Miss", bin_labels)
    sheet.fit_width(labels.left, max(map(len, bin_labels)))
    limits = block.reserve_columns(["Up to"])
    sheet.write_values(limits[:-1, :], edges, styles.STORED)
    series = []
    for layer in filter(None, (tab.previous, tab)):
        errors = layer.errors.span
        criteria = [t'">=0"', *(t'">"&{limit}^2*{_EDGE_FACTOR}' for limit in limits.rows[:-1])]
        above = [
            t"SUMIF({errors},{criterion},{tab.inputs.validating.span})"
            if validation.any()
            else t"COUNTIF({errors},{criterion})"
            for criterion in criteria
        ]
        counts, _ = np.histogram(layer.squared_errors[mask], [0, *edges**2 * _EDGE_FACTOR, np.inf])
        column = block.reserve_columns([f"After {layer.sheet.name}"])
        for index, (cell, count) in enumerate(zip(column.rows, counts.tolist(), strict=True)):
            sheet.write_formula(
                cell, join_formulas("-", above[index : index + 2]), count, styles.FORMULA
            )
        colour = styles.BLUE if layer is tab else styles.BORDER_GREY
        series.append(ChartSeries(column.header_cell, labels, column, "bars", colour))
    return Chart("column", title, series, _describe_units(model), "Rows")


def build_stored_errors_chart(table: Area, mses: Floats) -> Chart:
    """Return the chart for a workbook without data, from `table`'s labels and two MSE columns."""
    labels, *columns = table.columns
    series = [
        ChartSeries(column.header_cell, labels, column, "bars", colour)
        for column, colour in zip(columns, (styles.BORDER_GREY, styles.BLUE), strict=True)
    ]
    axis = build_plain_axis(mses) | {"min": 0}
    return Chart("column", "Its error before and after, when fitted", series, y_axis=axis)


def _compute_bin_edges(model: Model, squared_errors: Floats) -> Floats:
    if model.target.labels:
        return np.array(_PROBABILITY_EDGES)
    median = np.median(np.nan_to_num(squared_errors))
    highest = 7 * max(median, 1e-8 * model.target.variance) ** 0.5
    return list_round_numbers(highest / 10**_BIN_COUNT, highest)[1 - _BIN_COUNT :]


def _describe_units(model: Model) -> str | None:
    if model.target.labels:
        return "Miss in probability, from 0 (right) to 1 (sure, and wrong)"
    return "In standard deviations of the targets" if len(model.target.names) > 1 else None
