"""A model's folder."""

import hashlib
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ee_gym import storage
from ee_gym.logs.encoder import Encoder
from ee_gym.retrieval.item_tower import ItemTower
from ee_gym.retrieval.lists import UserItems, user_items
from ee_gym.retrieval.towers import towers_of

if TYPE_CHECKING:
    from ee_gym.retrieval.model import Model

FORMAT_VERSION = 2
EXPORTS = ("user_vectors.npy", "item_vectors.npy", "user_ids.json", "item_ids.json")
MANIFEST = "model.npz"
FILES = (MANIFEST, *EXPORTS)


class Progress(NamedTuple):
    """Where training stopped, for a later fit to carry on from. Items added since have no row."""

    users: np.ndarray  # the unit vectors, as float16
    items: np.ndarray
    user_squares: np.ndarray  # Adagrad's sums
    item_squares: np.ndarray
    repeats: np.ndarray  # each click's `Worth`
    bids: np.ndarray


def write(model: "Model", folder: storage.PathLike) -> None:
    arrays = {"click_starts": model.clicks.starts, "click_items": model.clicks.items}
    settings: dict[str, object] = {
        "schedule": model.schedule,
        "notes": model.notes,
        "choice": model.choice,
        "validation": model.validation,
    }
    if model.skips:
        arrays |= {"skip_starts": model.skips.starts, "skip_items": model.skips.items}
    if model.progress:
        arrays |= {f"progress.{name}": values for name, values in model.progress._asdict().items()}
    if model.item_tower:
        arrays["item_tower"], settings["encoder"] = model.item_tower.weights, model.item_tower.encoder.to_json()
    with storage.replacing_together(folder, FILES) as scratch:
        for name in EXPORTS:
            values = getattr(model, Path(name).stem)
            if name.endswith(".npy"):
                np.save(scratch / name, values)
            else:
                (scratch / name).write_text(json.dumps(values.tolist(), indent=0), "ascii")
        settings["sha256"] = {name: _digest(scratch / name) for name in EXPORTS}
        storage.save(scratch / MANIFEST, "model", FORMAT_VERSION, settings, arrays)


def read(folder: storage.PathLike) -> dict[str, Any]:
    """The fields of a `Model`. Format 1 has only the first seven."""
    manifest, *paths = storage.latest(folder, FILES)
    settings, arrays, _ = storage.load(manifest, "model", FORMAT_VERSION)
    users, items, user_ids, item_ids = (_read_export(path, settings["sha256"][path.name]) for path in paths)

    def lists(kind: str) -> UserItems:
        owners = np.arange(len(users)).repeat(np.diff(arrays[f"{kind}_starts"]))
        return user_items(owners, arrays[f"{kind}_items"], len(users), len(items))

    fields = {
        "user_ids": user_ids,
        "item_ids": item_ids,
        "towers": towers_of(users[:, :-1], items[:, :-1], items[:, -1]),
        "dim": users.shape[1] - 1,
        "clicks": lists("click"),
        "schedule": tuple(settings["schedule"]),
        "notes": tuple(settings["notes"]),
        "choice": settings.get("choice", {}),
        "validation": settings.get("validation", {}),
    }
    if "skip_items" in arrays:
        fields["skips"] = lists("skip")
    if "progress.users" in arrays:
        fields["progress"] = Progress(*(arrays[f"progress.{name}"] for name in Progress._fields))
    if "item_tower" in arrays:
        fields["item_tower"] = ItemTower(Encoder.from_json(settings["encoder"]), arrays["item_tower"])
    return fields


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _read_export(path: Path, digest: str) -> np.ndarray:
    with path.open("rb") as file:  # opened once, so that what is read is what was checked, even during a save
        if hashlib.file_digest(file, "sha256").hexdigest() != digest:
            raise ValueError(f"{path} is damaged, cut short or from another model than {MANIFEST}")
        file.seek(0)
        return np.load(file, allow_pickle=False) if path.suffix == ".npy" else np.array(json.load(file), object)
