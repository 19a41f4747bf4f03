"""The decoder classes: each trunk turns observations into features, shared by all levels."""

import math
from dataclasses import replace
from typing import Annotated, Any, Literal

import torch
from pydantic import ConfigDict, Field
from pydantic.dataclasses import dataclass
from torch import Tensor, nn

from briee.experiment.errors import InputError


class Standardise(nn.Module):
    """Removes the observations' offset and scale, as measured on the first data."""

    mean: Tensor
    scale: Tensor

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("scale", torch.ones(()))

    def calibrate(self, observations: Tensor) -> None:
        mean = observations.sum_to_size(self.mean.shape) * (self.mean.numel() / observations.numel())
        scale = (observations - mean).square().mean().sqrt()
        self.mean.copy_(mean)
        self.scale.copy_(torch.where(scale > 0, scale, 1.0))

    def forward(self, observations: Tensor) -> Tensor:
        return (observations - self.mean) / self.scale


class ChannelsFirst(nn.Module):
    """Reads (height, width), (height, width, channels) or (channels, height, width) images."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        if len(shape) not in (2, 3):
            raise InputError(f"decoder=cnn needs images, but observations have shape {shape}")
        self.channels_last = len(shape) == 3 and shape[2] < shape[0]
        self.shape = (shape[2], *shape[:2]) if self.channels_last else (1, *shape)[-3:]

    def forward(self, images: Tensor) -> Tensor:
        images = images.movedim(3, 1) if self.channels_last else images.reshape(-1, *self.shape)
        return images.contiguous(memory_format=torch.channels_last)


def mlp(shape: tuple[int, ...], width: int) -> nn.Module:
    return nn.Sequential(Standardise(shape), nn.Flatten(), nn.Linear(math.prod(shape), width), nn.ReLU())


class WhatAndWhere(nn.Module):
    """Pooling a feature map ignores shifts, and a dense layer keeps places. A state may be either."""

    def __init__(self, entries: int, width: int) -> None:
        super().__init__()
        self.where = nn.Linear(entries, width)

    def forward(self, maps: Tensor) -> Tensor:
        quadrant = [(side + 1) // 2 for side in maps.shape[2:]]
        what = nn.functional.max_pool2d(maps, quadrant, ceil_mode=True)
        return torch.cat([what.flatten(1), self.where(maps.movedim(1, 3).flatten(1))], 1)


class WithEnergies(nn.Module):
    """Adds each wide filter's mean squared response, which tells a shape wherever it is, even untrained.

    By Parseval's theorem that is a product of power spectra, so no convolution is needed.
    """

    SIDE = 9  # of a filter

    def __init__(self, maps: nn.Module, channels: int, filters: int) -> None:
        super().__init__()
        self.maps = maps
        self.filters = nn.Parameter(torch.randn(filters, channels, self.SIDE, self.SIDE) / self.SIDE)
        self.standardise = Standardise((filters,))

    def energies(self, images: Tensor) -> Tensor:
        size = [max(side, self.SIDE) for side in images.shape[2:]]
        images, filters = (
            torch.view_as_real(torch.fft.rfft2(part, size, norm="ortho")).square().sum(-1).flatten(1)
            for part in (images.contiguous(), self.filters)
        )
        return (images @ filters.T + 1e-12).sqrt()

    def forward(self, images: Tensor) -> Tensor:
        return torch.cat([self.maps(images), self.standardise(self.energies(images))], 1)


def cnn(shape: tuple[int, ...], width: int, filters: int) -> nn.Module:
    images = ChannelsFirst(shape)
    channels, rows, columns = images.shape
    layers: list[nn.Module] = [
        nn.Conv2d(channels, width // 4, 5, stride=2, padding=2),
        nn.ReLU(inplace=True),
        nn.Conv2d(width // 4, width // 2, 3, stride=2, padding=1),
        nn.ReLU(inplace=True),
        WhatAndWhere(width // 2 * math.ceil(rows / 4) * math.ceil(columns / 4), width // 2),
    ]
    if filters:
        layers = [WithEnergies(nn.Sequential(*layers), channels, filters)]
    return nn.Sequential(images, Standardise((channels, 1, 1)), *layers)


class ImageAndRest(nn.Module):
    """Reads a vector that starts with an image: a CNN for the image, and an MLP for the rest."""

    def __init__(self, image: tuple[int, ...], entries: int, width: int, filters: int) -> None:
        super().__init__()
        self.pixels = math.prod(image)
        self.image = nn.Sequential(nn.Unflatten(1, image), *cnn(image, width, filters).children())
        self.rest = mlp((entries - self.pixels,), width // 4)

    def forward(self, vectors: Tensor) -> Tensor:
        return torch.cat([self.image(vectors[:, : self.pixels]), self.rest(vectors[:, self.pixels :])], 1)


@torch.no_grad()
def calibrate(trunk: nn.Module, observations: Tensor) -> None:
    """Set the `Standardise` layers of a built-in trunk."""
    if isinstance(trunk, ImageAndRest):
        calibrate(trunk.image, observations[:, : trunk.pixels])
        calibrate(trunk.rest, observations[:, trunk.pixels :])
    elif isinstance(trunk, nn.Sequential):
        for index, layer in enumerate(trunk):
            if isinstance(layer, Standardise):
                layer.calibrate(trunk[:index](observations))
            elif isinstance(layer, WithEnergies):
                layer.standardise.calibrate(layer.energies(trunk[:index](observations)))


@dataclass(frozen=True, config=ConfigDict(extra="forbid"))
class Trunk:
    """A built-in decoder class. `linear` has no trunk: its heads read the observation."""

    kind: Literal["linear", "mlp", "cnn"] = "linear"
    width: Annotated[int, Field(ge=8, le=4096)] = 128
    image: tuple[int, ...] | None = None  # the shape of an image at the start of a flat observation
    filters: Annotated[int, Field(ge=0, le=4096)] = 64  # wide ones, whose energies a CNN adds to its features

    def reading(self, image: tuple[int, ...] | None) -> "Trunk":
        """This trunk for observations that start with `image`, which only a CNN cares about."""
        return replace(self, image=image) if image and self.kind == "cnn" else self

    def build(self, shape: tuple[int, ...]) -> nn.Module:
        if self.kind == "linear":
            return nn.Flatten()
        if self.image:
            return ImageAndRest(self.image, math.prod(shape), self.width, self.filters)
        return mlp(shape, self.width) if self.kind == "mlp" else cnn(shape, self.width, self.filters)

    def describe(self) -> dict[str, Any]:
        return {"kind": self.kind, "width": self.width, "filters": self.filters, "image": self.image}
