"""Resolution of cells with two interpretations, such as 1,234 and 01/02/2024.

A training column has one style, which its cells determine together. Each new cell is resolved
independently, so that no prediction depends on another row.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from episodic.arrays import Floats, Mask, Objects
from episodic.data.parsing.dates import DAY_ORDERS, is_month_start, parse_dates
from episodic.data.parsing.numbers import parse_number
from episodic.data.table import Column
from episodic.errors import EpisodicError, Option, OptionHint
from episodic.formatting import quote_value

_MIN_DISTANCE_RATIO = 3  # between two interpretations' distances from the training range


@dataclass(frozen=True)
class AmbiguityResolver:
    """A column's distinct texts, and their values in each of two styles."""

    column: str
    texts: list[str]

    styles = ("", "")
    option = Option.DECIMAL
    question = ""

    @cached_property
    def values(self) -> Floats:
        """Shape (2, n_texts); NaN where a text is invalid in a style."""
        raise NotImplementedError

    @cached_property
    def ambiguous(self) -> Mask:
        return np.asarray(np.abs(self.values[0] - self.values[1]) > 0)

    @cached_property
    def unambiguous_mask(self) -> Mask:
        """Shape (2, n_texts); true where a text is valid in only that style."""
        return ~np.isnan(self.values) & np.isnan(self.values[::-1])

    def get_values(self, style: str) -> Floats:
        return np.array(self.values[self.styles.index(style)])

    @property
    def evident_style(self) -> str | None:
        first, second = self.unambiguous_mask.sum(axis=1)
        return None if first == second else self.styles[int(second > first)]

    def resolve_column_style(self, explicit_style: str | None, default_style: str | None) -> str:
        """Return the style of a training column. Raise EpisodicError if it is ambiguous."""
        if explicit_style or self.evident_style or not self.ambiguous.any():
            return explicit_style or self.evident_style or self.styles[0]
        if style := self._infer_column_style(default_style):
            return style
        raise self._make_ambiguity_error(self.ambiguous)

    def resolve_cells(
        self, explicit_style: str | None, default_style: str | None, column: Column
    ) -> Floats:
        """Return the values of new cells. Other cells can cause an error, but change no value."""
        values, ambiguous = np.fmax(*self.values), self.ambiguous
        if not ambiguous.any():
            return values
        styles = np.full(len(values), explicit_style or "", dtype=object)
        if not explicit_style:
            styles[ambiguous] = self._infer_cell_styles(default_style, column)
            if (is_unresolved := ambiguous & (styles == "")).any():
                raise self._make_ambiguity_error(is_unresolved)
            style = self.evident_style
            if style and (is_contradicted := ambiguous & (styles != style)).any():
                proof = self.texts[self.unambiguous_mask[self.styles.index(style)].argmax()]
                detail = f" The model would read it one way, but {proof} is written the other way."
                raise self._make_ambiguity_error(is_contradicted, detail)
        return np.where(ambiguous, np.where(styles == self.styles[0], *self.values), values)

    def _infer_column_style(self, default_style: str | None) -> str | None:
        raise NotImplementedError

    def _infer_cell_styles(self, default_style: str | None, column: Column) -> list[str]:
        """Return a style for each ambiguous text, or "" where both are plausible."""
        raise NotImplementedError

    def _make_ambiguity_error(self, texts: Mask, detail: str = "") -> EpisodicError:
        question = self.question.format(self.texts[texts.argmax()])
        return EpisodicError(
            f"In column {quote_value(self.column)}, {question}{detail}", OptionHint(self.option)
        )


