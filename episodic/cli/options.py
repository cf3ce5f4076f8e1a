"""The commands' options, each declared once."""

import csv
from collections.abc import Callable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from episodic.errors import EpisodicError, require
from episodic.formatting import format_list, quote_value
from episodic.model.limits import MAX_TEMPLATE_COLUMNS, MAX_TEMPLATE_ROWS, MIN_TEMPLATE_ROWS

if TYPE_CHECKING:
    from episodic.io.source import ReadOptions
    from episodic.model.settings import Settings


def _make_option_factory(title: str) -> Callable[..., Any]:
    def make_option(text: str, *names: str, metavar: str = "") -> Any:
        return Option(*names, description=text, metavar=metavar, rich_help_panel=title)

    return make_option


_columns, _reading, _network = (
    _make_option_factory("Columns and rows"),
    _make_option_factory("Reading the table"),
    _make_option_factory("Network"),
)
_training = _make_option_factory("Training (one value, or one a layer: 4,8,8,8)")

TablePath = Annotated[
    Path, Argument(metavar="TABLE", description="A csv, tsv, txt, xlsx, xls, ods or Parquet file.")
]
WorkbookPath = Annotated[
    Path, Argument(metavar="WORKBOOK", description="A workbook that episodic wrote.")
]
NewTables = Annotated[
    list[Path] | None,
    Argument(
        metavar="[TABLE]...",
        description="The new rows, or the whole table. Leave it out if you typed them below Data.",
    ),
]
FullTable = Annotated[
    bool,
    Option(
        "--full-table", metavar="", description="The table has every row: use it in place of Data."
    ),
]
Output = Annotated[Path, Option("--output", "-o", metavar="FILE", description="The file to write.")]
Force = Annotated[
    bool, Option("--force", metavar="", description="Replace the output if it exists.")
]
NoData = Annotated[
    bool,
    Option(
        "--no-data", metavar="", description="Leave every row of the table out of the workbook."
    ),
]

ShareLabels = Annotated[
    list[str] | None,
    Option(
        metavar="COLS", description="The columns whose labels a file without data may list, or all."
    ),
]
OnMatch = Annotated[
    str | None,
    Option(metavar="ACTION", description="For new rows that match old ones: append or replace."),
]
TemplateRows = Annotated[
    int,
    Option(metavar="N", description=f"Room for {MIN_TEMPLATE_ROWS} to {MAX_TEMPLATE_ROWS:,} rows."),
]
TemplateColumns = Annotated[
    int, Option(metavar="N", description=f"Room for 1 to {MAX_TEMPLATE_COLUMNS} inputs.")
]
Targets = Annotated[
    list[str],
    Option("--target", metavar="COL", description="The column to predict. Repeat for several."),
]
Inputs = Annotated[
    list[str] | None, _columns("Use exactly these columns as inputs.", metavar="COLS")
]
Ignore = Annotated[list[str] | None, _columns("Leave these columns out.", metavar="COLS")]
Categories = Annotated[
    list[str] | None, _columns("Read these columns as categories, not numbers.", metavar="COLS")
]
Coerce = Annotated[
    list[str] | None,
    _columns("Take the numbers from these columns of mixed units or ranges.", metavar="COLS"),
]
Floor = Annotated[
    str | None, _columns("The lowest possible prediction, or none.", "--floor", metavar="X")
]
Ceiling = Annotated[
    str | None, _columns("The highest possible prediction, or none.", "--ceiling", metavar="X")
]
Task = Annotated[str, _columns("auto, regression or classification.", metavar="NAME")]
Positive = Annotated[
    str | None, _columns("Of two classes, the one to flag. By default a rare one.", metavar="LABEL")
]
Test = Annotated[
    float | None,
    _columns(
        "The share of rows to hold out for the error to quote. By default 0.1, without folds.",
        metavar="SHARE",
    ),
]
Folds = Annotated[
    int | None,
    _columns("Cross-validate for the error to quote. By default 5, under 5,000 rows.", metavar="N"),
]
PredictRows = Annotated[int, _columns("The rows to lay out on Predict.", metavar="N")]
Split = Annotated[
    str, _columns("auto, time, or random to look for neither time nor groups.", metavar="NAME")
]
Time = Annotated[
    str | None, _columns("The time column, if it is not found by itself.", metavar="COL")
]
Horizon = Annotated[int, _columns("Forecast this many periods of each series.", metavar="N")]
Resample = Annotated[
    str | None, _columns("Total the rows by day, week, month, quarter or year.", metavar="PERIOD")
]
MissingPeriods = Annotated[
    str | None, _columns("What a period without a row means: zero or unknown.", metavar="VALUE")
]
Holidays = Annotated[
    str | None, _columns("Forecast this country's holidays, such as US.", metavar="COUNTRY")
]
Group = Annotated[
    str | None, _columns("Hold out rows with the same value here together.", metavar="COL")
]
Weight = Annotated[
    str | None, _columns("How much each row counts. It is never an input.", metavar="COL")
]
Increasing = Annotated[
    list[str] | None, _columns("The prediction never falls as these inputs rise.", metavar="COLS")
]
Decreasing = Annotated[
    list[str] | None, _columns("The prediction never rises as these inputs rise.", metavar="COLS")
]
Order = Annotated[
    list[str] | None,
    _columns(
        "The categories of such an input, from low to high: size=S,M,L. Repeat for several.",
        metavar="COL=A,B,C",
    ),
]
CellBudget = Annotated[int, _columns("The most formulas in the workbook.", metavar="N")]

