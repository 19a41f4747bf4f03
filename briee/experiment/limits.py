"""Refuse work that can't fit in memory before any of it is allocated."""

import functools
import os
from pathlib import Path

import psutil

from briee.experiment.errors import InputError

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_limit() -> int:
    """Bytes that this process may use: the least of the machine's, its container's and its Slurm job's."""
    megabytes = int(os.environ.get("SLURM_MEM_PER_NODE", 0))
    return min(_machine_limit(), megabytes * 2**20) if megabytes else _machine_limit()


@functools.cache  # every round asks
def _machine_limit() -> int:
    limits = [psutil.virtual_memory().total]
    for path in map(Path, _CONTAINER_LIMITS):
        if os.access(path, os.R_OK) and (text := path.read_text().strip()).isdigit():
            limits.append(int(text))
    return min(limits)


def require_memory(bytes_needed: int, what: str) -> None:
    """Raise `InputError` if `what` needs more memory than there is."""
    if bytes_needed > (limit := memory_limit()):
        raise InputError(
            f"{what} would need about {_size(bytes_needed)} of memory, and {_size(limit)} is available"
        )


def _size(count: float) -> str:
    for unit in ("kB", "MB", "GB", "TB", "PB"):
        count /= 1000
        if count < 1000 or unit == "PB":
            break
    return f"{count:,.1f} {unit}"
