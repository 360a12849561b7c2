"""Our own files: versioned, free of pickles, and written atomically."""

from ee_gym.storage.atomic import PathLike, check_writable, latest, replacing, replacing_together
from ee_gym.storage.formats import Saved, kind_of, load, save, write_csv

__all__ = [
    "PathLike",
    "Saved",
    "check_writable",
    "kind_of",
    "latest",
    "load",
    "replacing",
    "replacing_together",
    "save",
    "write_csv",
]
