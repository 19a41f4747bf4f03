"""BRIEE on stored episodes: learning from given ones, and counting them all again."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from briee.agent import BrieeAgent
from briee.collect.data import Steps
from briee.collect.episodes import MANY_ROWS, most_rows
from briee.datasets import files
from briee.datasets.files import Episodes
from briee.datasets.given import GivenDataset
from briee.datasets.recording import emitted_layout, spaces_of
from briee.datasets.writer import DatasetWriter
from briee.experiment.errors import InputError
from briee.interfaces import Agent, EncodesObservations, Environment
from briee.networks.decoders import FrozenDecoder
from briee.planning.edges import END, Edges

FIRST_EPISODES, MOST_EPISODES = 2, 256  # added at a time
DECODED_EPISODES = 2048  # at a time
FIT_GROWTH = 1.5  # of the episodes, between two fits of the decoder


class Offline:
    """Feeds a given dataset to BRIEE as rounds would: a few episodes, then a fit, then more."""

    def __init__(
        self, agent: Agent, env: Environment, given: GivenDataset, writer: DatasetWriter | None
    ) -> None:
        if not isinstance(agent, BrieeAgent):
            raise InputError(f"only BRIEE learns from a dataset, and {type(agent).__name__} does not")
        self.agent, self.env, self.given, self.writer = agent, env, given, writer
        self.learned, self.fitted = 0, 0  # episodes
        self._portions = self._remaining_portions()

    @property
    def pending(self) -> bool:
        return self.learned < self.given.episodes

    def learn_more(self) -> None:
        agent, portion = self.agent, next(self._portions)
        if not self.learned and isinstance(self.env, EncodesObservations):
            self.env.calibrate([portion[field.array][:, 0] for field in self.given.spaces.fields])
        self._add(portion)
        self.learned += files.size(portion)
        if self.writer:
            self.writer.append(portion)
        if self.learned >= FIT_GROWTH * self.fitted or not self.pending:
            self.fitted = self.learned
            agent.replearn.fit(agent.decoder, agent.data)
            agent.data.decode(agent.decoder)
        if not self.pending:
            recount(agent, self.env, self.given.chunks())
        agent.greedy = agent.explorer.plan(None)

    def _remaining_portions(self) -> Iterator[Episodes]:
        start = 0
        for chunk in self.given.chunks():
            while (done := self.learned - start) < files.size(chunk):
                portion = min(max(self.learned // 2, FIRST_EPISODES), MOST_EPISODES)
                yield files.between(chunk, done, done + portion)
            start += files.size(chunk)

    def _add(self, episodes: Episodes) -> None:
        decoder, data, reader = self.agent.decoder, self.agent.data, Reader(self.env, episodes, self.agent)
        before = data.observe(decoder, reader.observations(np.arange(files.size(episodes)), 0), 0)
        for h, (rows, actions, rewards, goes_on) in enumerate(reader.levels()):
            finals = reader.observations(rows[~goes_on], h + 1)
            after = None
            if goes_on.any():
                after = data.observe(decoder, reader.observations(rows[goes_on], h + 1), h + 1)
            # The other half is for online rows, whose actions can't depend on what the decoder overlooks.
            most = np.minimum(most_rows(decoder, data, h, np.zeros(len(rows), bool)), MANY_ROWS // 2)
            data.add(h, Steps(before, actions, rewards, np.flatnonzero(goes_on), after, finals), most)
            before = after or before

    def state_dict(self) -> dict[str, Any]:
        return {"learned": self.learned, "fitted": self.fitted}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if not state:
            raise InputError("this run began without a given dataset; choose another folder")
        self.learned, self.fitted = state["learned"], state["fitted"]


class Reader:
    """Stored episodes as an agent would have seen them."""

    def __init__(self, env: Environment, episodes: Episodes, agent: BrieeAgent) -> None:
        self.episodes, self.layout, self.device = episodes, emitted_layout(env), agent.decoder.device
        self.columns = [episodes[field.array] for field in spaces_of(env).fields]

    def observations(self, rows: np.ndarray, h: int) -> Tensor:
        return self.layout.join([column[rows, h] for column in self.columns]).to(self.device)

    def levels(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]]:
        """At each level, the episodes that are running, their actions and rewards, and which go on."""
        actions, rewards = self.episodes["actions"], self.episodes["rewards"]
        for h in range(actions.shape[1]):
            if len(rows := np.flatnonzero(actions[:, h] >= 0)):
                goes_on = actions[rows, h + 1 : h + 2].max(1, initial=-1) >= 0
                yield rows, actions[rows, h].astype(np.int64), rewards[rows, h].astype(float), goes_on


@torch.no_grad()
def recount(agent: BrieeAgent, env: Environment, chunks: Iterable[Episodes]) -> None:
    """Give the model the exact counts of these episodes, in place of those estimated from stored rows."""
    data, decoder = agent.data, FrozenDecoder.of(agent.decoder)
    levels = [Edges() for _ in range(data.horizon)]
    for chunk in chunks:
        for start in range(0, files.size(chunk), DECODED_EPISODES):
            reader = Reader(env, episodes := files.between(chunk, start, start + DECODED_EPISODES), agent)
            states = np.full((data.horizon + 1, files.size(episodes)), END)
            for h, (rows, *_) in enumerate(steps := list(reader.levels())):
                states[h, rows] = decoder.decode(reader.observations(rows, h), h).numpy(force=True)
            for h, (rows, actions, rewards, _) in enumerate(steps):
                pairs, rewards = states[h, rows] * data.num_actions + actions, rewards * data.sees_rewards
                levels[h].add(pairs, states[h + 1, rows], 1.0, rewards, rewards * rewards)
    data.take_counts(levels)
    agent.greedy = agent.explorer.plan(None)
