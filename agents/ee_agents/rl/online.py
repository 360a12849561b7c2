"""One of SB3's models, learning from a single run through `act` and `update` in place of its own loop."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch
from numpy.typing import NDArray

from ee_agents.rl import algorithms
from ee_agents.rl.layout import Layout
from ee_agents.rl.networks import actor_of
from ee_gym.arrays import Mask
from ee_gym.describing import Env


class Learner:
    """Each pull is a whole episode to the model, whose own `train` does the learning.

    Within one run nothing later could be learnt from in time to matter, and this lets rewards come in any order.
    """

    def __init__(
        self, algorithm: str, layout: Layout, network: str, settings: dict[str, float], key: tuple[int, int]
    ) -> None:
        self.replays, self.network, self.rate = algorithm == "dqn", network, settings["learning_rate"]
        spaces: Env = gym.Env()
        spaces.observation_space = gym.spaces.Box(-np.inf, np.inf, (max(layout.size, 1),), np.float32)
        spaces.action_space = gym.spaces.Discrete(layout.n_arms)
        if algorithm == "ppo":
            settings = {**settings, "batch_size": settings["n_steps"]}
        with algorithms.isolated(*key):
            self.model: Any = algorithms.build(algorithm, spaces, layout, network, {**settings, "gamma": 0.0})
        self.actor = actor_of(self.model.policy)
        if not self.replays:
            obs = np.zeros((int(settings["n_steps"]), *spaces.observation_space.shape), np.float32)
            self._rollout = obs, np.zeros(len(obs), np.int64), np.zeros(len(obs), np.float32)
        self.counts = np.zeros(2, np.int64)  # pulls stored, and pulls seen
        self._prime_optimizer()

    @property
    def memory(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The stored pulls' observations, actions and rewards. DQN's are views of its replay buffer."""
        if not self.replays:
            return self._rollout
        buffer = self.model.replay_buffer
        return buffer.observations[:, 0], buffer.actions[:, 0, 0], buffer.rewards[:, 0]

    def _prime_optimizer(self) -> None:
        """torch makes an optimizer's state at its first step, and `state` needs it now. This step moves no weight."""
        optimizer = self.model.policy.optimizer
        for weights in optimizer.param_groups[0]["params"]:
            weights.grad = torch.zeros_like(weights)
        optimizer.step()
        for moments in optimizer.state.values():
            moments["step"].zero_()

    def state(self) -> dict[str, np.ndarray]:
        """Views of everything that changes, so that filling them restores it."""
        tensors = dict(self.model.policy.state_dict())
        for index, moments in enumerate(self.model.policy.optimizer.state.values()):
            tensors |= {f"optimizer.{index}.{name}": values for name, values in moments.items()}
        memory = dict(zip(("obs", "actions", "rewards", "counts"), (*self.memory, self.counts), strict=True))
        return {name: values.numpy() for name, values in tensors.items()} | memory

    def exploration(self, elapsed: float) -> float:
        """DQN's chance of a random arm, once this share of the run has passed."""
        if self.counts[1] < self.model.learning_starts:
            return 1.0
        return self.model.exploration_schedule(1 - elapsed)

    def learn(self, obs: NDArray[np.float32], action: int, reward: float, key: tuple[int, int]) -> None:
        capacity = len(self.memory[0])
        for memory, value in zip(self.memory, (obs, action, reward), strict=True):
            memory[self.counts[0] % capacity] = value
        self.counts += 1
        stored, seen = self.counts.tolist()
        model = self.model
        if self.replays and seen >= model.learning_starts and seen % model.train_freq.frequency == 0:
            model.replay_buffer.pos, model.replay_buffer.full = stored % capacity, stored >= capacity
            self._train(*key, seen, gradient_steps=model.gradient_steps, batch_size=model.batch_size)
        elif not self.replays and stored == capacity:
            self._fill_rollout()
            self._train(*key, seen)
            self.counts[0] = 0

    def _train(self, *key: int, **options: int) -> None:
        with algorithms.isolated(*key), algorithms.converging(self.model.policy, self.rate):
            self.model.train(**options)

    def _fill_rollout(self) -> None:
        """What SB3's `collect_rollouts` would have stored: the policy has not changed since the last one."""
        buffer, (obs, actions, rewards) = self.model.rollout_buffer, self.memory
        with algorithms.one_thread(), torch.no_grad():
            values, log_probs, _ = self.model.policy.evaluate_actions(*map(torch.from_numpy, (obs, actions)))
        buffer.reset()
        buffer.observations[:, 0], buffer.actions[:, 0, 0], buffer.log_probs[:, 0] = obs, actions, log_probs
        buffer.values[:], buffer.returns = values.numpy(), rewards[:, None].copy()
        buffer.advantages, buffer.full = buffer.returns - buffer.values, True

    def forget(self, arms: Mask) -> None:
        """Drop the stored pulls of these arms. An MLP, which has weights for each arm, also takes them for average."""
        kept = np.flatnonzero(~arms[self.memory[1][: self.counts[0]]])
        for memory in self.memory:
            memory[: len(kept)] = memory[kept]
        self.counts[0] = len(kept)
        if self.network == "mlp":
            for weights in self.actor[-1].state_dict().values():  # type: ignore[index]
                weights[torch.from_numpy(arms)] = weights.mean(0)
