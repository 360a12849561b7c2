"""The prior under which some items' rewards are likeliest, found by Fisher scoring.

A few items are often likeliest under a prior with no spread at all, which would end exploration. So the likelihood is
multiplied by a power of the prior's variance, which many items outweigh. An item's `trust` is the share of its
posterior mean that comes from its own rewards.
"""

import math

from ee_gym.arrays import Floats
from ee_gym.kernels.jit import kernel
from ee_gym.kernels.maths import Real

WIDENING = 1.0  # that power
LARGEST_SHAPE = 100.0  # of a Beta prior's smaller shape: one item unlike a thousand others must still be found
STEPS = 12  # the most in one fit; the next goes on from where it stops
CLOSE = 0.1  # a step this short, in a logarithm, is the last


@kernel
def fit_beta(pulls: Floats, averages: Floats, a: Real, b: Real, smallest: Real) -> tuple[Real, Real]:
    """The shapes of a Beta prior, each at least `smallest`, starting from `a` and `b`. Its mean has a uniform prior."""
    for _ in range(STEPS):
        strength, mean = a + b, a / (a + b)
        by_a = by_b = trust = trust_squared = 0.0
        for item in range(len(pulls)):
            n, wins = pulls[item], pulls[item] * averages[item]
            whole, own = digamma(strength + n), n / (n + strength)
            by_a, by_b = by_a + digamma(a + wins) - whole, by_b + digamma(b + n - wins) - whole
            trust, trust_squared = trust + own, trust_squared + own * own
        whole = digamma(strength)
        by_a = a * (by_a - len(pulls) * (digamma(a) - whole))  # the log-likelihood's slope along log(a)
        by_b = b * (by_b - len(pulls) * (digamma(b) - whole))
        by_odds = (1 - mean) * (by_a + 1) - mean * (by_b + 1)
        shift = bounded(by_odds / (mean * (1 - mean) * ((strength + 1) * trust + 2)))
        growth = bounded((by_a + by_b - WIDENING) / (0.75 * trust_squared + WIDENING))
        odds, before = a / b * math.exp(shift), min(a, b)
        shape = min(max(before * math.exp(growth), smallest), LARGEST_SHAPE)
        a, b = shape * max(odds, 1.0), shape * max(1 / odds, 1.0)
        if abs(shift) < CLOSE and abs(shape / before - 1) < CLOSE:
            break
    return a, b


@kernel
def fit_normal(pulls: Floats, averages: Floats, noise: Real, variance: Real, widest: Real) -> tuple[Real, Real]:
    """The mean of a Normal prior and its variance, at most `widest`, by the restricted likelihood.

    `noise` is the variance of one reward. It starts from `variance`, or from the widest if that is 0.
    """
    mean, variance = 0.0, min(variance, widest) if variance > 0 else widest
    for _ in range(STEPS):
        trust = trust_squared = total = squares = 0.0
        for item in range(len(pulls)):
            own = variance / (variance + noise / pulls[item])
            trust, trust_squared = trust + own, trust_squared + own * own
            total += own * (averages[item] - averages[0])
        mean = averages[0] + total / trust
        for item in range(len(pulls)):
            squares += (variance / (variance + noise / pulls[item]) * (averages[item] - mean)) ** 2
        slope = (squares / variance - trust + trust_squared / trust) / 2 + WIDENING  # along log(variance)
        before, variance = variance, min(variance * math.exp(bounded(slope / (trust_squared / 2 + WIDENING))), widest)
        if abs(variance / before - 1) < CLOSE:
            break
    return mean, variance


@kernel
def bounded(step: Real) -> Real:
    return min(max(step, -1.0), 1.0)


@kernel
def digamma(x: Real) -> Real:
    """To within 2e-5, by two steps of the recurrence and then the asymptotic series."""
    r = 1 / (x + 2)
    return -math.log(r) - r * (1 / 2 + r * (1 / 12 - r * r * (1 / 120 - r * r / 252))) - (2 * x + 1) / (x * (x + 1))
