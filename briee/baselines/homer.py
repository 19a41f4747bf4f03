"""HOMER: abstract states from a contrastive classifier, and a policy to reach each.

Misra et al. (2020), https://arxiv.org/abs/1911.05815.
"""

import math
from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from pydantic.dataclasses import dataclass
from torch import Tensor, nn

from briee.baselines.buffer import Buffer
from briee.baselines.composite import Composite
from briee.baselines.passes import Passes
from briee.baselines.planning import Backup, plan, regression
from briee.collect.rows import Rows
from briee.collect.sampler import Sampler
from briee.experiment.limits import require_memory
from briee.interfaces import Agent, Metrics, Problem
from briee.networks.features import LevelDecoders
from briee.networks.fixed import FixedDecoder
from briee.networks.heads import Head
from briee.planning.lsvi import lsvi
from briee.planning.ridge import block_gram, by_action
from briee.planning.values import LinearValues
from briee.replearn.config import STRICT, LatentStates
from briee.replearn.outcomes import reward_bins
from briee.runtime.optimisers import Adam

SMOOTHING = 0.01  # rows, added to every cell of the classifier's table


@dataclass(frozen=True, config=STRICT)
class Homer:
    """HOMER's settings, each explained in `conf/briee/agent/homer.yaml`."""

    latent_states: LatentStates = 3
    level_episodes: PositiveInt = 300
    restarts: PositiveInt = 16
    steps: PositiveInt = 60
    batch: PositiveInt = 2048
    rate: PositiveFloat = 0.5
    decay: NonNegativeFloat = 2.0
    trunk_rate: PositiveFloat = 3e-3

    def build(self, problem: Problem) -> "HomerAgent":
        return HomerAgent(self, problem)


class HomerAgent(Composite, Agent):
    def __init__(self, settings: Homer, problem: Problem) -> None:
        self.settings, self.num_actions, z = settings, problem.num_actions, settings.latent_states
        self.passes = Passes(problem, settings.level_episodes, z)
        require_memory(
            64 * settings.restarts * z * (settings.batch + z * problem.num_actions),
            f"{settings.restarts} restarts with {z} latent states",
        )
        self.decoder = LevelDecoders(problem.trunk, problem.observation_shape, problem.horizon, z)
        self.decoder.to(problem.device)
        self.buffer = Buffer()
        # Each pair's chance to reach each backward state, for the level fitted last: (Z, actions, Z).
        self.reach = torch.zeros(z, problem.num_actions, z, device=problem.device)
        self._cache: dict[int, tuple[Rows, Backup]] = {}
        self.parts = {"passes": self.passes, "decoder": self.decoder, "buffer": self.buffer}

    def round(self, sampler: Sampler) -> Metrics:
        h, loss = self.passes.level, None
        backups = [self._decoded(level)[1] for level in range(h)]
        cover = torch.stack([plan(backups, goal).weights for goal in self.reach]) if h else None
        if new := self.passes.collect(sampler, self.decoder, cover):
            if h not in self.buffer.levels:
                self.decoder.level(h).calibrate(torch.cat([new.states, new.next_states[~new.terminated]]))
            self.buffer.add({h: new})
            rows = self.buffer.levels[h]
            backward, loss = abstract(self.decoder.level(h), rows, self.num_actions, self.settings)
            self._cache = {level: kept for level, kept in self._cache.items() if level not in (h - 1, h)}
            labelled = self._decoded(h)[0]._replace(next_states=backward)
            _, gains, arrivals = regression(labelled, self.num_actions)
            self.reach = (gains @ arrivals).permute(2, 0, 1)
        return self.passes.advance(new, cover) | {"contrastive_loss": loss}

    def _decoded(self, h: int) -> tuple[Rows, Backup]:
        """Level h's rows through the forward abstractions, and their backup."""
        if h not in self._cache:
            rows, following = self.buffer.levels[h], min(h + 1, self.passes.horizon - 1)
            rows = rows._replace(
                states=self.decoder(rows.states, h), next_states=self.decoder(rows.next_states, following)
            )
            self._cache[h] = rows, regression(rows, self.num_actions)
        return self._cache[h]

    def expected_return(self) -> float | None:
        return self.passes.expected_return

    def policy(self) -> nn.Module:
        levels = {h: self._decoded(h)[0] for h in self.buffer.levels}
        grams = [block_gram(rows.states, rows.actions, self.num_actions) for rows in levels.values()]
        return LinearValues.of(self.decoder, lsvi(levels, torch.stack(grams)))

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"reach": self.reach}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.reach, self._cache = state["reach"], {}


