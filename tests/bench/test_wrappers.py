"""Each of Gymnasium's wrappers, through `play` and `compare`: the right result, or a clear refusal."""

import importlib.util
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import vector

from ee_agents import LinUCB, ThompsonSampling, make, play
from ee_bench import compare
from ee_gym.describing import task_of

COLD = "ColdStartBandit-v0", {"n_arms": 4, "horizon": 60, "turnover": 0.2, "prior": (1, 1)}
CONTEXTUAL = "ContextualBandit-v0", {"n_arms": 3, "n_features": 4, "horizon": 300, "noise": 0.1}
PLAIN = "Bandit-v0", {"means": [0.1, 0.9, 0.3], "horizon": 300}
HAS_TORCH = all(map(importlib.util.find_spec, ("torch", "array_api_compat")))


def lazily(module, name, *args, **options):
    """A wrapper, or a skip where this Gymnasium lacks it."""

    def wrap(env):
        if name in ("NumpyToTorch", "ArrayConversion") and not HAS_TORCH or not hasattr(module, name):
            pytest.skip(f"no {name} here")
        return getattr(module, name)(env, *args, **options)

    return pytest.param(wrap, id=name)


single, batched = partial(lazily, wrappers), partial(lazily, vector)


@pytest.fixture
def registered():
    """An id for a wrapped environment."""

    def register(problem, wrap=lambda env: env, **spec):
        gym.register("Wrapped-v0", lambda: wrap(gym.make(problem[0], **problem[1])), **spec)
        return "Wrapped-v0"

    yield register
    gym.registry.pop("Wrapped-v0", None)


def regret_of(env, agent):
    return sum(float(step.info["regret"]) for step in play(env, make(agent, env, 0), seed=0))


@pytest.mark.parametrize(
    "wrap",
    [
        *map(single, ("Autoreset", "PassiveEnvChecker", "OrderEnforcing", "RecordEpisodeStatistics", "NumpyToTorch")),
        *map(single, ("FlattenObservation", "NormalizeObservation")),
        single("ArrayConversion", np, np),
        single("TimeLimit", 1000),
        single("ClipReward", 0, 1),
        single("DelayObservation", 2),
        single("DiscretizeObservation", 2),
        single("FrameStackObservation", 3),
        single("RescaleObservation", np.float32(-1), np.float32(1)),
        single("StickyAction", 0.0),
    ],
)
def test_a_wrapper_that_leaves_the_bandit_alone_changes_no_choice(wrap, registered):
    bare, env = gym.make(COLD[0], **COLD[1]), wrap(gym.make(COLD[0], **COLD[1]))
    ours, truth = (
        [step.action for step in play(one, ThompsonSampling(one, 0), 150, seed=0, update_every=3)]
        for one in (env, bare)
    )
    assert ours == truth
    wrapped = compare(registered(COLD, wrap), ["thompson"], runs=2, update_every=3).regret["thompson"]
    fused = compare(COLD[0], ["thompson"], runs=2, update_every=3, **COLD[1]).regret["thompson"]
    np.testing.assert_allclose(wrapped, fused, rtol=1e-6)


@pytest.mark.parametrize(
    "wrap", [single("RenderCollection"), single("AddWhiteNoise", 0.5), single("ObstructView", 0.1, 2)]
)
def test_nor_does_one_that_only_renders(wrap, registered):
    problem = PLAIN[0], PLAIN[1] | {"horizon": 4, "render_mode": "rgb_array"}
    truth = regret_of(gym.make(problem[0], **problem[1]), "thompson")
    assert regret_of(wrap(gym.make(problem[0], **problem[1])), "thompson") == truth
    assert compare(registered(problem, wrap), ["thompson"], runs=1).regret["thompson"] == truth


