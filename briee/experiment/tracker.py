"""A copy of a run's metrics in Weights & Biases. `metrics.jsonl` is the record, so nothing here may fail."""

import os
import shlex
import shutil
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from briee.experiment.errors import InputError

MODES = ("offline", "online", "disabled")
_SYNONYMS = {"dryrun": "offline", "": "offline", "run": "online", "shared": "online"}  # of WANDB_MODE
_NETWORK_SECONDS = 10.0
_BURST_SECONDS = 2.0  # rows cost W&B a few times less in bursts than one by one between rounds


class Tracker:
    """One W&B run. A failure is reported once, and the job goes on without it."""

    def __init__(self, mode: str, folder: Path, config: Mapping[str, Any], group: str | None) -> None:
        self.mode = _SYNONYMS.get(mode, mode)
        if self.mode not in MODES:
            raise InputError(f"tracker.mode (or WANDB_MODE) must be one of {', '.join(MODES)}, not {mode!r}")
        self._folder, self._config, self._group = folder, config, group
        self._run: Any = None
        self._step = self._first_new_step = 0
        self._waiting: list[Mapping[str, Any]] = []
        self._sent_at = -_BURST_SECONDS

    def start(self, run_id: str, history: Sequence[Mapping[str, Any]]) -> None:
        """Open the run, offline if the server can't be reached, and log the rows from before a resume."""
        if self.mode == "online":
            with self._tolerating("keeping its run offline"):
                self._open(run_id)
            if self._run is None:
                self.mode, run_id = "offline", f"{run_id}-offline"  # the failed attempt keeps its identifier
        if self.mode == "offline":
            with self._tolerating("going on without it"):
                self._open(run_id)
        for row in history:
            self.log(row)

    def log(self, row: Mapping[str, Any]) -> None:
        if self._run is not None:
            self._waiting.append(row)
            if time.monotonic() >= self._sent_at + _BURST_SECONDS:
                with self._tolerating("going on without it"):
                    self._send()

    def _send(self) -> None:
        for row in self._waiting:
            if self._step >= self._first_new_step:
                self._run.log(_numbers(row), step=self._step, commit=True)
            self._step += 1
        self._waiting, self._sent_at = [], time.monotonic()

    def add_picture(self, path: Path) -> None:
        """To the run's files. Only a run that can be watched also gets a panel, which imports pandas."""
        if self._run is not None:
            with self._tolerating("going on without it"):
                import wandb

                self._run.save(shutil.copy(path, self._run.dir), base_path=self._run.dir, glob=False)
                if self.mode == "online":  # in the summary, since the history's steps stand for rows
                    self._run.summary[path.stem] = wandb.Image(str(path))

    def close(self, summary: Mapping[str, Any], exit_code: int) -> None:
        if self._run is not None:
            with self._tolerating("its copy may be incomplete"):
                self._send()
                self._run.summary.update(_numbers(summary))
                self._run.finish(exit_code=exit_code)
            self._run = None

    def _open(self, run_id: str) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # offline mode alone leaves telemetry on
        import wandb

        online = self.mode == "online"
        settings = wandb.Settings(
            silent=True,
            console="off",
            init_timeout=_NETWORK_SECONDS,
            finish_timeout=_NETWORK_SECONDS,
            login_timeout=_NETWORK_SECONDS,
            x_disable_stats=True,  # the system monitor slows the start, and probes the cloud's metadata
            x_disable_machine_info=True,
            x_disable_meta=not online,
            disable_git=not online,
            x_save_requirements=online,
        )
        self._run = wandb.init(
            project=os.environ.get("WANDB_PROJECT", "briee"),
            id=run_id,
            name=self._folder.name,
            group=os.environ.get("WANDB_RUN_GROUP", self._group),
            dir=self._folder,
            config=dict(self._config),
            mode="online" if online else "offline",
            resume="allow" if online else None,
            reinit="create_new",
            settings=settings,
        )
        self._first_new_step = self._run.step  # a server keeps the rows from before a resume
        self._run.define_metric("*", step_metric="episodes")
        if self._group is None:
            print(f"W&B: {self._run.url}" if online else self._offline_hint(), file=sys.stderr)

    def _offline_hint(self) -> str:
        folder = shlex.quote(str(Path(self._run.dir).parent))
        return f"W&B is offline. Add tracker.mode=online to go online, or upload later: wandb sync {folder}"

    @contextmanager
    def _tolerating(self, outcome: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._run = None
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            print(f"W&B failed ({cause}); {outcome}. metrics.jsonl has every row.", file=sys.stderr)
            _reset_service()


def _reset_service() -> None:
    """Let the next job start W&B's helper process anew, and spare this one a traceback at exit."""
    with suppress(Exception, SystemExit):
        import wandb

        if wandb.run is None:  # or the caller has a run of their own, which this would end
            wandb.teardown()


def _numbers(row: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in row.items() if isinstance(value, int | float)}
