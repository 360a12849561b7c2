"""Upper bounds on a mean, found by Newton's method: the KL bound and posterior quantiles."""

import math

from ee_gym.kernels.casts import float32, float64
from ee_gym.kernels.jit import kernel
from ee_gym.kernels.maths import ONE, TWO, Real, expm1, log1p, sqrt

_TINY = float32(1e-20)


@kernel
def kl_upper_bound(p: Real, budget: Real) -> Real:
    """The largest q with kl(p, q) <= budget, for Bernoulli means, in float32 and without branches.

    kl is convex and nearly straight in y = ln((1 - p) / (1 - q)), so three steps from a near start are enough.
    """
    p, rest, budget = max(p, _TINY), max(ONE - p, float32(1e-9)), max(budget, _TINY)
    y = (budget + sqrt(TWO * budget * p * rest)) / rest
    y = _kl_step(p, rest, budget, _kl_step(p, rest, budget, y))
    return p - rest * expm1(-_kl_step(p, rest, budget, y))


@kernel
def _kl_step(p: Real, rest: Real, budget: Real, y: Real) -> Real:
    gap = -rest * expm1(-y)  # q - p
    return y - (rest * y - p * log1p(gap / p) - budget) * (p + gap) / gap


@kernel
def normal_upper_quantile(tail: Real) -> Real:
    """The z that a standard normal exceeds with probability `tail`, which is at most 1/2."""
    z = math.sqrt(max(-2 * math.log(2 * tail), 0.0))
    for _ in range(5):
        above = math.erfc(z / math.sqrt(2)) / 2
        z += math.log(above / tail) * above * math.sqrt(2 * math.pi) * math.exp(z * z / 2)
    return z


@kernel
def beta_upper_quantile(a: Real, b: Real, tail: Real) -> Real:
    """The x that Beta(a, b) exceeds with probability `tail`, which is at most 1/2.

    The log of the tail is concave in y = logit(x), so Newton's method converges from any start.
    """
    a, b = float64(a), float64(b)
    log_norm = math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b)
    z = math.sqrt(-2 * math.log(tail))
    z -= (2.30753 + 0.27061 * z) / (1 + z * (0.99229 + 0.04481 * z))  # Abramowitz and Stegun, 26.2.22
    spread = math.sqrt(1 / a + 1 / b)
    y = math.log(a / b) + z * spread + (z * z + 2) / 6 * (1 / b - 1 / a)
    for _ in range(50):
        y = min(max(y, -700.0), 700.0)
        odds = math.exp(y)
        x, rest = odds / (1 + odds), 1 / (1 + odds)
        log_density = log_norm + a * y - (a + b) * math.log1p(odds)  # of y
        if x * (a + b + 2) > a + 1:
            ratio = _beta_fraction(b, a, rest) / b  # tail / density
            miss = log_density + math.log(ratio / tail)
        else:
            density = max(math.exp(log_density), 1e-300)
            above = 1 - density * _beta_fraction(a, b, x) / a
            ratio, miss = above / density, math.log(above / tail)
        step = miss * ratio
        bend = 1 + step * (a * rest - b * x + 1 / ratio) / 2  # Halley's correction
        y += step / bend if 0.5 < bend < 2 else step
        if abs(step) < 0.01 * min(spread, 1.0):
            break
    return 1 / (1 + math.exp(-y))


@kernel
def _beta_fraction(a: Real, b: Real, x: Real) -> Real:
    """The continued fraction of the incomplete beta function (DLMF 8.17.22), by the forward recurrence."""
    top, bottom, last_top, last_bottom = 1.0, 1 - (a + b) * x / (a + 1), 1.0, 1.0
    for m in range(1, 100_000):
        scale = x / ((a + 2 * m - 1) * (a + 2 * m) * (a + 2 * m + 1))
        even, odd = m * (b - m) * (a + 2 * m + 1) * scale, -(a + m) * (a + b + m) * (a + 2 * m - 1) * scale
        last_top, last_bottom = top + even * last_top, bottom + even * last_bottom
        top, bottom = last_top + odd * top, last_bottom + odd * bottom
        if abs(top * last_bottom - last_top * bottom) < 1e-8 * abs(top * last_bottom):
            break
        if abs(bottom) < 1e-100:
            top, bottom, last_top, last_bottom = top * 1e100, bottom * 1e100, last_top * 1e100, last_bottom * 1e100
    return top / bottom
