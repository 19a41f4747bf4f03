"""Tests about the whole task: whether appearance tells its states, and whether its levels behave alike."""

from typing import NamedTuple

import numpy as np
import torch

from briee.collect.data import Data
from briee.networks.decoders import Decoder
from briee.networks.heads import EUCLIDEAN, Metric
from briee.planning.edges import END
from briee.replearn.adversary import FOLDS, find_splits
from briee.replearn.appearance import FEW_FEATURES, MODE_WIDTH, NOVEL, Noise, estimate_noise
from briee.replearn.batching import row_mask
from briee.replearn.game import FEW_STATES
from briee.replearn.outcomes import Outcomes, OutcomeTable, reward_bins
from briee.replearn.prediction import Predictor, row_ids
from briee.replearn.regression import Regression

SAMPLE = 512  # observations whose distances are measured
POOLED_ROWS = 4096  # on which levels are compared
SHARING_NATS = 24.0  # far more than a split needs, since sharing is not undone
FAMILIAR = 8  # stored visits, after which a pair has shown its likely outcomes
MANY_STARTS = 100  # of which two are all but sure to agree, if there are up to 1,000 first states
MOST_BRANCHES = 32  # the effective number of next states of a typical pair
BENEFIT_OF_DOUBT = 5  # rows that speak for appearance before any data do


