"""float32 functions without branches or library calls, so that loops over them fill vector registers.

Each uses only correctly rounded operations, and so gives the same bits in a vector lane as alone.
The polynomials are least-squares fits at Chebyshev points.
"""

import numpy as np

from ee_gym.compiler.guards import stands_in_for
from ee_gym.compiler.instructions import bits_of, fma, fma64, from_bits, sqrt
from ee_gym.kernels.casts import float32, int32
from ee_gym.kernels.jit import kernel

__all__ = [
    "HALF", "INF", "NAN", "ONE", "TWO", "ZERO", "Int", "Real", "bits_of", "exp", "expm1", "fma", "fma64", "from_bits",
    "inverse_sqrt_of_count", "log", "log1p", "sin_cos", "sqrt",
]  # fmt: skip

# A number of any width, which numba works out.
Real = float
Int = int

ZERO, HALF, ONE, TWO = float32(0), float32(0.5), float32(1), float32(2)
INF, NAN = float32(np.inf), float32(np.nan)
_LN2 = float32(np.log(2))
_LN2_HIGH, _LN2_LOW = float32(0.693359375), float32(np.log(2) - 0.693359375)
_ROUNDER = float32(3 << 22)  # adding it leaves no room for a fraction
_SQRT_HALF_BITS = int(bits_of(np.sqrt(0.5)))
_INVERSE_ROOTS = ONE / np.sqrt(np.maximum(np.arange(2048), 1).astype(np.float32))


@kernel
def inverse_sqrt_of_count(n: Real) -> Real:
    """1 / sqrt(n) for a whole number. Small ones come from a table, as the divider is what limits an update."""
    return _INVERSE_ROOTS[np.uint64(np.int64(n))] if n < len(_INVERSE_ROOTS) else ONE / sqrt(n)


@kernel
def log(x: Real) -> Real:
    """The natural logarithm of a positive, finite number. In a user's rule, of any number."""
    bits = bits_of(x)
    exponent = int32(bits - _SQRT_HALF_BITS) >> 23
    f = from_bits(bits - (exponent << 23)) - ONE  # x = 2^exponent (1 + f), with 1 + f in [sqrt(1/2), sqrt(2))
    p = fma(fma(fma(fma(-0.0766069608, f, 0.127861604), f, -0.131615722), f, 0.141978977), f, -0.166227578)
    p = fma(fma(fma(fma(p, f, 0.200014116), f, -0.250008461), f, 0.33333329), f, -HALF)
    return fma(int32(exponent), _LN2, fma(p * f, f, f))


@stands_in_for(log)
@kernel
def _log_of_anything(x: Real) -> Real:
    x = float32(x)
    beyond = -INF if x == ZERO else x if x == INF else NAN
    return log(x) if (x > ZERO) & (x < INF) else beyond


@kernel
def log1p(x: Real) -> Real:
    """log(1 + x), for x above -1, accurate for small x too."""
    total = ONE + x
    return log(total) + (x - (total - ONE)) / total


@kernel
def _exp_parts(x: Real) -> tuple[Real, Real]:
    """(s, m) with exp(x) = s (1 + m), where s is a power of two."""
    x = min(max(float32(x), float32(-87)), float32(88))
    n = fma(x, ONE / _LN2, _ROUNDER) - _ROUNDER
    r = fma(n, -_LN2_LOW, fma(n, -_LN2_HIGH, x))
    p = fma(fma(fma(fma(fma(1 / 5040, r, 1 / 720), r, 1 / 120), r, 1 / 24), r, 1 / 6), r, HALF)
    return from_bits((int32(n) + 127) << 23), fma(p * r, r, r)


@kernel
def exp(x: Real) -> Real:
    """The exponential, with x held within [-87, 88] so that it neither overflows nor reaches zero."""
    scale, rest = _exp_parts(x)
    return fma(scale, rest, scale)


@kernel
def expm1(x: Real) -> Real:
    """exp(x) - 1, accurate for small x too."""
    scale, rest = _exp_parts(x)
    return fma(scale, rest, scale - ONE)


@kernel
def sin_cos(x: Real) -> tuple[Real, Real]:
    """Sine and cosine, for x in [-pi/2, pi/2]."""
    y = x * x
    sine = fma(fma(fma(fma(2.60845765e-06, y, -0.000198108731), y, 0.00833308441), y, -0.166666603) * y, x, x)
    return sine, fma(
        fma(fma(fma(fma(-2.60735096e-07, y, 2.47616573e-05), y, -0.00138883984), y, 0.0416666403), y, -0.499999995),
        y,
        ONE,
    )
