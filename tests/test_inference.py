"""Each inference applies where the data proves it, and nowhere else."""

import os
import warnings
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import openpyxl
import pandas as pd
import pytest
import sklearn
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_digits
from sklearn.model_selection import cross_val_score
from support.tables import make_mixed_table

from episodic import EpisodicClassifier, EpisodicError, EpisodicRegressor, read_workbook
from episodic.data.dataset import build_dataset
from episodic.data.overlap import count_pairs, find_overlap
from episodic.data.parsing.columns import ParseOptions, parse_table
from episodic.data.row_matching import UNPAIRED
from episodic.data.table import Kind
from episodic.io.readers.table_file import read_table
from episodic.io.source import ReadOptions
from episodic.io.writers.xml_escape import truncate_cell_text
from episodic.model import parallel
from episodic.model_selection.evaluation_text import describe_evaluation
from episodic.workbook.verification.verify import verify_workbook

QUICK = "--layers 1 --neurons 0 --folds 0 --predict-rows 3 -o m.xlsx --force"
SEEDS = st.integers(0, 10_000)


def fit_linear(X, y, estimator=EpisodicRegressor, **parameters):
    return estimator(1, neurons=0, **parameters).fit(X, y)


def get_verdict(estimator):
    return " ".join(describe_evaluation(estimator.model_.evaluation, estimator.model_.target))


def make_houses(row_count=200, seed=0):
    rng = np.random.default_rng(seed)
    area, age = rng.uniform(50, 150, row_count).round(2), rng.integers(0, 60, row_count)
    price = 3000 * area - 2000 * age + 100_000 + rng.normal(0, 9000, row_count)
    return pd.DataFrame({"area": area, "age": age}), pd.Series(price.round(), name="price")


def make_rows(seed, row_count, level_count):
    values = np.random.default_rng(seed).integers(level_count, size=(row_count, 3))
    return pd.DataFrame(values, columns=[*"aby"])


def compare_tables(old, new):
    return find_overlap(parse_table(old, {}), parse_table(new, {}))


@given(SEEDS, st.integers(20, 300), st.integers(1, 300), st.sampled_from([2, 4, 12, 10**6]))
def test_independent_rows_are_appended(seed, old_count, new_count, level_count):
    rows = make_rows(seed, old_count + new_count, level_count)
    overlap = compare_tables(rows[:old_count], rows[old_count:])
    assert count_pairs(overlap.repeats) == count_pairs(overlap.candidates) == 0


@given(SEEDS, st.integers(0, 70), st.integers(0, 90), st.sampled_from([2, 4, 12, 10**6]))
def test_repeated_rows_are_counted_once(seed, start, added_count, level_count):
    rows = make_rows(seed, 100 + added_count, level_count)
    repeats, candidates = compare_tables(rows[:100], rows[start:])
    assert repeats.tolist() == [*range(start, 100), *[UNPAIRED] * added_count]
    assert count_pairs(candidates) == 0


def test_corrections_need_a_choice(run):
    table = pd.concat(make_houses(), axis=1)
    table.to_csv("old.csv", index=False)
    table[:20].assign(price=table.price * 1.1).to_csv("new.csv", index=False)
    run(f"fit old.csv --target price {QUICK}")
    update = "update m.xlsx new.csv -o n.xlsx --force"
    assert "--on-match replace" in run(update).err
    assert "again on 200 rows" in run(f"{update} --on-match replace").out
    assert "again on 220 rows" in run(f"{update} --on-match append").out


@pytest.fixture(scope="module")
def promotion_workbook(tmp_path_factory):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"promo": rng.choice(["", "Sale", "Coupon"], 90), "a": rng.random(90) * 9})
    X["b"] = rng.random(90) * 9
    path = tmp_path_factory.mktemp("promotion") / "m.xlsx"
    model = fit_linear(X, (X.a + X.b + 5 * (X.promo == "Sale") + rng.random(90)).rename("y"))
    model.to_excel(path, data=False, predict_rows=1)
    return model, path


@settings(max_examples=25)
@given(
    st.lists(
        st.tuples(st.sampled_from(["", "", "Sale", "Coupon"]), *[st.integers(1, 9)] * 2),
        min_size=1,
        max_size=9,
    ),
    st.booleans(),
)
def test_predict_returns_each_row_on_its_own(promotion_workbook, rows, has_sum):
    from episodic.cli.scoring import ScoringOptions, score_file

    model, path = promotion_workbook
    table = pd.DataFrame(rows, columns=["promo", "a", "b"])
    if has_sum:
        table.loc[len(table)] = ["", table.a.sum(), table.b.sum()]
    source, output = path.with_name("in.csv"), path.with_name("out.csv")
    table.to_csv(source, index=False)
    score_file(model.model_, source, output, ReadOptions(), None, ScoringOptions())
    scored = pd.read_csv(output, keep_default_na=False)
    assert scored[table.columns].to_numpy().tolist() == table.to_numpy().tolist()
    alone = [model.predict(table[index : index + 1])[0] for index in range(len(table))]
    np.testing.assert_allclose(scored.predicted_y, alone)


