"""The contextual policies on real tables, beside Vowpal Wabbit if it is installed, for docs/choosing.md.

Mushroom and Shuttle are from the UCI repository, each with a header and its labels in the column `class`.
The users are those of a log from the Open Bandit Dataset.
"""

import argparse
import bisect
import importlib.util
import itertools
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from scipy.special import expit, logit
from sklearn.datasets import load_digits

import ee_gym
from ee_agents import make, play
from ee_bench import compare
from ee_gym.arrays import Floats
from ee_gym.bandits.contextual import Contextual
from ee_gym.describing import Env, task_of
from ee_gym.kernels.random import Noise, uniform
from ee_gym.logs import read_features
from ee_gym.logs.encoder import Encoder
from ee_gym.logs.features import Feature
from reporting import print_table

RUNS, ITEMS = 8, 34
OURS = ["hierarchical-linear", "linucb", "linear-thompson"]
THEIRS = {"ε-greedy": "--epsilon 0.05", "5 bags": "--bag 5", "16 bags": "--bag 16"}


class Mushrooms(Contextual):
    """A poisonous mushroom, which is worth -15, pays 5 or -35 (Riquelme, Tucker and Snoek 2018)."""

    def payout(self, mean: float, noise: Noise) -> float:
        if mean >= 0:
            return mean
        return 5.0 if uniform(noise) < 0.5 else -35.0


class VowpalWabbit:
    """On the same features as our policies. Each row's text is made once, so that it costs little of the time."""

    def __init__(self, env: Env, seed: int, options: str, texts: dict[bytes, str]) -> None:
        from vowpalwabbit import Workspace

        self.model = Workspace(f"--cb_explore {task_of(env).n_arms} {options} --random_seed {seed % 2**31} --quiet")
        self.rng, self.texts = np.random.default_rng(seed), texts

    def act(self, obs: np.ndarray) -> int:
        if (key := obs.tobytes()) not in self.texts:
            self.texts[key] = "| " + " ".join(f"f{j}:{obs[j]:g}" for j in np.flatnonzero(obs))
        self.text, luck = self.texts[key], self.rng.random()
        self.chances = self.model.predict(self.text)
        bounds = list(itertools.accumulate(self.chances))
        return bisect.bisect(bounds, luck * bounds[-1])

    def update(self, obs: np.ndarray, action: int, reward: float) -> None:
        self.model.learn(f"{action + 1}:{-reward}:{self.chances[action]} {self.text}")


def decisions(env_id: str, agent: Any, options: dict[str, Any]) -> int:
    """In a CPU second of the Python loop, the environment's step included: the best of three tries."""
    env, rates = gym.make(env_id, **options), []
    for _ in range(3):
        player = make(agent, env, 0) if isinstance(agent, str) else agent(env, 0)
        start = time.process_time()
        steps = sum(1 for _ in play(env, player, min(options["horizon"], 10_000), seed=0))
        rates.append(steps / (time.process_time() - start))
    return int(round(max(rates), -2))


def labelled(mushroom: str, shuttle: str) -> Iterator[list[object]]:
    ee_gym.register_bandit("Mushrooms-v0", Mushrooms)
    table, (pixels, digits) = read_features(mushroom, "class"), load_digits(return_X_y=True)
    eat_or_pass = np.outer(np.where(table.keys == "e", 5, -15), [1, 0])
    problems: dict[str, tuple[str, dict[str, Any]]] = {
        "Shuttle": ("ContextualBandit-v0", {"features": shuttle, "labels": "class", "horizon": 43_500}),
        "Mushroom": ("Mushrooms-v0", {"features": table.features, "rewards": eat_or_pass, "horizon": 50_000}),
        "digits": ("ContextualBandit-v0", {"features": pixels, "labels": digits, "horizon": 2000}),
    }
    agents: dict[str, Any] = {name: name for name in OURS}
    if importlib.util.find_spec("vowpalwabbit"):
        agents |= {f"VW {name}": partial(VowpalWabbit, options=flags, texts={}) for name, flags in THEIRS.items()}
    yield ["agent", *(heading for name in problems for heading in (name, "a second"))]
    for label, agent in agents.items():
        row: list[object] = [label]
        for env, options in problems.values():
            regret = compare(env, {label: agent}, runs=RUNS, threads=1, **options).regret[label]
            row += [f"{regret.mean():,.0f} ({regret.max():,.0f})", decisions(env, agent, options)]
        yield row


def click_rates(users: dict[str, Feature], effect: float, seed: int, alike: bool = False) -> Floats:
    """For each user and item. Items come from Beta(2, 398), and a category moves log odds by about `effect`."""
    rng, rows = np.random.default_rng(seed), Encoder.fit(users).transform(users).toarray()
    usual, weights = logit(rng.beta(2, 398, ITEMS)), rng.normal(0, effect, (rows.shape[1], 1 if alike else ITEMS))
    return expit(usual + (rows - rows.mean(0)) @ weights)


def low_clicks(log: str, worlds: int = 32, runs: int = 2, horizon: int = 200_000) -> Iterator[list[object]]:
    users = read_features(log, features=[f"user_feature_{number}" for number in range(4)]).features
    agents = ["hierarchical-thompson", "hierarchical-linear"]
    yield ["the features", "best possible", *agents, "ratio"]
    cases = {"mean nothing": (0, False), "move all items alike": (0.3, True), "move each item": (0.3, False)}
    for case, (effect, alike) in cases.items():
        best, earned = np.zeros(worlds), np.zeros((worlds, len(agents)))
        for seed in range(worlds):
            rates = click_rates(users, effect, seed, alike)
            options: dict[str, Any] = {"features": users, "rewards": rates, "horizon": horizon}
            regret = compare("ContextualBandit-v0", agents, runs=runs, seed=seed, threads=1, **options).regret
            best[seed] = rates.max(1).mean()
            earned[seed] = [best[seed] - regret[agent].mean() / horizon for agent in agents]
        blind, seeing = earned.mean(0)
        error = 1.96 * np.std(earned[:, 1] - seeing / blind * earned[:, 0], ddof=1) / worlds**0.5 / blind
        yield [case, *(f"{rate:.2%}" for rate in (best.mean(), blind, seeing)), f"{seeing / blind:.3f} ± {error:.3f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("mushroom", "shuttle", "open_bandit"):
        parser.add_argument(name)
    paths = parser.parse_args()
    print_table(labelled(paths.mushroom, paths.shuttle))
    print()
    print_table(low_clicks(paths.open_bandit))
