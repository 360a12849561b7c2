"""Train a retrieval model on all the clicks of a log, with the recipe and settings that the log supports."""

import inspect
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from ee_agents.retrieval import race, warm
from ee_agents.retrieval.runs import Runner
from ee_agents.retrieval.trial import AgentAndOptions, agents_schedule
from ee_agents.specs import parse_spec
from ee_gym import checks, storage
from ee_gym.logs import ClickLog, read_log
from ee_gym.logs.features import FeatureTable
from ee_gym.logs.header import Columns
from ee_gym.retrieval.descent import Learner
from ee_gym.retrieval.env import supported
from ee_gym.retrieval.finishing import Finish, Terms, usual_finish
from ee_gym.retrieval.item_tower import ItemFeatures, read_item_features
from ee_gym.retrieval.model import Model
from ee_gym.retrieval.recipes import DEFAULT_RECIPES, WORDS, Recipe, parse_recipes
from ee_gym.retrieval.samples import TrainingRows
from ee_gym.retrieval.split import with_usable_times
from ee_gym.retrieval.towers import Towers, check_size
from ee_gym.retrieval.trainer import Trainer
from ee_gym.retrieval.training import Training, temperature
from ee_gym.threads import Threads


def fit(
    log: object,
    policy: str | Recipe = "auto",
    seed: int = 0,
    *,
    columns: Columns = None,
    time_format: str | None = None,
    encoding: str | None = None,
    recipes: Sequence[str | Recipe] | str | None = None,
    item_features: object = None,
    start: Model | storage.PathLike | None = None,
    debias: bool = False,
    threads: int | None = None,
    progress: Callable[[int, int], None] | None = None,
    **training: Any,
) -> Model:
    """Train on a log, as `read_log` reads it. `print(model)` shows what was chosen, and how well it did.

    Args:
        policy: "auto" races `recipes` and a few settings on validation clicks. A recipe is used as it is. Any other
            agent chooses among `recipes`, in half a run of NegativeSampling-v0.
        item_features: a table of text and numbers with an `item` column. Its items need no clicks.
        start: an earlier model, or its folder, to carry on from with the choices that it made.
        debias: correct the validation clicks for how often each item was shown.
        threads: by default, all cores. The model does not depend on it.
        progress: called with the work just done and the total.
        training: `dim`, `epochs`, `learning_rate`, `weight_decay`, `context`, and the `k` that validation is at.
    """
    for name in training:
        checks.choice("option", name, inspect.signature(Training).parameters)
    settings, seed = Training(**training), checks.integer("seed", seed, 0, 2**64 - 1)
    recipe, agent = _parse_policy(policy)
    listed = parse_recipes(DEFAULT_RECIPES if recipes is None else recipes)
    wanted = (recipe,) if recipe else listed
    earlier = start if start is None or isinstance(start, Model) else Model.load(start)
    if earlier and (agent or recipes is not None or debias):
        raise ValueError("start= keeps the earlier model's choices, so it takes no agent, recipes or debias")
    table = None if item_features is None else read_item_features(item_features, encoding)
    with Threads(threads) as workers:
        whole = read_log(log, columns, time_format, encoding=encoding)
        whole = warm.with_earlier_rows(whole, earlier) if earlier else with_usable_times(whole)
        check_size(len(whole.user_ids), len(whole.item_ids), settings.dim)
        job = _Fit(whole, table, seed, Runner(workers, progress))
        if earlier:
            model = job.train(job.carry_on(earlier, recipe, training))
            model = warm.with_earlier_new_items(model, earlier)
        else:
            model = job.train(job.choose(wanted, settings, debias, agent, racing=not (recipe or agent)))
    job.runner.finish()
    return model.with_item_tower(job.features) if job.features else model


def _parse_policy(policy: str | Recipe) -> tuple[Recipe | None, AgentAndOptions | None]:
    """A recipe, or an agent's class and options, or neither for the race."""
    if isinstance(policy, Recipe):
        return policy, None
    if policy in WORDS or {"+", "="} & set(str(policy).partition(":")[0]):
        return Recipe.named(policy), None
    agent = parse_spec(str(policy), WORDS)
    return None, None if policy == "auto" else agent


@dataclass
class _Plan:
    """How to train on every click."""

    schedule: list[Recipe]
    training: Training
    finish: Finish
    epochs: float
    learner: Learner | None = None  # to carry on from
    pace: float = 1.0
    validation: dict[str, float] = field(default_factory=dict)
    trials: list[dict[str, object]] = field(default_factory=list)


