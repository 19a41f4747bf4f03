"""Which settings make two runs the same experiment."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from briee.experiment.terms import FREE_KEYS

Changes = dict[str, tuple[Any, Any]]  # the old and the new value of each setting that differs

_ABSENT = "(absent)"
_REFERENCE = re.compile(r"\$\{[\w.]+\}")  # as in ${env.horizon}


def flatten(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """A nested configuration by dotted key."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def references(unresolved: Mapping[str, Any]) -> dict[str, str]:
    """The expression of each key that is derived from other keys."""
    return {key: str(value) for key, value in flatten(unresolved).items() if _REFERENCE.search(str(value))}


def whole_number(value: Any) -> int | None:
    """A setting typed as 100, 1e2 or "100", all of which the jobs accept; None for anything else."""
    try:
        return int(float(value))
    except (TypeError, ValueError, OverflowError):
        return None


def may_change(key: str) -> bool:
    """Whether a run may be resumed with another value of this key."""
    return key in FREE_KEYS or key.partition(".")[0] in ("tracker", "checkpoint")


def decides_when_to_stop(key: str) -> bool:
    """Whether this key is a goal or the like. Changing it makes a finished run continue."""
    return key.startswith("stop.") and not may_change(key)


@dataclass(frozen=True)
class Identity:
    """What `config.json` says of a run."""

    config: Mapping[str, Any]
    choices: Mapping[str, str] = field(default_factory=dict)  # each config group's option
    derived: Mapping[str, str] = field(default_factory=dict)  # see `references`
    inputs: Mapping[str, str] = field(default_factory=dict)  # each input file's digest, by its key
    facts: Mapping[str, Any] = field(default_factory=dict)  # what the runner found; see `Record.begin`
    code: Mapping[str, str] = field(default_factory=dict)  # the digest of each of the user's modules
    package: str | None = None  # whose command line started the run; the fields below need one
    defaults: Mapping[str, Any] = field(default_factory=dict)  # the built-in keys at the time, unresolved
    retired: Mapping[str, Any] = field(default_factory=dict)  # the run's keys that no longer exist
    revisions: Mapping[str, list[int]] = field(default_factory=dict)  # of each group's code, as used so far

    def changed_keys(self, given: "Identity") -> Changes:
        old, new = flatten(self.config), flatten(given.config)
        # Where both runs derive a key alike, the keys that it refers to tell them apart.
        derived = tuple(f"{key}." for key, _ in self.derived.items() & given.derived.items())
        return {
            key: pair
            for key in sorted(old.keys() | new.keys())
            if (pair := (old.get(key, _ABSENT), new.get(key, _ABSENT)))[0] != pair[1]
            and not (may_change(key) or key == "device" or (key not in old and f"{key}.".startswith(derived)))
        }
