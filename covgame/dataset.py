"""Episodes, in memory and as `dataset.npz`."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from briee.experiment.arrays import indices, read_archive, refuse, reward_numbers
from briee.experiment.errors import InputError
from briee.experiment.store.archive import write_archive
from covgame.compiling import compiled
from covgame.table import Table, edges_of, row_of


class Dataset(NamedTuple):
    """An episode that terminates keeps the state it ended in; after that, states and actions are -1."""

    states: np.ndarray  # (episodes, H + 1)
    actions: np.ndarray  # (episodes, H)
    rewards: np.ndarray  # (episodes, H)
    terminated: np.ndarray  # (episodes,); for the last step, the other arrays can't tell
    ending_unknown: np.ndarray  # (episodes,); `terminated` is a guess, as their source did not record it

    def between(self, start: int, stop: int | None) -> "Dataset":
        return Dataset(*(array[start:stop] for array in self))

    def save(self, path: Path | str) -> None:
        arrays = self._asdict()
        if not self.ending_unknown.any():
            del arrays["ending_unknown"]
        write_archive(path, **arrays)


def blank_dataset(episodes: int, horizon: int) -> Dataset:
    """Room for episodes. No page of it is touched before it is filled."""
    return Dataset(
        np.zeros((episodes, horizon + 1), np.int32),
        np.zeros((episodes, horizon), np.int32),
        np.zeros((episodes, horizon), np.float32),
        np.zeros(episodes, bool),
        np.zeros(episodes, bool),
    )


def dataset_bytes(episodes: int, horizon: int) -> int:
    return episodes * (12 * horizon + 6)


def read_dataset(source: Path | str | Dataset, shape: tuple[int, int, int], table: Table | None) -> Dataset:
    """A checked copy of the episodes in `source`, which must come from an MDP of `shape` (H, S, A)."""
    required, optional = Dataset._fields[:3], Dataset._fields[3:]
    arrays = source._asdict() if isinstance(source, Dataset) else read_archive(source, required, optional)
    name = "the dataset" if isinstance(source, Dataset) else str(source)
    horizon, state_count, action_count = shape
    episodes = len(np.atleast_1d(arrays["states"]))
    for key, blank in blank_dataset(0, horizon)._asdict().items():
        if key in arrays and arrays[key].shape != (wanted := (episodes, *blank.shape[1:])):
            raise InputError(
                f"{key} in {name} has shape {arrays[key].shape}; horizon {horizon} needs {wanted}"
            )
    states = indices(arrays["states"], f"states in {name}", -1, state_count)
    actions = indices(arrays["actions"], f"actions in {name}", -1, action_count)
    rewards = np.ascontiguousarray(reward_numbers(arrays["rewards"], f"rewards in {name}"), np.float32)
    playing = np.logical_and.accumulate((actions >= 0) & (states[:, :-1] >= 0), axis=1)
    refuse(~playing & (actions >= 0), actions, f"actions in {name} must be -1 once an episode has ended")
    refuse(~playing[:, :1], actions, f"every episode in {name} needs a first state and action")

    terminated, ending_unknown = (
        indices(arrays.get(key, np.zeros(episodes)), f"{key} in {name}", 0, 2).astype(bool)
        for key in optional
    )
    stopped = ~playing[:, -1] | (states[:, -1] < 0)
    if "terminated" in arrays:
        rule = f"an episode in {name} may stop before the horizon only if terminated is true"
        refuse(stopped & ~terminated, terminated, rule)
    elif table is None or _may_end_or_go_on(table):
        ending_unknown = playing[:, -1]  # even where it shows, since steps picked by their outcome are biased
    dataset = Dataset(states, actions, rewards, terminated | stopped, ending_unknown)
    if table is not None:
        guessed = ending_unknown | ("terminated" not in arrays)
        dataset.terminated[guessed & (_first_impossible(table, dataset) == horizon - 1)] = True
        require_possible(table, dataset, f"{name} does not come from this MDP")
    return dataset


def _may_end_or_go_on(table: Table) -> bool:
    """Whether some step can reach one state both with and without terminating."""
    ended = table.successor >= table.states
    keys = table.edge_rows * table.states + table.successor % table.states
    return bool(np.isin(keys[ended], keys[~ended]).any())


def require_possible(table: Table, dataset: Dataset, meaning: str) -> None:
    """Raise an error that starts with `meaning` if `dataset` has a step that `table` calls impossible."""
    levels = _first_impossible(table, dataset)
    for episode in np.flatnonzero(levels < table.horizon)[:1]:
        h, states = levels[episode], dataset.states[episode]
        step = f"an episode started in state {states[0]}"
        if h >= 0:
            outcome = "ended the episode in" if ends(dataset, episode, h) else "led on to"
            step = f"at level {h}, action {dataset.actions[episode, h]} in state {states[h]} {outcome} "
            step += f"state {states[h + 1]}"
        raise InputError(f"{meaning}: {step}, which the transition table calls impossible")


@compiled()
def covering_episodes(dataset: Dataset, missing: np.ndarray) -> int:
    """How many of the first episodes make all the `missing` (H, S, A) visits, or all if they don't."""
    missing, left = missing.copy(), missing.sum()
    for episode in range(len(dataset.actions)):
        for h, action in enumerate(dataset.actions[episode]):
            if action >= 0 and missing[h, dataset.states[episode, h], action] > 0:
                missing[h, dataset.states[episode, h], action] -= 1
                left -= 1
        if left == 0:
            return episode + 1
    return len(dataset.actions)


@compiled(inline="always")
def ends(dataset: Dataset, episode: int, h: int) -> bool:
    """Whether the step at level h terminated the episode."""
    last = h + 1 == dataset.actions.shape[1]
    return dataset.terminated[episode] if last else dataset.actions[episode, h + 1] < 0


@compiled()
def _first_impossible(table: Table, dataset: Dataset) -> np.ndarray:
    """For each episode, the level of its first impossible step: -1 for the start, H for none."""
    levels = np.full(len(dataset.states), table.horizon)
    for episode in range(len(levels)):
        row, ended = len(table.total) - 1, False
        for h in range(-1, table.horizon):
            if h >= 0:
                row = row_of(table, h, dataset.states[episode, h], dataset.actions[episode, h])
                ended = ends(dataset, episode, h)
            after, possible = dataset.states[episode, h + 1], False
            for edge in edges_of(table, row):
                # Other programs may write -1 in place of the terminal state.
                same_state = after < 0 or table.successor[edge] % table.states == after
                possible |= same_state and ended == (table.successor[edge] >= table.states)
            if not possible:
                levels[episode] = h
            if ended or not possible:
                break
    return levels
