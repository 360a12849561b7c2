"""A policy and a problem joined into one compiled step, which the CPU and the GPU both run."""

from collections.abc import Callable

import numpy as np

from ee_agents import Policy
from ee_agents.engine.choosers import Chooser
from ee_bench.comparison.runners.runner import Runner
from ee_bench.report.record import MEASURES
from ee_gym import checks
from ee_gym.bandits.simulator import make_simulator
from ee_gym.compiler.fingerprint import is_users
from ee_gym.compiler.hints import eight_wide_if
from ee_gym.compiler.structs import Compilable
from ee_gym.kernels.casts import uint32, uint64
from ee_gym.kernels.maths import Int
from ee_gym.state import ARM

REGRET, BEST, REWARD = map(MEASURES.index, ("regret", "best", "reward"))
_DROPPED = -1  # in place of the arm of a reward whose item has retired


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
        self.arms, self.rewards = checks.zeros((self.every, lanes), np.int32), checks.zeros((self.every, lanes))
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
        slot = uint64(0) if self.every == 1 else uint64(t) % uint64(self.every)
        for lane in range(first, last):
            retired = simulator.advance(lane, t)
            if retired >= 0:
                policy.forget(uint64(retired), lane)
                for earlier in range(slot):
                    if self.arms[earlier, lane] == retired:
                        self.arms[earlier, lane] = _DROPPED
            policy.see(lane, problem.features[lane, : policy.n_features])
        chooser.choose(first, last, t, t)
        for lane in range(first, last):
            self.mean[lane] = simulator.pull(uint64(uint32(chooser.arms[lane])), lane)
        for lane in range(first, last):
            reward, regret = simulator.pay(self.mean[lane], lane, t)
            self.arms[slot, lane], self.rewards[slot, lane] = chooser.arms[lane], reward
            self.totals[REGRET, lane] += regret
            self.totals[BEST, lane] += 1.0 if regret == 0 else 0.0
            self.totals[REWARD, lane] += reward
            eight_wide_if(simulator.vectorises)
        if self.every > 1 and policy.n_features:
            for lane in range(first, last):
                for j in range(uint64(policy.n_features)):
                    self.features[slot, lane, j] = problem.features[lane, j]
        if slot == uint64(self.every - 1):
            for earlier in range(uint64(self.every)):
                for lane in range(first, last):
                    if not problem.has_turnover or self.arms[earlier, lane] != _DROPPED:
                        if self.every > 1:
                            policy.see(lane, self.features[earlier, lane])
                        policy.learn(uint64(uint32(self.arms[earlier, lane])), lane, self.rewards[earlier, lane])
