"""Prototypes for the states by appearance. The rows of several heads are clustered as one batch."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from briee.networks.heads import EUCLIDEAN, Metric, Prototypes
from briee.replearn.appearance import FEW_FEATURES, Noise, state_means

DISTINCT = 3.0  # deviations of the noise
SEPARATED = 4.0  # deviations between the means of two states; the halves of one Gaussian are 1.6 apart
BATCH_ROWS = 1024  # distances are taken for so many at a time, and a batch ends once it has so many...
BATCH_FLOATS = 2**22  # ...or so many numbers
PASSES = 3


class Guess(NamedTuple):
    """One head's rows, and their states if it has any."""

    features: Tensor
    states: Tensor | None = None


def cluster(
    guesses: Iterable[Guess], noise: Noise, most: int, metric: Metric = EUCLIDEAN
) -> Iterator[Prototypes]:
    """Each head's prototypes, at most `most` of them."""
    batch: list[tuple[Tensor, Tensor, Tensor]] = []
    for features, states in guesses:
        centre = features.mean(0)
        centre = centre.double() if len(centre) <= FEW_FEATURES else centre
        if states is None or not noise.mean:
            first = metric(features[:1] - centre), torch.ones_like(centre[:1])
            head, states = Prototypes.of(centre, *first, noise.mean, noise.radius(), metric).grown(
                features, most
            )
            if not noise.mean:  # any observation of a state is its mean
                yield head
                continue
        batch.append((centre, features - centre, states))
        if sum(len(states) for *_, states in batch) >= min(BATCH_ROWS, BATCH_FLOATS / len(centre)):
            yield from _refined(batch, noise, most, metric)
            batch = []
    if batch:
        yield from _refined(batch, noise, most, metric)


def _refined(
    batch: list[tuple[Tensor, Tensor, Tensor]], noise: Noise, most: int, metric: Metric
) -> Iterator[Prototypes]:
    """Split the states that are wider than noise, merge those that are closer, and move each to its mean."""
    centres, centred, guessed = zip(*batch, strict=True)
    points, rows = metric(torch.cat(centred)), [len(part) for part in guessed]
    heads = torch.as_tensor(np.repeat(np.arange(len(batch)), rows), device=points.device)
    states, sizes, means = state_means(points, torch.cat(guessed) * len(batch) + heads)
    for _ in range(PASSES):
        before, residuals = states, points - means[states]
        wide = _wider_than_noise(residuals, states, sizes, noise)[states].nonzero()[:, 0]
        if len(wide):
            states = states.index_add(
                0, wide, _bisect(residuals[wide], states[wide], len(sizes)) * len(sizes)
            )
            states, sizes, means = state_means(points, states)
        if len(sizes) == len(batch):
            break
        states, sizes, means = state_means(points, _reassign(points, heads, states, sizes, means, noise))
        states, sizes, means = state_means(
            points, _merged(_owners(heads, states, sizes), sizes, means, noise)[states]
        )
        if torch.equal(states, before):
            break
    owners, counts = torch.stack([_owners(heads, states, sizes), sizes.long()]).numpy(force=True)
    for number, centre in enumerate(centres):
        own = np.flatnonzero(owners == number)
        largest = torch.as_tensor(
            np.sort(own[(-counts[own]).argsort(kind="stable")[:most]]), device=points.device
        )
        yield Prototypes.of(centre, means[largest], sizes[largest], noise.mean, noise.radius(), metric)


def _owners(heads: Tensor, states: Tensor, sizes: Tensor) -> Tensor:
    """Each state's head, from each row's."""
    return heads.new_empty(len(sizes)).scatter_(0, states, heads)


def _wider_than_noise(residuals: Tensor, states: Tensor, sizes: Tensor, noise: Noise) -> Tensor:
    """The states whose mean squared residual, or whose largest, is more than noise explains."""
    squares, spare, none = residuals.square().sum(1), (sizes - 1).clamp(min=1), torch.zeros_like(sizes)
    mean, largest = (
        none.index_add(0, states, squares) / spare,
        none.scatter_reduce(0, states, squares, "amax"),
    )
    return (mean > noise.mean + DISTINCT * noise.deviation / spare.sqrt() + noise.floor) | (
        largest > noise.radius()
    )


def _bisect(residuals: Tensor, states: Tensor, count: int) -> Tensor:
    """One side of a cut across each state's first principal component, by power iteration."""

    def largest(values: Tensor) -> Tensor:
        return values.new_empty(count).scatter_reduce_(0, states, values, "amax", include_self=False)[states]

    squares, rows = residuals.square().sum(1), torch.arange(len(states), device=states.device)
    farthest = largest(rows * (squares == largest(squares)))  # the row from which each row's state starts
    along = (rows == farthest).to(residuals.dtype)
    for _ in range(5):
        along = along / largest(along.abs()).clamp(min=1e-30)
        directions = residuals.new_zeros(count, residuals.shape[1])
        directions.index_add_(0, states, residuals * along[:, None])
        along = (residuals * directions[states]).sum(1)
    return along > (largest(along) - largest(-along)) / 2


def _reassign(
    points: Tensor, heads: Tensor, states: Tensor, sizes: Tensor, means: Tensor, noise: Noise
) -> Tensor:
    """Each point's nearest mean, with the point left out of its own: in wide noise it would never move."""
    parts, owners = [], _owners(heads, states, sizes)
    for chunk, head, own in zip(*(part.split(BATCH_ROWS) for part in (points, heads, states)), strict=True):
        distances = torch.cdist(chunk, means).square_()
        others = sizes[own, None] - 1
        left_out = distances.gather(1, own[:, None]) * (1 + 1 / others) ** 2 - noise.mean / others
        distances.sub_(noise.mean / sizes).masked_fill_(head[:, None] != owners, torch.inf)
        parts.append(distances.scatter_(1, own[:, None], left_out.where(others > 0, 0.0)).argmin(1))
    return torch.cat(parts)


def _merged(owners: Tensor, sizes: Tensor, means: Tensor, noise: Noise) -> Tensor:
    """For each state, the largest one of its head that noise could have confused it with."""
    parts = []
    for chunk, head, own in zip(*(part.split(BATCH_ROWS) for part in (means, owners, sizes)), strict=True):
        error = 1 / own[:, None] + 1 / sizes
        limit = error * noise.radius(DISTINCT) + SEPARATED**2 * noise.variance
        confused = (torch.cdist(chunk, means).square_() <= limit) & (head[:, None] == owners)
        parts.append((confused * sizes).argmax(1))
    return torch.cat(parts)
