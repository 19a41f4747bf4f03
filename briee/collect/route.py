"""Where the optimistic policy leads: to which unknown pairs, and how surely."""

import numpy as np

from briee.planning.explorer import Explorer, Optimism

LIKELY = 0.05  # a state that fewer episodes arrive at is not counted as work


def missing_visits(optimism: Optimism, h: int, states: np.ndarray) -> np.ndarray:
    """How many more visits would bring each pair's bonus down to the threshold, were it to fall as 1/√n."""
    ratio = optimism.at(h)[states] / optimism.threshold
    return np.ceil((optimism.model.counts(h)[states] + 1) * np.maximum(ratio * ratio - 1, 0))


class Route:
    """The optimistic plan over `levels`. A pair is unknown if its bonus exceeds `threshold`."""

    def __init__(self, explorer: Explorer, threshold: float, levels: range) -> None:
        self.model, self.levels = explorer.data.model, levels
        self.optimism = explorer.optimism(threshold)
        self.q = explorer.plan(self.optimism, levels).tables
        self.actions: dict[int, np.ndarray] = {}
        self.frontier: dict[int, np.ndarray] = {}  # the states whose best action is unknown
        self.reach: dict[int, np.ndarray] = {}  # each state's probability of coming to an unknown pair
        self._kernels = {h: self.model.kernel(h) for h in levels}
        reach = np.zeros(explorer.decoder.states(min(levels.stop, self.model.horizon - 1)) + 1)
        for h in reversed(levels):
            self.actions[h] = self.q[h].argmax(1)
            chosen = np.arange(len(self.q[h])), self.actions[h]
            self.frontier[h] = self.optimism.at(h)[chosen] > 0
            onward, reach = self._kernels[h].expect(reach)[chosen], np.zeros(len(self.q[h]) + 1)
            self.reach[h] = np.maximum(onward, self.frontier[h], out=reach[:-1])

    def covers(self, h: int, states: np.ndarray) -> bool:
        return h in self.levels and states.max() < len(self.q[h])

    def chance(self) -> float:
        """That an episode meets an unknown pair."""
        return float(self.model.starts() @ self.reach[0])

    def onward(self, h: int) -> np.ndarray:
        """The optimistic value of where each pair leads, without its own bonus: (states, actions)."""
        if h + 1 not in self.levels:
            return np.zeros_like(self.q[h])
        return self._kernels[h].expect(np.append(self.q[h + 1].max(1), 0))

    def work(self, enough: float) -> tuple[float, float]:
        """The visits that are missing in the first unknown states that episodes meet, and in all that they
        would meet if they went on by known actions. The second sum stops once it is `enough`."""
        mass, first, total = self.model.starts(), 0.0, 0.0
        for h in self.levels:
            least = LIKELY * (1 if self.model.decoder.shared else mass.max())
            actions, frontier = self.actions[h].copy(), np.flatnonzero(self.frontier[h] & (mass > least))
            if len(frontier):
                missing = missing_visits(self.optimism, h, frontier)
                total, first = total + missing.sum(), first or missing.sum()
                actions[frontier] = np.where(missing > 0, -np.inf, self.q[h][frontier]).argmax(1)
                mass[frontier[missing.all(1)]] = 0
            if h + 1 == self.model.horizon or mass.sum() < LIKELY or (first and total >= enough):
                break
            occupancy = np.zeros_like(self.q[h])
            occupancy[np.arange(len(mass)), actions] = mass
            mass = self._kernels[h].push(occupancy, len(self.q[h + 1]))
        return float(first), float(total)
