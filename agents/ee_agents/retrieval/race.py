"""Race recipes and settings on validation clicks.

Whole training runs would cost too much, and short ones from scratch favour whatever learns fastest at first. So one
model is trained part of the way, and each candidate carries on from a copy of it, on the same positives in the same
order. Candidates are then compared click by click, which cancels most of the noise.
"""

from dataclasses import dataclass, replace
from statistics import fmean
from typing import NamedTuple, Self

import numpy as np

from ee_agents.retrieval.runs import Runner
from ee_gym.arrays import Floats
from ee_gym.logs import ClickLog
from ee_gym.retrieval.descent import Learner
from ee_gym.retrieval.finishing import Finish, Terms, gain_in_errors, tune, usual_finish
from ee_gym.retrieval.item_tower import ItemFeatures
from ee_gym.retrieval.metrics import HeldOut
from ee_gym.retrieval.recipes import COLDEST, MAX_NEGATIVES, Recipe
from ee_gym.retrieval.samples import TrainingRows
from ee_gym.retrieval.split import hold_out
from ee_gym.retrieval.trainer import Trainer, copy_of, new_learner
from ee_gym.retrieval.training import CONTEXT, Training, temperature

VALIDATION_SHARE, MOST_VALIDATION = 0.1, 100_000
ENOUGH_VALIDATION, MOST_FOLDS = 15_000, 3  # a small log is split several times over, to get so many clicks
FEWEST_RETURNING = 200  # the users that a split by time must leave to validate on
SCORES, FEWEST_USERS, MOST_USERS = 3e8, 2048, 20_000  # judging one heat ranks about so many user-item pairs
TRUNK, HEAT, FINAL = 1 / 4, 1 / 10, 1 / 4  # the length of each stage, as a share of the epochs
FINALISTS = 3  # besides the default
PROMISING, CONVINCING = 0.5, 1.5  # the lead over the default, in standard errors, that reaches the final and wins it
HOTTER = 1.25


class Candidate(NamedTuple):
    """A recipe, and changes to it."""

    recipe: Recipe
    heat: int = 0  # the temperature is multiplied by HOTTER so many times
    doubled: bool = False  # twice the negatives
    context: int = 0

    def realised(self, rows: TrainingRows) -> Recipe:
        """The recipe with the changes made."""
        recipe = self.recipe.with_negatives(2 * self.recipe.negatives) if self.doubled else self.recipe
        return replace(recipe, temperature=max(round(temperature(recipe, rows) * HOTTER**self.heat, 3), COLDEST))

    def joined(self, other: Self, default: Self) -> Self:
        """With the changes of `other` too, where it has none of its own."""
        unchanged = [name for name in self._fields if getattr(self, name) == getattr(default, name)]
        return self._replace(**{name: getattr(other, name) for name in unchanged})


def candidates(recipes: tuple[Recipe, ...], training: Training, rows: TrainingRows) -> list[Candidate]:
    """The default, and each single change to it. What the user has set stays as it is.

    The default has the first recipe that draws from the whole catalogue.
    """
    first, *others = sorted(recipes, key=lambda recipe: not recipe.draws)
    default = Candidate(first, context=training.context_items(rows))
    changes: list[dict[str, object]] = [{"recipe": recipe} for recipe in others]
    if all(recipe.temperature is None for recipe in recipes):
        changes += [{"heat": -1}, {"heat": 1}]
    if all(2 * max(recipe.negatives, recipe.candidates) <= min(MAX_NEGATIVES, rows.n_items / 8) for recipe in recipes):
        changes.append({"doubled": True})
    if training.context is None:
        changes.append({"context": 0 if default.context else CONTEXT})
    return [default, *(default._replace(**change) for change in changes)]  # type: ignore[arg-type]


def planned_epochs(entrants: int, epochs: float) -> float:
    return epochs * (TRUNK if entrants == 1 else TRUNK + entrants * HEAT + (1 + FINALISTS) * FINAL)


@dataclass
class Trial:
    candidate: Candidate
    finish: Finish
    found: Floats  # each validation click's part of the score
    metrics: dict[str, float]


@dataclass
class Outcome:
    winner: Trial
    learner: Learner  # to carry on from; it has had TRUNK of the epochs
    trials: list[dict[str, object]]  # for the record


class _Fold:
    """One split of the log. The heats are judged on `few` of its validation users, and the final on `many`."""

    def __init__(self, log: ClickLog, share: float, debias: bool, seed: int) -> None:
        kept, held = hold_out(log, share, seed)
        self.rows, self.seed = TrainingRows(kept), seed
        users = int(np.clip(SCORES / self.rows.n_items, FEWEST_USERS, MOST_USERS))
        impressions = self.rows.impressions if debias else None
        self.few, self.many = (HeldOut(held, self.rows.clicks, size, impressions) for size in (users, 2 * users))


