"""The heads of a decoder: from features to latent states."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import linear

CHUNK = 512  # rows at a time, which bounds the table of distances
SHARPNESS = 2.0**26  # the largest bias of a head that stands for prototypes


class Head(NamedTuple):
    """ψ(x) = softmax((x − centre)·weight + bias)."""

    centre: Tensor  # (D,)
    weight: Tensor  # (D, Z)
    bias: Tensor  # (Z,)

    @staticmethod
    def constant(width: int, device: torch.device) -> "Head":
        """One state for all features."""
        zeros = torch.zeros(width, 1, device=device)
        return Head(zeros[:, 0], zeros, zeros[0])

    @staticmethod
    def nearest(centres: Tensor) -> "Head":
        """Decodes to the nearest of `centres`, (Z, D)."""
        centre = centres.mean(0)
        return Prototypes.of(centre, centres - centre, torch.ones_like(centres[:, 0]), 0, 0).softmax_linear()

    def __call__(self, features: Tensor) -> Tensor:
        """(rows, D) -> (rows, Z)."""
        # With rows on the last axis the softmax vectorises; over three columns it doesn't.
        return self.logits(features).softmax(0).T

    def logits(self, features: Tensor) -> Tensor:
        """(rows, D) -> (Z, rows)."""
        return torch.addmm(self.bias[:, None], self.weight.T, (features - self.centre).T)

    def decode(self, features: Tensor) -> Tensor:
        """The likeliest state: (rows, D) -> (rows,)."""
        return self.logits(features).max(0).indices

    def softmax_linear(self) -> "Head":
        return self


class Metric(NamedTuple):
    """The symmetric map under which prototypes measure distances: x·diag(kept)·(I + stressᵀ·stress)."""

    kept: Tensor | None = None  # (D,), bool
    stress: Tensor | None = None  # (r, D), along the kept features

    def __call__(self, points: Tensor) -> Tensor:
        if self.kept is not None:
            points = points * self.kept
        if self.stress is not None:
            stress = self.stress.to(points.dtype)
            points = points.addmm(linear(points, stress), stress)
        return points


EUCLIDEAN = Metric()


class Prototypes(NamedTuple):
    """A head that decodes to the nearest prototype, and gains one for features that are far from all.

    It is softmax-linear too, so a new state is a new column. A prototype that is the mean of n observations
    is off by noise/n in squared distance, and both the comparison and the radius allow for that.
    """

    centre: Tensor  # (D,)
    means: Tensor  # (Z, D), less the centre and under the metric
    bias: Tensor  # (Z,)
    radii: Tensor  # (Z,), squared distances
    noise: float  # the mean squared distance of an observation from its state's mean
    radius: float  # the squared distance that noise all but never reaches
    metric: Metric = EUCLIDEAN

    @staticmethod
    def of(
        centre: Tensor, means: Tensor, sizes: Tensor, noise: float, radius: float, metric: Metric = EUCLIDEAN
    ) -> "Prototypes":
        bias = (noise / sizes - means.square().sum(1)) / 2
        return Prototypes(centre, means, bias, radius * (1 + 1 / sizes), noise, radius, metric)

    def softmax_linear(self) -> Head:
        """The same states, with logits so steep that the nearest prototype takes all the probability."""
        gain = SHARPNESS / self.bias.abs().max().clamp(min=1e-20)
        return Head(self.centre, (self.metric(self.means) * gain).T, self.bias * gain)

    def unstressed_means(self) -> Tensor:
        if (stress := self.metric.stress) is None:
            return self.means
        return self.means - linear(self.means, stress) / (1 + stress.square().sum(1)) @ stress

    def decode(self, features: Tensor) -> Tensor:
        if len(features) > CHUNK:
            return torch.cat([self.decode(chunk) for chunk in features.split(CHUNK)])
        return self._nearest(self.metric(features - self.centre))

    def grown(self, features: Tensor, most: int) -> tuple["Prototypes", Tensor]:
        """This head with prototypes for the features that need them, up to `most`, and each row's state."""
        if len(features) > CHUNK:
            head, parts = self, []
            for chunk in features.split(CHUNK):
                head, states = head.grown(chunk, most)
                parts.append(states)
            return head, torch.cat(parts)
        points = self.metric(features - self.centre)
        states = self._nearest(points)
        offsets = self.means.index_select(0, states).sub_(points)
        novel = offsets.mul_(offsets).sum(1) > self.radii.index_select(0, states)
        if not novel.any() or len(self.bias) >= most:
            return self, states
        leaders = _leaders(points[novel], 2 * self.radius)[: most - len(self.bias)]
        new = Prototypes.of(self.centre, leaders, torch.ones_like(leaders[:, 0]), self.noise, self.radius)
        means, bias, radii = (torch.cat(pair) for pair in zip(self[1:4], new[1:4], strict=True))
        head = self._replace(means=means, bias=bias, radii=radii)
        states[novel] = head._nearest(points[novel])
        return head, states

    def _nearest(self, points: Tensor) -> Tensor:
        return linear(points, self.means, self.bias).max(1).indices


def _leaders(points: Tensor, radius: float) -> Tensor:
    """Each point that is farther than `radius`, squared, from all the leaders before it."""
    if len(points) == 1:
        return points
    close = (torch.cdist(points.double(), points.double()).square_() <= radius).numpy(force=True)
    covered, leaders = close[0].copy(), [0]
    for row in range(1, len(points)):
        if not covered[row]:
            leaders.append(row)
            covered |= close[row]
    return points[leaders]
