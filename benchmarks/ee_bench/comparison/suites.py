"""What `compare` does by default on each kind of environment. The environments themselves know nothing of it."""

import inspect
from collections.abc import Callable
from typing import ClassVar, cast

import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator

from ee_bench.report.advice import advise_recipe
from ee_bench.report.record import Record
from ee_gym import checks
from ee_gym.bandits.env import BanditEnv
from ee_gym.bandits.problem import Problem, ProblemLike, make_problem, options_of, problem_class
from ee_gym.bandits.replay import Replay
from ee_gym.bandits.slate_env import SlateEnv
from ee_gym.describing import Env
from ee_gym.retrieval.dataset import Dataset
from ee_gym.retrieval.env import NegativeSamplingEnv
from ee_gym.task import Task
from ee_gym.wrappers import RankReward

Options = dict[str, object]
BASELINES = ("random", "thompson", "ucb")
_MOST_PRODUCTS = 10**10  # for one agent, unless `runs` is given
_MOST_SCORES = 10**9  # likewise, on a log

# By the class of our own problem: the line-up, and the number of runs.
_BANDITS: dict[str, tuple[tuple[str, ...], int]] = {
    "ee_gym.bandits.stationary.Stationary": (
        ("random", "greedy", "epsilon-greedy", "explore-first", "softmax", "thompson", "ucb"),
        1000,
    ),
    "ee_gym.bandits.drifting.Drifting": (
        (
            *("random", "exp3", "thompson", "discounted-thompson", "sliding-window-thompson"),
            *("ucb", "discounted-ucb", "sliding-window-ucb"),
        ),
        300,
    ),
    "ee_gym.bandits.cold_start.ColdStart": (
        (
            *("random", "greedy", "epsilon-greedy:epsilon=0.1", "ucb", "kl-ucb"),
            *("thompson", "thompson:alpha=2,beta=98", "hierarchical-thompson"),
        ),
        64,
    ),
    "ee_gym.bandits.slates.Slates": (
        ("random", "greedy", "epsilon-greedy", "ucb", "kl-ucb", "thompson", "hierarchical-thompson"),
        1000,
    ),
    "ee_gym.bandits.contextual.Contextual": (
        ("random", "epsilon-greedy", "thompson", "ucb", "linucb", "linear-thompson", "hierarchical-linear"),
        200,
    ),
    "ee_gym.bandits.replay.Replay": (
        ("random", "greedy", "epsilon-greedy:epsilon=0.1", "kl-ucb", "thompson", "hierarchical-thompson", "gittins"),
        1000,
    ),
}


class Suite:
    """For any Gymnasium environment."""

    ranks_rewards: ClassVar[bool] = False  # whether agents get `RankReward`, unless they ask for the raw reward
    releases_gil: ClassVar[bool] = False  # whether its steps are long enough for threads to help a Python agent
    batch: ClassVar[int] = 4  # the copies in a vector env; each may hold a whole model

    def __init__(self, creator: Callable[..., object], registered: Options) -> None:
        self.creator, self.registered = creator, registered

    def defined_by(self) -> Callable[..., object]:
        """What has the docstring and the signature that describe the environment."""
        return self.creator

    def defaults(self) -> Options:
        """Its options, for `ee-gym list`."""
        return {option.name: option.default for option in inspect.signature(self.creator).parameters.values()}

    def prepare(self, options: Options) -> Options:
        """All the keywords for the entry point, checked, and with any log in them read once."""
        accepted = inspect.signature(self.creator).parameters
        if not any(option.kind is option.VAR_KEYWORD for option in accepted.values()):
            for name in options:
                checks.choice("option", name, accepted)
        return self.registered | options

    def varied(self, options: Options) -> Options:
        """The options under which runs differ in all that is a matter of chance."""
        return options

    def conclusions(self, record: Record, task: Task) -> list[str]:
        """What to tell the user beyond the ranking."""
        return []

    def problem(self, env: Env) -> Problem | None:
        """The rules of the unwrapped `env`, if they can be fused with a policy's."""
        return None

    def lineup(self, env: Env) -> tuple[str, ...]:
        return BASELINES

    def runs(self, env: Env) -> int:
        return 100

    def ranked(self, env: Env) -> Env:
        return RankReward(env) if self.ranks_rewards else env


