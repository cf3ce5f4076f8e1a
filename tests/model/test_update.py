import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ttest_1samp
from support.calc import start_calc
from support.tables import make_mixed_table, make_smooth_table, to_classes
from support.workbooks import edit_workbook, list_addresses, read_parts, to_cell_entries

from episodic import read_workbook
from episodic.data.row_matching import UNPAIRED, compute_row_keys, match_keys
from episodic.data.table import Kind, Table
from episodic.model import comparison
from episodic.model.comparison import ComparisonOutcome, run_paired_test

X, Y = make_smooth_table(160)
TABLE = X.assign(y=Y)
OLD, NEW = TABLE[:100], TABLE[100:]
LINEAR = "--layers 1 --neurons 0 --folds 0 --test 0 --predict-rows 3"
FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-1"


@pytest.fixture
def fit(run):
    def fit(table, options="", target="y"):
        table.to_csv("old.csv", index=False)
        done = run(f"fit old.csv --target {target} -o old.xlsx {LINEAR} {options}")
        assert done.code == 0, done.err
        return Path("old.xlsx")

    return fit


@pytest.fixture
def update(run):
    def update(*tables, options="", code=0):
        for number, table in enumerate(tables):
            table.to_csv(f"{number}.csv", index=False)
        names = " ".join(f"{number}.csv" for number in range(len(tables)))
        done = run(f"update old.xlsx {names} -o new.xlsx --force {options}")
        assert done.code == code, done.err
        return done.out + done.err

    return update


@pytest.fixture
def rounds(monkeypatch):
    """The row numbers that each refit of a comparison learned from, and was tested on."""
    seen, refit_each = [], comparison.run_refits

    def record_refits(data, settings, rounds, on_round):
        seen.extend(
            (data.numbers[item.training_rows], data.numbers[item.test_rows]) for item in rounds
        )
        return refit_each(data, settings, rounds, on_round)

    monkeypatch.setattr(comparison, "run_refits", record_refits)
    return seen


def read_updated_model():
    return read_workbook("new.xlsx").model_


def append_data_rows(path, rows):
    book = openpyxl.load_workbook(path)
    for row in rows:
        book["Data"].append([None, None, *row])
    book.save(path)


@given(st.lists(st.integers(0, 4), max_size=12), st.lists(st.integers(0, 4), max_size=12))
def test_matched_keys_are_multiset_intersection(first, second):
    pairs = match_keys(np.array(first, int), np.array(second, int))
    found = pairs[pairs != UNPAIRED]
    assert (
        len(set(found)) == len(found) == sum(min(first.count(n), second.count(n)) for n in range(5))
    )
    assert all(first[at] == key for at, key in zip(pairs, second, strict=True) if at != UNPAIRED)


@given(st.lists(st.floats(-1e20, 1e20) | st.just(np.nan), min_size=1, max_size=9))
def test_rows_match_after_a_spreadsheet_has_saved_15_digits(numbers):
    saved = [float(f"{item:.15g}") for item in numbers]
    tables = (Table({"x": np.array(item)}, {"x": Kind.NUMBER}) for item in (numbers, saved))
    np.testing.assert_array_equal(*compute_row_keys(*tables))


@given(st.integers(0, 999), st.integers(30, 60))
def test_the_outcome_is_that_of_a_t_test(seed, rows):
    gains = np.random.default_rng(seed).normal(0.25 * (seed % 3 - 1), 1, rows)
    clear = ComparisonOutcome.BETTER if gains.mean() > 0 else ComparisonOutcome.WORSE
    expected = clear if ttest_1samp(gains, 0).pvalue < 0.05 else ComparisonOutcome.UNCLEAR
    assert run_paired_test(gains, np.ones(rows), np.arange(rows)) == expected
    assert run_paired_test(gains, np.ones(rows), np.arange(rows) % 3) == ComparisonOutcome.TOO_FEW


