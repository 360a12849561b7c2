"""`train`: teach an RL policy on many problems from an environment's prior, to be frozen and played on others."""

import contextlib
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from ee_agents.rl import Layout
from ee_bench.comparison.experiment import Experiment
from ee_bench.comparison.suites import BanditSuite, RetrievalSuite
from ee_bench.report.figure import save_figure, style
from ee_gym import checks, storage
from ee_gym.arrays import Floats
from ee_gym.describing import task_of
from ee_gym.env import Info
from ee_gym.sb3 import VecAdapter

# isort: split
from stable_baselines3.common.vec_env import VecNormalize
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from ee_agents.rl import algorithms
from ee_agents.rl.checkpoint import Checkpoint, default_activation
from ee_agents.rl.networks import actor_of

POINTS = 50  # on the learning curve
FIRST_SEED = 2**63  # `compare`'s seeds are all lower, so it never plays a problem that a policy was trained on
SHORT_HORIZON = 100  # a policy trained on short episodes plays long ones better than one trained on those
MAX_STAGGER = 100_000

# A bandit's step costs far less than the network's, and a retrieval model's far more, so each has its own settings.
# A bandit's batch sizes and intervals are for 256 copies, and scale with their number.
_ACTOR_CRITIC = {"gamma": 1.0, "gae_lambda": 0.2, "ent_coef": 0.02, "normalize_advantage": True}
_EXPLORATION = {"exploration_fraction": 0.3, "exploration_final_eps": 0.02}
LEARNING_RATE, SHORT_RUN_RATE = 3e-3, 1e-2
BANDIT: dict[str, dict[str, float]] = {
    "ppo": _ACTOR_CRITIC | {"n_steps": 64, "batch_size": 2048, "n_epochs": 1},
    "a2c": _ACTOR_CRITIC | {"n_steps": 16},
    "dqn": _EXPLORATION | {"gamma": 0.9, "batch_size": 512, "train_freq": 2, "target_update_interval": 8192},
}
# An MLP has to learn about each arm separately, and does so sooner with a nearer view and more steps of the optimizer.
BANDIT_MLP: dict[str, dict[str, float]] = {
    "ppo": {"gamma": 0.9, "ent_coef": 0.005, "n_steps": 32, "batch_size": 1024, "n_epochs": 3},
    "a2c": {"gamma": 0.9, "ent_coef": 0.005, "n_steps": 4},
    "dqn": {},
}
RETRIEVAL: dict[str, dict[str, float]] = {
    "ppo": {"gamma": 0.95, "gae_lambda": 1.0, "n_steps": 100, "batch_size": 200, "n_epochs": 4},
    "a2c": {"gamma": 0.95, "gae_lambda": 1.0, "n_steps": 50, "normalize_advantage": True},
    "dqn": _EXPLORATION
    | {"gamma": 0.95, "n_steps": 20, "batch_size": 128, "train_freq": 4, "target_update_interval": 400},
}


@dataclass
class Trained:
    """A trained policy. `curve` has a row for each stretch of training: the steps so far, and `measure` an episode."""

    checkpoint: Checkpoint
    curve: np.ndarray
    measure: str
    cpu_seconds: float

    def save(self, path: storage.PathLike) -> None:
        """Write the checkpoint that `ppo:checkpoint=path` plays."""
        self.checkpoint.save(path)

    def plot(self, path: storage.PathLike | None = None) -> Figure:
        """The learning curve as a matplotlib figure, also written to `path` if that is given."""
        figure, settings = Figure((6.4, 4), layout="constrained"), self.checkpoint.settings
        axes = figure.subplots()
        self.draw(axes, 0)
        axes.set_title(f"{settings['algorithm']} ({settings['network']} network) on {settings['env']}")
        if path is not None:
            save_figure(figure, path)
        return figure

    def draw(self, axes: Axes, index: int, label: str | None = None) -> None:
        """Add the learning curve to `axes`, in the `index`-th line style."""
        axes.plot(*self.curve.T, label=label, marker="o" if len(self.curve) < 10 else "", **style(index))
        axes.set(xlabel="training steps", ylabel=f"{self.measure} per episode, while training")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)


