"""Training, checkpoints and the network that shares its weights."""

import base64
import json
import pickle
import zipfile

import gymnasium as gym
import numpy as np
import pytest
from typer.testing import CliRunner

sb3 = pytest.importorskip("stable_baselines3")

import torch  # noqa: E402
from stable_baselines3.common.vec_env import VecNormalize  # noqa: E402

from ee_agents import PPO, make, play  # noqa: E402
from ee_agents.rl import Layout  # noqa: E402
from ee_agents.rl.algorithms import LongTargets, one_thread  # noqa: E402
from ee_agents.rl.checkpoint import Checkpoint  # noqa: E402
from ee_agents.rl.networks import SharedPolicy, SharedQPolicy  # noqa: E402
from ee_bench import compare  # noqa: E402
from ee_bench.cli import app  # noqa: E402
from ee_bench.training import train  # noqa: E402
from ee_gym import storage  # noqa: E402
from ee_gym.sb3 import make_vec_env  # noqa: E402

ARMS = {"n_arms": 4, "horizon": 30}


class Opens:
    """Unpickling this creates a file."""

    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return open, (self.path, "w")


def rewritten(source, target, name, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for member in old.namelist():
            new.writestr(member, change(old.read(member)) if member == name else old.read(member))
    return target


@pytest.mark.parametrize("name", ["ppo", "a2c", "dqn"])
@pytest.mark.parametrize("arms", [4, 9])
def test_trained_policies_play_unseen_problems_of_any_size(name, arms, checkpoints):
    spec = f"{name}:checkpoint={checkpoints(name)}"
    result = compare("Bandit-v0", [spec], runs=500, n_arms=arms, horizon=30)
    chance = 30 * (arms / (arms + 1) - 1 / 2)  # the expected best of uniform means, less their average
    regret = result.regret[spec]
    assert regret.mean() + 3 * regret.std() / 500**0.5 < 0.55 * chance
    row = result.summary()[0]
    assert row["regime"] == "trained" and 20_000 <= row["training_steps"] < 23_000
    assert ("trained_on" in row) == (arms != 4)


@pytest.mark.parametrize("name", ["ppo", "a2c", "dqn"])
def test_an_mlp_learns_an_easy_bandit(name, tmp_path):
    options = {"means": [0.1, 0.9, 0.1], "horizon": 20}
    train(name, steps=6000, network="mlp", n_envs=16, **options).save(tmp_path / "policy")
    result = compare("Bandit-v0", [f"{name}:checkpoint={tmp_path / 'policy'}"], runs=100, **options)
    assert result.summary()[0]["best_pulls"] > 0.9


def test_ppo_learns_to_avoid_a_harmful_recipe(small, tmp_path):
    options = small["NegativeSampling-v0"] | {"recipes": ["shown", "nce"], "epochs": 10, "horizon": 4}
    train("ppo", "NegativeSampling-v0", steps=1200, settings={"n_steps": 20, "batch_size": 40}, **options).save(
        tmp_path / "policy"
    )
    spec = f"ppo:checkpoint={tmp_path / 'policy'}"
    regret = compare("NegativeSampling-v0", [spec, "random"], runs=60, threads=1, **options).regret
    gain = regret["random"] - regret[spec]
    assert gain.mean() > 3 * gain.std() / 60**0.5
    with pytest.raises(ValueError, match="chooses among shown, nce"):
        make(spec, gym.make("NegativeSampling-v0", **options | {"recipes": ["nce", "shown"]}))


def test_compare_gives_the_ordinary_loops_regret(checkpoints):
    spec, env = f"ppo:checkpoint={checkpoints()}", gym.make("Bandit-v0", **ARMS)
    result = compare("Bandit-v0", [spec], runs=300, seed=2, **ARMS)
    for run in (0, 299):
        seed = int(result.seeds[run])
        assert result.regret[spec][run] == sum(
            step.info["regret"] for step in play(env, make(spec, env, seed), seed=seed)
        )


def test_shuffling_the_arms_shuffles_the_policy(checkpoints):
    agent, rng = PPO(6, 0, checkpoint=checkpoints(), deterministic=False), np.random.default_rng(0)
    obs, order = rng.random(13), rng.permutation(6)
    chances = agent.probabilities(obs)
    np.testing.assert_allclose(agent.probabilities(obs[[*order, *order + 6, 12]]), chances[order])
    assert np.ptp(chances) > 0.1


def test_long_targets_leave_the_advantages_alone():
    buffer = LongTargets(2, gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2), gae_lambda=0, gamma=1)
    buffer.rewards[:, 0], buffer.values[:, 0] = (1, 2), (10, 20)
    buffer.compute_returns_and_advantage(torch.tensor([99.0]), np.array([True]))
    np.testing.assert_allclose(buffer.advantages[:, 0], [1 + 20 - 10, 2 - 20])
    np.testing.assert_allclose(buffer.returns[:, 0], [1 + 0.1 * 20 + 0.9 * 2, 2], rtol=1e-6)


