"""`mslite-tool tui`."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from mslite_tool.cli.comparison_options import ComparisonOptions, DataSetOptions, RunnerOptions
from mslite_tool.cli.options import FloatType, ModelOptions
from mslite_tool.cli.signals import end_through
from mslite_tool.errors import InputError

if TYPE_CHECKING:
    from mslite_tool.tui.workspace import Workspace

OptionalModel = Annotated[
    Path | None, Argument(metavar="[MODEL]", help="An ONNX, TFLite or MindSpore Lite file. If absent, you pick one.")
]


@dataclass(frozen=True)
class TuiOptions(ModelOptions):
    model: OptionalModel = None  # type: ignore[assignment]


def tui(
    options: TuiOptions,
    comparing: ComparisonOptions,
    data: DataSetOptions,
    device: RunnerOptions,
    reference: Annotated[
        str | None, Argument(metavar="[REFERENCE]", help="What to compare with, as for calibration-diff.")
    ] = None,
    profile: Annotated[
        Path | None,
        Option(metavar="FILE", help="Show a device's times: a MindSpore Lite, ONNX Runtime or TFLite profile."),
    ] = None,
) -> None:
    """Step through a model, compare it with a reference, mend it and write the result."""
    from mslite_tool.cli.console import err, has_terminal

    if not options.model and (profile or device.runner):
        raise InputError(f"{'--profile' if profile else '--runner'} needs the MODEL that it is for")
    with err.status("Opening the model"):
        workspace = (
            open_workspace(options, comparing, options.model, reference, data, device) if options.model else None
        )
        if workspace and profile:
            workspace.read_profile(profile)
    if not has_terminal():
        raise InputError("tui needs a terminal; run, benchmark and calibration-diff work without one")

    import asyncio

    from mslite_tool.tui.app import DebuggerApp

    def opener(model: Path, typed: str | None) -> "Workspace":
        """What is typed at the prompt for a reference may be a runner's command."""
        runner = typed if typed and "{model}" in typed else None
        return open_workspace(
            options, comparing, model, None if runner else typed, data, replace(device, runner=runner)
        )

    with _without_native_output(), asyncio.Runner() as loop:
        app = DebuggerApp(opener, workspace)
        end_through(loop.get_loop(), lambda status: app.exit(return_code=status))
        app.run(loop=loop.get_loop())
    if app.return_code:
        raise Exit(app.return_code if app.return_code > 128 else 2)  # by a signal, or by a crash


@contextmanager
def _without_native_output() -> Iterator[None]:
    """Runtimes print to the standard descriptors, which would be over the screen. Python's streams get copies."""
    with ExitStack() as stack, Path(os.devnull).open("w") as nowhere:
        for descriptor, name in ((1, "stdout"), (2, "stderr")):
            old = getattr(sys, name)
            old.flush()
            copy = stack.enter_context(os.fdopen(os.dup(descriptor), "w", encoding=old.encoding, errors=old.errors))
            stack.callback(os.dup2, copy.fileno(), descriptor)
            os.dup2(nowhere.fileno(), descriptor)
            for each in (name, f"__{name}__"):
                stack.callback(setattr, sys, each, getattr(sys, each))
                setattr(sys, each, copy)
        yield


def open_workspace(
    options: ModelOptions,
    comparing: ComparisonOptions,
    model: Path,
    reference: str | None,
    data: DataSetOptions = DataSetOptions(),  # noqa: B008  (it is frozen)
    device: RunnerOptions = RunnerOptions(),  # noqa: B008
) -> "Workspace":
    """The inputs, shapes and names of the command line are for its own MODEL, not for one that is picked later."""
    from mslite_tool.cli.opening import chosen_reference, comparison_request, opened
    from mslite_tool.tui.workspace import Workspace

    if options.model and model.resolve() != options.model.resolve():
        options = ModelOptions(model, seed=options.seed, threads=options.threads, plugins=options.plugins)
        comparing, data = replace(comparing, pairs=None, layers=None, stream=False, state=None), DataSetOptions()
    if data.target and options.precision is FloatType.FP16:
        raise InputError("--precision cannot change the file that a target gets")
    chosen = chosen_reference(options, reference, device, data.target)
    comparing = replace(comparing, default_kernels=comparing.default_kernels and chosen == "litert")
    plain = replace(options, model=model, precision=FloatType.FP32)
    workspace = Workspace(opened(comparison_request(plain, chosen, comparing, data)))
    if options.precision is FloatType.FP16:
        workspace.set_half_precision(True)
    return workspace
