import copy
import pickle
import random
import warnings

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode
from scipy import stats

import ee_gym

LOG = pd.DataFrame({"item": np.arange(300) % 3, "clicked": np.arange(300) % 7 == 0})
CASES = [
    *(
        ("Bandit-v0", {"observation": o, "reward": r})
        for o in ("stats", "last", "none")
        for r in ("bernoulli", "gaussian")
    ),
    ("Bandit-v0", {"means": [0.1, 0.5]}),
    ("Bandit-v0", {"means": [1e6, -1e6], "reward": "gaussian", "noise": 0}),
    ("Bandit-v0", {"prior": (0.5, 20)}),
    ("Bandit-v0", {"n_arms": 1}),
    ("DriftingBandit-v0", {"period": 3}),
    ("DriftingBandit-v0", {"drift": "abrupt", "period": 3}),
    ("DriftingBandit-v0", {"means": [[0, 1], [1, 0]]}),
    ("ColdStartBandit-v0", {"turnover": 0.5}),
    ("ContextualBandit-v0", {"n_features": 3}),
    ("ContextualBandit-v0", {"n_features": 3, "reward": "logistic", "observation": "stats"}),
    ("ContextualBandit-v0", {"features": [[0, 1], [2, 3], [4, 5]], "labels": ["b", "a", "b"]}),
    ("ReplayBandit-v0", {"log": LOG}),
    ("ReplayBandit-v0", {"log": LOG.assign(age=np.arange(300)), "features": "age"}),
]


@pytest.mark.parametrize(("env_id", "options"), CASES)
def test_check_env_passes_without_warnings(env_id, options):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        env = gym.make(env_id, horizon=20, **options)
        check_env(env)
    env.reset(seed=0)
    assert all(env.step(env.action_space.sample())[0] in env.observation_space for _ in range(20))


def assert_same(ours, theirs):
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        ours, theirs = [ours[key] for key in theirs], list(theirs.values())
    if isinstance(theirs, tuple | list) or getattr(theirs, "dtype", None) == "O":
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(("env_id", "options"), [CASES[i] for i in (0, 3, 10, 13, 14, 17)])
def test_the_vector_env_equals_gymnasiums_own_over_single_envs(env_id, options, mode):
    ours = gym.make_vec(env_id, 4, autoreset_mode=mode, horizon=5, **options)
    theirs = gym.make_vec(env_id, 4, "sync", {"autoreset_mode": mode}, horizon=5, **options)
    assert isinstance(ours, ee_gym.vector.LaneVectorEnv)
    assert ours.metadata["autoreset_mode"] is mode
    assert_same(ours.reset(seed=[7, 3, 2**40, 3]), theirs.reset(seed=[7, 3, 2**40, 3]))
    ours.action_space.seed(0)
    for t in range(24):
        actions = ours.action_space.sample()
        step = ours.step(actions)
        assert_same(step, theirs.step(actions))
        mask = step[2] if mode is AutoresetMode.DISABLED else np.zeros(4, bool)
        mask = mask | (np.arange(4) == 1) & (t in (2, 7))  # puts one copy out of step with the rest
        if mask.any():
            options = {"reset_mask": mask}
            assert_same(ours.reset(options=options)[0], theirs.reset(options=dict(options))[0])
            assert "reset_mask" in options


def test_an_int_seed_counts_up_and_async_workers_agree():
    ours, theirs = gym.make_vec("Bandit-v0", 2), gym.make_vec("ee_gym:Bandit-v0", 2, "async")
    ours.reset(seed=5), theirs.reset(seed=[5, 6])
    assert_same(ours.step([1, 2]), theirs.step([1, 2]))
    theirs.close()


def test_observations_regret_and_the_end_match_a_plain_tally():
    means = np.array([0.2, 0.9, 0.5])
    env = gym.make("Bandit-v0", means=means, horizon=50)
    assert env.reset(seed=0)[0].tolist() == [0, 0, 0, 1, 1, 1, 1]
    pulls, totals = np.zeros(3), np.zeros(3)
    for t, arm in enumerate(np.random.default_rng(0).integers(3, size=50), 1):
        obs, reward, terminated, truncated, info = env.step(arm)
        pulls[arm] += 1
        totals[arm] += reward
        np.testing.assert_allclose(obs, [*totals / np.maximum(pulls, 1), *(1 + pulls) ** -0.5, 1 - t / 50], atol=1e-6)
        assert (info["regret"], terminated, truncated) == (0.9 - means[arm], t == 50, False)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)


def test_the_last_observation():
    env = gym.make("Bandit-v0", means=[0, 1, 0], observation="last")
    env.reset()
    assert [env.step(arm)[0].tolist() for arm in (1, 2)] == [[0, 1, 0, 1], [0, 0, 1, 0]]


@pytest.mark.parametrize(
    ("options", "law"),
    [
        ({}, stats.uniform()),
        ({"prior": (2, 9)}, stats.beta(2, 9)),
        ({"reward": "gaussian", "prior": (3, 2)}, stats.norm(3, 2)),
    ],
)
def test_each_reset_draws_means_from_the_prior(options, law):
    envs = gym.make_vec("Bandit-v0", 2000, **options)
    envs.reset(seed=0)
    first = envs.means
    envs.reset()
    assert stats.kstest(np.append(first, envs.means), law.cdf).pvalue > 1e-3
    assert abs(np.corrcoef(first.ravel(), envs.means.ravel())[0, 1]) < 4 / first.size**0.5


