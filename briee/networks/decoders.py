"""The decoder ψ_h(s): a trunk that all levels share, then the head of level h."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from briee.networks.encoder import Encoder
from briee.networks.fixed import FixedDecoder
from briee.networks.heads import EUCLIDEAN, Head, Metric, Prototypes
from briee.networks.saving import Rebuildable

MOST_STATES = 2**15  # of one head
DECODER_FLOATS = 2**28  # in all heads


class Decoder:
    """Maps an observation of level h to a latent state. Each level has its own head, or all share head 0.

    `latent_states` bounds the states of one level, and `share_levels` is the user's choice; None leaves
    either to the data.
    """

    def __init__(
        self, encoder: Encoder, horizon: int, device: torch.device, latent_states: int | None = None,
        share_levels: bool | None = None,
    ) -> None:  # fmt: skip
        self.encoder, self.horizon, self.device = encoder.to(device), horizon, device
        self.latent_states, self.share_levels = latent_states, share_levels
        # What has changed since the data were last decoded. A new prototype leaves the old states valid.
        self.changed_heads: set[int] = set()
        self.changed_trunk = False
        self.reset(shared=bool(share_levels))

    def reset(self, shared: bool) -> None:
        """Start again from one state a head."""
        self.shared = shared
        constant = Head.constant(self.encoder.width, self.device)
        self.heads: list[Head | Prototypes] = [constant] * (1 if shared else self.horizon)
        self.changed_heads = set(range(len(self.heads)))

    def set_head(self, index: int, head: Head | Prototypes) -> None:
        self.heads[index] = head
        self.changed_heads.add(index)

    def head_of(self, h: int) -> int:
        return 0 if self.shared else h

    def levels_of(self, index: int) -> range:
        return range(self.horizon) if self.shared else range(index, index + 1)

    def states(self, h: int) -> int:
        """How many latent states level h has."""
        return self.heads[0 if self.shared else h].bias.shape[0]

    @property
    def total_states(self) -> int:
        return sum(head.bias.shape[0] for head in self.heads)

    def most_states(self, shared: bool) -> int:
        """Of one head, by the user's bound and by memory."""
        levels, heads = (self.horizon, 1) if shared else (1, self.horizon)
        room = min(MOST_STATES, max(DECODER_FLOATS // (heads * self.encoder.width), 16))
        return min(room, self.latent_states * levels) if self.latent_states else room

    def decode(self, features: Tensor, h: int) -> Tensor:
        """(rows, D) -> (rows,). Under a head of prototypes, features unlike any seen become new states."""
        index = self.head_of(h)
        if isinstance(head := self.heads[index], Head):
            return head.decode(features)
        self.heads[index], states = head.grown(features, self.most_states(self.shared))
        return states

    def fixed(self) -> FixedDecoder:
        """This decoder, with unused states added so that all levels have equally many."""
        states = max(map(self.states, range(self.horizon)))
        with torch.device("cpu"):
            fixed = FixedDecoder(**self.encoder.arguments(), horizon=self.horizon, latent_states=states)
        fixed.trunk = self.encoder.trunk
        fixed.to(self.device)
        for h in range(self.horizon):
            fixed.set_head(h, self.heads[self.head_of(h)].softmax_linear())
        return fixed

    def state_dict(self) -> dict[str, Any]:
        """Heads of prototypes have one metric, which is stored once."""
        metric = next((head.metric for head in self.heads if isinstance(head, Prototypes)), EUCLIDEAN)
        heads = {"heads": [list(head[:6]) for head in self.heads], "metric": list(metric)}
        return {"encoder": self.encoder.state_dict(), "shared": self.shared} | heads

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.encoder.load_state_dict(state["encoder"])
        self.shared, self.changed_heads, metric = state["shared"], set(), Metric(*state["metric"])
        self.heads = [
            Head(*head) if len(head) == 3 else Prototypes(*head)._replace(metric=metric)
            for head in state["heads"]
        ]


class FrozenDecoder(Rebuildable):
    """A decoder as it stands, for a policy: it gains no states, and its heads are saved side by side."""

    centres: Tensor  # (heads, D)
    weights: Tensor  # (all states, D)
    biases: Tensor  # (all states,)

    def __init__(self, encoder: Encoder, sizes: Sequence[int], double: bool) -> None:
        super().__init__()
        self.encoder, self.sizes, self.double_precision = encoder, list(sizes), double
        self._starts = [0, *itertools.accumulate(sizes)]
        for name in ("centres", "weights", "biases"):
            self.register_buffer(name, torch.empty(0, dtype=torch.float64 if double else torch.float32))

    @staticmethod
    def of(decoder: Decoder) -> "FrozenDecoder":
        heads = [head.softmax_linear() for head in decoder.heads]
        centres = torch.stack([head.centre for head in heads])
        frozen = FrozenDecoder(decoder.encoder, [len(head.bias) for head in heads], centres.itemsize == 8)
        frozen.centres = centres
        frozen.weights = torch.cat([head.weight.T for head in heads])
        frozen.biases = torch.cat([head.bias for head in heads])
        return frozen

    def head(self, h: int) -> Head:
        index = h if len(self.sizes) > 1 else 0
        own = slice(*self._starts[index : index + 2])
        return Head(self.centres[index], self.weights[own].T, self.biases[own])

    def forward(self, observations: Tensor, h: int) -> Tensor:
        """Each state's logit: (rows, *observation_shape) -> (Z, rows)."""
        return self.head(h).logits(self.encoder.embed(observations))

    def decode(self, observations: Tensor, h: int) -> Tensor:
        return self.head(h).decode(self.encoder.embed(observations))

    def arguments(self) -> dict[str, Any]:
        return {"encoder": self.encoder, "sizes": self.sizes, "double": self.double_precision}
