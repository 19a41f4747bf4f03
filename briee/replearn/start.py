"""Where the game starts: from states by appearance if the data trust them, and otherwise from one state."""

from typing import Any

import numpy as np
import torch

from briee.collect.data import Data
from briee.networks.decoders import Decoder
from briee.networks.heads import Head, Prototypes
from briee.replearn.appearance import Noise, cluster, refine, residual_noise
from briee.replearn.survey import Survey, gap_across_levels

SHARING_NATS = 24.0  # far more than a split needs, since sharing is not undone
TRIAL_ROWS = 4096  # of a level; appearance that these have not made trustworthy never will be


class Start:
    """`noise` is None while appearance is not trusted. Unless `by_appearance`, it never is."""

    def __init__(self, by_appearance: bool) -> None:
        self.by_appearance = by_appearance
        self.noise: Noise | None = None

    def reconsider(self, decoder: Decoder, data: Data, learned: bool) -> bool:
        """Choose the start afresh from today's data, and say whether the decoder was reset.

        Once the game has `learned` a state, its heads stay, and at most the prototypes go.
        """
        if (learned and self.noise is None) or not (survey := Survey.of(data)):
            return False
        if self.noise is not None and not learned:
            self._measure_noise(decoder, data, survey, self.noise)
        states, bound = data.labels["state"], decoder.latent_states
        trusted = self.noise is not None and survey.trusts(data, states, decoder.shared, self.noise, bound)
        if learned:
            if not trusted:
                self._distrust(decoder, data)
            return False
        shared = survey.recurs if decoder.share_levels is None else decoder.share_levels
        worth_trying = not trusted or self._improves(survey.noise, shared != decoder.shared)
        if worth_trying and self._try_appearance(decoder, data, survey, shared):
            return True
        if trusted and (decoder.shared or decoder.total_states > 1.1 * data.horizon):
            return False
        # Appearance has nothing to say, so it is for the dynamics to show that levels are alike.
        alike = decoder.share_levels is None and gap_across_levels(data) > SHARING_NATS
        if not (shared := decoder.share_levels or alike) and trusted:
            return False
        self.noise = None
        decoder.reset(shared)
        data.decode(decoder)
        return True

    def _improves(self, new: Noise, changes_sharing: bool) -> bool:
        """Whether a survey tells states apart more finely, or about as finely with another sharing."""
        assert self.noise is not None
        finer = new.mean < self.noise.mean - self.noise.deviation / 2
        return finer or (changes_sharing and new.mean < self.noise.radius())

    def _distrust(self, decoder: Decoder, data: Data) -> None:
        self.noise = None
        for number, head in enumerate(decoder.heads):
            if isinstance(head, Prototypes):
                decoder.set_head(number, Head.constant(decoder.encoder.width, decoder.device))
        data.decode(decoder)

    def _measure_noise(self, decoder: Decoder, data: Data, survey: Survey, old: Noise) -> None:
        # A level that has only just been reached has no prototypes yet, and its states would pass for noise.
        clustered = [isinstance(decoder.heads[decoder.head_of(h)], Prototypes) for h in range(data.horizon)]
        sample = survey.sample[np.array(clustered)[data.labels["level"][survey.sample]]]
        level, states = (data.labels[name][sample] for name in ("level", "state"))
        states = torch.as_tensor(states * data.horizon + level * (not decoder.shared), device=decoder.device)
        new = residual_noise(data.features(sample), states, old)
        if abs(new.radius() - old.radius()) > old.deviation / 2:
            self.noise = new
            for number in range(len(decoder.heads)):
                self.refit(decoder, data, number)
            data.decode(decoder)

    def follow_trunk(self, decoder: Decoder, data: Data, learned: bool) -> None:
        """Find the prototypes again in a trunk's new features, or else leave its heads to the game."""
        trusted, self.noise = self.noise is not None, None
        if trusted and not learned and (survey := Survey.of(data)):
            self._try_appearance(decoder, data, survey, decoder.shared)

    def _try_appearance(self, decoder: Decoder, data: Data, survey: Survey, share: bool) -> bool:
        too_late = self.noise is None and np.bincount(data.labels["level"]).max() > TRIAL_ROWS
        if not self.by_appearance or too_late:
            return False
        if not (survey.distinct or decoder.encoder.is_linear):
            return False  # a trunk would learn whatever outliers became states
        for shared in dict.fromkeys([share, bool(decoder.share_levels)]):
            states, heads = np.zeros(data.labels.size, np.int64), {}
            for number in [0] if shared else np.unique(data.labels["level"]).tolist():
                index = data.at(range(data.horizon) if shared else range(number, number + 1))
                features = data.features(index)
                heads[number] = cluster(features, survey.noise, decoder.most_states(shared))
                states[index] = heads[number].decode(features).numpy(force=True)
            if survey.trusts(data, states, shared, survey.noise, decoder.latent_states):
                self.noise = survey.noise
                decoder.reset(shared)
                for number, head in heads.items():
                    decoder.set_head(number, head)
                data.decode(decoder)
                return True
        return False

    def refit(self, decoder: Decoder, data: Data, number: int) -> None:
        """Move a head's prototypes to the means of their states, or give it its first."""
        head, most = decoder.heads[number], decoder.most_states(decoder.shared)
        learned, exact = isinstance(head, Head) and len(head.bias) > 1, self.noise and not self.noise.mean
        if self.noise is None or learned or (exact and isinstance(head, Prototypes)):
            return
        if len(index := data.at(decoder.levels_of(number))):
            features = data.features(index)
            states = torch.as_tensor(data.labels["state"][index], device=decoder.device)
            if isinstance(head, Prototypes):
                decoder.set_head(number, refine(features, states, self.noise, head.centre, most))
            else:
                decoder.set_head(number, cluster(features, self.noise, most))

    def state_dict(self) -> dict[str, Any]:
        return {"noise": self.noise}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.noise = state["noise"] and Noise(*state["noise"])
