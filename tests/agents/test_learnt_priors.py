import numpy as np
import pytest
from scipy import optimize, special, stats

from ee_agents import Agent, Task, make
from ee_agents.policies.empirical_bayes import digamma, fit_beta, fit_normal
from ee_bench import compare

LEARNT = "hierarchical-thompson"
REFITS = 8  # a fit stops when it is near, and the next goes on from there


def test_digamma():
    for x in np.geomspace(1 / 3, 1e9, 50):
        assert digamma(x) == pytest.approx(special.digamma(x), abs=2e-5)


@pytest.mark.parametrize("truth", [(2, 1998), (0.7, 30), (8, 8), (90, 3)])
def test_a_beta_prior_is_the_likeliest_times_its_own_prior(truth):
    rng = np.random.default_rng(0)
    pulls = rng.integers(1, 20 * sum(truth), 150)
    wins = rng.binomial(pulls, rng.beta(*truth, 150))

    def loss(logs):
        a, b = np.exp(logs)
        return -stats.betabinom.logpmf(wins, pulls, a, b).sum() - np.log(a * b / (a + b) ** 2) + np.log(a + b)

    best = np.exp(optimize.minimize(loss, np.log(truth), method="Nelder-Mead").x)
    shapes = 1.0, 1.0
    for _ in range(REFITS):
        shapes = fit_beta(pulls, wins / pulls, *shapes, 0.3)
    np.testing.assert_allclose(shapes, best, rtol=0.01)


@pytest.mark.parametrize("sd", [0.05, 1, 30])
def test_a_normal_prior_maximises_the_restricted_likelihood_times_its_variance(sd):
    rng = np.random.default_rng(1)
    pulls = rng.integers(1, 500, 60)
    averages = 1e6 + rng.normal(0, np.sqrt(sd**2 + 4 / pulls))

    def loss(log):
        weights = 1 / (np.exp(log) + 4 / pulls)
        mean = np.average(averages, weights=weights)
        return np.log(weights.sum()) / 2 - stats.norm.logpdf(averages, mean, weights**-0.5).sum() - log

    variance = np.exp(optimize.minimize_scalar(loss, bounds=(-12, 12)).x)
    fitted = 0.0
    for _ in range(REFITS):
        mean, fitted = fit_normal(pulls, averages, 4.0, fitted, 16 * max(4, sd**2))
    assert fitted == pytest.approx(variance, rel=0.01)
    assert mean == pytest.approx(np.average(averages, weights=1 / (variance + 4 / pulls)), abs=0.02 * sd)


def test_a_new_item_starts_from_what_retired_items_were_like():
    rng, agent = np.random.default_rng(0), make(LEARNT, Task(4, horizon=1000, n_features=3), 0)
    for rate in rng.beta(5, 45, 100):
        for click in rng.random(300) < rate:
            agent.update(None, 0, float(click))
        agent.reset(arms=[0])
    a, b = agent.belief.a[0, 0], agent.belief.b[0, 0]
    assert a / (a + b) == pytest.approx(0.1, abs=4 * stats.beta.std(5, 45) / 80**0.5)
    assert 25 < a + b < 100
    agent.reset()
    assert (agent.belief.a == 1).all() and (agent.belief.b == 1).all()


@pytest.mark.parametrize(("prior", "every"), [((1, 499), 1), ((3, 57), 200), ((6, 6), 1)])
def test_it_is_as_good_as_the_true_prior_on_new_items(prior, every):
    agents = [LEARNT, f"thompson:alpha={prior[0]},beta={prior[1]}", "thompson"]
    result = compare("ColdStartBandit-v0", agents, prior=prior, horizon=40_000, runs=64, update_every=every)
    learnt, told, flat = result.regret.values()
    assert (learnt - told).mean() < 0
    assert (flat - learnt).mean() > 3 * stats.sem(flat - learnt)


def test_it_loses_nothing_where_the_flat_prior_is_true():
    learnt, flat = compare("Bandit-v0", [LEARNT, "thompson"], runs=1024).regret.values()
    assert learnt.mean() < flat.mean()


def test_real_rewards_of_any_scale_and_items_that_retire():
    def choices(scale, shift):
        rng, agent = np.random.default_rng(0), make(LEARNT, Task(4, reward_kind="real"), 0)
        means, arms = rng.normal(0, 0.5, 4), []
        for t in range(6000):
            arms.append(agent.act(None))
            agent.update(None, arms[-1], shift + scale * rng.normal(means[arms[-1]]))
            if t % 50 == 49:
                means[t // 50 % 4] = rng.normal(0, 0.5)
                agent.reset(arms=[t // 50 % 4])
        return arms, agent.belief

    (plain, _), (moved, belief) = choices(1, 0), choices(1024, -1e6)
    assert plain == moved
    assert (belief.prior_mean[0] + 1e6) / 1024 == pytest.approx(0, abs=4 * 0.6 / 100**0.5)
    assert belief.prior_variance[0] ** 0.5 / 1024 == pytest.approx(0.5, rel=0.3)


def rules_in_python(agent, feedback):
    for arm in range(agent.n_arms):
        agent.forget(arm, 0)
    for arm, reward in feedback:
        agent.learn(arm, 0, reward)
    return agent.belief


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["gittins:horizon=9,hierarchical=true", "bayes-ucb:hierarchical=true"])
def test_index_policies_learn_the_same_prior(name):
    feedback = [(t % 3, float(t % 17 == 0)) for t in range(200)]
    index, thompson = (rules_in_python(make(spec, 4), feedback) for spec in (name, LEARNT))
    assert index.b[3, 0] > 3 * index.a[3, 0]
    np.testing.assert_array_equal([index.a, index.b], [thompson.a, thompson.b])


def test_a_beta_prior_for_each_arm(tmp_path):
    make("thompson:alpha=[1,2,3],beta=10", 3, 0).save(tmp_path / "agent")
    agent = Agent.load(tmp_path / "agent")
    agent.update(None, 1, 1.0), agent.update(None, 2, 0.0), agent.reset(arms=[2])
    assert (agent.belief.a[:, 0].tolist(), agent.belief.b[:, 0].tolist()) == ([1, 3, 3], [10] * 3)


def test_a_normal_prior_for_each_arm():
    agent = make("thompson:reward=gaussian,prior_mean=[0,5],prior_sd=[1,3],noise=2", 2)
    belief = rules_in_python(agent, [(1, 1.0), (1, 2.0)])
    precision = 1 / 9 + 2 / 4
    np.testing.assert_allclose(belief.mean[:, 0] + belief.centre, [0, (5 / 9 + 3 / 4) / precision], atol=1e-6)
    np.testing.assert_allclose(belief.sd[:, 0], [1, precision**-0.5], rtol=1e-6)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("thompson:alpha=[1,2]", "one for each of the 3 arms, not 2"),
        ("thompson:beta=[1,0,1]", r"beta\[1\] must be"),
        ("bayes-ucb:hierarchical=true,alpha=2", "leave out alpha"),
        ("bayes-ucb:hierarchical=yes", "True or False"),
        ("discounted-thompson:hierarchical=true", "forgets rewards"),
    ],
)
def test_refusals(spec, message):
    with pytest.raises(ValueError, match=message):
        make(spec, 3)
