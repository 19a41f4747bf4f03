"""Whether a further variable helps to predict an outcome in episodes that the predictor has not seen."""

import numpy as np

DIFFERING_SHARE = 0.1  # of the contexts, in which a variable that matters is expected to help


class Predictor:
    """Predicts each row's outcome by its frequency in the row's context, in the other episodes."""

    def __init__(self, context: np.ndarray, outcome: np.ndarray, episode: np.ndarray) -> None:
        self.context, cell = context, row_ids(context, outcome)
        self.keys = cell, row_ids(cell, episode), context, row_ids(context, episode)
        uniform = 1 / (outcome.max(initial=0) + 1)
        self.coarse = self._frequency(0, uniform)
        # Finer contexts also smooth more, so they must beat the context's own law at its best smoothing.
        laws = self._frequency(0, self.coarse), self.coarse, (self.coarse + uniform) / 2, uniform + 0 * cell
        self.plain = np.max([np.bincount(context, np.log(law)) for law in laws], 0)

    def gain(self, values: np.ndarray) -> float:
        """Of contexts that these values refine, as a log Bayes factor."""
        gains = np.bincount(self.context, np.log(self._frequency(values, self.coarse))) - self.plain
        return float(np.logaddexp(np.log(1 - DIFFERING_SHARE), np.log(DIFFERING_SHARE) + gains).sum())

    def _frequency(self, values: np.ndarray | int, prior: np.ndarray | float) -> np.ndarray:
        span = np.max(values, initial=0) + 1
        hits, own_hits, rows, own_rows = (occurrences(key * span + values) for key in self.keys)
        return (hits - own_hits + prior) / (rows - own_rows + 1)


def row_ids(*columns: np.ndarray) -> np.ndarray:
    """Numbers the distinct rows of these columns from 0."""
    key = columns[0].astype(np.int64)
    for column in columns[1:]:
        key = key * (int(column.max(initial=0)) + 1) + column
    return np.unique(key, return_inverse=True)[1]


def occurrences(keys: np.ndarray) -> np.ndarray:
    """How often each entry's key occurs."""
    if keys.max(initial=0) > 64 * len(keys):  # sorting is slower, but needs no table of all keys
        keys = row_ids(keys)
    return np.bincount(keys)[keys]
