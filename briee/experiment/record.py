"""What a runner tells the outside world: metrics, checkpoints, artefacts and the summary."""

import sys
import tempfile
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from briee.experiment.errors import InputError
from briee.experiment.interrupts import Interrupts, Watchdog
from briee.experiment.progress import Progress
from briee.experiment.store import storage
from briee.experiment.store.folder import RunFolder
from briee.experiment.store.inputs import input_digests
from briee.experiment.store.launch import Check, Launch
from briee.experiment.store.settings import Identity
from briee.experiment.store.summary import is_settled
from briee.experiment.tracker import Tracker

_WORK_PER_CHECKPOINT = 40  # times the last one's cost: under 5% of a run, even as checkpoints grow


class Record:
    """A context manager over one run folder, or over memory alone if `folder` is None.

    `config` and the input files that it names identify the run: a folder that holds another is refused.
    A command line also gives its `package`, `choices` and `derived`, as in `Identity`, and W&B's `group`.
    """

    def __init__(
        self,
        folder: Path | str | None = None,
        config: Mapping[str, Any] | None = None,
        *,
        tracker_mode: str = "disabled",
        progress: bool = False,
        checkpoint_seconds: float = 60.0,
        package: str | None = None,
        choices: Mapping[str, str] | None = None,
        derived: Mapping[str, str] | None = None,
        group: str | None = None,
    ) -> None:
        if folder is None and tracker_mode != "disabled":
            raise InputError("a W&B run needs a run folder")
        if not isinstance(checkpoint_seconds, int | float) or not checkpoint_seconds >= 0:
            raise InputError(f"checkpoint.seconds must be a number from 0 up, not {checkpoint_seconds!r}")
        self.folder = None if folder is None else Path(folder).absolute()
        self.config = storage.plain(config or {})
        self.history: list[dict[str, Any]] = []
        self.summary: dict[str, Any] | None = None  # what `finish` stored
        self.interrupts = Interrupts()
        self._watchdog = Watchdog(self._report_hang)
        self._files = None if self.folder is None else RunFolder(self.folder)
        self._tracker = Tracker(tracker_mode, self.folder or Path(), self.config, group)
        run = Identity(self.config, choices or {}, derived or {}, input_digests(self.config), package=package)
        self._launch = Launch(self._files, run) if self._files else None
        self._results: set[str] = set()
        self._progress = progress
        self._bar: Progress | None = None
        self._budget: int | None = None
        self._checkpoint_seconds = checkpoint_seconds
        self._next_checkpoint = float("inf")
        self._started_at = time.monotonic()
        self._is_command = package is not None
        self._running = ExitStack()  # until `finish`

    def __enter__(self) -> "Record":
        if self._launch:
            self._launch.open()
            if self.finished or self.unconfirmed:
                self.history = self._launch.files.read_rows()
            if self._is_command:  # whose own handlers wait for the job, even while it builds its environment
                self._running.enter_context(self._watchdog.watching())
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        with closing(self._launch) if self._launch else nullcontext():
            if error is not None and self.begun:
                self.mark_failed(error)
            self._close(failed=error is not None, pass_on=error is not None or not self._is_command)

    def begin(
        self,
        budget: int,
        check: Check | None = None,
        facts: Mapping[str, Any] | None = None,
        bounds: Collection[str] = (),
    ) -> dict[str, Any] | None:
        """Start the run, now that its inputs are valid. Returns the checkpointed state, if there is one.

        `check` may refuse that state before anything in the folder changes. `facts` are JSON values that
        identify the run, such as its seed or a digest of its environment. A run with other facts is refused,
        except that those whose dotted keys are in `bounds` may rise.
        """
        saved = None
        if self._launch:
            facts = storage.plain(facts or {})
            run_id, saved, self.history = self._launch.start(budget, check, facts, bounds)
            self._tracker.start(run_id, self.history)
            self._next_checkpoint = time.monotonic() + self._checkpoint_seconds
        self._budget = budget
        self._started_at -= saved["seconds"] if saved else 0
        self._running.enter_context(self.interrupts.held())
        if not self._is_command:
            self._running.enter_context(self._watchdog.watching())
        if self._progress:
            self._bar = self._running.enter_context(closing(Progress(budget, self.history)))
        return saved["state"] if saved else None

    def stored_fact(self, name: str) -> Any:
        """What an earlier launch gave to `add_fact`, or None. `begin` drops it."""
        return self._launch.stored.facts.get(name) if self._launch and self._launch.stored else None

    def add_fact(self, name: str, value: Any) -> None:
        """Store a JSON value that is known only after `begin`, for the next launch to check by itself."""
        if self._files and (run := self._files.read_config()):
            with self._watchdog.saving():
                self._files.write_config(replace(run, facts={**run.facts, name: value}))

    def log(self, row: Mapping[str, Any]) -> None:
        """Add a row that has `episodes`. Lists go to metrics.jsonl only, and numbers to W&B as well."""
        self.history.append(row := storage.plain(row))
        if self._files:
            self._files.metrics.append(row)
        self._tracker.log(row)
        if self._bar is not None:
            self._bar.show(row)

    @property
    def finished(self) -> dict[str, Any] | None:
        """The stored summary, if no work is left."""
        return self._launch.finished if self._launch else None

    @property
    def unconfirmed(self) -> dict[str, Any] | None:
        """The summary that would be `finished`, had the user's code not been edited."""
        return self._launch.unconfirmed if self._launch else None

    @property
    def begun(self) -> bool:
        return self._budget is not None

    @property
    def online(self) -> bool:
        """Whether the run can be watched on a W&B server."""
        return self._tracker.mode == "online"

    @property
    def interrupted(self) -> bool:
        """Whether SIGTERM or Ctrl-C has arrived. The runner should then checkpoint and finish."""
        return self.interrupts.received is not None

    @property
    def checkpoint_due(self) -> bool:
        return self._files is not None and (self.interrupted or time.monotonic() >= self._next_checkpoint)

    def checkpoint(self, state: Mapping[str, Any]) -> None:
        """Store nested NumPy arrays and JSON values, for `begin` to return with the rows logged so far."""
        if self._files is None:
            return
        start = time.monotonic()
        with self._watchdog.saving():
            self._files.save_checkpoint({"state": state, "seconds": start - self._started_at})
        end = time.monotonic()
        if self._checkpoint_seconds:
            self._next_checkpoint = end + max(self._checkpoint_seconds, _WORK_PER_CHECKPOINT * (end - start))

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Yield a path to write an artefact to. It appears in the folder whole, or not at all."""
        if self.folder is None:
            with tempfile.TemporaryDirectory() as discarded:
                yield Path(discarded, name)
        else:
            with self._watchdog.saving(), storage.writing(self.folder / name) as partial:
                yield partial
            if name.endswith(".png"):  # a picture holds nothing that the other files don't
                self._tracker.add_picture(self.folder / name)
            else:
                self._results.add(name)

    def finish(self, summary: Mapping[str, Any]) -> dict[str, Any]:
        """Store and return the summary, with the time taken across all resumes.

        A signal that arrived during the run now takes effect, so that the caller's loop stops too.
        """
        interrupted = self.interrupted and not is_settled(summary)
        self.summary = storage.plain(summary) | {
            "budget": self._budget,
            "interrupted": interrupted,
            "seconds": round(time.monotonic() - self._started_at, 3),
            "format_version": storage.FORMAT_VERSION,
        }
        if self._files:
            with self._watchdog.saving():
                self._files.write_summary(self.summary, sorted(self._results))
        self._close(failed=interrupted, pass_on=not self._is_command)  # a command line prints first
        return self.summary

    def mark_failed(self, error: BaseException, message: str = "") -> None:
        """Store why the job stopped, for reports to list. A finished run stays finished."""
        if self._launch and self.summary is None:
            self._launch.mark_failed(error, message)

    def _close(self, *, failed: bool, pass_on: bool) -> None:
        with self._running, self._watchdog.saving():
            self._tracker.close(self.summary or {}, exit_code=int(failed))
        if pass_on:
            self.interrupts.pass_on()

    def _report_hang(self) -> None:
        message = "the run did not answer SIGTERM in time, so its environment may have hung"
        print(f"error: {message}; any earlier checkpoint is intact", file=sys.stderr, flush=True)
        if self._files and self.begun and self.summary is None:
            self._files.write_status("interrupted", error=message)
