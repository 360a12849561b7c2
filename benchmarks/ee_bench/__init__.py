"""Compare agents, and fit a retrieval model to a click log."""

from ee_agents.retrieval.fitting import fit
from ee_bench.comparison.compare import compare
from ee_bench.report.result import Result
from ee_gym.retrieval.model import Model

__all__ = ["Model", "Result", "compare", "fit"]
