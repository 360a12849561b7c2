import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from scipy import stats

from ee_agents import AGENTS, UCB, Agent, Averaging, Policy, Task, ThompsonSampling, make, play
from ee_bench import compare

POLICIES = [name for name, kind in AGENTS.items() if issubclass(kind, Policy)]
OBS = np.float32([1, 0.5, -1])


def new(name, copies=None, seed=0):
    return make(name, Task(4, copies, horizon=1000, n_features=3), seed)


def drive(agent, steps):
    actions = []
    for t in range(steps):
        actions.append(agent.act(OBS))
        agent.update(OBS, actions[-1], (t * 7 + actions[-1]) % 3 / 2)
    return actions


def state(agent):
    return {name: values.tobytes() for name, values in agent.state().items()}


@pytest.mark.parametrize("name", POLICIES)
def test_a_new_agent_acts_tries_every_arm_and_favours_none(name):
    assert set(drive(new(name), 200)) == {0, 1, 2, 3}
    first = new(name, 4000).act(np.tile(OBS, (4000, 1)))
    assert stats.chisquare(np.bincount(first)).pvalue > 1e-4


@pytest.mark.parametrize("name", POLICIES)
def test_masks_bind_and_probabilities_change_nothing(name):
    agent, mask = new(name), np.array([False, True, False, True])
    assert {agent.act(OBS, mask) for _ in range(50)} <= {1, 3}
    drive(agent, 20)
    before, chances = state(agent), agent.probabilities(OBS, mask)
    assert (chances.sum(), chances[0], chances[2]) == (pytest.approx(1), 0, 0)
    assert state(agent) == before
    assert chances[agent.act(OBS, mask)] > 0
    with pytest.raises(ValueError, match="allows no arm"):
        agent.act(OBS, np.zeros(4, bool))


@pytest.mark.parametrize("name", POLICIES)
def test_a_loaded_or_copied_agent_carries_on_alike(name, tmp_path):
    agent, restored = new(name), new(name, seed=99)
    drive(agent, 30), drive(restored, 5)
    agent.save(tmp_path / "agent")
    restored.load(tmp_path / "agent")
    twins = [restored, Agent.load(tmp_path / "agent"), type(agent).load(tmp_path / "agent"), copy.deepcopy(agent)]
    assert [drive(twin, 50) for twin in twins] == [drive(agent, 50)] * 4


@pytest.mark.parametrize("name", POLICIES)
def test_a_reset_leaves_no_trace_of_what_was_learned(name):
    taught, idle = new(name), new(name)
    drive(taught, 30), idle.act(OBS)
    taught.reset(), idle.reset()
    assert drive(taught, 60) == drive(idle, 60)


def test_an_agent_saved_mid_run_carries_on_in_a_new_process(python, tmp_path):
    agent = ThompsonSampling(4, seed=3, alpha=2.0)
    drive(agent, 40)
    agent.save(tmp_path / "saved")
    code = "from ee_agents import Agent; agent = Agent.load('saved'); print([agent.act(None) for _ in range(30)])"
    assert python(code) == str([agent.act(None) for _ in range(30)])


def test_a_wrong_file_is_refused_and_the_agent_kept(tmp_path):
    agent, path = UCB(4, seed=0), tmp_path / "agent"
    drive(agent, 9)
    before = state(agent)
    for other, message in ((ThompsonSampling(4), "holds the agent 'thompson'"), (UCB(5), "n_arms=5")):
        other.save(path)
        with pytest.raises(ValueError, match=message):
            agent.load(path)
    for content in (path.read_bytes()[:-40], b"user,item\n", b""):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a saved ee-gym agent"):
            agent.load(path)
    assert state(agent) == before


@pytest.mark.parametrize(("arm", "reward"), [(-1, 1), (4, 1), (1.5, 1), (0, np.nan), (0, np.inf), (0, 1.25), (0, -1)])
def test_bad_feedback_is_named_and_changes_nothing(arm, reward):
    for agent, feedback in ((new("thompson"), (arm, reward)), (new("thompson", 2), ([0, arm], [1, reward]))):
        before = state(agent)
        with pytest.raises(ValueError, match=f"not {arm or reward}"):
            agent.update(None, *feedback)
        assert state(agent) == before


