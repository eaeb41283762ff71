"""Experiments on a graph: other values for some tensors, or half precision."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from mslite_tool.graph import Array, Graph, Layer, Node
from mslite_tool.graph.rewrite import Draft, renamed, rewrite
from mslite_tool.runtime.half_precision import to_half_precision


@dataclass(frozen=True, eq=False)
class WhatIf:
    """`replacements` has stored values for outputs of top-level layers."""

    half_precision: bool = False
    replacements: Mapping[str, Array] = field(default_factory=dict)

    def apply(self, graph: Graph) -> Graph:
        """The changed graph. Its layers and tensors keep their names and order."""
        if self.half_precision:
            graph = to_half_precision(graph)
        return rewrite(graph, self._overruled) if self.replacements else graph

    def _overruled(self, layer: Layer, draft: Draft) -> Sequence[Node]:
        """The layer still runs, and a `where` drops its result: a plain constant would fold all that follows."""
        own = {name: draft.like(name) for name in layer.outputs if name in self.replacements}
        nodes = renamed(layer.nodes, own) if own else list(layer.nodes)
        for name, dropped in own.items():
            given = draft.constant(self.replacements[name], draft.tensors[name].quant)
            nodes.append(Node("where", (draft.constant(np.array(True)), given, dropped), (name,)))
        return nodes

    def first_difference(self, other: WhatIf, graph: Graph) -> int:
        """The position of the first layer that the two treat differently."""
        if self.half_precision != other.half_precision:
            return 0
        ours, theirs = self.replacements, other.replacements
        changed = (name for name in {*ours, *theirs} if ours.get(name) is not theirs.get(name))
        return min((graph.positions[graph.producers[name]] for name in changed), default=len(graph.layers))
