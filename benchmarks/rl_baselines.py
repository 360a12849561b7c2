"""PPO, A2C and DQN, online and trained, beside the classic policies: the tables and figures of docs/rl.md.

    python benchmarks/rl_baselines.py [adapter] [bandit] [retrieval] [--seeds N] [--scale 1] [--out docs/figures]

Every baseline of a regime gets the same tuning, on training seeds and problems that no reported figure uses.
"""

import argparse
import functools
import itertools
import math
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure

from ee_bench import compare
from ee_bench.report.figure import save_figure, style
from ee_bench.report.intervals import mean_and_half_width, plus_minus
from ee_bench.training import Trained, train
from ee_gym.sb3 import make_vec_env
from reporting import FIGURES, print_table

ALGORITHMS = ("ppo", "a2c", "dqn")
TUNING_SEED = 1000
TUNING_SHARE = 1 / 4  # of the steps and of the runs, for each setting tried
MARKS = {"classic": (6, "s"), "trained": (0, "o"), "online": (1, "^")}


@dataclass
class Study:
    env: str
    options: dict[str, Any]
    classics: tuple[str, ...]  # differences are from the first
    networks: tuple[str, ...]
    rates: tuple[float, ...]
    online_rates: tuple[float, ...]
    seeds: int
    steps: int
    runs: int
    online_runs: int

    def play(self, spec: str, runs: float, seed: int = 0) -> np.ndarray:
        return compare(self.env, [spec], runs=max(math.ceil(runs), 2), seed=seed, threads=1, **self.options).regret[
            spec
        ]

    def trained(self, algorithm: str, network: str, rate: float, seed: int) -> tuple[np.ndarray, Trained]:
        """Each run's regret under a newly trained policy, and that policy."""
        share, problems = (TUNING_SHARE, TUNING_SEED) if seed == TUNING_SEED else (1, 0)
        how = {"steps": math.ceil(self.steps * share), "network": network, "settings": {"learning_rate": rate}}
        policy = train(algorithm, self.env, seed=seed, **how, **self.options)  # type: ignore[arg-type]
        with tempfile.TemporaryDirectory() as folder:
            policy.save(path := Path(folder, "policy.npz"))
            return self.play(f"{algorithm}:checkpoint={path}", self.runs * share, problems), policy


STUDIES = {
    "bandit": Study(
        "Bandit-v0",
        {"n_arms": 10, "horizon": 100},
        ("thompson", "gittins", "greedy", "ucb", "random"),
        ("shared", "mlp"),
        rates=(1e-3, 3e-3, 1e-2),
        online_rates=(3e-3, 1e-2, 3e-2),
        seeds=3,
        steps=1_500_000,
        runs=10_000,
        online_runs=100,
    ),
    "retrieval": Study(
        "NegativeSampling-v0",
        {},
        ("random", "auto", "pu"),
        ("shared",),
        rates=(3e-3, 1e-2),
        online_rates=(3e-3, 1e-2),
        seeds=2,
        steps=3200,
        runs=16,
        online_runs=8,
    ),
}


@dataclass
class Row:
    agent: str
    regime: str
    regrets: list[np.ndarray]  # for each training seed, each run's
    chosen: str = ""
    policies: tuple[Trained, ...] = ()

    @property
    def regret(self) -> np.ndarray:
        return np.mean(self.regrets, axis=0)


Setting = TypeVar("Setting")


def best(name: str, tried: dict[Setting, np.ndarray]) -> Setting:
    print(f"tuning {name}:", "; ".join(f"{key} {regret.mean():.2f}" for key, regret in tried.items()), flush=True)
    return min(tried, key=lambda key: tried[key].mean())


def measure(study: Study, seeds: int) -> list[Row]:
    rows = [Row(spec, "classic", [study.play(spec, study.runs)]) for spec in study.classics]
    for algorithm in ALGORITHMS:
        grid = [
            f"network={n},learning_rate={rate}" for n, rate in itertools.product(study.networks, study.online_rates)
        ]
        runs = study.online_runs * TUNING_SHARE
        chosen = best(f"online {algorithm}", {one: study.play(f"{algorithm}:{one}", runs, TUNING_SEED) for one in grid})
        rows.append(Row(algorithm, "online", [study.play(f"{algorithm}:{chosen}", study.online_runs)], chosen))
    # The MLP is trained by PPO alone, to show what sharing weights is worth.
    for algorithm, network in [*(("ppo", network) for network in study.networks), ("a2c", "shared"), ("dqn", "shared")]:
        tried = {rate: study.trained(algorithm, network, rate, TUNING_SEED)[0] for rate in study.rates}
        rate = best(f"trained {algorithm}, {network}", tried)
        regrets, policies = zip(*(study.trained(algorithm, network, rate, seed) for seed in range(seeds)), strict=True)
        name = algorithm if network == "shared" else f"{algorithm}, MLP"
        rows.append(Row(name, "trained", list(regrets), f"learning_rate={rate}", policies))
    return sorted(rows, key=lambda row: row.regret.mean())


