"""Finds the layer that each node of another runtime stands for."""

from __future__ import annotations

import re
from collections.abc import Sequence

from mslite_tool.graph import Graph, Layer
from mslite_tool.profiling.device.nodes import DeviceNode, DeviceProfile
from mslite_tool.profiling.report import LAYOUT_OP, Kind, Row
from mslite_tool.profiling.roofline import Roofline
from mslite_tool.profiling.rows import Charge, tabulate
from mslite_tool.runtime.survey import Survey

# Types that one runtime calls by the other's name: XNNPACK runs a 1x1 convolution as a fully connected layer.
_FAMILIES = {
    "product": r"conv(?!ert)|fullyconnected|fullconnection|gemm|matmul|matrixmultiply",
    "arithmetic": r"^(add|sub|mul|div|subtract|multiply|divide|minimum|maximum|squareddifference|binaryelementwise)$",
    "maxpool": r"maxpool",
    "average": r"averagepool|mean|^sum$",
    "pad": r"pad",
    "resize": r"resize",
}
_LONGEST_FUSION = 6  # layers


def lay_on_model(
    profile: DeviceProfile, survey: Survey, threads: int | None = None
) -> tuple[tuple[Row, ...], Roofline | None]:
    """Nodes that match no layer keep rows of their own. `threads` is as for `tabulate`."""
    graph = survey.graph
    groups = _by_name(graph, profile.nodes)
    ordered = _by_order(graph, profile.nodes, groups) if groups or profile.delegated else {}
    groups |= ordered
    by_layer: dict[Layer, list[DeviceNode]] = {}
    for node, group in groups.items():
        by_layer.setdefault(group[0], []).append(node)
    charges = [_unplaced(node) for node in profile.nodes if node not in groups]
    for layer, nodes in by_layer.items():
        first = nodes[0]
        ms = sum((node.ms for node in nodes[1:]), first.ms)
        kernel = f"{first.op} (matched by order)" if first in ordered else first.op
        fused = tuple(groups[first][1:])
        charges.append(Charge(layer.name, layer.type, Kind.LAYER, ms, layer, fused, kernel=kernel, calls=first.calls))
    idle = {layer: ("fused", "not in the profile") if graph.varies(layer) else ("folded", "") for layer in graph.walk()}
    return tabulate(survey, charges, idle, threads)


def left_by_accelerator(profile: DeviceProfile, graph: Graph) -> set[Layer] | None:
    """The layers that ran on the runtime's own kernels; None if all did."""
    if not any(node.is_accelerated for node in profile.nodes):
        return None
    groups = _by_name(graph, [node for node in profile.nodes if not node.is_accelerated])
    return {layer for group in groups.values() for layer in group}


def _unplaced(node: DeviceNode) -> Charge:
    op, kind = (LAYOUT_OP, Kind.LAYOUT) if node.is_layout_copy else (node.op or "?", Kind.UNPLACED)
    return Charge(node.name, op, kind, node.ms, kernel=node.op, calls=node.calls)


def _by_name(graph: Graph, nodes: Sequence[DeviceNode]) -> dict[DeviceNode, list[Layer]]:
    """For each node that can be told, its layer and then those fused into it."""
    named = {layer.name: layer for layer in graph.walk()}
    found: dict[DeviceNode, list[Layer]] = {}
    for node in nodes:
        by_tensor = next((graph.producers[name] for name in node.tensor_names if name in graph.producers), None)
        by_name = next((named[name] for name in node.layer_names if name in named), None)
        if by_name and (not by_tensor or by_name is by_tensor):
            found[node] = [by_name]
        elif by_tensor:
            found[node] = _fused_chain(graph, by_tensor, node.op)
        elif node.position is not None:
            found[node] = [each for each in graph.layers[node.position : node.position + 1] if each.type == node.op]
    return {node: group for node, group in found.items() if group}


def _fused_chain(graph: Graph, last: Layer, op: str) -> list[Layer]:
    """A node that writes the output of `last` began at the nearest layer of its own type before it."""
    chain = [last]
    while _family(chain[0].type) != _family(op):
        sources = [name for name in chain[0].inputs if not graph.is_constant(name)]
        if len(sources) != 1 or len(graph.consumers[sources[0]]) != 1 or len(chain) == _LONGEST_FUSION:
            return [last]
        if sources[0] not in graph.producers:
            return [last]
        chain.insert(0, graph.producers[sources[0]])
    return chain


def _by_order(
    graph: Graph, nodes: Sequence[DeviceNode], placed: dict[DeviceNode, list[Layer]]
) -> dict[DeviceNode, list[Layer]]:
    """Pairs the remaining nodes and layers of a family in running order, if there are equally many."""
    taken = {layer for group in placed.values() for layer in group}
    families: dict[str, tuple[list[DeviceNode], list[Layer]]] = {}
    for node in nodes:
        if node not in placed and node.op and not node.is_layout_copy:
            families.setdefault(_family(node.op), ([], []))[0].append(node)
    for layer in graph.layers:
        if layer not in taken and _family(layer.type) in families and graph.varies(layer):
            families[_family(layer.type)][1].append(layer)
    pairs = (zip(theirs, ours, strict=True) for theirs, ours in families.values() if len(theirs) == len(ours))
    return {node: [layer] for family in pairs for node, layer in family}


def _family(op: str) -> str:
    """`Max Pooling (NHWC, F32)`, `MAX_POOL_2D` and `MaxPool` are all "maxpool"."""
    letters = re.sub(r"[^a-z]", "", op.partition("(")[0].lower())
    return next((family for family, pattern in _FAMILIES.items() if re.search(pattern, letters)), letters)
