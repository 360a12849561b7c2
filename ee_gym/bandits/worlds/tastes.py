"""How clicks depend on the user: a logistic regression for each item, drawn toward one that all items share.

The posterior is Laplace's approximation. How far each column's weights spread is learnt by MacKay's updates.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import expit, logit

from ee_gym.arrays import Floats, Ints

MAX_ENTRIES = 2 * 10**7  # items x features^2, and worlds x items x features
_MOST_WORLDS = 2048
_USUAL_SPREAD = 0.5  # of log-odds, between items and between users: worth one weight that is well measured
_BLOCK, _CHECKED_ROWS = 20_000, 100
_NEWTON_STEPS, _UPDATES, _LONGEST_STEP, _CLOSE = 30, 4, 2.0, 0.02


class Tastes:
    """`users` has a row for each row of the log, whose first feature is 1. Features of one `kind` share a spread."""

    def __init__(self, users: csr_array, kinds: Ints, items: Ints, clicks: Floats) -> None:
        self._kinds, self._clicks = kinds, clicks
        self._rows = np.split(np.argsort(items, kind="stable"), np.cumsum(np.bincount(items))[:-1])
        self._users = [users[rows] for rows in self._rows]
        self._usual = np.full(len(kinds), _USUAL_SPREAD**2 / (np.square(users.data).mean() * users.nnz / len(items)))
        self._usual[0] = _USUAL_SPREAD**2
        self._own_variance, self._shared_variance = self._usual.copy(), self._usual.copy()
        self._weights = np.zeros((len(self._rows), len(kinds)))
        self._weights[:, 0] = logit((clicks.sum() + 0.5) / (len(clicks) + 1))

    def predicted(self) -> Floats:
        """Each row's click rate, at the posterior's mode."""
        rates = np.empty(len(self._clicks))
        for rows, users, weights in zip(self._rows, self._users, self._weights, strict=True):
            rates[rows] = expit(users @ weights)
        return rates.clip(1e-9, 1 - 1e-9)

    def fit(self, counts: Floats, attention: Floats) -> None:
        """With each row counted so many times, and its click rate multiplied by its `attention`."""
        for _ in range(_NEWTON_STEPS):
            curvature, pull = self._likelihood(counts, attention)
            for _ in range(_UPDATES):
                self._solve(curvature, pull)
                self._learn_variances()
            step = self._mean - self._weights
            lengths = np.array([np.abs(users @ own).max() for users, own in zip(self._users, step, strict=True)])
            self._weights += step * (_LONGEST_STEP / np.maximum(lengths, _LONGEST_STEP))[:, None]
            if lengths.max() < _CLOSE:
                break

    def draw(self, generator: np.random.Generator) -> NDArray[np.float32]:
        """Weights shaped (worlds, items, features)."""
        n_worlds, width = min(_MOST_WORLDS, max(MAX_ENTRIES // self._weights.size, 32)), len(self._kinds)
        worlds = np.empty((n_worlds, *self._weights.shape), np.float32)
        shared = generator.normal(size=(n_worlds, width)) @ np.linalg.cholesky(self._shared_covariance).T
        for item, (users, mode) in enumerate(zip(self._users, self._weights, strict=True)):
            own = generator.normal(size=(n_worlds, width)) @ np.linalg.cholesky(self._covariance[item]).T
            drawn = mode + own + shared @ self._following[item].T
            # Doubt about rare clicks' log-odds would raise their mean above what the item's own rows show.
            some = users[generator.permutation(users.shape[0])[:_CHECKED_ROWS]]
            drawn[:, 0] += logit(expit(some @ mode).mean()) - logit(expit(some @ drawn.T).mean())
            worlds[:, item] = drawn
        return worlds

    def _likelihood(self, counts: Floats, attention: Floats) -> tuple[Floats, Floats]:
        """Each item's log-likelihood near its weights w, as pull . w - w . curvature . w / 2."""
        rates = self.predicted()
        roots, errors = np.sqrt(counts * attention * rates * (1 - rates)), counts * (self._clicks - attention * rates)
        curvature, pull = np.zeros((*self._weights.shape, len(self._kinds))), np.empty(self._weights.shape)
        for item, (rows, users) in enumerate(zip(self._rows, self._users, strict=True)):
            for start in range(0, len(rows), _BLOCK):
                scaled = users[start : start + _BLOCK].toarray() * roots[rows[start : start + _BLOCK], None]
                curvature[item] += scaled.T @ scaled
            pull[item] = curvature[item] @ self._weights[item] + errors[rows] @ users
        return curvature, pull

    def _solve(self, curvature: Floats, pull: Floats) -> None:
        """The joint posterior. Given the shared weights, an item's have `_covariance` and move by `_following`."""
        precision = 1 / self._own_variance
        self._covariance = np.linalg.inv(curvature + np.diag(precision))
        self._following = self._covariance * precision
        alone = np.einsum("aij,aj->ai", self._covariance, pull)
        shared_precision = np.diag(np.append(0.01, 1 / self._shared_variance[1:]))  # almost any overall rate
        self._shared_covariance = np.linalg.inv(shared_precision + (curvature @ self._following).sum(0))
        self._shared = self._shared_covariance @ (precision * alone.sum(0))
        self._mean = alone + self._following @ self._shared

    def _learn_variances(self) -> None:
        apart = self._following - np.eye(len(self._kinds))
        doubt = np.einsum("aii->ai", self._covariance) + ((apart @ self._shared_covariance) * apart).sum(2)
        squares = np.square(self._mean - self._shared).sum(0)
        self._own_variance = self._by_kind(squares, (1 - doubt / self._own_variance).sum(0))
        measured = 1 - np.diag(self._shared_covariance) / self._shared_variance
        self._shared_variance = self._by_kind(self._shared**2, measured)

    def _by_kind(self, squares: Floats, measured: Floats) -> Floats:
        """The weights' squares over the number of them that are well measured."""
        total, number = (np.bincount(self._kinds, values)[self._kinds] for values in (squares, measured))
        return (total + self._usual) / (np.maximum(number, 0) + 1)
