"""All that a learner may know: the episodes so far, their counts and the model estimated from them."""

import numpy as np

from briee.experiment.limits import require_memory
from covgame.compiling import compiled
from covgame.dataset import Dataset, blank_dataset, dataset_bytes, ends
from covgame.table import Table, make_table, row_of

_CHUNK = 2**20  # steps tallied at a time, which bounds the list of new edges


class Experience:
    """`counts` is n_h(s, a). `model` holds the transitions seen, pooled over levels if `stationary`.

    Both depend on the episodes alone and not on how they were batched, so a checkpoint need not hold them.

    A last step whose ending is unknown never enters a pooled model. In a model by level, where it leads
    does not matter: all last steps then count as endings, and differ only in their rewards.
    """

    def __init__(self, shape: tuple[int, int, int], *, stationary: bool, noisy_rewards: bool) -> None:
        self.episodes = 0
        self.counts = np.zeros(shape)
        self.model = make_table(shape, 1 if stationary else shape[0], [], [], [], [])
        self.reward_scatter = np.zeros(0)  # for each edge, the sum of squares around its mean reward
        self.noisy_rewards = noisy_rewards
        self._last_steps_end = False
        self._store = blank_dataset(0, shape[0])

    @property
    def dataset(self) -> Dataset:
        return self._store.between(0, self.episodes)

    @property
    def visits(self) -> np.ndarray:
        """(levels, S, A): the samples behind each row of the model."""
        return self.model.by_triplet(self.model.total)

    def counts_for(self, target: np.ndarray) -> np.ndarray:
        """The counts that `target` speaks of. A target with a single level asks for visits at any level."""
        return self.counts if len(target) == self.model.horizon else self.visits

    def add(self, batch: Dataset) -> None:
        start, stop = self.episodes, self.episodes + len(batch.states)
        if not start and self.model.levels == self.model.horizon and batch.ending_unknown.any():
            self._last_steps_end = self.noisy_rewards = True
        counted = batch
        if self._last_steps_end:
            ended = np.ones(stop - start, bool)
            counted = batch._replace(terminated=ended, ending_unknown=~ended)
        if stop > len(self._store.states):
            self._grow(2 * stop)
        for stored, new in zip(self._store, batch, strict=True):
            stored[start:stop] = new
        self.episodes = stop
        size = max(_CHUNK // self.model.horizon, 1)
        for first in range(0, stop - start, size):
            chunk = counted if stop - start <= size else counted.between(first, first + size)
            while len(unseen := _tally(self.model, self.reward_scatter, self.counts, chunk)):
                self._insert(np.unique(unseen))

    def _grow(self, episodes: int) -> None:
        require_memory(dataset_bytes(episodes, self.model.horizon), f"room for {episodes:,} episodes")
        # One array at a time, so that each old one is freed before the next is copied.
        for name, new in blank_dataset(episodes, self.model.horizon)._asdict().items():
            new[: self.episodes] = self._store._asdict()[name][: self.episodes]
            self._store = self._store._replace(**{name: new})

    def _insert(self, keys: np.ndarray) -> None:
        """Make room for new edges, keeping each row's successors sorted."""
        model = self.model
        rows, successors = np.divmod(keys, model.states + 1)
        places = [
            model.offsets[row]
            + np.searchsorted(model.successor[model.offsets[row] : model.offsets[row + 1]], new)
            for row, new in zip(rows, successors, strict=True)
        ]
        self.reward_scatter = np.insert(self.reward_scatter, places, 0)
        self.model = model._replace(
            offsets=model.offsets + np.bincount(rows + 1, minlength=len(model.offsets)).cumsum(),
            successor=np.insert(model.successor, places, successors),
            weight=np.insert(model.weight, places, 0),
            reward=np.insert(model.reward, places, 0),
        )


@compiled()
def _tally(model: Table, scatter: np.ndarray, counts: np.ndarray, batch: Dataset) -> np.ndarray:
    """Count the batch. If it takes edges that the model lacks, count nothing and return their keys."""
    edges = np.full(batch.states.shape, -1)
    unseen, found = np.empty(edges.size, np.int64), 0
    for episode in range(len(edges)):
        row, after = len(model.total) - 1, int(batch.states[episode, 0])
        for h in range(-1, model.horizon - batch.ending_unknown[episode]):
            if h >= 0:
                row = row_of(model, h, after, batch.actions[episode, h])
                after = model.states if ends(batch, episode, h) else batch.states[episode, h + 1]
            edge, stop = model.offsets[row], model.offsets[row + 1]
            while edge < stop and model.successor[edge] != after:
                edge += 1
            edges[episode, h + 1] = edge
            if edge == stop:
                unseen[found] = row * (model.states + 1) + after
                found += 1
            if after == model.states:
                break
    for episode in range(0 if found else len(edges)):
        model.total[-1] += 1
        model.weight[edges[episode, 0]] += 1
        for h in range(model.horizon):
            edge, s, a = edges[episode, h + 1], batch.states[episode, h], batch.actions[episode, h]
            if a >= 0:
                counts[h, s, a] += 1
            if edge < 0:
                break
            model.total[row_of(model, h, s, a)] += 1
            model.weight[edge] += 1
            deviation = batch.rewards[episode, h] - model.reward[edge]  # Welford's update
            if deviation:
                model.reward[edge] += deviation / model.weight[edge]
                scatter[edge] += deviation * (batch.rewards[episode, h] - model.reward[edge])
    return unseen[:found]
