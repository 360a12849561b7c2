"""The main loops still compile to vector instructions. A small change can stop that, and cost most of the speed."""

import re

import numpy as np
import pytest

from ee_agents import Averaging
from ee_bench.comparison.agents import agent_specs
from ee_bench.comparison.experiment import Experiment
from ee_bench.comparison.runners import fused
from ee_gym.compiler.structs import Struct
from ee_gym.kernels.random import normal


class Jitter(Averaging):
    def score(self, arm, lane, t, noise):
        return self.mean[arm, lane] + np.float32(0.3) * self.width[arm, lane] * normal(noise)


# Instructions that only one loop has, and which the explicit vectors of `argmax` do not use.
PAYOUTS, SUMS, ROOTS, PRODUCTS = r"fsub <\d+ x double>", r"fadd <\d+ x float>", r"sqrt\.v\d+f32", r"fma\.v\d+f64"


@pytest.mark.parametrize(
    ("env", "agent", "arms", "runs", "wanted"),
    [
        ("Bandit-v0", "ucb", 10, 1024, [SUMS, PAYOUTS]),
        ("Bandit-v0", "ucb", 1000, 1, [SUMS]),
        ("Bandit-v0", "thompson", 10, 1024, [ROOTS, PAYOUTS]),
        ("Bandit-v0", "thompson", 1000, 1, [ROOTS]),
        ("Bandit-v0", "gittins", 10, 1024, [ROOTS]),
        ("Bandit-v0", Jitter, 10, 1024, [ROOTS]),
        ("ContextualBandit-v0", "linucb", 10, 1024, [PRODUCTS]),
    ],
)
def test_the_fused_loop(env, agent, arms, runs, wanted):
    experiment = Experiment(env, {"n_arms": arms})
    (spec,), _ = agent_specs([agent], experiment, 0)
    runner = fused.Fused(experiment, spec, runs, 1)
    code = fused.LOOPS[runner.lanes].optimised_code(Struct(fused.Tile(runner, runner.lanes)).type, *fused.ARGUMENTS)
    loops = "".join(re.findall(r"^vector\.body.*?\n\n", code, re.MULTILINE | re.DOTALL))
    assert [pattern for pattern in wanted if not re.search(pattern, loops)] == []
    if agent == "thompson":  # both of its passes
        assert sum(bool(re.search(ROOTS, block)) for block in code.split("\n\n") if "declare" not in block) >= 2
