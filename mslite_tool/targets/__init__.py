"""Where a model will ship: whether it runs there, what it needs, and what the accelerator takes.

fit            the answer
trials         every layer that a runtime refuses or gets grossly wrong, by running parts of the model on it
accelerators   what a provider, a delegate or a device takes
tflite_micro, ethos, mindspore
loading        the quick question that each comparison asks: does the format's own runtime load the file?
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from mslite_tool.backends import OURS, is_runtime, runtime_class
from mslite_tool.backends.tflite_micro import check_shapes, stored_shapes
from mslite_tool.errors import InputError
from mslite_tool.graph import Format, Graph, Value
from mslite_tool.runtime.work import Work
from mslite_tool.targets import ethos, mindspore, tflite_micro
from mslite_tool.targets.accelerators import with_placement
from mslite_tool.targets.fit import Fit, Kind, Problem
from mslite_tool.targets.trials import Trials

__all__ = ["Fit", "Kind", "Problem", "assess", "has_float_unit", "runtime_of", "with_fixed_shapes"]

_NAMES = "onnxruntime, litert, openvino, mnn, ncnn, tflite-micro, ethos-u55, ethos-u65, ethos-u85, mindspore-lite"


def runtime_of(target: str) -> str | None:
    """The backend that gives its results, if they can be had on this machine."""
    return target if is_runtime(target) else None


def has_float_unit(target: str) -> bool:
    return not ethos.is_ethos(target)


def with_fixed_shapes(target: str, graph: Graph) -> Graph:
    """A microcontroller takes the extents that the file stores for the dynamic ones too."""
    _check_target(target, graph)
    shapes = stored_shapes(graph) if _is_microcontroller(target) else {}
    fixed = {
        name: replace(graph.tensors[name], shape=x) for name, x in shapes.items() if x != graph.tensors[name].shape
    }
    return replace(graph, tensors={**graph.tensors, **fixed}) if fixed else graph


def _is_microcontroller(target: str) -> bool:
    return target == tflite_micro.NAME or ethos.is_ethos(target)


def _check_target(target: str, graph: Graph) -> None:
    if ethos.is_ethos(target):
        formats: tuple[str, ...] = (Format.TFLITE.name,)
    elif target == mindspore.NAME:
        formats = (Format.MSLITE.name,)
    elif is_runtime(target) and runtime_class(target).reads_file:
        formats = runtime_class(target).formats
    else:
        hint = "; without --target, that is what runs the model" * (target == OURS)
        raise InputError(f"there is no target {target!r}{hint}; choose from {_NAMES}")
    if graph.format.name not in formats:
        taken = " and ".join(Format[each].value for each in formats)
        raise InputError(f"{target} takes {taken} models only, not {graph.format.value} ones")


def assess(target: str, graph: Graph, feeds: Mapping[str, Value], work: Work) -> Fit:
    if target == mindspore.NAME:
        return mindspore.assess(graph)
    if _is_microcontroller(target):
        check_shapes(feeds, stored_shapes(graph))
    if ethos.is_ethos(target):
        return ethos.assess(target, graph, feeds, work)
    with Trials(target, graph, feeds, work) as trials:
        problems = trials.problems()
        fit = Fit(target, trials.title, problems, notes=trials.notes)
        if target == tflite_micro.NAME:
            return tflite_micro.with_needs(replace(fit, flash_bytes=trials.path.stat().st_size), trials)
        return with_placement(fit, trials) if fit.runs else fit
