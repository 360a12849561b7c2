"""Which of a slate's rewards reach a policy's `learn`, which knows nothing of slates."""

from typing import TYPE_CHECKING, ClassVar

import numpy as np

from ee_gym.arrays import Floats
from ee_gym.compiler.structs import Constant
from ee_gym.kernels.maths import Int, Real
from ee_gym.state import Stateful

if TYPE_CHECKING:
    from ee_agents.policy import Policy

WHOLE = 1 - 1e-9  # ten looks of 0.1 add up to less than 1


def make_feedback(policy: "Policy") -> "Feedback":
    kinds = {None: Feedback, "cascade": Cascade, "position": ByPosition}
    return kinds[policy.task.click_model](policy)


class Feedback(Stateful):
    """For one arm at a time. The rules have no branches, as a click is as hard to predict for a processor."""

    compiled_methods: ClassVar[tuple[str, ...]] = ("forget", "teaches")

    def __init__(self, policy: "Policy") -> None:
        self.share_state(policy)

    def forget(self, arm: Int, lane: Int) -> None:
        pass

    def teaches(self, arm: Int, lane: Int, rewards: Floats, slot: Int) -> bool:
        """Whether the policy is to learn `rewards[slot, lane]`. It must be asked once for each slot."""
        return True


class Cascade(Feedback):
    """The slots below the last click were not seen."""

    def __init__(self, policy: "Policy") -> None:
        super().__init__(policy)
        self.slots = Constant(policy.task.slots or 1)

    def teaches(self, arm: Int, lane: Int, rewards: Floats, slot: Int) -> bool:
        clicked = reached = False
        for other in range(self.slots):
            clicked |= rewards[other, lane] != 0
            reached |= (rewards[other, lane] != 0) & (other >= slot)
        return reached | (not clicked)


class ByPosition(Feedback):
    """An impression is a share of a look, its slot's attention, so an arm's mean is its rewards over its looks.

    That is the estimate of Komiyama, Honda and Nakagawa (2015). A policy counts whole pulls, so it is given every
    click at once, and a miss each time the arm's looks pass its pulls by one.
    """

    compiled_methods = (*Feedback.compiled_methods, "completes_look")

    def __init__(self, policy: "Policy") -> None:
        super().__init__(policy)
        self.attention = np.array(policy.task.attention)
        self.spare_looks = self.per_arm(name="position.spare_looks")

    def forget(self, arm: Int, lane: Int) -> None:
        self.spare_looks[arm, lane] = 0

    def teaches(self, arm: Int, lane: Int, rewards: Floats, slot: Int) -> bool:
        return self.completes_look(arm, lane, rewards[slot, lane], self.attention[slot])

    def completes_look(self, arm: Int, lane: Int, reward: Real, attention: Real) -> bool:
        """The same for an impression on its own, which had the chance `attention` of being seen."""
        looks = self.spare_looks[arm, lane] + attention
        counts = (reward != 0) | (looks >= WHOLE)
        self.spare_looks[arm, lane] = looks - counts
        return counts
