"""The command line. Commands show result objects and compute nothing.

A command imports what needs NumPy inside its function, which keeps `--help` quick.
"""

import atexit
import gc
import os
import sys
from collections.abc import Sequence

from mslite_tool.cli.failures import exit_status
from mslite_tool.cli.signals import enforce_interrupts
from mslite_tool.tensorio.guard import guarding_inputs


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status. Without `argv`, it also sets up the process's signals and GC."""
    if argv is None:
        enforce_interrupts()
        gc.set_threshold(300_000)  # imports and graphs make many objects and no garbage
        atexit.register(gc.freeze)  # There is no need to collect garbage on the way out.
        os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # or NumPy's idle threads spin on our kernels' cores
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # a user's module or runner may import it before we do
    arguments = list(sys.argv[1:] if argv is None else argv)
    with guarding_inputs():
        return exit_status(lambda: _dispatch(arguments))


def _dispatch(arguments: list[str]) -> int:
    if any(argument.startswith("--modelFile") for argument in arguments):
        from mslite_tool.cli import upstream

        return upstream.main(arguments[1:] if arguments[0] == "benchmark" else arguments)

    from mslite_tool.cli.app import dispatch

    return dispatch(arguments)
