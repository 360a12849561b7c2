import csv
import functools
import json
import random

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

from ee_agents import AGENTS, UCB, Auto, Policy, make, play
from ee_bench import Result, compare
from ee_bench.comparison.agents import agent_specs
from ee_bench.comparison.experiment import Experiment

POLICIES = [name for name, kind in AGENTS.items() if issubclass(kind, Policy)]


def assert_loops_agree(env_id, spec, runs, every=1, **options):
    """Regrets are sums of continuous gaps, so equal ones mean the same arms."""
    fused = compare(env_id, [spec], runs=runs, seed=3, update_every=every, threads=2, **options)
    envs, env, seed = gym.make_vec(env_id, runs, **options), gym.make(env_id, **options), int(fused.seeds[-1])
    batch = list(play(envs, make(spec, envs, fused.seeds), seed=fused.seeds, update_every=every))
    single = list(play(env, make(spec, env, seed), seed=seed, update_every=every))
    assert [step.action for step in single] == [step.action[-1] for step in batch]
    totals = np.cumsum([step.info["regret"] for step in batch], axis=0)
    np.testing.assert_array_equal(fused.regret[spec], totals[-1])
    return fused, totals, batch


@pytest.mark.parametrize("name", POLICIES)
def test_single_vector_and_fused_loops_choose_the_same_arms(name):
    env_id, options = ("ContextualBandit-v0", {"n_features": 3}) if AGENTS[name].contextual else ("Bandit-v0", {})
    assert_loops_agree(env_id, name, 70, horizon=600, **options)


@pytest.mark.parametrize(
    ("env_id", "spec", "runs", "every", "options"),
    [
        ("Bandit-v0", "thompson", 3, 1, {}),
        ("Bandit-v0", "thompson", 70, 7, {"n_arms": 50}),
        ("Bandit-v0", "ucb", 3, 1, {"n_arms": 200}),
        ("Bandit-v0", "thompson", 70, 1, {"reward": "gaussian"}),
        ("DriftingBandit-v0", "sliding-window-ucb:window=30", 70, 7, {"period": 20}),
        ("ColdStartBandit-v0", "thompson:alpha=0.5", 70, 7, {"turnover": 0.2, "prior": (4, 4)}),
        ("ContextualBandit-v0", "linucb", 70, 7, {"n_features": 3}),
    ],
)
def test_they_agree_in_every_layout_on_every_problem_and_with_late_feedback(env_id, spec, runs, every, options):
    assert_loops_agree(env_id, spec, runs, every, horizon=300, **options)


def test_curves_and_intervals_match_the_runs():
    result, totals, batch = assert_loops_agree("Bandit-v0", "ucb", 70, horizon=450)
    best = np.cumsum([step.info["regret"] == 0 for step in batch], axis=0)
    for measure, values in (
        ("regret", totals),
        ("best", best),
        ("reward", np.cumsum([s.reward for s in batch], axis=0)),
    ):
        values = values[result.steps - 1]
        half = stats.t.ppf(0.975, 69) * stats.sem(values, axis=1)
        np.testing.assert_allclose(result.curve("ucb", measure), values.mean(1) + np.outer([0, -1, 1], half))
    assert (len(result.steps), result.steps[-1]) == (200, 450)


def test_threads_change_nothing_and_seeds_do_not_overlap():
    one, four = (compare("Bandit-v0", ["thompson"], runs=1000, threads=threads) for threads in (1, 4))
    np.testing.assert_array_equal(one.regret["thompson"], four.regret["thompson"])
    np.testing.assert_array_equal(one.curve("thompson"), four.curve("thompson"))
    assert not set(one.seeds) & set(compare("Bandit-v0", ["thompson"], runs=1000, horizon=1, seed=1).seeds)


class Wrapped:
    def __init__(self, env, seed):
        self.inner = UCB(env, seed)

    def act(self, obs):
        return self.inner.act(obs)

    def update(self, obs, action, reward):
        self.inner.update(obs, action, reward)


def test_a_plain_class_gives_what_the_fused_loop_does():
    result = compare("Bandit-v0", {"plain": Wrapped, "fused": "ucb"}, runs=20, horizon=300, update_every=9)
    np.testing.assert_array_equal(*result.regret.values())
    for measure in ("regret", "best", "reward"):
        np.testing.assert_allclose(result.curve("plain", measure), result.curve("fused", measure))


def is_fused(factory):
    (spec,), _ = agent_specs({"": factory}, Experiment("Bandit-v0", {}), 0)
    return spec.fuses


class ByParity(UCB):
    def __init__(self, env, seed=None):
        super().__init__(env, seed, c=[0.01, 50][seed % 2])


class ByOwnSeeds(UCB):
    def __init__(self, env, seed=None):
        super().__init__(env, seed)
        self.c = [0.01, 50][self.seeds[0] % 2]


@pytest.mark.parametrize("factory", [lambda env, seed: UCB(env, seed, c=[0.01, 50][seed % 2]), ByParity, ByOwnSeeds])
def test_each_run_gets_its_own_parameters(factory):
    regret = compare("Bandit-v0", {"own": factory, "even": "ucb:c=0.01", "odd": "ucb:c=50"}, runs=5, horizon=99).regret
    np.testing.assert_array_equal(regret["own"], np.where(np.arange(5) % 2, regret["odd"], regret["even"]))


