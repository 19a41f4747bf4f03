"""Step 3: the elliptical bonus b_h(s,a) = c·√(φᵀ Σ_h⁻¹ φ), with Σ_h = Σᵢ φᵢφᵢᵀ + λI."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from briee.planning.latent_model import LatentModel
from briee.planning.ridge import invert


@dataclass(frozen=True)
class Elliptical:
    """With one-hot features Σ is diagonal, so the width of a pair with n visits is 1/√(n + λ), for λ = 1."""

    def __call__(self, model: LatentModel, h: int) -> np.ndarray:
        counts = model.counts(h)
        # Every visit to a state sharpens its decoding, so new visits go to the least visited states first:
        # a busy state's rare action counts as ∛(n · mean²).
        mean = counts @ np.full((counts.shape[1], 1), 1 / counts.shape[1])
        return 1 / np.sqrt(np.maximum(counts, np.cbrt(counts * mean**2)) + 1)


class Ellipsoid(NamedTuple):
    """The bonus for soft features, at every level: `scale` times a pair's width."""

    precision: Tensor  # (levels, actions, Z, Z), the blocks of Σ_h⁻¹
    scale: float
    cap: float = math.inf  # no optimistic value exceeds it

    def width(self, states: Tensor, h: int) -> Tensor:
        """√(φᵀΣ⁻¹φ) for every action: (rows, Z) -> (rows, actions)."""
        _, actions, z, _ = self.precision.shape
        columns = states.T
        product = (self.precision[h].view(-1, z) @ columns).view(actions, z, -1)
        return product.mul_(columns).sum(1).clamp_(min=0).sqrt_().T


def elliptical_bonus(gram: Tensor, scale: float, cap: float = math.inf) -> Ellipsoid:
    """The bonus from the blocks of Σᵢ φᵢφᵢᵀ, with λ = 1: gram is (levels, actions, Z, Z)."""
    return Ellipsoid(invert(gram, 1.0).to(torch.float32).contiguous(), scale, cap)
