"""CovGame: an adversary weights the targets, and a policy player maximises the weights that it meets.

Al-Marjani, Tirinzoni and Kaufmann (2023), https://arxiv.org/abs/2306.13601.
"""

from dataclasses import field, replace
from typing import Any

import numpy as np
from pydantic import SkipValidation
from pydantic.dataclasses import dataclass

from covgame.explorer import Round, Situation
from covgame.hedge import Adversary, Hedge
from covgame.ucbvi import PolicyPlayer, Ucbvi


@dataclass(config={"extra": "forbid", "arbitrary_types_allowed": True})
class Game:
    """The two players. c is what was missing when the game began, and n counts the visits since then.

    `proven` gives `Ucbvi` and `Hedge` the constants of the proofs. Any other player is used as it is.
    """

    player: SkipValidation[PolicyPlayer] = field(default_factory=Ucbvi)
    adversary: SkipValidation[Adversary] = field(default_factory=Hedge)
    proven: bool = False

    def __post_init__(self) -> None:
        if self.proven and type(self.player) is Ucbvi:
            self.player = replace(self.player, proven=True)
        if self.proven and type(self.adversary) is Hedge:
            self.adversary = replace(self.adversary, proven=True)

    def _observe(self, situation: Situation) -> tuple[dict[str, Any], np.ndarray]:
        """The game's state, and the last episode's visits to the target set X."""
        game = situation.memory
        if not game:
            missing = situation.missing.ravel()
            X = np.flatnonzero(missing)
            game.update(X=X, c=missing[X], n=np.zeros(len(X)), before=situation.counts.ravel()[X])
        n = situation.counts.ravel()[game["X"]] - game["before"]
        visits, game["n"] = n - game["n"], n
        return game, visits

    def _respond(self, situation: Situation, triplets: np.ndarray, values: np.ndarray) -> Round:
        reward = np.zeros(situation.target.shape)
        reward.ravel()[triplets] = values
        return Round(self.player.plan(situation.experience.model, reward, situation.delta / 2))


class Vanilla(Game):
    """The reward is λ / c̃ and the loss is a visit / c̃, with c̃ = c / c_min."""

    def next_round(self, situation: Situation) -> Round:
        game, visits = self._observe(situation)
        c_tilde = game["c"] / game["c"].min()
        if "lambda" in game:
            game["lambda"] = self.adversary.update(game["lambda"], visits / c_tilde)
        else:
            game["lambda"] = self.adversary.start(len(visits))
        return self._respond(situation, game["X"], game["lambda"]["weights"] / c_tilde)


class Improved(Game):
    """The reward is λ on X_k = {c > 2^k · c_min}, and k rises once all outside it are met."""

    def next_round(self, situation: Situation) -> Round:
        game, visits = self._observe(situation)
        c, c_min = game["c"], game["c"].min()
        smallest_unmet = c[game["n"] < c].min()
        k = max(int(np.ceil(np.log2(smallest_unmet / c_min))) - 1, 0)
        if k == game.get("k"):
            game["lambda"] = self.adversary.update(game["lambda"], visits[game["tier"]])
        else:
            tier = np.flatnonzero(c > (c_min * 2**k if k else 0))
            game.update({"k": k, "tier": tier, "lambda": self.adversary.start(len(tier))})
        return self._respond(situation, game["X"][game["tier"]], game["lambda"]["weights"])
