"""The settings of a training run, and their defaults, which follow the size of the log."""

import math
from dataclasses import dataclass

import numpy as np

from ee_gym import checks
from ee_gym.retrieval.recipes import Recipe
from ee_gym.retrieval.samples import TrainingRows
from ee_gym.retrieval.towers import MAX_DIM

MAX_K = 1000
MAX_BLOCK = 32_768  # positives in one step, whatever the log's size
MAX_CONTEXT = 64
CONTEXT, SPARSE = 4, 12  # so many context items by default, where users average fewer than so many clicks


@dataclass(frozen=True)
class Training:
    """How a run trains, and how long a ranking it is judged on."""

    dim: int = 64
    epochs: float | None = None
    learning_rate: float | None = None
    weight_decay: float | None = None
    k: int = 20
    context: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "dim", checks.integer("dim", self.dim, 1, MAX_DIM))
        object.__setattr__(self, "k", checks.integer("k", self.k, 1, MAX_K))
        if self.context is not None:
            object.__setattr__(self, "context", checks.integer("context", self.context, 0, MAX_CONTEXT))
        if self.epochs is not None:
            checks.positive("epochs", self.epochs, 10_000)
        if self.learning_rate is not None:
            checks.positive("learning_rate", self.learning_rate, 2)
        if self.weight_decay is not None:
            checks.number("weight_decay", self.weight_decay, 0, 10)

    def passes(self, clicks: int) -> float:
        """The epochs: by default 30, falling to 10 between 250,000 and 2,250,000 clicks."""
        return self.epochs or min(max(15_000 / clicks**0.5, 10), 30)

    def steps(self, clicks: int) -> int:
        """The fewest steps that hold all the epochs."""
        return math.ceil(self.passes(clicks) * clicks / MAX_BLOCK)

    def block(self, clicks: int, horizon: int) -> int:
        """The positives in each of `horizon` steps."""
        return min(math.ceil(self.passes(clicks) * clicks / horizon), MAX_BLOCK)

    def rate(self, rows: TrainingRows) -> float:
        """The first learning rate. Users with few clicks need long steps, whose noise also curbs overfitting."""
        return self.learning_rate or float(np.clip(0.5 / rows.clicks_per_user**0.5, 0.1, 0.25))

    def context_items(self, rows: TrainingRows) -> int:
        """How many of a user's other clicks join their vector. With few clicks, that alone would only memorise them."""
        if self.context is not None:
            return self.context
        return CONTEXT if rows.clicks_per_user < SPARSE else 0


def temperature(recipe: Recipe, rows: TrainingRows) -> float:
    """The recipe's own, if it has one. More items need finer distinctions, and more clicks support them."""
    usual = 0.25 * (len(rows.positives) / 40_000) ** -0.1 * (rows.n_items / 1500) ** -0.2
    return recipe.temperature or round(float(np.clip(usual, 0.07, 0.3)), 3)
