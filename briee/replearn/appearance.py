"""States by appearance: observations that differ by more than noise are different states."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from briee.networks.heads import EUCLIDEAN, Metric, Prototypes

FEW_FEATURES = 32  # up to here prototypes are float64, since a few numbers may tell very many states apart
NOVEL = 4.5  # in deviations of a Gaussian with the same tail
DISTINCT = 3.0
MODE_WIDTH = 2.5  # any wider, and the lowest mode of many distances creeps into the next one
SEPARATED = 4.0  # deviations between the means of two states; the halves of one Gaussian are 1.6 apart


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
    states, sizes, means = _means(points := features - features.mean(0), states)
    sizes = sizes[states]
    squares = (points.sub_(means[states]).square_().sum(1).double() * sizes / (sizes - 1))[sizes >= 3]
    if len(squares) < 16 or not old.mean:
        return old
    mean = float(squares.mean())
    return Noise(mean, max(float(squares.std()), mean * math.sqrt(2 / points.shape[1])), old.floor)


def cluster(features: Tensor, noise: Noise, most: int, metric: Metric = EUCLIDEAN) -> Prototypes:
    """Prototypes for features that have none yet."""
    centre = features.mean(0)
    centre = centre.double() if len(centre) <= FEW_FEATURES else centre
    first = (metric(features[:1] - centre), torch.ones_like(centre[:1]))
    head, states = Prototypes.of(centre, *first, noise.mean, noise.radius(), metric).grown(features, most)
    return (
        refine(features, states, noise, head.centre, most, metric) if noise.mean and len(states) > 1 else head
    )


def refine(
    features: Tensor, states: Tensor, noise: Noise, centre: Tensor, most: int, metric: Metric = EUCLIDEAN
) -> Prototypes:
    """Split the states that are wider than noise, merge those that are closer, and move each to its mean."""
    points = metric(features - centre)
    for _ in range(3):
        states, sizes, means = _means(points, states)
        squares = (points - means[states]).square_().sum(1)
        spare = (sizes - 1).clamp(min=1)
        spreads = torch.zeros_like(sizes).index_add_(0, states, squares) / spare
        wide = spreads > noise.mean + DISTINCT * noise.deviation / spare.sqrt() + noise.floor
        wide[states[squares > noise.radius()]] = True
        if len(sizes) == 1 and not wide.any():
            return Prototypes.of(centre, means, sizes, noise.mean, noise.radius(), metric)
        before = states.clone()
        for number, state in enumerate(wide.nonzero()[:, 0].tolist()):
            members = (states == state).nonzero()[:, 0]
            states[members[_bisect(points[members] - means[state])]] = len(sizes) + number
        states = _reassign(points, *_means(points, states), noise)
        states, sizes, means = _means(points, states)
        states = _merged(sizes, means, noise)[states]
        if torch.equal(states, before):
            break
    _, sizes, means = _means(points, states)
    largest = sizes.argsort(descending=True, stable=True)[:most].sort().values
    return Prototypes.of(centre, means[largest], sizes[largest], noise.mean, noise.radius(), metric)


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
    return directions[:rank] * math.sqrt(gain - 1)


def _means(points: Tensor, states: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The states renumbered without gaps, their sizes and their means."""
    _, states, sizes = states.unique(return_inverse=True, return_counts=True)
    sums = points.new_zeros(len(sizes), points.shape[1]).index_add_(0, states, points)
    return states, sizes.to(points.dtype), sums / sizes[:, None]


def _bisect(residuals: Tensor) -> Tensor:
    """One side of a cut across the first principal component."""
    along = residuals @ residuals[residuals.square().sum(1).argmax()]
    for _ in range(4):
        along = residuals @ ((along / along.norm().clamp(min=1e-30)) @ residuals)
    return along > (along.max() + along.min()) / 2


def _reassign(points: Tensor, states: Tensor, sizes: Tensor, means: Tensor, noise: Noise) -> Tensor:
    """Each point's nearest mean, with the point left out of its own: in wide noise it would never move."""
    parts = []
    for chunk, own in zip(points.split(1024), states.split(1024), strict=True):
        distances = torch.cdist(chunk, means).square_()
        others = sizes[own, None] - 1
        left_out = distances.gather(1, own[:, None]) * (1 + 1 / others) ** 2 - noise.mean / others
        distances -= noise.mean / sizes
        parts.append(distances.scatter_(1, own[:, None], left_out.where(others > 0, 0.0)).argmin(1))
    return torch.cat(parts)


def _merged(sizes: Tensor, means: Tensor, noise: Noise) -> Tensor:
    """For each state, the largest one that noise could have confused it with."""
    parts = []
    for chunk, own in zip(means.split(1024), sizes.split(1024), strict=True):
        error = 1 / own[:, None] + 1 / sizes
        limit = error * noise.radius(DISTINCT) + SEPARATED**2 * noise.variance
        parts.append(((torch.cdist(chunk, means).square_() <= limit) * sizes).argmax(1))
    return torch.cat(parts)
