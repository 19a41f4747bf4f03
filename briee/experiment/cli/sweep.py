"""Where a sweep's jobs go, and how many run at once."""

import functools
import hashlib
import re
import shlex
from collections.abc import Collection, Iterable, Sequence
from importlib.util import find_spec
from typing import Any

from hydra.core.override_parser.types import Override
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf

from briee.experiment.cli.workers import worker_count
from briee.experiment.errors import InputError
from briee.experiment.store.settings import may_change

_LONGEST_FOLDER_NAME = 120


def require_right_mode(keys: Collection[str], sweeping: bool) -> None:
    """Hydra ignores the other mode's keys, so a job meant for Slurm would run on the login node."""
    if "hydra/launcher" in keys and not sweeping:
        raise InputError("hydra/launcher needs -m, even for one job")
    if sweeping and "hydra.run.dir" in keys and "hydra.sweep.dir" not in keys:
        raise InputError("a sweep ignores hydra.run.dir; give hydra.sweep.dir")
    if not sweeping and "hydra.sweep.dir" in keys and "hydra.run.dir" not in keys:
        raise InputError("hydra.sweep.dir needs -m; a single run's folder is hydra.run.dir")


def prepared(overrides: Sequence[Override], jobs: int) -> list[str]:
    """Teach Hydra the jobs' folders, and return the words that go before the user's."""
    swept = {override.key_or_group for override in overrides if override.is_sweep_override()}
    OmegaConf.register_new_resolver("job_folder", functools.partial(job_folder, swept=swept), replace=True)
    typed, words = {override.key_or_group: override.value() for override in overrides}, []
    if "hydra.sweep.dir" not in typed:
        words.append(f"++hydra.callbacks.folder._target_={__name__}.Announcement")
    if typed.get("hydra/launcher") == "joblib" and find_spec("joblib") and swept:
        words.append(f"hydra.launcher.n_jobs={worker_count(jobs)}")
    return words


def job_folder(words: Iterable[str], *, swept: Collection[str]) -> str:
    """A job's folder in its sweep, named by its settings so that adding seeds or budget moves nothing."""
    settings = sorted(word.lstrip("+") for word in words)
    name = ",".join(
        word for word in settings if (key := word.partition("=")[0]) in swept or not may_change(key)
    )
    safe = re.sub(r"[^\w.,=-]+", "_", name, flags=re.ASCII)[:_LONGEST_FOLDER_NAME]
    if safe != name:
        safe += "-" + hashlib.sha256(name.encode(errors="surrogateescape")).hexdigest()[:8]
    return safe or "default"


def job_label(folder: str, words: Iterable[str]) -> str:
    """A job's name in messages: its folder, and the settings that a shortened name has lost."""
    settings = sorted(word.lstrip("+") for word in words)
    lost = [
        word
        for word in settings
        if not may_change(key := word.partition("=")[0]) and f",{key}=" not in f",{folder}"
    ]
    return f"{folder} ({' '.join(lost)})" if lost else folder


class Announcement(Callback):
    """Says where a sweep goes before it starts. Only Hydra knows the default, which is named by the time."""

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        folder = shlex.quote(str(config.hydra.sweep.dir))
        print(f"To resume this sweep, repeat the command with hydra.sweep.dir={folder}", flush=True)