@pytest.mark.parametrize(
    "wrap",
    [
        single("DtypeObservation", np.float64),
        single("ReshapeObservation", (2, 2)),
        single("NormalizeObservation"),
        single("FrameStackObservation", 2),
        single("TransformObservation", lambda obs: np.append([0, 0], obs[::-1]), Box(-9, 9, (6,), np.float64)),
        pytest.param(lambda env: wrappers.TimeAwareObservation(wrappers.TimeLimit(env, 300)), id="TimeAware"),
    ],
)
def test_a_changed_observation_is_the_features(wrap, registered):
    env = wrap(gym.make(CONTEXTUAL[0], **CONTEXTUAL[1]))
    task = task_of(env)
    assert task.n_features == np.prod(env.observation_space.shape)
    agent, (obs, _), truth = LinUCB(task, 0), env.reset(seed=0), 0.0
    for _ in range(300):
        x = np.ravel(obs)
        action = agent.act(x)
        obs, reward, *_, info = env.step(action)
        agent.update(x, action, reward)
        truth += info["regret"]
    assert regret_of(wrap(gym.make(CONTEXTUAL[0], **CONTEXTUAL[1])), "linucb") == truth
    assert compare(registered(CONTEXTUAL, wrap), ["linucb"], runs=2).regret["linucb"][0] == truth


def test_flattening_a_flat_observation_changes_nothing():
    env = gym.make(CONTEXTUAL[0], observation="stats", **CONTEXTUAL[1])
    assert task_of(wrappers.FlattenObservation(env)) == task_of(env)


def as_dict(env):
    return wrappers.TransformObservation(env, lambda obs: {"x": obs}, Dict({"x": env.observation_space}))


def as_image(env):
    return wrappers.AddRenderObservation(env)


@pytest.mark.parametrize(
    ("wrap", "agent", "refusal"),
    [
        (lambda env: wrappers.FilterObservation(as_dict(env), ["x"]), "linucb", "needs features"),
        (lambda env: wrappers.GrayscaleObservation(as_image(env)), "linucb", "number of features"),
    ],
)
def test_an_observation_that_cannot_be_features_is_refused(wrap, agent, refusal, registered):
    problem = CONTEXTUAL[0], CONTEXTUAL[1] | {"horizon": 3, "render_mode": "rgb_array"}
    env = wrap(gym.make(problem[0], **problem[1]))
    with pytest.raises(ValueError, match=refusal):
        make(agent, env)
    assert regret_of(env, "thompson") == regret_of(gym.make(problem[0], **problem[1]), "thompson")
    with pytest.raises(ValueError, match=refusal):
        compare(registered(problem, wrap), [agent], runs=1)


@pytest.mark.parametrize("agent", ["thompson", "bayes-ucb", "gittins"])
def test_changed_rewards_are_learnt_as_real_numbers(agent, registered):
    wrap = partial(wrappers.TransformReward, func=lambda reward: 2500 * reward - 7)
    regret = compare(registered(PLAIN, wrap), [agent], runs=8).regret[agent]
    assert regret[0] == regret_of(wrap(gym.make(PLAIN[0], **PLAIN[1])), agent)
    assert np.median(regret) < 20  # random choice loses 140
    with pytest.raises(ValueError, match="reward must be a number from 0 to 1"):
        compare("Wrapped-v0", ["kl-ucb"], runs=1)


def test_normalised_rewards_have_no_posterior_and_each_run_has_its_own_normaliser(registered):
    for env in (wrappers.NormalizeReward(gym.make("Bandit-v0")), vector.NormalizeReward(gym.make_vec("Bandit-v0", 2))):
        with pytest.raises(ValueError, match="divided by a running estimate"):
            ThompsonSampling(env)
    regret = compare(registered(PLAIN, wrappers.NormalizeReward), ["ucb"], runs=600, max_episode_steps=9).regret["ucb"]
    env = gym.make("Wrapped-v0", max_episode_steps=9)
    assert regret[599] == sum(step.info["regret"] for step in play(env, make("ucb", env, 599), seed=599))


class Relabelling(gym.Wrapper):
    def step(self, action):
        *rest, info = self.env.step(action)
        return *rest, info | {"replaced": True, "metrics": [1]}

    def present(self, task):
        return task


def test_info_keys_that_mean_something_else_are_left_alone(registered):
    ours, truth = (
        compare(registered(PLAIN, Relabelling), ["ucb"], runs=2),
        compare(PLAIN[0], ["ucb"], runs=2, **PLAIN[1]),
    )
    np.testing.assert_array_equal(ours.regret["ucb"], truth.regret["ucb"])


