"""The min-max RepLearn game for one head.

With L(φ, f) the loss of predicting the discriminator f from φ(s,a), each round
1. finds, in every state, the discriminator f and the rival φ̃ with the widest gap L(φ, f) − L(φ̃, f);
2. stops if no gap is significant;
3. gives φ the rivals' new states, and refits it to all the discriminators.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from briee.collect.data import Data
from briee.networks.decoders import Decoder
from briee.networks.heads import Head, Prototypes
from briee.replearn.adversary import FOLDS, find_split
from briee.replearn.config import GameSettings
from briee.replearn.outcomes import gather_outcomes
from briee.replearn.regression import Regression
from briee.replearn.response import best_response

LEAST_ROWS = 4  # for each action, in a state that the adversary tries to split
MOST_ROWS = 3072  # that the game looks at, for every four states of a head
FEW_STATES = 32  # with more prototypes than this, a softmax-linear head would be the worse decoder


class GameResult(NamedTuple):
    gap: float  # the widest, in nats
    splits: int
    at_bound: bool  # a gap stayed open because the head may have no more states


def play(decoder: Decoder, data: Data, head: int, settings: GameSettings) -> GameResult:
    index, present = data.at(decoder.levels_of(head)), decoder.heads[head]
    learned = isinstance(present, Head) and len(present.bias) > 1
    rows_an_action = len(index) / data.num_actions
    worth_playing = rows_an_action >= 1 if learned else _may_hide_states(present, rows_an_action)
    if not (settings.rounds and worth_playing):
        return GameResult(0.0, 0, False)
    index = _sample(data, index)
    regression, device = Regression.on(data.features(index)), decoder.device
    widest, splits, at_bound = 0.0, 0, False
    for number in range(settings.rounds):
        states, count, before = data.labels["state"][index], len(decoder.heads[head].bias), splits
        for state in np.flatnonzero(np.bincount(states) >= LEAST_ROWS * data.num_actions):
            members = np.flatnonzero(states == state)
            own = regression.within(torch.as_tensor(members, device=device))
            outcomes = gather_outcomes(data, index[members], device)
            gap, side = find_split(own, outcomes, _folds(data, index[members]))
            widest = max(widest, gap)
            if gap > settings.stop_nats and not (at_bound := count >= decoder.most_states(decoder.shared)):
                states[members[side.numpy(force=True)]] = count
                count, splits = count + 1, splits + 1
        if splits > before or (learned and not number):
            guess = torch.as_tensor(states, device=device)
            decoder.set_head(head, best_response(regression, guess, gather_outcomes(data, index, device)))
            data.decode(decoder)
        if splits == before:
            break
    return GameResult(widest, splits, at_bound)


def _may_hide_states(head: Head | Prototypes, rows_an_action: float) -> bool:
    """Whether the game could improve on appearance: there must be noise to hide in, few states, and rows."""
    exact = isinstance(head, Prototypes) and not head.noise
    return not exact and len(head.bias) <= min(rows_an_action / (2 * LEAST_ROWS), FEW_STATES)


def _folds(data: Data, index: np.ndarray) -> Tensor:
    """An episode stays in one fold, since its noise may persist."""
    episodes = np.unique(data.labels["episode"][index], return_inverse=True)[1]
    return torch.as_tensor(episodes % FOLDS, device=data.model.decoder.device)


def _sample(data: Data, index: np.ndarray) -> np.ndarray:
    """A bounded sample of these observations, drawn evenly from the pairs that led to them."""
    most = data.sample_size(MOST_ROWS) * max(data.labels["state"][index].max() // 4, 1)
    if len(index) <= most:
        return index
    origin = np.full(data.labels.size + 1, -1)
    sources = data.labels["state"][data.rows["source"]]
    origin[data.rows["target"]] = sources * data.num_actions + data.rows["action"]
    _, group, sizes = np.unique(origin[index], return_inverse=True, return_counts=True)
    race = torch.empty(len(index), device="cpu").exponential_().numpy() * sizes[group]
    return index[np.sort(race.argsort()[:most])]
