"""`mslite-tool demo`."""

import shlex
from contextlib import chdir

from typer import Context, Exit

from mslite_tool.cli.usage import PROGRAM, invoke
from mslite_tool.samples import FAULTY, FAULTY_LAYER, FOLDER


def demo(context: Context) -> None:
    """Find the fault planted in a bundled sample model.

    This opens the TUI. In a pipe it shows the output of calibration-diff, run and benchmark.
    """
    from mslite_tool.cli.console import has_terminal

    program = context.find_root().command
    if has_terminal():
        raise Exit(invoke(program, ["tui", str(FAULTY.model), str(FAULTY.calibration), "--input", str(FAULTY.input)]))

    model, given = FAULTY.model.name, ["--input", FAULTY.input.name]
    steps = {
        "Calibration diff: which layer is wrong, and why": ["calibration-diff", model, FAULTY.calibration.name, *given],
        "Tensor dump: that layer, and the answer": [
            "run",
            model,
            *given,
            "--layer",
            FAULTY_LAYER,
            "--layer",
            "Softmax",
        ],
        "Timings: where the time goes": ["benchmark", model, *given, "--threads", "1", "--max-time", "2"],
    }
    print("This digit classifier reads a 6 as a 3, because a fault was planted in one layer.")
    print(f"$ cd {shlex.quote(str(FOLDER))}")
    with chdir(FOLDER):
        for title, arguments in steps.items():
            print(f"\n# {title}\n$ {shlex.join([PROGRAM, *arguments])}", flush=True)
            invoke(program, arguments)  # errors are raised; the status only says that the diff has found the fault
