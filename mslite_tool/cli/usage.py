"""Help pages, and the parsing of a command line, with advice where that fails."""

import os
import re
from collections.abc import Sequence
from typing import Any

from typer import Exit, TyperException
from typer.core import TyperArgument, TyperCommand

from mslite_tool.cli.failures import BAD_INPUT
from mslite_tool.errors import InputError

PROGRAM = "mslite-tool"
_COMPLETING = "_MSLITE_TOOL_COMPLETE"  # set by the shell's completion script


class PlainCommand(TyperCommand):
    """Its help has none of Typer's notation for types."""

    def invoke(self, ctx: Any) -> Any:
        from mslite_tool.files import exit_if_cut_short

        exit_if_cut_short(BAD_INPUT)
        return super().invoke(ctx)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*(str(each.metavar) for each in self.params if isinstance(each, TyperArgument)), "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                is_argument = isinstance(parameter, TyperArgument)
                row = str(parameter.metavar) if is_argument else record[0], record[1].removesuffix("  [required]")
                sections.setdefault("Arguments" if is_argument else "Options", []).append(row)
        for title, rows in sorted(sections.items()):
            with formatter.section(title):
                formatter.write_dl(rows)


def _explained(misuse: TyperException, arguments: Sequence[str]) -> str:
    """Typer's message, and on a second line what was probably meant."""
    message = misuse.format_message()
    command = getattr(getattr(misuse, "ctx", None), "command_path", PROGRAM)
    if message.startswith("No such command") and "." in arguments[0]:
        advice = f"Put a command first, as in `{PROGRAM} inspect {arguments[0]}`."
    elif re.match(r"No such option: --([a-z]+[A-Z]|modelfile)", message):
        advice = "The flags of MindSpore Lite's benchmark need the model as --modelFile=FILE."
    elif message.startswith("Got unexpected extra"):
        advice = f"Each input file needs its own --input. See `{command} --help`."
    else:
        advice = f"See `{command} --help`."
    return f"{message}\n{advice}"


def invoke(program: Any, arguments: list[str]) -> int:
    """Typer's own entry point would exit with 1, which means a failed check, on a closed pipe."""
    if _COMPLETING in os.environ:
        program.main([], PROGRAM, _COMPLETING)  # it exits
    try:
        with program.make_context(PROGRAM, list(arguments)) as context:
            program.invoke(context)
    except Exit as stop:
        return stop.exit_code
    except TyperException as misuse:
        raise InputError(_explained(misuse, arguments)) from None
    return 0
