"""Missing-value markers."""

import re
from collections.abc import Iterable

from episodic.data.column_names import tokenize_name

# Blank among numbers, dates and a target's classes. Among an input's categories they are text.
NULL_MARKERS = {"", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "nat", "null", "\\n", "?"}
# These can also be a class.
_NUMERIC_NULL_MARKERS = {"none", "nil", "missing", "-", "--", "–", "—", ".", "..", "...", "…", ":"}
BLANK_MARKERS = frozenset(NULL_MARKERS | _NUMERIC_NULL_MARKERS)

_ERROR_VALUE = re.compile(r"#[A-Z/0]+[!?A]")
_CODE = re.compile(r"(?!TRUE|YES)[A-Z]{2,5}")
_REGION_HEADER_WORDS = {"region", "continent", "country", "market", "territory", "geo", "geography"}
_REGION_HEADER_WORDS |= {"africa", "apac", "asia", "emea", "eu", "europe", "latam", "oceania"}


def is_error_value(text: str) -> bool:
    """Return whether `text` is a spreadsheet error, such as #DIV/0!."""
    return bool(_ERROR_VALUE.fullmatch(text.strip()))


def get_declared_blanks(markers: Iterable[str]) -> set[str]:
    """Return the markers that are blank even among categories: `markers` and #N/A."""
    return {"#n/a", *(marker.strip().lower() for marker in markers)}


def find_blank_class_markers(column: str, labels: Iterable[str]) -> set[str]:
    """Return the markers of a missing class. Among regions or codes, NA is a valid class."""
    others = [label.strip() for label in labels if label.strip().lower() not in NULL_MARKERS]
    words = {word for text in (column, *others) for word in tokenize_name(text)}
    if words & _REGION_HEADER_WORDS or all(map(_CODE.fullmatch, others)):
        return NULL_MARKERS - {"na"}
    return NULL_MARKERS
