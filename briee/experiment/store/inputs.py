"""The files that a configuration names. Their content is part of a run's identity."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from briee.experiment.store.settings import flatten
from briee.experiment.store.storage import file_digest
from briee.experiment.terms import INPUT_KEYS


def input_digests(config: Mapping[str, Any]) -> dict[str, str]:
    """The SHA-256 of each input file, by dotted key. The job explains a file that can't be read."""
    digests = {}
    for key, value in flatten(config).items():
        # Not any text that names a file: that could be an environment's own log.
        if key.rpartition(".")[2] in INPUT_KEYS and value is not None:
            with suppress(OSError):
                if (path := Path(str(value))).is_file():
                    digests[key] = file_digest(path)
    return digests
