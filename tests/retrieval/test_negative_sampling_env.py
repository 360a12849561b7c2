import copy
import pickle
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode

from ee_bench import compare
from ee_gym.retrieval.dataset import world_dataset
from ee_gym.retrieval.env import NegativeSamplingEnv
from ee_gym.retrieval.recipes import DEFAULT_RECIPES, Recipe
from ee_gym.retrieval.training import MAX_BLOCK, Training
from ee_gym.retrieval.world import World
from ee_gym.wrappers import RankReward

ID = "ee_gym:NegativeSampling-v0"
SMALL = {"n_users": 80, "n_items": 120, "n_impressions": 12_000, "horizon": 13}


def episode(env, seed=0):
    """Observations, rewards and infos, with the recipes taken in turn."""
    env.reset(seed=seed)
    steps = [env.step(step % env.action_space.n) for step in range(env.unwrapped.horizon)]
    assert [step[2] for step in steps] == [False] * (len(steps) - 1) + [True]
    return np.array([step[0] for step in steps]), [step[1] for step in steps], [step[4] for step in steps]


def on(log, **options):
    return NegativeSamplingEnv(log, horizon=13, **options)


def test_check_env_passes_without_warnings(impressions):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(gym.make(ID, **SMALL).unwrapped)
        check_env(gym.make(ID, **NegativeSamplingEnv.prepare({"log": impressions})).unwrapped)


def test_the_return_is_the_total_improvement_and_training_lowers_regret():
    env = gym.make(ID, recipes="nce", horizon=20)
    first = env.reset(seed=0)[0]
    observations, rewards, infos = episode(env)
    assert all(env.observation_space.contains(observation) for observation in observations)
    assert sum(rewards) == pytest.approx(observations[-1, 2] - first[2], abs=1e-6) and sum(rewards) > 0.1
    assert 0 < infos[-1]["regret"] == 1 - infos[-1]["metrics"]["quality"] < infos[0]["regret"] - 0.05
    assert set(infos[-1]["metrics"]) == {"quality", "click_recall", "cost_recall", "ndcg", "auc", "cpm"}


def test_a_worlds_regret_is_its_share_of_lost_revenue():
    env = NegativeSamplingEnv(**SMALL)
    regret = episode(env)[2][-1]["regret"]
    data, model = env.episode.data, env.episode.trainer.towers
    scores, logits = (towers.users @ towers.items.T + towers.bias for towers in (model, data.truth.logits))
    revenue = data.truth.bids / (1 + np.exp(-logits))
    scores[*data.rows.positives.T], revenue[*data.rows.positives.T] = -np.inf, 0
    earned, ideal = np.take_along_axis(revenue, np.argsort(-scores)[:, :20], 1), np.sort(revenue)[:, -20:]
    assert regret == pytest.approx(1 - earned[data.test.users].sum() / ideal[data.test.users].sum(), abs=1e-5)


def test_the_default_world_has_the_four_problems():
    log, truth = World().generate(0)
    shown = log.take(log.shown)
    assert 0.03 < shown.clicked.mean() < 0.05 and len(world_dataset(World(), 0, 0).rows.positives) > 5000
    assert np.sort(np.bincount(shown.items))[-200:].sum() > 0.5 * len(shown.items)
    chance = truth.click_probability(shown.users, shown.items[:, None])[:, 0]
    anything = np.random.default_rng(0).integers(2000, size=(len(chance), 1), dtype=np.int32)
    assert chance.mean() > 1.5 * truth.click_probability(shown.users, anything).mean()
    assert shown.clicked[chance > np.quantile(chance, 0.9)].mean() < 0.5


