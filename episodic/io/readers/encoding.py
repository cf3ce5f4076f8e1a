"""Decompression and encoding detection for text files."""

import bz2
import gzip
import lzma
import re
from collections.abc import Callable
from itertools import filterfalse
from pathlib import Path
from typing import Any, BinaryIO

import chardet

from episodic.errors import require
from episodic.io import files

_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]
_ENCODINGS += ["cp1250", "cp1251", "cp1252", "cp932", "gb18030"]
# A table has too few words to outweigh how common an encoding is.
_PRIORS: dict[str | None, float] = {"Windows-1252": 1.6}
_BLOCK_BYTES = 2**20
_DECOMPRESSORS: dict[re.Pattern[bytes], Callable[[Path, str], Any]] = {
    re.compile(b"\x1f\x8b"): gzip.open,
    re.compile(b"BZh[1-9]1AY"): bz2.open,
    re.compile(b"\xfd7zXZ"): lzma.open,
}


def open_decompressed(path: Path) -> BinaryIO:
    with path.open("rb") as file:
        prefix = file.read(10)
    open_file = next(
        (_DECOMPRESSORS[signature] for signature in _DECOMPRESSORS if signature.match(prefix)), open
    )
    return open_file(path, "rb")


def check_compressed_file(path: Path) -> None:
    """Raise EpisodicError if the file is corrupt or exceeds the decompressed size limit."""
    limit = files.MAX_UNZIPPED_BYTES
    with files.translate_parser_errors(path, "a compressed file"), open_decompressed(path) as file:
        while file.read(_BLOCK_BYTES):
            require(file.tell() <= limit, f"{path} unzips to more than {limit:,} bytes.")


def detect_encoding(path: Path) -> str:
    with open_decompressed(path) as file:
        # After the first block, which may have a byte-order mark, ASCII is no evidence.
        blocks = iter(lambda: file.read(_BLOCK_BYTES) + file.readline(), b"")
        content = b"".join([next(blocks, b""), *filterfalse(bytes.isascii, blocks)])
    guesses = chardet.detect_all(
        content, ignore_threshold=True, max_bytes=len(content) + 1, include_encodings=_ENCODINGS
    )
    best = max(guesses, key=lambda guess: guess["confidence"] * _PRIORS.get(guess["encoding"], 1))
    return best["encoding"] or "utf-8"
