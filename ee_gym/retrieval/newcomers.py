"""Vectors for users who are known only by their clicks."""

import numpy as np

from ee_gym.retrieval.lists import UserItems
from ee_gym.retrieval.towers import Towers, to_unit_length

MOST_EXAMPLES = 50_000
PENALTY = 3.0


class Newcomers:
    """Learns, from a model's own users, how a user's vector follows from the items that they clicked.

    The first guess is the direction of the items' sum. A ridge regression on that and on their mean corrects it.
    The result is scaled to the users' mean length, which sets how much taste counts beside an item's bias.
    """

    def __init__(self, towers: Towers, clicks: UserItems) -> None:
        self._items = towers.items
        users = np.random.default_rng(0).permutation(np.flatnonzero(clicks.sizes))[:MOST_EXAMPLES]
        guesses, inputs = self._summarise(clicks.of(users))
        self._length = np.linalg.norm(towers.users[users], axis=1).mean()
        gram = inputs.T @ inputs + PENALTY * np.eye(inputs.shape[1])
        self._weights = np.linalg.solve(gram, inputs.T @ (towers.users[users] - guesses))

    def _summarise(self, clicks: UserItems) -> tuple[np.ndarray, np.ndarray]:
        means = (clicks.matrix() @ self._items) / np.maximum(clicks.sizes, 1)[:, None]
        directions = to_unit_length(means.copy())
        return directions, np.column_stack([directions, means, np.ones(len(means))])

    def vectors(self, clicks: UserItems) -> np.ndarray:
        """One for each list, in the form of `Towers.users`."""
        guesses, inputs = self._summarise(clicks)
        return (self._length * to_unit_length(guesses + inputs @ self._weights)).astype(np.float32)
