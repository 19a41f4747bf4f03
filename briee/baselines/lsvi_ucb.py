"""LSVI-UCB on fixed features: act greedily on an optimistic Q, and keep every step.

Jin et al. (2020), https://arxiv.org/abs/1907.05388.
"""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from briee.baselines.buffer import Buffer
from briee.collect.rows import Rows
from briee.collect.sampler import Sampler
from briee.experiment.limits import require_memory
from briee.interfaces import Problem
from briee.planning.bonus import Ellipsoid
from briee.planning.lsvi import LinearQ, backward_pass
from briee.planning.ridge import block_gram, invert

TIE = 1e-4  # actions within this share of the bonus of the best are tied


def round_size(sampler: Sampler, least: int, growth: float) -> int:
    """A round's episodes. They grow with the data, since every round plans on all of it."""
    return int(min(max(least, growth * sampler.episodes), sampler.remaining))


def best_actions(values: Tensor, bonus: float) -> Tensor:
    """Ties are drawn, so that a batch tries several actions."""
    tied = values >= values.amax(1, keepdim=True) - TIE * bonus
    return (tied + torch.rand_like(values)).argmax(1)


class LsviUcb:
    """`bonus` is c in units of the largest reward seen, and φ(s,a) = onehot(a) ⊗ `width` features."""

    def __init__(self, problem: Problem, width: int, bonus: float, ridge: float) -> None:
        horizon, actions = problem.horizon, problem.num_actions
        require_memory(48 * horizon * actions * width**2, f"{horizon} levels of {width} features")
        self.bonus, self.ridge = bonus, ridge
        self.gram = torch.zeros(horizon, actions, width, width, dtype=torch.float64, device=problem.device)
        self.inverse = invert(self.gram, ridge)  # serves both the regression and the bonus
        self.buffer = Buffer()

    def require_room(self, episodes: int) -> None:
        horizon, actions, width, _ = self.gram.shape
        require_memory(
            episodes * width * (16 * horizon + 4 * actions), f"the features of {episodes:,} episodes"
        )

    def explorer(self, sampler: Sampler) -> Callable[[Tensor, int], Tensor]:
        """From features and a level to optimistic actions."""
        bonus = Ellipsoid(self.inverse.float().contiguous(), self.bonus * (sampler.largest_reward or 1.0))
        q = backward_pass(self.buffer.levels, self.inverse, bonus)
        return lambda features, h: best_actions(q(features, h), bonus.scale)

    def add(self, new: Mapping[int, Rows]) -> None:
        """Rows whose states are features."""
        self.buffer.add(new)
        for h, rows in new.items():
            self.gram[h] += block_gram(rows.states, rows.actions, self.gram.shape[1])
        self.inverse = invert(self.gram, self.ridge)

    def greedy(self) -> LinearQ:
        return backward_pass(self.buffer.levels, self.inverse)

    def state_dict(self) -> dict[str, Any]:
        return {"buffer": self.buffer.state_dict(), "gram": self.gram}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.buffer.load_state_dict(state["buffer"])
        self.gram, self.inverse = state["gram"], invert(state["gram"], self.ridge)
