"""One job of a command line, from its configuration to its printed result."""

import functools
import gc
import os
import pkgutil
import shlex
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import cast

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from briee.experiment.cli.messages import explain, explained_errors
from briee.experiment.cli.resuming import stored_runs
from briee.experiment.cli.shared_keys import SharedKeys
from briee.experiment.cli.sources import Sources
from briee.experiment.cli.sweep import job_label
from briee.experiment.cli.workers import claim_gpu, prepare_process
from briee.experiment.errors import AlreadyFinished, InputError, JobFailed
from briee.experiment.record import Record
from briee.experiment.store.settings import references
from briee.experiment.store.summary import describe

_SIGNAL_HANDLERS = ("briee.experiment.", "submitit.")  # the modules that exit in answer to a signal


def run_job(sources: Sources, job: str) -> None:
    """Run `job` in the folder that Hydra chose, unless that folder's run is finished."""
    hydra = HydraConfig.get()
    folder, words = Path(hydra.runtime.output_dir), cast(list, OmegaConf.to_container(hydra.overrides.task))
    config, choices = sources.configure(words, stored_runs([folder]))
    run = functools.partial(_run, job, config, choices, folder)
    prepare_process()
    if hydra.mode == RunMode.MULTIRUN:
        sweep = Path(hydra.sweep.dir).resolve()
        if config.get("device") in ("auto", "cuda"):
            claim_gpu(sweep)
        _run_in_sweep(lambda: run(sweep.name), job_label(folder.name, words))
    else:
        _run_alone(run, str(hydra.run.dir))


def _run_alone(run: Callable[[], Record], folder: str) -> None:
    try:
        with explained_errors():  # here, before Hydra adds a line of its own
            record = run()
    finally:
        if folder.startswith("outputs/"):
            with suppress(OSError):  # removes the folders that Hydra made only if a refusal left them empty
                os.removedirs(folder)
    print(_outcome(record))
    print(f"Run folder: {record.folder}")
    if record.summary and record.summary["interrupted"]:
        print(f"To resume, repeat the command with hydra.run.dir={shlex.quote(str(record.folder))}")
    _obey_signal(record)


def _run_in_sweep(run: Callable[[], Record], name: str) -> None:
    try:
        record = run()
    except Exception as error:
        if (message := explain(error)) is None:
            traceback.print_exc()
            message = f"{type(error).__name__}: {error}".partition("\n")[0]
        print(f"{name}: failed: {message}", file=sys.stderr, flush=True)
        raise JobFailed(f"not every job succeeded. The first to fail was {name}: {message}") from None
    print(f"{name}: {_outcome(record)}", flush=True)
    _obey_signal(record)


def _run(
    job: str, config: DictConfig, choices: dict[str, str], folder: Path, sweep: str | None = None
) -> Record:
    record = Record(
        folder,
        cast(dict, OmegaConf.to_container(config, resolve=True, throw_on_missing=True)),
        tracker_mode=config.tracker.mode,
        progress=sweep is None,
        checkpoint_seconds=config.checkpoint.seconds,
        package=job.partition(".")[0],
        choices=choices,
        derived=references(cast(dict, OmegaConf.to_container(config))),
        group=sweep,
    )
    with suppress(AlreadyFinished), record:
        try:
            if record.finished is None:
                SharedKeys.model_validate(record.config)
                _call(job, config, record)
        except Exception as error:
            # A refused single run leaves nothing. In a sweep nobody may be watching: the report must list it.
            message = explain(error)
            if not record.begun and (message is None or sweep is not None):
                record.mark_failed(error, message or "")
            raise
    return record


def _call(job: str, config: DictConfig, record: Record) -> None:
    """A user's `sys.exit` is this job's failure. It must not end a sweep, nor pass for a success."""
    try:
        _import_job(job)(config, record)
    except SystemExit as stop:
        *_, (frame, line) = traceback.walk_tb(stop.__traceback__)
        if frame.f_globals.get("__name__", "").startswith(_SIGNAL_HANDLERS):
            raise
        raise InputError(f"{frame.f_code.co_filename}, line {line}, called sys.exit({stop.code!r})") from stop


@functools.cache
def _import_job(job: str) -> Callable[[DictConfig, Record], None]:
    """Keep the garbage collector from walking torch's objects again and again, a third of the start-up."""
    gc.disable()
    try:
        return pkgutil.resolve_name(job)
    finally:
        gc.freeze()
        gc.set_threshold(10_000)  # W&B and Matplotlib are still to come
        gc.enable()


def _outcome(record: Record) -> str:
    if record.finished is not None:
        return f"{describe(record.finished)} (already finished)"
    if record.summary is None:
        raise RuntimeError("the job returned without calling record.finish")
    return describe(record.summary)


def _obey_signal(record: Record) -> None:
    """Stop, now that the checkpoint is saved. Hydra starts no further job after a `SystemExit`."""
    number = record.interrupts.received
    if number in (signal.SIGINT, signal.SIGTERM):
        sys.exit(128 + number)
    if number is not None and record.summary and record.summary["interrupted"]:
        signal.raise_signal(number)  # submitit's own handler puts the job back in the queue
