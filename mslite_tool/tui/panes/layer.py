"""The selected layer: its tensors, neighbours, attributes and cost."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from textual.strip import Strip

from mslite_tool.graph import Layer
from mslite_tool.profiling.units import format_ms
from mslite_tool.text import format_bytes, format_count, format_shape, plural
from mslite_tool.tui.drawing.lines import Part, cell, line, link, shortened, table, wrapped
from mslite_tool.tui.drawing.palette import BOLD
from mslite_tool.tui.panes.scene import Scene, mark
from mslite_tool.tui.state import tensors_of

_LONGEST_VALUE = 400  # characters
_FEW = 6  # elements of a weight that is spelled out


def draw(scene: Scene) -> Iterator[Strip]:
    layer, palette = scene.view.layer, scene.palette
    verdict = scene.state.verdicts.get(layer.name)
    judged: list[Part] = [mark(verdict, palette), f" {verdict}"] if verdict else []
    yield line((shortened(layer.name, scene.width - 30), BOLD), (f"  {layer.type}  ", palette.muted), *judged)
    if layer.unsupported:
        yield from wrapped(f"It cannot run: {layer.unsupported}", scene.width, palette.bad)
    yield from wrapped(" · ".join(_costs(scene, layer)), scene.width, palette.muted)
    yield from scene.heading("Tensors")
    yield from _tensors(scene, layer)
    if layer.attributes:
        yield from scene.heading("Attributes")
        width = min(max(map(len, layer.attributes)), 28)
        for key, value in layer.attributes.items():
            yield from wrapped(_written(value), scene.width, lead=(cell(key, width) + "  ", palette.muted))
    if layer.bodies:
        yield from scene.heading("Bodies", "enter opens them in the list")
        for body in layer.bodies:
            start = [" from ", scene.layer_link(body.layers[0])] if body.layers else []
            yield line(f"{body.name}: {plural(len(body.layers), 'layer')}", *start)


def _costs(scene: Scene, layer: Layer) -> Iterator[str]:
    state = scene.state
    if row := state.rows.get(layer.name):
        where = f"fused into {row.fused_into}" if row.fused_into else f"{row.ran_on} {row.kernel}".strip()
        yield f"{format_ms(row.ms)} ({row.share:.1%}), {where}" if row.ms else where
    elif layer.name in state.ms:
        yield f"{format_ms(state.ms[layer.name])} when stepped"
    if state.survey:
        cost = state.survey.cost(layer)
        if cost.macs:
            yield f"{format_count(cost.macs)} MACs"
        if cost.parameters:
            yield f"{format_count(cost.parameters)} parameters"
        yield f"{format_bytes(cost.bytes)} moved"


def _tensors(scene: Scene, layer: Layer) -> Iterator[Strip]:
    muted, tensors = scene.palette.muted, scene.state.graph.tensors
    names = sorted(filter(None, tensors_of(layer)), key=lambda name: name in layer.outputs)
    rows: list[list[Part]] = []
    for name in names:
        dtype, shape = scene.state.type_of(name)
        role = "output" if name in layer.outputs else "input" if tensors[name].data is None else "weight"
        title = link(shortened(name, scene.width // 4), scene.palette.accent, tensor=name)
        rows.append([(role, muted), title, dtype, format_shape(shape), line(*_connections(scene, layer, name))])
    for name, row in zip(names, table(rows, "<<<<<"), strict=True):
        yield row
        if quant := tensors[name].quant:
            yield from wrapped(str(quant), scene.width, muted, " " * 8)


def _connections(scene: Scene, layer: Layer, name: str) -> Iterator[Part]:
    graph, muted, width = scene.state.graph, scene.palette.muted, scene.width // 5
    if (data := graph.tensors[name].data) is not None:
        yield (f"= {_written(data.ravel())}" if data.size <= _FEW else "", muted)
    elif name in layer.outputs:
        if name in graph.outputs:
            yield ("model output ", muted)
        for index, consumer in enumerate(graph.consumers.get(name, ())):
            yield from ((", " if index else "to ", muted), scene.layer_link(consumer, width))
    elif producer := graph.producers.get(name):
        yield from (("from ", muted), scene.layer_link(producer, width))
    else:
        yield ("model input" if name in graph.inputs else "passed to the body", muted)


def _written(value: object) -> str:
    if isinstance(value, np.ndarray):
        value = np.array2string(value, separator=", ", threshold=24, precision=6, max_line_width=_LONGEST_VALUE)
    return shortened(f"{value:.7g}" if isinstance(value, float) else str(value), _LONGEST_VALUE)
