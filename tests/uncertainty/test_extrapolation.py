"""The interval margin for inputs outside their training range."""

import numpy as np
import pandas as pd
import pytest
from support.tables import make_smooth_table
from support.workbooks import RecalculatedWorkbook, edit_workbook, to_cell_entries

from episodic import EpisodicRegressor, read_workbook
from episodic.arrays import NO_BOUND

# Inside, above, below, outside in two columns, blank, and beyond the clipped distance.
ROWS = pd.DataFrame({"a": [0, 5, -7, 9, None, 1e9], "b": [0, 0, 0, -6, 8, 0], "c": 0})


@pytest.fixture(scope="module")
def model():
    X, _ = make_smooth_table(150)
    y = np.exp(X.a) + 2 * X.b + np.random.default_rng(0).normal(0, 0.1, len(X))
    return EpisodicRegressor(1, neurons=3, folds=0).fit(X, y)


@pytest.mark.filterwarnings("ignore::episodic.errors.UnfamiliarCaseWarning")
@pytest.mark.parametrize("level", [0.8, 0.9])
def test_recalculated_bounds_with_margins_match_python(model, level, engine, path):
    (intervals,) = model.model_.predictor.intervals
    margins = sum(margin.apply(ROWS[margin.column].to_numpy(float)) for margin in intervals.margins)
    assert margins[0] == 0 and (margins[1:] > 1).all()

    model.to_excel(path, data=False, predict_rows=len(ROWS))
    edit_workbook(path, predict_inputs=to_cell_entries(ROWS), interval_level=level)
    actual = RecalculatedWorkbook(path, engine).read_numbers("predict_outputs")[:, 1:].T
    for estimator in (model, read_workbook(path)):
        np.testing.assert_allclose(actual, estimator.predict_interval(ROWS, level=level), rtol=1e-9)
    assert (actual[1] - actual[0] > np.minimum(margins, NO_BOUND)).all()
