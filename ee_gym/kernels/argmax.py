"""The index of the highest score, with ties broken uniformly, for three memory layouts.

All give the same answer: of n tied entries, counted in order, the one at `below(bits, n)`.
"""

from typing import Any

from numpy import int64, uint8, uint32, uint64

from ee_gym.kernels import simd
from ee_gym.kernels.jit import kernel
from ee_gym.kernels.maths import INF, Int
from ee_gym.kernels.random import below
from ee_gym.kernels.simd import WIDTH


@kernel
def argmax(scores: Any, size: Int, bits: Int, out: Any, place: Int) -> None:
    """For a short list, or on a GPU, into `out[place]`.

    Storing inside the test keeps it a branch, so the processor runs ahead with the usual winner.
    """
    best, ties, out[place] = -INF, 0, 0
    for i in range(uint64(size)):
        if scores[i] >= best:
            ties, best, out[place] = ties + 1 if scores[i] == best else 1, scores[i], i
    if ties > 1:
        skip = int64(below(bits, ties))
        for i in range(uint64(size)):
            if scores[i] == best:
                if skip == 0:
                    out[place] = i
                skip -= 1


@kernel
def argmax_long(scores: Any, size: Int, bits: Int, scratch: Any) -> Int:
    """For a long list, padded with NaN to a multiple of WIDTH. `scratch` holds a uint32 for every WIDTH scores."""
    blocks = uint64((size + WIDTH - 1) // WIDTH)
    tops = simd.splat(-INF)
    block: Int
    for block in range(blocks):
        tops = simd.larger(tops, simd.load(scores, block * uint64(WIDTH)))
    best, ties = simd.splat(simd.largest(tops)), 0
    for block in range(blocks):
        scratch[block] = simd.equal_bits(simd.load(scores, block * uint64(WIDTH)), best)
        ties += simd.popcount(scratch[block])
    block, skip = uint64(0), int64(below(bits, ties)) if ties > 1 else 0
    while skip >= simd.popcount(scratch[block]):
        block, skip = block + uint64(1), skip - simd.popcount(scratch[block])
    found = scratch[block]
    for _ in range(skip):
        found = uint32(found & (found - uint32(1)))
    return block * uint64(WIDTH) + simd.lowest_bit(found)


@kernel
def argmax_down(scores: Any, first: Int, bits: Any, scratch: Any) -> Any:
    """For the WIDTH columns, from `first`, of a row-major table with fewer than 256 rows.

    Returns a vector, and whether it met a NaN. `bits` has a word for each column, and
    `scratch` holds WIDTH uint8 for each row.
    """
    rows, stride = scores.shape
    best, none = simd.splat(-INF), simd.splat(uint8(0))
    nans = best
    for row in range(rows):
        block = simd.load(scores, row * stride + int64(first))
        best, nans = simd.larger(best, block), simd.note_nans(nans, block)
    ties = none
    for row in range(rows):
        ties = simd.count_equal(ties, simd.load(scores, row * stride + int64(first)), best)
        simd.store(scratch, row * WIDTH, ties)
    skip, passed = simd.below(simd.load(bits, first), ties), none
    for row in range(rows - 1):
        passed = simd.count_up_to(passed, simd.load(scratch, row * WIDTH), skip)
    return simd.widen(passed), simd.equal_bits(nans, nans) != 0xFFFFFFFF
