"""Features of lists of options, and of the words of short text."""

from dataclasses import dataclass

import numpy as np

from episodic.arrays import Floats
from episodic.data.table import Labels, Values, build_category_key_expression, is_missing, to_labels
from episodic.data.text import (
    LIST_SEPARATORS,
    MAX_CHARACTERS,
    MAX_WORDS,
    WORD_SEPARATORS,
    WordModel,
    fit_word_model,
    normalize_list,
    split_words,
)
from episodic.expressions.functions import (
    EXACT,
    FIND_LABEL,
    IF,
    IFERROR,
    INDEX,
    LEFT,
    NORMALIZE_SPACES,
    SUBSTITUTE,
    WORD,
)
from episodic.expressions.nodes import Constants, Expression, Variable, build_operation
from episodic.preprocessing.features import CategoryEffect, Feature, IsCategory


@dataclass(frozen=True)
class IsEmpty(Feature):
    """The indicator of a blank among looked-up categories, whose table has no row for it."""

    method = "1 if empty"
    continuous = False

    def build_expression(self, x: Expression, constants: Constants) -> Expression:
        return IF(EXACT(NORMALIZE_SPACES(x), ""), 1, 0)

    def apply(self, x: Labels) -> Floats:
        return is_missing(x).astype(float)

    @property
    def title(self) -> str:
        return f"{self.source} is blank"


@dataclass(frozen=True)
class HasOption(IsCategory):
    """The indicator of one option of a list."""

    method = "1 if listed"

    def build_expression(self, x: Expression, constants: Constants) -> Expression:
        options = Variable("options", _build_list_expression(x))
        option = _build_list_expression(constants["category"])
        return IF(EXACT(SUBSTITUTE(options, option, ""), options), 0, 1)

    def apply(self, x: Labels) -> Floats:
        option = normalize_list(self.category)
        present, codes = np.unique(x.codes, return_inverse=True)
        return np.array([option in normalize_list(text) for text in x.texts[present]], float)[codes]


@dataclass(frozen=True)
class WordEffects(CategoryEffect):
    """The sum of the effects of a value's first words. `categories` is the vocabulary."""

    method = "words looked up"

    def build_expression(self, x: Expression, constants: Constants) -> Expression:
        for separator in WORD_SEPARATORS:
            x = SUBSTITUTE(x, separator, " ")
        text = Variable("words", LEFT(NORMALIZE_SPACES(x), MAX_CHARACTERS))
        indexes = (FIND_LABEL(WORD(text, n + 1), constants["categories"]) for n in range(MAX_WORDS))
        return build_operation(
            "+", *(IFERROR(INDEX(constants["effects"], index), 0) for index in indexes)
        )

    def apply(self, x: Values) -> Floats:
        labels = to_labels(x)
        present, codes = np.unique(labels.codes, return_inverse=True)
        word_lists = map(split_words, labels.texts[present])
        return np.array(
            [sum(self.by_key.get(word, 0.0) for word in words) for words in word_lists], float
        )[codes]

    @property
    def title(self) -> str:
        return f"{self.source}: words"


def fit_target_words(labels: Labels, targets: Floats, weights: Floats) -> WordModel | None:
    """Fit the words to the row of `targets` (n_targets, n_samples) that varies most."""
    return fit_word_model(labels, targets[targets.std(axis=1).argmax()], weights)


def _build_list_expression(x: Expression) -> Expression:
    text = SUBSTITUTE(build_category_key_expression(x), " ", "")
    for separator in LIST_SEPARATORS[1:]:
        text = SUBSTITUTE(text, separator, ";")
    return build_operation("&", ";", text, ";")
