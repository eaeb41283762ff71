"""A command of the user's, with places for paths. It never goes through a shell."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from mslite_tool.backends.base import Crash
from mslite_tool.errors import InputError
from mslite_tool.runtime.work import Work

_PLACE = re.compile(r"\{(model|inputs|raw_inputs|outputs)\}")
_SHELL_WORDS = frozenset({"|", "||", "&&", ";", "&", "<", ">", ">>", "2>", "2>&1"})
_SHOWN_LINES, _SHOWN_BYTES = 5, 600  # of what it printed last
_POLL = 0.05  # seconds


@dataclass(frozen=True)
class Command:
    words: tuple[str, ...]
    seconds: float  # for each run

    @classmethod
    def parse(cls, text: str, seconds: float) -> Command:
        try:
            command = cls(tuple(shlex.split(text)), seconds)
        except ValueError as error:
            raise InputError(f"--runner: {str(error).lower()}") from error
        if not (
            command.takes("model") and command.takes("outputs") and any(map(command.takes, ("inputs", "raw_inputs")))
        ):
            raise InputError("--runner must hold {model}, {outputs}, and {inputs} or {raw_inputs}")
        if odd := [word for word in command.words if word in _SHELL_WORDS]:
            raise InputError(f"--runner does not go through a shell, so {odd[0]!r} means nothing there; use a script")
        return command

    def takes(self, place: str) -> bool:
        return any(f"{{{place}}}" in word for word in self.words)

    def run(self, paths: Mapping[str, Path], work: Work) -> None:
        words = [_PLACE.sub(lambda found: str(paths[found[1]]), word) for word in self.words]
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            with _started(words, out, err) as process:
                status = self._wait(process, work)
            if status == 0:
                return
            log = err if err.seek(0, os.SEEK_END) else out
            log.seek(max(log.seek(0, os.SEEK_END) - _SHOWN_BYTES, 0))
            lines = log.read().decode(errors="replace").strip().splitlines()[-_SHOWN_LINES:]
        printed = f": {' | '.join(line.strip() for line in lines)}" if lines else ""
        if status is None:
            raise InputError(f"its command did not end within {self.seconds:g} s (see --runner-timeout){printed}")
        ending = f"ended with status {status}" if status > 0 else f"was killed ({signal.strsignal(-status)})"
        raise Crash(f"its command {ending}", printed)

    def _wait(self, process: subprocess.Popen[bytes], work: Work) -> int | None:
        """None if the time is up."""
        deadline = time.monotonic() + self.seconds
        while time.monotonic() < deadline:
            work.check()
            with contextlib.suppress(subprocess.TimeoutExpired):
                return process.wait(_POLL)
        return None


@contextlib.contextmanager
def _started(words: list[str], out: IO[bytes], err: IO[bytes]) -> Iterator[subprocess.Popen[bytes]]:
    """If it is still running afterwards, it is ended with all that it has started."""
    process = None
    try:
        with _signals_held():  # or one could come when the process exists, and we do not yet know it
            try:
                process = subprocess.Popen(
                    words, stdin=subprocess.DEVNULL, stdout=out, stderr=err, start_new_session=True
                )
            except OSError as error:
                raise InputError(f"{words[0]!r} cannot be started: {error.strerror}") from error
        yield process
    finally:
        if process and process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@contextlib.contextmanager
def _signals_held() -> Iterator[None]:
    """Only the main thread is interrupted by Python's handlers."""
    numbers = (
        (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if threading.current_thread() is threading.main_thread() else ()
    )
    held = list[int]()
    old = {
        each: signal.signal(each, lambda number, _: held.append(number))
        for each in numbers
        if callable(signal.getsignal(each))
    }
    try:
        yield
    finally:
        for number, handler in old.items():
            signal.signal(number, handler)
        for each in held:
            signal.raise_signal(each)
