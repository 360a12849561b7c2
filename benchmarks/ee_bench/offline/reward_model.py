"""The reward that each item can be expected to earn, which the doubly robust estimate corrects.

It is a sum of a position's mean, an item's mean, a function of the user, and such a function for each item. Every part
is shrunk as far as the rows advise, so with rare clicks little but the means is left.
"""

import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge

from ee_bench.offline.log import Log, grouped, sample
from ee_bench.offline.users import Users, Values
from ee_gym.arrays import Floats, Ints

_SAMPLE = 10_000, 100_000  # the functions of the user are fitted on a fifth of the log, within these
_MOST_ITEMS, _FEWEST_ROWS = 200, 20  # which items get a function of their own
_CENTRES, _CENTRES_FOR_EACH_VALUE = 400, 8
_PENALTIES = np.logspace(-2, 6, 17)


class RewardModel:
    def __init__(self, log: Log, users: Users, rows: Ints, generator: np.random.Generator) -> None:
        self._extremes = log.extremes
        reward, items, slots = log.reward[rows], log.items[rows], log.slots[rows]
        self._item_means = np.zeros(log.n_items)
        for _ in range(3 if log.n_slots > 1 else 1):  # good items fill good positions, so fit each given the other
            self._slot_means = _shrunk_means(slots, reward - self._item_means[items], log.n_slots)
            self._item_means = _shrunk_means(items, reward - self._slot_means[slots], log.n_items)
        self._has_users = users.width > 0 and len(rows) >= _FEWEST_ROWS
        if self._has_users:
            rows = sample(rows, int(np.clip(log.size // 5, *_SAMPLE)), generator)
            residual = log.reward[rows] - self._slot_means[log.slots[rows]] - self._item_means[log.items[rows]]
            values = users.encode(rows).values
            self._fit_basis(values, log.reward[rows], generator)
            self._fit_users(self._basis(values), log.items[rows], residual)

    def predict(self, values: Values, slot: int) -> Floats:
        """Shaped (rows, items), or (1, items) if users make no difference."""
        reward = self._slot_means[slot] + self._item_means[None]
        if self._has_users:
            effects = self._basis(values) @ self._weights + self._intercepts
            reward = reward + effects[:, :1]
            reward[:, self._fitted_items] += effects[:, 1:]
        return np.clip(reward, *self._extremes)

    def _fit_basis(self, values: Values, reward: Floats, generator: np.random.Generator) -> None:
        spread = max(float(values.var(0).sum()), 1e-6)
        unusual = max(np.count_nonzero(reward != np.median(reward)), 1)  # a few clicks cannot shape many bumps
        centres = min(_CENTRES, _CENTRES_FOR_EACH_VALUE * values.shape[1], unusual)
        self._scale = np.float32(0.5 / np.sqrt(spread))
        self._kernel = Nystroem(gamma=0.5 / spread, n_components=centres, random_state=generator.integers(2**31))
        self._kernel.fit(values)

    def _fit_users(self, basis: Values, items: Ints, residual: Floats) -> None:
        (shared,) = _ridges(basis, residual, [np.arange(len(basis))])
        residual = residual - shared[0] - basis @ shared[1:]
        rows_of = grouped(np.arange(len(items)), items, len(self._item_means))
        commonest = np.argsort([-len(rows) for rows in rows_of], kind="stable")[:_MOST_ITEMS]
        self._fitted_items = [item for item in commonest if len(rows_of[item]) >= _FEWEST_ROWS]
        own = _ridges(basis, residual, [rows_of[item] for item in self._fitted_items])
        fits = np.column_stack([shared, *own])
        self._intercepts, self._weights = fits[0], fits[1:]

    def _basis(self, values: Values) -> Values:
        """Straight lines, and the bumps of a Gaussian kernel."""
        return np.hstack([values * self._scale, self._kernel.transform(values)], dtype=np.float32)


def _shrunk_means(codes: Ints, values: Floats, n_codes: int) -> Floats:
    """Each code's mean, drawn toward the others' by as much as noise explains their spread (DerSimonian and Laird)."""
    counts = np.bincount(codes, minlength=n_codes)
    means = np.bincount(codes, values, n_codes) / np.maximum(counts, 1)
    seen = np.count_nonzero(counts)
    noise = np.square(values - means[codes]).sum() / max(len(values) - seen, 1)
    excess = counts @ np.square(means - values.mean()) - (seen - 1) * noise
    if seen < 2 or excess <= 0:
        return np.full(n_codes, values.mean())
    spread = excess / (len(values) - counts @ counts / len(values))
    trust = np.divide(counts * spread, counts * spread + noise, out=np.zeros(n_codes), where=counts > 0)
    return trust * means + (1 - trust) * np.average(means, weights=trust)


def _ridges(basis: Values, target: Floats, parts: list[Ints]) -> list[Floats]:
    """An intercept and weights for each part, at the one penalty that makes all their targets likeliest."""
    if not parts:
        return []
    squares, log_determinant = np.sum([_evidence(basis[rows], target[rows]) for rows in parts], axis=0)
    freedom = sum(len(rows) - 1 for rows in parts)
    penalty = _PENALTIES[np.argmin(freedom * np.log(np.maximum(squares, 1e-300)) + log_determinant)]
    fits = (Ridge(penalty, solver="cholesky").fit(basis[rows].astype(np.float64), target[rows]) for rows in parts)
    return [np.append(fit.intercept_, fit.coef_) for fit in fits]


def _evidence(basis: Values, target: Floats) -> Floats:
    """The two terms of a ridge regression's marginal likelihood, at each penalty."""
    centred, target = basis - basis.mean(0, np.float64), target - target.mean()
    if len(centred) < centred.shape[1]:
        scales, axes = np.linalg.eigh(centred @ centred.T)
        explained = scales * (target @ axes) ** 2
    else:
        scales, axes = np.linalg.eigh(centred.T @ centred)
        explained = (target @ centred @ axes) ** 2
    ratios = 1 + scales / _PENALTIES[:, None]
    return np.array([target @ target - (explained / ratios).sum(1) / _PENALTIES, np.log(ratios).sum(1)])
