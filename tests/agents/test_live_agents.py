"""One agent in a running program: changed, warmed up, copied, forked and called from many threads."""

import copy
import multiprocessing
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor, wait

import gymnasium as gym
import joblib
import numpy as np
import pytest
from scipy import stats

from ee_agents import AGENTS, UCB, Agent, Averaging, LinUCB, Policy, Task, ThompsonSampling, make, play
from ee_agents.parameters import keywords

TASK, OBS = Task(4, horizon=1000, n_features=3), np.array([1, 0.5, -1])
VALUES = {"steps": 25, "window": 5, "horizon": 60, "reward": "gaussian", "informed": False, "debias_every": 2}
SETTINGS = [
    (name, key) for name, kind in AGENTS.items() if issubclass(kind, Policy) or name == "auto" for key in keywords(kind)
]


def teach(agent):
    for t in range(20):
        agent.update(OBS, t % 4, t * 7 % 3 / 2)


def drive(agent, steps=40):
    actions = []
    for t in range(steps):
        actions.append(agent.act(OBS))
        agent.update(OBS, actions[-1], (t * 7 + actions[-1]) % 3 / 2)
    return actions


@pytest.mark.parametrize(("name", "key"), SETTINGS)
def test_a_setting_takes_effect_and_is_saved_or_else_raises(name, key, tmp_path):
    value, agent = VALUES.get(key, 0.6), make(name, TASK, 0)
    agent.probabilities(OBS)  # so that it has been compiled with the old value
    try:
        setattr(agent, key, value)
    except AttributeError as error:
        assert key not in ("epsilon", "temperature", "c")
        assert f"{key} is fixed" in str(error)
        return
    agent.save(tmp_path / "agent")
    truth = drive(AGENTS[name](TASK, 0, **{key: value}))
    assert drive(Agent.load(tmp_path / "agent")) == drive(agent) == truth
    with pytest.raises(ValueError, match=f"{key} must be"):
        setattr(agent, key, -0.01)
    assert getattr(agent, key) == pytest.approx(value)


def test_epsilon_can_go_back_to_decaying():
    agent, usual = make("epsilon-greedy:epsilon=1", TASK, 0), make("epsilon-greedy", TASK, 0)
    teach(agent), teach(usual)
    agent.epsilon = None
    assert drive(agent) == drive(usual)


@pytest.mark.parametrize("name", ["n_arms", "lanes", "task", "pulls", "untried_mean", "seeds"])
def test_what_an_agent_is_built_on_cannot_be_replaced(name):
    with pytest.raises(AttributeError):
        setattr(UCB(3), name, 30)


class HalfLife(Averaging):
    """Keeps a parameter under another name, and counts its calls in Python."""

    def __init__(self, env, seed=None, *, half_life=10):
        super().__init__(env, seed)
        self.decay, self.calls, self.bids = 0.5 ** (1 / half_life), 0, np.ones(self.n_arms)

    def score(self, arm, lane, t, noise):
        return self.bids[arm] * self.decay ** float(arm)

    def update(self, *feedback):
        self.calls += 1
        super().update(*feedback)


def test_a_users_undeclared_attributes_take_effect_and_are_saved(tmp_path):
    agent = HalfLife(4, 0, half_life=1)
    teach(agent)
    assert agent.act(None) == 0
    with pytest.raises(AttributeError, match="half_life is fixed"):
        agent.half_life = 5
    agent.decay, agent.bids = 2.0, np.float32([1, 1, 1, 0])
    agent.save(tmp_path / "agent")
    loaded = HalfLife.load(tmp_path / "agent")
    assert (agent.act(None), loaded.act(None), loaded.calls) == (2, 2, 20)


def test_another_agents_parameter_is_refused():
    with pytest.raises(AttributeError, match="ucb has no parameter epsilon"):
        UCB(3).epsilon = 0.3


