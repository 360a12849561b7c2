"""Thompson sampling among many arms, which draws only a few of them."""

import copy

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

from ee_agents import Task, ThompsonSampling, play
from ee_agents.engine.sieve import Sieve
from ee_bench import compare

ARMS, DRAWS = 1000, 40_000


def with_shapes(a, b, slots=None):
    return ThompsonSampling(Task(ARMS, slots=slots), 0, alpha=a, beta=b)


def crowd(*kinds):
    """Shapes for the arms, given how many there are of each kind but the last, and which kind each arm is."""
    counts = [count for count, _, _ in kinds[:-1]]
    kind = np.repeat(np.arange(len(kinds)), [*counts, ARMS - sum(counts)])
    return *np.array([shapes for _, *shapes in kinds], float)[kind].T, kind


@pytest.mark.parametrize(
    ("a", "b", "kind"),
    [
        crowd((1, 5000, 95_000), (2, 50, 1000), (20, 3, 200), (None, 1, 140)),
        crowd((100, 30, 70), (300, 290, 710), (None, 270, 730)),
        crowd((1, 9e6, 1e6), (1, 9e6, 1.0003e6), (5, 40, 10), (None, 1, 3)),
        crowd((3, 3, 0.5), (200, 0.5, 0.5), (None, 0.5, 0.7)),
    ],
)
@pytest.mark.parametrize("share", [1, 0.7, 0.1])
def test_choices_are_distributed_as_with_every_arm_drawn(a, b, kind, share):
    rng, agent = np.random.default_rng(0), with_shapes(a, b)
    mask = (rng.random(ARMS) < share) | (np.arange(ARMS) < 2)
    chosen = np.array([agent.act(None, mask) for _ in range(DRAWS // 2)])
    plain = np.flatnonzero(mask)[rng.beta(a[mask], b[mask], (DRAWS // 10, mask.sum())).argmax(1)]
    table = np.array([np.bincount(kind[arms], minlength=kind.max() + 1) for arms in (chosen, plain)])
    assert mask[chosen].all() and stats.chi2_contingency(table[:, table.any(0)]).pvalue > 1e-3
    chances = np.bincount(kind, agent.probabilities(None, mask))
    assert np.all(np.abs(table[0] - len(chosen) * chances) < 4.5 * np.sqrt(len(chosen) * chances) + 2)


def test_each_slot_of_a_slate():
    a, b, kind = crowd((1, 5000, 95_000), (2, 50, 1000), (20, 3, 200), (None, 1, 140))
    agent = with_shapes(a, b, slots=3)
    slates = np.array([agent.act() for _ in range(DRAWS)])
    assert (np.diff(np.sort(slates)) > 0).all()
    for arms, chances in zip(slates.T, agent.probabilities(), strict=True):
        assert stats.chisquare(np.bincount(kind[arms]), DRAWS * np.bincount(kind, chances)).pvalue > 1e-3


def test_no_choice_depends_on_the_level():
    """A copy starts with none, and `compare` keeps that of its last run."""
    env = gym.make("Bandit-v0", n_arms=ARMS, prior=(2, 20), horizon=3000)
    agent, regret = ThompsonSampling(env, 1), 0
    for t, step in enumerate(play(env, agent, seed=1)):
        regret += step.info["regret"]
        if t % 300 == 7:
            following = copy.copy(agent).act()
        elif t % 300 == 8:
            assert step.action == following
    fused = compare("Bandit-v0", ["thompson"], runs=2, n_arms=ARMS, prior=(2, 20), horizon=3000)
    assert fused.regret["thompson"][1] == pytest.approx(regret, rel=1e-12)


def test_nor_does_a_choice_among_draws_that_round_to_one():
    agent = with_shapes(np.full(ARMS, 0.1), np.full(ARMS, 0.1))
    for t in range(150):
        arm = copy.copy(agent).act()
        assert agent.act() == arm
        agent.update(None, arm, float(t % 3 == 0))


def test_a_prior_too_sharp_for_quantiles_is_drawn_plainly():
    assert isinstance(with_shapes(0.5, 1e10).make_chooser(), Sieve)
    assert not isinstance(with_shapes(0.5, 1e14).make_chooser(), Sieve)
