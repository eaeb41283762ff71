"""The `calibration-diff` command."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from mslite_tool.cli.comparison_options import ComparisonOptions, DataSetOptions, RunnerOptions
from mslite_tool.cli.html_option import HtmlOption, check_html
from mslite_tool.cli.options import JsonOption, ModelOptions
from mslite_tool.errors import InputError


def calibration_diff(
    options: ModelOptions,
    comparing: ComparisonOptions,
    data: DataSetOptions,
    device: RunnerOptions,
    reference: Annotated[
        str | None,
        Argument(
            metavar="[REFERENCE]",
            help="Stored tensors (a file or folder), another model, a runtime such as onnxruntime or litert, "
            "a PyTorch .pt2 file, or FILE.py:NAME for a module or a function.",
        ),
    ] = None,
    strict: Annotated[
        bool,
        Option(
            "--strict/--no-strict",
            show_default=False,
            help="Exit 0 only on a pass (the default), or on an inconclusive verdict too.",
        ),
    ] = True,
    show_all: Annotated[bool, Option("--all", "--all-layers", help="List every tensor, matched or not.")] = False,
    json: JsonOption = None,
    csv: Annotated[Path | None, Option(metavar="FILE|-", help="Write the tensors' metrics as CSV.")] = None,
    html: HtmlOption = None,
    repro: Annotated[Path | None, Option(metavar="DIR", help="Write a minimal test case of the first fault.")] = None,
) -> None:
    """Compare a model with a reference, and name the layer that is wrong and why."""
    from mslite_tool.cli.console import early_verdict, is_stdout, note, out, progress_bar, write_json, write_report
    from mslite_tool.cli.opening import chosen_reference, comparison_request, opened
    from mslite_tool.files import borrowing_files
    from mslite_tool.reports.data import as_csv, as_json
    from mslite_tool.reports.text import show_diagnosis
    from mslite_tool.reproducing import NothingToShow, check_repro, write_repro
    from mslite_tool.runtime.work import Work
    from mslite_tool.tensorio.writing import check_writable

    if json and json == csv:
        raise InputError(f"--json and --csv cannot both be written to {json}")
    check_html(html, json, csv)
    if not (chosen := chosen_reference(options, reference, device, data.target)):
        if data.target:
            raise InputError(
                f"no runtime here gives the results of {data.target!r}: give a REFERENCE, such as the source model"
            )
        raise InputError("give a REFERENCE or --runner")
    with borrowing_files():
        session = opened(comparison_request(options, chosen, comparing, data, strict))
        for path in filter(None, (json, csv, html)):
            if not is_stdout(path):
                check_writable(path)
        if repro:
            check_repro(repro, session)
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
    if repro:
        try:
            for name, text in write_repro(session, diagnosis, repro).items():
                note(f"{repro / name}: {text}")
        except NothingToShow as why:
            note(str(why))
    if not diagnosis.passed:
        raise Exit(1)
