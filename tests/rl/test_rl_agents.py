"""ppo, a2c and dqn behind the `Agent` interface, online and frozen."""

import copy
import random

import gymnasium as gym
import numpy as np
import pytest

sb3 = pytest.importorskip("stable_baselines3")

import torch  # noqa: E402

from ee_agents import A2C, DQN, PPO, Agent, make, play  # noqa: E402
from ee_agents.rl.algorithms import one_thread  # noqa: E402
from ee_bench import compare  # noqa: E402

ALGORITHMS = ["ppo", "a2c", "dqn"]
ARMS = {"n_arms": 4, "horizon": 30}


@pytest.fixture(params=[*ALGORITHMS, "ppo:network=mlp", "ppo:checkpoint={},deterministic=False", "dqn:checkpoint={}"])
def spec(request, checkpoints):
    return request.param.format(checkpoints(request.param[:3])) if "{}" in request.param else request.param


def actions(env, agent, steps=None, seed=0):
    return np.array([step.action for step in play(env, agent, steps, seed)])


@pytest.mark.parametrize("name", ALGORITHMS)
def test_online_learns_an_easy_bandit(name):
    result = compare("Bandit-v0", [name], runs=3, means=[0.1, 0.9, 0.1], horizon=240)
    best = result.curve(name, "best").mean
    late = (best[-1] - best[-51]) / (result.steps[-1] - result.steps[-51])
    assert late > 0.85  # chance gives 0.33, with a standard error of 0.035 over these 180 pulls
    assert result.summary()[0]["regime"] == "online"


def test_online_learns_from_features():
    features = np.array([[1.0, 0.0], [0.0, 1.0]])
    result = compare("ContextualBandit-v0", ["dqn"], runs=1, features=features, labels=[0, 1], horizon=200)
    assert result.regret["dqn"][0] < 30  # ignoring the features gives 100 ± 7


@pytest.mark.parametrize("name", ["ppo", "a2c"])
def test_online_update_is_the_librarys_own_on_one_step_episodes(name):
    class OneStep(gym.Env):
        observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(3)
        pulls = []

        def reset(self, *, seed=None, options=None):
            return np.ones(1, np.float32), {}

        def step(self, action):
            self.pulls.append((int(action), len(self.pulls) % 3 * 0.5))
            return np.ones(1, np.float32), self.pulls[-1][1], True, False, {}

    agent = make(f"{name}:n_steps=8,learning_rate=0.001", 3, 0)
    ours = agent.learners[0].model.policy
    extra = {"batch_size": 8, "n_epochs": 4} if name == "ppo" else {}
    with one_thread():
        model = getattr(sb3, name.upper())("MlpPolicy", OneStep(), n_steps=8, learning_rate=0.001, seed=0, **extra)
        model.policy.load_state_dict(ours.state_dict())
        before = ours.parameters_to_vector()
        model.learn(24)
    for action, reward in OneStep.pulls:
        agent.update(None, action, reward)
    np.testing.assert_allclose(ours.parameters_to_vector(), model.policy.parameters_to_vector(), atol=1e-4)
    assert np.abs(ours.parameters_to_vector() - before).max() > 5e-3


@pytest.mark.parametrize("name", ALGORITHMS)
def test_every_environment_can_be_played(name, small):
    for env_id, options in small.items():
        result = compare(env_id, [f"{name}:n_steps=4" if name != "dqn" else name], runs=1, **options)
        assert np.isfinite(next(iter(result.tallies.values())).final).all()


def test_a_batch_plays_as_its_copies_would_alone(spec):
    seeds = [2**63 - 1, 4]
    env, single = gym.make_vec("Bandit-v0", 2, autoreset_mode="SameStep", **ARMS), gym.make("Bandit-v0", **ARMS)
    together = actions(env, make(spec, env, seeds), 50, seeds)
    for lane, seed in enumerate(seeds):
        np.testing.assert_array_equal(together[:, lane], actions(single, make(spec, single, seed), 50, seed))


def test_a_saved_agent_carries_on_the_same(spec, tmp_path):
    env = gym.make("Bandit-v0", n_arms=4, horizon=100)
    agent = make(spec, env, 3)
    actions(env, agent, 21)
    agent.save(tmp_path / "agent")
    twin = Agent.load(tmp_path / "agent")
    np.testing.assert_array_equal(actions(env, twin, 40, 1), actions(env, agent, 40, 1))
    np.testing.assert_equal(twin.state(), agent.state())


