"""Profiles that other runtimes wrote, laid on the model's layers."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from mslite_tool.errors import BAD_DATA, InputError
from mslite_tool.files import read_text
from mslite_tool.graph import Graph, Value
from mslite_tool.profiling.device import mindspore, onnx_runtime, tflite
from mslite_tool.profiling.device.nodes import DeviceProfile
from mslite_tool.profiling.device.placement import lay_on_model, left_by_accelerator
from mslite_tool.profiling.report import Kind, Timing, shapes_of
from mslite_tool.profiling.slowness.suspects import likely_waste
from mslite_tool.profiling.waste import of_pieces, waste_in_run
from mslite_tool.runtime.survey import survey
from mslite_tool.tensorio.logs import log_lines

__all__ = ["lay_on_model", "parse_profile", "read_profile"]

_LITTLE = 0.05  # of the time


def read_profile(path: Path, graph: Graph, feeds: Mapping[str, Value]) -> Timing:
    """The times in a device's profile, by the layers of `graph`. `feeds` give the shapes for the costs."""
    try:
        profile = parse_profile(read_text(path))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (InputError, *BAD_DATA) as error:
        raise InputError(f"{path}: {error}") from error
    sizes = survey(graph, feeds)
    rows, _ = lay_on_model(profile, sizes)
    if not any(row.calls and row.kind is Kind.LAYER for row in rows) and not profile.delegated:
        raise InputError(f"{path}: none of its nodes, such as {profile.nodes[0].name!r}, is a layer of this model")
    warnings = []
    if (unplaced := sum(row.share for row in rows if row.kind is Kind.UNPLACED)) > _LITTLE:
        cause = "a delegate hides its layers" if profile.delegated else "the runtime fused them, or ran another model"
        warnings.append(f"{unplaced:.0%} of the time is in nodes that match no layer: {cause}.")
    title = f"{profile.producer}, from {path.name}"
    cut = of_pieces(graph, left_by_accelerator(profile, graph) or (), "the accelerator")
    shapes, spans = shapes_of(feeds), profile.spans()
    return Timing(
        "profile",
        title,
        profile.threads,
        shapes,
        profile.latency,
        rows,
        spans,
        warnings=tuple(warnings),
        waste=(*cut, *likely_waste(sizes, rows), *waste_in_run(sizes, rows, profile.overhead_ms)),
    )


def parse_profile(text: str) -> DeviceProfile:
    """Tells the producer from the content."""
    if onnx_runtime.recognises(text):
        return onnx_runtime.parse(text)
    lines = log_lines(text)
    for reader in (mindspore, tflite):
        if heading := next((line for line in lines if reader.recognises(line.text)), None):
            return reader.parse("\n".join(line.text for line in lines if line.tag == heading.tag))  # others log too
    raise InputError(
        "this is not MindSpore Lite's --timeProfiling output, ONNX Runtime's profile JSON or TFLite's op profile"
    )
