"""A trained retrieval model: its embeddings, its recommendations and its files."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ee_gym import checks, storage
from ee_gym.logs.ids import IdIndex, cell_text
from ee_gym.retrieval.lists import UserItems, user_items
from ee_gym.retrieval.ranking import top_items
from ee_gym.retrieval.towers import Towers, towers_of

FORMAT_VERSION = 1
EXPORTS = ("user_vectors.npy", "item_vectors.npy", "user_ids.json", "item_ids.json")
MANIFEST = "model.npz"
FILES = (MANIFEST, *EXPORTS)


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A user's score for an item is `user_vectors[u] @ item_vectors[i]`, so any inner-product index can serve it."""

    user_ids: np.ndarray  # strings, one for each row of user_vectors
    item_ids: np.ndarray
    towers: Towers
    dim: int
    clicks: UserItems
    schedule: tuple[str, ...]  # the recipe of each step
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        return f"Model({len(self.user_ids):,} users, {len(self.item_ids):,} items, dim={self.dim})"

    @property
    def user_vectors(self) -> np.ndarray:
        """float32, shaped (users, dim + 1). The last column is 1."""
        return np.column_stack([self.towers.users[:, : self.dim], np.ones(len(self.user_ids), np.float32)])

    @property
    def item_vectors(self) -> np.ndarray:
        """float32, shaped (items, dim + 1). The last column is the item's bias."""
        return np.column_stack([self.towers.items[:, : self.dim], self.towers.bias])

    @cached_property
    def _users(self) -> IdIndex:
        return IdIndex(self.user_ids.tolist())

    def recommend(self, users: Iterable[object], k: int = 20, unknown: str = "error") -> list[list[str]]:
        """For each user, the ids of the best `k` items that they have not clicked, best first.

        A user who is not in the log is an error or, with `unknown="popular"`, gets the items of highest bias.
        """
        if isinstance(users, str) or not isinstance(users, Iterable):
            raise ValueError(f"users must be a list of ids, such as [{users!r}]")
        checks.choice("value of unknown", unknown, ("error", "popular"))
        k, names = min(checks.integer("k", k), len(self.item_ids)), [cell_text(user) for user in users]
        codes = self._users.codes(names)
        known, top = codes >= 0, checks.zeros((len(names), k), np.int32)
        if not known.all():
            if unknown == "error":
                raise ValueError(f"user {names[known.argmin()]!r} is not in the log; unknown='popular' allows that")
            top[~known] = np.argsort(-self.towers.bias, kind="stable")[:k]
        top[known] = top_items(self.towers, codes[known], self.clicks, k, np.full(known.sum(), -np.inf, np.float32))
        return [self.item_ids[row[row >= 0]].tolist() for row in top]

    def save(self, folder: storage.PathLike) -> None:
        """Write FILES into `folder`. Whenever this is interrupted, the folder opens as the old model or the new."""
        with storage.replacing_together(folder, FILES) as scratch:
            for name in EXPORTS:
                values = getattr(self, Path(name).stem)
                if name.endswith(".npy"):
                    np.save(scratch / name, values)
                else:
                    (scratch / name).write_text(json.dumps(values.tolist(), indent=0), "ascii")
            digests = {name: _digest(scratch / name) for name in EXPORTS}
            settings = {"schedule": self.schedule, "notes": self.notes, "sha256": digests}
            clicks = {"click_starts": self.clicks.starts, "click_items": self.clicks.items}
            storage.save(scratch / MANIFEST, "model", FORMAT_VERSION, settings, clicks)

    @classmethod
    def load(cls, folder: storage.PathLike) -> "Model":
        """The model that `save` or `ee-gym fit` wrote to `folder`."""
        manifest, *paths = storage.latest(folder, FILES)
        settings, arrays, _ = storage.load(manifest, "model", FORMAT_VERSION)
        users, items, user_ids, item_ids = (_read_export(path, settings["sha256"][path.name]) for path in paths)
        clickers = np.arange(len(users)).repeat(np.diff(arrays["click_starts"]))
        return cls(
            user_ids,
            item_ids,
            towers_of(users[:, :-1], items[:, :-1], items[:, -1]),
            users.shape[1] - 1,
            user_items(clickers, arrays["click_items"], len(users), len(items)),
            tuple(settings["schedule"]),
            tuple(settings["notes"]),
        )


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _read_export(path: Path, digest: str) -> np.ndarray:
    with path.open("rb") as file:  # opened once, so that what is read is what was checked, even during a save
        if hashlib.file_digest(file, "sha256").hexdigest() != digest:
            raise ValueError(f"{path} is damaged, cut short or from another model than {MANIFEST}")
        file.seek(0)
        return np.load(file, allow_pickle=False) if path.suffix == ".npy" else np.array(json.load(file), object)