def test_rewards_follow_their_laws():
    def rewards(**options):
        envs = gym.make_vec("Bandit-v0", 1000, means=[0.03], **options)
        envs.reset(seed=0)
        return np.ravel([envs.step(np.zeros(1000, int))[1] for _ in range(100)])

    assert stats.binomtest(int(rewards().sum()), 100_000, 0.03).pvalue > 1e-3
    assert stats.kstest(rewards(reward="gaussian", noise=2), stats.norm(0.03, 2).cdf).pvalue > 1e-3


@pytest.mark.parametrize("bad", [-1, 10, 1.5, float("nan"), "a", 2**70])
def test_a_bad_action_is_named_and_changes_nothing(bad):
    for env, good, wrong in (
        (gym.make("Bandit-v0"), np.array(1), bad),
        (gym.make_vec("Bandit-v0", 2), [1, 1], np.array([1, bad], object if bad in ("a", 2**70) else None)),
    ):
        env.reset(seed=0)
        twin = copy.deepcopy(env)
        with pytest.raises(ValueError, match=f"action.*{bad}"):
            env.step(wrong)
        assert_same(env.step(good), twin.step(good))


def test_envs_share_no_state_with_each_other_their_outputs_or_the_globals():
    before = random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002
    first, second = gym.make("Bandit-v0"), gym.make("Bandit-v0")
    first.reset(seed=1), second.reset(seed=1)
    kept = first.step(0), second.step(0)
    frozen, third = copy.deepcopy(kept), pickle.loads(pickle.dumps(first))
    for t in range(100):
        step = first.step(t % 10)
        assert_same(step, second.step(t % 10))
        assert_same(step, third.step(t % 10))
    assert_same(kept, frozen)
    assert before == (random.getstate(), np.random.get_state()[1].tolist())  # noqa: NPY002


SEEDED = [("Bandit-v0", {"reward": "gaussian"}), ("NegativeSampling-v0", {"n_impressions": 20_000, "epochs": 1})]


def rewards_of(env, **reset):
    if reset:
        env.reset(**reset)
    action = np.zeros(env.action_space.shape, int)
    return np.array([env.step(action)[1] for _ in range(2)])


@pytest.mark.parametrize(("env_id", "options"), SEEDED)
@pytest.mark.parametrize("make", [gym.make, gym.make_vec])
def test_np_random_and_its_seed_work_as_in_gymnasiums_own(make, env_id, options):
    env, other = make(env_id, **options), make(env_id, **options)
    unseeded = rewards_of(env, seed=None)
    assert (rewards_of(other, seed=None) != unseeded).all()
    assert_same(rewards_of(other, seed=env.np_random_seed), unseeded)

    luck = []
    for seed in (5, 5, 6):  # in the middle of one episode, and then for the next
        env.reset(seed=0)
        env.np_random = np.random.default_rng(seed)
        luck.append([rewards_of(env), rewards_of(env, seed=None)])
    assert_same(luck[0], luck[1])
    assert np.not_equal(luck[0], luck[2]).all()


@pytest.mark.parametrize(
    ("env_id", "name"),
    [
        *(("Bandit-v0", name) for name in ("horizon", "n_arms", "means", "noise", "observation")),
        ("ColdStartBandit-v0", "turnover"),
        *(("NegativeSampling-v0", name) for name in ("horizon", "regret", "epochs")),
    ],
)
def test_an_option_cannot_be_set_afterwards(env_id, name):
    with pytest.raises(AttributeError, match=f"{name} is fixed"):
        gym.make_vec(env_id, 2, "sync").set_attr(name, 5)
    with pytest.raises(AttributeError, match=f"{name} is fixed"):
        setattr(gym.make_vec(env_id, 2), name, 5)


def test_nor_can_the_problem_be_changed_from_outside():
    env = gym.make("ColdStartBandit-v0")
    with pytest.raises(AttributeError, match="turnover is fixed"):
        env.unwrapped.problem.turnover = 1
    with pytest.raises(ValueError, match="read-only"):
        env.unwrapped.means[0] = 1


def test_rendering():
    text, image = (gym.make("Bandit-v0", means=[0.25, 1], render_mode=mode) for mode in ("ansi", "rgb_array"))
    text.reset(), image.reset()
    blank = image.render()
    text.step(1), image.step(1)
    assert text.render().split()[-8:] == ["0", "0", "-", "0.250", "1", "1", "1.000", "1.000"]
    assert (blank.dtype, blank.shape[2]) == (np.uint8, 3)
    assert (image.render() != blank).any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_arms": 0}, "n_arms"),
        ({"n_arms": 10**9}, "1,000,000"),
        ({"horizon": 2.5}, "horizon"),
        ({"means": [0.5, 1.5]}, r"means\[1\].*1.5"),
        ({"means": [0.5, np.nan]}, "nan"),
        ({"means": [0.5], "n_arms": 3}, "n_arms is 3"),
        ({"means": [0.5], "prior": (1, 1)}, "not both"),
        ({"prior": (0, 1)}, "prior"),
        ({"noise": 2}, "Gaussian"),
        ({"reward": "gausian"}, "Did you mean 'gaussian'"),
        ({"horizn": 5}, "Did you mean 'horizon'"),
    ],
)
def test_bad_options_name_the_cause(options, message):
    with pytest.raises(ValueError, match=message):
        gym.make("Bandit-v0", **options)


def test_an_impossible_size_is_refused_before_allocation():
    with pytest.raises(ValueError, match="limit"):
        gym.make_vec("Bandit-v0", 10**6, n_arms=10**6)


def test_importing_only_registers(python):
    code = """
        import sys, ee_gym
        print("numba" in sys.modules)
        import ee_agents, ee_bench
        print({"torch", "matplotlib", "duckdb", "sklearn"} & set(sys.modules))
    """
    assert python(code).split() == ["False", "set()"]
