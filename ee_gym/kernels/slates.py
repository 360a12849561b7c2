"""What both sides of a slate, the page and the policy, must agree on."""

from ee_gym.arrays import Ints
from ee_gym.kernels.jit import kernel
from ee_gym.kernels.maths import Int


@kernel
def is_repeat(arms: Ints, slot: Int) -> bool:
    """Whether the slot's arm also stands higher on the page. A repeat earns nothing, and teaches nothing."""
    found = False
    for earlier in range(slot):
        found |= arms[earlier] == arms[slot]
    return found
