"""Combination locks with an exogenous process rotated into their observations."""

from typing import Annotated, Literal

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, validate_call
from torch import Generator, Tensor

from briee.envs.block import LatentMDP
from briee.envs.emissions import Rotated
from briee.envs.exogenous import Bits, Drift, ExogenousBlockMDP, Process, RandomWalks
from briee.envs.lock import STATES, Actions, Horizon, lock_tables, require_room
from briee.runtime.devices import choose_device

Count = Annotated[int, Field(ge=0, le=10_000)]
Probability = Annotated[float, Field(ge=0, le=1)]


class RotatedScene:
    """`Rotated`, with the process in further coordinates that have the state's noise."""

    def __init__(
        self,
        states: int,
        horizon: int,
        process: Process,
        noise: float,
        device: torch.device,
        noisy_padding: bool = False,
    ) -> None:
        self.rotated = Rotated(states, horizon, device, noise, spare=process.width)
        self.process, self.shape = process, self.rotated.shape
        self._shown = slice(self.rotated.used, self.rotated.used + process.width)
        self._noisy = slice(self.rotated.noisy, None) if noisy_padding else self._shown

    def __call__(self, latent: Tensor, exogenous: Tensor, h: int, generator: Generator) -> Tensor:
        x = self.rotated.coordinates(latent, h, generator)
        noisy = x[:, self._noisy]
        noisy.add_(torch.empty_like(noisy).normal_(0, self.rotated.noise, generator=generator))
        x[:, self._shown].add_(self.process.coordinates(exogenous))
        return self.rotated.rotate(x)


@validate_call
def exogenous_lock(
    horizon: Horizon = 10,
    actions: Actions = 10,
    decoy: float = 0.1,
    noise: NonNegativeFloat = 0.1,
    process: Literal["bits", "drift", "chains"] = "bits",
    bits: Count = 10,
    flip_probability: Probability = 0.1,
    chain_states: Annotated[int, Field(ge=2, le=1000)] = 10,
    seed: NonNegativeInt = 0,
    device: str = "cpu",
) -> ExogenousBlockMDP:
    """The lock beside `bits` independent processes: bits, AR(1) drift, or random walks on a ring."""
    require_room(horizon, actions, bits * (chain_states if process == "chains" else 1))
    target = choose_device(device)
    ring = (torch.arange(chain_states)[:, None] + torch.tensor([-1, 1])) % chain_states
    processes: dict[str, Process] = {
        "bits": Bits(bits, flip_probability),
        "drift": Drift(bits, flip_probability),
        "chains": RandomWalks(ring.to(target).expand(bits, -1, -1), flip_probability),
    }
    mdp = lock_tables(horizon, actions, Generator().manual_seed(seed), decoy, 0.0)
    return ExogenousBlockMDP(mdp, RotatedScene(STATES, horizon, processes[process], noise, target), target)


@validate_call
def ppe_lock(
    horizon: Horizon = 40,
    actions: Actions = 10,
    noise: NonNegativeFloat = 0.1,
    bits: Count | None = None,
    flip_probability: Probability = 0.1,
    seed: NonNegativeInt = 0,
    device: str = "cpu",
) -> ExogenousBlockMDP:
    """The lock of PPE (Efroni et al., 2022, https://arxiv.org/abs/2110.08847).

    A level has a live state and a dead one, and by default there are as many bits as levels.
    """
    process = Bits(horizon if bits is None else bits, flip_probability)
    require_room(horizon, actions, process.width)
    target = choose_device(device)
    secrets = torch.randint(actions, (horizon,), generator=Generator().manual_seed(seed))
    right = torch.zeros(horizon, 2, actions, dtype=torch.float64)
    right[torch.arange(horizon), 0, secrets] = 1
    rewards = torch.zeros_like(right)
    rewards[-1] = right[-1]
    live = torch.tensor([1, 0], dtype=torch.float64)
    mdp = LatentMDP(live, torch.stack([right, 1 - right], -1), rewards, torch.ones_like(rewards))
    return ExogenousBlockMDP(
        mdp, RotatedScene(2, horizon, process, noise, target, noisy_padding=True), target
    )
