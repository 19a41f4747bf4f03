"""What the runner asks of an agent, and what it tells one."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn

from briee.lsvi import LinearQ
from briee.sampler import Sampler
from briee.trunks import Trunk

Metrics = dict[str, Any]


class Problem(NamedTuple):
    """All that an agent knows before its first episode."""

    horizon: int
    num_actions: int
    observation_shape: tuple[int, ...]
    trunk: Trunk | nn.Module
    device: torch.device


class TrueStates(NamedTuple):
    """The latent states. Only a recipe with `reads_latents` gets them, as `build`'s second argument."""

    number: int  # of each level
    current: Callable[[], Tensor]  # (episodes,), of the batch that is running


class Agent(Protocol):
    """Agents draw from torch's global generator, which the runner seeds before every round.

    One that has `advice()` is asked, when its run ends unsolved, for a line on why.
    """

    def round(self, sampler: Sampler) -> Metrics:
        """Spend at least one episode, and learn from it."""

    def ready(self) -> bool:
        """Whether the policy may be complete. If not, it is evaluated less often."""

    def greedy(self) -> tuple[nn.Module, LinearQ]:
        """The features and the Q of the policy to evaluate and save. Changes no state."""

    def state_dict(self) -> dict[str, Any]:
        """Nested dicts of tensors and JSON values: all that the next round depends on."""

    def load_state_dict(self, state: dict[str, Any]) -> None: ...


class Recipe(Protocol):
    """An agent's settings: one entry of the `agent` config group.

    One that sets `heavy` gets all threads, or a GPU, even with a linear decoder and small observations.
    """

    def build(self, problem: Problem) -> Agent: ...
