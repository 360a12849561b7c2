"""Compare agents, and fit a retrieval model to a click log."""

from ee_bench.comparison import compare
from ee_bench.fitting import fit
from ee_bench.model import Model
from ee_bench.result import Result

__all__ = ["Model", "Result", "compare", "fit"]
