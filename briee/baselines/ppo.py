"""PPO on whole episodes, with separate networks for the actor and the critic.

Schulman et al. (2017), https://arxiv.org/abs/1707.06347.
"""

import math
from collections.abc import Mapping
from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from pydantic.dataclasses import dataclass
from torch import Tensor, nn

from briee.baselines.composite import Composite
from briee.collect.rollouts import follow
from briee.collect.rows import Rows, concatenate, require_finite
from briee.collect.sampler import Sampler
from briee.experiment.limits import require_memory
from briee.interfaces import Agent, Metrics, Problem
from briee.networks.features import Torso
from briee.planning.lsvi import LinearQ
from briee.planning.values import LinearValues
from briee.replearn.config import STRICT
from briee.runtime.optimisers import Adam

Share = Annotated[float, Field(ge=0, le=1)]
GRADIENT_NORM = 0.5


@dataclass(frozen=True, config=STRICT)
class Ppo:
    """PPO's settings, each explained in `conf/briee/agent/ppo.yaml`."""

    width: PositiveInt = 64
    level_heads: bool = True
    round_episodes: PositiveInt = 64
    epochs: PositiveInt = 4
    minibatches: PositiveInt = 2
    rate: PositiveFloat = 1e-3
    clip: PositiveFloat = 0.2
    entropy: NonNegativeFloat = 0.05
    gae: Share = 0.95

    def build(self, problem: Problem) -> "PpoAgent":
        return PpoAgent(self, problem)


class Network(nn.Module):
    """A torso that all levels share, and a linear head for each level or one for all."""

    def __init__(self, problem: Problem, settings: Ppo, outputs: int) -> None:
        super().__init__()
        self.torso = Torso(problem.trunk, problem.observation_shape, settings.width)
        self.horizon = problem.horizon
        heads = problem.horizon if settings.level_heads else 1
        self.weight = nn.Parameter(torch.zeros(heads, outputs, settings.width + 1))

    @property
    def heads(self) -> Tensor:
        return self.weight.expand(self.horizon, -1, -1)

    def forward(self, observations: Tensor) -> Tensor:
        """(levels, rows, *observation_shape) -> (levels, outputs, rows)."""
        features = self.torso(observations.flatten(0, 1)).unflatten(0, observations.shape[:2])
        return self.heads[: len(features)] @ features.mT


class PpoAgent(Composite, Agent):
    def __init__(self, settings: Ppo, problem: Problem) -> None:
        width, size = settings.width, math.prod(problem.observation_shape)
        steps = problem.horizon * settings.round_episodes
        require_memory(
            32
            * (steps * (size + 2 * width) + width * (width + size + problem.horizon * problem.num_actions)),
            f"networks of width {width} on {steps:,} steps a round",
        )
        self.settings = settings
        self.actor = Network(problem, settings, problem.num_actions).to(problem.device)
        self.critic = Network(problem, settings, 1).to(problem.device)
        self.optimiser = Adam(([*self.actor.parameters(), *self.critic.parameters()], settings.rate))
        self.parts = {"actor": self.actor, "critic": self.critic, "optimiser": self.optimiser}

    def round(self, sampler: Sampler) -> Metrics:
        return self.improve(*self.play(sampler))

    @torch.no_grad()
    def play(self, sampler: Sampler) -> tuple[Rows, Tensor]:
        """Columns (levels, episodes, ...), with rewards in units of the largest seen, and which steps ran."""

        def act(observations: Tensor, h: int) -> Tensor:
            logits = self.actor.torso(observations) @ self.actor.heads[h].T
            return logits.sub_(torch.empty_like(logits).exponential_().log_()).argmax(1)

        is_first = not sampler.episodes
        levels = follow(sampler, self.settings.round_episodes, act)
        for h, rows in levels.items():
            require_finite(rows, h)
        steps, ran = by_episode(levels)
        if is_first:  # the heads are still zero, so this leaves the policy as it was
            for network in (self.actor, self.critic):
                network.torso.calibrate(steps.states[ran])
        return steps._replace(rewards=steps.rewards / (sampler.largest_reward or 1.0)), ran

    def improve(self, steps: Rows, ran: Tensor) -> Metrics:
        settings, actions = self.settings, steps.actions[:, None]
        with torch.no_grad():
            before = self.actor(steps.states).log_softmax(1).gather(1, actions)[:, 0]
            values = self.critic(steps.states)[:, 0] * ran
            advantages = generalised_advantages(steps.rewards, values, settings.gae)
            returns = values + advantages
            spread, mean = torch.std_mean(advantages[ran], correction=0)
            advantages = (advantages - mean) / (spread + 1e-8)
        episodes = ran.shape[1]
        with torch.enable_grad():
            for _ in range(settings.epochs):
                for batch in torch.randperm(episodes, device=ran.device).chunk(settings.minibatches):
                    states, weights = steps.states[:, batch], ran[:, batch] / ran[:, batch].sum()
                    log_policy = self.actor(states).log_softmax(1)
                    ratio = (log_policy.gather(1, actions[..., batch])[:, 0] - before[:, batch]).exp()
                    gain = (clipped_gain(ratio, advantages[:, batch], settings.clip) * weights).sum()
                    entropy = -((log_policy.exp() * log_policy).sum(1) * weights).sum()
                    error = ((self.critic(states)[:, 0] - returns[:, batch]).square() * weights).sum()
                    self.optimiser.step(error / 2 - gain - settings.entropy * entropy, GRADIENT_NORM)
        return {"entropy": float(entropy.detach()), "value_loss": float(error.detach())}

    def policy(self) -> nn.Module:
        heads = self.actor.heads.detach()
        return LinearValues.of(self.actor.torso, LinearQ(heads, heads.new_zeros(len(heads))))


def by_episode(levels: Mapping[int, Rows]) -> tuple[Rows, Tensor]:
    """Each level's rows as columns (levels, episodes, ...), zero where the mask says an episode had ended."""
    ran = levels[0].terminated.new_ones(len(levels), levels[0].size)
    for h in range(1, len(levels)):
        ran[h] = ran[h - 1].masked_scatter(ran[h - 1], ~levels[h - 1].terminated)
    columns = []
    for column in concatenate(list(levels.values())):
        columns.append(column.new_zeros(*ran.shape, *column.shape[1:]))
        columns[-1][ran] = column
    return Rows(*columns), ran


def generalised_advantages(rewards: Tensor, values: Tensor, decay: float) -> Tensor:
    """GAE(λ) without discount, on (levels, episodes). Both inputs are 0 after an episode's end."""
    advantages = rewards - values
    advantages[:-1] += values[1:]
    for h in reversed(range(len(rewards) - 1)):
        advantages[h] += decay * advantages[h + 1]
    return advantages


def clipped_gain(ratio: Tensor, advantages: Tensor, clip: float) -> Tensor:
    return torch.minimum(ratio * advantages, ratio.clamp(1 - clip, 1 + clip) * advantages)
