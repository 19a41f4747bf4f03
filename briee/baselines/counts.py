"""LSVI-UCB on one-hot features, where the Gram matrix is diagonal and counts are all that the data hold."""

from collections.abc import Mapping
from typing import Any

import torch

from briee.baselines.buffer import mapped
from briee.collect.rows import Rows
from briee.experiment.limits import require_memory
from briee.interfaces import Problem
from briee.planning.lsvi import LinearQ


class Counts:
    """The visits and summed rewards of each (level, action, state), and how often it led to each state."""

    def __init__(self, problem: Problem, states: int) -> None:
        shape = (problem.horizon, problem.num_actions, states)
        require_memory(64 * shape[0] * shape[1] * states, f"{shape[0]} levels of {states} states")
        self.visits, self.rewards = torch.zeros(2, *shape, dtype=torch.float64, device=problem.device)
        self.edges = torch.zeros(0, dtype=torch.long, device=problem.device)  # sorted: pair × states + next
        self.edge_visits = self.visits.new_zeros(0)

    def add(self, new: Mapping[int, Rows]) -> None:
        """Rows whose states are integers."""
        _, actions, states = self.visits.shape
        edges = []
        for h, rows in new.items():
            pairs = (h * actions + rows.actions) * states + rows.states
            rewards = rows.rewards.double()
            self.visits.view(-1).index_add_(0, pairs, torch.ones_like(rewards))
            self.rewards.view(-1).index_add_(0, pairs, rewards)
            edges.append((pairs * states + rows.next_states)[~rows.terminated])
        self.edges, places = torch.cat([self.edges, *edges]).unique(return_inverse=True)
        visits = torch.nn.functional.pad(self.edge_visits, (0, len(places) - len(self.edge_visits)), value=1)
        self.edge_visits = visits.new_zeros(len(self.edges)).index_add_(0, places, visits)

    def plan(self, ridge: float, bonus: float = 0.0) -> LinearQ:
        """Q by level, action and state: ridge regression towards the level's mean target, and the bonus."""
        horizon, actions, states = self.visits.shape
        starts = torch.arange(horizon + 1, device=self.edges.device) * actions * states * states
        sizes = torch.searchsorted(self.edges, starts).diff().tolist()
        columns = self.edges // states, self.edges % states, self.edge_visits
        levels = list(zip(*(column.split(sizes) for column in columns), strict=True))
        q, values, shrunk = self.rewards.clone(), self.visits.new_zeros(states), 1 / (self.visits + ridge)
        rows = self.visits.sum((1, 2)).clamp(min=1)
        for h in reversed(range(horizon)):
            pairs, arrivals, visits = levels[h]
            q.view(-1).index_add_(0, pairs, visits * values[arrivals])
            q[h] = (q[h] + ridge * q[h].sum() / rows[h]) * shrunk[h] + bonus * shrunk[h].sqrt()
            values = q[h].amax(0)
        return LinearQ(weights := q.float(), weights.new_zeros(horizon))

    def state_dict(self) -> dict[str, Any]:
        tables = {"visits": self.visits, "rewards": self.rewards}
        return tables | {"edges": self.edges, "edge_visits": self.edge_visits}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if "buffer" not in state:
            self.visits, self.rewards = state["visits"], state["rewards"]
            self.edges, self.edge_visits = state["edges"], state["edge_visits"]
            return
        for h, columns in state["buffer"].items():  # the first release kept every step, with one-hot states
            self.add(mapped({int(h): Rows(**columns)}, lambda states, _: states.argmax(1)))
