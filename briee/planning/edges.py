"""The transitions between latent states that have been seen, as a sparse table."""

from typing import NamedTuple

import numpy as np

from briee.collect.columns import Columns

END = -1  # the next state of a step that ends its episode
_SHIFT = 20  # bits for the next state in an edge's key


class Edges(Columns):
    """One row for each (pair, next state), where pair = state · actions + action.

    `reward` and `square` are sums over an edge's visits, and `kept` is how many of those the buffer holds.
    """

    def __init__(self) -> None:
        super().__init__(pair=np.int64, next=np.int64, count=float, reward=float, square=float, kept=np.int64)
        self._index: dict[int, int] = {}
        self._visits: np.ndarray | None = None

    def add(
        self, pairs: np.ndarray, following: np.ndarray, count: np.ndarray | float, reward: np.ndarray,
        square: np.ndarray,
    ) -> np.ndarray:  # fmt: skip
        """Add to the sums of these edges, and return their rows."""
        index, known, self._visits = self._index, self.size, None
        rows = np.array([index.setdefault(key, len(index)) for key in _keys(pairs, following)], np.int64)
        if len(index) > known:
            self.append(len(index) - known)
            self["pair"][rows], self["next"][rows] = pairs, following
        for name, values in (("count", count), ("reward", reward), ("square", square)):
            np.add.at(self[name], rows, values)
        return rows

    @property
    def stochastic(self) -> bool:
        """Whether some pair has had two outcomes."""
        return bool(np.bincount(self["pair"]).max(initial=0) > 1)

    def visits(self, shape: tuple[int, ...]) -> np.ndarray:
        """Of each pair: (states, actions). The array is kept until the next `add`, and is read-only."""
        if self._visits is None or self._visits.shape != shape:
            visits = np.bincount(self["pair"], self["count"], shape[0] * shape[1])
            self._visits = visits.astype(float, copy=False).reshape(shape)
            self._visits.flags.writeable = False
        return self._visits

    def load_state_dict(self, state: dict[str, np.ndarray]) -> None:
        super().load_state_dict(state)
        self._visits = None
        self._index = {key: row for row, key in enumerate(_keys(self["pair"], self["next"]))}


def _keys(pairs: np.ndarray, following: np.ndarray) -> list[int]:
    return ((pairs << _SHIFT) + following).tolist()


class Kernel(NamedTuple):
    """One level's estimated dynamics. An edge that ends the episode has the next state −1."""

    pair: np.ndarray  # (edges,)
    next: np.ndarray  # (edges,)
    probability: np.ndarray  # (edges,)
    reward: np.ndarray  # (states, actions), the mean
    untried: np.ndarray  # (states, actions), bool

    @staticmethod
    def of(
        pair: np.ndarray,
        following: np.ndarray,
        count: np.ndarray,
        reward: np.ndarray,
        *,
        shape: tuple[int, int],
    ) -> "Kernel":
        pairs = shape[0] * shape[1]
        visits = np.bincount(pair, count, pairs)
        mean = np.bincount(pair, reward, pairs) / np.maximum(visits, 1e-300)
        untried = (visits == 0).reshape(shape)
        return Kernel(pair, following, count / visits[pair], mean.reshape(shape), untried)

    def expect(self, values: np.ndarray) -> np.ndarray:
        """E[values(z') | z, a]: (next states + 1,), with a last 0 for the end -> (states, actions)."""
        expected = np.bincount(self.pair, self.probability * values[self.next], self.reward.size)
        return expected.astype(float, copy=False).reshape(self.reward.shape)

    def push(self, occupancy: np.ndarray, states: int) -> np.ndarray:
        """The mass that arrives in each of the next `states`: (states, actions) -> (next states,)."""
        return np.bincount(self.next + 1, self.probability * occupancy.ravel()[self.pair], states + 1)[1:]