Sheet = Annotated[str | None, _reading("A sheet's name or number.", metavar="NAME")]
Range = Annotated[
    str | None, _reading("The table's cells, header included, such as A5:F90.", metavar="CELLS")
]
Encoding = Annotated[
    str | None, _reading("A text file's encoding, such as cp1250.", metavar="NAME")
]
Na = Annotated[
    list[str] | None, _reading("A value that marks a blank. Repeat for several.", metavar="TEXT")
]
Dates = Annotated[str | None, _reading("day-first or month-first.", metavar="ORDER")]
Decimal = Annotated[str | None, _reading("The decimal mark: a point or a comma.", metavar="MARK")]
FillDown = Annotated[
    bool | None,
    _reading("Repeat each group label in the blanks below it.", "--fill-down/--no-fill-down"),
]
RenameDuplicates = Annotated[bool, _reading("Number headers that repeat.", "--rename-duplicates")]

Layers = Annotated[
    str, _network("How many layers to train; auto adds to four while they gain.", metavar="N")
]
Wiring = Annotated[
    str | None,
    _network("What a later layer sees: cascade, skip, chain or product.", metavar="NAME"),
]
Classic = Annotated[
    bool | None,
    _network(
        "The original design, a chain of squashed weight matrices: on in simulate.",
        "--classic/--no-classic",
    ),
]
Scale = Annotated[bool, _network("Scale the inputs and targets.")]
Seed = Annotated[int, _network("The same seed gives the same model.", metavar="N")]

Trainer = Annotated[
    str | None,
    _training("gauss-newton, adam, least-squares, delta, gradient or monte-carlo.", metavar="NAME"),
]
Neurons = Annotated[str | None, _training("Hidden neurons.", metavar="N")]
Activation = Annotated[
    str | None, _training("tanh, squash, logistic, relu or identity.", metavar="NAME")
]
Alpha = Annotated[str | None, _training("The ridge penalty of least-squares.", metavar="X")]
Rate = Annotated[str | None, _training("The learning rate of delta and gradient.", metavar="X")]
Epochs = Annotated[
    str | None, _training("Runs through the rows, for delta and gradient.", metavar="N")
]
Batch = Annotated[str | None, _training("Rows an update, for delta and gradient.", metavar="N")]
GlobalBias = Annotated[
    str | None, _training("A constant added to every neuron's sum.", metavar="X")
]
Start = Annotated[str | None, _training("The value at which every weight starts.", metavar="X")]
Bias = Annotated[bool | None, _training("Learn a bias for each neuron.", "--bias/--no-bias")]
Direct = Annotated[
    bool | None,
    _training("Give the outputs a direct path beside the hidden neurons.", "--direct/--no-direct"),
]
Tries = Annotated[str | None, _training("Guesses, for monte-carlo.", metavar="N")]
Step = Annotated[str | None, _training("The size of a guess, for monte-carlo.", metavar="X")]
Error = Annotated[str | None, _training("squared or absolute, for monte-carlo.", metavar="NAME")]
Restarts = Annotated[str | None, _training("Independent runs, for monte-carlo.", metavar="N")]

