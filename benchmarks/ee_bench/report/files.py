"""A result's folder."""

from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

from ee_bench.report.record import Record, Settings, Tally
from ee_bench.report.summary import summarise
from ee_gym import storage

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT_VERSION = 3
FILES = ("result.npz", "summary.csv", "curves.png")


def write(record: Record, figure: "Figure", folder: storage.PathLike) -> None:
    """Write `FILES` into `folder`. Whenever this is interrupted, the folder opens as the old result or the new."""
    from ee_bench.report.figure import save_figure

    arrays: dict[str, np.ndarray] = {"seeds": record.seeds, "steps": record.steps}
    for i, tally in enumerate(record.tallies.values()):
        arrays |= {f"{i}.final": tally.final, f"{i}.sums": tally.sums, f"{i}.choices": tally.choices}
        arrays |= {f"{i}.metrics.{name}": np.array(values) for name, values in tally.metrics.items()}
    rows = summarise(record)
    header = list(dict.fromkeys(column for row in rows for column in row))
    with storage.replacing_together(folder, FILES) as scratch:
        result, table, image = (scratch / name for name in FILES)
        storage.save(result, "result", FORMAT_VERSION, record.settings, arrays)
        storage.write_csv(table, header, ([row.get(column, "") for column in header] for row in rows))
        save_figure(figure, image)


def read(path: storage.PathLike) -> Record:
    """The record in a folder that `write` wrote, or in its result file."""
    file = storage.latest(path, FILES)[0] if Path(path).is_dir() else path
    settings, arrays, version = storage.load(file, "result", FORMAT_VERSION)
    if version == 1:  # only recipes had names then, and none of them is the best arm
        settings["has_best_arm"] = settings["has_regret"] and not settings["actions"]
    if version <= 2:
        settings["shares_rows"] = not settings["has_regret"]
    tallies = {}
    for i, label in enumerate(settings["agents"]):
        prefix = f"{i}.metrics."
        metrics = {key.removeprefix(prefix): arrays[key].tolist() for key in arrays if key.startswith(prefix)}
        tallies[label] = Tally(arrays[f"{i}.final"], arrays[f"{i}.sums"], arrays[f"{i}.choices"], metrics)
    return Record(cast(Settings, settings), arrays["seeds"], arrays["steps"], tallies)
