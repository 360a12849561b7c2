"""A policy and a problem joined into one compiled step, which the CPU and the GPU both run."""

import dataclasses
from typing import Any

import numpy as np
from numpy import float32, uint32, uint64

from ee_bench.comparison.runners.runner import Runner
from ee_gym import checks
from ee_gym.kernels.hints import eight_wide
from ee_gym.kernels.maths import Int
from ee_gym.kernels.random import LUCK, PROBLEM, WORLD, episode_key, stream
from ee_gym.kernels.snapshot import Snapshot
from ee_gym.kernels.structs import Struct, is_field


def _own_arrays(policy: Any) -> list[Any]:
    """The arrays that hold something for each lane. The others, which all lanes share, are made read-only."""
    own = []
    for name, values in list(vars(policy).items()):
        if is_field(name, values) and np.ndim(values):
            if policy.lanes == 1 or policy.lanes in values.shape:
                own += [values] * bool(values.flags.forc and values.flags.writeable and values.size)
            else:
                vars(policy)[name] = np.lib.stride_tricks.as_strided(values, writeable=False)
    return own


class Arena:
    """Methods work on the lanes from `first` up to `last`. They keep the order of events of `ee_agents.play`."""

    def __init__(self, runner: Runner, lanes: int, make_chooser: Any) -> None:
        entrant, problem = runner.entrant, runner.venue.problem
        assert entrant.rebuild and problem
        self._policy = entrant.rebuild(dataclasses.replace(entrant.task, copies=lanes), 0)
        self._state = _own_arrays(self._policy)
        self._problem = problem.for_lanes(lanes, self._policy.order)
        self._chooser = make_chooser(self._policy)
        self.every, self.marks = runner.update_every, runner.venue.steps
        self.low, self.high = np.zeros(lanes, uint32), np.zeros(lanes, uint32)
        self.totals, self.mean = np.zeros((3, lanes)), np.zeros(lanes)
        # Feedback that the policy has not been given yet.
        self.arms, self.rewards = checks.zeros((self.every, lanes), np.int32), checks.zeros((self.every, lanes))
        self.features = checks.zeros((self.every, lanes, self._policy.n_features), float32)

    def structs(self) -> tuple[Any, ...]:
        """(arena, policy, chooser, problem), for compiled code."""
        own = Struct(self, ("begin", "step"))
        return own, self._policy.struct(), self._chooser.struct(), self._problem.struct()

    def snapshot(self) -> Snapshot:
        """The policy's state before any play, for lanes that will be used again."""
        return Snapshot(self._state)

    def check(self) -> None:
        if self._chooser.broken[0]:
            self._policy.fail_on_nan()

    def begin(self, policy: Any, chooser: Any, problem: Any, lane: Int, seed: Int) -> None:
        policy.seeds[lane] = seed
        chooser.begin(policy, lane)
        low, high = episode_key(seed, 0)
        self.low[lane], self.high[lane] = low, high
        problem.start(lane, stream(low, high, PROBLEM, 0))
        self.totals[0, lane] = self.totals[1, lane] = self.totals[2, lane] = 0

    def step(self, policy: Any, chooser: Any, problem: Any, first: Int, last: Int, t: Int) -> None:
        slot = uint64(0) if self.every == 1 else uint64(t) % uint64(self.every)
        for lane in range(first, last):
            problem.advance(lane, t, stream(self.low[lane], self.high[lane], WORLD, t))
            retired = problem.replaced(lane)
            if retired >= 0:
                policy.forget(uint64(retired), lane)
                for earlier in range(slot):
                    if self.arms[earlier, lane] == retired:
                        self.arms[earlier, lane] = -1
            policy.see(lane, problem.features[lane])
        chooser.choose(policy, first, last, t)
        for lane in range(first, last):
            self.mean[lane] = problem.expected(uint64(uint32(chooser.arms[lane])), lane)
        for lane in range(first, last):
            reward = problem.payout(self.mean[lane], stream(self.low[lane], self.high[lane], LUCK, t))
            regret = problem.top[lane] - self.mean[lane]
            self.arms[slot, lane], self.rewards[slot, lane] = chooser.arms[lane], reward
            self.totals[0, lane] += regret
            self.totals[1, lane] += 1.0 if regret == 0 else 0.0
            self.totals[2, lane] += reward
            eight_wide()
        if self.every > 1 and policy.n_features:
            for lane in range(first, last):
                for j in range(uint64(policy.n_features)):
                    self.features[slot, lane, j] = problem.features[lane, j]
        if slot == uint64(self.every - 1):
            for earlier in range(uint64(self.every)):
                for lane in range(first, last):
                    if not problem.has_turnover or self.arms[earlier, lane] >= 0:
                        if self.every > 1:
                            policy.see(lane, self.features[earlier, lane])
                        policy.learn(uint64(uint32(self.arms[earlier, lane])), lane, self.rewards[earlier, lane])
