"""Group runs into experiments, each named by what tells it from the others."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from briee.experiment.reports.runs import StoredRun, grouped
from briee.experiment.terms import PACKAGES, SHIPPED

_IMPORT_PATH = re.compile(r"[A-Za-z_]\w*([.:][A-Za-z_]\w*)+")


def variants(
    runs: Sequence[StoredRun], group: str, keys: Callable[[str], bool], always: Sequence[str] = ()
) -> dict[str, list[StoredRun]]:
    """Split runs by their option of a config group and by the `keys` that vary, as in "option key=value".

    The keys in `always`, and a user's own class below the group, are named even if they don't vary.
    """
    names = _short_names(runs)
    described = [(run, _readable(run, names)) for run in runs]
    labelled = defaultdict(list)
    by_option = grouped(described, lambda pair: pair[1][group] if group in pair[0].choices else "")
    for option, namesakes in by_option.items():
        everyone = [settings for _, settings in namesakes]
        present = dict.fromkeys(key for settings in everyone for key in settings if keys(key))
        varying = {key for key in present if _varies(everyone, key)}
        for run, settings in namesakes:
            named = [
                f"{key.removeprefix(f'{group}.').replace('_target_', 'class')}={settings[key]}"
                for key in present
                if key in settings
                and (
                    key in varying
                    or (key in always and run.config.get(key) is not None)
                    or (key.startswith(f"{group}.") and _is_users(run.config.get(f"{key}._target_")))
                )
            ]
            labelled[" ".join([option, *named]).strip() or "unnamed"].append(run)
    return {label: labelled[label] for label in sorted(labelled, key=_natural_order)}


def _readable(run: StoredRun, names: Mapping[str, str]) -> dict[str, str]:
    """The run's settings, with a node's class as the node's value, and import paths cut to their names."""
    settings, classes = {}, {}
    for key, text in run.settings.items():
        node, value = key.removesuffix("._target_"), run.config.get(key)
        if isinstance(value, list) and key not in run.derived:
            text = f"[{','.join(names.get(str(item), str(item)) for item in value)}]"
        if node == key:
            settings[key] = text
        elif node in run.choices and not (_is_users(text) and _is_built_in(node, run.choices[node])):
            settings[key] = names.get(text, text)  # the option's name says more
        else:
            settings[node] = classes[node] = names.get(text, text)
    return settings | classes


def _short_names(runs: Sequence[StoredRun]) -> dict[str, str]:
    """The last part of each import path among the settings, unless two paths share it."""
    settings = [pair for run in runs for pair in run.config.items()]
    paths = [value for key, value in settings if key.endswith("._target_")]
    paths += [item for key, value in settings if key.endswith(".wrappers") for item in value or ()]
    last = {path: re.split("[.:]", path)[-1] for path in map(str, paths) if _IMPORT_PATH.fullmatch(path)}
    uses = Counter(last.values())
    return {path: name for path, name in last.items() if uses[name] == 1}


def _is_users(target: Any) -> bool:
    return isinstance(target, str) and target.partition(".")[0] not in PACKAGES


@functools.cache
def _is_built_in(group: str, option: str) -> bool:
    return any((SHIPPED / name / group / f"{option}.yaml").is_file() for name in PACKAGES)


def _varies(runs: Sequence[Mapping[str, str]], key: str) -> bool:
    """Whether the key differs between runs, other than through the option or class of a node above it."""
    above = [key[: dot.start()] for dot in re.finditer(r"\.", key)]
    peers = grouped(runs, lambda settings: tuple(settings.get(node) for node in above))
    return any(len({settings.get(key) for settings in each}) > 1 for each in peers.values())


def _natural_order(text: str) -> list[Any]:
    """A sort key that puts "count=20" before "count=100"."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", text))]
