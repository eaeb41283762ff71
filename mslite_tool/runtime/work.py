"""What a long job shares with the one who waits for it."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass

from mslite_tool.errors import Cancelled


@dataclass
class Work:
    threads: int = 1
    cancel: threading.Event | None = None
    progress: Callable[[str, int, int], None] | None = None  # what is being done, how much of it, and of how much

    def check(self) -> None:
        if self.cancel and self.cancel.is_set():
            raise Cancelled

    def report(self, task: str, done: int, total: int) -> None:
        self.check()
        if self.progress:
            self.progress(task, done, total)

    def finish(self) -> None:
        """Results that are computed later, on demand, must not heed this job's interrupt."""
        self.cancel = self.progress = None
