"""What the agent has seen: the counts of every step, and a sample of the steps themselves."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from briee.collect.columns import Columns, Stack, positions
from briee.collect.rows import Rows, is_finite
from briee.experiment.errors import InputError
from briee.experiment.limits import require_memory
from briee.networks.decoders import Decoder
from briee.networks.encoder import CHUNK
from briee.planning.edges import END, Edges
from briee.planning.latent_model import LatentModel

UNSTORED = -1
SAMPLE_FLOATS = 2**24  # of the features that a learner looks at in one go


class Batch(NamedTuple):
    """Observations of one level, as the decoder sees them."""

    observations: Tensor
    features: Tensor
    states: np.ndarray
    stored: np.ndarray  # each one's index among the stored observations, or UNSTORED

    def take(self, rows: np.ndarray) -> "Batch":
        index = torch.as_tensor(rows, device=self.features.device)
        observations = self.observations.index_select(0, index)
        features = (
            observations if self.features is self.observations else self.features.index_select(0, index)
        )
        return Batch(observations, features, self.states[rows], self.stored[rows])


class Steps(NamedTuple):
    """One step of each episode of `before`. The episodes `going_on` arrived at `after`."""

    before: Batch
    actions: np.ndarray
    rewards: np.ndarray
    going_on: np.ndarray  # indices
    after: Batch | None  # None at the last level, or if no episode goes on
    finals: Tensor | None  # the last observation of each episode that ends here, as all do at the last level


class Data:
    """`model` counts every step. `rows` are the stored steps, which point into the stored observations.

    Observations and features are on the run's device. Levels, states and counts are NumPy arrays.
    """

    def __init__(self, decoder: Decoder, num_actions: int) -> None:
        encoder = decoder.encoder
        self.horizon, self.num_actions = decoder.horizon, num_actions
        self.model = LatentModel(decoder, num_actions)
        self.observations = Stack(encoder.observation_shape, decoder.device)
        self._features = None if encoder.is_linear else Stack((encoder.width,), decoder.device)
        self.labels = Columns(level=np.int64, state=np.int64, episode=np.int64)  # of the stored observations
        # What followed the rows whose target is END, in their order. Only a reward named later reads it.
        self.finals = Stack(encoder.observation_shape, decoder.device)
        self.sees_rewards = True  # if not, every reward counts as 0
        whole: dict[str, type] = dict.fromkeys(
            ("number", "level", "source", "action", "target", "edge"), np.int64
        )
        self.rows = Columns(**whole, reward=float, uniform=bool, second=bool)
        self.rows_ever = 0  # with those that `forget` has dropped

    @property
    def stacks(self) -> list[Stack]:
        """All that is on the device."""
        return [stack for stack in (self.observations, self.finals, self._features) if stack is not None]

    def at(self, levels: range) -> np.ndarray:
        """The indices of the stored observations of these levels."""
        level = self.labels["level"]
        return np.flatnonzero((level >= levels.start) & (level < levels.stop))

    def by_head(self, heads: Iterable[int], shared: bool) -> dict[int, np.ndarray]:
        """The indices of the stored observations of these heads, less the heads that have none."""
        indices = positions(self.labels["level"] * (not shared), heads := sorted(heads))
        return {head: index for head, index in zip(heads, indices, strict=True) if len(index)}

    def features(self, index: np.ndarray) -> Tensor:
        """The trunk's output for these stored observations: (rows, D)."""
        return self.observations[index].flatten(1) if self._features is None else self._features[index]

    def sample_size(self, wanted: int) -> int:
        """As many observations as are `wanted`, or fewer if they are very wide."""
        return min(wanted, max(SAMPLE_FLOATS // self.model.decoder.encoder.width, 128))

    def level(self, h: int) -> Rows:
        """Level h's stored steps, with features for states. Where an episode ended, s' repeats s."""
        rows = np.flatnonzero(self.rows["level"] == h)
        source, action, reward, target, second = (
            self.rows[name][rows] for name in ("source", "action", "reward", "target", "second")
        )
        states, next_states = self.features(source), self.features(np.where(target == END, source, target))
        actions, rewards, ended, seconds = (
            torch.as_tensor(column, device=states.device)
            for column in (action, reward, target == END, second)
        )
        return Rows(states, actions, rewards.float(), next_states, ended, seconds)

    def next_observations(self, rows: np.ndarray) -> Tensor:
        """What followed these stored steps, whether or not their episodes went on."""
        ended = self.rows["target"] == END
        last, following = ended[rows], self.observations[np.maximum(self.rows["target"][rows], 0)]
        following[np.flatnonzero(last)] = self.finals[np.searchsorted(np.flatnonzero(ended), rows[last])]
        return following

    def observe(self, decoder: Decoder, observations: Tensor, h: int) -> Batch:
        if not is_finite(observations):
            raise InputError(f"an observation at level {h} is NaN or infinite")
        features = _embed(decoder, observations)
        states = decoder.decode(features, h).numpy(force=True)
        return Batch(observations, features, states, np.full(len(states), UNSTORED))

    def add(self, h: int, steps: Steps, most: np.ndarray | float = np.inf, **flags: np.ndarray) -> None:
        """Count steps of level h, and store those whose latent transition has fewer than `most` rows.

        The flags say which actions were `uniform`, and which were the `second` of two such.
        """
        before, actions, rewards, going_on, after, finals = steps
        rewards = rewards if self.sees_rewards else np.zeros_like(rewards)
        following = np.full(len(actions), END)
        if after is not None:
            following[going_on] = after.states
        edges = self.model.add(h, before.states * self.num_actions + actions, following, rewards)
        kept = self.model.levels[h]["kept"]
        if not (room := kept[edges] < most).any():
            return
        rows, targets = np.flatnonzero(room), np.full(len(actions), END)
        np.add.at(kept, edges[rows], 1)
        sources = self._store(before, rows, h)
        if after is not None:
            arrivals = np.flatnonzero(room[going_on])
            targets[going_on[arrivals]] = self._store(after, arrivals, h + 1)
            episode, linked = self.labels["episode"], targets[rows] != END
            episode[targets[rows[linked]]] = episode[sources[linked]]
        if finals is not None:
            self.finals.append(finals[np.flatnonzero(room[following == END])])
        self.rows.append(
            len(rows), number=self.rows_ever, level=h, source=sources, action=actions[rows],
            reward=rewards[rows], target=targets[rows], edge=edges[rows],
            **{name: flag[rows] for name, flag in flags.items()},
        )  # fmt: skip
        self.rows_ever += len(rows)

    def add_rows(self, decoder: Decoder, h: int, rows: Rows) -> None:
        """Count and store transitions of level h whose states are observations."""
        actions, rewards, ended, second = (
            column.numpy(force=True) for column in (rows.actions, rows.rewards, rows.terminated, rows.second)
        )
        before, going_on, after = self.observe(decoder, rows.states, h), np.flatnonzero(~ended), None
        self._link(before, np.flatnonzero(second), h)
        if h + 1 < self.horizon and len(going_on):
            after = self.observe(decoder, rows.next_states[~rows.terminated], h + 1)
        finals = rows.next_states if after is None else rows.next_states[rows.terminated]
        steps = Steps(before, actions, rewards.astype(float), going_on, after, finals)
        self.add(h, steps, uniform=np.ones_like(second), second=second)
        require_memory(3 * self.observations.bytes, f"learning from {self.rows.size:,} transitions")

    def _link(self, batch: Batch, rows: np.ndarray, h: int) -> None:
        """D'_h starts where D_{h-1} has just ended. Stored twice, an observation would seem free of noise."""
        if not len(rows):
            return
        earlier = (self.rows["level"] == h - 1) & (self.rows["target"] != END)
        number, waiting = self.rows["number"][earlier], defaultdict(list)
        targets = self.rows["target"][earlier][number == number.max(initial=0)]
        for index, observation in zip(targets, self.observations[targets].numpy(force=True), strict=True):
            waiting[observation.tobytes()].append(index)
        for row, observation in zip(rows, batch.take(rows).observations.numpy(force=True), strict=True):
            if same := waiting[observation.tobytes()]:
                batch.stored[row] = same.pop()

    def _store(self, batch: Batch, rows: np.ndarray, h: int) -> np.ndarray:
        if len(new := rows[batch.stored[rows] == UNSTORED]):
            part = batch if len(new) == len(batch.states) else batch.take(new)
            self.observations.append(part.observations)
            if self._features is not None:
                self._features.append(part.features)
            own = np.arange(len(new)) + self.labels.size  # an episode is named after its first observation
            batch.stored[new] = self.labels.append(len(new), level=h, state=part.states, episode=own)
        return batch.stored[rows]

    def forget(self, window: int) -> None:
        """Keep only the last `window` rows of each level."""
        level = self.rows["level"]
        if not len(level) or (sizes := np.bincount(level)).max() <= window:
            return
        order = level.argsort(kind="stable")
        recent = np.sort(order[sizes.cumsum()[level[order]] - np.arange(len(order)) <= window])
        self.finals.keep(np.flatnonzero(np.isin(np.flatnonzero(self.rows["target"] == END), recent)))
        self.rows.keep(recent)
        ends = np.concatenate([self.rows["source"], self.rows["target"]])
        used = np.unique(ends[ends != END])
        for name in ("source", "target"):
            self.rows[name][:] = np.where(self.rows[name] == END, END, np.searchsorted(used, self.rows[name]))
        for store in (self.labels, self.observations, self._features):
            if store is not None:
                store.keep(used)
        for h, edges in enumerate(self.model.levels):
            edges["kept"][:] = np.bincount(self.rows["edge"][self.rows["level"] == h], minlength=edges.size)

    def decode(self, decoder: Decoder) -> None:
        """Bring the stored states and the model's counts up to date with what has changed in `decoder`."""
        if decoder.changed_trunk and self._features is not None:
            self._features.size = 0
            for start in range(0, self.labels.size, CHUNK):
                chunk = np.arange(start, min(start + CHUNK, self.labels.size))
                self._features.append(_embed(decoder, self.observations[chunk]))
            decoder.changed_heads.update(range(len(decoder.heads)))
        changed, decoder.changed_heads, decoder.changed_trunk = decoder.changed_heads, set(), False
        if not changed:
            return
        self.label(self.labels["state"], self.by_head(changed, decoder.shared), decoder.decode)
        levels = {max(h - step, 0) for head in changed for h in decoder.levels_of(head) for step in (0, 1)}
        rows = positions(self.rows["level"], sorted(levels))
        self.model.replace({h: self._recount(h, own) for h, own in zip(sorted(levels), rows, strict=True)})

    def label(
        self, states: np.ndarray, indices: dict[int, np.ndarray], decode: Callable[[Tensor, int], Tensor]
    ) -> None:
        """Write `decode(features, head)` into `states` at each head's indices, with one read back."""
        chunks = [
            (head, chunk)
            for head, index in indices.items()
            for chunk in np.array_split(index, len(index) // (32 * CHUNK) + 1)
        ]
        if chunks:
            decoded = torch.cat([decode(self.features(chunk), head) for head, chunk in chunks])
            states[np.concatenate([chunk for _, chunk in chunks])] = decoded.numpy(force=True)

    def _recount(self, h: int, rows: np.ndarray) -> Edges:
        """Level h's edges under the present states. Each of its `rows` is a share of its old edge."""
        old, new = self.model.levels[h], Edges()
        edge, reward = self.rows["edge"][rows], self.rows["reward"][rows]
        weight = old["count"][edge] / old["kept"][edge]

        def total(name: str, own: np.ndarray) -> np.ndarray:
            unexplained = old[name] - np.bincount(edge, own * weight, old.size)
            return own * weight + unexplained[edge] / old["kept"][edge]

        return self._attach(rows, new, weight, total("reward", reward), total("square", reward * reward))

    def take_counts(self, levels: list[Edges]) -> None:
        """Put exact counts under the present decoder in place of the model's."""
        for h, edges in enumerate(levels):
            rows = np.flatnonzero(self.rows["level"] == h)
            self._attach(rows, edges, 0.0, nothing := np.zeros(len(rows)), nothing)
            # A stored row may have been decoded before its state's prototype existed.
            edges["count"][edges["count"] == 0] = 1e-9
        self.model.replace(dict(enumerate(levels)))

    def _attach(
        self, rows: np.ndarray, edges: Edges, count: Any, reward: np.ndarray, square: np.ndarray
    ) -> Edges:
        """Point one level's stored `rows` at their `edges`, and add these sums for each."""
        states, target = self.labels["state"], self.rows["target"][rows]
        pairs = states[self.rows["source"][rows]] * self.num_actions + self.rows["action"][rows]
        now = edges.add(pairs, np.where(target == END, END, states[target]), count, reward, square)
        edges["kept"][:] = np.bincount(now, minlength=edges.size)
        self.rows["edge"][rows] = now
        return edges

    @property
    def _parts(self) -> dict[str, Any]:
        parts = {"model": self.model, "observations": self.observations, "finals": self.finals}
        parts |= {"labels": self.labels, "rows": self.rows}
        return parts | ({"features": self._features} if self._features else {})

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._parts.items()} | {"rows_ever": self.rows_ever}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._parts.items():
            part.load_state_dict(state[name])
        self.rows_ever = state["rows_ever"]


def _embed(decoder: Decoder, observations: Tensor) -> Tensor:
    features = decoder.encoder.embed(observations)
    if not decoder.encoder.is_linear and not is_finite(features):
        raise InputError(
            "the decoder's output is NaN or infinite on finite observations; "
            "if its training diverged, lower agent.game.trunk_rate"
        )
    return features
