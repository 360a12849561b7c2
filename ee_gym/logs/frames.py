"""Data frames, dicts of columns and sparse matrices. Each column that is used reaches DuckDB as NumPy arrays."""

import sys
from collections.abc import Callable, Mapping, Sequence, Sized
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ee_gym.logs.ids import cell_text
from ee_gym.logs.parts import NESTED, TEXT, Coded, Part

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

BATCH = 2**20  # cells converted at a time
DUCKDB_TYPES = {"b": "BOOLEAN", "i": "BIGINT", "u": "UBIGINT", "M": "TIMESTAMP"}  # by NumPy's kind
CONTAINERS = (list, tuple, set, dict, np.ndarray)

Foreign = Any  # an object of pandas, Polars, Arrow or SciPy, none of which need be installed or imported
Rows = slice | NDArray[np.intp]
Reader = Callable[[Rows], NDArray[np.generic]]  # some rows of a column, always in one dtype


def is_frame(source: object) -> bool:
    """Whether `source` is a table of pandas, Polars or Arrow."""
    return (
        _is(source, "pandas", "DataFrame")
        or _is(source, "polars", "DataFrame", "LazyFrame")
        or _is(source, "pyarrow", "Table", "RecordBatch", "RecordBatchReader")
        or _is(source, "pyarrow.dataset", "Dataset")
    )


def open_frame(db: "DuckDBPyConnection", source: Foreign) -> Part:
    if _is(source, "polars", "LazyFrame"):
        names = source.collect_schema().names()
        size = source.select(sys.modules["polars"].len()).collect().item()
        return Frame(db, names, size, lambda at: source.select(sys.modules["polars"].nth(at)).collect().to_series())
    if _is(source, "pyarrow.dataset", "Dataset"):
        names = source.schema.names
        return Frame(db, names, source.count_rows(), lambda at: source.to_table([names[at]]).column(0))
    if _is(source, "scipy.sparse", "sparray", "spmatrix"):
        return _open_matrix(db, source)
    if _is(source, "pyarrow", "RecordBatchReader"):
        source = source.read_all()
    if _is(source, "pandas", "DataFrame"):
        levels = [name for name in source.index.names if name is not None and name not in source.columns]
        source = source.reset_index(levels) if levels else source
        return Frame(db, list(source.columns), len(source), lambda at: source.iloc[:, at])
    if _is(source, "polars", "DataFrame"):
        return Frame(db, source.columns, len(source), source.to_series)
    if _is(source, "pyarrow", "Table", "RecordBatch"):
        return Frame(db, source.schema.names, len(source), source.column)
    if isinstance(source, list | tuple) and source and all(isinstance(row, Mapping) for row in source):
        names = list(dict.fromkeys(name for row in source for name in row))
        return Frame(db, names, len(source), lambda at: [row.get(names[at]) for row in source])
    if not isinstance(source, Mapping):
        kinds = "a path, a data frame, a dict of columns, a list of dicts, a sparse matrix or a list of paths"
        raise ValueError(f"a log is {kinds}, got {type(source).__name__}")
    for name, column in source.items():
        if isinstance(column, str | bytes | Mapping | set) or not isinstance(column, Sized):
            raise ValueError(f"column {name!r} must be a list or an array, got {type(column).__name__}")
    lengths = {name: len(column) for name, column in source.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"the columns must be equally long, and their lengths are {lengths}")
    return Frame(db, list(source), max(lengths.values(), default=0), list(source.values()).__getitem__)


def _open_matrix(db: "DuckDBPyConnection", matrix: Foreign) -> Part:
    """Rows are users and columns are items. Each entry that is not zero is a row of the log, and its weight."""
    if matrix.ndim != 2:
        raise ValueError(
            f"a sparse matrix has a row for each user and a column for each item, not shape {matrix.shape}"
        )
    entries = matrix.tocoo(copy=True)
    entries.sum_duplicates()
    kept = entries.data != 0
    columns = [entries.row[kept], entries.col[kept], entries.data[kept]]
    return Frame(db, ["user", "item", "weight"], len(columns[0]), columns.__getitem__, "the matrix")


