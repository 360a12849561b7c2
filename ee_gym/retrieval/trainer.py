"""Train a model block by block, by whichever recipe is asked for."""

import math

import numpy as np
from numpy import uint64

from ee_gym.retrieval.methods.baselines import fill_from_batch, fill_from_lists, fill_hardest
from ee_gym.retrieval.methods.noise import fill_negatives
from ee_gym.retrieval.recipes import Recipe
from ee_gym.retrieval.samples import TrainingRows
from ee_gym.retrieval.sgd import Block, descend, mean_loss
from ee_gym.retrieval.towers import random_towers

CHUNK = 4096  # positives sampled at a time: they stay in cache, and hard negatives stay fresh
DIVERGED = 1e3  # a root mean square score; sound ones are about log(n_items)


class Trainer:
    """One model, and its place in the stream of positives. Each pass takes every training click once."""

    def __init__(self, rows: TrainingRows, dim: int, weight_decay: float, rng: np.random.Generator) -> None:
        self.rows, self.weight_decay, self.rng = rows, weight_decay, rng
        self.towers = random_towers(rows.n_users, rows.n_items, dim, rng)
        self._next = self._stride = self._left = 0

    def train(self, recipe: Recipe, positives: int, rate: float) -> float:
        """Take a step on each of so many positives. Returns the loss on the first few, before their step."""
        loss = 0.0
        for done in range(0, positives, CHUNK):
            block = self.sample(recipe, min(CHUNK, positives - done))
            loss = loss if done else mean_loss(self.towers, block)
            if not descend(self.towers, block, rate, self.weight_decay) < DIVERGED**2:
                raise ValueError(f"training diverged at a step size of {rate:.3g}: lower learning_rate")
        return loss

    def sample(self, recipe: Recipe, size: int) -> Block:
        """The next `size` positives, with their negatives."""
        rows, plan = self.rows, self.rows.plan(recipe)
        pairs, labels = rows.positives.take(self._next_clicks(size), axis=0), np.ones(size, np.float32)
        if recipe.fuzzy:
            places = np.flatnonzero(self.rng.random(size) < recipe.fuzzy)
            picks = self.rng.integers(len(rows.fuzzy), size=len(places))
            pairs[places], labels[places] = rows.fuzzy[picks], rows.fuzzy_labels[picks]
        users, positives = pairs.T.copy()
        items = np.empty((size, 1 + recipe.negatives), np.int32)
        items[:, 0] = positives

        def fill_noise(out: np.ndarray, first: int, last: int) -> None:
            if plan.noise is None:
                fill_from_batch(positives, rows.clicks, users, out, first, last, self._seed())
            else:
                fill_negatives(plan.noise, rows.clicks, users, out, first, last, self._seed())

        real, hard = 1 + recipe.real, 1 + recipe.real + recipe.hard  # where each kind's slots end
        if recipe.real:
            fill_from_lists(plan.shown, users, items, 1, real, self._seed())
        if recipe.hard:
            candidates = np.empty((size, recipe.candidates), np.int32)
            fill_noise(candidates, 0, recipe.candidates)
            fill_hardest(self.towers, users, candidates, items, real, hard)
        fill_noise(items, hard, items.shape[1])
        return Block(users, items, labels, plan.offsets, bool(recipe.softmax))

    def _seed(self) -> uint64:
        return uint64(self.rng.bit_generator.random_raw())

    def _next_clicks(self, size: int) -> np.ndarray:
        """Each pass walks the shuffled clicks by a new stride, which reorders them at no cost in time or memory."""
        total, parts = len(self.rows.positives), []
        while size:
            while not self._left:
                self._next, self._stride = self.rng.integers(total, size=2).tolist()
                self._left = total if math.gcd(self._stride, total) == 1 else 0
            count = min(size, self._left)
            places = self._next + self._stride * np.arange(count + 1)
            places -= places // total * total  # several times faster than %
            parts.append(places[:-1])
            self._next, self._left, size = int(places[-1]), self._left - count, size - count
        return np.concatenate(parts)
