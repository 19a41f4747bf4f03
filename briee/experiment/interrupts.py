"""Hold SIGTERM and Ctrl-C back until a run has saved its work, but never for long."""

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

GRACE_SECONDS = 15.0  # half of what Slurm allows between SIGTERM and SIGKILL

_installed: list[ExitStack] = []  # each undoes a change to how this process takes signals


class Interrupts:
    """Remembers a request to stop, while `held`. A second Ctrl-C stops at once."""

    def __init__(self) -> None:
        self.received: signal.Signals | None = None
        self._ctrl_c_seen = self._held_back = False

    @contextmanager
    def held(self) -> Iterator[None]:
        numbers = [signal.SIGINT, signal.SIGTERM]
        # Submitit handles SIGUSR2, Slurm's warning of a time limit, by leaving without a checkpoint.
        if sys.platform != "win32" and callable(signal.getsignal(signal.SIGUSR2)):
            numbers.append(signal.SIGUSR2)
        with _undoing() as undo:
            if threading.current_thread() is threading.main_thread():
                for number in numbers:
                    undo.callback(signal.signal, number, signal.signal(number, self._remember))
            yield

    def pass_on(self) -> None:
        """Do what the signal would have done had it not been held, and let `finally` blocks run."""
        held_back, self._held_back = self._held_back, False
        if held_back and (number := self.received):
            if not callable(signal.getsignal(number)):
                sys.exit(128 + number)
            signal.raise_signal(number)

    def _remember(self, number: int, _: FrameType | None) -> None:
        if number == signal.SIGINT:
            if self._ctrl_c_seen:
                self._held_back = False
                raise KeyboardInterrupt
            self._ctrl_c_seen = True
        if self.received is None or number not in (signal.SIGINT, signal.SIGTERM):
            self.received, self._held_back = signal.Signals(number), True


class Watchdog:
    """After a SIGTERM, a process that goes `GRACE_SECONDS` without `saving` calls `on_hang` and exits."""

    def __init__(self, on_hang: Callable[[], None]) -> None:
        self._on_hang = on_hang
        self._deadline = 0.0

    @contextmanager
    def watching(self) -> Iterator[None]:
        with _undoing() as undo:
            if threading.current_thread() is threading.main_thread():
                # A hang in compiled code runs no handler, but a signal's number still reaches a socket.
                reader, writer = socket.socketpair()
                undo.enter_context(writer).setblocking(False)
                undo.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(writer.fileno()))
                threading.Thread(target=self._watch, args=(reader, writer), daemon=True).start()
            yield

    @contextmanager
    def saving(self) -> Iterator[None]:
        """Work that may take as long as it needs."""
        self._deadline = float("inf")
        try:
            yield
        finally:
            self._deadline = time.monotonic() + GRACE_SECONDS

    def _watch(self, reader: socket.socket, writer: socket.socket) -> None:
        with reader:
            while reader.recv(1) not in (b"", bytes([signal.SIGTERM])):
                pass
            earliest = time.monotonic() + GRACE_SECONDS
            while writer.fileno() >= 0:  # until the watch ends
                if time.monotonic() > max(earliest, self._deadline):
                    try:
                        self._on_hang()
                    finally:
                        os._exit(128 + signal.SIGTERM)
                time.sleep(0.1)


@contextmanager
def _undoing() -> Iterator[ExitStack]:
    with ExitStack() as undo:
        _installed.append(undo)
        undo.callback(_installed.remove, undo)
        yield undo


def _undo_all() -> None:
    """A forked simulator must obey its own signals, and not report them as its parent's."""
    while _installed:
        _installed[-1].close()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_undo_all)
