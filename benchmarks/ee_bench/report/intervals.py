"""95% intervals."""

import math

import numpy as np

from ee_gym.arrays import Floats, Ints

Z = 1.959963984540054


def half_width(variance: Floats | float, n: int) -> Floats:
    """Student's, for the mean of `n` values with this sample variance. NaN for a single value."""
    from scipy.special import stdtrit

    return stdtrit(n - 1, 0.975) * np.sqrt(variance / n)


def half_width_for_another(variance: Floats | float, n: int) -> Floats:
    """Student's prediction interval: about the mean of `n` values, for one more like them."""
    return half_width(variance * (n + 1), n)


def ends_for_another_rate(mean: Floats, variance: Floats, n: int) -> tuple[Floats, Floats]:
    """That interval for rates, which are skewed near 0 and 1: from the Beta distribution with its mean and spread."""
    from scipy.special import betaincinv

    spread = (half_width_for_another(variance, n) / Z) ** 2
    with np.errstate(divide="ignore", invalid="ignore"):
        strength = np.clip(mean * (1 - mean) / spread - 1, 1e-3, 1e12)
    low, high = (betaincinv(mean * strength, (1 - mean) * strength, tail) for tail in (0.025, 0.975))
    return np.where(spread == 0, mean, np.minimum(low, mean)), np.where(spread == 0, mean, np.maximum(high, mean))


def mean_and_half_width(values: Floats) -> tuple[float, float]:
    variance = values.var(ddof=1) if len(values) > 1 else np.nan
    return float(values.mean()), float(half_width(variance, len(values)))


def plus_minus(mean: float, half: float) -> str:
    """A mean with as many decimals as its interval justifies."""
    if math.isnan(mean):
        return "-"
    if not half > 0:
        return f"{mean:,.0f}" if abs(mean) >= 1000 else f"{mean:.4g}"
    return f"{mean:,.{decimals(half)}f} ± {half:,.{decimals(half)}f}"


def decimals(half: float, most: int = 4) -> int:
    """As many as an interval of this half-width justifies."""
    return min(max(0, -math.floor(math.log10(half / 2))), most)


def wilson(rate: Floats, n: Ints) -> tuple[Floats, Floats]:
    """The ends of Wilson's interval for a rate seen over `n` trials, which holds with few clicks too."""
    centre, spread = rate + Z**2 / (2 * n), Z * np.sqrt(rate * (1 - rate) / n + (Z / (2 * n)) ** 2)
    return np.maximum(centre - spread, 0) / (1 + Z**2 / n), np.minimum((centre + spread) / (1 + Z**2 / n), 1)
