"""What a long job shares with the one who waits for it."""

from __future__ import annotations

import errno
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from mslite_tool.errors import Cancelled, Error
from mslite_tool.graph import Layer
from mslite_tool.text import plural

Found = TypeVar("Found")


@dataclass
class Work:
    threads: int = 1
    cancel: threading.Event | None = None
    progress: Callable[[str, int, int], None] | None = None  # what is being done, how much of it, and of how much
    announce: Callable[[str], None] | None = None  # is told of a failure at once. Ctrl-C then ends only the search
    narrowed: Callable[[Sequence[Layer]], None] | None = None  # is told which layers may still hold a fault
    stopped: str = ""  # why the search for causes has ended early

    def check(self) -> None:
        if self.cancel and self.cancel.is_set():
            raise Cancelled

    def report(self, task: str, done: int, total: int) -> None:
        self.check()
        if self.progress:
            self.progress(task, done, total)

    def close_in(self, suspects: Sequence[Layer]) -> None:
        self.report(f"closing in among {plural(len(suspects), 'layer')}", 0, 0)
        if self.narrowed:
            self.narrowed(suspects)

    def search(self, failure: str, seek: Callable[[], Found]) -> Found | None:
        """For the cause of a `failure` that is certain, which must not be lost with it. None if it ends early."""
        try:
            if self.announce and not self.stopped:
                self.announce(failure)
            return None if self.stopped else seek()
        except KeyboardInterrupt as interrupt:
            if not self.announce or type(interrupt) is not KeyboardInterrupt:  # another signal ends the process
                raise
            self.stopped = "was interrupted"
        except (Error, MemoryError) as error:
            if not _is_out_of_memory(error):
                raise
            self.stopped = "ran out of memory"
        return None

    @contextmanager
    def as_part_of(self, job: Work) -> Iterator[None]:
        """What was made in an earlier job reports to this one meanwhile, and heeds its interrupt."""
        self.cancel, self.progress = job.cancel, job.progress
        try:
            yield
        finally:
            self.finish()

    def finish(self) -> None:
        """Results that are computed later, on demand, must not heed this job's interrupt."""
        self.cancel = self.progress = self.announce = self.narrowed = None


def _is_out_of_memory(error: BaseException | None) -> bool:
    is_own = isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM
    return is_own or (error is not None and _is_out_of_memory(error.__cause__))
