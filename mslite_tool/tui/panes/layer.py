"""The selected layer: its tensors, neighbours, attributes and cost. Or what a selected group holds."""

from __future__ import annotations

from collections.abc import Iterator

from textual.strip import Strip

from mslite_tool.graph import Layer
from mslite_tool.profiling.units import format_ms
from mslite_tool.reports.counterpart import attributes_of, runs_as, written
from mslite_tool.reports.marks import Mark
from mslite_tool.text import format_bytes, format_count, format_shape, plural
from mslite_tool.tui.drawing import charts
from mslite_tool.tui.drawing.lines import Part, cell, line, link, shortened, table, wrapped
from mslite_tool.tui.drawing.palette import BOLD
from mslite_tool.tui.listing.tree import Entry
from mslite_tool.tui.panes.scene import Scene
from mslite_tool.tui.state import glyph_of, tensors_of

_LONGEST_VALUE = 400  # characters
_MOST_NODES = 8
_FEW = 6  # elements of a weight that is spelled out


def draw(scene: Scene) -> Iterator[Strip]:
    layer, palette = scene.view.layer, scene.palette
    if scene.view.group:
        yield from _group(scene, scene.view.group)
        return
    yield scene.layer_title()
    for label, text in (("module ", layer.origin.module), ("source ", layer.origin.source)):
        yield from [line((label, palette.muted), shortened(text, scene.width - len(label)))] * bool(text)
    if layer.unsupported:
        yield from wrapped(f"It cannot run: {layer.unsupported}", scene.width, palette.bad)
    if (fit := scene.state.fit) and (problem := scene.state.problems.get(layer.name)):
        style = palette.of_problem(problem.kind)
        yield from wrapped(f"{fit.title}: {problem.text}", scene.width, style, (f"{glyph_of(problem.kind)} ", style))
    yield from wrapped(" · ".join(_costs(scene, layer)), scene.width, palette.muted)
    yield from scene.heading("Tensors")
    yield from _tensors(scene, layer)
    edited = next(each for each in scene.state.edited.walk() if each.name == layer.name) if scene.state.edits else layer
    if nodes := runs_as(scene.state.edited, edited):
        yield from scene.heading("Runs as", "with the values that are in force")
        width = max(len(node.op) for node in nodes[:_MOST_NODES])
        for node in nodes[:_MOST_NODES]:
            settings = ", ".join(f"{key} {_written(value)}" for key, value in attributes_of(node).items())
            yield from wrapped(settings, scene.width, palette.muted, node.op.ljust(width + 2)) or [line(node.op)]
        if len(nodes) > _MOST_NODES:
            yield line((f"and {len(nodes) - _MOST_NODES:,} more", palette.muted))
    if layer.attributes:
        yield from scene.heading("Attributes", "as the file has them")
        width = min(max(map(len, layer.attributes)), 28)
        for key, value in layer.attributes.items():
            yield from wrapped(_written(value), scene.width, lead=(cell(key, width) + "  ", palette.muted))
    if layer.bodies:
        yield from scene.heading("Bodies", "enter opens them in the list")
        for body in layer.bodies:
            start = [" from ", scene.layer_link(body.layers[0])] if body.layers else []
            yield line(f"{body.name}: {plural(len(body.layers), 'layer')}", *start)


def _group(scene: Scene, group: Entry) -> Iterator[Strip]:
    state, palette, members = scene.state, scene.palette, group.members
    costs = {each: state.costs.get(each.name, 0) for each in members}
    total, whole = sum(costs.values()), sum(state.costs.values())
    shown = format_ms if state.timing else lambda macs: f"{format_count(macs)} MACs"
    yield line((shortened(group.group, scene.width - 16), BOLD), (f"  {plural(len(members), 'layer')}", palette.muted))
    share = [f"{shown(total)}, {total / whole:.1%} of the model"] if total else []
    yield from wrapped(" · ".join([*share, "enter opens or closes it"]), scene.width, palette.muted)
    if grave := [each for each in members if state.marks.get(each.name, Mark.PASS) >= Mark.SUSPECT]:
        yield from scene.heading("To look at")
        for each in sorted(grave, key=lambda each: -state.marks[each.name])[:_MOST_NODES]:
            mark = state.marks[each.name]
            yield line(
                (f"{mark.glyph} ", palette.of_mark(mark)), scene.layer_link(each), (f"  {each.type}", palette.muted)
            )
    by_op: dict[str, list[Layer]] = {}
    for each in members:
        by_op.setdefault(each.type, []).append(each)
    sums = {op: sum(map(costs.__getitem__, layers)) for op, layers in by_op.items()}
    rows: list[list[Part]] = []
    for op in sorted(by_op, key=lambda op: (-sums[op], -len(by_op[op]))):
        bar = charts.bar(sums[op] / (total or 1), scene.width // 4), palette.accent
        rows.append([op, (f"×{len(by_op[op]):,}", palette.muted), shown(sums[op]) if sums[op] else "", bar])
    yield from scene.heading("By op type")
    yield from table(rows, "<>><")


def _costs(scene: Scene, layer: Layer) -> Iterator[str]:
    state = scene.state
    if row := state.rows.get(layer.name):
        where = f"fused into {row.fused_into}" if row.fused_into else f"{row.ran_on} {row.kernel}".strip()
        yield f"{format_ms(row.ms)} ({row.share:.1%}), {where}" if row.ms else where
    if state.sizes:
        cost = state.sizes.survey.cost(layer)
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
    return shortened(written(value), _LONGEST_VALUE)
