"""The noise in observations. Those that differ by more than it are different states by appearance."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from briee.networks.heads import Prototypes

FEW_FEATURES = 32  # up to here prototypes are float64, since a few numbers may tell very many states apart
NOVEL = 4.5  # in deviations of a Gaussian with the same tail
MODE_WIDTH = 2.5  # any wider, and the lowest mode of many distances creeps into the next one


class Noise(NamedTuple):
    """The squared distance of an observation from its state's mean, taken to be a scaled χ²."""

    mean: float
    deviation: float
    floor: float  # squared distances beneath this are rounding

    @property
    def variance(self) -> float:
        """Along one of the directions that the noise has."""
        return self.deviation**2 / (2 * self.mean) if self.mean else 0.0

    @property
    def typical_pair(self) -> float:
        """About half of the pairs of one state's observations are closer than this."""
        return 2 * self.mean + self.floor

    def radius(self, tail: float = NOVEL) -> float:
        """The quantile that is as rare as `tail` deviations of a Gaussian (Wilson and Hilferty)."""
        spread = self.deviation / (3 * self.mean) if self.mean else 0.0
        return self.mean * (1 - spread**2 + tail * spread) ** 3 + self.floor


def estimate_noise(distances: np.ndarray, width: int, floor: float) -> Noise | None:
    """The lowest mode of the squared distances (observations, others), where infinity marks no pair.

    Two observations of one state differ by twice the noise. Starting from the closest pairs, the mode takes
    in all the pairs that its own mean and deviation explain.
    """
    nearest = distances.min(1)
    if not len(nearest := nearest[np.isfinite(nearest)]):
        return None
    ordered = np.sort(distances[np.triu(np.isfinite(distances))]) / 2
    noise, limit, inside = Noise(0.0, 0.0, floor), np.quantile(nearest, 0.02, method="lower") / 2, 0
    if limit > floor and len(nearest) >= 24:  # among few features, one or two pairs are close by luck
        limit = max(limit, np.sort(nearest)[6] / 2)
    while limit > floor and (count := np.searchsorted(ordered, limit, "right")) > inside:
        mean, inside = float(ordered[:count].mean()), int(count)
        # Noise is steadiest when it is spread evenly over all the features.
        noise = Noise(mean, math.sqrt(max(ordered[:count].var(), 2 * mean**2 / width)), floor)
        limit = noise.radius(MODE_WIDTH)
    return noise


def residual_noise(features: Tensor, states: Tensor, old: Noise) -> Noise:
    """The noise around the means of these states, which is surer than that of a few close pairs."""
    states, sizes, means = state_means(points := features - features.mean(0), states)
    sizes = sizes[states]
    squares = (points.sub_(means[states]).square_().sum(1).double() * sizes / (sizes - 1))[sizes >= 3]
    if len(squares) < 16 or not old.mean:
        return old
    mean = float(squares.mean())
    return Noise(mean, max(float(squares.std()), mean * math.sqrt(2 / points.shape[1])), old.floor)


def state_means(points: Tensor, states: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The states renumbered without gaps, their sizes and their means."""
    _, states, sizes = states.unique(return_inverse=True, return_counts=True)
    sums = points.new_zeros(len(sizes), points.shape[1]).index_add_(0, states, points)
    return states, sizes.to(points.dtype), sums / sizes[:, None]


def recurring_directions(heads: list[Prototypes], noise: Noise) -> Tensor | None:
    """The `stress` of a metric: the few directions that tell the states of many levels apart.

    Among many noisy features a rare state is hard to notice, but not along the directions where others lay.
    Their noise is raised to a quarter of the deviation of all the noise, so that its tail stays as it was.
    """
    contrasts = []
    for head in heads:
        sizes, means = (head.radii / head.radius - 1).reciprocal()[:, None], head.unstressed_means()
        contrasts.append((means - (means * sizes).sum(0) / sizes.sum()) * sizes.sqrt())
    free = sum(map(len, contrasts)) - len(heads)
    _, singular, directions = torch.linalg.svd(torch.cat(contrasts), full_matrices=False)
    dimensions = noise.mean / noise.variance
    by_chance = noise.variance * (math.sqrt(dimensions) + math.sqrt(free)) ** 2  # Marchenko and Pastur
    rank = int((singular.square() > 2 * by_chance).sum())
    if not 0 < rank <= free / 3 or (gain := (dimensions / rank) ** 0.25 / 2) < 1.5:
        return None
    return directions[:rank].contiguous() * math.sqrt(gain - 1)
