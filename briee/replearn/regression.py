"""Ridge regression that leaves each row out of its own fit, so that it predicts as on fresh observations."""

from typing import NamedTuple

import torch
from torch import Tensor

RIDGES = (1.0, 0.03, 1e-3, 1e-6)  # as shares of the largest variance: from plain distances to full whitening
MOST_COMPONENTS = 384
LOUDEST = 100  # times the quietest feature's range; a louder one is scaled down, whatever its unit


def principal_components(centred: Tensor, rank: int) -> tuple[Tensor, Tensor]:
    """The `rank` largest variances, in descending order, and their directions (..., D, rank)."""
    rows, width = centred.shape[-2:]
    if min(rows, width) > 2 * rank:
        _, singular, directions = torch.svd_lowrank(centred, rank + 4)
        return singular[..., :rank].square() / rows, directions[..., :rank]
    wide = centred.double() if width > rows else centred.double().mT
    squares, vectors = (part.flip(-1)[..., :rank] for part in torch.linalg.eigh(wide @ wide.mT))
    squares = squares.clamp(min=1e-30)
    directions = wide.mT @ vectors / squares.sqrt().unsqueeze(-2) if width > rows else vectors
    return squares.float() / rows, directions.float()


class Regression(NamedTuple):
    """On a padded batch of B sets of features, for each of RIDGES at once."""

    mask: Tensor  # (B, 1, rows), 0 at the padding
    components: Tensor  # (B, rows, r), orthonormal or 0
    shrinkage: Tensor  # (B, ridge, r)
    leverage: Tensor  # (B, ridge, rows)
    inflation: Tensor  # (B, ridge, rows): 1 / (1 − leverage)

    @staticmethod
    def on(features: Tensor, mask: Tensor) -> tuple["Regression", Tensor, Tensor]:
        """Also returns a centre (B, 1, D) and directions (B, D, r), which turn features into components."""
        rows = mask.sum(-1, keepdim=True)
        centre = mask @ features / rows
        centred = (features - centre).mul_(mask.mT)
        spread = centred.abs().amax(1, keepdim=True)
        varies = spread > 1e-5 * centre.abs() + 1e-30
        gain = (LOUDEST * spread.where(varies, torch.inf).amin(-1, keepdim=True) / spread).clamp(max=1)
        variances, directions = principal_components(centred * gain, MOST_COMPONENTS)
        squares = variances[:, None] * features.shape[1]
        kept = squares > (1e-10 * squares[..., :1]).maximum(1e-25 * rows)
        directions = (directions * gain.mT * squares.rsqrt()).where(kept, 0)
        ridges = features.new_tensor(RIDGES)[:, None] * squares[..., :1]
        components, shrinkage = centred @ directions, (squares / (squares + ridges)).where(kept, 0)
        leverage = shrinkage @ components.square().mT + mask / rows  # the mean is fitted too
        # Where a fit passes through a row, only rounding is left to predict it.
        inflation = torch.where(leverage < 0.998, 1 / (1 - leverage), 0)
        return Regression(mask, components, shrinkage, leverage, inflation), centre, directions

    def within(self, sets: Tensor, rows: Tensor, mask: Tensor) -> "Regression":
        """For targets that are 0 outside these rows of these sets: (P,), (P, rows) and the rows' mask.

        Noise that all the rows of a set share is then measured on them all.
        """
        own = sets[:, None], rows
        leverage, inflation = (part.mT[own].mT * mask for part in (self.leverage, self.inflation))
        return Regression(mask, self.components[own].mul_(mask.mT), self.shrinkage[sets], leverage, inflation)

    def predict(self, targets: Tensor) -> Tensor:
        """Targets with mean 0, and 0 at the padding: (B, T, rows) -> (B, ridge, T, rows)."""
        shrunk = (targets @ self.components)[:, None] * self.shrinkage[:, :, None]
        fitted = (shrunk.flatten(1, 2) @ self.components.mT).unflatten(1, shrunk.shape[1:3])
        fitted.addcmul_(self.leverage[:, :, None], targets[:, None], value=-1)
        return fitted.mul_(self.inflation[:, :, None])

    def weights(self, targets: Tensor, ridge: Tensor) -> Tensor:
        """Of the fit to all rows, on the components. `ridge` is (B, 1, 1), and the result (B, r, T)."""
        return (targets @ self.components * self.shrinkage.take_along_dim(ridge, 1)).mT
