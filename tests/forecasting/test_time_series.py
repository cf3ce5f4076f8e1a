"""Time series, from `fit` to the workbook and back."""

import warnings

import numpy as np
import pandas as pd
import pytest
from support.portability import find_workbook_violations
from support.series import make_panel
from support.tables import save_table
from support.workbooks import (
    RecalculatedWorkbook,
    assert_sheet_agrees,
    edit_workbook,
    read_parts,
    to_cell_entries,
)

from episodic import EpisodicError, EpisodicRegressor, read_workbook
from episodic.model_selection.evaluation_text import describe_evaluation
from episodic.preprocessing.notes import diagnose_input_issues

X, Y = make_panel("MS", 72, 3)
PAST = np.random.default_rng(0).permutation(180)


def compute_rmse(model, X, y, layer=None):
    return np.sqrt(np.mean((model.predict(X, layer) - y) ** 2))


def get_evaluation_text(model):
    return " ".join(describe_evaluation(model.model_.evaluation, model.model_.target))


@pytest.fixture(scope="module")
def model():
    return EpisodicRegressor(2, horizon=6, neurons=2).fit(X.iloc[PAST], Y.iloc[PAST])


def test_every_layer_forecasts_shuffled_rows_and_backtest_is_reported(model):
    # The noise has a standard deviation of 1.
    assert max(compute_rmse(model, X[180:], Y[180:], layer) for layer in (1, 2)) < 3
    reported = model.evaluation_.set_index("measure").loc["rmse"]
    assert compute_rmse(model, X[180:], Y[180:]) < reported.model < 3  # refits have fewer rows
    test_rows = np.r_[108:144, 126:162, 144:180]
    assert reported.naive == pytest.approx(Y.diff(36)[test_rows].pow(2).mean() ** 0.5)
    text = get_evaluation_text(model)
    assert "lower than that of repeating the same period last year" in text
    assert "3 earlier dates" in text and "12 months ahead" in text


def test_better_seasonal_naive_forecast_is_reported():
    y = np.tile(np.random.default_rng(0).normal(size=12), 6)
    model = EpisodicRegressor(1, wiring="chain").fit(X[::3][["date"]], y)
    assert "does not beat repeating the same period last year" in get_evaluation_text(model)


