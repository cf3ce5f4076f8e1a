"""Detection of new rows that repeat or correct old rows, beyond chance."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from episodic.arrays import Floats, Ints
from episodic.data.row_matching import UNPAIRED, compute_row_keys, match_keys
from episodic.data.table import Table

_REPEAT_SIGNIFICANCE, _CANDIDATE_SIGNIFICANCE = 1e-4, 1e-3
_MAX_CHANCE_MATCHES = 0.01
_MIN_ALIGNED_FRACTION = 0.8
_MAX_COLUMNS = 100


class Overlap(NamedTuple):
    """For each new row, the index of an old row, or `UNPAIRED`. No old row is used twice."""

    repeats: Ints  # equal rows that chance cannot explain
    candidates: Ints  # rows that may be either corrections or new observations


def find_overlap(old: Table, new: Table, unique_key: Sequence[str] = ()) -> Overlap:
    """Compare two tables with the same columns. `unique_key` identifies a row, if it is known."""
    if not len(old) or not len(new):
        return Overlap(*np.full((2, len(new)), UNPAIRED))
    old_keys, new_keys = compute_row_keys(old, new)
    if unique_key:
        keys = compute_row_keys(old.select_columns(unique_key), new.select_columns(unique_key))
        pairs = match_keys(*keys)
        is_equal = old_keys[pairs] == new_keys
        return Overlap(*np.where([is_equal, ~is_equal], pairs, UNPAIRED))
    levels = [
        compute_row_keys(old.select_columns([name]), new.select_columns([name]))
        for name in old.columns
    ]
    collision_rates = np.array([compute_collision_rate(old_levels) for old_levels, _ in levels])
    repeats, candidates = _match_equal_rows(old_keys, new_keys, collision_rates)

    def pair_remaining(first: Ints, second: Ints) -> Ints:
        taken = np.maximum(repeats, candidates)
        free = np.setdiff1d(np.arange(len(old)), taken)
        pairs = np.full(len(new), UNPAIRED)
        pairs[taken == UNPAIRED] = np.r_[free, UNPAIRED][
            match_keys(first[free], second[taken == UNPAIRED])
        ]
        return pairs

    for index, (first, second) in enumerate(_hash_without_each_column(levels[-_MAX_COLUMNS:])):
        pairs, rate = pair_remaining(first, second), _compute_duplicate_rate(first)
        is_unique = _is_match_improbable(
            first, len(new), np.delete(collision_rates[-_MAX_COLUMNS:], index)
        )
        open_count = len(new) - count_pairs(np.maximum(repeats, candidates))
        if is_unique or _exceeds_rate(count_pairs(pairs), open_count, rate, len(old)):
            candidates = np.maximum(candidates, pairs)
    return Overlap(repeats, candidates)


def _match_equal_rows(old_keys: Ints, new_keys: Ints, collision_rates: Floats) -> Overlap:
    """Return the overlap that is evident from rows that are equal in every column."""
    old_count, new_count = len(old_keys), len(new_keys)
    equal, unpaired = match_keys(old_keys, new_keys), np.full(new_count, UNPAIRED)
    if _is_match_improbable(old_keys, new_count, collision_rates):
        return Overlap(equal, unpaired)
    if (aligned := _align_rows(old_keys, new_keys)) is not None:
        is_equal = old_keys[aligned] == new_keys
        return Overlap(*np.where([is_equal, ~is_equal], aligned, UNPAIRED))
    inclusion_chance = _compute_inclusion_chance(old_keys, new_count)
    if count_pairs(equal) == old_count and inclusion_chance < _REPEAT_SIGNIFICANCE:
        return Overlap(equal, unpaired)
    is_excessive = _exceeds_rate(
        count_pairs(equal), new_count, _compute_duplicate_rate(old_keys), old_count
    )
    return Overlap(unpaired, equal if is_excessive else unpaired)


def _is_match_improbable(old_keys: Ints, new_count: int, collision_rates: Floats) -> bool:
    """Return whether no new row would equal an old one by chance, given each column's rate."""
    rate = max(_compute_duplicate_rate(old_keys), len(old_keys) * float(collision_rates.prod()))
    return rate * new_count < _MAX_CHANCE_MATCHES


