"""A batch of episodes in progress: their clocks, their random keys and what the player has been shown."""

from functools import cached_property
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from numpy import float32, uint64

from ee_gym import checks
from ee_gym.bandits.problem import Problem
from ee_gym.kernels.maths import Int, Real, inverse_sqrt_of_count
from ee_gym.kernels.random import LUCK, PROBLEM, WORLD, episode_key, stream
from ee_gym.kernels.structs import Bindable, Pinned, Struct

OBSERVATIONS = ("stats", "last", "none")


class Episodes(Bindable):
    """An observation is the problem's features, if it has any, followed by one of:

    - "stats": each arm's mean reward (0 if untried), each arm's 1 / sqrt(1 + pulls), and the share of time left;
    - "last": the previous action, one-hot, and its reward;
    - "none": nothing, or a single 0 where there are no features either.
    """

    def __init__(self, problem: Problem, lanes: int, observation: str | None) -> None:
        self.observation = checks.choice("observation", observation or problem.default_observation, OBSERVATIONS)
        self.problem = problem.for_lanes(lanes)
        arms, rewards, unit = problem.n_arms, problem.reward_range, (0.0, 1.0)
        parts, self.show = {  # each part's number of values, and their bounds
            "stats": ([(arms, rewards), (arms + 1, unit)], self._show_stats),
            "last": ([(arms, unit), (1, rewards)], self._show_last),
            "none": ([(int(not problem.n_features), unit)], self._show_nothing),
        }[self.observation]
        sizes, bounds = zip((problem.n_features, (-problem.feature_bound, problem.feature_bound)), *parts, strict=True)
        low, high = np.repeat(np.array(bounds, float32).T, sizes, axis=1)
        self.space = Box(low, high)
        self.blank = np.zeros(len(low), float32)
        self.has_stats = self.observation == "stats"
        if self.has_stats:
            self.blank[-arms - 1 :] = 1
        self.n_arms, self.first = arms, problem.n_features
        self.obs = checks.zeros((lanes, len(low)), float32)
        self.tally = checks.zeros((lanes, arms, 2))  # pulls and total reward
        self.previous = np.zeros(lanes, np.int64)
        self.t = np.full(lanes, problem.horizon)  # no episode is in progress
        self.low, self.high = np.zeros(lanes, np.uint32), np.zeros(lanes, np.uint32)

    @cached_property
    def _bound_state(self) -> Pinned:
        return Pinned(Struct(self, ("begin", "pull")), self.problem.struct())

    def bind(self, function: Any, *types: Any) -> Any:
        """`function`, with a pointer to (episodes, problem) as its first argument."""
        return self._bound_state.bind(function, *types)

    def begin(self, problem: Any, lane: Int, seed: Int, episode: Int) -> None:
        low, high = episode_key(seed, episode)
        self.low[lane], self.high[lane], self.t[lane] = low, high, 0
        for arm in range(uint64(self.n_arms)):
            self.tally[lane, arm, 0] = self.tally[lane, arm, 1] = 0
        for j in range(uint64(len(self.blank))):
            self.obs[lane, j] = self.blank[j]
        problem.start(lane, stream(low, high, PROBLEM, 0))
        self._advance(problem, lane, 0)

    def pull(self, problem: Any, lane: Int, arm: Int) -> tuple[Real, Real, Int]:
        """Play one step, and return its reward, its regret and the arm replaced after it."""
        t = self.t[lane]
        mean = problem.expected(arm, lane)
        reward = problem.payout(mean, stream(self.low[lane], self.high[lane], LUCK, t))
        regret = problem.top[lane] - mean
        self.t[lane] = t + 1
        self.tally[lane, arm, 0] += 1
        self.tally[lane, arm, 1] += reward
        self.show(lane, arm, reward, float32(problem.horizon - t - 1) / float32(problem.horizon))
        return reward, regret, self._advance(problem, lane, t + 1) if t + 1 < problem.horizon else -1

    def _advance(self, problem: Any, lane: Int, t: Int) -> Int:
        problem.advance(lane, t, stream(self.low[lane], self.high[lane], WORLD, t))
        for j in range(uint64(self.first)):
            self.obs[lane, j] = problem.features[lane, j]
        arm = problem.replaced(lane)
        if arm >= 0:
            self.tally[lane, arm, 0] = self.tally[lane, arm, 1] = 0
            if self.has_stats:
                self.obs[lane, self.first + arm], self.obs[lane, self.first + self.n_arms + arm] = 0, 1
        return arm

    def _show_stats(self, lane: Int, arm: Int, reward: Real, time_left: Real) -> None:
        pulls, place = self.tally[lane, arm, 0], uint64(self.first) + arm
        self.obs[lane, place] = float32(self.tally[lane, arm, 1]) / float32(pulls)
        self.obs[lane, place + uint64(self.n_arms)] = inverse_sqrt_of_count(pulls + 1.0)
        self.obs[lane, uint64(self.first + 2 * self.n_arms)] = time_left

    def _show_last(self, lane: Int, arm: Int, reward: Real, time_left: Real) -> None:
        self.obs[lane, self.first + self.previous[lane]] = 0
        self.previous[lane] = arm
        self.obs[lane, self.first + self.previous[lane]] = 1
        self.obs[lane, self.first + self.n_arms] = reward

    def _show_nothing(self, lane: Int, arm: Int, reward: Real, time_left: Real) -> None:
        pass
