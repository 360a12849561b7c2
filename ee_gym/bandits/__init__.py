"""Bandit problems, one a file, and the single and vector environments that play any of them."""

from ee_gym.bandits.problem import Problem

__all__ = ["Problem"]
