"""The library on our environments as they are, and the adapter against the library's own `DummyVecEnv`."""

import functools
import warnings

import gymnasium as gym
import numpy as np
import pytest

sb3 = pytest.importorskip("stable_baselines3")

from stable_baselines3.common.env_checker import check_env  # noqa: E402
from stable_baselines3.common.evaluation import evaluate_policy  # noqa: E402
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecMonitor, VecNormalize  # noqa: E402

from ee_agents.rl.algorithms import one_thread  # noqa: E402
from ee_gym.sb3 import VecAdapter, make_vec_env  # noqa: E402

BOTH = ["Bandit-v0", "NegativeSampling-v0"]
ALL = [*BOTH, "DriftingBandit-v0", "ColdStartBandit-v0", "ContextualBandit-v0", "ReplayBandit-v0"]
SHORT = {"PPO": {"n_steps": 8, "batch_size": 8, "n_epochs": 1}, "A2C": {}, "DQN": {"learning_starts": 4}}


@pytest.fixture(autouse=True)
def _one_thread():
    with one_thread():
        yield


def assert_same_steps(ours, theirs, steps):
    rng = np.random.default_rng(0)
    np.testing.assert_array_equal(ours.reset(), theirs.reset())
    ended = 0
    for _ in range(steps):
        actions = rng.integers(ours.action_space.n, size=ours.num_envs)
        (*got, infos), (*wanted, wanted_infos) = ours.step(actions), theirs.step(actions)
        for one, other in zip(got, wanted, strict=True):
            np.testing.assert_array_equal(one, other)
            assert one.dtype == other.dtype
        assert type(infos) is list
        np.testing.assert_equal(infos, list(wanted_infos))
        ended += got[2].sum()
    assert ended


@pytest.mark.parametrize("name", ALL)
def test_the_librarys_checker_passes_without_a_warning(name, small):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(gym.make(f"ee_gym/{name}", **small[name]), skip_render_check=False)


@pytest.mark.parametrize("name", ALL)
def test_transitions_and_infos_equal_dummy_vec_envs(name, small):
    ours, theirs = make_vec_env(name, 3, 5, **small[name]), DummyVecEnv([lambda: gym.make(name, **small[name])] * 3)
    theirs.seed(5)
    assert_same_steps(ours, theirs, 26)
    assert_same_steps(ours, theirs, 13)  # a reset with no new seed goes on to the next episode
    assert ours.seed(2**62) == theirs.seed(2**62)
    assert_same_steps(ours, theirs, 13)


def test_truncation_and_uneven_ends_of_another_packages_env():
    make = functools.partial(gym.make, "CartPole-v1", max_episode_steps=15)
    ours, theirs = VecAdapter(gym.vector.SyncVectorEnv([make] * 4)), DummyVecEnv([make] * 4)
    ours.seed(1), theirs.seed(1)
    assert_same_steps(ours, theirs, 60)


@pytest.mark.parametrize("listed", [False, True])
def test_gymnasiums_episode_statistics_reach_each_copy(listed):
    envs = gym.wrappers.vector.RecordEpisodeStatistics(gym.make_vec("Bandit-v0", 2, means=[0, 1], horizon=3))
    env = VecAdapter(gym.wrappers.vector.DictInfoToList(envs) if listed else envs)
    env.reset()
    infos = [env.step(np.array([0, 1]))[3] for _ in range(6)]
    assert [[(one["episode"]["r"], one["episode"]["l"]) for one in info] for info in infos[2::3]] == [
        [(0, 3), (3, 3)]
    ] * 2
    assert not any("episode" in one for one in infos[3])


@pytest.mark.parametrize("name", BOTH)
def test_subprocess_workers_agree(name, small):
    theirs = SubprocVecEnv([functools.partial(gym.make, f"ee_gym:{name}", **small[name])], start_method="spawn")
    try:
        theirs.seed(3)
        ours = make_vec_env(f"ee_gym:{name}", 1, 3, **small[name])
        np.testing.assert_array_equal(ours.reset(), theirs.reset())
        for _ in range(14):
            for one, other in zip(ours.step(np.array([1]))[:3], theirs.step(np.array([1]))[:3], strict=True):
                np.testing.assert_allclose(one, other, rtol=1e-6)
    finally:
        theirs.close()


@pytest.mark.parametrize("name", BOTH)
def test_an_id_is_enough(name):
    model = sb3.PPO("MlpPolicy", f"ee_gym:{name}", **SHORT["PPO"]).learn(8)
    assert model.num_timesteps == 8


@pytest.mark.parametrize("name", BOTH)
@pytest.mark.parametrize("algorithm", SHORT)
def test_learning_and_evaluating_behind_the_librarys_wrappers(algorithm, name, small):
    env = VecNormalize(VecMonitor(make_vec_env(name, 2, 0, **small[name])))
    model = getattr(sb3, algorithm)("MlpPolicy", env, seed=0, **SHORT[algorithm]).learn(32)
    assert [episode["l"] for episode in model.ep_info_buffer] == [12, 12]
    returns, lengths = evaluate_policy(model, env, n_eval_episodes=2, return_episode_rewards=True)
    assert lengths == [12, 12] and np.isfinite(returns).all()


@pytest.mark.parametrize("mode", ["sync", "vector_entry_point"])
def test_an_option_cannot_be_set_through_the_adapter(mode):
    env = VecAdapter(gym.wrappers.vector.RecordEpisodeStatistics(gym.make_vec("Bandit-v0", 2, mode)))
    with pytest.raises(AttributeError, match="horizon is fixed"):
        env.set_attr("horizon", 5)


def test_attributes_and_frames_are_each_copys():
    env = make_vec_env("Bandit-v0", 3, 7, n_arms=4, render_mode="rgb_array")
    env.reset()
    single = gym.make("Bandit-v0", n_arms=4, render_mode="rgb_array")
    single.reset(seed=9)
    np.testing.assert_array_equal(env.get_attr("means", 2), [single.means])
    np.testing.assert_array_equal(env.get_images()[2], single.render())
    assert env.get_attr("action_space") == [gym.spaces.Discrete(4)] * 3
    assert env.env_method("get_wrapper_attr", "n_arms", indices=[0, 1]) == [4, 4]
    assert env.render().ndim == 3 and not env.has_attr("missing")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: make_vec_env("Bandits-v0"), "Did you mean 'Bandit-v0'"),
        (lambda: make_vec_env("Bandit-v0", 0), "n_envs"),
        (lambda: make_vec_env("Bandit-v0", 2, -1), "seed"),
        (lambda: make_vec_env("Bandit-v0", autoreset_mode="SameStep"), "autoreset_mode"),
        (lambda: make_vec_env("Bandit-v0", 2).set_attr("note", 1, 0), "all of them"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
