"""The environment of a comparison: an id with its options, checked and loaded once."""

import contextlib
import copy
import importlib
from dataclasses import replace
from typing import Any, Self

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec, find_highest_version, get_env_id, parse_env_id

import ee_gym
from ee_bench.comparison.suites import Options, suite_of
from ee_bench.report.record import Tally
from ee_gym import checks
from ee_gym.describing import Env, is_bare, task_of

POINTS = 200  # on each curve
NEEDS = "compare needs discrete actions, a horizon (as an attribute or a step limit) and info['regret']"


def find_spec(env_id: str) -> EnvSpec:
    """The registration behind an id, as `gym.make` finds it. Ours win over another package's of the same name."""
    if not isinstance(env_id, str):
        raise ValueError(
            f"give the environment by its id, such as 'Bandit-v0', with its options as keywords: not {env_id}"
        )
    module, _, name = env_id.rpartition(":")
    if module:
        importlib.import_module(module)
    ours = name.removeprefix("ee_gym/")
    if ours in ee_gym.ENVIRONMENTS and (module in ("", "ee_gym") or name not in gym.registry):
        return gym.spec(f"ee_gym/{ours}")
    with contextlib.suppress(gym.error.Error):
        namespace, stem, version = parse_env_id(name)
        return gym.spec(
            get_env_id(namespace, stem, find_highest_version(namespace, stem) if version is None else version)
        )
    return gym.spec(checks.choice("environment", name, ee_gym.ENVIRONMENTS))


class Experiment:
    """Small enough to send to a worker, apart from any log or table in it."""

    def __init__(self, env_id: str, options: Options, one_split: bool = False) -> None:
        """With `one_split`, runs on a log share its split, so that one run's test clicks reach no other's reward."""
        spec, own = find_spec(env_id), dict(options)
        if "max_episode_steps" in own:
            spec = replace(spec, max_episode_steps=checks.horizon("max_episode_steps", own.pop("max_episode_steps")))
        if "disable_env_checker" in own:
            spec = replace(spec, disable_env_checker=bool(own.pop("disable_env_checker")))
        self.name, self.suite = spec.id.removeprefix("ee_gym/"), suite_of(spec)
        self.options: dict[str, Any] = self.suite.prepare(own if one_split else self.suite.varied(own))
        self._spec = replace(spec, kwargs={})
        self.sample = env = self.make()  # to build agents on, before any run
        self.task, self.is_bare = task_of(env), is_bare(env)
        self.problem = self.suite.problem(env.unwrapped) if self.is_bare else None
        self.lineup, self.default_runs = self.suite.lineup(env.unwrapped), self.suite.runs(env.unwrapped)
        if self.task.horizon is None:
            raise ValueError(f"{NEEDS}, and {self.name}'s episodes are of no known length")
        self.horizon = self.task.horizon
        points = min(POINTS, self.horizon)
        self.steps = np.arange(1, points + 1) * self.horizon // points

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "sample"}

    def without_environment(self) -> Self:
        """A copy that keeps its problem, and cannot `make`. So it names none of a user's modules, and holds no log."""
        bare = copy.copy(self)
        del bare._spec, bare.suite, bare.options
        return bare

    def make(self) -> Env:
        """What `gym.make` gives, with any wrappers and step limit that the id was registered with."""
        return gym.make(self._spec, **self.options)

    def make_vec(self, copies: int) -> gym.vector.VectorEnv:
        native = self.is_bare and self._spec.vector_entry_point is not None
        return (
            gym.make_vec(self._spec, copies, **self.options)
            if native
            else gym.vector.SyncVectorEnv([self.make] * copies)
        )

    def tally(self, runs: int) -> Tally:
        return Tally.empty(runs, len(self.steps), len(self.task.action_names))
