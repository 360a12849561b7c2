"""NumPy's scalar types, as casts. In compiled code they mix freely with Python's numbers, and so for mypy."""

from typing import TYPE_CHECKING, SupportsFloat

__all__ = ["float32", "float64", "int32", "int64", "uint8", "uint32", "uint64"]

if TYPE_CHECKING:

    def _real(value: SupportsFloat) -> float: ...
    def _whole(value: SupportsFloat) -> int: ...

    float32 = float64 = _real
    int32 = int64 = uint8 = uint32 = uint64 = _whole
else:
    from numpy import float32, float64, int32, int64, uint8, uint32, uint64
