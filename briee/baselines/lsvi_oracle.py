"""LSVI-UCB on the true features: what exploration costs when no representation has to be learned."""

import math
from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from pydantic.dataclasses import dataclass
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, one_hot

from briee.baselines.composite import Composite
from briee.baselines.counts import Counts
from briee.baselines.gaussians import Frame, Gaussians, scatter_of
from briee.baselines.lsvi_ucb import best_actions, round_size
from briee.collect.rollouts import follow
from briee.collect.rows import Rows, require_finite
from briee.collect.sampler import Sampler
from briee.experiment.limits import require_memory
from briee.interfaces import Agent, Metrics, Problem, TrueStates
from briee.networks.fixed import UNUSED, FixedDecoder
from briee.networks.heads import Head
from briee.planning.values import LinearValues
from briee.replearn.config import STRICT
from briee.runtime.optimisers import Adam

REFIT_GROWTH = 1.3
TRUNK_STEPS, TRUNK_RATE, TRUNK_BATCH = 10, 3e-3, 256


@dataclass(frozen=True, config=STRICT)
class LsviOracle:
    """The settings, each explained in `conf/briee/agent/lsvi_oracle.yaml`."""

    bonus: NonNegativeFloat = 1.0
    ridge: PositiveFloat = 0.01
    round_episodes: PositiveInt = 1
    growth: NonNegativeFloat = 0.02
    examples: PositiveInt = 512

    def build_oracle(self, problem: Problem, states: TrueStates) -> "LsviOracleAgent":
        return LsviOracleAgent(self, problem, states)


class LsviOracleAgent(Composite, Agent):
    """It explores and plans on true states. Its saved policy, like any other, must act on observations,
    so it reads them through a decoder that is trained on the true states as labels."""

    def __init__(self, settings: LsviOracle, problem: Problem, states: TrueStates) -> None:
        self.settings, self.states = settings, states
        self.learner = Counts(problem, states.number)
        self.labelled = Labelled(problem, states.number, settings.examples)
        self.parts = {"learner": self.learner, "labelled": self.labelled}

    def round(self, sampler: Sampler) -> Metrics:
        settings, shape = self.settings, self.labelled.observations.shape[1:]
        bonus = settings.bonus * (sampler.largest_reward or 1.0)
        q = self.learner.plan(settings.ridge, bonus).weights
        seen: dict[int, list[Tensor]] = {}

        def act(observations: Tensor, h: int) -> Tensor:
            states = self.states.current()
            seen.setdefault(h, []).append(states[sampler.running])
            return best_actions(q[h].T[states], bonus)

        episodes = round_size(sampler, settings.round_episodes, settings.growth)
        require_memory(
            16 * episodes * sampler.horizon * math.prod(shape), f"a round of {episodes:,} episodes"
        )
        observed, new = follow(sampler, episodes, act), {}
        for h, rows in observed.items():
            require_finite(rows, h)
            states = torch.cat(seen[h])
            next_states = torch.zeros_like(states)
            if h + 1 in observed:
                next_states[~rows.terminated] = torch.cat(seen[h + 1])
            new[h] = rows._replace(states=states, next_states=next_states)
        self.learner.add(new)
        self.labelled.learn(observed, new)
        return {}

    def policy(self) -> nn.Module:
        return LinearValues.of(self.labelled.decoder, self.learner.plan(self.settings.ridge))


