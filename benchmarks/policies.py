"""The regret table of docs/choosing.md: every policy on every kind of problem."""

from typing import Any

import numpy as np
from sklearn.datasets import load_digits

from ee_agents import AGENTS, Policy, make
from ee_bench import compare
from ee_bench.comparison.experiment import Experiment
from ee_bench.report.table import plus_minus
from ee_gym.task import Unsuitable
from reporting import print_table
from tables import click_rates

DIGITS, LABELS = load_digits(return_X_y=True)
KINDS = np.random.default_rng(0).geometric(0.4, (4, 10_000)).clip(max=6)  # four columns of six categories
USERS = {f"column {number}": np.array(list("abcdef"), object)[kinds - 1] for number, kinds in enumerate(KINDS)}
LOW_CLICKS = {"features": USERS, "rewards": click_rates(USERS, 0.3, seed=0), "horizon": 200_000}
# Each column: the environment, the number of runs, how late the feedback is, and the environment's options.
PROBLEMS: dict[str, tuple[str, int, int, dict[str, Any]]] = {
    "2 arms": ("Bandit-v0", 2048, 1, {"n_arms": 2}),
    "10 arms": ("Bandit-v0", 1024, 1, {}),
    "100 arms": ("Bandit-v0", 128, 1, {"n_arms": 100}),
    "late": ("Bandit-v0", 512, 100, {}),
    "3% clicks": ("Bandit-v0", 256, 1, {"prior": (3, 97), "horizon": 20_000}),
    "gradual": ("DriftingBandit-v0", 128, 1, {}),
    "abrupt": ("DriftingBandit-v0", 128, 1, {"drift": "abrupt"}),
    "new items": ("ColdStartBandit-v0", 32, 1, {}),
    "new, late": ("ColdStartBandit-v0", 32, 1000, {"prior": (2, 198), "horizon": 300_000}),
    "linear": ("ContextualBandit-v0", 256, 1, {}),
    "logistic": ("ContextualBandit-v0", 256, 1, {"reward": "logistic"}),
    "digits": ("ContextualBandit-v0", 16, 1, {"features": DIGITS / 16, "labels": LABELS}),
    "0.5% clicks": ("ContextualBandit-v0", 16, 1, LOW_CLICKS),
}
INFORMED = ["thompson", "gittins"]  # also played with the true prior, where that is not the flat one
LEARNING = ["bayes-ucb", "gittins"]  # and these with a learnt one


def column(env: str, runs: int, every: int, options: dict[str, Any]) -> dict[str, str]:
    experiment, agents = Experiment(env, options), {}
    for name in (name for name, kind in AGENTS.items() if issubclass(kind, Policy)):
        try:
            make(name, experiment.task)
            agents[name] = name
        except Unsuitable:
            pass  # it refuses this problem
    problem = experiment.problem
    assert problem
    if problem.reward_kind == "bernoulli" and (problem.prior_a, problem.prior_b) != (1, 1):
        agents |= {f"{name}, true prior": f"{name}:alpha={problem.prior_a},beta={problem.prior_b}" for name in INFORMED}
        agents |= {f"{name}, learnt prior": f"{name}:hierarchical=true" for name in LEARNING}
    rows = compare(env, agents, runs=runs, update_every=every, **options).summary()
    cells = {row["agent"]: plus_minus(row["regret"], row["regret_ci"]) for row in rows}
    return cells | {row["agent"]: f"**{cells[row['agent']]}**" for row in rows if row["vs_best"] <= row["vs_best_ci"]}


if __name__ == "__main__":
    columns = [column(*problem) for problem in PROBLEMS.values()]
    names = sorted({name for cells in columns for name in cells})
    print_table([["agent", *PROBLEMS], *([name, *(cells.get(name, "") for cells in columns)] for name in names)])
