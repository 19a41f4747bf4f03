"""Find the runs under a folder."""

import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from briee.experiment.errors import InputError
from briee.experiment.store.defaults import completed
from briee.experiment.store.folder import RunFolder
from briee.experiment.store.settings import flatten, may_change, whole_number
from briee.experiment.store.storage import LOCK_NAME, read_json
from briee.experiment.store.summary import goals, is_final, is_settled, reached_goal

Item = TypeVar("Item")


@dataclass
class StoredRun:
    """One run folder. Only a `finished` run has a `summary`; for any other, `note` says what happened."""

    folder: Path
    state: str  # finished, failed, interrupted, unfinished, unreadable or repeated
    note: str = ""
    config: dict[str, Any] = field(default_factory=dict)  # by dotted key
    choices: dict[str, str] = field(default_factory=dict)
    derived: Mapping[str, str] = field(default_factory=dict)
    inputs: Mapping[str, str] = field(default_factory=dict)
    summary: dict[str, Any] = field(default_factory=dict)

    @property
    def reached(self) -> bool:
        return reached_goal(self.summary)

    @property
    def has_goal(self) -> bool:
        return bool(goals(self.summary))

    @property
    def settled(self) -> bool:
        return is_settled(self.summary)

    def history(self) -> list[dict[str, Any]]:
        """The run's metrics. A damaged file costs its curve, not the report."""
        try:
            return RunFolder(self.folder).read_rows()
        except InputError as error:
            print(f"warning: {error}", file=sys.stderr)
            return []

    @cached_property
    def settings(self) -> dict[str, str]:
        """What tells this run's experiment from another: all but seed, device, budget and tracking."""
        # A derived value may follow the seed, so its expression stands for it.
        below = tuple(f"{key}." for key in self.derived)
        chosen = {
            key: str(int(value) if isinstance(value, float) and value.is_integer() else value)  # 1e2 is 100
            for key, value in {**self.config, **self.derived}.items()
            if not (key in ("seed", "device") or key.startswith(below) or may_change(key))
        }
        return chosen | self.choices


def find_runs(root: Path) -> list[StoredRun]:
    """Every run at or below `root`, in the order of their paths."""
    runs = []
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = sorted(name for name in subfolders if name != "wandb" and not name.startswith("."))
        if {LOCK_NAME, "status.json", "summary.json"} & set(names):
            runs.append(_read_run(RunFolder(Path(folder))))
    _tell_edited_files_apart(runs)
    _mark_repeats(runs)
    return runs


def grouped(items: Iterable[Item], key: Callable[[Item], Any]) -> dict[Any, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def _read_run(files: RunFolder) -> StoredRun:
    try:
        if (stored := files.read_config()) is None:
            return StoredRun(
                files.path, "unfinished", "it has no config.json: it is starting, or was killed as it did"
            )
        stored = completed(stored)
        run = StoredRun(files.path, "unfinished", "it is still running, or was killed")
        run.config, run.choices = flatten(stored.config), dict(stored.choices)
        run.derived, run.inputs = stored.derived, stored.inputs
        summary = files.read_summary()
        if summary and is_final(summary, whole_number(run.config.get("stop.episodes", summary["budget"]))):
            run.state, run.note, run.summary = "finished", "", summary
        elif (status := read_json(files.status)) and status["state"] == "failed":
            run.state, run.note = "failed", status["error"]
        elif status and status["state"] == "interrupted":
            run.state, run.note = "interrupted", "launch it again to resume"
        return run
    except InputError as error:
        return StoredRun(files.path, "unreadable", str(error))
    except KeyError as error:
        return StoredRun(files.path, "unreadable", f"its files lack the key {error}")


def _tell_edited_files_apart(runs: Sequence[StoredRun]) -> None:
    """Where runs read different content from one path, add its digest to their setting."""
    reads = [
        (run, key) for run in runs for key in run.inputs if key in run.settings and key not in run.derived
    ]
    for of_path in grouped(reads, lambda read: read[0].settings[read[1]]).values():
        if len({run.inputs[key] for run, key in of_path}) > 1:
            for run, key in of_path:
                run.settings[key] += f"@{run.inputs[key][:8]}"


def _mark_repeats(runs: Sequence[StoredRun]) -> None:
    """Two runs of one seed are one sample. Count the one that got furthest."""
    finished = (run for run in runs if run.state == "finished" and "seed" in run.config)
    by_sample = grouped(finished, lambda run: (str(run.config["seed"]), *sorted(run.settings.items())))
    for copies in by_sample.values():
        counted = max(copies, key=lambda run: (run.reached, run.settled, run.summary["episodes"]))
        for run in copies:
            if run is not counted:
                run.state, run.summary = "repeated", {}
                run.note = f"same seed and settings as {counted.folder}"
