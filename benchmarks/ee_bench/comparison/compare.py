"""`compare`: play several agents on the same problems, with the same luck."""

import functools
import os
import platform
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import numpy as np

from ee_bench.comparison.entrants import Entrant, enter
from ee_bench.comparison.runners.fused import Fused
from ee_bench.comparison.runners.ordinary import Batched, Ordinary
from ee_bench.comparison.runners.runner import Runner
from ee_bench.comparison.scheduling import play_elsewhere, play_here
from ee_bench.comparison.venue import Venue
from ee_bench.report.result import Result
from ee_gym import checks

MAX_PULLS = 10**14  # for each agent: days of a core at the fastest
MAX_THREADS = 4096


def compare(
    env: str = "Bandit-v0",
    agents: Any = None,
    *,
    runs: int | None = None,
    seed: int = 0,
    update_every: int = 1,
    threads: int | None = None,
    executor: Any = None,
    device: str = "cpu",
    progress: Callable[[int, int], None] | None = None,
    **options: Any,
) -> Result:
    """Play `runs` episodes of the environment `env`, which takes `options`, with each agent.

    Args:
        agents: names such as "ucb:c=1" or classes, or a dict from label to either or to `factory(env, seed)`. Any
            object with `act` and `update` will do; a `Policy` is fused with the environment into one compiled loop.
            By default, the environment's own line-up.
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
    threads = checks.integer("threads", _cores() if threads is None else threads, 1, MAX_THREADS)
    if checks.choice("device", device, ("cpu", "cuda")) == "cuda" and executor is not None:
        raise ValueError("device='cuda' runs on this machine's GPU, and cannot be combined with an executor")
    venue = Venue(env, options)
    affordable = runs is None
    runs = checks.integer("runs", venue.default_runs if runs is None else runs, 1, checks.MAX_RUNS)
    checks.integer("runs x horizon", runs * venue.horizon, 1, MAX_PULLS)
    entrants = enter(agents, venue, [seed << 32, (seed << 32) + runs - 1])
    if affordable:
        runs = min([runs, *(max(2, one.default_pulls // venue.horizon) for one in entrants if one.default_pulls)])
    checks.integer("runs x agents", runs * len(entrants), 1, checks.MAX_ENTRIES)
    seeds = np.arange(seed << 32, (seed << 32) + runs, dtype=np.int64)
    runners = [_runner(entrant, device)(venue, entrant, runs, update_every) for entrant in entrants]

    def report(pulls: int) -> None:
        if progress:
            progress(pulls, runs * venue.horizon * len(entrants))

    if executor is None:
        tallies = play_here(runners, seeds, threads, report)
    else:
        tallies = play_elsewhere(runners, seeds, executor, report)
    settings: Any = {"runs": runs, "seed": seed, "update_every": update_every, "device": device, "options": options}
    settings = {"env": venue.name, "horizon": venue.horizon, **settings, "options": _plain(settings["options"])}
    settings |= {"has_regret": venue.has_regret, "actions": list(venue.action_names), "notes": list(venue.notes)}
    settings |= {"has_best_arm": venue.has_regret and not venue.action_names}
    settings |= {"agents": {entrant.label: entrant.details for entrant in entrants}, "versions": dict(_versions())}
    return Result(settings, seeds, venue.steps, dict(zip(settings["agents"], tallies, strict=True)))


def _runner(entrant: Entrant, device: str) -> type[Runner]:
    if device == "cuda":
        from ee_bench.comparison.runners.cuda import Cuda

        return Cuda
    return Fused if entrant.rebuild else Batched if entrant.batched else Ordinary


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _plain(value: Any) -> Any:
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
    names = ("ee-gym", "gymnasium", "numba", "numpy")
    return {"python": platform.python_version()} | {name: version(name) for name in names}
