"""On a learning workbook's Inputs tab: formulas that compute the scaling constants from Data."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from episodic.arrays import Floats
from episodic.data.table import Kind, Labels
from episodic.expressions.cell_formulas import Formula
from episodic.expressions.functions import INDEX
from episodic.expressions.nodes import Expression, Reference
from episodic.model.fitted import Model
from episodic.preprocessing.scaling import (
    EPSILON,
    SQUASHED_RADIUS,
    ColumnStatistics,
    compute_statistics,
    round_half_up,
)
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.block import Block
from episodic.workbook.grid.sheet import WatchKind
from episodic.workbook.schema import Name
from episodic.workbook.targets.regression import RegressionCells

if TYPE_CHECKING:
    from episodic.workbook.tabs.inputs import InputCells

_TOLERANCE = 1e-9  # in standard deviations
_LABELS = ("Mean", "Standard deviation", "Lowest", "Highest", "First")


class _Candidate(NamedTuple):
    """A formula that may be the source of a constant."""

    cell: Area
    formula: Formula
    value: float


def write_live_scaling(inputs: InputCells, block: Block) -> None:
    """Replace each constant that equals a statistic of the training rows with its formula.

    Other constants stay, such as one that the user typed over.
    """
    model, sheet, rows = inputs.model, inputs.sheet, inputs.model.contents.rows
    assert rows
    block.start_section("Statistics of the training rows", block.height)
    labels = block.reserve_columns(["Statistic"], styles.HEADER.left)
    sheet.write_values(
        sheet.get_area(block.header_row + 1, labels.left, len(_LABELS)), _LABELS, styles.LABEL
    )
    sheet.fit_width(labels.left, max(map(len, _LABELS)))

    input_count = len(rows.inputs.columns)
    for index, (name, values) in enumerate((rows.inputs.columns | rows.targets.columns).items()):
        if isinstance(values, Labels) or rows.inputs.kinds.get(name) == Kind.FLAG:
            continue
        area, statistics = _write_statistics(inputs, block, index, name, values)
        if index < input_count:
            constants = dict(inputs.constants[model.encoder.feature_indices[name][0]])
            constants |= {field: row[0, index] for field, row in inputs.column_fields.items()}
            candidates = _list_input_candidates(constants, area, statistics)
        else:
            assert isinstance(inputs.target, RegressionCells)
            cells = inputs.target.constants[index - input_count]
            candidates = _list_target_candidates(model, cells, area, statistics)
        for cell, formula, value in candidates:
            sheet.replace_constant(cell, formula, value, _TOLERANCE * statistics.std)
    for area, values in (
        (inputs.features, inputs.values),
        (inputs.encoded, model.traces[0].targets),
    ):
        sheet.watch_cells(WatchKind.CONTROLS, area, values.T, _TOLERANCE)


def _write_statistics(
    inputs: InputCells, block: Block, index: int, name: str, values: Floats
) -> tuple[Area, ColumnStatistics]:
    """Write `compute_statistics` of the training rows of Data's user column `index`.

    Other rows repeat the first value and count 0 times. LibreOffice's threaded calculation may
    average "" as 0, and may give stale values if a column depends on the total of its neighbour.
    """
    sheet, mask = block.sheet, inputs.model.traces[0].learns & ~np.isnan(values)
    statistics, first_value = compute_statistics(values[mask]), np.r_[values[mask], 0][0]
    table, column_number = Reference(Name.DATA_TABLE), index + 3
    x = INDEX(table, inputs.positions.row_reference, column_number)
    formula = t"IF(ISNUMBER({x}),{inputs.learns.row_reference},0)"
    flags = block.write_formula(f"{name}: counts", formula, 1 * mask, styles.MUTED)
    block.skip_column()
    area = sheet.get_area(block.header_row + 1, block.left, len(_LABELS))
    (mean, *_, first), flag = area.rows, flags.row_reference
    formula = t"IF({flag}=1,{x},{first})"
    column = block.write_formula(name, formula, np.where(mask, values, first_value), styles.FORMULA)
    block.skip_column()
    deviations = block.write_formula(
        f"{name} − mean",
        flag * (column.row_reference - mean),
        np.where(mask, values - statistics.mean, 0),
        styles.FORMULA,
    )
    count, span = t"MAX(1,SUM({flags.span}))", column.span
    formulas = [
        t"SUMPRODUCT({flags.span},{span})/{count}",
        t"IF(SIGN(MAX({span})-MIN({span}))=1,SQRT(SUMSQ({deviations.span})/{count}),1)",
        t"MIN({span})",
        t"MAX({span})",
        t"IFERROR(INDEX({table},MATCH(1,{flags.span},0)+1,{column_number}),0)",
    ]
    for cell, formula, value in zip(area.rows, formulas, [*statistics, first_value], strict=True):
        sheet.write_formula(cell, formula, value, styles.FORMULA)
    sheet.watch_cells(WatchKind.CONTROLS, area[:-1, :], statistics, _TOLERANCE * statistics.std)
    return area[:-1, :], statistics


def _list_input_candidates(
    constants: Mapping[str, Expression], area: Area, statistics: ColumnStatistics
) -> list[_Candidate]:
    indices = {"blank": 0, "centre": 0, "spread": 1, "lowest": 2, "highest": 3}
    sources: dict[str, tuple[Formula, float]] = {
        name: (area[index, :], statistics[index]) for name, index in indices.items()
    }
    sources["typical"] = _format_rounding(area[0, :], area[1, :]), statistics.typical
    return [
        _Candidate(cell, *source)
        for name, source in sources.items()
        if isinstance(cell := constants.get(name), Area)
    ]


def _list_target_candidates(
    model: Model, constants: Mapping[str, Area], area: Area, statistics: ColumnStatistics
) -> list[_Candidate]:
    mean, std, lowest, highest = area.rows
    variance = _Candidate(constants["variance"], t"{std}^2", statistics.std**2)
    if not model.settings.scale:
        return [variance]
    formulas: list[Formula] = [mean, std]
    values = statistics.mean, statistics.std
    if any(trace.trainer.has_bounded_output for trace in model.traces):
        radius = t"MAX({highest}-{mean},{mean}-{lowest})"
        spread = t"IF(SIGN({highest}-{lowest})=1,{radius}/{SQUASHED_RADIUS},1)"
        formulas, values = [t"{mean}-{spread}/2", spread], statistics.squashed_scaling
    return [
        variance,
        *map(_Candidate, (constants["centre"], constants["spread"]), formulas, values),
    ]


def build_live_grid(inputs: InputCells, name: str, count: int) -> tuple[list[Formula], Floats]:
    """Return the formulas and values of `count` rounded points across input `name`'s range."""
    index = list(inputs.encoder.kinds).index(name)
    column, shares = inputs.encoder.columns[index], np.linspace(0, 1, count)
    lowest, highest = (inputs.column_fields[end][0, index] for end in ("lowest", "highest"))
    points = (lowest + (highest - lowest) * share for share in shares.tolist())
    formulas = list[Formula](
        t"IFERROR({_format_rounding(x, highest - lowest)},{lowest})" for x in points
    )
    width = column.highest - column.lowest
    values = [round_half_up(x, width) if width else x for x in column.lowest + width * shares]
    return formulas, np.array(values)


def _format_rounding(value: Expression, spread: Expression) -> Formula:
    """Return the formula of `round_half_up`."""
    step = t"10^INT(LOG10({spread})-2+{EPSILON:f})"
    return t"INT(({value})/{step}+0.5+{EPSILON:f})*{step}"
