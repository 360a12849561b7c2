"""`Catalog`: an agent for a service, whose items have ids, and come and go."""

import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ee_agents import saving
from ee_agents.agent import AGENTS, Agent
from ee_agents.catalog import contexts, history
from ee_agents.catalog.attention import Attention, Learnt, attention_for
from ee_agents.catalog.building import PolicyLike, builder, contexts_for
from ee_agents.catalog.choice import Choice
from ee_agents.catalog.contexts import Context, Contexts
from ee_agents.catalog.files import SavedCatalog
from ee_agents.catalog.forks import fork_safe_lock
from ee_agents.catalog.items import REMOVED, Id, Ids, Items, checked
from ee_agents.catalog.players import is_compiled, make_player
from ee_gym import checks, storage
from ee_gym.arrays import Floats, Ints, Mask
from ee_gym.logs.header import Columns, Features
from ee_gym.logs.impressions import read_impressions
from ee_gym.task import Task

_NO_FEATURES = np.zeros((1, 0))


class Catalog:
    """Chooses among items by id, gives each choice's propensity, and learns from rows of a log.

    Args:
        items: ids, each text or a whole number.
        policy: a name such as "ucb:c=1", a class, a `functools.partial` of one, or an agent to go on from, whose
            first arms are the items.
        slots: how many items a page shows.
        seed: with None, each fork, copy and load draws apart from the others.
        features: for a contextual policy, their number or a sample of contexts. By default, those of the first context.
        reward: "real" or "gaussian" for rewards outside [0, 1].
        attention: each slot's chance of being seen. By default it is learnt.
    """

    def __init__(
        self,
        items: Ids = (),
        policy: PolicyLike = "hierarchical-thompson",
        slots: int = 1,
        seed: int | None = None,
        *,
        features: object = None,
        reward: str | None = None,
        attention: ArrayLike | None = None,
    ) -> None:
        ids, slots = list(checked(items).values()), checks.integer("slots", slots, 1, checks.MAX_SLOTS)
        kind, build = builder(policy)
        known = policy.task if isinstance(policy, Agent) else Task(1)
        if known.copies:
            raise ValueError(f"a catalog takes an agent for one environment, and this is a batch of {known.copies}")
        if reward is not None:
            checks.choice("reward", reward, ("bernoulli", "real", "gaussian"))
        if slots > 1 and not is_compiled(kind):
            raise ValueError(f"only a compiled Policy can fill {slots} slots, and {kind.name} is not one")
        self._contexts = contexts_for(kind, features, known)
        n_arms = max(len(ids), slots, known.n_arms)
        page = Task(n_arms, slots=slots, click_model="position")
        task = replace(
            page if is_compiled(kind) else Task(n_arms),
            reward_kind=reward or known.reward_kind,
            noise=known.noise,
            n_features=self._contexts.width if self._contexts else 1,
        )
        self._player = make_player(build(task, seed))
        if isinstance(policy, Agent) and len(ids) > known.n_arms:
            self._player.agent.reset(arms=list(range(known.n_arms, len(ids))))
        self._items = Items([*ids], [])
        self._items.grow(n_arms)
        self._attention = attention_for(attention, n_arms, slots)
        self._start()

    def _start(self) -> None:
        self._lock = fork_safe_lock()
        self._remembered: tuple[bytes, Floats] | None = None  # a steady policy's last allowed arms, and its chances

    @property
    def items(self) -> list[Id]:
        """Those that it now has, in the order of `probabilities`."""
        with self._lock:
            return [item for item in self._items.ids if item is not None]

    @property
    def slots(self) -> int:
        return self._player.agent.task.slots or 1

    @property
    def attention(self) -> list[float]:
        """Each position's chance of being seen, as given or as learnt so far."""
        return self._attention.values.tolist()

    @property
    def contextual(self) -> bool:
        """Whether its policy reads a context. Otherwise one is only passed on to the log."""
        return self._player.agent.task.n_features > 0

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self._contexts.names if self._contexts else ()

    def __repr__(self) -> str:
        return f"Catalog({len(self.items):,} items, policy={self._player.agent.name!r}, slots={self.slots})"

    # Items

    def add(self, items: Ids) -> None:
        """Start these items as new ones. One that it has already keeps what was learnt of it."""
        ids = checked(items)
        with self._lock:
            new = {text: item for text, item in ids.items() if not self._items.has(text)}
            if (short := len(new) - len(self._items.free)) > 0:
                self._grow(short)
            if new:
                arms = [self._items.add(text, item) for text, item in new.items()]
                self._player.agent.reset(arms=arms)
                self._attention.retire(arms)
                self._remembered = None

    def remove(self, items: Ids) -> None:
        """Stop showing these items. Rewards that arrive for them later are dropped."""
        with self._lock:
            for arm in sorted(set(self._items.arms_of(items).tolist()) - {REMOVED}):
                self._items.remove(arm)

    def _grow(self, short: int) -> None:
        """By a quarter at least, so that adding items one at a time copies each arm only a few times."""
        agent = self._player.agent
        n_arms = max(agent.n_arms + short, min(agent.n_arms * 5 // 4, checks.MAX_ARMS))
        try:
            self._player = make_player(saving.carried_over(agent, replace(agent.task, n_arms=n_arms)))
        except ValueError as error:
            raise ValueError(f"{agent.name} cannot take more than its {agent.n_arms:,} items: {error}") from None
        self._items.grow(n_arms)
        self._attention.grow(n_arms)

    # Choosing

    def choose(self, context: Context = None, allowed: Ids | None = None) -> Choice:
        """An item for each slot, from those `allowed`. With fewer of those than slots, the page is shorter."""
        with self._lock:
            mask = self._mask(allowed)
            if self._contexts is None:
                contexts.require_one(context)
            features = self._contexts_of(context).row(context) if self.contextual else _NO_FEATURES
            chances, arms = self._chances(features, mask), self._player.choose(features, mask)
            items, propensities = [], []
            for slot, arm in enumerate(arms):
                if not chances[slot, arm] and slot:  # no item was left for it
                    break
                items.append(self._items.ids[arm])
                propensities.append(min(chances.item(slot, arm), 1.0))
        return Choice(items, propensities, contexts.to_log(context, self.feature_names))  # type: ignore[arg-type]

    def probabilities(self, context: Context = None, allowed: Ids | None = None) -> Floats:
        """The chance of each of `items` in each slot, shaped (slots, items), or for many contexts (rows, slots, items).

        A policy that is not `contextual` gives one answer for all.
        """
        with self._lock:
            mask, live = self._mask(allowed), self._items.live[0]
            if not self.contextual:
                return self._chances(_NO_FEATURES, mask)[:, live]
            table = self._contexts_of(context).table(context)
            chances = checks.zeros((table.shape[0], self.slots, int(live.sum())))
            for rows, features in contexts.blocks(table):
                chances[rows] = self._player.chances(features, mask)[..., live]
        return chances[0] if contexts.is_one(context) else chances

    def _mask(self, allowed: Ids | None) -> Mask:
        if allowed is None:
            if len(self._items.free) == len(self._items.ids):
                raise ValueError("the catalog has no items to choose from")
            return self._items.live
        arms = self._items.arms_of(allowed)
        arms, mask = arms[arms != REMOVED], np.zeros_like(self._items.live)
        if not len(arms):
            raise ValueError("allowed has no item that is still in the catalog")
        mask[0, arms] = True
        return mask

    def _chances(self, features: Floats, mask: Mask) -> Floats:
        if not self._player.steady:
            return self._player.chances(features, mask)[0]
        key = mask.tobytes()
        if self._remembered is None or self._remembered[0] != key:
            self._remembered = key, self._player.chances(features, mask)[0]
        return self._remembered[1]

    def _contexts_of(self, context: Context) -> Contexts:
        """The first context settles the features, and so the agent."""
        agent = self._player.agent
        if context is None:
            raise ValueError(f"{agent.name} needs a context: a mapping of the user's features, or a list of numbers")
        if self._contexts is None:
            found = contexts.like(context)
            found.table(context)
            task = replace(agent.task, n_features=found.width)
            self._player, self._contexts = make_player(saving.built_like(agent, task)), found
        return self._contexts

    # Learning

    def learn(self, items: Ids, rewards: ArrayLike, positions: ArrayLike | None = None, context: Context = None) -> int:
        """Learn from impressions, a row for each, in any order. Returns the rows used: not those of removed items.

        `positions` counts slots from 0. Without it, every row counts as seen. `context` is one for each row, or one for
        all. If anything is wrong, nothing is learnt.
        """
        with self._lock:
            arms = self._items.arms_of(items)
            paid, slots = _rewards(rewards, len(arms)), self._slots(positions, len(arms))
            if not len(arms):
                return 0
            self._player.check(paid)
            table = self._features(context, len(arms))
            if arms.min() == REMOVED:
                kept = np.flatnonzero(arms != REMOVED)
                arms, paid, slots, table = arms[kept], paid[kept], slots[kept], table[kept]
            if positions is not None:
                self._attention.count(arms, slots, paid)
            attention, self._remembered = np.ones(1) if positions is None else self._attention.values, None
            for rows, features in contexts.blocks(table):
                self._player.learn(features, arms[rows], paid[rows], slots[rows], attention)
            return len(arms)

    def _slots(self, positions: ArrayLike | None, rows: int) -> Ints:
        if positions is None or not rows:
            return np.zeros(rows, np.int64)
        given = np.broadcast_to(positions, (rows,)) if np.ndim(positions) == 0 else positions
        return checks.indices("a position, counted from 0,", given, (rows,), len(self._attention.values))

    def _features(self, context: Context, rows: int) -> contexts.Table:
        if not self.contextual:
            return np.zeros((rows, 0))
        table = self._contexts_of(context).table(context, learning=True)
        if contexts.is_one(context):
            return table[np.zeros(rows, np.intp)]
        if table.shape[0] != rows:
            raise ValueError(f"context has {table.shape[0]:,} rows, for {rows:,} items")
        return table

    @classmethod
    def from_log(
        cls,
        log: object,
        policy: PolicyLike | None = None,
        slots: int = 1,
        seed: int | None = None,
        *,
        features: Features = None,
        columns: Columns = None,
        encoding: str | None = None,
        attention: ArrayLike | None = None,
    ) -> Self:
        """A catalog of a log's items, which has learnt from all its rows. The log is as for `read_impressions`.

        The policy is "hierarchical-linear" if `features` names some columns, and otherwise "hierarchical-thompson".
        """
        rows = read_impressions(log, columns, features=features, encoding=encoding, roles=history.ROLES)
        policy = policy or ("hierarchical-linear" if rows.features else "hierarchical-thompson")
        reward = "bernoulli" if 0 <= rows.reward.min() <= rows.reward.max() <= 1 else "real"
        options: dict[str, Any] = {"features": rows.features or None, "reward": reward, "attention": attention}
        shop = cls(rows.item_ids, policy, slots, seed, **options)
        if shop.contextual and not rows.features:
            raise ValueError(f"this policy needs features=, the names of some of the log's columns {rows.ignored}")
        items, rewards, positions, context = history.rows_to_learn(rows)
        if positions is not None and positions.max() >= slots:
            if attention is not None:
                raise ValueError(
                    f"the log has {positions.max() + 1} positions, and attention only {slots}: "
                    "leave out the lower rows, or leave attention to be learnt"
                )
            shop._attention = Learnt(len(shop._items.ids), positions.max() + 1)
        shop.learn(items, rewards, positions, context)
        return shop

    # Files and copies

    def save(self, path: storage.PathLike) -> None:
        """Write the items, the beliefs and the place in the random stream to exactly `path`."""
        with self._lock:
            saved = SavedCatalog(
                saving.capture(self._player.agent),
                list(self._items.ids),
                list(self._items.free),
                self._items.removed(),
                self._contexts.to_json() if self._contexts else None,
                self._attention.state(),
            )
        saved.write(path)

    @classmethod
    def load(cls, path: storage.PathLike, seed: int | None = None, *, policy: type[Agent] | None = None) -> Self:
        """`seed` starts another random stream. `policy` is the agent's class, if it is your own and has no name."""
        saved, shop = SavedCatalog.read(path), cls.__new__(cls)
        if policy is None and saved.agent.name not in AGENTS:
            raise ValueError(f"{path} holds the unregistered agent {saved.agent.name!r}: pass its class as policy=")
        agent = saving.rebuild(policy or AGENTS[saved.agent.name], saved.agent, str(path))
        agent._clock.resume(seed)
        shop._player, shop._items = make_player(agent), Items(saved.ids, saved.free, saved.removed)
        shop._contexts = None if saved.contexts is None else contexts.from_json(saved.contexts)
        shop._attention = Attention.of(saved.attention)
        shop._start()
        return shop

    def __getstate__(self) -> dict[str, object]:
        with self._lock:
            return copy.deepcopy({name: value for name, value in vars(self).items() if name != "_lock"})

    def __setstate__(self, attributes: dict[str, object]) -> None:
        vars(self).update(attributes)
        self._start()


def _rewards(rewards: ArrayLike, rows: int) -> Floats:
    given = np.atleast_1d(rewards)
    if given.shape != (rows,) or given.dtype.kind not in "biuf":
        raise ValueError(f"rewards must be a number for each of the {rows:,} items, not {given.dtype} {given.shape}")
    return np.ascontiguousarray(given, np.float64)
