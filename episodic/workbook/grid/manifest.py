"""Hidden names that say which cells hold formulas. They follow inserted and deleted rows.

filled_cells_7_12_03fa_9c1e is the seventh such name, was written 12 columns wide, and has formulas
with those two checksums. So a changed formula is known even with no neighbour to compare it with.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from episodic.workbook.grid.area import Area
from episodic.workbook.grid.formula_text import compute_formula_checksum
from episodic.workbook.grid.sheet import Sheet

FILLED = "filled_cells"  # each column is one formula, filled down
SINGLE = "formula_cells"
_MAX_CHECKSUMS = 40  # a name has at most 255 characters


class _Entry(NamedTuple):
    area: Area
    checksums: frozenset[str]


def build_manifest(sheets: Iterable[Sheet]) -> dict[str, Area]:
    entries: dict[str, list[_Entry]] = {FILLED: [], SINGLE: []}
    for sheet in sheets:
        filled: list[_Entry] = []
        single: list[_Entry] = []
        for run in sheet.runs:
            if run.formula is not None and run.area not in sheet.replaceable:
                checksum = compute_formula_checksum(next(run.formula.fill_down(1)))
                entry = _Entry(run.area, frozenset([checksum]))
                is_filled = run.area.height > 1 and run.formula.moves_row_by_row
                (filled if is_filled else single).append(entry)
        entries[FILLED] += _merge_adjacent_entries(filled)
        # Merge horizontally, then vertically.
        transposed = map(_to_transposed, _merge_adjacent_entries(single))
        entries[SINGLE] += map(_to_transposed, _merge_adjacent_entries(transposed))
    return {
        "_".join([kind, str(number), str(entry.area.width), *sorted(entry.checksums)]): entry.area
        for kind, kind_entries in entries.items()
        for number, entry in enumerate(kind_entries, start=1)
    }


def parse_manifest_name(name: str) -> tuple[int, frozenset[str]]:
    """Return the width and the checksums that a manifest `name` encodes."""
    width, *checksums = name.split("_")[3:]
    return int(width), frozenset(checksums)


def _merge_adjacent_entries(entries: Iterable[_Entry]) -> list[_Entry]:
    """Merge horizontally adjacent entries of equal height."""
    merged: list[_Entry] = []
    for entry in sorted(
        entries, key=lambda entry: (entry.area.top, entry.area.height, entry.area.left)
    ):
        if merged and _can_merge(merged[-1], entry):
            area, checksums = merged.pop()
            entry = _Entry(area.extend_to(entry.area), checksums | entry.checksums)
        merged.append(entry)
    return merged


def _can_merge(first: _Entry, second: _Entry) -> bool:
    adjacent = replace(first.area, left=first.area.right, width=second.area.width)
    return second.area == adjacent and len(first.checksums | second.checksums) <= _MAX_CHECKSUMS


def _to_transposed(entry: _Entry) -> _Entry:
    area = entry.area
    return entry._replace(area=Area(area.sheet, area.left, area.top, area.width, area.height))
