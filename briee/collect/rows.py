"""A batch of one level's transitions."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from briee.experiment.errors import InputError


class Rows(NamedTuple):
    """Transitions (s, a, r, s') of one level. States are observations, or features of them."""

    states: Tensor  # (rows, ...)
    actions: Tensor  # (rows,)
    rewards: Tensor  # (rows,)
    next_states: Tensor  # (rows, ...)
    terminated: Tensor  # (rows,), bool
    second: Tensor  # (rows,), bool: in D'_h rather than in D_h

    @property
    def size(self) -> int:
        return len(self.actions)

    def take(self, index: Tensor | slice) -> "Rows":
        if isinstance(index, Tensor) and index.dtype == torch.bool:
            index = index.nonzero()[:, 0]
        return Rows(*(column[index] for column in self))


def concatenate(parts: Sequence[Rows]) -> Rows:
    return Rows(*(torch.cat(columns) for columns in zip(*parts, strict=True)))


def by_level(parts: Iterable[tuple[int, Rows]]) -> dict[int, Rows]:
    """Join the parts of each level, leaving out levels without rows."""
    levels = defaultdict(list)
    for h, rows in parts:
        if rows.size:
            levels[h].append(rows)
    return {h: concatenate(levels[h]) for h in sorted(levels)}


def is_finite(values: Tensor) -> bool:
    """A NaN or an infinity anywhere reaches the sum. Only where that overflows is a closer look needed."""
    return math.isfinite(values.sum()) or bool(values.isfinite().all())


def require_finite(rows: Rows, h: int) -> None:
    for what, columns in (("an observation", (rows.states, rows.next_states)), ("a reward", (rows.rewards,))):
        if not all(map(is_finite, columns)):
            raise InputError(f"{what} at level {h} is NaN or infinite")
