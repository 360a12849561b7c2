"""All that an agent or `compare` may know of an environment before playing it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from ee_gym import checks

REWARD_KINDS = {
    "bernoulli": "within [0, 1]",
    "gaussian": "Gaussian",
    "real": "any numbers, which may or may not stay within [0, 1]",
    "gain": "the changes in a score, which shrink as it levels off",
    "normalised": "divided by a running estimate, which makes the first few far too large",
}
CLICK_MODELS = ("cascade", "position")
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
    slots: int | None = None  # the arms in a slate, or None if an action is one arm
    click_model: str | None = None  # for slates, one of CLICK_MODELS: "position" if attention is given, else "cascade"
    attention: Any = None  # by position, a tuple of each slot's chance of being seen: by default, `usual_attention`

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
        if self.slots is not None:
            self._check_slate()
        elif self.click_model is not None or self.attention is not None:
            raise ValueError("click_model and attention describe a slate: give its slots too")

    def _check_slate(self) -> None:
        checked = vars(self)
        checked["slots"] = slots = checks.integer("slots", self.slots, 1, checks.MAX_SLOTS)
        if slots > self.n_arms:
            raise ValueError(f"{slots} slots need at least as many arms, not {self.n_arms}")
        if self.click_model is None:
            checked["click_model"] = "cascade" if self.attention is None else "position"
        if checks.choice("click_model", self.click_model, CLICK_MODELS) == "position":
            checked["attention"] = usual_attention(slots) if self.attention is None else _falling(self.attention, slots)
        elif self.attention is not None:
            raise ValueError("attention is for click_model='position': under cascade, the user reads until a click")

    @property
    def action_space(self) -> gym.Space[Any]:
        if self.slots is None:
            return gym.spaces.Discrete(self.n_arms)
        return gym.spaces.MultiDiscrete([self.n_arms] * self.slots)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the environment's reward."""
        return () if self.copies is None else (self.copies,)

    @cached_property
    def action_shape(self) -> tuple[int, ...]:
        return self.shape if self.slots is None else (*self.shape, self.slots)


def usual_attention(slots: int) -> tuple[float, ...]:
    """The discount of DCG: 1, 0.63, 0.5, 0.43 and so on."""
    return tuple((1 / np.log2(np.arange(slots) + 2)).tolist())


def _falling(attention: ArrayLike, slots: int) -> tuple[float, ...]:
    values = checks.array("attention", attention, 1, 0, 1)
    if len(values) != slots:
        raise ValueError(f"attention must have a value for each of the {slots} slots, not {len(values)}")
    if not values.all() or (np.diff(values) > 0).any():
        raise ValueError(f"attention must be above zero and never rise, so list the slots best first: not {values}")
    return tuple(values.tolist())


class Unsuitable(ValueError):
    """An agent cannot play a task. A default line-up leaves such an agent out."""
