"""Step 4 for a sharp decoder. Σ is diagonal, so LSVI's regression is an average over the transitions seen."""

import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from pydantic import ConfigDict, NonNegativeFloat
from pydantic.dataclasses import dataclass
from torch import Tensor

from briee.collect.data import Data
from briee.networks.decoders import Decoder, FrozenDecoder
from briee.networks.saving import Rebuildable
from briee.planning.explorer import Optimism
from briee.planning.latent_model import LatentModel

# The share of its value that a reward loses over a whole episode, so that ties go to the earliest.
IMPATIENCE = 0.002
TIE_BREAK = 1e-5  # the weight of the second likeliest state


def value_iteration(
    model: LatentModel, levels: range, bonus: Callable[[int], np.ndarray] | None = None
) -> dict[int, np.ndarray]:
    """Q_h = r̂ + b_h + P̂·max Q_{h+1}, as (states, actions) for each of `levels`.

    Under a shared head, an untried pair earns its bonus at every step that is left. Otherwise it earns it H
    times at any level, or a rare early state would outweigh certain work at a late one. With no bonus, it
    earns the worst reward.
    """
    q, discount = {}, 1 - IMPATIENCE / model.horizon
    values = np.zeros(model.decoder.states(min(levels.stop, model.horizon - 1)) + 1)
    for h in reversed(levels):
        kernel, left = model.kernel(h), levels.stop - h
        q[h] = table = kernel.expect(discount * values) + kernel.reward
        if bonus is None:
            table[kernel.untried] = left * model.reward_range[0] - 1e-6 * model.reward_scale
        else:
            table += bonus(h) * np.where(kernel.untried, left if model.decoder.shared else model.horizon, 1)
        values = np.zeros(len(table) + 1)
        table.T.copy().max(0, out=values[:-1])  # NumPy reduces a short last axis ten times more slowly
    return q


class TabularPlan(NamedTuple):
    decoder: Decoder
    tables: dict[int, np.ndarray]

    def module(self) -> "TabularValues":
        tables = [self.tables[h] for h in range(self.decoder.horizon)]
        values = TabularValues(FrozenDecoder.of(self.decoder), len(tables))
        values.q = torch.as_tensor(np.concatenate(tables, dtype=np.float32), device=self.decoder.device)
        return values


@dataclass(frozen=True, config=ConfigDict(extra="forbid", allow_inf_nan=False))
class SparseLsvi:
    """`bonus` is c, in units of H times the largest reward seen, which bounds every value."""

    bonus: NonNegativeFloat = 1.0

    def plan(self, decoder: Decoder, data: Data, optimism: Optimism | None, levels: range) -> TabularPlan:
        scale = self.bonus * data.horizon * data.model.reward_scale
        bonus = None if optimism is None else lambda h: scale * optimism.at(h)
        return TabularPlan(decoder, value_iteration(data.model, levels, bonus))


class TabularValues(Rebuildable):
    """The policy module: each level's table of action values, averaged over the decoder's belief.

    Where the likeliest state's actions tie, the next likeliest decides, since it may be the true one.
    """

    q: Tensor  # (the states of all levels, actions)

    def __init__(self, decoder: FrozenDecoder, horizon: int) -> None:
        super().__init__()
        self.decoder, self.horizon = decoder, horizon
        sizes = decoder.sizes * (horizon // len(decoder.sizes))
        self._starts = [0, *itertools.accumulate(sizes)]
        self.register_buffer("q", torch.empty(0))

    def forward(self, observations: Tensor, h: int) -> Tensor:
        logits = self.decoder(observations, h)
        belief = logits.softmax(0)
        if len(logits) > 1:
            others = logits.scatter(0, logits.max(0, keepdim=True).indices, -math.inf)
            belief = belief.scatter(0, others.max(0, keepdim=True).indices, TIE_BREAK, reduce="add")
        return belief.T.float() @ self.q[self._starts[h] : self._starts[h + 1]]

    def decode(self, observations: Tensor, h: int) -> Tensor:
        return self.decoder.decode(observations, h)

    def arguments(self) -> dict[str, Any]:
        return {"decoder": self.decoder, "horizon": self.horizon}
