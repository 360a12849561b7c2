"""An agent's file."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from ee_gym import storage
from ee_gym.task import Task

FORMAT_VERSION = 3


@dataclass
class SavedAgent:
    name: str
    task: Task
    parameters: dict[str, Any]  # the keywords that build it, as JSON gives them back
    numbers: dict[str, float | None]  # the public numbers of a user's class, by attribute
    arrays: dict[str, np.ndarray]
    version: int = FORMAT_VERSION

    def settings(self) -> dict[str, object]:
        return {"agent": self.name, "task": asdict(self.task), "options": self.parameters, "changes": self.numbers}

    def write(self, path: storage.PathLike) -> None:
        storage.save(path, "agent", self.version, self.settings(), self.arrays)

    @classmethod
    def read(cls, path: storage.PathLike) -> Self:
        """As it stands in the file, which may be of an earlier version."""
        return cls.of(*storage.load(path, "agent", FORMAT_VERSION))

    @classmethod
    def of(cls, settings: dict[str, Any], arrays: dict[str, np.ndarray], version: int) -> Self:
        if version > FORMAT_VERSION:
            raise ValueError(f"the agent has format version {version}, and this ee-gym reads up to {FORMAT_VERSION}")
        return cls(
            settings["agent"], Task(**settings["task"]), settings["options"], settings["changes"], arrays, version
        )
