"""The template's held-out RMSE against linear regression's and LightGBM's, over CSV tables.

Each split pastes at most 1,000 rows and scores at most 1,000 others. Categories become 0/1 columns
if those fit, and are otherwise dropped; a table with too many numeric inputs is skipped. The errors
come from the template's fit in NumPy. On each table's first split, IronCalc recalculates the
workbook itself, and its predictions must agree.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from benchmark import load_tables
from peers import fit_lightgbm, print_header, print_row
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from episodic.arrays import Floats
from episodic.data.dataset import Dataset, UnlabelledRows
from episodic.data.table import Kind, Table
from episodic.model.limits import PREDICT_ROWS, TEMPLATE_COLUMNS, TEMPLATE_ROWS
from episodic.model_selection.splits import Role
from episodic.workbook.grid.engines import IronCalc
from episodic.workbook.reading.cells import CellReader
from episodic.workbook.schema import Name
from episodic.workbook.template import design
from episodic.workbook.template.fit import assign_roles, fit_template, is_variable
from episodic.workbook.template.write import write_template


def to_table(frame: pd.DataFrame) -> Table:
    columns = {str(name): frame[name].to_numpy(float) for name in frame}
    return Table(dict(columns), dict.fromkeys(columns, Kind.NUMBER))


def predict_in_numpy(X: pd.DataFrame, y: pd.Series, cases: pd.DataFrame) -> Floats:
    training = X[assign_roles(len(y)) == Role.TRAINING].to_numpy(float)
    used = np.flatnonzero(list(map(is_variable, training.T)))
    inputs, numbers = to_table(X.iloc[:, used]), np.arange(len(y))
    unlabelled = UnlabelledRows(numbers[:0], inputs[:0])
    data = Dataset(inputs, to_table(y.to_frame()), numbers, unlabelled, None, {})
    fixed = [
        design.draw_fixed_weights(n, X.shape[1]).select_inputs(used)
        for n in range(2, design.LAYER_COUNT + 1)
    ]
    model = fit_template(data, design.RIDGE_STRENGTH, fixed)
    return np.ravel(
        model.predictor.predict(to_table(cases), model.resolve_layer_number(None)).values
    )


def predict_in_sheet(path: Path, X: pd.DataFrame, y: pd.Series, cases: pd.DataFrame) -> Floats:
    cells, entries = CellReader(path), {}
    frames = {Name.DATA_INPUTS: X, Name.DATA_TARGET: y.to_frame(), Name.PREDICT_INPUTS: cases}
    for name, frame in frames.items():
        area = cells.get_area(name)
        for (row, column), value in np.ndenumerate(frame.to_numpy(float)):
            if not np.isnan(value):
                entries[area[row, column].corner] = float(value)
    engine, outputs = IronCalc(path, entries), cells.get_area(Name.PREDICT_OUTPUTS)
    return np.array([engine.get_value(*cell.corner) for cell in outputs[: len(cases), :].rows])


def measure_errors(path: Path, X: pd.DataFrame, y: pd.Series, seed: int) -> list[float]:
    """Return the RMSEs of linear regression, the template and LightGBM on one split."""
    pasted_count = min(TEMPLATE_ROWS, int(0.8 * len(y)))
    sizes = {"train_size": pasted_count, "test_size": min(TEMPLATE_ROWS, len(y) - pasted_count)}
    X_train, X_test, y_train, y_test = train_test_split(X, y, **sizes, random_state=seed)
    predicted = predict_in_numpy(X_train, y_train, X_test)
    if seed == 0:
        in_sheet = predict_in_sheet(path, X_train, y_train, X_test[:PREDICT_ROWS])
        np.testing.assert_allclose(in_sheet, predicted[:PREDICT_ROWS], rtol=0, atol=1e-8 * y.std())
    linear = make_pipeline(SimpleImputer(), LinearRegression()).fit(X_train, y_train)
    trees = fit_lightgbm(X_train, y_train, False, seed)
    candidates = linear.predict(X_test), predicted, trees.predict(X_test)
    return [root_mean_squared_error(y_test, values) for values in candidates]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--splits", type=int, default=5)
    options, ratios = parser.parse_args(), []
    print_header("table", "inputs", "template ÷ linear", "worst split", "LightGBM ÷ linear")
    with tempfile.TemporaryDirectory() as directory:
        write_template(path := Path(directory) / "template.xlsx")
        for name, table, y in load_tables(options.directory):
            X = pd.get_dummies(table, drop_first=True, dtype=float)
            X = X if X.shape[1] <= TEMPLATE_COLUMNS else table.select_dtypes("number")
            if X.shape[1] > TEMPLATE_COLUMNS:
                continue
            errors = [measure_errors(path, X, y, seed) for seed in range(options.splits)]
            linear, episodic_result, trees = np.transpose(errors)
            ratios.append(
                [
                    episodic_result.sum() / linear.sum(),
                    max(episodic_result / linear),
                    trees.sum() / linear.sum(),
                ]
            )
            print_row([name, X.shape[1], *ratios[-1]])
    print_row(["geometric mean", "", *np.exp(np.log(ratios).mean(axis=0))])
    print_row(["worst", "", *np.max(ratios, axis=0)])


if __name__ == "__main__":
    main()
