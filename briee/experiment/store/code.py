"""Notice that the user's code was edited, without importing it again."""

import importlib.util
import json
import re
import site
import sys
from collections.abc import Collection, Mapping
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from briee.experiment.store.storage import file_digest


def code_digests(config: Mapping[str, Any], ignored: Collection[str]) -> dict[str, str]:
    """The digest of each imported module that `config` names or that is not installed, by its name."""
    installed = (*site.getsitepackages(), site.getusersitepackages())
    named = re.findall(r'"([\w.]+)[.:][\w/-]+"', json.dumps(config))  # my.module.Class, or my.module:Id-v0
    skipped = {*ignored, "__main__", *sys.stdlib_module_names}
    own = [
        name
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] not in skipped
        and issubclass(type(module), ModuleType)
        and isinstance(file := vars(module).get("__file__"), str)
        and (name in named or not file.startswith(installed))
    ]
    return {name: digest for name in own if (digest := _digest(name))}


def code_changed(digests: Mapping[str, str]) -> bool:
    """Whether an import would find other code than `code_digests` did."""
    return any(_digest(name) != digest for name, digest in digests.items())


def _digest(name: str) -> str | None:
    top, *parts = name.split(".")
    with suppress(OSError, ValueError):  # a module need not come from a file
        spec = importlib.util.find_spec(top)  # given a dotted name, this would import the parents
        for part in parts:
            spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
        if spec and spec.origin:
            return file_digest(Path(spec.origin))
    return None
