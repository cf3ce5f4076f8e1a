import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.model_selection import GroupKFold, cross_validate
from support.portability import find_workbook_violations
from support.tables import SMALL, make_smooth_table, to_classes
from support.workbooks import (
    RecalculatedWorkbook,
    assert_sheet_agrees,
    edit_workbook,
    read_parts,
    replace_cached_values,
    to_cell_entries,
)

from episodic import EpisodicClassifier, EpisodicError, EpisodicRegressor, read_workbook
from episodic.inspection.permutation_importance import compute_permutation_importance
from episodic.model_selection.splits import Role
from episodic.model_selection.weighted_statistics import (
    compute_standard_error,
    compute_weighted_quantiles,
)
from episodic.uncertainty.intervals import Intervals, find_level_index

X, Y = make_smooth_table(160)
W = pd.Series(np.random.default_rng(1).lognormal(3, 0.8, len(X)).round(4), name="exposure")
WEIGHT = 6  # its column in data_rows


@pytest.fixture(scope="module")
def model():
    return EpisodicRegressor(test=0.2, **SMALL).fit(X, Y, W)


@pytest.fixture
def book(model, path):
    model.to_excel(path, predict_rows=3)
    return path


def find_role_rows(model, role):
    return np.flatnonzero(model.model_.contents.rows.roles == role)


@given(st.integers(0, 999))
def test_weighted_statistics_match_numpy(seed):
    rng = np.random.default_rng(seed)
    values, weights, importances = rng.normal(size=30), rng.lognormal(size=30), rng.random(5)
    expected = np.quantile(values, importances, weights=weights, method="inverted_cdf")
    np.testing.assert_array_equal(
        compute_weighted_quantiles(values, weights, importances), expected
    )
    assert compute_standard_error(values, np.full(30, 7.0)) == pytest.approx(values.std() / 30**0.5)


def test_the_standard_error_is_the_spread_of_weighted_means():
    rng = np.random.default_rng(0)
    samples, weights = rng.normal(size=(2000, 200)), rng.lognormal(size=200)
    estimated = np.mean([compute_standard_error(sample, weights) for sample in samples])
    assert estimated == pytest.approx(np.average(samples, 1, weights).std(), rel=0.06)


def test_interval_coverage_is_weighted():
    errors = np.abs(np.random.default_rng(0).normal(size=4000)) * np.repeat([1, 5], 2000)
    weights = np.repeat([9.0, 1.0], 2000)
    half_width = Intervals.from_absolute_errors(1, errors[None], weights).highs[
        0, find_level_index(0.9)
    ]
    assert np.average(errors <= half_width, weights=weights) == pytest.approx(0.9, abs=0.002)


def test_regression_metrics_are_weighted(model):
    test, reported = find_role_rows(model, Role.TEST), model.evaluation_.set_index("measure").model
    predicted, (low, high) = model.predict(X)[test], model.predict_interval(X, level=0.9)
    references = {
        "rmse": metrics.root_mean_squared_error,
        "mae": metrics.mean_absolute_error,
        "r2": metrics.r2_score,
    }
    for name, reference in references.items():
        assert reported[name] == pytest.approx(reference(Y[test], predicted, sample_weight=W[test]))
    inside = Y.between(low, high)[test]
    assert reported["coverage"] == pytest.approx(np.average(inside, weights=W[test]))
    validation = find_role_rows(model, Role.VALIDATION)
    for layer, mse in model.layer_scores_.validation_mse.items():
        errors = (model.predict(X, layer) - Y)[validation] ** 2
        assert mse == pytest.approx(np.average(errors, weights=W[validation]))
    np.testing.assert_allclose(model.model_.report.scores.mses, model.model_.scores.mses)


@pytest.mark.parametrize("labels", [["no", "yes"], ["a", "b", "c"]])
def test_class_counts_are_weighted_and_rounded_without_data(labels, path):
    y = to_classes(Y, labels)
    model = EpisodicClassifier(1, neurons=0, test=0.3).fit(X, y, W)
    test = find_role_rows(model, Role.TEST)
    weights = W[test] / W[test].mean()
    expected = metrics.confusion_matrix(y[test], model.predict(X)[test], sample_weight=weights)

    def get_threshold_counts(fitted):
        evaluation = fitted.model_.evaluation
        if not (table := evaluation.cut_offs):
            return evaluation.confusion.ravel()
        return np.array([table.false_positives, table.true_positives])[:, table.find_index(0.5)]

    np.testing.assert_allclose(
        get_threshold_counts(model), expected[:, 1] if len(labels) == 2 else expected.flat
    )
    model.to_excel(path, data=False, predict_rows=1)
    np.testing.assert_array_equal(
        get_threshold_counts(read_workbook(path)), get_threshold_counts(model).round()
    )


def test_weights_are_scale_invariant_and_zero_drops_a_row(model):
    zero_weight_rows = X[:20].assign(a=1e9, b="text")
    weights = np.r_[np.zeros(20), W * 3.7e-9]
    other = EpisodicRegressor(test=0.2, **SMALL).fit(
        pd.concat([zero_weight_rows, X]), pd.concat([-Y[:20], Y]), weights
    )
    np.testing.assert_allclose(other.predict_interval(X), model.predict_interval(X), rtol=1e-9)
    pd.testing.assert_frame_equal(other.evaluation_, model.evaluation_)
    assert "Left out: 20 rows with a weight of 0." in other.notes_