def test_a_number_set_after_a_warm_up_in_init_counts():
    class Warm(HalfLife):
        def __init__(self, env, seed=None):
            super().__init__(env, seed)
            teach(self)
            self.decay = 2.0

    assert Warm(4, 0).act(None) == 3


def test_probabilities_undo_what_a_users_score_writes():
    class Scribbling(UCB):
        def score(self, arm, lane, t, noise):
            self.total[arm, lane] += 1
            return 0.0

    agent = Scribbling(4, 0)
    agent.probabilities(None)
    assert not agent.total.any()


@pytest.mark.parametrize("name", ["thompson", "sliding-window-ucb", "auto"])
def test_a_shallow_or_a_joblib_copy_is_an_agent_of_its_own(name, tmp_path):
    agent = make(name, TASK, 0)
    teach(agent)
    joblib.dump(agent, tmp_path / "dump")
    twins = [joblib.load(tmp_path / "dump"), copy.copy(agent), agent]
    assert len({tuple(drive(twin)) for twin in twins}) == 1
    twins[0].save(tmp_path / "agent")
    assert drive(Agent.load(tmp_path / "agent")) == drive(agent)


@pytest.mark.parametrize("name", ["epsilon-greedy", "ucb", "explore-first", "kl-ucb", "ucb-tuned", "bayes-ucb"])
def test_a_warm_up_counts_as_pulls(name):
    warmed, pulled, rng = make(name, 4, 0), make(name, 4, 0), np.random.default_rng(0)
    arms = rng.choice(4, 100_000 if name != "bayes-ucb" else 5000, p=[0.9, 0.09, 0.009, 0.001])
    for arm, reward in zip(arms.tolist(), (rng.random(len(arms)) < 0.5 - 0.02 * arms).tolist(), strict=True):
        warmed.update(None, arm, reward)
        pulled.act(None), pulled.update(None, arm, reward)
    np.testing.assert_array_equal(warmed.probabilities(None), pulled.probabilities(None))
    if name == "epsilon-greedy":
        assert warmed.probabilities(None).min() == pytest.approx(1 / (1 + 100_000**0.5) / 4)
    if name == "ucb":
        assert warmed.act(None) == 3


def test_a_warm_up_uses_none_of_the_horizon_and_favours_no_untried_arm(recwarn):
    env = gym.make("Bandit-v0", n_arms=3, horizon=50)
    agent = make("gittins:c=1", env, 0)
    for t in range(1000):
        agent.update(None, 0, t % 5 < 3)
    assert agent.act(None) != 0  # with no pulls left, it would take the mean of 0.6
    agent.reset()
    teach(agent := UCB(Task(4, horizon=10), 0))
    list(play(gym.make("Bandit-v0", n_arms=4, horizon=10), agent))
    assert not recwarn
    batch = UCB(Task(5, 4000), 0)
    for _ in range(3):
        batch.update(None, np.full(4000, 4), np.ones(4000))
    assert stats.chisquare(np.bincount(batch.act(None))).pvalue > 1e-3


def first_arms(agent):
    return tuple(agent.act(OBS) for _ in range(6))


@pytest.mark.parametrize("name", ["thompson", "epsilon-greedy", "auto"])
@pytest.mark.parametrize("seed", [None, 3])
def test_only_seeded_copies_share_a_stream(name, seed, tmp_path):
    agent = make(name, 20, seed)
    agent.save(tmp_path / "agent")
    for twin in (
        lambda: Agent.load(tmp_path / "agent"),
        lambda: make(name, 20, 1).load(tmp_path / "agent"),
        lambda: copy.deepcopy(agent),
        lambda: pickle.loads(pickle.dumps(agent)),
    ):
        assert len({first_arms(twin()) for _ in range(6)}) == (6 if seed is None else 1)
    assert len({first_arms(Agent.load(tmp_path / "agent", seed=i % 3)) for i in range(6)}) == 3


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_forks_of_an_unseeded_agent_draw_apart_even_while_its_lock_is_held(python):
    code = """
        import multiprocessing, threading
        from ee_agents import ThompsonSampling

        agents = ThompsonSampling(20), ThompsonSampling(20, seed=0)
        for agent in agents:
            agent.act(None)
        holder = threading.Thread(target=agents[0]._one_at_a_time.__enter__)
        holder.start(), holder.join()

        def arms(which):
            return tuple(agents[which].act(None) for _ in range(6))

        with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
            print([len(set(pool.map(arms, [which] * 6, 1))) for which in (0, 1)])
    """
    assert python(code) == "[6, 1]"


