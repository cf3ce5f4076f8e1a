"""Vectorized string operations on Arrow arrays, for the file writers."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from episodic.arrays import Floats

type Texts = Any  # an Arrow array of strings
_CELLS_PER_CHUNK = 400_000


def get_chunk_size(column_count: int) -> int:
    """Return the number of rows in a chunk of about `_CELLS_PER_CHUNK` cells."""
    return 1 + _CELLS_PER_CHUNK // column_count


def split_row_chunks(row_count: int, column_count: int) -> list[slice]:
    step = get_chunk_size(column_count)
    return [slice(start, min(start + step, row_count)) for start in range(0, row_count, step)]


def to_string_array(strings: Iterable[str | None]) -> Texts:
    return pa.array(list(strings), pa.string())


def format_numbers(numbers: Floats) -> Texts:
    """Return the shortest text that round-trips each of `numbers`. NaN becomes null."""
    texts = pa.array(numbers, from_pandas=True).cast(pa.string())
    # Arrow and Python differ on when to use an exponent. The output follows Python.
    magnitudes = np.abs(numbers)
    is_extreme = (magnitudes >= 1e10) | ((magnitudes > 0) & (magnitudes < 1e-4))
    python_texts = (repr(number).removesuffix(".0") for number in numbers[is_extreme].tolist())
    return pc.replace_with_mask(texts, is_extreme, to_string_array(python_texts))


def replace_matching(texts: Texts, pattern: str, transform: Callable[[str], str]) -> Texts:
    """Apply `transform` to the `texts` that match the regex `pattern`, once per distinct text."""
    is_match = pc.match_substring_regex(texts, pattern)
    matches = texts.filter(is_match).dictionary_encode()
    changed = to_string_array(map(transform, matches.dictionary.to_pylist()))
    return pc.replace_with_mask(texts, is_match, changed.take(matches.indices))


def concatenate_strings(*parts: Texts | str, separator: str = "") -> Texts:
    """Join `parts` element-wise. An element with a null part is null."""
    return pc.binary_join_element_wise(*parts, separator)


def to_bytes(texts: Texts) -> bytes:
    """Return the concatenation of `texts` in UTF-8."""
    joined = pc.binary_join(pa.ListArray.from_arrays([0, len(texts)], texts), "")
    return joined[0].as_buffer().to_pybytes()
