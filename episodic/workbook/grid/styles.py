"""Cell styles, by role."""

import math
from dataclasses import asdict, dataclass, replace

import numpy as np

from episodic.arrays import Floats
from episodic.data.number_formats import NumberFormat

NAVY, BLUE, ORANGE, GREEN, GREY = "#1F3864", "#2F6DB5", "#D9822B", "#3C8D5A", "#6B7280"
PINK, RED, BORDER_GREY = "#FFC7DE", "#B3261E", "#C9CED6"
LIGHT_BLUE, PALE_BLUE = "#9DC3EE", "#E8F0FA"
SERIES_COLOURS = (BLUE, ORANGE, GREEN, "#8E5EA2", RED, GREY)

_BILLION, _MAX_BILLIONS = 1e9, 1e13
_PLAIN = NumberFormat()


@dataclass(frozen=True)
class Style:
    """The fields are XlsxWriter's format properties."""

    bold: bool = False
    italic: bool = False
    underline: bool = False
    font_size: int = 11
    font_color: str | None = None
    bg_color: str | None = None
    align: str | None = None
    valign: str | None = None
    text_wrap: bool = False
    indent: int = 0
    border: int = 0
    bottom: int = 0
    border_color: str | None = None
    num_format: str | None = None

    def to_properties(self) -> dict[str, object]:
        return {key: value for key, value in asdict(self).items() if value}

    def with_error_format(self, values: Floats | float) -> Style:
        """Return a style whose number format stays readable for very large errors."""
        typical = choose_number_format(values)
        billions = "" if "bn" in typical else f'[>={_BILLION:.0f}]#,##0.00,,,"bn";'
        return self.with_number_format(f"[>={_MAX_BILLIONS:.0f}]0.000E+00;{billions}{typical}")

    def with_number_format(self, number_format: str) -> Style:
        return replace(self, num_format=number_format)

    @property
    def signed(self) -> Style:
        shown = (self.num_format or "General").split(";")[-1]
        return self.with_number_format(f"+{shown};-{shown};{shown}")

    @property
    def wrapped(self) -> Style:
        return replace(self, text_wrap=True, valign="top")

    @property
    def left(self) -> Style:
        return replace(self, align="left")

    @property
    def indented(self) -> Style:
        return replace(self, align="left", indent=1)

    @property
    def right(self) -> Style:
        return replace(self, align="right")


TITLE = Style(bold=True, font_size=16, font_color=NAVY)
NOTE = Style(italic=True, font_color=GREY)
SECTION = Style(bold=True, font_size=12, font_color=NAVY)
HEADER = Style(
    bold=True, font_color="#FFFFFF", bg_color=NAVY, align="right", valign="vcenter", text_wrap=True
)
CALCULATION_HEADER = replace(HEADER, bg_color=GREY, bold=False, font_size=9)
LABEL = Style(align="left")
LEAD = Style(font_size=12, align="left")
HEADLINE = replace(LEAD, bold=True)
LINK = Style(underline=True, font_color=BLUE, align="left")
BOX = Style(
    bold=True, bg_color=PALE_BLUE, align="center", valign="vcenter", border=1, border_color=BLUE
)
LAYER = LABEL.with_number_format('"L"0')
MUTED = Style(font_color=GREY, align="right")
CASE = MUTED.with_number_format('"Data row "0')
REMARK = Style(align="left", indent=1)
HINT = replace(REMARK, italic=True, font_color=GREY)
FORMULA = Style(align="right")
SHARE = FORMULA.with_number_format("0.0%")
ACTIVATION = FORMULA.with_number_format("0.000")
STEP = FORMULA.with_number_format("0.000000")  # in a training log
SCIENTIFIC = Style(num_format="0.0000E+00")
CONSTANT = Style(font_color="#0B3FC4", align="right")
WEIGHT = CONSTANT.with_number_format("0.000")
EMPTY_ENTRY = Style(bg_color="#FFF9DB", border=1, border_color=BORDER_GREY)
ENTRY = replace(EMPTY_ENTRY, font_color=CONSTANT.font_color, align="right")
RESULT = Style(bold=True, bg_color="#E6F2EA", align="right")
MSE = Style(bold=True, bg_color=PINK, align="right")
STORED = Style(italic=True, font_color=GREY, align="right")
WARNING = Style(bold=True, font_color=RED)
CAUTION = Style(bold=True, font_color="#A15C00")
PASSED = Style(bold=True, font_color=GREEN, align="left")
CORRECT = Style(bold=True, bg_color=RESULT.bg_color)
HELD_OUT = Style(italic=True, font_color=GREY, bg_color="#F1F2F4")

COLOUR_KEY = (
    (ENTRY, "Entry", "Type here."),
    (CONSTANT, "Constant", "Data or a learned number. Change it, and everything downstream moves."),
    (FORMULA, "Formula", "A live calculation."),
    (RESULT, "Result", "A live result."),
    (MSE, "MSE", "The mean squared error on which the layers are compared."),
    (STORED, "Stored", "Computed when the model was fitted. It does not move."),
)


def choose_number_format(values: Floats | float, source: NumberFormat = _PLAIN) -> str:
    """Return a format with about four significant digits for `values`, and `source`'s affixes."""
    sizes = source.scale * np.abs(np.ravel(values))
    sizes = sizes[sizes > 0]
    size = float(np.median(sizes)) if len(sizes) else 1.0
    if not 1e-5 <= size < _MAX_BILLIONS:
        return source._replace(digits="0.000E+00").code
    unit, scaling = (_BILLION, ',,,"bn"') if size >= _BILLION else (1, "")
    decimals = max(3 - math.floor(math.log10(size / unit)), 0)
    if source.digits.endswith(".00") and 1 <= size < 1000:  # such as dollars and cents
        decimals = 2
    digits = "#,##0" + ("." + "0" * decimals if decimals else "") + scaling
    return source._replace(digits=digits).code
