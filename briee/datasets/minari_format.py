"""Datasets to and from Minari's local store, through Minari's own library. Nothing is downloaded."""

import logging
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from itertools import islice
from operator import getitem
from types import ModuleType
from typing import Any

import numpy as np
from gymnasium import spaces as gym

from briee.datasets import files
from briee.datasets.files import CHUNK_BYTES, UNKNOWN, Episodes, FieldSpace, Header, Spaces
from briee.experiment.errors import InputError

Keys = tuple[str | int, ...]


def is_minari_id(text: str) -> bool:
    return bool(re.fullmatch(r"([-\w][-\w/]*[-\w]/)?[-\w]+-v\d+", text))


def _minari() -> ModuleType:
    try:
        import minari
    except ImportError as error:
        raise InputError("Minari datasets need the extra `minari`: pip install 'briee[minari]'") from error
    return minari


def write_minari(name: str, chunks: Iterable[Episodes], spaces: Spaces, headers: dict[str, Header]) -> int:
    """Make the dataset `name`, whole or not at all, and return its number of episodes."""
    if not is_minari_id(name):
        raise InputError(f"{name} is not a valid Minari id. An id ends in a version, as in me/maze-v0")
    minari = _minari()
    observations = _nested({field.path: _space(field, headers[field.array]) for field in spaces.fields}, True)
    actions = gym.Discrete(spaces.num_actions, start=spaces.first_action)
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of authors, links and the like
            dataset = minari.create_dataset_from_buffers(
                name, [], observation_space=observations, action_space=actions, jpeg_encoding=False
            )
    except ValueError as error:
        raise InputError(str(error)) from error
    try:
        for chunk in chunks:
            buffers = (_buffer(chunk, row, spaces, UNKNOWN in headers) for row in range(files.size(chunk)))
            dataset.update_dataset_from_buffer(
                [minari.data_collector.EpisodeBuffer(**each) for each in buffers]
            )
    except BaseException:
        minari.delete_dataset(name)
        raise
    return dataset.storage.total_episodes


def _space(field: FieldSpace, header: Header) -> gym.Space:
    shape, dtype = header.shape[2:], header.dtype
    if field.sizes and shape:
        return gym.MultiDiscrete(np.reshape(field.sizes, shape), start=np.reshape(field.starts, shape))
    if field.sizes:
        return gym.Discrete(field.sizes[0], start=field.starts[0])
    low, high = (0, 1) if dtype.kind == "b" else (-np.inf, np.inf)
    if dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return gym.Box(low, high, shape, dtype.type)


def _nested(leaves: dict[Keys, Any], as_space: bool = False) -> Any:
    """The dicts and tuples that these paths lead through. A tuple that has lost a text becomes a dict."""
    if () in leaves:
        return leaves[()]
    parts = {
        key: _nested({path[1:]: leaf for path, leaf in leaves.items() if path[0] == key}, as_space)
        for key in dict.fromkeys(path[0] for path in leaves)
    }
    if parts.keys() == set(range(len(parts))):
        return (gym.Tuple if as_space else tuple)([parts[index] for index in range(len(parts))])
    return (gym.Dict if as_space else dict)({str(key): part for key, part in parts.items()})


def _buffer(chunk: Episodes, row: int, spaces: Spaces, with_unknown: bool) -> dict[str, Any]:
    steps = int((chunk["actions"][row] >= 0).sum())
    last, terminated = np.arange(steps) == steps - 1, bool(chunk["terminated"][row])
    return {
        "observations": _nested(
            {field.path: chunk[field.array][row, : steps + 1] for field in spaces.fields}
        ),
        "actions": chunk["actions"][row, :steps].astype(np.int64) + spaces.first_action,
        "rewards": chunk["rewards"][row, :steps],
        "terminations": last & terminated,
        "truncations": last & (not terminated),
        "infos": {UNKNOWN: np.append(False, last & chunk[UNKNOWN][row])} if with_unknown else {},
    }


