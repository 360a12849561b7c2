"""Upper bounds on a mean: the KL bound and posterior quantiles."""

import math

from ee_gym.compiler.hints import unrolled
from ee_gym.kernels.casts import float32, float64
from ee_gym.kernels.jit import kernel
from ee_gym.kernels.maths import HALF, NAN, ONE, TWO, ZERO, Real, exp, expm1, fma, log, log1p, sqrt

_TINY = float32(1e-20)
_CERTAIN = float32(18)  # from this y on, q is 1 in float32


@kernel
def kl_upper_bound(p: Real, budget: Real) -> Real:
    """The largest q with kl(p, q) <= budget, for Bernoulli means, in float32 and without branches.

    kl is convex and nearly straight in y = ln((1 - p) / (1 - q)), so from within 5% one of Halley's steps is enough.
    """
    p, rest, budget = max(p, _TINY), max(ONE - p, float32(1e-9)), min(max(budget, _TINY), _CERTAIN)
    y = _near_kl_bound(p, rest, budget)
    gap = -rest * expm1(-y)  # q - p
    inverse, left = ONE / gap, rest - gap
    miss = (budget + p * log1p(gap / p) - rest * y) * inverse
    step = min(miss * (p + gap) / max(fma(miss * HALF, p * inverse * left, ONE), HALF), ONE)
    return p + fma(left * step, fma(fma(step, 1 / 6, -HALF), step, ONE), gap)


@kernel
def _near_kl_bound(p: Real, rest: Real, budget: Real) -> Real:
    """Its y. The form is that of the series for a small budget, with constants fitted to the whole range."""
    normal = sqrt(TWO * p * rest) * sqrt(budget)
    damping = fma(fma(fma(0.05, p, 0.46), p, 0.41), budget, float32(0.99) * normal)
    return min(fma(normal, normal / damping, budget) / rest, _CERTAIN)


@kernel
def normal_upper_quantile(tail: Real) -> Real:
    """The z that a standard normal exceeds with probability `tail`, from 1e-21 to 1/2.

    It is a least-squares rational fit. With no loop in it, it is computed once for all the arms that share a tail.
    """
    w = math.sqrt(-2 * math.log(tail))
    top = 22.5728183844 + w * (1.2283589349 + w * 0.00997646466383)
    top = 3.9523881224 + w * (51.386111355 + w * (84.8082438885 + w * top))
    bottom = 6.54040147991 + w * (0.244184747128 + w * 0.00132089919536)
    return w - top / (1 + w * (20.7336450674 + w * (59.9660829889 + w * (40.5857980303 + w * bottom))))


@kernel
def attempt_beta_quantile(a: Real, b: Real, tail: Real, terms: int = 6) -> Real:
    """`beta_upper_quantile` in float32 and without branches, or NaN where that leaves it in doubt.

    It does so for a shape below 1, and the nearer the middle, the more often. The tail is the density over a continued
    fraction, so the quantile is nearly a KL bound, with the same y. One of Halley's steps from there goes one term into
    the fraction, and a second goes `terms`, which must be a literal.
    """
    n, log_tail = a + b, log(tail)
    p, rest, height = a / n, b / n, _log_peak(a, b) - log_tail
    y = _near_kl_bound(p, rest, -log_tail / n)
    y = _near_kl_bound(p, rest, max(height - log(ONE + b * y / (ONE + y)), float32(0.1)) / n)
    gap = -rest * expm1(-y)
    step, _ = _toward_quantile(a, b, height, y, gap, _upper_fraction(a, b, p + gap, rest - gap, n * gap, 1)[0])
    y += (p + gap) * step * fma(HALF * step, rest - gap, ONE)
    gap = -rest * expm1(-y)
    x, left = p + gap, rest - gap
    fraction, doubt = _upper_fraction(a, b, x, left, n * gap, terms)
    step, miss = _toward_quantile(a, b, height, y, gap, fraction)
    growth = step * fma(fma(fma(step, 1 / 24, 1 / 6), step, HALF), step, ONE)  # of the odds
    sure = (abs(miss) < float32(0.2)) & (doubt < float32(2e-4)) & (min(a, b) >= ONE)
    return fma(x * left, growth / fma(x, growth, ONE), x) if sure else NAN


@kernel
def _toward_quantile(a: Real, b: Real, height: Real, y: Real, gap: Real, fraction: Real) -> tuple[Real, Real]:
    """Halley's step in the logit, and by how much the log of the tail is off."""
    miss = height + a * log1p(gap * (ONE + b / a)) - b * y - log(fraction)
    return miss / fma(miss * HALF, fraction - (a + b) * gap, fraction), miss


@kernel
def beta_tail_bound(a: Real, b: Real, x: Real, left: Real) -> Real:
    """At least the chance that Beta(a, b) exceeds x, and far out little more. `left` is 1 - x.

    The density of the logit is log-concave, so its tail is at most the density over the slope of its log.
    """
    n = a + b
    rise, fall, slope = a * log(x * n / a), b * log(left * n / b), b * x * float32(1 - 1e-6) - a * left
    margin = fma(n + abs(rise) + abs(fall), 1e-6, float32(0.01 if min(a, b) >= ONE else 0.3))
    return min(exp(_log_peak(a, b) + rise + fall + margin) / slope, ONE) if slope > ZERO else ONE


@kernel
def _log_peak(a: Real, b: Real) -> Real:
    """The log of the highest density of the logit of Beta(a, b). For a shape below 1, it is at most 0.3 too low."""
    return HALF * log(a * (b / (a + b)) * float32(0.5 / math.pi)) + _stirling(a + b) - _stirling(a) - _stirling(b)


@kernel
def _stirling(x: Real) -> Real:
    """lgamma(x) less Stirling's formula: its continued fraction (DLMF 5.10), ended so as to be exact at 1."""
    inner = x + float32(0.33297)
    return fma(x, inner, 0.2524) / fma(fma(x, inner, 0.2524), float32(12) * x, float32(0.4) * inner)


@kernel
def _upper_fraction(a: Real, b: Real, x: Real, left: Real, excess: Real, terms: int) -> tuple[Real, Real]:
    """The density of the logit over the tail, and the share of that which the last term changed.

    This is the fraction of DiDonato and Morris (1992), in which nothing cancels. `excess` is (a + b) x - a.
    """
    inverse = ONE / (b + ONE)
    top, bottom, last_top, last_bottom = (excess + ONE) * b * inverse, ONE, ONE, float32(0)
    for term in range(1, terms + 1):
        k = float32(term)
        shared = k * (a - k) * left * inverse
        numerator = (b + k - ONE) * inverse * (a + b + k - ONE) * left * shared
        inverse = ONE / (b + TWO * k + ONE)
        denominator = fma((b + k) * inverse, fma(k, ONE + x, excess + ONE), k + shared)
        top, last_top = fma(denominator, top, numerator * last_top), top
        bottom, last_bottom = fma(denominator, bottom, numerator * last_bottom), bottom
        unrolled()
    fraction = top / bottom
    return fraction, abs(last_top / (last_bottom * fraction) - ONE)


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
