"""The distributions that a score may be drawn from, as `Ranks` integrates them.

Each has two parameters, p and q, and lies on a whole line, where its log density is c0 + c1 u + c2 v. The
`coefficients` depend on the arm and the `statistics` on the point, so arms share the costly part.
"""

import math

from ee_gym.compiler.structs import Compilable
from ee_gym.kernels.jit import kernel
from ee_gym.kernels.maths import Real

DROP = 23.0  # a distribution ends where its log density is so far below the peak
SPAN = 11.0  # a panel covers at most so many standard deviations
SKEWED_SPAN = 6.0  # and at most this length of a density that falls as exp(-exp(y))


class Family(Compilable):
    compiled_methods = ("outline", "longest", "statistics", "coefficients")

    def outline(self, p: Real, q: Real) -> tuple[Real, Real, Real]:
        """Its lower end, its upper end, and a `constant` to be passed back to `coefficients`."""
        raise NotImplementedError

    def longest(self, p: Real, q: Real, top: Real) -> Real:
        """The longest panel from `top` down over which a polynomial can follow the density."""
        raise NotImplementedError

    def statistics(self, top: Real, offset: Real) -> tuple[Real, Real]:
        """u and v at top + offset."""
        raise NotImplementedError

    def coefficients(self, p: Real, q: Real, constant: Real, top: Real) -> tuple[Real, Real, Real]:
        raise NotImplementedError


class Normal(Family):
    """With mean p and standard deviation q. One of no spread is given a little, so that equal means tie."""

    def outline(self, p: Real, q: Real) -> tuple[Real, Real, Real]:
        sd = self._sd(p, q)
        return p - math.sqrt(2 * DROP) * sd, p + math.sqrt(2 * DROP) * sd, -math.log(sd * math.sqrt(2 * math.pi))

    def longest(self, p: Real, q: Real, top: Real) -> Real:
        return SPAN * self._sd(p, q)

    def statistics(self, top: Real, offset: Real) -> tuple[Real, Real]:
        return offset, offset * offset

    def coefficients(self, p: Real, q: Real, constant: Real, top: Real) -> tuple[Real, Real, Real]:
        bend = -0.5 / self._sd(p, q) ** 2
        return constant + bend * (top - p) ** 2, 2 * bend * (top - p), bend

    def _sd(self, p: Real, q: Real) -> Real:
        return max(q, 1e-9 * abs(p), 1e-30)


class Gumbel(Family):
    """The logit p plus standard Gumbel noise."""

    def outline(self, p: Real, q: Real) -> tuple[Real, Real, Real]:
        return p - math.log(2 * DROP), p + DROP, 0.0

    def longest(self, p: Real, q: Real, top: Real) -> Real:
        return SKEWED_SPAN

    def statistics(self, top: Real, offset: Real) -> tuple[Real, Real]:
        return offset, math.exp(-offset)

    def coefficients(self, p: Real, q: Real, constant: Real, top: Real) -> tuple[Real, Real, Real]:
        return p - top, -1.0, -math.exp(p - top)


class Beta(Family):
    """The logit of a draw from Beta(p, q), which has no pole even where a shape is below 1."""

    def outline(self, p: Real, q: Real) -> tuple[Real, Real, Real]:
        n = p + q
        log_p, log_q = -math.log1p(q / p), -math.log1p(p / q)  # of p / n and q / n
        peak = math.log(p * q / (2 * math.pi * n)) / 2 + _stirling(n) - _stirling(p) - _stirling(q)
        mode = log_p - log_q
        return mode - _reach(q, p), mode + _reach(p, q), peak - p * log_p - q * log_q

    def longest(self, p: Real, q: Real, top: Real) -> Real:
        variance = (1 + 0.5 / p) / p + (1 + 0.5 / q) / q  # roughly
        far_out = (abs(top) - math.log1p(p + q)) / 2 if abs(top) > 2 * SKEWED_SPAN else 0.0  # where the log is straight
        return min(SPAN * math.sqrt(variance), max(SKEWED_SPAN, far_out))

    def statistics(self, top: Real, offset: Real) -> tuple[Real, Real]:
        y = top + offset
        shared = math.log1p(math.exp(-abs(y)))
        return min(y, 0.0) - shared, min(-y, 0.0) - shared

    def coefficients(self, p: Real, q: Real, constant: Real, top: Real) -> tuple[Real, Real, Real]:
        return constant, p, q


@kernel
def _stirling(x: Real) -> Real:
    """lgamma(x) less Stirling's formula. A difference of lgammas would lose digits at a billion pulls."""
    if x < 8:
        return math.lgamma(x) - (x - 0.5) * math.log(x) + x - math.log(2 * math.pi) / 2
    r = 1 / (x * x)
    return (1 / 12 - r * (1 / 360 - r / 1260)) / x


@kernel
def _reach(a: Real, b: Real) -> Real:
    """How far above its mode the logit of Beta(a, b) has fallen by DROP, or a little further.

    The fall is convex, so each of Newton's steps lands beyond the answer.
    """
    n = a + b
    reach = math.sqrt(2 * DROP * n / (a * b))
    for _ in range(50):
        kept = (a + b * math.exp(-reach)) / n
        fall = b * reach + n * math.log(kept)
        if DROP <= fall < 1.25 * DROP:
            break
        reach -= (fall - 1.1 * DROP) / (a / kept - a)
    return reach
