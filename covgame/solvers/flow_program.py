"""The linear program whose value is φ*, and the bounds on it that any guess at its solution proves."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from covgame.dynamics import expected, occupancy
from covgame.table import Table


class Flow(NamedTuple):
    phi_star: float
    policy: np.ndarray  # (H, S, A): the action probabilities that attain φ*


class FlowProgram:
    """Minimise the flow φ out of the start over η ≥ c, where no `live` (h, s) sends on more than it receives.

    A state may receive more, as any action can carry the excess. The unknowns are x = (φ, η - c) ≥ 0, and
    the constraints are `matrix` @ x ≥ `demand`, one for each live state.
    """

    def __init__(self, table: Table, target: np.ndarray, live: np.ndarray) -> None:
        self.table, self.target, self.live = table, target, live
        self.floor = target[live]
        start = np.zeros((len(self.floor), 1))
        start[: live[0].sum(), 0] = table.initial[live[0]]
        departures = sparse.kron(sparse.eye_array(len(start)), np.ones((1, table.actions)))
        self.matrix = sparse.hstack([start, _arrivals(table, live) - departures], format="csr")
        self.demand = -(self.matrix @ np.append(0, self.floor))

    def eta(self, x: np.ndarray) -> np.ndarray:
        """(live states, A): the flow itself."""
        return self.floor + np.maximum(x[1:], 0).reshape(self.floor.shape)

    def policy(self, x: np.ndarray) -> np.ndarray:
        eta, policy = self.eta(x), np.ones(self.table.shape)
        policy[self.live] = np.where(eta.any(1, keepdims=True), eta, 1)
        return policy / policy.sum(2, keepdims=True)

    def upper(self, x: np.ndarray) -> Flow:
        """The policy of `x`, which need not be feasible, and the episodes that it needs: max c / ρ ≥ φ*."""
        policy, wanted = self.policy(x), self.target > 0
        with np.errstate(divide="ignore", over="ignore"):
            return Flow(float((self.target[wanted] / occupancy(self.table, policy)[wanted]).max()), policy)

    def lower(self, prices: np.ndarray) -> float:
        """Σ λc / max_π Σ λρ ≤ φ*, for the reward λ that makes `prices`, raised where need be, the value."""
        value = np.zeros((self.table.horizon + 1, self.table.states))
        value[:-1][self.live] = prices
        earned = 0.0
        for h in reversed(range(self.table.horizon)):
            future = expected(self.table, h, value[h + 1])
            value[h] = np.maximum(value[h], future.max(1))
            earned += (self.target[h] * (value[h, :, None] - future)).sum()
        return float(earned and earned / (self.table.initial * value[0]).sum())


def _arrivals(table: Table, live: np.ndarray) -> sparse.csr_array:
    """p(s' | s, a), with a row for each live (h + 1, s') and a column for each live (h, s) and action."""
    pairs = table.states * table.actions
    steps = sparse.csr_array(
        (table.probability, table.successor, table.offsets), shape=(len(table.total), 2 * table.states)
    )
    blocks = []
    depth = np.flatnonzero(live.any(1))[-1]
    for h in range(depth):
        rows = h % table.levels * pairs + np.flatnonzero(np.repeat(live[h], table.actions))
        blocks.append(steps[rows][:, np.flatnonzero(live[h + 1])].T)
    first = sparse.csr_array((live[0].sum(), 0))
    last = sparse.csr_array((0, live[depth].sum() * table.actions))
    return sparse.block_diag([first, *blocks, last], format="csr")
