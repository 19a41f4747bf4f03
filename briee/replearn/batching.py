"""Sets of rows as one padded batch, so that the game plays many levels and states at once."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

PADDING, FREE_ROWS = 0.5, 1024  # a batch may add this share of its rows as padding, and so many more


def similar_sizes(sizes: Sequence[int], most_rows: int) -> Iterator[list[int]]:
    """Batches of positions in `sizes`, the smallest sets first. Only a lone set may pass `most_rows`."""
    batch: list[int] = []
    rows = 0
    for position in np.argsort(sizes, kind="stable").tolist():
        size = sizes[position]
        if batch and (len(batch) + 1) * size > min((1 + PADDING) * (rows + size) + FREE_ROWS, most_rows):
            yield batch
            batch, rows = [], 0
        batch.append(position)
        rows += size
    if batch:
        yield batch


def padded(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """These arrays stacked, with zeros after the end of each axis."""
    stacked = np.zeros((len(arrays), *np.max([array.shape for array in arrays], 0)), arrays[0].dtype)
    for slot, array in zip(stacked, arrays, strict=True):
        slot[tuple(map(slice, array.shape))] = array
    return stacked


def row_mask(sets: Sequence[np.ndarray], device: torch.device) -> Tensor:
    """(sets, 1, rows): 1 at a set's own rows, and 0 at its padding."""
    return torch.as_tensor(padded([np.ones((1, len(rows)), np.float32) for rows in sets]), device=device)