def train(
    algorithm: str = "ppo",
    env: str = "Bandit-v0",
    *,
    steps: int | None = None,
    seed: int = 0,
    network: str | None = None,
    n_envs: int | None = None,
    settings: dict[str, float] | None = None,
    progress: Callable[[int, int], None] | None = None,
    **options: object,
) -> Trained:
    """Train "ppo", "a2c" or "dqn" on the rewards of the environment `env`, which takes `options`.

    The shared network trains on Bandit-v0 with a horizon of 100, unless one is given.

    Args:
        steps: over all copies, rounded up to whole rollouts. By default, a minute or two of one core.
        network: "shared" across arms, which is the default where the observation allows it, or "mlp".
        n_envs: how many copies of the environment play at once.
        settings: hyperparameters under SB3's names. The learning rate falls linearly to zero.
        progress: called now and then with the steps just taken and the total.
    """
    checks.choice("algorithm", algorithm, algorithms.ALGORITHMS)
    seed = checks.integer("seed", seed, 0, 2**31 - 1)
    experiment = Experiment(env, options, one_split=True)
    if isinstance(experiment.suite, RetrievalSuite) and options.get("log") is not None:
        if options.get("regret"):
            raise ValueError("a log's regret is measured on its test clicks, which a policy must not be trained on")
        experiment.options["regret"] = False
    experiment.sample.close()
    layout = Layout.of(experiment.task)
    network = layout.network(network)
    if experiment.name == "Bandit-v0" and network == "shared" and "horizon" not in options:
        experiment = Experiment(env, options | {"horizon": SHORT_HORIZON})
    steps = checks.integer("steps", _default_steps(experiment, layout) if steps is None else steps, 1, 10**12)
    n_envs = checks.integer("n_envs", _default_copies(experiment, steps) if n_envs is None else n_envs, 1, 2**16)
    settings = algorithms.check_settings(
        algorithm, _defaults(algorithm, network, experiment, steps, n_envs) | (settings or {})
    )
    rollout = n_envs * int(settings["train_freq" if algorithm == "dqn" else "n_steps"])
    steps = math.ceil(steps / rollout) * rollout

    started, rate = time.process_time(), settings["learning_rate"]
    copies = _COPIES.get(type(experiment.suite), _Copies)(experiment, n_envs, steps, progress)
    copies.seed(FIRST_SEED + (seed << 32))
    copies.action_space.seed(seed)
    scaled = VecNormalize(copies, norm_obs=False, gamma=settings["gamma"])
    # SB3 counts a rollout as done before it learns from it, so the last would otherwise get a rate of zero.
    falling = settings | {"learning_rate": lambda left: rate * min(left + rollout / steps, 1)}
    with algorithms.isolated(seed):
        model = algorithms.build(algorithm, scaled, layout, network, falling)
        with contextlib.closing(copies), algorithms.converging(model.policy, rate):
            model.learn(steps, log_interval=steps + 1)
    weights = {name: values.numpy() for name, values in actor_of(model.policy).state_dict().items()}
    record: dict[str, object] = {
        "algorithm": algorithm,
        "network": network,
        "layout": layout,
        "activation": default_activation(algorithm),
        "steps": model.num_timesteps,
        "env": experiment.name,
        "horizon": experiment.horizon,
        "rewards": experiment.task.reward_kind,
        "actions": list(experiment.task.action_names),
        "seed": seed,
        "n_envs": n_envs,
        "hyperparameters": settings,
    }
    measure = "reward" if copies.regret is None else "regret"
    return Trained(Checkpoint(record, weights), np.array(copies.curve), measure, time.process_time() - started)


def _is_bandit(experiment: Experiment) -> bool:
    return isinstance(experiment.suite, BanditSuite)


def _default_steps(experiment: Experiment, layout: Layout) -> int:
    if not _is_bandit(experiment):
        return 12_000
    return 40_000_000 // max(layout.n_arms, 10)


