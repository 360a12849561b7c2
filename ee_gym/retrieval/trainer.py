"""Train a model block by block, by whichever recipe is asked for."""

import math
from dataclasses import dataclass

import numpy as np

from ee_gym import checks
from ee_gym.retrieval.methods.baselines import fill_from_lists, fill_hardest
from ee_gym.retrieval.methods.noise import fill_negatives, in_batch
from ee_gym.retrieval.recipes import Recipe
from ee_gym.retrieval.samples import TrainingRows
from ee_gym.retrieval.sgd import Block, descend, mean_loss
from ee_gym.retrieval.towers import MAX_DIM, check_size, random_towers

MAX_K = 1000
MAX_BLOCK = 32_768  # positives in one step, whatever the log's size
CHUNK = 4096  # positives sampled at a time: they stay in cache, and hard negatives stay fresh
DIVERGED = 1e3  # a root mean square score; sound ones are about log(n_items)


@dataclass(frozen=True)
class Training:
    """How a run trains, and how long a ranking it is judged on."""

    dim: int = 64
    epochs: float | None = None
    learning_rate: float | None = None
    weight_decay: float | None = None
    k: int = 20

    def __post_init__(self) -> None:
        object.__setattr__(self, "dim", checks.integer("dim", self.dim, 1, MAX_DIM))
        object.__setattr__(self, "k", checks.integer("k", self.k, 1, MAX_K))
        if self.epochs is not None:
            checks.positive("epochs", self.epochs, 10_000)
        if self.learning_rate is not None:
            checks.positive("learning_rate", self.learning_rate)
        if self.weight_decay is not None:
            checks.number("weight_decay", self.weight_decay, 0, 10)

    def passes(self, clicks: int) -> float:
        """The epochs: by default 30, falling to 10 between 3 and 10 million clicks."""
        return self.epochs or min(max(1e8 / clicks, 10), 30)

    def steps(self, clicks: int) -> int:
        """The fewest steps that hold all the epochs."""
        return math.ceil(self.passes(clicks) * clicks / MAX_BLOCK)

    def block(self, clicks: int, horizon: int) -> int:
        """The positives in each of `horizon` steps."""
        return min(math.ceil(self.passes(clicks) * clicks / horizon), MAX_BLOCK)

    def rate(self, clicks: int, progress: float) -> float:
        """The step size, which falls linearly to zero. By default a shorter run starts higher, to get as far."""
        return (self.learning_rate or min(2.4 / self.passes(clicks), 0.25)) * (1 - progress)

    def decay(self, rows: TrainingRows) -> float:
        """The weight decay. By default it follows the noise in the clicks, which falls as users and items get more."""
        noise = (rows.n_users**0.5 + rows.n_items**0.5) / len(rows.positives) ** 0.5
        return min(0.3 * noise, 0.11) if self.weight_decay is None else float(self.weight_decay)


class Trainer:
    """One model, and its place in the stream of positives. Each pass takes every training click once."""

    def __init__(self, rows: TrainingRows, training: Training, rng: np.random.Generator) -> None:
        check_size(rows.n_users, rows.n_items, training.dim)
        self.training, self.rng = training, rng
        self.towers = random_towers(rows.n_users, rows.n_items, training.dim, rng)
        self.use(rows)

    def use(self, rows: TrainingRows) -> None:
        """Go on with these rows, which have the same users and items."""
        self.rows = rows
        self._next = self._stride = self._left = 0

    def step(self, recipe: Recipe, step: int, horizon: int, measure: bool = True) -> float:
        """Train the `step`-th of `horizon` blocks. With `measure`, returns the first samples' loss before it."""
        training, clicks = self.training, len(self.rows.positives)
        size, rate = training.block(clicks, horizon), training.rate(clicks, step / horizon)
        decay, loss = training.decay(self.rows), 0.0
        for done in range(0, size, CHUNK):
            block = self.sample(recipe, min(CHUNK, size - done))
            loss = mean_loss(self.towers, block) if measure and not done else loss
            if not descend(self.towers, block, rate, decay) < DIVERGED**2:
                raise ValueError(f"training diverged at a step size of {rate:.3g}: lower learning_rate")
        return loss

    def sample(self, recipe: Recipe, size: int) -> Block:
        """The next `size` positives, with their negatives."""
        rows, plan = self.rows, self.rows.plan(recipe)
        pairs, labels = rows.positives.take(self._next_clicks(size), axis=0), np.ones(size, np.float32)
        if recipe.fuzzy:
            places = np.flatnonzero(self.rng.random(size) < recipe.fuzzy)
            picks = self.rng.integers(len(rows.fuzzy), size=len(places))
            pairs[places], labels[places] = rows.fuzzy[picks], rows.fuzzy_labels[picks]
        users, positives = pairs.T.copy()
        items = np.empty((size, 1 + recipe.negatives), np.int32)
        items[:, 0] = positives
        noise = in_batch(positives, rows.n_items) if plan.noise is None else plan.noise
        real, hard = 1 + recipe.real, 1 + recipe.real + recipe.hard  # where each kind's slots end
        if plan.shown is not None:
            fill_from_lists(plan.shown, users, items, range(1, real), self._seed())
        if recipe.hard:
            candidates = np.empty((size, recipe.candidates), np.int32)
            fill_negatives(noise, rows.clicks, users, candidates, range(recipe.candidates), self._seed())
            fill_hardest(self.towers, users, candidates, items, range(real, hard))
        fill_negatives(noise, rows.clicks, users, items, range(hard, items.shape[1]), self._seed())
        return Block(users, items, labels, rows.user_weights.take(users), plan.offsets, bool(recipe.softmax))

    def _seed(self) -> int:
        return self.rng.bit_generator.random_raw()

    def _next_clicks(self, size: int) -> np.ndarray:
        """Each pass walks the shuffled clicks by a new stride, which reorders them at no cost in time or memory."""
        total, parts = len(self.rows.positives), []
        while size:
            while not self._left:
                self._next, self._stride = self.rng.integers(total, size=2).tolist()
                self._left = total if math.gcd(self._stride, total) == 1 else 0
            count = min(size, self._left)
            places = self._next + self._stride * np.arange(count + 1)
            places -= places // total * total  # several times faster than %
            parts.append(places[:-1])
            self._next, self._left, size = int(places[-1]), self._left - count, size - count
        return np.concatenate(parts)
