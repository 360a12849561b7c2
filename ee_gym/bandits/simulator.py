"""The one rule for a step of a bandit, which the environments, `compare` and the GPU all follow.

Ahead of each step the world moves on, and may retire an arm: `advance`. An arm is then pulled for its mean, `pull`,
and that gives a reward and a regret, `pay`. The last two are apart so that a loop of payouts can be vectorised.
"""

import numpy as np

from ee_gym import checks
from ee_gym.arrays import Mask
from ee_gym.bandits.problem import Problem
from ee_gym.compiler.errors import at
from ee_gym.compiler.fingerprint import is_users
from ee_gym.compiler.guards import Failure, require
from ee_gym.compiler.structs import Compilable
from ee_gym.kernels.casts import int64, uint64
from ee_gym.kernels.maths import Int, Real
from ee_gym.kernels.random import LUCK, PROBLEM, WORLD, episode_key, stream


def make_simulator(problem: Problem, lanes: int, order: checks.Order) -> "Simulator":
    kind = CheckedSimulator if is_users(type(problem)) else Simulator
    return kind(problem.for_lanes(lanes, order), lanes)


class Simulator(Compilable):
    """A problem's lanes, each with the random key of its episode."""

    compiled_methods = ("begin", "advance", "pull", "pay", "pay_slate", "vectorises")
    vectorises = True

    def __init__(self, problem: Problem, lanes: int) -> None:
        self.problem = problem
        self.key_low, self.key_high = np.zeros(lanes, np.uint32), np.zeros(lanes, np.uint32)

    def begin(self, lane: Int, seed: Int, episode: Int) -> None:
        low, high = episode_key(seed, episode)
        self.key_low[lane], self.key_high[lane] = low, high
        self.problem.start(lane, stream(low, high, PROBLEM, 0))

    def advance(self, lane: Int, t: Int) -> Int:
        """Prepare step `t`. Returns the arm that has gone to a new item, or -1."""
        self.problem.advance(lane, t, stream(self.key_low[lane], self.key_high[lane], WORLD, t))
        return self.problem.replaced(lane)

    def pull(self, arm: Int, lane: Int) -> Real:
        return self.problem.expected(arm, lane)

    def pay(self, mean: Real, lane: Int, t: Int) -> tuple[Real, Real]:
        """The reward and the regret."""
        reward = self.problem.payout(mean, stream(self.key_low[lane], self.key_high[lane], LUCK, t))
        return reward, self.problem.top[lane] - mean

    def pay_slate(self, lane: Int, t: Int) -> tuple[Real, Real]:
        """The same for `Slates`, once its `shown` holds the mean of each slot."""
        return self.problem.browse(lane, stream(self.key_low[lane], self.key_high[lane], LUCK, t))  # type: ignore[attr-defined]

    def restarting(self) -> list[np.ndarray]:
        """The arrays that must be put back before `begin`. Our own problems set all of theirs."""
        return []

    def restart(self, where: Mask) -> None:
        """Put those back in the marked lanes."""

    def redraw(self, generator: np.random.Generator) -> None:
        """Give every lane new luck for the rest of its episode."""
        self.key_low[:], self.key_high[:] = generator.integers(2**32, size=(2, len(self.key_low)))


class CheckedSimulator(Simulator):
    """For a user's problem. It finds the best mean itself, and holds each rule to what it promises."""

    vectorises = False
    advance_unchecked, pay_unchecked = Simulator.advance, Simulator.pay

    def __init__(self, problem: Problem, lanes: int) -> None:
        super().__init__(problem, lanes)
        self.lowest, self.highest = problem.reward_range
        self.has_regret = problem.has_regret
        span = f"within [{self.lowest:g}, {self.highest:g}]"
        clicks = problem.reward_kind == "bernoulli"
        other = " For other rewards, pass reward='real' with a payout of your own." if clicks else ""
        self.bad_mean = _failure(problem, "start", f"start() and advance() must keep every mean {span}.{other}")
        self.bad_arm = _failure(problem, "replaced", "it must return an arm, or -1.")
        self.bad_reward = _failure(problem, "payout", f"a reward must be {span}.{other}")
        self.not_the_mean = _failure(
            problem,
            "expected",
            "it must return self.means[arm, lane] as the step found it, or regret would be wrong. "
            "Change the means in advance(), and add noise in payout(self, mean, noise).",
        )

    def advance(self, lane: Int, t: Int) -> Int:
        problem, retired = self.problem, self.advance_unchecked(lane, t)
        require(-1 <= retired < problem.n_arms, self.bad_arm)
        if self.has_regret:
            for arm in range(uint64(problem.n_arms)):
                require(self.lowest <= problem.means[arm, lane] <= self.highest, self.bad_mean)
            problem.find_top(lane)
        return int64(retired)

    def pull(self, arm: Int, lane: Int) -> Real:
        mean = self.problem.means[arm, lane]
        stated = self.problem.expected(arm, lane)
        if not self.has_regret:
            return stated
        require(abs(stated - mean) <= 1e-6 * abs(mean), self.not_the_mean)  # it may have passed through float32
        return mean

    def pay(self, mean: Real, lane: Int, t: Int) -> tuple[Real, Real]:
        reward, regret = self.pay_unchecked(mean, lane, t)
        require(self.lowest <= reward <= self.highest, self.bad_reward)
        return float(reward), regret

    def restarting(self) -> list[np.ndarray]:
        return [variable.values for variable in self.problem._declared.restarting()]

    def restart(self, where: Mask) -> None:
        self.problem._declared.restart(where)


def _failure(problem: Problem, rule: str, text: str) -> Failure:
    return Failure(at(getattr(type(problem), rule), text))
