"""Writes an equivalent copy of a workbook that IronCalc loads correctly and quickly."""

import re
import zipfile
from itertools import count
from pathlib import Path

from episodic.workbook.grid.formula_text import FormulaPattern
from episodic.workbook.grid.manifest import FILLED, SINGLE

# IronCalc refuses a file with a What-If Data Table, so the copy keeps only its values.
_DATA_TABLE = re.compile(r'<f\b[^>]*\bt="dataTable"[^>]*?(?:/>|>[^<]*</f>)')
# It reads an empty cell of numeric type as 0.
_MARKED_AS_NUMBER = re.compile(r' t="n"(?= ?/>|></c>)')
# It evaluates conditional formats on loading, which nearly doubles the calculation time.
_CONDITIONAL_FORMATS = re.compile(r"<conditionalFormatting\b.*</conditionalFormatting>", re.DOTALL)
# Each defined name slows the parsing of every formula, and no formula uses the manifest's.
_MANIFEST = re.compile(rf'<definedName [^>]*name="(?:{FILLED}|{SINGLE})_[^<]*</definedName>')
_FORMULA = re.compile(r'(<c r="([A-Z]+)(\d+)"[^>]*>)<f(?: aca="false")?>([^<]+)</f>')
_FIRST_SHARED_INDEX = 10**9  # greater than any shared formula index in the file


def write_ironcalc_copy(path: Path, output_path: Path) -> None:
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(output_path, "w") as output:
        for name in source.namelist():
            content = source.read(name)
            if name == "xl/workbook.xml":
                content = _MANIFEST.sub("", content.decode()).encode()
            elif name.startswith("xl/worksheets/") and name.endswith(".xml"):
                content = _strip_sheet_xml(content.decode()).encode()
            output.writestr(name, content)


def _strip_sheet_xml(xml: str) -> str:
    if 't="dataTable"' in xml:
        xml = _DATA_TABLE.sub("", xml)
    xml = _CONDITIONAL_FORMATS.sub("", xml)
    return _convert_to_shared_formulas(_MARKED_AS_NUMBER.sub("", xml))


def _convert_to_shared_formulas(xml: str) -> str:
    """Rewrite filled-down formulas as shared formulas, so that each is parsed once."""
    previous_by_column: dict[str, tuple[FormulaPattern, int]] = {}
    shared_indices = count(_FIRST_SHARED_INDEX)

    def to_shared_formula(match: re.Match[str]) -> str:
        cell, column, row, formula = match.groups()
        pattern, shared_index = previous_by_column.get(column, (None, 0))
        if pattern and pattern.render_at_row(int(row)) == formula:
            return f'{cell}<f t="shared" si="{shared_index}"/>'
        previous_by_column[column] = (
            FormulaPattern.from_formula(formula, int(row)),
            (shared_index := next(shared_indices)),
        )
        return f'{cell}<f t="shared" ref="{column}{row}" si="{shared_index}">{formula}</f>'

    return _FORMULA.sub(to_shared_formula, xml)
