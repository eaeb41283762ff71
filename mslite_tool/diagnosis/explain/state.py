"""Did the reference start from the state that an earlier run had left?"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mslite_tool.diagnosis.explain.changes import with_input
from mslite_tool.diagnosis.explain.hints import Edit, HintKind, Hypothesis
from mslite_tool.diagnosis.explain.lab import Lab
from mslite_tool.graph import Format, Node
from mslite_tool.graph.rewrite import Draft, renamed
from mslite_tool.ops import Trait, has, make_node
from mslite_tool.runtime.trace import arrays, run_unfused

_CLAIM = "a second run on the same input, which starts from the state that the first left in {}: it was not reset"


def stale_state(lab: Lab) -> Iterator[Hypothesis]:
    comparison, operands = lab.comparison, lab.survey.operands
    state, keeps_state = comparison.graph.state, comparison.graph.format is not Format.ONNX

    def rule(node: Node, draft: Draft) -> list[Node]:
        if not has(node, Trait.STATEFUL):
            left = {
                name: draft.constant(last[state[name]], draft.tensors[name].quant)
                for name in node.inputs
                if name in state
            }
            return renamed([node], left)
        (x, y), steps = (node.inputs[0], node.outputs[0]), operands[node.inputs[0]].shape[0]
        twice, both = draft.like(x, shape=None), draft.like(y, shape=None)
        start = 0 if node.attrs.get("backward") else steps
        bounds = [draft.constant(np.array([each])) for each in (start, start + steps)]
        longer = replace(with_input(node, 0, twice), outputs=(both, *node.outputs[1:]))
        return [make_node("concat", [x, x], twice, axis=0), longer, make_node("slice", [both, *bounds], y)]

    sites = [
        (layer, node)
        for layer in lab.culprit.span
        for node in layer.nodes
        if (keeps_state and has(node, Trait.STATEFUL) and node.inputs[0] in operands)
        or not state.keys().isdisjoint(node.inputs)
    ]
    if sites:
        last = (
            arrays(run_unfused(comparison.graph, comparison.sample.values, state.values(), comparison.work))
            if state
            else {}
        )
        layer, edit = sites[0][0], Edit(frozenset(node for _, node in sites), rule)
        yield Hypothesis(((HintKind.STATE, _CLAIM.format(layer.label)),), edit, (layer,))
