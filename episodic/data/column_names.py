"""Lookup of columns by name, ignoring case and spacing."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence

import pandas as pd

from episodic.errors import EpisodicError
from episodic.formatting import format_list, quote_value


def normalize_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).split()).casefold()


def strip_accents(text: str) -> str:
    if text.isascii():
        return text
    letters = unicodedata.normalize("NFKD", text)
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def tokenize_name(name: str) -> list[str]:
    """Return the words of a header such as YrSold or Année, in lower case without accents."""
    return [
        word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", strip_accents(name))
    ]


def find_names(requested: Iterable[str], names: Sequence[str], noun: str = "column") -> list[int]:
    """Return the index in `names` of each of `requested`. Raise EpisodicError if one is absent."""
    exact = {name: index for index, name in enumerate(names)}
    return [
        exact[name] if name in exact else _find_normalized_name(name, names, noun)
        for name in requested
    ]


def split_names(values: Iterable[str], names: Sequence[str]) -> list[str]:
    """Return `values` split at commas, except those that are themselves in `names`."""
    keys = set(map(normalize_name, names))
    return [
        part
        for value in values
        for part in ([value] if normalize_name(value) in keys else value.split(","))
    ]


def select_columns(frame: pd.DataFrame, inputs: Iterable[str]) -> pd.DataFrame:
    """Return the columns of `frame` that match `inputs`, with their order and names."""
    requested, names = list(inputs), frame.columns.tolist()
    if names == requested:
        return frame
    return frame.iloc[:, find_names(requested, names, "input column")].set_axis(requested, axis=1)


def _find_normalized_name(name: str, names: Sequence[str], noun: str) -> int:
    keys = [normalize_name(other) for other in names]
    if keys.count(normalize_name(name)) == 1:
        return keys.index(normalize_name(name))
    if nearest := difflib.get_close_matches(normalize_name(name), keys, n=1):
        hint = f"Did you mean {quote_value(names[keys.index(nearest[0])])}?"
    else:
        hint = f"Found only {format_list(names, 20)}."
    raise EpisodicError(f"There is no {noun} {quote_value(name)}. {hint}")
