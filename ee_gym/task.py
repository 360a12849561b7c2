"""All that an agent or `compare` may know of an environment before playing it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym

from ee_gym import checks

REWARD_KINDS = {
    "bernoulli": "within [0, 1]",
    "gaussian": "Gaussian",
    "real": "any numbers, which may or may not stay within [0, 1]",
    "gain": "the changes in a score, which shrink as it levels off",
    "normalised": "divided by a running estimate, which makes the first few far too large",
}
INCOMPARABLE = ("gain", "normalised")  # an early reward of these kinds cannot be set beside a late one


@dataclass(frozen=True)
class Task:
    """An environment as its outermost wrapper presents it. In your own program, any agent takes one in its place."""

    n_arms: int
    copies: int | None = None  # None for one environment, whose actions and rewards are not arrays
    horizon: int | None = None  # the steps in an episode
    reward_kind: str | None = None  # one of REWARD_KINDS, or None if unknown
    noise: float | None = None  # the standard deviation of rewards about their arm's mean, if known
    n_features: int = 0  # how many values at the start of an observation describe the user
    observation: str | None = None  # the name of the rest's layout: "other" if it has none, None with no environment
    observation_shape: tuple[int, ...] | None = None  # if it is a Box
    action_names: tuple[str, ...] = ()  # where the arms are not interchangeable
    has_regret: bool = True  # whether info["regret"] is the whole regret of each step
    has_best_arm: bool = True  # whether a regret of zero means that the best arm was pulled
    has_turnover: bool = False  # whether info["replaced"] marks arms that have gone to new items
    notes: tuple[str, ...] = ()  # for whoever reads the results
    details: Mapping[str, Any] = field(default_factory=dict, hash=False)  # JSON, for agents made for this environment

    def __post_init__(self) -> None:
        checked = vars(self)
        checked["n_arms"] = checks.integer("the number of arms", self.n_arms, 1, checks.MAX_ARMS)
        checked["n_features"] = checks.integer("n_features", self.n_features, 0)
        checked["action_names"], checked["notes"] = tuple(self.action_names), tuple(self.notes)
        if self.copies is not None:
            checked["copies"] = checks.integer("copies", self.copies, 1, checks.MAX_COPIES)
        if self.horizon is not None:
            checked["horizon"] = checks.horizon("horizon", self.horizon)
        if self.reward_kind is not None:
            checks.choice("reward_kind", self.reward_kind, REWARD_KINDS)
        if self.noise is not None:
            checked["noise"] = checks.non_negative("noise", self.noise)
        if self.observation_shape is not None:
            checked["observation_shape"] = tuple(map(int, self.observation_shape))

    @property
    def action_space(self) -> gym.spaces.Discrete:
        return gym.spaces.Discrete(self.n_arms)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of an action."""
        return () if self.copies is None else (self.copies,)


class Unsuitable(ValueError):
    """An agent cannot play a task. A default line-up leaves such an agent out."""
