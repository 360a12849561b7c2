"""The index of the highest score, with ties broken uniformly, for three memory layouts.

All give the same answer: of n tied entries, counted in order, the one at `below(bits, n)`.
"""

import numpy as np
from numpy.typing import NDArray

from ee_gym.compiler import vector
from ee_gym.compiler.vector import WIDTH, Vector
from ee_gym.kernels.casts import int64, uint8, uint32, uint64
from ee_gym.kernels.jit import kernel
from ee_gym.kernels.maths import INF, Int
from ee_gym.kernels.random import below

Scores = NDArray[np.float32]


@kernel
def argmax(scores: Scores, size: Int, bits: Int, out: NDArray[np.int32], place: Int) -> None:
    """For a short list, or on a GPU, into `out[place]`.

    Storing inside the test keeps it a branch, so the processor runs ahead with the usual winner.
    """
    best, ties, out[place] = -INF, 0, 0
    for i in range(uint64(size)):
        if scores[i] >= best:
            ties = ties + 1 if scores[i] == best else 1
            best, out[place] = scores[i], i
    if ties > 1:
        skip = int64(below(bits, ties))
        for i in range(uint64(size)):
            if scores[i] == best:
                if skip == 0:
                    out[place] = i
                skip -= 1


@kernel
def argmax_long(scores: Scores, size: Int, bits: Int, scratch: NDArray[np.uint32]) -> Int:
    """For a long list, padded with NaN to a multiple of WIDTH. `scratch` holds a uint32 for every WIDTH scores."""
    blocks = uint64((size + WIDTH - 1) // WIDTH)
    tops = vector.splat(-INF)
    for block in range(blocks):
        tops = vector.larger(tops, vector.load(scores, block * uint64(WIDTH)))
    best, ties = vector.splat(vector.largest(tops)), 0
    for block in range(blocks):
        scratch[block] = vector.equal_bits(vector.load(scores, block * uint64(WIDTH)), best)
        ties += vector.popcount(scratch[block])
    block, skip = uint64(0), int64(below(bits, ties)) if ties > 1 else 0
    while skip >= vector.popcount(scratch[block]):
        block, skip = block + uint64(1), skip - vector.popcount(scratch[block])
    found = scratch[block]
    for _ in range(skip):
        found = uint32(found & (found - uint32(1)))
    return block * uint64(WIDTH) + vector.lowest_bit(found)


@kernel
def argmax_down(
    scores: Scores, first: Int, bits: NDArray[np.uint32], scratch: NDArray[np.uint8]
) -> tuple[Vector, bool]:
    """For the WIDTH columns, from `first`, of a row-major table with fewer than 256 rows.

    Returns a vector, and whether it met a NaN. `bits` has a word for each column, and
    `scratch` holds WIDTH uint8 for each row.
    """
    rows = len(scores)
    best, none = vector.splat(-INF), vector.splat(uint8(0))
    numbers = uint32(0xFFFFFFFF)
    for row in range(rows):
        block = vector.load(scores, (row, first))
        best, numbers = vector.larger(best, block), uint32(numbers & vector.equal_bits(block, block))
    ties = none
    for row in range(rows):
        ties = vector.count_equal(ties, vector.load(scores, (row, first)), best)
        vector.store(scratch, row * WIDTH, ties)
    skip, passed = vector.below(vector.load(bits, first), ties), none
    for row in range(rows - 1):
        passed = vector.count_up_to(passed, vector.load(scratch, row * WIDTH), skip)
    return vector.widen(passed), numbers != 0xFFFFFFFF
