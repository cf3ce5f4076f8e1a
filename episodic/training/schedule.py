"""Adam's hyperparameters, from the table's size and its unexplained variance."""

from typing import NamedTuple

from episodic.training import hyperparameters
from episodic.training.refinement import StandardizedProblem

_MAX_STEPS, _MAX_BATCH_SIZE, _MIN_BINS, _MAX_BINS = 5000, 1024, 16, 200
# Each neuron and each curve is a column of formulas in the workbook.
_MIN_NEURONS, _MAX_NEURONS, _MIN_CURVES, _MAX_CURVES = 8, 128, 8, 30


class Schedule(NamedTuple):
    steps: int
    batch: int
    rate: float
    jitter: float  # standard deviation of the input noise
    bins: int
    retention: float  # see merge_into_layer
    share: float
    neuron_count: int  # before pruning
    curve_count: int
    l1_shrinkage: float  # as a fraction of the learning rate


def build_schedule(problem: StandardizedProblem) -> Schedule:
    """Return the hyperparameters that the power laws in `hyperparameters` give for `problem`."""
    output_count, row_count = problem.targets.shape
    is_classification, unexplained = (
        problem.episode.link.is_probabilistic,
        problem.unexplained_fraction,
    )
    size, step_factor = row_count / 1000, 1.0
    if is_classification:
        step_factor = min(max(size, 1), hyperparameters.MAX_CLASS_STEP_FACTOR)
        # Imbalanced classes reduce the effective sample size.
        balance = problem.targets.var(axis=1).sum() * (4 if output_count == 1 else 2)
        size *= min(max(float(balance), 1 / row_count), 1)
    noise = 10 * min(max(unexplained + hyperparameters.CLASS_NOISE * is_classification, 0.003), 1)
    tolerance = (
        hyperparameters.EXACT_CLASS_UNEXPLAINED
        if is_classification
        else hyperparameters.EXACT_UNEXPLAINED
    )
    if problem.episode.is_exact and unexplained > tolerance:
        size, noise = hyperparameters.EXACT_SIZE, hyperparameters.EXACT_NOISE

    width_factor = hyperparameters.PLATEAU_WIDTH if problem.episode.has_plateaued else 1
    step_factor *= hyperparameters.PLATEAU_STEPS if problem.episode.has_plateaued else 1

    def evaluate_law(law: hyperparameters.PowerLaw) -> float:
        factor = law.for_classes if is_classification else 1
        return law.base * size**law.with_size * noise**law.with_noise * factor

    retention_odds, share_odds = (
        evaluate_law(hyperparameters.RETENTION_ODDS),
        evaluate_law(hyperparameters.SHRINKAGE_ODDS),
    )
    neuron_count = round(width_factor * evaluate_law(hyperparameters.NEURONS))
    return Schedule(
        steps=min(max(int(step_factor * evaluate_law(hyperparameters.STEPS)), 1), _MAX_STEPS),
        batch=min(int(evaluate_law(hyperparameters.BATCH)), row_count, _MAX_BATCH_SIZE),
        rate=evaluate_law(hyperparameters.RATE),
        jitter=evaluate_law(hyperparameters.JITTER),
        bins=min(max(int(evaluate_law(hyperparameters.BINS)), _MIN_BINS), _MAX_BINS),
        retention=problem.max_retention * retention_odds / (1 + retention_odds),
        share=share_odds / (1 + share_odds),
        neuron_count=min(max(neuron_count, _MIN_NEURONS), _MAX_NEURONS),
        curve_count=min(max(round(evaluate_law(hyperparameters.CURVES)), _MIN_CURVES), _MAX_CURVES),
        l1_shrinkage=evaluate_law(hyperparameters.L1_SHRINKAGE),
    )
