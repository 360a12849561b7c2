"""A policy's value by three estimators, with the interval of the doubly robust one."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ee_bench.offline.intervals import Margins, margins, paired
from ee_bench.offline.log import Log
from ee_gym.arrays import Floats

LOGGED = "logged"  # the label of the policy that wrote the log
HIDDEN_ODDS = 1.25  # how far estimated odds of showing an item may be from the true ones


@dataclass(frozen=True)
class Estimate:
    """Rewards per row. The fields are the columns of the table, in order."""

    value: float  # doubly robust
    low: float
    high: float
    vs_logged: float
    vs_logged_low: float
    vs_logged_high: float
    ips: float
    snips: float
    effective_rows: float
    unknown: float  # the share of the policy's choices that the log cannot value

    def spanning(self, other: Self) -> Self:
        """With intervals that take in the other's."""
        return replace(
            self,
            low=min(self.low, other.low),
            high=max(self.high, other.high),
            vs_logged_low=min(self.vs_logged_low, other.vs_logged_low),
            vs_logged_high=max(self.vs_logged_high, other.vs_logged_high),
        )


@dataclass(frozen=True)
class Doubt:
    """What an interval must allow for besides the luck of the rows that it has."""

    unknown: float  # a share of the policy's choices
    below: float  # how far those, and any error in the propensities, could move the value
    above: float
    missing_squares: float
    inflation: float


class Estimator:
    """`predicted` is the reward model's value for each row's own item."""

    def __init__(self, log: Log, predicted: Floats) -> None:
        self._log, self._residuals, self._mean = log, log.reward - predicted, float(log.reward.mean())

    @cached_property
    def _margins(self) -> Margins:
        reward = self._log.reward
        return margins(reward, np.ones(len(reward)), reward - self._mean, self._log.extremes)

    def logged(self) -> Estimate:
        """The logger's own value is its mean reward, whatever the propensities."""
        mean = self._mean
        low, high = self._within_bounds(mean - self._margins.below, mean + self._margins.above)
        return Estimate(mean, low, high, 0.0, 0.0, 0.0, mean, mean, float(self._log.size), 0.0)

    def estimate(self, weights: Floats, expected: Floats, doubt: Doubt) -> Estimate:
        """`weights` are the policy's chances over the logger's, and `expected` is the model's value of its choices."""
        log, mean = self._log, self._mean
        terms = expected + weights * self._residuals  # Dudik, Langford and Li (2011)
        own = margins(terms, weights, self._residuals, log.extremes, doubt.missing_squares, doubt.inflation)
        below, above = paired(own, self._margins, float(np.cov(terms, log.reward)[0, 1]) / log.size)
        raw = float(terms.mean())
        (value,) = self._within_bounds(raw)
        lowest, highest = min(raw, value) - doubt.below, max(raw, value) + doubt.above
        low, high = self._within_bounds(lowest - own.below, highest + own.above)
        logged = self.logged()
        earned, total = float(weights @ log.reward), float(weights.sum())
        return Estimate(
            value=value,
            low=low,
            high=high,
            vs_logged=value - mean,
            vs_logged_low=max(lowest - mean - below, low - logged.high),
            vs_logged_high=min(highest - mean + above, high - logged.low),
            ips=earned / log.size,
            snips=earned / total if total else math.nan,
            effective_rows=total**2 / float(weights @ weights) if total else 0.0,
            unknown=doubt.unknown,
        )

    def confounding(self, weights: Floats, propensity: Floats) -> float:
        """How far the value could move if the true odds of each row were within `HIDDEN_ODDS` of these."""
        return (HIDDEN_ODDS - 1) / 2 * float(np.mean(weights * (1 - propensity) * np.abs(self._residuals)))

    def _within_bounds(self, *values: float) -> list[float]:
        return np.clip(values, *self._log.bounds).tolist()
