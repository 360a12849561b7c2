"""`compare`: play several agents on the same problems, with the same luck."""

import functools
import os
import platform
from collections.abc import Callable
from importlib.metadata import version

import numpy as np

import ee_gym
from ee_bench.comparison.agents import Agents, AgentSpec, agent_specs
from ee_bench.comparison.executors import ExecutorLike
from ee_bench.comparison.experiment import NEEDS, Experiment
from ee_bench.comparison.runners.fused import Fused
from ee_bench.comparison.runners.ordinary import Batched, Ordinary
from ee_bench.comparison.runners.runner import Runner
from ee_bench.comparison.scheduling import play_elsewhere, play_here
from ee_bench.report.record import Settings
from ee_bench.report.result import Result
from ee_gym import checks
from ee_gym.threads import thread_count

MAX_PULLS = 10**14  # for each agent: days of a core at the fastest


def compare(
    env: str = "Bandit-v0",
    agents: Agents | None = None,
    *,
    runs: int | None = None,
    seed: int = 0,
    update_every: int = 1,
    threads: int | None = None,
    executor: "ExecutorLike | None" = None,
    device: str = "cpu",
    progress: Callable[[int, int], None] | None = None,
    **options: object,
) -> Result:
    """Play `runs` episodes of the environment `env`, which takes `options`, with each agent.

    Args:
        agents: names such as "ucb:c=1" or classes, or a dict from label to either or to `factory(env, seed)`. Any
            object with `act` and `update` will do. A `Policy` given by name, class or `functools.partial` is fused with
            a bandit into one compiled loop. By default, a line-up that suits the environment.
        runs: by default, a number that suits the cost of the environment and the agents.
        seed: run i is the ordinary loop with `seed * 2**32 + i` as the seed of both environment and agent.
        update_every: agents get their rewards in batches, after every so many steps.
        threads: by default, all cores. No result depends on it.
        executor: a `concurrent.futures` executor or a Dask client, to play the runs in place of the threads.
        device: "cpu" or "cuda".
        progress: called now and then, from any thread, with the pulls just played and the total to play.
    """
    seed = checks.integer("seed", seed, 0, 2**31 - 1)
    update_every = checks.integer("update_every", update_every)
    threads = thread_count(threads)
    if checks.choice("device", device, ("cpu", "cuda")) == "cuda" and executor is not None:
        raise ValueError("device='cuda' runs on this machine's GPU, and cannot be combined with an executor")
    experiment = Experiment(env, options)
    task, horizon = experiment.task, experiment.horizon
    if not task.has_regret and task.reward_kind != "bernoulli":
        raise ValueError(f"{NEEDS}, and {experiment.name} reports neither the regret of every step nor plain clicks")
    specs, notes = agent_specs(agents, experiment, seed << 32)
    runs = _default_runs(experiment, specs) if runs is None else checks.integer("runs", runs, 1, checks.MAX_RUNS)
    checks.integer("runs x horizon", runs * horizon, 1, MAX_PULLS)
    checks.integer("runs x agents", runs * len(specs), 1, checks.MAX_ENTRIES)
    seeds = np.arange(seed << 32, (seed << 32) + runs, dtype=np.int64)
    runners = [_runner(spec, device)(experiment, spec, runs, update_every) for spec in specs]

    def report(pulls: int) -> None:
        if progress:
            progress(pulls, len(seeds) * horizon * len(specs))

    if executor is None:
        tallies = play_here(runners, seeds, threads, report)
    else:
        tallies = play_elsewhere(runners, seeds, executor, report)
    settings = Settings(
        env=experiment.name,
        options={name: _plain(value) for name, value in options.items()},
        horizon=horizon,
        runs=runs,
        seed=seed,
        update_every=update_every,
        device=device,
        has_regret=task.has_regret,
        has_best_arm=task.has_best_arm,
        shares_rows=False,
        actions=list(task.action_names),
        notes=[*task.notes, *notes],
        agents={spec.label: spec.details for spec in specs},
        versions=dict(_versions()),
    )
    result = Result(settings, seeds, experiment.steps, dict(zip(settings["agents"], tallies, strict=True)))
    settings["notes"] += experiment.suite.conclusions(result, task)
    return result


def _default_runs(experiment: Experiment, specs: list[AgentSpec]) -> int:
    affordable = [max(2, spec.default_pulls // experiment.horizon) for spec in specs if spec.default_pulls]
    return min([experiment.default_runs, *affordable])


def _runner(spec: AgentSpec, device: str) -> type[Runner]:
    if device == "cuda":
        from ee_bench.comparison.runners.cuda import Cuda

        return Cuda
    if spec.fuses:
        return Fused
    return Batched if spec.batched else Ordinary


def _plain(value: object) -> object:
    """An option as JSON can hold it. A data set is described, not copied."""
    if isinstance(value, np.ndarray | np.generic) and value.size <= 100_000 and value.dtype.kind in "biufU":
        return value.tolist()
    if isinstance(value, dict):
        return {str(name): _plain(member) for name, member in value.items()}
    if isinstance(value, list | tuple | range) and len(value) <= 100_000:
        return [_plain(member) for member in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, str | int | float | None):
        return value
    return f"<{type(value).__name__} {getattr(value, 'shape', getattr(value, 'name', ''))}".strip() + ">"


@functools.cache
def _versions() -> dict[str, str]:
    names = ("gymnasium", "numba", "numpy")
    return {"python": platform.python_version(), "ee-gym": ee_gym.__version__} | {name: version(name) for name in names}
