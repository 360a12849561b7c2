"""Compare agents, value policies on a log, and fit a retrieval model to a click log."""

from ee_agents.retrieval.fitting import fit
from ee_bench.comparison.compare import compare
from ee_bench.offline.evaluate import evaluate
from ee_bench.offline.evaluation import Evaluation
from ee_bench.offline.policies import Vectorised
from ee_bench.report.result import Result
from ee_gym.retrieval.model import Model

__all__ = ["Evaluation", "Model", "Result", "Vectorised", "compare", "evaluate", "fit"]