class Survey(NamedTuple):
    """The distances within a sample of the first levels' observations."""

    noise: Noise
    distinct: bool  # many observations differ by more than noise
    recurrence: float  # how often observations of two levels are alike, relative to those of one level
    sample: np.ndarray  # indices of stored observations
    distances: np.ndarray
    metric: Metric

    @staticmethod
    def of(data: Data, metric: Metric = EUCLIDEAN) -> "Survey | None":
        """None until there are two observations."""
        level = data.labels["level"]
        index = np.flatnonzero(level <= max(np.searchsorted(np.bincount(level).cumsum(), SAMPLE), 4))
        index = index[torch.randperm(len(index), device="cpu")[: data.sample_size(SAMPLE)].numpy()]
        features = data.features(index).double()
        features = metric(features.sub_(features.mean(0)))
        width = max(int(features.any(0).sum()), 1)
        rounding = 1e-12 if features.shape[1] <= FEW_FEATURES else 2e-6
        lengths = (gram := features @ features.T).diagonal()
        floor = rounding * float(lengths.mean())
        distances = (
            (lengths[:, None] + lengths - 2 * gram).clamp_(min=0).fill_diagonal_(torch.inf).numpy(force=True)
        )
        same = level[index, None] == level[index]
        parts = np.where(same, distances, np.inf), np.where(same, np.inf, distances)
        if not (estimates := [noise for part in parts if (noise := estimate_noise(part, width, floor))]):
            return None
        noise = min(estimates)
        within, across = (
            (part <= noise.typical_pair).sum() / max(np.isfinite(part).sum(), 1) for part in parts
        )
        distinct, plain = (
            not noise.mean or bool((distances > 2 * noise.radius(tail)).mean() > 0.1)
            for tail in (MODE_WIDTH, NOVEL)
        )
        return Survey(noise, distinct, plain * across / (within + 1e-9), index, distances, metric)

    def favours_sharing(self, decoder: Decoder, data: Data) -> bool:
        """Levels that share a head need less evidence to go on sharing it."""
        if decoder.share_levels is not None:
            return decoder.share_levels
        if self.recurrence > (0.01 if decoder.shared else 0.1):
            return True
        return max(len(head.bias) for head in decoder.heads) > FEW_STATES and self._recurs_among_all(data)

    def _recurs_among_all(self, data: Data) -> bool:
        """Among very many states a small sample shows no recurrence, so this searches a large one."""
        if np.median(self.distances) < 4 * self.noise.typical_pair:
            return False  # among so many, some pair would be close by luck
        index = torch.randperm(data.labels.size, device="cpu")[: data.sample_size(32 * SAMPLE)].numpy()
        features, level = data.features(index).double(), data.labels["level"][index]
        features, few = self.metric(features - features.mean(0)), slice(SAMPLE // 4)
        close = (torch.cdist(features[few], features).square_() <= self.noise.typical_pair).numpy(force=True)
        return bool((close & (level[few, None] != level)).any(1).mean() > 0.1)

    def trusts(self, data: Data, states: np.ndarray, shared: bool, noise: Noise, bound: int | None) -> bool:
        """Whether these states of the stored observations behave as a small latent space would.

        `bound` is the user's, on the states of one level.
        """
        is_full = bound is not None and states.max() + 1 >= bound * (data.horizon if shared else 1)
        states = states if shared else states + data.labels["level"] * (states.max() + 1)
        level, own = data.labels["level"][self.sample], states[self.sample]
        together = self.distances[(own[:, None] == own) & np.isfinite(self.distances)]
        if is_full and (together > 2 * noise.radius()).sum() > 0.05 * len(together):
            return False  # there are more looks than states, so the game must choose those that matter
        close = (self.distances <= noise.typical_pair) & (shared | (level[:, None] == level))
        # States that merely tile a continuum part many close observations.
        is_sharp = (close & (own[:, None] != own)).sum() <= 0.2 * close.sum() + BENEFIT_OF_DOUBT
        return (
            bool(is_sharp) and _transitions_recur(data, states) and not (shared and _are_idle(data, states))
        )


def _transitions_recur(data: Data, states: np.ndarray) -> bool:
    """Under exogenous noise a pair seldom recurs, and when it does, it leads to a state never seen before."""
    going_on = data.rows["target"] != END
    source, target, action = (data.rows[name][going_on] for name in ("source", "target", "action"))
    states, sizes = _occurrences(states)
    pairs, visits = _occurrences(states[source] * data.num_actions + action)
    others, novel = _occurrences(pairs * len(states) + states[target])[1] - 1, sizes[target] == 1
    # Noise with few values stops being novel, but it still scatters a pair's visits over many next states.
    if ((others / np.maximum(visits - 1, 1)).sum() + BENEFIT_OF_DOUBT) * MOST_BRANCHES < (visits > 1).sum():
        return False
    # Sparse noise leaves many observations exact, but even a familiar pair keeps leading to new ones.
    if (novel & (familiar := visits >= FAMILIAR)).sum() > 0.1 * familiar.sum() + BENEFIT_OF_DOUBT:
        return False
    # One state without noise, such as a blank screen, must not vouch for others that never recur.
    if len(starts := sizes[data.labels["level"] == 0]) >= MANY_STARTS and starts.max() == 1:
        return False
    return bool((others > 0).sum() + BENEFIT_OF_DOUBT >= (novel & (visits > 1)).sum() + 0.02 * novel.sum())


def _are_idle(data: Data, states: np.ndarray) -> bool:
    """Whether these states are well tried, and yet no action moves them and no reward depends on them."""
    source, action, reward, target = (
        data.rows[name][-POOLED_ROWS:] for name in ("source", "action", "reward", "target")
    )
    before, episode = row_ids(states[source]), data.labels["episode"][source]
    if not 1 < before.max(initial=0) + 1 <= len(before) / (2 * data.num_actions):
        return False
    moves = Predictor(before, np.where(target == END, 0, states[target] + 1), episode).gain(action)
    return max(moves, Predictor(row_ids(action), reward_bins(reward), episode).gain(before)) <= 0


def _occurrences(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The keys renumbered from 0, and how often each one occurs."""
    _, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return inverse, counts[inverse]


def levels_look_alike(decoder: Decoder, data: Data) -> bool:
    """By their dynamics, unless the user has chosen."""
    return gap_across_levels(data) > SHARING_NATS if decoder.share_levels is None else decoder.share_levels


def gap_across_levels(data: Data) -> float:
    """How well the effect of actions, learned on two thirds of the levels, holds on the other third."""
    rows = np.flatnonzero(data.rows["uniform"] & (data.rows["target"] != END))
    cell = data.rows["level"][rows] * data.num_actions + data.rows["action"][rows]
    # With equally many rows of each action at a level, an observation's level says nothing of its action.
    fewest = np.bincount(cell, minlength=data.horizon * data.num_actions).reshape(data.horizon, -1).min(1)
    room = np.minimum(fewest, data.sample_size(POOLED_ROWS) // (data.horizon * data.num_actions) + 1)
    rows, cell = rows[order := cell.argsort(kind="stable")], cell[order]
    rows = rows[np.arange(len(rows)) - np.searchsorted(cell, cell) < room[cell // data.num_actions]]
    if len(rows) < 10 * data.num_actions:
        return 0.0
    features, level = data.features(data.rows["target"][rows]), data.rows["level"][rows]
    folds = np.searchsorted(np.quantile(level, np.arange(1, FOLDS) / FOLDS), level, "right")
    table = OutcomeTable.of(len(rows), np.arange(len(rows)), 0 * level, data.rows["action"][rows])
    regression, device = Regression.on(features[None], row_mask([rows], features.device))[0], features.device
    return float(
        find_splits(regression, Outcomes.of([table], device), torch.as_tensor(folds[None], device=device))[0]
    )
