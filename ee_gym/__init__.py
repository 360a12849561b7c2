"""Gymnasium environments for explore/exploit decisions. Importing this package only registers their ids."""

import gymnasium

__version__ = "0.2.0"

ENVIRONMENTS: list[str] = []


def register(name: str, single: str, vector: str | None = None, **options: object) -> None:
    """Register an environment as `name` and as `ee_gym/name`, given its entry points as "module:Class"."""
    ENVIRONMENTS.append(name)
    for env_id in (name, f"ee_gym/{name}"):
        # The environments check actions and call order themselves; Gymnasium's wrappers would double a step's cost.
        gymnasium.register(
            env_id, single, vector_entry_point=vector, kwargs=options, order_enforce=False, disable_env_checker=True
        )


def register_bandit(name: str, problem: str | type) -> None:
    """Register a `Problem` subclass, or its "module:Class", as a single and a vector environment."""
    register(name, "ee_gym.bandits.env:BanditEnv", "ee_gym.bandits.vector:BanditVectorEnv", problem=problem)


register_bandit("Bandit-v0", "ee_gym.bandits.stationary:Stationary")
register_bandit("DriftingBandit-v0", "ee_gym.bandits.drifting:Drifting")
register_bandit("ColdStartBandit-v0", "ee_gym.bandits.cold_start:ColdStart")
register_bandit("ContextualBandit-v0", "ee_gym.bandits.contextual:Contextual")
register_bandit("ReplayBandit-v0", "ee_gym.bandits.replay:Replay")
register(
    "SlateBandit-v0",
    "ee_gym.bandits.slate_env:SlateEnv",
    "ee_gym.bandits.slate_env:SlateVectorEnv",
    problem="ee_gym.bandits.slates:Slates",
)
register(
    "NegativeSampling-v0",
    "ee_gym.retrieval.env:NegativeSamplingEnv",
    "ee_gym.retrieval.vector:NegativeSamplingVectorEnv",
)
