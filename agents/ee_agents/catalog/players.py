"""A catalog's calls on its agent, whose features and allowed arms it has checked."""

import numpy as np

from ee_agents.agent import Agent
from ee_agents.policy import Policy
from ee_gym.arrays import Floats, Ints, Mask
from ee_gym.compiler.fingerprint import is_users


def is_compiled(kind: type[Agent]) -> bool:
    """Whether its rules are all that there is to it."""
    names = ("act", "update", "probabilities")
    return issubclass(kind, Policy) and all(getattr(kind, name) is getattr(Policy, name) for name in names)


def make_player(agent: Agent) -> "Player":
    return CompiledPlayer(agent) if isinstance(agent, Policy) and is_compiled(type(agent)) else Player(agent)


class Player:
    """For any agent, one item at a time. `features` has a row for each context, and `allowed` one row."""

    steady = False  # whether only learning changes its chances

    def __init__(self, agent: Agent) -> None:
        self.agent = agent

    def choose(self, features: Floats, allowed: Mask) -> list[int]:
        return [int(self.agent.act(self._obs(features[0]), allowed[0]))]

    def chances(self, features: Floats, allowed: Mask) -> Floats:
        """Shaped (rows, slots, arms)."""
        rows = [self.agent.probabilities(self._obs(row), allowed[0]) for row in features]
        return np.array(rows, np.float64).reshape(len(rows), 1, self.agent.n_arms)

    def check(self, rewards: Floats) -> None:
        """Refuse rewards that the agent would, so that it learns all or none."""
        self.agent.check_ranges(np.zeros(len(rewards), np.int64), rewards, np.ones(len(rewards), bool))

    def learn(self, features: Floats, arms: Ints, rewards: Floats, slots: Ints, attention: Floats) -> None:
        for row, arm, reward in zip(features, arms.tolist(), rewards.tolist(), strict=True):
            self.agent.update(self._obs(row), arm, reward)

    def _obs(self, row: Floats) -> Floats | None:
        return row if len(row) else None


class CompiledPlayer(Player):
    agent: Policy

    def __init__(self, agent: Policy) -> None:
        super().__init__(agent)
        self.steady = agent.steady and not is_users(type(agent))

    def choose(self, features: Floats, allowed: Mask) -> list[int]:
        return self.agent._driver.act(features[0], allowed).tolist()  # type: ignore[union-attr]

    def chances(self, features: Floats, allowed: Mask) -> Floats:
        return self.agent._driver.probabilities(features, allowed)

    def check(self, rewards: Floats) -> None:
        self.agent._driver.check_rewards(rewards)

    def learn(self, features: Floats, arms: Ints, rewards: Floats, slots: Ints, attention: Floats) -> None:
        self.agent._driver.update_rows(features, arms, rewards, slots, attention)