class MinariEpisodes:
    """A local Minari dataset as the arrays of a dataset.npz, without the episodes that were cut short."""

    def __init__(self, name: str, horizon: int) -> None:
        self.name, self.horizon, self._warned = name, horizon, False
        try:
            self._dataset = dataset = _minari().load_dataset(name, download=False)
        except FileNotFoundError as error:
            raise InputError(f"{name} is neither a file nor a dataset in Minari's local store") from error
        except (ValueError, OSError) as error:
            raise InputError(f"{name} can't be read: {error}") from error
        if not isinstance(actions := dataset.action_space, gym.Discrete):
            raise InputError(f"actions in {name} come from {actions}, but BRIEE needs a Discrete space")
        leaves, episodes = dict(_leaves(dataset.observation_space, ())), dataset.total_episodes
        self.spaces = Spaces(tuple(leaves), int(actions.n), int(actions.start))
        self.headers = {
            field.array: Header((episodes, horizon + 1, *(space.shape or ())), False, np.dtype(space.dtype))
            for field, space in leaves.items()
        }
        self.headers["actions"] = self.headers["rewards"] = Header(
            (episodes, horizon), False, np.dtype(float)
        )
        self.headers["terminated"] = self.headers[UNKNOWN] = Header((episodes,), False, np.dtype(bool))

    def chunks(self, names: Sequence[str]) -> Iterator[Episodes]:
        most = max(CHUNK_BYTES // sum(self.headers[name].row_bytes for name in names), 1)
        episodes = (self._arrays(episode, names) for episode in self._whole_episodes())
        while rows := list(islice(episodes, most)):
            yield {name: np.stack([row[name] for row in rows]) for name in names}

    def _whole_episodes(self) -> Iterator[Any]:
        short = 0
        for episode in self._dataset.iterate_episodes():
            if (steps := len(episode.actions)) > self.horizon:
                raise InputError(
                    f"actions in {self.name} has an episode of {steps} steps, "
                    f"but the horizon is {self.horizon}"
                )
            if steps == self.horizon or episode.terminations[-1:].any():
                yield episode
            else:
                short += 1
        cause = f"actions in {self.name} has {short:,} episodes truncated before the horizon, {self.horizon}"
        if short and short == self._dataset.total_episodes:
            raise InputError(f"{cause}, and no others")
        if short and not self._warned:
            self._warned = True
            logging.getLogger("briee").warning("warning: %s; they are left out", cause)

    def _arrays(self, episode: Any, names: Sequence[str]) -> Episodes:
        steps, unknown = len(episode.actions), (episode.infos or {}).get(UNKNOWN, [False])
        actions = np.asarray(episode.actions, np.int64) - self.spaces.first_action
        if (actions < 0).any():
            raise InputError(f"actions in {self.name} holds {episode.actions.min()}, outside its space")
        arrays = {"actions": actions, "rewards": episode.rewards}
        arrays |= {
            field.array: reduce(getitem, field.path, episode.observations) for field in self.spaces.fields
        }
        padded = {"terminated": episode.terminations[-1], UNKNOWN: unknown[-1]}
        for name in arrays.keys() & names:
            array, (length, *shape) = np.asarray(arrays[name]), self.headers[name].shape[1:]
            if array.shape != (wanted := (steps + length - self.horizon, *shape)):
                raise InputError(
                    f"{name} in {self.name} has shape {array.shape} in an episode that needs {wanted}"
                )
            padded[name] = np.full((length, *shape), -1 if name == "actions" else 0, array.dtype)
            padded[name][: len(array)] = array
        return padded


def _leaves(space: gym.Space, path: Keys) -> Iterator[tuple[FieldSpace, gym.Space]]:
    match space:
        case gym.Dict() | gym.Tuple():
            for key, part in space.items() if isinstance(space, gym.Dict) else enumerate(space):
                yield from _leaves(part, (*path, key))
        case gym.Discrete():
            yield FieldSpace(path, (int(space.n),), (int(space.start),)), space
        case gym.MultiDiscrete():
            sizes, starts = space.nvec.ravel().tolist(), space.start.ravel().tolist()
            yield FieldSpace(path, tuple(sizes), tuple(starts)), space
        case gym.Box() | gym.MultiBinary():
            yield FieldSpace(path), space