class Race:
    """`whole` holds the rows of all of `log`. With `debias`, validation clicks are corrected for impressions."""

    def __init__(
        self,
        log: ClickLog,
        whole: TrainingRows,
        training: Training,
        debias: bool,
        features: ItemFeatures | None,
        rng: np.random.Generator,
        runner: Runner,
    ) -> None:
        clicks = len(whole.positives)
        self.whole, self.features, self.rng, self.runner = whole, features, rng, runner
        self.training, self.epochs = replace(training, learning_rate=training.rate(whole)), training.passes(clicks)
        share = min(VALIDATION_SHARE, MOST_VALIDATION / clicks)
        self.notes: list[str] = []
        if log.time is not None:
            self.folds = [_Fold(log, share, debias, int(rng.integers(2**62)))]
            if len(self.folds[0].few.users) >= min(FEWEST_RETURNING, share * np.count_nonzero(whole.clicks.sizes)):
                return
            self.notes.append(
                "Few of the latest clicks are by earlier users, so validation clicks were taken at random."
            )
        count = int(np.clip(round(ENOUGH_VALIDATION / share / clicks), 1, MOST_FOLDS))
        seeds = rng.integers(2**62, size=count).tolist()
        folds = [_Fold(replace(log, time=None), share, debias, seed) for seed in seeds]
        self.folds = [fold for fold in folds if len(fold.few)]

    def run(self, entrants: list[Candidate]) -> Outcome | None:
        """The first entrant wins unless another clearly beats it. None if the log is too small to tell."""
        able = [one for one in entrants if not any(fold.rows.obstacle(one.recipe) for fold in self.folds)]
        if not self.folds or entrants[0] not in able:
            return None
        default, *others = able
        trunks = [new_learner(self.whole.n_users, self.whole.n_items, self.training.dim, self.rng) for _ in self.folds]
        self._train(default, trunks, TRUNK, last_pace=1 if others else 0)
        finish = usual_finish(default.context)
        if not others:
            return Outcome(self._judge(default, trunks, [fold.few for fold in self.folds], finish, True), trunks[0], [])
        heats = self._stage([default, *others], trunks, finish, final=False)
        finals = self._stage([default, *_finalists(heats)], trunks, heats[0].finish, final=True)
        winner = (_leaders(finals, CONVINCING) or finals)[0]
        return Outcome(winner, trunks[0], self._record("heat", heats) + self._record("final", finals))

    def _stage(self, field: list[Candidate], trunks: list[Learner], finish: Finish, final: bool) -> list[Trial]:
        """A trial of each candidate. The others' searches for a finish start from the first's."""
        trials: list[Trial] = []
        for candidate in field:
            learners = [copy_of(trunk) for trunk in trunks]
            self._train(candidate, learners, FINAL if final else HEAT)
            start = finish if candidate.context == field[0].context else usual_finish(candidate.context)
            held = [fold.many if final else fold.few for fold in self.folds]
            trials.append(self._judge(candidate, learners, held, start, final))
            finish = trials[0].finish
            del learners  # before the next copies are made
        return trials

    def _train(self, candidate: Candidate, learners: list[Learner], length: float, last_pace: float = 0) -> None:
        training = replace(self.training, context=candidate.context)
        for fold, learner in zip(self.folds, learners, strict=True):
            trainer = Trainer(fold.rows, training, np.random.default_rng(fold.seed), learner)
            recipe = candidate.realised(self.whole)
            self.runner.run(trainer, [recipe], length * self.epochs, (1, last_pace), counted=fold is self.folds[0])

    def _judge(
        self, candidate: Candidate, learners: list[Learner], held: list[HeldOut], start: Finish, fully: bool
    ) -> Trial:
        """`fully` adds any item features' term, and the metrics."""
        k, threads, folds = self.training.k, self.runner.threads, []
        for fold, (towers, *_), clicks in zip(self.folds, learners, held, strict=True):
            predicted = self.features.predict(towers.items, fold.rows.clicks) if self.features and fully else None
            folds.append((Terms(towers, fold.rows, clicks.users, predicted), clicks))
        finish, found = tune(folds, start._replace(features=1.0) if self.features and fully else start, k, threads)
        if not fully:
            return Trial(candidate, finish, found, {})
        reports = [clicks.report(terms.top(finish, k, threads)) for terms, clicks in folds]
        return Trial(candidate, finish, found, {name: fmean(own[name] for own in reports) for name in reports[0]})

    def _record(self, stage: str, trials: list[Trial]) -> list[dict[str, object]]:
        records: list[dict[str, object]] = []
        for trial in trials:
            recipe, context = trial.candidate.realised(self.whole), trial.candidate.context
            settings = {"negatives": recipe.negatives, "temperature": recipe.temperature, "context": context}
            scores = {"score": float(trial.found.sum()), "lead": gain_in_errors(trial.found, trials[0].found)}
            records.append({"stage": stage, "recipe": recipe.name, **settings, **scores})
        return records


def _leaders(trials: list[Trial], errors: float) -> list[Trial]:
    """Those that lead the first by so many standard errors, best first."""
    ahead = [trial for trial in trials[1:] if gain_in_errors(trial.found, trials[0].found) > errors]
    return sorted(ahead, key=lambda trial: -trial.found.sum())


def _finalists(heats: list[Trial]) -> list[Candidate]:
    """All the promising changes together, the same a step hotter, and then the best single changes.

    Short trials flatter a low temperature, so there is no step colder.
    """
    leaders = [trial.candidate for trial in _leaders(heats, PROMISING)]
    if not leaders:
        return []
    together = leaders[0]
    for leader in leaders[1:]:
        together = together.joined(leader, heats[0].candidate)
    return list(dict.fromkeys([together, together._replace(heat=max(together.heat, 2 * together.heat)), *leaders]))[
        :FINALISTS
    ]
