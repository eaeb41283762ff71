"""From the options of a command to a session."""

from __future__ import annotations

import math
import re
import shlex
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from mslite_tool.backends import runtime_class
from mslite_tool.backends.command import Command
from mslite_tool.backends.user_code import named_function
from mslite_tool.cli.comparison_options import ComparisonOptions, DataSetOptions, RunnerOptions, TaskOptions
from mslite_tool.cli.console import note, progress_bar
from mslite_tool.cli.options import FloatType, ModelOptions
from mslite_tool.cli.usage import PROGRAM
from mslite_tool.diagnosis import PRECISIONS, Limits, Settings, Thresholds
from mslite_tool.errors import InputError
from mslite_tool.graph import Shape
from mslite_tool.session import Request, Session
from mslite_tool.targets import runtime_of
from mslite_tool.tensorio.feeds import FeedSpec
from mslite_tool.tensorio.resizing import Resizing

_RUNNER_SECONDS = 300.0


def opened(request: Request) -> Session:
    with progress_bar("reading the files"):
        return Session(request)


def open_model(options: ModelOptions) -> Session:
    """States each conversion and default on stderr."""
    session = opened(model_request(options))
    for text in session.notes(first_only=True):
        note(text)
    return session


def model_request(options: ModelOptions) -> Request:
    return Request(
        options.model,
        feed_spec(options),
        threads=options.threads,
        half_precision=options.precision is FloatType.FP16,
        plugins=tuple(options.plugins or ()),
        signature=options.signature,
    )


def chosen_reference(
    options: ModelOptions, reference: str | None, device: RunnerOptions, target: str | None
) -> str | Command | None:
    """Without a REFERENCE or a runner, it is the target's runtime."""
    if device.runner is None:
        return runtime_of(target) if reference is None and target else reference
    if reference is not None:
        raise InputError("give a REFERENCE or --runner, not both")
    if options.precision is not FloatType.FP32:
        raise InputError("--precision cannot change the file that a runner gets; use --reference-precision")
    return Command.parse(device.runner, device.runner_timeout or _RUNNER_SECONDS)


def comparison_request(
    options: ModelOptions,
    reference: str | Command | None,
    comparing: ComparisonOptions,
    data: DataSetOptions | None = None,
    strict: bool = True,
) -> Request:
    data = data or DataSetOptions()
    if comparing.default_kernels and reference != "litert":
        raise InputError("--default-kernels applies only when the reference is litert")
    settings = Settings(
        PRECISIONS.get(comparing.reference_precision or ""),
        Thresholds(comparing.atol, comparing.rtol, comparing.min_cosine, comparing.max_bias),
        Limits(data.min_agreement, data.max_drop),
        named_function(data.metric, "--metric"),
        data.generate or 0,
        tuple(comparing.pairs or ()),
        tuple(comparing.layers or ()),
        strict,
        not comparing.no_probe,
        data.target,
        command=shlex.join(
            [
                PROGRAM,
                "calibration-diff",
                str(options.model),
                "dump.npz",
                *_input_flags(options),
                *["--stream"] * comparing.stream,
                *(f"--state={each}" for each in comparing.state or ()),
            ]
        ),
    )
    request = model_request(options)
    return replace(
        request,
        reference=reference,
        settings=settings,
        labels=data.labels,
        default_kernels=comparing.default_kernels,
        stream=comparing.stream or bool(comparing.state),
        state=dict(map(_fed_back, comparing.state or ())),
    )


def repair_request(options: ModelOptions, source: Path, task: TaskOptions) -> Request:
    metric = named_function(task.metric, "--metric")
    settings = Settings(
        limits=Limits(max_drop=task.max_drop), metric=metric, generate=task.generate or 0, target=task.target
    )
    return replace(model_request(options), reference=source, settings=settings, labels=task.labels)


def _fed_back(text: str) -> tuple[str, str]:
    name, _, output = text.partition("=")
    if not output:
        raise InputError(f"--state must look like INPUT=OUTPUT, not {text!r}")
    return name, output


def _input_flags(options: ModelOptions) -> list[str]:
    plain = ModelOptions(options.model)
    changed = (
        key
        for key in ("seed", "mean", "std", "resize", "filter", "preprocess", "tokenizer", "precision", "signature")
        if getattr(options, key) != getattr(plain, key)
    )
    flags = [f"--{key}={getattr(options, key)}" for key in changed] + ["--bgr"] * options.bgr
    lists = {"input": options.inputs, "shape": options.shapes, "plugin": options.plugins}
    return [f"--{flag}={each}" for flag, values in lists.items() for each in values or ()] + flags


def check_precision(options: ModelOptions, runtimes: Iterable[str]) -> None:
    if options.precision is FloatType.FP16 and any(runtime_class(name).reads_file for name in runtimes):
        raise InputError("--precision fp16 applies to the mslite-tool and reference runtimes only")


def feed_spec(options: ModelOptions) -> FeedSpec:
    shapes = dict(map(_named_shape, options.shapes or ()))
    mean, std = _figures("--mean", options.mean), _figures("--std", options.std)
    return FeedSpec(
        tuple(options.inputs or ()),
        shapes,
        options.seed,
        mean,
        std,
        options.bgr,
        Resizing(options.resize, options.filter),
        preprocess=named_function(options.preprocess, "--preprocess"),
        tokenizer=options.tokenizer,
    )


def _named_shape(text: str) -> tuple[str, Shape]:
    name, _, listed = text.rpartition("=")
    extents = re.findall(r"[^,x\s]+", listed.strip("[]() "))
    if not all(extent.isdecimal() and len(extent) < 19 for extent in extents):
        raise InputError(f"--shape must look like NAME=1,3,224,224, not {text!r}")
    return name, tuple(map(int, extents))


def _figures(flag: str, text: str | None) -> tuple[float, ...]:
    try:
        figures = tuple(map(float, re.findall(r"[^,\s]+", (text or "").strip("[]() "))))
    except ValueError:
        figures = (math.nan,)
    if not all(map(math.isfinite, figures)):
        raise InputError(f"{flag} must be a number, or one for each channel with commas between, not {text!r}")
    return figures
