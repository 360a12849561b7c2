"""The Beta distributions that a log's items may have been drawn from."""

import numpy as np
from scipy.special import betaln, expit, logit, softmax

from ee_gym.arrays import Floats

DRAWS = 4096
_MOST_ITEMS = 2000  # enough to learn two numbers from
_STRENGTHS = np.geomspace(1, 1e7, 57)[:, None]
_OFFSETS = np.linspace(-6, 6, 49)  # in standard errors of the mean's log-odds


def draw_priors(clicks: Floats, rows: Floats, generator: np.random.Generator) -> Floats:
    """Pairs of Beta shapes, from their posterior given each item's counts.

    Their own prior is Jeffreys's for the mean, and uniform in 1 / sqrt(strength), which is about the items'
    spread. It is summed on a grid of strengths, each with means about its own best one.
    """
    some = generator.permutation(len(rows))[:_MOST_ITEMS]
    clicks, rows = clicks[some], rows[some]
    worth = (_STRENGTHS + 1) / (_STRENGTHS + rows)  # of a row, as evidence of the mean
    hits, trials = (worth @ clicks + 0.5)[:, None], (worth @ rows + 1)[:, None]
    error = np.sqrt(1 / hits + 1 / (trials - hits))
    means = expit(logit(hits / trials) + error * _OFFSETS).clip(1e-12, 1 - 1e-12)
    a, b = (means * _STRENGTHS).reshape(-1, 1), ((1 - means) * _STRENGTHS).reshape(-1, 1)
    likelihood = (betaln(a + clicks, b + (rows - clicks)) - betaln(a, b)).sum(1)
    prior = np.log(error * np.sqrt(means * (1 - means) / _STRENGTHS)).ravel()
    return np.hstack([a, b])[generator.choice(len(a), DRAWS, p=softmax(likelihood + prior))]
