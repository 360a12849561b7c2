"""95% intervals for a weighted mean of skewed rewards.

The normal interval fails when clicks are rare or weights are heavy: a log that missed a heavy click has both a low
estimate and a low variance. So, as in Wilson's interval, a value is tested with the variance that it would have if it
were true. With equal weights and rare clicks, the limits are close to the exact ones for a count.
"""

import math
from typing import NamedTuple

import numpy as np

from ee_bench.report.intervals import Z
from ee_gym.arrays import Floats

_ALLOWANCE = 1.1  # rows are not quite independent: folds train each other's models, and a logger learns
_HEAVY = 0.75  # unseen clicks are given at least the weight that this share of the policy's choices lie below
_EASING = 2 / 3  # of a slope that narrows the interval; in full, it is too bold for fewer than five clicks


class Margins(NamedTuple):
    """How far an interval reaches from its estimate."""

    below: float
    above: float
    variance: float  # of the estimate: the larger of the two sides'


def margins(
    terms: Floats,
    weights: Floats,
    residuals: Floats,
    extremes: tuple[float, float],
    missing_squares: float = 0.0,
    inflation: float = 1.0,
) -> Margins:
    """For the mean of `terms`, each of which is a prediction plus weight x residual.

    `extremes` are the lowest and highest rewards, `missing_squares` adds to the sum of squared weights, and `inflation`
    multiplies the variance.
    """
    n, value = len(terms), float(np.clip(terms.mean(), *extremes))
    deviations = terms - terms.mean()
    squares = float(deviations @ deviations)
    seen_variance = _ALLOWANCE * squares / (n * (n - 1))
    seen_slope = float(deviations**2 @ deviations) / (n * squares) if squares else 0.0

    # The same two, had the residuals fallen on the rows whatever their weights.
    mass = (float(weights @ weights) + missing_squares) / n**2  # 1 / the effective sample size
    total = float(weights.sum()) or 1.0
    second, third = (float(weights @ residuals**power) / total for power in (2, 3))
    pooled_variance = mass * second + float(np.var(terms - weights * residuals)) / n
    rare = np.array(extremes) - value  # one more row at each extreme gives a skew to a log with no click
    skew = (third + mass * (rare**3).sum()) / (second + mass * (rare**2).sum()) if mass else 0.0
    heavy = np.quantile(weights, _HEAVY, weights=weights, method="inverted_cdf") / n if weights.any() else 0.0
    pooled_slope = float(max(mass, heavy) * skew)

    def variance(side: int) -> float:
        return inflation * (max(seen_variance, pooled_variance) if side * skew >= 0 else seen_variance)

    below, above = (_reach(variance(side), max(side * seen_slope, side * pooled_slope)) for side in (-1, 1))
    return Margins(below, above, max(variance(-1), variance(1)))


def _reach(variance: float, slope: float) -> float:
    """The distance d at which d^2 = z^2 (variance + slope d)."""
    half = Z**2 * slope * (1 if slope > 0 else _EASING) / 2
    return half + math.sqrt(half**2 + Z**2 * variance)


def paired(one: Margins, other: Margins, covariance: float) -> tuple[float, float]:
    """How far the interval of `one` minus `other` reaches below and above, by Newcombe's square-and-add rule."""
    scale = math.sqrt(one.variance * other.variance)
    correlation = min(_ALLOWANCE * covariance / scale, 1.0) if scale else 0.0

    def combined(a: float, b: float) -> float:
        return math.sqrt(max(a**2 + b**2 - 2 * correlation * a * b, 0.0))

    return combined(one.below, other.above), combined(one.above, other.below)
