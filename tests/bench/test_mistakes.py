"""A mistake in a user's policy is an error at their line, through every interface. The line is marked "# here"."""

import random

import gymnasium as gym
import numba
import numpy as np
import pytest
from scipy import stats

from ee_agents import UCB, Averaging, LinUCB, Policy, Softmax, Task, ThompsonSampling, play
from ee_bench import compare
from ee_gym.bandits import Problem
from ee_gym.kernels.jit import kernel
from ee_gym.kernels.maths import log
from ee_gym.kernels.random import beta, normal


class Base(Policy):
    def __init__(self, env, seed=None):
        super().__init__(env, seed)
        self.value, self.seen, self.n = self.per_arm(), self.per_lane(), 0
        self.other = self.per_arm()
        self.table, self.names, self.rng = np.ones(self.n_arms), ["a"], np.random.default_rng(0)

    def score(self, arm, lane, t, noise):
        return self.value[arm, lane]

    def learn(self, arm, lane, reward):
        self.value[arm, lane] += reward

    def forget(self, arm, lane):
        self.value[arm, lane] = 0


MISTAKES = {}


def mistake(phrase):
    return lambda kind: MISTAKES.setdefault(kind.__name__, (kind, phrase))[0]


@mistake(r"\[arm, lane\]")
class Swapped(Base):
    def score(self, arm, lane, t, noise):
        return self.value[lane, arm]  # here


@mistake(r"\[arm, lane\]")
class NoLane(Base):
    def learn(self, arm, lane, reward):
        self.value[arm] += reward  # here


@mistake(r"\[arm, lane\]")
class SetsEveryLane(Base):
    def forget(self, arm, lane):
        self.value[arm] = 0  # here


@mistake(r"\[arm, lane\]")
class FirstLane(Base):
    def score(self, arm, lane, t, noise):
        return self.value[arm, 0]  # here


@mistake(r"\[lane\]")
class ArmForLane(Base):
    def learn(self, arm, lane, reward):
        self.seen[arm] += 1  # here


@mistake(r"\[arm, lane\]")
class SwappedAfterAChoice(Base):
    def learn(self, arm, lane, reward):
        values = self.value if reward else self.other
        values[lane, arm] += 1  # here


@mistake(r"\[arm, lane\]")
class NoLaneInALoop(Base):
    def forget(self, arm, lane):
        for values in (self.value, self.other):
            values[arm] = 0  # here


@mistake(r"\[arm, lane\]")
class SwappedInAHelper(Base):
    def score(self, arm, lane, t, noise):
        return self.read(arm, lane)

    def read(self, which, run):
        return self.value[run, which]  # here


@mistake(r"\[arm, lane\]")
class FirstLaneInAnInnerFunction(Base):
    def learn(self, arm, lane, reward):
        def put(value):
            self.value[arm, 0] = value  # here

        put(reward)


@kernel
def row_sum(values, arm):
    return values[arm].sum()  # here


@mistake("every run's state")
class AllLanesInAKernel(Base):
    source = row_sum

    def score(self, arm, lane, t, noise):
        return row_sum(self.value, arm)


@mistake(r"\[arm, lane\]")
class SwappedInTheBelief(ThompsonSampling):
    def score(self, arm, lane, t, noise):
        return self.belief.a[lane, arm]  # here


@mistake("out of range")
class SeesWithoutBeingContextual(Base):
    def see(self, lane, features):
        self.seen[lane] = features[0]  # here


@mistake("NaN")
class LogOfANegative(Base):
    def score(self, arm, lane, t, noise):  # here
        return log(self.value[arm, lane] - 2)


@mistake("every run's state")
class SumsAllLanes(Base):
    def score(self, arm, lane, t, noise):
        return self.value[arm, lane] / (1 + self.value.sum())  # here


@mistake(r"def score\(self, arm, lane, t, noise\)")
class NoLaneParameter(Base):
    def score(self, arm, t, noise):  # here
        return 0.0


@mistake(r"def learn\(self, arm, lane, reward\)")
class Reordered(Base):
    def learn(self, lane, arm, reward):  # here
        self.value[arm, lane] += reward


