import numpy as np
import pandas as pd
import pytest

from episodic import EpisodicError, EpisodicRegressor, read_workbook
from episodic.data.table import Labels
from episodic.data.text import find_list_options, fit_word_model
from episodic.workbook.verification.verify import verify_workbook

SKILLS = ["Python", "SQL", "Go", "C*", "Power BI", "Java", "JavaScript"]
WORDS = [f"{letter}{suffix}" for letter in "abcdefghij" for suffix in ("ist", "er?", "é")]


def make_table(row_count=400):
    rng = np.random.default_rng(0)
    has_skill = rng.random((row_count, len(SKILLS))) < 0.4
    words = rng.integers(len(WORDS), size=(row_count, 3))
    X = pd.DataFrame(
        {
            "skills": ["; ".join(np.compress(row, SKILLS)) for row in has_skill],
            "title": ["{} {}/{}".format(*np.take(WORDS, row)).title() for row in words],
        }
    )
    return (
        X,
        has_skill @ rng.normal(size=len(SKILLS)),
        rng.normal(size=len(WORDS))[words].sum(axis=1),
    )


def test_options_and_words_are_learned_and_recalculate(path, engine):
    X, skill_effects, word_effects = make_table()
    y = skill_effects + word_effects
    model = EpisodicRegressor(1, neurons=0, cell_budget=1000).fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > 0.9
    model.to_excel(path, predict_rows=1)
    np.testing.assert_allclose(read_workbook(path).predict(X), model.predict(X))
    assert not verify_workbook(path, engine)
    with pytest.raises(EpisodicError, match="'title'"):
        model.to_excel(path, data=False)


def test_ordinary_labels_are_neither_lists_nor_words():
    X, _, _ = make_table()
    titles = Labels.from_texts(X.title)
    assert not find_list_options(Labels.from_texts(X.title.str.replace(" ", ", ")))
    assert not fit_word_model(titles, np.random.default_rng(1).normal(size=400), np.ones(400))
