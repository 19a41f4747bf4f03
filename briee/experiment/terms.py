"""The names that runs use. Each package adds its own in the terms.toml of its configs.

They are pooled, since a run that was started from Python does not say which package it belongs to.
"""

import tomllib
from importlib.resources import files
from pathlib import Path

SHIPPED = Path(str(files("briee.conf")))
_TERMS = {
    path.parent.name: tomllib.loads(path.read_text(encoding="utf-8"))
    for path in sorted(SHIPPED.glob("*/terms.toml"))
}


def _names(kind: str, *shared: str) -> tuple[str, ...]:
    added = (name for terms in _TERMS.values() for name in terms.get(kind, ()))
    return tuple(dict.fromkeys([*shared, *added]))


def _table(kind: str) -> dict[str, str]:
    return {key: value for terms in _TERMS.values() for key, value in terms.get(kind, {}).items()}


PACKAGES = tuple(_TERMS)
GOALS = _names("goals", "solved")  # the summary's entries that say whether a run achieved its aim
REASONS = _table("reasons")  # what a goal means, where its name does not say
FIGURES = _names("figures", "return")  # the summary's entries for the line of a run's outcome
HEADLINES = _names("headlines")  # the metrics on the progress bar
RESULTS = _names("results", "metrics.jsonl", "summary.json", "checkpoint.safetensors")  # files that hold work
EXTRAS = _names("extras", "status.json", "run.png")  # the other files that a run writes
INPUT_KEYS = _names("input_keys", "path")  # the keys that name an input file, at any depth
FREE_KEYS = _names("free_keys", "stop.episodes")  # those that may change between launches
FORMAT_1_RESULTS = _table("format_1_results")  # each file, by the summary's entry that implies it
