"""The model of FLAMBE and REP-UCB, P(s'|s,a) = Σ ψ(z|s)·T(z'|z,a)·q(s'|z'), by maximum likelihood."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from pydantic import PositiveInt
from pydantic.dataclasses import dataclass
from torch import Tensor

from briee.baselines.buffer import Buffer, mapped
from briee.baselines.composite import Composite
from briee.baselines.gaussians import Frame, Gaussians, fit_mixture, scatter_of
from briee.baselines.planning import Backup
from briee.collect.rows import Rows
from briee.experiment.errors import InputError
from briee.experiment.limits import require_memory
from briee.interfaces import Problem
from briee.networks.fixed import FixedDecoder
from briee.networks.heads import Head
from briee.planning.ridge import by_action
from briee.replearn.config import STRICT

PRIOR = 0.01  # rows a pair, with the level's mean outcome


@dataclass(frozen=True, config=STRICT)
class ModelSettings:
    """Expectation-maximisation, and planning in its result."""

    restarts: PositiveInt = 6
    steps: PositiveInt = 5
    draws: PositiveInt = 32


class Kernel(NamedTuple):
    """One level of the model, besides its decoder."""

    transitions: Tensor  # (actions, Z, Z'); what a row lacks of 1 is the chance that the episode ends
    rewards: Tensor  # (actions, Z)
    draws: Tensor  # (Z', draws, D), from q(·|z')
    log_likelihood: Tensor  # (), a row, of the latent transitions against independent ones


def maximum_likelihood(
    rows: Rows, num_actions: int, states: int, settings: ModelSettings
) -> tuple[Head, Kernel]:
    """EM on whole transitions, where s too is drawn from Gaussians and ψ is their posterior.

    It starts from mixtures fitted to s and to s' on their own.
    """
    going = ~rows.terminated
    arrived = rows.next_states[going] if going.any() else rows.states[:1]
    frames = Frame.of(rows.states), Frame.of(arrived)
    points = frames[0](rows.states), frames[1](arrived)
    scatters = [scatter_of(part) for part in points]
    before, after = (fit_mixture(part, states, settings.restarts, settings.steps) for part in points)
    # Rows grouped by action, as indices into the points, so that each action's T is one product.
    numbers = torch.arange(rows.size, device=going.device)[:, None]
    (places,) = by_action(rows.actions, num_actions, numbers + 1)
    places = places[..., 0]
    ratio = points[0].new_ones(num_actions, states, states + 1)  # T(z'|z,a) / p(z'); the last z' is the end
    for _ in range(settings.steps):
        first = before.logits(points[0]).softmax(0)
        second = first.new_zeros(states + 1, rows.size)
        second[-1] = rows.terminated
        second[:-1, going] = after.logits(points[1]).softmax(0)[:, : int(going.sum())]
        first, second, counts, evidence = _expectation(first, second, ratio, places)
        outcomes = counts.sum((0, 1)) / rows.size + 1e-12
        transitions = (counts + PRIOR * outcomes) / (counts.sum(-1, keepdim=True) + PRIOR)
        ratio = transitions / outcomes
        before = Gaussians.estimate(points[0], first, scatters[0])
        if going.any():
            after = Gaussians.estimate(points[1], second[:-1, going], scatters[1])
    paid = (_grouped(first, places) * _grouped(rows.rewards[None], places)).sum(-1)
    rewards = (paid + PRIOR * rows.rewards.mean()) / (counts.sum(-1) + PRIOR)
    noise = torch.randn(states, settings.draws, len(after.cholesky), device=going.device) @ after.cholesky.T
    draws = (after.means[:, None] + noise) @ frames[1].inverse + frames[1].centre
    return before.head(frames[0]), Kernel(transitions[..., :-1], rewards, draws, evidence)


def _grouped(columns: Tensor, places: Tensor) -> Tensor:
    """(width, rows) -> (actions, width, most rows of one action). Place 0 is padding."""
    padded = torch.nn.functional.pad(columns, (1, 0))
    return padded.index_select(1, places.flatten()).unflatten(1, places.shape).transpose(0, 1)


def _expectation(
    first: Tensor, second: Tensor, ratio: Tensor, places: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """From each end's own posterior: both given the whole row, the counts of (a, z, z'), and the fit."""
    rows = first.shape[1]
    first, second = _grouped(first, places), _grouped(second, places)
    backward, forward = ratio @ second, ratio.mT @ first
    total = (first * backward).sum(1, keepdim=True) + (places == 0)[:, None] + 1e-30
    counts = ratio * ((first / total) @ second.mT)
    first, second = (
        part.new_zeros(part.shape[1], rows + 1).index_add_(
            1, places.flatten(), part.transpose(0, 1).flatten(1)
        )
        for part in (first * backward / total, second * forward / total)
    )
    return first[:, 1:], second[:, 1:], counts, total.log().sum() / rows


class Model(Composite):
    """The transitions so far, and the model of each level that has any."""

    def __init__(self, problem: Problem, states: int, settings: ModelSettings) -> None:
        self.num_actions, self.settings = problem.num_actions, settings
        size = math.prod(problem.observation_shape)
        require_memory(
            8 * problem.horizon * states * settings.draws * (size + problem.num_actions * states),
            f"a model of {problem.horizon} levels with {states} latent states and {settings.draws} draws",
        )
        self.decoder = FixedDecoder(problem.trunk, problem.observation_shape, problem.horizon, states)
        if not self.decoder.to(problem.device).is_linear:
            raise InputError("this agent needs decoder=linear: its model's emissions are Gaussian")
        self.buffer = Buffer()
        self.kernels: dict[int, Kernel] = {}
        self.parts = {"decoder": self.decoder, "buffer": self.buffer}

    def add(self, new: Mapping[int, Rows]) -> None:
        self.buffer.add(mapped(new, lambda observations, _: self.decoder.embed(observations)))

    def fit(self, h: int) -> float:
        head, self.kernels[h] = maximum_likelihood(
            self.buffer.levels[h], self.num_actions, self.decoder.latent_states, self.settings
        )
        self.decoder.set_head(h, head)
        return float(self.kernels[h].log_likelihood)

    def states(self, h: int) -> Tensor:
        """ψ of level h's rows."""
        return self.decoder.head(h)(self.buffer.levels[h].states)

    def backups(self, depth: int) -> list[Backup]:
        """The first levels of the model, whose next states are the draws from q."""
        backups = []
        for h in range(depth):
            transitions, rewards, draws, _ = self.kernels[h]
            arrivals = self.decoder.head(min(h + 1, depth - 1))(draws.flatten(0, 1))
            gains = transitions.repeat_interleave(draws.shape[1], -1) / draws.shape[1]
            backups.append(Backup(rewards, gains, arrivals[None]))
        return backups

    def state_dict(self) -> dict[str, Any]:
        kernels = {str(h): kernel._asdict() for h, kernel in self.kernels.items()}
        return super().state_dict() | {"kernels": kernels}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.kernels = {int(h): Kernel(**kernel) for h, kernel in state["kernels"].items()}
