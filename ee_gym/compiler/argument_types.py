"""The types of an entry point's arguments, for `Pinned.bind`. Arrays are contiguous."""

from numba import boolean, float64, int64, uint64

FLAG, INT, SEED, REAL = boolean, int64, uint64, float64
FLAGS, INTS, SEEDS, REALS = boolean[::1], int64[::1], uint64[::1], float64[::1]
FLAG_TABLE, INT_TABLE, REAL_TABLE, REAL_CUBE = boolean[:, ::1], int64[:, ::1], float64[:, ::1], float64[:, :, ::1]
