"""A researcher's job: train a loop on the vector env, write a policy two ways, and draw it beside Thompson."""

import gymnasium as gym
import numpy as np

from ee_agents import Averaging
from ee_bench import compare
from ee_gym.checks import Seed
from ee_gym.describing import TaskLike, task_of
from ee_gym.kernels.maths import Int, Real
from ee_gym.kernels.random import Noise, normal


def tune_bonus(generations: int = 8, copies: int = 512) -> float:
    """Your own training loop. Here, the cross-entropy method on the weight of an exploration bonus."""
    envs = gym.make_vec("ee_gym:Bandit-v0", num_envs=copies, n_arms=10, horizon=200, autoreset_mode="SameStep")
    rng, centre, spread = np.random.default_rng(0), 2.0, 1.0
    obs, _ = envs.reset(seed=10**6)
    for _ in range(generations):
        weights, returns = rng.normal(centre, spread, (copies, 1)), np.zeros(copies)
        for _ in range(200):
            means, widths = obs[:, :10], obs[:, 10:20]
            obs, rewards, _, _, _ = envs.step((means + weights * widths).argmax(1))
            returns += rewards
        elite = weights[returns > np.median(returns)]
        centre, spread = elite.mean(), elite.std()
    return centre


class PlainJitter:
    """The idea in plain Python: play the highest mean plus noise that shrinks with the pulls."""

    def __init__(self, env: TaskLike, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.pulls, self.total = np.zeros((2, task_of(env).n_arms))

    def act(self, obs: np.ndarray) -> int:
        pulls = np.maximum(self.pulls, 1)
        scores = self.total / pulls + 0.3 * self.rng.normal(size=len(pulls)) / np.sqrt(pulls)
        return int(np.where(self.pulls == 0, np.inf, scores).argmax())

    def update(self, obs: np.ndarray, action: int, reward: float) -> None:
        self.pulls[action] += 1
        self.total[action] += reward


class Jitter(Averaging, name="jitter"):
    """The same idea as a kernel, which `compare` fuses with the environment."""

    def __init__(self, env: TaskLike, seed: Seed = None, *, scale: float = 0.3) -> None:
        super().__init__(env, seed)
        self.scale = np.float32(scale)

    def score(self, arm: Int, lane: Int, t: Int, noise: Noise) -> Real:
        return self.mean[arm, lane] + self.scale * self.width[arm, lane] * normal(noise)


if __name__ == "__main__":
    print(f"learned bonus weight: {tune_bonus():.2f}")
    print(compare("Bandit-v0", {"plain": PlainJitter, "kernel": Jitter}, runs=100, horizon=500))
    result = compare("Bandit-v0", ["jitter", "jitter:scale=0.6", "thompson"], runs=2000)
    print(result)
    result.plot("regret.pdf")
