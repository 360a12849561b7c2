"""A synthetic ad system, whose true click probabilities are known.

Its log has the four problems of real ones. Selection bias: an older model chose what to show. A long tail: budgets
and bids are heavy-tailed. Hidden likes: most impressions of an ad that a user likes go unclicked. Few clicks.
"""

from dataclasses import dataclass

import numpy as np

from ee_gym import checks
from ee_gym.logs import ClickLog
from ee_gym.retrieval.lists import NONE, UserItems, codes
from ee_gym.retrieval.methods.noise import distribution
from ee_gym.retrieval.towers import Towers, scores, towers_of

MAX_IDS = 10**7
MAX_IMPRESSIONS = 10**8
CLUSTERS, TRAITS = 12, 16
AFFINITY, APPEAL = 1.2, 0.5  # standard deviations, in logits, of a user's taste for an ad and of an ad's own appeal
WITHIN_CLUSTER = 0.3  # the share of the variance of a trait that its cluster leaves unexplained
OLD_ACCURACY = 0.8  # the correlation of the older model's estimate of each trait with the truth
BID_SPREAD, BUDGET_SPREAD, ACTIVITY_SPREAD = 0.8, 1.0, 0.8  # standard deviations of logarithms
ELIGIBLE, LISTED, SHOWN = 48, 9, 6  # ads in one request: those that may run, the final list, and those on screen
ATTENTION = (1 + np.arange(SHOWN, dtype=np.float32)) ** -0.5  # position bias: the chance that each slot is looked at


@dataclass(frozen=True)
class World:
    """The size of a synthetic world. The paper's click rate of 0.0003 needs about 30 million impressions."""

    n_users: int = 1000
    n_items: int = 2000
    n_impressions: int = 400_000
    click_rate: float = 0.04

    def __post_init__(self) -> None:
        limits = (("n_users", 2, MAX_IDS), ("n_items", LISTED, MAX_IDS), ("n_impressions", SHOWN, MAX_IMPRESSIONS))
        for field, low, high in limits:
            object.__setattr__(self, field, checks.integer(field, getattr(self, field), low, high))
        if self.n_impressions * checks.positive("click_rate", self.click_rate, 0.5) < 100:
            raise ValueError("a world needs about 100 clicks or more: raise n_impressions or click_rate")

    def generate(self, seed: int | tuple[int, ...] = 0) -> tuple[ClickLog, "Truth"]:
        """The log of the older system, and the truth behind it."""
        rng = np.random.default_rng(seed)
        true, old = self._tastes(rng)
        bids = rng.lognormal(0, BID_SPREAD, self.n_items).astype(np.float32)
        activity = distribution(rng.lognormal(0, ACTIVITY_SPREAD, self.n_users))
        users = activity.draw(-(-self.n_impressions // SHOWN), int(rng.integers(2**63)))
        items = self._final_lists(old, bids, users, rng)
        for model in (true, old):
            model.bias[:] += _intercept(scores(model, users[:4096], items[:4096, :SHOWN].copy()), self.click_rate)
        chance = _sigmoid(scores(true, users, items)) * np.pad(ATTENTION, (0, LISTED - SHOWN))
        listed = items.ravel() != NONE
        return ClickLog(
            user_ids=np.array([f"u{code}" for code in range(self.n_users)], object),
            item_ids=np.array([f"ad{code}" for code in range(self.n_items)], object),
            users=users.repeat(LISTED),
            items=items.ravel(),
            clicked=(rng.random(chance.shape, np.float32) < chance).ravel(),
            shown=np.tile(np.arange(LISTED) < SHOWN, len(users)),
            bid=bids[items].ravel(),
            cpm=(1000 * _sigmoid(scores(old, users, items)) * bids[items]).ravel(),
            time=np.arange(len(users), dtype=float).repeat(LISTED),
        ).take(listed), Truth(true, bids)

    def _tastes(self, rng: np.random.Generator) -> tuple[Towers, Towers]:
        """The true logits of a click, and the older model's."""

        def blend(signal: np.ndarray, correlation: float) -> np.ndarray:
            return correlation * signal + (1 - correlation**2) ** 0.5 * rng.standard_normal(signal.shape)

        centres = rng.standard_normal((2, CLUSTERS, TRAITS))
        users, items = (
            blend(side[rng.integers(CLUSTERS, size=size)], (1 - WITHIN_CLUSTER) ** 0.5)
            for side, size in zip(centres, (self.n_users, self.n_items), strict=True)
        )
        truth = (users, items, rng.standard_normal(self.n_items))
        guess = tuple(OLD_ACCURACY * blend(part, OLD_ACCURACY) for part in truth)
        true, old = (towers_of(u * AFFINITY / TRAITS**0.5, v, b * APPEAL) for u, v, b in (truth, guess))
        return true, old

    def _final_lists(self, old: Towers, bids: np.ndarray, users: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For each request, the best of its eligible ads by the older model's odds of a click times the bid."""
        budgets = distribution(rng.lognormal(0, BUDGET_SPREAD, self.n_items))
        auction = old._replace(bias=old.bias + np.log(bids))
        lists = []
        for requests in np.array_split(users, -(-len(users) // 4096)):
            ads = np.sort(budgets.draw(len(requests) * ELIGIBLE, int(rng.integers(2**63))).reshape(-1, ELIGIBLE))
            ads[:, 1:][ads[:, 1:] == ads[:, :-1]] = NONE  # an ad runs once in a request
            best = np.argsort(-scores(auction, requests, ads), kind="stable")[:, :LISTED]
            lists.append(np.take_along_axis(ads, best, 1))
        return np.concatenate(lists)


@dataclass(frozen=True, eq=False)
class Truth:
    """What only a synthetic world knows."""

    logits: Towers
    bids: np.ndarray

    def click_probability(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The chance that each user clicks each item in their row of `items`, given that they look at it."""
        return _sigmoid(scores(self.logits, codes("users", users, len(self.logits.users)), items))

    def revenue(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The same, times the item's bid."""
        return self.click_probability(users, items) * self.bids[items]

    def ideal_revenue(self, users: np.ndarray, clicks: UserItems, k: int) -> float:
        """The total revenue of each user's best `k` items, apart from those in `clicks`."""
        everything, total = np.arange(len(self.bids), dtype=np.int32)[None], 0.0
        for row, user in enumerate(users):
            revenue = self.revenue(users[row : row + 1], everything)[0]
            revenue[clicks.items[clicks.starts[user] : clicks.starts[user + 1]]] = 0
            total += np.sort(revenue)[-k:].sum(dtype=float)
        return total


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(np.minimum(logits, 30))
    return odds / (1 + odds)


def _intercept(logits: np.ndarray, click_rate: float) -> float:
    """The shift of the shown ads' logits that gives this click rate."""
    from scipy.optimize import brentq

    return brentq(lambda shift: np.mean(_sigmoid(logits + shift) * ATTENTION) - click_rate, -60, 60, xtol=1e-4)
