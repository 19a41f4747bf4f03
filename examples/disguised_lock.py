"""A small combination lock in Gymnasium, under many kinds of observation.

python -m briee.train +env=gym env.id=examples.disguised_lock:DisguisedLock-v0 env.horizon=7 \
    env.kwargs.look=salt_and_pepper stop.target_return=0.95
"""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

DEAD, CODE = 2, 16


def salt_and_pepper(code: np.ndarray, h: int, state: int, rng: np.random.Generator) -> np.ndarray:
    return np.where(rng.random(4 * CODE) < 0.02, rng.integers(2, size=4 * CODE), np.tile(code > 0, 4))


LOOKS: dict[str, Callable[[np.ndarray, int, int, np.random.Generator], Any]] = {
    "gaussian": lambda code, h, state, rng: rng.normal(code, 0.1),
    "one_integer": lambda code, h, state, rng: [3 * h + state],
    "uneven_scales": lambda code, h, state, rng: rng.normal(code, 0.1) * np.logspace(-4, 4, CODE),
    "growing_noise": lambda code, h, state, rng: rng.normal(code, 0.06 * h),
    "blank_when_dead": lambda code, h, state, rng: rng.normal(code, 0.1) * (state != DEAD),
    "salt_and_pepper": salt_and_pepper,
}


class DisguisedLock(gymnasium.Env):
    """Each state of each level has a random code. Every reward is `scale` · (success + `shift`)."""

    def __init__(
        self, levels: int = 7, actions: int = 4, look: str = "gaussian", scale: float = 1.0,
        shift: float = 0.0, ends_when_dead: bool = False, task: int = 0,
    ) -> None:  # fmt: skip
        plan = np.random.default_rng(task)
        self.secret, self.codes = (
            plan.integers(actions, size=(levels, 2)),
            plan.normal(size=(levels + 1, 3, CODE)),
        )
        self.show, self.scale, self.shift, self.ends_when_dead = LOOKS[look], scale, shift, ends_when_dead
        self.action_space = spaces.Discrete(actions)
        self.observation_space = spaces.Box(-np.inf, np.inf, self.reset(seed=0)[0].shape, np.float64)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.h = 0
        return self._enter(alive=True), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        alive = self.state != DEAD and action == self.secret[self.h, self.state]
        self.h += 1
        reward = self.scale * ((alive and self.h == len(self.secret)) + self.shift)
        return self._enter(alive), reward, self.ends_when_dead and not alive, False, {}

    def _enter(self, alive: bool) -> np.ndarray:
        self.state = int(self.np_random.integers(2)) if alive else DEAD
        return np.array(self.show(self.codes[self.h, self.state], self.h, self.state, self.np_random), float)


gymnasium.register("DisguisedLock-v0", DisguisedLock)
