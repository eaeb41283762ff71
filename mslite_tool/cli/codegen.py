"""`mslite-tool codegen`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from mslite_tool.cli.options import ModelOptions

if TYPE_CHECKING:
    from mslite_tool.codegen.project import Project


def codegen(
    options: ModelOptions,
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write the project in.")],
    first: Annotated[str | None, Option("--from", metavar="LAYER", help="Start at this layer.")] = None,
    last: Annotated[str | None, Option("--to", metavar="LAYER", help="End with this layer.")] = None,
) -> None:
    """Write a model, or a range of its layers, as a standalone C99 program."""
    from mslite_tool.cli.console import progress_bar
    from mslite_tool.cli.opening import open_model
    from mslite_tool.codegen.project import write_project
    from mslite_tool.codegen.span import cut_span

    session = open_model(options)
    graph, feeds = session.graph, session.sample.values
    if first is not None or last is not None:
        graph, feeds = cut_span(graph, feeds, first, last)
    with progress_bar("writing the project"):
        project = write_project(graph, feeds, output)
    _show(project, output)


def _show(project: "Project", folder: Path) -> None:
    from mslite_tool.cli.console import out
    from mslite_tool.codegen.project import EXPECTED
    from mslite_tool.reports.table import Table
    from mslite_tool.text import format_shape, plural, printable

    out.print(f"Wrote {plural(project.layers, 'layer')} as C99 in {printable(str(folder))}")
    out.print(
        f"Arena: {project.arena_bytes} bytes of static RAM for activations. Weights: {project.weight_bytes} bytes."
    )
    out.print(f"Operators: {', '.join(project.operators) or 'none'}\n")
    table = Table("", "Tensor", "Type", "Shape", "File")
    for file_name, x in project.inputs.items():
        table.add_row("input", x.name, x.dtype.name, format_shape(x.shape), file_name)
    for y in project.outputs:
        table.add_row("output", y.name, y.dtype.name, format_shape(y.shape), EXPECTED)
    out.print(table)
    scope = "every layer" if project.expects_every_layer else "the outputs (all layers would be too large a file)"
    out.print(f"\nBuild it, and compare {scope} with the right answer:")
    out.print(f"  make -C {printable(shlex.quote(str(folder)))} check", soft_wrap=True)
