"""Hedge: the adversary, who weights the triplets that have been visited least."""

import math
from typing import Any, Protocol

import numpy as np
from pydantic import PositiveFloat
from pydantic.dataclasses import dataclass

_RATE = 16.0


class Adversary(Protocol):
    """An online learner. Its state holds NumPy arrays and numbers only, so that it can be checkpointed."""

    def start(self, arms: int) -> dict[str, Any]:
        """A state whose `weights` is a distribution over the arms."""

    def update(self, state: dict[str, Any], loss: np.ndarray) -> dict[str, Any]:
        """The state after each arm has suffered its `loss`."""


@dataclass(frozen=True, config={"extra": "forbid"})
class Hedge:
    """λ ∝ exp(-ξ · total loss), with ξ = `rate` · min(1, √(ln N / V)) and V the losses' summed variance.

    `proven` sets ξ = √(8 ln N / t), whose regret is at most √(2T ln N) + √(ln N / 8).
    """

    rate: PositiveFloat = _RATE
    proven: bool = False

    def __post_init__(self) -> None:
        if self.proven and self.rate != _RATE:
            raise ValueError("proven=true fixes Hedge's rate, so it can't go with another rate")

    def start(self, arms: int) -> dict[str, Any]:
        return {"weights": np.full(arms, 1 / arms), "losses": np.zeros(arms), "variance": 0.0, "round": 1}

    def update(self, state: dict[str, Any], loss: np.ndarray) -> dict[str, Any]:
        weighted = state["weights"] * loss
        variance = state["variance"] + float(weighted @ loss - weighted.sum() ** 2)
        losses, t, log_arms = state["losses"] + loss, state["round"] + 1, math.log(len(loss))
        if self.proven:
            xi = math.sqrt(8 * log_arms / t)
        else:
            xi = self.rate * (math.sqrt(log_arms / variance) if variance > log_arms else 1)
        # The floor keeps denormal numbers, which are slow, out of the planner.
        weights = np.exp(np.maximum(xi * (losses.min() - losses), -200))
        return {"weights": weights / weights.sum(), "losses": losses, "variance": variance, "round": t}
