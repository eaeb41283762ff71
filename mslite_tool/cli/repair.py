"""`mslite-tool repair`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from mslite_tool.cli.comparison_options import TaskOptions
from mslite_tool.cli.html_option import HtmlOption, check_html
from mslite_tool.cli.options import JsonOption, ModelOptions, share
from mslite_tool.errors import InputError
from mslite_tool.remedies.tools import Tool


@dataclass(frozen=True)
class RepairOptions(ModelOptions):
    model: Annotated[
        Path, Argument(metavar="QUANTISED", help="The quantised or float16 ONNX, TFLite or MindSpore Lite file.")
    ]


def repair(
    options: RepairOptions,
    source: Annotated[Path, Argument(metavar="FLOAT", help="The float model that it was made from.")],
    task: TaskOptions,
    max_float: Annotated[
        float | None,
        Option(
            metavar="PERCENT",
            parser=share,
            help="The largest share of the MACs and of the quantisers to put in float. Default: 25%, or 0% for an NPU.",
        ),
    ] = None,
    max_int16: Annotated[
        float | None,
        Option(
            metavar="PERCENT",
            parser=share,
            help="The largest share to widen to 16 bits, or from 4 bits to 8. Default: 0%.",
        ),
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Write the repaired model, in its own format.")
    ] = None,
    recipe: Annotated[
        Path | None, Option(metavar="FILE", help="Write the layers to leave in float, for your quantiser.")
    ] = None,
    quantiser: Annotated[
        Tool | None,
        Option(metavar="NAME", help=f"The tool that the recipe is for: {', '.join(Tool)}. Default: by the model."),
    ] = None,
    json: JsonOption = None,
    html: HtmlOption = None,
) -> None:
    """Find the cheapest changes that bring a quantised model's outputs back."""
    from mslite_tool.cli.console import is_stdout, note, out, progress_bar, write_json, write_report
    from mslite_tool.cli.opening import opened, repair_request
    from mslite_tool.repairing.job import Wanted, repair_session
    from mslite_tool.reports.repair import repair_json, show_repair
    from mslite_tool.runtime.work import Work
    from mslite_tool.tensorio.writing import check_writable

    if not options.inputs:
        raise InputError("repair needs real samples: give a folder of them with --input")
    paths = [path for path in (output, recipe, json) if path and not is_stdout(path)]
    if len({path.resolve() for path in paths}) < len(paths) or is_stdout(output) or is_stdout(recipe):
        raise InputError("--output, --recipe and --json each need a file of their own")
    check_html(html, *paths)
    session = opened(repair_request(options, source, task))
    for path in filter(None, (json if json in paths else None, html)):
        check_writable(path)
    for text in session.notes():
        note(text)
    wanted = Wanted(max_float, max_int16 or 0, output, recipe, quantiser)
    with progress_bar() as progress:
        found, warnings = repair_session(session, wanted, Work(session.threads, progress=progress))
    if not is_stdout(json):
        show_repair(out, found, warnings)
    for path in filter(None, (output, recipe)):
        note(f"wrote {path}" if found.is_written else f"no change helps, so nothing was written to {path}")
    if json:
        write_json(json, repair_json(found, options.model, source, warnings))
    if html:
        from mslite_tool.reports.html.repair import repair_page

        write_report(html, repair_page(found, options.model, source, warnings))
    if not found.succeeded:
        raise Exit(1)
