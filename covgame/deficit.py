"""The default: CovGame whose adversary plays only on unmet targets, and needs no memory."""

from dataclasses import field

import numpy as np
from pydantic import NonNegativeFloat, NonNegativeInt, SkipValidation
from pydantic.dataclasses import dataclass

from covgame.compiling import compiled
from covgame.explorer import Round, Situation, best_response
from covgame.ucbvi import PolicyPlayer, Ucbvi

SHARPNESS = 8
_LARGE = 10_000  # triplets, from where planning takes most of a run's time


@dataclass(frozen=True, config={"extra": "forbid", "arbitrary_types_allowed": True})
class Deficit:
    """The reward is λ ∝ (1 - n/c)^`sharpness`, so all targets fill at one pace and finish together.

    A policy is kept until a count or a deficit on its way would move by the fraction `change`.
    """

    player: SkipValidation[PolicyPlayer] = field(default_factory=Ucbvi)
    sharpness: NonNegativeInt = SHARPNESS
    change: NonNegativeFloat = 0.5

    def next_round(self, situation: Situation) -> Round:
        weights = deficit_weights(situation.missing, situation.target, self.sharpness)
        policy, episodes = best_response(self.player, situation, weights, self.change)
        if situation.experience.counts.size >= _LARGE:
            # Among so many targets some are always about to be met, and a new plan for each gains little.
            span = min(situation.shortfall, situation.experience.episodes)
            episodes = max(episodes, int(self.change * span / 100))
        return Round(policy, episodes)


@compiled(error_model="numpy")
def deficit_weights(missing: np.ndarray, target: np.ndarray, sharpness: int) -> np.ndarray:
    """(`missing` / `target`)^`sharpness`, scaled so that the largest is 1. Both arrays are float64."""
    shares, largest = (missing / np.maximum(target, 1)).ravel(), 0.0
    for share in shares:
        largest = max(largest, share)
    weights = np.empty(len(shares))
    for i in range(len(shares)):
        weights[i], shares[i] = shares[i] > 0, shares[i] / (largest or 1.0)
    while sharpness:  # squaring all entries at once vectorises, where a power of each does not
        sharpness, odd = divmod(sharpness, 2)
        for i in range(len(shares)):
            weights[i] *= shares[i] if odd else 1.0
            shares[i] *= shares[i]
    return weights.reshape(missing.shape)
