"""The commands, in the order that `--help` lists them."""

from collections.abc import Callable
from typing import Annotated

import typer

from mslite_tool.cli.benchmark import benchmark
from mslite_tool.cli.calibration_diff import calibration_diff
from mslite_tool.cli.codegen import codegen
from mslite_tool.cli.demo import demo
from mslite_tool.cli.groups import expand_groups
from mslite_tool.cli.inspect import inspect
from mslite_tool.cli.repair import repair
from mslite_tool.cli.run import run
from mslite_tool.cli.tui import tui
from mslite_tool.cli.usage import PROGRAM, PlainCommand, invoke

app = typer.Typer(
    rich_markup_mode=None,  # Rich's help would double the time that --help takes
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def add(command: Callable[..., None]) -> None:
    summary = (command.__doc__ or "").partition("\n")[0]  # Typer would cut it to fit one line
    app.command(cls=PlainCommand, short_help=summary)(expand_groups(command))


add(demo)
add(inspect)
add(run)
add(tui)
add(benchmark)
add(calibration_diff)
add(repair)
add(codegen)


def _show_version(wanted: bool) -> None:
    if wanted:
        from mslite_tool.version import own_version

        print(PROGRAM, own_version())
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Find the layer that makes an ONNX, TFLite or MindSpore Lite model wrong or slow.

    New here? Try: mslite-tool demo
    """


def dispatch(arguments: list[str]) -> int:
    if arguments[:1] in ([], ["help"]):
        arguments = [*arguments[1:2], "--help"]
    return invoke(typer.main.get_command(app), arguments)
