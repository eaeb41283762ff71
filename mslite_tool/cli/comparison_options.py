"""The options of the commands that compare a model with a reference."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from mslite_tool.cli.options import TargetOption, number, share

_AMOUNT = number(float, 0)


class ReferencePrecision(StrEnum):
    FP32 = "fp32"
    TF32 = "tf32"
    FP16 = "fp16"
    BF16 = "bf16"
    INT8 = "int8"
    INT16 = "int16"


@dataclass(frozen=True)
class ComparisonOptions:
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
    reference_precision: Annotated[
        ReferencePrecision | None,
        Option(
            metavar="|".join(ReferencePrecision),
            help="The precision that the reference worked at. Found out if absent.",
        ),
    ] = None
    pairs: Annotated[
        list[str] | None,
        Option(
            "--map", metavar="OURS=THEIRS", help="Pair two tensors; NAME= leaves out one of either side. Repeatable."
        ),
    ] = None
    layers: Annotated[
        list[str] | None,
        Option("--layer", metavar="PATTERN", help="Check only these layers, by name, type or tensor. Repeatable."),
    ] = None
    stream: Annotated[
        bool, Option("--stream", help="The samples are frames: carry the model's state from each to the next.")
    ] = False
    state: Annotated[
        list[str] | None,
        Option(metavar="INPUT=OUTPUT", help="In a stream, feed this output back to this input. Repeatable."),
    ] = None
    default_kernels: Annotated[
        bool, Option("--default-kernels", help="Run litert with its default kernels, not its reference ones.")
    ] = False
    no_probe: Annotated[
        bool,
        Option("--no-probe", help="Try no other shapes or values than yours, nor loading in the format's runtime."),
    ] = False


@dataclass(frozen=True)
class TaskOptions:
    """What the model is judged by, and where."""

    labels: Annotated[
        Path | None,
        Option(metavar="FILE", help="The samples' classes, targets, masks or tokens. Class folders need none."),
    ] = None
    metric: Annotated[
        str | None,
        Option(metavar="FILE.py:NAME", help="Your function of outputs, inputs and labels. Higher is better."),
    ] = None
    generate: Annotated[
        int | None,
        Option(
            metavar="N", parser=number(int, 1), help="Compare N tokens that the reference writes after each prompt."
        ),
    ] = None
    target: TargetOption = None
    max_drop: Annotated[
        float | None, Option(metavar="PERCENT", parser=share, help="The most that accuracy or the metric may lose.")
    ] = None


@dataclass(frozen=True)
class DataSetOptions(TaskOptions):
    min_agreement: Annotated[
        float | None,
        Option(metavar="PERCENT", parser=share, help="Fail if fewer top-1 answers, boxes or tokens agree."),
    ] = None


@dataclass(frozen=True)
class RunnerOptions:
    runner: Annotated[
        str | None,
        Option(metavar="COMMAND", help="Compare with a device instead, by 'COMMAND {model} {inputs} {outputs}'."),
    ] = None
    runner_timeout: Annotated[
        float | None, Option(metavar="SECONDS", parser=_AMOUNT, help="For each run of the runner. Default: 300.")
    ] = None
