"""After training, mix the click graph and each item's popularity into the vectors, as far as validation supports it.

Unit vectors cannot say how popular an item is or how sure they are, and these terms can. Each is linear, so a finished
model is still a dot product plus a bias.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ee_gym.arrays import Floats
from ee_gym.kernels.casts import float32
from ee_gym.kernels.jit import compiled
from ee_gym.retrieval.metrics import HeldOut
from ee_gym.retrieval.ranking import top_items
from ee_gym.retrieval.samples import TrainingRows
from ee_gym.retrieval.towers import Towers, scores, to_unit_length, towers_of
from ee_gym.threads import ONE_THREAD, Threads

FEW = 3  # the clicks that say as much of an item as its features do
SHORTLIST = 5  # a search reorders each user's best so many times k items
EVIDENCE = 1.0  # the standard errors by which a move must gain
SETTLED, MOST_SHORTLISTS = 0.03, 3  # a search that gains more than this share starts again from a new shortlist


class Finish(NamedTuple):
    """The share of each term."""

    history: float = 0.0  # of a user's vector: the direction of their items' sum, in place of their own
    neighbours: float = 0.0  # added to an item's: the sum of its users', each over sqrt(user's clicks x item's clicks)
    popularity: float = 0.0  # an item's bias: log(1 + its clicks)
    features: float = 0.0  # an item moves toward what its features predict, by FEW / (FEW + its clicks) of the way


_STEPS = Finish(0.2, 0.15, 0.02, 0.25)


def usual_finish(context: int) -> Finish:
    """Where a search starts. A model that trained with context items expects them in a user's vector."""
    return Finish(0.5, 0.05, 0.05) if context else Finish()


class Terms:
    """A trained model's terms, for some of its users. `predicted` has a vector for each item, from its features."""

    def __init__(
        self, towers: Towers, rows: TrainingRows, users: np.ndarray, predicted: np.ndarray | None = None
    ) -> None:
        clicks = rows.clicks
        self.hidden, item_clicks = clicks.of(users), np.bincount(clicks.items, minlength=clicks.n_items)
        self.users = (towers.users[users], to_unit_length(self.hidden.matrix() @ towers.items))
        neighbours = clicks.matrix(_inverse_root(clicks.sizes).repeat(clicks.sizes)).T @ towers.users
        neighbours *= _inverse_root(item_clicks)[:, None]
        self.items = [towers.items, neighbours]
        if predicted is not None:
            self.items.append((predicted - towers.items) * (FEW / (FEW + item_clicks)).astype(np.float32)[:, None])
        self.popularity = np.log1p(rows.appeal).astype(np.float32)
        self.unwanted = (item_clicks == 0) & (np.bincount(rows.fuzzy[:, 1], minlength=clicks.n_items) == 0)

    def shares(self, finish: Finish) -> tuple[list[float], list[float]]:
        """Those of `users`, and of `items`."""
        return [1 - finish.history, finish.history], [1, finish.neighbours, finish.features][: len(self.items)]

    def bias(self, finish: Finish) -> np.ndarray:
        """An item that was never a positive goes to the back, as a recipe may have left its vector random."""
        return float32(finish.popularity) * self.popularity - self.unwanted

    def towers(self, finish: Finish) -> Towers:
        """The finished model. It has a row for each of the chosen users."""
        towers = towers_of(self.users[0], self.items[0], self.bias(finish))
        for table, terms, shares in zip(towers[:2], (self.users, self.items), self.shares(finish), strict=True):
            table *= float32(shares[0])
            for term, share in zip(terms[1:], shares[1:], strict=True):
                table += float32(share) * term
        return towers

    def top(self, finish: Finish, k: int, threads: Threads = ONE_THREAD) -> np.ndarray:
        """Each chosen user's best items."""
        return top_items(
            self.towers(finish), np.arange(len(self.users[0]), dtype=np.int32), self.hidden, k, None, threads
        )