def test_the_weights_column_is_no_input(path):
    table = X.assign(exposure=W)
    for weights in ("Exposure", 3 * W):
        model = EpisodicRegressor(1, neurons=0).fit(table, Y, weights)
        assert model.columns_["exposure"].startswith("weight")
    model.to_excel(path, predict_rows=1)
    np.testing.assert_allclose(read_workbook(path).predict(X.to_numpy()), model.predict(X))
    derived = EpisodicRegressor(1, neurons=0).fit(table, Y, 1 / W)
    assert derived.columns_["exposure"].startswith("input")


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (W.mask(W.index == 7, -1), "Row 7, column 'exposure': '-1.0' is negative"),
        (W.mask(W.index == 7), "Row 7, column 'exposure': the weight is blank"),
        (W.astype(object).mask(W.index == 7, "lots"), "Row 7, .* 'lots' is not a number"),
        (W.mask(W.index == 7, np.inf), "Row 7, .* infinite"),
        (0 * W, "Every weight in 'exposure' is zero"),
        (W[:9], "a value for each of the 160 rows"),
    ],
)
def test_invalid_weights_raise_with_row_and_column(weights, message):
    with pytest.raises(EpisodicError, match=message):
        EpisodicRegressor().fit(X, Y, weights)


def test_uneven_weights_produce_a_diagnostic(model):
    uneven = EpisodicRegressor(1, neurons=0).fit(X, Y, np.r_[[1e6] * 9, np.ones(151)])
    assert "160 rows tell about as much as 9 rows" in " ".join(uneven.notes_)
    assert "uneven" not in " ".join(model.notes_)


def test_a_row_without_a_target_needs_no_weight():
    model = EpisodicRegressor(1, neurons=0).fit(X, Y.mask(Y.index < 2), np.r_[0, np.nan, W[2:]])
    assert len(model.model_.contents.unlabelled) == 2


def test_weights_and_groups_are_routed():
    with sklearn.config_context(enable_metadata_routing=True):
        model = EpisodicRegressor(1, neurons=0).set_fit_request(sample_weight=True, groups=True)
        model.set_score_request(sample_weight=True)
        parameters = {"sample_weight": W, "groups": np.arange(len(X)) // 4}
        run = cross_validate(
            model, X, Y, params=parameters, cv=GroupKFold(2), return_estimator=True
        )
    report = run["estimator"][0].model_.report
    assert (report.weight_column, report.split.groups) == ("exposure", "groups")


def test_warm_start_resumes_from_a_weighted_workbook(model, book):
    loaded = read_workbook(book).set_params(warm_start=True, layers=4, trainer=None, neurons=2)
    with pytest.raises(EpisodicError, match="weights"):
        loaded.fit(X, Y)
    np.testing.assert_allclose(loaded.fit(X, Y, W).layer_scores_[:3], model.layer_scores_)


def test_permutation_importance_is_weighted():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.normal(size=400), "b": rng.normal(size=400)})
    table["side"] = rng.choice(["left", "right"], 400)
    y = table.a.where(table.side == "left", table.b)
    fitted = EpisodicRegressor(1).fit(table, y, np.where(table.side == "left", 30, 1)).model_
    importances = compute_permutation_importance(fitted)
    assert importances["a"] > 5 * importances["b"]


@pytest.mark.slow
def test_an_edited_weight_moves_the_mses_and_the_best_layer(model, book, engine):
    assert list(find_workbook_violations(book)) == []
    validation = find_role_rows(model, Role.VALIDATION)
    errors = np.array([np.abs(model.predict(X, n) - Y)[validation] for n in (1, 2, 3)])
    best_layers = errors.argmin(axis=0) + 1
    case = np.flatnonzero(best_layers != model.best_layer_)[0]
    first, second = np.delete(validation, case)[:2]
    changes = {(validation[case], WEIGHT): 1e9, (first, WEIGHT): 0}
    cleared = {(second, column): None for column in range(2, WEIGHT + 1)}
    replace_cached_values(book)
    edit_workbook(book, data_rows=changes | cleared, predict_inputs=to_cell_entries(X[:3]))
    sheet, loaded = RecalculatedWorkbook(book, engine), read_workbook(book)
    assert_sheet_agrees(sheet, loaded, X[:3])
    assert loaded.best_layer_ == best_layers[case]
    assert sheet["workbook_check"].startswith("EDITED")


@pytest.mark.slow
@pytest.mark.parametrize(
    "weight", [None, *(pytest.param(x, marks=pytest.mark.slow) for x in ("12", -1, True))]
)
def test_invalid_weight_cell_fails_the_workbook_check(model, book, engine, weight):
    edit_workbook(book, data_rows={(find_role_rows(model, Role.VALIDATION)[0], WEIGHT): weight})
    sheet = RecalculatedWorkbook(book, engine)
    assert sheet["workbook_check"].startswith("BROKEN")
    assert not isinstance(sheet["layer_mse"], float)
    with pytest.raises(EpisodicError, match=r"Data!G\d+ .* A weight is a number"):
        read_workbook(book)


@pytest.mark.slow
def test_weighted_workbook_verifies_and_names_its_weight_column(model, book, run):
    assert run("verify", book).code == 0
    assert "Every figure is weighted by 'exposure'." in run("layers", book).out
    np.testing.assert_array_equal(read_workbook(book).model_.contents.rows.weights, W)


def test_no_weight_reaches_a_workbook_without_data(model, path):
    model.to_excel(path, data=False, predict_rows=1)
    text = b"".join(read_parts(path).values()).decode()
    assert "weighted by 'exposure'" in text
    assert not [weight for weight in W if f">{weight}<" in text]
