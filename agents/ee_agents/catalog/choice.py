"""What a `Catalog` answers a request with."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from ee_agents.catalog.items import Id
from ee_gym.logs.header import usual_role

COLUMNS = ("item", "position", "propensity", "reward")
COUNTING = ("shown", "weight")  # a log's reader finds these columns by their names, and counts each row by them


@dataclass(slots=True)
class Choice:
    """An item for each slot, first slot first, and the chance that it had of landing in that slot."""

    items: list[Id]
    propensities: list[float]
    context: Mapping[str, object] | list[float] | None = None

    def rows(self, rewards: ArrayLike) -> list[dict[str, object]]:
        """The log of this choice, given a reward for each slot. A list of numbers is logged as x0, x1 and so on."""
        paid, context = np.asarray(rewards, np.float64).ravel().tolist(), self.context or {}
        if len(paid) != len(self.items):
            raise ValueError(f"this choice needs a reward for each of its {len(self.items)} items, not {len(paid)}")
        if isinstance(context, list):
            context = {f"x{place}": value for place, value in enumerate(context)}
        for name in filter(_is_reserved, context):
            raise ValueError(f"the context has a feature {name!r}, which means something else in a log: rename it")
        slots = zip(self.items, range(len(paid)), self.propensities, paid, strict=True)
        return [{**dict(zip(COLUMNS, slot, strict=True)), **context} for slot in slots]


@lru_cache(maxsize=2**12)
def _is_reserved(name: object) -> bool:
    return name in COLUMNS or usual_role(str(name)) in COUNTING