class DecimalMarkResolver(AmbiguityResolver):
    styles = (".", ",")
    option = Option.DECIMAL
    question = "the mark in {} could be a decimal mark or a thousands separator."

    @cached_property
    def values(self) -> Floats:
        return np.array(
            [[parse_number(text, mark) for text in self.texts] for mark in self.styles], dtype=float
        )

    def detect_separators(self, decimal: str) -> tuple[str, str]:
        """Return the decimal mark and the thousands separator, each "" if no number has it."""
        marked = "".join(
            np.array(self.texts, object)[self.ambiguous | self.unambiguous_mask.any(axis=0)]
        )
        thousands = _get_opposite_mark(decimal)
        return decimal if decimal in marked else "", thousands if thousands in marked else ""

    def _infer_column_style(self, default_style: str | None) -> str | None:
        """Return `default_style`, or None for 1.250 beside 950, which would have been 950.000."""
        fractions = np.abs(self.values[:, self.ambiguous]).min(axis=0)
        whole = np.abs(self.values[0, self.values[0] == self.values[1]])
        marked = [self.texts[n] for n in np.flatnonzero(self.ambiguous)]
        padded = any(text.endswith("0") for text in marked)
        mixed = (
            whole.any() and whole.max() < 1000 and (padded or whole.max() > 10 * fractions.max())
        )
        return None if default_style and default_style in marked[0] and mixed else default_style

    def _infer_cell_styles(self, default_style: str | None, column: Column) -> list[str]:
        fractions = np.abs(self.values[:, self.ambiguous]).min(axis=0)
        points = np.abs(self.values[0, self.ambiguous]) == fractions
        by_mark = (
            _infer_decimal_marks(fractions, mark, default_style, column) for mark in self.styles
        )
        return list(np.where(points, *by_mark))


def could_be_thousands(numbers: Floats, mark: str, column: Column) -> bool:
    """Return whether any of `numbers`, written with three decimals, would parse as thousands."""
    sizes = np.abs(numbers)
    fractions = sizes[(sizes >= 1) & (sizes < 1000)]
    return bool((_infer_decimal_marks(fractions, mark, mark, column) != mark).any())


def _infer_decimal_marks(
    fractions: Floats, mark: str, default_style: str | None, column: Column
) -> Objects:
    """Return the decimal mark, or "", for each cell such as 1.234 that contains only `mark`."""
    text_format = column.text_format
    if mark in (text_format.decimal, text_format.thousands):
        return np.full(
            len(fractions), mark if mark == text_format.decimal else _get_opposite_mark(mark)
        )
    largest = max(abs(column.lowest), abs(column.highest)) or 1
    smallest = max(column.lowest, -column.highest, 0)
    sizes = np.array([fractions, 1000 * fractions])
    as_fraction, as_thousands = np.maximum(sizes / largest, smallest / sizes).clip(1)
    is_fraction = as_thousands > _MIN_DISTANCE_RATIO * as_fraction
    is_thousands = (as_fraction > _MIN_DISTANCE_RATIO * as_thousands) | (
        text_format.whole & (as_thousands == 1)
    )
    return np.select(
        [is_fraction, is_thousands],
        [mark, _get_opposite_mark(mark)],
        mark if mark == default_style else "",
    )


def _get_opposite_mark(mark: str) -> str:
    return "," if mark == "." else "."


class DateOrderResolver(AmbiguityResolver):
    styles = DAY_ORDERS
    option = Option.DATES
    question = "the date {} does not show whether the day or the month comes first."

    @cached_property
    def values(self) -> Floats:
        return parse_dates(self.texts)

    def _infer_column_style(self, default_style: str | None) -> str | None:
        """Return the only order that gives even steps, allowing for missing periods, or None."""
        steps = [np.diff(np.unique(np.floor(days[~np.isnan(days)]))) for days in self.values]
        if min(map(len, steps)) < 3:
            return None
        even, uneven = sorted((gaps.max() / gaps.min(), n) for n, gaps in enumerate(steps))
        return self.styles[even[1]] if even[0] < 4 and uneven[0] > 20 else None

    def _infer_cell_styles(self, default_style: str | None, column: Column) -> list[str]:
        def infer_order(index: int) -> str:
            if column.text_format.dates:
                return column.text_format.dates
            is_first_day = is_month_start(self.values[:, index])
            if column.text_format.whole and is_first_day.any():
                return self.styles[is_first_day.argmax()]
            # Dates with points are always day-first.
            return self.styles[0] if "." in self.texts[index][:3] else ""

        return [infer_order(index) for index in np.flatnonzero(self.ambiguous).tolist()]
