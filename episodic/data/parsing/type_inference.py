"""Inference of the kind of a text or mixed column."""

import datetime
import re
from itertools import compress
from typing import Any

import numpy as np

from episodic.arrays import Ints, Mask
from episodic.data.parsing.dates import (
    convert_date_object,
    convert_time_object,
    parse_dates,
    parse_time,
)
from episodic.data.parsing.numbers import (
    find_common_unit,
    has_mixed_units,
    parse_number,
    strip_unit,
)
from episodic.data.parsing.periods import are_false_month_matches
from episodic.data.table import Kind

FLAGS = {"true": 1.0, "false": 0.0}
_CODE = re.compile(r"0\d+")
_DIGIT = re.compile(r"\d")
_ALPHANUMERIC_CODE = re.compile(r"(?=.*\d)(?!\d+ ?[KMB]$)[A-Z\d]+(?:[- /.]+[A-Z\d]+)*")
_MAX_ORDINAL_LEVELS = 12
_SAMPLE_SIZE = 2000


def is_lost_date(cell: Any) -> bool:
    """Return whether `cell` is midnight, which readers return for a serial day of 0 or less."""
    return isinstance(cell, datetime.time) and cell == datetime.time.min


def infer_kind(cells: list[Any], texts: list[str], counts: Ints, is_typed: bool) -> Kind:
    """Return the kind of nearly all filled cells. `counts` has each distinct cell's row count."""
    if not counts.any():
        return Kind.NUMBER
    sample = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), _SAMPLE_SIZE)]
    cells, texts = [cells[n] for n in sample], [texts[n] for n in sample]
    counts = counts[sample]
    if all(text.lower() in FLAGS for text in texts):
        return Kind.FLAG
    if any(map(_CODE.fullmatch, texts)) or are_false_month_matches(texts):
        return Kind.CATEGORY
    if not any(map(_DIGIT.search, texts)):
        return Kind.CATEGORY
    if len(texts) > _MAX_ORDINAL_LEVELS and has_mixed_units(texts):
        return Kind.NUMBER
    unit = find_common_unit(texts)
    numbers = [strip_unit(text, unit) for text in texts]
    values: dict[Kind, Any] = {
        Kind.DATE: [list(map(convert_date_object, cells)), *parse_dates(texts)],
        Kind.NUMBER: [[parse_number(text, mark) for text in numbers] for mark in ".,"],
        Kind.TIME: [list(map(convert_time_object, cells)), list(map(parse_time, texts))],
    }
    is_valid = {
        kind: ~np.isnan(np.array(parsed, float)).all(axis=0) for kind, parsed in values.items()
    }
    if any(map(is_lost_date, cells)) and (is_valid[Kind.DATE] & ~is_valid[Kind.TIME]).any():
        return Kind.DATE  # so that the error names the lost dates
    kind = max(is_valid, key=lambda kind: counts[is_valid[kind]].sum())
    valid_counts, invalid_counts = counts[is_valid[kind]], counts[~is_valid[kind]]
    invalid_fraction = invalid_counts.sum() / counts.sum()
    if not len(invalid_counts) or not len(valid_counts):
        return kind if len(valid_counts) else Kind.CATEGORY
    if kind == Kind.NUMBER and _are_mixed_codes(texts, is_valid[kind], invalid_counts.sum()):
        return Kind.CATEGORY
    invalid_recur = invalid_fraction >= 0.05 and invalid_counts.min() >= 3
    if len(valid_counts) <= _MAX_ORDINAL_LEVELS and (
        invalid_recur or (is_typed and valid_counts.mean() >= 5) or (unit and kind == Kind.NUMBER)
    ):
        return Kind.CATEGORY  # a scale such as 1, 2, 3, 4+
    has_few_invalid = len(invalid_counts) <= 2 and (
        invalid_fraction < 0.5 or len(valid_counts) > _MAX_ORDINAL_LEVELS
    )
    return kind if invalid_fraction <= 0.2 or has_few_invalid else Kind.CATEGORY


def _are_mixed_codes(texts: list[str], is_number: Mask, other_row_count: int) -> bool:
    """Return whether plain digits stand beside codes such as K9Z 2Y7, too often to be typos."""
    others = list(compress(texts, ~is_number))
    return (
        other_row_count >= 3
        and all(map(str.isdigit, compress(texts, is_number)))
        and all(map(_ALPHANUMERIC_CODE.fullmatch, others))
        and not any(re.fullmatch(r"\d{1,3} ?- ?\d{1,3}", text) for text in others)
    )
