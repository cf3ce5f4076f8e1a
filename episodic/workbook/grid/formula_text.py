"""Invariants of a formula's text under filling down, moving and saving."""

import re
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_QUOTED = r"""".*?"|'.*?'|&quot;.*?&quot;|&apos;.*?&apos;"""  # also as a file's XML spells it
# A row number without a $, in a reference to a cell or to whole rows.
_MOVING_ROW = re.compile(
    rf"{_QUOTED}|(?<![\w.$])(?:\$?[A-Z]{{1,3}}|(?<=:)|(?=\d+:))(\d+)(?![\w.(!])", re.DOTALL
)
_TOKEN = re.compile(
    r'(?P<text>"[^"]*")'
    r"|(?P<number>\d+\.?\d*(?:E[-+]?\d+)?)"
    r"|(?P<function>TRUE|FALSE|[A-Z\d]+(?=\())"
    r"|(?P<reference>(?:'[^']*'|[\w$!:.])+)"
    r"|(?P<operator>[^()\s])"
)


class FormulaPattern(NamedTuple):
    """A formula with relative row numbers abstracted, so that filled-down copies are equal."""

    template: str  # with a placeholder for each relative row number
    offsets: tuple[tuple[str, int], ...]  # (placeholder, offset from the formula's row)

    @classmethod
    def from_formula(cls, formula: str, row: int) -> FormulaPattern:
        offsets: dict[str, int] = {}

        def replace_row_number(match: re.Match[str]) -> str:
            if match[1] is None:
                return match[0]
            offset = int(match[1]) - row
            offsets[placeholder := f"\0{offset}\1"] = offset  # no formula can hold these characters
            return match[0].removesuffix(match[1]) + placeholder

        return cls(_MOVING_ROW.sub(replace_row_number, formula), tuple(offsets.items()))

    def render_at_row(self, row: int) -> str:
        formula = self.template
        for placeholder, offset in self.offsets:
            formula = formula.replace(placeholder, str(row + offset))
        return formula


def iter_patterns(formulas: Iterable[str | None], top: int) -> Iterator[FormulaPattern | None]:
    """Yield the pattern of each formula in a column, parsing only where the pattern changes."""
    pattern = None
    for row, formula in enumerate(formulas, start=top):
        if formula and not (pattern and pattern.render_at_row(row) == formula):
            pattern = FormulaPattern.from_formula(formula, row)
        yield pattern if formula else None


def compute_formula_checksum(formula: str) -> str:
    """Return a checksum of the functions, operators and constants. References are ignored."""
    tokens = []
    for token in _TOKEN.finditer(formula.removeprefix("=")):
        if token.lastgroup == "reference":
            tokens.append("A1")
        elif token.lastgroup == "number":
            tokens.append(f"{float(token[0]):.12g}")
        else:
            tokens.append(token[0])
    return f"{zlib.crc32(' '.join(tokens).encode()) % 16**4:04x}"
