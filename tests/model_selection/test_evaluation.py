"""One evaluation, from rows that the fit never saw, whatever the workbook shows."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from support.tables import QUICK, SMALL, make_mixed_table, make_smooth_table, save_table, to_classes
from support.workbooks import RecalculatedWorkbook, edit_workbook, read_parts, to_cell_entries

from episodic import (
    Adam,
    EpisodicClassifier,
    EpisodicError,
    EpisodicRegressor,
    UnfamiliarCaseWarning,
    read_workbook,
)
from episodic.model_selection.metrics import METRICS
from episodic.model_selection.splits import Role

X, Y = make_smooth_table(400, noise=0.3)


def get_metrics(model):
    return model.evaluation_.set_index("measure")


@given(st.integers(0, 999), st.integers(2, 4))
def test_metrics_match_scikit_learn(seed, classes):
    rng = np.random.default_rng(seed)
    actual, predicted = rng.lognormal(size=(2, 1, 40))
    weights = rng.lognormal(size=40) ** (seed % 2)
    for name, reference in {
        "rmse": metrics.root_mean_squared_error,
        "mae": metrics.mean_absolute_error,
        "r2": metrics.r2_score,
    }.items():
        assert METRICS[name].compute(predicted, actual, weights) == pytest.approx(
            reference(actual[0], predicted[0], sample_weight=weights)
        )
    labels, odds = np.arange(40) % classes, rng.integers(1, 4, (classes, 40))  # with ties
    probabilities, indicators = odds / odds.sum(axis=0), np.eye(classes)[labels].T
    references = {
        "log_loss": metrics.log_loss(labels, probabilities.T, sample_weight=weights),
        "accuracy": metrics.accuracy_score(
            labels, probabilities.argmax(axis=0), sample_weight=weights
        ),
        "auc": metrics.roc_auc_score(
            indicators.T, probabilities.T, average="weighted", sample_weight=weights
        ),
    }
    for name, expected in references.items():
        assert METRICS[name].compute(probabilities, indicators, weights) == pytest.approx(expected)


def test_reported_metrics_cover_all_test_rows():
    model = EpisodicRegressor(test=0.25, **SMALL).fit(X, Y)
    roles = model.model_.contents.rows.roles
    test, (low, high) = roles == Role.TEST, model.predict_interval(X)
    errors = (model.predict(X) - Y)[test]
    assert get_metrics(model).model.rmse == pytest.approx(np.sqrt((errors**2).mean()))
    assert get_metrics(model).naive.mae == pytest.approx(
        (Y[test] - Y[roles == 0].mean()).abs().mean()
    )
    assert get_metrics(model).model.coverage == ((low <= Y) & (high >= Y))[test].mean()
    assert [example.row - 1 for example in model.model_.evaluation.worst] == errors.abs().nlargest(
        10
    ).index.tolist()


def test_cell_budget_affects_only_the_displayed_rows():
    X, y = make_smooth_table(2000, noise=0.3)
    small, large = (
        EpisodicRegressor(test=0.1, cell_budget=budget, **SMALL).fit(X, y)
        for budget in (1000, 500_000)
    )
    roles = small.model_.contents.rows.roles
    assert len(roles) < 400 and (roles == Role.VALIDATION).sum() == 180
    np.testing.assert_array_equal(small.predict_interval(X), large.predict_interval(X))
    pd.testing.assert_frame_equal(small.evaluation_, large.evaluation_)
    pd.testing.assert_frame_equal(small.layer_scores_, large.layer_scores_)


def test_cross_validation_detects_overfitting():
    noise = np.random.default_rng(0).normal(size=200)
    model = EpisodicRegressor(1, trainer=Adam(neurons=100, steps=600), validation=0, folds=4)
    assert model.fit(X[:200], noise).score(X[:200], noise) > 0.2
    assert get_metrics(model).model.r2 < 0 and model.model_.evaluation.rows == 200


def test_folds_estimate_the_error_on_new_rows_and_change_no_prediction():
    folded, plain = (EpisodicRegressor(2, folds=folds).fit(X, Y) for folds in (5, 0))
    np.testing.assert_array_equal(folded.predict(X), plain.predict(X))
    new, expected = make_smooth_table(3000, noise=0.3, seed=5)
    assert get_metrics(folded).model.rmse == pytest.approx(
        metrics.root_mean_squared_error(expected, folded.predict(new)), rel=0.15
    )


@pytest.mark.parametrize(
    ("rows", "options", "basis"),
    [
        (200, "", "folds"),
        (200, "--test 0.2", "test"),
        (200, "--folds 0", "test"),
        pytest.param(5000, "", "test", marks=pytest.mark.slow),
    ],
)
def test_default_evaluation_basis_depends_on_row_count(rows, options, basis, run):
    run(
        f"fit --target y --layers 1 --neurons 1 --no-data -o m.xlsx {options}",
        save_table("t.csv", *make_smooth_table(rows)),
    )
    model = read_workbook("m.xlsx")
    assert model.model_.evaluation.basis == basis
    assert ("test_mse" in model.layer_scores_) == (basis == "test")
    reported = pd.DataFrame(json.loads(run("layers m.xlsx --json").out)["evaluation"])
    pd.testing.assert_frame_equal(reported, model.evaluation_)


def test_predict_reports_observed_and_stored_errors(run):
    run(f"fit {save_table('t.csv', X, Y)} --target y {QUICK} --folds 0 -o m.xlsx")
    new, expected = make_smooth_table(50, seed=3)
    out = run(
        f"predict m.xlsx {save_table('new.csv', new, expected.mask(new.index < 10))} -o out.csv"
    ).out
    model = read_workbook("m.xlsx")
    rmse = metrics.root_mean_squared_error(expected[10:], model.predict(new[10:]))
    assert "target in 40 rows" in out
    assert re.search(rf"RMSE +{rmse:#.4g} +{get_metrics(model).model.rmse:#.4g}", out)


def test_a_warm_start_from_a_file_keeps_the_split(run):
    run(
        f"fit --target y {QUICK} --test 0.3 --split time --seed 4 --ignore extra -o m.xlsx",
        save_table("t.csv", X.assign(extra=X.a**3), Y),
    )
    model = read_workbook("m.xlsx")
    roles = model.model_.contents.rows.roles
    assert (model.test, model.split, model.random_state) == (0.3, "time", 4)
    model.set_params(layers=3, warm_start=True).fit(X, Y)
    np.testing.assert_array_equal(model.model_.contents.rows.roles, roles)
    with pytest.raises(EpisodicError, match="evaluated on their training rows"):
        model.set_params(layers=4).fit(X[::-1], Y[::-1])


def test_settings_and_text_formats_round_trip(path):
    as_text = X.assign(a=(X.a + 3).map("{:.2f}".format).str.replace(".", ","))
    model = EpisodicRegressor(validation=0.2, folds=2, inputs=["a", "b"], **SMALL).fit(as_text, Y)
    model.to_excel(path, data=False, predict_rows=32)
    loaded = read_workbook(path)
    assert loaded.get_params() == model.get_params()
    rows = pd.DataFrame({"a": ["1,234", "2.5"], "b": 0, "c": 0})
    assert loaded.predict(rows[:1]) == pytest.approx(model.predict(rows[:1].assign(a=1.234)))


def test_edited_weights_produce_a_diagnostic(path):
    EpisodicRegressor(**SMALL).fit(X[:100], Y[:100]).to_excel(path, data=False, predict_rows=32)
    assert read_workbook(path).notes_ == []
    edit_workbook(path, weights_1=0.5)
    read_workbook(path).to_excel(path, predict_rows=32)
    assert "edited after it was fitted" in read_workbook(path).notes_[0]


def test_the_level_in_the_sheet_sets_the_intervals(engine, path):
    prices = np.exp(Y / 10).round(2)
    model = EpisodicRegressor(folds=3, **SMALL).fit(X, prices)
    model.to_excel(path, data=False, predict_rows=32)
    edit_workbook(path, interval_level=0.8, predict_inputs=to_cell_entries(X[:30]))
    bounds = RecalculatedWorkbook(path, engine).read_numbers("predict_outputs")[:30, 1:].T
    np.testing.assert_allclose(bounds, model.predict_interval(X[:30], level=0.8), rtol=1e-9)
    np.testing.assert_allclose(bounds, read_workbook(path).predict_interval(X[:30]), rtol=1e-9)
    widths = bounds[1] - bounds[0]
    assert bounds.min() > 0 and widths.max() > 3 * widths.min()


def test_an_unfamiliar_case_is_noted_in_python_the_sheet_and_the_command(run, path):
    correlated = X.assign(b=(X.a + X.b / 20).round(3))
    model = EpisodicRegressor(**SMALL).fit(correlated, Y)
    rows = pd.DataFrame({"a": [1.0, 1.0], "b": [1.0, -1.0], "c": 0.0})
    with pytest.warns(UnfamiliarCaseWarning, match=r"1 row .*\(row 1\)"):
        model.predict(rows)
    model.to_excel(path, data=False, predict_rows=32)
    rows.to_csv("new.csv", index=False)
    assert re.search(
        r"Unfamiliar: 1 row .*\(row 3\)", run("predict", path, "new.csv", "-o", "out.csv").out
    )
    edit_workbook(path, predict_inputs=to_cell_entries(rows))
    sheet = RecalculatedWorkbook(path)
    np.testing.assert_allclose(
        sheet.read_column("Predict", "Unfamiliarity")[:2], model.unfamiliarity(rows)
    )
    assert [note and note[:10] for note in sheet.read_column("Predict", "Note")[:2]] == [
        None,
        "Unfamiliar",
    ]


@pytest.fixture
def loans(run):
    X, _ = make_smooth_table(600)
    defaults = np.random.default_rng(0).random(600) < 0.02 + 0.04 * (X.a + 2)
    out = run(
        f"fit --target default {QUICK} --test 0.4 --predict-rows 40 -o m.xlsx",
        save_table("t.csv", X, defaults.astype(int).rename("default")),
    ).out
    return X, defaults, out


def test_cut_off_sets_labels_and_confusion_counts(loans, engine, tmp_path):
    (X, defaults, out), path = loans, tmp_path / "m.xlsx"
    assert "this is classification" in out and "hardly any case is flagged" in out
    edit_workbook(path, cut_off=0.12, decision_costs=8, predict_inputs=to_cell_entries(X[:40]))
    sheet, model = RecalculatedWorkbook(path, engine), read_workbook(path)
    probabilities = model.predict_proba(X)[:, 1]
    assert model.predict(X).tolist() == (probabilities >= 0.12).tolist()
    assert sheet.read_grid("predict_outputs")[:40, 0].tolist() == model.predict(X[:40]).tolist()
    np.testing.assert_allclose(sheet.read_column("Predict", "P(1)")[:40], probabilities[:40])
    assert sheet.book["Predict"]["A9"].value == "P(1)"
    assert sheet["workbook_check"] == "OK" and not any("never" in note for note in model.notes_)

    test = model.model_.contents.rows.roles == Role.TEST
    actual, test_probabilities = defaults[test], probabilities[test]
    counts = metrics.confusion_matrix(actual, test_probabilities >= 0.12).ravel().tolist()
    labels = ["Correctly not flagged", "Wrongly flagged", "Missed", "Caught"]
    assert [sheet.read_labelled_value(label, "Decisions") for label in labels] == counts
    costs = {
        cut_off: 8 * (test_probabilities[actual] < cut_off).sum()
        + (test_probabilities[~actual] >= cut_off).sum()
        for cut_off in np.arange(101) / 100
    }
    assert costs[sheet.read_labelled_value("Best cut-off", "Decisions")] == min(costs.values())
    assert sheet.read_labelled_value("AUC", "Decisions") == pytest.approx(
        metrics.roc_auc_score(actual, test_probabilities)
    )


def test_binary_target_supports_regression(run):
    table = save_table("t.csv", X, (Y > 50).astype(int))
    run(f"fit {table} --target y {QUICK} --folds 0 --task regression --no-data -o m.xlsx")
    predicted = read_workbook("m.xlsx").predict(X * 3)
    assert predicted.min() >= 0 and predicted.max() <= 1 and len(np.unique(predicted)) > 2


def test_export_without_data_masks_rare_classes_and_rejects_tiny_tables(path):
    X, y = make_mixed_table()
    labels = to_classes(y, ["low", "high"]).astype(object).mask(X.index == 5, "Mrs Secret")
    EpisodicClassifier(1, neurons=0).fit(X, labels).to_excel(path, predict_rows=1)
    read_workbook(path).to_excel(path, data=False, share_labels="shop")
    assert b"Secret" not in b"".join(read_parts(path).values())
    assert read_workbook(path).classes_.tolist() == ["(rare class 1)", "high", "low"]
    with pytest.raises(EpisodicError, match="gives those rows away"):
        EpisodicRegressor(1).fit(X[["income"]][:6], y[:6]).to_excel(path, data=False)


def test_too_many_features_raise_before_training():
    codes = np.random.default_rng(0).integers(20, size=(200, 500)).astype(str)
    with pytest.raises(EpisodicError, match=r"about [\d,]+ columns.*inputs=\["):
        EpisodicRegressor().fit(pd.DataFrame(np.char.add("c", codes)).add_prefix("q"), Y[:200])
