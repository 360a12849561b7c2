"""`probabilities` against SciPy's distributions, and against what `act` does."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from ee_agents import Averaging, Task, ThompsonSampling, make
from ee_agents.engine.families import Beta, Gumbel, Normal
from ee_agents.engine.ranks import integral_for
from ee_gym.kernels.random import uniform


def computed(family, p, q, slots=1):
    chances = np.zeros((1, slots, len(p)))
    parameters = np.ascontiguousarray(np.column_stack([p, q])[None], float)
    integral_for(family, len(p), slots)(parameters, np.ones(1), np.zeros(1, np.int64), chances)
    return chances[0]


def truth(distribution, arm, slots):
    """The mean, over the arm's own quantiles, of the chance that exactly so many others are above it."""
    edges = special.expit(np.linspace(-18, 18, 1500))
    others = np.delete(np.arange(len(distribution.mean())), arm)
    own = distribution.dist(*(values[arm] for values in distribution.args))
    theirs = own.cdf(distribution.ppf(edges[::25, None])[:, others]).ravel()  # so that narrow rivals are resolved
    edges = np.unique(np.concatenate([[0, 1], edges, theirs.clip(1e-12, 1 - 1e-12)]))
    nodes, weights = np.polynomial.legendre.leggauss(3)
    levels = (edges[:-1, None] + np.diff(edges)[:, None] * (nodes + 1) / 2).ravel()
    counts = np.zeros((slots, len(levels)))
    counts[0] = 1
    for above in distribution.sf(own.ppf(levels)[:, None]).T[others]:
        counts = counts * (1 - above) + np.vstack([np.zeros(len(levels)), counts[:-1] * above])
    return counts @ (np.diff(edges)[:, None] * weights / 2).ravel()


def check(family, distribution, slots):
    chances = computed(family, *distribution.args, slots)
    wanted = np.column_stack([truth(distribution, arm, slots) for arm in range(chances.shape[1])])
    np.testing.assert_allclose(chances, wanted, rtol=0.002, atol=7e-7)  # under 1% of any chance above 1e-4


pulls = st.sampled_from([0, 1, 3, 10, 100, 10**4, 10**6, 10**8])


@given(
    st.lists(st.tuples(pulls, st.floats(-3, 3)), min_size=2, max_size=4),
    st.sampled_from([0.001, 0.03, 0.5, 0.95]),
    st.sampled_from([0.5, 1, 2]),
    st.integers(1, 2),
)
def test_beta_posteriors_of_any_width_side_by_side(arms, rate, prior, slots):
    n, luck = np.array(arms).T
    wins = np.clip(np.round(n * rate + luck * np.sqrt(n * rate * (1 - rate))), 0, n)
    check(Beta, stats.beta(prior + wins, prior + n - wins), slots)


@given(st.lists(st.tuples(st.floats(-3, 3), st.floats(-5, 1)), min_size=3, max_size=4), st.integers(1, 3))
def test_normal_posteriors(arms, slots):
    luck, size = np.array(arms).T
    check(Normal, stats.norm(7 + luck * 10**size, 10**size), slots)


def test_ten_thousand_items():
    """A few kinds of item, so that the truth is a short product."""
    a, b, copies = np.array([1, 2, 9, 30_000.0]), np.array([199, 300, 400, 600_000.0]), np.array([9000, 990, 9, 1])
    x = np.linspace(1e-3, 0.2, 200_001)[:, None]
    below = stats.beta.logcdf(x, a, b).clip(-700)
    wanted = np.trapezoid(stats.beta.pdf(x, a, b) * np.exp((below @ copies)[:, None] - below), x, axis=0)
    chances = computed(Beta, a.repeat(copies), b.repeat(copies))[0]
    np.testing.assert_allclose(chances, wanted.repeat(copies), rtol=0.002)


def test_a_softmax_slate_is_drawn_without_replacement():
    logits, wanted = np.array([0, 1.5, -4, 9, 1.4]), np.zeros((3, 5))
    for slate in itertools.permutations(range(5), 3):
        left = np.exp(logits).sum() - np.cumsum([0, *np.exp(logits[list(slate[:2])])])
        wanted[range(3), slate] += np.prod(np.exp(logits[list(slate)]) / left)
    np.testing.assert_allclose(computed(Gumbel, logits, np.ones(5), 3), wanted, rtol=0.002, atol=7e-7)


