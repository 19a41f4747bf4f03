"""Where the game starts: from states by appearance if the data trust them, and otherwise from one state."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch

from briee.collect.data import Data
from briee.networks.decoders import Decoder
from briee.networks.heads import EUCLIDEAN, Head, Metric, Prototypes
from briee.replearn.appearance import Noise, recurring_directions, residual_noise
from briee.replearn.clustering import Guess, cluster
from briee.replearn.game import FEW_STATES, is_learned
from briee.replearn.relevance import MULTIPLIED, exogenous_features, is_affordable
from briee.replearn.survey import Survey, levels_look_alike
from briee.replearn.trust import is_trusted

TRIAL_ROWS = 4096  # of a level; appearance that these have not made trustworthy never will be


class Start:
    """`noise` is None while appearance is not trusted. Unless `by_appearance`, it never is."""

    def __init__(self, by_appearance: bool) -> None:
        self.by_appearance = by_appearance
        self.noise: Noise | None = None
        self.metric = EUCLIDEAN

    def reconsider(self, decoder: Decoder, data: Data, learned: bool) -> bool:
        """Choose the start afresh from today's data, and say whether the decoder was reset.

        Once the game has `learned` a state, its heads stay, and at most the prototypes go.
        """
        if self._ignore_exogenous(decoder, data):
            return True
        if (learned and self.noise is None) or not (survey := Survey.of(data, self.metric)):
            return False
        if self.noise is not None and not learned:
            self._measure_noise(decoder, data, survey, self.noise)
        states = data.labels["state"]
        trusted = self.noise is not None and is_trusted(survey, data, states, decoder.shared, self.noise)
        if learned:
            if not trusted:
                self.noise, self.metric = None, EUCLIDEAN
                _clear(decoder, data, lambda head: isinstance(head, Prototypes))
            return False
        shared = survey.favours_sharing(decoder, data)
        worth_trying = not trusted or self._improves(survey.noise, shared != decoder.shared)
        if worth_trying and self._try_appearance(decoder, data, survey, shared):
            return True
        exact = self.noise is not None and not self.noise.mean
        if trusted and (decoder.total_states > 1.1 * len(decoder.heads) or (decoder.shared and exact)):
            return False
        # Appearance has nothing to say, so it is for the dynamics to show that levels are alike.
        if (shared := levels_look_alike(decoder, data)) == decoder.shared and trusted:
            return False
        self.noise, self.metric = None, EUCLIDEAN
        decoder.reset(shared)
        data.decode(decoder)
        return True

    def _ignore_exogenous(self, decoder: Decoder, data: Data) -> bool:
        """Take states by appearance in the features that matter, if those have changed."""
        known = self.metric.kept
        suspect = known is not None or _may_be_distracted(decoder, data)
        if not (suspect and self.by_appearance and decoder.encoder.is_linear):
            return False
        exogenous = exogenous_features(data, None if known is None else ~known.numpy(force=True))
        if exogenous is None or (known is None and not exogenous.any()):
            return False
        kept = torch.as_tensor(~exogenous, device=decoder.device)
        if (known is not None and kept.equal(known)) or not (survey := Survey.of(data, Metric(kept))):
            return False
        return self._try_appearance(decoder, data, survey, survey.favours_sharing(decoder, data))

    def may_be_multiplied(self, decoder: Decoder, data: Data) -> bool:
        """Whether appearance has so many states that chance may have multiplied them."""
        many = max(len(head.bias) for head in decoder.heads) > MULTIPLIED * FEW_STATES
        ignores = self.metric.kept is not None and not self.metric.kept.all()
        affordable = not ignores and is_affordable(data.rows.size, decoder.total_states, data.num_actions)
        return self.noise is not None and many and not affordable and _by_chance(data)

    def stress_recurring(self, decoder: Decoder, data: Data) -> None:
        """Give more weight to the directions that have told the states of many levels apart."""
        heads = [head for head in decoder.heads if isinstance(head, Prototypes) and len(head.bias) > 1]
        if not (self.noise and self.noise.mean and heads and decoder.encoder.is_linear):
            return
        if (stress := recurring_directions(heads, self.noise)) is None or not (survey := Survey.of(data)):
            return
        self.metric = self.metric._replace(stress=stress)
        self._measure_noise(decoder, data, survey, self.noise, refit=True)

    def _improves(self, new: Noise, changes_sharing: bool) -> bool:
        """Whether a survey tells states apart more finely, or about as finely with another sharing."""
        assert self.noise is not None
        finer = new.mean < self.noise.mean - self.noise.deviation / 2
        return finer or (changes_sharing and new.mean < self.noise.radius())

    def _measure_noise(
        self, decoder: Decoder, data: Data, survey: Survey, old: Noise, refit: bool = False
    ) -> None:
        # A level that has only just been reached has no prototypes yet, and its states would pass for noise.
        clustered = [isinstance(decoder.heads[decoder.head_of(h)], Prototypes) for h in range(data.horizon)]
        sample = survey.sample[np.array(clustered)[data.labels["level"][survey.sample]]]
        level, states = (data.labels[name][sample] for name in ("level", "state"))
        states = torch.as_tensor(states * data.horizon + level * (not decoder.shared), device=decoder.device)
        new = residual_noise(self.metric(data.features(sample)), states, old)
        if refit or abs(new.radius() - old.radius()) > old.deviation / 2:
            self.noise = new
            self.refit(decoder, data, range(len(decoder.heads)))

    def follow_trunk(self, decoder: Decoder, data: Data, learned: bool) -> None:
        """Find the prototypes again in a trunk's new features. Otherwise the game gets the small heads."""
        trusted, self.noise = self.noise is not None, None
        if trusted and not learned and (survey := Survey.of(data)):
            self._try_appearance(decoder, data, survey, decoder.shared)
        if trusted and self.noise is None:
            _clear(decoder, data, lambda head: len(head.bias) > FEW_STATES)

    def _try_appearance(self, decoder: Decoder, data: Data, survey: Survey, share: bool) -> bool:
        too_late = (
            self.noise is None
            and survey.metric.kept is None
            and np.bincount(data.labels["level"]).max() > TRIAL_ROWS
        )
        if not self.by_appearance or too_late:
            return False
        if not (survey.distinct or decoder.encoder.is_linear):
            return False  # a trunk would learn whatever outliers became states
        for shared in dict.fromkeys([share, bool(decoder.share_levels)]):
            heads, states = _clustered(data, survey, shared, decoder.most_states(shared))
            if is_trusted(survey, data, states, shared, survey.noise):
                self.noise, self.metric = survey.noise, survey.metric
                decoder.reset(shared)
                for number, head in heads.items():
                    decoder.set_head(number, head)
                data.decode(decoder)
                return True
        return False

    def refit(self, decoder: Decoder, data: Data, numbers: Iterable[int]) -> None:
        """Move these heads' prototypes to the means of their states, or give them their first."""
        if self.noise is None:
            return
        has_prototypes = {
            n: isinstance(decoder.heads[n], Prototypes) for n in numbers if not is_learned(decoder.heads[n])
        }
        indices = data.by_head(
            [n for n, has in has_prototypes.items() if self.noise.mean or not has], decoder.shared
        )

        def guess(number: int) -> Guess:
            states = torch.as_tensor(data.labels["state"][indices[number]], device=decoder.device)
            return Guess(data.features(indices[number]), states if has_prototypes[number] else None)

        heads = cluster(map(guess, indices), self.noise, decoder.most_states(decoder.shared), self.metric)
        for number, head in zip(indices, heads, strict=True):
            decoder.set_head(number, head)
        data.decode(decoder)

    def state_dict(self) -> dict[str, Any]:
        return {"noise": self.noise, "metric": list(self.metric), "by_appearance": self.by_appearance}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.noise = state["noise"] and Noise(*state["noise"])
        self.metric, self.by_appearance = Metric(*state["metric"]), state["by_appearance"]


