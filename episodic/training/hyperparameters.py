"""The tuned constants of the default trainers. `scripts/ablation.py` measures their effect.

Limits that only bound time or memory are defined in the modules that they limit.
"""

from typing import NamedTuple


class Prior(NamedTuple):
    """The Gaussian prior of a family of Gauss-Newton weights."""

    variance: float  # initial value
    pseudo_count: float  # pseudo-count that shrinks a column's variance towards the family's


class PowerLaw(NamedTuple):
    """A hyperparameter of Adam: base × size^with_size × noise^with_noise."""

    base: float  # at 1,000 rows, with a tenth of the variance unexplained
    with_size: float = 0.0
    with_noise: float = 0.0
    for_classes: float = 1.0  # a further factor for classification


# Layers after the first
MIN_LAYER_GAIN = 0.01  # the relative fall in validation loss that justifies an automatic layer
MIN_LAYER_DEVIANCE = 6  # that fall times the validation row count; less may be chance
PLATEAU_WIDTH, PLATEAU_STEPS = 0.5, 0.3  # factors for a layer whose predecessor gained less
SHARE_FACTORS = (1, 0.4, 0.1)  # candidate multiples of `share` in merge_into_layer
MIN_HIDDEN_SPREAD = 0.5  # floor on a hidden input's scale, as a fraction of their mean scale
TEMPERATURES = (1, 1.2, 1.5, 2)  # candidate divisors of the logits
MIN_DEVIANCE_GAIN = 2  # on the validation rows, to prefer any candidate to the first

# Gauss-Newton
HIDDEN_PRIOR = Prior(variance=2, pseudo_count=14)  # the variance is divided among the inputs
OUTPUT_PRIOR = Prior(variance=0.3, pseudo_count=1)
DIRECT_PRIOR = Prior(variance=0.4, pseudo_count=2)  # the variance is divided among the columns
# Logits have a wider range than standardised regression targets.
CLASS_OUTPUT_PRIOR = Prior(variance=2, pseudo_count=1)
CLASS_DIRECT_PRIOR = Prior(variance=2.4, pseudo_count=2)
RETENTION, SHRINKAGE = 0.6, 0.6  # see merge_into_layer
START_NOISE = 0.5  # initial noise variance, as a fraction of the initial MSE
START_DAMPING = 0.03  # per row
MIN_GAIN = 0.6  # convergence threshold on a step's loss reduction, in noise variances

# Adam. Larger tables with less noise get more capacity, more steps and less regularisation.
NEURONS = PowerLaw(32, with_size=0.3, with_noise=-0.15)
CURVES = PowerLaw(16, with_size=0.2, for_classes=1.5)
STEPS = PowerLaw(460, with_size=0.55, with_noise=-0.3, for_classes=1.12)
BATCH = PowerLaw(250, with_size=0.5)
RATE = PowerLaw(0.02, with_noise=-0.2)
JITTER = PowerLaw(
    0.1, with_size=-0.35, with_noise=0.4, for_classes=2.4
)  # noise added to the inputs
L1_SHRINKAGE = PowerLaw(0.06, with_size=-0.5, with_noise=0.5, for_classes=0.4)
BINS = PowerLaw(75, with_size=0.5)  # per curve
RETENTION_ODDS = PowerLaw(1.2, with_size=0.9, with_noise=-0.6, for_classes=0.25)
SHRINKAGE_ODDS = PowerLaw(2, with_size=0.6, with_noise=-0.25, for_classes=0.65)
CLASS_NOISE = 0.06  # added to the unexplained fraction, since a label carries little information
ERROR_CLIP = 0.9  # Huber threshold, in standard deviations of the residuals
LABEL_SMOOTHING_ROWS = 2  # label smoothing, as a number of additional rows with uniform labels
MIN_NEURON_EFFECT = 0.02  # pruning threshold, as a fraction of the layer's largest effect
MAX_CLASS_STEP_FACTOR = 2.5  # classification steps also scale with rows ÷ 1,000, from 1 to this

# Adam's curves
CURVES_PER_INPUT = 2
# With less of the variance unexplained, and at most this many rows, a layer is also tried without.
SMOOTH_UNEXPLAINED, MAX_SMOOTH_ROWS = 0.005, 5000
SMOOTHING_BANDWIDTH = 0.06  # length scale of the smoothing kernel, as a fraction of the bins
SMOOTHING_GAIN, LOCAL_GAIN = 1.9, 0.07  # weights of that kernel and of the identity
INITIAL_LINEAR_SCALE, INITIAL_QUADRATIC_SCALE = (
    2.2,
    0.6,
)  # amplitudes of the initial linear and cosine shapes

# Small tables without noise
EXACT_START_NOISE = 0.003  # multiplies Gauss-Newton's initial noise variance
EXACT_WARM_UP = 30  # Gauss-Newton steps before the noise and the prior are re-estimated
INTERPOLATION_MARGIN = 10  # maximum leave-one-out loss of an interpolant ÷ Gauss-Newton's loss
# While more of the variance than this is unexplained, Adam's laws get EXACT_SIZE and EXACT_NOISE.
EXACT_UNEXPLAINED, EXACT_CLASS_UNEXPLAINED = 0.05, 0.01
EXACT_SIZE, EXACT_NOISE = 2, 0.03

# Under monotonic constraints a layer cannot subtract from what it retains, so it retains less.
RETENTION_IF_MONOTONIC = 0.5
