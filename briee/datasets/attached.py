"""The datasets of one run, as its loop uses them: the one that it is given, and the one that it records."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import torch

from briee.collect.sampler import Sampler
from briee.datasets.files import FILE_NAME, Episodes
from briee.datasets.recording import RecordingSampler, episode_bytes, spaces_of
from briee.datasets.writer import DatasetWriter
from briee.experiment.errors import InputError
from briee.experiment.record import Record
from briee.interfaces import Agent, Environment, Metrics, Objective, Stateful
from briee.runtime.devices import derive_seed

FIRST_EPISODES = 10_000  # must fit on the disk under the default budget, which few runs spend


@runtime_checkable
class JudgesDataset(Protocol):
    """An objective that is about the run's dataset, which is therefore always recorded."""

    least_episodes: int

    def review(self, env: Environment, dataset: Callable[[], Iterable[Episodes]], last: bool) -> Metrics:
        """Called after the given episodes and after every round; `last` once the budget is spent."""


class Datasets:
    def __init__(
        self, env: Environment, agent: Agent, objective: Objective | None, record: Record,
        source: Path | str | None, save: bool,
    ) -> None:  # fmt: skip
        output = record.folder and (record.folder / FILE_NAME).resolve()
        if source is not None and Path(source).resolve() == output:
            raise InputError(f"{source} is this run's own dataset: learn from it in another folder")
        self.env, self.judge = env, objective if isinstance(objective, JudgesDataset) else None
        self.writer = DatasetWriter(record, spaces_of(env)) if save or self.judge else None
        self.offline = None
        if source is not None:  # most runs have none, and need not wait for Gymnasium and the readers
            from briee.datasets.given import GivenDataset
            from briee.datasets.learning import Offline

            self.offline = Offline(agent, env, GivenDataset(source, env), self.writer)

    def require_disk(self, budget: int, deliberate: bool) -> None:
        """The whole budget must fit if it is `deliberate`. Otherwise the writer stops in time."""
        if self.writer:
            least = max(FIRST_EPISODES, self.judge.least_episodes if self.judge else 0)
            given = self.offline.given.episodes if self.offline else 0
            self.writer.require_disk(
                budget if deliberate else min(budget, least), episode_bytes(self.env), given
            )

    def sampler(self, seed: int, budget: int, device: torch.device) -> Sampler:
        if self.offline:  # or a run with the same seed would only repeat the episodes that it was given
            seed = derive_seed(seed, int(self.offline.given.digest, 16))
        if self.writer:
            return RecordingSampler(self.env, seed, budget, device, self.writer)
        return Sampler(self.env, seed, budget, device)

    def review(self, last: bool = False) -> Metrics:
        return self.judge.review(self.env, self.writer.chunks, last) if self.judge and self.writer else {}

    @property
    def facts(self) -> dict[str, Any]:
        return {
            "the digest of the given dataset": self.offline and self.offline.given.digest,
            "save_dataset": bool(self.writer),
        }

    @property
    def summary(self) -> dict[str, Any]:
        return {"given_episodes": self.offline.given.episodes} if self.offline else {}

    @property
    def parts(self) -> dict[str, Stateful]:
        parts: dict[str, Stateful | None] = {"dataset": self.writer, "offline": self.offline}
        return {name: part for name, part in parts.items() if part}
