"""Open the model and the inputs that the shared options name."""

from __future__ import annotations

import math
import re
import time
from dataclasses import dataclass
from pathlib import Path

from mslite_tool.cli.console import note
from mslite_tool.cli.options import FloatType, ModelOptions
from mslite_tool.errors import InputError
from mslite_tool.graph import Graph, Shape
from mslite_tool.importers import importer_for, read_model
from mslite_tool.importers.plugins import load_plugin
from mslite_tool.runtime.half_precision import to_half_precision
from mslite_tool.runtime.model import default_threads
from mslite_tool.tensorio.feeds import Feeds, FeedSpec, build_feeds
from mslite_tool.tensorio.tensor_set import TensorSet


@dataclass(frozen=True)
class Session:
    graph: Graph
    feeds: Feeds
    spec: FeedSpec
    threads: int
    sources: tuple[Path, ...]  # the files that were read, which no output may replace
    load_ms: float


def open_model(options: ModelOptions, fallback_inputs: TensorSet | None = None, quiet: bool = False) -> Session:
    """Unless `quiet`, states each conversion and default on stderr."""
    spec = feed_spec(options)
    graph, load_ms = _timed_graph(options)
    feeds = build_feeds(graph, spec, fallback_inputs)
    for text in () if quiet else feeds.notes:
        note(text)
    sources = (options.model, *graph.weight_files, *(options.plugins or ()), *feeds.files)
    return Session(graph, feeds, spec, options.threads or default_threads(), tuple(dict.fromkeys(sources)), load_ms)


def _timed_graph(options: ModelOptions) -> tuple[Graph, float]:
    for plugin in options.plugins or ():
        load_plugin(plugin)
    importer_for(options.model)  # loading our own code is no part of the model's time
    start = time.perf_counter()
    graph = read_model(options.model)
    load_ms = (time.perf_counter() - start) * 1e3
    return to_half_precision(graph) if options.precision is FloatType.FP16 else graph, load_ms


def feed_spec(options: ModelOptions) -> FeedSpec:
    shapes = dict(map(_named_shape, options.shapes or ()))
    mean, std = _figures("--mean", options.mean), _figures("--std", options.std)
    return FeedSpec(tuple(options.inputs or ()), shapes, options.seed, mean, std, options.bgr)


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
