"""The right way to drive an agent, across episode ends too."""

import inspect
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from ee_gym import checks


class Step(NamedTuple):
    """One step. In a batch, `real` is False for the filler step that follows an episode under next-step autoreset."""

    obs: Any
    action: Any
    reward: Any
    done: Any
    info: dict[str, Any]
    real: Any


def play(env: Any, agent: Any, steps: int | None = None, seed: Any = None, update_every: int = 1) -> Iterator[Step]:
    """Reset `env` with `seed`, then yield `steps` steps of `agent`, or one episode if `steps` is None.

    The agent never learns from a filler step, forgets a problem when the next one starts, and forgets replaced arms.
    Rewards reach it every `update_every` steps and at the end; those of a past episode or a retired item never do.
    """
    checks.integer("update_every", update_every)
    counter = itertools.count(1) if steps is None else range(1, checks.integer("steps", steps, 0) + 1)
    drive = _play_batch if isinstance(env, VectorEnv) else _play_one
    return drive(env, agent, counter, steps is None, seed, update_every)


def _play_one(env: Any, agent: Any, counter: Any, once: bool, seed: Any, every: int) -> Iterator[Step]:
    obs, _ = env.reset(seed=seed)
    pending: list[Any] = []
    done = False
    for t in counter:
        if done:
            obs, _ = env.reset()
            pending.clear()
            agent.reset()
        action = agent.act(obs)
        next_obs, reward, terminated, truncated, info = env.step(action)
        done = terminated or truncated
        pending.append((obs, action, reward))
        if t % every == 0:
            for feedback in pending:
                agent.update(*feedback)
            pending.clear()
        if "replaced" in info and info["replaced"].any():
            pending = [feedback for feedback in pending if not info["replaced"][feedback[1]]]
            if hasattr(agent, "reset") and "arms" in inspect.signature(agent.reset).parameters:
                agent.reset(arms=info["replaced"])
        yield Step(obs, action, reward, done, info, True)
        obs = next_obs
        if done and once:
            break
    for feedback in pending:
        agent.update(*feedback)


def _play_batch(env: Any, agent: Any, counter: Any, once: bool, seed: Any, every: int) -> Iterator[Step]:
    mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
    obs, _ = env.reset(seed=seed)
    real, lanes = np.ones(env.num_envs, bool), np.arange(env.num_envs)
    finished, renewed = ~real, ~real
    pending: list[Any] = []

    def deliver() -> None:
        for *feedback, where in pending:
            agent.update(*feedback, where=where)
        pending.clear()

    for t in counter:
        if np.count_nonzero(renewed):
            if mode is AutoresetMode.DISABLED:
                obs, _ = env.reset(options={"reset_mask": renewed})
            for *_, where in pending:
                where &= ~renewed
            agent.reset(where=renewed)
        action = agent.act(obs)
        next_obs, reward, terminated, truncated, info = env.step(action)
        done = terminated | truncated
        pending.append((obs, action, reward, real.copy()))
        if t % every == 0:
            deliver()
        if "replaced" in info and info["replaced"].any():
            for _, earlier, _, where in pending:
                where &= ~info["replaced"][lanes, earlier]
            agent.reset(arms=info["replaced"])
        yield Step(obs, action, reward, done, info, real)
        obs, renewed = next_obs, done
        if mode is AutoresetMode.NEXT_STEP:
            renewed, real = ~real, ~done
        if once and np.logical_or(finished, done, out=finished).all():
            break
    deliver()
