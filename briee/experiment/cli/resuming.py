"""Make the command that started a run mean what it meant then."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from omegaconf import OmegaConf

from briee.experiment.errors import InputError
from briee.experiment.store.defaults import changed_defaults, inherited, updated
from briee.experiment.store.settings import Identity, flatten


def stored_runs(folders: Iterable[Path]) -> list[Identity]:
    runs = []
    for folder in filter(Path.is_dir, folders):
        from briee.experiment.store.folder import RunFolder  # here, so that help and typos need no NumPy

        files = RunFolder(folder)
        with suppress(InputError, OSError):  # the job that opens the folder explains it
            if files.started and (run := files.read_config()) and run.package:
                runs.append(run)
    return runs


def for_resuming(
    run: Identity, choices: dict[str, str], shipped: dict[str, Any], given: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The `shipped` keys with the run's own defaults, and the `given` ones without those that have gone."""
    if any(run.choices.get(group, option) != option for group, option in choices.items()):
        return shipped, given
    typed, keys = flatten(given), OmegaConf.create(_without(given, dict(updated(run).retired)))
    own = tuple(key.removesuffix("_target_") for key in typed if key.endswith("._target_"))
    for key, value in inherited(run).items():
        if key not in typed and key.startswith(own):
            OmegaConf.update(keys, key, value)
    defaults = OmegaConf.create(shipped)
    for key, (kept, today) in changed_defaults(run).items():
        # A user's option may extend another built-in one than the group's default, whose keys these are.
        if (key, today) in flatten(shipped).items():
            OmegaConf.update(defaults, key, kept)
    return cast(dict, OmegaConf.to_container(defaults)), cast(dict, OmegaConf.to_container(keys))


def _without(node: dict[str, Any], retired: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """A retired key with another value than the run's stays, to be refused as unknown."""
    rest = {}
    for name, value in node.items():
        key = f"{prefix}{name}"
        if isinstance(value, dict) and value:
            if value := _without(value, retired, f"{key}."):
                rest[name] = value
        elif key not in retired or retired[key] != value:
            rest[name] = value
    return rest
