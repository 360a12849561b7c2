"""Counter-based random numbers: each is a hash of (seed, episode, purpose, step, index), and no state moves.

So results depend on neither batch size nor threads, and every policy meets the same problems and the same luck.
Keys come from SplitMix64's finaliser. Draws come from Wellons's `lowbias32`, as vector units multiply 32 bits fastest.
"""

import math
from typing import NamedTuple

from ee_gym.compiler.guards import Failure, guarded_by, require
from ee_gym.kernels.casts import float32, int32, uint32, uint64
from ee_gym.kernels.jit import kernel
from ee_gym.kernels.maths import NAN, ONE, TWO, ZERO, Int, Real, bits_of, exp, fma, from_bits, log, sin_cos, sqrt

# What a stream is for. Under one seed, streams with different purposes are independent.
PROBLEM, LUCK, WORLD, AGENT, PROBE = range(5)
QUICK, CAREFUL, PATIENT = range(3)

_GOLDEN = 0x9E3779B97F4A7C15
_GOLDEN32 = 0x9E3779B9


class Noise(NamedTuple):
    """64 random bits, from which any number of draws follow. The same noise always gives the same draw.

    `effort` is the engine's own: see `attempt_beta`.
    """

    low: Int
    high: Int
    effort: int
    is_part: bool = False


@kernel
def mix64(x: Int) -> Int:
    """Scramble 64 bits, one to one."""
    x = uint64(x) + uint64(_GOLDEN)
    x = (x ^ (x >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> uint64(27))) * uint64(0x94D049BB133111EB)
    return x ^ (x >> uint64(31))


@kernel
def episode_key(seed: Int, episode: Int) -> tuple[Int, Int]:
    """The key of one run's episode, as two uint32 halves."""
    key = mix64(mix64(seed) + uint64(episode))
    return uint32(key), uint32(key >> uint64(32))


@kernel
def stream(low: Int, high: Int, purpose: Int, step: Int) -> Noise:
    """The noise of one step, from the halves of an episode's key."""
    tick = mix64(uint64(step) * uint64(8) + uint64(purpose))
    return Noise(uint32(low + uint32(tick)), uint32(high ^ uint32(tick >> uint64(32))), PATIENT, False)


@kernel
def part(noise: Noise, index: Int) -> Noise:
    """Independent noise for one of many things, such as an arm."""
    whole = fresh(noise) if noise.is_part else noise  # or the parts of neighbouring parts would overlap
    offset = (uint32(index) + uint32(1)) * uint32(8 * _GOLDEN32 % 2**32)
    return Noise(uint32(whole.low + offset), whole.high, whole.effort, True)


@kernel
def word(noise: Noise, index: Int) -> Int:
    """The `index`-th uint32 of some noise, for `index` below 8."""
    x = uint32(noise.low + uint32(index) * uint32(_GOLDEN32))
    x = uint32(uint32(x ^ (x >> uint32(16))) * uint32(0x7FEB352D))
    x = uint32(x ^ noise.high)
    x = uint32(uint32(x ^ (x >> uint32(15))) * uint32(0x846CA68B))
    return uint32(x ^ (x >> uint32(16)))


@kernel
def fresh(noise: Noise) -> Noise:
    """Noise independent of `noise`, for when one draw is not enough."""
    return Noise(word(noise, 6), word(noise, 7), noise.effort, False)


@kernel
def below(bits: Int, n: Int) -> Int:
    """A uniform integer in [0, n), from a word."""
    return uint32((uint64(bits) * uint64(n)) >> uint64(32))


@kernel
def unit(bits: Int) -> Real:
    """A uniform float32 in [0, 1), from a word."""
    return float32(int32(bits >> uint32(8))) * float32(2.0**-24)


@kernel
def small_unit(bits: Int) -> Real:
    """A uniform float32 in (0, 1], from 31 bits, so that its small values lie close together."""
    return fma(int32(bits >> uint32(1)), 2.0**-31, 2.0**-32)


@kernel
def uniform(noise: Noise) -> Real:
    """Uniform on [0, 1)."""
    return unit(word(noise, 0))


@kernel
def _exponential(bits: Int) -> Real:
    """Exp(1), from 31 bits, so that its tail reaches 22."""
    return ZERO - log(small_unit(bits))


@kernel
def gumbel(noise: Noise) -> Real:
    """Standard Gumbel: the largest of logit + Gumbel is a draw from the softmax."""
    return -log(_exponential(word(noise, 0)) + float32(2.0**-25))


@kernel
def _direction(bits: Int) -> tuple[Real, Real]:
    """A uniform point on the unit circle: a half turn from the word's high bits, a mirror from its lowest."""
    sine, cosine = sin_cos(float32(int32(bits)) * float32(math.pi / 2**32))
    return sine, from_bits(bits_of(cosine) ^ (bits << uint32(31)))


