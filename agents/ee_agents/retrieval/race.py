"""Race recipes and settings on validation clicks.

Whole training runs would cost too much, and short ones from scratch favour whatever learns fastest at first. So one
model is trained part of the way, and each candidate carries on from a copy of it, on the same positives in the same
order. Candidates are then compared click by click, which cancels most of the noise.
"""

from dataclasses import dataclass, replace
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
from ee_gym.retrieval.trainer import Trainer, copy_of
from ee_gym.retrieval.training import CONTEXT, Training, temperature

VALIDATION_SHARE, MOST_VALIDATION = 0.1, 100_000
SCORES, FEWEST_USERS, MOST_USERS = 3e8, 2048, 20_000  # judging one heat ranks about so many user-item pairs
TRUNK, HEAT, FINAL = 1 / 4, 1 / 10, 1 / 4  # the length of each stage, as a share of the epochs
FINALISTS = 4  # besides the default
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
    """The default, which has the first recipe, and each single change to it. What the user has set stays as it is."""
    default = Candidate(recipes[0], context=training.context_items(rows))
    changes: list[dict[str, object]] = [{"recipe": recipe} for recipe in recipes[1:]]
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
    ) -> None:
        self.whole, self.features, self.rng = whole, features, rng
        self.training = replace(training, learning_rate=training.rate(whole))
        self.epochs, self.seed = training.passes(len(whole.positives)), int(rng.integers(2**62))
        kept, held = hold_out(log, min(VALIDATION_SHARE, MOST_VALIDATION / len(whole.positives)), self.seed)
        self.rows = TrainingRows(kept)
        users = int(np.clip(SCORES / whole.n_items, FEWEST_USERS, MOST_USERS))
        impressions = self.rows.impressions if debias else None
        self.few, self.many = (HeldOut(held, self.rows.clicks, size, impressions) for size in (users, 2 * users))

    def run(self, entrants: list[Candidate], runner: Runner) -> Outcome | None:
        """The first entrant wins unless another clearly beats it. None if the log is too small to tell."""
        default, *others = entrants
        if not len(self.few) or self.rows.obstacle(default.recipe):
            return None
        others = [other for other in others if not self.rows.obstacle(other.recipe)]
        trunk = Trainer(self.rows, replace(self.training, context=default.context), self.rng)
        runner.run(trunk, [default.realised(self.whole)], TRUNK * self.epochs, (1, 1 if others else 0))
        finish = usual_finish(default.context)
        if not others:
            return Outcome(self._judge(default, trunk.learner, self.few, finish, True, runner), trunk.learner, [])

        def trial(candidate: Candidate, stage: float, start: Finish) -> Trial:
            training = replace(self.training, context=candidate.context)
            trainer = Trainer(self.rows, training, np.random.default_rng(self.seed), copy_of(trunk.learner))
            runner.run(trainer, [candidate.realised(self.whole)], stage * self.epochs)
            held = self.many if stage == FINAL else self.few
            return self._judge(candidate, trainer.learner, held, start, stage == FINAL, runner)

        def stage(field: list[Candidate], length: float, start: Finish) -> list[Trial]:
            first = trial(default, length, start)
            starts = [first.finish if one.context == default.context else usual_finish(one.context) for one in field]
            return [first, *(trial(one, length, own) for one, own in zip(field, starts, strict=True))]

        heats = stage(others, HEAT, finish)
        finals = stage(_finalists(heats), FINAL, heats[0].finish)
        winner = (_leaders(finals, CONVINCING) or finals)[0]
        return Outcome(winner, trunk.learner, self._record("heat", heats) + self._record("final", finals))

    def _judge(
        self, candidate: Candidate, learner: Learner, held: HeldOut, start: Finish, fully: bool, runner: Runner
    ) -> Trial:
        towers, k = learner.towers, self.training.k
        predicted = self.features.predict(towers.items, self.rows.clicks) if self.features and fully else None
        terms = Terms(towers, self.rows, held.users, predicted)
        finish, found = tune(terms, held, start, k, runner.threads)
        return Trial(candidate, finish, found, held.report(terms.top(finish, k, runner.threads)) if fully else {})

    def _record(self, stage: str, trials: list[Trial]) -> list[dict[str, object]]:
        records: list[dict[str, object]] = []
        for trial in trials:
            recipe = trial.candidate.realised(self.whole)
            settings = {"negatives": recipe.negatives, "temperature": recipe.temperature}
            scores = {"score": float(trial.found.sum()), "lead": gain_in_errors(trial.found, trials[0].found)}
            records.append(
                {"stage": stage, "recipe": recipe.name, **settings, "context": trial.candidate.context, **scores}
            )
        return records


def _leaders(trials: list[Trial], errors: float) -> list[Trial]:
    """Those that lead the first by so many standard errors, best first."""
    ahead = [trial for trial in trials[1:] if gain_in_errors(trial.found, trials[0].found) > errors]
    return sorted(ahead, key=lambda trial: -trial.found.sum())


def _finalists(heats: list[Trial]) -> list[Candidate]:
    """All the promising changes together, the same with a further step in temperature, then the best single ones."""
    leaders = [trial.candidate for trial in _leaders(heats, PROMISING)]
    if not leaders:
        return []
    together = leaders[0]
    for leader in leaders[1:]:
        together = together.joined(leader, heats[0].candidate)
    return list(dict.fromkeys([together, together._replace(heat=2 * together.heat), *leaders]))[:FINALISTS]