class Doubling(gym.Wrapper):
    def step(self, action):
        obs, reward, *rest = self.env.step(action)
        return obs, 2 * reward, *rest


def test_a_wrapper_of_your_own_may_have_changed_the_rewards():
    assert task_of(Doubling(gym.make("Bandit-v0", reward="gaussian"))).noise is None
    with pytest.raises(ValueError, match="not 2.0. With reward='gaussian'"):
        regret_of(Doubling(gym.make(PLAIN[0], **PLAIN[1])), "thompson")


def test_other_actions(registered):
    wrap = partial(wrappers.TransformAction, func=lambda arm: 2 * arm, action_space=Discrete(2))
    regret = compare(registered(PLAIN, wrap), ["thompson"], runs=4).regret["thompson"]
    assert regret == pytest.approx(300 * 0.6, abs=15)  # it finds the better of the two arms that are left
    with pytest.raises(ValueError, match="number the arms anew"):
        ThompsonSampling(wrap(gym.make(COLD[0])))
    with pytest.raises(ValueError, match="Discrete actions"):
        ThompsonSampling(
            wrappers.ClipAction(wrappers.RescaleAction(gym.make("Pendulum-v1"), np.float32(0), np.float32(1)))
        )


@pytest.mark.parametrize("wrap", [single("DiscretizeAction", 5)])
def test_a_wrapper_may_make_the_actions_arms(wrap):
    env = wrap(gym.make("Pendulum-v1"))
    assert len(list(play(env, make("moss", env, 0), seed=0))) == task_of(env).horizon == 200


@pytest.mark.parametrize("wrap", [single("RepeatAction", 3), single("MaxAndSkipObservation", 3)])
def test_a_wrapper_that_skips_steps_is_played_but_has_no_regret(wrap, registered):
    env = wrap(gym.make(PLAIN[0], **PLAIN[1]))
    actions = [step.action for step in play(env, ThompsonSampling(env, 0), seed=0)]
    assert (len(actions), np.median(actions[50:])) == (100, 1)
    for limit in (None, 50):
        gym.registry.pop("Wrapped-v0", None)
        with pytest.raises(ValueError, match="compare needs"):
            compare(registered(PLAIN, wrap, max_episode_steps=limit), ["thompson"])
    with pytest.raises(ValueError, match="drops the info"):
        ThompsonSampling(wrap(gym.make(COLD[0])))


@pytest.mark.parametrize("agent", ["gittins", "moss", "exp3"])
def test_agents_plan_for_the_step_limit(agent, registered):
    truth = compare("Bandit-v0", [agent], runs=3, horizon=100).regret[agent]
    assert regret_of(gym.make("Bandit-v0", max_episode_steps=100), agent) == truth[0]
    limited = registered(("Bandit-v0", {}), max_episode_steps=100)
    for result in (compare(limited, [agent], runs=3), compare("Bandit-v0", [agent], runs=3, max_episode_steps=100)):
        np.testing.assert_array_equal(result.regret[agent], truth)
    for mode in ("sync", "async"):
        envs = gym.make_vec("ee_gym:Bandit-v0", 2, mode, max_episode_steps=100)
        assert (task_of(envs).horizon, task_of(envs).copies) == (100, 2)
        envs.close()


OWN_ENV = """
import gymnasium as gym
import numpy as np

class Signs(gym.Env):
    observation_space, action_space, horizon = gym.spaces.Box(-1, 1, (2,)), gym.spaces.Discrete(2), 200

    def __init__(self):
        self.obs = np.ones(2, np.float32)  # one array, which it goes on changing

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.obs[1] = 0, 1
        return self.obs, {}

    def step(self, action):
        reward = float(action == (self.obs[1] > 0))
        self.t, self.obs[1] = self.t + 1, self.np_random.choice([-1, 1])
        return self.obs, reward, self.t == 200, False, {"regret": 1 - reward}

from gymnasium.envs.registration import WrapperSpec
flipped = WrapperSpec("TransformReward", "gymnasium.wrappers:TransformReward", {"func": np.negative})
gym.register("Signs-v0", Signs, disable_env_checker=True)
gym.register("FlippedSigns-v0", Signs, additional_wrappers=(flipped,), disable_env_checker=True)
"""


