"""An environment's `Task`, worked out from the inside outward: what it declares, then what each wrapper changes."""

import contextlib
import math
import numbers
import weakref
from collections.abc import Iterable
from dataclasses import fields, replace
from typing import Any, Protocol, TypeAlias, runtime_checkable

import gymnasium as gym
from gymnasium import vector, wrappers
from gymnasium.spaces import Box, Discrete, MultiDiscrete

from ee_gym import checks
from ee_gym.task import INCOMPARABLE, Task

Env: TypeAlias = gym.Env[Any, Any]
AnyEnv: TypeAlias = Env | vector.VectorEnv
Wrapper: TypeAlias = gym.Wrapper[Any, Any, Any, Any] | vector.VectorWrapper
TaskLike: TypeAlias = AnyEnv | Task | int

# Wrappers of these libraries go by name, as some are missing from older versions, or import JAX or torch.
_LIBRARIES = ("gymnasium.", "stable_baselines3.")
_KEEP_REWARDS = {
    "OrderEnforcing", "PassiveEnvChecker", "TimeLimit", "Autoreset", "RecordEpisodeStatistics", "DictInfoToList",
    "ArrayConversion", "FrameStackObservation", "ObservationWrapper", "VectorObservationWrapper", "ActionWrapper",
    "VectorActionWrapper", "RenderCollection", "RecordVideo", "HumanRendering", "AddWhiteNoise", "ObstructView",
    "Monitor",
}  # fmt: skip
_REPEAT_ACTIONS = {"RepeatAction", "MaxAndSkipObservation", "AtariPreprocessing"}
_RESCALE_REWARDS = _REPEAT_ACTIONS | {"RewardWrapper", "VectorRewardWrapper"}
_CHANGE_OBSERVATIONS = {"ObservationWrapper", "VectorObservationWrapper", "MaxAndSkipObservation"}
_KEEP_VALUES = {"FlattenObservation", "DtypeObservation"}  # of an observation that keeps its shape
_ASYNC_TASKS: weakref.WeakKeyDictionary[vector.AsyncVectorEnv, Task] = weakref.WeakKeyDictionary()
_NO_SLATES: dict[str, Any] = dict.fromkeys(("slots", "click_model", "attention"))
_CHANGE_ACTIONS = {"ActionWrapper", "VectorActionWrapper"}


@runtime_checkable
class Presenting(Protocol):
    """A wrapper that says what it changes."""

    def present(self, task: Task) -> Task: ...


def task_of(env: TaskLike) -> Task:
    """The task of an environment, a vector environment or a number of arms."""
    if isinstance(env, Task):
        return env
    if isinstance(env, numbers.Real):
        return Task(checks.integer("the number of arms", env, 1, checks.MAX_ARMS))
    _, actions = _spaces(env)
    if not (isinstance(actions, Discrete) and actions.start == 0) and not has_slates(env):
        raise ValueError(
            f"an agent needs a number of arms, or an environment with Discrete actions or slates, not {env!r}"
        )
    return _described(env)


def has_slates(env: object) -> bool:
    """Whether an action is a slate, whose rewards are in info["clicks"]."""
    return isinstance(_spaces(env)[1], MultiDiscrete) and _described(env).slots is not None


def is_bare(env: AnyEnv) -> bool:
    """Whether `env` has no wrapper but those with which `gym.make` checks calls."""
    while isinstance(env, gym.Wrapper) and type(env) in (wrappers.OrderEnforcing, wrappers.PassiveEnvChecker):
        env = env.env
    return not isinstance(env, gym.Wrapper | vector.VectorWrapper)


def _described(env: object) -> Task:
    if isinstance(env, gym.Wrapper | vector.VectorWrapper):
        return _through(env, _described(env.env))
    if isinstance(env, vector.SyncVectorEnv):
        return _in_common(map(_described, env.envs), env.num_envs)
    if isinstance(env, vector.AsyncVectorEnv):  # its copies are in other processes, so make them again
        if env not in _ASYNC_TASKS:
            copies = (make() for make in dict.fromkeys(env.env_fns))
            _ASYNC_TASKS[env] = _in_common(map(_describe_and_close, copies), env.num_envs)
        return _ASYNC_TASKS[env]
    declared = getattr(env, "task", None)
    if not isinstance(declared, Task):
        return _from_spaces(env)
    if declared.observation is None:  # a user's, who need not repeat what the spaces say
        seen = _from_spaces(env)
        return replace(declared, copies=seen.copies, observation="other", observation_shape=seen.observation_shape)
    return declared


def _describe_and_close(env: Env) -> Task:
    with contextlib.closing(env):
        return _described(env)