def abstract(decoder: FixedDecoder, rows: Rows, num_actions: int, settings: Homer) -> tuple[Tensor, float]:
    """Train the classifier f(s, a, s') = w[ψ(s), a, φ(s')] of real against shuffled transitions.

    The forward abstraction ψ goes into `decoder`. Returns the backward one, φ(s') of each row, and the loss.
    """
    device, z, restarts = rows.actions.device, decoder.latent_states, settings.restarts
    frames = [
        centre_and_scale(decoder.embed(part)) for part in (rows.states, rows.next_states[~rows.terminated])
    ]
    width = len(frames[0][0])
    weights = (0.1 * torch.randn(2, restarts * z, width, device=device) / width**0.5).requires_grad_()
    biases = torch.zeros(2, restarts * z, 1, device=device, requires_grad=True)
    optimiser = Adam(
        ([weights], settings.rate / width**0.5),
        ([biases], settings.rate),
        (decoder.trunk.parameters(), settings.trunk_rate),
    )
    bins = torch.as_tensor(reward_bins(rows.rewards.numpy(force=True)), device=device)
    bins = nn.functional.one_hot(bins.unique(return_inverse=True)[1]).float()

    def tabulate(index: Tensor) -> list[Tensor]:
        """Columns (actions, rows, width): presence, both observations, termination and the reward's bin."""
        pair = [part[index].reshape(len(index), -1) for part in (rows.states, rows.next_states)]
        if decoder.is_linear:
            pair = [(part - centre) / scale for part, (centre, scale) in zip(pair, frames, strict=True)]
        ended = rows.terminated[index, None].float()
        return by_action(rows.actions[index], num_actions, torch.ones_like(ended), *pair, ended, bins[index])

    def encode(observations: Tensor, side: int) -> Tensor:
        """(actions, rows, width) -> (restarts, actions, Z, rows)."""
        features = observations.flatten(0, 1)
        if not decoder.is_linear:
            centre, scale = frames[side]
            features = (decoder.trunk(features.view(-1, *rows.states.shape[1:])) - centre) / scale
        logits = torch.addmm(biases[side], weights[side], features.T)
        return logits.view(restarts, z, num_actions, -1).softmax(1).transpose(1, 2)

    def losses(present: Tensor, before: Tensor, after: Tensor, ended: Tensor, paid: Tensor) -> Tensor:
        forward = encode(before, 0) * present.mT
        arrivals = torch.cat([(forward * (1 - ended.mT)) @ encode(after, 1).mT, forward @ ended], -1)
        # Rewards are shuffled too, or ψ would merge states that differ only in what they pay.
        return contrastive_loss(arrivals) + contrastive_loss(forward @ paid)

    order = torch.randperm(rows.size, device=device)
    batches = [tabulate(part) for part in order.tensor_split(math.ceil(rows.size / settings.batch))]
    with torch.enable_grad():
        for step in range(settings.steps):
            penalty = settings.decay / rows.size * weights.square().sum()
            optimiser.step(losses(*batches[step % len(batches)]).sum() + penalty)
    with torch.no_grad():
        loss, best = torch.stack([losses(*batch) for batch in batches]).mean(0).min(0)
        forward, backward = (
            Head(centre, weight.view(restarts, z, -1)[best].T / scale, bias.view(restarts, z)[best])
            for weight, bias, (centre, scale) in zip(weights, biases, frames, strict=True)
        )
        decoder.set_head(0, forward)
        return backward(decoder.embed(rows.next_states)), float(loss)


def centre_and_scale(features: Tensor) -> tuple[Tensor, Tensor]:
    """The mean, and the scale that gives coordinates a mean variance of 1; that is 1 if they are constant."""
    centre = features.mean(0).nan_to_num()
    scale = (features - centre).square().mean().sqrt()
    return centre, torch.where(scale > 1e-6 * centre.abs().max(), scale, 1.0)


def contrastive_loss(real: Tensor) -> Tensor:
    """The log loss of each restart's best table w, from the counts (restarts, actions, Z, outcomes).

    Both bottlenecks are discrete, so counts give the exact mean over their draws and over all shuffles.
    """
    rows = real.sum((1, 2, 3), keepdim=True)
    shuffled = real.sum(3, keepdim=True) * real.sum((1, 2), keepdim=True) / rows
    # The loss is flat in w at its best, so w needs no gradient.
    counts = torch.stack([real, shuffled])
    smoothed = counts.detach() + SMOOTHING
    return -(counts * (smoothed / smoothed.sum(0)).log()).sum((0, 2, 3, 4)) / rows.flatten()
