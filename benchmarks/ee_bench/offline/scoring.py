"""One pass over a log, a block at a time, that finds each row's weight and predicted reward under each policy."""

from collections.abc import Callable, Mapping

import numpy as np
from scipy.sparse import csr_array

from ee_bench.offline.estimators import Doubt, Estimate, Estimator
from ee_bench.offline.log import Block, Log
from ee_bench.offline.policies import Target, blaming
from ee_bench.offline.propensities import estimate_propensities
from ee_bench.offline.reward_model import RewardModel
from ee_bench.offline.support import Gaps, Groups, Support
from ee_bench.offline.users import Users
from ee_gym.arrays import Floats, Ints

_BLOCK_ROWS, _BLOCK_ENTRIES = 16_384, 2**21
_CERTAIN = 1 - 1e-9


class Scores:
    """One policy's."""

    def __init__(self, log: Log, groups: Groups, propensity: Floats) -> None:
        self._log, self._propensity = log, propensity
        self.weights, self.expected = np.zeros((2, log.size))
        self.support = Support(log, groups, propensity)
        self.strange = 0.0  # the share of its choices that are of items that the log lacks

    def add(self, block: Block, members: csr_array, chances: Floats, predicted: Floats) -> None:
        log, rows = self._log, block.rows
        known, strange = chances[:, :-1], chances[:, -1]
        self.weights[rows] = weights = _of_items(known, log.items[rows]) / self._propensity[rows]
        self.expected[rows] = np.einsum("ij,ij->i", known, predicted) + strange * predicted.mean(1)
        self.strange += float(strange.mean()) * len(rows) / log.size
        self.support.add(block, members, known, weights)

    def ruled_out(self) -> float:
        """The share of its choices that differ from those of a logger that was certain of its own."""
        certain = self._propensity > _CERTAIN
        return float(np.maximum(1 - self.weights[certain], 0).sum()) / self._log.size


class Scoring:
    """Each row is scored by a reward model, and by any policy that learns, that saw only the other folds."""

    def __init__(self, log: Log, users: Users, propensity: Floats, targets: Mapping[str, Target]) -> None:
        self._log, self._users, self._propensity, self._targets = log, users, propensity, targets
        self._groups, self._predicted = Groups(log, users), np.zeros(log.size)
        self._lowest, self._highest = np.full(log.n_items, np.inf), np.full(log.n_items, -np.inf)  # predictions
        self.scores = {label: Scores(log, self._groups, propensity) for label in targets}

    def run(self, generator: np.random.Generator, report: Callable[[int], None]) -> Floats:
        """Returns the model's prediction for each row's own item."""
        log, targets = self._log, self._targets
        by_user = self._users.width or any(target.by_user for target in targets.values())
        size = int(np.clip(_BLOCK_ENTRIES // log.n_items, 1, _BLOCK_ROWS)) if by_user else _BLOCK_ENTRIES
        for stretch in log.stretches():
            model = RewardModel(log, self._users, log.training_rows(stretch), generator)
            for fold in (range(number, number + 1) for number in stretch):
                for label, target in targets.items():
                    with blaming(label):
                        target.hold_out(stretch if target.by_user else fold)
                for block in log.blocks(fold, size):
                    self._score(block, model)
                    report(len(block.rows))
        return self._predicted

    def _score(self, block: Block, model: RewardModel) -> None:
        encoded = self._users.encode(block.rows)
        predicted, members = model.predict(encoded.values, block.slot), self._groups.members(block, encoded.groups)
        self._predicted[block.rows] = _of_items(predicted, self._log.items[block.rows])
        self._lowest = np.minimum(self._lowest, predicted.min(0))
        self._highest = np.maximum(self._highest, predicted.max(0))
        for label, target in self._targets.items():
            with blaming(label):
                chances = target.chances(block)
            self.scores[label].add(block, members, chances, predicted)

    def estimate(self, label: str, estimator: Estimator) -> tuple[Estimate, Gaps]:
        """Where the log is silent, the model's prediction may be replaced by any reward within the bounds."""
        scores, (floor, ceiling) = self.scores[label], self._log.bounds
        gaps = scores.support.gaps()
        by_item = np.maximum(gaps.unseen, gaps.surplus)
        unknown = min(max(gaps.total + scores.strange, scores.ruled_out()), 1.0)
        elsewhere = max(unknown - by_item.sum(), 0.0)
        below = by_item @ (self._highest - floor) + elsewhere * (self._highest.max() - floor)
        above = by_item @ (ceiling - self._lowest) + elsewhere * (ceiling - self._lowest.min())
        hidden = estimator.confounding(scores.weights, self._propensity) if self._log.propensity is None else 0.0
        inflation = self._targets[label].inflation
        doubt = Doubt(unknown, float(below + hidden), float(above + hidden), gaps.missing_squares, inflation)
        return estimator.estimate(scores.weights, scores.expected, doubt), gaps


def score(
    log: Log, targets: Mapping[str, Target], generator: np.random.Generator, report: Callable[[int], None]
) -> tuple[Estimate, dict[str, tuple[Estimate, Gaps]]]:
    """The logger's value, and each policy's with the gaps in what the log says of it."""
    users = Users(log, generator)
    propensity = estimate_propensities(log, users, generator, report) if log.propensity is None else log.propensity
    scoring = Scoring(log, users, propensity, targets)
    estimator = Estimator(log, scoring.run(generator, report))
    return estimator.logged(), {label: scoring.estimate(label, estimator) for label in targets}


def _of_items(table: Floats, items: Ints) -> Floats:
    """Each row's entry for its own item. A table of one row serves them all."""
    return table[np.arange(len(table)), items]
