"""All the transitions collected so far, level by level."""

from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor

from briee.collect.rows import Rows, concatenate, require_finite


class Buffer:
    """D_h ∪ D'_h for each level h that has data."""

    def __init__(self) -> None:
        self.levels: dict[int, Rows] = {}

    def add(self, new: Mapping[int, Rows]) -> None:
        for h, rows in new.items():
            require_finite(rows, h)
            self.levels[h] = concatenate([self.levels[h], rows]) if h in self.levels else rows

    def state_dict(self) -> dict[str, Any]:
        return {str(h): rows._asdict() for h, rows in self.levels.items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.levels = {h: Rows(**state[str(h)]) for h in sorted(map(int, state))}


def mapped(levels: Mapping[int, Rows], features: Callable[[Tensor, int], Tensor]) -> dict[int, Rows]:
    """Each level's rows with `features(states, h)` in place of both their states."""
    return {
        h: rows._replace(states=features(rows.states, h), next_states=features(rows.next_states, h))
        for h, rows in levels.items()
    }
