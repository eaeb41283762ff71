"""The `calibration-diff` command."""

from __future__ import annotations

import itertools
from dataclasses import asdict, dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from mslite_tool.cli.options import FloatType, JsonOption, ModelOptions, number
from mslite_tool.errors import InputError

if TYPE_CHECKING:
    from mslite_tool.cli.session import Session
    from mslite_tool.diagnosis import Diagnosis, Reference, Settings

_AMOUNT = number(float, 0)


class ReferencePrecision(StrEnum):
    FP32 = "fp32"
    FP16 = "fp16"
    BF16 = "bf16"
    INT8 = "int8"
    INT16 = "int16"


@dataclass(frozen=True)
class ThresholdOptions:
    """Any of these replaces the automatic verdict."""

    atol: Annotated[
        float | None, Option(metavar="X", parser=_AMOUNT, help="Fail beyond atol + rtol * |reference|.")
    ] = None
    rtol: Annotated[float | None, Option(metavar="X", parser=_AMOUNT, help="See --atol.")] = None
    min_cosine: Annotated[
        float | None, Option(metavar="X", parser=number(float, -1, 1), help="Fail under this cosine.")
    ] = None
    max_bias: Annotated[float | None, Option(metavar="PERCENT", parser=_AMOUNT, help="Fail over this mean bias.")] = (
        None
    )


def calibration_diff(
    options: ModelOptions,
    reference: Annotated[
        str,
        Argument(
            metavar="REFERENCE",
            help="Stored tensors (a file or folder), another model, or a runtime: onnxruntime, litert or reference.",
        ),
    ],
    thresholds: ThresholdOptions,
    reference_precision: Annotated[
        ReferencePrecision | None,
        Option(
            metavar="|".join(ReferencePrecision),
            help="The precision that the reference worked at. Found out if absent.",
        ),
    ] = None,
    pairs: Annotated[
        list[str] | None,
        Option("--map", metavar="OURS=THEIRS", help="Pair two tensors; OURS= leaves one out. Repeatable."),
    ] = None,
    layers: Annotated[
        list[str] | None, Option("--layer", metavar="PATTERN", help="Check only these layers. Repeatable.")
    ] = None,
    default_kernels: Annotated[
        bool, Option("--default-kernels", help="Run litert with its default kernels, not its reference ones.")
    ] = False,
    show_all: Annotated[bool, Option("--all", "--all-layers", help="List every tensor, matched or not.")] = False,
    json: JsonOption = None,
    csv: Annotated[Path | None, Option(metavar="FILE|-", help="Write the tensors' metrics as CSV.")] = None,
    repro: Annotated[Path | None, Option(metavar="DIR", help="Write what shows the first fault on its own.")] = None,
) -> None:
    """Compare a model with a reference, and name the layer that is wrong and why."""
    from mslite_tool.cli.console import is_stdout, note, write_json, write_report
    from mslite_tool.cli.diff_view import show_diagnosis
    from mslite_tool.cli.session import open_model
    from mslite_tool.diagnosis import Settings, Thresholds, open_reference
    from mslite_tool.diagnosis.report import as_csv, as_json
    from mslite_tool.diagnosis.repro import write_repro
    from mslite_tool.files import borrowing_files
    from mslite_tool.tensorio.writing import check_writable

    limits = {key: value for key, value in asdict(thresholds).items() if value is not None}
    if json and json == csv:
        raise InputError(f"--json and --csv cannot both be written to {json}")
    if default_kernels and reference != "litert":
        raise InputError("--default-kernels applies only when the reference is litert")
    with borrowing_files():
        trusted = open_reference(reference, default_kernels=default_kernels)
        trusted.read_ahead()
        session = open_model(options, trusted.inputs, quiet=True)
        sources = (*session.sources, *trusted.files)
        for path in filter(None, (json, csv)):
            if not is_stdout(path):
                check_writable(path, sources)
        names = {*session.graph.inputs, *session.graph.layer_outputs, *(layer.name for layer in session.graph.layers)}
        overrides = dict(_split_pair(text, names) for text in pairs or ())
        settings = Settings(session.threads, reference_precision, Thresholds(**limits), overrides, tuple(layers or ()))
        diagnosis = _diagnose(session, trusted, settings)
    if not is_stdout(json) and not is_stdout(csv):
        show_diagnosis(diagnosis, show_all)
    if not diagnosis.passed and session.feeds.random and trusted.is_fixed:
        note("the input was random: give the one that the reference was made from with --input")
    if json:
        write_json(json, {"model": options.model, "reference": trusted.label, **as_json(diagnosis)}, sources)
    if csv:
        write_report(csv, as_csv(diagnosis), sources)
    if repro and diagnosis.passed:
        note(f"there is no fault to write to {repro}")
    elif repro:
        flags = [f"--{key.replace('_', '-')}={value!r}" for key, value in limits.items()]
        flags += [f"--plugin={plugin.resolve()}" for plugin in options.plugins or ()]
        flags += [] if options.precision is FloatType.FP32 else [f"--precision={options.precision}"]
        write_repro(diagnosis, repro, flags, sources)
        note(f"{repro / 'repro.sh'} shows the fault again")
    if not diagnosis.passed:
        raise Exit(1)


def _split_pair(text: str, names: set[str]) -> tuple[str, str]:
    """Either name may hold an equals sign."""
    splits = [(text[:at], text[at + 1 :]) for at, char in enumerate(text) if char == "="]
    if not splits:
        raise InputError(f"--map must look like OURS=THEIRS, not {text!r}")
    return next((split for split in splits if split[0] in names), splits[0])


def _diagnose(session: Session, reference: Reference, settings: Settings) -> Diagnosis:
    from mslite_tool.cli.console import note
    from mslite_tool.cli.diff_view import progress_bar
    from mslite_tool.diagnosis import diagnose_all
    from mslite_tool.tensorio.feeds import build_feeds, samples

    specs = samples(session.graph, session.spec)[: 1 if reference.is_fixed else None]
    first = session.feeds if len(specs) == 1 else build_feeds(session.graph, specs[0])
    for text in (*first.notes, *reference.notes):
        note(text)
    feeds = itertools.chain([first.values], (build_feeds(session.graph, spec).values for spec in specs[1:]))
    with progress_bar(len(specs)) as advance:
        return diagnose_all(session.graph, feeds, reference, settings, advance)
