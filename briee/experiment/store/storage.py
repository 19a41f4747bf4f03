"""Atomic files and versioned JSON."""

import hashlib
import json
import math
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from safetensors import SafetensorError

from briee.experiment.errors import DamagedFile, InputError, StorageError

FORMAT_VERSION = 2
_PARTIAL = ".partial-"
LOCK_NAME = ".lock"  # held open by the process that writes to a run folder


@contextmanager
def explaining_write_errors(path: Path) -> Iterator[None]:
    """Turn the operating system's refusal into a `StorageError` that names the file and the cause."""
    try:
        yield
    except StorageError:
        raise
    except (OSError, SafetensorError) as error:
        cause = isinstance(error, OSError) and error.strerror or error
        raise StorageError(f"cannot write {path}: {cause}; what was saved before is intact") from error


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` only once it is whole and on disk."""
    # A folder, so that a library's own temporary files are also cleared after a kill.
    workspace = path.with_name(_PARTIAL + path.name)
    partial = workspace / path.name
    with explaining_write_errors(path):
        workspace.mkdir(exist_ok=True)
        try:
            yield partial
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            partial.chmod(workspace.stat().st_mode & 0o666)  # safetensors ignores the umask
            partial.replace(path)
        finally:
            shutil.rmtree(workspace, ignore_errors=True)


def discard_partials(folder: Path) -> None:
    """Remove what `writing` left in a folder when its process was killed."""
    for workspace in folder.glob(f"{_PARTIAL}*"):
        shutil.rmtree(workspace, ignore_errors=True)


@runtime_checkable
class _Array(Protocol):
    def tolist(self) -> Any: ...


def plain(value: Any) -> Any:
    """`value` as strict JSON: arrays and tensors become lists, paths text, and NaN or infinity None."""
    if value is None or type(value) in (int, bool, str):  # most of every row
        return value
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, _Array):
        return plain(value.tolist())
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def write_json(path: Path, content: Mapping[str, Any], *, sealed: bool = True) -> None:
    """Write `content` atomically, with the format's version and, if `sealed`, a checksum."""
    content = {**plain(content), "format_version": FORMAT_VERSION}
    text = json.dumps(content | ({"checksum": _json_digest(content)} if sealed else {}), indent=2)
    with writing(path) as partial:
        partial.write_text(text + "\n", encoding="utf-8")


def read_json(path: Path, *, sealed: bool = True) -> dict[str, Any] | None:
    """What `write_json` wrote, or None if there is no such file."""
    try:
        content = json.loads(path.read_bytes())
    except FileNotFoundError:
        return None
    except (OSError, ValueError) as error:
        raise DamagedFile(f"{path} can't be read: {error}") from error
    check_version(content, path)
    if sealed:
        stored = content.pop("checksum", None)
        require_checksum(path, content["format_version"], stored, _json_digest(content))
    return content


def _json_digest(content: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def require_checksum(path: Path, version: int, stored: str | None, found: str) -> None:
    """Refuse content that differs from its checksum, which only a file of version 1 may lack."""
    if stored != found and (stored is not None or version != 1):
        raise DamagedFile(f"{path} is damaged: its content does not match its checksum")


def check_version(content: Any, path: Path) -> None:
    """Refuse content that this release did not write and can't read."""
    version = content.get("format_version") if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{path} was not written by briee: it has no format_version")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this release reads up to {FORMAT_VERSION}: "
            "upgrade briee"
        )
