"""Taxi's state as four numbers. The destination hardly ever matters, but must not be taken for noise.

python -m briee.train +env=gym env.id=Taxi-v4 env.horizon=20 stop.target_return=7.85 \
    'env.wrappers=[examples.factored_taxi.Factored]'
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces


class Factored(gymnasium.ObservationWrapper):
    """The taxi's row and column, the passenger's place, and the destination."""

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        self.observation_space = spaces.MultiDiscrete([5, 5, 5, 4])

    def observation(self, observation: Any) -> np.ndarray:
        return np.array(np.unravel_index(observation, (5, 5, 5, 4)))