def gap(row: Row, reference: Row) -> tuple[float, float]:
    """The paired difference in regret, over the runs that both played."""
    return mean_and_half_width(row.regret - reference.regret[: len(row.regret)])


def table(rows: list[Row], reference: Row) -> Iterator[list[object]]:
    yield ["agent", "regime", "regret", f"vs {reference.agent}", "each seed", "training steps", "CPU s", "tuned to"]
    for row in rows:
        training: list[object] = ["", "", ""]
        if row.policies:
            each = ", ".join(f"{regret.mean():.2f}" for regret in row.regrets)
            seconds = np.mean([policy.cpu_seconds for policy in row.policies])
            training = [each, row.policies[0].checkpoint.settings["steps"], round(seconds)]
        estimates = plus_minus(*mean_and_half_width(row.regret)), plus_minus(*gap(row, reference))
        yield [row.agent, row.regime, *estimates, *training, row.chosen]


def figure(study: Study, rows: list[Row], reference: Row) -> Figure:
    """Regret beside the reference's and, where episodes are many enough to show it, the first seed's learning."""
    curves = study.env == "Bandit-v0"
    result = Figure((11 if curves else 7, 4.2), layout="constrained")
    result.suptitle(study.env + "".join(f", {name}={value}" for name, value in study.options.items()))
    bars, *others = result.subplots(1, 1 + curves, squeeze=False)[0]
    for regime, (index, marker) in MARKS.items():
        places = [place for place, row in enumerate(rows) if row.regime == regime]
        means, halves = zip(*(gap(rows[place], reference) for place in places), strict=True)
        bars.errorbar(means, places, xerr=halves, fmt=marker, color=style(index)["color"], label=regime)
    bars.set_yticks(range(len(rows)), [row.agent for row in rows])
    bars.set(xlabel=f"regret minus {reference.agent}'s, with 95% intervals", ylim=(len(rows) - 0.5, -0.5))
    bars.axvline(0, color="grey", linewidth=0.8)
    bars.spines[["top", "right"]].set_visible(False)
    bars.grid(alpha=0.25)
    bars.legend()
    for axes in others:
        for index, row in enumerate(row for row in rows if row.policies):
            row.policies[0].draw(axes, index, row.agent)
        axes.axhline(reference.regret.mean(), color="black", linewidth=0.8, label=reference.agent)
        axes.set_ylim(bottom=0)
        axes.legend()
    return result


def adapter_speed(copies: int = 1024) -> Iterator[list[object]]:
    """Our `VecEnv` and the library's, timed in turn: the median of five rounds."""
    from stable_baselines3.common.vec_env import DummyVecEnv

    yield ["horizon", "make_vec_env, steps/s", "DummyVecEnv, steps/s", "ratio"]
    actions = np.random.default_rng(0).integers(10, size=copies)
    for horizon in (2000, 100):
        make = functools.partial(gym.make, "ee_gym/Bandit-v0", horizon=horizon)
        envs = {make_vec_env("Bandit-v0", copies, 0, horizon=horizon): 2000, DummyVecEnv([make] * copies): 100}
        rates = []
        for env, steps in [*envs.items()] * 5:
            env.reset()
            started = time.process_time()
            for _ in range(steps):
                env.step(actions)
            rates.append(steps * copies / (time.process_time() - started))
        ours, theirs = np.median(np.reshape(rates, (-1, 2)), axis=0)
        yield [horizon, int(round(ours, -4)), int(round(theirs, -3)), ours / theirs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    names = ["adapter", *STUDIES]
    parser.add_argument("studies", nargs="*", help=f"any of {', '.join(names)}; by default, all")
    parser.add_argument(
        "--seeds", type=int, default=0, help="training seeds; by default, 3 for bandit and 2 for retrieval"
    )
    parser.add_argument("--scale", type=float, default=1, help="multiplies all steps and runs")
    parser.add_argument("--out", type=Path, default=FIGURES, help="the folder for the figures")
    args = parser.parse_args()
    if not set(args.studies) <= set(names) or args.seeds < 0 or not args.scale > 0:
        parser.error(f"studies must be among {', '.join(names)}, and --seeds and --scale above zero")
    for name in args.studies or names:
        if name == "adapter":
            print_table(adapter_speed())
            continue
        study = STUDIES[name]
        for size in ("steps", "runs", "online_runs"):
            setattr(study, size, math.ceil(getattr(study, size) * args.scale))
        rows = measure(study, args.seeds or study.seeds)
        reference = next(row for row in rows if row.agent == study.classics[0])
        print(f"\n{study.env}\n")
        print_table(table(rows, reference))
        save_figure(figure(study, rows, reference), args.out / f"rl-{name}.png")


if __name__ == "__main__":
    main()