@mistake("out of range")
class OneTooFar(Base):
    def learn(self, arm, lane, reward):
        for other in range(self.n_arms + 1):
            self.value[other, lane] *= 0.9  # here


@mistake("out of range")
class TooFarLate(Base):
    def score(self, arm, lane, t, noise):
        return self.table[t // 10]  # here


@kernel
def entry(row, place):
    return row[place]  # here


@mistake("out of range")
class TooFarInAKernel(Base):
    source = entry

    def score(self, arm, lane, t, noise):
        return entry(self.value[:, lane], int(arm) + 1)


@mistake("arm is out of range")
class RecordsNextArm(UCB):
    def learn(self, arm, lane, reward):
        self.record(int(arm) + 1, lane, 1, reward)  # here


@mistake(r"self.record\(arm, lane")
class RecordsWithNoLane(UCB):
    def learn(self, arm, lane, reward):
        self.record(arm, 1, reward)  # here


@mistake("whole pulls")
class RecordsHalfAPull(UCB):
    def learn(self, arm, lane, reward):
        self.record(arm, lane, 0.5, reward)  # here


@mistake("per_arm")
class SharedState(Base):
    def learn(self, arm, lane, reward):
        self.table[arm] += reward  # here


@mistake("per_lane")
class SharedNumber(Base):
    def learn(self, arm, lane, reward):
        self.n += 1  # here


@mistake("may not create an array")
class Allocates(Base):
    def score(self, arm, lane, t, noise):
        scratch = np.zeros(3)  # here
        return scratch[0]


@mistake("may not create an array")
class AllocatesByArithmetic(Base):
    def score(self, arm, lane, t, noise):
        return (self.value[:, lane] * 2).max()  # here


@mistake("may not create an array, a list")
class MakesAList(Base):
    def score(self, arm, lane, t, noise):
        pair = [self.value[arm, lane], 1.0]  # here
        return pair[0]


@mistake("`noise`")
class NumpyRandom(Base):
    def score(self, arm, lane, t, noise):
        return np.random.beta(1, 1)  # here  # noqa: NPY002


@mistake("`noise`")
class PythonRandom(Base):
    def score(self, arm, lane, t, noise):
        return random.random()  # here


@numba.njit
def jitter():
    return np.random.normal()  # here  # noqa: NPY002


@mistake("`noise`")
class RandomInOwnJit(Base):
    source = jitter.py_func

    def score(self, arm, lane, t, noise):
        return jitter()


@mistake("`noise`")
class OwnGenerator(Base):
    def score(self, arm, lane, t, noise):
        return self.rng.normal()  # here


@mistake("above zero")
class ZeroShape(Base):
    def score(self, arm, lane, t, noise):
        return 1.0 * (beta(noise, self.value[arm, lane], 1) > 0.5)  # here


@mistake("Unknown attribute 'names'")
class ReadsAList(Base):
    def score(self, arm, lane, t, noise):
        return len(self.names)  # here


@mistake("one number")
class NoReturn(Base):
    def score(self, arm, lane, t, noise):  # here
        return 1.0 if t > 3 else None


@mistake("NaN")
class GivesNaN(Base):
    def score(self, arm, lane, t, noise):  # here
        return self.value[arm, lane] / self.seen[lane]


@mistake("super")
class CallsSuper(UCB):
    def learn(self, arm, lane, reward):
        super().learn(arm, lane, reward)  # here


def unmarked(x):
    return x


@mistake("@kernel")
class PlainHelper(Base):
    def score(self, arm, lane, t, noise):
        return unmarked(1.0)  # here


@pytest.mark.parametrize("name", MISTAKES)
def test_a_policys_mistake(name, assert_points_at_the_mark):
    kind, phrase = MISTAKES[name]
    with pytest.raises(ValueError, match=phrase) as error:
        compare("Bandit-v0", [kind], n_arms=32, runs=32, horizon=400)
    assert_points_at_the_mark(error.value, kind)


@pytest.mark.parametrize("kind", [Swapped, OneTooFar, SharedState, NumpyRandom, GivesNaN])
@pytest.mark.parametrize("arms", [1, 40])
def test_it_is_the_same_error_in_a_single_loop(kind, arms, assert_points_at_the_mark):
    env = gym.make("Bandit-v0", n_arms=arms)
    with pytest.raises(ValueError, match=MISTAKES[kind.__name__][1]) as error:
        list(play(env, kind(env, 0), 50))
    assert_points_at_the_mark(error.value, kind)


def test_a_copy_of_state_is_refused():
    class Copies(Base):
        def __init__(self, env, seed=None):
            super().__init__(env, seed)
            self.count = self.per_lane() + 1

    with pytest.raises(ValueError, match=r"stores a copy.*self\.count"):
        Copies(3)


def test_a_base_classs_state_cannot_be_replaced_by_another_shape():
    class Weighted(LinUCB):
        def __init__(self, env, seed=None):
            super().__init__(env, seed)
            self.weights = self.per_arm()

    class OwnMeans(Problem):
        def __init__(self):
            super().__init__(3, 10)
            self.means = np.array([0.1, 0.5, 0.9])

    for build in (lambda: Weighted(Task(3, n_features=4)), OwnMeans):
        with pytest.raises(AttributeError, match="is state, indexed"):
            build()


@pytest.mark.parametrize(("name", "saved_as", "phrase"), [("x", "value", "two arrays"), ("played", None, "of a rule")])
def test_names_that_clash(name, saved_as, phrase):
    class Clashing(Base):
        def __init__(self, env, seed=None):
            super().__init__(env, seed)
            setattr(self, name, self.per_arm(name=saved_as))

    with pytest.raises(ValueError, match=phrase):
        Clashing(3).act(None)


@kernel
def pick(values, row, column):
    return values[row, column]


class Sound(Averaging):
    """The same as UCB, written in the other ways that are allowed."""

    def score(self, a, k, step, _):
        means, widths = self.mean, self.width
        either = means if step % 2 else self.mean
        return max(either[..., k][a], pick(means, a, k), -widths[a, k]) + self.bonus(int(a) - self.n_arms, k, step)

    def bonus(self, which, run, step):
        return np.sqrt(np.float32(2) * log(step + 1)) * self.width[which][run]

    def learn(self, arm, lane, reward):
        def pulls():
            return self.pulls[arm, lane]

        same = lane
        self.record(arm, np.uint64(same), 1, reward + 0 * pulls())


def test_sound_rules_are_not_refused():
    np.testing.assert_array_equal(*compare("Bandit-v0", [Sound, UCB], runs=64, horizon=200).regret.values())


class Coin(ThompsonSampling):
    """Arm 0 scores 1 where a draw from a symmetric Beta is above a half. Its base's score is two-pass."""

    def __init__(self, env, seed=None, *, shape):
        super().__init__(env, seed)
        self.shape = shape

    def score(self, arm, lane, t, noise):
        return 1.0 * (beta(noise, self.shape, self.shape) > 0.5) if arm == 0 else 0.5


@pytest.mark.parametrize("shape", [0.5, 1.0, 3.0])
@pytest.mark.parametrize("arms", [2, 200])
def test_beta_is_exact_inside_a_comparison(shape, arms):
    chosen = Coin(Task(arms, 20_000), 0, shape=shape).act(None)
    assert stats.binomtest(int((chosen == 0).sum()), 20_000).pvalue > 1e-3


@pytest.mark.parametrize("base", [UCB, Softmax])
def test_a_new_score_does_not_inherit_the_old_ones_probabilities(base):
    class Noisy(base):
        def score(self, arm, lane, t, noise):
            return arm + normal(noise)

    agent = Noisy(2, 0)
    agent.act(None), agent.act(None), agent.update(None, 0, 1.0), agent.update(None, 1, 0.0)
    assert agent.probabilities(None)[1] == pytest.approx(stats.norm.cdf(0.5**0.5), abs=4 * 0.005)
