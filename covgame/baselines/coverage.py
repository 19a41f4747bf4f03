"""Earlier ways to cover a target. Both planners use CovGame's policy player and its pooled model."""

from dataclasses import field

import numpy as np
from pydantic import NonNegativeFloat, SkipValidation
from pydantic.dataclasses import dataclass

from covgame.explorer import LONGEST_ROUND, Round, Situation, best_response
from covgame.ucbvi import PolicyPlayer, Ucbvi


class Uniform:
    """Every action with equal probability."""

    def next_round(self, situation: Situation) -> Round:
        return Round(np.ones(situation.experience.counts.shape), LONGEST_ROUND)


@dataclass(frozen=True, config={"extra": "forbid", "arbitrary_types_allowed": True})
class Gosprl:
    """GOSPRL in episodic form: a regret minimiser on the reward 1{n < c}.

    Tarbouriech et al. (2021), *A Provably Efficient Sample Collection Strategy for Reinforcement Learning*.
    """

    player: SkipValidation[PolicyPlayer] = field(default_factory=Ucbvi)
    change: NonNegativeFloat = 0.25

    def next_round(self, situation: Situation) -> Round:
        return best_response(self.player, situation, np.sign(situation.missing), self.change)


@dataclass(frozen=True, config={"extra": "forbid", "arbitrary_types_allowed": True})
class Learn2Explore:
    """One level at a time, in rounds whose quotas halve, with reward 1 on the pairs short of their quota.

    Wagenmaker et al. (2022), https://arxiv.org/abs/2108.02717.
    Three changes favour it over the paper's: it starts from the last level, whose episodes serve the earlier
    ones; it keeps its model when a pair meets its quota; and it plans afresh in place of replaying policies.
    """

    player: SkipValidation[PolicyPlayer] = field(default_factory=Ucbvi)
    change: NonNegativeFloat = 0.25

    def next_round(self, situation: Situation) -> Round:
        missing = situation.missing
        h = np.flatnonzero(missing.any((1, 2)))[-1]
        share = missing[h] / np.maximum(situation.target[h], 1)
        left_after_round = 2 ** (np.ceil(np.log2(share.max())) - 1)
        reward = np.zeros(missing.shape)
        reward[h] = share > left_after_round
        return best_response(self.player, situation, reward, self.change)
