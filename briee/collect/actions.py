"""What exploring episodes do at a step: follow the route, or try an unknown action."""

from typing import NamedTuple

import numpy as np
import torch

from briee.collect.route import Route, missing_visits
from briee.planning.explorer import Explorer

LOOKAHEAD, PLAN_EDGES = 8, 50_000  # a plan in mid-episode covers these levels, or more if the model is small
GOOD = 0.8  # of the best optimistic value
HOPELESS = 0.02  # an episode with less probability of meeting an unknown pair may end


class Choice(NamedTuple):
    """One entry for each running episode."""

    actions: np.ndarray
    uniform: np.ndarray  # the action is an exploratory one
    hopeful: np.ndarray  # the episode is worth going on with

    @staticmethod
    def following(actions: np.ndarray, hopeful: np.ndarray | None = None) -> "Choice":
        none = np.zeros(len(actions), bool)
        return Choice(actions, none, ~none if hopeful is None else hopeful)


def stratified_actions(missing: np.ndarray, episodes: int, rng: np.random.Generator) -> np.ndarray:
    """Actions for the episodes in one state, the most lacking first, and none more often than it is missing.

    Trying all actions takes log(actions) times fewer episodes than with independent draws.
    """
    actions = np.repeat(np.arange(len(missing)), np.minimum(missing, episodes).astype(int))
    lacking = missing[actions] - np.arange(len(actions)) + np.searchsorted(actions, actions)
    actions = actions[(rng.random(len(actions)) - lacking).argsort()]
    return np.resize(actions, episodes) if missing.all() else actions[:episodes]


def spread_actions(q: np.ndarray, states: np.ndarray) -> np.ndarray:
    """The episodes in one state take turns among its good actions, or they would all find the same work."""
    order, turn = states.argsort(kind="stable"), np.zeros_like(states)
    turn[order] = np.arange(len(states)) - np.searchsorted(states[order], states[order])
    good = np.maximum((q > GOOD * q.max(1, keepdims=True)).sum(1), 1)
    return (-q).argsort(1, kind="stable")[np.arange(len(q)), turn % good]


class FrontierActions:
    """For one batch. An episode is hopeful while an unknown pair is within its reach."""

    def __init__(self, explorer: Explorer, route: Route) -> None:
        self.explorer, self.route = explorer, route
        self.rng = np.random.default_rng(int(torch.randint(2**62, (), device="cpu")))
        self.outdated = False  # a pair has become known since the route was planned

    def __call__(self, states: np.ndarray, h: int) -> Choice:
        route, shared = self.route, self.explorer.decoder.shared
        if not shared and route.covers(h, states) and not route.optimism.at(h).any():
            return Choice.following(route.actions[h][states], route.reach[h][states] > HOPELESS)
        missing = missing_visits(self.explorer.optimism(route.optimism.threshold), h, states)
        at_frontier = missing.max(1) > 0
        if shared and not at_frontier.all() and (self.outdated or not route.covers(h, states)):
            self.route, self.outdated = (route := self._replan(states, h)), False
        actions, hopeful = np.zeros(len(states), np.int64), at_frontier
        if h in route.levels:
            planned = np.minimum(states, len(route.q[h]) - 1)  # all the actions of a newer state are unknown
            q = np.where(missing > 0, -np.inf, route.q[h][planned])
            actions = spread_actions(q, states) if shared and len(states) > 1 else q.argmax(1)
            hopeful = at_frontier | (route.reach[h][planned] > HOPELESS)
        uniform = np.zeros(len(states), bool)
        for state in set(states[at_frontier].tolist()):
            members = self.rng.permutation(np.flatnonzero(states == state))
            lacking = missing[members[0]]
            taken = stratified_actions(lacking, len(members), self.rng)
            actions[members[: len(taken)]], uniform[members[: len(taken)]] = taken, True
            if len(spare := members[len(taken) :]) and not shared:
                self._spread_spare(actions, spare, state, h)
            self.outdated |= bool((np.bincount(taken, minlength=len(lacking)) >= lacking)[taken].any())
        return Choice(actions, uniform, hopeful)

    def _spread_spare(self, actions: np.ndarray, spare: np.ndarray, state: int, h: int) -> None:
        """One action for all the episodes left over in a state would only make it seem well visited."""
        onward = self.route.onward(h).take(np.full(len(spare), state), 0, mode="clip")
        actions[spare] = spread_actions(onward + 1e-12, np.zeros_like(spare))  # zero values must tie too

    def _replan(self, states: np.ndarray, h: int) -> Route:
        """Plan just far enough ahead for every episode to see an unknown pair."""
        model = self.explorer.data.model
        levels = max(LOOKAHEAD, PLAN_EDGES // (model.pooled.size + 500))
        while True:
            ahead = range(h, min(h + levels, model.horizon))
            route = Route(self.explorer, self.route.optimism.threshold, ahead)
            if ahead.stop == model.horizon or route.reach[h][states].all():
                return route
            levels *= 4


class GreedyActions:
    """The best actions of a plan, for one batch. It is hopeful for as long as it keeps meeting new states."""

    def __init__(self, tables: dict[int, np.ndarray]) -> None:
        self.tables, self.news_at = tables, 0
        self.met: set[int] = set()

    def __call__(self, states: np.ndarray, h: int) -> Choice:
        if not self.met.issuperset(present := states.tolist()):
            self.met, self.news_at = self.met.union(present), h
        table = self.tables[h]  # a state that is newer than the plan takes action 0
        actions = table.take(states, 0, mode="clip").argmax(1) * (states < len(table))
        return Choice.following(actions, np.full(len(states), h <= self.news_at + LOOKAHEAD))
