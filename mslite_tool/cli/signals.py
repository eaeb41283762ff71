"""The one place where signals are handled. Only the command line does this: the Python API leaves them alone."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from mslite_tool.tensorio.writing import remove_drafts

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

_ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_GRACE_SECONDS = 0.7
_spared = threading.Semaphore(0)


def status_after(number: int) -> int:
    """The exit status that a shell reports for a signal."""
    return 128 + number


class Terminated(KeyboardInterrupt):
    """Raised on SIGTERM or SIGHUP. It is a `KeyboardInterrupt`, so the clean-up for Ctrl-C runs too."""

    def __init__(self, number: int) -> None:
        self.status = status_after(number)


def _terminate(number: int, _frame: object) -> None:
    raise Terminated(number)


def spare_one_interrupt() -> None:
    """The next Ctrl-C is left to Python, since it may end only a search, after which a report is written."""
    _spared.release()


def _is_spared() -> bool:
    return _spared.acquire(blocking=False)


def enforce_interrupts() -> None:
    """Ends the process soon after Ctrl-C, SIGTERM or SIGHUP, even inside one long call to NumPy or another runtime.

    Python runs a signal's handler only between calls, but it writes to the wake-up pipe at once.
    """
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer)
    for number in _ENDINGS:
        if signal.getsignal(number) is signal.SIG_DFL:  # Python has its own for Ctrl-C, and nohup ignores SIGHUP
            signal.signal(number, _terminate)

    def watch() -> None:
        while (number := os.read(reader, 1)[0]) not in _ENDINGS or (number == signal.SIGINT and _is_spared()):
            pass
        time.sleep(_GRACE_SECONDS)
        try:
            remove_drafts()
        finally:
            os._exit(status_after(number))

    threading.Thread(target=watch, daemon=True).start()


def end_through(loop: AbstractEventLoop, end: Callable[[int], None]) -> None:
    """Have the loop call `end` with the exit status instead, so that a full-screen program restores the terminal."""
    for number in _ENDINGS:
        loop.add_signal_handler(number, end, status_after(number))