def test_intervals_widen_and_only_a_far_date_is_out_of_range(model):
    cases = pd.DataFrame({"date": ["2020-01-01", "2021-01-01", "2023-01-01"], "shop": "shop 1"})
    cases["price"] = 2
    with warnings.catch_warnings(action="error"):
        low, high = model.predict_interval(cases)
    assert (np.diff(high - low) > 0).all()
    encoder = model.model_.encoder
    assert diagnose_input_issues(encoder, encoder.parse_frame(cases[:2])) == []
    assert "Out of range: 1 value, in date" in str(
        diagnose_input_issues(encoder, encoder.parse_frame(cases))[0]
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("data", [True, False])
def test_the_sheet_and_the_model_read_back_agree_with_python(model, path, data):
    cases = X[170:190].reset_index(drop=True)
    cases.loc[0, "shop"], cases.loc[1, "shop"], cases.loc[2, "date"] = "new", None, None
    model.to_excel(path, data=data, predict_rows=20)
    assert list(find_workbook_violations(path)) == []
    edit_workbook(path, predict_inputs=to_cell_entries(cases))
    sheet, bounds = RecalculatedWorkbook(path), np.transpose(model.predict_interval(cases))
    assert_sheet_agrees(sheet, model, cases)
    np.testing.assert_allclose(sheet.read_numbers("predict_outputs")[:20, 1:], bounds, rtol=1e-9)
    loaded = read_workbook(path)
    np.testing.assert_allclose(np.transpose(loaded.predict_interval(cases)), bounds, rtol=1e-9)
    assert get_evaluation_text(loaded) == get_evaluation_text(model)
    assert np.ptp(bounds[0]) > 5 * np.ptp(bounds[3])  # a new shop could be of any size


def test_edited_trend_fails_the_check_and_changes_predictions(model, path):
    model.to_excel(path, predict_rows=1)
    intact = RecalculatedWorkbook(path)["workbook_check"]
    number = 1 + [feature.method for feature in model.model_.encoder.features].index("trend")
    edit_workbook(path, **{f"lookup_table_{number}": {(row, 5): 3.0 for row in range(4)}})
    sheet, loaded = RecalculatedWorkbook(path), read_workbook(path)
    assert sheet["workbook_check"] != intact and "Seasons" in sheet["workbook_check"]
    case = pd.DataFrame(sheet.read_grid("predict_inputs")[:1], columns=X.columns)
    case["date"] = "2020-01-01"
    assert loaded.predict(case)[0] != pytest.approx(model.predict(case)[0])
    assert loaded.predict(case)[0] == pytest.approx(sheet["predict_outputs"], rel=1e-9)


def test_the_forecast_tab_follows_the_dropdown_and_predict(model, path):
    model.to_excel(path, predict_rows=1)
    read_workbook(path).to_excel(path, predict_rows=1)
    cases = X[182:198:3].assign(price=X.price[179])
    row = RecalculatedWorkbook(path).read_grid("predict_inputs")[:, 1].tolist().index("shop 2")
    edit_workbook(path, forecast_series="shop 2", predict_inputs={(row, 2): 2.5})
    cases.iloc[0, 2] = 2.5
    sheet = RecalculatedWorkbook(path)
    expected = np.transpose([model.predict(cases), *model.predict_interval(cases)])
    np.testing.assert_allclose(
        sheet.read_grid("forecast_table")[:, 1:].astype(float), expected, 1e-9
    )
    np.testing.assert_allclose(sheet.read_column("Forecast", "Past")[:48], Y[38:180:3])


def test_export_without_data_forecasts_without_history(path):
    table = X[:180].assign(price=X.price + 0.000123)
    EpisodicRegressor(1, horizon=2).fit(table, Y[:180]).to_excel(path, data=False, predict_rows=1)
    assert RecalculatedWorkbook(path).read_numbers("forecast_table").shape == (2, 4)
    workbook_text = b"".join(read_parts(path).values()).decode()
    assert (
        f"{Y[179]:.10f}"[:-1] not in workbook_text
        and f"{table.price[179]:.6f}" not in workbook_text
    )


def test_the_command_backtests_and_keeps_planned_rows(run, path):
    table = save_table("t.csv", X[:183], Y[:183].mask(Y.index[:183] >= 180))
    result = run(f"fit {table} --target sales --layers 1 --horizon 2 --predict-rows 1 -o", path)
    assert "backtest" in result.out and " test." not in result.out
    cases = RecalculatedWorkbook(path).read_grid("predict_inputs")
    assert cases[:, 2].tolist()[:3] == X.price[180:183].tolist() and len(cases) == 6
    assert run("verify", path).code == 0


def test_warm_start_adds_the_layers_that_one_fit_would(model):
    warm_started = EpisodicRegressor(1, neurons=2, warm_start=True).fit(X.iloc[PAST], Y.iloc[PAST])
    warm_started.set_params(layers=2).fit(X.iloc[PAST], Y.iloc[PAST])
    np.testing.assert_allclose(warm_started.predict(X, 2), model.predict(X, 2))


def test_nonlinear_covariate_effect_is_not_fitted_as_a_trend():
    rng = np.random.default_rng(0)
    a, b = np.exp(rng.normal(0, 0.15, (2, 80)).cumsum(axis=1))
    table, y = pd.DataFrame({"year": np.arange(1940, 2020), "a": a, "b": b}), a / b
    errors = [
        compute_rmse(EpisodicRegressor(1, split=split).fit(table[:70], y[:70]), table[70:], y[70:])
        for split in ("auto", "random")
    ]
    assert errors[0] < 2 * errors[1]


@pytest.mark.parametrize("frequency", ["QS", "W"])
def test_non_calendar_cycle_is_forecast(frequency):
    X, y = make_panel(frequency, 96)
    assert compute_rmse(EpisodicRegressor(1).fit(X[:84], y[:84]), X[84:], y[84:]) < 3


def test_a_skewed_target_with_zeros_gets_intervals_without_a_trend():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"date": X.date.unique(), "x": rng.normal(size=72)})
    y = np.exp(2 * table.x + 2).round() - 1
    model = EpisodicRegressor(1, wiring="chain").fit(table, y.clip(lower=0))
    assert model.model_.target.scales[0].origin < 0
    low, high = model.predict_interval(table)
    assert (low >= 0).all() and (low < high).all()


def test_backtest_excludes_series_that_start_after_the_origin():
    kept = (X.shop != "shop 2") | (X.date >= "2020")
    reported = EpisodicRegressor(1).fit(X[kept], Y[kept]).evaluation_.set_index("measure")
    assert reported.model.rmse < 3


def test_a_horizon_needs_periods():
    with pytest.raises(EpisodicError, match="time="):
        EpisodicRegressor(horizon=3).fit(X[["price"]], Y)


def test_out_of_range_day_is_parsed_alike_in_fit_and_predict():
    days = pd.date_range("2020-01-26", periods=40, freq="30D")
    table = pd.DataFrame({"year": days.year, "month": days.month, "day": days.day})
    table.loc[0, "day"] = 36
    for rows in (table, table[1:]):
        model = EpisodicRegressor(1).fit(rows, np.arange(len(rows)))
        assert model.predict(table[:1]) == model.predict(table[:1].assign(month=2, day=5))
