"""Training runs of a given length, with a count of the work done."""

import math
from collections.abc import Callable, Sequence

from ee_gym.retrieval.recipes import Recipe
from ee_gym.retrieval.trainer import Trainer
from ee_gym.retrieval.training import MAX_BLOCK
from ee_gym.threads import Threads

FEWEST_STEPS = 20
TICKS = 1000  # that `progress` is told of in all


class Runner:
    """Trains on `threads`, and tells `progress` how far the planned epochs have got."""

    def __init__(self, threads: Threads, progress: Callable[[int, int], None] | None) -> None:
        self.threads, self._progress = threads, progress
        self._planned, self._done, self._ticks = 0.0, 0.0, 0

    def plan(self, epochs: float) -> None:
        self._planned += epochs

    def run(
        self,
        trainer: Trainer,
        schedule: Sequence[Recipe],
        epochs: float,
        pace: tuple[float, float] = (1, 0),
        counted: bool = True,
    ) -> list[Recipe]:
        """Spread `schedule` over the epochs, while the learning rate goes from one pace to the other.

        Returns the recipe of each step.
        """
        positives = epochs * len(trainer.rows.positives)
        steps = max(FEWEST_STEPS, len(schedule), math.ceil(positives / MAX_BLOCK))
        recipes = [schedule[step * len(schedule) // steps] for step in range(steps)]
        for step, recipe in enumerate(recipes):
            now = pace[0] + (pace[1] - pace[0]) * step / steps
            trainer.step(recipe, math.ceil(positives / steps), now, self.threads)
            if counted:
                self.advance(epochs / steps)
        return recipes

    def advance(self, epochs: float) -> None:
        self._done += epochs
        ticks = round(TICKS * min(self._done / self._planned, 1))
        if self._progress and ticks > self._ticks:
            self._progress(ticks - self._ticks, TICKS)
        self._ticks = ticks

    def finish(self) -> None:
        """Count whatever was planned and not needed."""
        self.advance(self._planned)
