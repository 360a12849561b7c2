"""`evaluate`: what fixed policies would have earned on the rows of a log."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias, TypeGuard

import numpy as np

from ee_agents import Agent, Catalog
from ee_agents.specs import names_an_agent
from ee_bench.offline import agents, notes
from ee_bench.offline.estimators import LOGGED
from ee_bench.offline.evaluation import Evaluation
from ee_bench.offline.log import Log
from ee_bench.offline.policies import Fixed, RowFunction, TableFunction, Target, Vectorised, blaming
from ee_gym import checks, storage
from ee_gym.logs import read_impressions
from ee_gym.logs.header import OTHER_COLUMNS, Columns, Features, Schema

PolicyLike: TypeAlias = storage.PathLike | Mapping[Any, float] | Callable[..., object] | Vectorised | Agent | Catalog
Policies: TypeAlias = Mapping[str, PolicyLike] | Iterable[PolicyLike] | PolicyLike

LINEUP, CONTEXTUAL = ("random", "greedy", "hierarchical-thompson"), "hierarchical-linear"


def evaluate(
    log: object,
    policies: Policies | None = None,
    *,
    features: Features = None,
    seed: int = 0,
    columns: Columns = None,
    encoding: str | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Evaluation:
    """Estimate each policy's reward per row of `log`, with an interval and its difference from the logger's.

    Args:
        log: impressions, as for `read_impressions`, which also takes `columns` and `encoding`.
        policies: a dict from label to policy, or a list. A policy is a mapping from item to chance; a function of one
            row's features, or a `Vectorised` one; an agent, a `Catalog` or the path of a saved one; or an agent's name
            or class, which learns from other folds than it is scored on. By default, a few named agents.
        features: the columns that were known before the item was chosen, or "*" for all the others.
        seed: fixes the folds and all else that is drawn.
        progress: called now and then with the rows just done and the total to do.
    """
    generator = np.random.default_rng(checks.integer("seed", seed, 0))
    given = {} if policies is None else _labelled(policies)
    rows, reader_notes, guessed = _read(log, features, columns, encoding, list(given.values()), generator)
    if policies is None:
        given = {name: name for name in ((*LINEUP, CONTEXTUAL) if rows.features and not guessed else LINEUP)}
    targets = {}
    for label, policy in given.items():
        with blaming(label):
            targets[label] = _target(rows, policy, int(generator.integers(2**31)))

    def report(done: int) -> None:
        if progress:
            progress(done, rows.size * (2 if rows.propensity is None else 1) * (2 if guessed else 1))

    from ee_bench.offline.scoring import score  # which imports scikit-learn

    logged, results = score(rows, targets, generator, report)
    estimates = {label: estimate for label, (estimate, _) in results.items()}
    remarks = [*reader_notes, *notes.about_log(rows, guessed)]
    for label, (estimate, gaps) in results.items():
        remarks += notes.about_policy(label, rows, estimate, gaps, list(targets[label].strangers))
    remarks += notes.about_trained([label for label, target in targets.items() if isinstance(target, agents.Saved)])
    # A feature that gives the outcome away fails the checks, and misleads the reward model but not the weights.
    misled = any(own.unknown and (own.snips < own.low or own.snips > own.high) for own in estimates.values())
    if misled and rows.features and not guessed:
        remarks.append(notes.MISLED)
    if guessed or (misled and rows.features):
        _, without = score(replace(rows, features=()), targets, generator, report if guessed else lambda _: None)
        estimates = {label: estimates[label].spanning(other) for label, (other, _) in without.items()}
    return Evaluation(
        estimates={LOGGED: logged} | estimates,
        rows=rows.size,
        items=rows.n_items,
        has_clicks=rows.has_clicks,
        features=list(rows.features),
        seed=int(seed),
        notes=remarks,
    )


def _labelled(policies: Policies) -> dict[str, PolicyLike]:
    """With any saved policy loaded."""
    pairs: list[tuple[str, Any]]
    if isinstance(policies, Mapping):
        pairs = [(str(label), policy) for label, policy in policies.items()]
    else:
        listed = policies if isinstance(policies, Iterable) and not isinstance(policies, str | Catalog) else [policies]
        pairs = [(_label(policy), policy) for policy in listed]
    labelled: dict[str, PolicyLike] = {}
    for label, policy in pairs:
        if label in labelled or label == LOGGED:
            raise ValueError(f"two rows would be labelled {label!r}: give a dict from label to policy")
        with blaming(label):
            labelled[label] = agents.load(policy) if _is_path(policy) else policy
    return labelled


def _label(policy: object) -> str:
    if isinstance(policy, str | os.PathLike):
        return os.fspath(policy)
    if isinstance(policy, Vectorised):
        return _label(policy.function)
    return getattr(policy, "name", None) or getattr(policy, "__name__", type(policy).__name__)


def _is_path(policy: object) -> TypeGuard[storage.PathLike]:
    if not isinstance(policy, str):
        return isinstance(policy, os.PathLike)
    return not names_an_agent(policy) and (policy.endswith(".npz") or Path(policy).is_file())


def _is_function(policy: object) -> bool:
    return isinstance(policy, Vectorised) or (callable(policy) and not agents.is_untrained(policy))


def _read(
    source: object,
    features: Features,
    columns: Columns,
    encoding: str | None,
    policies: list[PolicyLike],
    generator: np.random.Generator,
) -> tuple[Log, tuple[str, ...], bool]:
    """The log, the reader's notes, and whether its features are a guess."""
    trained = (policy for policy in policies if isinstance(policy, Agent | Catalog))
    named = [*Schema.of((), (), None, features).features]
    named += [name for policy in trained for name in agents.columns_of(policy) if name not in named]
    for_functions = features is None and any(map(_is_function, policies))
    read = read_impressions(source, columns, features=[OTHER_COLUMNS] if for_functions else named, encoding=encoding)
    if features is None and read.propensity is None and read.ignored and not for_functions:
        read = read_impressions(source, columns, features=OTHER_COLUMNS, encoding=encoding)
    guessed = features is None and read.propensity is None and not set(read.features) <= set(named)
    known = [name for name in read.features if guessed or not for_functions or name in named]
    return Log.of(read, tuple(known), generator), read.notes, guessed


def _target(log: Log, policy: object, seed: int) -> Target:
    if isinstance(policy, Agent | Catalog):
        return agents.Saved(log, policy)
    if agents.is_untrained(policy):
        return agents.Learner(log, policy, seed)
    if isinstance(policy, Vectorised):
        return TableFunction(log, policy)
    if hasattr(policy, "items") and hasattr(policy, "keys"):  # a pandas Series is not a Mapping
        return Fixed(log, dict(policy.items()))
    if callable(policy):
        return RowFunction(log, policy)
    raise ValueError(
        f"it must be a mapping from item to chance, a function, an agent, a Catalog, a path or an agent's name, not "
        f"{type(policy).__name__}. One mapping needs a label too, as in {{'mine': {{'hat': 0.7, 'mug': 0.3}}}}"
    )
