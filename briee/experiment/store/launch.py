"""What one launch may do with the run that its folder holds: read its result, resume it, or refuse it."""

import sys
import traceback
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any, NamedTuple

from briee.experiment.errors import AlreadyFinished, DamagedFile, DifferentRun, InputError
from briee.experiment.store import defaults
from briee.experiment.store.code import code_changed, code_digests
from briee.experiment.store.folder import RunFolder
from briee.experiment.store.settings import Changes, Identity, decides_when_to_stop, flatten, whole_number
from briee.experiment.store.summary import is_final, is_settled, reached_goal

_MOST_NAMED = 8  # another option or package differs in dozens of keys

Check = Callable[[dict[str, Any]], None]  # may refuse a checkpointed state


class Start(NamedTuple):
    run_id: str
    checkpoint: dict[str, Any] | None
    history: list[dict[str, Any]]


class Launch:
    """`open` reads the folder, and `start` is the first to change it. `close` releases its lock."""

    def __init__(self, files: RunFolder, given: Identity) -> None:
        self.files, self.given = files, given
        self.stored: Identity | None = None  # until some work is stored, the folder accepts any configuration
        self.finished: dict[str, Any] | None = None  # the stored summary, if no work is left
        self.unconfirmed: dict[str, Any] | None = None  # would be `finished`, but the code was edited
        self._had_finished = False  # even if a result must be written again
        self._lock = ExitStack()

    def open(self) -> None:
        # A finished run is only read, so it needs no lock and its folder may be read-only.
        if (summary := self._final_summary()) is None:
            with ExitStack() as stack:
                stack.enter_context(self.files.locked())
                if (summary := self._final_summary()) is None:  # the lock's last holder may have written
                    self._lock = stack.pop_all()
                    return
        self._had_finished = True
        if self._results_are_intact(summary):
            if self.stored and code_changed(self.stored.code):
                self.unconfirmed = summary
            else:
                self.finished = summary

    def close(self) -> None:
        self._lock.close()

    def start(
        self, budget: int, check: Check | None, facts: Mapping[str, Any], bounds: Collection[str]
    ) -> Start:
        """See `Record.begin`."""
        files, self.given = self.files, replace(self.given, facts=facts)
        if self.stored:
            self._require_same_facts(self.stored, bounds)
        if self._had_finished and not self.unconfirmed:
            self._lock.enter_context(files.locked())
        if (saved := files.load_checkpoint()) and check:
            check(saved["state"])
        if self.unconfirmed:
            self.finished = self.unconfirmed
            raise AlreadyFinished
        size = saved["metrics_bytes"] if saved else 0
        history = files.metrics.read(size, saved.get("metrics_checksum") if saved else None)
        self._require_room(budget, history[-1]["episodes"] if history else 0)
        identity = defaults.launched(self.given, self.stored)
        if self.stored and (lost := defaults.lost_settings(self.stored)):
            print(f"warning: this release has no {', '.join(lost)}; the run goes on without", file=sys.stderr)
        if identity.package is not None:
            identity = replace(identity, code=code_digests(identity.config, ("briee", identity.package)))
        run_id, self._had_finished = files.start(identity, size), False
        return Start(run_id, saved, history)

    def mark_failed(self, error: BaseException, message: str) -> None:
        """A finished run stays finished."""
        if self._had_finished:
            return
        with suppress(OSError):  # the disk may be what failed
            if not self.files.started:
                self.files.write_config(defaults.launched(self.given, None))
            self.files.write_status(
                "failed" if isinstance(error, Exception) else "interrupted",
                error=message or f"{type(error).__name__}: {error}",
                traceback="".join(traceback.format_exception(error)),
            )

    def _final_summary(self) -> dict[str, Any] | None:
        """The stored summary, if it is also the answer to this launch."""
        self.files.require_no_foreign_file()
        stored = self.files.read_config()
        if stored is None or not self.files.started:
            return None
        self.stored, changed = stored, self._require_same(stored)
        if (summary := self.files.read_summary()) is None:
            return None
        if (budget := whole_number(flatten(self.given.config).get("stop.episodes"))) is not None:
            self._require_room(budget, summary.get("episodes", 0))
        wider_bound = changed and is_settled(summary) and not reached_goal(summary)
        if wider_bound or any(map(decides_when_to_stop, changed)) or not is_final(summary, budget):
            return None
        return summary

    def _require_same(self, stored: Identity) -> Changes:
        """Refuse to mix this run's results with another's. Returns the goals and bounds that have changed."""
        changed, inputs = defaults.changes(stored, self.given), self.given.inputs
        self._refuse_changes(changed, defaults.bounds(stored) if changed else ())
        for key, digest in stored.inputs.items():
            if inputs.get(key) != digest:
                fate = "has changed since the run began" if key in inputs else "can no longer be read"
                raise DifferentRun(self.files.path, f"the file {key}={flatten(stored.config)[key]} {fate}")
        return changed

    def _require_same_facts(self, stored: Identity, bounds: Collection[str]) -> None:
        """A fact that one side lacks is not compared, nor is one about a group whose code was revised."""
        names = stored.facts.keys() & self.given.facts.keys()
        old, new = (Identity({name: run.facts[name] for name in names}) for run in (stored, self.given))
        if changed := old.changed_keys(new):
            revised = defaults.revised_groups(stored)
            changed = {key: values for key, values in changed.items() if key.partition(".")[0] not in revised}
            self._refuse_changes(changed, [*bounds, *defaults.bounds(stored)])

    def _require_room(self, budget: int, used: int) -> None:
        if budget < used:
            raise InputError(f"stop.episodes is {budget}, but the run in {self.files.path} has used {used}")

    def _results_are_intact(self, summary: dict[str, Any]) -> bool:
        """False if a result must be written again. One that the checkpoint can't give is named as damaged."""
        try:
            self.files.require_results(summary)
        except DamagedFile as error:
            if not self.files.has_final_checkpoint():
                advice = "or delete summary.json to run again from the last checkpoint or the start"
                raise DamagedFile(f"{error}; restore it, {advice}") from error
            print(f"warning: {error}; writing it again from the checkpoint", file=sys.stderr)
            return False
        return True

    def _refuse_changes(self, changed: Changes, bounds: Collection[str]) -> None:
        reasons = [
            f"{key} was {old} and is now {new}"
            for key, (old, new) in changed.items()
            if not (decides_when_to_stop(key) or (key in bounds and _height(new) > _height(old)))
        ]
        if reasons:
            more = f", and {len(reasons) - _MOST_NAMED} more" if len(reasons) > _MOST_NAMED else ""
            raise DifferentRun(self.files.path, ", ".join(reasons[:_MOST_NAMED]) + more)


def _height(bound: Any) -> float:
    """A word, such as auto, sets no bound."""
    return float("inf") if (number := whole_number(bound)) is None else number
