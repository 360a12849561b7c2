import gymnasium as gym
import numpy as np
import pytest

from ee_agents import Auto, Task, play
from ee_bench import compare

ID = "ee_gym:NegativeSampling-v0"
SMALL = {"n_users": 80, "n_items": 120, "n_impressions": 12_000, "horizon": 20}


def test_auto_has_less_regret_than_random_choice_and_than_its_recipes_alone():
    recipes = ["shown", "uniform", "piecewise", "in-batch", "hard"]
    result = compare(ID, ["auto", "random", "uniform"], runs=6, seed=7, recipes=recipes, horizon=60, epochs=18)
    for rival in ("uniform", "random"):
        extra = result.regret[rival] - result.regret["auto"]
        assert extra.mean() > 2 * extra.std(ddof=1) / 6**0.5
    quality = {name: metrics["quality"].mean() for name, metrics in result.metrics.items()}
    assert quality["auto"] > quality["uniform"]


def test_auto_starts_with_no_view_of_any_recipe():
    assert Auto(gym.make(ID), 0).probabilities(None) == pytest.approx(1 / 13)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_auto_finds_the_harmless_recipe_at_any_scale(scale):
    env = gym.make(ID, recipes=["popularity", "nce", "uniform"], horizon=200)
    agent, rng, actions = Auto(env, 0), np.random.default_rng(0), []
    level = 0.0
    for _ in range(200):
        actions.append(agent.act(None))
        gain = 0.3 * ([-40, -40, 0][actions[-1]] - level)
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
    agent = Auto(env, 0)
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
