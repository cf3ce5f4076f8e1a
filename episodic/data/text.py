"""Lists of options such as "Python;SQL", and short text such as job titles."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np
import scipy

from episodic.arrays import Floats
from episodic.data.privacy import MIN_ROWS
from episodic.data.table import Labels, is_missing, normalize_category, trim_spaces

LIST_SEPARATORS, WORD_SEPARATORS = ";|,", "/,-"
MAX_WORDS, MAX_CHARACTERS = 6, 120  # of each value

_MAX_OPTIONS, _MAX_VOCABULARY, _MAX_ROWS = 60, 2000, 50_000
_MIN_LIST_SHARE, _MIN_OPTION_COVERAGE = 0.1, 0.8
_RARE_VALUE_ROWS, _MIN_RARE_SHARE = 10, 0.1
_PENALTIES, _FOLDS = (2, 8, 32), 5
_MIN_Z_SCORE = 4


class WordModel(NamedTuple):
    words: list[str]
    effects: Floats
    out_of_fold: Floats  # each row's sum of effects, fitted without its fold


def find_list_options(labels: Labels) -> list[str]:
    """Return the common options if the values are lists of varying length, or else []."""
    if not any(re.search(f"[{LIST_SEPARATORS}]", text) for text in labels.texts[:1000]):
        return []
    row_counts = np.bincount(labels.codes, minlength=len(labels.texts))
    for separator in LIST_SEPARATORS:
        counts, lengths, spellings = Counter[str](), Counter[int](), dict[str, str]()
        for text, row_count in zip(labels.texts, row_counts.tolist(), strict=True):
            options = list(filter(None, map(trim_spaces, text.split(separator))))
            lengths[len(options)] += row_count
            for option in options:
                counts[spellings.setdefault(normalize_list(option), option)] += row_count
        common = [option for option, count in counts.most_common(_MAX_OPTIONS) if count >= MIN_ROWS]
        del lengths[0]
        # A fixed length, as in "city, state", is no list.
        is_list = max(lengths.values(), default=0) < (1 - _MIN_LIST_SHARE) * lengths.total()
        if (
            is_list
            and sum(counts[option] for option in common) >= _MIN_OPTION_COVERAGE * counts.total()
        ):
            return common
    return []


def normalize_list(text: str) -> str:
    """Return `text` in lower case, without spaces, and with a semicolon around each option."""
    return re.sub(f"[{LIST_SEPARATORS}]", ";", f";{normalize_category(text)};").replace(" ", "")


def split_words(text: str) -> list[str]:
    spaced = re.sub(f"[{WORD_SEPARATORS}]", " ", text)
    return list(filter(None, normalize_category(spaced)[:MAX_CHARACTERS].split(" ")))[:MAX_WORDS]


def fit_word_model(labels: Labels, target: Floats, weights: Floats) -> WordModel | None:
    """Return ridge effects of the common words, or None unless they predict the rare values."""
    is_rare = np.bincount(labels.codes)[labels.codes] < _RARE_VALUE_ROWS
    if is_rare.mean() < _MIN_RARE_SHARE or not target.std():
        return None
    present, codes = np.unique(labels.codes, return_inverse=True)
    word_lists = list(map(split_words, labels.texts[present]))
    row_counts, value_counts = Counter[str](), Counter[str]()
    for words, row_count in zip(word_lists, np.bincount(codes).tolist(), strict=True):
        row_counts.update(dict.fromkeys(words, row_count))
        value_counts.update(set(words))
    # A word of a single value says nothing that the value's own effect does not.
    common = (
        word
        for word, count in row_counts.most_common()
        if count >= MIN_ROWS and value_counts[word] > 1
    )
    vocabulary = sorted(list(common)[:_MAX_VOCABULARY])
    if len(vocabulary) < 2:
        return None
    indexes = {word: index for index, word in enumerate(vocabulary)}
    cells = [
        (row, indexes[word])
        for row, words in enumerate(word_lists)
        for word in words
        if word in indexes
    ]
    shape = len(present), len(vocabulary)
    design = scipy.sparse.csr_array((np.ones(len(cells)), np.transpose(cells)), shape=shape)[codes]
    is_filled = ~is_missing(labels)
    target = is_filled * (target - np.average(target, weights=is_filled * weights)) / target.std()
    folds = np.arange(len(target)) % _FOLDS

    def solve_ridge(penalty: float, excluded_fold: int = -1) -> Floats:
        rows = np.flatnonzero(folds != excluded_fold)[:: 1 + len(target) // _MAX_ROWS]
        roots = np.sqrt(weights[rows])
        weighted = design[rows] * roots[:, None]
        return scipy.sparse.linalg.lsqr(weighted, roots * target[rows], np.sqrt(penalty), 1e-4)[0]

    def compute_holdout_error(penalty: float) -> float:
        return float(np.square(design @ solve_ridge(penalty, 0) - target)[folds == 0].sum())

    penalty = min(_PENALTIES, key=compute_holdout_error)
    out_of_fold = np.choose(folds, [design @ solve_ridge(penalty, fold) for fold in range(_FOLDS)])
    products = (out_of_fold - out_of_fold[is_rare].mean())[is_rare] * target[is_rare]
    if products.sum() <= _MIN_Z_SCORE * np.linalg.norm(products):
        return None
    return WordModel(vocabulary, solve_ridge(penalty).round(4), out_of_fold)


def has_usable_parts(labels: Labels, target: Floats) -> bool:
    """Return whether text that seldom repeats is a list, or has words that predict `target`."""
    return bool(find_list_options(labels) or fit_word_model(labels, target, np.ones(len(target))))
