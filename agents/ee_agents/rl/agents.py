"""`ppo`, `a2c` and `dqn`: Stable-Baselines3's algorithms behind the `Agent` interface, online or from a checkpoint."""

import importlib
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ee_agents.agent import Action, Agent
from ee_agents.parameters import keywords
from ee_agents.rl.layout import Layout
from ee_gym import checks, storage
from ee_gym.arrays import Floats, Rewards
from ee_gym.describing import TaskLike
from ee_gym.kernels.jit import compiled
from ee_gym.kernels.random import AGENT, stream, uniform

if TYPE_CHECKING:
    from ee_agents.rl.online import Learner

TIE = 1e-9  # scores this close are equal
ASSUMED_HORIZON = 2000  # for DQN's exploration, where the task has none
MAX_LEARNERS = 1024


class Regime(TypedDict, total=False):
    """The keywords that every algorithm takes."""

    checkpoint: storage.PathLike | None
    network: str | None
    deterministic: bool | None


@compiled
def _draw(chances: np.ndarray, key_low: np.ndarray, key_high: np.ndarray, acts: np.ndarray, arms: np.ndarray) -> None:
    for lane in range(len(arms)):
        left = np.float64(uniform(stream(key_low[lane], key_high[lane], AGENT, acts[lane])))
        for arm in range(chances.shape[1]):
            if chances[lane, arm] > 0 and left >= 0:
                arms[lane] = arm
                left -= chances[lane, arm]


