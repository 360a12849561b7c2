"""A log split into training, validation and test, ready to be shared by any number of runs."""

from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np

from ee_gym import checks
from ee_gym.logs import ClickLog, read_log
from ee_gym.logs.header import Columns
from ee_gym.retrieval.metrics import MAX_USERS, HeldOut, Ranks
from ee_gym.retrieval.samples import TrainingRows
from ee_gym.retrieval.split import hold_out, under_ids, without_unused_ids
from ee_gym.retrieval.world import Truth, World

VALIDATION_SHARE = TEST_SHARE = 0.1
VALIDATION_RIVALS, TEST_RIVALS = 1024, 4096
WORLD_TEST_USERS = 256  # expected revenue has no sampling noise of its own, so fewer users suffice
CACHED_IMPRESSIONS = 500_000


class Dataset:
    """Read-only and picklable. Only `rows` reaches training, and only `validation` reaches the reward."""

    def __init__(
        self, log: ClickLog, test: ClickLog, validation_share: float, seed: int, truth: Truth | None = None
    ) -> None:
        self.user_ids, self.item_ids, self.truth = log.user_ids, log.item_ids, truth
        self.has_bids = test.bid is not None
        self.notes: tuple[str, ...] = ()
        training, validation = hold_out(log, validation_share, seed)
        self.rows = TrainingRows(training)
        held = HeldOut(validation, self.rows.clicks)
        self.validation = Ranks(held, self.rows.clicks, VALIDATION_RIVALS) if len(held) else None
        self.test = HeldOut(test, self.rows.clicks, WORLD_TEST_USERS if truth else MAX_USERS)
        self._ideals: dict[int, float] = {}

    def __repr__(self) -> str:
        rows = self.rows
        return f"Dataset({rows.n_users:,} users, {rows.n_items:,} items, {len(rows.positives):,} training clicks)"

    def __deepcopy__(self, memo: dict[int, object]) -> "Dataset":
        return self  # Gymnasium copies an environment's options, and a large log should not be copied with them

    @cached_property
    def test_ranks(self) -> Ranks:
        return Ranks(self.test, self.rows.clicks, TEST_RIVALS)

    def quality(self, top: np.ndarray) -> float:
        """The held-out quality, from 0 to 1, of the top items of `test.users`."""
        if self.truth is None:
            return self.test.quality(top)
        k = top.shape[1]
        if k not in self._ideals:
            self._ideals[k] = self.truth.ideal_revenue(self.test.users, self.rows.clicks, k)
        return min(1.0, float(self.truth.revenue(self.test.users, top).sum(dtype=float) / self._ideals[k]))


def load_dataset(
    log: object,
    columns: Columns = None,
    time_format: str | None = None,
    test_log: object = None,
    split_seed: int = 0,
    test_share: float = TEST_SHARE,
    encoding: str | None = None,
) -> Dataset:
    """Read and split a log. The test clicks are those of `test_log` if there is one."""
    split_seed = checks.integer("split_seed", split_seed, 0)
    whole = read_log(log, columns, time_format, encoding=encoding)
    notes = reading_notes(whole)
    if whole.time is not None and len(np.unique(whole.time[whole.clicked])) < 3:
        notes.append("The clicks have fewer than three distinct times, so a random share is held out.")
        whole = replace(whole, time=None)
    if test_log is None:
        rest, test = hold_out(whole, test_share, split_seed)
        if len(test.users):
            rest = without_unused_ids(rest)
            test = under_ids(test, rest)
    else:
        rest, given = without_unused_ids(whole), read_log(test_log, columns, time_format, encoding=encoding)
        test = under_ids(given, rest)
        notes += [f"Test log: {note}" for note in given.notes if note not in notes]
        notes += _check_overlap(given, test, rest)
    dataset = Dataset(rest, test, VALIDATION_SHARE, split_seed + 1)
    dataset.notes = tuple(notes)
    return dataset


def reading_notes(log: ClickLog) -> list[str]:
    """What of the source does not reach training."""
    if log.weight is None or np.ptp(log.weight) == 0:
        return list(log.notes)
    return [*log.notes, "Training counts each clicked pair once, whatever its weight."]


def _check_overlap(given: ClickLog, test: ClickLog, training: ClickLog) -> list[str]:
    """A note on the test clicks that no model could find. If that is all of them, the logs do not belong together."""
    clicks, findable = np.count_nonzero(given.clicked), np.count_nonzero(test.items < len(training.item_ids))
    if not findable:
        side, tested, trained = "user", given.user_ids, training.user_ids
        if len(test.users):
            side, tested, trained = "item", given.item_ids, training.item_ids
        raise ValueError(
            f"the test log's clicks share no {side} with the training log, so recall would be 0: its {side} ids are "
            f"like {tested[:3].tolist()}, and the training log's like {trained[:3].tolist()}"
        )
    if findable == clicks:
        return []
    return [
        f"Of {clicks:,} test clicks, {clicks - len(test.users):,} are by unknown users and are left out, and "
        f"{len(test.users) - findable:,} are on unknown items and count as misses."
    ]


def world_dataset(world: World, seed: int, episode: int) -> Dataset:
    """One episode's world. Small ones are kept a while, since a comparison meets each once for every agent."""
    return (_recent_world if world.n_impressions <= CACHED_IMPRESSIONS else _new_world)(world, seed, episode)


def _new_world(world: World, seed: int, episode: int) -> Dataset:
    log, truth = world.generate((seed, episode))
    return Dataset(*hold_out(log, TEST_SHARE, 0), VALIDATION_SHARE, 0, truth)


_recent_world = lru_cache(maxsize=24)(_new_world)
