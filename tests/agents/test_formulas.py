"""Each policy against its formula, written again in plain NumPy and SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, special, stats

from ee_agents import Exp3, LinUCB, Task, ThompsonSampling, make
from ee_gym.kernels.random import PATIENT, Noise

ARMS, HORIZON = 4, 500
NOISE = Noise(np.uint32(0), np.uint32(0), PATIENT)


def kl_bound(p, budget):
    def excess(q):
        return special.rel_entr(p, q) + special.rel_entr(1 - p, 1 - q) - budget

    return 1.0 if excess(1 - 1e-15) < 0 or p == 1 else optimize.brentq(excess, p, 1 - 1e-15)


def index(spec, arms, rewards):
    t = len(arms)
    age = np.arange(t)[::-1]
    weight = 0.5**age if "discount" in spec else 1.0 * (age < 25) if "window" in spec else np.ones(t)
    n, total, squares = (np.bincount(arms, weight * rewards**power, ARMS) for power in range(3))
    mean, log_t = total / n, np.log(t + 1)
    formulas = {
        "greedy": lambda: mean,
        "ucb": lambda: mean + np.sqrt(1.5 * log_t / n),
        "ucb-tuned": lambda: (
            mean + np.sqrt(log_t / n * np.minimum(0.25, squares / n - mean**2 + np.sqrt(2 * log_t / n)))
        ),
        "moss": lambda: mean + np.sqrt(np.maximum(0, np.log(HORIZON / (ARMS * n))) / n),
        "kl-ucb": lambda: list(map(kl_bound, mean, log_t / n)),
        "bayes-ucb": lambda: stats.beta.isf(1 / (t + 1), 2 + total, 3 + n - total),
        "gittins": lambda: list(
            map(kl_bound, (total + 1) / (n + 2), np.log1p((HORIZON - t - 1) / (16 * (n + 2))) / (n + 2))
        ),
        "discounted-ucb": lambda: mean + np.sqrt(0.25 * np.log(2) / n),
        "sliding-window-ucb": lambda: mean + np.sqrt(0.25 * np.log(25) / n),
    }
    return formulas[spec.partition(":")[0]]()


def taught(spec, arms, rewards, **task):
    agent = make(spec, Task(ARMS, horizon=HORIZON, **task), 0)
    for arm, reward in zip(arms, rewards, strict=True):
        agent.act(None)
        agent.update(None, arm, reward)
    return agent


@pytest.mark.parametrize(
    "spec",
    [
        *("greedy", "ucb:c=1.5", "ucb-tuned", "moss", "kl-ucb", "bayes-ucb:alpha=2,beta=3", "gittins"),
        *("discounted-ucb:discount=0.5", "sliding-window-ucb:window=25"),
    ],
)
@given(seed=st.integers(0, 2**32), rounds=st.integers(7, 100))
def test_an_index_policy_scores_and_plays_by_its_formula(spec, seed, rounds):
    rng = np.random.default_rng(seed)
    arms = np.concatenate([rng.permutation(ARMS) for _ in range(rounds)])
    rewards = rng.random(len(arms)) ** (1 + arms)
    agent, truth = taught(spec, arms, rewards), index(spec, arms, rewards)
    np.testing.assert_allclose([agent.score(arm, 0, len(arms), NOISE) for arm in range(ARMS)], truth, rtol=2e-5)
    assert truth[agent.act(None)] == pytest.approx(max(truth), rel=2e-5)


ARM_LIST, REWARDS = np.array([0, 1, 2, 3, 0, 0, 1, 2]), np.array([1, 0.3, 0, 1, 1, 0, 1, 0.5])
PULLS, TOTALS = np.bincount(ARM_LIST), np.bincount(ARM_LIST, REWARDS)


def chance_of_highest(law):
    def density(x, arm):
        return law.pdf(x)[arm] * np.prod(np.delete(law.cdf(x), arm))

    return [integrate.quad(density, -9, 9, (arm,), points=(0, 1))[0] for arm in range(ARMS)]


def exp3(gamma):
    weights = np.ones(ARMS)
    for arm, reward in [*zip(ARM_LIST, REWARDS, strict=True), (0, 0)]:
        p = (1 - gamma) * weights / weights.sum() + gamma / ARMS
        weights[arm] *= np.exp(gamma * reward / p[arm] / ARMS)
    return p


def gradient(rate):
    logits = np.zeros(ARMS)
    for t in range(1, len(REWARDS)):
        logits += rate * (REWARDS[t] - REWARDS[:t].mean()) * (np.eye(ARMS)[ARM_LIST[t]] - special.softmax(logits))
    return special.softmax(logits)


def beta_posterior(weight):
    return stats.beta(*(1 + np.bincount(ARM_LIST, weight * part, ARMS) for part in (REWARDS, 1 - REWARDS)))


PRECISION = 1 / 2**2 + PULLS / 0.5**2
DISTRIBUTIONS = {
    "random": np.full(ARMS, 0.25),
    "epsilon-greedy:epsilon=0.2": [0.05, 0.05, 0.05, 0.85],
    "epsilon-greedy": (0.25 + 8**0.5 * np.eye(ARMS)[3]) / (1 + 8**0.5),  # after eight rewards
    "explore-first:steps=9": np.full(ARMS, 0.25),
    "explore-first:steps=8": [0, 0, 0, 1],
    "softmax:temperature=0.5": special.softmax(TOTALS / PULLS / 0.5),
    "exp3:gamma=0.3": exp3(0.3),
    "gradient:rate=0.7": gradient(0.7),
    "thompson:alpha=0.5,beta=2": chance_of_highest(stats.beta(0.5 + TOTALS, 2 + PULLS - TOTALS)),
    "thompson:reward=gaussian,prior_mean=1,prior_sd=2,noise=0.5": chance_of_highest(
        stats.norm((1 / 2**2 + TOTALS / 0.5**2) / PRECISION, PRECISION**-0.5)
    ),
    "discounted-thompson:discount=0.8": chance_of_highest(beta_posterior(0.8 ** np.arange(8)[::-1])),
    "sliding-window-thompson:window=3": chance_of_highest(beta_posterior(np.arange(8) >= 5)),
}


@pytest.mark.parametrize("spec", DISTRIBUTIONS)
def test_choices_and_probabilities_match_the_formula(spec):
    truth, copies = np.array(DISTRIBUTIONS[spec]), 40_000
    one, many = make(spec, ARMS, 0), make(spec, Task(ARMS, copies), 0)
    for arm, reward in zip(ARM_LIST, REWARDS, strict=True):
        one.update(None, arm, reward)
        many.update(None, np.full(copies, arm), np.full(copies, reward))
    error = np.sqrt(truth * (1 - truth))
    assert (abs(np.bincount(many.act(None), minlength=ARMS) / copies - truth) <= 4 * error / copies**0.5).all()
    assert (abs(one.probabilities(None) - truth) <= (4 * error / 100 if "thompson" in spec else 1e-6)).all()


def test_linucb_matches_a_direct_solve_after_a_million_updates():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(10**6, 3)).astype(np.float32) * np.float32([1, 100, 1])
    features[:, 2] = features[:, 0]  # a repeated feature, which only the ridge keeps solvable
    rewards = features[:, 0] + rng.normal(size=10**6)
    agent = LinUCB(Task(2, n_features=3), alpha=2.0, ridge=0.5)
    for x, reward in zip(features, rewards.tolist(), strict=True):
        agent.update(x, 0, reward)
    features = features.astype(float)
    gram = 0.5 * np.eye(3) + features.T @ features
    for x in (features[0], np.array([1.0, 2, -1])):
        agent.act(x)
        mean, width = x @ np.linalg.solve(gram, features.T @ rewards), np.sqrt(x @ np.linalg.solve(gram, x))
        assert agent.predict(np.uint64(0), 0) == pytest.approx((mean, width), rel=1e-6, abs=1e-8)
        assert agent.score(np.uint64(0), 0, 0, NOISE) == pytest.approx(mean + 2 * width, rel=1e-6)


def test_linear_thompson_draws_from_its_posterior():
    agent, x = make("linear-thompson:scale=0.5", Task(2, n_features=3), 0), np.array([1.0, 1, 1])
    agent.update(x, 0, 1.0)  # arm 0 has mean 3/4 and variance 3/4, arm 1 has 0 and 3, each variance times scale^2
    assert agent.probabilities(x)[0] == pytest.approx(stats.norm.cdf(0.75 / (0.5 * 3.75**0.5)), abs=4 * 0.005)


def test_a_normal_prior_for_each_arm():
    agent = ThompsonSampling(Task(3), 0, reward="gaussian", prior_mean=[0.5, 1, 2], prior_sd=[1, 2, 3], noise=1)
    assert agent.prior_mean.tolist() == [0.5, 1, 2]


class Losses(Exp3):
    def __init__(self, env, seed=None):
        super().__init__(env, seed, gamma=0.1)
        self.total = self.per_arm()

    def learn(self, arm, lane, reward):
        self.total[arm, lane] += reward
        self.preference[arm, lane] -= 1 - reward


def test_a_subclass_of_exp3_may_move_the_logits_itself():
    agent = Losses(Task(3), 0)
    agent.update(None, agent.act(), 0.0)
    weights, arm = np.exp(agent.preference[:, 0]), agent.act()
    assert agent.chance[arm, 0] == pytest.approx(0.9 * weights[arm] / weights.sum() + 0.1 / 3)
