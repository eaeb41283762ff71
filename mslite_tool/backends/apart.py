"""A process for calls into other makers' native code, which may crash or print."""

from __future__ import annotations

import ctypes
import os
import re
import signal
import sys
import tempfile
import weakref
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from subprocess import DEVNULL, Popen
from typing import IO, Any, Self, TypeVar

from mslite_tool.backends.base import Crash
from mslite_tool.errors import Error
from mslite_tool.runtime.work import Work

Result = TypeVar("Result")
_POLL = 0.05  # seconds
_KEPT_BYTES = 1 << 20  # of what a call printed last
_SHOWN_LINES, _SHOWN_CHARACTERS = 2, 400
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_COMPLAINT = re.compile(r"error\b|fail|\bnot\b|n't |unsupported|invalid|\bonly\b|!=", re.IGNORECASE)


class Apart:
    """The process starts with the first call, and again after a crash. Functions and values go there as pickles.

    It is no `multiprocessing` process, which would run the main module of the user's program again.
    """

    def __init__(self) -> None:
        self.printed = ""  # by the last call
        self._child: tuple[Popen[bytes], Connection, IO[bytes]] | None = None

    def call(self, work: Work, function: Callable[..., Result], *arguments: object) -> Result:
        """Raises `Crash` if the process dies."""
        process, connection, log = self._child or self._start()
        start = log.seek(0, os.SEEK_END)
        try:
            connection.send((function, arguments))
            while not connection.poll(_POLL):
                work.check()
            result = connection.recv()
        except (EOFError, ConnectionError):
            status = process.wait()
            result = Crash(f"it crashes ({signal.strsignal(-status)})" if status < 0 else "it gives up")
        except BaseException:
            self.close()
            raise
        log.seek(max(start, log.seek(0, os.SEEK_END) - _KEPT_BYTES))
        self.printed = log.read().decode(errors="replace")
        if process.returncode is not None:
            self.close()
        if isinstance(result, Error):
            raise result
        return result

    @property
    def last_words(self) -> str:
        """The last of the printed lines that sound like a complaint."""
        lines = (" ".join(_COLOUR.sub("", line).split()) for line in self.printed.splitlines())
        return " | ".join(list(dict.fromkeys(filter(_COMPLAINT.search, lines)))[-_SHOWN_LINES:])[-_SHOWN_CHARACTERS:]

    def close(self) -> None:
        if self._child:
            self._child = None
            self._end()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def _start(self) -> tuple[Popen[bytes], Connection, IO[bytes]]:
        (ours, theirs), log = Pipe(), tempfile.TemporaryFile("a+b")  # noqa: SIM115
        with theirs:
            command = sys.executable, "-P", "-c", f"from {__name__} import serve; serve({theirs.fileno()})"
            found = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}  # plugins too
            process = Popen(
                command, stdin=DEVNULL, stdout=log, stderr=log, pass_fds=[theirs.fileno()], process_group=0, env=found
            )
        self._child = process, ours, log
        self._end = weakref.finalize(self, _end, *self._child)
        return self._child


def _end(process: Popen[bytes], connection: Connection, log: IO[bytes]) -> None:
    """With all that it has started."""
    with process, connection, log:
        if process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)


def serve(descriptor: int) -> None:
    connection, libc = Connection(descriptor), ctypes.CDLL(None)
    while True:
        function, arguments = connection.recv()
        try:
            result: Any = function(*arguments)
        except Error as error:
            result = error
        sys.stdout.flush()
        libc.fflush(None)
        connection.send(result)