def test_a_saved_agent_needs_neither_its_process_nor_its_checkpoint(checkpoints, python, tmp_path):
    env, path = gym.make("Bandit-v0", **ARMS), tmp_path / "policy.npz"
    path.write_bytes(checkpoints().read_bytes())
    agent = PPO(env, 1, checkpoint=path)
    agent.save(tmp_path / "agent")
    path.unlink()
    printed = python("""
        import gymnasium as gym
        from ee_agents import PPO, play
        print([step.action for step in play(gym.make("Bandit-v0", n_arms=4, horizon=30), PPO.load("agent"), seed=0)])
    """)
    assert printed == str(actions(env, agent).tolist())


def test_a_copy_learns_apart_from_its_original():
    env = gym.make("Bandit-v0", n_arms=4, horizon=100)
    agent = DQN(env, 0)
    actions(env, agent, 10)
    twin = copy.deepcopy(agent)
    actions(env, twin, 30), actions(env, agent, 30)
    np.testing.assert_equal(twin.state(), agent.state())


def test_masked_actions_follow_the_probabilities(spec):
    env, mask, draws = gym.make("Bandit-v0", **ARMS), np.array([True, False, True, True]), 600
    agent = make(spec, env, 0)
    obs, _ = env.reset(seed=0)
    chances = agent.probabilities(obs, mask)
    np.testing.assert_allclose(chances[mask], 1 / 3, atol=0.02)  # untried arms are alike
    counts = np.bincount([agent.act(obs, mask) for _ in range(draws)], minlength=4)
    assert (np.abs(counts - draws * chances) <= 4 * np.sqrt(draws * chances * (1 - chances))).all()


def test_global_random_state_and_threads_are_untouched():
    def state():
        return np.random.get_state(), torch.get_rng_state().numpy(), random.getstate(), torch.get_num_threads()  # noqa: NPY002

    before = state()
    compare("Bandit-v0", ALGORITHMS, runs=1, horizon=20)
    np.testing.assert_equal(state(), before)


def test_where_and_reset_concern_only_the_marked_copies():
    agent = A2C(3, [0, 1], learning_rate=0.01)
    fresh = agent.probabilities()
    for _ in range(30):
        agent.update(None, np.array([2, 2]), np.ones(2), where=[True, False])
    taught = agent.probabilities()
    assert taught[0, 2] > 0.5 and (taught[1] == fresh[1]).all()
    agent.reset(where=[False, True])
    np.testing.assert_array_equal(agent.probabilities(), taught)
    agent.reset(where=[True, False])
    np.testing.assert_array_equal(agent.probabilities(), fresh)


def test_a_forgotten_arm_is_no_longer_the_favourite():
    agent = DQN(3, 0, exploration_fraction=1e-9, exploration_final_eps=0)
    for pull in range(120):
        agent.act()
        agent.update(None, pull % 3, [0.0, 0.8, 1.0][pull % 3])
    assert agent.act() == 2
    agent.reset(arms=[2])
    assert agent.act() == 1
    for _ in range(40):
        agent.update(None, 0, 0.0)
    assert agent.act() == 1  # its old pulls are not replayed either


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda agent, obs: agent.update(obs, 4, 1.0), "action"),
        (lambda agent, obs: agent.update(obs, 1.5, 1.0), "1.5"),
        (lambda agent, obs: agent.update(obs, 1, np.nan), "nan"),
        (lambda agent, obs: agent.act(obs[1:]), r"shape \(9,\)"),
        (lambda agent, obs: agent.act(obs * np.nan), "obs"),
        (lambda agent, obs: agent.act(obs, [0, 0, 0, 0]), "no arm"),
    ],
)
def test_bad_calls_change_nothing(call, cause):
    env = gym.make("Bandit-v0", **ARMS)
    agent = PPO(env, 0)
    before = copy.deepcopy(agent.state())
    with pytest.raises(ValueError, match=cause):
        call(agent, env.reset(seed=0)[0])
    np.testing.assert_equal(agent.state(), before)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ppo:learning_rate=-1", "learning_rate"),
        ("ppo:n_steps=1", "n_steps"),
        ("dqn:network=shared", "needs the observation"),
        ("a2c:deterministic=True", "has to explore"),
        ("ppo:checkpoint=x.npz,learning_rate=0.1", "frozen"),
        ("ppo:checkpoint=7", "must be a path"),
    ],
)
def test_bad_parameters_name_their_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        make(text, 3)


def test_divergence_is_named():
    env = gym.make("Bandit-v0", **ARMS)
    with pytest.raises(ValueError, match="diverged"):
        actions(env, PPO(env, 0, learning_rate=1e15, n_steps=4))
