"""SlateBandit-v0, and how policies play it."""

import itertools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st

from ee_agents import UCB, Task, make, play
from ee_bench import compare

MEANS = [0.1, 0.7, 0.3, 0.5, 0.2]
ATTENTION = [1, 0.6, 0.3]
CASCADE, POSITION = {"click_model": "cascade"}, {"click_model": "position", "attention": ATTENTION}


def chances(slate, options):
    """Each slot's chance of a click."""
    own = np.array([0 if arm in slate[:slot] else MEANS[arm] for slot, arm in enumerate(slate)])
    return own * (ATTENTION if options is POSITION else np.cumprod([1, *(1 - own[:-1])]))


@given(st.lists(st.integers(0, 4), min_size=3, max_size=3), st.sampled_from([CASCADE, POSITION]))
def test_clicks_and_regret(slate, options):
    envs = gym.make_vec("SlateBandit-v0", 4000, means=MEANS, **options)
    envs.reset(seed=0)
    _, rewards, _, _, info = envs.step(np.tile(slate, (4000, 1)))
    wanted, best = chances(slate, options), max(chances(s, options).sum() for s in itertools.permutations(range(5), 3))
    assert np.all(np.abs(info["clicks"].mean(0) - wanted) <= 4.5 * np.sqrt(wanted * (1 - wanted) / 4000))
    np.testing.assert_array_equal(rewards, info["clicks"].sum(1))
    np.testing.assert_allclose(info["regret"], best - wanted.sum(), atol=1e-12)
    assert (info["regret"][0] == 0) == np.isclose(best, wanted.sum())
    assert options is POSITION or rewards.max() <= 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("options", [CASCADE, POSITION | {"turnover": 0.5}, CASCADE | {"observation": "last"}])
def test_gymnasiums_checks(options):
    check_env(gym.make("SlateBandit-v0", **options).unwrapped)


def test_observations_count_looks():
    env = gym.make("SlateBandit-v0", means=[0, 1, 0, 0], horizon=4, render_mode="ansi")
    env.reset(seed=0)
    np.testing.assert_allclose(env.step([0, 1, 2])[0], [0, 1, 0, 0, 2**-0.5, 2**-0.5, 1, 1, 0.75])
    assert "step 1 of 4" in env.render()
    env = gym.make("SlateBandit-v0", means=[0, 1, 0, 0], horizon=4, **POSITION)
    env.reset(seed=0)
    np.testing.assert_allclose(env.step([1, 2, 2])[0], [0, 1, 0, 0, 1, 2**-0.5, 1.6**-0.5, 1, 0.75], rtol=1e-6)


@pytest.mark.parametrize(
    ("plain", "options", "model"),
    [("Bandit-v0", {}, "cascade"), ("ColdStartBandit-v0", {"turnover": 0.1, "prior": (2, 5)}, "position")],
)
def test_one_slot_is_the_plain_bandit(plain, options, model):
    one = gym.make(plain, n_arms=10, horizon=200, **options)
    slate = gym.make("SlateBandit-v0", slots=1, horizon=200, click_model=model, **options)
    for a, b in zip(*(play(env, UCB(env, 3), seed=5) for env in (one, slate)), strict=True):
        assert ([a.action], a.reward, a.info["regret"], a.done) == (list(b.action), b.reward, b.info["regret"], b.done)
        np.testing.assert_array_equal(a.obs, b.obs)


@pytest.mark.parametrize(
    ("agent", "options", "every", "runs"),
    [
        ("thompson", CASCADE, 1, 32),
        ("epsilon-greedy", POSITION | {"turnover": 0.05}, 7, 32),
        ("ucb", CASCADE | {"n_arms": 40, "turnover": 0.05}, 3, 2),
    ],
)
def test_single_vector_and_fused_runs_agree(agent, options, every, runs):
    options = options | {"horizon": 150}
    env, envs = gym.make("SlateBandit-v0", **options), gym.make_vec("SlateBandit-v0", runs, **options)
    alone = list(play(env, make(agent, env, 1), seed=1, update_every=every))
    batch = list(play(envs, make(agent, envs, 0), seed=0, update_every=every))
    np.testing.assert_array_equal([step.action for step in alone], [step.action[1] for step in batch])
    assert all(len(set(slate)) == 3 for step in batch for slate in step.action)
    fused = compare("SlateBandit-v0", [agent], runs=runs, update_every=every, **options)
    np.testing.assert_allclose(fused.regret[agent], sum(step.info["regret"] for step in batch), rtol=1e-12)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_play_goes_on_past_an_episode(mode):
    envs, env = gym.make_vec("SlateBandit-v0", 2, horizon=5, autoreset_mode=mode), gym.make("SlateBandit-v0", horizon=5)
    steps = [step for step in play(envs, make("ucb", envs, 0), 17, seed=0) if step.real[0]]
    alone = play(env, make("ucb", env, 0), len(steps), seed=0)
    assert [step.action[0].tolist() for step in steps] == [step.action.tolist() for step in alone]


