"""Spreads the copies of a slow environment over processes, through Gymnasium's `AsyncVectorEnv`."""

import os
import signal
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import gymnasium
from gymnasium.vector import AsyncVectorEnv

from briee.experiment.errors import InputError
from briee.experiment.gym.copies import Codec, Copies, Outcome
from briee.experiment.gym.making import Maker
from briee.experiment.gym.seeding import seeded


class ParallelCopies(Copies):
    """Worker i of n runs the episodes i, i + n, ... of a batch. A lone episode stays in this process."""

    def __init__(self, maker: Maker, horizon: int, codec: Codec, workers: int) -> None:
        super().__init__(maker, horizon, codec)
        self._workers, self._spread = workers, False
        self._pool: AsyncVectorEnv | None = None

    def reset(self, seeds: Sequence[int]) -> list[Any]:
        self._spread = len(seeds) > 1
        if not self._spread:
            return super().reset(seeds)
        if self._pool is None:
            shard = partial(_Shard, self.maker, self.horizon, self.codec, self._workers)
            shards = [partial(shard, index) for index in range(self._workers)]
            self._pool = AsyncVectorEnv(shards, shared_memory=False)
            self._call(_Shard.prepare)
        observed = self._call(_Shard.begin, seeds)
        return [value for row in range(len(seeds)) for value in observed[row]]

    def step(self, h: int, rows: Sequence[int], actions: Sequence[int]) -> Outcome:
        if not self._spread:
            return super().step(h, rows, actions)
        stepped = self._call(_Shard.advance, h, rows, actions)
        observed = [value for row in rows for value in stepped[row][0]]
        return Outcome(observed, [stepped[row][1] for row in rows], [stepped[row][2] for row in rows])

    def close(self) -> None:
        pool, self._pool = self._pool, None
        with ExitStack() as stack:
            stack.callback(super().close)
            if pool is not None:
                pool.close()

    def _call(self, method: Callable[..., dict[int, Any]], *arguments: Any) -> dict[int, Any]:
        """What the workers answer, by row."""
        assert self._pool is not None
        try:
            answers = self._pool.call("attempt", method, *arguments)
        except BaseException as error:  # a worker has died, or hangs and the user has lost patience
            self._kill()
            if isinstance(error, EOFError | ConnectionError):
                raise InputError(
                    f"a worker of {self.maker.name} has died; {self.maker.group}.workers=1 may show why"
                ) from error
            raise
        for answer in answers:
            if isinstance(answer, Exception):
                raise answer
        return {row: value for answer in answers for row, value in answer.items()}

    def _kill(self) -> None:
        pool, self._pool = self._pool, None
        assert pool is not None
        for process in pool.processes:
            process.kill()
        with warnings.catch_warnings(action="ignore"), suppress(EOFError, OSError):  # about the pending call
            pool.close(terminate=True)
        pool.closed = True
        for process in pool.processes:
            process.join()


class _Shard(gymnasium.Env):
    """One worker's share of the copies, dressed as the single environment that Gymnasium gives a process."""

    observation_space = action_space = gymnasium.spaces.Discrete(1)

    def __init__(self, maker: Maker, horizon: int, codec: Codec, workers: int, index: int) -> None:
        self._copies, self._workers, self._index = Copies(maker, horizon, codec), workers, index
        self._batch = ExitStack()

    def attempt(self, method: Callable[..., dict[int, Any]], *arguments: Any) -> dict[int, Any] | Exception:
        """An error is returned, since Gymnasium would end the worker and log it with a traceback."""
        try:
            return method(self, *arguments)
        except InputError as error:
            return error
        except Exception:  # which may not survive pickling
            return RuntimeError(f"in a worker process:\n{traceback.format_exc()}")

    def prepare(self) -> dict[int, Any]:
        # A terminal or Slurm signals every process, and the run needs its workers to finish the round.
        for number in signal.SIGINT, signal.SIGTERM:
            signal.signal(number, signal.SIG_IGN)
        threading.Thread(target=_end_with_parent, daemon=True).start()
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(1)  # its thread pool does not survive a fork
        return {}

    def begin(self, seeds: Sequence[int]) -> dict[int, Any]:
        rows = range(self._index, len(seeds), self._workers)
        if not rows:
            return {}
        self._batch.close()
        self._batch.enter_context(seeded(seeds[rows[0]]))  # or all workers would share torch's noise
        observed = self._copies.reset([seeds[row] for row in rows])
        return dict(zip(rows, _by_row(observed, len(rows)), strict=True))

    def advance(self, h: int, rows: Sequence[int], actions: Sequence[int]) -> dict[int, Any]:
        own = [row for row in rows if row % self._workers == self._index]
        local = [row // self._workers for row in own]
        observed, *rest = self._copies.step(h, local, actions[self._index :: self._workers])
        return dict(zip(own, zip(_by_row(observed, len(own)), *rest, strict=True), strict=True))

    def close(self) -> None:
        self._copies.close()


def _end_with_parent() -> None:
    """A worker that hangs would otherwise outlive a killed run, and keep the lock on its folder."""
    parent = os.getppid()
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


def _by_row(values: list[Any], rows: int) -> list[list[Any]]:
    width = len(values) // max(rows, 1)
    return [values[row * width : (row + 1) * width] for row in range(rows)]
