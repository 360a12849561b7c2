"""The speed tables of docs/benchmarks.md: python benchmarks/speed.py [SECTION...].

Peers are timed in the same run if they are installed: pip install river SMPyBandits mabwiser gymnax.
"""

import contextlib
import functools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

import ee_gym
import hand_tuned
import peers
from ee_agents import AGENTS, Policy, make, play
from ee_bench import compare
from ee_gym.describing import AnyEnv
from peers import Job
from reporting import print_table

Rows = Iterator[list[object]]
COPIES = 1024


def rate(job: Job) -> float:
    """Millions of pulls a second, by the clock: the best of at least three tries, after one to warm up."""
    job()
    rates, end = list[float](), time.perf_counter() + 0.4
    while len(rates) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        rates.append(job() / (time.perf_counter() - start) / 1e6)
    return max(rates)


def rate_of(pulls: int, function: Callable[..., object], *args: object, **options: object) -> float:
    return rate(lambda: (function(*args, **options), pulls)[1])


def compared(env: str, agent: str, runs: int, horizon: int, threads: int = 1, **options: Any) -> float:
    return rate_of(runs * horizon, compare, env, [agent], runs=runs, horizon=horizon, threads=threads, **options)


def looped(env: AnyEnv, agent: str, steps: int) -> float:
    def single() -> int:
        policy, (obs, _) = make(agent, env, 0), env.reset(seed=0)
        for _ in range(steps):
            action = policy.act(obs)
            next_obs, reward, _, _, _ = env.step(action)
            policy.update(obs, action, reward)
            obs = next_obs
        return steps

    def batch() -> int:
        return getattr(env, "num_envs", 1) * sum(1 for _ in play(env, make(agent, env, 0), steps, seed=0))

    return rate(batch if hasattr(env, "num_envs") else single)


def stepped(env: AnyEnv, steps: int) -> float:
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(steps)]

    def job() -> int:
        env.reset()
        for action in actions:
            env.step(action)
        return steps * getattr(env, "num_envs", 1)

    return rate(job)


def fastest(libraries: Mapping[str, Callable[[str], Job | None]], agent: str) -> str:
    rates = {}
    for name, build in libraries.items():
        with contextlib.suppress(ImportError):
            if job := build(agent):
                rates[name] = rate(job)
    return next((f"{rates[name]:.3g} ({name})" for name in sorted(rates, key=lambda name: -rates[name])), "")


def by_hand(name: str, runs: int, arms: int, horizon: int, prior: tuple[int, int] | None = None) -> float:
    """A hand-tuned loop, which draws its problems as `compare` does."""
    loop, rng, shape = getattr(hand_tuned, name), np.random.default_rng(0), (runs, arms)
    return rate_of(runs * horizon, lambda: loop(rng.beta(*prior, shape) if prior else rng.random(shape), horizon, rng))


