"""FLAMBE: a maximum-likelihood model level by level, and covers planned inside it.

Agarwal et al. (2020), https://arxiv.org/abs/2006.10814.
"""

from pydantic import PositiveFloat, PositiveInt
from pydantic.dataclasses import dataclass
from torch import nn

from briee.baselines.composite import Composite
from briee.baselines.likelihood import Model, ModelSettings
from briee.baselines.passes import Passes
from briee.baselines.planning import elliptical_planner, plan
from briee.collect.sampler import Sampler
from briee.interfaces import Agent, Metrics, Problem
from briee.planning.values import LinearValues
from briee.replearn.config import STRICT, LatentStates


@dataclass(frozen=True, config=STRICT)
class Flambe:
    """FLAMBE's settings, each explained in `conf/briee/agent/flambe.yaml`."""

    latent_states: LatentStates = 3
    level_episodes: PositiveInt = 200
    uniform_actions: PositiveInt = 1
    tolerance: PositiveFloat = 0.1
    model: ModelSettings = ModelSettings()

    def build(self, problem: Problem) -> "FlambeAgent":
        return FlambeAgent(self, problem)


class FlambeAgent(Composite, Agent):
    def __init__(self, settings: Flambe, problem: Problem) -> None:
        self.settings = settings
        self.passes = Passes(problem, settings.level_episodes, settings.latent_states)
        self.model = Model(problem, settings.latent_states, settings.model)
        self.parts = {"passes": self.passes, "model": self.model}

    def round(self, sampler: Sampler) -> Metrics:
        model, passes, cover, likelihood = self.model, self.passes, None, None
        if (depth := passes.level + 1 - self.settings.uniform_actions) > 0:
            # The model is φ(s,a)·μ(s') with φ the law of the next latent state, and μ = q.
            features = model.kernels[depth - 1].transitions
            tolerance = self.settings.tolerance / (1 + passes.completed)
            cover = elliptical_planner(model.backups(depth), model.states(0), tolerance, features)
        if new := passes.collect(sampler, model.decoder, cover):
            model.add({passes.level: new})
            likelihood = model.fit(passes.level)
        return passes.advance(new, cover) | {"log_likelihood": likelihood}

    def expected_return(self) -> float | None:
        return self.passes.expected_return

    def policy(self) -> nn.Module:
        return LinearValues.of(self.model.decoder, plan(self.model.backups(len(self.model.kernels))))