class SB3Agent(Agent):
    """Without `checkpoint` it is online: each copy starts from nothing at each episode, and learns as it plays.

    With one it is trained and frozen. If `deterministic`, it then takes the arm that its network scores highest, and
    otherwise draws from its policy. `network` is "shared" or "mlp". Other parameters are Stable-Baselines3's. Both
    apply online.
    """

    algorithm: ClassVar[str]
    thread_safe = False  # learning borrows the global generators, under a lock

    def __init__(
        self,
        env: TaskLike,
        seed: checks.Seed = None,
        *,
        checkpoint: storage.PathLike | Mapping[str, Any] | None = None,
        network: str | None = None,
        deterministic: bool | None = None,
        **settings: object,
    ) -> None:
        importlib.import_module("ee_gym.sb3")  # which says how to install Stable-Baselines3, if it is missing
        super().__init__(env, seed)
        self.batched = checkpoint is not None
        self.default_pulls = None if self.batched else 40_000  # about a minute
        if checkpoint is None:
            if deterministic is not None:
                raise ValueError("deterministic is for a checkpoint: an online agent has to explore")
            self._start_online(network, settings)
        else:
            usual = keywords(type(self))
            for name, value in ({"network": network} | settings).items():
                if name not in usual or value != usual[name]:
                    raise ValueError(f"a checkpoint is frozen, so {name} has no effect on it")
            self._open(checkpoint)
        if deterministic is None:  # recipes do best in a mixture, and an MLP leaves some of its exploring to chance
            deterministic = self.algorithm == "dqn" or (
                self.batched and (self.network, self.layout.kind) == ("shared", "stats")
            )
        self.deterministic = bool(checks.flags("deterministic", deterministic, ()))
        if self.algorithm == "dqn" and not self.deterministic:
            raise ValueError("dqn learns values, not a policy to draw from: leave deterministic out")

    def _start_online(self, network: str | None, settings: dict[str, object]) -> None:
        from ee_agents.rl.algorithms import check_settings

        checks.integer("the number of copies that learn online, each with a model,", self.lanes, 1, MAX_LEARNERS)
        self.layout = Layout.of(self.task)
        self.network = self.layout.network(network)
        for name in settings:
            checks.choice(f"{self.name} parameter", name, keywords(type(self)))
        self.settings = check_settings(self.algorithm, settings)
        self.learners = [self._new_learner(lane) for lane in range(self.lanes)]
        self.details = {"regime": "online", "training_steps": 0}

    def _open(self, source: storage.PathLike | Mapping[str, Any]) -> None:
        """`source` is a path or, in a saved agent, the `_outline` of a checkpoint whose weights `load` fills in."""
        from ee_agents.rl.checkpoint import Checkpoint

        if isinstance(source, Mapping):
            checkpoint = Checkpoint(
                source["settings"], {key: checks.zeros(size) for key, size in source["shapes"].items()}
            )
        elif isinstance(source, str | os.PathLike):
            checkpoint = Checkpoint.load(source)
        else:
            raise ValueError(f"checkpoint must be a path, not {source!r}: for a file of that name, write ./{source}")
        try:
            self.layout = checkpoint.fit(self.algorithm, self.task)
        except ValueError as error:
            raise ValueError(f"the checkpoint {source} does not fit: {error}") from None
        self.network, self.actor, self.learners = checkpoint.settings["network"], checkpoint.actor(self.layout), []
        self.details = {"regime": "trained", "training_steps": checkpoint.settings["steps"]}
        before = checkpoint.layout.n_arms, checkpoint.settings.get("horizon")
        if before[1] and before != (self.n_arms, self.task.horizon):
            self.details = {**self.details, "trained_on": f"{before[0]} arms, horizon {before[1]}"}
        shapes = {key: weights.shape for key, weights in checkpoint.weights.items()}
        self._outline = {"settings": checkpoint.settings, "shapes": shapes}

    def _saved_parameters(self) -> dict[str, object]:
        """A saved agent does not need its checkpoint's file."""
        return super()._saved_parameters() | ({"checkpoint": self._outline} if self.batched else {})

    def _check_fit(self, loaded: Self, path: storage.PathLike) -> None:
        if loaded.task.n_features != self.task.n_features:
            raise ValueError(f"{path} was saved with n_features={loaded.task.n_features}, not {self.task.n_features}")

    def _new_learner(self, lane: int) -> "Learner":
        from ee_agents.rl.online import Learner

        return Learner(self.algorithm, self.layout, self.network, self.settings, self._key(lane))

    def _key(self, lane: int) -> tuple[int, int]:
        return int(self.seeds[lane]), int(self._clock.episodes[lane])

    def act(self, obs: ArrayLike | None = None, mask: ArrayLike | None = None) -> Action:
        arms, clock = np.zeros(self.lanes, np.int64), self._clock
        with self._one_at_a_time:
            _draw(self._chances(obs, mask), clock.key_low, clock.key_high, clock.acts, arms)
            clock.acts += 1
        return arms if self.task.copies else int(arms[0])

    def probabilities(self, obs: ArrayLike | None = None, mask: ArrayLike | None = None) -> Floats:
        with self._one_at_a_time:
            return self._chances(obs, mask).reshape(*self.task.shape, self.n_arms)

    def _chances(self, obs: ArrayLike | None, mask: ArrayLike | None) -> Floats:
        from ee_agents.rl.algorithms import scores_of

        rows, allowed = self._rows(obs), self.check_mask(mask)
        if self.batched:
            scores = scores_of(self.actor, rows.astype(np.float64))
        else:
            scores = np.concatenate(
                [scores_of(one.actor, row[None]) for one, row in zip(self.learners, rows, strict=True)]
            )
        scores = np.where(allowed, scores, np.float64(-np.inf))
        scores -= scores.max(1, keepdims=True)
        chances = scores > -TIE if self.deterministic else np.exp(scores)
        chances = chances / chances.sum(1, keepdims=True)
        if self.algorithm == "dqn":
            for lane, learner in enumerate(self.learners):
                rate = learner.exploration(self._clock.acts[lane] / (self.task.horizon or ASSUMED_HORIZON))
                chances[lane] += rate * (allowed[lane] / allowed[lane].sum() - chances[lane])
        return chances

    def _rows(self, obs: ArrayLike | None) -> NDArray[np.float32]:
        """`obs` with a row for each lane. A constant input is 1, as zeros would leave an MLP's layers idle."""
        if self.layout.kind == "none" and not self.batched:
            return np.ones((self.lanes, 1), np.float32)
        shape = (*self.task.shape, self.layout.size)
        given = np.asarray(obs)
        if given.shape != shape:
            raise ValueError(f"{self.name} needs an observation of shape {shape}, not {given.shape}")
        rows = given.astype(np.float32).reshape(self.lanes, -1)
        if not np.abs(rows).max() <= checks.MAX_REWARD:
            checks.array("obs", rows, 2)
        return rows

    def update(self, obs: ArrayLike | None, action: ArrayLike, reward: Rewards, where: ArrayLike | None = None) -> None:
        arms, rewards, lanes = self.check_feedback(action, reward, where)
        self.check_ranges(arms, rewards, lanes)
        if not self.batched:
            rows = self._rows(obs)
            with self._one_at_a_time:
                for lane in np.flatnonzero(lanes).tolist():
                    self.learners[lane].learn(rows[lane], arms[lane], rewards[lane], self._key(lane))

    def reset(self, where: ArrayLike | None = None, arms: ArrayLike | None = None) -> None:
        lanes = self.check_where(where)
        forgotten = None if arms is None else self.check_arms(arms)
        with self._one_at_a_time:
            if forgotten is None:
                self._clock.restart(lanes)
            if self.batched:
                return
            for lane in np.flatnonzero(lanes).tolist():
                if forgotten is None:
                    self.learners[lane] = self._new_learner(lane)
                elif forgotten[lane].any():
                    self.learners[lane].forget(forgotten[lane])

    def state(self) -> dict[str, np.ndarray]:
        arrays = super().state()
        if self.batched:
            return arrays | {f"actor.{name}": values.numpy() for name, values in self.actor.state_dict().items()}
        for lane, learner in enumerate(self.learners):
            arrays |= {f"{lane}.{name}": values for name, values in learner.state().items()}
        return arrays


