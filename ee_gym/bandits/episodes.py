"""A batch of episodes in progress, as an environment shows them: their clocks and their observations."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
from gymnasium.spaces import Box

from ee_gym import checks
from ee_gym.arrays import Ints
from ee_gym.bandits.problem import Problem, options_of
from ee_gym.bandits.simulator import make_simulator
from ee_gym.compiler.structs import Compilable, Constant, Pinned, Pinning, pinned
from ee_gym.kernels.casts import float32, uint64
from ee_gym.kernels.maths import Int, Real, inverse_sqrt_of_count

OBSERVATIONS = ("stats", "last", "none")


class Episodes(Pinning, Compilable):
    """An observation is the problem's features, if it has any, followed by one of:

    - "stats": each arm's mean reward (0 if untried), each arm's 1 / sqrt(1 + pulls), and the share of time left;
    - "last": the previous action, one-hot, and its reward;
    - "none": nothing, or a single 0 where there are no features either.
    """

    compiled_methods: ClassVar[tuple[str, ...]] = ("begin", "step", "conclude", "are_arms")

    def __init__(self, problem: Problem, lanes: int, observation: str | None) -> None:
        observation = checks.choice("observation", observation or problem.default_observation, OBSERVATIONS)
        self.simulator = make_simulator(problem, lanes, "F")
        self.n_arms, self.horizon, self.n_features = problem.n_arms, problem.horizon, problem.n_features or Constant(0)
        self.space = _space(problem, observation)
        self.task = replace(problem.describe(), observation=observation, observation_shape=self.space.shape)
        self.show = self._show_last if observation == "last" else self._show_nothing
        self.blank = np.zeros(self.space.shape, np.float32)
        self.has_stats = Constant(observation == "stats")
        if self.has_stats:
            self.blank[-self.n_arms - 1 :] = 1
        self.obs = checks.zeros((lanes, len(self.blank)), np.float32)
        self.tally = checks.zeros((lanes, self.n_arms, 2))  # pulls and total reward
        self.previous = np.zeros(lanes, np.int64)
        self.t = np.full(lanes, self.horizon)  # no episode is in progress

    @pinned
    def machine_form(self) -> Pinned:
        return Pinned(self)

    def fixed_names(self) -> set[str]:
        """The attributes of an environment that cannot be set."""
        return {*options_of(type(self.simulator.problem)), "n_arms", "horizon", "observation", "problem", "task"}

    def true_means(self) -> np.ndarray:
        """A read-only copy, shaped (lanes, arms)."""
        means = self.simulator.problem.means.T.copy()
        means.flags.writeable = False
        return means

    def begin(self, lane: Int, seed: Int, episode: Int) -> None:
        self.t[lane] = 0
        for arm in range(uint64(self.n_arms)):
            self.tally[lane, arm, 0] = self.tally[lane, arm, 1] = 0
        for j in range(uint64(len(self.blank))):
            self.obs[lane, j] = self.blank[j]
        self.simulator.begin(lane, seed, episode)
        self._advance(lane, 0)

    def are_arms(self, arms: Ints) -> bool:
        valid = True
        for place in range(uint64(len(arms))):
            valid &= uint64(arms[place]) < uint64(self.n_arms)
        return valid

    def step(self, lane: Int, arm: Int) -> tuple[Real, Real, Int]:
        """Returns the reward, the regret and the arm that was replaced afterwards, or -1."""
        reward, regret = self.simulator.pay(self.simulator.pull(arm, lane), lane, self.t[lane])
        return reward, regret, self.conclude(lane, arm, reward)

    def conclude(self, lane: Int, arm: Int, reward: Real) -> Int:
        """The rest of a step, once it is paid."""
        self.record(lane, arm, 1.0, reward)
        self.show(lane, arm, reward)
        return self.end_step(lane)

    def record(self, lane: Int, arm: Int, pulls: Real, reward: Real) -> None:
        self.tally[lane, arm, 0] = pulls = self.tally[lane, arm, 0] + pulls
        self.tally[lane, arm, 1] = total = self.tally[lane, arm, 1] + reward
        if self.has_stats:
            place = uint64(self.n_features) + arm
            self.obs[lane, place], self.obs[lane, place + uint64(self.n_arms)] = self.summarise(pulls, total)

    def summarise(self, pulls: Real, total: Real) -> tuple[Real, Real]:
        return float32(total) / float32(pulls), inverse_sqrt_of_count(pulls + 1.0)

    def end_step(self, lane: Int) -> Int:
        self.t[lane] = t = self.t[lane] + 1
        if self.has_stats:
            time_left = float32(self.horizon - t) / float32(self.horizon)
            self.obs[lane, uint64(self.n_features + 2 * self.n_arms)] = time_left
        return self._advance(lane, t) if t < self.horizon else -1

    def _advance(self, lane: Int, t: Int) -> Int:
        retired = self.simulator.advance(lane, t)
        for j in range(uint64(self.n_features)):
            self.obs[lane, j] = self.simulator.problem.features[lane, j]
        if retired >= 0:
            self.tally[lane, retired, 0] = self.tally[lane, retired, 1] = 0
            if self.has_stats:
                self.obs[lane, self.n_features + retired] = 0
                self.obs[lane, self.n_features + self.n_arms + retired] = 1
        return retired

    def _show_last(self, lane: Int, arm: Int, reward: Real) -> None:
        self.obs[lane, self.n_features + self.previous[lane]] = 0
        self.previous[lane] = arm
        self.obs[lane, self.n_features + self.previous[lane]] = 1
        self.obs[lane, self.n_features + self.n_arms] = reward

    def _show_nothing(self, lane: Int, arm: Int, reward: Real) -> None:
        pass


def _space(problem: Problem, observation: str) -> Box:
    arms, rewards, unit = problem.n_arms, problem.reward_range, (0.0, 1.0)
    parts = {  # each part's number of values, and their bounds
        "stats": [(arms, rewards), (arms + 1, unit)],
        "last": [(arms, unit), (1, rewards)],
        "none": [(0 if problem.n_features else 1, unit)],
    }[observation]
    features = problem.n_features, (-problem.feature_bound, problem.feature_bound)
    sizes, bounds = zip(features, *parts, strict=True)
    low, high = (np.repeat(ends, sizes) for ends in np.array(bounds, np.float32).T)
    return Box(low, high)
