"""A network that shares its weights across arms, as policies for Stable-Baselines3."""

from collections.abc import Sequence
from typing import Any, cast

import torch
from gymnasium.spaces import Box, Discrete
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.dqn.policies import DQNPolicy, QNetwork
from torch import Tensor, nn

from ee_agents.rl.layout import Layout

WIDTH = 32
GAIN = 4.0  # on outputs: choices turn on small differences, which weights of the usual size would blur


def arm_inputs(layout: Layout, obs: Tensor) -> Tensor:
    """What the network sees of each arm, shaped (batch, arms, inputs) and roughly within [-1, 1]."""
    common, own = layout.split(obs)
    common = common.expand(-1, layout.n_arms, -1)
    if layout.kind != "stats":
        return torch.cat([common, own], 2)
    (mean, doubt), left = own.unbind(2), common.squeeze(2)
    estimate = (mean - 0.5) * (1 - doubt**2)  # shrunk by pulls / (1 + pulls), so an untried arm's 0 means nothing
    lag = estimate - estimate.amax(1, keepdim=True)
    return 2 * torch.stack([estimate, lag, doubt - 0.5, left - 0.5, doubt * left], 2)


class ArmEncoder(nn.Module):
    """One layer for all arms. A bandit's are interchangeable; recipes are not, so each also has a learnt offset."""

    def __init__(self, layout: Layout, width: int) -> None:
        super().__init__()
        self.layout = layout
        self.layer = nn.Linear(arm_inputs(layout, torch.zeros(1, layout.size, device="cpu")).shape[2], width)
        self.identity = nn.Parameter(torch.zeros(layout.n_arms, width)) if layout.kind == "recipes" else None

    def forward(self, obs: Tensor) -> Tensor:
        hidden = self.layer(arm_inputs(self.layout, obs))
        return torch.relu(hidden if self.identity is None else hidden + GAIN * self.identity)


class ArmScores(nn.Module):
    """The same small network scores each arm. On a bandit, no weight depends on the number of arms."""

    def __init__(self, layout: Layout, width: int = WIDTH) -> None:
        super().__init__()
        self.encoder = ArmEncoder(layout, width)
        self.hidden, self.score = nn.Linear(width, width // 2), nn.Linear(width // 2, 1, bias=False)
        nn.init.normal_(self.score.weight, std=0.01)

    def forward(self, obs: Tensor) -> Tensor:
        return GAIN * self.score(torch.relu(self.hidden(self.encoder(obs)))).squeeze(2)


class PooledValue(nn.Module):
    """A state's value, from the highest and the mean of its arms' codes. A bandit's is a rate times the time left."""

    def __init__(self, layout: Layout, width: int = WIDTH) -> None:
        super().__init__()
        self.encoder, self.timed = ArmEncoder(layout, width), layout.kind == "stats"
        self.head = nn.Sequential(nn.Linear(2 * width, width), nn.SiLU(), nn.Linear(width, 1))

    def forward(self, obs: Tensor) -> Tensor:
        codes = self.encoder(obs)
        value = self.head(torch.cat([codes.max(1).values, codes.mean(1)], 1))
        return GAIN * value * obs[:, -1:] if self.timed else value


class _Heads(nn.Module):
    """Both networks: SB3's `mlp_extractor`, whose outputs here need no further layer."""

    def __init__(self, layout: Layout, width: int) -> None:
        super().__init__()
        self.actor, self.critic = ArmScores(layout, width), PooledValue(layout, width)

    def forward(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        return self.actor(obs), self.critic(obs)

    def forward_actor(self, obs: Tensor) -> Tensor:
        return self.actor(obs)

    def forward_critic(self, obs: Tensor) -> Tensor:
        return self.critic(obs)


class _Dueling(_Heads):
    def forward(self, obs: Tensor) -> Any:
        scores, value = super().forward(obs)
        return value + (scores - scores.mean(1, keepdim=True)) / GAIN**2


class _Shared:
    """The two keywords that both policies add to SB3's."""

    def __init__(
        self,
        space: Box,
        actions: Discrete,
        *args: object,
        layout: Sequence[Any] | None = None,
        width: int = WIDTH,
        **rest: object,
    ) -> None:
        self.layout, self.width = Layout(*layout or Layout.stats(int(actions.n))), width
        if space.shape != (self.layout.size,) or actions.n != self.layout.n_arms:
            raise ValueError(
                f"{space.shape} is not the shape of a {self.layout.kind!r} observation of {actions.n} arms: "
                "pass policy_kwargs={'layout': Layout.of(env)}"
            )
        self.layout.network("shared")
        super().__init__(space, actions, *args, **rest)  # type: ignore[call-arg]

    def _get_constructor_parameters(self) -> dict[str, Any]:
        own = {"layout": tuple(self.layout), "width": self.width}
        return super()._get_constructor_parameters() | own  # type: ignore[misc]


class SharedPolicy(_Shared, ActorCriticPolicy):
    """For PPO and A2C. Any observation but a bandit's default needs `policy_kwargs={"layout": Layout.of(env)}`."""

    def _build(self, lr_schedule: Schedule) -> None:
        self.mlp_extractor: Any = _Heads(self.layout, self.width)
        self.action_net: Any = nn.Identity()
        self.value_net: Any = nn.Identity()
        options = {"lr": lr_schedule(1), **self.optimizer_kwargs}
        self.optimizer = self.optimizer_class(self.parameters(), **options)


class SharedQPolicy(_Shared, DQNPolicy):
    """For DQN: an arm's Q-value is the state's value plus the arm's own advantage."""

    def make_q_net(self) -> QNetwork:
        network: Any = super().make_q_net()
        network.q_net = _Dueling(self.layout, self.width).to(self.device)
        return network


def actor_of(policy: BasePolicy) -> nn.Module:
    """The part of a policy that scores the arms, with the policy's own weights."""
    body: Any = policy.q_net.q_net if isinstance(policy, DQNPolicy) else policy.mlp_extractor
    if hasattr(body, "actor"):
        return body.actor
    return (
        body if isinstance(policy, DQNPolicy) else nn.Sequential(*body.policy_net, cast(nn.Module, policy.action_net))
    )
