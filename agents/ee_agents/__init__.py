"""Agents that share `act` and `update`. Importing a policy's file registers its name."""

from ee_agents.agent import AGENTS, Agent
from ee_agents.catalog import Catalog, Choice
from ee_agents.loop import Step, play
from ee_agents.parameters import Parameter
from ee_agents.policies.averaging import Averaging
from ee_agents.policies.bayes_ucb import BayesUCB
from ee_agents.policies.forgetting import DiscountedThompson, DiscountedUCB, SlidingWindowThompson, SlidingWindowUCB
from ee_agents.policies.gittins import Gittins
from ee_agents.policies.hierarchical_linear import HierarchicalLinear
from ee_agents.policies.kl_ucb import KLUCB
from ee_agents.policies.linear import LinearThompson, LinUCB
from ee_agents.policies.posterior import Posterior
from ee_agents.policies.simple import EpsilonGreedy, ExploreFirst, Greedy, Random
from ee_agents.policies.softmax import Exp3, GradientBandit, Softmax
from ee_agents.policies.thompson import HierarchicalThompson, ThompsonSampling
from ee_agents.policies.ucb import MOSS, UCB, UCBTuned
from ee_agents.policy import Policy
from ee_agents.retrieval.auto import Auto
from ee_agents.rl import A2C, DQN, PPO
from ee_agents.specs import make
from ee_gym.task import Task

__all__ = [
    "A2C", "AGENTS", "Agent", "Auto", "Averaging", "BayesUCB", "Catalog", "Choice", "DQN", "DiscountedThompson",
    "DiscountedUCB", "EpsilonGreedy", "Exp3", "ExploreFirst", "Gittins", "GradientBandit", "Greedy",
    "HierarchicalLinear", "HierarchicalThompson", "KLUCB", "LinUCB", "LinearThompson", "MOSS", "PPO", "Parameter",
    "Policy", "Posterior", "Random", "SlidingWindowThompson", "SlidingWindowUCB", "Softmax", "Step", "Task",
    "ThompsonSampling", "UCB", "UCBTuned", "make", "play",
]  # fmt: skip
