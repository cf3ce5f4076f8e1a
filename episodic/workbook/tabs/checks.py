"""Checks: whether any cell that a prediction depends on has changed since export."""

from collections.abc import Sequence

import numpy as np

from episodic.expressions.cell_formulas import Formula
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.block import Block
from episodic.workbook.grid.sheet import (
    IntegrityRule,
    Sheet,
    WatchedRange,
    WatchKind,
    format_less_equal,
)
from episodic.workbook.schema import Name
from episodic.workbook.tabs.formulas import format_if_chain

TAB = "Checks"
# The cells with the first edited and the first broken location, or "". Other tabs refer to them.
EDITED_AT, BROKEN_AT = Area(TAB, 3, 1), Area(TAB, 4, 1)
RETRAINED_AT = Area(TAB, 5, 1)  # likewise for a learning workbook's controls and data
_SAME, _EDITED, _BROKEN, _RETRAINED = 0, 1, 2, 3
_HEADER_ROW = 8
# Relative tolerances. Saving keeps 15 digits, and formulas amplify that rounding error.
_TOLERANCES = {WatchKind.NUMBERS: 1e-13, WatchKind.RESULTS: 1e-8, WatchKind.CONTROLS: 1e-13}
_GOLDEN_RATIO = (1 + 5**0.5) / 2


def build_checks_tab(sheets: Sequence[Sheet]) -> Sheet:
    sheet = Sheet(
        TAB,
        TAB,
        "Compares the model's cells with how they were exported. A state of 0 is unchanged, 1 is "
        "edited, 2 is broken and 3 is retrained.",
    )
    watched = [entry for other in sheets for entry in other.watched]
    block = Block(sheet, _HEADER_ROW, 0, 0)
    numbers = [entry for entry in watched if entry.kind in _TOLERANCES]
    labels = [entry for entry in watched if entry.kind == WatchKind.LABELS]
    fixed = [entry for entry in watched if entry.kind == WatchKind.FIXED]
    tables = [
        _write_checksums(block, numbers),
        _write_copies(block, "Labels", labels, _EDITED),
        _write_copies(block, "Cells that describe the formulas", fixed, _BROKEN),
        _write_rules(block, [rule for other in sheets for rule in other.rules]),
    ]
    sheet.names[Name.FIXED_CELLS] = tables[2]
    for cell, state, label in (
        (EDITED_AT, _EDITED, "First edit"),
        (BROKEN_AT, _BROKEN, "First fault"),
        (RETRAINED_AT, _RETRAINED, "Retrained by"),
    ):
        formula = _format_first_location(tables, state)
        sheet.write_pair(cell.top, label, "", styles.WARNING, formula=formula)
    return sheet


def _format_first_location(tables: list[Area], state: int) -> Formula:
    """Return the location of the first check in `tables` that has `state`, or an empty text."""
    branches = []
    for table in filter(None, tables):
        locations, states = table[:, 0].span, table[:, -1].span
        location = t"INDEX({locations},MATCH({state},{states},0))"
        branches.append((t"COUNTIF({states},{state})>0", location))
    return format_if_chain(branches, '""')


def _start_check_table(block: Block, heading: str, locations: list[str]) -> Area:
    if block.left:
        block.skip_column()
    block.sheet.write_section_title(block.header_row - 1, block.left, heading)
    block.height = len(locations)
    area = block.write_labels("Place", locations)
    block.sheet.fit_width(area.left, 14)
    return area


def _write_states(block: Block, locations: Area, formulas: Sequence[Formula]) -> Area:
    states = block.reserve_columns(["State"])
    for cell, formula in zip(states.rows, formulas, strict=True):
        block.sheet.write_formula(cell, t"IFERROR({formula},{_BROKEN})", _SAME, styles.FORMULA)
    if states:
        block.sheet.add_conditional_format(states, t"{states.row_reference}>0", styles.WARNING)
    return locations.extend_to(states)


def _write_checksums(block: Block, watched: list[WatchedRange]) -> Area:
    """Write a weighted sum per range. The multipliers differ, so a swap changes the sum."""
    locations = _start_check_table(block, "Numbers", [entry.area.location for entry in watched])
    max_height = max(entry.area.height for entry in watched)
    multipliers = (1 + np.arange(max_height) * _GOLDEN_RATIO % 1).round(6)
    keys = block.sheet.get_area(locations.top, locations.left + 5, len(multipliers))
    sums, margins = [], []
    for kind, _, values, slack in watched:
        terms = np.nan_to_num(np.array(values, dtype=float)) * multipliers[: len(values)]
        sums.append(terms.sum())
        margins.append(min(_TOLERANCES[kind] * np.abs(terms).sum() + slack * len(values), 1e300))
    style = styles.STORED.with_number_format("0.0000E+00")
    exported = block.write_constants("Sum at export", sums, style)
    allowed = block.write_constants("Rounding", margins, style)
    formulas = []
    for (kind, area, *_), total, margin in zip(watched, exported.rows, allowed.rows, strict=True):
        current = t"SUMPRODUCT({area.span},{keys[: area.height, :].span})"
        is_unchanged = format_less_equal(t"ABS({current}-{total})", margin)
        changed = _RETRAINED if kind == WatchKind.CONTROLS else _EDITED
        formula = t"IF({is_unchanged},{_SAME},{changed})"
        if kind == WatchKind.NUMBERS:
            formula = t"IF(COUNTA({area.span})>COUNT({area.span}),{_BROKEN},{formula})"
        formulas.append(formula)
    table = _write_states(block, locations, formulas)
    block.skip_column()
    block.height = keys.height
    block.write_constants("Multiplier", multipliers, styles.STORED)
    return table


def _write_copies(block: Block, heading: str, watched: list[WatchedRange], state: int) -> Area:
    pairs = [pair for entry in watched for pair in zip(entry.area.rows, entry.values, strict=True)]
    locations = _start_check_table(block, heading, [cell.location for cell, _ in pairs])
    current = block.reserve_columns(["Now"])
    for copy, (cell, value) in zip(current.rows, pairs, strict=True):
        formula = t'{cell}&""' if value == "" else cell
        block.sheet.write_formula(copy, formula, value, styles.FORMULA)
    exported = block.write_constants("At export", [value for _, value in pairs], styles.STORED)
    formulas = [
        t"IF(EXACT({a},{b}),{_SAME},{state})"
        for a, b in zip(current.rows, exported.rows, strict=True)
    ]
    for column in (current, exported):
        block.sheet.fit_width(column.left, 16)
    return _write_states(block, locations, formulas)


def _write_rules(block: Block, rules: list[IntegrityRule]) -> Area:
    locations = _start_check_table(block, "Shapes and choices", [rule.location for rule in rules])
    return _write_states(
        block, locations, [t"IF({rule.formula},{_SAME},{_BROKEN})" for rule in rules]
    )
