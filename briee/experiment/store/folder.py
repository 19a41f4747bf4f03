"""The files of one run, and the rules that keep them safe."""

import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from briee.experiment.errors import DamagedFile, InputError
from briee.experiment.store.archive import require_intact
from briee.experiment.store.checkpoint import load_state, save_state
from briee.experiment.store.defaults import from_format_1
from briee.experiment.store.metrics import MetricsFile
from briee.experiment.store.settings import Identity
from briee.experiment.store.storage import (
    FORMAT_VERSION,
    LOCK_NAME,
    discard_partials,
    explaining_write_errors,
    file_digest,
    read_json,
    require_checksum,
    write_json,
    writing,
)
from briee.experiment.store.tensors import load_tensors
from briee.experiment.terms import EXTRAS, FORMAT_1_RESULTS, RESULTS

_LOCK_SECONDS = 2  # a process that was just killed takes a moment to let go


def require_one_run(path: Path) -> None:
    """For the commands that take a run's folder, and are easily given a sweep's."""
    if not path.is_dir():
        raise InputError(f"{path} is not a run folder")
    if not (path / "config.json").exists() and (inner := min(path.glob("*/config.json"), default=None)):
        raise InputError(f"{path} is not a run folder, but holds some; give one, such as {inner.parent}")


class RunFolder:
    """Reads and writes a run's configuration, status, metrics, checkpoint and summary."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.json"
        self.status = path / "status.json"
        self.summary = path / "summary.json"
        self.metrics = MetricsFile(path / "metrics.jsonl")
        self.checkpoint = path / "checkpoint.safetensors"
        self.previous_checkpoint = path / "checkpoint.previous.safetensors"

    @property
    def started(self) -> bool:
        """Whether any work is stored here."""
        return any((self.path / name).exists() for name in RESULTS)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other processes out. The system releases the lock however this one ends."""
        lock = FileLock(self.path / LOCK_NAME, thread_local=False)
        with explaining_write_errors(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire(timeout=_LOCK_SECONDS)
            except Timeout:
                raise InputError(f"{self.path} is in use by another running process") from None
        try:
            yield
        finally:
            if not self.config.exists():
                with suppress(OSError):
                    (self.path / LOCK_NAME).unlink()
            lock.release()

    def require_no_foreign_file(self) -> None:
        if not self.config.exists():
            for name in (*RESULTS, *EXTRAS):
                if (self.path / name).exists():
                    raise InputError(f"{self.path} holds {name} but no config.json; choose another folder")

    def read_config(self) -> Identity | None:
        if (stored := read_json(self.config)) is None:
            return None
        if "config" not in stored:
            raise DamagedFile(f"{self.config} lacks the key 'config'")
        run = Identity(**{each.name: stored[each.name] for each in fields(Identity) if each.name in stored})
        return from_format_1(run) if stored["format_version"] == 1 else run

    def write_config(self, identity: Identity) -> str:
        """Store the configuration, and return the identifier that the run keeps across resumes."""
        content = {"id": uuid.uuid4().hex[:12], **asdict(identity)}
        if self.started and (stored := read_json(self.config)):
            content |= {"id": stored["id"], "inputs": stored["inputs"]}
        write_json(self.config, content)
        return content["id"]

    def start(self, identity: Identity, metrics_bytes: int) -> str:
        """Mark the run as under way, drop what came after its checkpoint, and return its identifier."""
        if self.config.exists():  # first, or a kill could leave the old summary to answer for a new goal
            self.write_status("running")
        run_id = self.write_config(identity)
        self.write_status("running")
        discard_partials(self.path)
        self.metrics.roll_back(metrics_bytes)
        return run_id

    def write_status(self, state: str, **details: Any) -> None:
        write_json(self.status, {"state": state, **details})

    def write_summary(self, summary: Mapping[str, Any], results: Iterable[str]) -> None:
        """Store the status, which vouches for the summary, metrics and `results`, then the summary."""
        checksums = {name: file_digest(self.path / name) for name in results}
        checksums[self.metrics.path.name] = self.metrics.sync()[1]
        with writing(self.summary) as partial:
            write_json(partial, summary, sealed=False)  # so that the file is just what `train` returned
            checksums[self.summary.name] = file_digest(partial)
            self.summary.unlink(missing_ok=True)  # after a kill, the old one would look damaged
            self.write_status("interrupted" if summary["interrupted"] else "finished", checksums=checksums)
        if not summary["interrupted"] and self.checkpoint.exists():
            self.previous_checkpoint.unlink(missing_ok=True)

    def read_summary(self) -> dict[str, Any] | None:
        """The summary, unless the run has gone on since it was written."""
        if (summary := read_json(self.summary, sealed=False)) is None:
            return None
        status = read_json(self.status)
        if status is None or status["format_version"] == 1:
            return summary
        if "checksums" not in status:
            return None
        self._require_checksum(self.summary.name, status["checksums"][self.summary.name])
        return summary

    def require_results(self, summary: Mapping[str, Any]) -> None:
        """Refuse a finished run one of whose results is lost or damaged."""
        if summary["format_version"] == 1:  # no list of results was kept, but the summary shows their kind
            for path in (self.path / name for key, name in FORMAT_1_RESULTS.items() if key in summary):
                (require_intact if path.suffix == ".npz" else load_tensors)(path)
        elif not self.status.exists():
            raise DamagedFile(f"{self.status} is missing")
        for name, checksum in self._checksums().items():
            self._require_checksum(name, checksum)

    def read_rows(self) -> list[dict[str, Any]]:
        """Every whole row of metrics.jsonl."""
        return self.metrics.read(checksum=self._checksums().get(self.metrics.path.name))

    def has_final_checkpoint(self) -> bool:
        """Whether the checkpoint follows the last row, so that the results can be written again from it."""
        saved, path = self.load_checkpoint(), self.metrics.path
        return saved is not None and path.exists() and saved["metrics_bytes"] == path.stat().st_size

    def save_checkpoint(self, content: Mapping[str, Any]) -> None:
        """Store a checkpoint with the extent of its metrics, and keep the one before as a spare."""
        size, checksum = self.metrics.sync()
        with writing(self.checkpoint) as partial:
            save_state(partial, {**content, "metrics_bytes": size, "metrics_checksum": checksum})
            if self.checkpoint.exists():
                self.checkpoint.replace(self.previous_checkpoint)

    def load_checkpoint(self) -> dict[str, Any] | None:
        for path in (self.checkpoint, self.previous_checkpoint):
            if path.exists():
                spare = path == self.checkpoint and self.previous_checkpoint.exists()
                outcome = "resume from the checkpoint before it" if spare else "run again from the start"
                try:
                    return load_state(path)
                except DamagedFile as error:
                    raise DamagedFile(f"{error}; restore it, or delete it to {outcome}") from error
        return None

    def require_checkpoint(self) -> dict[str, Any]:
        """The state in the latest checkpoint, for a reader that needs one."""
        require_one_run(self.path)
        if (saved := self.load_checkpoint()) is None:
            raise DamagedFile(f"{self.checkpoint} is missing")
        return saved["state"]

    def _checksums(self) -> dict[str, str]:
        return (read_json(self.status) or {}).get("checksums", {})

    def _require_checksum(self, name: str, checksum: str) -> None:
        if not (path := self.path / name).exists():
            raise DamagedFile(f"{path} is missing")
        require_checksum(path, FORMAT_VERSION, checksum, file_digest(path))
