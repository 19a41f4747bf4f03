"""Coordinates in which to look for a decoder, from the loudest directions to the quietest."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

MOST_DIMENSIONS = 256
ROWS_A_DIMENSION = 16
GAP = 3.0  # between the variances of neighbouring components
UNEVEN_SCALES = 10


class View(NamedTuple):
    """Partly whitened principal components: a fresh observation is at (features − centre)·basis."""

    centre: Tensor  # (D,)
    basis: Tensor  # (D, r)
    coordinates: Tensor  # (rows, r), where the rows would lie if they were fresh
    variances: Tensor  # (r,), each at most 1


def views(features: Tensor, states: int, copies: float) -> Iterator[View]:
    """The loudest components as they are, then wider and whitened views as far as the rows allow.

    Whitening takes away the advantage of loud distractors, and lets in more noise.
    `copies` is how often each observation occurs among the rows.
    """
    centre = features.mean(0)
    centred = features - centre
    spread = centred.abs().amax(0)
    loudest = spread.max().clamp(min=1e-30)
    varies = spread > 1e-6 * centre.abs()
    scalings = [1 / loudest.expand_as(spread)]
    if varies.any() and loudest > UNEVEN_SCALES * spread[varies].min():
        scalings.append(torch.where(varies, 1 / spread, 0))
    widest = min(len(features) // ROWS_A_DIMENSION, MOST_DIMENSIONS)
    for scaling in scalings:
        scaled = centred * scaling
        variances, directions = principal_components(scaled, max(widest, states) + 1)
        components, total = scaled @ directions, scaled.square().sum() / len(scaled)
        for rank, floor in _ranks_and_floors(variances.tolist(), states, widest):
            gain = (variances[:rank] + floor + 1e-12).rsqrt()
            basis = scaling[:, None] * directions[:, :rank] * gain
            gain = gain * _fresh_share(variances[:rank], total, len(scaled) / copies)
            yield View(centre, basis, components[:, :rank] * gain, variances[:rank] * gain.square())


def _fresh_share(variances: Tensor, total: Tensor, rows: float) -> Tensor:
    """How far a fresh observation reaches along each component, as a share of a fitted row's reach.

    A component leans towards the noise of the rows that made it. With few rows of many features,
    a boundary halfway to a rare state's rows would leave that state's fresh observations behind.
    """
    noise = (total - variances.sum()).clamp(min=0)
    return (1 - noise / (rows * variances + 1e-30)).clamp(min=0)


def _ranks_and_floors(variances: list[float], states: int, widest: int) -> Iterator[tuple[int, float]]:
    """How many components each view keeps, and the variance below which it stops amplifying them."""
    yield states, variances[0]
    variances = [variance for variance in variances if variance > 1e-7 * variances[0]]
    widest = min(widest, len(variances))
    gaps = [
        k for k in range(states + 1, min(widest + 1, len(variances))) if variances[k - 1] > GAP * variances[k]
    ]
    for rank in gaps[-2:]:
        yield rank, variances[rank]
    if widest > states and (widest >= 16 * states or widest == len(variances)):
        if variances[0] > 30 * variances[widest - 1]:
            yield widest, (variances[0] * variances[widest - 1]) ** 0.5
        yield widest, variances[widest - 1]


def principal_components(centred: Tensor, rank: int) -> tuple[Tensor, Tensor]:
    """The `rank` largest variances, in descending order, and their directions (D, rank)."""
    rows, width = centred.shape
    rank = min(rank, rows, width)
    if width <= max(64, 2 * rank):
        variances, directions = torch.linalg.eigh((centred.T @ centred).double() / rows)
        return variances.flip(0)[:rank].clamp(min=0).float(), directions.flip(1)[:, :rank].float()
    _, singular, directions = torch.svd_lowrank(centred, min(rank + 4, rows), niter=2)
    return singular[:rank].square() / rows, directions[:, :rank]