def test_predict_keeps_notes_and_blank_rows_without_a_prediction(promotion_workbook, run):
    lines = [
        "promo,a,b",
        "Sale,1,2",
        ",,",
        ",2,5",
        "promo,a,b",
        ",4,1",
        ",3,3",
        "Source: our shop,,",
    ]
    Path("in.csv").write_text("\n".join(lines) + "\n")
    assert run("predict", promotion_workbook[1], "in.csv", "-o", "out.csv").code == 0
    written = [line.rpartition(",") for line in Path("out.csv").read_text().splitlines()]
    assert [cells for cells, _, _ in written] == lines
    assert [bool(last) for _, _, last in written[1:]] == [1, 0, 1, 0, 1, 1, 0]


@pytest.mark.parametrize(
    ("content", "option"),
    [
        ("x,y\n10,20\n20,40\n30,60\n40,80\n100,200\n", "range"),
        ("g,y\na,1\n,5\n,2\nb,7\n,3\n,9\n,4\nc,2\n,8\n", "fill_down"),
    ],
)
def test_an_ambiguous_layout_names_its_option(content, option, tmp_path):
    (tmp_path / "t.csv").write_text(content)
    with pytest.raises(EpisodicError) as error:
        read_table(tmp_path / "t.csv", ReadOptions(), ["y"])
    assert error.value.hints[0].option == option


def test_a_group_that_is_an_input_is_learned_whole():
    rng = np.random.default_rng(0)
    stores, levels = np.repeat(np.arange(40), 5), rng.uniform(100, 1000, 40)
    X = pd.DataFrame({"store_id": [f"S{store}" for store in stores], "promo": rng.random(200)})
    model = fit_linear(X, levels[stores] + rng.normal(size=200))
    np.testing.assert_allclose(model.predict(X), levels[stores], atol=30)
    assert "nothing useful" not in get_verdict(model)


@pytest.mark.parametrize("is_segment", [True, False])
def test_distant_targets_are_clipped_only_if_no_input_explains_them(is_segment):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"plan": rng.choice(["a", "b"], 1500), "seats": rng.integers(1, 9, 1500)})
    y = 10.0 * X.seats + rng.random(1500)
    y[:7] *= 1000 + rng.random(7)
    X.loc[:6, "plan"] = "c" if is_segment else X.plan[:7]
    assert any("typo" in note for note in fit_linear(X, y).notes_) != is_segment


def test_a_row_number_is_not_time():
    X, y = make_houses()
    data = build_dataset(X.assign(obs=range(200)), (y + 2000 * y.index).to_frame(), False)
    assert data.timeline is None and "obs" not in data.inputs.columns


@pytest.mark.parametrize("differs", [True, False])
def test_letter_cases_stay_apart_where_they_differ(differs, path):
    rng = np.random.default_rng(0)
    labels = rng.choice(["AA", "Aa", "aa", "b"], 120)
    effects = pd.Series(labels).map({"AA": 0, "Aa": 9 * differs, "aa": 18 * differs, "b": 40})
    x, y = rng.random(120), effects + rng.normal(size=120)
    regressor = fit_linear(pd.DataFrame({"gene": labels, "x": x}), y)
    classifier = fit_linear(pd.DataFrame({"y": y, "x": x}), labels, EpisodicClassifier)
    assert (
        len(regressor.model_.encoder.list_categories("gene"))
        == len(classifier.classes_)
        == 2 + 2 * differs
    )
    for model in (regressor, classifier)[: 2 * differs]:
        model.to_excel(path, predict_rows=1)
        assert not verify_workbook(path)


@pytest.mark.parametrize(("start", "slope"), [(0.25, 0.015), (5000, -100)])
def test_a_trend_passes_zero_and_one(start, slope, path):
    months = pd.DataFrame({"month": pd.date_range("2021-01-01", periods=60, freq="MS")})
    y = start + slope * np.arange(60)
    model = EpisodicRegressor().fit(months[:48], y[:48])
    assert model.predict(months[-1:])[0] == pytest.approx(y[-1], abs=3 * abs(slope))
    assert max(np.abs(layer.weights).max() for layer in model.model_.stack.layers) < 1e4


