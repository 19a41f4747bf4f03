"""The command line's `key=value` words, from what users type to what Hydra needs."""

import re
from collections.abc import Iterable
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import OmegaConf

from briee.experiment.cli.sources import Sources
from briee.experiment.errors import InputError

_FOLDER_KEYS = ("hydra.run.dir", "hydra.sweep.dir")


def parse(word: str, sources: Sources, *, sweeping: bool) -> Override:
    """Read one word. Text that Hydra's grammar lacks, such as an accent in a path, is quoted for it."""
    if not (match := re.fullmatch(r"\+*([\w./@-]+)=(.*)", word, re.ASCII | re.DOTALL)):
        raise InputError(f"{word} is not of the form key=value; --help lists the keys and flags")
    key, value = match[1], re.sub(r"(^|,)~(?=/)", lambda tilde: tilde[1] + str(Path.home()), match[2])
    for part in value.split(","):  # as text, an environment would silently take these for true
        if part == "None" or (part.lower() in ("no", "off") and "kwargs" in key.split(".")):
            meant = "null" if part == "None" else "false"
            raise InputError(f"{key}={part} would be text; write {meant}, or \"{key}='{part}'\" for the text")
    if key.startswith("hydra") or (sources.is_group(key) and not value.startswith("{")):
        built_in = (sources.package / key).is_dir() or key.startswith(("hydra.run.", "hydra.sweep."))
        spelled = key if built_in else word.partition("=")[0]
    else:
        spelled = f"++{key}"  # `merged` has the last word on keys
    if key in _FOLDER_KEYS and not value:  # an unset shell variable, as a rule
        raise InputError(f"{key} is empty; give a folder")
    parser = OverridesParser.create()
    try:
        override = parser.parse_override(f"{spelled}={value}")
        # Hydra would read the folder 2027_01_02 as the number 20270102.
        if key not in _FOLDER_KEYS or isinstance(override.value(), str):
            return override
    except HydraException as error:
        if re.match(r"""[\[{'"]|\w+\(.*\)$""", value):  # meant as a list, a mapping, a quote or a function
            raise InputError(f"{word} can't be read: {error}") from error
    parts = value.split(",") if sweeping and not key.startswith("hydra.") else [value]
    quoted = ",".join(QuotedString(part, Quote.single).with_quotes() for part in parts)
    return parser.parse_override(f"{spelled}={quoted}")


def given_folder(overrides: Iterable[Override], key: str) -> Path | None:
    """The folder typed for `key`, which may come from a variable. None if only Hydra can tell it."""
    typed = {each.key_or_group: str(each.value()) for each in overrides}.get(key)
    folder = OmegaConf.select(OmegaConf.create({"dir": typed}), "dir", throw_on_resolution_failure=False)
    return Path(folder) if folder else None
