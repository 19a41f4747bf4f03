"""The latent model: what each action has done in each decoded state, at each level."""

from typing import Any

import numpy as np

from briee.experiment.errors import InputError
from briee.networks.decoders import Decoder
from briee.planning.edges import END, Edges, Kernel
from briee.planning.level_test import NO_EFFECTS, LevelEffects, level_effects

SUMS = ("pair", "next", "count", "reward", "square")
POOLED = -1  # the key of the kernel that levels share
TEST_GROWTH = 1.2  # of the steps, between two tests of which pairs depend on the level


class LatentModel:
    """Counts of every step taken. Levels that share a head pool their counts, pair by pair.

    The last level adds nothing to the pool, since many tasks end or pay there.
    """

    def __init__(self, decoder: Decoder, num_actions: int) -> None:
        self.decoder, self.num_actions, self.horizon = decoder, num_actions, decoder.horizon
        self.levels = [Edges() for _ in range(self.horizon)]
        self.pooled = Edges()
        self.effects = NO_EFFECTS
        self.reward_range = [0.0, 0.0]
        self.steps, self._tested_at = 0, 0
        self._kernels: dict[int, Kernel] = {}

    @property
    def reward_scale(self) -> float:
        """The largest reward seen: bonuses in this unit suit rewards of any scale."""
        return max(-self.reward_range[0], self.reward_range[1]) or 1.0

    def visits(self, h: int) -> np.ndarray:
        """The steps taken at level h itself: (states, actions)."""
        return self.levels[h].visits(self._shape(h))

    def counts(self, h: int) -> np.ndarray:
        """The visits that each pair's estimate at level h rests on: (states, actions).

        Where a pair is untried at this level, the other levels vouch for at most H/2 visits. Exploration
        therefore tries every level in the end, at a cost of the order of what it has spent by then.
        """
        if not self.decoder.shared:
            return self.visits(h)
        pooled, own = self.pooled.visits(self._shape(h)), self.levels[h]
        counts, tried = np.minimum(pooled, self.horizon / 2), own["pair"]
        counts.ravel()[tried] = pooled.take(tried)
        return np.maximum(counts, self.visits(h)) if h + 1 == self.horizon else counts

    def starts(self) -> np.ndarray:
        """The share of episodes that began in each state."""
        visits = self.visits(0).sum(1)
        return visits / visits.sum() if visits.any() else np.full_like(visits, 1 / len(visits))

    def kernel(self, h: int) -> Kernel:
        """Level h's estimated transitions and rewards."""
        shared, last = self.decoder.shared, h + 1 == self.horizon
        varying, trending, intercept, slope = self.effects
        kernel = self._kernel(POOLED if shared and not last and not len(varying) else h)
        if len(trending):
            reward = kernel.reward.copy()
            reward.flat[trending] = intercept + slope * h
            reward = np.where(self.visits(h), kernel.reward, reward) if last else reward
            kernel = kernel._replace(reward=reward)
        return kernel

    def _kernel(self, key: int) -> Kernel:
        shape, last = self._shape(key), key + 1 == self.horizon
        if (kernel := self._kernels.get(key)) is None or kernel.reward.shape != shape:
            columns = [(self.pooled if key == POOLED else self.levels[key])[name] for name in SUMS[:4]]
            if self.decoder.shared and key != POOLED:
                is_own = np.full(shape[0] * shape[1], last)
                is_own[self.effects.varying] = True
                is_own &= self.visits(key).ravel() > 0
                own, rest = is_own[columns[0]], ~is_own[self.pooled["pair"]]
                pooled = (self.pooled[name][rest] for name in SUMS)
                columns = [np.concatenate([column[own], next(pooled)]) for column in columns]
                if last:
                    columns[1][:] = END
            self._kernels[key] = kernel = Kernel.of(*columns, shape=shape)
        return kernel

    def add(self, h: int, pairs: np.ndarray, following: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        """Count steps of level h, and return their rows in `levels[h]`."""
        if rewards.any():
            if not np.isfinite(rewards).all():
                raise InputError(f"a reward at level {h} is NaN or infinite")
            low, high = self.reward_range
            self.reward_range = [min(low, float(rewards.min())), max(high, float(rewards.max()))]
        sums = pairs, following, 1.0, rewards, rewards * rewards
        rows, self.steps = self.levels[h].add(*sums), self.steps + len(pairs)
        self._kernels.pop(h, None)
        if self.decoder.shared:
            self._kernels.clear()
            if h + 1 < self.horizon:
                self.pooled.add(*sums)
            if self.steps > TEST_GROWTH * self._tested_at:
                self._test_levels()
        return rows

    def replace(self, levels: dict[int, Edges]) -> None:
        """Take these counts in place of the old ones, after the decoder has changed."""
        for h, edges in levels.items():
            self.levels[h] = edges
            self._kernels.pop(h, None)
        self._kernels.pop(POOLED, None)
        self.pooled, self.effects = Edges(), NO_EFFECTS
        if self.decoder.shared and self.horizon > 1:
            self.pooled.add(*self._all_levels())
            self._test_levels()

    def _test_levels(self) -> None:
        self._tested_at = self.steps
        if self.pooled.size:
            level = np.repeat(np.arange(self.horizon - 1), [edges.size for edges in self.levels[:-1]])
            self.effects = level_effects(self.reward_scale, level, *self._all_levels())

    def _all_levels(self) -> list[np.ndarray]:
        return [np.concatenate([edges[name] for edges in self.levels[:-1]]) for name in SUMS]

    def _shape(self, h: int) -> tuple[int, int]:
        return self.decoder.states(h), self.num_actions

    def state_dict(self) -> dict[str, Any]:
        """All levels' edges are stored as one table, since a checkpoint pays for each array."""
        tables = [edges.state_dict() for edges in (self.pooled, *self.levels)]
        edges = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
        sizes = [len(table["pair"]) for table in tables]
        return {
            "edges": edges,
            "sizes": sizes,
            "rest": [self.effects, self.reward_range, self.steps, self._tested_at],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for edges, size, end in zip(
            (self.pooled, *self.levels), state["sizes"], np.cumsum(state["sizes"]), strict=True
        ):
            edges.load_state_dict({name: column[end - size : end] for name, column in state["edges"].items()})
        effects, self.reward_range, self.steps, self._tested_at = state["rest"]
        self.effects = LevelEffects(*effects)
        self._kernels.clear()
