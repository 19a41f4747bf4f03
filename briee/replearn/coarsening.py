"""Merging many states at once, where exogenous noise or the level has multiplied them.

Such states predict each other, so no two of them look alike by their outcomes. The game is therefore played
again from one state a head, and its states replace the old ones if those add nothing that matters.
"""

import copy

import numpy as np

from briee.collect.data import Data
from briee.networks.decoders import Decoder
from briee.planning.edges import END
from briee.replearn.config import GameSettings
from briee.replearn.game import play
from briee.replearn.outcomes import reward_bins
from briee.replearn.prediction import Predictor, row_ids
from briee.replearn.relevance import MULTIPLIED, NEEDED_NATS

MOST_PLAYS = 4


def coarsen(decoder: Decoder, data: Data, settings: GameSettings, shared: bool) -> bool:
    """Say whether `decoder` has been given the fewer states, with its levels `shared` or not."""
    unchanged = {id(part): part for part in (decoder.encoder, *data.stacks)}
    trial, relabelled = copy.deepcopy((decoder, data), unchanged)
    trial.reset(shared)
    relabelled.decode(trial)
    for _ in range(MOST_PLAYS):
        results = play(trial, relabelled, range(len(trial.heads)), settings)
        if MULTIPLIED * trial.total_states > decoder.total_states:
            return False
        if not any(result.splits for result in results.values()):
            break
    if trial.total_states == len(trial.heads) or not only_exogenous_is_lost(
        data, _named(data), _named(relabelled)
    ):
        return False
    decoder.reset(shared)
    for number, head in enumerate(trial.heads):
        decoder.set_head(number, head)
    data.decode(decoder)
    return True


def only_exogenous_is_lost(data: Data, fine: np.ndarray, coarse: np.ndarray) -> bool:
    """Whether what the `fine` states of the stored observations add to the `coarse` ones affects neither
    those nor the reward, and is itself unaffected by actions. Both are judged on held-out episodes."""
    rows = data.rows["level"] + 1 < data.horizon  # at the last level all episodes end, whatever their state
    source, action, reward, target = (
        data.rows[name][rows] for name in ("source", "action", "reward", "target")
    )
    next_fine, next_coarse = (np.where(target == END, 0, states[target] + 1) for states in (fine, coarse))
    episode, outcome = data.labels["episode"][source], row_ids(next_coarse, reward_bins(reward))
    effect = Predictor(row_ids(coarse[source], action), outcome, episode).gain(fine[source])
    control = Predictor(row_ids(fine[source], next_coarse), next_fine, episode).gain(action)
    return max(effect, control) < NEEDED_NATS


def _named(data: Data) -> np.ndarray:
    """The stored observations' states, numbered across all heads."""
    return row_ids(data.labels["level"] * (not data.model.decoder.shared), data.labels["state"])
