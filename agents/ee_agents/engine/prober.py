"""Each arm's chance of being chosen, for `probabilities`."""

from typing import TYPE_CHECKING

import numpy as np

from ee_agents.engine.choosers import OneByOne
from ee_gym.arrays import Floats, Mask
from ee_gym.compiler.argument_types import INT, REAL_TABLE, REALS
from ee_gym.compiler.fingerprint import is_users
from ee_gym.compiler.jit import over_struct
from ee_gym.compiler.structs import Pinned, local
from ee_gym.kernels.casts import uint64
from ee_gym.kernels.maths import INF, Int
from ee_gym.kernels.random import PROBE

if TYPE_CHECKING:
    from ee_agents.policy import Policy

SAMPLES = 10_000  # where there is no closed form


class Prober(OneByOne):
    """Scores the arms on a random stream that `act` does not use."""

    compiled_methods = ("count_wins", "share_opening")
    purpose = PROBE

    def __init__(self, policy: "Policy", features: Floats) -> None:
        super().__init__(policy)
        self.features = features
        self._probe = Pinned(self).bind(_probe, INT, REAL_TABLE, REAL_TABLE, REALS)

    def probabilities(self, allowed: Mask) -> Floats:
        """Shaped (lanes, arms). A step explores, or else opens an untried arm, or else takes the best score."""
        even = allowed / allowed.sum(1, keepdims=True)
        best = self.policy.chances_of_best(allowed) if _has_closed_form(type(self.policy)) else None
        randomised = self.policy.randomised
        samples = SAMPLES if randomised else 1
        wins, opened, exploring = np.zeros_like(even), np.zeros_like(even), np.zeros(len(even))
        scratch = self.policy._declared.variables if is_users(type(self.policy)) else []  # a user's score may write
        before = [variable.values.copy() for variable in scratch]
        with self.only(allowed):
            self._probe(samples if best is None else 0, wins, opened, exploring)
        for variable, values in zip(scratch, before, strict=True):
            variable.values[...] = values
        self.check()
        if best is None:
            best = (wins + even) / (samples + 1) if randomised else wins
        exploring = np.nan_to_num(exploring).clip(0, 1)[:, None]
        unopened = np.maximum(1 - opened.sum(1, keepdims=True), 0)
        return exploring * even + (1 - exploring) * (opened + unopened * best)

    def share_opening(self, lane: Int, shares: Floats) -> None:
        """Each arm's chance of being taken unscored by `open`."""
        acts = self.clock.acts[lane]
        for place in range(acts, self.n_arms):
            arm = uint64(self.opening[place, lane])
            shares[arm] = self.openable(arm, lane) / (self.n_arms - acts)

    def count_wins(self, lane: Int, t: Int, samples: int, wins: Floats) -> None:
        """Tied arms share a win."""
        scores, arms = self.scores[lane], uint64(self.n_arms)
        for sample in range(samples):
            self.fill(lane, self.clock.acts[lane] * samples + sample, t, scores)
            self.restrict(lane, scores)
            best, ties = -INF, 0
            for arm in range(arms):
                best = max(best, scores[arm])
            for arm in range(arms):
                ties += scores[arm] == best
            for arm in range(arms):
                wins[arm] += (scores[arm] == best) / ties


def _has_closed_form(kind: type) -> bool:
    """A subclass that changes `score` does not inherit the closed form of the old one."""
    nearest = next(base for base in kind.__mro__ if vars(base).keys() & {"score", "chances_of_best"})
    return "chances_of_best" in vars(nearest)


@over_struct
def _probe(pointer: Prober, samples: int, wins: Floats, opened: Floats, exploring: Floats) -> None:
    prober = local(pointer)
    for lane in range(uint64(len(wins))):
        t = prober.clock.acts[lane] + prober.clock.head_start[lane]
        prober.policy.see(lane, prober.features[lane])
        prober.count_wins(lane, t, samples, wins[lane])
        prober.share_opening(lane, opened[lane])
        exploring[lane] = prober.policy.exploration(t)
