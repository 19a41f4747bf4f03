"""BRIEE: collect, learn the decoder, add the elliptical bonus, plan.

Zhang et al. (2022), https://arxiv.org/abs/2202.00063.
"""

import copy
from typing import Annotated, Any, Literal

from pydantic import (
    ConfigDict,
    Field,
    InstanceOf,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)
from pydantic.dataclasses import dataclass
from torch import nn

from briee.collect.data import Data
from briee.collect.frontier import FrontierRollIns
from briee.collect.sampler import Sampler
from briee.collect.uniform import UniformRollIns
from briee.experiment.limits import require_memory
from briee.interfaces import Agent, Bonus, Metrics, Planner, Problem, RepLearn, RollIns, Stateful
from briee.migrations.version_1 import data_from_version_1
from briee.networks.decoders import Decoder
from briee.networks.encoder import Encoder
from briee.planning.bonus import Elliptical
from briee.planning.explorer import Explorer
from briee.planning.progress import Progress
from briee.planning.sparse import SparseLsvi
from briee.replearn.config import GameSettings
from briee.replearn.published.game import PublishedGame
from briee.replearn.schedule import MinMaxRepLearn
from briee.runtime.stopwatch import Stopwatch


@dataclass(frozen=True, config=ConfigDict(extra="forbid", allow_inf_nan=False, arbitrary_types_allowed=True))
class Briee:
    """BRIEE's settings, each explained in `conf/briee/agent/briee.yaml`.

    `rollin`, `replearn`, `bonus` and `planner` are its four steps. A run works on copies of those you give.
    """

    latent_states: Literal["auto"] | Annotated[int, Field(ge=2, le=2**15)] = "auto"
    share_levels: Literal["auto"] | bool = "auto"
    window: PositiveInt | None = None
    rollin: Literal["frontier", "uniform"] | InstanceOf[RollIns] = "frontier"
    quota: PositiveFloat = 1.0
    round_episodes: PositiveInt = 1
    level_episodes: PositiveInt = 50
    warm_up: NonNegativeInt = 0
    warm_up_horizon: PositiveInt = 50
    replearn: InstanceOf[RepLearn] | None = None
    start: Literal["linear", "random"] = "linear"
    refit_growth: NonNegativeFloat = 0.3
    game: InstanceOf[PublishedGame] | GameSettings = GameSettings()
    bonus: InstanceOf[Bonus] = Elliptical()
    planner: InstanceOf[Planner] = SparseLsvi()

    @model_validator(mode="after")
    def _require_settings_that_are_used(self) -> "Briee":
        if self.heavy and (
            self.start != "random" or self.latent_states == "auto" or self.share_levels is True
        ):
            raise ValueError(
                "the published game draws fresh weights for a fixed number of states at each level: "
                "it needs start=random, an integer as latent_states, and levels that are not shared"
            )
        if self.warm_up and self.rollin != "uniform":
            raise ValueError("warm_up needs rollin=uniform")
        return self

    @property
    def heavy(self) -> bool:
        return self.replearn is None and isinstance(self.game, PublishedGame)

    def build(self, problem: Problem) -> "BrieeAgent":
        require_memory(4000 * problem.horizon * problem.num_actions, f"a horizon of {problem.horizon:,}")
        bound = None if self.latent_states == "auto" else self.latent_states
        share = None if self.share_levels == "auto" else self.share_levels
        encoder = Encoder(problem.trunk, problem.observation_shape)
        decoder = Decoder(encoder, problem.horizon, problem.device, bound, share)
        steps = copy.deepcopy((self._rollins(problem.horizon), self._replearn(), self.bonus, self.planner))
        return BrieeAgent(decoder, Data(decoder, problem.num_actions), *steps, self.window)

    def _rollins(self, horizon: int) -> RollIns:
        if self.rollin == "uniform":
            return UniformRollIns(self.level_episodes, self.warm_up * (horizon >= self.warm_up_horizon))
        return FrontierRollIns(self.quota, self.round_episodes) if self.rollin == "frontier" else self.rollin

    def _replearn(self) -> RepLearn:
        if isinstance(self.game, PublishedGame):
            return self.replearn or self.game
        return self.replearn or MinMaxRepLearn(self.start == "linear", self.refit_growth, self.game)


class BrieeAgent(Agent):
    def __init__(
        self, decoder: Decoder, data: Data, rollins: RollIns, replearn: RepLearn, bonus: Bonus,
        planner: Planner, window: int | None = None,
    ) -> None:  # fmt: skip
        self.decoder, self.data, self.window = decoder, data, window
        self.rollins, self.replearn, self.bonus, self.planner = rollins, replearn, bonus, planner
        self.explorer = Explorer(decoder, data, bonus, planner)
        self.greedy = self.explorer.plan(None)
        self.progress = Progress()

    def round(self, sampler: Sampler) -> Metrics:
        watch = Stopwatch(sampler.device)
        with watch("collect"):  # the explorer is LSVI on the reward plus the bonus
            metrics = self.rollins.collect(sampler, self.explorer)
            if self.window:
                self.data.forget(self.window)
        with watch("replearn"):
            metrics = metrics | self.replearn.fit(self.decoder, self.data)
            self.data.decode(self.decoder)
        with watch("plan"):
            self.greedy = self.explorer.plan(None)
        self.progress.note(self.data.model, expected := self.expected_return())
        model = {
            "states": self.decoder.total_states,
            "shared": self.decoder.shared,
            "expected_return": expected,
        }
        return model | metrics | watch.seconds

    def policy(self) -> nn.Module:
        return self.greedy.module()

    def expected_return(self) -> float:
        return float(self.data.model.starts() @ self.greedy.tables[0].max(1))

    def converged(self) -> bool:
        quota = self.rollins.quota if isinstance(self.rollins, FrontierRollIns) else 0
        return self.progress.converged(self.data.model, quota)

    def warning(self) -> str | None:
        return self.progress.warning(self.decoder, self.data)

    def advice(self) -> str | None:
        return self.replearn.advice(self.decoder) if isinstance(self.replearn, MinMaxRepLearn) else None

    @property
    def _parts(self) -> dict[str, Stateful]:
        steps = {
            "rollins": self.rollins,
            "replearn": self.replearn,
            "bonus": self.bonus,
            "planner": self.planner,
        }
        parts = {"decoder": self.decoder, "data": self.data, "progress": self.progress, **steps}
        return {name: part for name, part in parts.items() if isinstance(part, Stateful)}

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._parts.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if "decoder" in state:
            for name, part in self._parts.items():
                part.load_state_dict(state.get(name, {}))
        else:
            data_from_version_1(state["data"], self.decoder, self.data)
        self.greedy = self.explorer.plan(None)
