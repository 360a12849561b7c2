"""What a comparison found, and its saved form."""

import contextlib
import functools
import os
import platform
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ee_bench import intervals
from ee_bench.entrants import Entrant
from ee_bench.runners.runner import MEASURES, Tally
from ee_bench.venue import Venue
from ee_gym import checks, storage

FORMAT_VERSION = 1
FILES = ("result.npz", "summary.csv", "curves.png")
Array = NDArray[np.float64]


class Curve(NamedTuple):
    """The mean over runs of a running total at each of `Result.steps`, and the ends of its 95% interval."""

    mean: Array
    low: Array
    high: Array


@dataclass(repr=False, eq=False)
class Result:
    """Every dict of results is keyed by the agents' names as they were given."""

    settings: dict[str, Any]  # the environment and its options, runs, seed, notes and library versions
    seeds: NDArray[np.int64]  # run i used seeds[i] for both the environment and the agent
    steps: NDArray[np.int64]  # where the curves are sampled
    tallies: dict[str, Tally]

    @classmethod
    def gather(
        cls, venue: Venue, entrants: list[Entrant], tallies: list[Tally], seeds: Any, settings: dict[str, Any]
    ) -> "Result":
        settings = {"env": venue.name, "horizon": venue.horizon, **settings, "options": _plain(settings["options"])}
        settings |= {"has_regret": venue.has_regret, "actions": list(venue.action_names), "notes": list(venue.notes)}
        settings |= {"agents": {entrant.label: entrant.details for entrant in entrants}, "versions": dict(_versions())}
        return cls(settings, seeds, venue.steps, dict(zip(settings["agents"], tallies, strict=True)))

    @property
    def regret(self) -> dict[str, Array]:
        """Each run's final cumulative regret."""
        if not self.settings["has_regret"]:
            raise AttributeError(f"true regret is unknown on {self.settings['env']}: see click_rate and summary()")
        return {label: tally.final for label, tally in self.tallies.items()}

    @property
    def click_rate(self) -> dict[str, Array]:
        """Each run's click rate, on a replayed log."""
        if self.settings["has_regret"]:
            raise AttributeError("click_rate is for a replayed log: see regret, or curve(label, 'reward')")
        return {label: tally.final / self.steps[-1] for label, tally in self.tallies.items()}

    @property
    def metrics(self) -> dict[str, dict[str, Array]]:
        """Each run's final metrics by name, where the environment reports any."""
        return {label: {k: np.array(v) for k, v in tally.metrics.items()} for label, tally in self.tallies.items()}

    def curve(self, label: str, measure: str = "regret") -> Curve:
        """One agent's running total of "regret", of pulls of the "best" arm, or of "reward".

        On a replayed log all runs share the rows, so more runs add no evidence: the interval is that of one run's rows.
        """
        measures = MEASURES if self.settings["has_regret"] else MEASURES[2:]
        sums = self.tallies[checks.choice("agent", label, self.tallies)].sums
        runs = len(self.seeds)
        mean, squares = sums[:, MEASURES.index(checks.choice("measure", measure, measures))].T / runs
        if not self.settings["has_regret"]:
            return Curve(mean, *(end * self.steps for end in intervals.wilson(mean / self.steps, self.steps)))
        half = intervals.half_width(np.maximum(squares - mean**2, 0) * runs / max(runs - 1, 1), runs)
        return Curve(mean, mean - half, mean + half)

    def summary(self) -> list[dict[str, Any]]:
        """One row for each agent, best first. Columns that end in "_ci" hold the half-width of a 95% interval."""
        from ee_bench.summary import summarise

        return summarise(self)

    def plot(self, path: storage.PathLike | None = None) -> Any:
        """The curves as a matplotlib figure, also written to `path` if that is given."""
        from ee_bench.plots import plot_result, save_figure

        figure = plot_result(self)
        if path is not None:
            save_figure(figure, path)
        return figure

    def save(self, folder: storage.PathLike) -> None:
        """Write `FILES` into `folder`. Earlier files are replaced only once all the new ones are complete."""
        arrays: dict[str, Any] = {"seeds": self.seeds, "steps": self.steps}
        for i, tally in enumerate(self.tallies.values()):
            arrays |= {f"{i}.final": tally.final, f"{i}.sums": tally.sums, f"{i}.choices": tally.choices}
            arrays |= {f"{i}.metrics.{name}": values for name, values in tally.metrics.items()}
        rows = self.summary()
        header = list(dict.fromkeys(column for row in rows for column in row))
        with contextlib.ExitStack() as stack:
            result, table, figure = (stack.enter_context(storage.replacing(Path(folder, name))) for name in FILES)
            storage.save(result, "result", FORMAT_VERSION, self.settings, arrays)
            storage.write_csv(table, header, ([row.get(column, "") for column in header] for row in rows))
            self.plot(figure)

    @classmethod
    def load(cls, path: storage.PathLike) -> "Result":
        """Read back a folder that `save` wrote, or the result file in it."""
        settings, arrays = storage.load(Path(path, FILES[0]) if Path(path).is_dir() else path, "result", FORMAT_VERSION)
        tallies = {}
        for i, label in enumerate(settings["agents"]):
            prefix = f"{i}.metrics."
            metrics = {key.removeprefix(prefix): arrays[key].tolist() for key in arrays if key.startswith(prefix)}
            tallies[label] = Tally(arrays[f"{i}.final"], arrays[f"{i}.sums"], arrays[f"{i}.choices"], metrics)
        return cls(settings, arrays["seeds"], arrays["steps"], tallies)

    @property
    def title(self) -> str:
        late = f", feedback every {every:,}" if (every := self.settings["update_every"]) > 1 else ""
        return f"{self.settings['env']}: {len(self.seeds):,} runs of {self.settings['horizon']:,} steps{late}"

    def __repr__(self) -> str:
        from ee_bench.tables import as_text

        return as_text(self)


def _plain(value: Any) -> Any:
    """An option as JSON can hold it. A data set is described, not copied."""
    if isinstance(value, np.ndarray | np.generic) and value.size <= 100_000 and value.dtype.kind in "biufU":
        return value.tolist()
    if isinstance(value, dict):
        return {str(name): _plain(member) for name, member in value.items()}
    if isinstance(value, list | tuple | range) and len(value) <= 100_000:
        return [_plain(member) for member in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, str | int | float | None):
        return value
    return f"<{type(value).__name__} {getattr(value, 'shape', getattr(value, 'name', ''))}".strip() + ">"


@functools.cache
def _versions() -> dict[str, str]:
    names = ("ee-gym", "gymnasium", "numba", "numpy")
    return {"python": platform.python_version()} | {name: version(name) for name in names}
