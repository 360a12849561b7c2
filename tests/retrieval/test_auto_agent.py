import gymnasium as gym
import numpy as np
import pytest

from ee_agents import Auto, Task, play
from ee_bench import compare

ID = "ee_gym:NegativeSampling-v0"
SMALL = {"n_users": 80, "n_items": 120, "n_impressions": 12_000, "horizon": 20}


def test_auto_keeps_up_with_the_best_recipe_and_beats_uniform_and_random():
    recipes = ["shown", "uniform", "piecewise", "popularity", "pu", "fuzzy"]
    result = compare(ID, ["auto", "random", "uniform", "popularity"], runs=4, seed=7, recipes=recipes, horizon=50)
    for rival in ("uniform", "random"):
        extra = result.regret[rival] - result.regret["auto"]
        assert extra.mean() > 2 * extra.std(ddof=1) / 2
    quality = {name: metrics["quality"].mean() for name, metrics in result.metrics.items()}
    assert quality["auto"] > 0.98 * quality["popularity"]


@pytest.mark.parametrize("recipes", [["shown", "piecewise", "nce"], ["nce", "piecewise", "shown"]])
def test_without_a_prior_auto_finds_the_sound_recipe_from_its_gains(recipes):
    env = gym.make(ID, recipes=recipes, regret=False, horizon=60)
    actions = [step.action for step in play(env, Auto(env, 0, informed=False), seed=0)]
    assert np.mean(np.array(recipes)[actions[20:]] == "nce") > 0.7


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_evidence_overrules_the_prior_at_any_scale(scale):
    env = gym.make(ID, recipes=["popularity", "nce", "uniform"], horizon=200)
    agent, rng, actions = Auto(env, 0), np.random.default_rng(0), []
    level = 0.0
    for _ in range(200):
        actions.append(agent.act(None))
        gain = 0.3 * ([-40, -40, 0][actions[-1]] - level)  # here the recipes that it expects most of do harm
        level += gain
        agent.update(None, actions[-1], scale * (gain + 0.05 * level + rng.normal()))
    assert np.mean(np.equal(actions[50:], 2)) > 0.6


def test_a_batch_acts_as_single_agents_do_across_episodes():
    batch = gym.make_vec(ID, 2, autoreset_mode="SameStep", **SMALL)
    together = np.array([step.action for step in play(batch, Auto(batch, 4), 30, seed=4)])
    for lane in range(2):
        env = gym.make(ID, **SMALL)
        assert [step.action for step in play(env, Auto(env, 4 + lane), 30, seed=4 + lane)] == together[:, lane].tolist()


def test_a_saved_agent_goes_on_as_it_would_have(tmp_path):
    env = gym.make(ID, **SMALL)
    agent = Auto(env, 0, debias_every=3)
    list(play(env, agent, 4, seed=0))
    agent.save(tmp_path / "auto.npz")
    loaded = Auto.load(tmp_path / "auto.npz")
    assert [agent.act(None) for _ in range(15)] == [loaded.act(None) for _ in range(15)]


def test_probabilities_are_those_of_act_and_respect_the_mask():
    lanes, mask = 4000, [True, True, False, True]
    agent = Auto(Task(4, copies=lanes, horizon=50), 0)
    for action, gain in [(0, 5), (1, 1), (3, -4), (0, 3), (1, 0.5)]:
        agent.update(None, np.full(lanes, action), np.full(lanes, gain))
    chances = agent.probabilities(None, mask)[0]
    shares = np.bincount(agent.act(None, mask), minlength=4) / lanes
    assert chances[2] == shares[2] == 0 and shares == pytest.approx(chances, abs=4 * np.sqrt(0.25 / lanes))


@pytest.mark.parametrize(("action", "reward", "named"), [(0, np.nan, "nan"), (-1, 0.1, "-1"), (3, 0.1, "3")])
def test_bad_feedback_changes_nothing(action, reward, named):
    agent = Auto(3, 0)
    with pytest.raises(ValueError, match=named):
        agent.update(None, action, reward)
    assert all(np.array_equal(values, Auto(3, 0).state()[name]) for name, values in agent.state().items())


def test_auto_refuses_rewards_that_are_not_gains():
    with pytest.raises(ValueError, match="raw gains"):
        Auto(Task(3, reward_kind="bernoulli"))
