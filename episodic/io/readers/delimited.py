"""Reading CSV, TSV and other delimited text."""

import codecs
import csv
import io
import re
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd
import pyarrow as pa

from episodic.diagnostics import Diagnostic
from episodic.errors import EpisodicError, Option, OptionHint, require
from episodic.formatting import format_count
from episodic.io.arrow_text import get_chunk_size
from episodic.io.detection.dialect import (
    COMMON_BLANKS,
    SAMPLE_CHARACTERS,
    TextLayout,
    detect_text_layout,
    split_cells,
)
from episodic.io.readers.encoding import check_compressed_file, detect_encoding, open_decompressed
from episodic.io.region import Region
from episodic.io.source import Dialect, RawTable, ReadOptions, check_size

_TEXT = pd.ArrowDtype(pa.string())  # makes no Python object for each cell
_ROW_NAMES = Diagnostic(
    "row_names", "The header is one name short, so the first column was read as the rows' names."
)
_MARKUP = re.compile(r"\s*<(?:\?xml|!doctype|html|table|head|meta)\b", re.I)


def read_delimited(path: Path, options: ReadOptions, required_names: Sequence[str]) -> RawTable:
    try:
        return _parse_delimited(path, options, required_names)
    except (UnicodeError, LookupError) as error:
        raise EpisodicError(
            f"Cannot decode {path} ({error}).", OptionHint(Option.ENCODING)
        ) from error
    except (pd.errors.ParserError, csv.Error) as error:
        cause = str(error).strip().removeprefix("Error tokenizing data. C error: ")
        raise EpisodicError(
            f"{path} is corrupt or truncated, or has a stray quote or separator ({cause})."
        ) from error


def _parse_delimited(path: Path, options: ReadOptions, required_names: Sequence[str]) -> RawTable:
    check_compressed_file(path)
    region = options.region or Region()
    encoding = options.encoding or detect_encoding(path)
    with open_decompressed(path) as raw, io.TextIOWrapper(raw, encoding, newline="") as file:
        lines = [*islice(file, region.rows[0] - 1), *file.readlines(SAMPLE_CHARACTERS)]
        require(any(map(str.strip, lines)), f"{path} is empty.")
        ((line_count, last_line),) = deque(enumerate(chain(lines, file), start=1), maxlen=1)
    lines[0] = lines[0].removeprefix("\ufeff")
    require("\0" not in lines[0], f"{path} does not look like text.", OptionHint(Option.ENCODING))
    require(
        not _MARKUP.match("".join(lines[:5])),
        f"{path} is a web page or XML. Open it in a spreadsheet program, and save it as xlsx.",
    )
    layout = detect_text_layout(path, lines, options, required_names)
    check_size(path, line_count, layout.width)
    separator, decimal, header_end = layout.separator, layout.decimal, layout.header.rows[-1]

    def read_frame(file: BinaryIO, **keywords: Any) -> Any:
        return pd.read_csv(
            file,
            sep=r"\s+" if separator == " " else separator,
            encoding=encoding,
            skiprows=header_end,
            nrows=region.rows[-1] - header_end if region.has_bottom else None,
            names=range(layout.width),
            index_col=False,
            skip_blank_lines=False,
            keep_default_na=False,
            skipinitialspace=layout.spaced,
            **keywords,
        )

    def set_file_index(frame: pd.DataFrame) -> pd.DataFrame:
        return frame.set_axis(frame.index + header_end + 1)[list(layout.column_indices)]

    def iter_raw_chunks() -> Iterator[pd.DataFrame]:
        chunk_size = get_chunk_size(layout.width)
        with (
            open_decompressed(path) as file,
            read_frame(file, dtype=_TEXT, na_filter=False, chunksize=chunk_size) as chunks,
        ):
            yield from map(set_file_index, chunks)

    def check_rows(rows: pd.Index[int], column_indices: list[int]) -> None:
        if not region.has_right_edge:
            _check_long_rows(path, layout, cells, rows, column_indices)
        if separator == " ":
            _check_short_rows(path, layout, iter_raw_chunks(), rows)
        if rows[-1] == cells.index[-1] and not region.has_bottom:
            _check_last_line(path, layout, last_line)

    with open_decompressed(path) as raw, warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # parse_table reports mixed types
        cells = set_file_index(
            read_frame(
                raw,
                dtype={
                    index: object
                    for index in range(layout.width)
                    if index not in layout.numeric_columns
                },
                na_values=dict.fromkeys(layout.numeric_columns, COMMON_BLANKS),
                decimal=decimal or ".",
            )
        )
    return RawTable(
        layout.header,
        cells,
        iter_raw_chunks,
        options.to_parse_options(decimal),
        Dialect(
            ";" if separator == ";" else ",",
            "," if separator == ";" and decimal == "," else ".",
            "utf-8" if codecs.lookup(encoding).name in ("utf-8", "ascii") else "utf-8-sig",
        ),
        (_ROW_NAMES,) if layout.row_names else (),
        has_empty_lines=layout.width > 1 and not all(map(str.strip, lines[header_end:-1])),
        check_rows=check_rows,
    )


def _check_long_rows(
    path: Path,
    layout: TextLayout,
    cells: pd.DataFrame,
    rows: pd.Index[int],
    column_indices: list[int],
) -> None:
    for index in column_indices:
        if index >= layout.header_width:
            extra_cells = cells.loc[rows, index].dropna().astype(str).str.strip()
            row_number = extra_cells.index[extra_cells != ""][0]
            raise EpisodicError(
                f"In {path}, row {row_number} has more cells than the header's "
                f"{layout.header_width}. Put quotes around any cell that holds a "
                f"{layout.separator!r}."
            )


def _check_short_rows(
    path: Path, layout: TextLayout, chunks: Iterator[pd.DataFrame], rows: pd.Index[int]
) -> None:
    """Raise EpisodicError for a short row: in a space-separated file, its cells may be shifted."""
    for chunk in chunks:
        last = chunk[min(layout.header_width - 1, layout.column_indices[-1])]
        if len(short_rows := last.index[last.fillna("") == ""].intersection(rows)):
            raise EpisodicError(
                f"In {path}, row {short_rows[0]} has fewer cells than the header's "
                f"{layout.header_width}. Write NA for a blank, and put quotes around any name that "
                "holds a space."
            )


def _check_last_line(path: Path, layout: TextLayout, line: str) -> None:
    cell_count = len(next(split_cells([line], layout.separator), []))
    headings = zip(layout.column_indices, layout.header.headings, strict=True)
    named_count = max((index + 1 for index, heading in headings if heading.name), default=0)
    require(
        line.endswith(("\n", "\r")) or '"' in line or not 1 < cell_count < named_count,
        f"{path} is truncated: its last row stops after "
        f"{format_count(cell_count, 'cell')} of {named_count}.",
    )