def test_seeds_decide_everything_and_copies_carry_on():
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    env = gym.make(ID, **SMALL)
    assert data_equivalence(episode(env, 3), episode(gym.make(ID, **SMALL), 3), exact=True)
    assert episode(env, 3)[1] != episode(env, 4)[1]
    env.reset()
    kept = env.step(np.array(1))[0]
    before, twins = kept.copy(), [copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    assert len({one.step(2)[1] for one in (env, *twins)}) == 1 and np.array_equal(kept, before)
    assert np.array_equal(state, np.random.get_state()[1])  # noqa: NPY002


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
@pytest.mark.parametrize("with_log", [False, True])
def test_single_and_vector_envs_agree(impressions, mode, with_log):
    options = (NegativeSamplingEnv.prepare({"log": impressions}) if with_log else SMALL) | {"horizon": 3}
    native = gym.make_vec(ID, 3, autoreset_mode=mode, threads=2, **options)
    singles = gym.make_vec(ID, 3, "sync", vector_kwargs={"autoreset_mode": mode}, **options)
    assert np.array_equal(native.reset(seed=5)[0], singles.reset(seed=5)[0])
    for step, actions in enumerate(np.random.default_rng(0).integers(len(DEFAULT_RECIPES), size=(9, 3))):
        ours, theirs = native.step(actions), singles.step(actions)
        assert data_equivalence(ours[:4], theirs[:4], exact=True)
        for name in ("regret", "metrics", "final_info"):
            assert data_equivalence(ours[4].get(name, {}), theirs[4].get(name, {}), exact=True)
        if step == 0:
            ours, theirs = (env.reset(options={"reset_mask": np.arange(3) == 1})[0] for env in (native, singles))
            assert np.array_equal(ours, theirs)
    assert len({id(run.data) for run in native.runs.values()}) == (1 if with_log else 3)


def test_changing_the_latest_rows_changes_no_reward_or_observation(impressions):
    changed = impressions.copy()
    times = np.sort(impressions.time[impressions.clicked])
    late = changed.time >= times[-round(0.1 * len(times))]
    changed.loc[late, "item"] = np.random.default_rng(0).choice([*set(changed.item), "a new item"], late.sum())
    changed.loc[late, ["bid", "cpm"]] *= 3
    before, after = episode(on(impressions)), episode(on(changed))
    assert data_equivalence(before[:2], after[:2], exact=True) and before[2] != after[2]


def test_changing_a_test_log_changes_no_reward_or_observation(grouped_clicks):
    train = grouped_clicks[grouped_clicks.index % 4 > 1]
    before, after = (episode(on(train, test_log=grouped_clicks[part::4])) for part in (0, 1))
    assert data_equivalence(before[:2], after[:2], exact=True) and before[2] != after[2]


@pytest.mark.parametrize("dropped", [[], ["time"]])
def test_row_order_makes_no_difference(impressions, dropped):
    log = impressions.drop(columns=dropped)
    assert data_equivalence(episode(on(log)), episode(on(log.sample(frac=1, random_state=0))), exact=True)


def test_a_log_without_times_is_split_by_its_seed(grouped_clicks):
    one, other = (on(grouped_clicks, split_seed=seed).data for seed in (0, 1))
    assert (len(one.test), len(one.validation.held), len(one.rows.positives)) == (240, 216, 1944)
    assert not np.array_equal(one.test.lists.items, other.test.lists.items)
    assert "fewer than three distinct times" in on(grouped_clicks.assign(time=5)).notes[-1]


def test_unsupported_recipes_are_left_out_with_the_reason(impressions, grouped_clicks):
    assert on(impressions).recipes == DEFAULT_RECIPES and not on(impressions).notes
    assert on(grouped_clicks).notes[0].startswith("Left out shown, subsample, pu, stacked: the log has no shown but")
    assert on(impressions.drop(columns="cpm")).notes[0].startswith("Left out fuzzy, stacked:")
    with pytest.raises(ValueError, match="no recipe is left.*shown"):
        on(grouped_clicks, recipes="shown")


def test_recipes_compose():
    mine = Recipe("mine", noise="popularity", negatives=9, hard=2, candidates=4, nce=True)
    env = gym.make(ID, recipes=["piecewise+shown+subsample+pu+fuzzy+nce", "stacked", mine], **SMALL)
    assert env.unwrapped.recipes[1:] == ("stacked", "mine") and np.isfinite(episode(env)[1]).all()
    spelt, stacked = (vars(recipe) | {"name": ""} for recipe in env.unwrapped.methods[:2])
    assert spelt == stacked


def test_a_block_is_bounded_whatever_the_logs_size():
    assert Training().block(10**6, 100) == Training().block(10**8, 100) == MAX_BLOCK


@pytest.mark.parametrize("action", [-1, len(DEFAULT_RECIPES), 1.5])
def test_a_bad_action_changes_nothing(action):
    env, vector = gym.make(ID, **SMALL), gym.make_vec(ID, 2, **SMALL)
    env.reset(seed=0), vector.reset(seed=0)
    for step in (lambda: env.step(action), lambda: vector.step([0, action])):
        with pytest.raises(ValueError, match=str(action)):
            step()
    assert env.step(0)[1] == vector.step([0, 0])[1][0] == episode(env)[1][0]
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recipes": "unifrom"}, "Did you mean 'uniform'"),
        ({"recipes": "nce,nce"}, "name of its own"),
        ({"recipes": "nce+temperature=0"}, "temperature"),
        ({"recipes": "nce+negatives=many"}, "negatives must be a number"),
        ({"recipes": "nce+heat=1"}, "heat"),
        ({"learning_rate": 50}, "learning_rate"),
        ({"dim": 0}, "dim"),
        ({"horizon": 10**9}, "horizon"),
        ({"n_impressions": 10**12}, "n_impressions"),
        ({"n_users": 10**7, "dim": 1024}, "limit"),
        ({"click_rate": 1e-6}, "100 clicks"),
        ({"columns": "user=a"}, "needs log="),
        ({"log": {"user": ["a"], "item": ["b"]}}, "too few clicks"),
    ],
)
def test_impossible_requests_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        gym.make(ID, **options)


