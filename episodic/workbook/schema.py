"""The defined names and stored labels that the workbook's writer and reader share."""

from enum import StrEnum, auto

from episodic.expressions.functions import INDEX
from episodic.expressions.nodes import Expression, Reference

FORMAT = 3

BY_TIME, BY_PERIOD = "by time", "by period"  # values of the first cell of Name.ROW_SPLIT
GIVEN = "given"  # the value of Name.COLUMN_NAMING if the training table had column names
SOURCE, METHOD = "from column", "method"  # row labels in Name.INPUT_RECIPES
COLUMN_FIELDS = ("name", "kind", "lowest", "highest", "typical")  # the rows of Name.INPUT_COLUMNS
ENDS = ("lows", "highs")  # suffixes of Name.INTERVAL, and fields of Intervals


class Name(StrEnum):
    # For users' own formulas and programs
    FORMAT_VERSION = auto()
    WORKBOOK_CHECK = auto()
    LAYER_MSE = auto()
    BEST_LAYER = auto()
    LAYER_OVERRIDE = auto()
    OUTPUT_LAYER = auto()
    PREDICT_INPUTS = auto()
    PREDICT_OUTPUTS = auto()
    INTERVAL_LEVEL = auto()
    CUT_OFF = auto()
    TRACE_CASE = auto()
    TRACE_NEURON = auto()
    TRACE_TERMS = auto()
    TRACE_RESULTS = auto()
    DECISION_COSTS = auto()
    FOCUS_CASE = auto()
    FOCUS_INPUTS = auto()
    WHY_EFFECTS = auto()
    DATA_INPUTS = auto()
    DATA_TARGET = auto()

    # A template; it also has RIDGE_STRENGTH, and NEURON_WEIGHTS for each layer
    DATA_CELLS = auto()
    DATA_STATUS = auto()
    TEMPLATE_SIZE = auto()
    STEP_POSITION = auto()

    # The rest of the predictor
    MODEL_DESIGN = auto()
    INPUT_COLUMNS = auto()
    INPUT_TEXT_FORMATS = auto()
    INPUT_RECIPES = auto()
    TARGET_SCALING = auto()
    TARGET_METHODS = auto()
    TARGET_CLASSES = auto()
    SERIES_COLUMNS = auto()
    SERIES_NAMES = auto()
    FIXED_CELLS = auto()
    PREDICTS_BLANK_ROWS = auto()

    # Table rows
    DATA_TABLE = auto()
    DATA_ROWS = auto()
    DAILY_TOTALS = auto()
    CASE_INPUTS = auto()
    ROWS_SHOWN = auto()
    PREDICT_HEADINGS = auto()
    PREDICT_ROWS = auto()
    FORECAST_SERIES = auto()
    FORECAST_NAMES = auto()
    FORECAST_COLUMNS = auto()
    FORECAST_HISTORY = auto()
    FORECAST_TABLE = auto()
    FORECAST_TOTALS = auto()
    FORECAST_LAST_YEAR = auto()
    FORECAST_FACTORS = auto()

    # Fit settings and results
    MODEL_SETTINGS = auto()
    ROW_COUNTS = auto()
    ROW_SPLIT = auto()
    ROW_CHECKSUM = auto()
    COLUMN_NAMING = auto()
    RARE_CLASSES = auto()
    COLUMN_STATUS = auto()
    INTRODUCTION = auto()
    MODEL_NOTES = auto()
    NOTE_KINDS = auto()
    NUMBER_FORMATS = auto()
    IMPORTANCE = auto()
    FITTED_SCORES = auto()
    EVALUATION_BASIS = auto()
    EVALUATION_TRIAL = auto()
    EVALUATION = auto()
    WORST_ROWS = auto()
    EXAMPLE_ROWS = auto()
    CONFUSION = auto()
    CUT_OFF_TABLE = auto()
    CALIBRATION = auto()

    # Numbered: one for each layer, looked-up feature or target
    LAYER_DESIGN = auto()
    WEIGHTS = auto()
    BIASES = auto()
    OUTPUT_WEIGHTS = auto()
    GLOBAL_BIAS = auto()
    CURVES = auto()
    CASE_NEURONS = auto()
    LOOKUP_TABLE = auto()
    HOLIDAYS = auto()
    LEARNING_RATE = auto()
    EPOCHS = auto()
    SCHEDULE = auto()
    LOSSES = auto()
    STEP_SIZE = auto()
    TRIES = auto()
    DRAWS = auto()
    RIDGE_STRENGTH = auto()
    NEURON_WEIGHTS = auto()
    INTERVAL = auto()
    FAMILIARITY = auto()

    def with_suffix(self, *parts: int | str, starting: bool = False) -> str:
        name = "_".join([self, *map(str, parts)])
        return f"start_{name}" if starting else name

    def format_item_formula(self, position: Expression | int, count: int) -> Expression:
        """Return item `position` of `count` cells. IronCalc's INDEX rejects a single cell."""
        return Reference(self) if count == 1 else INDEX(Reference(self), position)


def format_layer_tab_name(number: int) -> str:
    return f"L{number}"
