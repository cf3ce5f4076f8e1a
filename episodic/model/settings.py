"""A model's settings. The estimators' parameters and docstring are generated from this class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from episodic.arrays import NO_BOUND
from episodic.data.dataset import Dataset
from episodic.data.period_options import PeriodOptions
from episodic.errors import require, require_between, require_choice, require_integer
from episodic.forecasting.holiday_calendar import validate_country
from episodic.formatting import quote_value
from episodic.model.limits import CELL_BUDGET, MAX_PREDICT_ROWS
from episodic.model_selection.folds import DEFAULT_FOLDS, MAX_ROWS_TO_FOLD
from episodic.model_selection.splits import SPLITS
from episodic.model_selection.splitters.group import has_few_groups
from episodic.network.stack import WIRINGS
from episodic.preprocessing.bounds import Bounds
from episodic.training.trainer import Trainer
from episodic.training.trainer_plan import count_listed_layers, plan_trainers

MAX_LAYERS, MAX_FOLDS = 100, 100
MIN_AUTO_LAYERS, MAX_AUTO_LAYERS = 4, 8
DEFAULT_TEST_FRACTION = 0.1
_DEFAULT_VALIDATION, _MAX_VALIDATION, _TARGET_VALIDATION_ROWS = 0.1, 0.15, 30


@dataclass(frozen=True, kw_only=True)
class Settings:
    layers: int | Literal["auto"] = field(
        default="auto",
        doc='The number of layers. "auto" trains four, and up to eight while the error falls.',
    )
    wiring: str | None = field(
        default=None,
        doc='What a later layer receives: "cascade" (the inputs, and the previous layer\'s neurons '
        'and output), "skip" (the inputs and that output), "chain" (that output only) or '
        '"product" (the inputs, each input × that output, and all earlier outputs). By default '
        '"cascade", or "chain" if `classic`.',
    )
    classic: bool = field(
        default=False,
        doc="The original design: chained squashed weight matrices, trained by gradient descent.",
    )
    trainer: Any = field(
        default=None,
        doc="A name, an object such as `GradientDescent(rate=0.1)`, or a list with one per layer.",
    )
    trainer_options: Mapping[str, Any] = field(default_factory=dict)
    scale: bool = field(default=True, doc="Whether to scale the inputs and targets.")
    floor: float | Literal["auto"] | None = field(
        default="auto", doc='The lower bound of predictions. "auto" infers it, and None removes it.'
    )
    ceiling: float | Literal["auto"] | None = field(
        default="auto", doc="The upper bound of predictions, with the same values as `floor`."
    )
    inputs: Sequence[str] | None = field(
        default=None, doc="The columns to use. By default, all but constants, identifiers and text."
    )
    coerce: Sequence[str] = ()  # the targets whose numbers are extracted from mixed text
    monotonic_cst: Any = field(
        default=None,
        doc='1 for an increasing input and -1 for a decreasing one, as in {"area": 1, "age": -1}. '
        "A column of categories must be an ordered pandas Categorical.",
    )
    orders: Mapping[str, Sequence[str]] = field(default_factory=dict)  # of constrained categories
    validation: float | None = field(
        default=None,
        doc="The fraction of rows that selects the layer. By default 0.1, or up to 0.15 for a "
        "table of under 300 rows.",
    )
    test: float = field(default=0.0, doc="The fraction of rows that is used only for evaluation.")
    folds: int = field(
        default=0, doc="With 2 or more, the reported error comes from cross-validating the fit."
    )
    split: str = field(
        default="auto",
        doc='"auto" detects time and groups, "random" does not, and "time" forces a time split.',
    )
    time: str | None = field(default=None, doc="The time column, if it is not detected.")
    horizon: int = field(
        default=0, doc="The number of future periods of each series that the workbook forecasts."
    )
    resample: str | None = field(
        default=None,
        doc='Total the rows for each "day", "week", "month", "quarter" or "year", and each series.',
    )
    missing_periods: str | None = field(
        default=None, doc='What a period without a row means: "zero" or "unknown".'
    )
    holidays: str | None = field(
        default=None, doc='The country whose holidays a forecast uses, such as "US" or "GB-SCT".'
    )
    cell_budget: int = field(
        default=CELL_BUDGET,
        doc="The maximum number of formulas. Beyond it, the workbook shows a sample of the rows.",
    )
    seed: int = 0

    def __post_init__(self) -> None:
        if self.layers != "auto":
            require_integer("layers", self.layers, 1, MAX_LAYERS)
        require_choice("wiring", self.effective_wiring, WIRINGS)
        require_choice("split", self.split, SPLITS)
        require_between("validation", self.validation or 0, 0, 0.5)
        require_between("test", self.test, 0, 0.5)
        require_integer("folds", self.folds, 0, MAX_FOLDS)
        require(self.folds != 1, "folds must be 0, or 2 or more; got 1.")
        require_integer("horizon", self.horizon, 0, MAX_PREDICT_ROWS)
        if self.holidays is not None:
            validate_country(self.holidays)
        require_integer("cell_budget", self.cell_budget, 1000, 20_000_000)
        require_integer("seed", self.seed, 0, 2**32)
        bounds = {"floor": self.floor, "ceiling": self.ceiling}
        numeric_bounds = []
        for name, bound in bounds.items():
            if bound != "auto" and bound is not None:
                require_between(name, bound, -NO_BOUND, NO_BOUND)
                numeric_bounds.append(float(bound))
        require(
            len(numeric_bounds) < 2 or numeric_bounds[0] < numeric_bounds[1],
            f"floor must be below ceiling; got {self.floor} and {self.ceiling}.",
        )
        for name, direction in (self.monotonic_cst or {}).items():
            require_integer(f"monotonic_cst for {quote_value(name)}", direction, -1, 1)

    @property
    def bounds(self) -> Bounds:
        return Bounds(self.floor, self.ceiling)

    @property
    def period_options(self) -> PeriodOptions:
        return PeriodOptions(self.horizon, self.resample, self.missing_periods)

    @property
    def effective_wiring(self) -> str:
        return self.wiring or ("chain" if self.classic else "cascade")

    @property
    def layer_limits(self) -> tuple[int, int]:
        """The minimum and maximum layer count. A per-layer list fixes the count."""
        if self.layers != "auto":
            return self.layers, self.layers
        if count := count_listed_layers(self.trainer, *self.trainer_options.values()):
            return count, count
        return MIN_AUTO_LAYERS, MIN_AUTO_LAYERS if self.classic else MAX_AUTO_LAYERS

    @property
    def has_default_network(self) -> bool:
        choices = self.trainer, self.wiring, *self.trainer_options.values()
        return self.layers == "auto" and all(choice is None for choice in choices)

    def get_validation_fraction(self, row_count: int) -> float:
        """Return `validation`, or a default that leaves enough of `row_count` rows to select on."""
        if self.validation is None:
            return min(
                max(_DEFAULT_VALIDATION, _TARGET_VALIDATION_ROWS / row_count), _MAX_VALIDATION
            )
        return self.validation

    def build_trainers(self, classes: bool) -> list[Trainer]:
        max_layers = self.layer_limits[1]
        return plan_trainers(max_layers, self.classic, classes, self.trainer, self.trainer_options)


def resolve_evaluation_defaults(
    data: Dataset, test: float | None, folds: int | None
) -> dict[str, Any]:
    """Return `test` and `folds`. By default a small table has folds, and a large one test rows."""
    if data.timeline:  # it is backtested, so that its latest rows can train
        return {"test": test or 0.0, "folds": folds or 0}
    if folds is None:
        is_small = (
            len(data.inputs) < MAX_ROWS_TO_FOLD or has_few_groups(data) or data.has_group_input
        )
        folds = DEFAULT_FOLDS if is_small and not test else 0
    if test is None:
        test = 0.0 if folds else DEFAULT_TEST_FRACTION
    return {"test": test, "folds": folds}
