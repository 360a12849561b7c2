"""`@kernel` marks a function that rules may call, and `@compiled` one that Python calls."""

from ee_gym.compiler.jit import compiled, kernel

__all__ = ["compiled", "kernel"]
