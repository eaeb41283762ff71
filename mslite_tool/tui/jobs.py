"""Long work, one job after another, off the UI thread."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from textual.message import Message
from textual.widget import Widget

from mslite_tool.errors import Cancelled, Error


@dataclass(eq=False)
class Job:
    """`work` runs on a thread; `then` gets its result on the UI thread."""

    label: str
    work: Callable[[Job], Any]
    then: Callable[[Any], object] | None = None
    cancel: threading.Event = field(default_factory=threading.Event)
    progress: tuple[float, float] = (0, 0)
    suspects: tuple[frozenset[str], ...] = ()  # the layers that may hold a fault, after each step of a search

    def advance(self, done: float, total: float) -> None:
        self.progress = done, total

    def begin(self, label: str) -> None:
        self.label, self.progress = label, (0, 0)


@dataclass
class JobEnded(Message):
    job: Job
    result: Any = None
    failure: Exception | None = None


class Jobs:
    """Keys that are typed ahead queue up, as in gdb. The owner calls `retire` on each `JobEnded`."""

    def __init__(self, owner: Widget) -> None:
        self._owner = owner
        self._queue: deque[Job] = deque()
        self._thread: threading.Thread | None = None

    @property
    def current(self) -> Job | None:
        return self._queue[0] if self._queue else None

    def submit(self, job: Job) -> None:
        self._queue.append(job)
        if len(self._queue) == 1:
            self._start(job)

    def retire(self) -> None:
        self._queue.popleft()
        if self._queue:
            self._start(self._queue[0])

    def interrupt(self) -> None:
        """Stop the current job, and drop those that wait."""
        while len(self._queue) > 1:
            self._queue.pop()
        if self.current:
            self.current.cancel.set()

    def _start(self, job: Job) -> None:
        def run() -> None:
            try:
                ended = JobEnded(job, job.work(job))
            except Exception as failure:
                ended = JobEnded(job, failure=failure)
            self._owner.post_message(ended)

        # A daemon, so that quitting never waits for a kernel or for another runtime.
        self._thread = threading.Thread(target=run, name=job.label, daemon=True)
        self._thread.start()

    def wait(self, seconds: float) -> None:
        if self._thread:
            self._thread.join(seconds)


def explain(failure: Exception) -> str:
    """Whatever went wrong, the workspace is worth keeping: say it, and go on."""
    if isinstance(failure, Cancelled):
        return "Interrupted."
    if isinstance(failure, Error):
        return str(failure)
    return f"internal error: {type(failure).__name__}: {failure}"
