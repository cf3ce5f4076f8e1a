"""After an edit in LibreOffice, the workbook matches Python's prediction or reports an error."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from support.calc import start_calc
from support.tables import QUICK, make_mixed_table, make_smooth_table, save_table, to_classes

from episodic import (
    Adam,
    EpisodicClassifier,
    EpisodicError,
    EpisodicRegressor,
    GaussNewton,
    GradientDescent,
    read_workbook,
    simulate,
)
from episodic.workbook.grid.area import Area
from episodic.workbook.verification.verify import verify_workbook

X, Y = make_mixed_table(60)
X = X[["size", "region", "shop", "member"]]
CASES = X.dropna()[:6]
ROWS = 8
TINY = {"layers": 2, "trainer": [GaussNewton(neurons=1), Adam(neurons=1, curves=1, steps=30)]}


@pytest.fixture(scope="module")
def calc(tmp_path_factory):
    """In German, where a number that is joined into text gets a decimal comma."""
    with start_calc(tmp_path_factory.mktemp("profile"), "de-DE") as calc:
        yield calc


@pytest.fixture(scope="module")
def books(tmp_path_factory):
    """Each kind of workbook, with cases on Predict."""
    directory = tmp_path_factory.mktemp("books")
    rows = pd.concat([X, CASES], ignore_index=True)
    y = Y.reindex(rows.index)
    model = EpisodicRegressor(**TINY, folds=0).fit(rows, y)
    model.to_excel(directory / "fitted.xlsx", predict_rows=ROWS)
    classes = to_classes(Y, ["low", "high"]).astype(object)
    model = EpisodicClassifier(**TINY, folds=0).fit(X, classes)
    model.to_excel(directory / "no data.xlsx", data=False, predict_rows=ROWS)
    trainer = GradientDescent(epochs=2)
    rows = rows.fillna({"size": 9}).drop(columns="shop")[30:]
    model = simulate(rows, y[30:], directory / "learning.xlsx", layers=2, trainer=trainer)
    model.to_excel(directory / "learning.xlsx", predict_rows=ROWS)
    return directory


read_cached_workbook = cache(read_workbook)


def predict_in_python(model, cases):
    if hasattr(model, "predict_proba"):
        return zip(model.predict(cases), *model.predict_proba(cases).T, strict=True)
    predictor = model.model_.predictor
    has_ends = predictor.has_intervals(model.output_layer_, predictor.level)
    ends = model.predict_interval(cases) if has_ends else []
    return zip(model.predict(cases), *ends, strict=True)


def is_close(actual, expected):
    return actual == (expected if isinstance(expected, str) else pytest.approx(expected, rel=1e-9))


class Book:
    """An open workbook, with the areas of its Predict tab."""

    def __init__(self, calc, source, path):
        calc.open(source)
        self.calc, self.path, self.model = calc, path, read_cached_workbook(source)
        self.names = list(self.model.model_.encoder.kinds)
        self.inputs, self.used = calc.area("predict_inputs"), calc.used("Predict")
        self.rows = replace(self.inputs, left=0, width=self.used.width)
        self.outputs = calc.area("predict_outputs")
        self.titles = calc.values(self.outputs[0, :].shift_by(down=-1))[0]
        calc.enter(self.inputs, CASES[self.names].astype(object).to_numpy().tolist())

    def get_input_area(self, name):
        return self.inputs[:, self.names.index(name)]

    def read_table(self, tab="Predict"):
        """Return the tab as a DataFrame. Of duplicate headers, the first is kept."""
        _, top, left = self.calc.area("predict_headings").corner
        headings, *rows = self.calc.values(self.calc.used(tab)[top:, left:])
        table = pd.DataFrame(rows, columns=headings, dtype=object)
        return table.loc[:, ~table.columns.duplicated()]

    def classify_outputs(self, tab="Predict", model=None):
        """Return a letter per row: P matches Python, R is rejected, - is empty, W is wrong."""
        table, model = self.read_table(tab), model or self.model
        outputs = table[list(self.titles)]
        has_number = outputs.map(lambda value: isinstance(value, float)).any(axis=1)
        letters = pd.Series("-", table.index).mask(
            table["Note"].str.match("No pred", na=False), "R"
        )
        letters[(outputs == "no answer").any(axis=1)] = "R"
        if has_number.any():
            cases = table.loc[has_number, self.names].replace("", None).infer_objects()
            letters[has_number] = [
                "P" if all(map(is_close, actual, expected)) else "W"
                for actual, expected in zip(
                    outputs[has_number].to_numpy(), predict_in_python(model, cases), strict=True
                )
            ]
        return "".join(letters)

    def save_copy(self):
        self.calc.save(self.path)
        return self.path


def copy_rows_down(calc, book):
    for offset in range(1, 6):
        calc.copy(book.rows[5, :], book.rows[5, :].shift_by(down=offset))
    calc.enter(book.get_input_area("size")[5, :].shift_by(down=3), [[7.5], [12.5], [1e6]])


def fill_down(calc, book):
    calc.fill_down(replace(book.rows[5, :], height=7))
    calc.enter(book.get_input_area("size")[5, :].shift_by(down=4), [[7.5], [12.5], [1e6]])


def fill_visible_cells(calc, book):
    calc.fill_down(replace(book.rows[5, : book.outputs.right], height=6))


def sort_inputs(calc, book):
    calc.sort(book.inputs, book.get_input_area("size").left)


def sort_by_prediction(calc, book):
    calc.sort(book.rows[:6, :], book.outputs.right - 1)


def insert_rows(calc, book):
    calc.insert(book.rows[2:4, :], "ROWS")
    calc.insert(book.rows[0, :], "ROWS")
    calc.copy(book.rows[1, :], book.rows[0, :])


def delete_rows(calc, book):
    calc.delete(book.rows[2:4, :], "ROWS")
    calc.delete(book.rows[0, :], "ROWS")


def cut_and_paste(calc, book):
    calc.cut(book.inputs[0, :2], book.inputs[6, :2])  # part of a row
    calc.cut(book.inputs[1:3, :], book.inputs[3:5, :])  # onto other cases
    calc.cut(book.inputs[5, :], book.inputs[7, :])


def cut_all_inputs(calc, book):
    calc.cut(book.inputs[:7, :], book.inputs[1:, :])


def cut_whole_rows(calc, book):
    calc.cut(book.rows[:2, :], book.rows[:2, :].shift_by(down=ROWS))


def delete_cells_up(calc, book):
    calc.delete(book.inputs[0, :], "UP")
    assert book.classify_outputs() == "PPPPP---"
    calc.delete(book.inputs[1:3, 0], "UP")


def insert_cells_down(calc, book):
    calc.insert(book.inputs[1, :], "DOWN")


def delete_cells_up_with_the_case(calc, book):
    calc.delete(book.rows[1, : book.outputs.left], "UP")


def delete_a_cell_left(calc, book):
    calc.delete(book.inputs[1, 0], "LEFT")
    calc.delete(book.inputs[3, :], "LEFT")


def insert_columns(calc, book):
    for column in (book.outputs[:, 1], book.inputs[:, 1], book.inputs[:, 0]):
        calc.insert(column, "COLUMNS")
        calc.enter(column.shift_by(down=-1), [["Mine"], [1], ["=1+1"]])


def move_a_column(calc, book):
    whole = replace(book.inputs, top=0, height=1_048_576)
    calc.insert(whole[:, 0], "COLUMNS")
    calc.cut(whole[:, 2], whole[:, 0])
    calc.delete(whole[:, 2], "COLUMNS")


def link_cells(calc, book):
    calc.enter(book.inputs, [['=""'] * len(book.names), ['=""'], ["=5+4"], [" "]])


def type_booleans(calc, book):
    calc.enter(book.get_input_area("region"), [[True], [False]])
    for name in ("size", "member"):
        calc.enter(book.get_input_area(name), [[True], [False], ["=1=1"], ["=1=0"]])


def type_errors(calc, book):
    for row, name in enumerate(("size", "region", "member")):
        calc.enter(book.get_input_area(name)[row, :], [["=1/0" if row else "=NA()"]])
    calc.enter(book.get_input_area("size")[3, :], [["ten"]])


def rename_a_heading(calc, book):
    calc.enter(book.get_input_area("size")[0, :].shift_by(down=-1), [["area"]])
    book.names[book.names.index("size")] = "area"


SUPPORTED_EDITS = {
    copy_rows_down: "PPPPPPPPPPP",
    fill_down: "PPPPPPPPPPPP",
    sort_inputs: "PPPPPP--",
    sort_by_prediction: "PPPPPP--",
    insert_rows: "PPP--PPPP--",
    delete_rows: "PPP--",
    cut_and_paste: "P--PP-PP",
    cut_all_inputs: "-PPPPPP-",
    cut_whole_rows: "--PPPP--PP",
    delete_cells_up: "PPPPP---",
    insert_cells_down: "P-PPPPP-",
    insert_columns: "PPPPPP--",
    move_a_column: "PPPPPP--",
    link_cells: "-PPPPP--",
    type_booleans: "PPPPPP--",
    type_errors: "RRRRPP--",
}
REJECTED_EDITS = {
    fill_visible_cells: "PPPPPPPPRRR",
    delete_cells_up_with_the_case: "PRRRRRRR",
    delete_a_cell_left: "PRP-PP--",
    rename_a_heading: "RRRRRRRR",
}


@pytest.mark.parametrize("change", SUPPORTED_EDITS | REJECTED_EDITS)
@pytest.mark.slow
def test_an_edit_on_predict_with_data(calc, books, path, change):
    book = Book(calc, books / "fitted.xlsx", path)
    change(calc, book)
    assert book.classify_outputs() == (SUPPORTED_EDITS | REJECTED_EDITS)[change]


@pytest.mark.parametrize("change", SUPPORTED_EDITS | REJECTED_EDITS)
def test_an_edit_on_predict_without_data_and_then_saved(calc, books, path, change):
    book = Book(calc, books / "no data.xlsx", path)
    change(calc, book)
    assert calc["workbook_check"] == "OK"
    findings = verify_workbook(book.save_copy())
    assert bool(findings) == (change in REJECTED_EDITS), findings
    read = read_workbook(path)
    assert (
        book.classify_outputs()
        == book.classify_outputs(model=read)
        == (SUPPORTED_EDITS | REJECTED_EDITS)[change]
    )
    if change in SUPPORTED_EDITS:
        cases = read.model_.contents.unlabelled.inputs
        assert cases.filled_rows.sum() == SUPPORTED_EDITS[change].count("P")


def test_copied_predict_tab_uses_its_own_inputs(calc, books, path):
    book = Book(calc, books / "fitted.xlsx", path)
    calc.copy_tab("Predict", "Next year's")
    calc.enter(
        replace(book.get_input_area("size"), sheet="Next year's"), [[n + 5] for n in range(7)]
    )
    assert (book.classify_outputs(), book.classify_outputs("Next year's")) == (
        "PPPPPP--",
        "PPPPPPP-",
    )
    assert not verify_workbook(book.save_copy())
    calc.enter(replace(book.outputs[2, -1], sheet="Next year's"), [[0.5]])
    assert verify_workbook(book.save_copy()).changed[0].startswith("Next year's!")


def test_deleting_all_predict_rows_keeps_the_model_valid(calc, books, path):
    book = Book(calc, books / "no data.xlsx", path)
    calc.delete(book.rows, "ROWS")
    assert calc["workbook_check"] == "OK"
    assert not verify_workbook(book.save_copy())
    assert read_workbook(path).predict(X).tolist() == pytest.approx(book.model.predict(X).tolist())

    typical = book.rows[0, :].shift_by(down=-3)
    calc.copy(typical, book.rows[0, :])
    calc.enter(book.inputs, [[9, "north", "shop 1", 1]])
    assert book.classify_outputs() == "P"


def find_role_rows(calc, data, role):
    return [row for row in data.rows if calc.values(row[:, 1]) == [[role]]]


def delete_data_rows(calc, data):
    calc.delete(data[-1, :], "ROWS")
    calc.delete(data[3:9, :], "ROWS")
    calc.delete(data[0, :], "ROWS")


def sort_data(calc, data):
    calc.sort(data, data.right - 1)


def sort_whole_data_rows(calc, data):
    calc.sort(replace(data, width=calc.used("Data").width), data.left + 2)


def insert_a_data_row(calc, data):
    calc.insert(data[4, :], "ROWS")
    calc.copy(data[2, :], data[4, :])


def insert_an_empty_data_row(calc, data):
    calc.insert(data[0, :], "ROWS")


def type_rows_below_data(calc, data):
    calc.copy(data[:2, 2:], data[:2, 2:].shift_by(down=data.height))


def delete_data_cells_up(calc, data):
    calc.delete(data[2:4, 2], "UP")


def cut_data_cells(calc, data):
    calc.cut(data[:2, 2:], data[-2:, 2:])


def delete_a_data_cell_left(calc, data):
    calc.delete(data[2, 2], "LEFT")


def delete_a_data_target_left(calc, data):
    calc.delete(find_role_rows(calc, data, "validation")[0][:, -2], "LEFT")


def delete_the_validation_rows(calc, data):
    for row in reversed(find_role_rows(calc, data, "validation")):
        calc.delete(row, "ROWS")


def delete_all_data(calc, data):
    calc.delete(data, "ROWS")


def insert_a_data_column(calc, data):
    calc.insert(data[:, 3], "COLUMNS")


def move_a_data_column(calc, data):
    whole = replace(data, top=0, height=1_048_576)
    calc.insert(whole[:, 3], "COLUMNS")
    calc.cut(whole[:, 5], whole[:, 3])
    calc.delete(whole[:, 5], "COLUMNS")


def link_data_cells(calc, data):
    calc.enter(data[0, 2], [['=""', '=""'], ["=4+4", True]])
    calc.enter(data[0, -2], [[True], [False], ['=""']])


def type_text_for_a_flag(calc, data):
    calc.enter(data[0, -2], [["yes"]])


def type_an_error_for_a_category(calc, data):
    calc.enter(data[0, 3], [["=NA()"]])


def type_an_error_for_a_role(calc, data):
    calc.enter(data[0, 1], [["=NA()"]])


SUPPORTED_DATA_EDITS = {
    delete_data_rows: "EDITED",
    sort_data: ("OK", "EDITED"),
    sort_whole_data_rows: ("OK", "EDITED"),
    insert_a_data_row: "CHECK: rows were added",
    insert_an_empty_data_row: "CHECK: rows were added",
    type_rows_below_data: "CHECK: rows were added",
    delete_data_cells_up: "EDITED",
    cut_data_cells: ("OK", "EDITED"),
    link_data_cells: ("OK", "EDITED"),
}
BREAKING_DATA_EDITS = [
    delete_a_data_cell_left,
    delete_a_data_target_left,
    delete_the_validation_rows,
    delete_all_data,
    insert_a_data_column,
    move_a_data_column,
    type_text_for_a_flag,
    type_an_error_for_a_category,
    type_an_error_for_a_role,
]


def parametrize_workbook_kinds(changes):
    """Every change on a fitted workbook, and some on a learning one."""
    learning_changes = (
        delete_data_rows,
        sort_data,
        insert_a_data_row,
        delete_data_cells_up,
        delete_all_data,
    )
    cases = [("fitted", change) for change in changes]
    cases += [("learning", change) for change in changes if change in learning_changes]
    return pytest.mark.parametrize(("kind", "change"), cases)


@parametrize_workbook_kinds(SUPPORTED_DATA_EDITS)
def test_reader_matches_workbook_after_data_edit(calc, books, path, kind, change):
    book = Book(calc, books / f"{kind}.xlsx", path)
    change(calc, calc.area("data_rows"))
    expected = SUPPORTED_DATA_EDITS[change]
    if kind == "learning" and "EDITED" in expected:  # changing its data is ordinary use
        expected = "OK"
    assert calc["workbook_check"].startswith(expected)
    read = read_workbook(book.save_copy())
    mses = np.ravel(calc.values(calc.area("layer_mse")))
    np.testing.assert_allclose(mses, read.layer_scores_.validation_mse, rtol=1e-9)
    assert calc["output_layer"] == read.output_layer_
    assert book.classify_outputs(model=read) == "PPPPPP--"
    findings = verify_workbook(path)
    assert not findings, findings


@parametrize_workbook_kinds(BREAKING_DATA_EDITS)
def test_breaking_data_edit_fails_the_check_and_the_reader(calc, books, path, kind, change):
    book = Book(calc, books / f"{kind}.xlsx", path)
    change(calc, calc.area("data_rows"))
    assert calc["workbook_check"].startswith("BROKEN")
    assert book.classify_outputs() == "RRRRRR--"
    with pytest.raises(EpisodicError, match="Data!"):
        read_workbook(book.save_copy())


def test_decimal_classes_recalculate_the_same_with_a_decimal_comma(calc, path, run):
    x, y = make_smooth_table(40)
    save_table("stars.csv", x, to_classes(y, ["1.5", "2.5", "3.5"]))
    options = f"--target y --task classification {QUICK} --folds 0 --predict-rows 2"
    assert run(f"fit stars.csv {options} -o", path).code == 0
    model = read_workbook(path)
    assert model.classes_.tolist() == [1.5, 2.5, 3.5]
    calc.open(path)
    calc.recalculate()
    calc.enter(Area("Predict", 0, 5), [['=1/2&""']])
    assert calc.values(Area("Predict", 0, 5)) == [["0,5"]]
    mses = np.ravel(calc.values(calc.area("layer_mse")))
    np.testing.assert_allclose(mses, model.layer_scores_.validation_mse, rtol=1e-9)
    assert calc["workbook_check"] == "OK"


@pytest.mark.parametrize("targets", [["tiny"], ["far"], ["tiny", "huge"]], ids="+".join)
def test_extreme_magnitudes_verify_after_saving(calc, path, targets):
    x, y = make_smooth_table(40)
    x = x.assign(a=x.a * 1e-12, b=x.b * np.pi * 1e12, c=(x.c * 9).round() + 1e14)
    y = pd.DataFrame({"tiny": y * np.e * 1e-12, "huge": y * np.e * 1e12, "far": y + 1e9})
    EpisodicRegressor(**TINY, folds=0).fit(x, y[targets]).to_excel(path, predict_rows=2)
    calc.open(path)
    calc.recalculate()
    assert calc["workbook_check"] == "OK"
    calc.save(saved := path.with_stem("saved"))
    findings = verify_workbook(saved)  # which also compares the check with IronCalc's
    assert not findings, findings