_PER_LAYER_PARSERS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(["trainer", "activation", "error"], str.lower),
    **dict.fromkeys(["neurons", "epochs", "batch", "tries", "restarts"], int),
    **dict.fromkeys(["alpha", "rate", "global_bias", "start", "step"], float),
}


def build_read_options(parameters: Mapping[str, Any]) -> ReadOptions:
    from episodic.io.region import Region
    from episodic.io.source import ReadOptions

    return ReadOptions(
        parameters.get("sheet"),
        parameters.get("encoding"),
        tuple(parameters.get("na") or ()),
        parameters.get("dates"),
        parameters.get("decimal"),
        tuple(parameters.get("categories") or ()),
        parameters["rename_duplicates"],
        Region.from_text(parameters["range"]) if parameters.get("range") else None,
        parameters.get("fill_down"),
        tuple(parameters.get("coerce") or ()),
    )


def build_settings(given: Mapping[str, Any]) -> Settings:
    from episodic.model.settings import Settings

    options = {
        name: _parse_per_layer_values(name, given[name])
        for name in _PER_LAYER_PARSERS
        if given.get(name) is not None
    }
    parsed_separately = {"layers", "floor", "ceiling", "trainer", "inputs", "coerce"}
    names = {field.name for field in fields(Settings)} - parsed_separately
    bounds: dict[str, Any] = {
        name: _parse_bound(name, given[name]) for name in ("floor", "ceiling") if name in given
    }
    layers = given.get("layers", "auto")
    return Settings(
        layers=int(layers) if layers.isdecimal() else layers,
        **{name: given[name] for name in names if name in given},
        **bounds,
        trainer=options.pop("trainer", None),
        trainer_options=options | {"bias": given.get("bias"), "direct": given.get("direct")},
    )


def parse_monotonic_options(
    parameters: Mapping[str, Any], column_names: list[str]
) -> dict[str, Any]:
    """Return the Settings fields for --increasing, --decreasing and --order."""
    from episodic.data.column_names import find_names, split_names

    increasing, decreasing = (
        [
            column_names[index]
            for index in find_names(
                split_names(parameters.get(option, ()), column_names), column_names
            )
        ]
        for option in ("increasing", "decreasing")
    )
    conflicts = [name for name in increasing if name in decreasing]
    require(
        not conflicts,
        f"{format_list(map(quote_value, conflicts))} cannot be both increasing and decreasing.",
    )
    directions, orders = dict.fromkeys(increasing, 1) | dict.fromkeys(decreasing, -1), {}
    for text in parameters.get("order", ()):
        column, _, categories = text.partition("=")
        require(categories, f"--order takes a column and its categories: size=S,M,L; got {text!r}.")
        name = column_names[find_names([column], column_names)[0]]
        require(
            name in directions,
            f"--order needs {quote_value(name)} in --increasing or --decreasing.",
        )
        orders[name] = [
            category.strip() for category in next(csv.reader([categories], skipinitialspace=True))
        ]
    return {"monotonic_cst": directions or None, "orders": orders}


def _parse_bound(name: str, text: str) -> float | None:
    try:
        return None if text.lower() == "none" else float(text)
    except ValueError:
        raise EpisodicError(f"--{name} must be a number or none; got {text!r}.") from None


def _parse_per_layer_values(name: str, text: str) -> list[Any]:
    try:
        return [_PER_LAYER_PARSERS[name](part.strip()) for part in text.split(",")]
    except ValueError:
        kind = "a whole number" if _PER_LAYER_PARSERS[name] is int else "a number"
        raise EpisodicError(
            f"--{name.replace('_', '-')} takes {kind}, or one for each layer; got {text!r}."
        ) from None
