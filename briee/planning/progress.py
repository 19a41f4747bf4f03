"""Whether a run has anything left to learn, and whether it will ever get there."""

from typing import Any

import numpy as np

from briee.collect.data import Data
from briee.networks.decoders import Decoder
from briee.networks.heads import Head, Prototypes
from briee.planning.edges import END
from briee.planning.latent_model import LatentModel

SETTLED = 0.01  # the change in the expected return, as a share of it, that counts as news
# The quota of visits at which nothing is left to explore. The game needs far more rows than appearance does.
QUOTA_BY_APPEARANCE, QUOTA_BY_GAME = 4, 128
EVERY_LEVEL_STEPS = 50_000  # up to here, a shared model must also have been tried at every level
MANY_STATES, MANY_LEARNED_STATES = 3000, 128  # of one head
CONTINUUM_STEPS, GRADUAL = 20_000, 0.25  # a step's squared length, as a share of the observations' variance


class Progress:
    """Remembers when the states or the expected return last changed."""

    def __init__(self) -> None:
        self.steps, self.states, self.value = 0, 0, 0.0
        self.looked = False  # for a continuum

    def note(self, model: LatentModel, value: float) -> None:
        scale = max(abs(value), model.reward_scale / 4)
        if (
            model.decoder.total_states > (1 + SETTLED) * self.states
            or abs(value - self.value) > SETTLED * scale
        ):
            self.steps, self.states, self.value = model.steps, model.decoder.total_states, value

    def converged(self, model: LatentModel, quota: float) -> bool:
        """True once the last half of all steps has changed nothing, with the pairs well visited."""
        decoder = model.decoder
        by_appearance = all(isinstance(head, Prototypes) for head in decoder.heads if len(head.bias) > 1)
        # Appearance that shows a single state may hide others, unless it has no noise.
        exact = all(isinstance(head, Prototypes) and not head.noise for head in decoder.heads[:1])
        by_appearance &= exact or decoder.total_states >= 2 * len(decoder.heads)
        needed: float = QUOTA_BY_APPEARANCE if by_appearance else QUOTA_BY_GAME
        if exact and decoder.shared and not model.pooled.stochastic:
            needed = 1  # one visit has told all about every pair
        if decoder.shared and model.steps < EVERY_LEVEL_STEPS:
            needed = max(needed, model.horizon)
        return quota > needed and model.steps >= 2 * self.steps

    def warning(self, decoder: Decoder, data: Data) -> str | None:
        head = max(decoder.heads, key=lambda head: len(head.bias))
        many = len(head.bias) >= (MANY_STATES if isinstance(head, Prototypes) else MANY_LEARNED_STATES)
        if not (many or self._meets_continuum(head, data)):
            return None
        return (
            f"states keep appearing ({decoder.total_states:,} so far), so this task may have no small latent "
            "space. Try env.reset_seed=0 to fix a procedural layout, a shorter env.horizon, or a wrapper "
            "that rounds continuous observations"
        )

    def _meets_continuum(self, head: Head | Prototypes, data: Data) -> bool:
        """Whether a step barely moves the observation, and yet appearance has found no states. Asked once."""
        if self.looked or data.model.steps < CONTINUUM_STEPS:
            return False
        self.looked, rows = True, np.flatnonzero(data.rows["target"] != END)[-1024:]
        if not len(rows) or (isinstance(head, Prototypes) and (not head.noise or data.model.decoder.shared)):
            return False
        before, after = (data.observations[data.rows[name][rows]] for name in ("source", "target"))
        return bool((after - before).square().mean() < GRADUAL * before.var(0).mean())

    def state_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
