"""A covariance matrix kept as U D U', with D diagonal and U unit upper triangular.

The factors are packed row by row, with D in place of U's diagonal, so a feature that is zero leaves its row unread.
No sum is reordered, so results are the same whatever the width of the vectors.
"""

from ee_gym.arrays import Floats, Ints
from ee_gym.kernels.casts import uint64
from ee_gym.kernels.jit import kernel
from ee_gym.kernels.maths import Int, Real, fma64


@kernel
def diagonal(i: Int, size: Int) -> Int:
    """Where entry (i, i) of a packed upper triangle is. The rest of its row follows it."""
    return i * (2 * size - i + 1) >> 1


@kernel
def add_scaled(target: Floats, to: Int, factor: Real, source: Floats, start: Int, count: Int) -> None:
    """target[to : to + count] += factor * source[start : start + count]"""
    for k in range(uint64(count)):
        target[uint64(to) + k] = fma64(factor, source[uint64(start) + k], target[uint64(to) + k])


@kernel
def dot(one: Floats, first: Int, other: Floats, start: Int, count: Int) -> Real:
    """one[first : first + count] . other[start : start + count]"""
    total = 0.0
    for k in range(uint64(count)):
        total = fma64(one[uint64(first) + k], other[uint64(start) + k], total)
    return total


@kernel
def variance_of(factors: Floats, places: Ints, x: Floats, projected: Floats) -> Real:
    """x' U D U' x, where `x` is zero except at `places`. It leaves U' x in `projected`."""
    size = len(x)
    for j in range(size):
        projected[j] = x[j]
    for i in places:
        add_scaled(projected, i + 1, x[uint64(i)], factors, diagonal(i, size) + 1, size - i - 1)
    variance = 0.0
    for j in range(size):
        variance = fma64(factors[uint64(diagonal(j, size))] * projected[j], projected[j], variance)
    return variance


@kernel
def observe(factors: Floats, projected: Floats, noise: Real, gain: Floats) -> None:
    """Condition on one observation along x, by Bierman's update (1977), given U' x and the noise's variance.

    It leaves in `gain` what each weight should move by, for an error of 1.
    """
    size, spread = len(gain), noise  # which grows to the variance of the observation
    for j in range(size):
        gain[j] = share = factors[diagonal(j, size)] * projected[j]
        if share:
            step, before, spread = -projected[j] / spread, spread, fma64(share, projected[j], spread)
            factors[diagonal(j, size)] *= before / spread
            place = uint64(j)
            for i in range(uint64(j)):
                entry = factors[place]
                factors[place], gain[i] = fma64(step, gain[i], entry), fma64(share, entry, gain[i])
                place += uint64(size - 1) - i
    for j in range(size):
        gain[j] /= spread


@kernel
def invert(packed: Floats, least: Floats, spare: Floats) -> None:
    """Replace a precision matrix with the factors of its inverse. Each pivot is known to be at least its `least`.

    An infinite diagonal gives a variance of zero.
    """
    size = len(least)
    for i in range(size):  # as R' P R, with R unit upper triangular, so that U is R's inverse and D is P's
        own = diagonal(i, size)
        packed[own] = 1 / max(packed[own], least[i])
        for k in range(1, size - i):
            ratio = packed[own + k] * packed[own]
            if ratio:
                add_scaled(packed, diagonal(i + k, size), -ratio, packed, own + k, size - i - k)
            packed[own + k] = ratio
    for i in range(size - 2, -1, -1):
        own = diagonal(i, size)
        for k in range(1, size - i):
            spare[k] = packed[own + k] = -packed[own + k]
        for k in range(1, size - i - 1):
            if spare[k]:
                add_scaled(packed, own + k + 1, spare[k], packed, diagonal(i + k, size) + 1, size - i - k - 1)


@kernel
def multiply(factors: Floats, projected: Floats, product: Floats) -> None:
    """U D U' x, given U' x, which is overwritten."""
    size = len(product)
    for j in range(size):
        projected[j] *= factors[diagonal(j, size)]
    for i in range(size):
        product[i] = projected[i] + dot(factors, diagonal(i, size) + 1, projected, i + 1, size - i - 1)


@kernel
def variance_at(factors: Floats, i: Int, size: Int) -> Real:
    """Entry (i, i) of U D U'."""
    own = diagonal(i, size)
    variance = factors[own]
    for k in range(1, size - i):
        variance = fma64(factors[own + k] ** 2, factors[diagonal(i + k, size)], variance)
    return variance
