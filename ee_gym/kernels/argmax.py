"""The index of the highest score, with ties broken uniformly, for three memory layouts.

All give the same answer: of n tied entries, counted in order, the one at `below(bits, n)`.
"""

from typing import Any

from numpy import int32, int64, uint32, uint64

from ee_gym.kernels import simd
from ee_gym.kernels.jit import kernel
from ee_gym.kernels.maths import INF, Int
from ee_gym.kernels.random import below
from ee_gym.kernels.simd import WIDTH


@kernel
def argmax(scores: Any, size: Int, bits: Int) -> Int:
    """For a short list, or on a GPU."""
    best, first, ties = -INF, uint64(0), 0
    for i in range(uint64(size)):
        if scores[i] > best:
            best, first, ties = scores[i], i, 1
        elif scores[i] == best:
            ties += 1
    if ties > 1:
        skip = int64(below(bits, ties))
        for i in range(first, uint64(size)):
            if scores[i] == best:
                if skip == 0:
                    return i
                skip -= 1
    return first


@kernel
def argmax_long(scores: Any, size: Int, bits: Int, scratch: Any) -> Int:
    """For a long list, padded with NaN to a multiple of WIDTH. `scratch` holds a uint32 for every WIDTH scores."""
    blocks = uint64((size + WIDTH - 1) // WIDTH)
    tops = simd.splat(-INF)
    for block in range(blocks):
        tops = simd.larger(tops, simd.load(scores, block * uint64(WIDTH)))
    best, ties = simd.splat(simd.largest(tops)), 0
    for block in range(blocks):
        scratch[block] = simd.equal_bits(simd.load(scores, block * uint64(WIDTH)), best)
        ties += simd.popcount(scratch[block])
    skip = int64(below(bits, ties))
    found, left = 0, skip
    for block in range(blocks - uint64(1)):
        left -= simd.popcount(scratch[block])
        found, skip = found + (left >= 0), left if left >= 0 else skip
    return uint64(found * WIDTH + _nth_set_bit(scratch[uint64(found)], skip))


@kernel
def _nth_set_bit(bits: Int, n: Int) -> Int:
    place = 0
    for span in (16, 8, 4, 2, 1):
        place += span * (simd.popcount(bits & ((1 << (place + span)) - 1)) <= n)
    return place


@kernel
def argmax_down(scores: Any, first: Int, bits: Any, out: Any) -> None:
    """For the WIDTH columns of a row-major table that start at `first`, with `bits` and `out` indexed by column."""
    rows, stride = scores.shape
    best, none = simd.splat(-INF), simd.splat(int32(0))
    for row in range(rows):
        best = simd.larger(best, simd.load(scores, row * stride + int64(first)))
    ties = none
    for row in range(rows):
        ties = simd.count_equal(ties, simd.load(scores, row * stride + int64(first)), best)
    simd.store(out, first, ties)
    for column in range(uint64(WIDTH)):
        out[first + column] = below(bits[first + column], out[first + column]) + uint32(1)
    wanted, seen, passed = simd.load(out, first), none, none
    for row in range(rows - 1):
        seen = simd.count_equal(seen, simd.load(scores, row * stride + int64(first)), best)
        passed = simd.count_less(passed, seen, wanted)
    simd.store(out, first, passed)
