"""A catalog's file."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ee_agents.catalog.items import Id
from ee_agents.file_format import SavedAgent
from ee_gym import storage

FORMAT_VERSION = 1


@dataclass
class SavedCatalog:
    agent: SavedAgent
    ids: list[Id | None]  # by arm
    free: list[int]  # the arms that have no item, the next to be used last
    removed: list[str]
    contexts: Any  # as `Contexts.to_json` gives them, or None until the first
    attention: dict[str, np.ndarray]

    def write(self, path: storage.PathLike) -> None:
        settings = {"ids": self.ids, "free": self.free, "removed": self.removed, "contexts": self.contexts}
        agent = {"agent": self.agent.settings(), "agent_version": self.agent.version}
        arrays = _prefixed("agent/", self.agent.arrays) | _prefixed("attention/", self.attention)
        storage.save(path, "catalog", FORMAT_VERSION, settings | agent, arrays)

    @classmethod
    def read(cls, path: storage.PathLike) -> Self:
        settings, arrays, _ = storage.load(path, "catalog", FORMAT_VERSION)
        agent = SavedAgent.of(settings["agent"], _under("agent/", arrays), settings["agent_version"])
        own = (settings[name] for name in ("ids", "free", "removed", "contexts"))
        return cls(agent, *own, _under("attention/", arrays))  # type: ignore[call-arg]


def _prefixed(prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {prefix + name: values for name, values in arrays.items()}


def _under(prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name.removeprefix(prefix): values for name, values in arrays.items() if name.startswith(prefix)}
