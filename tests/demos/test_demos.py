"""What each lesson tells its reader to try comes true when the workbook is recalculated."""

from dataclasses import replace

import numpy as np
import pytest
from openpyxl.utils.cell import coordinate_to_tuple
from support.workbooks import RecalculatedWorkbook, list_addresses

from episodic import EpisodicRegressor, GaussNewton
from episodic.demos import DEMOS, make_quartic, make_titration, to_dataset
from episodic.demos.backpropagation import NetworkScore, compare_with_backpropagation
from episodic.inspection.permutation_importance import compute_permutation_importance
from episodic.model.settings import Settings
from episodic.workbook.grid.engines import IronCalc
from episodic.workbook.write import write_workbook


def open_demo(name, path):
    write_workbook(DEMOS[name].build_model(), path, predict_rows=2)
    return RecalculatedWorkbook(path)


def set_cells(sheet, **changes):
    """Type a number, or rows of numbers, into named cells. Earlier entries stay."""
    entries = sheet.entries
    for name, values in changes.items():
        tab, grid = list_addresses(sheet.outline, name)
        for (down, right), value in np.ndenumerate(np.atleast_2d(values)):
            row, column = coordinate_to_tuple(grid[down][right])
            entries[tab, row - 1, column - 1] = None if value is None else float(value)
    sheet.engine = IronCalc(sheet.path, entries)
    return sheet


def read_data_column(sheet, header):
    return np.array([value for value in sheet.read_column("Data", header) if value is not None])


def test_titration_matches_equilibrium_formula():
    acid, alkali, ph = make_titration().to_numpy().T
    excess = 0.1 * np.abs(acid - alkali) / (acid + alkali)
    np.testing.assert_allclose(np.where(acid > alkali, ph, 14 - ph), -np.log10(excess), atol=0.0051)


@pytest.mark.parametrize("seed", range(4))
def test_classic_validation_mse_is_u_shaped_for_any_split(seed):
    demo = DEMOS["classic"]
    model = replace(demo, settings=replace(demo.settings, seed=seed)).build_model()
    first, second, third, fourth = model.layer_mses
    assert second < 0.75 * first
    assert second < third < fourth
    assert model.best_layer == 2


def test_classic(path):
    sheet, ph = open_demo("classic", path), make_titration().pH
    first = read_data_column(set_cells(sheet, layer_override=1), "Predicted")
    assert first.min() < ph.min() - 1
    assert first.max() > ph.max() + 1
    assert (
        np.ptp(read_data_column(set_cells(sheet, layer_override=4), "Predicted")) < np.ptp(ph) - 1
    )
    assert set_cells(sheet, layer_override=None, global_bias_2=0)["output_layer"] == 1
    assert min(filter(None, sheet.read_column("L2", "Predicted pH"))) > 6


def test_a_small_table_is_ranked_from_all_its_rows():
    demo = DEMOS["classic"]
    model = replace(demo, settings=replace(demo.settings, folds=0)).build_model()
    rows = model.contents.rows
    errors = model.predictor.predict(rows.inputs, 2).values[0] - rows.targets.columns["pH"]
    assert model.evaluation.rows == 8
    assert [x.row for x in model.evaluation.worst] == rows.numbers[
        np.argsort(-abs(errors))[:10]
    ].tolist()
    # pH depends on the two volumes almost symmetrically.
    assert max(compute_permutation_importance(model).values()) < 0.6


def test_quartic(path):
    sheet = open_demo("quartic", path)
    *earlier, last = sheet.read_numbers("layer_mse")[:, 0]
    assert last < min(earlier) / 10
    set_cells(sheet, ridge_strength_2=1e6)
    assert np.ptp(sheet.read_column("Plot", "L2")) < 0.01
    assert sheet.read_numbers("layer_mse")[-1, 0] > 10 * last
    assert sheet["workbook_check"] == "OK"


def test_moons_need_more_than_a_straight_border():
    first, *_, last = DEMOS["moons"].build_model().layer_mses
    assert last < first / 10


def test_both_networks_beat_the_mean_and_the_note_names_the_better():
    data, test = (to_dataset(make_quartic(rows)) for rows in (100, 37))
    settings = Settings(layers=1, trainer=GaussNewton(neurons=5))
    comparison = compare_with_backpropagation(data, test, settings)
    assert comparison.layer_sizes == (5,)
    assert (
        max(comparison.episodic.error, comparison.backpropagation.error)
        < make_quartic().y.std() / 2
    )
    for error, winner in ((0, "Backpropagation"), (9, "Episodic training")):
        note = comparison._replace(backpropagation=NetworkScore(error, 1)).describe()
        assert note.message.endswith(f"{winner} was more accurate.")


def test_three_neurons_learn_a_square_at_the_default_rate():
    x = np.linspace(-2, 2, 60)[:, None]
    model = EpisodicRegressor(1, classic=True, neurons=3).fit(x, x[:, 0] ** 2)
    assert model.score(x, x[:, 0] ** 2) > 0.95


def test_agrox_trace_shows_the_lessons_numbers(path):
    sheet = set_cells(open_demo("agrox", path), epochs_1=0)
    total, _, result = sheet.read_grid("trace_results")[:, 0]
    new_weights = sheet.read_grid("trace_terms")[1:, 4]
    assert [total, result, *new_weights] == pytest.approx(
        [0.11, 0.554779, 0.244522, 0.289044], abs=1e-6
    )


def test_linear(path):
    sheet = open_demo("linear", path)
    first, tenth = (
        set_cells(sheet, epochs_1=n).read_numbers("weights_1") - [0, 1, 2] for n in (1, 10)
    )
    assert np.abs(tenth).max() < np.abs(first).max() / 5
    for rate in (0.2, 1):
        assert set_cells(sheet, epochs_1=236, learning_rate_1=rate)["layer_mse"] == "diverged"


def test_xnor(path):
    sheet = open_demo("xnor", path)
    assert np.ptp(read_data_column(set_cells(sheet, tries_1=0), "Predicted")) < 0.05
    start, midway, end = (set_cells(sheet, tries_1=tries)["layer_mse"] for tries in (0, 50, 200))
    assert start > midway > end
    assert np.abs(read_data_column(sheet, "Residual")).max() < 0.01
    assert np.abs(read_data_column(set_cells(sheet, step_size_1=0.01), "Residual")).max() > 0.5


def test_xnor_skip(path):
    sheet = open_demo("xnor-skip", path)
    fell = np.diff(sheet.read_column("L1", "Lowest MSE")) < 0
    assert sheet.read_column("L1", "Move")[1:] == np.where(fell, "kept", "rejected").tolist()
    assert set(set_cells(sheet, step_size_1=0).read_column("L1", "Move")[1:]) == {"rejected"}


def test_market(path):
    sheet = set_cells(open_demo("market", path), predict_inputs=[[0.4, 0.4], [0.9, 0.9]])
    np.testing.assert_allclose(
        sheet.read_grid("predict_outputs")[:, 0].astype(float), [1, 0], atol=0.1
    )
    assert np.abs(read_data_column(set_cells(sheet, tries_1=100), "Residual")).max() > 0.5
