"""Kernel LSVI-UCB, through random Fourier features of the observation."""

import math
from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from pydantic.dataclasses import dataclass
from torch import nn

from briee.baselines.buffer import mapped
from briee.baselines.composite import Composite
from briee.baselines.lsvi_ucb import LsviUcb, round_size
from briee.collect.rollouts import collect_at_random, follow
from briee.collect.sampler import Sampler
from briee.experiment.errors import InputError
from briee.experiment.limits import require_memory
from briee.interfaces import Agent, Metrics, Problem
from briee.networks.features import FourierFeatures
from briee.networks.trunks import Trunk
from briee.planning.values import LinearValues
from briee.replearn.config import STRICT


@dataclass(frozen=True, config=STRICT)
class LsviRff:
    """The settings, each explained in `conf/briee/agent/lsvi_rff.yaml`."""

    features: Annotated[int, Field(ge=2, multiple_of=2)] = 64
    bandwidth: PositiveFloat = 1.0
    bonus: NonNegativeFloat = 10.0
    ridge: PositiveFloat = 0.3
    round_episodes: PositiveInt = 10
    growth: NonNegativeFloat = 0.05

    def build(self, problem: Problem) -> "LsviRffAgent":
        return LsviRffAgent(self, problem)


class LsviRffAgent(Composite, Agent):
    def __init__(self, settings: LsviRff, problem: Problem) -> None:
        if not (isinstance(problem.trunk, Trunk) and problem.trunk.kind == "linear"):
            raise InputError("lsvi_rff learns no decoder: leave decoder=linear")
        shape, count = problem.observation_shape, settings.features
        require_memory(4 * count * math.prod(shape), f"{count} features of observations of shape {shape}")
        self.settings, self.learner = settings, LsviUcb(problem, count, settings.bonus, settings.ridge)
        self.features = FourierFeatures(shape, count, settings.bandwidth).to(problem.device)
        self.parts = {"features": self.features, "learner": self.learner}

    def round(self, sampler: Sampler) -> Metrics:
        features = self.features
        episodes = round_size(sampler, self.settings.round_episodes, self.settings.growth)
        self.learner.require_room(sampler.episodes + episodes)
        if sampler.episodes:
            act = self.learner.explorer(sampler)
            new = follow(sampler, episodes, lambda observations, h: act(features(observations, h), h))
        else:  # all actions are still tied, and the kernel has no scale yet
            new = collect_at_random(sampler, episodes)
            features.standardise.calibrate(torch.cat([rows.states for rows in new.values()]))
        self.learner.add(mapped(new, features))
        return {}

    def policy(self) -> nn.Module:
        return LinearValues.of(self.features, self.learner.greedy())
