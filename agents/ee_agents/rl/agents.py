"""`ppo`, `a2c` and `dqn`: the library's algorithms behind the `Agent` interface, online or from a checkpoint."""

import importlib
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ee_agents.agent import Agent
from ee_agents.rl.layout import Layout
from ee_agents.specs import parameters
from ee_gym import checks, storage
from ee_gym.kernels.jit import compiled
from ee_gym.kernels.random import AGENT, episode_key, stream, uniform

TIE = 1e-9  # scores this close are equal
ASSUMED_HORIZON = 2000  # for DQN's exploration, where the task has none
MAX_LEARNERS = 1024


@compiled
def _draw(chances: Any, seeds: Any, episodes: Any, acts: Any, arms: Any) -> None:
    for lane in range(len(arms)):
        low, high = episode_key(seeds[lane], episodes[lane])
        left = np.float64(uniform(stream(low, high, AGENT, acts[lane])))
        for arm in range(chances.shape[1]):
            if chances[lane, arm] > 0 and left >= 0:
                arms[lane] = arm
                left -= chances[lane, arm]


class LibraryAgent(Agent):
    """Without `checkpoint` it is online: each copy starts from nothing at each episode, and learns as it plays.

    With one it is trained and frozen. If `deterministic`, it then takes the arm that its network scores highest, and
    otherwise draws from its policy. `network` is "shared" or "mlp". Other parameters are the library's. Both of these
    apply online.
    """

    thread_safe = False  # learning borrows the global generators, under a lock

    def __init__(
        self,
        env: Any,
        seed: Any = None,
        saved: dict[str, Any] | None = None,
        *,
        checkpoint: storage.PathLike | None = None,
        network: str | None = None,
        deterministic: bool | None = None,
        **settings: Any,
    ) -> None:
        importlib.import_module("ee_gym.sb3")  # which says how to install the library, if it is missing
        super().__init__(env, seed)
        self.episodes, self.acts = np.zeros(self.lanes, np.int64), np.zeros(self.lanes, np.int64)
        self.batched = checkpoint is not None
        self.default_pulls = None if self.batched else 40_000  # about a minute
        if checkpoint is None:
            if deterministic is not None:
                raise ValueError("deterministic is for a checkpoint: an online agent has to explore")
            saved = self._start_online(env, saved, network, settings)
        else:
            for name in self.options.keys() - {"saved", "checkpoint", "deterministic"}:
                raise ValueError(f"a checkpoint is frozen, so {name} has no effect on it")
            saved = self._thaw(env, saved, checkpoint)
        if deterministic is None:  # recipes do best in a mixture, and an MLP leaves some of its exploring to chance
            deterministic = (
                self.name == "dqn" or self.batched and (self.network, self.layout.kind) == ("shared", "stats")
            )
        self.deterministic = bool(checks.flags("deterministic", deterministic, ()))
        if self.name == "dqn" and not self.deterministic:
            raise ValueError("dqn learns values, not a policy to draw from: leave deterministic out")
        # `load` rebuilds an agent from its options, with neither the environment nor the checkpoint's file.
        self.options = {**self.options, "saved": saved | {"layout": self.layout}}

    def _start_online(self, env: Any, saved: Any, network: str | None, settings: dict[str, Any]) -> dict[str, Any]:
        from ee_agents.rl.library import check_settings

        checks.integer("the number of copies that learn online, each with a model,", self.lanes, 1, MAX_LEARNERS)
        self.layout = Layout(*saved["layout"]) if saved else Layout.of(env)
        self.network = self.layout.network(network)
        for name in settings:
            checks.choice(f"{self.name} parameter", name, parameters(type(self)))
        self.settings = check_settings(self.name, settings)
        self.learners = [self._new_learner(lane) for lane in range(self.lanes)]
        self.details = {"regime": "online", "training_steps": 0}
        return {}

    def _thaw(self, env: Any, saved: Any, path: Any) -> dict[str, Any]:
        from ee_agents.rl.checkpoint import Checkpoint

        if not isinstance(path, str | os.PathLike):
            raise ValueError(f"checkpoint must be a path, not {path!r}: for a file of that name, write ./{path}")
        if saved:
            checkpoint = Checkpoint(
                saved["settings"], {key: checks.zeros(size) for key, size in saved["shapes"].items()}
            )
            self.layout = Layout(*saved["layout"])
        else:
            checkpoint = Checkpoint.load(path)
            try:
                self.layout = checkpoint.fit(self.name, env)
            except ValueError as error:
                raise ValueError(f"the checkpoint {path} does not fit: {error}") from None
        self.network, self.actor, self.learners = checkpoint.settings["network"], checkpoint.actor(self.layout), []
        self.details = {"regime": "trained", "training_steps": checkpoint.settings["steps"]}
        before = checkpoint.layout.n_arms, checkpoint.settings.get("horizon")
        if before[1] and before != (self.n_arms, self.task.horizon):
            self.details["trained_on"] = f"{before[0]} arms, horizon {before[1]}"
        return {"settings": checkpoint.settings, "shapes": {key: one.shape for key, one in checkpoint.weights.items()}}

    def _new_learner(self, lane: int) -> Any:
        from ee_agents.rl.online import Learner

        return Learner(self.name, self.layout, self.network, self.settings, self._key(lane))

    def _key(self, lane: int) -> tuple[int, int]:
        return int(self.seeds[lane]), int(self.episodes[lane])

    def act(self, obs: Any = None, mask: Any = None) -> Any:
        arms = np.zeros(self.lanes, np.int64)
        _draw(self._chances(obs, mask), self.seeds, self.episodes, self.acts, arms)
        self.acts += 1
        return arms if self.task.copies else int(arms[0])

    def probabilities(self, obs: Any = None, mask: Any = None) -> NDArray[np.float64]:
        return self._chances(obs, mask).reshape(*self.task.shape, self.n_arms)

    def _chances(self, obs: Any, mask: Any) -> NDArray[np.float64]:
        from ee_agents.rl.library import scores_of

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
        if self.name == "dqn":
            for lane, learner in enumerate(self.learners):
                rate = learner.exploration(self.acts[lane] / (self.task.horizon or ASSUMED_HORIZON))
                chances[lane] += rate * (allowed[lane] / allowed[lane].sum() - chances[lane])
        return chances

    def _rows(self, obs: Any) -> NDArray[np.float32]:
        """`obs` with a row for each lane. A constant input is 1, as zeros would leave an MLP's layers idle."""
        if self.layout.kind == "none" and not self.batched:
            return np.ones((self.lanes, 1), np.float32)
        shape = (*self.task.shape, self.layout.size)
        if np.shape(obs) != shape:
            raise ValueError(f"{self.name} needs an observation of shape {shape}, not {np.shape(obs)}")
        rows = np.array(obs, np.float32).reshape(self.lanes, -1)
        if not np.abs(rows).max() <= checks.MAX_REWARD:
            checks.array("obs", rows, 2)
        return rows

    def update(self, obs: Any, action: Any, reward: Any, where: Any = None) -> None:
        actions = checks.indices("action", action, self.task.shape, self.n_arms)
        lanes = np.flatnonzero(self.check_where(where))
        if np.shape(reward) != self.task.shape:
            raise ValueError(f"reward must have shape {self.task.shape}, not {np.shape(reward)}")
        rewards = np.reshape(reward, -1)[lanes]
        if rewards.dtype.kind not in "biuf" or not (np.abs(rewards) <= checks.MAX_REWARD).all():
            for value in rewards.tolist():
                checks.number("reward", value)
        if not self.batched:
            rows = self._rows(obs)
            for lane, value in zip(lanes.tolist(), rewards, strict=True):
                self.learners[lane].learn(rows[lane], actions[lane], value, self._key(lane))

    def reset(self, where: Any = None, arms: Any = None) -> None:
        lanes = self.check_where(where)
        forgotten = None if arms is None else self.check_arms(arms)
        if forgotten is None:
            self.episodes[lanes & (self.acts > 0)] += 1  # a reset before the first act leaves the random stream alone
            self.acts[lanes] = 0
        for lane in np.flatnonzero(lanes).tolist() if self.learners else ():
            if forgotten is None:
                self.learners[lane] = self._new_learner(lane)
            elif forgotten[lane].any():
                self.learners[lane].forget(forgotten[lane])

    def state(self) -> dict[str, NDArray[Any]]:
        arrays = super().state()
        if self.batched:
            return arrays | {f"actor.{name}": values.numpy() for name, values in self.actor.state_dict().items()}
        for lane, learner in enumerate(self.learners):
            arrays |= {f"{lane}.{name}": values for name, values in learner.state().items()}
        return arrays


