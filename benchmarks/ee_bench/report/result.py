"""What `compare` returns."""

from typing import TYPE_CHECKING, Self

from ee_bench.report import files
from ee_bench.report.record import Record
from ee_bench.report.summary import Row, summarise
from ee_gym import storage

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Result(Record):
    """A comparison's record, which can be printed, drawn and saved. matplotlib and rich are imported on first use."""

    def summary(self) -> list[Row]:
        """One row for each agent, best first. Columns that end in "_ci" hold the half-width of a 95% interval."""
        return summarise(self)

    def plot(self, path: storage.PathLike | None = None) -> "Figure":
        """The curves as a matplotlib figure, also written to `path` if that is given."""
        from ee_bench.report.figure import draw, save_figure

        figure = draw(self)
        if path is not None:
            save_figure(figure, path)
        return figure

    def save(self, folder: storage.PathLike) -> None:
        """Write the record, the table and the figure into `folder`."""
        files.write(self, self.plot(), folder)

    @classmethod
    def load(cls, path: storage.PathLike) -> Self:
        """Read back a folder that `save` wrote, or the result file in it."""
        return cls(**vars(files.read(path)))

    def __repr__(self) -> str:
        from ee_bench.report.table import as_tables, as_text

        return as_text(as_tables(self))
