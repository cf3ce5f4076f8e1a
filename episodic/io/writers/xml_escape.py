"""Escaping and truncation of cell text for xlsx files."""

import re
from html import escape

MAX_TEXT_LENGTH = 32_767  # in a cell, in UTF-16 code units
# Excel escapes a character that is illegal in XML as _x000D_, and likewise the _ of such a literal.
_ILLEGAL_XML_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")


def escape_xml_text(text: str) -> str:
    return escape(
        _ILLEGAL_XML_CHARACTERS.sub(lambda match: f"_x{ord(match[0]):04X}_", text), quote=False
    )


def truncate_cell_text(text: str) -> str:
    if 2 * len(text) <= MAX_TEXT_LENGTH:
        return text
    return text.encode("utf-16-le", "replace")[: 2 * MAX_TEXT_LENGTH].decode("utf-16-le", "ignore")
