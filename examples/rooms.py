"""Four rooms whose observation mixes the agent's cell with bits that no action affects.

python -m briee.train +env=gym env.id=examples.rooms:Rooms-v0 env.horizon=30 stop.target_return=0.9
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

MOVES = (0, 1), (1, 0), (0, -1), (-1, 0)


class Rooms(gymnasium.Env):
    """The far corner pays 1. The bits are drawn at each reset, and then flip with `flip_probability` a step.

    A random rotation spreads the one-hot cell and the bits over all features, so that none can be ignored.
    """

    def __init__(
        self, side: int = 7, bits: int = 8, flip_probability: float = 0.0, noise: float = 0.05, task: int = 0
    ) -> None:
        self.side, self.width, self.flip_probability, self.noise = side, bits, flip_probability, noise
        features = side**2 + bits
        self.rotation = np.linalg.qr(np.random.default_rng(task).normal(size=(features, features))).Q
        self.action_space = spaces.Discrete(len(MOVES))
        self.observation_space = spaces.Box(-np.inf, np.inf, (features,), np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.cell, self.bits = (0, 0), self.np_random.random(self.width) < 0.5
        return self._observe(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        if self._is_free(*(cell := (self.cell[0] + MOVES[action][0], self.cell[1] + MOVES[action][1]))):
            self.cell = cell
        self.bits ^= self.np_random.random(self.width) < self.flip_probability
        arrived = self.cell == (self.side - 1, self.side - 1)
        return self._observe(), float(arrived), arrived, False, {}

    def _is_free(self, row: int, column: int) -> bool:
        """The middle row and column are walls, with a door next to each end."""
        is_wall = self.side // 2 in (row, column) and not {row, column} & {1, self.side - 2}
        return 0 <= row < self.side and 0 <= column < self.side and not is_wall

    def _observe(self) -> np.ndarray:
        place = np.arange(self.side**2) == self.cell[0] * self.side + self.cell[1]
        return self.np_random.normal(np.append(place, self.bits) @ self.rotation, self.noise).astype(
            np.float32
        )


gymnasium.register("Rooms-v0", Rooms)
