"""Step 1: follow the optimistic policy, and take uniform actions wherever the bonus is large."""

import math
from typing import Any

import numpy as np

from briee.collect.actions import FrontierActions, GreedyActions
from briee.collect.episodes import play
from briee.collect.route import Route
from briee.collect.sampler import Sampler
from briee.interfaces import Metrics
from briee.planning.explorer import Explorer
from briee.planning.latent_model import LatentModel

STALLED = 0.1  # if fewer episodes would meet an unknown pair, more pairs count as unknown
ROUND_WORK = 2  # a round's episodes for each missing visit in the first unknown states
GREEDY_SHARE = 0.25  # of the exploring steps
QUOTA_GROWTH = 1.5
ROUND_GROWTH = 0.25  # of the episodes so far, the most in a round under a shared head


class FrontierRollIns:
    """A pair is unknown while its bonus is above the elliptical bonus of `quota` visits.

    The quota rises when the policy can't reach an unknown pair, and starts again when new states appear.
    A round is as large as the work that the policy leads to, but at least `least_episodes`.
    """

    def __init__(self, first_quota: float = 1.0, least_episodes: int = 1) -> None:
        self.first_quota, self.least_episodes = math.ceil(first_quota), least_episodes
        self.quota, self.states = self.first_quota, 0
        self.untried_bonus = 0.0  # the largest seen, which gives a user's own bonus its scale
        self.greedy_due, self.greedy_length = 0.0, 1.0  # in steps
        self.uniform_steps: float | None = None  # of an episode of the last round

    def collect(self, sampler: Sampler, explorer: Explorer) -> Metrics:
        model = explorer.data.model
        if explorer.decoder.total_states > self.states:
            self.quota = self.first_quota
        self.states = explorer.decoder.total_states
        # A run may start with data, from a dataset or an older checkpoint, so a blank model comes first.
        asked = model if self.untried_bonus else LatentModel(explorer.decoder, model.num_actions)
        self.untried_bonus = max(self.untried_bonus, float(explorer.bonus(asked, 0).max()))
        route, reach, size = self._plan_round(sampler, explorer)
        before, steps, uniform_steps = sampler.episodes, model.steps, 0
        for batch in sampler.batches(size):
            choose = FrontierActions(explorer, route)
            uniform_steps += play(sampler, explorer.decoder, explorer.data, batch, choose, reach > 0)[1]
        self.uniform_steps = max(uniform_steps / (sampler.episodes - before), 1)
        if model.pooled.stochastic and any(model.reward_range):
            self._play_greedy(sampler, explorer, model.steps - steps)
        return {"quota": self.quota, "reach": reach, "bonus": _mean_bonus(explorer)}

    def _plan_round(self, sampler: Sampler, explorer: Explorer) -> tuple[Route, float, int]:
        """The route, its probability of meeting an unknown pair, and the round's episodes."""
        model, horizon = explorer.data.model, sampler.horizon
        # Every round plans and may refit, so rounds grow with the run, as far as there is work for them.
        wanted = sampler.episodes / max(2 * horizon, 20)
        while True:
            threshold = (self.untried_bonus or 1) / math.sqrt(self.quota + 0.5)
            route, endless = Route(explorer, threshold, range(horizon)), self.quota > model.steps
            reach = route.chance()
            if reach >= STALLED or endless:
                # Under a shared head an episode finds further work by itself.
                first, total = route.work(0 if explorer.decoder.shared else wanted / 2)
                unbounded = explorer.decoder.shared or endless
                room = math.inf if unbounded else max(2 * total, 4 * model.num_actions)
                if room >= wanted or self.quota == self.first_quota:
                    size = max(ROUND_WORK * first / (self.uniform_steps or horizon), min(wanted, room))
                    if explorer.decoder.shared:  # after a few short episodes, that estimate is far too large
                        size = min(size, ROUND_GROWTH * sampler.episodes + 1)
                    return route, reach, math.ceil(max(size, self.least_episodes))
            self.quota = math.ceil(QUOTA_GROWTH * self.quota)

    def _play_greedy(self, sampler: Sampler, explorer: Explorer, explored_steps: int) -> None:
        """Give the policy without the bonus its share of the steps.

        A shared state with several outcomes may mix true states, and only the policy's own steps show which
        of them it meets.
        """
        model = explorer.data.model
        self.greedy_due += GREEDY_SHARE * explored_steps
        for batch in sampler.batches(int(min(self.greedy_due / self.greedy_length, sampler.episodes))):
            before, choose = model.steps, GreedyActions(explorer.plan(None).tables)
            play(sampler, explorer.decoder, explorer.data, batch, choose, may_abandon=True)
            self.greedy_length = (model.steps - before) / batch
            self.greedy_due -= model.steps - before

    def state_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


def _mean_bonus(explorer: Explorer) -> float:
    """Over the pairs of the last level."""
    return float(np.mean(explorer.bonus(explorer.data.model, explorer.data.horizon - 1)))
