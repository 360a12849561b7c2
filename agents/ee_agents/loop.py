"""The right way to drive an agent, across episode ends too."""

import copy
import inspect
import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Protocol, cast

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from ee_gym import checks
from ee_gym.arrays import Mask
from ee_gym.describing import AnyEnv, Env, has_slates
from ee_gym.env import Info, SeededEnv
from ee_gym.vector import LaneVectorEnv

Value = Any  # whatever the environment gives or takes: a number, an array for a batch, or a tensor


class Player(Protocol):
    """The least that an agent has. To go on past an episode it also needs `reset`, and in a batch, `where=`."""

    def act(self, obs: Value, /) -> Value: ...
    def update(self, obs: Value, action: Value, reward: Value, /) -> None: ...


class _Resettable(Protocol):
    """What `play` calls on an agent that goes on past an episode, or plays a batch."""

    def act(self, obs: Value, /) -> Value: ...
    def update(self, obs: Value, action: Value, reward: Value, /, where: Mask | None = None) -> None: ...
    def reset(self, where: Mask | None = None, arms: Mask | None = None) -> None: ...


class Step(NamedTuple):
    """One step. In a batch, `real` is False for the filler step that follows an episode under next-step autoreset.

    `info` is that of the step itself, also where same-step autoreset has moved it to "final_info".
    """

    obs: Value
    action: Value
    reward: Value
    done: Value
    info: Value
    real: Value


def play(
    env: AnyEnv, agent: Player, steps: int | None = None, seed: checks.Seed = None, update_every: int = 1
) -> Iterator[Step]:
    """Reset `env` with `seed`, then yield `steps` steps of `agent`, or one episode if `steps` is None.

    The agent never learns from a filler step, forgets a problem when the next one starts, and forgets replaced arms.
    Rewards reach it every `update_every` steps and at the end; those of a past episode or a retired item never do.
    The reward that it gets for a slate is info["clicks"].
    """
    every = checks.integer("update_every", update_every)
    counter = itertools.count(1) if steps is None else range(1, checks.integer("steps", steps, 0) + 1)
    player = cast(_Resettable, agent)
    runs = _Batch(env, player) if isinstance(env, VectorEnv) else _OneRun(env, player)
    return _play(runs, counter, steps is None, seed, every)


def _play(runs: "_OneRun | _Batch", counter: Iterable[int], once: bool, seed: Value, every: int) -> Iterator[Step]:
    """The order of events, which `compare`'s compiled loop also keeps."""
    runs.obs, _ = runs.env.reset(seed=seed)
    for t in counter:
        step, retired = runs.step()
        if t % every == 0:
            runs.deliver()
        else:  # the agent may reuse its array of actions
            obs, action, *rest = runs.pending[-1]
            runs.pending[-1] = (obs, _copy(action), *rest)
        if retired is not None:
            runs.retire(retired)
        yield step
        if once and runs.finished:
            break
    runs.deliver()


class _OneRun:
    obs: Value

    def __init__(self, env: Env, agent: _Resettable) -> None:
        self.env, self.agent, self.finished = env, agent, False
        self.reuses_arrays, self.has_slates = not isinstance(env, SeededEnv), has_slates(env)
        self.pending: list[tuple[Value, ...]] = []  # obs, action, reward

    def step(self) -> tuple[Step, Mask | None]:
        """The step, and any arms that were replaced after it."""
        if self.finished:
            self.obs, _ = self.env.reset()
            self.pending.clear()
            self.agent.reset()
        obs = _copy(self.obs) if self.reuses_arrays else self.obs
        action = self.agent.act(obs)
        self.obs, reward, terminated, truncated, info = self.env.step(action)
        self.finished = done = terminated or truncated
        self.pending.append((obs, action, _copy(info["clicks"]) if self.has_slates else reward))
        retired = _retired(info["replaced"], 1) if "replaced" in info else None
        return Step(obs, action, reward, done, info, True), retired

    def deliver(self) -> None:
        for obs, action, reward in self.pending:
            self.agent.update(obs, action, reward)
        self.pending.clear()

    def retire(self, arms: Mask) -> None:
        self.pending = [(obs, action, reward) for obs, action, reward in self.pending if not arms[action].any()]
        if _can_forget(self.agent):
            self.agent.reset(arms=arms)


