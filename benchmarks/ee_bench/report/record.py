"""The numbers that a comparison leaves behind."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self, TypedDict

import numpy as np

from ee_bench.report import intervals
from ee_gym import checks
from ee_gym.arrays import Floats, Ints

MEASURES = ("regret", "best", "reward")  # the running totals of a run: regret, pulls of the best arm, and reward


class Settings(TypedDict):
    """What was played, and what the environment's numbers mean."""

    env: str
    options: dict[str, object]
    horizon: int
    runs: int
    seed: int
    update_every: int
    device: str
    has_regret: bool
    has_best_arm: bool  # whether a regret of zero means that the best arm was pulled
    shares_rows: bool  # whether all runs replayed the same rows of a log, as they did up to format 2
    actions: list[str]  # their names, where they have any
    notes: list[str]
    agents: dict[str, dict[str, object]]  # each one's extra columns
    versions: dict[str, str]


@dataclass
class Tally:
    """One agent's results over some runs."""

    final: Floats  # each run's regret or, where that is unknown, its reward
    sums: Floats  # (points, measures, 2): over the runs, the sum of each total and of its square
    choices: Floats  # (points, named actions): how often each was chosen since the last point
    metrics: dict[str, list[float]] = field(default_factory=dict)  # each run's, if the environment reports any

    @classmethod
    def empty(cls, runs: int, points: int, named_actions: int) -> Self:
        return cls(np.zeros(runs), np.zeros((points, len(MEASURES), 2)), np.zeros((points, named_actions)))

    def add(self, start: int, block: "Tally") -> None:
        """Take in the next block, whose first run is number `start`."""
        self.final[start : start + len(block.final)] = block.final
        self.sums += block.sums
        self.choices += block.choices
        for name, values in block.metrics.items():
            self.metrics.setdefault(name, []).extend(values)


class Curve(NamedTuple):
    """The mean over runs of a running total at each of `Record.steps`, and the ends of its 95% interval."""

    mean: Floats
    low: Floats
    high: Floats


@dataclass(repr=False, eq=False)
class Record:
    """Every dict of results is keyed by the agents' names as they were given."""

    settings: Settings
    seeds: Ints  # run i used seeds[i] for both the environment and the agent
    steps: Ints  # where the curves are sampled
    tallies: dict[str, Tally]

    @property
    def regret(self) -> dict[str, Floats]:
        """Each run's final cumulative regret."""
        if not self.settings["has_regret"]:
            raise AttributeError(f"true regret is unknown on {self.settings['env']}: see click_rate and summary()")
        return {label: tally.final for label, tally in self.tallies.items()}

    @property
    def click_rate(self) -> dict[str, Floats]:
        """Each run's click rate, on a replayed log."""
        if self.settings["has_regret"]:
            raise AttributeError("click_rate is for a replayed log: see regret, or curve(label, 'reward')")
        return {label: tally.final / self.steps[-1] for label, tally in self.tallies.items()}

    @property
    def metrics(self) -> dict[str, dict[str, Floats]]:
        """Each run's final metrics by name, where the environment reports any."""
        return {label: {k: np.array(v) for k, v in tally.metrics.items()} for label, tally in self.tallies.items()}

    def curve(self, label: str, measure: str = "regret") -> Curve:
        """One agent's running total of "regret", of pulls of the "best" arm, or of "reward".

        On a replayed log more runs add no evidence, so the interval is not the mean's: it holds 95% of the runs.
        """
        measures = MEASURES if self.settings["has_regret"] else MEASURES[2:]
        sums = self.tallies[checks.choice("agent", label, self.tallies)].sums
        runs = len(self.seeds)
        mean, squares = sums[:, MEASURES.index(checks.choice("measure", measure, measures))].T / runs
        if self.settings["shares_rows"]:
            return Curve(mean, *(end * self.steps for end in intervals.wilson(mean / self.steps, self.steps)))
        variance = np.maximum(squares - mean**2, 0) * runs / max(runs - 1, 1)
        if self.settings["has_regret"]:
            half = intervals.half_width(variance, runs)
            return Curve(mean, mean - half, mean + half)
        ends = intervals.ends_for_another_rate(mean / self.steps, variance / np.square(self.steps, dtype=float), runs)
        return Curve(mean, *(end * self.steps for end in ends))

    @property
    def title(self) -> str:
        late = f", feedback every {every:,}" if (every := self.settings["update_every"]) > 1 else ""
        return f"{self.settings['env']}: {len(self.seeds):,} runs of {self.settings['horizon']:,} steps{late}"
