"""Turn columns of numbers and text into one sparse matrix, for any model that is linear in its features.

scikit-learn's transformers find the scales, bins, categories and words. Only what they found is kept, as plain values,
so an encoder is saved as JSON and does not depend on the version that fitted it.
"""

import unicodedata
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from ee_gym import checks
from ee_gym.arrays import Floats
from ee_gym.logs.cells import MISSING
from ee_gym.logs.features import Feature, FeatureTable
from ee_gym.logs.ids import cell_text
from ee_gym.logs.table import listed

if TYPE_CHECKING:
    from scipy.sparse import csr_array

BINS = 10
FARTHEST = 4.0  # in standard deviations: an outlier counts as no further out than this
LEVELS = 10_000  # the most categories or words of one column, by default
CATEGORIES = 100  # the most for a linear policy, whose state grows with the square of the features
LETTER = r"[^\W_]"  # or a digit

Entries = tuple[NDArray[np.intp], NDArray[np.intp], Floats]  # the rows, columns and values that are not zero
Cell = list[tuple[int, float]]  # the same for one row, without the cost of arrays


@dataclass(frozen=True)
class Numbers:
    """A flag for the number's bin, or for its absence, and its standardised value."""

    kind: ClassVar[str] = "numbers"
    name: str
    edges: list[float]  # where each bin but the first starts
    mean: float
    sd: float  # 0 leaves the value out, where the bins say all that it would
    has_missing: bool

    @classmethod
    def fit(cls, name: str, values: Floats) -> Self:
        from sklearn.preprocessing import QuantileTransformer, StandardScaler

        present = values[~np.isnan(values), None]
        distinct, has_missing = np.unique(present), len(present) < len(values)
        edges, mean, sd = distinct[1:], 0.0, 0.0
        if len(distinct) > BINS:
            quantiles = QuantileTransformer(n_quantiles=BINS + 1, subsample=None).fit(present).quantiles_[:, 0]
            ties = quantiles[1:][quantiles[1:] == quantiles[:-1]]  # a value that fills a bin has it to itself
            edges = np.union1d(quantiles[1:-1], np.nextafter(ties, np.inf))
            edges = edges[(edges > distinct[0]) & (edges <= distinct[-1])]
        if len(distinct) > 2:
            size = np.abs(distinct).max()  # so that no square overflows or vanishes
            scaler = StandardScaler().fit(present / size)
            mean, sd = float(scaler.mean_[0] * size), float(np.sqrt(scaler.var_[0]) * size)
        return cls(name, edges.tolist(), mean, sd, has_missing and len(present) > 0)

    @cached_property
    def labels(self) -> list[str]:
        bins = [f"<{edge:g}" for edge in self.edges[:1]] + [f">={edge:g}" for edge in self.edges]
        return bins + (["=missing"] if self.has_missing else []) + ([""] if self.sd else [])

    def entries(self, cells: Feature) -> Entries:
        values = self._numbers(cells)
        missing = np.isnan(values)
        present = np.flatnonzero(~missing)
        bins = len(self.edges) + 1 if self.edges else 0
        places = np.searchsorted(self.edges, values, "right") if bins else np.full(len(values), -1)
        places[missing] = bins if self.has_missing else -1
        rows, columns, flags = flags_at(places)
        if not self.sd:
            return rows, columns, flags
        scaled = np.clip((values[present] - self.mean) / self.sd, -FARTHEST, FARTHEST)
        last = np.full(len(present), len(self.labels) - 1)
        return np.concatenate([rows, present]), np.concatenate([columns, last]), np.concatenate([flags, scaled])

    def cell(self, value: object) -> Cell:
        number = _number(text_of(value)) if type(value) is not float else value
        if number is None:
            raise ValueError(f"{self.name!r} is {value!r}, and the column was fitted as numbers")
        if number != number:
            return [(len(self.edges) + 1 if self.edges else 0, 1.0)] if self.has_missing else []
        found = [(bisect_right(self.edges, number), 1.0)] if self.edges else []
        if self.sd:
            found.append((len(self.labels) - 1, min(max((number - self.mean) / self.sd, -FARTHEST), FARTHEST)))
        return found

    def _numbers(self, cells: Feature) -> Floats:
        if cells.dtype != object:
            return np.asarray(cells, np.float64)
        numbers = [_number(text) for text in _texts(cells)]
        if None in numbers:
            row = numbers.index(None)
            raise ValueError(f"row {row + 1}: {self.name!r} is {cells[row]!r}, and the column was fitted as numbers")
        return np.array(numbers, np.float64)