def grid() -> Rows:
    """`compare` beside the hand-tuned loops, on one thread."""
    yield ["arms", "runs", "horizon", "Thompson", "hand-tuned", "ratio", "UCB", "hand-tuned", "ratio"]
    shapes = [(10, 1024, 2000), (100, 1024, 2000), (10, 16_384, 2000), (2, 1024, 2000), (1000, 32, 5000)]
    shapes += [(2, 1, 10**6), (10, 1, 10**6), (10, 8, 10**5), (100, 1, 200_000), (10_000, 1, 15_000)]
    shapes += [(2, 10**6, 10), (10, 10**6, 10), (100, 4096, 100), (10_000, 16, 200)]
    for arms, runs, horizon in shapes:
        row: list[object] = [arms, runs, horizon]
        for name, work in (("thompson", 10**7), ("ucb", 2 * 10**8)):
            theirs = by_hand(name, min(runs, max(1, work // (arms * horizon))), arms, horizon)  # some runs are enough
            ours = compared("Bandit-v0", name, runs, horizon, n_arms=arms)
            row += [ours, theirs, f"{ours / theirs:.1f}x"]
        yield row


def catalogue() -> Rows:
    """One run of Thompson sampling for 100,000 steps, with means from Beta(2, 98)."""
    yield ["arms", "`compare`", "hand-tuned", "ratio"]
    for arms in (1000, 10_000):
        ours = compared("Bandit-v0", "thompson", 1, 100_000, n_arms=arms, prior=(2, 98))
        theirs = by_hand("thompson", 1, arms, 10**8 // arms, (2, 98))  # its cost is the same at every step
        yield [arms, ours, theirs, f"{ours / theirs:.0f}x"]


def agents() -> Rows:
    """Every policy on 10 arms, through each interface, beside the fastest library that has it."""
    yield ["agent", "single loop", "fastest library", "vector loop", "`compare`", "fastest batched peer"]
    for name, kind in AGENTS.items():
        if issubclass(kind, Policy):
            env = "ee_gym/ContextualBandit-v0" if kind.contextual else "ee_gym/Bandit-v0"
            batched = fastest(peers.BATCH, name)
            if name == "linucb":
                rng = np.random.default_rng(0)
                theirs = rate_of(200_000, hand_tuned.linucb, rng.normal(size=(100, 10, 10)), 2000, rng)
                batched = f"{theirs:.3g} (hand-tuned)"
            single, vector = looped(gym.make(env), name, 2000), looped(gym.make_vec(env, COPIES), name, 500)
            yield [name, single, fastest(peers.ONE_RUN, name), vector, compared(env, name, COPIES, 2000), batched]


def environments() -> Rows:
    """Steps of one copy and of 1,024, with default options, and `compare` with the random policy."""
    yield ["environment", "single", "vector", "`compare`"]
    with tempfile.TemporaryDirectory() as folder:
        log, rng = Path(folder, "log.csv"), np.random.default_rng(0)
        rows = np.column_stack([rng.integers(10, size=10**5), rng.random(10**5) < 0.02])
        np.savetxt(log, rows, "%d", ",", header="item,clicked", comments="")
        for name in (name for name in ee_gym.ENVIRONMENTS if "Bandit" in name):
            env, options = f"ee_gym/{name}", dict[str, Any](log=log) if name.startswith("Replay") else {}
            single, vector = gym.make(env, **options), gym.make_vec(env, COPIES, **options)
            yield [name, stepped(single, 1000), stepped(vector, 1000), compared(env, "random", 4096, 2000, **options)]
    single, vector = gym.make("NegativeSampling-v0"), gym.make_vec("NegativeSampling-v0", 4)
    yield ["NegativeSampling-v0", stepped(single, 100), stepped(vector, 100), ""]
    with contextlib.suppress(ImportError):
        yield ["river's testbed", stepped(peers.river_testbed(), 1000), "", ""]
    with contextlib.suppress(ImportError):
        yield ["gymnax's bandit inside `scan`", "", rate(peers.gymnax_scan()), ""]


def threads() -> Rows:
    """`compare` on 10 arms, 8,192 runs of 2,000 pulls."""
    yield ["agent", "one thread", "two threads", "ratio"]
    for name in ("thompson", "ucb"):
        one, two = (compared("Bandit-v0", name, 8192, 2000, count) for count in (1, 2))
        yield [name, one, two, f"{two / one:.2f}x"]


def command() -> Rows:
    """The whole process, on all cores. Unix only."""
    yield ["command", "seconds", "peak MB"]
    lines = [
        "compare",
        "compare",
        "list",
        "compare --runs 1e6 --horizon 200",
        "compare --runs 1 --horizon 1e8 --agent ucb",
    ]
    with tempfile.TemporaryDirectory() as folder:
        for number, line in enumerate(lines):
            start, env = time.perf_counter(), os.environ | {"NUMBA_CACHE_DIR": folder}
            words = [sys.executable, "-m", "ee_bench", *line.split()]
            _, status, usage = os.wait4(subprocess.Popen(words, cwd=folder, env=env, stdout=subprocess.DEVNULL).pid, 0)
            if status:
                raise RuntimeError(f"ee-gym {line} failed")
            first = ", first time" if number == 0 else ""
            yield [f"`ee-gym {line}`{first}", time.perf_counter() - start, usage.ru_maxrss // 1024]


def gpu() -> Rows:
    """131,072 runs of 2,000 pulls on 10 arms. Not part of the default sections."""
    from numba import cuda

    yield ["agent", "card", "`compare`", "JAX"]
    for name in ("thompson", "ucb"):
        ours, card = compared("Bandit-v0", name, 131_072, 2000, device="cuda"), cuda.get_current_device().name
        yield [name, card, ours, fastest({"JAX": functools.partial(peers.jax_batch, runs=131_072)}, name)]


if __name__ == "__main__":
    # A child's peak memory starts from its parent's, so the command goes first, while this process is small.
    for section in sys.argv[1:] or ("command", "grid", "catalogue", "agents", "environments", "threads"):
        print(f"\n{section}: {globals()[section].__doc__} Rates are millions of pulls a second.\n")
        print_table(globals()[section]())
