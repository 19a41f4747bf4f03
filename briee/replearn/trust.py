"""Whether states by appearance behave as a small latent space would. Each check is one way to fail."""

import numpy as np

from briee.collect.data import Data
from briee.planning.edges import END
from briee.replearn.appearance import Noise
from briee.replearn.prediction import occurrences, row_ids
from briee.replearn.survey import Survey

FAMILIAR = 8  # stored visits, after which a pair has shown its likely outcomes
MANY_STARTS = 100  # of which two are all but sure to agree, if there are up to 1,000 first states
MOST_BRANCHES = 32  # the effective number of next states of a typical pair
BENEFIT_OF_DOUBT = 5  # rows that speak for appearance before any data do


def is_trusted(survey: Survey, data: Data, states: np.ndarray, shared: bool, noise: Noise) -> bool:
    """For these states of the stored observations, under heads that are `shared` or not."""
    bound, level = data.model.decoder.latent_states, data.labels["level"]
    is_full = bound is not None and states.max() + 1 >= bound * (data.horizon if shared else 1)
    states = row_ids(level * (not shared), states)
    own, steps = states[survey.sample], Recurrence(data, states)
    return not (
        (is_full and lumps_looks(survey.distances[own[:, None] == own], noise))
        or steps.seldom_recur()
        or steps.scatter()
        or steps.keep_surprising()
        or starts_never_recur(states, level)
    )


def lumps_looks(distances: np.ndarray, noise: Noise) -> bool:
    """There are more looks than the user's bound allows states, so the game must choose those that matter."""
    distances = distances[np.isfinite(distances)]
    return bool((distances > 2 * noise.radius()).sum() > 0.05 * len(distances))


class Recurrence:
    """For each stored step: its pair's visits, the other steps like it, and whether it led somewhere new."""

    def __init__(self, data: Data, states: np.ndarray) -> None:
        going_on = data.rows["target"] != END
        source, target, action = (data.rows[name][going_on] for name in ("source", "target", "action"))
        edges = row_ids(pairs := row_ids(states[source], action), states[target])
        self.visits, self.others = occurrences(pairs), occurrences(edges) - 1
        self.novel = occurrences(states)[target] == 1

    def seldom_recur(self) -> bool:
        """Under exogenous noise a pair seldom recurs, and when it does, it leads to a new state."""
        against = (self.novel & (self.visits > 1)).sum() + 0.02 * self.novel.sum()
        return bool((self.others > 0).sum() + BENEFIT_OF_DOUBT < against)

    def scatter(self) -> bool:
        """Noise with few values stops being novel, but it still scatters a pair's visits over many states."""
        agreement = (self.others / np.maximum(self.visits - 1, 1)).sum()
        return bool((agreement + BENEFIT_OF_DOUBT) * MOST_BRANCHES < (self.visits > 1).sum())

    def keep_surprising(self) -> bool:
        """Sparse noise leaves many observations exact, but even a familiar pair keeps leading to new ones."""
        familiar = self.visits >= FAMILIAR
        return bool((self.novel & familiar).sum() > 0.1 * familiar.sum() + BENEFIT_OF_DOUBT)


def starts_never_recur(states: np.ndarray, level: np.ndarray) -> bool:
    """One state without noise, such as a blank screen, must not vouch for others that never recur."""
    sizes = occurrences(states)[level == 0]
    return bool(len(sizes) >= MANY_STARTS and sizes.max() == 1)
