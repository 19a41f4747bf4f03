"""One batch of episodes. Every step is counted at once, so an episode learns as it goes."""

from collections.abc import Callable

import numpy as np
import torch

from briee.collect.actions import Choice
from briee.collect.data import Batch, Data, Steps
from briee.collect.sampler import Sampler
from briee.networks.decoders import Decoder
from briee.networks.heads import Prototypes

FEW_ROWS, MANY_ROWS = 8, 512  # stored of one latent transition at one level
MOST_BYTES = 2**31  # of stored observations; beyond half of them all rows are few, and beyond all, none


def play(
    sampler: Sampler, decoder: Decoder, data: Data, episodes: int,
    choose: Callable[[np.ndarray, int], Choice], may_abandon: bool = False,
) -> tuple[np.ndarray, int]:  # fmt: skip
    """Each episode's return, and the number of uniform actions. `choose` sees the decoded states and h.

    With `may_abandon`, an episode ends as soon as it is no longer hopeful.
    """
    with torch.inference_mode():
        batch = data.observe(decoder, sampler.reset(episodes), 0)
    running, chosen = np.arange(episodes), np.zeros(episodes, np.int64)
    returns, uniform_steps = np.zeros(episodes), 0
    for h in range(data.horizon):
        actions, uniform, hopeful = choose(batch.states, h)
        if may_abandon and h and not hopeful.all():
            if not len(rows := np.flatnonzero(hopeful)):
                break
            batch, running = batch.take(rows), running[rows]
            actions, uniform = actions[rows], uniform[rows]
            sampler.keep(torch.as_tensor(np.bincount(running, minlength=episodes) > 0, device=sampler.device))
        chosen[running], uniform_steps = actions, uniform_steps + int(np.count_nonzero(uniform))
        steps = _step(sampler, decoder, data, h, batch, chosen, running)
        data.add(h, steps, most_rows(decoder, data, h, uniform), uniform=uniform)
        returns[running] += steps.rewards
        if steps.after is None:
            break
        batch, running = steps.after, running[steps.going_on]
    return returns, uniform_steps


@torch.inference_mode()  # a sixth faster; a user's bonus, which may need gradients, stays outside
def _step(
    sampler: Sampler,
    decoder: Decoder,
    data: Data,
    h: int,
    batch: Batch,
    actions: np.ndarray,
    running: np.ndarray,
) -> Steps:
    """Advance the `running` episodes, which are at `batch`. `actions` has an entry for every episode."""
    step = sampler.step(torch.from_numpy(actions.copy()).to(sampler.device))
    rewards = step.rewards.numpy(force=True)[running].astype(float)
    ends = step.terminated.numpy(force=True)[running] | (h + 1 == data.horizon)
    going_on, after = (~ends).nonzero()[0], None
    finals = step.observations[running[ends]] if len(going_on) < len(running) else None
    if len(going_on):
        everyone = len(going_on) == len(actions)
        after = data.observe(
            decoder, step.observations if everyone else step.observations[running[going_on]], h + 1
        )
    return Steps(batch, actions[running], rewards, going_on, after, finals)


def most_rows(decoder: Decoder, data: Data, h: int, uniform: np.ndarray) -> np.ndarray | int:
    """Prototypes need few rows. The game needs many, and uniform ones show whether it is needed."""
    if (stored := data.observations.bytes + data.finals.bytes) > MOST_BYTES // 2:
        return FEW_ROWS * (stored <= MOST_BYTES)
    index = decoder.head_of(h)
    if all(isinstance(head, Prototypes) for head in decoder.heads[max(index - 1, 0) : index + 2]):
        return np.where(uniform, MANY_ROWS, FEW_ROWS)
    return MANY_ROWS
