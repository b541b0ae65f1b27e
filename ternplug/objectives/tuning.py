"""The constants of the losses and metrics that were chosen by measurement or judgement.

`ternplug.compute.kernels` compiles some of these in.
"""

import numpy as np

# --- The best constant ---

# The search takes gradients to have cancelled once `|Σ g| / Σ |g|` is below this share.
CONSTANT_SEARCH_TOLERANCE = 1e-3
# This limit bounds the time of a bisection that does not reach the tolerance.
CONSTANT_SEARCH_MAX_HALVINGS = 100

# --- Steps and hessians ---

# A Newton step on a logarithm can overshoot beyond recovery, so it is held to a factor of 20.
MAX_LOG_STEP = 3.0
# In a secant hessian, no error counts as less than this share of the typical one. Otherwise the few
# rows that are fitted exactly would hold their whole leaf in place.
SECANT_LEAST_ERROR_SHARE = 0.25
# A row counts as fitted exactly if its error is at most this share of the typical one.
SECANT_EXACT_FIT_SHARE = 0.01
# The squared log error continues a logarithm by its tangent below this ratio of a prediction to its
# target. A lower ratio follows the true loss further, but allows steeper gradients.
SQUARED_LOG_TANGENT_RATIO = np.exp(-4.0)

# --- The normal likelihood ---

# The spread overfits before the mean does, so its gain counts for only this share of the mean's.
NORMAL_SPREAD_WEIGHT = 0.3
# A predicted deviation counts as at most this many times smaller than the target's own, so that
# rows without noise do not drown all others.
NORMAL_MAX_SHARPNESS = 1e4
# The likelihood has no upper limit, so a model counts as perfect if its errors are this many times
# smaller than the target's deviation.
NORMAL_PERFECT_SHARPNESS = 10
# A comparison checks the central interval that should hold this share of the targets. A wider one
# would leave fewer rows outside it to measure by.
NORMAL_INTERVAL_COVERAGE = 0.9

# --- Ranking ---

# More pairs than this are refused, since they would take over 4 GiB.
MAX_PAIRS = 1 << 28

# --- Custom objectives ---

# A hook's loss is the integral of its gradient. Each point makes the Gauss-Legendre quadrature more
# exact, and costs one call of the hook.
HOOK_QUADRATURE_POINTS = 6