@dataclass(frozen=True)
class Categories:
    """A flag for each category. An empty cell is a category, and one that was not kept has no flag."""

    kind: ClassVar[str] = "categories"
    name: str
    levels: list[str]

    @classmethod
    def fit(cls, name: str, cells: Feature, limit: int) -> Self:
        from sklearn.preprocessing import OneHotEncoder

        encoder = OneHotEncoder()
        counts = encoder.fit_transform(np.array(_texts(cells), object)[:, None]).sum(0)
        found = encoder.categories_[0]
        return cls(name, _commonest(found, counts, limit) if len(found) > 1 else [])

    @cached_property
    def labels(self) -> list[str]:
        return [f"={level}" for level in self.levels]

    @cached_property
    def _by_text(self) -> dict[str, int]:
        return {level: place for place, level in enumerate(self.levels)}

    @cached_property
    def _by_number(self) -> dict[str, int]:
        """For a few rows that were read as numbers, since all their cells look like some: "1.50" comes as 1.5."""
        respelt = {
            cell_text(_number(level)) or "": place for level, place in self._by_text.items() if _is_number(level)
        }
        return respelt | self._by_text

    def entries(self, cells: Feature) -> Entries:
        places = self._by_text if cells.dtype == object else self._by_number
        return flags_at(np.array([places.get(text, -1) for text in _texts(cells)], np.intp))

    def cell(self, value: object) -> Cell:
        place = (self._by_text if isinstance(value, str) else self._by_number).get(text_of(value))
        return [] if place is None else [(place, 1.0)]


@dataclass(frozen=True)
class Words:
    """An entry for each known word of a cell, in lower case. Together they have a length of 1."""

    kind: ClassVar[str] = "words"
    name: str
    levels: list[str]

    @classmethod
    def fit(cls, name: str, cells: Feature, limit: int) -> Self:
        from sklearn.feature_extraction.text import CountVectorizer

        texts, counter = _texts(cells), CountVectorizer(token_pattern=_word(), binary=True)
        if not any(map(counter.build_analyzer(), texts)):
            return cls(name, [])
        counts = counter.fit_transform(texts).sum(0)
        return cls(name, _commonest(counter.get_feature_names_out(), counts, limit))

    @cached_property
    def labels(self) -> list[str]:
        return [f":{level}" for level in self.levels]

    def entries(self, cells: Feature) -> Entries:
        from sklearn.feature_extraction.text import CountVectorizer

        if not self.levels:
            return flags_at(np.zeros(0, np.intp))
        counter = CountVectorizer(token_pattern=_word(), binary=True, vocabulary=self.levels)
        rows, columns = counter.transform(_texts(cells)).nonzero()
        return rows, columns, 1 / np.sqrt(np.bincount(rows)[rows])

    def cell(self, value: object) -> Cell:
        _, places, values = self.entries(np.array([value], object))
        return list(zip(places.tolist(), values.tolist(), strict=True))


Coding = Numbers | Categories | Words
CODINGS: dict[str, type[Coding]] = {coding.kind: coding for coding in (Numbers, Categories, Words)}


