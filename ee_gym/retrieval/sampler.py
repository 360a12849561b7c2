"""Draw a recipe's samples: for the trainer, and for a training loop of your own."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ee_gym.compiler.products import ROWS
from ee_gym.logs import read_log
from ee_gym.retrieval.batch import Batches, empty_places, fill_places, rule_out
from ee_gym.retrieval.lists import NONE, codes
from ee_gym.retrieval.methods.noise import Seed, draw_from_lists
from ee_gym.retrieval.recipes import Recipe
from ee_gym.retrieval.samples import TrainingRows
from ee_gym.retrieval.training import temperature

Score = Callable[[np.ndarray, np.ndarray], ArrayLike]


def draw_batches(
    rows: TrainingRows, recipe: Recipe, users: np.ndarray, positives: np.ndarray, size: int, rng: np.random.Generator
) -> Batches:
    """Negatives for these clicks, in batches of `size`. A fuzzy recipe also replaces some of the clicks."""
    plan, count = rows.plan(recipe), -(-len(users) // size)
    users, labels = users.copy(), np.ones(len(users), np.float32)
    own = np.empty((len(users), 1 + recipe.real), np.int32)
    own[:, 0] = positives
    if plan.noise is None and recipe.draws:
        draws, easy = size, size * recipe.easy // recipe.draws
        drawn = np.pad(positives, (0, count * size - len(users)), constant_values=NONE)
    else:
        draws, easy = recipe.draws, recipe.easy
        drawn = plan.noise.spread(count * draws, rng) if plan.noise else own[:0]
    shared = np.full((count, -(-draws // ROWS) * ROWS), NONE, np.int32)
    shared[:, :draws] = drawn.reshape(count, draws)
    if recipe.fuzzy:
        places = np.flatnonzero(rng.random(len(users)) < recipe.fuzzy)
        picks = rng.integers(len(rows.fuzzy), size=len(places))
        users[places], own[places, 0] = rows.fuzzy[picks].T
        labels[places] = rows.fuzzy_labels[picks]
    if plan.shown is not None:
        own[:, 1:] = draw_from_lists(plan.shown, users, recipe.real, rng)
    best_of = recipe.candidates // recipe.hard if recipe.hard else 1
    hard = (draws - easy) // best_of
    return Batches(users, own, labels, shared, plan.offsets, size, draws - hard * best_of, hard, best_of)


class Samples(NamedTuple):
    """A batch of B samples. Take each offset from its logit; an infinite one marks a pair that is no negative."""

    users: np.ndarray  # (B,): those given, but for any fuzzy positives' own
    positives: np.ndarray  # (B,)
    labels: np.ndarray  # (B,): 1 for a click, and from 0.5 to 1 for a fuzzy positive
    positive_offsets: np.ndarray  # (B,)
    negatives: np.ndarray  # (M,): shared by the batch
    offsets: np.ndarray  # (B, M)
    shown: np.ndarray  # (B, recipe.real): each user's own negatives, from rows that they did not click
    shown_offsets: np.ndarray  # (B, recipe.real)


class Sampler:
    """A recipe's negatives, for a model of your own. Users and items are positions in `user_ids` and `item_ids`.

    `log` is a `ClickLog`, or a source that `read_log` reads. `seed` is a number or a NumPy `Generator`. `clicks` holds
    the distinct (user, item) pairs to train on, with their `weights`.
    """

    def __init__(self, log: object, recipe: str | Recipe = "uniform", seed: Seed = None) -> None:
        self.recipe = recipe if isinstance(recipe, Recipe) else Recipe.named(recipe)
        whole = read_log(log)
        self._rows, self._rng = TrainingRows(whole), np.random.default_rng(seed)
        if obstacle := self._rows.obstacle(self.recipe):
            raise ValueError(f"cannot sample by {self.recipe.name!r}: {obstacle}")
        self.user_ids, self.item_ids = whole.user_ids, whole.item_ids
        self.clicks, self.weights = self._rows.positives.astype(np.int64), self._rows.weights.copy()
        self.temperature = temperature(self.recipe, self._rows)
        users, positives = self._rows.positives[:1].T.copy()
        self._sample(
            users, positives, None, np.random.default_rng(0)
        )  # builds the tables and compiles, before any loop

    def sample(self, users: ArrayLike, positives: ArrayLike, score: Score | None = None) -> Samples:
        """Negatives for a batch. Hard ones need `score(users, items)`, which returns a (users, items) matrix."""
        rows, recipe = self._rows, self.recipe
        users, positives = codes("users", users, rows.n_users), codes("positives", positives, rows.n_items)
        if users.ndim != 1 or users.shape != positives.shape or not len(users):
            raise ValueError(f"need one positive for each user, not the shapes {users.shape} and {positives.shape}")
        if recipe.hard and score is None:
            raise ValueError(f"{recipe.name!r} mines hard negatives, so it needs score=")
        return self._sample(users, positives, score, self._rng)

    def _sample(
        self, users: np.ndarray, positives: np.ndarray, score: Score | None, rng: np.random.Generator
    ) -> Samples:
        rows, recipe = self._rows, self.recipe
        batches = draw_batches(rows, recipe, users, positives, len(users), rng)
        easy, drawn = batches.easy, batches.easy + batches.hard * batches.best_of
        users, own, negatives = (
            part.astype(np.int64) for part in (batches.users, batches.own, batches.shared[0, :drawn])
        )
        scores = np.zeros((batches.shared.shape[1], len(users)), np.float32)
        if batches.hard and score is not None:
            given = np.asarray(score(users, negatives[easy:]), np.float32)
            if given.shape != (len(users), drawn - easy) or not np.isfinite(given).all():
                raise ValueError(f"score must return finite numbers shaped {len(users), drawn - easy}")
            scores[easy:drawn] = given.T
        fill_places(batches.shared[0], places := empty_places(batches))
        rule_out(batches, 0, rows.clicks, places, scores, len(users))
        np.copyto(scores[easy:drawn], 0, where=scores[easy:drawn] > -np.inf)
        more = np.float32(math.log(drawn / recipe.draws) if drawn else 0)  # in-batch, k follows the size of the batch
        offsets = np.subtract(batches.offsets[negatives, None] + more, scores[:drawn], out=scores[:drawn]).T
        own_offsets = np.where(own == NONE, np.float32(np.inf), batches.offsets[own] + more)
        shown = np.maximum(own[:, 1:], 0)
        return Samples(
            users, own[:, 0], batches.labels, own_offsets[:, 0], negatives, offsets, shown, own_offsets[:, 1:]
        )
