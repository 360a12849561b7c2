"""Each of many independent draws' chance of being the highest, the second highest, and so on.

Draw i has rank k with the chance ∫ density_i(y) P(exactly k of the others are above y) dy. That is integrated from
the top down, over panels of Gauss-Legendre nodes that all the draws share, until the last rank is surely taken. A
draw's chance of being above a node comes from the same nodes, so only densities are ever computed.
"""

import functools
import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial import legendre

from ee_agents.engine.families import Family, Gumbel
from ee_gym import checks
from ee_gym.arrays import Floats, Ints
from ee_gym.compiler import vector
from ee_gym.compiler.argument_types import INTS, REAL_CUBE, REALS
from ee_gym.compiler.hints import thirty_two_at_a_time
from ee_gym.compiler.jit import over_struct
from ee_gym.compiler.products import ROWS, multiply
from ee_gym.compiler.structs import Compilable, Pinned, local
from ee_gym.compiler.vector import WIDTH
from ee_gym.kernels.casts import float32, uint64
from ee_gym.kernels.maths import ONE, ZERO, Int, Real, exp, fma64

SURE = 1e-8  # the chance of an open rank at which the integral stops
STEEPEST = 0.25  # the most that a rank's chance of being open may fall from one node to the next
FAINTEST = -40.0  # the lowest log density, which keeps float32 products from being denormal
END = WIDTH - 1  # a panel's last node is its lower end, and has no weight
LOW, HIGH, CONSTANT, ABOVE = range(4)  # what is kept of each draw

Integral = Callable[[Floats, Floats, Ints, Floats], None]


@functools.cache
def _quadrature() -> tuple[Floats, Floats, Floats]:
    """The nodes in (0, 1], their weights, and the matrix from a function's values to its integrals from 0 to each."""
    roots, weights = legendre.leggauss(END)
    nodes, integrals = np.append(roots, 1), np.zeros((WIDTH, WIDTH))
    polynomials = np.linalg.inv(legendre.legvander(roots, END - 1))
    integrals[:END] = legendre.legval(nodes, legendre.legint(polynomials, lbnd=-1)) / 2
    return (nodes + 1) / 2, np.append(weights, 0) / 2, integrals


def integral_for(family: type[Family], n_arms: int, slots: int) -> Integral:
    """A function of (parameters, weights, taken, chances), each with an entry for every row.

    A row's parameters are p and q for each arm, or NaN for one that does not compete. Its arms' chances of each rank
    are multiplied by its weight, and added to the slots of `chances` that follow the `taken` ones.
    """
    ranks = Softmax(n_arms, 1) if family is Gumbel and slots == 1 else Panels(family(), n_arms, slots)
    return Pinned(ranks).bind(_add_chances, REAL_CUBE, REALS, INTS, REAL_CUBE)


class Ranks(Compilable):
    compiled_methods = ("share", "least")
    least = 0.0

    def __init__(self, n_arms: int, slots: int) -> None:
        self.arms = np.zeros(n_arms, np.uint32)  # those that compete come first
        self.shares = checks.zeros((slots * n_arms,))  # for each of those in turn, a value for each rank

    def share(self, parameters: Floats, count: Int, ranks: Int) -> None:
        """Fill `shares` for the first `count` of `arms`, in proportion to their chances."""
        raise NotImplementedError


class Softmax(Ranks):
    """The closed form for the highest of Gumbel draws."""

    def share(self, parameters: Floats, count: Int, ranks: Int) -> None:
        top = -math.inf
        for i in range(count):
            top = max(top, parameters[self.arms[i], 0])
        for i in range(count):
            self.shares[i] = math.exp(parameters[self.arms[i], 0] - top)


