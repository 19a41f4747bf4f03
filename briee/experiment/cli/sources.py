"""A job's configuration. Hydra composes the shipped keys and the user's apart, and `merged` joins them."""

import functools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.plugins import Plugins
from omegaconf import DictConfig, OmegaConf

from briee.experiment.cli.folders import SearchPath, YamlFolder
from briee.experiment.cli.keys import merged
from briee.experiment.cli.resuming import for_resuming
from briee.experiment.errors import InputError
from briee.experiment.store.settings import Identity, flatten
from briee.experiment.terms import SHIPPED

_COMPOSED: dict[tuple["Sources", frozenset], dict[str, Any]] = {}  # the shipped keys, by all the choices


class Sources(NamedTuple):
    package: Path  # the folder of its configs
    root: str  # the config that lists the groups
    own: Path | None = None  # the user's folder

    def require_visible(self, own: Path) -> None:
        if not own.is_dir():
            raise InputError(f"--config-dir {own} is not a folder")
        for folder in (SHIPPED / "shared", self.package):
            for file in folder.rglob("*.yaml"):
                if (namesake := own / file.relative_to(folder)).exists() and not namesake.samefile(file):
                    raise InputError(f"{namesake} has the name of a built-in config; rename it")

    def search(self, shipped_keys: bool = True, own_keys: bool = True) -> None:
        """Give these folders to the next Hydra that starts."""
        Plugins.instance().register(SearchPath)
        Plugins.instance().register(YamlFolder)
        SearchPath.pending.update({self.own: own_keys} if self.own else {})
        SearchPath.pending.update({SHIPPED / "shared": shipped_keys, self.package: shipped_keys})

    def is_group(self, key: str) -> bool:
        return any(folder and (folder / key).is_dir() for folder in (self.package, self.own))

    def options(self, group: str) -> list[str]:
        folders = (folder / group for folder in (self.package, self.own) if folder)
        return sorted(file.stem for folder in folders for file in folder.glob("*.yaml"))

    def owners(self, key: str) -> list[str]:
        """The built-in options whose own file sets `key`."""
        found, reader = [], YamlFolder("whole", f"yaml://{self.package}")
        for file in sorted(self.package.glob("*/*.yaml")):
            loaded = reader.load_config(f"{file.parent.name}/{file.name}")
            keys: Any = OmegaConf.to_container(loaded.config)
            if key in flatten(keys, "" if loaded.header["package"] == "_global_" else f"{file.parent.name}."):
                found.append(f"{file.parent.name}={file.stem}")
        return found

    def configure(
        self, words: Iterable[str], runs: Iterable[Identity] = ()
    ) -> tuple[DictConfig, dict[str, str]]:
        """The configuration of one job's words, and each group's option. It may resume one of the `runs`."""
        options, typed = [], OmegaConf.create()
        for word in OverridesParser.create().parse_overrides(list(words)):
            if self.is_group(word.key_or_group) and isinstance(word.value(), str | list):
                options.append(str(word.input_line))
            elif not word.is_hydra_override():
                OmegaConf.update(typed, word.key_or_group, word.value())
        shipped, choices = _layer(self, *options, own=False)
        _COMPOSED[self, frozenset(choices.items())] = shipped
        in_files = _layer(self, *options, own=True)[0] if self.own else {}
        given: Any = OmegaConf.to_container(OmegaConf.merge(in_files, typed))
        for run in runs:
            shipped, given = for_resuming(run, choices, shipped, given)
        return OmegaConf.create(merged(shipped, given, owners=self.owners)), choices


def compose(package: str, words: list[str]) -> DictConfig:
    """The configuration of `python -m PACKAGE.train WORDS`, for a program that runs the job itself."""
    return Sources(SHIPPED / package, package).configure(words)[0]


def shipped_defaults(package: str, choices: Mapping[str, str]) -> tuple[dict[str, Any], dict[str, str]]:
    """The unresolved configuration under the built-in options among `choices`, and each group's option."""
    sources = Sources(SHIPPED / package, package)
    if known := _COMPOSED.get((sources, frozenset(choices.items()))):
        return known, dict(choices)
    built_in = [f"{group}={name}" for group, name in choices.items() if name in sources.options(group)]
    return _layer(sources, *built_in, own=False)


@functools.cache
def _layer(sources: Sources, *options: str, own: bool) -> tuple[dict[str, Any], dict[str, str]]:
    """The keys that the user's own files set under these options, or else those that the shipped ones do."""
    running, GlobalHydra.instance().hydra = GlobalHydra.instance().hydra, None  # there can be only one
    try:
        sources.search(shipped_keys=not own, own_keys=own)
        hydra.initialize(None, job_name=sources.root, version_base="1.3")
        composed = hydra.compose(sources.root, list(options), return_hydra_config=True)
    finally:
        GlobalHydra.instance().hydra = running
    config: Any = OmegaConf.to_container(composed)
    choices = config.pop("hydra")["runtime"]["choices"].items()
    return config, {key: name.removesuffix(".yaml") for key, name in choices if name and "hydra/" not in key}
