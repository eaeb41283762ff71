"""Plan real layers and note what ran each: those of the onnx package's cases, and of the models that our tests run."""

from __future__ import annotations

import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests

from mslite_tool.errors import Error
from mslite_tool.graph import Format, Graph, Layer, Tensor, Value
from mslite_tool.importers import read_model
from mslite_tool.runtime.executor import Executor
from scripts.onnx_conformance import feeds_of

RUNNERS = ("no step", "kernel", "numpy", "onnx.reference", "refused")  # from the best to the worst
Form = Literal["float32", "8-bit", "16-bit", "other"]  # the two in the middle are quantised

# Not the tests of damaged files and of limits, whose layers are unlike any model's.
_TESTS = {
    "importers/mslite": "control_flow int8_primitives primitives quantization training",
    "importers/onnx": "operators quantized rare_operators structure transformers",
    "importers/tflite": "control detection elementwise movement pooling products recurrent stablehlo",
    "ops/quantized": "mslite_dialect",
}


@dataclass(frozen=True)
class Planned:
    format: Format
    domain: str
    type: str
    form: Form
    is_constant: bool  # it reads only weights
    runner: str  # of its slowest step


def planned_layers() -> set[Planned]:
    return _of_our_tests() | set(_of_onnx_cases())


def _plan(graph: Graph, feeds: Mapping[str, Value]) -> list[Planned]:
    """Every output is observed, so that no layer is fused into another."""
    profile = Executor(graph, (*graph.layer_outputs, *graph.outputs)).profile(feeds)
    runners = dict.fromkeys(profile.folded, "no step")
    for step in profile.steps:
        for layer in step.layers:
            runners[layer] = max(runners.get(layer, "no step"), step.ran_on, key=RUNNERS.index)
    return _described(graph, runners)


def _refusals(graph: Graph) -> list[Planned]:
    refused = {layer: "refused" for layer in graph.walk() if layer.unsupported}
    return _described(graph, refused) if refused else []


def _described(graph: Graph, runners: Mapping[Layer, str]) -> list[Planned]:
    nodes = onnx.load(graph.path).graph.node if graph.format is Format.ONNX else ()
    domains = {node.op_type: node.domain for node in nodes}  # layers do not keep theirs
    found = []
    for layer, runner in runners.items():
        inputs = [graph.tensors[name] for name in layer.inputs if name and graph.tensors[name].data is None]
        form = _form(inputs, [graph.tensors[name] for name in layer.outputs if name])
        found.append(Planned(graph.format, domains.get(layer.type, ""), layer.type, form, not inputs, runner))
    return found


def _form(inputs: list[Tensor], outputs: list[Tensor]) -> Form:
    widths = {tensor.dtype.itemsize for tensor in (*inputs, *outputs) if tensor.quant and tensor.dtype}
    if widths & {1, 2}:
        return "16-bit" if 2 in widths else "8-bit"
    return "float32" if inputs and inputs[0].dtype == np.float32 else "other"


class _Selection:
    """A pytest plugin. It leaves out the tests that differ between machines, and those that only repeat."""

    def pytest_collection_modifyitems(self, items: list[pytest.Function]) -> None:
        def is_left_out(item: pytest.Function) -> bool:
            has_later_seed = hasattr(item, "callspec") and item.callspec.params.get("rng")
            return has_later_seed or "shared_cases" in item.fixturenames or hasattr(item.obj, "hypothesis")

        items[:] = [item for item in items if not is_left_out(item)]


def _of_our_tests() -> set[Planned]:
    found: set[Planned] = set()
    start, run = Executor.__init__, Executor.run

    def noting_start(self: Executor, graph: Graph, *rest: Any, **named: Any) -> None:
        found.update(_refusals(graph))
        start(self, graph, *rest, **named)

    def noting_run(self: Executor, feeds: Mapping[str, Value], *rest: Any, **named: Any) -> dict[str, Value]:
        results = run(self, feeds, *rest, **named)
        if self.options.kernels:
            found.update(_plan(self.graph, feeds))
        return results

    root = Path(__file__).parents[1] / "tests"
    files = [str(root / folder / f"test_{name}.py") for folder, names in _TESTS.items() for name in names.split()]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Executor, "__init__", noting_start)
        patch.setattr(Executor, "run", noting_run)
        if pytest.main(["-q", "-p", "no:cacheprovider", *files], [_Selection()]):
            raise SystemExit("the tests that supply the layers must pass first")
    return found


def _of_onnx_cases() -> Iterator[Planned]:
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path = Path(folder, "model.onnx")
        for case in load_model_tests(kind="node"):
            arrays = [x for values in case.data_sets[0] for x in values if isinstance(x, np.ndarray)]
            if "_expanded" in case.name or not all(x.size for x in arrays):  # an empty tensor needs no kernel
                continue
            feeds = _make_weights(case.model, feeds_of(case))
            path.write_bytes(case.model.SerializeToString())
            with suppress(Error):  # the conformance test tells of those that fail
                graph = read_model(path)
                yield from _refusals(graph) or _plan(graph, feeds)


def _make_weights(model: onnx.ModelProto, feeds: dict[str, Value]) -> dict[str, Value]:
    """The cases feed even filters, axes and scales. Store all but the first input and masks, and return those."""
    for name, value in list(feeds.items())[1:]:
        if isinstance(value, np.ndarray) and not (value.dtype == bool and value.ndim):
            model.graph.initializer.append(onnx.numpy_helper.from_array(feeds.pop(name), name))
    return feeds
