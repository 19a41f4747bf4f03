"""The agent's only door to the environment. It does the counting, so that agents can't."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from briee.collect.spec import EnvironmentSpec
from briee.experiment.errors import InputError
from briee.interfaces import Environment, ExposesLatents, Step
from briee.runtime.devices import derive_seed

BATCH_FLOATS = 2**28  # a batch's observations, over all its levels, fit in 1 GB


class Sampler:
    """Runs batches of episodes from one random stream, within a budget of resets."""

    running: Tensor

    def __init__(
        self, env: Environment, seed: int, budget: float = math.inf, device: torch.device | None = None
    ) -> None:
        self.horizon, self.num_actions = env.horizon, env.num_actions
        self.device = device or torch.device("cpu")
        self.episodes = 0
        self._env, self._seed, self._budget = env, seed, budget
        self._latents = env if isinstance(env, ExposesLatents) else None
        states = self._latents.reachable.shape[1] if self._latents else 1
        self._visits = torch.zeros(env.horizon, states, dtype=torch.long, device=self.device)
        fits = BATCH_FLOATS // (env.horizon * math.prod(env.observation_shape))
        self._max_batch = min(max(fits, 256), EnvironmentSpec.of(env).max_batch)
        self._rewards: list[Tensor] = []  # of the batch that is running, by level
        # Of the batches before it: the largest |reward|, the largest −return and the largest return.
        self._extremes = torch.tensor([0.0, -math.inf, -math.inf], dtype=torch.float64, device=self.device)

    @property
    def remaining(self) -> float:
        return self._budget - self.episodes

    @property
    def steps(self) -> int:
        return int(self._visits.sum())

    @property
    def largest_reward(self) -> float:
        """In absolute value, or 0 before any."""
        return float(self._all_extremes()[0])

    @property
    def return_range(self) -> tuple[float, float]:
        """The lowest and the highest return so far. An episode that was cut short counts as far as it got."""
        _, loss, gain = self._all_extremes().tolist()
        if self.episodes and not math.isfinite(loss + gain) and self.steps:
            raise InputError("a reward is NaN or infinite")
        return -loss, gain

    def _all_extremes(self) -> Tensor:
        if not self._rewards:
            return self._extremes
        rewards = torch.stack(self._rewards).double()
        low, high = rewards.sum(0).aminmax()
        return self._extremes.maximum(torch.stack([rewards.abs().max(), -low, high]))

    def batches(self, episodes: int) -> Iterator[int]:
        """Batch sizes that add up to `episodes`, or to what is left of the budget."""
        episodes = int(min(episodes, self.remaining))
        for start in range(0, episodes, self._max_batch):
            yield min(self._max_batch, episodes - start)

    def reset(self, episodes: int) -> Tensor:
        """Start `episodes` episodes, abandoning the previous batch."""
        if episodes > self.remaining:
            raise RuntimeError(f"{episodes} episodes exceed the {self.remaining} left in the budget")
        given = self._env.reset(episodes, derive_seed(self._seed, self.episodes))
        self._shape = (episodes, *self._env.observation_shape)
        observations = self._own(given, "the observations of reset", self._shape, torch.float32)
        self._emitted = given
        self._home = given.device  # the environment gets its actions where it keeps its observations
        self.episodes += episodes
        self.running = torch.ones(episodes, dtype=torch.bool, device=self.device)
        self._extremes, self._rewards = self._all_extremes(), []
        return observations

    def step(self, actions: Tensor) -> Step:
        """Advance the running episodes. The others earn nothing and are not counted."""
        h, running = len(self._rewards), self.running
        latent = self._latents.latent.to(self.device) if self._latents else torch.zeros_like(actions)
        self._visits[h].index_add_(0, latent, running.long())
        outcome = self._env.step(h, actions.to(self._home), running.to(self._home))
        if not isinstance(outcome, tuple) or len(outcome) != 3:
            raise InputError("the environment's step must return (observations, rewards, terminated)")
        observations = self._own(outcome[0], "the observations of step", self._shape, torch.float32)
        rewards = self._own(outcome[1], "the rewards of step", self._shape[:1], torch.float32)
        terminated = self._own(outcome[2], "the terminated flags of step", self._shape[:1], torch.bool)
        self._emitted = outcome[0]
        self._rewards.append(rewards.mul_(running))
        self.running = running > terminated
        return Step(observations, rewards.clone(), terminated)

    def _own(self, given: object, what: str, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        """A checked copy, since an environment may write into the same tensor at its next step."""
        if not isinstance(given, Tensor) or given.shape != shape:
            found = tuple(given.shape) if isinstance(given, Tensor) else type(given).__name__
            raise InputError(f"{what} must be a tensor of shape {shape}, but the environment gave {found}")
        return given.detach().to(self.device, dtype, copy=True)

    def keep(self, episodes: Tensor) -> None:
        """End every episode outside the mask `episodes`."""
        self.running = self.running & episodes

    def finish(self) -> None:
        """Called when a round is over. A sampler that records whole episodes plays the last ones out."""

    def state_dict(self) -> dict[str, Tensor]:
        """The counts, for checkpoints and diagnostics; `visits` is by level and latent state."""
        return {
            "episodes": torch.tensor(self.episodes, device="cpu"),
            "visits": self._visits,
            "extremes": self._all_extremes(),
        }

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.episodes = int(state["episodes"])
        self._visits.copy_(state["visits"])
        self._extremes, self._rewards = state["extremes"], []
