"""The distinct values of a long array that has few, several times faster than by sorting."""

import numpy as np
from numpy.typing import NDArray

from ee_gym.arrays import Ints
from ee_gym.kernels.casts import uint64
from ee_gym.kernels.jit import compiled


def distinct(values: np.ndarray) -> tuple[Ints, Ints]:
    """Where each distinct value first stands, and each entry's place among those. For numbers or fixed-width text."""
    whole = values if values.itemsize >= 4 else values.astype(np.float64)
    words = np.ascontiguousarray(whole).view(np.uint32).reshape(len(values), whole.itemsize // 4)
    codes, size = np.empty(len(words), np.int64), 1024
    while True:
        firsts = np.empty(size // 4, np.int64)
        if (count := _number(words, np.full(size, -1), firsts, codes)) >= 0:
            return firsts[:count], codes
        size *= 8


@compiled(_nrt=False)
def _number(words: NDArray[np.uint32], table: Ints, firsts: Ints, codes: Ints) -> int:
    """By a hash table with linear probing. Returns how many values there are, or -1 if `firsts` cannot hold them."""
    count, last = 0, uint64(len(table) - 1)
    for row in range(uint64(len(words))):
        digest = uint64(0)
        for j in range(uint64(words.shape[1])):
            digest = (digest + words[row, j]) * uint64(0x9E3779B97F4A7C15)
        place = (digest >> uint64(32)) & last
        while table[place] >= 0:
            first, differs = uint64(firsts[uint64(table[place])]), False
            for j in range(uint64(words.shape[1])):
                differs |= words[row, j] != words[first, j]
            if not differs:
                break
            place = (place + uint64(1)) & last
        if table[place] < 0:
            if count == len(firsts):
                return -1
            table[place], firsts[count], count = count, row, count + 1
        codes[row] = table[place]
    return count
