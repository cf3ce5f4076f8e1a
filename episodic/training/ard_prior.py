"""Automatic relevance determination: weight decay by MacKay's evidence approximation.

A family of weights has one group per table column. A group's prior variance is re-estimated from
its well-determined weights and shrunk towards the family's, so an irrelevant column's weights decay
to zero.
"""

from typing import NamedTuple

import numpy as np

from episodic.arrays import Floats, Ints
from episodic.training.hyperparameters import Prior

DEFAULT_PRIOR_VARIANCE = 100.0  # the variance of a weight that is in no family


class WeightFamily(NamedTuple):
    positions: Ints  # indices into the weight vector
    groups: Ints | int  # of each column of `positions`
    prior: Prior
    shared_by: int = 1  # the number of units that divide the prior's variance

    @property
    def variance(self) -> float:
        return self.prior.variance / self.shared_by


class ArdPrior:
    def __init__(self, size: int, families: list[WeightFamily]) -> None:
        self.variances = np.full(size, DEFAULT_PRIOR_VARIANCE)
        self.members = []
        for family in families:
            groups = np.broadcast_to(family.groups, family.positions.shape).ravel()
            self.members.append((family, family.positions.ravel(), groups))
            self.variances[family.positions] = family.variance

    def update_variances(self, weights: Floats, determined: Floats) -> None:
        """Re-estimate `variances`. `determined` is each weight's effective parameter count."""
        for family, indices, groups in self.members:
            shrinkage = family.prior.pseudo_count
            squares = np.bincount(groups, weights[indices] ** 2)
            counts = np.bincount(groups, determined[indices])
            family_variance = (squares.sum() + family.variance) / (counts.sum() + 1)
            estimates = (squares + shrinkage * family_variance) / (counts + shrinkage)
            self.variances[indices] = estimates[groups]
