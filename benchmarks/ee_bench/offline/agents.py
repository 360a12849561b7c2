"""Agents as fixed policies: one that is given as it stands, and one that first learns from other folds of the log."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TypeAlias, TypeGuard

import numpy as np

from ee_agents import Agent, Catalog, Policy
from ee_agents.specs import class_of
from ee_bench.offline.log import Block, Log, sample
from ee_bench.offline.policies import Target
from ee_gym import checks, storage
from ee_gym.arrays import Floats, Ints
from ee_gym.logs.encoder import Encoder
from ee_gym.logs.features import Feature
from ee_gym.logs.table import listed

Trained: TypeAlias = Agent | Catalog
Untrained: TypeAlias = str | type[Agent] | partial[Agent]
_SAMPLE = 20_000  # rows to fit an encoder on
_BATCH = 100_000  # rows to learn at a time
_PROBES = 200  # users on whom the folds' policies are compared


def is_untrained(policy: object) -> TypeGuard[Untrained]:
    return class_of(policy) is not None


def load(path: storage.PathLike) -> Trained:
    if not Path(path).is_file():
        raise ValueError(f"there is no saved agent or catalog at {os.fspath(path)!r}")
    return Catalog.load(path) if storage.kind_of(path) == "catalog" else Agent.load(path)


def columns_of(policy: Trained) -> tuple[str, ...]:
    """The columns that it was built on, if it knows their names."""
    if isinstance(policy, Catalog):
        return tuple(policy.feature_names)
    encoder = _encoder_of(policy)
    return tuple(column.name for column in encoder.columns) if encoder else ()


def _encoder_of(agent: Agent) -> Encoder | None:
    saved = agent.task.details.get("encoder")
    return Encoder.from_json(saved) if saved else None


class Saved(Target):
    """An agent or a catalog, which learns nothing more."""

    def __init__(self, log: Log, policy: Trained) -> None:
        super().__init__(log)
        self._policy, self._columns = policy, columns_of(policy)
        if isinstance(policy, Catalog):
            self.by_user, self._encoder, slots = policy.contextual, None, policy.slots
            self._places = self.places(policy.items)
        elif policy.task.copies:
            raise ValueError(f"it is a batch of {policy.task.copies:,} agents: give one")
        else:
            self.by_user = policy.contextual if isinstance(policy, Policy) else policy.task.n_features > 0
            self._encoder, slots = _encoder_of(policy), policy.task.slots or 1
            self._places = self._places_of_arms(policy.n_arms)
        self._slot_of = self._slots(slots)
        self._for_all = None if self.by_user else np.reshape(policy.probabilities(None), (1, slots, -1))

    def chances(self, block: Block) -> Floats:
        chances = self._for_all
        if chances is None:
            chances = self._probabilities(block.rows).reshape(len(block.rows), -1, len(self._places))
        return self.arranged(chances[:, self._slot_of[block.slot]], self._places)

    def _probabilities(self, rows: Ints) -> Floats:
        table = self.log.table(self._columns or self.log.features, rows)
        if isinstance(self._policy, Catalog) and self._columns:
            return self._policy.probabilities(table)
        vectors = self._encoder.transform(table).toarray() if self._encoder else _vectors(table)
        if isinstance(self._policy, Catalog | Policy):
            return self._policy.probabilities(vectors)
        return np.array([self._policy.probabilities(vector) for vector in vectors])

    def _places_of_arms(self, n_arms: int) -> Ints:
        """An arm is the item of its number or, as in replay, of its place among the log's items."""
        if n_arms == self.log.n_items:
            return np.arange(n_arms)
        if set(self.log.item_ids) <= set(map(str, range(n_arms))):
            return self.places(range(n_arms))
        raise ValueError(
            f"it has {n_arms:,} arms, and the log has {self.log.n_items:,} items that are not numbers of arms: "
            "give a Catalog, which knows its items"
        )

    def _slots(self, slots: int) -> list[int]:
        """The policy's slot for each of the log's positions. A policy with one slot fills them all alike."""
        if slots == 1:
            return [0] * self.log.n_slots
        positions = self.log.positions
        if positions is None:
            raise ValueError(f"it fills {slots} slots, and the log has no position column")
        if len(positions) != slots:
            raise ValueError(f"it fills {slots} slots, and the log has {len(positions)} positions")
        return list(range(slots))


def _vectors(table: Mapping[str, Feature]) -> Floats:
    if not table:
        raise ValueError("it takes a vector of numbers: name their columns, in order, with features=")
    if texts := [name for name, cells in table.items() if cells.dtype == object]:
        raise ValueError(f"it takes a vector of numbers, and there is text in {listed(texts)}")
    return np.column_stack(list(table.values()))


class Learner(Target):
    """For each fold, a new catalog that has learnt from the others."""

    def __init__(self, log: Log, policy: Untrained, seed: int) -> None:
        super().__init__(log)
        self._policy, self._seed = policy, seed
        generator = np.random.default_rng(seed)
        self._sample = sample(np.arange(log.size), _SAMPLE, generator)
        self._probes = Block(sample(self._sample, _PROBES, generator), 0)
        self._probed: dict[range, Floats] = {}
        self._fills_pages = log.n_slots <= min(log.n_items, checks.MAX_SLOTS)  # or it treats all positions alike
        self._is_greedy = not getattr(class_of(policy), "randomised", False)
        self.by_user = self._untaught().contextual
        if self.by_user and not log.features:
            raise ValueError("it chooses by the user: name the log's columns that describe them, with features=")

    def _untaught(self) -> Catalog:
        log = self.log
        slots, users = log.n_slots if self._fills_pages else 1, log.table(log.features, self._sample) or None
        reward = None if log.bounds == (0, 1) else "real"
        return Catalog(log.item_ids, self._policy, slots, self._seed, features=users, reward=reward)

    def hold_out(self, folds: range) -> None:
        if folds in self._probed:
            return
        log, catalog = self.log, self._untaught()
        ids, training = np.array(log.item_ids, object), log.training_rows(folds)
        for rows in np.split(training, range(_BATCH, len(training), _BATCH)):
            context = log.table(log.features, rows) if self.by_user else None
            positions = log.slots[rows] if self._fills_pages else None
            catalog.learn(ids[log.items[rows]], log.reward[rows], positions, context)
        self._taught = Saved(log, catalog)
        self._probed[folds] = self._taught.chances(self._probes)
        probed = np.array(list(self._probed.values()))
        is_even = np.allclose(probed[..., :-1], 1 / log.n_items)
        # A policy that takes the best estimate may be the same on every fold, and still be all luck.
        self.inflation = 2.0 if self._is_greedy and not is_even else 1 + _share_of_luck(probed)

    def chances(self, block: Block) -> Floats:
        return self._taught.chances(block)


def _share_of_luck(chances: Floats) -> float:
    """How much of a learnt policy is owed to chance, by the jackknife over the first axis, which is the folds.

    Each fold teaches the policies that the others are scored on, so their errors are correlated. That can as much as
    double the variance, if the policy is all luck.
    """
    folds = len(chances)
    return min(float(folds * chances.var(0).sum() / np.square(chances).mean(0).sum()), 1.0)
