"""Parsing of formatted numbers: 1,234.5 or 1.234,5, $12, 8%, (300), 2.5 mg."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import islice

_CURRENCY = (
    r"(?:[A-Z]{0,2}[$€£¥₹₩₽₺₪฿¢]|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|SEK|NOK|DKK|PLN|zł"
    r"|(?:kr|Fr|Rs)\.?)"
)
_NUMBER_PATTERN = re.compile(
    rf"(?P<sign>[-+(]?)\s*(?:{_CURRENCY}\s*)?(?P<inner_sign>[-+(]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,'’\s]*\d)?[.,]?)(?:[eE](?P<exponent>[-+]?\d{1,3}))?"
    r"(?:(?<=[.,])--?)?"  # 25.- is 25.00, not a negative number
    rf"\s*(?P<percent>%?)\s*(?:{_CURRENCY})?(?P<closing>[-)]?)",
    re.ASCII,
)
_ACCOUNTING_ZERO = re.compile(rf"{_CURRENCY}\s*[-—]+|[-—]+\s*{_CURRENCY}")
_WITH_UNIT = re.compile(
    r"([-+−]?[$€£]?[\d.,'’\s]*\d)\s*"
    r"((?:[^\W\d_]|[°‰]|[$€£]?/(?=[^\W\d]))(?:[^\W\d_]|/100|[°/·. ])*[23]?)"
)
_MULTIPLIERS = {"k", "m", "b", "bn", "mn", "mm", "mio", "mrd", "tsd", "thousand", "million"}
_HOMOGLYPHS = str.maketrans("−–\u00a0\u202f\u2009", "--   ")
_DIGITS = {
    mark: re.compile(
        rf"(?P<whole>\d*|[1-9]\d{{0,2}}(?:[{other}'’ ]\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}})"
        rf"(?:[{mark}](?P<fraction>\d*))?"
    )
    for mark, other in (".,", ",.")
}


def parse_number(text: str, decimal: str) -> float | None:
    text = text.translate(_HOMOGLYPHS).strip()
    match = _NUMBER_PATTERN.fullmatch(text)
    if not match and _ACCOUNTING_ZERO.fullmatch(text):
        return 0.0
    digits = match and _DIGITS[decimal].fullmatch(match["digits"])
    if not match or not digits:
        return None
    signs = match["sign"] + match["inner_sign"] + match["closing"]
    if signs not in ("", "+", "-", "()"):
        return None
    whole = re.sub(r"\D", "", digits["whole"])
    exponent = int(match["exponent"] or 0) - (2 if match["percent"] else 0)
    magnitude = float(f"0{whole}.{digits['fraction'] or ''}e{exponent}")
    return magnitude if signs in ("", "+") else -magnitude


def find_common_unit(texts: Iterable[str]) -> str:
    """Return the unit that follows most numbers in `texts`, or ""."""
    sample = [text for text in islice(texts, 2000) if any(map(str.isdigit, text))]
    plain = [text for text in sample if _NUMBER_PATTERN.fullmatch(text.translate(_HOMOGLYPHS))]
    matches = map(_WITH_UNIT.fullmatch, set(sample).difference(plain))
    units = Counter(sorted(match[2] for match in matches if match))
    for unit, count in units.most_common(1):
        # Beside plain numbers, k is a multiplier and not a unit.
        if count > max(len(plain), 1) and not (plain and unit.lower() in _MULTIPLIERS):
            return unit
    return ""


def find_removable_unit(texts: Iterable[str]) -> str:
    """Return the first unit in `texts`, or "" if it is a multiplier such as k."""
    matches = (_WITH_UNIT.fullmatch(text) for text in texts if not _NUMBER_PATTERN.fullmatch(text))
    unit = next((match[2] for match in matches if match), "")
    return "" if unit.lower().rstrip(".") in _MULTIPLIERS else unit


def has_mixed_units(texts: list[str]) -> bool:
    """Return whether all `texts` have one of 2 or 3 units. Codes such as 12B do not count."""
    units = {match and match[2] for match in map(_WITH_UNIT.fullmatch, texts)}
    return 1 < len(units) <= 3 and all(unit and unit.islower() for unit in units)


def strip_unit(text: str, unit: str) -> str:
    match = _WITH_UNIT.fullmatch(text) if unit else None
    return match[1] if match and _normalize_unit(match[2]) == _normalize_unit(unit) else text


def _normalize_unit(unit: str) -> str:
    """Return `unit` in lower case and singular, unless it is a symbol such as mW or ms."""
    return unit.lower().removesuffix("s") if len(unit) > 2 else unit


def infer_decimal_mark(texts: Iterable[str]) -> str | None:
    """Return the decimal mark under which more `texts` are numbers, or None for a tie."""
    point_margin = sum(
        (parse_number(text, ".") is not None) - (parse_number(text, ",") is not None)
        for text in texts
        if "." in text or "," in text
    )
    return None if point_margin == 0 else "." if point_margin > 0 else ","
