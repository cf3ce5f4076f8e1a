"""Default workbook sizes. The command's help imports these, so this module imports nothing."""

CELL_BUDGET = 500_000
PREDICT_ROWS, MAX_PREDICT_ROWS = 100, 50_000
MAX_LINEST_COLUMNS = 64  # older spreadsheet programs may accept no more

TEMPLATE_ROWS, MIN_TEMPLATE_ROWS, MAX_TEMPLATE_ROWS = 1000, 20, 5000
TEMPLATE_COLUMNS, MAX_TEMPLATE_COLUMNS = 12, 16  # with 16, the last LINEST has 62 columns
