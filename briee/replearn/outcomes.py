"""What the dynamics say about stored observations: what followed each, and what led to it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from briee.collect.columns import positions
from briee.collect.data import Data
from briee.planning.edges import END
from briee.replearn.batching import padded
from briee.replearn.origins import UNSURE, origins

REWARD_BINS = 6


class OutcomeTable(NamedTuple):
    """Categorical outcomes in groups, on the host. The observations of one state share each group's law."""

    seen: np.ndarray  # (observations, M), 0 or 1
    groups: np.ndarray  # (M, G), one-hot
    # A law·blind + blind_offset is each next state's probability under a uniform action, and 1 elsewhere.
    blind: np.ndarray  # (M, M)
    blind_offset: np.ndarray  # (1, M)

    @staticmethod
    def of(
        observations: int, row: np.ndarray, group: np.ndarray, outcome: np.ndarray, actions: int = 0
    ) -> "OutcomeTable":
        """From a list of what each row saw in which group. A group with a single outcome is left out.

        The groups from 0 to `actions` − 1 hold the next state after each action.
        """
        span = outcome.max(initial=0) + 1
        keys, column = np.unique(group * span + outcome, return_inverse=True)
        names, key_group, sizes = np.unique(keys // span, return_inverse=True, return_counts=True)
        seen = np.zeros((observations, len(keys)), np.float32)
        seen[row, column] = 1
        telling, is_next = sizes[key_group] > 1, (keys >= 0) & (keys < actions * span)
        groups = key_group[telling, None] == np.flatnonzero(sizes > 1)
        same_state = (keys[:, None] % span == keys % span) & is_next[:, None] & is_next
        blind = same_state[:, telling] / max(np.count_nonzero((names >= 0) & (names < actions)), 1)
        tables = seen[:, telling], groups, blind[telling], (blind[~telling].sum(0) + ~is_next[telling])[None]
        return OutcomeTable(*(table.astype(np.float32, copy=False) for table in tables))


class Outcomes(NamedTuple):
    """A padded batch of B such tables, on the device. Counts of outcomes are (..., B, T, M)."""

    seen: Tensor
    groups: Tensor
    blind: Tensor
    blind_offset: Tensor
    padding: Tensor  # (B, 1, M), 1 at the outcomes that a table lacks. Each has probability 1
    group_sizes: Tensor  # (B, 1, M)
    prior_odds: Tensor  # (B, 1, 1), the log odds that a group's law differs between two states

    @staticmethod
    def of(tables: Sequence[OutcomeTable], device: torch.device) -> "Outcomes":
        seen, groups, blind, offset = map(padded, zip(*tables, strict=True))
        sizes = groups.sum(1, keepdims=True) @ groups.transpose(0, 2, 1)
        # Two states may differ in just one action's outcome.
        share = np.array([[[2 / max(table.groups.shape[1], 4)]] for table in tables])
        parts = (
            seen,
            groups,
            blind,
            offset + (sizes == 0),
            sizes == 0,
            sizes.clip(1),
            np.log(share / (1 - share)),
        )
        return Outcomes(
            *(torch.as_tensor(part.astype(np.float32, copy=False), device=device) for part in parts)
        )

    def law(self, counts: Tensor, prior: Tensor | float = 0.5) -> Tensor:
        """Each outcome's probability within its group, under a Dirichlet prior."""
        counts = counts + prior
        return counts / (counts @ self.groups @ self.groups.mT).addcmul_(counts, self.padding)

    def prior(self, pooled: Tensor) -> Tensor:
        """Half a count an outcome, shared out as the law `pooled` has it."""
        return 0.5 * pooled * self.group_sizes

    def differences(self, one: Tensor, other: Tensor, prior: Tensor) -> Tensor:
        """For each group, the log odds that two states' counts come from two laws: (..., B, T, G)."""
        counts = torch.stack(torch.broadcast_tensors(one + prior, other + prior, one + other + prior, prior))
        totals = (counts @ self.groups).clamp_(min=1e-9)  # a group of the padding is empty
        one, other, both, neither = counts.lgamma() @ self.groups - totals.lgamma()
        return one + other - both - neither + self.prior_odds

    def split_laws(self, counts: Tensor, totals: Tensor, pooled: Tensor, prior: Tensor) -> Tensor:
        """The laws of a part of a state and of the rest, stacked. A group leaves `pooled` as it differs."""
        rest = (totals - counts).clamp_(min=0)
        differs = self.differences(counts, rest, prior).sigmoid_() @ self.groups.mT
        return pooled.lerp(self.law(torch.stack([counts, rest]), prior), differs)

    def residuals(self) -> Tensor:
        """The outcomes less what their groups lead one to expect, scaled as the terms of a χ² test."""
        totals = self.seen.sum(1, keepdim=True)
        expected = self.seen @ self.groups @ self.groups.mT * self.law(totals)
        return (self.seen - expected) / (totals + 1).sqrt()


def gather_outcomes(data: Data, sets: Sequence[np.ndarray]) -> list[OutcomeTable]:
    """The outcomes of each of these disjoint sets of stored observations, each of which has one head.

    The groups are the next state after each action, the reward after each action, the action that led here
    from each previous state, and that state's origin. Under a shared head, each state is its own origin.
    """
    owner, place = np.full((2, data.labels.size + 1), -1)  # the spare entry is the end of an episode
    for number, index in enumerate(sets):
        owner[index], place[index] = number, np.arange(len(index))
    states, actions = data.labels["state"], data.num_actions
    source, action, reward, target = (data.rows[name] for name in ("source", "action", "reward", "target"))
    before = [] if data.model.decoder.shared else [data.labels["level"][index[0]] - 1 for index in sets]
    origin, tables = origins(data.model, before), []
    left, reached = (positions(owner[end], range(len(sets))) for end in (source, target))
    for number, (index, leaving, arriving) in enumerate(zip(sets, left, reached, strict=True)):
        following = np.where(target[leaving] == END, 0, states[target[leaving]] + 1)
        previous = states[source[arriving]]
        past = origin[before[number]][previous] if before and len(arriving) else previous
        sure = past != UNSURE
        kinds = [
            (place[source[leaving]], action[leaving], following),
            (place[source[leaving]], actions + action[leaving], reward_bins(reward[leaving])),
            (place[target[arriving]], 2 * actions + previous, action[arriving]),
            (place[target[arriving[sure]]], np.full(sure.sum(), -1), past[sure]),
        ]
        row, group, outcome = map(np.concatenate, zip(*kinds, strict=True))
        tables.append(OutcomeTable.of(len(index), row, group, outcome, actions))
    return tables


def reward_bins(rewards: np.ndarray) -> np.ndarray:
    """Bins that part common values by their quantiles, and rare ones by the range."""
    if not len(rewards):
        return np.zeros(0, np.int64)
    ordered = np.sort(rewards)
    quartiles = ordered[[len(rewards) * quarter // 4 for quarter in (1, 2, 3)]]
    return np.searchsorted(np.unique([*quartiles, ordered.mean(), (ordered[0] + ordered[-1]) / 2]), rewards)
