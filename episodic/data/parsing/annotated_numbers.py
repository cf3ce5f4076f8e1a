"""Numbers with more than a unit around them: statistical flags, mixed units and ranges."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from episodic.data.parsing.missing_values import is_error_value
from episodic.data.parsing.numbers import parse_number

# Eurostat's letters, a letter in brackets, or a footnote mark. k and m would be multipliers.
_FLAG = re.compile(
    r"(?<=[\d%:])(?:\s+(?:[bcdefnprsuz]{1,3}|[EPR])|[epr]|\s*[(\[][a-zA-Z]{1,3}[)\]]|\s*[*†‡]+)$"
)
_NUMBER = r"\d+(?:[.,'’]\d+)*"
_QUANTITY = re.compile(
    rf"(?P<sign>(?<!\w)[-−])?(?P<low>{_NUMBER}|\.\d+)\s*(?P<low_unit>[^\W\d]*?)"
    rf"(?:\s*(?:[-–—]|to)\s*[$€£]?(?P<high>{_NUMBER}))?\s*(?P<unit>%|[^\W\d][\w/°]*|(?!\w))"
)
# Each unit's size, relative to the others of its dimension.
_DIMENSIONS: tuple[dict[str, float], ...] = (
    {"": 1, "%": 0.01, "k": 1e3, "m": 1e6, "mn": 1e6, "million": 1e6, "b": 1e9, "bn": 1e9},
    {"µg": 1e-6, "mg": 1e-3, "g": 1, "kg": 1e3, "t": 1e6, "oz": 28.3495, "lb": 453.592},
    {"mm": 1e-3, "cm": 0.01, "m": 1, "km": 1e3, "in": 0.0254, "ft": 0.3048, "mi": 1609.34},
    {"ml": 1e-3, "cc": 1e-3, "cl": 0.01, "dl": 0.1, "l": 1},
    {"ms": 1e-3, "s": 1, "sec": 1, "min": 60, "h": 3600, "hr": 3600, "hour": 3600, "day": 86400},
    {"day": 1, "week": 7, "month": 30.4375, "year": 365.25},
    {"kb": 1, "mb": 2**10, "gb": 2**20, "tb": 2**30},
    {"w": 1, "kw": 1e3, "hp": 745.7, "bhp": 745.7, "ps": 735.5},
)


def strip_flag(text: str) -> str:
    return _FLAG.sub("", text)


def has_flags(texts: Sequence[str]) -> bool:
    """Return whether some of the distinct `texts` are flagged numbers of the others' size."""
    flagged = [strip_flag(text) for text in texts if _FLAG.search(text)]
    if not flagged:
        return False
    plain, marked = (
        [size for text in group if (size := parse_number(text, ".") or parse_number(text, ","))]
        for group in (texts, flagged)
    )
    if len(plain) < max(len(marked) / 2, 1):
        return False  # the letters are a unit
    limits = np.abs(plain).min() / 10, np.abs(plain).max() * 10
    return not marked or bool(limits[0] <= np.median(np.abs(marked)) <= limits[1])


def find_commonest_unit(texts: Sequence[str]) -> str:
    units = Counter(_get_unit(match) for match in map(_QUANTITY.search, texts) if match)
    return units.most_common(1)[0][0] if units else ""


def extract_number(text: str, decimal: str, unit: str) -> float:
    """Return the first number in `text`, or a range's midpoint, or NaN.

    The result is converted to `unit` if both units are known, and is otherwise as written.
    """
    if (number := parse_number(text, decimal)) is not None:
        return number
    if is_error_value(text) or not (match := _QUANTITY.search(text)):
        return np.nan
    endpoints = np.array(
        [parse_number(end, decimal) for end in match.group("low", "high") if end], float
    )
    endpoints[0] *= -1 if match["sign"] else 1
    source_unit = _get_unit(match)
    factors = next(
        (dimension for dimension in _DIMENSIONS if {source_unit, unit} <= dimension.keys()), None
    )
    return float(endpoints.mean() * (factors[source_unit] / factors[unit] if factors else 1))


def _get_unit(match: re.Match[str]) -> str:
    unit = (match["unit"] or match["low_unit"]).lower()
    return unit.removesuffix("s") if len(unit) > 2 else unit
