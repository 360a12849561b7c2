"""Draw a recipe's samples: for the trainer, and for a training loop of your own."""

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

    def sample(
        self, users: ArrayLike, positives: ArrayLike, score: Callable[[np.ndarray, np.ndarray], ArrayLike] | None = None
    ) -> Samples:
        """Negatives for a batch. Hard ones need `score(users, items)`, which returns a (users, items) matrix."""
        rows, recipe = self._rows, self.recipe
        users, positives = codes("users", users, rows.n_users), codes("positives", positives, rows.n_items)
        if users.ndim != 1 or users.shape != positives.shape or not len(users):
            raise ValueError(f"need one positive for each user, not the shapes {users.shape} and {positives.shape}")
        if recipe.hard and score is None:
            raise ValueError(f"{recipe.name!r} mines hard negatives, so it needs score=")
        batches = draw_batches(rows, recipe, users, positives, len(users), self._rng)
        shared = batches.shared[0, : batches.easy + batches.hard * batches.best_of]
        users, own, negatives = (values.astype(np.int64) for values in (batches.users, batches.own, shared))
        scores = np.zeros((batches.shared.shape[1], len(users)), np.float32)
        if batches.hard and score is not None:
            candidates = negatives[batches.easy :]
            given = np.asarray(score(users, candidates), np.float32)
            if given.shape != (len(users), len(candidates)) or not np.isfinite(given).all():
                raise ValueError(f"score must return finite numbers shaped {len(users), len(candidates)}")
            scores[batches.easy : len(shared)] = given.T
        places = empty_places(batches)
        fill_places(batches.shared[0], places)
        rule_out(batches, 0, rows.clicks, places, scores, len(users))
        never = np.float32(np.inf)
        offsets = np.where(scores[: len(shared)] > -np.inf, batches.offsets[shared, None], never).T
        own_offsets = np.where(own == NONE, never, batches.offsets[own])
        shown = np.maximum(own[:, 1:], 0)
        return Samples(
            users, own[:, 0], batches.labels, own_offsets[:, 0], negatives, offsets, shown, own_offsets[:, 1:]
        )
