"""The compiled loss and its descent, against plain NumPy."""

import numpy as np
import pytest
from scipy.special import logsumexp

from ee_gym.retrieval import descent, loss
from ee_gym.retrieval.batch import Batches
from ee_gym.retrieval.lists import NONE, user_items
from ee_gym.retrieval.recipes import Recipe
from ee_gym.retrieval.samples import TrainingRows
from ee_gym.retrieval.trainer import Trainer, new_learner
from ee_gym.retrieval.training import Training
from ee_gym.retrieval.world import World
from ee_gym.threads import ONE_THREAD

USERS, ITEMS, SAMPLES = 6, 20, 37  # the samples fill one tile and part of another
EASY, HARD, BEST_OF = 7, 2, 3


class Case:
    """One batch with every kind of negative, gaps among them, and a last user who has clicked everything."""

    def __init__(self, dim, softmax, pull, context):
        rng = np.random.default_rng(dim)
        self.dim, self.learner = dim, new_learner(USERS, ITEMS, dim, rng)
        self.clicked = rng.random((USERS, ITEMS)) < 0.3
        self.clicked[-1] = True
        self.clicks = user_items(*self.clicked.nonzero(), USERS, ITEMS)
        users, own = rng.integers(USERS, size=SAMPLES), rng.integers(NONE, ITEMS, size=(SAMPLES, 3))
        own[:, 0] = rng.integers(ITEMS, size=SAMPLES)
        own[users == USERS - 1, 1:] = NONE
        shared = np.append(rng.integers(ITEMS, size=EASY), [*rng.permutation(ITEMS)[: HARD * BEST_OF], *[NONE] * 3])
        weights, offsets = np.float32(rng.random(SAMPLES)), np.float32(rng.normal(size=ITEMS))
        arrays = np.int32(users), np.int32(own), np.ones(SAMPLES, np.float32), np.int32([shared]), offsets
        self.batches = Batches(*arrays, SAMPLES, EASY, HARD, BEST_OF)
        others = rng.integers(NONE, ITEMS, size=(SAMPLES, context), dtype=np.int32)
        self.objective = loss.Objective(weights, others, 0.2, softmax, pull)

    def losses(self, users, items):
        """The objective times the temperature, and the mean cross-entropy."""
        batches, objective, total, entropy = self.batches, self.objective, 0.0, 0.0
        for user, (positive, *shown), context, weight in zip(
            batches.users, batches.own, objective.context, objective.weights, strict=True
        ):
            query = users[user] + self.learner.towers.items[context[context != NONE], : self.dim].sum(0, dtype=float)
            cosines = items @ query / np.linalg.norm(query)
            sets = [batches.shared[0, EASY + BEST_OF * n :][:BEST_OF] for n in range(HARD)]
            easy, *sets = (
                [item for item in some if not self.clicked[user, item] and item != positive]
                for some in (batches.shared[0, :EASY], *sets)
            )
            negatives = easy + [max(some, key=cosines.__getitem__) for some in sets if some]
            negatives += [item for item in shown if item != NONE]
            if negatives:
                logits = cosines / objective.temperature - batches.offsets
                summed = logsumexp(logits[negatives + [positive] * objective.softmax])
                own = objective.temperature * (summed - logits[positive]) + objective.pull * (1 - cosines[positive])
                total += float(weight) * own
                entropy += logsumexp(logits[[*negatives, positive]]) - logits[positive]
        return total, entropy / SAMPLES

    def gradients(self):
        """Each term of the compiled gradient, in the order applied: the table, the row and the vector."""
        batches, found = self.batches, loss.empty_gradients(self.batches, 1, self.dim)
        scratch = loss.empty_scratch(batches, self.dim)
        loss.differentiate(self.learner.towers, batches, self.objective, self.clicks, 0, found, 0, scratch)
        terms = [(0, user, found.users[row]) for row, user in enumerate(batches.users)]
        terms += [(1, item, found.slopes[at] * found.queries[at[0]]) for at, item in np.ndenumerate(batches.own)]
        terms += [(1, item, found.shared[row]) for row, item in enumerate(batches.shared[0])]
        return [(table, row, vector[: self.dim].astype(float)) for table, row, vector in terms if row != NONE]

    def tables(self):
        return [table[:, : self.dim].astype(float) for table in self.learner.towers[:2]]


CASES = [(5, False, 0.0, 0), (5, True, 0.3, 2), (40, False, 0.1, 3)]


@pytest.mark.parametrize("settings", CASES)
def test_gradients_match_finite_differences(settings):
    case, rng = Case(*settings), np.random.default_rng(0)
    tables = case.tables()
    totals = [np.zeros_like(table) for table in tables]
    for table, row, vector in case.gradients():
        totals[table][row] += vector
    for table, total in zip(tables, totals, strict=True):
        for row, start in enumerate(table.copy()):
            direction, ends = rng.normal(size=case.dim), []
            for table[row] in (start + 1e-6 * direction, start - 1e-6 * direction):
                ends.append(case.losses(*tables)[0])
            table[row] = start
            assert total[row] @ direction == pytest.approx((ends[0] - ends[1]) / 2e-6, abs=1e-4)


@pytest.mark.parametrize("settings", CASES)
def test_a_step_is_adagrad_on_the_sphere(settings):
    case, rate = Case(*settings), 0.05
    tables, squares = case.tables(), [np.ones(USERS), np.ones(ITEMS)]
    entropy = case.losses(*tables)[1]
    for table, row, vector in case.gradients():
        along = vector - (vector @ tables[table][row]) * tables[table][row]
        squares[table][row] += along @ along
        tables[table][row] -= descent.STEP * rate * along / np.sqrt(squares[table][row])
        tables[table][row] /= np.linalg.norm(tables[table][row])
    case.learner.user_squares[:], case.learner.item_squares[:] = 1, 1
    mean = descent.descend(case.learner, case.batches, case.objective, case.clicks, rate, 1, ONE_THREAD)
    assert mean == pytest.approx(entropy, rel=1e-4)
    for found, wanted in zip((*case.tables(), *case.learner[1:]), (*tables, *squares), strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-4)
    assert not any(table[:, case.dim :].any() for table in case.learner.towers[:2])


@pytest.fixture(scope="module")
def rows():
    return TrainingRows(World(60, 80, 12_000, 0.1).generate(0)[0])


def test_each_pass_takes_every_click_once_in_an_order_that_no_recipe_changes(rows):
    trainers = [Trainer(rows, Training(), np.random.default_rng(0)) for _ in range(2)]
    for trainer, recipe in zip(trainers, ("uniform", "stacked"), strict=True):
        trainer.step(Recipe.named(recipe), len(rows.positives), 1)
    for _ in range(3):
        one, other = (trainer._next_clicks(len(rows.positives)) for trainer in trainers)
        assert np.array_equal(one, other) and sorted(one) == list(range(len(one)))


@pytest.mark.parametrize("name", ["stacked+temperature=0.02", "in-batch+hard+negatives=1", "shown+temperature=10"])
def test_vectors_keep_unit_length_at_the_limits(rows, name):
    trainer = Trainer(rows, Training(dim=3, learning_rate=2, context=5), np.random.default_rng(0))
    assert np.isfinite([trainer.step(Recipe.named(name), 1000, 1) for _ in range(30)]).all()
    for table in trainer.towers[:2]:
        np.testing.assert_allclose(np.linalg.norm(table, axis=1), 1, atol=1e-3)
