"""What the library asks of an environment, of an agent, and of BRIEE's four steps."""

from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
import torch
from torch import Tensor, nn

from briee.networks.observations import Layout
from briee.networks.trunks import Trunk

if TYPE_CHECKING:
    from briee.collect.data import Data
    from briee.collect.sampler import Sampler
    from briee.networks.decoders import Decoder
    from briee.planning.explorer import Explorer, Optimism
    from briee.planning.latent_model import LatentModel

Metrics = dict[str, Any]


class Step(NamedTuple):
    """The outcome of one action in every episode of a batch."""

    observations: Tensor  # (episodes, *observation_shape), float32
    rewards: Tensor  # (episodes,), float32
    terminated: Tensor  # (episodes,), bool


class Environment(Protocol):
    """A batch of episodes that advance in lockstep, on one device.

    It may have the other attributes of `collect.spec.EnvironmentSpec`, and the methods of the next protocols.
    """

    horizon: int
    num_actions: int
    observation_shape: tuple[int, ...]

    def reset(self, episodes: int, seed: int) -> Tensor:
        """Start a batch whose randomness depends on `seed` alone, so that resuming is exact."""

    def step(self, h: int, actions: Tensor, running: Tensor) -> Step:
        """Advance the `running` episodes from level h. The other rows may hold any finite value."""


@runtime_checkable
class Stateful(Protocol):
    """What is checkpointed with a run: every agent, and an environment that has these methods."""

    @abstractmethod
    def state_dict(self) -> dict[str, Any]:
        """All that the next round depends on: dicts and lists of tensors, arrays and JSON values."""

    @abstractmethod
    def load_state_dict(self, state: dict[str, Any], /) -> Any: ...


@runtime_checkable
class ExposesLatents(Protocol):
    """An environment that shows its latent states to the diagnostics and the oracle."""

    latent: Tensor  # (episodes,), the current states
    reachable: Tensor  # (horizon, states), bool

    def emit(self, latent: Tensor, h: int) -> Tensor:
        """Draw an observation of each given state of level h."""


@runtime_checkable
class KnowsTable(Protocol):
    """An environment that may know its transition table. Both answers are None if it doesn't."""

    def exact_return(self, act: Callable[[Tensor, int], Tensor]) -> float | None:
        """The expected return of `act(observations, h)`."""

    def horizon_warning(self) -> str | None:
        """A sentence if no policy can reach the goal in time."""


@runtime_checkable
class EncodesObservations(Protocol):
    """An environment whose tensors encode a simulator's observations. A dataset holds the simulator's own."""

    layout: Layout
    emitted_bytes: int  # of one observation

    def emitted(self) -> list[np.ndarray]:
        """An array for each field of `layout`, with a row for each episode of the last reset or step."""

    def calibrate(self, columns: list[np.ndarray]) -> None:
        """Fit `layout` to such arrays, unless earlier ones have set it."""


class Problem(NamedTuple):
    """All that an agent knows before its first episode."""

    horizon: int
    num_actions: int
    observation_shape: tuple[int, ...]
    trunk: Trunk | nn.Module
    device: torch.device


@runtime_checkable
class Agent(Stateful, Protocol):
    """Subclass this to inherit the methods that are not abstract. An `nn.Module` is `Stateful` already.

    Agents draw from torch's global generator, which the runner seeds before every round.
    Only `round` and `load_state_dict` may change what later rounds do.
    """

    @abstractmethod
    def round(self, sampler: "Sampler") -> Metrics:
        """Spend at least one episode, and learn from it."""

    @abstractmethod
    def policy(self) -> nn.Module:
        """The module to evaluate and save: (observations, h) -> action values (rows, actions).

        It is used in `eval` mode, and only until the next round, so it may share the agent's tensors.
        """

    def expected_return(self) -> float | None:
        """What the agent's own model says that `policy()` earns. It may be asked after every round.

        If that is over 1% below the goal, only the learning curve is evaluated. None means no opinion.
        """
        return None

    def converged(self) -> bool:
        """Whether nothing is left to explore and the return has settled. That ends a run without a goal."""
        return False

    def warning(self) -> str | None:
        """What the user should hear without delay. Asked after every round; the first answer is printed."""
        return None

    def advice(self) -> str | None:
        """Why the run may have fallen short. Asked once, if it ends unsolved, so it may take a while."""
        return None


@runtime_checkable
class AgentConfig(Protocol):
    """An agent's settings: one entry of the `agent` config group."""

    def build(self, problem: Problem) -> Agent: ...


class TrueStates(NamedTuple):
    """An environment's latent states."""

    number: int  # of each level
    current: Callable[[], Tensor]  # (episodes,), of the batch that is running


@runtime_checkable
class OracleConfig(Protocol):
    """The settings of an agent that is allowed to see the latent states."""

    def build_oracle(self, problem: Problem, states: TrueStates) -> Agent: ...


@runtime_checkable
class MayBeHeavy(Protocol):
    """Settings that can ask for all threads, or a GPU, even with a linear decoder and small observations."""

    @property
    def heavy(self) -> bool: ...


class Objective(Protocol):
    """What ends a run in place of a target return. One that is also `Stateful` is checkpointed with it."""

    def reached(self) -> bool:
        """Whether the run is over. Asked before every round, so it must change nothing that rounds do."""

    def summary(self) -> dict[str, Any]:
        """Entries for the run's summary. With a true `covered` or `converged`, a relaunch does nothing."""


@runtime_checkable
class Task(Protocol):
    """What a run is for: one entry of the `task` config group."""

    def start(self, agent: Agent) -> Objective | None:
        """Set up a newly built agent, for instance by replacing its steps, or refuse it with `InputError`.

        None leaves the run to end at its target return, or when the agent has converged.
        """


# BRIEE's four steps. One that is also `Stateful` is checkpointed with the run.


@runtime_checkable
class RollIns(Protocol):
    """Step 1: where episodes go, and where they act uniformly."""

    def collect(self, sampler: "Sampler", explorer: "Explorer") -> Metrics:
        """Spend at least one episode, and add what it showed to `explorer.data`."""


@runtime_checkable
class RepLearn(Protocol):
    """Step 2: learning the decoder."""

    def fit(self, decoder: "Decoder", data: "Data") -> Metrics:
        """Change `decoder` through its `set_head`. The data are decoded again afterwards."""


@runtime_checkable
class Bonus(Protocol):
    """Step 3: what makes a pair worth exploring."""

    def __call__(self, model: "LatentModel", h: int) -> np.ndarray:
        """A number from 0 up for each pair of level h, (states, actions): about 1 if it is untried."""


class Plan(Protocol):
    """Action values for the decoder as it stands."""

    @property
    def tables(self) -> dict[int, np.ndarray]:
        """(states, actions) for each level that was planned."""

    def module(self) -> nn.Module:
        """The same values, from observations and a level. Asked only of a plan for the whole horizon."""


@runtime_checkable
class Planner(Protocol):
    """Step 4: from the data and the bonus to action values."""

    @property
    def bonus(self) -> float:
        """The weight of the bonus; 0 turns exploration off."""

    def plan(self, decoder: "Decoder", data: "Data", optimism: "Optimism | None", levels: range) -> Plan:
        """The best policy over `levels` for the reward plus `optimism`. With None, the policy to save."""
