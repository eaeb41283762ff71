"""The `calibration-diff` command."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from mslite_tool.cli.comparison_options import ComparisonOptions, DataSetOptions
from mslite_tool.cli.html_option import HtmlOption, check_html
from mslite_tool.cli.options import FloatType, JsonOption, ModelOptions, number
from mslite_tool.errors import InputError

_RUNNER_SECONDS = 300.0


def calibration_diff(
    options: ModelOptions,
    comparing: ComparisonOptions,
    data: DataSetOptions,
    reference: Annotated[
        str | None,
        Argument(
            metavar="[REFERENCE]",
            help="Stored tensors (a file or folder), another model, a runtime such as onnxruntime or litert, "
            "a PyTorch .pt2 file, or FILE.py:NAME for a module or a function.",
        ),
    ] = None,
    runner: Annotated[
        str | None,
        Option(metavar="COMMAND", help="Compare with a device instead, by 'COMMAND {model} {inputs} {outputs}'."),
    ] = None,
    runner_timeout: Annotated[
        float | None, Option(metavar="SECONDS", parser=number(float, 0), help="For each run of it. Default: 300.")
    ] = None,
    show_all: Annotated[bool, Option("--all", "--all-layers", help="List every tensor, matched or not.")] = False,
    json: JsonOption = None,
    csv: Annotated[Path | None, Option(metavar="FILE|-", help="Write the tensors' metrics as CSV.")] = None,
    html: HtmlOption = None,
    repro: Annotated[Path | None, Option(metavar="DIR", help="Write the least that shows the first fault.")] = None,
) -> None:
    """Compare a model with a reference, and name the layer that is wrong and why."""
    from mslite_tool.backends.command import Command
    from mslite_tool.cli.console import early_verdict, is_stdout, note, out, progress_bar, write_json, write_report
    from mslite_tool.cli.opening import comparison_request, opened
    from mslite_tool.files import borrowing_files
    from mslite_tool.reports.data import as_csv, as_json
    from mslite_tool.reports.text import show_diagnosis
    from mslite_tool.reproducing import check_repro, write_repro
    from mslite_tool.runtime.work import Work
    from mslite_tool.targets import runtime_of
    from mslite_tool.tensorio.writing import check_writable

    if json and json == csv:
        raise InputError(f"--json and --csv cannot both be written to {json}")
    check_html(html, json, csv)
    if reference is None and runner is None and data.target:
        reference = runtime_of(data.target)
        if reference is None:
            raise InputError(
                f"no runtime here gives the results of {data.target!r}: give a REFERENCE, such as the source model"
            )
    if (reference is None) == (runner is None):
        raise InputError("give a REFERENCE or --runner" + ", not both" * bool(reference))
    if runner is not None and options.precision is not FloatType.FP32:
        raise InputError("--precision cannot change the file that a runner gets; use --reference-precision")
    device = None if runner is None else Command.parse(runner, runner_timeout or _RUNNER_SECONDS)
    with borrowing_files():
        session = opened(comparison_request(options, device or reference, comparing, data))
        for path in filter(None, (json, csv, html)):
            if not is_stdout(path):
                check_writable(path)
        if repro:
            check_repro(repro, session.graph)
        for text in session.notes():
            note(text)
        with progress_bar() as progress, early_verdict() as announce:
            diagnosis = session.diagnose(Work(session.threads, progress=progress, announce=announce))
    session = session.behind(diagnosis)
    assert session.reference
    if not is_stdout(json) and not is_stdout(csv):
        show_diagnosis(out, diagnosis, show_all)
    if not diagnosis.passed and session.sample.random and not session.reference.computes:
        note("the input was random: give the one that the reference was made from with --input")
    if json:
        write_json(json, as_json(diagnosis, options.model, session.reference.title))
    if csv:
        write_report(csv, as_csv(diagnosis))
    if html:
        from mslite_tool.reports.html.diagnosis import diagnosis_page

        samples = session.samples if diagnosis.comparison.graph is session.graph else None  # or of another signature
        write_report(html, diagnosis_page(diagnosis, samples, options.model, session.reference.title))
    for text in write_repro(session, diagnosis, repro) if repro else ():
        note(text)
    if not diagnosis.passed:
        raise Exit(1)
