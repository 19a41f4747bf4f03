"""PPO with random network distillation: it is paid for what it can't yet predict.

Burda et al. (2019), https://arxiv.org/abs/1810.12894.
"""

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from pydantic.dataclasses import dataclass
from torch import Tensor, nn

from briee.baselines.composite import Composite
from briee.baselines.ppo import Ppo, PpoAgent
from briee.collect.sampler import Sampler
from briee.interfaces import Agent, Metrics, Problem
from briee.networks.features import Torso
from briee.replearn.config import STRICT
from briee.runtime.optimisers import Adam


@dataclass(frozen=True, config=STRICT)
class PpoRnd:
    """The settings, each explained in `conf/briee/agent/ppo_rnd.yaml`."""

    bonus: NonNegativeFloat = 300.0
    predictor_rate: PositiveFloat = 1e-3
    ppo: Ppo = Ppo()

    def build(self, problem: Problem) -> "PpoRndAgent":
        return PpoRndAgent(self, problem)


class Novelty(nn.Module):
    """The error of a predictor that is trained to imitate a fixed random network."""

    def __init__(self, problem: Problem, width: int) -> None:
        super().__init__()
        self.target, self.predictor = (
            Torso(problem.trunk, problem.observation_shape, width) for _ in range(2)
        )
        self.target.requires_grad_(False)
        self.output = nn.Linear(width + 1, width, bias=False)

    def calibrate(self, observations: Tensor) -> None:
        self.target.calibrate(observations)
        self.predictor.calibrate(observations)

    def forward(self, observations: Tensor) -> Tensor:
        """(rows, *observation_shape) -> (rows,)."""
        errors = self.output(self.predictor(observations)) - self.target(observations)[:, :-1]
        return errors.square().mean(1)


class PpoRndAgent(Composite, Agent):
    def __init__(self, settings: PpoRnd, problem: Problem) -> None:
        self.settings, self.ppo = settings, PpoAgent(settings.ppo, problem)
        self.novelty = Novelty(problem, settings.ppo.width).to(problem.device)
        self.optimiser = Adam((self.novelty.parameters(), settings.predictor_rate))
        self.parts = {"ppo": self.ppo, "novelty": self.novelty, "optimiser": self.optimiser}

    def round(self, sampler: Sampler) -> Metrics:
        is_first = not sampler.episodes
        steps, ran = self.ppo.play(sampler)
        if is_first:
            self.novelty.calibrate(steps.states[ran])
        arrived = ran & ~steps.terminated
        observations = steps.next_states[arrived]
        with torch.no_grad():
            errors = self.novelty(observations)
        steps.rewards[arrived] += self.settings.bonus * errors
        if len(observations):
            self._distil(observations)
        return self.ppo.improve(steps, ran) | {"novelty": float(errors.sum()) / max(len(errors), 1)}

    @torch.enable_grad()
    def _distil(self, observations: Tensor) -> None:
        ppo = self.settings.ppo
        for _ in range(ppo.epochs):
            for batch in torch.randperm(len(observations), device=observations.device).chunk(ppo.minibatches):
                self.optimiser.step(self.novelty(observations[batch]).mean())

    def policy(self) -> nn.Module:
        return self.ppo.policy()
