"""The four answers, in the command's output and on Summary."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from support.workbooks import RecalculatedWorkbook, edit_workbook

from episodic import EpisodicClassifier, EpisodicRegressor, read_workbook
from episodic.cli.reports import print_layer_scores
from episodic.inspection.headline import Question, build_headline

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(120, 3)).round(3), columns=["a", "b", "noise"])
Y = (3 * X.a + 2 * X.b + RNG.normal(0, 0.5, 120)).rename("y")


def fit_regressor(inputs, target):
    return EpisodicRegressor(2, neurons=1, folds=2).fit(inputs, target)


def get_answers(estimator):
    answers = build_headline(estimator.model_).answers
    return {question: list(map(str, notes)) for question, notes in answers.items()}


def assert_summary_shows_answers(path, engine):
    expected = [line for lines in get_answers(read_workbook(path)).values() for line in lines]
    sheet = RecalculatedWorkbook(path, engine)
    cells = (sheet.get_value("Summary", f"B{row}") for row in range(5, 25))
    assert [text for text in cells if text and text.strip()][: len(expected)] == expected
    return " ".join(expected)


@pytest.fixture(scope="module")
def untidy():
    table = X.assign(
        id=np.arange(120) + 1,
        shop=["north", "south"] * 58 + ["kiosk"] * 4,
        owner=["firm"] * 60 + ["trust"] * 59 + ["secret"],
        b=X.b.mask(X.index % 3 == 0),
        tax=0.2 * Y,
    )
    return fit_regressor(table, Y.mask(Y.index < 2))


def test_clean_table_has_drivers_and_no_findings():
    answers = get_answers(fit_regressor(X, Y))
    (drivers,) = answers[Question.DRIVERS]
    assert drivers.startswith("'a' matters most") and "'b'" in drivers and "noise" not in drivers
    assert answers[Question.DATA_CHECK][0].startswith("Nothing was skipped")


def test_uninformative_model_has_no_drivers():
    answers = get_answers(fit_regressor(X, np.random.default_rng(1).normal(size=120)))
    assert answers[Question.DRIVERS] == ["No input has a clear effect."]


def test_data_check_is_sorted_by_severity_and_loses_no_finding(untidy):
    answers, other_notes = build_headline(untidy.model_)
    *shown, pointer = answers[Question.DATA_CHECK]
    notes = {note.code: note.message for note in [*shown, *other_notes]}
    assert shown[0].code == "leak_suspects" and pointer.message.startswith("2 more")
    assert "with it, and" in answers[Question.ACCURACY][0].message
    assert "'kiosk' in 'shop'" in notes["thin_categories"]
    assert "1 of the 3 values of 'owner'" in notes["thin_categories"]
    assert "'id' (row number)" in notes["columns_excluded"]
    assert "'b' (33% of rows)" in notes["sparse_columns"]
    assert "unlabelled_rows" in notes


def test_summary_and_command_give_the_same_answers(untidy, engine, path, capsys):
    untidy.to_excel(path, predict_rows=1)
    assert get_answers(read_workbook(path)) == get_answers(untidy)
    print_layer_scores(untidy.model_)
    output = capsys.readouterr().out
    assert all(line in output for lines in get_answers(untidy).values() for line in lines)
    edit_workbook(path, layer_override=3 - untidy.best_layer_)
    assert "by your override" in assert_summary_shows_answers(path, engine)


def test_decision_sentence_follows_the_cut_off_and_costs(engine, path):
    EpisodicClassifier(1, neurons=1, folds=2).fit(X, 1 * (Y > 3)).to_excel(path, predict_rows=1)
    book = openpyxl.load_workbook(path)
    book["Decisions"]["B6"], book["Decisions"]["B9"] = 0.125, 10
    book.save(path)
    text = assert_summary_shows_answers(path, engine)
    assert "At a cut-off of 12.5%, it catches" in text and "% cheaper" in text
