"""Gymnasium environments for explore/exploit decisions. Importing this package only registers their ids."""

import gymnasium

__version__ = "0.1.0"

ENVIRONMENTS: list[str] = []


def register(name: str, single: str, vector: str | None = None) -> None:
    """Register an environment as `name` and `ee_gym/name`, given its entry points as "module:Class"."""
    ENVIRONMENTS.append(name)
    for env_id in (name, f"ee_gym/{name}"):
        # The environments check actions and call order themselves; Gymnasium's wrappers would double a step's cost.
        gymnasium.register(
            env_id, single, vector_entry_point=vector or f"{single}", order_enforce=False, disable_env_checker=True
        )


register(
    "NegativeSampling-v0",
    "ee_gym.retrieval.env:NegativeSamplingEnv",
    "ee_gym.retrieval.vector:NegativeSamplingVectorEnv",
)
