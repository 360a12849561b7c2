"""The compiled side of a policy's `act`, `update`, `reset` and `probabilities`.

`state` points to (policy, chooser). Arguments have been checked, except where a function says otherwise.
"""

from typing import Any

from numpy import uint64

from ee_gym.checks import MAX_REWARD
from ee_gym.kernels.jit import compiled, kernel
from ee_gym.kernels.simd import WIDTH
from ee_gym.kernels.structs import unpack

BROKEN, OVERRUN = -1, -2


@kernel
def _see(policy: Any, lane: Any) -> None:
    policy.see(lane, policy.features[lane])


@kernel
def _acceptable(policy: Any, arm: int, reward: float) -> bool:
    return 0 <= arm < policy.n_arms and policy.lowest <= reward <= policy.highest


@compiled(_nrt=False)
def act(state: Any, limit: int, out: Any) -> int:
    """Choose for every lane. Returns BROKEN if a score is NaN, OVERRUN if a lane is at step `limit`, else 0."""
    policy, chooser = unpack(state)
    lanes, first, status = uint64(len(out)), uint64(0), 0
    while first < lanes:  # after a partial reset, lanes are at different steps
        t, last = policy.t[first], first
        while last < min(lanes, first + uint64(max(policy.tile, WIDTH))) and policy.t[last] == t:
            _see(policy, last)
            last += uint64(1)
        chooser.choose(policy, first, last, t)
        for lane in range(first, last):
            out[lane], policy.t[lane] = chooser.arms[lane], t + 1
        first, status = last, OVERRUN if t == limit else status
    return BROKEN if chooser.broken[0] else status


@compiled(nogil=False, _nrt=False)
def act_one(state: Any, limit: int) -> int:
    """The only lane's arm, or one of the codes of `act`."""
    policy, chooser = unpack(state)
    _see(policy, uint64(0))
    chooser.choose(policy, uint64(0), uint64(1), policy.t[0])
    policy.t[0] += 1
    return BROKEN if chooser.broken[0] else OVERRUN if policy.t[0] == limit + 1 else chooser.arms[0]


@compiled(_nrt=False)
def update(state: Any, arms: Any, rewards: Any, where: Any) -> int:
    """Returns the first lane whose arm or reward is out of range, with nothing changed, or else -1."""
    policy, _ = unpack(state)
    for lane in range(len(arms)):
        if where[lane] and not _acceptable(policy, arms[lane], rewards[lane]):
            return lane
    for each in range(uint64(len(arms))):
        if where[each]:
            _see(policy, each)
            policy.learn(uint64(arms[each]), each, rewards[each])
    return -1


@compiled(nogil=False, _nrt=False)
def update_one(state: Any, arm: int, reward: float) -> bool:
    """False, with nothing changed, if the arm or the reward is out of range."""
    policy, _ = unpack(state)
    if not _acceptable(policy, arm, reward):
        return False
    _see(policy, uint64(0))
    policy.learn(uint64(arm), uint64(0), reward)
    return True


@compiled(_nrt=False)
def reset(state: Any, where: Any, arms: Any) -> None:
    """Forget the marked arms or, if `arms` is empty, begin the marked lanes anew."""
    policy, chooser = unpack(state)
    for lane in range(uint64(len(where))):
        if where[lane] and not arms.size:
            chooser.begin(policy, lane)
        elif where[lane]:
            for arm in range(uint64(policy.n_arms)):
                if arms[lane, arm]:
                    policy.forget(arm, lane)


@compiled(_nrt=False)
def count_wins(state: Any, samples: int, wins: Any, opened: Any) -> None:
    """The chooser must be a `Prober`."""
    policy, prober = unpack(state)
    for lane in range(uint64(len(wins))):
        _see(policy, lane)
        prober.count_wins(policy, lane, samples, wins[lane])
        prober.share_opening(policy, lane, opened[lane])


@compiled(nogil=False, _nrt=False)
def features_fit(state: Any) -> bool:
    """Whether every feature is finite and within the limit."""
    fit = True
    for value in unpack(state)[0].features.flat:
        fit &= abs(value) <= MAX_REWARD
    return fit