@dataclass(frozen=True)
class Encoder:
    """How each column of a table becomes features. A column that never varied gives none."""

    columns: tuple[Coding, ...]

    @classmethod
    def fit(cls, features: FeatureTable | Mapping[str, Feature], words: bool = False, *, limit: int = LEVELS) -> Self:
        """Learn from what `read_features` returns, or from its `features`.

        Text counts by whole cells or, with `words`, by their words. A column with more than `limit` of them keeps the
        commonest of those that repeat.
        """
        limit, columns = checks.integer("limit", limit), _columns(features)
        if not _rows(columns):
            raise ValueError("an encoder needs a table with at least one row and one column of features")
        text = Words if words else Categories
        return cls(
            tuple(
                text.fit(name, cells, limit) if cells.dtype == object else Numbers.fit(name, cells.astype(np.float64))
                for name, cells in columns.items()
            )
        )

    @property
    def names(self) -> list[str]:
        """Of each feature, such as "age", "age>=30", "city=Oslo" or "title:blue"."""
        return [column.name + label for column in self.columns for label in column.labels]

    @cached_property
    def width(self) -> int:
        return sum(len(column.labels) for column in self.columns)

    def transform(self, features: FeatureTable | Mapping[str, Feature]) -> "csr_array":
        """A float32 row of `width` features for each row. Columns are found by name, and others are ignored."""
        from scipy.sparse import csr_array

        given = _columns(features)
        self._require(given)
        size, start, parts = _rows(given), 0, []
        for column in self.columns:
            rows, places, values = column.entries(given[column.name])
            parts.append((rows.astype(np.int32), (start + places).astype(np.int32), values.astype(np.float32)))
            start += len(column.labels)
        rows, places, values = map(np.concatenate, zip(*parts, strict=True))
        matrix = csr_array((values, (rows, places)), shape=(size, start))
        matrix.eliminate_zeros()
        return matrix

    def row(self, values: Mapping[str, object]) -> Floats:
        """`transform` for one row of plain values, as a dense array shaped (1, width), in a few microseconds."""
        row, start = np.zeros((1, self.width)), 0
        for column in self.columns:
            if column.name not in values:
                self._require(values)
            for place, value in column.cell(values[column.name]):
                row[0, start + place] = value
            start += len(column.labels)
        return row

    def _require(self, given: Mapping[str, object]) -> None:
        if lacking := [column.name for column in self.columns if column.name not in given]:
            raise ValueError(f"the features lack {listed(lacking)}; their columns are {listed(list(given))}")

    def to_json(self) -> list[dict[str, Any]]:
        """Plain values, which `json.dumps` takes and `from_json` rebuilds the encoder from."""
        return [{"kind": column.kind, **asdict(column)} for column in self.columns]

    @classmethod
    def from_json(cls, saved: list[dict[str, Any]], codings: Mapping[str, type[Coding]] = CODINGS) -> Self:
        try:
            fields = [dict(column) for column in saved]
            return cls(tuple(codings[column.pop("kind")](**column) for column in fields))
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"this is not a saved encoder: {error!r}") from None


def _columns(features: FeatureTable | Mapping[str, Feature]) -> dict[str, Feature]:
    columns = features.features if isinstance(features, FeatureTable) else features
    if not isinstance(columns, Mapping) or not all(map(_is_feature, columns.values())):
        raise ValueError("an encoder takes what read_features returns: pass the table through that first")
    return dict(columns)


def _is_feature(cells: object) -> bool:
    return isinstance(cells, np.ndarray) and cells.ndim == 1 and cells.dtype.kind in "biufO"


def _rows(columns: dict[str, Feature]) -> int:
    lengths = {name: len(cells) for name, cells in columns.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"the columns must be equally long, and their lengths are {lengths}")
    return max(lengths.values(), default=0)


def text_of(cell: object) -> str:
    """Composed, so that an accented letter is the same whether it came as one character or as two."""
    return unicodedata.normalize("NFC", cell_text(cell) or "")


def _texts(cells: Feature) -> list[str]:
    return list(map(text_of, cells.tolist()))


@cache
def _word() -> str:
    """The pattern of a word. It includes marks, such as the vowels of Hindi, which `re` does not count as letters."""
    characters = map(chr, range(2**16))
    marks = "".join(character for character in characters if unicodedata.category(character) in ("Mn", "Mc"))
    return f"{LETTER}+(?:[{marks}]+{LETTER}*)*"


def _number(text: str) -> float | None:
    """NaN for a missing cell, and None for one that is no number."""
    word = text.lower()
    if word in MISSING:
        return np.nan
    try:
        return float({"true": "1", "false": "0"}.get(word, word))
    except ValueError:
        return None


def _is_number(text: str) -> bool:
    return _number(text) is not None


def flags_at(places: NDArray[np.intp]) -> Entries:
    """A 1 at each row's place, unless that is -1."""
    rows = np.flatnonzero(places >= 0)
    return rows, places[rows], np.ones(len(rows))


def _commonest(levels: NDArray[np.object_], counts: np.ndarray, limit: int) -> list[str]:
    if len(levels) <= limit:
        return levels.tolist()
    counts = np.asarray(counts).ravel()
    kept = np.argsort(-counts, kind="stable")[:limit]
    return levels[np.sort(kept[counts[kept] > 1])].tolist()
