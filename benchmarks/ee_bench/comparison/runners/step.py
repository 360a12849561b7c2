"""A policy and a problem joined into one compiled step, which the CPU and the GPU both run."""

from collections.abc import Callable

import numpy as np

from ee_agents import Policy
from ee_agents.engine.choosers import Chooser
from ee_bench.comparison.runners.runner import Runner
from ee_bench.report.record import MEASURES
from ee_gym import checks
from ee_gym.bandits.simulator import make_simulator
from ee_gym.bandits.slates import Slates
from ee_gym.compiler.fingerprint import is_users
from ee_gym.compiler.hints import eight_wide_if
from ee_gym.compiler.structs import Compilable
from ee_gym.kernels.casts import uint32, uint64
from ee_gym.kernels.maths import Int, Real
from ee_gym.state import ARM

REGRET, BEST, REWARD = map(MEASURES.index, ("regret", "best", "reward"))
_DROPPED = -1  # in place of the first arm of an action that has an item which has retired


class FusedStep(Compilable):
    """Methods work on the lanes from `first` up to `last`. They keep the order of events of `ee_agents.play`."""

    compiled_methods = ("begin", "step")

    def __init__(self, runner: Runner, lanes: int, make_chooser: Callable[[Policy], Chooser]) -> None:
        problem, policy = runner.experiment.problem, runner.agent.for_lanes(lanes)
        assert problem
        self.chooser, self.simulator = make_chooser(policy), make_simulator(problem, lanes, policy._declared.order)
        self.horizon, self.marks = problem.horizon, runner.experiment.steps
        self.totals, self.mean = np.zeros((len(MEASURES), lanes)), np.zeros(lanes)
        # Feedback that the policy has not been given yet.
        self.every = runner.update_every
        shape = (self.every, self.chooser.slots, lanes)
        self.arms, self.rewards = checks.zeros(shape, np.int32), checks.zeros(shape)
        self.features = checks.zeros((self.every, lanes, policy.n_features), np.float32)

    def restarting(self) -> list[np.ndarray]:
        """The arrays that must be put back before a lane is used again."""
        policy = self.chooser.policy
        variables = policy._declared.restarting()
        if not is_users(type(policy)):  # our own `forget` clears all that concerns an arm
            variables = [variable for variable in variables if ARM not in variable.axes]
        return [variable.values for variable in variables] + self.simulator.restarting()

    def begin(self, lane: Int, seed: Int) -> None:
        self.chooser.clock.seed_lane(lane, seed)
        self.chooser.begin(lane)
        self.simulator.begin(lane, seed, 0)
        self.totals[REGRET, lane] = self.totals[BEST, lane] = self.totals[REWARD, lane] = 0

    def step(self, first: Int, last: Int, t: Int) -> None:
        chooser, simulator = self.chooser, self.simulator
        policy, problem = chooser.policy, simulator.problem
        now = uint64(0) if self.every == 1 else uint64(t) % uint64(self.every)  # this step's place among the pending
        for lane in range(first, last):
            retired = simulator.advance(lane, t)
            if retired >= 0:
                chooser.forget(uint64(retired), lane)
                for earlier in range(now):
                    for slot in range(chooser.slots):
                        if self.arms[earlier, slot, lane] == retired:
                            self.arms[earlier, 0, lane] = _DROPPED
            policy.see(lane, problem.features[lane, : policy.n_features])
        chooser.choose(first, last, t, t)
        self.pay(first, last, t, now)
        if self.every > 1 and policy.n_features:
            for lane in range(first, last):
                for j in range(uint64(policy.n_features)):
                    self.features[now, lane, j] = problem.features[lane, j]
        if now == uint64(self.every - 1):
            for earlier in range(uint64(self.every)):
                if self.every > 1:
                    for lane in range(first, last):
                        if self.is_kept(earlier, lane):
                            policy.see(lane, self.features[earlier, lane])
                self.teach(first, last, earlier)

    def is_kept(self, step: Int, lane: Int) -> bool:
        return not self.simulator.problem.has_turnover or self.arms[step, 0, lane] != _DROPPED

    def pay(self, first: Int, last: Int, t: Int, now: Int) -> None:
        chosen, simulator = self.chooser.arms, self.simulator
        for lane in range(first, last):
            self.mean[lane] = simulator.pull(uint64(uint32(chosen[0, lane])), lane)
        for lane in range(first, last):
            reward, regret = simulator.pay(self.mean[lane], lane, t)
            self.arms[now, 0, lane], self.rewards[now, 0, lane] = chosen[0, lane], reward
            self.count(lane, reward, regret)
            eight_wide_if(simulator.vectorises)

    def teach(self, first: Int, last: Int, step: Int) -> None:
        """Give the policy the rewards of one of the pending steps."""
        lane = first
        while lane < last:  # LLVM cannot vectorise a `range` around loops that it has written out
            if self.is_kept(step, lane):
                self.chooser.policy.learn(uint64(uint32(self.arms[step, 0, lane])), lane, self.rewards[step, 0, lane])
            lane += uint64(1)

    def count(self, lane: Int, reward: Real, regret: Real) -> None:
        self.totals[REGRET, lane] += regret
        self.totals[BEST, lane] += 1.0 if regret == 0 else 0.0
        self.totals[REWARD, lane] += reward


class FusedSlates(FusedStep):
    def __init__(self, runner: Runner, lanes: int, make_chooser: Callable[[Policy], Chooser]) -> None:
        super().__init__(runner, lanes, make_chooser)
        self.learns, self.learners = np.zeros(lanes, np.uint64), np.zeros(lanes, np.uint32)

    def pay(self, first: Int, last: Int, t: Int, now: Int) -> None:
        chosen, simulator = self.chooser.arms, self.simulator
        problem: Slates = simulator.problem  # type: ignore[assignment]
        for slot in range(problem.slots):
            for lane in range(first, last):
                self.arms[now, slot, lane] = arm = chosen[slot, lane]
                problem.shown[slot, lane] = simulator.pull(uint64(uint32(arm)), lane)
        lane = first
        while lane < last:
            reward, regret = simulator.pay_slate(lane, t)
            self.count(lane, reward, regret)
            lane += uint64(1)
            eight_wide_if(simulator.vectorises)
        for slot in range(problem.slots):
            for lane in range(first, last):
                self.rewards[now, slot, lane] = problem.clicks[slot, lane]

    def teach(self, first: Int, last: Int, step: Int) -> None:
        """The lanes that learn from a slot are listed first, so that no branch depends on a click."""
        chooser = self.chooser
        for slot in range(chooser.slots):
            lane = end = first
            while lane < last:
                arm, rewards = uint64(uint32(self.arms[step, slot, lane])), self.rewards[step]
                self.learns[lane] = self.is_kept(step, lane) and chooser.feedback.teaches(arm, lane, rewards, slot)
                lane += uint64(1)
            for lane in range(first, last):
                self.learners[end] = lane
                end += self.learns[lane]
            for place in range(first, end):
                lane = uint64(self.learners[place])
                chooser.policy.learn(uint64(uint32(self.arms[step, slot, lane])), lane, self.rewards[step, slot, lane])


def make_step(runner: Runner, lanes: int, make_chooser: Callable[[Policy], Chooser]) -> FusedStep:
    return (FusedSlates if runner.experiment.task.slots else FusedStep)(runner, lanes, make_chooser)