def _inverse_root(counts: np.ndarray) -> np.ndarray:
    return np.maximum(counts, 1).astype(np.float32) ** -0.5


def gain_in_errors(new: Floats, old: Floats) -> float:
    """How far one model's total over the same clicks is above another's, in standard errors."""
    change = new - old
    return float(change.sum() / (np.sqrt(np.square(change).sum()) or 1))


def tune(
    folds: Sequence[tuple[Terms, HeldOut]], finish: Finish, k: int, threads: Threads = ONE_THREAD
) -> tuple[Finish, Floats]:
    """The best finish near this one, and each held-out click's part of its score.

    A fold is some held-out clicks, and a model's terms for their users.
    """
    for _ in range(MOST_SHORTLISTS):
        shortlists = [_Shortlists(terms, held, finish, k, threads) for terms, held in folds]
        first = _score(shortlists, finish).sum()
        finish, found = _climb(shortlists, finish)
        if found.sum() <= first * (1 + SETTLED):
            break
    return finish, found


class _Shortlists:
    """Every term's scores for each user's best items, which make the score of any finish cheap to find."""

    def __init__(self, terms: Terms, held: HeldOut, finish: Finish, k: int, threads: Threads) -> None:
        top = terms.top(finish, SHORTLIST * k, threads)
        self.terms, self.stakes, self.k = terms, held.stakes, k
        self.clicks, self.places = held.hits(top).nonzero()
        users, self.rows = np.unique(held.rows[self.clicks], return_inverse=True)
        top, no_bias = top[users], np.zeros(len(terms.popularity), np.float32)
        pairs = [Towers(left, right, no_bias) for left in terms.users for right in terms.items]
        products = threads.map(lambda pair: scores(pair, users, np.maximum(top, 0)), pairs)
        fixed = np.where(top < 0, np.float32(-1e30), terms.bias(Finish())[top])
        self.values = np.stack([*products, terms.popularity[top], fixed], axis=1)

    def score(self, finish: Finish) -> Floats:
        """Each click's stake, times a step that falls smoothly from 1 to 0 around rank k."""
        weights = np.append(np.outer(*self.terms.shares(finish)), [finish.popularity, 1]).astype(np.float32)
        ranks = _ranks(self.values, weights, self.rows, np.ascontiguousarray(self.places))
        found = np.zeros(len(self.stakes))
        found[self.clicks] = self.stakes[self.clicks] / (1 + ((ranks + 0.5) / self.k) ** 3)
        return found


@compiled
def _ranks(values: np.ndarray, weights: np.ndarray, rows: np.ndarray, places: np.ndarray) -> np.ndarray:
    """For each click, how many items of its row outscore the one at its place."""
    ranks, totals = np.empty(len(rows), np.int32), np.empty(values.shape[2], np.float32)
    for click in range(len(rows)):
        if click == 0 or rows[click] != rows[click - 1]:
            own = values[rows[click]]
            for place in range(len(totals)):
                totals[place] = 0
            for term in range(len(weights)):
                for place in range(len(totals)):
                    totals[place] += weights[term] * own[term, place]
        bar, above = totals[places[click]], 0
        for place in range(len(totals)):
            above += totals[place] > bar
        ranks[click] = above
    return ranks


def _score(folds: list[_Shortlists], finish: Finish) -> Floats:
    return np.concatenate([fold.score(finish) for fold in folds]) / len(folds)


def _climb(folds: list[_Shortlists], finish: Finish) -> tuple[Finish, Floats]:
    """Move one share at a time while that clearly gains, by steps that shrink."""
    found = _score(folds, finish)
    for size in (2, 1, 1, 0.5, 0.5):
        for name, step in _STEPS._asdict().items():
            for move in (size * step, -size * step):
                for _ in range(4):
                    moved = finish._replace(**{name: round(getattr(finish, name) + move, 3)})
                    new = _score(folds, moved)
                    if gain_in_errors(new, found) <= EVIDENCE:
                        break
                    finish, found = moved, new
    return finish, found
