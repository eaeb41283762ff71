"""Write what someone else needs to see a fault again."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from mslite_tool.diagnosis import PRECISIONS, Culprit, Diagnosis
from mslite_tool.diagnosis.numerics import Precision
from mslite_tool.errors import InputError
from mslite_tool.graph import Format, Graph, Value
from mslite_tool.runtime.trace import arrays
from mslite_tool.tensorio.saving import save_tensors
from mslite_tool.tensorio.writing import atomic_folder


def write_repro(diagnosis: Diagnosis, folder: Path, flags: Sequence[str] = (), protect: Iterable[Path] = ()) -> None:
    """For the likeliest culprit. `flags` are those of the user that the command must repeat."""
    comparison, culprit = diagnosis.comparison, diagnosis.culprits[0]
    graph, name = comparison.graph, culprit.check.name
    if culprit.check.local is None or graph.path is None:
        raise InputError(f"--repro: {name!r} cannot be computed on its own, so there is nothing to cut out")
    trial = comparison.trial(name)
    known = {each: comparison.target(each) for each in (*trial.feeds, name) if comparison.is_paired(each)}
    flags = [*flags, *_precision_flag(diagnosis.numerics.precision)]
    with atomic_folder(folder, protect) as draft:
        save_tensors(draft / "inputs.npz", trial.feeds)
        save_tensors(draft / "ours.npz", {name: comparison.run(trial)})
        if graph.format is Format.ONNX:
            save_tensors(draft / "reference.npz", {name: known[name]})
            (draft / "model.onnx").write_bytes(_cut_onnx(graph.path, trial.graph, dict(trial.feeds), diagnosis))
            arguments = ["model.onnx", "reference.npz", "--input=inputs.npz"]
        else:
            save_tensors(draft / "reference.npz", known)
            save_tensors(draft / "model_inputs.npz", comparison.sample.values)
            arguments = [str(graph.path.resolve()), "reference.npz", "--input=model_inputs.npz", f"--layer={name}"]
        (draft / "repro.sh").write_text(_script(culprit, [*arguments, *flags]), errors="backslashreplace")
        (draft / "repro.sh").chmod(0o755)


def _precision_flag(precision: Precision) -> list[str]:
    """One tensor may be too little to tell the precision from."""
    if precision.integer_bits:
        return [f"--reference-precision={'int16' if precision.integer_bits > 8 else 'int8'}"]
    return [f"--reference-precision={name}" for name in ("fp16", "bf16") if PRECISIONS[name].bits == precision.bits]


def _script(culprit: Culprit, arguments: list[str]) -> str:
    command = shlex.join(["mslite-tool", "calibration-diff", *arguments])
    comment = f"# Shows the fault again in {culprit.check.name!a} alone."
    return f'#!/bin/sh\n{comment}\ncd "$(dirname "$0")" && exec {command} "$@"\n'


def _cut_onnx(path: Path, span: Graph, feeds: dict[str, Value], diagnosis: Diagnosis) -> bytes:
    """The file's own nodes of `span`, with the weights that they read."""
    import onnx  # slow to import, and the other formats do without it

    model = onnx.load(path)
    source, output = model.graph, span.outputs[0]
    needed = {name for layer in span.layers for name in (*layer.reads, *layer.outputs)} - set(feeds)

    def declare(name: str, dtype: np.dtype[np.generic], shape: tuple[int, ...]) -> onnx.ValueInfoProto:
        return onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(dtype), shape)

    result = diagnosis.comparison.ours[output]
    cut = onnx.helper.make_graph(
        [node for node in source.node if needed.intersection(node.output)],
        "repro",
        [declare(name, value.dtype, value.shape) for name, value in arrays(feeds).items()],
        [declare(output, result.dtype, result.shape)],
        [tensor for tensor in source.initializer if tensor.name in needed],
        sparse_initializer=[tensor for tensor in source.sparse_initializer if tensor.values.name in needed],
    )
    versions = {"opset_imports": model.opset_import, "ir_version": max(model.ir_version, 4)}
    return onnx.helper.make_model(cut, functions=model.functions, **versions).SerializeToString()