class PPO(LibraryAgent, name="ppo"):
    """Stable-Baselines3's PPO: online from nothing, or frozen with the checkpoint that `ee-gym train` wrote."""

    def __init__(
        self,
        env: Any,
        seed: Any = None,
        *,
        learning_rate: float = 1e-2,
        n_steps: int = 16,
        n_epochs: int = 4,
        ent_coef: float = 0.0,
        **rest: Any,
    ) -> None:
        rest |= {"learning_rate": learning_rate, "n_steps": n_steps, "n_epochs": n_epochs, "ent_coef": ent_coef}
        super().__init__(env, seed, **rest)


class A2C(LibraryAgent, name="a2c"):
    """Stable-Baselines3's A2C: online from nothing, or frozen with the checkpoint that `ee-gym train` wrote."""

    def __init__(
        self,
        env: Any,
        seed: Any = None,
        *,
        learning_rate: float = 3e-3,
        n_steps: int = 5,
        ent_coef: float = 0.0,
        **rest: Any,
    ) -> None:
        super().__init__(env, seed, learning_rate=learning_rate, n_steps=n_steps, ent_coef=ent_coef, **rest)


class DQN(LibraryAgent, name="dqn"):
    """Stable-Baselines3's DQN: online from nothing, or frozen with the checkpoint that `ee-gym train` wrote."""

    def __init__(
        self,
        env: Any,
        seed: Any = None,
        *,
        learning_rate: float = 3e-3,
        train_freq: int = 4,
        batch_size: int = 32,
        buffer_size: int = 10_000,
        learning_starts: int = 8,
        exploration_fraction: float = 0.1,
        exploration_final_eps: float = 0.02,
        **rest: Any,
    ) -> None:
        rest |= {"learning_rate": learning_rate, "train_freq": train_freq, "batch_size": batch_size}
        rest |= {"buffer_size": buffer_size, "learning_starts": learning_starts}
        rest |= {"exploration_fraction": exploration_fraction, "exploration_final_eps": exploration_final_eps}
        super().__init__(env, seed, **rest)
