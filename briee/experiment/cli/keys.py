"""Lay the user's keys over the shipped ones. Hydra would accept a typo behind a `+`, or inside a file."""

import difflib
from collections.abc import Callable
from typing import Any

from briee.experiment.errors import InputError
from briee.experiment.store.settings import flatten

Owners = Callable[[str], list[str]]  # from a dotted key to the options that have it, such as env=gym


def merged(shipped: Any, given: Any, key: str = "", owners: Owners = lambda key: []) -> Any:
    """A node that is given another `_target_` is replaced whole. Elsewhere, only `kwargs` takes new keys."""
    node = shipped if isinstance(shipped, dict) else {}
    if not isinstance(given, dict):
        if node and not ("." in key and "_target_" in node):  # a step may become a name, or null
            choose = f"in a file, an option is chosen with defaults: [override /{key}: NAME]"
            raise InputError(f"{key} is a section, so set the keys below it; {choose}")
        return given
    if (target := node.get("_target_")) == "???" or given.get("_target_", target) != target:
        return {"_target_": "???"} | given
    if key.endswith(".kwargs"):
        return node | given
    prefix = f"{key}." if key else ""
    for name in given.keys() - node.keys():
        raise InputError(_unknown(str(name), given[name], shipped, prefix, owners))
    return node | {name: merged(node[name], value, prefix + name, owners) for name, value in given.items()}


def _unknown(name: str, value: Any, shipped: Any, prefix: str, owners: Owners) -> str:
    node = shipped if isinstance(shipped, dict) else {}
    typed, known = next(iter(flatten({name: value})), name), [*node, *flatten(node)]
    namesakes = [key for key in known if key.endswith(f".{typed}")]
    if "." in name:
        hint = "in a file, keys are nested and not dotted"
    elif close := namesakes or difflib.get_close_matches(typed, known, n=1, cutoff=0.8):
        hint = f"did you mean {' or '.join(prefix + key for key in close)}?"
    elif shipped == {}:  # the group of a user's file
        hint = "a file without a _target_ needs the line: # @package _global_"
    else:
        hint = f"with these options, {prefix[:-1] or 'the top level'} has {', '.join(node) or 'no keys'}"
    if "." not in name and (options := owners(prefix + typed)):
        hint += f" (the key belongs to {' and '.join(options)})"
    return f"unknown key {prefix}{typed}; {hint}"