def _default_copies(experiment: Experiment, steps: int) -> int:
    """Fewer in a short run, which still needs its hundred or so updates."""
    if not _is_bandit(experiment):
        return 4
    return int(np.clip(2 ** (steps // 2048).bit_length() // 2, 8, 256))


def _defaults(algorithm: str, network: str, experiment: Experiment, steps: int, n_envs: int) -> dict[str, float]:
    settings = {"learning_rate": LEARNING_RATE} | (BANDIT if _is_bandit(experiment) else RETRIEVAL)[algorithm]
    if algorithm == "dqn":
        settings |= {"buffer_size": min(steps + n_envs, 200_000), "learning_starts": steps // 100}
    if _is_bandit(experiment):
        if network == "mlp":
            settings |= BANDIT_MLP[algorithm]
        elif steps <= 2_000_000:
            settings["learning_rate"] = SHORT_RUN_RATE
        for name in settings.keys() & {"batch_size", "target_update_interval"}:
            settings[name] = max(settings[name] * n_envs // 256, 32)
    return settings


class _Copies(VecAdapter):
    """The copies that a policy trains on, with their learning curve. `teach` turns a step's outcome into its lesson."""

    staggered = False

    def __init__(
        self, experiment: Experiment, n_envs: int, steps: int, progress: Callable[[int, int], None] | None
    ) -> None:
        super().__init__(experiment.make_vec(n_envs))
        self.horizon, self.steps, self.progress = experiment.horizon, steps, progress
        # Copies that are not staggered are all at one stage, so each point must cover whole episodes.
        unit = n_envs * (1 if self.staggered else experiment.horizon)
        self.stretch = math.ceil(steps / POINTS / unit) * unit
        self.curve: list[tuple[int, float]] = []
        self.regret: Floats | None = None  # the last step's, where the environment reports it
        self.taken, self.total = 0, 0.0

    def teach(self, rewards: np.ndarray, dones: np.ndarray) -> np.ndarray:
        return rewards

    def _infos(self, info: Info | list[Info]) -> list[Info]:
        assert isinstance(info, dict)
        self.regret = info.get("regret")
        return super()._infos({})

    def step_wait(self) -> VecEnvStepReturn:
        obs, rewards, dones, infos = super().step_wait()
        self.total += float((rewards if self.regret is None else self.regret).sum())
        self.taken += self.num_envs
        if self.taken % self.stretch == 0 or self.taken == self.steps and (self.staggered or not self.curve):
            since = self.taken - (self.curve[-1][0] if self.curve else 0)
            self.curve.append((self.taken, self.total / since * self.horizon))
            self.total = 0.0
        if self.progress:
            self.progress(self.num_envs, self.steps)
        return obs, self.teach(rewards, dones), dones, infos


class _Staggered(_Copies):
    """Bandits, each at another stage of its episode, so that every rollout sees all stages."""

    staggered = True

    def reset(self) -> np.ndarray:
        obs, span = super().reset(), min(self.horizon, MAX_STAGGER)
        starts, rng = np.arange(self.num_envs) * span // self.num_envs, self.action_space.np_random
        arms = task_of(self.env).n_arms
        for t in range(1, span):
            obs, *_ = self.env.step(rng.integers(arms, size=self.num_envs))
            if t in starts:
                obs, _ = self.env.reset(options={"reset_mask": starts == t})
        return obs


class _Paired(_Copies):
    """Training runs that meet the same worlds and luck, each paid by how much more it gains than the others.

    Worlds differ far more than recipes do. A gain is the reward: regret is only drawn on the learning curve.
    """

    def seed(self, seed: int | None = None) -> list[int | None]:
        self._seeds = [seed] * self.num_envs
        return self._seeds

    def teach(self, rewards: np.ndarray, dones: np.ndarray) -> np.ndarray:
        return (rewards - rewards.mean() * (self.num_envs > 1)).astype(np.float32)


_COPIES: dict[type, type[_Copies]] = {BanditSuite: _Staggered, RetrievalSuite: _Paired}
