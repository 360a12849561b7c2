"""The seven classic policies on the default problem: the regret table and the README's figure."""

from ee_bench import compare
from ee_bench.report.intervals import plus_minus
from reporting import FIGURES, print_table

if __name__ == "__main__":
    result = compare("Bandit-v0", runs=20_000)
    result.plot(FIGURES / "classic.png")
    rows = [
        [row["agent"], plus_minus(row["regret"], row["regret_ci"]), f"{row['best_pulls']:.1%}"]
        for row in result.summary()
    ]
    print_table([["agent", "cumulative regret", "best pulls"], *rows])