def test_only_what_is_sure_to_be_the_same_is_fused():
    class Mine(UCB):
        pass

    class Warm(UCB):
        def __init__(self, env, seed=None):
            super().__init__(env, seed)
            self.update(None, 0, 1.0)

    class Lucky(UCB):
        def __init__(self, env, seed=None):
            super().__init__(env, seed)
            self.offset = self.per_arm()
            self.offset[:] = np.random.default_rng().random(self.offset.shape)

    class Tossing(UCB):
        def __init__(self, env, seed=None):
            super().__init__(env, seed, c=random.choice([1, 1, 1, 50]))

    class Careful(UCB):
        def __init__(self, env, seed=None):
            super().__init__(env, seed, c=1 + seed % 2 if isinstance(seed, int) else 1)

    class Declining(UCB):
        fusable = False

    class Overriding(UCB):
        def act(self, obs, mask=None):
            return 0

    assert all(map(is_fused, ("ucb:c=1", UCB, Mine, functools.partial(UCB, c=1), functools.partial(Mine, c=1))))
    assert not any(
        map(is_fused, (Warm, Lucky, Tossing, Careful, Declining, Overriding, lambda env, seed: UCB(env, seed)))
    )
    assert list(compare("Bandit-v0", [functools.partial(UCB, c=1), Warm], runs=2, horizon=5).regret) == [
        "ucb:c=1",
        "Warm",
    ]


def test_a_default_line_up_leaves_out_what_cannot_play():
    result = compare("DriftingBandit-v0", reward="gaussian", runs=1, horizon=20)
    assert len(result.regret) == 7
    assert "Left out exp3: exp3 needs rewards within [0, 1]" in repr(result)
    with pytest.raises(ValueError, match="exp3 needs rewards"):
        compare("DriftingBandit-v0", ["exp3"], reward="gaussian")


def test_a_factory_gets_the_rewards_that_its_agent_wants():
    agents = {"auto": "auto", "thompson": "thompson"}
    agents |= {"auto by hand": lambda e, s: Auto(e, s), "thompson by hand": lambda e, s: make("thompson", e, s)}
    regret = compare("NegativeSampling-v0", agents, runs=1, horizon=8, epochs=1, n_impressions=30_000).regret
    assert (regret["auto by hand"], regret["thompson by hand"]) == (regret["auto"], regret["thompson"])


def test_another_packages_bandit_does_not_replace_ours(monkeypatch):
    monkeypatch.setitem(gym.registry, "Bandit-v0", gym.spec("CartPole-v1"))
    assert compare("Bandit-v0", ["ucb"], means=[0.5], runs=64).regret["ucb"].sum() == 0


def test_the_summary_ranks_and_pairs():
    result = compare("Bandit-v0", ["random", "ucb"], runs=100, horizon=200)
    best, worst = result.summary()
    paired = stats.ttest_rel(result.regret["random"], result.regret["ucb"]).confidence_interval()
    assert (best["agent"], best["vs_best"]) == ("ucb", 0)
    assert (worst["vs_best"] - worst["vs_best_ci"], worst["vs_best"] + worst["vs_best_ci"]) == pytest.approx(paired)


def test_a_saved_result_reloads_and_labels_stay_text(tmp_path):
    labels = {"=1+1": "ucb", r"_$\bad$ [/x] é": "random"}
    result = compare("Bandit-v0", labels, runs=64, horizon=50, means=np.array([0.1, 0.9]))
    result.save(tmp_path)
    loaded = Result.load(tmp_path)
    assert (loaded.summary(), loaded.settings) == (result.summary(), json.loads(json.dumps(result.settings)))
    np.testing.assert_array_equal(loaded.seeds, result.seeds)
    assert all(label in repr(loaded) for label in labels)
    assert [text.get_text() for text in loaded.plot().subfigs[0].legends[0].get_texts()] == list(labels)
    with (tmp_path / "summary.csv").open(encoding="utf-8") as file:
        assert next(csv.DictReader(file))["agent"] == "'=1+1"


def test_a_failed_save_leaves_the_earlier_output(tmp_path, monkeypatch):
    compare("Bandit-v0", ["ucb"], runs=64, horizon=10).save(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    monkeypatch.setattr(Result, "plot", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        compare("Bandit-v0", ["random"], runs=64, horizon=10).save(tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_progress_adds_up_and_an_interrupt_stops_a_long_run():
    seen = []
    compare("Bandit-v0", ["ucb", Wrapped], runs=70, horizon=33, progress=lambda *pair: seen.append(pair))
    assert sum(done for done, _ in seen) == seen[0][1] == 2 * 70 * 33

    def interrupt(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        compare("Bandit-v0", ["ucb"], runs=1000, horizon=10**10, threads=2, progress=interrupt)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"env": "Bandt-v0"}, "Did you mean 'Bandit-v0'"),
        ({"runs": 10**9}, "runs must be"),
        ({"runs": 10**8, "horizon": 10**10}, "runs x horizon"),
        ({"seed": -1}, "seed"),
        ({"agents": ["ucb", "ucb"]}, "twice"),
        ({"agents": []}, "no agents"),
        ({"agents": [UCB(3)]}, "new agent"),
        ({"agents": {"x": lambda env, seed: object()}}, "act"),
        ({"device": "gpu"}, "cuda"),
        ({"env": "CartPole-v1"}, "horizon"),
        ({"env": "ReplayBandit-v0"}, "log="),
    ],
)
def test_bad_requests_name_the_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        compare(**arguments)


def test_a_slow_agent_lowers_only_the_default_number_of_runs():
    class Slow(Wrapped):
        default_pulls = 50

    assert len(compare("Bandit-v0", [Slow], horizon=10).seeds) == 5
    assert len(compare("Bandit-v0", [Slow], horizon=10, runs=7).seeds) == 7
