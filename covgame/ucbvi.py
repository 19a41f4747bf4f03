"""The policy player: UCBVI (Azar et al., 2017, https://arxiv.org/abs/1703.05449), for changing rewards."""

from typing import Protocol

import numpy as np
from pydantic import NonNegativeFloat
from pydantic.dataclasses import dataclass

from covgame.compiling import compiled
from covgame.table import Table, edges_of, row_of

_VARIANCE_BONUS, _RANGE_BONUS = 0.5, 0.3
_TIE = 1e-12


class PolicyPlayer(Protocol):
    def plan(self, model: Table, reward: np.ndarray, delta: float) -> np.ndarray:
        """(H, S, A) relative weights of the actions, for a `reward` that is (H, S, A) or (1, S, A)."""


@dataclass(frozen=True, config={"extra": "forbid"})
class Ucbvi:
    """Greedy on Q = r + p̂V + max(√(`variance_bonus` · Var(V) / n), `range_bonus` · (top - p̂V) / n).

    `top` is the best value of the next level, which makes the bonus follow the scale of the reward, and is
    what an untried pair leads to. `proven` makes the bonus max(√(8β · Var(V) / n), 8β / n) and caps Q at 1.
    """

    variance_bonus: NonNegativeFloat = _VARIANCE_BONUS
    range_bonus: NonNegativeFloat = _RANGE_BONUS
    proven: bool = False

    def __post_init__(self) -> None:
        if self.proven and (self.variance_bonus, self.range_bonus) != (_VARIANCE_BONUS, _RANGE_BONUS):
            raise ValueError("proven=true fixes the bonus, so it can't go with variance_bonus or range_bonus")

    def plan(self, model: Table, reward: np.ndarray, delta: float) -> np.ndarray:
        return _plan(model, reward, self.variance_bonus, self.range_bonus, self.proven, delta)


@compiled(error_model="numpy")
def _plan(
    model: Table, reward: np.ndarray, variance_bonus: float, range_bonus: float, proven: bool, delta: float
) -> np.ndarray:
    policy = np.empty((model.horizon, model.states, model.actions))
    value, later = np.zeros(2 * model.states), np.zeros(2 * model.states)  # ended episodes stay worth 0
    q = np.empty(model.actions)
    log_term = np.log(2 * policy.size / delta)
    for h in range(model.horizon - 1, -1, -1):
        value, later = later, value
        top = 1.0 if proven else later.max()
        level = h if len(reward) > 1 else 0
        for s in range(model.states):
            best = 0.0
            for a in range(model.actions):
                row = row_of(model, h, s, a)
                n, future = model.total[row], top
                if n > 0:
                    if proven:
                        variance_bonus = range_bonus = 8 * (
                            log_term + model.states * np.log(8 * np.e * (n + 1))
                        )
                    mean = square = 0.0
                    for edge in edges_of(model, row):
                        worth = later[np.uint64(model.successor[edge])]
                        mean += model.weight[edge] * worth
                        square += model.weight[edge] * worth * worth
                    share = 1 / n
                    mean *= share
                    bonus = range_bonus * (1.0 if proven else top - mean) * share
                    noise = variance_bonus * (square * share - mean * mean) * share
                    future = min(top, mean + max(np.sqrt(max(noise, 0.0)), bonus))
                q[a] = reward[level, s, a] + future
                if proven:
                    q[a] = min(q[a], 1.0)
                best = max(best, q[a])
            value[s] = best
            for a in range(model.actions):
                policy[h, s, a] = q[a] >= best * (1 - _TIE)  # the sampler breaks ties at random
    return policy
