"""From a log's rows to the tables that replay draws each run's world from."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack, vstack

from ee_gym.arrays import Floats, Ints
from ee_gym.bandits.dataset import fit_encoder
from ee_gym.bandits.worlds.evidence import evidence, unreached, varies_by_user
from ee_gym.bandits.worlds.positions import fit_attention, number_of_draws
from ee_gym.bandits.worlds.rates import draw_priors
from ee_gym.bandits.worlds.tastes import MAX_ENTRIES, Tastes
from ee_gym.logs.encoder import Encoder
from ee_gym.logs.features import Feature

_SEED = 0x5EED_0F_F1A7_10C5  # not a small one, which a simulated log may have been drawn with too
_MOST_USERS = 100_000
_PRIOR_CLICKS = 2  # about what the items' shared prior is worth


class Rows(NamedTuple):
    items: Ints  # arms
    clicks: Floats
    counts: Floats  # how many rows each stands for
    propensity: Floats | None
    features: dict[str, Feature]
    slots: Ints | None = None  # positions, numbered without gaps, if there are several


class Rates(NamedTuple):
    """An item's rate is Beta(a + clicks, b + misses), for one pair (a, b) of `priors`, times one of its `factors`."""

    priors: Floats
    clicks: Floats
    misses: Floats
    factors: Floats  # (draws, items)


class Regressions(NamedTuple):
    """An item's log-odds for a user are its first weight, plus its others times the user's features."""

    weights: NDArray[np.float32]  # (worlds, items, 1 + features)
    users: csr_array  # each as likely as any other
    encoder: Encoder


def plausible_rates(rows: Rows) -> Rates:
    generator, counts = np.random.default_rng(_SEED), rows.counts
    if rows.propensity is not None:
        cells = _cells(rows)
        overall = (counts @ rows.clicks + 0.5) / (counts.sum() + 1)
        strength = 1 / min(overall, 1 - overall)  # so that no item's variance is zero
        hits, trials = np.bincount(cells, counts * rows.clicks), np.bincount(cells, counts)
        predicted = (hits + strength * overall) / (trials + strength)
        counts = evidence(cells, rows.clicks, counts, rows.propensity, predicted[cells])
    attention, factors = _attention(rows, counts, generator)
    clicks = np.asarray(np.bincount(rows.items, counts * rows.clicks), np.float64)
    seen = np.maximum(np.bincount(rows.items, counts * attention), clicks)
    priors = draw_priors(clicks, seen, generator)
    return Rates(priors, clicks, seen - clicks, _with_unreached(factors, rows, counts, generator))


def plausible_regressions(rows: Rows, notes: list[str]) -> Regressions:
    generator, size, n_items = np.random.default_rng(_SEED), len(rows.items), int(rows.items.max()) + 1
    met = np.arange(size)
    if size > _MOST_USERS or np.ptp(rows.counts):
        met = generator.choice(size, _MOST_USERS, p=rows.counts / rows.counts.sum())
    encoder = fit_encoder({name: cells[np.unique(met)] for name, cells in rows.features.items()}, notes)
    if n_items * encoder.width**2 > MAX_ENTRIES:
        raise ValueError(
            f"replay takes up to {MAX_ENTRIES:,} items x features^2, and this is {n_items:,} x {encoder.width:,}^2: "
            "name fewer features, or leave out scarce items with min_rows="
        )
    blocks = (slice(start, start + _MOST_USERS) for start in range(0, size, _MOST_USERS))
    users = vstack([_with_constant(encoder, rows.features, block) for block in blocks], "csr")
    tastes = Tastes(users, _kinds(encoder), rows.items, rows.clicks)
    counts = rows.counts
    attention, factors = _attention(rows, counts, generator)
    tastes.fit(counts, attention)
    if rows.propensity is not None and np.ptp(rows.propensity):  # the logger may have known more than these features
        predicted = (tastes.predicted() * attention).clip(max=1 - 1e-9)
        counts = evidence(_cells(rows), rows.clicks, rows.counts, rows.propensity, predicted)
        attention, factors = _attention(rows, counts, generator)
        tastes.fit(counts, attention)
    weights, factors = tastes.draw(generator), _with_unreached(factors, rows, counts, generator)
    weights[:, :, 0] += np.log(factors[np.arange(len(weights)) % len(factors)])
    return Regressions(weights, users[met][:, 1:], encoder)


def _cells(rows: Rows) -> Ints:
    """A number for each pair of an item and a position, which is what a propensity is the chance of."""
    if rows.slots is None:
        return rows.items
    return np.unique(rows.items * (rows.slots.max() + 1) + rows.slots, return_inverse=True)[1]


def _attention(rows: Rows, counts: Floats, generator: np.random.Generator) -> tuple[Floats, Floats]:
    """That of each row's position, and draws of the factor by which doubt about it moves each item's rate."""
    if rows.slots is None:
        return np.ones(len(counts)), np.ones((1, rows.items.max() + 1))
    shares = np.bincount(rows.slots, rows.counts) / rows.counts.sum()
    likeliest, factors = fit_attention(rows.items, rows.slots, rows.clicks, counts, shares, generator)
    return likeliest[rows.slots], factors


def _with_unreached(factors: Floats, rows: Rows, counts: Floats, generator: np.random.Generator) -> Floats:
    """In each draw, users whom an item never reached click it from 0 to 2 times as often as the others.

    The draw is one for all items, as a logger that knew who would not click one item knew it of the rest.
    """
    if rows.propensity is None:
        return factors
    slots = np.zeros(len(counts), np.int64) if rows.slots is None else rows.slots
    order, clock, cells = np.argsort(slots, kind="stable"), np.empty(len(counts)), _cells(rows)
    clock[order] = np.cumsum(rows.counts[order])  # each position has its own stretch
    shares = unreached(cells, rows.counts, rows.propensity, clock)[cells]
    by_item = np.bincount(rows.items, counts * shares) / np.bincount(rows.items, counts)
    if varies_by_user(cells, rows.propensity):  # a scarce item leans on the others, which the logger preferred
        expected = np.bincount(rows.items, counts) * np.average(rows.clicks, weights=rows.counts)
        by_item = 1 - (1 - by_item) * expected / (expected + _PRIOR_CLICKS)
    if not by_item.any():
        return factors
    return factors * (1 + by_item * generator.uniform(-1, 1, (number_of_draws(len(by_item)), 1)))


def _with_constant(encoder: Encoder, features: dict[str, Feature], rows: slice) -> csr_array:
    encoded = encoder.transform({name: cells[rows] for name, cells in features.items()})
    return hstack([csr_array(np.ones((encoded.shape[0], 1), np.float32)), encoded], "csr")


def _kinds(encoder: Encoder) -> Ints:
    """The constant is of one kind, a column's flags are of another, and its standardised number of a third."""
    kinds = [1 + 2 * place + (label == "") for place, column in enumerate(encoder.columns) for label in column.labels]
    return np.array([0, *kinds])
