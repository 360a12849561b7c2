"""One of the library's models, learning from a single run through `act` and `update` in place of its own loop."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch
from numpy.typing import NDArray

from ee_agents.rl import library
from ee_agents.rl.layout import Layout
from ee_agents.rl.networks import actor_of


class Learner:
    """Each pull is a whole episode to the model, whose own `train` does the learning.

    Within one run nothing later could be learnt from in time to matter, and this lets rewards come in any order.
    """

    def __init__(
        self, algorithm: str, layout: Layout, network: str, settings: dict[str, Any], key: tuple[int, int]
    ) -> None:
        self.replays, self.network, self.rate = algorithm == "dqn", network, settings["learning_rate"]
        spaces: Any = gym.Env()
        spaces.observation_space = gym.spaces.Box(-np.inf, np.inf, (max(layout.size, 1),), np.float32)
        spaces.action_space = gym.spaces.Discrete(layout.n_arms)
        if algorithm == "ppo":
            settings = {**settings, "batch_size": settings["n_steps"]}
        with library.isolated(*key):
            self.model = library.build(algorithm, spaces, layout, network, {**settings, "gamma": 0.0})
        self.actor = actor_of(self.model.policy)
        if self.replays:
            buffer = self.model.replay_buffer
            self.obs, self.actions, self.rewards = (
                buffer.observations[:, 0],
                buffer.actions[:, 0, 0],
                buffer.rewards[:, 0],
            )
        else:
            self.obs = np.zeros((self.model.n_steps, *spaces.observation_space.shape), np.float32)
            self.actions, self.rewards = np.zeros(len(self.obs), np.int64), np.zeros(len(self.obs), np.float32)
        self.counts = np.zeros(2, np.int64)  # pulls stored, and pulls seen
        self._prime_optimizer()

    def _prime_optimizer(self) -> None:
        """torch makes an optimizer's state at its first step, and `state` needs it now. This step moves no weight."""
        optimizer = self.model.policy.optimizer
        for weights in optimizer.param_groups[0]["params"]:
            weights.grad = torch.zeros_like(weights)
        optimizer.step()
        for moments in optimizer.state.values():
            moments["step"].zero_()

    def state(self) -> dict[str, NDArray[Any]]:
        """Views of everything that changes, so that filling them restores it."""
        tensors = dict(self.model.policy.state_dict())
        for index, moments in enumerate(self.model.policy.optimizer.state.values()):
            tensors |= {f"optimizer.{index}.{name}": values for name, values in moments.items()}
        memory = {"obs": self.obs, "actions": self.actions, "rewards": self.rewards, "counts": self.counts}
        return {name: values.numpy() for name, values in tensors.items()} | memory

    def exploration(self, elapsed: float) -> float:
        """DQN's chance of a random arm, once this share of the run has passed."""
        if self.counts[1] < self.model.learning_starts:
            return 1.0
        return self.model.exploration_schedule(1 - elapsed)

    def learn(self, obs: NDArray[np.float32], action: int, reward: float, key: tuple[int, int]) -> None:
        place = self.counts[0] % len(self.obs)
        self.obs[place], self.actions[place], self.rewards[place] = obs, action, reward
        self.counts += 1
        stored, seen = self.counts.tolist()
        model = self.model
        if self.replays and seen >= model.learning_starts and seen % model.train_freq.frequency == 0:
            model.replay_buffer.pos, model.replay_buffer.full = stored % len(self.obs), stored >= len(self.obs)
            self._train(*key, seen, gradient_steps=model.gradient_steps, batch_size=model.batch_size)
        elif not self.replays and stored == len(self.obs):
            self._fill_rollout()
            self._train(*key, seen)
            self.counts[0] = 0

    def _train(self, *key: int, **options: int) -> None:
        with library.isolated(*key), library.converging(self.model.policy, self.rate):
            self.model.train(**options)

    def _fill_rollout(self) -> None:
        """What the library's `collect_rollouts` would have stored: the policy has not changed since the last one."""
        buffer = self.model.rollout_buffer
        with library.one_thread(), torch.no_grad():
            values, log_probs, _ = self.model.policy.evaluate_actions(*map(torch.from_numpy, (self.obs, self.actions)))
        buffer.reset()
        buffer.observations[:, 0], buffer.actions[:, 0, 0], buffer.log_probs[:, 0] = self.obs, self.actions, log_probs
        buffer.values[:], buffer.returns = values.numpy(), self.rewards[:, None].copy()
        buffer.advantages, buffer.full = buffer.returns - buffer.values, True

    def forget(self, arms: NDArray[np.bool_]) -> None:
        """Drop the stored pulls of these arms. An MLP, which has weights for each arm, also takes them for average."""
        kept = np.flatnonzero(~arms[self.actions[: self.counts[0]]])
        for memory in (self.obs, self.actions, self.rewards):
            memory[: len(kept)] = memory[kept]
        self.counts[0] = len(kept)
        if self.network == "mlp":
            for weights in self.actor[-1].state_dict().values():  # type: ignore[index]
                weights[torch.from_numpy(arms)] = weights.mean(0)