class _Batch:
    obs: Value

    def __init__(self, env: VectorEnv, agent: _Resettable) -> None:
        self.env, self.agent, self.finished = env, agent, False
        self.mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self.reuses_arrays, self.has_slates = not isinstance(env, LaneVectorEnv), has_slates(env)
        self.pending: list[tuple[Value, ...]] = []  # obs, action, reward, where
        self.real = np.ones(env.num_envs, bool)  # whether each copy's next step is no filler
        self.has_fillers = False
        self.renewing: Mask | None = None  # the copies whose next step is the first of a new episode, if any
        self.ended = ~self.real  # whether it has ever ended one

    def step(self) -> tuple[Step, Mask | None]:
        if self.renewing is not None:
            self._renew(self.renewing)
        obs, real = _copy(self.obs) if self.reuses_arrays else self.obs, self.real
        action = self.agent.act(obs)
        self.obs, reward, terminated, truncated, info = self.env.step(action)
        done = np.asarray(terminated | truncated)
        if self.reuses_arrays:
            reward = _copy(reward)
        if self.has_fillers or np.count_nonzero(done):
            self._note_ends(done)
        if self.mode is AutoresetMode.SAME_STEP:
            info = [one | one.get("final_info", {}) for one in info] if isinstance(info, list) else _with_finals(info)
        self.pending.append((obs, action, _clicks(info, action) if self.has_slates else reward, real.copy()))
        return Step(obs, action, reward, done, info, real), self._replaced(info)

    def _note_ends(self, done: Mask) -> None:
        self.ended |= done
        self.finished = bool(self.ended.all())
        if self.mode is AutoresetMode.NEXT_STEP:
            self.renewing, self.real, self.has_fillers = _if_any(~self.real), ~done, bool(done.any())
        else:
            self.renewing = done

    def _renew(self, copies: Mask) -> None:
        self.renewing = None
        if self.mode is AutoresetMode.DISABLED:
            self.obs, _ = self.env.reset(options={"reset_mask": copies.copy()})
        for *_, where in self.pending:
            where &= ~copies
        self.agent.reset(where=copies)

    def _replaced(self, info: Info | list[Info]) -> Mask | None:
        if isinstance(info, dict):
            return _retired(info["replaced"], 2) if "replaced" in info else None
        masks = {lane: np.asarray(one["replaced"]) for lane, one in enumerate(info) if "replaced" in one}
        if not masks:
            return None
        nothing = np.zeros_like(next(iter(masks.values())))
        return _retired([masks.get(lane, nothing) for lane in range(len(info))], 2)

    def deliver(self) -> None:
        for obs, action, reward, where in self.pending:
            self.agent.update(obs, action, reward, where=where)
        self.pending.clear()

    def retire(self, arms: Mask) -> None:
        for _, action, _, where in self.pending:
            where &= ~np.take_along_axis(arms, np.reshape(action, (len(arms), -1)), 1).any(1)
        self.agent.reset(arms=arms)


def _copy(value: Value) -> Value:
    if isinstance(value, int | float):
        return value
    return value.copy() if isinstance(value, np.ndarray) else copy.deepcopy(value)


def _clicks(info: Info | list[Info], action: Value) -> Mask:
    """A filler step has none."""
    clicks = np.zeros(np.shape(action), bool)
    if isinstance(info, list):
        return np.array([one.get("clicks", none) for one, none in zip(info, clicks, strict=True)])
    return _copy(info.get("clicks", clicks))


def _can_forget(agent: object) -> bool:
    """Whether it has `reset(arms=)`, which a plain agent need not."""
    try:
        inspect.signature(getattr(agent, "reset", None)).bind(arms=None)  # type: ignore[arg-type]
    except TypeError:
        return False
    return True


def _retired(replaced: Value, ndim: int) -> Mask | None:
    """Unless it has a flag for each arm, someone else's info["replaced"] is about something else."""
    return _if_any(replaced) if np.ndim(replaced) == ndim else None


def _if_any(flags: Value) -> Mask | None:
    mask = np.asarray(flags, bool)
    return mask if mask.any() else None


def _with_finals(info: Info) -> Info:
    return _merged(info, info["final_info"]) if "final_info" in info else info


def _merged(info: Info, finals: Info) -> Info:
    """A vector environment's `info`, with the entries of `finals` for the copies that their masks mark."""
    merged = finals | info
    for key in info.keys() & finals.keys():
        if key.startswith("_"):
            merged[key] = info[key] | finals[key]
        elif isinstance(info[key], dict):
            merged[key] = _merged(info[key], finals[key])
        else:
            merged[key], ended = _copy(info[key]), finals[f"_{key}"]
            merged[key][ended] = finals[key][ended]
    return merged