def count_pairs(pairs: Ints) -> int:
    return int((pairs != UNPAIRED).sum())


def _compute_duplicate_rate(keys: Ints) -> float:
    """Return the Good-Turing estimate of the chance that a fresh row equals one of `keys`."""
    return float(pd.Series(keys).duplicated(keep=False).mean())


def compute_collision_rate(keys: Ints) -> float:
    """Return the chance that two rows have the same key, allowing for one unseen collision."""
    counts = np.unique(keys, return_counts=True)[1]
    return float((counts @ (counts - 1) + 1) / (len(keys) * (len(keys) - 1) + 1))


def _exceeds_rate(count: int, trial_count: int, rate: float, old_count: int) -> bool:
    """Return whether `count` matches are too many even if the true `rate` is much higher."""
    cautious_rate = min(3 * (rate + 1 / old_count), 1)
    return bool(
        count
        and scipy.special.bdtrc(count - 1, trial_count, cautious_rate) < _CANDIDATE_SIGNIFICANCE
    )


def _compute_inclusion_chance(old_keys: Ints, new_count: int) -> float:
    """Return the chance that a fresh sample of `new_count` rows contains every old row."""
    counts = np.unique(old_keys, return_counts=True)[1]
    expected_counts = counts * new_count / len(old_keys) * _compute_duplicate_rate(old_keys)
    return float(scipy.special.pdtrc(counts - 1, expected_counts).prod())


def _align_rows(old_keys: Ints, new_keys: Ints) -> Ints | None:
    """Return each new row's old index, if the tables overlap in a stretch of the same order."""
    neighbour_rate = np.mean(old_keys[1:] == old_keys[:-1]) if len(old_keys) > 1 else 1
    rate = max(compute_collision_rate(old_keys), neighbour_rate)  # high in a sorted table
    # The cross-correlation of a random phase for each key counts the matches at every offset.
    key_count = int(np.r_[old_keys, new_keys].max()) + 1
    phases = np.exp(2j * np.pi * np.random.default_rng(0).random(key_count))
    size = len(old_keys) + len(new_keys)
    spectrum = np.fft.fft(phases[old_keys], size) * np.fft.fft(phases[new_keys], size).conj()
    offsets = np.arange(1 - len(new_keys), len(old_keys))
    lengths = np.minimum(len(old_keys) - offsets, len(new_keys)) - np.maximum(-offsets, 0)
    matches = np.fft.ifft(spectrum).real[offsets]
    offset = offsets[np.argmax(np.where(matches > 0.7 * lengths, matches, 0))]
    indexes = np.arange(len(new_keys)) + offset
    indexes[(indexes < 0) | (indexes >= len(old_keys))] = UNPAIRED
    length, count = count_pairs(indexes), ((old_keys[indexes] == new_keys) & (indexes >= 0)).sum()
    chance = size * scipy.special.bdtrc(count - 1, length, rate)
    is_aligned = count >= _MIN_ALIGNED_FRACTION * length and chance < _REPEAT_SIGNIFICANCE
    return indexes if is_aligned else None


def _hash_without_each_column(levels: Sequence[tuple[Ints, Ints]]) -> Iterator[tuple[Ints, Ints]]:
    """Yield the old and the new rows' hashes over all columns but one, for each column."""
    hashes = [
        pd.util.hash_array(np.concatenate(pair) * len(levels) + index)
        for index, pair in enumerate(levels)
    ]
    total, old_count = np.sum(hashes, axis=0), len(levels[0][0])
    for column_hashes in hashes:
        yield (total - column_hashes)[:old_count], (total - column_hashes)[old_count:]