def test_what_a_policy_learns():
    agent = UCB(Task(5, slots=3), 0)
    agent.update(None, [4, 2, 0], [False, True, False])
    agent.update(None, [1, 1, 3], [0, 0, 0])
    assert (agent.pulls[:, 0].tolist(), agent.total[:, 0].tolist()) == ([0, 1, 1, 1, 1], [0, 0, 1, 0, 0])
    agent = UCB(Task(5, slots=3, attention=ATTENTION), 0)
    for step in range(100):
        agent.update(None, [0, 1, 2], [0, 0, step % 10 == 0])
    assert (agent.pulls[:3, 0].tolist(), agent.total[2, 0]) == ([100, 60, 30], 10)


@pytest.mark.parametrize(("agent", "regret", "error"), [("ucb:c=1.5", 1280, 15), ("kl-ucb:loglog=3", 360, 8)])
def test_the_cascading_bandits_of_kveton_and_others(agent, regret, error):
    """Their setting, against an independent simulation of it."""
    means = [0.2] * 2 + [0.05] * 14
    finals = compare("SlateBandit-v0", [agent], runs=32, horizon=100_000, slots=2, means=means).regret[agent]
    assert abs(finals.mean() - regret) < 3 * np.hypot(error, finals.std() / np.sqrt(32))


def test_position_based_play_matches_plain_numpy():
    """Thompson sampling from Beta(1 + clicks, 1 + looks - clicks), where looks need not be whole."""
    rng, runs, means, attention = np.random.default_rng(0), 1000, np.array(MEANS), np.array(ATTENTION)
    looks, clicks, regret, lanes = np.zeros((runs, 5)), np.zeros((runs, 5)), np.zeros(runs), np.arange(runs)[:, None]
    for _ in range(500):
        slates = np.argsort(-rng.beta(1 + clicks, 1 + np.maximum(looks - clicks, 0)))[:, :3]
        looks[lanes, slates] += attention
        clicks[lanes, slates] += rng.random((runs, 3)) < means[slates] * attention
        regret += (np.sort(means)[:1:-1] - means[slates]) @ attention
    ours = compare("SlateBandit-v0", ["thompson"], runs=runs, horizon=500, means=MEANS, **POSITION).regret["thompson"]
    assert abs(ours.mean() - regret.mean()) < 4 * np.sqrt((ours.var() + regret.var()) / runs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"slots": 11}, "11 slots need at least as many arms"),
        ({"slots": None}, "slots"),
        ({"click_model": "cascading"}, "Did you mean 'cascade'"),
        ({"click_model": "cascade", "attention": ATTENTION}, "attention is for click_model='position'"),
        ({"attention": [1, 0.5]}, "each of the 3 slots"),
        ({"attention": [0.5, 1, 0.2]}, "never rise"),
        ({"means": MEANS, "turnover": 0.1}, "from a prior"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        gym.make("SlateBandit-v0", **options)


def test_bad_calls_change_nothing():
    env = gym.make("SlateBandit-v0")
    agent, _ = UCB(env, 0), env.reset(seed=0)
    for call, message in [
        (lambda: env.step([0, 1, 10]), "from 0 to 9"),
        (lambda: env.step(1), r"shape \(3,\)"),
        (lambda: agent.update(None, [0, 1, 2], 1.0), r"info\['clicks'\]"),
        (lambda: agent.update(None, [0, 1, -1], [0, 0, 0]), "from 0 to 9"),
        (lambda: agent.update(None, [0, 1, 2], [0, 0, np.nan]), "reward must be"),
        (lambda: agent.act(None, np.arange(10) < 2), "only 2 arms"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert not agent.pulls.any() and env.step([0, 1, 2])[0][-1] == np.float32(0.9995)


def test_stable_baselines3_can_play_it():
    sb3 = pytest.importorskip("stable_baselines3")
    from ee_gym.sb3 import make_vec_env

    envs = make_vec_env("SlateBandit-v0", 16, seed=0, means=[0, 0, 1, 1], slots=2, horizon=8, attention=[1, 1])
    model = sb3.PPO("MlpPolicy", envs, n_steps=16, learning_rate=0.003, gamma=0, seed=0).learn(2000)
    assert sorted(model.predict(envs.reset(), deterministic=True)[0][0]) == [2, 3]
    with pytest.raises(ValueError, match="one arm at a time"):
        make("ppo", gym.make("SlateBandit-v0"))
