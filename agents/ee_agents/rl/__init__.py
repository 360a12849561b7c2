"""Stable-Baselines3's PPO, A2C and DQN as agents. Neither it nor torch is imported until one of them is built."""

from ee_agents.rl.agents import A2C, DQN, PPO
from ee_agents.rl.layout import Layout

__all__ = ["A2C", "DQN", "PPO", "Layout"]
