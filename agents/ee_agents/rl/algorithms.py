"""Build SB3's models, and keep their use of global state from touching anyone else's."""

import contextlib
import inspect
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import stable_baselines3
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.vec_env import VecEnv

from ee_agents.parameters import Check
from ee_agents.rl.layout import Layout
from ee_agents.rl.networks import SharedPolicy, SharedQPolicy
from ee_gym import checks
from ee_gym.describing import Env

ALGORITHMS: dict[str, Callable[..., BaseAlgorithm]] = {
    "ppo": stable_baselines3.PPO,
    "a2c": stable_baselines3.A2C,
    "dqn": stable_baselines3.DQN,
}

_COUNTS = ("n_steps", "batch_size", "n_epochs", "buffer_size", "train_freq", "gradient_steps", "target_update_interval")
_SHARES = ("gamma", "gae_lambda", "tau", "exploration_initial_eps", "exploration_final_eps")
_CHECKS: dict[str, Check[float]] = {
    **dict.fromkeys(_COUNTS, lambda name, value: checks.integer(name, value, 1, 10**8)),
    **dict.fromkeys(_SHARES, checks.probability),
    **dict.fromkeys(("learning_rate", "clip_range", "max_grad_norm", "exploration_fraction"), checks.positive),
    **dict.fromkeys(("ent_coef", "vf_coef"), checks.non_negative),
    "learning_starts": lambda name, value: checks.integer(name, value, 0),
    "normalize_advantage": lambda name, value: bool(checks.flags(name, value, ())),
}
_LOCK = threading.RLock()


class LongTargets(RolloutBuffer):
    """SB3's rollout buffer, but the critic's targets look further ahead than the advantages do.

    A bandit's rewards are so noisy that advantages need a low `gae_lambda`. With the same one, the critic would take
    hundreds of rollouts to learn what exploring is worth at the end of an episode.
    """

    value_lambda = 0.9

    def compute_returns_and_advantage(self, last_values: torch.Tensor, dones: np.ndarray) -> None:
        own, self.gae_lambda = self.gae_lambda, max(self.gae_lambda, self.value_lambda)  # type: ignore[has-type]
        super().compute_returns_and_advantage(last_values, dones)
        targets, self.gae_lambda = self.returns, own  # type: ignore[has-type]
        super().compute_returns_and_advantage(last_values, dones)
        self.returns = targets


def check_settings(algorithm: str, settings: Mapping[str, object]) -> dict[str, float]:
    """Hyperparameters under SB3's names, each within its range."""
    known = [name for name in inspect.signature(ALGORITHMS[algorithm]).parameters if name in _CHECKS]
    return {
        key: _CHECKS[checks.choice(f"{algorithm} setting", key, known)](key, value) for key, value in settings.items()
    }


def build(
    algorithm: str, env: Env | VecEnv, layout: Layout, network: str, settings: Mapping[str, Any]
) -> BaseAlgorithm:
    """A model on the CPU that logs nothing. Call this, and train it, inside `isolated`."""
    if algorithm == "ppo" and min(settings["batch_size"], settings["n_steps"] * getattr(env, "num_envs", 1)) < 2:
        raise ValueError("ppo compares the steps of a batch, so it needs n_steps and batch_size of 2 or more")
    policy: str | type[BasePolicy] = "MlpPolicy"
    # One fused step of Adam takes a fraction of the time of its loop over the weights. A2C uses RMSprop.
    options: dict[str, object] = {"optimizer_kwargs": {"fused": True, "eps": 1e-5 if algorithm == "ppo" else 1e-8}}
    if network == "shared":
        policy = SharedQPolicy if algorithm == "dqn" else SharedPolicy
        options["layout"] = layout
    if algorithm != "dqn":
        settings = {**settings, "rollout_buffer_class": LongTargets}
    model = ALGORITHMS[algorithm](policy, env, device="cpu", policy_kwargs=options, **settings)
    model.set_logger(Logger(None, []))
    return model


def scores_of(actor: torch.nn.Module, rows: np.ndarray) -> np.ndarray:
    """An actor's scores for a batch of observations."""
    with one_thread(), torch.inference_mode():
        scores = actor(torch.from_numpy(rows)).numpy()
    if not np.isfinite(scores).all():
        raise ValueError("the network's scores are not finite: its training diverged, so lower learning_rate")
    return scores


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """Networks this small gain nothing from more, and on a busy machine each layer would wait milliseconds for them."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextlib.contextmanager
def isolated(*key: int) -> Iterator[None]:
    """Seed the global generators, which SB3 draws from, by `key`, and then put them back."""
    words = np.random.SeedSequence(key).generate_state(2)
    with _LOCK, one_thread():
        before = np.random.get_state(), torch.get_rng_state()  # noqa: NPY002
        try:
            np.random.seed(words[0])  # noqa: NPY002
            torch.default_generator.manual_seed(int(words[1]))
            yield
        finally:
            np.random.set_state(before[0])  # noqa: NPY002
            torch.set_rng_state(before[1])


@contextlib.contextmanager
def converging(network: torch.nn.Module, learning_rate: float) -> Iterator[None]:
    """Name the cause if training leaves outputs or weights that are no longer numbers."""
    diverged = ValueError(f"training diverged: lower learning_rate from {learning_rate:g}")
    try:
        yield
    except ValueError as error:
        if "Categorical" not in str(error):  # torch's complaint about NaN logits
            raise
        raise diverged from None
    if not torch.nn.utils.parameters_to_vector(network.parameters()).isfinite().all():
        raise diverged
