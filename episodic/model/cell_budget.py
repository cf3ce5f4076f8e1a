"""The number of rows that a workbook can hold within its cell budget."""

from math import isqrt

from episodic.model.limits import PREDICT_ROWS

CURVE_POINTS, GRID_POINTS = 11, 7  # on Explore
MAX_UNGROUPED_INPUTS, PARTS_IF_WIDE = 20, 12  # on Why; a wide table's minor inputs share a part
COALITIONS_PER_PLAYER = 10
PLOT_POINTS, _MIN_REGION_POINTS, MAX_REGION_POINTS = 61, 5, 25  # on Plot: a curve, a grid's side
_TRACE_ROWS = 15  # Trace costs at most as much as this many rows
_PRODUCTS_PER_CELL = 150  # this many terms of a SUMPRODUCT take as long as one more cell
_PREDICT_EXTRAS = 40  # the cells of a Predict row's checks, interval and familiarity
_EXPLORE_EXTRAS = 30  # those of the familiarity of a case on Explore


def estimate_row_cost(
    column_count: int,
    feature_count: int,
    output_count: int,
    layer_cells: list[int],
    hidden_products: int = 0,
) -> int:
    """Return the cost in cells of one row of Data, over all tabs: at least its formula count.

    `hidden_products` is the number of weights between the neurons of consecutive layers.
    """
    input_output_cells = 3 * column_count // 2 + feature_count + 5 * output_count + 3
    products = (sum(layer_cells) * feature_count + hidden_products) // _PRODUCTS_PER_CELL
    return (
        input_output_cells + sum(cells + 4 * output_count + 2 for cells in layer_cells) + products
    )


def count_region_points(budget: int, row_cost: int) -> int:
    """Return the side of the grids on Plot, which take up to a sixth of `budget`."""
    return min(max(isqrt(budget // 6 // row_cost), _MIN_REGION_POINTS), MAX_REGION_POINTS)


def estimate_fixed_cost(budget: int, column_count: int, row_cost: int, has_regions: bool) -> int:
    """Return the cells of Predict's default rows, Why, Explore, Trace and Plot."""
    plotted_rows = {1: PLOT_POINTS, 2: has_regions * count_region_points(budget, row_cost) ** 2}
    rows = _TRACE_ROWS + plotted_rows.get(column_count, 0)
    predict = PREDICT_ROWS * (row_cost + column_count + _PREDICT_EXTRAS)
    explore = (CURVE_POINTS + GRID_POINTS**2) * (row_cost + _EXPLORE_EXTRAS)
    players = column_count if column_count <= MAX_UNGROUPED_INPUTS else PARTS_IF_WIDE
    coalitions = min(COALITIONS_PER_PLAYER * players, 2**players)
    return predict + (coalitions + rows) * row_cost + explore


def count_rows_within_budget(budget: int, column_count: int, row_cost: int, classes: bool) -> int:
    """Return the number of rows left for Data, and for Predict beyond its default rows."""
    tables = budget // 25  # curves, checks and charts
    return (
        budget - tables - estimate_fixed_cost(budget, column_count, row_cost, classes)
    ) // row_cost


def get_max_validation_rows(feature_count: int) -> int:
    """Return the maximum number of validation rows.

    The workbook always holds all of them, so a wide table gets fewer, whatever the budget.
    """
    return min(max(200_000 // (2 * feature_count + 130), 30), 600)