@pytest.mark.slow
def test_update_equals_fit_on_all_rows(fit, update, run, rounds):
    inputs, y = make_mixed_table(200)
    table = inputs.assign(y=y, w=np.arange(200) % 3, code=np.arange(200) % 4, note=np.sin(y))
    table.loc[[5, 150], "income"] = -999
    options = "--weight w --ignore note --categories code --na -999 --increasing size --seed 4"
    fit(table, options).rename("whole.xlsx")
    expected = read_workbook("whole.xlsx")
    before = fit(table[:130], options).read_bytes()
    for tables in ([table[130:]], [table], [table[100:170], table[160:]]):
        rounds.clear()
        assert "133 rows: 86 from before, and 47 new" in update(*tables)
        model = read_workbook("new.xlsx")
        assert model.model_.settings == expected.model_.settings
        assert model.columns_ == expected.columns_
        np.testing.assert_allclose(model.predict(table[:9]), expected.predict(table[:9]), 1e-6)
        tested = np.concatenate([unseen for _, unseen in rounds])
        assert sorted(tested) == sorted(model.model_.contents.rows.numbers[86:])
        assert not any(np.isin(unseen, learned).any() for learned, unseen in rounds)
    assert Path("old.xlsx").read_bytes() == before
    assert run("verify new.xlsx").code == 0


@pytest.mark.slow
def test_the_comparison_quotes_the_old_models_error_on_the_new_rows(fit, update):
    old, drifted = read_workbook(fit(OLD)), NEW.assign(y=NEW.y + 40)
    rmse = np.sqrt(np.mean((old.predict(drifted) - drifted.y) ** 2))
    out = update(drifted)
    assert f"On 60 new rows, the update takes the RMSE from {rmse:.2f} to" in out
    assert "The new model is better" in out
    assert "Check the new rows" in out
    assert "The new model is better" in " ".join(map(str, read_updated_model().report.notes))
    assert "Check the new rows" not in update(NEW)
    assert "too few to tell" in update(drifted[:15])
    assert "Too few rows are new" in update(OLD)
    assert "no row with a value in 'y'" in update(NEW.assign(y=None), code=1)


@pytest.mark.slow
def test_new_dates_can_show_their_own_order(fit, update):
    days = pd.Timestamp("2021-01-01") + pd.to_timedelta(np.arange(160) * 37 % 300, "D")
    fit(TABLE.assign(day=days)[:100], "--split random")
    assert "100 from before, and 60 new" in update(TABLE.assign(day=days.strftime("%d/%m/%Y"))[80:])


@pytest.mark.slow
def test_corrections_in_a_grown_table_are_not_new_rows(fit, update):
    fit(OLD)
    grown = TABLE.copy()
    grown.loc[3, "y"], grown.loc[7, "a"] = 99, 0.12345
    out = update(grown.drop(index=50), options="--on-match replace")
    assert "100 from before, and 60 new" in out
    assert "Changed: 2 rows" in out
    assert "Kept: 1 row" in out
    assert 99 in read_updated_model().contents.rows.targets.columns["y"]
    assert "99 from before, and 60 new" in update(grown.drop(index=50), options="--full-table")
    assert "100 from before, and 60 new" in update(
        TABLE.round({"a": 1}), options="--on-match replace"
    )


@pytest.mark.slow
def test_equal_rows_are_new_where_rows_are_often_equal(fit, update):
    answers = pd.DataFrame(np.random.default_rng(0).integers(1, 4, (260, 3)), columns=[*"aby"])
    fit(answers[:200])
    assert "200 from before, and 60 new" in update(answers[200:])
    assert "200 from before, and 60 new" in update(answers)


