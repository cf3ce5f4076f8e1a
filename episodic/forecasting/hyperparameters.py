"""Tuned constants of the forecast estimator. Times are in years."""

MIN_ADDITIVE_GAIN = 1.1  # the plain errors must be this much smaller to speak against the logarithm
# Of the Gaussian kernel that separates the trend from the seasons, in each round of backfitting.
TREND_BANDWIDTHS = (2, 1, 0.5, 0.4)
# These thresholds are in robust standard deviations.
OUTLIER_THRESHOLD = 5  # of a value from the median of the neighbouring periods
SEASON_OUTLIER_THRESHOLD = 4  # the same for its slot in the neighbouring cycles
SHOCK_THRESHOLD, SHOCK_END_THRESHOLD = 4, 1  # of a persistent change in level
EXTREME_SHOCK_THRESHOLD = 10  # of a change that prediction intervals do not expect again
HOLIDAY_THRESHOLD = 4  # of a date's effect over all years, in median absolute deviations
SEASON_HALF_LIVES: tuple[float, ...] = (1, 2, 4, 16)  # in cycles
WEEKLY_HALF_LIVES: tuple[float, ...] = (0.5, 1, 3, 10, 50)  # the same for a week or a day
# The trend models' variance ratios, each with its log prior. `state_space.py` defines them.
LEVEL_PRIOR = {0.005: 1.0, 0.1: 1.5, 2.0: 0.5, 60.0: 0.5}
TRANSIENT_PRIOR = {0.0: 0.5, 1.0: 0.0}
SLOPE_PRIOR = {0.0: 1.0, 3.0: 0.3}
DRIFT_PRIOR = {0.02: -1.0, 0.4: 0.5, 8.0: -0.5, 200.0: -1.0}
TRANSIENT_PERSISTENCE, SLOPE_PERSISTENCE = 0.4, 0.6  # autocorrelations after a year
SLOPE_DAMPING, DRIFT_DAMPING = 0.3, 0.94  # the shares that are left after each forecast year
STEADY_DRIFT_DAMPING = 0.99  # the same in the models with the largest drift ratio
LIKELIHOOD_HALF_LIFE = 10
LIKELIHOOD_POWER = 0.5  # below 1, because every model is misspecified
FREQUENCY_POWER = 0.2  # the evidence is divided by the periods in a year to this power
FORM_POWER = 0.3  # a further power, on the evidence for linear against exponential growth
LINEAR_LOG_ODDS = 1.5  # the prior for linear against exponential growth
INTERMITTENT_PENALTY = 1.5  # on the log prior, per unit of a model's log signal-to-noise ratio
