"""The Forecast tab's totals, and the factors that give their intervals."""

import numpy as np
import pytest
from support.series import make_panel
from support.workbooks import RecalculatedWorkbook, edit_workbook

from episodic import EpisodicRegressor, read_workbook
from episodic.uncertainty.totals import fit_total_factors

X, Y = make_panel("MS", 42, shops=3)
X, PAST, FUTURE = X[["date", "shop"]], slice(0, 108), slice(108, None)
LAST_YEAR = Y.to_numpy()[72:90].reshape(6, 3)


@pytest.fixture(scope="module")
def model():
    return EpisodicRegressor(1, horizon=6).fit(X[PAST], Y[PAST])


def compute_total(model, axis, factor_index):
    """Return the total and its bounds over `axis` of the future (period, shop) grid."""
    arrays = model.predict(X[FUTURE]), *model.predict_interval(X[FUTURE])
    total, low, high = (array.reshape(6, 3).sum(axis) for array in arrays)
    margin = model.model_.contents.panel.total_factors[0, factor_index] * (high - low) / 2
    return np.transpose([total, total - margin, total + margin])


def test_totals_have_narrower_intervals_and_last_year(model, path, engine):
    model.to_excel(path, predict_rows=1)
    read_workbook(path).to_excel(path, predict_rows=1)
    edit_workbook(path, forecast_series="shop 1")
    overall, selected = RecalculatedWorkbook(path, engine).read_numbers("forecast_totals")
    np.testing.assert_allclose(overall[:4], [*compute_total(model, None, 2), LAST_YEAR.sum()])
    np.testing.assert_allclose(
        selected[:4], [*compute_total(model, 0, 0)[1], LAST_YEAR[:, 1].sum()]
    )
    assert overall[4] == pytest.approx(overall[0] / overall[3] - 1)
    assert (model.model_.contents.panel.total_factors < 1).all()


def test_all_series_can_be_selected(model, path):
    model.to_excel(path, predict_rows=1)
    edit_workbook(path, forecast_series="All series")
    sheet = RecalculatedWorkbook(path)
    table = sheet.read_grid("forecast_table")[:, 1:].astype(float)
    np.testing.assert_allclose(table, compute_total(model, 1, 1))
    past = Y.to_numpy()[PAST].reshape(-1, 3).sum(axis=1)
    np.testing.assert_allclose(sheet.read_column("Forecast", "Past")[:36], past)


def test_second_row_for_a_period_blanks_the_sum_of_series(model, path):
    model.to_excel(path, predict_rows=19)
    date = RecalculatedWorkbook(path).read_grid("predict_inputs")[0, 0]
    edit_workbook(path, predict_inputs={(18, 0): date, (18, 1): "shop 0"})
    sheet = RecalculatedWorkbook(path)
    overall, selected = sheet.read_grid("forecast_totals")
    assert not any(overall) and all(selected)
    assert "exactly one row" in sheet.get_value("Forecast", "C4")


def test_workbook_without_data_omits_last_year(model, path):
    model.to_excel(path, data=False, predict_rows=1)
    totals = RecalculatedWorkbook(path).read_numbers("forecast_totals")
    np.testing.assert_allclose(totals[0], compute_total(model, None, 2))


@pytest.mark.slow
@pytest.mark.parametrize("correlation", [0, 0.3, 0.9])
def test_factors_cover_totals_of_correlated_errors(correlation):
    rng, (origins, steps, series) = np.random.default_rng(0), np.indices((3, 12, 4)).reshape(3, -1)
    covered = []
    for _ in range(150):
        errors = correlation**0.5 * rng.normal(size=(4, 1))
        errors = errors + (1 - correlation) ** 0.5 * rng.normal(size=(4, 48))
        factors = fit_total_factors(
            errors[:3].ravel(), np.full(144, 1.645), origins, steps + 1, series, 12
        )
        covered.append(abs(errors[3].sum()) <= factors[2] * 48 * 1.645)
    assert np.mean(covered) >= 0.83
    assert factors[2] < 0.5 or correlation
