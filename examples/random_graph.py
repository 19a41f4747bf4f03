"""A Gymnasium task with very many states: a random directed graph, whose farthest node pays.

python -m briee.train +env=gym env.id=examples.random_graph:RandomGraph-v0 env.horizon=30
"""

from functools import cache
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from scipy.sparse import csgraph, csr_array

CODE = 48  # bits in the observation of a node


class RandomGraph(gymnasium.Env):
    """Each action leads to a fixed random node. The first one walks a ring, so every node can be reached."""

    def __init__(self, states: int = 20_000, actions: int = 4, task: int = 0) -> None:
        self.action_space, self.observation_space = spaces.Discrete(actions), spaces.MultiBinary(CODE)
        self.codes, self.following, self.goal = _graph(states, actions, task)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.node = 0
        return self.codes[0].copy(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.node = self.following[self.node, action]
        arrived = bool(self.node == self.goal)
        return self.codes[self.node].copy(), float(arrived), arrived, False, {}


@cache
def _graph(states: int, actions: int, task: int) -> tuple[np.ndarray, np.ndarray, int]:
    """The nodes' codes, the next node of each pair, and the goal."""
    rng, nodes = np.random.default_rng(task), np.arange(states)
    following = rng.integers(states, size=(states, actions))
    following[:, 0] = (nodes + 1) % states
    edges = csr_array((np.ones(following.size), (nodes.repeat(actions), following.ravel())))
    distances = csgraph.shortest_path(edges, unweighted=True, indices=0)
    return rng.integers(2, size=(states, CODE), dtype=np.int8), following, int(distances.argmax())


gymnasium.register("RandomGraph-v0", RandomGraph)
