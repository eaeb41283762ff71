"""The generated sources: the network, its arena and its weights."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

import numpy as np

from mslite_tool.codegen.arena import Arena
from mslite_tool.codegen.program import Call, Pointer, Program, Stage, Symbol, Variable
from mslite_tool.codegen.syntax import ELEMENT_TYPES, comment, expression, identifier, rows, string
from mslite_tool.graph import Array
from mslite_tool.text import printable

_WIDTH = 120


def network_source(program: Program, title: str) -> Iterator[str]:
    yield comment(title)
    yield '#include "network.h"\n'
    for header in sorted(program.headers):
        yield f'#include "ops/{header}.h"'
    yield '#include "tensors.h"'

    table = []
    for number, stage in enumerate(program.stages):
        layer = stage.layer
        yield "\n" + comment(f"{layer.type}: {layer.name}")
        if not (stage.calls or stage.outputs):
            yield comment("Its result is constant, and was computed beforehand.")
            continue
        function = identifier(f"layer{number}", layer.name)
        yield f"static void {function}(void)\n{{"
        yield from _body(stage)
        yield "}"
        names = ", ".join(string(printable(text)) for text in (layer.name, layer.type))
        table.append(f"    {{{names}, {function}, {_list(stage.outputs)}}},")

    yield from ("\nstatic const Layer layers[] = {", *table, "    {NULL, NULL, NULL, NULL},", "};\n")
    yield "const Network network = {"
    yield f"    .inputs = {_list(program.inputs)},\n    .outputs = {_list(program.outputs)},"
    yield "    .layers = layers,\n    .arena_bytes = NN_ARENA_BYTES,\n};"


def tensors_header(program: Program, arena: Arena) -> Iterator[str]:
    yield comment("Names that start with t are in the arena. Those with w are weights, and tables made from them.")
    yield '#ifndef NN_TENSORS_H\n#define NN_TENSORS_H\n\n#include "ops/tensor.h"\n'
    yield f"#define NN_ARENA_BYTES {max(arena.size, 1)}\n"
    yield from (f"extern const Tensor {each.symbol};" for each in program.variables)
    yield "\n#endif"


def arena_source(program: Program, arena: Arena) -> Iterator[str]:
    yield comment("All the memory that the network writes. Tensors that are not needed at the same time overlap.")
    yield '#include "tensors.h"\n'
    yield "static union {\n    int64_t alignment;\n    unsigned char bytes[NN_ARENA_BYTES];\n} arena;\n"
    for variable in program.variables:
        if variable.data is None:
            yield from _tensor(variable, f"arena.bytes + {arena.offsets[variable.symbol]}")


def weights_source(program: Program) -> Iterator[str]:
    yield '#include "tensors.h"'
    for variable in program.variables:
        if variable.data is not None:
            yield ""
            yield from _array(f"{variable.symbol}_data", variable.data)
            yield from _tensor(variable, f"(void *){variable.symbol}_data")


def _body(stage: Stage) -> Iterable[str]:
    return map(_call, stage.calls) if stage.calls else ["    " + comment("Its result has the bytes of its input.")]


def _call(call: Call) -> str:
    return _wrapped(f"    nn_{call.function}(", map(expression, call.arguments), ");", indent=8)


def _wrapped(opening: str, parts: Iterable[str], closing: str, indent: int) -> str:
    """Lines break between parts, and inside one that is too long for a line between its fields."""
    lines = [opening]
    for piece in ",\0".join(p.replace(", .", ",\0.") if len(p) > _WIDTH - 10 else p for p in parts).split("\0"):
        is_field = piece.startswith(".")
        if lines[-1] is opening:
            lines[-1] += piece
        elif len(lines[-1]) + len(piece) + len(closing) < _WIDTH and not piece.startswith("&(const "):
            lines[-1] += f" {piece}"
        else:
            lines.append(" " * (indent + 4 * is_field) + piece)
    return "\n".join(lines) + closing


def _list(variables: Iterable[Variable]) -> str:
    return expression(Pointer("Tensor *const", [*variables, None]))


def _array(symbol: str, values: Array) -> Iterator[str]:
    yield f"static const {ELEMENT_TYPES[values.dtype.name]} {symbol}[] = {{"
    yield from rows(values) if values.size else ["    0,"]
    yield "};"


def _tensor(variable: Variable, data: str) -> Iterator[str]:
    quant = None
    if source := variable.quant:
        scales, zero_points = np.array(source.scales, np.float32), np.array(source.zero_points, np.int32)
        arrays: list[object] = [Pointer("float", list(scales)), Pointer("int32_t", list(zero_points))]
        if source.axis is not None:
            arrays = [Symbol(f"{variable.symbol}_scales"), Symbol(f"{variable.symbol}_zero_points")]
            for symbol, values in zip(arrays, (scales, zero_points), strict=True):
                yield from _array(expression(symbol), values)
        stride = 1 if source.axis is None else math.prod(variable.shape[source.axis :][1:])
        quant = (
            f"&(const Quant){expression([Symbol(f'NN_ROUND_{source.rounding.name}'), len(scales), stride, *arrays])}"
        )
    kind, shape = f"NN_{variable.dtype.name.upper()}", expression(variable.shape)
    parts = [string(variable.name), kind, str(variable.ndim), shape, str(variable.size), quant or "NULL", data]
    yield _wrapped(f"const Tensor {variable.symbol} = {{", parts, "};", indent=4)
