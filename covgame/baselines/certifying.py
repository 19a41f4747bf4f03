"""Sampling rules made for the certified tasks. They ignore the target, and stop by the task's own bound.

Both are from Ménard et al. (2021), https://arxiv.org/abs/2007.13442.
"""

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat
from pydantic.dataclasses import dataclass

from covgame.dynamics import expected
from covgame.explorer import Round, Situation, steady_episodes
from covgame.tasks.confidence import Confidence, ReturnRange


@dataclass(frozen=True, config={"extra": "forbid"})
class RfExpress:
    """Greedy on W_h = min(H, `scale` · 15H²β/n + (1 + 1/H) · p̂ max_a W_{h+1}).

    The paper has `scale` 1, which holds W at its cap, and so play at random, for a long time.
    """

    scale: PositiveFloat = 1e-6
    change: NonNegativeFloat = 0.25

    def next_round(self, situation: Situation) -> Round:
        model, n = situation.experience.model, situation.experience.visits
        H, S, A = model.shape
        beta = np.log(3 * S * A * H / situation.delta) + S * np.log(8 * np.e * (n + 1))
        bonus = np.where(n > 0, self.scale * 15 * H**2 * beta / np.maximum(n, 1), H)
        W = np.zeros((H + 1, S, A))
        for h in reversed(range(H)):
            W[h] = np.minimum(H, bonus[h % len(n)] + (1 + 1 / H) * expected(model, h, W[h + 1].max(1)))
        return _greedy(situation, W[:H], self.change)


@dataclass(frozen=True, config={"extra": "forbid"})
class BpiUcbvi:
    """Greedy on the certificate's own upper bound on Q*."""

    return_range: ReturnRange = (0.0, 1.0)
    change: NonNegativeFloat = 0.25

    def next_round(self, situation: Situation) -> Round:
        upper = Confidence.of(situation.experience, situation.delta, self.return_range).upper()
        return _greedy(situation, upper.q, self.change)


def _greedy(situation: Situation, q: np.ndarray, change: float) -> Round:
    policy = (q == q.max(2, keepdims=True)).astype(float)
    return Round(policy, steady_episodes(situation.experience.model, policy, np.zeros(q.shape), change))
