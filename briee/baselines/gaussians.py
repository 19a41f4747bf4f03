"""Gaussian emissions with one covariance for all states, whose posterior is a softmax-linear head."""

from typing import NamedTuple

import torch
from torch import Tensor

from briee.networks.heads import Head
from briee.planning.ridge import factor, solve
from briee.replearn.regression import principal_components

MOST_DIMENSIONS = 128
FLOOR = 1e-4  # the least variance, as a share of a coordinate's


class Frame(NamedTuple):
    """Principal components of the observations, after scaling each coordinate to its range."""

    centre: Tensor  # (D,)
    basis: Tensor  # (D, r)
    inverse: Tensor  # (r, D)

    @staticmethod
    def of(observations: Tensor) -> "Frame":
        centre = observations.mean(0)
        spread = (observations - centre).abs().amax(0)
        gain = torch.where(spread > 1e-6 * centre.abs(), 1 / spread, 0)
        variances, directions = principal_components((observations - centre) * gain, MOST_DIMENSIONS)
        directions = directions[:, : max(int((variances > 1e-6 * variances[0]).sum()), 1)]
        return Frame(centre, gain[:, None] * directions, directions.T * spread)

    def __call__(self, observations: Tensor) -> Tensor:
        return (observations - self.centre) @ self.basis


class Gaussians(NamedTuple):
    """A mixture in a frame's coordinates. Any leading axis holds restarts."""

    shares: Tensor  # (..., Z)
    means: Tensor  # (..., Z, r)
    cholesky: Tensor  # (..., r, r), of the covariance

    @staticmethod
    def estimate(points: Tensor, members: Tensor, scatter: Tensor) -> "Gaussians":
        """The M step, from points (rows, r), memberships (..., Z, rows) and `scatter_of(points)`."""
        rows, width = points.shape
        sizes = members.sum(-1) + 1e-6
        means = members @ points / sizes[..., None]
        within = scatter - (means.mT * sizes[..., None, :]).double() @ means.double()
        # A prior worth one row a dimension keeps the covariance round while rows are few.
        variances = within.diagonal(dim1=-2, dim2=-1)
        variances += (variances.sum(-1, keepdim=True).clamp(min=0) + FLOOR * scatter.trace()) / rows
        variances += FLOOR * scatter.trace() / width
        return Gaussians(sizes / rows, means, factor(within / (rows + width), 1e-12).float())

    def linear(self) -> tuple[Tensor, Tensor]:
        """Weights (..., Z, r) and biases (..., Z, 1) of the log densities, less what all states share."""
        weights = solve(self.cholesky, self.means.mT).mT
        return weights, -(weights * self.means).sum(-1, keepdim=True) / 2

    def logits(self, points: Tensor) -> Tensor:
        """The log posterior, up to a constant a row: (..., Z, rows)."""
        weights, biases = self.linear()
        return weights @ points.T + (biases + self.shares.log()[..., None])

    def log_density(self, points: Tensor) -> Tensor:
        """Of each row under the mixture, less the constant r·log(2π)/2: (..., rows)."""
        white = torch.linalg.solve_triangular(self.cholesky, points.T, upper=False)
        volume = self.cholesky.diagonal(dim1=-2, dim2=-1).log().sum(-1, keepdim=True)
        return self.logits(points).logsumexp(-2) - white.square().sum(-2) / 2 - volume

    def head(self, frame: Frame) -> Head:
        weights, biases = self.linear()
        return Head(frame.centre, frame.basis @ weights.T, biases[:, 0] + self.shares.log())


def scatter_of(points: Tensor) -> Tensor:
    return points.double().T @ points.double()


def fit_mixture(points: Tensor, states: int, restarts: int, steps: int) -> Gaussians:
    """The likeliest of several runs of EM."""
    scatter = scatter_of(points)
    members = _seeded(points, states, restarts)
    for _ in range(steps):
        mixtures = Gaussians.estimate(points, members, scatter)
        members = mixtures.logits(points).softmax(-2)
    best = mixtures.log_density(points).mean(-1).argmax()
    return Gaussians(*(tensor[best] for tensor in mixtures))


def _seeded(points: Tensor, states: int, restarts: int) -> Tensor:
    """Memberships (restarts, Z, rows) by the nearest of Z seeds, each drawn far from those before it.

    The restarts range from k-means++ to nearly the farthest point, which finds rare states.
    """
    powers = torch.logspace(0, 2, restarts, device=points.device)[:, None]
    lengths = points.square().sum(1)
    distances = points.new_empty(restarts, states, len(points))
    nearest = torch.ones_like(distances[:, 0])
    for z in range(states):
        seeds = (powers * nearest.log() - torch.empty_like(nearest).exponential_().log()).argmax(1)
        distances[:, z] = (lengths + lengths[seeds, None] - 2 * points[seeds] @ points.T).clamp(min=1e-20)
        nearest = torch.minimum(nearest, distances[:, z]) if z else distances[:, z]
    return torch.zeros_like(distances).scatter_(1, distances.min(1, keepdim=True).indices, 1.0)
