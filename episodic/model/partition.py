"""The first step of a fit: assigning a role to each row."""

from dataclasses import dataclass

import numpy as np

from episodic.arrays import Ints
from episodic.data.dataset import Dataset
from episodic.data.table import Kind, Labels, Table
from episodic.errors import Option, OptionHint, require
from episodic.model.cell_budget import get_max_validation_rows
from episodic.model.constraints import resolve_constraints
from episodic.model.settings import Settings
from episodic.model_selection.splits import Role, Split
from episodic.model_selection.splitters import select_splitter
from episodic.model_selection.splitters.base import Splitter
from episodic.preprocessing import hyperparameters
from episodic.training.classic import ClassicTrainer
from episodic.training.episodes import create_rng
from episodic.training.exactness import MAX_EXACT_ROWS, Exactness, detect_exactness

MAX_TRAINING_CELLS = 20_000_000  # rows × features; a larger table is sampled, to bound memory
MAX_FEATURES = 8000  # half of a tab's columns; a row on Predict needs the rest


@dataclass(frozen=True)
class Partition:
    splitter: Splitter
    split: Split
    roles: Ints
    training_rows: Ints  # sampled if they exceed MAX_TRAINING_CELLS
    rng: np.random.Generator  # later steps of the fit continue this random stream
    exactness: Exactness

    @property
    def non_test_rows(self) -> Ints:
        return np.flatnonzero(self.roles != Role.TEST)

    def get_rows(self, role: Role) -> Ints:
        return np.flatnonzero(self.roles == role)


def can_forecast(data: Dataset, settings: Settings) -> bool:
    """Return whether `data` has regular periods, and the layers a direct path for a forecast."""
    if not (data.timeline and data.timeline.step) or data.labels is not None:
        return False
    constraints = resolve_constraints(data, settings)
    if any(name in constraints for name in (data.timeline.column, *data.timeline.series)):
        return False  # seasons and series levels are not monotonic
    trainers = settings.build_trainers(classes=False)
    has_direct_path = not any(isinstance(trainer, ClassicTrainer) for trainer in trainers)
    return has_direct_path and settings.effective_wiring in ("cascade", "skip") and settings.scale


def create_splitter(data: Dataset, settings: Settings) -> Splitter:
    return select_splitter(data, settings.split, can_forecast(data, settings))


def split_dataset(splitter: Splitter, settings: Settings) -> Partition:
    inputs, rng = splitter.data.inputs, create_rng(settings.seed, 0)
    split = splitter.rank_rows(rng, settings.test)
    feature_count = _estimate_feature_count(inputs[split.ranks >= settings.test])
    require(
        feature_count <= MAX_FEATURES,
        f"These inputs and their categories make about {feature_count:,} columns, and a workbook "
        f"has room for {MAX_FEATURES:,}.",
        OptionHint(Option.INPUTS),
    )
    max_validation_rows = get_max_validation_rows(feature_count)
    validation_fraction = min(
        settings.get_validation_fraction(len(inputs)) * (1 - settings.test),
        max(max_validation_rows / len(inputs), splitter.get_min_validation_fraction()),
    )
    roles = split.assign_roles(settings.test, validation_fraction)
    exactness = _detect_exactness(splitter.data, settings, roles)
    if exactness == Exactness.SPARSE_CLASSES and settings.validation is None:
        roles[roles == Role.VALIDATION] = Role.TRAINING
    # Whole groups or periods can far exceed the workbook's capacity.
    validation_rows = np.flatnonzero(roles == Role.VALIDATION)
    if len(validation_rows) > 1.5 * max_validation_rows:
        roles[rng.permutation(validation_rows)[max_validation_rows:]] = splitter.surplus_role

    training_rows = np.flatnonzero(roles == Role.TRAINING)
    max_training_rows = MAX_TRAINING_CELLS // _estimate_feature_count(inputs[training_rows])
    if len(training_rows) > max_training_rows:
        training_rows = np.sort(rng.choice(training_rows, max_training_rows, replace=False))
    return Partition(splitter, split, roles, training_rows, rng, exactness)


def _detect_exactness(data: Dataset, settings: Settings, roles: Ints) -> Exactness:
    """Return the exactness of the non-test rows, or NOISY for a fit that does not use it."""
    trainers = settings.build_trainers(classes=data.labels is not None)
    is_classic = all(isinstance(trainer, ClassicTrainer) for trainer in trainers)
    is_by_time = data.timeline or settings.split == "time"
    if is_classic or is_by_time or data.groups or len(roles) > MAX_EXACT_ROWS:
        return Exactness.NOISY
    rows = data[np.flatnonzero(roles != Role.TEST)]
    return detect_exactness(rows.inputs, rows.targets)


def _estimate_feature_count(inputs: Table) -> int:
    def count_features(name: str) -> int:
        values = inputs.columns[name]
        if isinstance(values, Labels):
            level_count = np.count_nonzero(np.bincount(values.codes))
            return int(level_count) if level_count <= hyperparameters.MAX_INDICATORS else 1
        return 10 if inputs.kinds[name] == Kind.DATE else 1

    return sum(map(count_features, inputs.columns))
