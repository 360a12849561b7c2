"""What earlier releases saved still opens, whole. A folder is named after a format version: add, never regenerate.

Its JSON files have what the release that wrote them read back.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from users_agents import Moody, Tallying

from ee_agents import Agent, Catalog, Exp3, Greedy, Task, saving
from ee_bench import Evaluation, Model, Result, fit
from ee_gym import storage

FOLDER = Path(__file__).parent / "1"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED["agents"])
def test_agents(name):
    agent, saved = Agent.load(FOLDER / f"{name}.npz"), EXPECTED["agents"][name]
    assert [int(agent.act(np.float32(saved["obs"]))) for _ in saved["actions"]] == saved["actions"]
    if name != "auto":  # whose prior went on moving with each `act`
        np.testing.assert_allclose(agent.probabilities(np.float32(saved["obs"])), saved["probabilities"], atol=0.03)


SAMPLES = [
    pytest.param(path.parent / f"{name}.npz", saved, id=f"{path.parent.name}/{name}")
    for path in sorted(FOLDER.parent.glob("*/agents.json"))
    for name, saved in json.loads(path.read_text()).items()
]


@pytest.mark.parametrize(("path", "saved"), SAMPLES)
def test_an_agent_goes_on_learning_as_it_did_and_saves_again(path, saved, tmp_path):
    if path.stem.startswith("rl"):
        pytest.importorskip("stable_baselines3")
    kind = {"users-policy": Moody, "users-agent": Tallying}.get(path.stem, Agent)
    kind.load(path).save(tmp_path / "again")
    for agent in (kind.load(path), kind.load(tmp_path / "again")):
        obs = np.broadcast_to(np.float32(saved["obs"]), (*agent.task.shape, len(saved["obs"])))
        was_sampled = path.parent.name < "3" and "thompson" in agent.name  # 10,000 times: 4 standard errors
        np.testing.assert_allclose(agent.probabilities(obs), saved["probabilities"], atol=0.02 if was_sampled else 1e-3)
        if path.stem == "informed-auto":  # it keeps its beliefs, and from here on goes by evidence alone
            continue
        for t, action in enumerate(saved["actions"]):
            np.testing.assert_array_equal(agent.act(obs), action)
            agent.update(obs, action, saved["scale"] * ((t * 7 + np.array(action)) % 3 / 2))


def test_an_unseeded_agent_of_format_1_gets_a_new_stream(tmp_path):
    settings, arrays, _ = storage.load(FOLDER / "random.npz", "agent", 1)
    storage.save(tmp_path / "agent", "agent", 1, settings, arrays | {"seeds": np.uint64([6_364_136_223_846_793_005])})
    assert len({Agent.load(tmp_path / "agent").seeds[0] for _ in range(4)}) == 4


def test_a_named_state_outlasts_its_attributes_name(tmp_path):
    def version(attribute):
        class Mine(Greedy):
            def __init__(self, env, seed=None):
                super().__init__(env, seed)
                setattr(self, attribute, self.per_lane(name="budget"))

        return Mine

    agent = version("spent")(3)
    agent.spent[:] = 7
    agent.save(tmp_path / "agent")
    assert version("used").load(tmp_path / "agent").used == 7


@pytest.mark.parametrize("version", ["1", "2", "3"])
def test_result(version):
    folder = FOLDER.parent / version
    expected = EXPECTED["summary"] if version == "1" else json.loads((folder / "summary.json").read_text())
    for row, saved in zip(Result.load(folder / "result.npz").summary(), expected, strict=True):
        assert row == pytest.approx(saved)


def test_a_catalog():
    folder = FOLDER.parent / "catalog-1"
    shop, saved = Catalog.load(folder / "catalog.npz"), json.loads((folder / "expected.json").read_text())
    assert (shop.items, shop.attention) == (saved["items"], saved["attention"])
    assert shop.learn(["rug", 7], [1, 1], [0, 1], saved["context"]) == 1
    shop.add(["vase", "bowl"])
    np.testing.assert_allclose(shop.probabilities(saved["context"]), saved["probabilities"], atol=1e-4)
    assert [shop.choose(saved["context"]).items for _ in saved["pages"]] == saved["pages"]


def test_an_evaluation():
    folder = FOLDER.parent / "evaluation-1"
    expected = json.loads((folder / "summary.json").read_text())
    for row, saved in zip(Evaluation.load(folder).summary(), expected, strict=True):
        assert row == pytest.approx(saved)


def test_a_model_of_format_1_answers_what_it_can_and_says_why_not(tmp_path):
    Model.load(FOLDER / "model").save(tmp_path)
    for model in (Model.load(FOLDER / "model"), Model.load(tmp_path)):
        assert np.ravel(model.recommend(["ann"], k=2)).tolist() == EXPECTED["recommended"]
        best, *_ = EXPECTED["recommended"]
        assert model.evaluate({"user": ["ann"], "item": [best]}, k=1)["recall"] == 1 and "Trained on" in str(model)
        for (items,) in (model.similar([best]), model.recommend_for([[best]])):
            assert {best, *items} == set(model.item_ids)
        with pytest.raises(ValueError, match="format 1 did not save"):
            model.recommend(["ann"], exclude_shown=True)
        with pytest.raises(ValueError, match="format 1 did not save"):
            fit({"user": ["ann"], "item": [best]}, start=model)
        with pytest.raises(ValueError, match="fitted with item_features"):
            model.add_items({"item": ["z"], "colour": ["red"]})


def test_a_model_of_format_2():
    folder = FOLDER.parent / "model-2"
    model, saved = Model.load(folder), json.loads((folder / "expected.json").read_text())
    assert (model.choice, model.validation) == (saved["choice"], saved["validation"])
    assert model.recommend(["u1"], 5, exclude_shown=True) == saved["unseen"]
    np.testing.assert_allclose(model.add_items(saved["new item"]).item_vectors[-1], saved["new vector"], atol=1e-5)
    day = {"user": ["u1"], "item": ["ad1"], "bid": [1]}
    later = fit(day, start=model, item_features=saved["features"], learning_rate=1e-6)
    np.testing.assert_allclose(later.progress.items[: len(model.progress.items)], model.progress.items, atol=1e-2)


def test_checkpoint():
    pytest.importorskip("stable_baselines3")
    import gymnasium as gym

    from ee_agents import make

    env = gym.make("Bandit-v0", n_arms=3, horizon=10)
    agent = make(f"ppo:checkpoint={FOLDER / 'checkpoint.npz'},deterministic=false", env, 0)
    env.reset(seed=0)
    np.testing.assert_allclose(agent.probabilities(env.step(0)[0]), EXPECTED["checkpoint"], atol=1e-5)


def test_a_newer_or_another_kind_of_file_is_named(tmp_path):
    storage.save(tmp_path / "future", "agent", 99, {}, {})
    with pytest.raises(ValueError, match="version 99.*upgrade"):
        Agent.load(tmp_path / "future")
    with pytest.raises(ValueError, match="holds an ee-gym result, not an ee-gym agent"):
        Agent.load(FOLDER / "result.npz")


def test_exp3_in_format_3_without_its_weights():
    agent = Exp3(Task(3), 0)
    agent.update(None, 1, 1.0)
    saved = saving.capture(agent)
    for name in ("exp3.weight", "exp3.base", "exp3.total"):
        del saved.arrays[name]
    np.testing.assert_array_equal(saving.rebuild(Exp3, saved, "a file").probabilities(), agent.probabilities())
