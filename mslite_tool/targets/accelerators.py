"""Which layers ONNX Runtime's provider, LiteRT's delegate or OpenVINO's device takes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from mslite_tool.graph import Value
from mslite_tool.profiling.device import parse_profile
from mslite_tool.profiling.device.placement import left_by_accelerator
from mslite_tool.targets.fit import Fit, left_to_cpu, partitions_of
from mslite_tool.targets.trials import Trials, opened


def with_placement(fit: Fit, trials: Trials) -> Fit:
    graph = trials.graph
    accelerator, names = trials.apart.call(trials.work, _left, trials.feeds, *trials.model)
    if not accelerator:
        return fit
    varying = (each for each in graph.layers if graph.varies(each) or not each.outputs)
    left = {each: f"{accelerator} does not take it" for each in varying if each.name in names}
    problems = *fit.problems, *left_to_cpu(graph, left)
    return replace(fit, accelerator=accelerator, problems=problems, partitions=partitions_of(graph, left))


def _left(feeds: Mapping[str, Value], *model: Any) -> tuple[str, set[str]]:
    """The accelerator's name, and the layers that it leaves."""
    backend = opened(*model)
    if not backend.accelerator:
        return "", set()
    left = backend.left_to_cpu(feeds)
    if left is None:
        left = left_by_accelerator(parse_profile(backend.native_profile(feeds, 1) or ""), backend.graph)
    return backend.accelerator, {each.name for each in left or ()}
