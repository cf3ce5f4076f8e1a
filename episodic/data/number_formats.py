"""The display format of a numeric column: its currency, unit or percent sign, and its digits."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from episodic.arrays import Floats
from episodic.formatting import format_significant

# The affixes exclude every character that could end a quoted literal or a format section.
_PATTERN = re.compile(
    r'([^\d#";.,\\\x00-\x1f]{0,5})([\d#](?:[\d#.,\'’ ]*[\d#])?)([^\d#";,\\\x00-\x1f]{0,12})'
)
_LOCALE_CURRENCY = re.compile(r"\[\$([^\]-]*)[^\]]*\]")
_FORMAT_SYNTAX = re.compile(r'[_*].|\[[^\]]*\]|["\\]')  # padding, colours and quotes
_SIGNS = re.compile(r"[-−+()]")
_MIN_SHARE, _MAX_DECIMALS = 0.9, 4


class NumberFormat(NamedTuple):
    prefix: str = ""
    digits: str = "General"  # a spreadsheet format code, such as #,##0.00
    suffix: str = ""

    @classmethod
    def from_code(cls, code: str) -> NumberFormat:
        """Parse the first section of a spreadsheet format `code`. Unsupported codes are General."""
        text = _FORMAT_SYNTAX.sub("", _LOCALE_CURRENCY.sub(r"\1", code.partition(";")[0]))
        match = _PATTERN.fullmatch(text.strip())
        is_quoted_percent = bool(re.search(r'"[^"0#]*%[^"]*"|\\%', code))  # it does not scale
        if not match or not re.fullmatch(r"[#,]*0(\.[0#]+)?", match[2]) or is_quoted_percent:
            return cls()
        return cls(match[1], match[2], "%" if "%" in match[3] else match[3])

    @classmethod
    def from_texts(cls, texts: Iterable[str], values: Floats) -> NumberFormat:
        """Return the format with the affixes that nearly all `texts` share. `values` are parsed."""
        numerals = [_SIGNS.sub("", text).strip() for text in texts if re.search(r"\d", text)]
        matches = filter(None, map(_PATTERN.fullmatch, numerals))
        affixes = Counter((match[1], "%" if "%" in match[3] else match[3]) for match in matches)
        for (prefix, suffix), count in affixes.most_common(1):
            if (prefix or suffix) and count >= _MIN_SHARE * len(numerals):
                unsized = cls(prefix, "", suffix)
                return unsized._replace(digits=choose_exact_digits(unsized.scale * values))
        return cls()

    @property
    def scale(self) -> int:
        """The ratio of the displayed number to the stored one."""
        return 100 if self.suffix == "%" else 1

    @property
    def code(self) -> str:
        prefix, suffix = (f'"{affix}"' if affix else "" for affix in (self.prefix, self.suffix))
        return prefix + self.digits + ("%" if self.suffix == "%" else suffix)

    def format_value(self, value: float) -> str:
        return f"{'-' * bool(value < 0)}{self.prefix}{self.scale * abs(value):,.12g}{self.suffix}"

    def format_difference(self, value: float) -> str:
        suffix = " percentage points" if self.suffix == "%" else self.suffix
        return f"{self.prefix}{format_significant(self.scale * value)}{suffix}"


def choose_exact_digits(values: Floats) -> str:
    """Return the format code with the fewest decimals that displays `values`, up to a limit."""
    values = values[~np.isnan(values)]
    is_large = np.abs(values).max(initial=0) >= 1000
    limit = 2 if is_large else _MAX_DECIMALS
    decimals = next(
        (count for count in range(limit) if np.allclose(values.round(count), values, 1e-12, 0)),
        limit,
    )
    return "#,##0" + ("." + "0" * decimals if decimals else "")
