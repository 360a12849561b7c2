"""A trained policy as a file: its weights and plain settings, in our format or read out of SB3's."""

import io
import json
import pickle
import re
import warnings
import zipfile
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from ee_agents.rl.layout import Layout
from ee_agents.rl.networks import ArmScores
from ee_gym import checks, storage
from ee_gym.task import Task

FORMAT_VERSION = 1
ACTIVATIONS = {kind.__name__: kind for kind in (nn.Tanh, nn.ReLU, nn.ELU, nn.GELU, nn.LeakyReLU, nn.SiLU, nn.Sigmoid)}
_DAMAGE = (KeyError, IndexError, TypeError, AttributeError, RuntimeError, EOFError, zlib.error, zipfile.BadZipFile)
_MAX_BYTES = 2**30


@dataclass
class Checkpoint:
    """The part of a policy that scores the arms, and what it was trained on.

    `settings` holds "algorithm", "network", "activation", "layout" and "steps". Where they are known it also holds
    "horizon", "rewards" and "actions", and how it was trained.
    """

    settings: dict[str, Any]
    weights: dict[str, np.ndarray]

    @classmethod
    def load(cls, path: storage.PathLike) -> "Checkpoint":
        """Read a file that `save` wrote, or SB3's `model.save`. Nothing in either is run."""
        try:
            checkpoint = cls(*(_read_sb3(path) or storage.load(path, "checkpoint", FORMAT_VERSION)[:2]))
            checks.choice("algorithm", checkpoint.settings["algorithm"], ("ppo", "a2c", "dqn"))
            checks.integer("steps", checkpoint.settings["steps"], 0)
            if not all(np.isfinite(values).all() for values in checkpoint.weights.values()):
                raise ValueError(f"{path} has weights that are not finite: its training diverged")
            layout = checkpoint.layout
            if checkpoint.actor()(torch.from_numpy(checks.zeros((1, layout.size)))).shape != (1, layout.n_arms):
                raise ValueError(f"{path} does not give one score for each of its {layout.n_arms} arms")
        except (*_DAMAGE, pickle.UnpicklingError, json.JSONDecodeError) as error:
            cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0][:100]}"
            raise ValueError(f"{path} is damaged, or holds a network that ee-gym cannot rebuild ({cause})") from None
        return checkpoint

    def save(self, path: storage.PathLike) -> None:
        storage.save(path, "checkpoint", FORMAT_VERSION, self.settings, self.weights)

    @property
    def layout(self) -> Layout:
        return Layout(*self.settings["layout"])

    def actor(self, layout: Layout | None = None) -> nn.Module:
        """The network, in float64 so that rounding, which varies with the size of a batch, settles no choice."""
        with torch.device("meta"):  # no random numbers are drawn, and no memory is taken until the shapes fit
            if self.settings["network"] == "shared":
                network: nn.Module = ArmScores(layout or self.layout, len(self.weights["encoder.layer.bias"]))
            else:
                activation = ACTIVATIONS[checks.choice("activation", self.settings["activation"], ACTIVATIONS)]
                shapes = [self.weights[f"{place}.weight"].shape for place in range(0, len(self.weights), 2)]
                layers = [layer for out, into in shapes for layer in (nn.Linear(into, out), activation())]
                network = nn.Sequential(*layers[:-1])
        weights = {name: torch.tensor(values, dtype=torch.float64) for name, values in self.weights.items()}
        network.load_state_dict(weights, assign=True)
        return network.requires_grad_(False)

    def fit(self, algorithm: str, task: Task) -> Layout:
        """The layout that this policy will see in `task`. Raises the reason if it cannot play there."""
        own, settings = self.layout, self.settings
        if algorithm != settings["algorithm"]:
            raise ValueError(f"it was trained by {settings['algorithm']}, not {algorithm}")
        layout = Layout.of(task)
        if task.observation is None:  # only the number of arms is known, so the caller vouches for the observations
            layout = Layout.stats(task.n_arms) if own.kind == "stats" else own._replace(n_arms=task.n_arms)
        if own.kind not in ("other", layout.kind):
            raise ValueError(f"it was trained on the observation {own.kind!r}, and this one is {layout.kind!r}")
        before, now = settings.get("actions"), list(task.action_names)
        if before and now and before != now:
            raise ValueError(f"it chooses among {', '.join(before)}, and the actions here are {', '.join(now)}")
        if (settings["network"], own.kind) != ("shared", "stats") and own[1:3] != layout[1:3]:
            raise ValueError(
                f"its network is for {own.n_arms} arms and observations of {own.size} values, "
                f"and here there are {layout.n_arms} and {layout.size}"
            )
        if {settings.get("rewards"), task.reward_kind} == {"bernoulli", "gaussian"}:
            raise ValueError(f"it was trained on {settings['rewards']} rewards, and these are {task.reward_kind}")
        return layout


def _read_sb3(path: storage.PathLike) -> tuple[dict[str, Any], dict[str, np.ndarray]] | None:
    """What `Checkpoint` needs from a file of `model.save`, or None if this is not one.

    Beside each pickle in its member "data", SB3 writes the object's attributes as text. Only that is read.
    """
    if not zipfile.is_zipfile(path):
        return None
    with zipfile.ZipFile(path) as archive:
        if not {"data", "policy.pth"} <= set(archive.namelist()):
            return None
        if max(archive.getinfo(name).file_size for name in ("data", "policy.pth")) > _MAX_BYTES:
            raise ValueError(f"{path} unpacks to more than {_MAX_BYTES:,} bytes")
        data = json.loads(archive.read("data"))
        tensors = torch.load(io.BytesIO(archive.read("policy.pth")), map_location="cpu", weights_only=True)
    algorithm = "dqn" if "exploration_fraction" in data else "ppo" if "clip_range" in data else "a2c"
    options, arms = data["policy_kwargs"], int(data["action_space"]["n"])
    if "features_extractor_class" in options:
        raise ValueError(f"{path} has a features extractor of its own, which cannot be rebuilt without its pickle")
    body = "q_net.q_net." if algorithm == "dqn" else "mlp_extractor."
    weights = _under(tensors, body + "actor.")
    if weights:
        network, layout = "shared", options.get("layout") or Layout.stats(arms)
    else:
        network, layout = "mlp", Layout("other", arms, *data["observation_space"]["_shape"])
        weights = _under(tensors, body if algorithm == "dqn" else body + "policy_net.")
        weights |= {f"{len(weights)}.{name}": values for name, values in _under(tensors, "action_net.").items()}
    activation = re.findall(r"\w+", options.get("activation_fn", default_activation(algorithm)))[-1]
    settings = {"algorithm": algorithm, "network": network, "activation": activation, "layout": layout}
    if algorithm != "dqn" and data.get("_last_original_obs") is not None:  # DQN always keeps one, so leaves no sign
        warnings.warn(f"{path} was trained behind VecNormalize, and is right only if norm_obs was False", stacklevel=2)
    return settings | {"steps": data["num_timesteps"]}, weights


def default_activation(algorithm: str) -> str:
    """That of SB3's `MlpPolicy`."""
    return "ReLU" if algorithm == "dqn" else "Tanh"


def _under(tensors: dict[str, torch.Tensor], prefix: str) -> dict[str, np.ndarray]:
    return {name.removeprefix(prefix): values.numpy() for name, values in tensors.items() if name.startswith(prefix)}