class PPO(SB3Agent, name="ppo"):
    """Stable-Baselines3's PPO: online from nothing, or frozen with the checkpoint that `ee-gym train` wrote."""

    algorithm = "ppo"

    def __init__(
        self,
        env: TaskLike,
        seed: checks.Seed = None,
        *,
        learning_rate: float = 1e-2,
        n_steps: int = 16,
        n_epochs: int = 4,
        ent_coef: float = 0.0,
        **rest: Unpack[Regime],
    ) -> None:
        super().__init__(
            env, seed, learning_rate=learning_rate, n_steps=n_steps, n_epochs=n_epochs, ent_coef=ent_coef, **rest
        )


class A2C(SB3Agent, name="a2c"):
    """Stable-Baselines3's A2C: online from nothing, or frozen with the checkpoint that `ee-gym train` wrote."""

    algorithm = "a2c"

    def __init__(
        self,
        env: TaskLike,
        seed: checks.Seed = None,
        *,
        learning_rate: float = 3e-3,
        n_steps: int = 5,
        ent_coef: float = 0.0,
        **rest: Unpack[Regime],
    ) -> None:
        super().__init__(env, seed, learning_rate=learning_rate, n_steps=n_steps, ent_coef=ent_coef, **rest)


class DQN(SB3Agent, name="dqn"):
    """Stable-Baselines3's DQN: online from nothing, or frozen with the checkpoint that `ee-gym train` wrote."""

    algorithm = "dqn"

    def __init__(
        self,
        env: TaskLike,
        seed: checks.Seed = None,
        *,
        learning_rate: float = 3e-3,
        train_freq: int = 4,
        batch_size: int = 32,
        buffer_size: int = 10_000,
        learning_starts: int = 8,
        exploration_fraction: float = 0.1,
        exploration_final_eps: float = 0.02,
        **rest: Unpack[Regime],
    ) -> None:
        super().__init__(
            env,
            seed,
            learning_rate=learning_rate,
            train_freq=train_freq,
            batch_size=batch_size,
            buffer_size=buffer_size,
            learning_starts=learning_starts,
            exploration_fraction=exploration_fraction,
            exploration_final_eps=exploration_final_eps,
            **rest,
        )