class Labelled(Composite):
    """The first `examples` observations of each true state, and a decoder fitted to them."""

    def __init__(self, problem: Problem, states: int, examples: int) -> None:
        horizon, shape, device = problem.horizon, problem.observation_shape, problem.device
        require_memory(12 * horizon * states * math.prod(shape), f"a decoder of {states} states")
        self.examples = examples
        self.decoder = FixedDecoder(problem.trunk, shape, horizon, states).to(device)
        self.optimiser = Adam((self.decoder.trunk.parameters(), TRUNK_RATE))
        self.observations = torch.zeros(0, *shape, device=device)
        self.labels = torch.zeros(0, dtype=torch.long, device=device)  # level × states + state
        self.fitted_at = torch.zeros(horizon, states, dtype=torch.long, device=device)
        self.parts = {"decoder": self.decoder, "optimiser": self.optimiser}

    def learn(self, observed: dict[int, Rows], true: dict[int, Rows]) -> None:
        observations = torch.cat([rows.states for rows in observed.values()])
        labels = torch.cat([h * self.decoder.latent_states + rows.states for h, rows in true.items()])
        if not len(self.labels):
            self.decoder.calibrate(observations)
        wanted = self._counts().flatten()[labels] < self.examples
        require_memory(16 * (self.observations.numel() + observations.numel()), "the labelled observations")
        self._keep(observations[wanted], labels[wanted])
        counts = self._counts()
        grown = (counts > REFIT_GROWTH * self.fitted_at).any(1)
        if self.optimiser.tensors and grown.any():
            self._train_trunk()
            grown = counts.any(1)
        for h in grown.nonzero()[:, 0].tolist():
            self._fit_head(h)
        self.fitted_at[grown] = counts[grown]

    def _keep(self, observations: Tensor, labels: Tensor) -> None:
        """Leave out copies of a state's first observation, which are all that a task without noise has."""
        both, held = torch.cat([self.labels, labels]), len(self.labels)
        places = torch.arange(len(both), device=both.device)
        firsts = both.new_full((self.fitted_at.numel(),), len(both)).scatter_reduce_(0, both, places, "amin")
        first = firsts[labels]
        originals, old = observations[(first - held).clamp(min=0)], first < held
        originals[old] = self.observations[first[old]]
        kept = (first == places[held:]) | (observations != originals).flatten(1).any(1)
        if kept.any():
            self.observations = torch.cat([self.observations, observations[kept]])
            self.labels = torch.cat([self.labels, labels[kept]])

    def _counts(self) -> Tensor:
        return self.labels.bincount(minlength=self.fitted_at.numel()).view_as(self.fitted_at)

    def _fit_head(self, h: int) -> None:
        """Linear discriminant analysis, or the nearest example while no state has shown any noise."""
        z = self.decoder.latent_states
        own = (self.labels // z == h).nonzero()[:, 0]
        features = self.decoder.embed(self.observations[own])
        states = self.labels[own] % z
        members = one_hot(states, z).T.float()
        if len(states.unique()) == len(states):
            centre, weight, bias = Head.nearest(features)
            weight, bias = weight.new_zeros(len(weight), z).index_copy_(1, states, weight), members @ bias
        else:
            points = (frame := Frame.of(features))(features)
            centre, weight, bias = Gaussians.estimate(points, members, scatter_of(points)).head(frame)
        self.decoder.set_head(h, Head(centre, weight, bias.masked_fill(~members.any(1), UNUSED)))

    def _train_trunk(self) -> None:
        decoder, z = self.decoder, self.decoder.latent_states
        odds = 1 / self._counts().flatten()[self.labels]
        with torch.enable_grad():
            for _ in range(TRUNK_STEPS):
                batch = torch.multinomial(odds, TRUNK_BATCH, replacement=True)
                h, state = self.labels[batch] // z, self.labels[batch] % z
                features = decoder.trunk(self.observations[batch]) - decoder.centre[h]
                logits = (features[:, None] @ decoder.weight[h])[:, 0] + decoder.bias[h]
                # A state that no head knows yet has nothing to learn from.
                losses = cross_entropy(logits, state, reduction="none") * (self.fitted_at[h, state] > 0)
                self.optimiser.step(losses.mean(), clip=1.0)

    def state_dict(self) -> dict[str, Any]:
        examples = {"observations": self.observations, "labels": self.labels, "fitted_at": self.fitted_at}
        return super().state_dict() | examples

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.observations, self.labels = state["observations"], state["labels"]
        self.fitted_at = state["fitted_at"]