@pytest.mark.slow
def test_rows_typed_below_data_need_no_table(fit, update):
    path = fit(OLD)
    assert "has no new rows" in update(code=1)
    edit_workbook(path, data_rows={(0, 1): "unused"})
    append_data_rows(path, [*NEW.to_numpy().tolist(), [1, 2, 0.5]])
    out = update()
    assert "99 from before, and 60 new" in out
    assert "1 row whose role on Data was removed" in out
    assert len(read_updated_model().contents.unlabelled) == 1
    assert "99 from before, and 60 new" in update(TABLE)
    append_data_rows(path, [[1, "two", 3, 4]])
    assert "Row 166, column 'b': 'two' is not a number" in update(code=1)


@pytest.mark.slow
def test_update_reads_workbook_sorted_in_libreoffice(fit, update, tmp_path):
    table = TABLE / 7
    path = fit(table[:100]).resolve()
    with start_calc(tmp_path / "profile") as calc:
        calc.open(path)
        rows = calc.area("data_rows")
        calc.enter(rows[:1, 2:].shift_by(down=100), [[0.1, 0.2, 0.3, 7]])
        calc.sort(replace(rows, height=101), rows.right - 1)
        calc.save(tmp_path / "saved.xlsx")
    Path("saved.xlsx").replace(path)
    out = update(table)
    assert "100 from before, and 61 new" in out
    assert "Changed" not in out


def test_the_users_choices_and_cases_are_kept(fit, update):
    table = X.assign(y=to_classes(Y, ["no", "yes"]))
    path = fit(table[:100])
    edit_workbook(
        path, cut_off=0.3, decision_costs=7, focus_case=2, predict_inputs=to_cell_entries(X[:3] / 3)
    )
    book = openpyxl.load_workbook(path)
    book.create_sheet("Mine")
    book.save(path)
    assert "only the old workbook has: 'Mine'." in update(table[100:])
    model = read_updated_model()
    assert (model.predictor.cut_off, model.costs[0], model.contents.focus_case) == (0.3, 7, 2)
    np.testing.assert_allclose(model.contents.unlabelled.inputs.columns["a"], X.a[:3] / 3)
    out = update(table[100:].assign(y=["maybe"] * 20 + [*table.y[120:]]))
    assert read_updated_model().target.labels == ("maybe", "no", "yes")
    assert "On 40 new rows" in out


@pytest.mark.slow
@pytest.mark.parametrize("options", ["--no-data", "--cell-budget 1000"])
def test_a_sample_or_no_data_takes_the_full_table(fit, update, run, options):
    fit(OLD, options)
    assert "takes the full table" in update(NEW, code=1)
    assert "takes the full table" in update(TABLE.assign(y=Y + 1, a=X.a + 1), code=1)
    assert "full table" in run("fit old.xlsx --target y -o again.xlsx").err
    for tables in ([TABLE], [OLD, NEW], [TABLE[::-1]]):
        assert "100 from before, and 60 new" in update(*tables)
    out = update(TABLE.sample(frac=1, random_state=0), options="--full-table")
    assert "160 rows. The workbook does not show which" in out
    assert "Old model" not in out
    assert (read_updated_model().contents.rows is None) == (options == "--no-data")


def test_a_workbook_without_data_keeps_its_cases_and_gains_no_rows(fit, update):
    edit_workbook(
        fit(OLD, "--no-data"), predict_inputs=to_cell_entries(X[:1] / 3), interval_level=0.8
    )
    update(pd.concat([TABLE, X[:1].assign(a=1.23456)]))
    assert (
        len(read_updated_model().contents.unlabelled),
        read_updated_model().predictor.level,
    ) == (1, 0.8)
    assert b"1.23456" not in b"".join(read_parts("new.xlsx").values())


