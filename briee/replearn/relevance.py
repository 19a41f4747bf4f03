"""Which features of an observation matter: the game, with discriminators that each read one feature.

A feature is needed if it helps to predict, in episodes that the predictor has not seen, the next state and
reward from the state and action, or the action from the two states. A feature that keeps varying among
observations that agree on all the needed ones is exogenous. Any other feature stays, on weak evidence.
"""

import math
from typing import NamedTuple

import numpy as np
import torch

from briee.collect.data import Data
from briee.planning.edges import END
from briee.replearn.outcomes import reward_bins
from briee.replearn.prediction import Predictor, row_ids

LEAST_ROWS, MOST_ROWS = 200, 12_000
MOST_VALUES = 16  # of a feature that counts as discrete
NEEDED_NATS = 2.0  # beyond the log of the number of features, which chance may reach
WIDESPREAD = 3  # the states, and the episodes, in which an unneeded feature must vary to be exogenous
MULTIPLIED = 3  # features are ignored only if that leaves so many times fewer states
AFFORDABLE = 1  # rows for each distinct observation and action


class Sample(NamedTuple):
    """Distinct steps. Those that ended their episode have their source as their target."""

    codes: np.ndarray  # (features, observations)
    source: np.ndarray
    target: np.ndarray
    action: np.ndarray
    event: np.ndarray  # the reward's bin, and whether the episode ended
    episode: np.ndarray
    uniform: np.ndarray


def exogenous_features(data: Data, known: np.ndarray | None) -> np.ndarray | None:
    """A mask over the features, or None if none is needed. Those `known` stay in it more easily."""
    rows = _stratified_rows(data)
    source, target = data.rows["source"][rows], data.rows["target"][rows]
    index, ends = np.unique([source, np.where(target == END, source, target)], return_inverse=True)
    episode = data.labels["episode"][source]
    if len(rows) < LEAST_ROWS or len(np.unique(episode)) < 2 * WIDESPREAD:
        return None
    features = data.features(index).T.contiguous().numpy(force=True)
    codes = discretise(features)
    event = 2 * reward_bins(data.rows["reward"][rows]) + (target == END)
    steps = *ends.reshape(2, -1), data.rows["action"][rows], event, episode, data.rows["uniform"][rows]
    looks = _looks(codes)
    first = np.unique(row_ids(looks[steps[0]], looks[steps[1]], *steps[2:5]), return_index=True)[1]
    sample = Sample(codes, *(column[first] for column in steps))
    needed, states = _select(sample)
    if not needed:
        return None
    exogenous = _spread(sample, states) >= WIDESPREAD - (0 if known is None else known)
    affordable = is_affordable(len(first), looks.max(), data.num_actions)
    if affordable or MULTIPLIED * _looks(codes[~exogenous]).max() > looks.max():
        exogenous[:] = False
    # A continuous feature can't be tested this way. It stays unless it would drown the needed ones.
    spacing = np.median(np.ptp(features[needed], axis=1) / codes[needed].max(1))
    return exogenous | (~codes.any(1) & (features.std(1) > spacing / 4))


def is_affordable(rows: int, looks: int, actions: int) -> bool:
    """Ignoring a difference saves data but risks a weak effect, so it stops once a table costs no more."""
    return rows >= AFFORDABLE * looks * actions


def discretise(features: np.ndarray) -> np.ndarray:
    """Each value's cluster, (features, rows). Gaps far wider than a feature's densest tenth part clusters."""
    ordered = np.sort(features, 1)
    tenth = max(features.shape[1] // 10, 1)
    noise = (ordered[:, tenth:] - ordered[:, :-tenth]).min(1)
    gaps = np.diff(ordered, axis=1) > 6 * noise[:, None]
    codes = np.zeros(features.shape, np.uint8)
    for feature in np.flatnonzero(gaps.any(1) & (gaps.sum(1) < MOST_VALUES)):
        codes[feature] = np.searchsorted(ordered[feature, :-1][gaps[feature]], features[feature])
    return codes


def _stratified_rows(data: Data) -> np.ndarray:
    """A bounded sample, drawn evenly from the pairs, without the last level, where all episodes end."""
    rows = np.flatnonzero(data.rows["level"] + 1 < data.horizon)
    pair = row_ids(data.labels["state"][data.rows["source"][rows]], data.rows["action"][rows])
    race = torch.empty(len(rows), device="cpu").exponential_().numpy() * np.bincount(pair)[pair]
    return rows[race.argsort()[: data.sample_size(MOST_ROWS)]]


def _select(sample: Sample) -> tuple[list[int], np.ndarray]:
    """The needed features, best first, and the state that they give each observation."""
    needed: list[int] = []
    states = np.zeros(sample.codes.shape[1], np.int64)
    while True:
        gain, before = Gain(sample, states), len(needed)
        gains = {i: gain(i) for i in np.flatnonzero(_deviations(sample, states).sum(1) > 2).tolist()}
        fresh = set(gains)
        # A gain seldom grows when another feature is added, so only the leader's is brought up to date.
        while gains and gains[best := max(gains, key=gains.__getitem__)] > NEEDED_NATS + math.log(
            len(sample.codes)
        ):
            if best in fresh:
                needed.append(best)
                states = row_ids(states, sample.codes[best])
                gain, fresh = Gain(sample, states), set()
                del gains[best]
            else:
                gains[best] = gain(best)
                fresh.add(best)
        if len(needed) == before:
            return needed, states


def _deviations(sample: Sample, states: np.ndarray) -> np.ndarray:
    """(features, steps): whether a step arrived with another value than most of that state have."""
    order, sizes = states.argsort(kind="stable"), np.bincount(states)
    starts = sizes.cumsum() - sizes
    one, other, third = (sample.codes[:, order[starts + sizes * part // 4]] for part in (1, 2, 3))
    return sample.codes[:, sample.target] != np.where(one == other, one, third)[:, states[sample.target]]


def _spread(sample: Sample, states: np.ndarray) -> np.ndarray:
    """The states in which each feature varies, or the episodes if those are fewer.

    A feature that varies in one state alone probably marks a state that is still hidden there.
    """
    feature, step = _deviations(sample, states).nonzero()

    def distinct(groups: np.ndarray) -> np.ndarray:
        seen = np.zeros((len(sample.codes), groups.max() + 1), bool)
        seen[feature, groups[step]] = True
        return seen.sum(1)

    return np.minimum(distinct(states[sample.target]), distinct(row_ids(sample.episode)))


class Gain:
    """What a feature adds to these states, in nats."""

    def __init__(self, sample: Sample, states: np.ndarray) -> None:
        self.sample, own = sample, sample.uniform
        before, after = states[sample.source], states[sample.target]
        self.forward = Predictor(row_ids(before, sample.action), row_ids(after, sample.event), sample.episode)
        self.inverse = Predictor(row_ids(before[own], after[own]), sample.action[own], sample.episode[own])

    def __call__(self, feature: int) -> float:
        sample, code = self.sample, self.sample.codes[feature]
        before, after = code[sample.source].astype(np.int64), code[sample.target]
        change = (before * (int(code.max()) + 1) + after)[sample.uniform]
        return max(self.forward.gain(before), self.inverse.gain(change))


def _looks(codes: np.ndarray) -> np.ndarray:
    """Numbers the distinct observations from 0."""
    return row_ids(torch.randint(2**40, (len(codes),), device="cpu").numpy() @ codes)