class _Fit:
    """One call of `fit`: a plan, from evidence or from an earlier model, and then the training."""

    def __init__(self, log: ClickLog, table: FeatureTable | None, seed: int, runner: Runner) -> None:
        self.log, self.rows, self.runner = log, TrainingRows(log), runner
        self.seed, self.rng = seed, np.random.default_rng(seed)
        self.features = ItemFeatures(table, log.item_ids, self.rows.clicks) if table else None
        self.described = self.features.described if self.features else 0
        self.notes = [*log.notes, *(self.features.notes if self.features else ())]

    def choose(
        self, wanted: tuple[Recipe, ...], training: Training, debias: bool, agent: AgentAndOptions | None, racing: bool
    ) -> _Plan:
        rows, runner = self.rows, self.runner
        if debias and rows.impressions is None:
            raise ValueError("debias needs impressions: the log has no shown but unclicked rows")
        usable, left_out = supported(wanted, rows)
        self.notes += left_out
        entrants = race.candidates(usable, training, rows)[: None if racing else 1]
        epochs = training.passes(len(rows.positives))
        left = epochs if len(entrants) > 1 else (1 - race.TRUNK) * epochs
        runner.plan((epochs / 2 if agent else 0) + race.planned_epochs(len(entrants), epochs) + left)
        schedule = []
        if agent:
            schedule = agents_schedule(agent, self.log, usable, training, self.seed, runner)
            entrants = [entrants[0]._replace(recipe=_commonest(schedule))]
        contest = race.Race(self.log, rows, training, debias, self.features, self.rng, runner)
        outcome = contest.run(entrants)
        self.notes += contest.notes
        winner = outcome.winner.candidate if outcome else entrants[0]
        schedule, training = schedule or [winner.realised(rows)], replace(training, context=winner.context)
        if outcome is None:
            self.notes.append(f"The log has too few clicks to validate on, so {winner.recipe.name} was used.")
            return _Plan(
                schedule, training, usual_finish(winner.context)._replace(features=float(bool(self.features))), epochs
            )
        trial = outcome.winner
        return _Plan(
            schedule, training, trial.finish, left, outcome.learner, validation=trial.metrics, trials=outcome.trials
        )

    def carry_on(self, earlier: Model, recipe: Recipe | None, given: dict[str, Any]) -> _Plan:
        rows, choice = self.rows, earlier.choice
        if self.described < choice["described"] / 2:
            raise ValueError(
                f"the earlier model had features for {choice['described']:,} clicked items, and this fit for "
                f"{self.described:,}: pass item_features= again, with the whole table"
            )
        if given.get("dim", earlier.dim) != earlier.dim:
            raise ValueError(f"the earlier model has dim={earlier.dim}, and start= cannot change that")
        changes = {name: value for name, value in given.items() if value is not None and name != "epochs"}
        training = Training(**choice["training"] | changes)
        if recipe is None:
            recipe = Recipe(**choice["recipe"])
            if recipe.fuzzy and not len(rows.fuzzy):
                recipe = replace(recipe, fuzzy=0)
                self.notes.append("This log has no unshown rows with a high CPM, so no fuzzy positives were used.")
        recipes, _ = supported((recipe,), rows)
        epochs = given.get("epochs") or warm.EPOCHS * training.passes(len(rows.positives))
        self.runner.plan(epochs)
        learner = warm.resumed(warm.progress_of(earlier), rows.n_users, rows.n_items, self.rng)
        return _Plan(list(recipes), training, Finish(**choice["finish"]), epochs, learner, pace=warm.PACE)

    def train(self, plan: _Plan) -> Model:
        rows, dim = self.rows, plan.training.dim
        trainer = Trainer(rows, plan.training, self.rng, plan.learner)
        schedule = self.runner.run(trainer, plan.schedule, plan.epochs, (plan.pace, 0))
        recipe = _commonest(schedule)
        return Model(
            self.log.user_ids,
            self.log.item_ids,
            self._finished(trainer.towers, plan.finish),
            dim,
            rows.clicks,
            schedule=tuple(chosen.name for chosen in schedule),
            notes=tuple(dict.fromkeys(self.notes)),
            skips=rows.skips(),
            choice={
                "recipe": asdict(recipe) | {"temperature": temperature(recipe, rows)},
                "training": asdict(plan.training),
                "finish": plan.finish._asdict(),
                "trials": plan.trials,
                "described": self.described,
            },
            validation=plan.validation,
            progress=warm.stopped_at(trainer.learner, rows.worth, dim),
        )

    def _finished(self, trained: Towers, finish: Finish) -> Towers:
        rows = self.rows
        predicted = self.features.predict(trained.items, rows.clicks) if self.features and finish.features else None
        towers = Terms(trained, rows, np.arange(rows.n_users), predicted).towers(finish)
        # Neither shift changes a ranking. Without them, what all items have in common misleads an approximate search.
        active, clicked = rows.clicks.sizes > 0, rows.appeal > 0
        towers.items[:] -= towers.items.mean(axis=0, dtype=float, where=clicked[:, None]).astype(np.float32)
        towers.bias[:] -= towers.bias.mean(dtype=float, where=clicked)
        towers.users[~active] = towers.users.mean(axis=0, dtype=float, where=active[:, None])
        return towers


def _commonest(schedule: list[Recipe]) -> Recipe:
    return Counter(schedule).most_common(1)[0][0]