@pytest.mark.parametrize("name", ["ppo", "dqn"])
def test_the_seed_settles_the_weights(name):
    first, again, other = (train(name, steps=600, seed=seed, **ARMS).checkpoint.weights for seed in (1, 1, 2))
    np.testing.assert_equal(first, again)
    assert not np.array_equal(first["score.weight"], other["score.weight"])


def test_every_environment_can_be_trained_on_and_played(small, tmp_path):
    for env_id, options in small.items():
        trained = train("a2c", env_id, steps=100, **options)
        trained.save(tmp_path / "policy")
        assert trained.measure == ("reward" if "log" in options else "regret") and np.isfinite(trained.curve).all()
        result = compare(env_id, [f"a2c:checkpoint={tmp_path / 'policy'}"], runs=2, **options)
        assert result.summary()[0]["training_steps"] == trained.checkpoint.settings["steps"]


def test_the_command_writes_a_checkpoint_and_its_curve(tmp_path):
    out, flags = tmp_path / "new" / "policy.npz", ["--means", "0.2,0.8", "--horizon", "10", "--observation", "last"]
    done = CliRunner().invoke(app, ["train", "a2c", "--steps", "2e3", "--set", "gamma=0.5", "--out", out, *flags])
    assert done.exit_code == 0, done.output
    assert Checkpoint.load(out).settings["hyperparameters"]["gamma"] == 0.5
    curve = np.loadtxt(out.with_name("policy-curve.csv"), delimiter=",", skiprows=1)
    assert curve[0, 1] > 2 > 1 > curve[-1, 1]  # chance has a regret of 3
    assert out.with_name("policy-curve.png").read_bytes().startswith(b"\x89PNG")
    done = CliRunner().invoke(app, ["compare", "--agent", f"a2c:checkpoint={out}", "--out", tmp_path, *flags])
    assert "trained" in done.output and "2,016" in done.output
    before = out.read_bytes()
    failed = CliRunner().invoke(app, ["train", "ppo", "--steps", "2e3", "--set", "learning_rate=1e15", "--out", out])
    assert "diverged" in str(failed.exception) and out.read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"algorithm": "sac"}, "unknown algorithm"),
        ({"steps": 0}, "steps"),
        ({"settings": {"gamma": 2}}, "gamma"),
        ({"settings": {"buffer_size": 9}}, "unknown ppo setting"),
        ({"network": "shared", "observation": "none"}, "needs the observation"),
        ({"n_arm": 3}, "n_arms"),
    ],
)
def test_bad_training_input_names_its_cause(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        train(**arguments)


@pytest.mark.parametrize(
    ("name", "network", "env_id", "options", "cause"),
    [
        ("dqn", "shared", "Bandit-v0", {}, "trained by ppo"),
        ("ppo", "mlp", "Bandit-v0", {"n_arms": 5}, "for 4 arms"),
        ("ppo", "shared", "Bandit-v0", {"observation": "last"}, "'stats', and this one is 'last'"),
        ("ppo", "shared", "Bandit-v0", {"reward": "gaussian"}, "bernoulli rewards"),
        ("ppo", "shared", "NegativeSampling-v0", {}, "this one is 'recipes'"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(name, network, env_id, options, cause, checkpoints):
    with pytest.raises(ValueError, match=f"does not fit.*{cause}"):
        compare(env_id, [f"{name}:checkpoint={checkpoints('ppo', network)}"], **options)


def test_damaged_and_foreign_files_are_refused(checkpoints, tmp_path):
    path, good = tmp_path / "policy", Checkpoint.load(checkpoints())
    first, *rest = good.weights
    for write, cause in [
        (lambda: path.write_bytes(checkpoints().read_bytes()[:900]), "cut short"),
        (lambda: path.write_bytes(pickle.dumps(Opens(tmp_path / "ran"))), "not a saved"),
        (lambda: make("ucb", 2).save(path), "holds an ee-gym agent"),
        (lambda: storage.save(path, "checkpoint", 99, good.settings, good.weights), "version 99"),
        (lambda: Checkpoint({}, good.weights).save(path), "damaged"),
        (lambda: Checkpoint(good.settings, {name: good.weights[name] for name in rest}).save(path), "damaged"),
        (lambda: Checkpoint(good.settings, good.weights | {first: good.weights[first] * np.nan}).save(path), "finite"),
    ]:
        write()
        with pytest.raises(ValueError, match=cause):
            PPO(4, checkpoint=path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "policy", "options"),
    [
        ("ppo", "MlpPolicy", {}),
        ("a2c", "MlpPolicy", {"net_arch": {"pi": [8, 5, 6], "vf": [7]}, "activation_fn": torch.nn.ELU}),
        ("dqn", "MlpPolicy", {"net_arch": [9]}),
        ("ppo", SharedPolicy, {"width": 8}),
        ("a2c", SharedPolicy, {"layout": Layout.stats(4)}),
        ("dqn", SharedQPolicy, {}),
    ],
)
def test_the_librarys_own_files_play_as_their_models_do(name, policy, options, tmp_path):
    obs = np.random.default_rng(0).random((200, 9), np.float32)
    with one_thread():
        env = make_vec_env("Bandit-v0", 2, **ARMS)
        model = getattr(sb3, name.upper())(policy, env, policy_kwargs=options, seed=0)
        model.learn(0 if name == "ppo" else 10)
        model.save(tmp_path / "model.zip")
        wanted = model.predict(obs, deterministic=True)[0]
        np.testing.assert_array_equal(
            type(model).load(tmp_path / "model.zip").predict(obs, deterministic=True)[0], wanted
        )
    agent = make(
        f"{name}:checkpoint={tmp_path / 'model.zip'},deterministic=True", gym.make_vec("Bandit-v0", 200, **ARMS)
    )
    np.testing.assert_array_equal(agent.act(obs), wanted)


def test_no_pickle_in_the_librarys_file_is_run(tmp_path):
    env, ran = gym.make("Bandit-v0", **ARMS), tmp_path / "ran"
    sb3.PPO("MlpPolicy", env).save(model := tmp_path / "model.zip")

    def poison(text):
        data = json.loads(text)
        for value in data.values():
            if isinstance(value, dict) and ":serialized:" in value:
                value[":serialized:"] = base64.b64encode(pickle.dumps(Opens(ran))).decode()
        return json.dumps(data)

    assert PPO(env, checkpoint=rewritten(model, tmp_path / "data.zip", "data", poison)).details["regime"] == "trained"
    torch.save(Opens(ran), tmp_path / "weights")
    weights = rewritten(model, tmp_path / "weights.zip", "policy.pth", lambda _: (tmp_path / "weights").read_bytes())
    with pytest.raises(ValueError, match="cannot rebuild"):
        PPO(env, checkpoint=weights)
    assert not ran.exists()


def test_a_model_trained_behind_vec_normalize_gets_a_warning(tmp_path):
    env = VecNormalize(make_vec_env("Bandit-v0", 2, 0, **ARMS))
    assert Layout.of(env) == Layout.stats(4)
    with one_thread():
        sb3.A2C("MlpPolicy", env).learn(10).save(tmp_path / "model.zip")
    with pytest.warns(UserWarning, match="VecNormalize"):
        assert Checkpoint.load(tmp_path / "model.zip").settings["steps"] == 10


def test_the_default_bandit_is_trained_on_short_episodes():
    for options, horizon in [({}, 100), ({"horizon": 300}, 300), ({"network": "mlp"}, 2000)]:
        assert train("a2c", steps=10, **options).checkpoint.settings["horizon"] == horizon