def test_your_own_environment_is_what_gym_make_gives(tmp_path, monkeypatch):
    (tmp_path / "own_signs.py").write_text(OWN_ENV)
    monkeypatch.syspath_prepend(tmp_path)
    agents = {"name": "linucb", "factory": lambda env, seed: LinUCB(env, seed)}
    assert np.max(list(compare("own_signs:Signs-v0", agents, runs=3).regret.values())) < 5
    assert compare("own_signs:FlippedSigns", ["linucb"], runs=3).regret["linucb"].min() > 190


# Vector environments


def batch_actions(envs, agent, steps):
    return np.array([step.action for step in play(envs, make(agent, envs, 0), steps, seed=0, update_every=3)])


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    "wrap",
    [
        *map(batched, ("DictInfoToList", "RecordEpisodeStatistics", "NumpyToTorch")),
        *map(batched, ("FlattenObservation", "NormalizeObservation")),
        batched("ArrayConversion", np, np),
        batched("ClipReward", 0, 1),
        batched("DtypeObservation", np.float64),
        batched("ReshapeObservation", (3, 3)),
        batched("RescaleObservation", np.float32(-1), np.float32(1)),
        batched("TransformObservation", np.negative),
        batched("VectorizeTransformObservation", wrappers.FlattenObservation),
    ],
)
def test_a_vector_wrapper_that_leaves_the_bandit_alone_changes_no_choice(wrap, mode):
    bare, inner = (gym.make_vec(COLD[0], 3, autoreset_mode=mode, **COLD[1]) for _ in range(2))
    try:
        ours = batch_actions(wrap(inner), "thompson", 150)
    except Exception as refusal:  # Gymnasium's own: these wrappers do not support every mode
        assert mode is not AutoresetMode.NEXT_STEP
        assert any("wrappers" in frame.path.parts for frame in pytest.ExceptionInfo.from_exception(refusal).traceback)
        return
    np.testing.assert_array_equal(ours, batch_actions(bare, "thompson", 150))


@pytest.mark.parametrize(
    "wrap",
    [
        batched("TransformReward", lambda rewards: 2500 * rewards),
        batched("VectorizeTransformReward", wrappers.TransformReward, func=lambda reward: reward - 9),
        batched("TransformAction", lambda arms: 2 - arms),
        batched("VectorizeTransformAction", wrappers.TransformAction, func=lambda arm: 2 - arm, action_space=None),
    ],
)
def test_other_vector_wrappers(wrap):
    envs = wrap(gym.make_vec(PLAIN[0], 8, **PLAIN[1]))
    assert np.median(sum(step.info["regret"] for step in play(envs, ThompsonSampling(envs, 0), seed=0))) < 20


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_vector_env_that_reuses_its_arrays(mode):
    reusing = gym.make_vec(f"ee_gym:{CONTEXTUAL[0]}", 2, mode, {"copy": False}, **CONTEXTUAL[1])
    truth = batch_actions(gym.make_vec(CONTEXTUAL[0], 2, **CONTEXTUAL[1]), "linucb", 200)
    np.testing.assert_array_equal(batch_actions(reusing, "linucb", 200), truth)
    reusing.close()


@pytest.mark.parametrize("listed", [False, True])
def test_a_steps_info_is_its_own_under_same_step_autoreset(listed):
    lengths = [4, 6]  # so that some steps end only one copy's episode
    singles = [partial(gym.make, "Bandit-v0", horizon=length) for length in lengths]
    envs = gym.vector.SyncVectorEnv(singles, autoreset_mode="SameStep")
    envs = vector.DictInfoToList(envs) if listed else envs
    steps = list(play(envs, ThompsonSampling(envs, 0), 14, seed=0))
    for lane, make_env in enumerate(singles):
        truth = [step.info["regret"] for step in play(make_env(), ThompsonSampling(10, lane), 14, seed=lane)]
        assert [step.info[lane]["regret"] if listed else step.info["regret"][lane] for step in steps] == truth
