"""How far policies are from the Bayes-optimal one, on two Bernoulli arms with uniform priors."""

import numpy as np

from ee_bench import compare
from ee_bench.report.intervals import plus_minus
from reporting import print_table

POLICIES = ["gittins", "thompson", "greedy"]


def optimal_regret(horizon: int) -> float:
    """By dynamic programming. After t pulls, value[n, a, b] is for n pulls of the first arm, with a and b wins."""
    value = np.zeros((horizon + 1,) * 3)
    for t in reversed(range(horizon)):
        n, a, b = np.ogrid[: t + 1, : t + 1, : t + 1]
        p, q = np.minimum((a + 1) / (n + 2), 1), np.minimum((b + 1) / (t - n + 2), 1)  # capped in unreachable states
        first = p * (1 + value[1:, 1:, :-1]) + (1 - p) * value[1:, :-1, :-1]
        second = q * (1 + value[:-1, :-1, 1:]) + (1 - q) * value[:-1, :-1, :-1]
        value = np.maximum(first, second)
    return 2 / 3 * horizon - value.item()  # the better of two uniform means is 2/3 on average


def row(horizon: int) -> list[str | int]:
    found = {
        row["agent"]: row for row in compare("Bandit-v0", POLICIES, n_arms=2, horizon=horizon, runs=10**6).summary()
    }
    cells = [plus_minus(found[name]["regret"], found[name]["regret_ci"]) for name in POLICIES]
    return [horizon, f"{optimal_regret(horizon):.3f}", *cells]


if __name__ == "__main__":
    print_table([["pulls", "optimum", *POLICIES], *map(row, (20, 60, 200))])
