"""Hydra plugins that read the folders of YAML files."""

import functools
import re
from pathlib import Path
from typing import Any, ClassVar

from hydra.core.config_search_path import ConfigSearchPath
from hydra.plugins.config_source import ConfigResult, ConfigSource
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import OmegaConf
from yaml import YAMLError

from briee.experiment.errors import InputError

_parsed = functools.cache(OmegaConf.create)  # a job reads each file several times


class SearchPath(SearchPathPlugin):
    pending: ClassVar[dict[Path, bool]] = {}  # the next Hydra's folders, and whether it gets their keys

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        for folder, with_keys in self.pending.items():
            search_path.append("whole" if with_keys else "defaults only", f"yaml://{folder}")
        self.pending.clear()


class YamlFolder(ConfigSource):
    """Hydra's own reader misses `# @package` behind a byte-order mark, a comment or `---`."""

    @staticmethod
    def scheme() -> str:
        return "yaml"

    def load_config(self, config_path: str) -> ConfigResult:
        file = Path(self.path, config_path.removesuffix(".yaml") + ".yaml")
        try:
            config: Any = _parsed(text := file.read_text(encoding="utf-8-sig"))
            config = OmegaConf.masked_copy(config, list(config) if self.provider == "whole" else "defaults")
        except (ValueError, YAMLError) as error:
            raise InputError(f"{file} is not valid YAML in UTF-8: {error}") from error
        package = re.search(r"^\s*#\s*@package +(\S+)", text, re.MULTILINE)
        return ConfigResult(self.provider, self.full_path(), config, {"package": package and package[1]})

    def available(self) -> bool:
        return self.is_group("")

    def is_group(self, config_path: str) -> bool:
        return Path(self.path, config_path).is_dir()

    def is_config(self, config_path: str) -> bool:
        return Path(self.path, config_path.removesuffix(".yaml") + ".yaml").is_file()

    def list(self, config_path: str, results_filter: object) -> list[str]:
        return sorted(file.stem for file in Path(self.path, config_path).glob("*.yaml"))
