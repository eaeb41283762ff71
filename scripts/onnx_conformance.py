"""Run the operator tests that come with the onnx package, and count those that need onnx.reference."""

from __future__ import annotations

import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests

import mslite_tool
from mslite_tool.importers import read_model

# The newest opsets of onnx 1.24, the release whose cases have all been looked at.
KNOWN_OPSETS = {"": 29, "ai.onnx.ml": 5, "ai.onnx.preview": 1, "ai.onnx.preview.training": 1}


@dataclass(frozen=True)
class Outcome:
    case: str
    verdict: str  # passed, wrong or refused
    borrowed: bool
    has_new_operator: bool  # one that came after KNOWN_OPSETS


def outcomes() -> Iterator[Outcome]:
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path = Path(folder, "model.onnx")
        for case in load_model_tests(kind="node"):
            path.write_bytes(case.model.SerializeToString())
            nodes = (node for layer in read_model(path).walk() for node in layer.nodes)
            borrowed = any(node.op in ("borrowed", "drawn") for node in nodes)
            yield Outcome(case.name, _verdict(case, path), borrowed, any(map(_is_new, case.model.graph.node)))


def feeds_of(case: Any) -> dict[str, Any]:
    return {info.name: _value(x) for info, x in zip(case.model.graph.input, case.data_sets[0][0], strict=False)}


def _is_new(node: onnx.NodeProto) -> bool:
    return not onnx.defs.has(node.op_type, KNOWN_OPSETS.get(node.domain, 0), node.domain)


def _verdict(case: Any, path: Path) -> str:
    try:
        results = mslite_tool.load(path, threads=1).run(feeds_of(case))
    except mslite_tool.Error:
        return "refused"
    pairs = zip(case.model.graph.output, case.data_sets[0][1], strict=True)
    return "passed" if all(_agree(results[info.name], _value(want), case) for info, want in pairs) else "wrong"


def _value(given: Any) -> Any:
    if isinstance(given, onnx.TensorProto):
        return onnx.numpy_helper.to_array(given)
    return given if given is None or isinstance(given, list) else np.asarray(given)


def _agree(got: Any, want: Any, case: Any) -> bool:
    if isinstance(want, list):
        return len(got) == len(want) and all(_agree(a, _value(b), case) for a, b in zip(got, want, strict=True))
    if want is None or want.dtype.kind in "OU":
        return np.array_equal(got, want)
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return False
    rtol = 2**-6 if want.dtype.name == "bfloat16" else case.rtol  # as onnx's own runner allows
    return np.allclose(got.astype(np.complex128), want.astype(np.complex128), rtol, case.atol, equal_nan=True)


def main() -> None:
    found = list(outcomes())
    for each in found:
        if each.verdict != "passed":
            print(each.verdict, each.case, "(uses onnx.reference)" if each.borrowed else "")
    counts = Counter(each.verdict for each in found)
    own = sum(each.verdict == "passed" and not each.borrowed for each in found)
    print(f"onnx {onnx.__version__}: {counts['passed']} of {len(found)} cases pass, {own} without onnx.reference")
    print(f"{counts['wrong']} wrong, {counts['refused']} refused")


if __name__ == "__main__":
    main()
