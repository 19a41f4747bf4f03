"""What the built-in Block MDPs show of their latent states."""

import math

import torch
from torch import Generator, Tensor

GLYPH, CELL = 4, 3  # a glyph's side in cells, and a cell's in pixels


def hadamard(size: int, device: torch.device) -> Tensor:
    """Sylvester's ±1 matrix, for a power of two."""
    matrix = torch.ones(1, 1, device=device)
    while len(matrix) < size:
        matrix = torch.cat([torch.cat([matrix, matrix], 1), torch.cat([matrix, -matrix], 1)])
    return matrix


class Rotated:
    """One-hot state and level with Gaussian noise, padded and multiplied by a Hadamard matrix.

    Distractors are further coordinates, each 0 or `loudness` by a coin flip at every step.
    `flip` multiplies each observation by a random sign, which no linear map undoes.
    At least `spare` coordinates of padding come last.
    """

    def __init__(
        self,
        states: int,
        horizon: int,
        device: torch.device,
        noise: float = 0.1,
        distractors: int = 0,
        loudness: float = 3.0,
        flip: bool = False,
        spare: int = 0,
    ) -> None:
        self.states, self.noisy, self.used = states, states + horizon, states + horizon + 1
        self.noise, self.distractors, self.loudness, self.flip = noise, distractors, loudness, flip
        bits = math.ceil(math.log2(self.used + distractors + spare))
        self.shape: tuple[int, ...] = (2**bits,)
        # A large Hadamard matrix is the Kronecker product of two small ones.
        inner = bits if bits < 8 else bits // 2
        self._inner, self._outer = hadamard(2**inner, device), hadamard(2 ** (bits - inner), device)
        self._corners = torch.eye(states, *self.shape, device=device)
        self._deviations = noise * (torch.arange(*self.shape, device=device) < self.noisy)

    def __call__(self, latent: Tensor, h: int, generator: Generator) -> Tensor:
        return self.rotate(self.coordinates(latent, h, generator))

    def coordinates(self, latent: Tensor, h: int, generator: Generator) -> Tensor:
        """The observation before its rotation: (episodes, coordinates)."""
        x = self._corners.index_select(0, latent)
        x.addcmul_(torch.empty_like(x).normal_(generator=generator), self._deviations)
        x.select(1, self.states + h).add_(1)
        if self.distractors:
            coins = x[:, self.used : self.used + self.distractors]
            coins.bernoulli_(0.5, generator=generator).mul_(self.loudness)
        if self.flip:
            x *= 2 * torch.empty_like(x[:, :1]).bernoulli_(0.5, generator=generator) - 1
        return x

    def rotate(self, x: Tensor) -> Tensor:
        if self._outer.shape[0] == 1:
            return x @ self._inner
        return (self._outer @ (x.view(len(x), self._outer.shape[0], -1) @ self._inner)).view_as(x)


def random_glyphs(levels: int, states: int, secret: Generator) -> Tensor:
    """(levels, states, GLYPH, GLYPH). Half of the cells are lit in each, so brightness tells nothing."""
    lit = torch.rand(levels, states, GLYPH**2, generator=secret).argsort(-1) < GLYPH**2 // 2
    return lit.float().unflatten(-1, (GLYPH, GLYPH))


def glyph_pixels(glyphs: Tensor) -> Tensor:
    return torch.kron(glyphs, torch.ones(1, 1, CELL, CELL))


class Images:
    """Each state of each level is a random glyph, drawn at a random place under pixel noise."""

    SHIFT = 2  # the largest shift, in pixels

    def __init__(
        self, states: int, horizon: int, device: torch.device, secret: Generator, noise: float = 0.3
    ) -> None:
        glyphs = glyph_pixels(random_glyphs(horizon + 1, states, secret))
        spare = 2 * self.SHIFT
        places = [
            torch.nn.functional.pad(glyphs, (left, spare - left, top, spare - top))
            for left in range(spare + 1)
            for top in range(spare + 1)
        ]
        self._images = torch.stack(places, 2)[:, :, :, None].to(device)
        self.noise, self.shape = noise, tuple(self._images.shape[3:])

    def __call__(self, latent: Tensor, h: int, generator: Generator) -> Tensor:
        place = torch.empty_like(latent).random_(self._images.shape[2], generator=generator)
        images = self._images[h][latent, place]
        return images + torch.empty_like(images).normal_(0, self.noise, generator=generator)
