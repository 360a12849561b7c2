"""Compare agents, and fit a retrieval model to a click log."""

from ee_bench.comparison import compare
from ee_bench.result import Result

__all__ = ["Result", "compare"]