def test_draws_of_no_spread_tie_or_win():
    chances = computed(Normal, [0, 0, -1, 0], [0, 0, 0, 1], 2)
    np.testing.assert_allclose(chances, [[0.25, 0.25, 0, 0.5], [0.5, 0.5, 0, 0]], atol=1e-5)


def test_extreme_shapes():
    """Near zero, a Beta is 1 with the chance a / (a + b), and otherwise 0."""
    np.testing.assert_allclose(computed(Beta, [1e-15, 5], [3e-15, 5]), [[0.25, 0.75]], rtol=1e-4)
    np.testing.assert_allclose(computed(Beta, [1e-3, 1], [1e12, 1]), [[0, 1]], atol=1e-6)


class Noisy(Averaging):
    def score(self, arm, lane, t, noise):
        return self.mean[arm, lane] + uniform(noise)

    def untried(self, arm, lane):
        return False


@pytest.mark.parametrize(
    ("name", "slots", "reward"),
    [
        ("hierarchical-thompson", None, "bernoulli"),
        ("hierarchical-thompson", 3, "real"),
        ("discounted-thompson:discount=0.9", None, "bernoulli"),
        ("hierarchical-linear", 2, "real"),
        ("linear-thompson", None, "real"),
        ("epsilon-greedy:epsilon=0.3", 3, "bernoulli"),
        ("softmax:temperature=0.3", 3, "bernoulli"),
        (Noisy, 2, "bernoulli"),
    ],
)
def test_chances_are_the_frequencies_of_act(name, slots, reward):
    task, rng = Task(7, n_features=2, reward_kind=reward, slots=slots), np.random.default_rng(0)
    agent = make(name, task, seed=1) if isinstance(name, str) else name(task, 1)
    for _ in range(40):  # arm 6 stays untried
        arms = rng.permutation(6)[: slots or 1].reshape(task.action_shape)
        agent.update(rng.normal(size=2), arms, rng.random(arms.shape) < 0.1 + 0.05 * arms)
    obs, mask, draws = [0.5, -1], np.arange(7) != 2, 10_000
    chances = agent.probabilities(obs, mask).reshape(-1, 7)
    chosen = np.array([agent.act(obs, mask) for _ in range(draws)]).reshape(draws, -1)
    seen = (chosen[..., None] == np.arange(7)).mean(0)
    np.testing.assert_allclose(chances.sum(1), 1)
    assert not chances[:, 2].any() and not seen[:, 2].any()
    assert np.all(np.abs(seen - chances) < 5 * np.sqrt(chances * (1 - chances) / draws) + 3 / draws)


def test_many_rows_at_once():
    agent, rng = make("linear-thompson", Task(7, n_features=2, reward_kind="real"), seed=0), np.random.default_rng(0)
    for _ in range(30):
        agent.update(rng.normal(size=2), int(rng.integers(7)), rng.normal())
    rows, masks = rng.normal(size=(5, 2)), (rng.random((5, 7)) < 0.5) | (np.arange(7) == 0)
    for mask, each in [(None, [None] * 5), (masks[0], [masks[0]] * 5), (masks, masks)]:
        one_by_one = [agent.probabilities(row, own) for row, own in zip(rows, each, strict=True)]
        np.testing.assert_array_equal(agent.probabilities(rows, mask), one_by_one)
    assert make("thompson", agent.task).probabilities(rows).shape == (5, 7)
    assert agent.probabilities(rows[:0]).shape == (0, 7)
    with pytest.raises(ValueError, match=r"obs\[1, 0\]"):
        agent.probabilities([[0, 0], [np.nan, 0]])


def test_a_sampled_chance_is_never_far_below_the_truth():
    """All are equal, and most win under 50 of the samples."""
    agent = Noisy(2000, seed=0)
    for arm in range(2000):
        agent.update(None, arm, 0.0)
    agent.update(None, 0, -10.0)
    chances = agent.probabilities(None)
    assert chances[1:].min() > 0.4 / 1999
    assert chances[0] == pytest.approx(0.5 / 100_000, rel=0.01)


def test_a_changed_score_does_not_inherit_the_distribution():
    class Contrary(ThompsonSampling):
        def score(self, arm, lane, t, noise):
            return -self.belief.draw(self.draw_parameters(arm, lane, t), noise)

    agent = Contrary(2, seed=0)
    agent.update(None, 0, 1.0)
    assert agent.probabilities(None)[0] == pytest.approx(1 / 3, abs=0.02)
