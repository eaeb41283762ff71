"""Write docs/ops.md from what the planner does with real layers."""

from __future__ import annotations

import argparse
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import onnx

from mslite_tool.graph import Format
from mslite_tool.importers.mslite.translators import TRANSLATORS as MS_TYPES
from mslite_tool.importers.onnx.translators import TRANSLATORS as ONNX_TYPES
from mslite_tool.importers.tflite.translators import TRANSLATORS as TFLITE_TYPES
from scripts.planned_layers import RUNNERS, Planned, planned_layers

PAGE = Path(__file__).parents[1] / "docs" / "ops.md"
ONNX_HEADING = f"## ONNX {'.'.join(onnx.__version__.split('.')[:2])}"

INTRODUCTION = """# Supported ops

<!-- Written by `python -m scripts.ops_page`. -->

Each format's layer types, grouped by what ran them in this project's tests and in the onnx package's operator cases
(with filters, axes and scales stored as weights).

- **no step**: a view, or a result computed while planning.
- **kernel**: compiled code.
- **numpy**: the op's slower NumPy reference, for all or part of the layer.
- **onnx.reference**: the onnx package's [evaluator](formats.md#onnx).
- **refused**: it needs a [plugin](plugins.md), as does any type that is not on this page.
- **–**: no such layer was tried.

Where several are given, the layer's attributes or inputs decide. Only float32 and 8-bit quantised layers count, if the
type has any. Float64, 16-bit quantised tensors, run-time scales and products of two quantised activations may run on
something slower. `benchmark` shows what ran each layer of your model."""


def cell(layers: Sequence[Planned], forms: Sequence[str], fallback: str | None) -> str:
    """Layers that read only weights are folded away whatever their type, so they count last."""
    chosen = [x for x in layers if x.form in forms] or [x for x in layers if x.form == fallback]
    runners = {x.runner for x in chosen if not x.is_constant} or {x.runner for x in chosen}
    if "kernel" in runners:
        runners.discard("no step")
    return ", ".join(sorted(runners, key=RUNNERS.index)) or "–"


def table(header: Sequence[str], rows: Iterable[tuple[tuple[str, ...], str]]) -> str:
    """`rows` has the leading cells for each type. Types with the same ones share a line."""
    groups = defaultdict(list)
    for cells, layer_type in sorted(rows, key=lambda row: (list(map(_rank, row[0])), row[1].lower(), row[1])):
        groups[cells].append(layer_type)
    lines = [(*header, "Layer types"), ["---"] * (len(header) + 1)]
    lines += [(*cells, ", ".join(types)) for cells, types in groups.items()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _rank(text: str) -> list[int]:
    return [(*RUNNERS, "–").index(runner) for runner in text.split(", ")]


def by_type(planned: Sequence[Planned], types: Iterable[str]) -> dict[str, list[Planned]]:
    return {name: [x for x in planned if x.type == name] for name in types}


def onnx_sections(planned: set[Planned]) -> list[str]:
    """An ONNX type says whether it is quantised, so one column serves."""
    known = {*ONNX_TYPES, *((schema.domain, schema.name) for schema in onnx.defs.get_all_schemas())}
    known.remove(("", "Constant"))  # a weight, and not a layer
    sections = [ONNX_HEADING]
    for domain in sorted({domain for domain, _ in known}):
        own = [x for x in planned if (x.format, x.domain) == (Format.ONNX, domain)]
        layers = by_type(own, (name for within, name in known if within == domain))
        rows = (((cell(each, ["float32", "8-bit"], "other"),), name) for name, each in layers.items())
        sections += [*([f"### {domain}"] if domain else []), table(["Runs on"], rows)]
    return sections


def typed_table(planned: set[Planned], model_format: Format, translated: Iterable[str]) -> str:
    """Control flow and variables have no translators, so their types are known only from the layers."""
    own = [x for x in planned if x.format is model_format]
    layers = by_type(own, {*translated, *(x.type for x in own if x.runner != "refused")})
    rows = (((cell(each, ["float32"], "other"), cell(each, ["8-bit"], None)), name) for name, each in layers.items())
    return table(["Not quantised", "int8, uint8"], rows)


def page(planned: set[Planned]) -> str:
    sections = [
        INTRODUCTION,
        *onnx_sections(planned),
        "## TFLite",
        typed_table(planned, Format.TFLITE, TFLITE_TYPES),
        "## MindSpore Lite",
        typed_table(planned, Format.MSLITE, MS_TYPES),
    ]
    return "\n\n".join(sections) + "\n"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", nargs="?", type=Path, default=PAGE, help="where to write it instead")
    parser.parse_args().output.write_text(page(planned_layers()), encoding="utf-8")