def _clear(decoder: Decoder, data: Data, condition: Callable[[Head | Prototypes], bool]) -> None:
    """Leave the heads that meet `condition` with one state."""
    for number, head in enumerate(decoder.heads):
        if condition(head):
            decoder.set_head(number, Head.constant(decoder.encoder.width, decoder.device))
    data.decode(decoder)


def _clustered(
    data: Data, survey: Survey, shared: bool, most: int
) -> tuple[dict[int, Prototypes], np.ndarray]:
    """Fresh prototypes for each head that has observations, and the states that they give all those."""
    indices = data.by_head(range(1 if shared else data.horizon), shared)
    found = cluster(
        (Guess(data.features(index)) for index in indices.values()), survey.noise, most, survey.metric
    )
    heads, states = dict(zip(indices, found, strict=True)), np.zeros(data.labels.size, np.int64)
    data.label(states, indices, lambda features, number: heads[number].decode(features))
    return heads, states


def _may_be_distracted(decoder: Decoder, data: Data) -> bool:
    """Whether appearance tells no states apart, or so many that chance may have multiplied them."""
    if not any(isinstance(head, Prototypes) and len(head.bias) > 1 for head in decoder.heads):
        return True
    return decoder.shared and decoder.total_states > FEW_STATES and _by_chance(data)


def _by_chance(data: Data) -> bool:
    """Whether first states or shared transitions are random. A stray state from noise is no sign of that."""
    edges, pairs = data.model.pooled, len(np.unique(data.model.pooled["pair"]))
    return bool(data.model.starts().max() < 0.8 or edges.size - pairs > 0.05 * (edges["count"].sum() - pairs))
