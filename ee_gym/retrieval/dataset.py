"""A log split into training, validation and test, ready to be shared by any number of runs."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from ee_gym import checks
from ee_gym.logs import ClickLog, read_log
from ee_gym.logs.header import Columns
from ee_gym.logs.ids import IdIndex
from ee_gym.retrieval.metrics import HeldOut, Ranks
from ee_gym.retrieval.samples import TrainingRows, impressions
from ee_gym.retrieval.split import as_test_clicks, hold_out, under_ids, with_usable_times, without_unused_ids
from ee_gym.retrieval.world import Truth, World

VALIDATION_SHARE = TEST_SHARE = 0.1
MAX_USERS = 2048  # that a model is judged on
VALIDATION_RIVALS, TEST_RIVALS = 1024, 4096
WORLD_TEST_USERS = 256  # expected revenue has no sampling noise of its own, so fewer users suffice
CACHED_IMPRESSIONS = 500_000
LATEST_DROPPED = 0.1  # the most that an episode's own split leaves off the end of a log with times


class Dataset:
    """Read-only and picklable. Only `rows` reaches training, and only `validation` reaches the reward."""

    def __init__(
        self, log: ClickLog, test: ClickLog, test_impressions: np.ndarray | None, seed: int, truth: Truth | None = None
    ) -> None:
        self.user_ids, self.item_ids, self.truth = log.user_ids, log.item_ids, truth
        self.notes: tuple[str, ...] = ()
        self.source: Source | None = None  # kept where each episode has a split of its own
        training, validation = hold_out(log, VALIDATION_SHARE, seed)
        rows = self.rows = TrainingRows(training)
        held = HeldOut(validation, rows.clicks, MAX_USERS, rows.impressions, seed)
        self.validation = Ranks(held, VALIDATION_RIVALS) if len(held) else None
        self.test = HeldOut(test, rows.clicks, WORLD_TEST_USERS if truth else MAX_USERS, test_impressions, seed)
        self._ideals: dict[int, float] = {}

    def __repr__(self) -> str:
        rows = self.rows
        return f"Dataset({rows.n_users:,} users, {rows.n_items:,} items, {len(rows.positives):,} training clicks)"

    def __deepcopy__(self, memo: dict[int, object]) -> "Dataset":
        return self  # Gymnasium copies an environment's options, and a large log should not be copied with them

    @cached_property
    def test_ranks(self) -> Ranks:
        return Ranks(self.test, TEST_RIVALS)

    def quality(self, top: np.ndarray) -> float:
        """The held-out quality, from 0 to 1, of the top items of `test.users`."""
        if self.truth is None:
            return self.test.quality(top)
        k = top.shape[1]
        if k not in self._ideals:
            self._ideals[k] = self.truth.ideal_revenue(self.test.users, self.rows.clicks, k)
        return min(1.0, float(self.truth.revenue(self.test.users, top).sum(dtype=float) / self._ideals[k]))


@dataclass(frozen=True, eq=False)
class Source:
    """A log, and any test clicks that came with it, under the same ids."""

    log: ClickLog
    test: ClickLog | None = None
    test_impressions: np.ndarray | None = None

    def split(self, seed: int, dropped: float = 0) -> Dataset:
        """A log with times first loses this share of its latest clicks, as no seed would change its split."""
        log = self.log
        if log.time is not None:
            log = hold_out(log, dropped, seed)[0]
        if self.test is not None:
            return Dataset(log, self.test, self.test_impressions, seed + 1)
        rest, test = hold_out(log, TEST_SHARE, seed)
        if len(test.users):
            rest = without_unused_ids(rest)
            test = under_ids(test, rest.user_ids, rest.item_ids)
        return Dataset(rest, test, impressions(rest), seed + 1)

    def episode(self, seed: int, episode: int) -> Dataset:
        """An episode's own split."""
        rng = np.random.default_rng(np.random.SeedSequence((seed, episode), spawn_key=(2,)))
        return self.split(int(rng.integers(2**62)), LATEST_DROPPED * rng.random())


def load_dataset(
    log: object,
    columns: Columns = None,
    time_format: str | None = None,
    test_log: object = None,
    split_seed: int | None = 0,
    encoding: str | None = None,
) -> Dataset:
    """Read and split a log. The test clicks are those of `test_log` if there is one."""
    seed = 0 if split_seed is None else checks.integer("split_seed", split_seed, 0)
    whole = with_usable_times(read_log(log, columns, time_format, encoding=encoding))
    source, notes = Source(whole), whole.notes
    if test_log is not None:
        rest, given = without_unused_ids(whole), read_log(test_log, columns, time_format, encoding=encoding)
        test, shown = as_test_clicks(given, rest.user_ids, rest.item_ids), impressions(given)
        if shown is not None:
            shown = np.append(shown, 0)[IdIndex(given.item_ids.tolist()).codes(rest.item_ids)]
        source = Source(rest, test, shown)
        notes += tuple(note for note in test.notes if note.removeprefix("Test log: ") not in notes)
    dataset = source.split(seed)
    dataset.notes, dataset.source = notes, source if split_seed is None else None
    return dataset


def world_dataset(world: World, seed: int, episode: int) -> Dataset:
    """One episode's world. Small ones are kept a while, since a comparison meets each once for every agent."""
    return (_recent_world if world.n_impressions <= CACHED_IMPRESSIONS else _new_world)(world, seed, episode)


def _new_world(world: World, seed: int, episode: int) -> Dataset:
    log, truth = world.generate((seed, episode))
    return Dataset(*hold_out(log, TEST_SHARE, 0), None, 0, truth)


_recent_world = lru_cache(maxsize=24)(_new_world)