def test_only_the_unseeded_lanes_of_a_batch_diverge():
    agent = ThompsonSampling(10**4, seed=[7, None])
    ours, theirs = agent.act(None), copy.deepcopy(ThompsonSampling(10**4, seed=[7, None])).act(None)
    assert (ours == theirs).tolist() == [True, False]


@pytest.fixture
def in_threads():
    """Run `work(0)` to `work(3)` at once, with the interpreter switching between them as often as it can."""

    def run(work):
        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(work, range(4)))

    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield run
    sys.setswitchinterval(usual)


@pytest.mark.parametrize("name", ["thompson", "linucb", "exp3", "auto"])
def test_threads_keep_their_own_masks(name, in_threads):
    agent, steps = make(name, Task(8, n_features=3), 0), 200 if name == "auto" else 2000

    def work(thread):
        mask, served = (np.arange(8) // 2 == thread) if thread else None, set()
        for t in range(steps):
            arm = agent.act(OBS, mask)
            agent.update(OBS, arm, 0.5)
            served.add(arm)
            if thread and t % 100 == 0:
                assert agent.probabilities(OBS, mask)[mask].sum() == pytest.approx(1)
        return served

    for thread, served in list(enumerate(in_threads(work)))[1:]:
        assert served <= {2 * thread, 2 * thread + 1}
    assert agent.state()["clock.acts"] == agent.state()["clock.updates"] == 4 * steps


def test_a_call_with_no_mask_never_gets_another_threads(in_threads):
    agent = make("greedy", 2, 0)
    agent.update(None, 0, 1.0), agent.update(None, 1, 0.0)
    served = in_threads(lambda thread: {agent.act(None, [False, True] if thread % 2 else None) for _ in range(5000)})
    assert served == [{0}, {1}, {0}, {1}]


def test_threads_keep_their_own_features(in_threads):
    agent = LinUCB(Task(4, n_features=4), 0)

    def work(thread):
        for _ in range(2000):
            agent.act(np.eye(4)[thread])
            agent.update(np.eye(4)[thread], thread, 1.0)

    in_threads(work)
    np.testing.assert_allclose(agent.weights.reshape(4, 4), np.eye(4) * 2000 / 2001)


@pytest.mark.parametrize(
    "call",
    [UCB.act, UCB.state, lambda agent: agent.update(None, 0, 1.0), lambda agent: setattr(agent, "c", 3)],
    ids=["act", "state", "update", "change"],
)
def test_during_a_change_another_thread_waits_and_sets_nothing(call):
    calls = []

    class Interrupted(UCB):
        def apply_parameters(self):
            if self.c == 5 and not calls:
                before = set(vars(self))
                calls.append(None)
                calls[0] = pool.submit(call, self)
                assert wait(calls, 0.1).not_done and set(vars(self)) == before

    with ThreadPoolExecutor(1) as pool:
        Interrupted(2, 0).c = 5
        calls[0].result()


def test_a_save_among_updates_is_of_one_moment(in_threads, tmp_path):
    agent = UCB(2, 0)

    def work(thread):
        for i in range(20 if thread == 0 else 20_000):
            if thread == 0:
                agent.save(tmp_path / str(i))
                agent.c = 1 + i
            else:
                agent.update(None, i % 2, 1.0)

    in_threads(work)
    assert agent.pulls.sum() == 60_000
    for saved in map(Agent.load, tmp_path.iterdir()):
        np.testing.assert_array_equal(saved.pulls, saved.total)