def test_prices_stay_positive_unless_the_floor_is_removed():
    X, y = make_houses()
    ruin = pd.DataFrame({"area": [1], "age": [200]})
    assert fit_linear(X, y).predict(ruin) > 0 > fit_linear(X, y, floor=None).predict(ruin)
    assert fit_linear(X, y, ceiling=3e5).predict(X).max() == 3e5


def test_intervals_widen_outside_the_training_range(path):
    X, y = make_houses()
    model = fit_linear(X, y)
    low, high = model.predict_interval(pd.DataFrame({"area": [100, 900], "age": 30}))
    assert high[0] - low[0] < 50_000 and low[1] < 3000 * 900 < high[1]


@pytest.mark.parametrize(
    ("value", "stops"), [(-999, True), (9_999_999, True), (-1, True), (0, False)]
)
def test_a_sentinel_target_is_not_learned(value, stops):
    X, y = make_houses()
    y[::20] = value
    if stops:
        with pytest.raises(EpisodicError, match="code for a missing value"):
            fit_linear(X, y)
    assert fit_linear(X, y, **dict.fromkeys(["floor", "ceiling"] * stops)).best_layer_ == 1


def test_rows_that_dominate_the_error_are_named(path):
    X, y = make_houses()
    assert "Most of the error" not in get_verdict(fit_linear(X, y, folds=3))
    y[41] *= 10
    fit_linear(X, y, folds=3).to_excel(path, predict_rows=1)
    model = read_workbook(path)
    errors = model.evaluation_.set_index("measure").model
    assert "from row 42." in get_verdict(model) and errors["rmse_trimmed"] < errors["rmse"] / 3


@pytest.mark.parametrize("placeholder", [0, np.nan])
def test_a_column_filled_for_one_outcome_is_left_out(placeholder):
    rng = np.random.default_rng(0)
    churned = rng.random(200) < 0.3
    X = pd.DataFrame({"refund": np.where(churned, rng.random(200), placeholder)})
    X["bonus"] = np.where(rng.random(200) < 0.3, rng.random(200), placeholder)
    assert list(build_dataset(X, pd.DataFrame({"y": churned}), True).inputs.columns) == ["bonus"]


@pytest.mark.parametrize(("zero_share", "is_left_out"), [(0.6, True), (0.03, False)])
def test_zero_is_an_outcome_of_a_numeric_target_only_if_it_is_common(zero_share, is_left_out):
    rng = np.random.default_rng(0)
    y = np.where(rng.random(1000) < zero_share, 0, rng.uniform(1, 9, 1000))
    X = pd.DataFrame({"a": np.where(y > 0, rng.random(1000), np.nan), "b": rng.random(1000)})
    columns = build_dataset(X, pd.DataFrame({"y": y}), False).inputs.columns
    assert ("a" not in columns) == is_left_out


def test_a_suspected_leak_is_quoted_both_ways():
    X, y = make_houses()
    model = fit_linear(X.assign(tax=0.2 * y), y)
    errors = model.evaluation_.set_index("measure").model
    assert get_verdict(model).startswith("Possible leak: 'tax'")
    assert errors["rmse_without_suspects"] > 5000 > 100 > errors["rmse"]


def test_the_digits_have_no_leak():
    X, y = load_digits(as_frame=True, return_X_y=True)
    data = build_dataset(X, y.to_frame(), True)
    assert not data.leak_suspects and not data.notes


@pytest.mark.parametrize(
    ("header", "labels", "stops"),
    [
        ("品目", [chr(0x4E00 + index) for index in range(21)], True),
        ("品目", [chr(0x4E00 + index) for index in range(20)], False),
        ("客户", [*"赵刘张"], True),
        ("a", ["Anna Berg", "Marco Rossi", "Tuva Aas"], True),
        ("a", [6594635841, 1130290201, 4471120933], True),
        ("colour", ["White", "Black", "Brown", "Red", "Blue"], False),
    ],
)
def test_long_or_personal_lists_are_shared_only_on_request(header, labels, stops, run):
    X, y = make_houses()
    X.assign(**{header: np.resize(labels, 200)}, y=y).to_csv("t.csv", index=False)
    fit = f"fit t.csv --target y --no-data {QUICK}"
    result = run(fit)
    assert ("--share-labels" in result.err and "--ignore" in result.err) == stops
    assert run(fit, "--share-labels", header).code == 0 if stops else labels[0] in result.out


