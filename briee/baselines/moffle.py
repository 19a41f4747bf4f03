"""MOFFLE: the min-max game level by level, and covers planned offline.

Modi et al. (2024), https://arxiv.org/abs/2102.07035.
"""

from typing import Any, Literal

from pydantic import PositiveFloat, PositiveInt
from pydantic.dataclasses import dataclass
from torch import nn

from briee.baselines.composite import Composite
from briee.baselines.passes import Passes
from briee.baselines.planning import elliptical_planner, regression
from briee.collect.data import Data
from briee.collect.sampler import Sampler
from briee.experiment.limits import require_memory
from briee.interfaces import Agent, Metrics, Problem
from briee.migrations.version_1 import data_from_version_1
from briee.networks.decoders import Decoder
from briee.networks.encoder import Encoder
from briee.planning.dense import decoded_levels, level_grams
from briee.planning.lsvi import lsvi
from briee.planning.values import LinearValues
from briee.replearn.config import STRICT, GameSettings, LatentStates
from briee.replearn.schedule import MinMaxRepLearn


@dataclass(frozen=True, config=STRICT)
class Moffle:
    """MOFFLE's settings, each explained in `conf/briee/agent/moffle.yaml`."""

    latent_states: LatentStates = 3
    level_episodes: PositiveInt = 2000
    uniform_actions: PositiveInt = 1
    tolerance: PositiveFloat = 0.5
    start: Literal["linear", "random"] = "linear"
    game: GameSettings | None = None

    def build(self, problem: Problem) -> "MoffleAgent":
        return MoffleAgent(self, problem)


class MoffleAgent(Composite, Agent):
    def __init__(self, settings: Moffle, problem: Problem) -> None:
        z, horizon = settings.latent_states, problem.horizon
        require_memory(48 * horizon * problem.num_actions * z * z, f"{horizon} levels of {z} latent states")
        self.settings, self.passes = settings, Passes(problem, settings.level_episodes, z)
        encoder = Encoder(problem.trunk, problem.observation_shape)
        self.decoder = Decoder(encoder, horizon, problem.device, z, share_levels=False)
        self.data = Data(self.decoder, problem.num_actions)
        self.replearn = MinMaxRepLearn(settings.start == "linear", game=settings.game)
        self.parts = {
            "passes": self.passes,
            "decoder": self.decoder,
            "data": self.data,
            "replearn": self.replearn,
        }

    def round(self, sampler: Sampler) -> Metrics:
        data, passes, features, cover, metrics = self.data, self.passes, self.decoder.fixed(), None, {}
        if planned := range(passes.level + 1 - self.settings.uniform_actions):
            levels = decoded_levels(features, data)
            backups = [regression(levels[h], data.num_actions) for h in planned]
            tolerance = self.settings.tolerance / (1 + passes.completed)
            cover = elliptical_planner(backups, levels[0].states, tolerance)
        if new := passes.collect(sampler, features, cover):
            data.add_rows(self.decoder, passes.level, new)
            metrics = self.replearn.fit(self.decoder, data)
        return passes.advance(new, cover) | metrics

    def expected_return(self) -> float | None:
        return self.passes.expected_return

    def policy(self) -> nn.Module:
        levels = decoded_levels(features := self.decoder.fixed(), self.data)
        return LinearValues.of(features, lsvi(levels, level_grams(levels, features, self.data.num_actions)))

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if "decoder" in state:
            return super().load_state_dict(state)
        data_from_version_1(state["data"], self.decoder, self.data)
        self.passes.load_state_dict(state["passes"])
