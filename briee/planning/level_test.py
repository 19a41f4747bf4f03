"""Which pairs of a shared head behave differently at different levels."""

from typing import NamedTuple

import numpy as np

LEVEL_NATS = 8.0  # the log Bayes factor beyond which a pair is not pooled
REWARD_RESOLUTION = 0.001  # of the largest reward: smaller differences between levels don't count


class LevelEffects(NamedTuple):
    """The pairs that can't simply be pooled."""

    varying: np.ndarray  # pairs whose next state or reward is a different one at different levels
    trending: np.ndarray  # pairs whose reward is intercept + slope·h, as where a task pays for speed
    intercept: np.ndarray
    slope: np.ndarray


NO_EFFECTS = LevelEffects(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0), np.zeros(0))


def level_effects(
    reward_scale: float, level: np.ndarray, pair: np.ndarray, following: np.ndarray, count: np.ndarray,
    reward: np.ndarray, square: np.ndarray,
) -> LevelEffects:  # fmt: skip
    """From the edges of all levels, by Bayes factors."""
    from scipy.special import gammaln  # slow to import, and a task with a head a level never needs it

    cells, cell = np.unique(pair * (level.max() + 1) + level, return_inverse=True)
    edge = np.unique(pair * (following.max() + 2) + following + 1, return_inverse=True)[1]
    visits, cell_visits = np.bincount(pair, count) + 1e-300, np.bincount(cell, count)
    cell_pair = cells // (level.max() + 1)
    # Either every level has the pooled law, or each draws its own around it with the weight of one visit.
    law = np.bincount(edge, count)[edge] / visits[pair]
    moves = np.bincount(pair, gammaln(law + count) - gammaln(law) - count * np.log(law))
    moves -= np.bincount(cell_pair, gammaln(1 + cell_visits))
    # The squared errors of one mean reward, of a line, and of a mean for each level.
    mean, centre = np.bincount(pair, reward) / visits, np.bincount(pair, count * level) / visits
    offset = level - centre[pair]
    moment, extent = np.bincount(pair, reward * offset), np.bincount(pair, count * offset**2) + 1e-9
    slope = moment / extent
    squares, floor = np.bincount(pair, square), (visits + 1) * (REWARD_RESOLUTION * reward_scale) ** 2
    by_level = np.bincount(cell_pair, np.bincount(cell, reward) ** 2 / cell_visits)
    # Sums that were shared out among new states are estimates, and may leave a negative error.
    flat, line, free = (
        np.maximum(squares - explained, 0) + floor
        for explained in (visits * mean**2, visits * mean**2 + slope * moment, by_level)
    )
    trends = np.maximum(visits - 2, 0) / 2 * np.log(flat / line) - np.log1p(visits) > LEVEL_NATS
    pays = np.maximum(visits - np.bincount(cell_pair), 0) / 2 * np.log(np.where(trends, line, flat) / free)
    pays -= np.bincount(cell_pair, np.log1p(cell_visits))
    varies = np.maximum(moves, pays) > LEVEL_NATS
    if trends.any():  # a reward that was seldom seen follows the others, unless its own data are against that
        common = moment[trends].sum() / extent[trends].sum()
        follows = ~trends & (mean != 0) & (common**2 * extent - 2 * common * moment <= 1e-6 * flat)
        slope[follows], trends = common, trends | follows
    trending = np.flatnonzero(trends & ~varies)
    return LevelEffects(np.flatnonzero(varies), trending, (mean - slope * centre)[trending], slope[trending])
