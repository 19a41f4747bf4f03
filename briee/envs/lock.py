"""The combination lock: two live states and a dead one a level, and one secret action each."""

from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, validate_call
from torch import Generator, Tensor

from briee.envs.block import BlockMDP, LatentMDP
from briee.envs.emissions import Images, Rotated
from briee.experiment.limits import require_memory
from briee.runtime.devices import choose_device

STATES, DEAD = 3, 2
Horizon = Annotated[int, Field(ge=1, le=10_000)]
Actions = Annotated[int, Field(ge=2, le=1000)]


def require_room(horizon: int, actions: int, extra_width: int = 0) -> None:
    """Any learner keeps a transition for each pair, and an observation is wider than the horizon."""
    width = horizon + extra_width
    require_memory(8 * horizon * STATES * actions * width, f"learning a lock of horizon {horizon:,}")


def lock_tables(horizon: int, actions: int, secret: Generator, decoy: float, step_reward: float) -> LatentMDP:
    """A secret action leads to either live state; any other leads to the dead state for good."""
    right = torch.zeros(horizon, STATES, actions, dtype=torch.bool)
    right[:, :DEAD].scatter_(2, torch.randint(actions, (horizon, DEAD, 1), generator=secret), True)
    live, dead = torch.tensor([[0.5, 0.5, 0], [0, 0, 1]], dtype=torch.float64)
    rewards = torch.zeros(right.shape, dtype=torch.float64)
    rewards[:, :DEAD] = decoy
    rewards[right] = step_reward
    rewards[-1, right[-1]] = 1
    reward_probabilities = torch.where(right, 1.0, 0.5).double()
    return LatentMDP(live, torch.where(right[..., None], live, dead), rewards, reward_probabilities)


@validate_call
def combination_lock(
    horizon: PositiveInt = 25,
    actions: Actions = 10,
    decoy: float = 0.1,
    step_reward: float = 0.0,
    noise: NonNegativeFloat = 0.1,
    distractors: Annotated[int, Field(ge=0, le=10_000)] = 0,
    loudness: NonNegativeFloat = 3.0,
    flip: bool = False,
    seed: NonNegativeInt = 0,
    device: str = "cpu",
) -> BlockMDP:
    """The lock of the paper; `decoy=0, step_reward=0.1` is its dense form.

    `seed` draws the secret. The noise comes from the seed of each reset.
    """
    require_room(horizon, actions)
    target = choose_device(device)
    mdp = lock_tables(horizon, actions, Generator().manual_seed(seed), decoy, step_reward)
    emission = Rotated(STATES, horizon, target, noise, distractors, loudness, flip)
    return BlockMDP(mdp, emission, target)


@validate_call
def image_lock(
    horizon: Horizon = 10,
    actions: Actions = 10,
    decoy: float = 0.1,
    noise: NonNegativeFloat = 0.3,
    seed: NonNegativeInt = 0,
    device: str = "cpu",
) -> BlockMDP:
    """The lock seen through noisy, shifted 16×16 images."""
    target, secret = choose_device(device), Generator().manual_seed(seed)
    mdp = lock_tables(horizon, actions, secret, decoy, 0.0)
    return BlockMDP(mdp, Images(STATES, horizon, target, secret, noise), target)


class SimplexLock(BlockMDP):
    """After each step the state is redrawn from the softmax of its noisy coordinates.

    That is a low-rank MDP but no Block MDP, and its optimum is not known.
    """

    emission: Rotated

    @validate_call
    def __init__(
        self,
        horizon: PositiveInt = 30,
        actions: Actions = 10,
        temperature: PositiveFloat = 0.2,
        target_return: float = 0.65,
        seed: NonNegativeInt = 0,
        device: str = "cpu",
    ) -> None:
        require_room(horizon, actions)
        target = choose_device(device)
        mdp = lock_tables(horizon, actions, Generator().manual_seed(seed), 0.1, 0.0)
        super().__init__(mdp, Rotated(STATES, horizon, target), target)
        self.temperature, self.target_return, self.optimal_return = temperature, target_return, None

    def observe(self, h: int) -> Tensor:
        x = self.emission.coordinates(self.latent, h, self.generator)
        cumulative = (x.T[:STATES] / self.temperature).softmax(0).cumsum(0)[:-1]
        self.latent = (torch.empty_like(cumulative[0]).uniform_(generator=self.generator) >= cumulative).sum(
            0
        )
        return self.emission.rotate(x)
