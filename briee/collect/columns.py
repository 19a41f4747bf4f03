"""Arrays that grow a few rows at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

GROWTH = 1.5


def positions(column: np.ndarray, values: Sequence[int]) -> list[np.ndarray]:
    """Where `column` holds each of these ascending `values`."""
    if not values:
        return []
    rows = np.flatnonzero((column >= values[0]) & (column <= values[-1]))
    rows = rows[column[rows].argsort(kind="stable")]
    starts, ends = (np.searchsorted(column[rows], values, side) for side in ("left", "right"))
    return [rows[start:end] for start, end in zip(starts, ends, strict=True)]


class Columns:
    """Named NumPy columns of one length."""

    def __init__(self, **dtypes: type) -> None:
        self._arrays: dict[str, np.ndarray] = {name: np.zeros(16, dtype) for name, dtype in dtypes.items()}
        self._capacity, self.size = 16, 0

    def __getitem__(self, name: str) -> np.ndarray:
        return self._arrays[name][: self.size]

    def append(self, rows: int, **values: Any) -> np.ndarray:
        """Add rows, with 0 in the columns that are not named. Returns their indices."""
        start, self.size = self.size, self.size + rows
        if self.size > self._capacity:
            self._capacity = int(GROWTH * self.size)
            for name, old in self._arrays.items():
                self._arrays[name] = np.zeros(self._capacity, old.dtype)
                self._arrays[name][:start] = old[:start]
        for name, value in values.items():
            self._arrays[name][start : self.size] = value
        return np.arange(start, self.size)

    def keep(self, index: np.ndarray) -> None:
        self.load_state_dict({name: self[name][index] for name in self._arrays})

    def state_dict(self) -> dict[str, np.ndarray]:
        return {name: self[name] for name in self._arrays}

    def load_state_dict(self, state: dict[str, np.ndarray]) -> None:
        self._arrays = dict(state)
        self._capacity = self.size = len(next(iter(state.values())))


class Stack:
    """Float32 rows on a device. They are held as bytes for as long as that loses nothing, as for images."""

    def __init__(self, shape: tuple[int, ...], device: torch.device) -> None:
        self._rows = torch.empty(0, *shape, dtype=torch.uint8, device=device)
        self.size = 0

    def __getitem__(self, index: np.ndarray | Tensor) -> Tensor:
        return self._rows.index_select(0, torch.as_tensor(index, device=self._rows.device)).float()

    @property
    def bytes(self) -> int:
        return self.size * self._rows.stride(0) * self._rows.itemsize

    def append(self, rows: Tensor) -> None:
        start, self.size = self.size, self.size + len(rows)
        dtype = self._rows.dtype
        if dtype == torch.uint8 and not rows.to(dtype).eq(rows).all():
            dtype = torch.float32
        if self.size > len(self._rows) or dtype != self._rows.dtype:
            old, self._rows = (
                self._rows,
                rows.new_empty(int(GROWTH * self.size), *rows.shape[1:], dtype=dtype),
            )
            self._rows[:start] = old[:start]
        self._rows[start : self.size] = rows

    def keep(self, index: np.ndarray) -> None:
        self.load_state_dict({"rows": self._rows[torch.as_tensor(index, device=self._rows.device)]})

    def state_dict(self) -> dict[str, Tensor]:
        return {"rows": self._rows[: self.size]}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self._rows, self.size = state["rows"], len(state["rows"])
