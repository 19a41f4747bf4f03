"""One line for each error that a user can put right."""

import re
import sys
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager

from hydra.errors import HydraException, MissingConfigException
from omegaconf.errors import ConfigAttributeError, MissingMandatoryValue, OmegaConfBaseException
from pydantic_core import ValidationError

from briee.experiment.errors import InputError, JobFailed

# Torch raises a RuntimeError, in other words for each kind of device.
_NO_MEMORY = "MemoryError|out of memory|can't allocate memory"


def explain(error: BaseException) -> str | None:
    """The line to print, or None for a bug, which deserves its traceback."""
    match error:
        case ValidationError():
            text = invalid_values(error)
        case MissingConfigException():
            group, _, name = str(error.missing_cfg_file).rpartition("/")
            text = f"unknown option {group}={name}" if group else f"no config is named {name}"
            text += f"; choose from {', '.join(error.options)}" if error.options else ""
            text += " (joblib and Slurm need the `launchers` extra)" if group == "hydra/launcher" else ""
        case HydraException(__cause__=ConfigAttributeError() as cause):
            text = f"unknown key {cause.full_key}"
        case MissingMandatoryValue():
            text = f"{error.full_key} has no default; give {error.full_key}=VALUE"
        case OmegaConfBaseException():
            text = f"{error.full_key}: {str(error).splitlines()[0]}"
        case BrokenExecutor() if type(error).__name__ == "TerminatedWorkerError":  # joblib is an extra
            how = ", ".join(dict.fromkeys(re.findall(r"\w+\(-?\d+\)", str(error)))) or "unknown causes"
            how += ", most likely for lack of memory (lower hydra.launcher.n_jobs)" * ("SIGKILL" in how)
            text = f"a worker died of {how}, which stopped the sweep. Launch into the same folder to resume"
        case MemoryError() | RuntimeError() if re.search(_NO_MEMORY, repr(error)):
            text = f"out of memory. {error}"
        case InputError() | JobFailed() | OSError() | HydraException():
            text = str(error) or str(error.__cause__)
        case _:
            return None
    return " ".join(text.split())


@contextmanager
def explained_errors() -> Iterator[None]:
    """Exit with one line and status 1, unless the error is a bug."""
    try:
        yield
    except Exception as error:
        if (message := explain(error)) is not None:
            sys.exit(f"error: {message}")
        raise


def invalid_values(error: ValidationError, node: str = "") -> str:
    """Pydantic's complaints, by the keys below `node` that the user typed."""
    reasons: dict[str, list[str]] = {}
    for item in error.errors():
        parts = [str(part) for part in (node, *item["loc"]) if part != ""]
        if item["type"] in ("unexpected_keyword_argument", "extra_forbidden"):
            reasons[f"unknown key {'.'.join([*filter(_is_key, parts[:-1]), parts[-1]])}"] = []
            continue
        key, reason = ".".join(filter(_is_key, parts)), item["msg"].removeprefix("Value error, ")
        if item["type"].startswith("missing") or not item["loc"]:
            reasons[f"{key}: {reason}" if key else reason] = []
        elif item["type"] != "is_instance_of" or not isinstance(item["input"], dict) or _is_key(parts[-1]):
            reasons.setdefault(f"{key}={item['input']!r:.60}", []).append(reason[0].lower() + reason[1:])
    return "; ".join(f"{what}: {', or '.join(why)}" if why else what for what, why in reasons.items())


def _is_key(part: str) -> bool:
    """Where a value may have several types, pydantic adds the name of each to the key."""
    return bool(re.fullmatch(r"[a-z_0-9][\w.]*", part)) and part not in ("bool", "int", "float", "str")
