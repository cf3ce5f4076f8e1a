"""Formatting of numbers, lists and user text for messages."""

import re
from collections.abc import Iterable
from typing import SupportsInt

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufffe\uffff]")


def format_count(count: SupportsInt, noun: str) -> str:
    return f"{int(count):,} {noun}" + ("" if count == 1 else "s")


def format_significant(value: float, digits: int = 3) -> str:
    """Round `value` to `digits` significant digits, keeping its integer part: 1,234 or 0.0123."""
    if 10 ** (digits - 1) <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value:#.{digits}g}".removesuffix(".")


def truncate_text(text: str, max_length: int = 60) -> str:
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def escape_control_characters(text: str) -> str:
    """Return `text` with each control character replaced by its escape sequence."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def quote_value(value: object) -> str:
    return repr(truncate_text(str(value)))


def format_list(items: Iterable[str], max_items: int = 8) -> str:
    """Return 'a, b and c', or 'a, b and 7 more' if there are over `max_items` items."""
    names = [truncate_text(item) for item in items]
    if len(names) > max_items:
        names = [*names[: max_items - 1], f"{len(names) - max_items + 1:,} more"]
    return " and ".join([", ".join(names[:-1]), names[-1]] if len(names) > 1 else names)