def test_groups_that_data_lacks_take_the_full_table(fit, update, rounds):
    table = TABLE.assign(site=np.arange(160) // 5)
    fit(table[:100], "--group site --ignore site")
    assert "does not hold 'site'" in update(table[100:], code=1)
    assert "100 from before, and 60 new" in update(table)
    assert read_updated_model().report.split.groups == "site"
    assert all(len(unseen) % 5 == 0 for _, unseen in rounds)


def test_a_forecast_is_compared_on_its_latest_rows(fit, update, rounds):
    months = pd.date_range("2018-01-01", periods=60, freq="MS")
    rng, index = np.random.default_rng(0), pd.MultiIndex.from_product([[*"AB"], months])
    table = index.to_frame(False, ["shop", "month"])
    table["y"] = (
        100 + table.index % 60 + 9 * np.sin(table.month.dt.month) + rng.random(120)
    ).round(2)
    fit(table[table.month < months[48]], "--horizon 3")
    revised = table[table.month >= months[47]].assign(y=lambda rows: rows.y + 1)
    out = update(revised, options="--on-match replace")
    assert "96 from before, and 24 new" in out
    assert "On the latest 12 new rows" in out
    model, ((learned, unseen),) = read_updated_model(), rounds
    times = dict(
        zip(model.contents.rows.numbers, model.contents.rows.inputs.columns["month"], strict=True)
    )
    assert max(map(times.get, learned)) < min(map(times.get, unseen))
    coming = model.contents.unlabelled.inputs.columns["month"]
    assert len(coming) == 6
    assert coming.min() > max(times.values())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["defaults", "classes", "lookups-and-dates", "targets"])
def test_a_released_workbook_can_be_updated(name, update):
    shutil.copy(FIXTURES / f"{name}.xlsx", "old.xlsx")
    old = read_workbook("old.xlsx").model_
    book = openpyxl.load_workbook("old.xlsx")
    _, grid = list_addresses(book, "data_rows")
    row = [book["Data"][cell].value for cell in grid[0][2:]]
    row[next(n for n, x in enumerate(row) if isinstance(x, float))] += 0.125
    append_data_rows("old.xlsx", [row])
    assert f"{len(grid)} from before, and 1 new" in update(options="--on-match append")
    assert (read_updated_model().encoder.kinds, read_updated_model().target.labels) == (
        old.encoder.kinds,
        old.target.labels,
    )


def test_update_never_overwrites_files(fit, run):
    fit(OLD)
    for output in ("old.xlsx --force", "old.csv --force"):
        assert "is an input" in run(f"update old.xlsx old.csv -o {output}").err
    Path("new.xlsx").write_text("mine")
    assert run("update old.xlsx old.csv -o new.xlsx").code == 1
    assert Path("new.xlsx").read_text() == "mine"


@pytest.mark.slow
def test_fit_takes_a_models_workbook_as_its_table(fit, run):
    inputs, y = make_mixed_table()
    table = inputs.assign(code=np.arange(120) % 4, y=y, w=1 + np.arange(120) % 3)
    path = fit(table, "--weight w --categories code")
    edit_workbook(path, data_rows={(0, 1): "unused"})
    append_data_rows(path, [[9, 3000, "north", "shop 1", 1, 44300, "2", 100, 2]])
    assert run(f"fit old.xlsx --target y -o new.xlsx {LINEAR}").code == 0
    model, old = read_updated_model(), read_workbook(path).model_
    assert model.report.column_status == old.report.column_status
    assert model.encoder.kinds["code"] == Kind.CATEGORY
    np.testing.assert_array_equal(model.contents.rows.targets.columns["y"], [*y[1:], 100])


@pytest.mark.parametrize("new_values", [["no"], ["no", "yes"]])
def test_update_reports_a_constant_column_that_now_varies(run, new_values):
    OLD.assign(offer="no").to_csv("old.csv", index=False)
    NEW.assign(offer=np.resize(new_values, len(NEW))).to_csv("new.csv", index=False)
    run(f"fit old.csv --target y {LINEAR} -o old.xlsx")
    result = run("update old.xlsx new.csv -o new.xlsx")
    assert ("differ in 'offer'" in result.out) == (len(new_values) > 1)
