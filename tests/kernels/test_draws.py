import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from ee_gym.kernels import random as rnd
from ee_gym.kernels.jit import compiled, kernel

SHAPES = [0.1, 0.5, 1, 1.5, 4, 100, 1e4, 1e6]


@kernel
def noise_at(run, step, arm, purpose):
    low, high = rnd.episode_key(run, 0)
    return rnd.part(rnd.stream(low, high, purpose, step), arm)


@compiled
def draws(kind, shape, a=2.0, b=3.0, effort=rnd.PATIENT, purpose=rnd.AGENT):
    out = np.empty(shape)
    for run, step, arm in np.ndindex(shape):
        low, high, _, _ = noise_at(run, step, arm, purpose)
        noise = rnd.Noise(low, high, effort, True)
        if kind == 0:
            out[run, step, arm] = rnd.uniform(noise)
        elif kind == 1:
            out[run, step, arm] = rnd.normal(noise)
        elif kind == 2:
            out[run, step, arm] = rnd.gumbel(noise)
        else:
            out[run, step, arm] = rnd.attempt_beta(noise, a, b)
    return out


KINDS = list(enumerate([stats.uniform(), stats.norm(), stats.gumbel_r(), stats.beta(2, 3)]))


@pytest.mark.parametrize(("kind", "law"), KINDS)
def test_distribution_and_tails(kind, law):
    values = draws(kind, (100, 1000, 20)).ravel()
    assert stats.kstest(values, law.cdf).pvalue > 1e-3
    for tail in (values < law.ppf(1e-4), values > law.isf(1e-4)):
        assert stats.binomtest(int(tail.sum()), len(values), 1e-4).pvalue > 1e-3


@pytest.mark.parametrize("a", SHAPES)
@pytest.mark.parametrize("b", SHAPES)
def test_beta_at_every_shape(a, b):
    values = draws(3, (50, 400, 10), float(a), float(b)).ravel()
    # Bins end midway between float32 values, since near 1 many quantiles round to the same one.
    law = stats.beta(a, b)
    tops = np.unique(law.ppf(np.linspace(0, 1, 41)[1:-1]).astype(np.float32))
    tops = tops[tops < 1]
    edges = (tops.astype(float) + np.nextafter(tops, np.float32(2))) / 2
    if a >= 1e4 and b < 1e4 or a > 1 > b:  # x / (x + y) moves in steps of two float32 values there
        edges = edges[1 - edges > 1e-3] if (1 - edges > 1e-3).any() else edges[:0]
    if not len(edges):
        assert values.mean() == pytest.approx(law.mean(), abs=4 * law.std() / len(values) ** 0.5 + 6e-8)
        return
    expected = np.diff([0, *law.cdf(edges), 1]) * len(values)
    assert stats.chisquare(np.bincount(np.searchsorted(edges, values), minlength=len(expected)), expected).pvalue > 1e-4


@pytest.mark.parametrize(("kind", "law"), KINDS)
@pytest.mark.parametrize("axis", [0, 1, 2], ids=["runs", "steps", "arms"])
def test_neighbours_are_independent(kind, law, axis):
    ranks = np.moveaxis(law.cdf(draws(kind, (100, 100, 100))), axis, 0)
    left, right = ranks[0::2].ravel(), ranks[1::2].ravel()
    assert abs(np.corrcoef(left, right)[0, 1]) < 4 / len(left) ** 0.5
    assert stats.chisquare(np.histogram2d(left, right, 32, [[0, 1], [0, 1]])[0].ravel()).pvalue > 1e-4


@compiled
def parts_of_parts(runs):
    out = np.empty((runs, 3, 3))
    for run, i, j in np.ndindex(out.shape):
        out[run, i, j] = rnd.uniform(rnd.part(noise_at(run, 0, i, rnd.AGENT), j))
    return out


def test_parts_of_parts_are_independent():
    correlations = np.corrcoef(parts_of_parts(10_000).reshape(-1, 9).T)
    assert abs(correlations - np.eye(9)).max() < 4 / 100


def test_agent_and_environment_streams_differ_under_one_seed():
    agent, luck = (draws(0, (300, 300, 1), 1.0, 1.0, rnd.PATIENT, purpose) for purpose in (rnd.AGENT, rnd.LUCK))
    assert abs(np.corrcoef(agent.ravel(), luck.ravel())[0, 1]) < 4 / 300


@given(st.floats(0.1, 1e5), st.floats(0.1, 1e5))
def test_more_effort_only_fills_in_what_less_left_open(a, b):
    quick, careful, patient = (draws(3, (10, 20, 10), a, b, effort) for effort in range(3))
    assert ((patient >= 0) & (patient <= 1)).all()
    assert (np.isnan(quick) | (quick == careful)).all()
    assert (np.isnan(careful) | (careful == patient)).all()