@pytest.mark.parametrize(
    ("header", "cells", "kind", "first"),
    [
        ("rate", ["58.2 b", "55.0", "56.1", "57.3 (p)", ": c"], Kind.NUMBER, 58.2),
        ("zip", ["K9Z 2Y7"] * 3 + list(map(str, range(66900, 66930))), Kind.CATEGORY, None),
        ("date", [45000, 45001, 45007], Kind.DATE, 45000),
        ("sales_to_date", [45000, 45001, 45007], Kind.NUMBER, 45000),
        ("coerced", ["500 mg", "2 g", "3 g"], Kind.NUMBER, 0.5),
        ("coerced", ["$10-20k", "9000", "12,500", "unknown", "800"], Kind.NUMBER, 15_000),
    ],
)
def test_annotated_values_are_read(header, cells, kind, first):
    table = parse_table(pd.DataFrame({header: cells}), {}, ParseOptions(coerce=("coerced",)))
    assert table.kinds[header] == kind
    assert first is None or table.columns[header][0] == first


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1250", "Plzeň Brno"),
        ("cp1251", "Казань Омск"),
        ("cp1252", "España Tromsø"),
        ("cp1252", "£5 µg"),
    ],
)
def test_code_pages_are_decoded(encoding, words, tmp_path):
    table = pd.DataFrame({"city": np.resize(words.split(), 40), "y": np.sin(range(40))})
    table.to_csv(tmp_path / "t.csv", index=False, encoding=encoding)
    assert (
        read_table(tmp_path / "t.csv", ReadOptions(), ["y"]).frame.city.tolist()
        == table.city.tolist()
    )


@pytest.mark.parametrize(
    ("event_count", "verdict"), [(14, "too few to tell"), (200, "nothing useful")]
)
def test_nothing_useful_takes_enough_events(event_count, verdict):
    model = fit_linear(
        make_houses(400)[0], np.arange(400) < event_count, EpisodicClassifier, folds=3
    )
    assert verdict in get_verdict(model)


def test_the_linear_baseline_may_be_logged():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 1, (300, 2))
    model = fit_linear(X, np.exp(X @ [3, 2] + rng.normal(0, 0.01, 300)))
    assert model.evaluation_.set_index("measure").linear["r2"] > 0.99


def test_a_short_series_is_not_compared_with_last_year():
    months = pd.DataFrame({"month": pd.date_range("2021-01-01", periods=15, freq="MS")})
    assert "last year" not in get_verdict(fit_linear(months, np.arange(15.0) + np.sin(range(15))))


def test_built_in_number_formats_keep_their_ids(promotion_workbook, run):
    with xlsxwriter.Workbook("in.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["promo", "a", "b", "day", "moment", "cost"])
        sheet.write_row(1, 0, ["Sale", 1, 2])
        for column, format_id in enumerate([14, 22, 44], start=3):
            sheet.write(1, column, 45000, book.add_format({"num_format": format_id}))
    run("predict", promotion_workbook[1], "in.xlsx", "-o", "out.xlsx")
    cells = list(openpyxl.load_workbook("out.xlsx", read_only=True).active.rows)[1][3:6]
    assert [cell.style_array.numFmtId for cell in cells] == [14, 22, 44]


def test_the_text_limit_counts_utf16_units():
    assert truncate_cell_text("😀" * 20_000) == "😀" * 16_383


def test_a_failed_fit_leaves_the_estimator_as_it_was():
    X, y = make_houses()
    model = fit_linear(X.set_axis(["x1", "x2"], axis=1), y)
    with pytest.raises(EpisodicError):
        model.fit(X.assign(more=1), y * np.nan)
    assert model.feature_names_in_.tolist() == ["x1", "x2"]
    with sklearn.config_context(display="text"):
        assert list(model._repr_mimebundle_()) == ["text/plain"]


@pytest.mark.parametrize("is_learned", [True, False])
def test_a_blank_row_has_one_rule_in_python_and_in_the_sheet(is_learned, path):
    X, y = make_houses()
    X.iloc[: 9 * is_learned] = np.nan
    model = fit_linear(X, y)
    model.to_excel(path, predict_rows=1)
    assert np.isfinite(read_workbook(path).predict(X[:1] * np.nan))[0] == is_learned
    assert not verify_workbook(path)


def test_ordinary_cross_validation_gives_no_warning():
    with warnings.catch_warnings(action="error"):
        cross_val_score(
            EpisodicRegressor(1, neurons=0), *make_mixed_table(300), error_score="raise"
        )


def return_unless_in_worker(parent_id, value):
    return value if os.getpid() == parent_id else os._exit(9)


@pytest.mark.slow
def test_parallel_work_survives_another_backend_and_killed_workers(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "2")
    jobs = [partial(return_unless_in_worker, os.getpid(), value) for value in range(3)]
    with joblib.parallel_config(backend="multiprocessing"):
        assert list(parallel.start_jobs(jobs, 2)) == [0, 1, 2]
