"""Detection of monotonic constraints that the data contradicts.

A constraint is contradicted if an unconstrained layer's response is almost wholly opposite to it.
If the response is opposite only locally, possibly away from any row, the constrained model's
residuals must confirm it.
"""

from dataclasses import replace

import numpy as np

from episodic.arrays import Floats
from episodic.preprocessing.sampling import sample_spaced_rows
from episodic.training.trainer import Episode
from episodic.training.trainer_plan import DEFAULT_TRAINERS

_MIN_SHARE, _LARGE_SHARE, _DOMINANT_SHARE = 0.02, 0.1, 0.9
_STANDARD_ERRORS = 4
_SAMPLE_SIZE = 2000


def find_contradicted_inputs(episode: Episode, residuals: Floats) -> list[int]:
    """Return feature indices. `residuals` are the constrained model's, actual minus predicted."""
    directions, row_count = episode.input_metadata.directions, episode.inputs.shape[1]
    metadata = episode.input_metadata._replace(directions=0 * directions)
    layer = DEFAULT_TRAINERS[0].train(replace(episode, input_metadata=metadata)).layer
    sample = episode.inputs[:, sample_spaced_rows(row_count, _SAMPLE_SIZE)]

    def predict_estimates(inputs: Floats) -> Floats:
        return episode.link.apply(layer.forward(inputs).outputs)

    baseline = predict_estimates(sample)
    # A mean squared change that neither noise nor an irrelevant input would produce.
    threshold = 2 * np.mean(residuals**2) * (_LARGE_SHARE + _STANDARD_ERRORS**2 / row_count)

    def is_contradicted(index: int) -> bool:
        shuffled = sample.copy()
        episode.rng.shuffle(shuffled[index])
        changes = (
            (predict_estimates(shuffled) - baseline)
            * np.sign(shuffled[index] - sample[index])
            * directions[index]
        )
        opposite, total = np.mean(changes.clip(max=0) ** 2), np.mean(changes**2)
        if opposite > max(_DOMINANT_SHARE * total, threshold):
            return True
        x = directions[index] * episode.inputs[index]
        has_step = any(_has_downward_step(x, row, episode.weights) for row in residuals)
        return bool(opposite > _MIN_SHARE * total and has_step)

    return list(filter(is_contradicted, np.flatnonzero(directions).tolist()))


def _has_downward_step(x: Floats, residuals: Floats, weights: Floats) -> bool:
    """Return whether `residuals` are significantly lower above some value of `x` than below it."""
    residuals = residuals - np.average(residuals, weights=weights)
    ranks = np.unique(x, return_inverse=True)[1]
    totals, sums, squares = (
        np.bincount(ranks, terms).cumsum()
        for terms in (weights, weights * residuals, (weights * residuals) ** 2)
    )
    fractions, excess = totals[:-1] / totals[-1], sums[:-1]
    standard_error = np.sqrt(
        (1 - fractions) ** 2 * squares[:-1] + fractions**2 * (squares[-1] - squares[:-1])
    )
    min_effect = np.sqrt(_MIN_SHARE * (weights @ residuals**2) * totals[:-1] * (1 - fractions))
    return bool((excess > np.maximum(_STANDARD_ERRORS * standard_error, min_effect)).any())
