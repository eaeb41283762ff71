"""A command of the user's, with places for paths. It never goes through a shell."""

from __future__ import annotations

import contextlib
import os
import re
import select
import shlex
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE

from mslite_tool.backends.base import Crash
from mslite_tool.errors import InputError
from mslite_tool.runtime.work import Work

_PLACE = re.compile(r"\{(model|inputs|raw_inputs|outputs)\}")
_SHELL_WORDS = frozenset({"|", "||", "&&", ";", "&", "<", ">", ">>", "2>", "2>&1"})
_SHOWN_LINES, _SHOWN_BYTES = 5, 600  # of what it printed last
_PIPE_BYTES = 1 << 20  # the most that a pipe holds, so that one read empties it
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

    @property
    def files(self) -> tuple[Path, ...]:
        """The program, and whatever its arguments may name, such as a script."""
        named = (part for word in self.words for part in (word, word.partition("=")[2]) if part)
        return tuple(map(Path, (shutil.which(self.words[0]) or self.words[0], *named)))

    def run(self, paths: Mapping[str, Path], work: Work) -> None:
        words = [_PLACE.sub(lambda found: str(paths[found[1]]), word) for word in self.words]
        with _started(words) as process:
            status, tail = self._wait(process, work)
        if status == 0:
            return
        lines = tail.decode(errors="replace").strip().splitlines()[-_SHOWN_LINES:]
        printed = f": {' | '.join(line.strip() for line in lines)}" if lines else ""
        if status is None:
            raise InputError(f"its command did not end within {self.seconds:g} s (see --runner-timeout){printed}")
        ending = f"ended with status {status}" if status > 0 else f"was killed ({signal.strsignal(-status)})"
        raise Crash(f"its command {ending}", printed)

    def _wait(self, process: subprocess.Popen[bytes], work: Work) -> tuple[int | None, bytes]:
        """Its status, or None if the time is up; and the end of its stderr, or else of its stdout.

        A daemon that it has started, such as adb's, may hold the pipes open, so their end is not waited for.
        """
        assert process.stderr and process.stdout
        deadline, tails = time.monotonic() + self.seconds, {process.stderr.fileno(): b"", process.stdout.fileno(): b""}
        pipes, status = list(tails), None
        while status is None and time.monotonic() < deadline:
            work.check()
            with contextlib.suppress(subprocess.TimeoutExpired):
                status = process.wait(0 if pipes else _POLL)
            for pipe in select.select(pipes, [], [], _POLL * (status is None))[0] if pipes else ():
                if chunk := os.read(pipe, _PIPE_BYTES):
                    tails[pipe] = (tails[pipe] + chunk)[-_SHOWN_BYTES:]
                else:
                    pipes.remove(pipe)
        return status, next(filter(None, tails.values()), b"")


@contextlib.contextmanager
def _started(words: list[str]) -> Iterator[subprocess.Popen[bytes]]:
    """If it is still running afterwards, it is ended with all that it has started.

    Another thread starts it. In this one, Ctrl-C could come when the process exists and we do not yet know of it.
    """
    started: list[subprocess.Popen[bytes]] = []

    def start() -> None:
        started.append(subprocess.Popen(words, stdin=DEVNULL, stdout=PIPE, stderr=PIPE, start_new_session=True))

    try:
        try:
            with ThreadPoolExecutor(1) as pool:
                pool.submit(start).result()
        except OSError as error:
            raise InputError(f"{words[0]!r} cannot be started: {error.strerror}") from error
        yield started[0]
    finally:
        for process in started:
            with process:  # which closes its pipes, and waits for it
                if process.returncode is None:
                    os.killpg(process.pid, signal.SIGKILL)
