"""Tests about the whole task: how noisy its observations are, and whether its levels behave alike."""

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
from briee.replearn.outcomes import Outcomes, OutcomeTable
from briee.replearn.regression import Regression

SAMPLE = 512  # observations whose distances are measured
POOLED_ROWS = 4096  # on which levels are compared
SHARING_NATS = 24.0  # far more than a split needs, since sharing is not undone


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
