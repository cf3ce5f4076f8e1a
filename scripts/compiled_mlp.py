"""The way to a spreadsheet MLP without episodic: scikit-learn, SKompiler, and a fill-down.

Usage: python compiled_mlp.py TABLE.csv OUTPUT.xlsx. The table is numeric, with its target last.
"""

import re
import sys
import warnings

import pandas as pd
import xlsxwriter
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from skompiler import skompile
from skompiler.fromskast.excel import excel_range
from xlsxwriter.utility import xl_cell_to_rowcol, xl_col_to_name

warnings.simplefilter("ignore")
table = pd.read_csv(sys.argv[1]).to_numpy()
X, y = table[:, :-1], table[:, -1]
model = make_pipeline(StandardScaler(), MLPRegressor(random_state=0)).fit(
    X, (y - y.mean()) / y.std()
)
inputs = [f"{xl_col_to_name(column)}1" for column in range(X.shape[1])]
free_cells = excel_range(f"{xl_col_to_name(table.shape[1])}1:*1")
code = skompile(model.predict, inputs).to("excel", assign_to=free_cells)
templates = {
    xl_cell_to_rowcol(cell)[1]: "=" + re.sub(r"\b([A-Z]+)1\b", r"\1@", formula)
    for cell, formula in code.items()
}
with xlsxwriter.Workbook(sys.argv[2]) as book:
    sheet = book.add_worksheet()
    for row, values in enumerate(table):
        sheet.write_row(row, 0, values)
        for column, template in templates.items():
            sheet.write_formula(row, column, template.replace("@", str(row + 1)))
