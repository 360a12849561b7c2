"""DriftingBandit-v0: the means change during the episode."""

from collections.abc import Callable, Sequence

from ee_gym import checks
from ee_gym.bandits.problem import Problem
from ee_gym.kernels.casts import uint64
from ee_gym.kernels.maths import Int
from ee_gym.kernels.random import Noise, part, uniform


class Drifting(Problem):
    """Tastes that drift, change at once, or follow your own table.

    With `drift="gradual"` each mean moves in a straight line to a new draw from `prior` every `period` steps. With
    `"abrupt"` all means are drawn anew at random times, `period` steps apart on average. `means` is instead a table
    with a row for each step; with a longer `horizon`, each row lasts an equal share of it. Regret is measured against
    the best arm of each step.
    """

    def __init__(
        self,
        n_arms: int | None = None,
        horizon: int | None = None,
        drift: str = "gradual",
        period: int = 2000,
        means: Sequence[Sequence[float]] | None = None,
        reward: str = "bernoulli",
        noise: float | None = None,
        prior: tuple[float, float] | None = None,
    ) -> None:
        if means is not None and prior is not None:
            raise ValueError("give a table of means or a prior to draw them from, not both")
        if means is not None and (drift, period) != ("gradual", 2000):
            raise ValueError("a table of means says how they change: leave out drift and period")
        rows, columns = (10_000, 10) if means is None else checks.array("means", means, 2).shape
        super().__init__(
            columns if n_arms is None else n_arms, rows if horizon is None else horizon, reward, noise, prior
        )
        self.period = checks.horizon("period", period)
        moves = {"gradual": self._glide, "abrupt": self._jump}
        self.move: Callable[[Int, Int, Noise], None] = moves[checks.choice("drift", drift, moves)]
        if means is not None:
            self.table, self.move = self.check_means(means, 2), self._follow_table
        self.goal, self.slope = self.per_arm(), self.per_arm()

    def start(self, lane: Int, noise: Noise) -> None:
        for arm in range(uint64(self.n_arms)):
            self.goal[arm, lane] = self.draw_mean(part(noise, arm))

    def advance(self, lane: Int, t: Int, noise: Noise) -> None:
        self.move(lane, t, noise)

    def _glide(self, lane: Int, t: Int, noise: Noise) -> None:
        left = self.period - t % self.period
        if left == self.period:
            for arm in range(uint64(self.n_arms)):
                goal = self.draw_mean(part(noise, arm))
                self.slope[arm, lane] = (goal - self.goal[arm, lane]) / self.period
                self.goal[arm, lane] = goal
        for arm in range(uint64(self.n_arms)):
            self.means[arm, lane] = self.goal[arm, lane] - left * self.slope[arm, lane]
        self.find_top(lane)

    def _jump(self, lane: Int, t: Int, noise: Noise) -> None:
        if t == 0 or uniform(noise) * self.period < 1:
            for arm in range(uint64(self.n_arms)):
                self.means[arm, lane] = self.draw_mean(part(noise, arm))
            self.find_top(lane)

    def _follow_table(self, lane: Int, t: Int, noise: Noise) -> None:
        rows = min(len(self.table), self.horizon)
        for arm in range(uint64(self.n_arms)):
            self.means[arm, lane] = self.table[t * rows // self.horizon, arm]
        self.find_top(lane)
