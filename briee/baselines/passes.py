"""The schedule of HOMER, MOFFLE and FLAMBE: one level a round, reached by a mixture of policies."""

import math

import torch
from torch import Tensor, nn

from briee.collect.rollouts import follow, uniform_actions
from briee.collect.rows import Rows
from briee.collect.sampler import Sampler
from briee.experiment.limits import require_memory
from briee.interfaces import Metrics, Problem

BYTES_A_NUMBER = 16  # two float32 observations a row, and their copy in a checkpoint


class Passes:
    """The papers make one pass of a size that needs unknown constants. Here each pass doubles the last."""

    def __init__(self, problem: Problem, level_episodes: int, latent_states: int) -> None:
        self.horizon, self.level_episodes = problem.horizon, level_episodes
        self.level, self.completed = 0, 0
        self._row_bytes = BYTES_A_NUMBER * (math.prod(problem.observation_shape) + 2 * latent_states)
        self._require_rows(problem.horizon * level_episodes)

    def collect(self, sampler: Sampler, decoder: nn.Module, cover: Tensor | None) -> Rows | None:
        """The current level's rows, if any episode gets there.

        Each episode draws a policy from `cover` (policies, levels, actions, Z), then acts uniformly.
        """
        episodes = int(min(self.level_episodes * 2**self.completed, sampler.remaining))
        self._require_rows(sampler.episodes + episodes)
        drawn = torch.empty(0)

        def act(observations: Tensor, h: int) -> Tensor:
            nonlocal drawn
            if cover is None or h >= cover.shape[1]:
                return uniform_actions(sampler, observations)
            if h == 0:
                drawn = torch.randint(len(cover), (len(observations),), device=cover.device)
            return (cover[:, h].index_select(0, drawn) @ decoder(observations, h)[..., None]).argmax(1)[:, 0]

        return follow(sampler, episodes, act, range(self.level, self.level + 1)).get(self.level)

    def advance(self, rows: Rows | None, cover: Tensor | None) -> Metrics:
        """A pass ends at the horizon, or where every episode has ended."""
        policies = 0 if cover is None else len(cover)
        metrics = {"level": self.level, "pass": self.completed, "cover_policies": policies}
        self.level += 1
        if self.level == self.horizon or rows is None or rows.terminated.all():
            self.level, self.completed = 0, self.completed + 1
        return metrics

    @property
    def expected_return(self) -> float | None:
        """No policy is complete before the first pass is."""
        return None if self.completed else -math.inf

    def state_dict(self) -> dict[str, int]:
        return {"level": self.level, "completed": self.completed}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.level, self.completed = state["level"], state["completed"]

    def _require_rows(self, rows: int) -> None:
        require_memory(rows * self._row_bytes, f"the transitions of {rows:,} episodes")
