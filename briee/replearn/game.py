"""The min-max RepLearn game.

With L(φ, f) the loss of predicting the discriminator f from φ(s,a), each round
1. finds, in every state, the discriminator f and the rival φ̃ with the widest gap L(φ, f) − L(φ̃, f);
2. stops if no gap is significant;
3. gives φ the rivals' new states, and refits it to all the discriminators.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from briee.collect.data import Data
from briee.networks.decoders import Decoder
from briee.networks.heads import Head, Prototypes
from briee.replearn.adversary import FOLDS, find_splits
from briee.replearn.batching import padded, row_mask, similar_sizes
from briee.replearn.config import GameSettings
from briee.replearn.outcomes import Outcomes, gather_outcomes
from briee.replearn.regression import Regression
from briee.replearn.response import best_response

LEAST_ROWS = 4  # for each action, in a state that the adversary tries to split
MOST_ROWS = 3072  # that the game looks at, for every four states of a head
BATCH_ROWS = 2**15  # with the padding
FEW_STATES = 32  # with more prototypes than this, a softmax-linear head would be the worse decoder


@dataclass
class GameResult:
    gap: float = 0.0  # the widest, in nats
    splits: int = 0
    at_bound: bool = False  # a gap stayed open because the head may have no more states


def play(decoder: Decoder, data: Data, heads: Iterable[int], settings: GameSettings) -> dict[int, GameResult]:
    """Heads with about equally many observations play as one batch."""
    samples = {}
    for head, index in reversed(data.by_head(heads if settings.rounds else (), decoder.shared).items()):
        present, rows_an_action = decoder.heads[head], len(index) / data.num_actions
        if rows_an_action >= 1 if is_learned(present) else _may_hide_states(present, rows_an_action):
            samples[head] = _sample(data, index)
    results: dict[int, GameResult] = {}
    listed = list(samples)
    for batch in similar_sizes([len(index) for index in samples.values()], data.sample_size(BATCH_ROWS)):
        results |= Game(decoder, data, {listed[i]: samples[listed[i]] for i in batch}).play(settings)
    return results


class Game:
    """For a batch of heads, each with a sample of its stored observations. Both are known by position."""

    def __init__(self, decoder: Decoder, data: Data, samples: dict[int, np.ndarray]) -> None:
        self.decoder, self.data, self.device = decoder, data, decoder.device
        self.heads, self.samples = list(samples), list(samples.values())
        index, mask = padded(self.samples), row_mask(self.samples, self.device)
        features = data.features(index.ravel()).unflatten(0, index.shape)
        self.regression, self.centre, self.directions = Regression.on(features, mask)

    def play(self, settings: GameSettings) -> dict[int, GameResult]:
        decoder, most = self.decoder, self.decoder.most_states(self.decoder.shared)
        results = {head: GameResult() for head in self.heads}
        playing = list(range(len(self.heads)))
        refitted = {i for i in playing if is_learned(decoder.heads[self.heads[i]])}
        for _ in range(settings.rounds):
            states = [self.data.labels["state"][index] for index in self.samples]
            counts, split = [len(decoder.heads[head].bias) for head in self.heads], set()
            for i, members, gap, side in self._challenge(playing, states):
                result = results[self.heads[i]]
                result.gap = max(result.gap, gap)
                if gap > settings.stop_nats:
                    result.at_bound = counts[i] >= most
                    if not result.at_bound:
                        states[i][members[side]] = counts[i]
                        counts[i], result.splits = counts[i] + 1, result.splits + 1
                        split.add(i)
            if refitted | split:
                self._respond({i: states[i] for i in sorted(refitted | split)})
            # A level's new states are new discriminators for the level before.
            news, refitted = {self.heads[i] - step for i in split for step in (0, 1)}, set()
            if not (playing := [i for i, head in enumerate(self.heads) if head in news]):
                break
        return results

    def _challenge(
        self, playing: list[int], states: list[np.ndarray]
    ) -> Iterator[tuple[int, np.ndarray, float, np.ndarray]]:
        """For each state with enough rows: its head's position, its rows, its gap, and each row's side."""
        data, least = self.data, LEAST_ROWS * self.data.num_actions
        large = [
            (i, np.flatnonzero(states[i] == state))
            for i in playing
            for state in np.flatnonzero(np.bincount(states[i]) >= least)
        ]
        tables = gather_outcomes(data, [self.samples[i][members] for i, members in large])
        tried = [(*state, table) for state, table in zip(large, tables, strict=True) if table.seen.size]
        for batch in similar_sizes([len(members) for _, members, _ in tried], data.sample_size(BATCH_ROWS)):
            owners, members, own_tables = zip(*(tried[position] for position in batch), strict=True)
            folds = [_folds(data, self.samples[i][rows]) for i, rows in zip(owners, members, strict=True)]
            own = self.regression.within(
                self._sent(owners), self._sent(padded(members)), row_mask(members, self.device)
            )
            gaps, sides = find_splits(own, Outcomes.of(own_tables, self.device), self._sent(padded(folds)))
            found = torch.cat([gaps[:, None], sides], 1).numpy(force=True)
            for i, rows, row in zip(owners, members, found, strict=True):
                yield i, rows, float(row[0]), row[1 : len(rows) + 1] > 0

    def _respond(self, guesses: dict[int, np.ndarray]) -> None:
        """Refit the heads at these positions, from a guess at the state of each observation."""
        samples, own = [self.samples[i] for i in guesses], self._sent(list(guesses))
        rows = self._sent(np.arange(max(map(len, samples))))[None]
        regression = self.regression.within(own, rows, row_mask(samples, self.device))
        members = padded([np.unique(states)[:, None] == states for states in guesses.values()])
        outcomes = Outcomes.of(gather_outcomes(self.data, samples), self.device)
        weights, biases = best_response(regression, self._sent(members).float(), outcomes)
        used = biases.isfinite().numpy(force=True)
        for i, weight, bias, kept in zip(guesses, self.directions[own] @ weights, biases, used, strict=True):
            columns = self._sent(np.flatnonzero(kept))
            self.decoder.set_head(self.heads[i], Head(self.centre[i, 0], weight[:, columns], bias[columns]))
        self.data.decode(self.decoder)

    def _sent(self, values: ArrayLike) -> Tensor:
        return torch.as_tensor(values, device=self.device)


def is_learned(head: Head | Prototypes) -> bool:
    """Whether the game has given this head its states."""
    return isinstance(head, Head) and len(head.bias) > 1


def _may_hide_states(head: Head | Prototypes, rows_an_action: float) -> bool:
    """Whether the game could improve on appearance: there must be noise to hide in, few states, and rows."""
    exact = isinstance(head, Prototypes) and not head.noise
    return not exact and len(head.bias) <= min(rows_an_action / (2 * LEAST_ROWS), FEW_STATES)


def _folds(data: Data, index: np.ndarray) -> np.ndarray:
    """An episode stays in one fold, since its noise may persist."""
    return np.unique(data.labels["episode"][index], return_inverse=True)[1] % FOLDS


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
