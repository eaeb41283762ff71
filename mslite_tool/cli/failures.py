"""The one place where a failure becomes a message and an exit status."""

import io
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from mslite_tool.errors import Cancelled, Error
from mslite_tool.tensorio.writing import remove_drafts
from mslite_tool.text import printable

BAD_INPUT = 2
_SIGNALLED = 128  # a shell reports this plus the signal's number
INTERRUPTED = _SIGNALLED + signal.SIGINT
PIPE_CLOSED = _SIGNALLED + signal.SIGPIPE
_GRACE_SECONDS = 0.7


class _Terminated(KeyboardInterrupt):
    """By SIGTERM or SIGHUP. Whatever cleans up after Ctrl-C then does so too."""

    def __init__(self, number: int) -> None:
        self.number = number


def _terminate(number: int, _frame: object) -> None:
    raise _Terminated(number)


def enforce_interrupts() -> None:
    """Ends the process soon after Ctrl-C, SIGTERM or SIGHUP, even inside one long call to NumPy or another runtime.

    Python runs a signal's handler only between calls, but it writes to the wake-up pipe at once.
    """
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer)
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_DFL:  # nohup has it ignored
            signal.signal(number, _terminate)

    def watch() -> None:
        while (number := os.read(reader, 1)[0]) not in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            pass
        time.sleep(_GRACE_SECONDS)
        try:
            remove_drafts()
        finally:
            os._exit(_SIGNALLED + number)

    threading.Thread(target=watch, daemon=True).start()


def exit_status(command: Callable[[], int]) -> int:
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # closed, as by `>&-`
            setattr(sys, name, io.StringIO())
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may not exist in the locale's encoding
    try:
        status = command()
        sys.stdout.flush()
    except _Terminated as ending:
        return _fail("terminated", _SIGNALLED + ending.number)
    except (KeyboardInterrupt, Cancelled):
        return _fail("interrupted", INTERRUPTED)
    except BrokenPipeError:
        return _fail("", PIPE_CLOSED)
    except Exception as error:
        if os.environ.get("MSLITE_TRACEBACK") and not isinstance(error, Error):
            raise
        return _fail(f"error: {_describe(error)}", BAD_INPUT)
    return status


def _describe(error: Exception) -> str:
    match error:
        case Error():
            return str(error)
        case OSError(strerror=str(cause), filename=file):
            return f"{file}: {cause}" if file else cause
        case MemoryError():
            return "out of memory"
    return f"a fault in mslite-tool itself: {error!r}\nSet MSLITE_TRACEBACK=1 to see where, and please report it."


def _fail(message: str, status: int) -> int:
    lines = "".join(f"{printable(line)}\n" for line in message.split("\n") if line)
    for stream, text in ((sys.stdout, ""), (sys.stderr, lines)):
        try:
            stream.write(text)
            stream.flush()
        except OSError:  # Python would flush it again on exit, and complain
            with suppress(OSError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    return status
