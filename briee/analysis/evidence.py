"""Episodes of one policy, kept so that a later policy that behaves the same inherits their returns."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from briee.collect.sampler import Sampler
from briee.experiment.errors import InputError
from briee.policy import Policy
from briee.runtime.devices import may_hold

TRACED_FLOATS = 2**24  # a batch whose observations are more than this is not traced
KEPT_FLOATS, KEPT_EPISODES = 2**20, 256  # of the traces of one policy
ENDED = -1  # the action of an episode that is over


@dataclass
class Evidence:
    """Every return of a policy, and traces of some of its episodes, the worst among them."""

    returns: np.ndarray
    traced_returns: np.ndarray
    observations: Tensor  # (horizon, traces, *observation_shape)
    actions: Tensor  # (horizon, traces)

    @property
    def recognisable(self) -> bool:
        """Without its worst episode, a policy can't be told from one that has mended that episode."""
        return bool(len(self.traced_returns) and self.traced_returns.min() == self.returns.min())

    @torch.inference_mode()
    def applies_to(self, policy: Policy) -> bool:
        """Whether `policy` takes every traced action."""
        for h, (observations, actions) in enumerate(zip(self.observations, self.actions, strict=True)):
            if not (running := actions != ENDED).any():
                break
            if not torch.equal(policy.greedy(observations[running], h), actions[running]):
                return False
        return True

    def joined(self, more: "Evidence") -> "Evidence":
        traced = np.concatenate([self.traced_returns, more.traced_returns])
        observations = torch.cat([self.observations, more.observations], 1)
        kept = _spread(traced, len(observations) * math.prod(observations.shape[2:]))
        rows = torch.as_tensor(kept, device=observations.device)
        return Evidence(
            np.concatenate([self.returns, more.returns]),
            traced[kept],
            observations.index_select(1, rows),
            torch.cat([self.actions, more.actions], 1).index_select(1, rows),
        )


@torch.inference_mode()
def play(policy: Policy, sampler: Sampler, episodes: int, interrupted: Callable[[], bool]) -> Evidence | None:
    """One batch of fresh episodes, or None if it was interrupted."""
    observations, steps = sampler.reset(episodes), []
    floats = sampler.horizon * observations[0].numel()
    traced = episodes * floats <= TRACED_FLOATS
    totals = observations.new_zeros(episodes, dtype=torch.float64)
    for h in range(sampler.horizon):
        if interrupted():
            return None
        actions = policy.greedy(observations, h)
        if traced:
            steps.append((observations, actions.where(sampler.running, ENDED)))
        observations, rewards, _ = sampler.step(actions)
        totals += rewards
        if not may_hold(sampler.running):
            break
    if not np.isfinite(returns := totals.numpy(force=True)).all():
        raise InputError("a reward is NaN or infinite")
    kept = _spread(returns, floats) if traced else np.zeros(0, int)
    evidence = Evidence(
        returns,
        returns[kept],
        observations.new_zeros(sampler.horizon, len(kept), *observations.shape[1:]),
        actions.new_full((sampler.horizon, len(kept)), ENDED),
    )
    rows = torch.as_tensor(kept, device=sampler.device)
    for h, (observations, actions) in enumerate(steps):
        torch.index_select(observations, 0, rows, out=evidence.observations[h])
        torch.index_select(actions, 0, rows, out=evidence.actions[h])
    return evidence


def _spread(returns: np.ndarray, floats: int) -> np.ndarray:
    """As many episodes of this size as are kept, evenly spaced by their return from the worst up."""
    count = min(len(returns), KEPT_EPISODES, max(KEPT_FLOATS // floats, 1))
    return returns.argsort(kind="stable")[np.linspace(0, len(returns) - 1, count).astype(int)]
