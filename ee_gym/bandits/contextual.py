"""ContextualBandit-v0: the best arm depends on features that the agent sees first."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ee_gym import checks
from ee_gym.bandits.sparse_users import SparseUsers
from ee_gym.compiler.hints import sixteen_at_a_time, unrolled_if
from ee_gym.compiler.structs import Constant
from ee_gym.kernels.casts import float32, float64, uint64
from ee_gym.kernels.maths import HALF, ZERO, Int, Real, exp, fma
from ee_gym.kernels.random import Noise, below, normal, part, uniform, word
from ee_gym.state import LANE, ROW
from ee_gym.task import Task

if TYPE_CHECKING:
    from ee_gym.bandits.dataset import Dataset
    from ee_gym.logs.header import Features

PADDING = 16  # float32s in a vector


class Contextual(SparseUsers):
    """Rewards that depend on a user's features, simulated or from a table.

    Each step brings `n_features` (10) features x: a constant and independent uniforms, with E|x|^2 = 1. Each reset
    draws standard normal weights w for `n_arms` (10) arms. An arm pays w.x plus Gaussian `noise` (`reward="linear"`),
    or 1 with probability 1 / (1 + exp(-w.x)) (`"logistic"`).

    With `features`, each step brings a random row of that array, frame or file. The arms are the distinct `labels` in
    sorted order, of which the row's own pays 1, or else the columns of `rewards`. Both may be given as values, or by
    the names of the table's columns. A table's other `columns` are encoded, unless `encode` is False.
    """

    default_observation = "none"

    def __init__(
        self,
        n_arms: int | None = None,
        horizon: int = 2000,
        n_features: int | None = None,
        reward: str | None = None,
        noise: float | None = None,
        features: object = None,
        labels: ArrayLike | None = None,
        rewards: object = None,
        columns: "Features" = None,
        encode: bool | None = None,
        encoding: str | None = None,
    ) -> None:
        self.deal: Callable[[Int, Noise], None]
        self._is_simulated = all(option is None for option in (features, labels, rewards, columns, encode, encoding))
        if self._is_simulated:
            self._simulate(10 if n_arms is None else n_arms, horizon, n_features, reward or "linear", noise)
        elif features is None or (labels is None) == (rewards is None):
            raise ValueError("a data set needs both features and labels, or features and rewards in place of labels")
        elif any(option is not None for option in (n_arms, n_features, reward)):
            raise ValueError("a data set's features and labels settle n_arms, n_features and reward: leave those out")
        elif noise is not None and rewards is None:
            raise ValueError("noise is for a table of rewards, and a label pays exactly 1: leave it out")
        else:
            from ee_gym.bandits.dataset import read_dataset

            encode = None if encode is None else checks.flag("encode", encode)
            self._use_data(horizon, read_dataset(features, labels, rewards, columns, encode, encoding), noise)

    def _simulate(self, n_arms: int, horizon: int, n_features: int | None, reward: str, noise: float | None) -> None:
        linear = checks.choice("reward", reward, ("linear", "logistic")) == "linear"
        size = checks.integer("n_features", 10 if n_features is None else n_features, 1, checks.MAX_FEATURES)
        super().__init__(n_arms, horizon, "gaussian" if linear else "bernoulli", noise, n_features=size)
        self.n_features = self.n_weights = Constant(size)
        self.feature_bound = math.sqrt(3 / size)
        self.mean_bound *= self.feature_bound * size
        self.deal, self.link = self._deal_simulated, self._linear if linear else self._logistic
        arms, self.few = -(-self.n_arms // PADDING) * PADDING, Constant(size <= PADDING)
        self.weights = self.declare_state((size, arms), (LANE, ROW, ROW), np.float32)
        self.products = self.declare_state((arms,), (LANE, ROW), np.float32)
        self.drawn = self.declare_state((-(-size // PADDING) * PADDING,), (LANE, ROW), np.float32)

    def _use_data(self, horizon: int, data: "Dataset", noise: float | None) -> None:
        self.n_rows, size = data.rows.shape
        size = checks.integer("the number of features", size, 1, checks.MAX_FEATURES)
        are_chances = data.rewards is None or bool(data.rewards.min() >= 0 and data.rewards.max() <= 1)
        if are_chances and noise is None:
            super().__init__(len(data.arms), horizon, n_features=size)
        else:
            super().__init__(len(data.arms), horizon, "gaussian", noise or 0.0, n_features=size)
        self.classes, self.encoder, self.notes = data.arms, data.encoder, data.notes
        self.n_weights, self.weights = Constant(0), self.declare_state((0, 0), (LANE, ROW, ROW), np.float32)
        self.feature_bound = float(abs(data.rows).max()) or 1.0
        self.deal = self._deal_row
        if isinstance(data.rows, np.ndarray):
            self.rows, self.show_row = data.rows, self._show_dense
        else:
            self._keep_sparse(data.rows)
            self.show_row = self._show_sparse
        if data.labels is not None:
            self.labels, self.pay_row = data.labels, self._pay_label
        if data.rewards is not None:
            self.rewards, self.pay_row = self.check_means(data.rewards, 2), self._pay_table

    def describe(self) -> Task:
        """A table's rewards vary by more than `noise`. Its encoder goes with the task, and so into a saved agent."""
        task = super().describe()
        if self._is_simulated:
            return task
        return replace(task, noise=None, details={"encoder": self.encoder.to_json()} if self.encoder else {})

    def start(self, lane: Int, noise: Noise) -> None:
        for arm in range(self.n_arms):
            for j in range(self.n_weights):
                self.weights[lane, j, arm] = normal(part(noise, arm * self.n_weights + j))

    def advance(self, lane: Int, t: Int, noise: Noise) -> None:
        self.deal(lane, noise)

    def _deal_simulated(self, lane: Int, noise: Noise) -> None:
        """Its loops run over whole vectors, of which `drawn` and `products` have room for the spare ends."""
        for j in range(uint64(self.drawn.shape[1])):
            value = (uniform(part(noise, j)) - HALF) * float32(2 * self.feature_bound)
            self.drawn[lane, j] = value if j else float32(self.feature_bound / math.sqrt(3))
            sixteen_at_a_time()
        for j in range(uint64(self.n_features)):
            self.features[lane, j] = self.drawn[lane, j]
        arm = uint64(0)
        while arm < uint64(self.products.shape[1]):
            total = ZERO
            for j in range(uint64(self.n_features)):
                total = fma(self.weights[lane, j, arm], self.drawn[lane, j], total)
                unrolled_if(self.few)
            self.products[lane, arm] = total
            arm += uint64(1)
            sixteen_at_a_time()
        top = -math.inf
        for arm in range(uint64(self.n_arms)):
            self.means[arm, lane] = mean = self.link(self.products[lane, arm])
            top = max(top, mean)
        self.top[lane] = top

    def _linear(self, product: Real) -> Real:
        return float64(product)

    def _logistic(self, product: Real) -> Real:
        return 1 / (1 + exp(-product))

    def _deal_row(self, lane: Int, noise: Noise) -> None:
        row = below(word(noise, 0), self.n_rows)
        self.show_row(lane, row)
        self.pay_row(lane, row)
        self.find_top(lane)

    def _show_dense(self, lane: Int, row: Int) -> None:
        for j in range(uint64(self.n_features)):
            self.features[lane, j] = self.rows[row, j]

    def _pay_label(self, lane: Int, row: Int) -> None:
        for arm in range(self.n_arms):
            self.means[arm, lane] = arm == self.labels[row]

    def _pay_table(self, lane: Int, row: Int) -> None:
        for arm in range(uint64(self.n_arms)):
            self.means[arm, lane] = self.rewards[row, arm]
