"""How much each slot of a page is looked at, learnt from its clicks."""

import numpy as np
from numpy.typing import ArrayLike

from ee_gym import checks
from ee_gym.arrays import Floats, Ints
from ee_gym.task import usual_attention

PRIOR_SD = 0.4  # of the log of a slot's attention, about `usual_attention`
STEPS = 20  # the most in one fit


class Attention:
    """Values that are given."""

    def __init__(self, values: ArrayLike) -> None:
        self.values = np.array(values, np.float64)

    def grow(self, n_arms: int) -> None:
        pass

    def retire(self, arms: list[int]) -> None:
        """Note that these arms have gone to new items."""

    def count(self, arms: Ints, slots: Ints, rewards: Floats) -> None:
        """Take in some impressions."""

    def state(self) -> dict[str, Floats]:
        return {name: values.copy() for name, values in vars(self).items()}

    @staticmethod
    def of(state: dict[str, Floats]) -> "Attention":
        attention = Learnt(*state["views"].shape) if "views" in state else Attention(state["values"])
        vars(attention).update(state)
        return attention


class Learnt(Attention):
    """A click rate is the item's own times its slot's attention.

    Better items stand higher, so the slots' plain click rates would overstate the fall. Only how each item's own clicks
    are shared among the slots counts here: given their number, they are multinomial in views x attention.
    """

    def __init__(self, n_arms: int, slots: int) -> None:
        super().__init__(usual_attention(slots))
        self.views, self.clicks = checks.zeros((n_arms, slots)), checks.zeros((n_arms, slots))
        # A Normal belief in the logs, from the prior and the items that have gone.
        self.precision, self.pull = np.eye(slots) / PRIOR_SD**2, np.log(self.values) / PRIOR_SD**2
        self.wait = np.zeros(2)  # the clicks so far, and their number at the next fit

    def grow(self, n_arms: int) -> None:
        more = (0, n_arms - len(self.views)), (0, 0)
        self.views, self.clicks = np.pad(self.views, more), np.pad(self.clicks, more)

    def retire(self, arms: list[int]) -> None:
        logs = np.log(self.values)
        slope, curvature = _evidence(self.views[arms], self.clicks[arms], logs)
        self.precision, self.pull = self.precision + curvature, self.pull + slope + curvature @ logs
        self.views[arms] = self.clicks[arms] = 0

    def count(self, arms: Ints, slots: Ints, rewards: Floats) -> None:
        """Any reward but zero is a click. It fits again once there are a tenth more clicks."""
        cells = arms * len(self.values) + slots
        clicked = cells[rewards != 0]
        np.add.at(self.views.reshape(-1), cells, 1.0)
        np.add.at(self.clicks.reshape(-1), clicked, 1.0)
        self.wait[0] += len(clicked)
        if self.wait[0] > self.wait[1]:
            self.wait[1] = 1.1 * self.wait[0]
            self._fit()

    def _fit(self) -> None:
        """Newton's method, for the likeliest logs."""
        logs = np.log(self.values)
        for _ in range(STEPS):
            slope, curvature = _evidence(self.views, self.clicks, logs)
            step = np.linalg.solve(self.precision + curvature, slope + self.pull - self.precision @ logs)
            longest = np.abs(step).max()
            logs += step / max(longest, 1)
            if longest < 1e-3:
                break
        self.values = np.exp(logs - logs.max())


def attention_for(given: ArrayLike | None, n_arms: int, slots: int) -> Attention:
    if given is None:
        return Learnt(n_arms, slots) if slots > 1 else Attention([1])
    values = checks.array("attention", given, 1, 1 / checks.MAX_REWARD, 1)
    if len(values) != slots:
        raise ValueError(f"attention must have a value for each of the {slots} slots, not {len(values)}")
    return Attention(values)


def _evidence(views: Floats, clicks: Floats, logs: Floats) -> tuple[Floats, Floats]:
    """The slope of some items' log-likelihood in the logs of the attention, and how sharply it curves down."""
    clicked = clicks.any(1)
    shares, totals = views[clicked] * np.exp(logs), clicks[clicked].sum(1, keepdims=True)
    shares /= shares.sum(1, keepdims=True)
    expected = shares * totals
    return (clicks[clicked] - expected).sum(0), np.diag(expected.sum(0)) - expected.T @ shares