def test_a_recipe_spells_its_negatives_and_temperature():
    mixed = Recipe.named("mixed+pu+negatives=292+temperature=0.1")
    assert (mixed.real, mixed.hard, mixed.candidates, mixed.easy, mixed.temperature) == (4, 32, 256, 256, 0.1)
    assert Recipe.named("shown+negatives=9").real == 9 and Recipe.named("hard+shown").easy == 0


def test_the_corrected_reward_ranks_mixtures_as_the_truth_does():
    """Uncorrected popular negatives undo the older system's choices, which plain validation would penalise."""
    env, gaps = NegativeSamplingEnv(recipes="popularity,piecewise", horizon=20, epochs=12), []
    for seed in range(6):
        ends = []
        for period in (1, 2):
            env.reset(seed=seed)
            steps = [env.step(step % period) for step in range(20)]
            ends.append([sum(step[1] for step in steps), np.mean([1 - step[4]["regret"] for step in steps[-2:]])])
        gaps.append(np.subtract(ends[1], ends[0]))
    assert (np.mean(gaps, 0) > 2 * np.std(gaps, 0, ddof=1) / 6**0.5).all()


@pytest.mark.parametrize("timed", [False, True])
def test_each_episode_can_have_its_own_split(grouped_clicks, timed):
    log = grouped_clicks.assign(time=np.random.default_rng(0).permutation(2400)) if timed else grouped_clicks
    for split_seed, splits in ((0, 1), (None, 3)):
        env, tests = on(log, split_seed=split_seed), set()
        for seed in (0, 1, 2, 0):
            env.reset(seed=seed)
            data = env.episode.data
            held = set(zip(data.test.users[data.test.rows], data.test.lists.items, strict=True))
            assert not held & set(map(tuple, data.rows.positives))
            tests.add(frozenset(held))
        assert len(tests) == splits


def test_compare_varies_the_split_and_ends_by_naming_a_recipe(impressions):
    options = {"log": impressions, "recipes": ["shown", "nce"], "horizon": 5, "epochs": 10, "runs": 3}
    varied, fixed = (compare(ID, ["shown", "nce"], **options, **more) for more in ({}, {"split_seed": 0}))
    assert [len(set(one.metrics["nce"]["popular_quality"])) for one in (varied, fixed)] == [3, 1]
    best = max(varied.metrics, key=lambda name: varied.metrics[name]["finished_quality"].mean())
    advice = varied.settings["notes"][-1]
    assert advice.startswith(f"Use {best}: ") and "most-popular" in advice and advice.endswith(f"{best} --debias")


def test_rank_reward_ranks_each_gain_among_the_last_few():
    gains = episode(gym.make(ID, **SMALL))[1]
    env = RankReward(gym.make(ID, **SMALL), window=4)
    for _ in range(2):
        _, ranks, infos = episode(env)
        windows = [gains[max(0, step - 3) : step + 1] for step in range(len(gains))]
        assert ranks == [(sorted(window).index(window[-1]) + 0.5) / len(window) for window in windows]
        assert [info["raw_reward"] for info in infos] == gains


def test_a_log_in_another_encoding_and_its_notes_reach_the_environment(grouped_clicks, tmp_path):
    grouped_clicks.assign(café="web").to_csv(tmp_path / "log.csv", index=False, encoding="cp1252")
    env = gym.make("NegativeSampling-v0", log=tmp_path / "log.csv", encoding="cp1252")
    assert "Ignored column: 'café'." in env.unwrapped.data.notes
