"""Tuned preprocessing thresholds. `scripts/ablation.py` measures their effect.

Limits on time or memory are defined beside the code that they limit.
"""

# Numbers
MARGIN = 0.5  # the clipping margin, as a fraction of an input's central range
TAIL = 3  # the same on the long side of a skewed input
FREE_MARGIN = 3  # the same past all of its values, if the targets are nearly linear
MAX_UNEXPLAINED_IF_LINEAR = 0.25  # the fraction of the targets' variance
MIN_SKEWNESS = 0.6
MIN_GAIN_WITHOUT_LOG = 8  # in noise variances, to keep a skewed input untransformed

# Categories
MAX_INDICATORS = 20  # a column with more categories is looked up in a table
# ... unless it explains this fraction of what the other columns leave, and its categories are few
MIN_EXPLAINED_FOR_INDICATORS, MAX_EXTRA_INDICATORS = 0.1, 100  # the count is over all columns
MIN_PRIOR_ROWS, MAX_PRIOR_ROWS = 0.01, 30  # bounds of the shrinkage strength
EFFECT_FOLDS = 5  # in training, a row's effect comes from the other folds
EFFECT_ROUNDS = 3  # backfitting iterations

# Whole numbers that act as codes
MIN_CODES = 21  # a layer's curves can follow fewer
JUMP_STANDARD_ERRORS = 4
# Codes usually occur about equally often, so a column with uneven counts needs larger jumps.
EVEN_COUNTS, JUMP_IF_EVEN, JUMP_IF_UNEVEN = 0.7, 0.1, 0.4

# Targets that vary in proportion
MIN_VALUES_TO_LOG, MAX_FRACTION_AT_MINIMUM = 15, 1 / 3
MIN_VARIATION = 0.15  # coefficient of variation; below it, a logarithm is nearly linear
MAX_LOG_ERROR_RATIO = 0.9  # of a stronger transform's residuals to a weaker one's
TIE_ERROR_RATIO = 1.02  # errors in raw units that are this close count as equal
HEADROOM = 1.5  # a logged target's ceiling, as a multiple of its highest value
