"""The `calibration-diff` command."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from mslite_tool.cli.comparison_options import ComparisonOptions, DataSetOptions
from mslite_tool.cli.options import FloatType, JsonOption, ModelOptions
from mslite_tool.errors import InputError


def calibration_diff(
    options: ModelOptions,
    reference: Annotated[
        str,
        Argument(
            metavar="REFERENCE",
            help="Stored tensors (a file or folder), another model, or a runtime: onnxruntime, litert or reference.",
        ),
    ],
    comparing: ComparisonOptions,
    data: DataSetOptions,
    show_all: Annotated[bool, Option("--all", "--all-layers", help="List every tensor, matched or not.")] = False,
    json: JsonOption = None,
    csv: Annotated[Path | None, Option(metavar="FILE|-", help="Write the tensors' metrics as CSV.")] = None,
    repro: Annotated[Path | None, Option(metavar="DIR", help="Write what shows the first fault on its own.")] = None,
) -> None:
    """Compare a model with a reference, and name the layer that is wrong and why."""
    from mslite_tool.cli.console import is_stdout, note, out, progress_bar, write_json, write_report
    from mslite_tool.cli.opening import comparison_request
    from mslite_tool.files import borrowing_files
    from mslite_tool.reports.data import as_csv, as_json
    from mslite_tool.reports.repro import write_repro
    from mslite_tool.reports.text import show_diagnosis
    from mslite_tool.runtime.work import Work
    from mslite_tool.session import Session
    from mslite_tool.tensorio.writing import check_writable

    if json and json == csv:
        raise InputError(f"--json and --csv cannot both be written to {json}")
    with borrowing_files():
        session = Session(comparison_request(options, reference, comparing, data))
        sources = session.sources
        for path in filter(None, (json, csv)):
            if not is_stdout(path):
                check_writable(path, sources)
        for text in session.notes():
            note(text)
        with progress_bar() as progress:
            diagnosis = session.diagnose(Work(session.threads, progress=progress))
    assert session.reference
    if not is_stdout(json) and not is_stdout(csv):
        show_diagnosis(out, diagnosis, show_all)
    if not diagnosis.passed and session.sample.random and not session.reference.computes:
        note("the input was random: give the one that the reference was made from with --input")
    if json:
        write_json(json, as_json(diagnosis, options.model, session.reference.title), sources)
    if csv:
        write_report(csv, as_csv(diagnosis), sources)
    if repro and not diagnosis.culprits:
        note(f"there is no fault to write to {repro}")
    elif repro:
        thresholds = asdict(session.request.settings.thresholds)
        flags = [f"--{key.replace('_', '-')}={value!r}" for key, value in thresholds.items() if value is not None]
        flags += [f"--plugin={plugin.resolve()}" for plugin in options.plugins or ()]
        flags += [] if options.precision is FloatType.FP32 else [f"--precision={options.precision}"]
        write_repro(diagnosis, repro, flags, sources)
        note(f"{repro / 'repro.sh'} shows the fault again")
    if not diagnosis.passed:
        raise Exit(1)
