"""Which states of a level differ because of what the agent did.

Two states have one origin if the same actions lead to them from the same states, and if they follow the same
origins: HOMER's backward kinematic inseparability (Misra et al., 2020, https://arxiv.org/abs/1911.05815).
Every difference between origins thus goes back to an action, so none is exogenous. A decoder's errors may
be, so a state has no origin unless the pairs that lead to it all but always lead to that origin.
"""

from collections.abc import Iterable

import numpy as np

from briee.planning.edges import END, Edges
from briee.planning.latent_model import LatentModel

LOOKBACK = 16  # levels; an action's effect is followed through so many in which actions do nothing
DISTINCT_NATS = 8.0
SURE = 0.95
UNSURE = -1  # in place of an origin
MOST_ENTRIES = 2**22  # of the table that compares all pairs of states


def origins(model: LatentModel, levels: Iterable[int]) -> dict[int, np.ndarray]:
    """For each of these levels, at least, the origin of each state."""
    found: dict[int, np.ndarray] = {}
    for h in sorted({h for level in levels for h in range(max(level - LOOKBACK, 0), level + 1)}):
        found[h] = np.zeros(states := model.decoder.states(h), np.int64)
        if h - 1 in found and 1 < states**2 <= MOST_ENTRIES / (len(found[h - 1]) * model.num_actions):
            found[h] = _origins(model.levels[h - 1], found[h - 1], states, model.num_actions)
    return found


def _origins(edges: Edges, before: np.ndarray, states: int, actions: int) -> np.ndarray:
    """Each state takes the origin of the most visited state from which it does not differ."""
    arrivals, going_on = np.zeros((states, len(before), actions)), edges["next"] != END
    arrivals.reshape(states, -1)[edges["next"][going_on], edges["pair"][going_on]] = edges["count"][going_on]
    by_origin = arrivals.sum(2) @ (before[:, None] == np.unique(before[before != UNSURE]))
    alike = _evidence(arrivals) + _evidence(by_origin[:, None]) <= DISTINCT_NATS
    by_pair = arrivals.reshape(states, -1)
    origin = (alike * (1 + by_pair.sum(1))).argmax(1)
    agreement = (origin[:, None] == origin) @ by_pair / (by_pair.sum(0) + 1e-12)
    return np.where((by_pair * agreement).sum(1) >= SURE * by_pair.sum(1), origin, UNSURE)


def _evidence(counts: np.ndarray) -> np.ndarray:
    """The nats that two laws gain over one in each group, less a nat for each further parameter.

    (states, groups, outcomes) -> (states, states), summed over the groups that gain.
    """

    def log_likelihood(counts: np.ndarray) -> np.ndarray:
        return (counts * np.log((counts + 1e-12) / (counts.sum(-1, keepdims=True) + 1e-12))).sum(-1)

    own, both = log_likelihood(counts), counts[:, None] + counts
    gain = own[:, None] + own - log_likelihood(both) - np.maximum((both > 0).sum(-1) - 1, 0)
    return np.maximum(gain, 0).sum(-1)