@kernel
def normal(noise: Noise) -> Real:
    """Standard normal (Box-Muller). It never passes 6.7."""
    return sqrt(TWO * _exponential(word(noise, 0))) * _direction(word(noise, 1))[0]


@kernel
def _check_shapes(noise: Noise, a: Real, b: Real, failure: Failure) -> None:
    require(_are_shapes(float32(a), float32(b)), failure)


@guarded_by(_check_shapes, "beta(noise, a, b) needs a and b to be above zero, and finite.")
@kernel
def beta(noise: Noise, a: Real, b: Real) -> Real:
    """Beta(a, b), as X / (X + Y) for two Marsaglia-Tsang gammas that are accepted or rejected together."""
    return _patient_beta(noise, float32(a), float32(b))


@kernel
def attempt_beta(noise: Noise, a: Real, b: Real, any_shapes: int = False) -> Real:
    """`beta` or, below full `effort`, NaN where a fixed amount of work leaves it in doubt.

    That keeps the caller's loop free of branches. It is only for a `@two_pass` score, which is then asked again.
    A shape below 1 is always in doubt, unless `any_shapes` asks for the extra work.
    """
    a, b = float32(a), float32(b)
    if noise.effort == PATIENT:
        return _patient_beta(noise, a, b)
    c, d = (_raised(a), _raised(b)) if any_shapes else (a, b)
    x, y, accepted = _propose_gammas(noise, c, d, noise.effort == CAREFUL)
    if noise.effort == CAREFUL:
        next_x, next_y, next_accepted = _propose_gammas(fresh(noise), c, d, False)
        x, y, accepted = x if accepted else next_x, y if accepted else next_y, accepted | next_accepted
    if any_shapes:
        return _share(x, y * _lowering(noise, a, b), min(a, b) < ONE) if accepted else NAN
    return x / (x + y) if accepted & (min(a, b) >= ONE) else NAN


@kernel
def _share(x: Real, y: Real, near_one: bool) -> Real:
    """x / (x + y). If many draws may be `near_one`, it takes care to round those correctly."""
    from_one = near_one & (y < x)
    share = (y if from_one else x) / (x + y)
    return ONE - share if from_one else share


@kernel
def _raised(shape: Real) -> Real:
    return shape + ONE if shape < ONE else shape


@kernel
def _lowering(noise: Noise, a: Real, b: Real) -> Real:
    """What takes the ratio of two gammas of raised shapes to that of the true ones.

    Gamma(shape) is Gamma(shape + 1) U^(1 / shape). The log of the ratio of two such powers is a difference of
    exponentials, which is one or the other's, with chances in proportion to their means.
    """
    up, down = b if a < ONE else ZERO, a if b < ONE else ZERO
    shape = a if unit(word(noise, 4)) * (up + down) < up else -b
    return exp(_exponential(word(noise, 3)) / shape) if min(a, b) < ONE else ONE


@kernel
def _propose_gammas(noise: Noise, a: Real, b: Real, exact: bool) -> tuple[Real, Real, bool]:
    """Gammas of shapes 1 or more, from one Box-Muller pair, and whether they are accepted.

    A gamma is d (1 + t)^3, with d = shape - 1/3 and t = normal / sqrt(9 d). It is accepted with probability
    exp(-3 d _remainder(t)). Unless `exact`, the test is against a lower bound: 1 - 3/4 d t^4 / min(1, 1 + t).
    """
    radius2 = _exponential(word(noise, 0)) * float32(2 / 9)
    sine, cosine = _direction(word(noise, 1))
    d, e = a - float32(1 / 3), b - float32(1 / 3)
    s, t = sine * sqrt(radius2 / d), cosine * sqrt(radius2 / e)
    v, w, u = ONE + s, ONE + t, unit(word(noise, 2))
    accepted = float32(0.75) * fma(d, (s * s) * (s * s), e * ((t * t) * (t * t))) < u * min(min(v, w), ONE)
    if exact:
        accepted |= (min(v, w) > ZERO) & (float32(-3) * fma(d, _remainder(v), e * _remainder(w)) >= log(ONE - u))
    return d * v * (v * v), e * w * (w * w), accepted


@kernel
def _remainder(v: Real) -> Real:
    """t - t^2/2 + t^3/3 - log(1 + t), for t = v - 1."""
    t = v - ONE
    return fma(fma(fma(t, 1 / 3, -0.5), t, ONE), t, -log(v))


@kernel
def _are_shapes(a: Real, b: Real) -> bool:
    return a > ZERO and b > ZERO and a + b < float32(1e30)


@kernel
def _patient_beta(noise: Noise, a: Real, b: Real) -> Real:
    if not _are_shapes(a, b):
        return NAN
    lowering = _lowering(noise, a, b) if min(a, b) < ONE else ONE
    while True:
        x, y, accepted = _propose_gammas(noise, _raised(a), _raised(b), True)
        if accepted:
            return _share(x, y * lowering, min(a, b) < ONE)
        noise = fresh(noise)
