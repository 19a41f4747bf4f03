"""The default RepLearn over a whole run: when to choose the start, refit a head, and train the trunk."""

from typing import Any

import numpy as np

from briee.collect.data import Data
from briee.interfaces import Metrics
from briee.networks.decoders import Decoder
from briee.replearn.coarsening import coarsen
from briee.replearn.config import GameSettings
from briee.replearn.game import GameResult, play
from briee.replearn.start import Start
from briee.replearn.survey import levels_look_alike
from briee.replearn.trunk import train_trunk

SURVEY_GROWTH, TRUNK_GROWTH = 1.5, 1.2  # of the stored rows
COARSENING_ROWS = 2048  # until then, a table of all looks has cost no more than the game would
FIRST_ROWS = 128  # which give a built-in trunk the scale of its input, before any trunk trains


class MinMaxRepLearn:
    """Refits a head once the rows of one of its states, or of the head before, have grown by `growth`."""

    def __init__(
        self, by_appearance: bool = True, growth: float = 0.3, game: GameSettings | None = None
    ) -> None:
        self.growth, self.game = growth, game or GameSettings()
        self.start = Start(by_appearance)
        self.learned = False  # the game has split a state
        self.fitted_at: dict[int, int] = {}  # the rows at each head's last fit
        self.surveyed_at, self.trained_at, self.trained_states = 0, 0, 0
        self.stressed_at = 0  # the states beyond one a head, when the metric was last chosen
        self.coarsened_at = COARSENING_ROWS // 2
        self.all_fitted_at = 0  # in steps
        self.at_bound: list[int] = []

    def fit(self, decoder: Decoder, data: Data) -> Metrics:
        if data.rows_ever > SURVEY_GROWTH * self.surveyed_at:
            self._survey(decoder, data)
        if (contrasts := decoder.total_states - len(decoder.heads)) > 4 * self.stressed_at + 8:
            self.stressed_at = contrasts
            self.start.stress_recurring(decoder, data)
        grown = self._grown(decoder, data)
        self.fitted_at |= dict.fromkeys(grown, data.rows_ever)
        if self.learned and data.model.steps > 2 * self.all_fitted_at:  # a head's rows may be at their limit
            grown, self.all_fitted_at = list(range(len(decoder.heads))), data.model.steps
        due = {head + step for head in grown for step in (0, 1) if head + step < len(decoder.heads)}
        results = self._refit(decoder, data, due)
        if self._trunk_is_due(decoder, data) and train_trunk(decoder, data, self.game):
            self.trained_at, self.trained_states = data.rows_ever, decoder.total_states
            self.start.follow_trunk(decoder, data, self.learned)
            in_use = {index for index, head in enumerate(decoder.heads) if len(head.bias) > 1}
            results += self._refit(decoder, data, due | in_use)
        return {
            "levels_fitted": len(due),
            "splits": sum(result.splits for result in results),
            "gap": max((result.gap for result in results), default=0.0 if due else None),
            "by_appearance": self.start.noise is not None,
        }

    def _survey(self, decoder: Decoder, data: Data) -> None:
        built_in = decoder.encoder.built_in and not decoder.encoder.is_linear
        if built_in and self.surveyed_at < FIRST_ROWS:
            decoder.encoder.calibrate(data.observations[np.arange(min(data.labels.size, 4096))])
            decoder.changed_trunk, self.start.noise, self.learned = True, None, False
            data.decode(decoder)
        self.surveyed_at = data.rows_ever
        if self.start.reconsider(decoder, data, self.learned):
            self.learned, self.fitted_at, self.at_bound = False, {}, []
        self._coarsen(decoder, data)

    def _coarsen(self, decoder: Decoder, data: Data) -> None:
        """Try for fewer states, if the levels turn out alike or chance may have multiplied the looks."""
        shared = decoder.shared or (self.learned and levels_look_alike(decoder, data))
        multiplied = data.rows_ever > 2 * self.coarsened_at and self.start.may_be_multiplied(decoder, data)
        if shared != decoder.shared or multiplied:
            self.coarsened_at = max(data.rows_ever, self.coarsened_at)
            if coarsen(decoder, data, self.game, shared):
                self.start, self.learned, self.fitted_at = Start(by_appearance=False), True, {}

    def _refit(self, decoder: Decoder, data: Data, heads: set[int]) -> list[GameResult]:
        self.start.refit(decoder, data, heads)
        results = play(decoder, data, heads, self.game)
        self.learned |= any(result.splits for result in results.values())
        at_bound = {head for head, result in results.items() if result.at_bound}
        self.at_bound = sorted({*self.at_bound} - heads | at_bound)
        return list(results.values())

    def _grown(self, decoder: Decoder, data: Data) -> list[int]:
        heads, width = len(decoder.heads), max(len(head.bias) for head in decoder.heads)
        head = data.rows["level"] * (not decoder.shared)
        since = np.array([self.fitted_at.get(index, 0) for index in range(heads)])
        keys = head * width + data.labels["state"][data.rows["source"]]
        rows = np.bincount(keys, minlength=heads * width).reshape(heads, width)
        new = np.bincount(keys, data.rows["number"] >= since[head], heads * width).reshape(heads, width)
        telling = (new * (new > self.growth * (rows - new))).sum(1)
        # Some state of a large head has always grown, so those rows must also be a share of all its rows.
        least = np.maximum(4, rows.sum(1) * self.growth * (0.35 if decoder.shared else 0.03))
        return np.flatnonzero(telling >= least).tolist()

    def _trunk_is_due(self, decoder: Decoder, data: Data) -> bool:
        if decoder.encoder.is_linear or not self.game.rounds or self.surveyed_at < FIRST_ROWS:
            return False
        new_states = self.start.noise is None and decoder.total_states > self.trained_states + 1
        return data.rows_ever > TRUNK_GROWTH * self.trained_at or new_states

    def advice(self, decoder: Decoder) -> str | None:
        if not self.at_bound or not decoder.latent_states:
            return None
        return (
            f"agent.latent_states={decoder.latent_states} is probably too few: the game has found more "
            f"states from level {self.at_bound[0]} on. Raise it, or set it to auto, and resume"
        )

    def state_dict(self) -> dict[str, Any]:
        progress = {name: value for name, value in vars(self).items() if name not in ("growth", "game")}
        return progress | {"start": self.start.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.start.load_state_dict(state["start"])
        vars(self).update({name: value for name, value in state.items() if name != "start"})