def test_bad_features_are_refused():
    agent = new("linucb")
    before = state(agent)
    for obs, message in (([1, np.nan, 0], "nan"), ([1, 2], "shape")):
        with pytest.raises(ValueError, match=message):
            agent.update(obs, 0, 1.0)
    assert state(agent) == before


def test_epsilon_one_plays_three_arms_equally():
    agent = make("epsilon-greedy:epsilon=1", 3, 0)
    assert stats.chisquare(np.bincount(drive(agent, 9000))).pvalue > 1e-3


def test_untried_arms_are_opened_in_a_uniform_order():
    agent, orders = UCB(Task(3, 6000), seed=0), 0
    for _ in range(3):
        arms = agent.act(None)
        agent.update(None, arms, np.ones(6000))
        orders = 3 * orders + arms
    counts = np.unique(orders, return_counts=True)[1]
    assert len(counts) == 6
    assert stats.chisquare(counts).pvalue > 1e-3


def test_an_idle_arms_index_rises():
    agent = UCB(2, seed=0)
    agent.update(None, 1, 0.0)
    for _ in range(100):
        agent.update(None, agent.act(None, [True, False]), 1.0)
    assert agent.act(None) == 1  # sqrt(2 ln 101) > 1 + sqrt(2 ln 101 / 100)


def test_counts_pass_the_float32_limit():
    agent = UCB(2, seed=0)
    agent.update(None, 0, 1.0)
    agent.pulls[0] = agent.total[0] = 2**24
    agent.update(None, 0, 1.0)
    assert agent.pulls[0, 0] == agent.total[0, 0] == 2**24 + 1


def test_extreme_values_do_not_overflow():
    agent = make("softmax:temperature=1e-6", 3, 0)
    for arm, reward in enumerate((-1e6, 1e6, 0.999e6)):
        agent.update(None, arm, reward)
    assert (agent.act(None), agent.probabilities(None).tolist()) == (1, [0, 1, 0])
    regret = compare("Bandit-v0", ["exp3:gamma=0.5"], means=[0, 1], horizon=10**6, runs=1).regret["exp3:gamma=0.5"]
    assert regret[0] == pytest.approx(250_000, abs=4 * (10**6 * 3 / 16) ** 0.5)


def test_late_updates_in_any_order_leave_the_random_stream_alone():
    feedback = [(t % 4, t % 3 / 2) for t in range(20)]
    actions = []
    for order in (feedback, feedback[::-1]):
        agent = new("thompson")
        for arm, reward in order:
            agent.update(None, arm, reward)
        actions.append([agent.act(None) for _ in range(30)])
    assert actions[0] == actions[1]


def test_where_and_arms_touch_only_what_they_mark():
    agent = UCB(3, seed=[0, 1])
    for arm in range(3):
        agent.update(None, [arm, arm], [1.0, np.nan if arm == 2 else 1.0], where=[True, arm < 2])
    assert agent.pulls.T.tolist() == [[1, 1, 1], [1, 1, 0]]
    agent.reset(where=[True, False], arms=[1])
    assert agent.pulls.T.tolist() == [[1, 0, 1], [1, 1, 0]]
    agent.reset(where=[False, True])
    assert agent.pulls.T.tolist() == [[1, 0, 1], [0, 0, 0]]


def test_a_forgotten_arms_rewards_do_not_leave_the_window_twice():
    agent = make("sliding-window-ucb:window=2", 2, 0)
    agent.update(None, 0, 1.0)
    agent.reset(arms=[0])
    agent.update(None, 0, 0.25), agent.update(None, 1, 1.0)
    assert agent.total[:, 0].tolist() == [0.25, 1]


@pytest.mark.parametrize("arms", [4, 40, 200])
def test_a_batch_out_of_step_and_masked_equals_single_agents(arms):
    rng = np.random.default_rng(0)
    batch, singles = ThompsonSampling(Task(arms, 70), seed=0), [ThompsonSampling(arms, seed=i) for i in range(70)]
    for t in range(12):
        masks, rewards, resets = rng.random((70, arms)) < 0.7, rng.random(70), rng.random(70) < 0.02 * (t > 3)
        masks[:, t % arms] = True
        actions = batch.act(None, masks)
        batch.update(None, actions, rewards), batch.reset(where=resets)
        for single, mask, action, reward, reset in zip(singles, masks, actions, rewards, resets, strict=True):
            assert single.act(None, mask) == action
            single.update(None, action, reward)
            if reset:
                single.reset()


