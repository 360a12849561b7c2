"""What `evaluate` returns."""

from dataclasses import asdict, astuple, dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from ee_bench.offline.estimators import Estimate
from ee_bench.report.summary import Row
from ee_gym import storage

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from rich.console import Group

FORMAT_VERSION = 1
FILES = ("evaluation.npz", "values.csv", "values.png")


@dataclass(repr=False)
class Evaluation:
    """Every dict is keyed by the policies' labels, and by "logged". matplotlib and rich are imported on first use."""

    estimates: dict[str, Estimate]
    rows: int
    items: int
    has_clicks: bool  # whether every reward is 0 or 1
    features: list[str]
    seed: int
    notes: list[str]

    @property
    def value(self) -> dict[str, float]:
        """The reward per row, by the doubly robust estimate."""
        return {label: own.value for label, own in self.estimates.items()}

    @property
    def interval(self) -> dict[str, tuple[float, float]]:
        """The ends of the value's 95% interval."""
        return {label: (own.low, own.high) for label, own in self.estimates.items()}

    @property
    def difference(self) -> dict[str, float]:
        """The value minus the logger's."""
        return {label: own.vs_logged for label, own in self.estimates.items()}

    @property
    def difference_interval(self) -> dict[str, tuple[float, float]]:
        """The ends of that difference's 95% interval, which is paired row by row."""
        return {label: (own.vs_logged_low, own.vs_logged_high) for label, own in self.estimates.items()}

    def ranking(self) -> dict[str, Estimate]:
        """Best first."""
        return dict(sorted(self.estimates.items(), key=lambda entry: -entry[1].value))

    def summary(self) -> list[Row]:
        """One row for each policy, best first, with the fields of its `Estimate`."""
        return [{"policy": label} | asdict(own) for label, own in self.ranking().items()]

    @property
    def title(self) -> str:
        measure = "Click rate" if self.has_clicks else "Reward per row"
        return f"{measure} on {self.rows:,} logged rows of {self.items:,} item{'s' if self.items > 1 else ''}"

    def tables(self) -> "Group":
        """What is printed, for rich."""
        from ee_bench.offline.table import as_tables

        return as_tables(self.title, self.ranking(), self.has_clicks, self.notes)

    def plot(self, path: storage.PathLike | None = None) -> "Figure":
        """The intervals as a matplotlib figure, also written to `path` if that is given."""
        from ee_bench.offline.figure import draw
        from ee_bench.report.figure import save_figure

        figure = draw(self.title, self.ranking(), self.has_clicks)
        if path is not None:
            save_figure(figure, path)
        return figure

    def save(self, folder: storage.PathLike) -> None:
        """Write `FILES` into `folder`: all of them, or none."""
        settings = vars(self) | {"estimates": list(self.estimates)}
        numbers = np.array([astuple(own) for own in self.estimates.values()])
        arrays = {field.name: column for field, column in zip(fields(Estimate), numbers.T, strict=True)}
        rows = self.summary()
        with storage.replacing_together(folder, FILES) as scratch:
            record, table, image = (scratch / name for name in FILES)
            storage.save(record, "evaluation", FORMAT_VERSION, settings, arrays)
            storage.write_csv(table, list(rows[0]), (list(row.values()) for row in rows))
            self.plot(image)

    @classmethod
    def load(cls, path: storage.PathLike) -> Self:
        """Read back a folder that `save` wrote, or the evaluation file in it."""
        file = storage.latest(path, FILES)[0] if Path(path).is_dir() else path
        settings, arrays, _ = storage.load(file, "evaluation", FORMAT_VERSION)
        estimates = {
            label: Estimate(**{name: float(column[place]) for name, column in arrays.items()})
            for place, label in enumerate(settings.pop("estimates"))
        }
        return cls(estimates, **settings)

    def __repr__(self) -> str:
        from ee_bench.report.table import as_text

        return as_text(self.tables())
