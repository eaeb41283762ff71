"""`mslite-tool tui`."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from mslite_tool.cli.comparison_options import ComparisonOptions, DataSetOptions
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
    reference: Annotated[
        str | None, Argument(metavar="[REFERENCE]", help="What to compare with, as for calibration-diff.")
    ] = None,
    labels: Annotated[
        Path | None, Option(metavar="FILE", help="The samples' classes, as for calibration-diff.")
    ] = None,
    profile: Annotated[
        Path | None,
        Option(metavar="FILE", help="Show a device's times: a MindSpore Lite, ONNX Runtime or TFLite profile."),
    ] = None,
) -> None:
    """Step through a model, look at its tensors, time its layers and compare them with a reference."""
    from mslite_tool.cli.console import err, has_terminal

    if profile and not options.model:
        raise InputError("--profile needs the MODEL that it was taken from")
    opener = partial(open_workspace, options, comparing, labels=labels)
    with err.status("Opening the model"):
        workspace = opener(options.model, reference) if options.model else None
        if workspace and profile:
            workspace.read_profile(profile)
    if not has_terminal():
        raise InputError("tui needs a terminal; run, benchmark and calibration-diff work without one")

    import asyncio

    from mslite_tool.tui.app import DebuggerApp

    app = DebuggerApp(opener, workspace)
    with asyncio.Runner() as runner:
        end_through(runner.get_loop(), lambda status: app.exit(return_code=status))
        app.run(loop=runner.get_loop())
    if app.return_code:
        raise Exit(app.return_code if app.return_code > 128 else 2)  # by a signal, or by a crash


def open_workspace(
    options: ModelOptions, comparing: ComparisonOptions, model: Path, reference: str | None, labels: Path | None = None
) -> "Workspace":
    """The inputs, shapes and names of the command line are for its own MODEL, not for one that is picked later."""
    from mslite_tool.cli.opening import comparison_request, opened
    from mslite_tool.tui.workspace import Workspace

    if options.model and model.resolve() != options.model.resolve():
        options = ModelOptions(model, seed=options.seed, threads=options.threads, plugins=options.plugins)
        comparing, labels = replace(comparing, pairs=None, layers=None, stream=False, state=None), None
    comparing = replace(comparing, default_kernels=comparing.default_kernels and reference == "litert")
    plain = replace(options, model=model, precision=FloatType.FP32)
    workspace = Workspace(opened(comparison_request(plain, reference, comparing, DataSetOptions(labels))))
    if options.precision is FloatType.FP16:
        workspace.debugger.set_half_precision(True)
    return workspace