class BanditSuite(Suite):
    batch = 256

    def defined_by(self) -> type[Problem]:
        return problem_class(cast(ProblemLike, self.registered["problem"]))

    def defaults(self) -> Options:
        kind = self.defined_by()
        defaults = options_of(kind) | {"observation": kind.default_observation}
        try:
            usual = make_problem(kind, {})
        except (TypeError, ValueError):  # it has an option with no default
            return defaults
        sizes = {"n_arms": usual.n_arms, "horizon": usual.horizon, "n_features": usual.n_features}
        return defaults | {name: size for name, size in sizes.items() if name in defaults}

    def prepare(self, options: Options) -> Options:
        own = self.registered | options
        display = {name: own.pop(name) for name in ("observation", "render_mode") if name in own}
        return {"problem": make_problem(cast(ProblemLike, own.pop("problem")), own)} | display

    def problem(self, env: Env) -> Problem:
        return cast(BanditEnv, env).problem

    def lineup(self, env: Env) -> tuple[str, ...]:
        """A user's problem may name its own, as `lineup`."""
        return tuple(getattr(self.problem(env), "lineup", ())) or self._usual(env)[0]

    def runs(self, env: Env) -> int:
        """Fewer where there are many features, as a linear policy's step costs their square for each arm."""
        problem = self.problem(env)
        affordable = _MOST_PRODUCTS // max(problem.horizon * problem.n_arms * problem.n_features**2, 1)
        return min(self._usual(env)[1], max(affordable, 4))

    def _usual(self, env: Env) -> tuple[tuple[str, ...], int]:
        names = (f"{base.__module__}.{base.__name__}" for base in type(self.problem(env)).__mro__)
        return next((_BANDITS[name] for name in names if name in _BANDITS), (BASELINES, 1000))


class ReplaySuite(BanditSuite):
    """A run is as long as the log."""

    def lineup(self, env: Env) -> tuple[str, ...]:
        return (*super().lineup(env), "hierarchical-linear") if self.problem(env).n_features else super().lineup(env)

    def runs(self, env: Env) -> int:
        problem = self.problem(env)
        return min(super().runs(env), max(_MOST_SCORES // (problem.horizon * problem.n_arms), 32))


class RetrievalSuite(Suite):
    """Gains shrink as training goes on, which would mislead a bandit policy."""

    ranks_rewards = releases_gil = True

    def prepare(self, options: Options) -> Options:
        return NegativeSamplingEnv.prepare(super().prepare(options))

    def varied(self, options: Options) -> Options:
        log = (self.registered | options).get("log")
        unsplit = log is not None and not isinstance(log, Dataset) and "split_seed" not in self.registered
        return {"split_seed": None} | options if unsplit else options

    def conclusions(self, record: Record, task: Task) -> list[str]:
        return advise_recipe(record, task.details["corrected"], task.details["has_bids"], task.details["spelt"])

    def lineup(self, env: Env) -> tuple[str, ...]:
        return (*cast(NegativeSamplingEnv, env).recipes, "random", "thompson", "auto")

    def runs(self, env: Env) -> int:
        """About 100 seconds' worth on one core."""
        own = cast(NegativeSamplingEnv, env)
        seconds = own.horizon * (0.003 + 0.8e-6 * own.block)
        return int(np.clip(100 / seconds / len(self.lineup(env)), 2, 16))


def suite_of(spec: EnvSpec) -> Suite:
    creator = load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point
    if creator is None:
        raise ValueError(f"{spec.id} has no entry point for a single environment")
    if creator in (BanditEnv, SlateEnv):
        is_replay = problem_class(spec.kwargs["problem"]) is Replay
        return (ReplaySuite if is_replay else BanditSuite)(creator, spec.kwargs)
    if isinstance(creator, type) and issubclass(creator, NegativeSamplingEnv):
        return RetrievalSuite(creator, spec.kwargs)
    return Suite(creator, spec.kwargs)
