"""A decoder's trunk, built in or a user's, checked and ready to embed observations."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from briee.experiment.errors import InputError
from briee.networks.saving import Rebuildable
from briee.networks.trunks import Trunk, calibrate

CHUNK = 256  # rows a pass, which keeps a trunk's activations in the cache


class Encoder(Rebuildable):
    """Maps observations to `width` features. A user's module is copied, and runs in eval mode."""

    def __init__(self, trunk: Trunk | nn.Module, observation_shape: tuple[int, ...]) -> None:
        super().__init__()
        self.built_in = trunk if isinstance(trunk, Trunk) else None
        self.trunk = trunk.build(observation_shape) if isinstance(trunk, Trunk) else copy.deepcopy(trunk)
        self.trunk.cpu().eval()
        self.observation_shape = observation_shape
        self.is_linear = self.built_in is not None and self.built_in.kind == "linear"
        self.width = _output_width(self.trunk, observation_shape)

    def calibrate(self, observations: Tensor) -> None:
        """Take the scale of a built-in trunk's input from these data."""
        if self.built_in:
            calibrate(self.trunk, observations)

    def embed(self, observations: Tensor) -> Tensor:
        """(rows, *observation_shape) -> (rows, D), without gradients."""
        if self.is_linear:
            return observations.flatten(1)
        with torch.no_grad():
            return torch.cat([self.trunk(chunk) for chunk in observations.split(CHUNK)])

    def arguments(self) -> dict[str, Any]:
        return {"trunk": self.built_in or self.trunk, "observation_shape": self.observation_shape}


def _output_width(trunk: nn.Module, observation_shape: tuple[int, ...]) -> int:
    probe = torch.zeros(2, *observation_shape)
    try:
        with torch.no_grad():
            output = trunk(probe)
    except (RuntimeError, ValueError, TypeError, IndexError) as error:
        raise InputError(f"the decoder fails on a batch of shape {tuple(probe.shape)}: {error}") from error
    if not isinstance(output, Tensor) or output.ndim != 2 or len(output) != 2 or not output.shape[1]:
        shape = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
        raise InputError(
            "the decoder's output must have shape (batch, features), "
            f"but a batch of shape {tuple(probe.shape)} gave {shape}"
        )
    return output.shape[1]
