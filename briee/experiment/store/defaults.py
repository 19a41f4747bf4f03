"""Read a stored run in today's terms, though defaults have changed and keys have come and gone.

A run stores the defaults that it had, which shows what its user set. The rest keep their stored values,
unless their group's code has a new revision, to which the old values need not apply.
"""

import functools
import json
import tomllib
from dataclasses import replace
from typing import Any

from briee.experiment.store.settings import Changes, Identity, flatten, references
from briee.experiment.terms import SHIPPED


def from_format_1(run: Identity) -> Identity:
    """Format 1 stored neither a run's package nor its defaults, so each package ships them."""
    for path in SHIPPED.glob("*/format_1.json"):
        shipped = json.loads(path.read_bytes())
        if shipped["choices"].keys() <= run.choices.keys():
            defaults = shipped["root"]
            for group, usual in shipped["choices"].items():
                defaults |= shipped.get(f"{group}={run.choices[group]}", shipped[f"{group}={usual}"])
            return replace(run, package=path.parent.name, defaults=defaults)
    return run


def _kept_defaults(run: Identity) -> dict[str, Any]:
    """Today's built-in keys, each with the default that this run goes on with."""
    revised, values = revised_groups(run), {**run.retired, **flatten(run.config)}
    former = {
        f"{group}.{key}": value
        for group, notes in _notes(run).items()
        for key, value in notes.get("former", {}).items()
    }
    chosen = {key for key, default in run.defaults.items() if values.get(key, default) != default}
    return {
        key: default
        if key.endswith("_target_") or key.partition(".")[0] in revised or run.defaults.get(key) == "???"
        else run.defaults.get(key, former.get(key, default))
        for key, default in _today(run).config.items()
    } | {new: values[old] for old, new in _renamed(run).items() if old in chosen}


def changed_defaults(run: Identity) -> Changes:
    """The default that this run goes on with, and today's, wherever they differ."""
    kept = _kept_defaults(run)
    return {key: (kept[key], today) for key, today in _today(run).config.items() if kept[key] != today}


def inherited(run: Identity) -> dict[str, Any]:
    """The built-in keys that the user's own classes received, as they did in format 1 without being asked."""
    own_nodes = _own_nodes(run)
    return {key: run.defaults[key] for key in _unset(run) if key.startswith(own_nodes)}


def updated(run: Identity) -> Identity:
    """`run` as it would go on today."""
    if run.package is None:
        return run
    config, derived, retired = flatten(run.config), dict(run.derived), dict(run.retired)
    defaults, unset, own_nodes = _kept_defaults(run), _unset(run), _own_nodes(run)
    for key in run.defaults.keys() & config.keys():
        if key not in defaults and not key.startswith(own_nodes):
            retired[key] = config.pop(key)
            derived.pop(key, None)
    for key, default in defaults.items():
        lacking = key not in config and key not in derived
        changed = key in unset and run.defaults[key] != default
        if (lacking or changed) and default != "???" and not key.startswith(own_nodes):
            config.pop(key, None)
            derived.pop(key, None)
            (derived if references({key: default}) else config)[key] = default
    revisions = {
        group: list(dict.fromkeys([*_history(run, group), number]))
        for group, number in _revisions(run).items()
    }
    return replace(
        run,
        config=config,
        choices={**_today(run).choices, **run.choices},
        derived=derived,
        defaults={**run.defaults, **defaults},
        retired=retired,
        revisions=revisions,
    )


def changes(stored: Identity, given: Identity) -> Changes:
    """The settings that the user changed, and not a release."""
    if not (changed := stored.changed_keys(given)):  # as a rule, so today's defaults need not be read
        return changed
    today = updated(stored).changed_keys(updated(given))
    return {key: today[key] for key in changed if key in today}


def launched(given: Identity, stored: Identity | None) -> Identity:
    """`given`, with what a later release will need in order to resume it."""
    if given.package is None:
        return given
    if stored is None or stored.package is None:
        revisions = {group: [number] for group, number in _revisions(given).items()}
        return replace(given, defaults=_today(given).config, revisions=revisions)
    past = updated(stored)
    return replace(given, defaults=past.defaults, retired=past.retired, revisions=past.revisions)


def completed(run: Identity) -> Identity:
    """`run` for a report, where it equals a new run only if both did the same. Old code shows as option@1."""
    if run.package is None:
        return run
    today = updated(run)
    old = [group for group, number in _revisions(run).items() if _history(run, group) != [number]]
    marked = {group: f"{today.choices[group]}@{'+'.join(map(str, _history(run, group)))}" for group in old}
    config = {key: value for key, value in today.config.items() if key.partition(".")[0] not in old}
    config |= {key: value for key, value in flatten(run.config).items() if key.partition(".")[0] in old}
    config |= {key: value for key, value in today.retired.items() if value != run.defaults.get(key)}
    return replace(today, config=config, choices={**today.choices, **marked})


def revised_groups(run: Identity) -> set[str]:
    """The groups whose code has a new revision since the run's last launch."""
    return {group for group, number in _revisions(run).items() if _history(run, group)[-1] != number}


def lost_settings(run: Identity) -> list[str]:
    """The keys that the user set, which have gone since the run's last launch and have no successor."""
    return sorted(updated(run).retired.keys() - run.retired.keys() - _unset(run) - _renamed(run).keys())


def bounds(run: Identity) -> list[str]:
    """The keys that may be raised on resume."""
    return [f"{group}.{key}" for group, notes in _notes(run).items() for key in notes.get("bounds", ())]


def _unset(run: Identity) -> set[str]:
    given = {**flatten(run.config), **run.derived}
    return {key for key, default in run.defaults.items() if key in given and given[key] == default}


def _own_nodes(run: Identity) -> tuple[str, ...]:
    """Under a user's own `_target_`, the built-in keys mean nothing."""
    return tuple(
        key.removesuffix("_target_")
        for key, target in flatten(run.config).items()
        if key.endswith("._target_") and target not in (run.defaults.get(key), _today(run).config.get(key))
    )


def _renamed(run: Identity) -> dict[str, str]:
    tables = ((group, notes.get("renamed", {})) for group, notes in _notes(run).items())
    return {
        f"{group}.{old}": f"{group}.{new}" for group, table in tables for old, new in flatten(table).items()
    }


def _history(run: Identity, group: str) -> list[int]:
    return run.revisions.get(group, [1])


def _revisions(run: Identity) -> dict[str, int]:
    return {group: notes.get("revision", 1) for group, notes in _notes(run).items()}


def _notes(run: Identity) -> dict[str, dict[str, Any]]:
    """What the package's resuming.toml says of each group's `_target_`."""
    if run.package is None or not (path := SHIPPED / run.package / "resuming.toml").exists():
        return {}
    notes, targets, unset = tomllib.loads(path.read_text(encoding="utf-8")), flatten(run.config), _unset(run)
    targets |= {key: target for key, target in _today(run).config.items() if key in unset}
    return {
        group: notes[target] for group in run.choices if (target := targets.get(f"{group}._target_")) in notes
    }


def _today(run: Identity) -> Identity:
    """The defaults for the run's options. For a user's own option, they are those of the group's default."""
    return _shipped(str(run.package), tuple(sorted(run.choices.items())))


@functools.cache
def _shipped(package: str, choices: tuple[tuple[str, str], ...]) -> Identity:
    if not (SHIPPED / package).is_dir():
        return Identity({})
    from briee.experiment.cli.sources import shipped_defaults  # a notebook needs no Hydra

    config, options = shipped_defaults(package, dict(choices))
    return Identity(flatten(config), options)