@pytest.mark.parametrize("mode", AutoresetMode)
def test_play_carries_nothing_across_episode_ends(mode):
    envs, env = gym.make_vec("Bandit-v0", 3, horizon=15, autoreset_mode=mode), gym.make("Bandit-v0", horizon=15)
    batch = [step.action[2] for step in play(envs, ThompsonSampling(envs, seed=0), 50, seed=0) if step.real[2]]
    assert batch == [step.action for step in play(env, ThompsonSampling(env, seed=2), len(batch), seed=2)]


def test_driving_a_batch_past_its_end_without_a_reset_warns():
    agent = UCB(gym.make_vec("Bandit-v0", 3, horizon=2))
    with pytest.warns(UserWarning, match="ee_agents.play"):
        for _ in range(4):
            agent.act(None)


@pytest.mark.parametrize(("copies", "mask"), [(None, None), (None, [True, False]), (3, None)])
def test_that_warning_is_at_the_callers_line(copies, mask):
    agent = UCB(Task(2, copies, horizon=2))
    with pytest.warns(UserWarning, match="past its episode") as caught:
        for _ in range(4):
            agent.act(None, mask)
    assert [warning.filename for warning in caught] == [__file__]


def test_a_changed_parameter_takes_effect_and_is_saved(tmp_path):
    agent = make("epsilon-greedy:epsilon=0", 2, 0)
    agent.update(None, 0, 1.0), agent.update(None, 1, 0.0)
    assert {agent.act(None) for _ in range(50)} == {0}
    agent.epsilon = 1.0
    agent.save(tmp_path / "agent")
    assert Agent.load(tmp_path / "agent").probabilities(None).tolist() == [0.5, 0.5]
    assert {agent.act(None) for _ in range(50)} == {0, 1}


@pytest.mark.parametrize(
    ("spec", "task", "message"),
    [
        ("linucb", Task(3), "needs features"),
        ("gittins", Task(3), "horizon="),
        ("kl-ucb", Task(3, reward_kind="gaussian"), r"within \[0, 1\]"),
        ("thompson:alpha=2", Task(3, reward_kind="gaussian"), "prior_mean"),
        ("ucb:c=-1", Task(3), "c must be"),
        ("ucb:k=1", Task(3), "unknown ucb parameter 'k'"),
        ("ucb:1", Task(3), "name=value"),
        ("thomson", Task(3), "Did you mean 'thompson'"),
    ],
)
def test_refusals_give_the_reason(spec, task, message):
    with pytest.raises(ValueError, match=message):
        make(spec, task)


class DividesByZero(Averaging):
    def score(self, arm, lane, t, noise):
        return self.total[arm, lane] / self.pulls[arm, lane]

    def untried(self, arm, lane):
        return False


class Misspelt(Averaging):
    def score(self, arm, lane, t, noise):
        return self.maen[arm, lane]


def test_a_faulty_formula_is_reported():
    with pytest.raises(ValueError, match="NaN"):
        DividesByZero(3).act(None)
    with pytest.raises(ValueError, match="NaN"):
        compare("Bandit-v0", [DividesByZero], runs=64, horizon=5)
    with pytest.raises(TypeError, match="Unknown attribute 'maen'") as error:
        Misspelt(3).act(None)
    assert "return self.maen[arm, lane]" in str(error.value)
    assert len(str(error.value).splitlines()) < 20


def test_play_leaves_the_agent_trained_on_every_step():
    env = gym.make("Bandit-v0", horizon=20)
    agent = UCB(env, seed=0)
    list(play(env, agent, steps=20, seed=0, update_every=15))
    assert agent.pulls.sum() == 20
    with pytest.warns(UserWarning, match="past its episode"):
        assert agent.act(None) in range(10)


def test_propensities_are_exact_while_first_rewards_are_awaited():
    agent = UCB(4, seed=0)
    first = agent.act(None)
    np.testing.assert_allclose(agent.probabilities(None), (np.arange(4) != first) / 3)


def test_an_integer_mask_is_not_taken_for_indices():
    with pytest.raises(ValueError, match="If it is a mask"):
        UCB(5).reset(arms=np.int8([0, 0, 0, 1, 0]))
