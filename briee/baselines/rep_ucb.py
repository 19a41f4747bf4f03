"""REP-UCB: BRIEE's data and bonus, with a maximum-likelihood model to plan in.

Uehara et al. (2021), https://arxiv.org/abs/2110.04652.
"""

import math
from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveInt
from pydantic.dataclasses import dataclass
from torch import nn

from briee.baselines.likelihood import Model, ModelSettings
from briee.baselines.planning import plan
from briee.collect.sampler import Sampler
from briee.collect.uniform import switch_at_every_level
from briee.experiment.limits import require_memory
from briee.interfaces import Agent, Metrics, Problem
from briee.planning.bonus import elliptical_bonus
from briee.planning.lsvi import LinearQ
from briee.planning.ridge import block_gram
from briee.planning.values import LinearValues
from briee.replearn.config import STRICT, LatentStates


@dataclass(frozen=True, config=STRICT)
class RepUcb:
    """REP-UCB's settings, each explained in `conf/briee/agent/rep_ucb.yaml`."""

    latent_states: LatentStates = 3
    level_episodes: PositiveInt = 5
    growth: NonNegativeFloat = 0.02
    bonus: NonNegativeFloat = 10.0
    model: ModelSettings = ModelSettings()

    def build(self, problem: Problem) -> "RepUcbAgent":
        return RepUcbAgent(self, problem)


class RepUcbAgent(Agent):
    def __init__(self, settings: RepUcb, problem: Problem) -> None:
        self.settings, self.problem = settings, problem
        self._require_episodes(problem.horizon * settings.level_episodes)
        self.model = Model(problem, settings.latent_states, settings.model)

    def round(self, sampler: Sampler) -> Metrics:
        model, horizon = self.model, sampler.horizon
        each = max(self.settings.level_episodes, int(self.settings.growth * sampler.episodes / horizon))
        self._require_episodes(int(sampler.episodes + min(each * horizon, sampler.remaining)))
        policy = LinearValues.of(model.decoder, self._optimistic_q(sampler.largest_reward))
        new = switch_at_every_level(sampler, policy, each)
        model.add(new)
        likelihoods = [model.fit(h) for h in new]
        return {"log_likelihood": sum(likelihoods) / len(likelihoods)}

    def _optimistic_q(self, unit: float) -> LinearQ:
        """Plans as deep as the data go. Any deeper level takes the first action."""
        model, z = self.model, self.settings.latent_states
        shape = (self.problem.horizon, self.problem.num_actions, z)
        gram = torch.zeros(*shape, z, dtype=torch.float64, device=self.problem.device)
        for h, rows in model.buffer.levels.items():
            gram[h] = block_gram(model.states(h)[~rows.second], rows.actions[~rows.second], shape[1])
        bonus = elliptical_bonus(gram, self.settings.bonus * (unit or 1.0))
        q = LinearQ(bonus.precision.new_zeros(shape), bonus.precision.new_zeros(shape[0]), bonus)
        if depth := self._depth:
            q.weights[:depth] = plan(model.backups(depth), bonus=bonus).weights
        return q

    @property
    def _depth(self) -> int:
        """How many levels in a row have data: where episodes end early, one may be passed over."""
        return next(h for h in range(self.problem.horizon + 1) if h not in self.model.kernels)

    def _require_episodes(self, episodes: int) -> None:
        size = math.prod(self.problem.observation_shape)
        require_memory(32 * episodes * size, f"the transitions of {episodes:,} episodes")

    def policy(self) -> nn.Module:
        return LinearValues.of(self.model.decoder, plan(self.model.backups(self._depth)))

    def state_dict(self) -> dict[str, Any]:
        return self.model.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(state)
