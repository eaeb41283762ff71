"""Where commands print: results to `out`, and notes and progress to `err`."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich.console import Console

from mslite_tool.cli.signals import spare_one_interrupt
from mslite_tool.tensorio.writing import write_text
from mslite_tool.text import plural, printable

_PATIENCE = 0.5  # A failure is announced early if its report takes more seconds than this.


class _Console(Console):
    """Strings are never markup. Off a terminal, lines are neither wrapped nor cut."""

    def __init__(self, stderr: bool) -> None:
        colors: Any = None if os.environ.get("NO_COLOR") else "auto"
        super().__init__(stderr=stderr, color_system=colors, markup=False, emoji=False, highlight=False)
        self.soft_wrap = not self.is_terminal

    def on_broken_pipe(self) -> None:
        raise BrokenPipeError


out = _Console(stderr=False)
err = _Console(stderr=True)


def note(text: str) -> None:
    err.print(f"note: {printable(text)}", style="dim", soft_wrap=True)


@contextmanager
def early_verdict() -> Iterator[Callable[[str], None]]:
    """For `Work.announce`. A failure is announced once, and only if its report does not follow immediately."""
    timers: list[threading.Timer] = []

    def announce(failure: str) -> None:
        text = f"FAIL: {printable(failure)}. Looking for the cause; Ctrl-C stops that and gives the report."
        if not timers:
            spare_one_interrupt()
            timers.append(threading.Timer(_PATIENCE, err.print, [text], {"style": "red"}))
            timers[0].start()

    try:
        yield announce
    finally:
        for each in timers:
            each.cancel()


@contextmanager
def progress_bar(task: str = "") -> Iterator[Callable[[str, int, int], None] | None]:
    """For `Work.progress`. A total of 0 is one that is not known."""
    if not err.is_terminal:
        yield None
        return
    from rich.progress import BarColumn, Progress, TextColumn

    with Progress(TextColumn("{task.description}", markup=False), BarColumn(), console=err, transient=True) as bar:
        shown = bar.add_task(task, total=None)

        def advance(task: str, done: int, total: int) -> None:
            bar.tasks[shown].total = total or None
            bar.update(shown, description=f"{task}, {done:,} of {total:,}" if total else task, completed=done)

        yield advance


def has_terminal() -> bool:
    """Whether a full-screen program can run."""
    return bool(sys.stdin) and sys.stdin.isatty() and sys.stdout.isatty() and os.environ.get("TERM") != "dumb"


def is_stdout(path: Path | None) -> bool:
    return str(path) == "-"


def write_report(path: Path, text: str) -> None:
    if is_stdout(path):
        sys.stdout.write(text)
    else:
        write_text(path, text)


def write_json(path: Path, report: Mapping[str, Any]) -> None:
    from mslite_tool.serialising import to_json

    write_report(path, to_json(report))


@contextmanager
def timing_bar() -> Iterator[Callable[[float, int, float], None] | None]:
    """A progress bar that is drawn only between runs, since a refreshing thread would disturb the timings."""
    if not err.is_terminal:
        yield None
        return
    from rich.progress import BarColumn, Progress, TextColumn

    from mslite_tool.profiling.units import format_ms

    columns = TextColumn("Timing"), BarColumn(), TextColumn("{task.description}")
    with Progress(*columns, console=err, auto_refresh=False, transient=True) as bar:
        task = bar.add_task("preparing", total=1)
        yield lambda done, runs, median: bar.update(
            task, completed=done, description=f"{plural(runs, 'run')}, median {format_ms(median)}", refresh=True
        )
