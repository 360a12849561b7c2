"""Estimate the chance that the logger had of showing each row's item, for a log that does not say."""

import warnings
from collections.abc import Callable

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from ee_bench.offline.log import Log, sample
from ee_bench.offline.users import Users, Values
from ee_gym.arrays import Floats, Ints

_MOST_ROWS, _FEWEST_ROWS = 30_000, 50  # to fit a classifier on
_MOST_ITEMS = 100  # the others are one class, which they share by their counts
_BLOCK = 20_000
_SMOOTHING = 0.01  # the share of a classifier's chances that comes from the counts, so that none is zero


def estimate_propensities(
    log: Log, users: Users, generator: np.random.Generator, report: Callable[[int], None]
) -> Floats:
    """By the items' counts in each position, logistic regression or a forest: whichever best predicts other folds."""
    _, cells, counts = np.unique(log.slots * log.n_items + log.items, return_inverse=True, return_counts=True)
    by_counts = counts[cells] / np.bincount(log.slots)[log.slots]
    if not users.width or log.size < _FEWEST_ROWS:
        report(log.size)
        return by_counts
    totals = np.bincount(log.items, minlength=log.n_items)
    ranks = np.argsort(np.argsort(-totals, kind="stable"))
    labels = np.minimum(ranks, _MOST_ITEMS)[log.items]
    share_of_label = totals[log.items] / np.bincount(labels)[labels]
    chances = np.zeros((2, log.size))
    for folds in log.stretches():
        rows = sample(log.training_rows(folds), _MOST_ROWS, generator)
        models = _classifiers(_inputs(log, users, rows), labels[rows], int(generator.integers(2**31)))
        for block in log.blocks(folds, _BLOCK):
            inputs = _inputs(log, users, block.rows)
            for own, model in zip(chances, models, strict=False):
                predicted = np.zeros((len(inputs), _MOST_ITEMS + 1))
                predicted[:, model.classes_] = model.predict_proba(inputs)
                own[block.rows] = predicted[np.arange(len(inputs)), labels[block.rows]]
            report(len(block.rows))
    candidates = [by_counts, *((1 - _SMOOTHING) * chances * share_of_label + _SMOOTHING * by_counts)]
    return max(candidates, key=lambda propensity: np.log(propensity).sum())


def _inputs(log: Log, users: Users, rows: Ints) -> Values:
    return np.hstack([users.encode(rows).values, log.slots[rows, None] == np.arange(log.n_slots)])


def _classifiers(inputs: Values, labels: Ints, seed: int) -> list[LogisticRegression | RandomForestClassifier]:
    if labels.min() == labels.max():
        return []
    leaf = max(10, int(np.sqrt(len(labels))))
    forest = RandomForestClassifier(20, min_samples_leaf=leaf, max_features=0.5, random_state=seed)
    with warnings.catch_warnings():  # a fit that stopped early is judged on other folds, like any other
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        return [LogisticRegression().fit(inputs, labels), forest.fit(inputs, labels)]
