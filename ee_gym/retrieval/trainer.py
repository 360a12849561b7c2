"""Train a model block by block, by whichever recipe is asked for."""

import math

import numpy as np

from ee_gym.retrieval.descent import Learner, descend
from ee_gym.retrieval.lists import NONE
from ee_gym.retrieval.loss import Objective
from ee_gym.retrieval.methods.noise import draw_from_lists
from ee_gym.retrieval.recipes import Recipe
from ee_gym.retrieval.sampler import draw_batches
from ee_gym.retrieval.samples import TrainingRows
from ee_gym.retrieval.towers import Towers, random_towers, towers_of
from ee_gym.retrieval.training import Training, temperature
from ee_gym.threads import ONE_THREAD, Threads

BATCH = 256  # the positives that share their negatives
ROUNDS_PER_EPOCH, LARGEST_ROUND = 100, 16_384  # a round's gradients are all found before any is applied


def new_learner(n_users: int, n_items: int, dim: int, rng: np.random.Generator) -> Learner:
    squares = (np.zeros(size, np.float32) for size in (n_users, n_items))
    return Learner(random_towers(n_users, n_items, dim, rng), *squares)


def copy_of(learner: Learner) -> Learner:
    return Learner(towers_of(*learner.towers), learner.user_squares.copy(), learner.item_squares.copy())


class Trainer:
    """One model, and its place in the stream of positives. Each pass takes every training click once.

    It trains `learner` in place if there is one, and otherwise a new model.
    """

    def __init__(
        self, rows: TrainingRows, training: Training, rng: np.random.Generator, learner: Learner | None = None
    ) -> None:
        self.rows, self.training, self.rng = rows, training, rng
        self.learner = learner or new_learner(rows.n_users, rows.n_items, training.dim, rng)
        self._order = rng.spawn(1)[0]  # so that runs with one seed meet the same positives, whatever their recipes
        self._next = self._stride = self._left = 0

    @property
    def towers(self) -> Towers:
        return self.learner.towers

    def step(self, recipe: Recipe, size: int, pace: float, threads: Threads = ONE_THREAD) -> float:
        """Train on the next `size` positives, at `pace` times the first learning rate. Returns their mean loss."""
        rows, training, clicks = self.rows, self.training, self._next_clicks(size)
        users, positives = rows.positives.take(clicks, axis=0).T
        batch = recipe.draws if recipe.noise == "in-batch" and recipe.draws else BATCH
        batches = draw_batches(rows, recipe, users, positives, batch, self.rng)
        weights = np.where(batches.labels < 1, batches.labels, rows.weights.take(clicks))
        context = draw_from_lists(rows.clicks, batches.users, training.context_items(rows), self.rng)
        context[context == batches.own[:, :1]] = NONE
        objective = Objective(
            weights, context, temperature(recipe, rows), bool(recipe.softmax), float(training.weight_decay or 0)
        )
        together = _power_of_two(min(len(rows.positives) // ROUNDS_PER_EPOCH, LARGEST_ROUND) // batch)
        return descend(self.learner, batches, objective, rows.clicks, pace * training.rate(rows), together, threads)

    def _next_clicks(self, size: int) -> np.ndarray:
        """Each pass walks the shuffled clicks by a new stride, which reorders them at no cost in time or memory."""
        total, parts = len(self.rows.positives), []
        while size:
            while not self._left:
                self._next, self._stride = self._order.integers(total, size=2).tolist()
                self._left = total if math.gcd(self._stride, total) == 1 else 0
            count = min(size, self._left)
            places = self._next + self._stride * np.arange(count + 1)
            places -= places // total * total  # several times faster than %
            parts.append(places[:-1])
            self._next, self._left, size = int(places[-1]), self._left - count, size - count
        return np.concatenate(parts)


def _power_of_two(most: int) -> int:
    """The largest up to `most`, and at least 1. Such a round divides evenly among the usual numbers of threads."""
    return 1 << max(most, 1).bit_length() - 1
