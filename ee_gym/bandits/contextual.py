"""ContextualBandit-v0: the best arm depends on features that the agent sees first."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ee_gym import checks
from ee_gym.bandits.problem import Problem
from ee_gym.compiler.structs import Constant
from ee_gym.kernels.casts import float32, uint64
from ee_gym.kernels.maths import HALF, Int, exp, fma
from ee_gym.kernels.random import Noise, below, normal, part, uniform, word
from ee_gym.state import ARM, LANE, ROW


class Contextual(Problem):
    """Rewards that depend on a user's features, simulated or from a labelled data set.

    Each step brings `n_features` (10) features x: a constant and independent uniforms, with E|x|^2 = 1. Each reset
    draws standard normal weights w for `n_arms` (10) arms. An arm pays w.x plus Gaussian `noise` (`reward="linear"`),
    or 1 with probability 1 / (1 + exp(-w.x)) (`"logistic"`). With `features` and `labels`, each step brings a random
    row, the arms are the distinct labels in sorted order, and the row's own label pays 1.
    """

    default_observation = "none"

    def __init__(
        self,
        n_arms: int | None = None,
        horizon: int = 2000,
        n_features: int | None = None,
        reward: str | None = None,
        noise: float | None = None,
        features: ArrayLike | None = None,
        labels: ArrayLike | None = None,
    ) -> None:
        self.deal: Callable[[Int, Noise], None]
        if features is None and labels is None:
            self._simulate(10 if n_arms is None else n_arms, horizon, n_features, reward or "linear", noise)
        elif features is None or labels is None:
            raise ValueError("a data set needs both features and labels")
        elif any(option is not None for option in (n_arms, n_features, reward, noise)):
            raise ValueError("features and labels settle n_arms, n_features, reward and noise: leave those out")
        else:
            self._use_data(horizon, features, labels)
        self.weights = self.declare_state((self.n_arms, self.n_weights), (LANE, ARM, ROW), np.float32)

    def _simulate(self, n_arms: int, horizon: int, n_features: int | None, reward: str, noise: float | None) -> None:
        linear = checks.choice("reward", reward, ("linear", "logistic")) == "linear"
        size = checks.integer("n_features", 10 if n_features is None else n_features, 1, checks.MAX_FEATURES)
        super().__init__(n_arms, horizon, "gaussian" if linear else "bernoulli", noise, n_features=size)
        self.n_features = self.n_weights = Constant(size)
        self.feature_bound = math.sqrt(3 / size)
        self.mean_bound *= self.feature_bound * size
        self.deal = self._deal_linear if linear else self._deal_logistic

    def _use_data(self, horizon: int, features: ArrayLike, labels: ArrayLike) -> None:
        self.rows = checks.array("features", features, 2).astype(np.float32)
        self.classes, self.labels = _encode(labels, len(self.rows))
        size = checks.integer("the number of features", self.rows.shape[1], 1, checks.MAX_FEATURES)
        super().__init__(len(self.classes), horizon, n_features=size)
        self.n_weights = Constant(0)
        self.feature_bound = float(np.abs(self.rows).max()) or 1.0
        self.deal = self._deal_row

    def start(self, lane: Int, noise: Noise) -> None:
        for arm in range(self.n_arms):
            for j in range(self.n_weights):
                self.weights[lane, arm, j] = normal(part(noise, arm * self.n_weights + j))

    def advance(self, lane: Int, t: Int, noise: Noise) -> None:
        self.deal(lane, noise)
        self.find_top(lane)

    def _deal_linear(self, lane: Int, noise: Noise) -> None:
        for j in range(uint64(self.n_features)):
            self.features[lane, j] = (uniform(part(noise, j)) - HALF) * float32(2 * self.feature_bound)
        self.features[lane, 0] = self.feature_bound / math.sqrt(3)
        for arm in range(uint64(self.n_arms)):
            total = float32(0)
            for j in range(uint64(self.n_features)):
                total = fma(self.weights[lane, arm, j], self.features[lane, j], total)
            self.means[arm, lane] = total

    def _deal_logistic(self, lane: Int, noise: Noise) -> None:
        self._deal_linear(lane, noise)
        for arm in range(uint64(self.n_arms)):
            self.means[arm, lane] = 1 / (1 + exp(-self.means[arm, lane]))

    def _deal_row(self, lane: Int, noise: Noise) -> None:
        row = below(word(noise, 0), len(self.rows))
        for j in range(uint64(self.n_features)):
            self.features[lane, j] = self.rows[row, j]
        for arm in range(self.n_arms):
            self.means[arm, lane] = arm == self.labels[row]


def _encode(labels: ArrayLike, rows: int) -> tuple[list[object], NDArray[np.intp]]:
    """The distinct labels, and each row's place among them."""
    given = np.asarray(labels)
    if given.shape != (rows,):
        raise ValueError(f"labels must be one for each of the {rows} rows of features, not of shape {given.shape}")
    for row, label in enumerate(given.tolist()):
        if label is None or label != label:
            raise ValueError(f"labels[{row}] is missing ({label})")
    classes, codes = np.unique(given, return_inverse=True)
    return classes.tolist(), codes
