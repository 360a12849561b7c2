"""Where a comparison is played: an environment id with its options, checked and loaded once."""

import inspect
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import load_env_creator

import ee_gym
from ee_agents.task import describe
from ee_gym import checks
from ee_gym.bandits.problem import Problem, make_problem

POINTS = 200  # on each curve
_DISPLAY = ("observation", "render_mode")  # the options of a bandit environment that are not its problem's


def find_spec(env_id: str) -> Any:
    """The registration behind an id. Ours win over another package's of the same name."""
    if not isinstance(env_id, str):
        raise ValueError(
            f"give the environment by its id, such as 'Bandit-v0', with its options as keywords: not {env_id}"
        )
    name = env_id.removeprefix("ee_gym:").removeprefix("ee_gym/")
    if name not in ee_gym.ENVIRONMENTS and name in gym.registry:
        return gym.spec(name)
    return gym.spec(f"ee_gym/{checks.choice('environment', name, ee_gym.ENVIRONMENTS)}")


def defining_class(spec: Any) -> Any:
    """The class whose signature and docstring describe an environment's options."""
    kind = spec.kwargs.get("problem", spec.entry_point)
    return load_env_creator(kind) if isinstance(kind, str) else kind


class Venue:
    """Small enough to send to a worker, apart from any log or table in it."""

    def __init__(self, env_id: str, options: dict[str, Any]) -> None:
        self.spec = find_spec(env_id)
        self.name = self.spec.id.removeprefix("ee_gym/")
        kind = defining_class(self.spec)
        self.problem: Problem | None = None
        if isinstance(kind, type) and issubclass(kind, Problem):
            options = {name: value for name, value in self.spec.kwargs.items() if name != "problem"} | options
            self.problem = make_problem(kind, {name: options[name] for name in options if name not in _DISPLAY})
            self.options = {"problem": self.problem} | {name: options[name] for name in options if name in _DISPLAY}
        else:
            accepted = inspect.signature(kind).parameters
            for name in () if any(one.kind is one.VAR_KEYWORD for one in accepted.values()) else options:
                checks.choice("option", name, accepted)
            options = self.spec.kwargs | options
            self.options = kind.prepare(options) if hasattr(kind, "prepare") else options
        source = self.problem or self.make()
        if describe(source, "horizon") is None:
            raise ValueError(f"{self.name} has no `horizon`, so its regret curves have no common length")
        self.horizon: int = describe(source, "horizon")
        self.lineup: tuple[str, ...] = describe(source, "lineup", Problem.lineup)
        self.default_runs: int = describe(source, "default_runs", 100)
        self.notes: tuple[str, ...] = describe(source, "notes", ())
        self.has_regret: bool = describe(source, "has_regret", True)
        self.action_names: tuple[str, ...] = describe(source, "action_names", ())
        self.pays_gains: bool = describe(source, "reward_kind") == "gain"
        points = min(POINTS, self.horizon)
        self.steps = np.arange(1, points + 1) * self.horizon // points

    def make(self, ranked: bool = False) -> Any:
        """A single environment; `ranked` turns shrinking gains into the ranks that bandit policies need."""
        env = self._create(self.spec.entry_point)
        if ranked and self.pays_gains:
            from ee_gym.wrappers import RankReward

            return RankReward(env)
        return env

    def make_vec(self, copies: int) -> Any:
        if self.spec.vector_entry_point is None:
            return gym.vector.SyncVectorEnv([self.make] * copies)
        return self._create(self.spec.vector_entry_point, num_envs=copies)

    def _create(self, entry_point: Any, **extra: Any) -> Any:
        creator = load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point
        return creator(**self.options | extra)