def _spaces(env: object) -> tuple[gym.Space[Any] | None, gym.Space[Any] | None]:
    """One copy's observation space and action space."""
    prefix = "single_" if isinstance(env, vector.VectorEnv) else ""
    return getattr(env, f"{prefix}observation_space", None), getattr(env, f"{prefix}action_space", None)


def _from_spaces(env: object) -> Task:
    """Someone else's environment, of which only the spaces and any `horizon` are known."""
    observations, actions = _spaces(env)
    task = Task(_arms(actions), getattr(env, "num_envs", None), getattr(env, "horizon", None))
    return observing(task, observations)


def _arms(actions: gym.Space[Any] | None) -> int:
    """Other actions count as one arm, until a wrapper further out makes them discrete."""
    return int(actions.n) if isinstance(actions, Discrete) else 1


def observing(task: Task, space: gym.Space[Any] | None) -> Task:
    """An observation of no known layout is all features."""
    shape = space.shape if isinstance(space, Box) else None
    return replace(
        task, n_features=0 if shape is None else math.prod(shape), observation="other", observation_shape=shape
    )


def _through(wrapper: Wrapper, task: Task) -> Task:
    if isinstance(wrapper, Presenting):
        return wrapper.present(task)
    known = {base.__name__ for base in type(wrapper).__mro__ if base.__module__.startswith(_LIBRARIES)}
    own_step = not type(wrapper).step.__module__.startswith(_LIBRARIES)
    task = _after_observations(wrapper, known, task)
    task = _after_actions(wrapper, known, task)
    if isinstance(wrapper, wrappers.TimeLimit):
        task = replace(task, horizon=min(wrapper._max_episode_steps, task.horizon or checks.MAX_HORIZON))
    if own_step or task.horizon is None:
        task = replace(task, horizon=getattr(wrapper, "horizon", task.horizon))
    if known & _RESCALE_REWARDS and task.has_regret:
        task = replace(task, notes=(*task.notes, f"Regret is that of the rewards beneath {type(wrapper).__name__}."))
    if task.slots:  # agents learn from info["clicks"]
        return task
    return _after_rewards(known, own_step, task)


def _after_observations(wrapper: Wrapper, known: set[str], task: Task) -> Task:
    space, inner = _spaces(wrapper)[0], _spaces(wrapper.env)[0]
    if known & _KEEP_VALUES and isinstance(space, Box) and space.shape == task.observation_shape:
        return task
    unchanged = not known & _CHANGE_OBSERVATIONS and (space is inner or space == inner)
    return task if unchanged else observing(task, space)


def _after_actions(wrapper: Wrapper, known: set[str], task: Task) -> Task:
    space, inner = _spaces(wrapper)[1], _spaces(wrapper.env)[1]
    if space != inner or (known & _CHANGE_ACTIONS and "StickyAction" not in known):
        _refuse_turnover(wrapper, task, "may number the arms anew")
        return replace(task, n_arms=_arms(space), action_names=(), details={}, **_NO_SLATES)
    if known & _REPEAT_ACTIONS:
        _refuse_turnover(wrapper, task, "drops the info of some steps")
        return replace(task, horizon=None, has_regret=False)
    return task


def _after_rewards(known: set[str], own_step: bool, task: Task) -> Task:
    """What is left of the knowledge of rewards. Clicks that may have changed are checked as they arrive."""
    if "NormalizeReward" in known:
        return replace(task, reward_kind="normalised", noise=None)
    if known & _RESCALE_REWARDS and "ClipReward" not in known and task.reward_kind not in INCOMPARABLE:
        return replace(task, reward_kind="real", noise=None)
    if own_step or not known & _KEEP_REWARDS:
        kinds = {"bernoulli": None, "gaussian": "real"}
        return replace(task, reward_kind=kinds.get(task.reward_kind or "", task.reward_kind), noise=None)
    return task


def _refuse_turnover(wrapper: Wrapper, task: Task, reason: str) -> None:
    if task.has_turnover:
        raise ValueError(
            f"{type(wrapper).__name__} {reason}, so info['replaced'] cannot say which arms to forget. "
            "If it can, give the wrapper a method present(task) that returns the task"
        )


def _in_common(tasks: Iterable[Task], copies: int) -> Task:
    """What holds for every copy."""
    first, *rest = tasks
    differing = {one.name for one in fields(Task) for task in rest if vars(task)[one.name] != vars(first)[one.name]}
    for name in differing & {"n_features", "observation", "action_names", "details", *_NO_SLATES}:
        raise ValueError(f"one agent cannot play copies that differ in their {name}")
    unknown: dict[str, Any] = {"horizon": None, "noise": None, "reward_kind": "real", "has_turnover": True}
    return replace(first, copies=copies, **{name: unknown[name] for name in differing & unknown.keys()})