class Panels(Ranks):
    """Tables of WIDTH columns have a value for each node, and a row for each draw that reaches up into the panel."""

    least = 1e-10  # the chance given to a draw that has less, so that no propensity is zero

    def __init__(self, family: Family, n_arms: int, slots: int) -> None:
        super().__init__(n_arms, slots)
        self.family, (self.nodes, weights, integrals) = family, _quadrature()
        self.weights, self.integrals = weights.astype(np.float32), integrals.astype(np.float32)
        self.draws, self.reaching = np.zeros((n_arms, 4)), np.zeros(n_arms, np.uint32)
        self.u, self.v = np.zeros(WIDTH), np.zeros(WIDTH)
        self.density, self.mass = (checks.zeros((n_arms + ROWS, WIDTH), np.float32) for _ in range(2))
        # The chances that 0, 1, 2 ... draws are above a node: of those before each row, and of those after one.
        self.before = checks.zeros(((n_arms + 1) * slots, WIDTH), np.float32)
        self.after = np.zeros((slots, WIDTH), np.float32)

    def share(self, parameters: Floats, count: Int, ranks: Int) -> None:
        draws, top = self.draws, -math.inf
        for i in range(count):
            p, q = parameters[self.arms[i], 0], parameters[self.arms[i], 1]
            draws[i, LOW], draws[i, HIGH], draws[i, CONSTANT] = self.family.outline(p, q)
            draws[i, ABOVE], top = 0, max(top, draws[i, HIGH])
        self.shares[: count * ranks] = 0
        while True:
            bottom = self._lowest_bottom(parameters, count, top)
            if not -math.inf < bottom < top:  # every draw has ended
                return
            while True:
                rows = self._evaluate(parameters, count, top, bottom)
                still_open, steepest = self._count_from_first(rows, ranks)
                if not steepest > STEEPEST:
                    break
                bottom = top - (top - bottom) / 2
            self._add_shares(rows, ranks)
            if still_open < SURE:
                return
            top = bottom

    def _lowest_bottom(self, parameters: Floats, count: Int, top: Real) -> Real:
        """A panel must stop above each draw, or be short enough for it."""
        bottom = -math.inf
        for i in range(count):
            if top <= self.draws[i, LOW]:
                self.draws[i, ABOVE] = 1
            elif self.draws[i, HIGH] > bottom:
                longest = self.family.longest(parameters[self.arms[i], 0], parameters[self.arms[i], 1], top)
                bottom = max(bottom, min(self.draws[i, HIGH], top - longest))
        return bottom

    def _evaluate(self, parameters: Floats, count: Int, top: Real, bottom: Real) -> Int:
        """Fill `density`, over a panel of length 1, and its `mass` down to each node. Returns the rows."""
        rows, log_length = 0, math.log(top - bottom)
        for node in range(WIDTH):
            self.u[node], self.v[node] = self.family.statistics(top, (bottom - top) * self.nodes[node])
        for i in range(count):
            if self.draws[i, HIGH] > bottom:
                p, q = parameters[self.arms[i], 0], parameters[self.arms[i], 1]
                c0, c1, c2 = self.family.coefficients(p, q, self.draws[i, CONSTANT], top)
                has_ended = top <= self.draws[i, LOW]
                for node in range(uint64(WIDTH)):
                    height = fma64(c2, self.v[node], fma64(c1, self.u[node], c0 + log_length))
                    self.density[uint64(rows), node] = ZERO if has_ended else exp(max(height, FAINTEST))
                    thirty_two_at_a_time()
                self.reaching[rows], rows = i, rows + 1
        multiply(self.density[:rows], self.integrals, self.mass, False)
        return rows

    def _count_from_first(self, rows: Int, ranks: Int) -> tuple[Real, Real]:
        """Fill `before`. Returns the chance that the last rank is open at the bottom, and the steepest fall."""
        self._no_draws(self.before, ranks)
        for row in range(rows):
            self._include(row, self.before, row * ranks, (row + 1) * ranks, ranks)
        is_open, steepest = self.after[0], ZERO
        is_open[:] = 0
        for rank in range(ranks):
            vector.store(is_open, 0, vector.load(is_open, 0) + vector.load(self.before, (rows * ranks + rank, 0)))
            for node in range(END):
                steepest = max(steepest, abs(is_open[node] - is_open[node + 1]))
        return is_open[END], steepest

    def _add_shares(self, rows: Int, ranks: Int) -> None:
        self._no_draws(self.after, ranks)
        for row in range(rows - 1, -1, -1):
            weighted, i = vector.load(self.density, (row, 0)) * vector.load(self.weights, 0), self.reaching[row]
            for rank in range(ranks):
                others = vector.splat(ZERO)
                for earlier in range(rank + 1):
                    later = vector.load(self.after, (rank - earlier, 0))
                    others = others + vector.load(self.before, (row * ranks + earlier, 0)) * later
                self.shares[i * ranks + rank] += vector.total(weighted * others)
            self._include(row, self.after, 0, 0, ranks)
            self.draws[i, ABOVE] += self.mass[row, END]

    def _no_draws(self, counts: np.ndarray, ranks: Int) -> None:
        for rank in range(ranks):
            vector.store(counts, (rank, 0), vector.splat(ZERO if rank else ONE))

    def _include(self, row: Int, counts: np.ndarray, source: Int, target: Int, ranks: Int) -> None:
        """From the chances of each count at the rows from `source` on, to those with one more draw."""
        mass, so_far = vector.load(self.mass, (row, 0)), self.draws[self.reaching[row], ABOVE]
        above, below = vector.splat(float32(so_far)) + mass, vector.splat(float32(1 - so_far)) - mass
        one_fewer = vector.splat(ZERO)
        for rank in range(ranks):
            same = vector.load(counts, (source + rank, 0))
            vector.store(counts, (target + rank, 0), same * below + one_fewer * above)
            one_fewer = same


@over_struct
def _add_chances(pointer: Ranks, parameters: Floats, weights: Floats, taken: Ints, chances: Floats) -> None:
    own = local(pointer)
    for row in range(len(chances)):
        count = 0
        for arm in range(parameters.shape[1]):
            own.arms[count] = arm
            count += parameters[row, arm, 0] == parameters[row, arm, 0]
        ranks = min(chances.shape[1] - taken[row], count)
        if ranks <= 0 or weights[row] <= 0:
            continue
        own.share(parameters[row], count, ranks)
        for rank in range(ranks):
            total = 0.0
            for i in range(count):
                total += max(own.shares[i * ranks + rank], own.least)
            for i in range(count):
                share = max(own.shares[i * ranks + rank], own.least) / total
                chances[row, taken[row] + rank, own.arms[i]] += weights[row] * share
