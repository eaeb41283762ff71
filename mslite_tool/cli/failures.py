"""The one place where a failure becomes a message and an exit status."""

import io
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress

from mslite_tool.cli.signals import Terminated, status_after
from mslite_tool.errors import Cancelled, Error
from mslite_tool.text import printable

BAD_INPUT = 2
INTERRUPTED = status_after(signal.SIGINT)
PIPE_CLOSED = status_after(signal.SIGPIPE)


def exit_status(command: Callable[[], int]) -> int:
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # closed, as by `>&-`
            setattr(sys, name, io.StringIO())
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may not exist in the locale's encoding
    try:
        status = command()
        sys.stdout.flush()
    except Terminated as ending:
        return _fail("terminated", ending.status)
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