class Frame(Part):
    def __init__(
        self,
        db: "DuckDBPyConnection",
        names: Sequence[object],
        size: int,
        column_at: Callable[[int], Foreign],
        label: str = "the data frame",
    ) -> None:
        super().__init__(db, label, [str(name) for name in names], size)
        self.column_at = column_at
        self.readers: dict[int, Reader] = {}

    def _read(self, position: int, rows: Rows) -> NDArray[np.generic]:
        if position not in self.readers:
            self.readers[position] = _reader(self.column_at(position))
        return self.readers[position](rows)

    def type_of(self, position: int) -> str:
        """From the column's own type, never from its values. Objects of any kind are read as text."""
        first = self._read(position, slice(0, 1))
        if first.ndim > 1 or isinstance(first[0], CONTAINERS):
            return NESTED
        if first.dtype.kind == "f":
            return "FLOAT" if first.itemsize <= 4 else "DOUBLE"
        if first.dtype == "M8[D]":
            return "DATE"
        return DUCKDB_TYPES.get(first.dtype.kind, TEXT)

    def coded(self, position: int) -> Coded | None:
        column = self.column_at(position)
        if _is(column, "pandas", "Series") and (column.dtype == "category" or _is_arrow_text(column.dtype)):
            codes, cells = column.factorize(use_na_sentinel=False)
        elif _is(column, "polars", "Series") and column.dtype == sys.modules["polars"].String:
            codes, cells = _polars_codes(column)
        elif _is(column, "pyarrow", "ChunkedArray") and str(column.type) in ("string", "large_string"):
            encoded = column.dictionary_encode("encode").combine_chunks()
            codes, cells = encoded.indices.to_numpy(), encoded.dictionary
        else:
            return None
        return Coded(codes.astype(np.int32), _texts(_reader(cells)(slice(None)).astype(object)).tolist())

    def insert(self, statement: str, positions: Sequence[int], step: int = 1) -> None:
        batches: Sequence[Rows]
        if step > 1:
            batches = [np.sort(np.random.default_rng(0).choice(self.size, self.size // step, replace=False))]
        else:
            length = max(BATCH // max(len(positions), 1), 2048)
            batches = [slice(start, start + length) for start in range(0, self.size, length)]
        for rows in batches:
            self.db.register("batch", {f"c{position}": _cells(self._read(position, rows)) for position in positions})
            self.db.execute(f"{statement} FROM batch")
            self.db.unregister("batch")


def _is(value: object, module: str, *classes: str) -> bool:
    """Whether `value` is of one of a library's classes. It cannot be unless the library has been imported."""
    library = sys.modules.get(module)
    return library is not None and isinstance(value, tuple(getattr(library, name) for name in classes))


def _is_arrow_text(dtype: Foreign) -> bool:
    return _is(dtype, "pandas", "StringDtype") and dtype.storage != "python"


def _reader(column: Foreign) -> Reader:
    if _is(column, "pandas", "Series", "Index") or _is(column, "pandas.api.extensions", "ExtensionArray"):
        return _pandas_reader(sys.modules["pandas"].Series(column, copy=False))
    if _is(column, "polars", "Series"):
        return _polars_reader(column)
    if _is(column, "pyarrow", "Array", "ChunkedArray"):
        return _arrow_reader(column)
    if isinstance(column, np.ma.MaskedArray):
        column = column.tolist()
    if hasattr(column, "__array__"):
        return np.asarray(column).__getitem__
    return np.fromiter(column, object).__getitem__  # np.array would give [1, "a"] or [2**63, 0.5] one type


def _pandas_reader(series: Foreign) -> Reader:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return series.to_numpy().__getitem__
    if _is(dtype, "pandas", "CategoricalDtype"):
        names = _texts(np.array([*map(cell_text, _reader(dtype.categories)(slice(None))), None], object))
        codes = series.cat.codes.to_numpy()
        return lambda rows: names[codes[rows]]
    if _is(dtype, "pandas", "DatetimeTZDtype"):
        return series.dt.tz_convert(None).to_numpy().__getitem__
    if _is(dtype, "pandas", "ArrowDtype"):
        return _arrow_reader(sys.modules["pyarrow"].array(series))
    if dtype.kind == "f":
        return series.to_numpy(f"f{getattr(dtype, 'itemsize', 8)}", na_value=np.nan).__getitem__
    if dtype.kind in "biu" and not series.hasnans:
        return series.to_numpy().__getitem__
    return lambda rows: series.array[rows].to_numpy(object, na_value=None)


def _polars_codes(series: Foreign) -> tuple[NDArray[np.int32], Foreign]:
    """Each row's code, and the distinct cells. Unlike a cast to categories, this query runs on every core."""
    first_row = sys.modules["polars"].col("row").min().over("cell")
    firsts = series.to_frame("cell").lazy().with_row_index("row").select(first_row).collect().to_series().to_numpy()
    is_first = firsts == np.arange(len(firsts), dtype=firsts.dtype)
    return np.cumsum(is_first, dtype=np.int32)[firsts] - 1, series.gather(np.flatnonzero(is_first))


def _polars_reader(series: Foreign) -> Reader:
    polars = sys.modules["polars"]
    exact = series.dtype.is_integer() or series.dtype == polars.Boolean
    if exact and (series.has_nulls() or "128" in str(series.dtype)):  # NumPy would get floats, which round long ids
        series = series.cast(polars.String)
    if series.dtype.is_nested():
        return lambda rows: np.fromiter(series[rows].to_list(), object)
    return lambda rows: series[rows].to_numpy()


def _arrow_reader(array: Foreign) -> Reader:
    arrow = sys.modules["pyarrow"]
    array = arrow.chunked_array([array]) if isinstance(array, arrow.Array) else array
    if arrow.types.is_dictionary(array.type):
        array = arrow.chunked_array([chunk.dictionary_decode() for chunk in array.chunks], array.type.value_type)
    exact = arrow.types.is_integer(array.type) or arrow.types.is_boolean(array.type)
    if (exact and array.null_count) or arrow.types.is_string_view(array.type) or arrow.types.is_time(array.type):
        array = array.cast(arrow.large_string())
    if isinstance(array.type, arrow.BaseExtensionType):  # NumPy would get a UUID's bytes
        return np.fromiter(array.to_pylist(), object).__getitem__
    return lambda rows: (array[rows] if isinstance(rows, slice) else array.take(rows)).to_numpy()


def _cells(values: NDArray[np.generic]) -> NDArray[np.generic]:
    """An array that every supported DuckDB reads exactly."""
    if values.ndim > 1:
        return _texts(np.fromiter(values, object))
    if values.dtype.kind == "M":
        return values.astype("M8[us]")
    if values.dtype.kind == "f":
        return np.ascontiguousarray(values, np.float32 if values.itemsize <= 4 else np.float64)
    if values.dtype.kind in "biu":
        return np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    return _texts(values.astype(object, copy=False))


def _texts(values: NDArray[np.object_]) -> NDArray[np.object_]:
    """Only strings, with "" where a value is missing, so that DuckDB has no type to guess."""
    kinds = set(map(type, values))
    if kinds <= {str}:
        return np.ascontiguousarray(values)
    texts = map(str, values) if kinds == {int} else (str(cell_text(value) or "") for value in values)
    return np.fromiter(texts, object, len(values))
