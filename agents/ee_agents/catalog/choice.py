"""What a `Catalog` answers a request with."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ee_agents.catalog.items import Id

COLUMNS = ("item", "position", "propensity", "reward")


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
        for name in context.keys() & COLUMNS:
            raise ValueError(f"the context has a feature {name!r}, and so does every log: give it another name")
        slots = zip(self.items, range(len(paid)), self.propensities, paid, strict=True)
        return [{**dict(zip(COLUMNS, slot, strict=True)), **context} for slot in slots]
