"""Turn a graph into one that rounds as another healthy device might.

The difference between the two graphs' results is what rounding can explain. It grows where a layer is
ill-conditioned, and over a long span of layers, as real rounding error does.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mslite_tool.diagnosis.comparison import Trial
from mslite_tool.diagnosis.rounding.arithmetic import requantisations
from mslite_tool.diagnosis.rounding.precision import FP32, Precision
from mslite_tool.graph import Graph, Node, is_float
from mslite_tool.graph.rewrite import Draft, rewrite_nodes
from mslite_tool.ops import OPS, Operand, Role, Trait, has, macs, make_node
from mslite_tool.planner.infer import infer_graph

GUARD_BITS = 2  # floats are rounded this much more coarsely, so that real rounding stays under the simulation
# A twin's integer grids are coarsened by this factor only, since their noise is too large for two guard bits.
_INTEGER_GUARD = 2
# Moving this share of the values by one step gives the variance of rounding to the coarsened grid.
_TWIN_SHARE = _INTEGER_GUARD**2 / 12
# This is the precision of x86's rsqrt instruction, and of the interpolated tables in 16-bit integer kernels.
_ESTIMATED_BITS = 11
# An integer layer's multiplier is perturbed by this share, since an accelerator may keep only ten bits of it.
_JITTER = 2.0**-10
# This share of an integer op's results is moved. Double and single rounding differ in up to 3%, in MobileNetV2.
_TIES = 1 / 32
# A larger share is moved for approximated functions, since runtimes use different tables and series.
_TABLE_SHARE = 1 / 4


def noisy(
    trial: Trial, precision: Precision, exact_ops: frozenset[str], steps: Mapping[str, float], seed: int
) -> Graph:
    """`steps` gives the known grids of the inputs and the output. Each `seed` rounds differently."""
    graph, others = trial.graph, requantisations(trial.graph)
    if others and not precision.integer_bits and not exact_ops and seed % 2:  # double rounding has a bias of its own
        graph = others[seed // 2 % len(others)].apply(graph)
    terms = summed_terms(trial) if precision.narrow_sums else {}
    return rewrite_nodes(graph, _Noise(graph, precision, exact_ops, steps, terms, np.random.default_rng(seed)))


def summed_terms(trial: Trial) -> dict[Node, int]:
    """How many terms each result adds up, for the nodes that sum."""
    known: Mapping[str, Operand] = infer_graph(trial.graph, trial.feeds)
    found = {}
    for node in (node for layer in trial.graph.layers for node in layer.nodes if has(node, Trait.SUMS)):
        if all(name in known for name in (*node.inputs, node.outputs[0]) if name):
            y, operands = known[node.outputs[0]], [known.get(name) for name in node.inputs]
            found[node] = (macs(node, operands, y) or known[node.inputs[0]].size) // max(y.size, 1)
    return found


def _final_values(graph: Graph, steps: Mapping[str, float]) -> set[str]:
    """The outputs, and the quantised tensors that reach them by being only clamped, moved or decoded."""
    found, rounded_later = set(graph.outputs), set[str]()
    for node in reversed([node for layer in graph.layers for node in layer.nodes]):
        is_exact = node.op == "clip" or (OPS[node.op].raw and not node.bodies)
        quants = {graph.tensors[name].quant for name in (*node.inputs[:1], *node.outputs) if name}
        decodes = node.op == "convert" and steps.get(node.outputs[0]) and not graph.tensors[node.outputs[0]].quant
        is_final = (decodes or (is_exact and len(quants) == 1)) and found.issuperset(node.outputs)
        (found if is_final else rounded_later).update(node.inputs)
        found -= rounded_later
    return found


def rounding_integers(graph: Graph) -> int:
    """How many nodes round to integers on the way to the output. One step there can grow into many."""
    final = _final_values(graph, dict.fromkeys(graph.outputs, 1.0))
    nodes = (node for layer in graph.layers for node in layer.nodes if node.outputs and node.outputs[0] not in final)
    return sum(bool(graph.tensors[node.outputs[0]].quant) and not OPS[node.op].raw for node in nodes)


class _Noise:
    def __init__(
        self,
        graph: Graph,
        precision: Precision,
        exact_ops: frozenset[str],
        steps: Mapping[str, float],
        terms: Mapping[Node, int],
        random: np.random.Generator,
    ) -> None:
        self._graph, self._precision, self._exact_ops, self._steps = graph, precision, exact_ops, steps
        self._terms, self._random, self._final = terms, random, _final_values(graph, steps)
        # A zero point is removed by a second product, of ones and the same weights, and the two must cancel.
        self._filled = {node.outputs[0] for layer in graph.layers for node in layer.nodes if node.op == "fill"}
        self._seeds = defaultdict[str, int](lambda: int(random.integers(2**31)))

    def __call__(self, node: Node, draft: Draft) -> list[Node]:
        self._draft, self._nodes = draft, list[Node]()
        roles = map(OPS[node.op].role, range(len(node.inputs)))
        inputs = (
            self._input(n) if n and role is not Role.GEOMETRY else n for n, role in zip(node.inputs, roles, strict=True)
        )
        changed = replace(node, inputs=tuple(inputs))
        if node.op == "dequantize" and self._precision.integer_bits and not self._precision.same_weights:
            # Integers with no label, such as the rows of a table in blocks, are a twin's rounded values too.
            self._dither(changed.inputs[0], raw := draft.like(node.inputs[0]), _TWIN_SHARE, node.inputs[0])
            changed = replace(changed, inputs=(raw, *changed.inputs[1:]))
        if not self._rounds(node):
            return [*self._nodes, changed]
        before, self._nodes = self._nodes, []
        exact = tuple(self._result(node, name) for name in node.outputs)
        return [*before, replace(changed, outputs=exact), *self._nodes]

    def _rounds(self, node: Node) -> bool:
        """Whether the node rounds.

        Moving values is exact, but integers that first get a scale here may be a twin's weights.
        """
        if node.op == "identity" and self._precision.integer_bits and not self._precision.same_weights:
            source, result = (self._graph.tensors[names[0]] for names in (node.inputs, node.outputs))
            return bool(result.quant and not source.quant) and source.name not in self._filled
        return not OPS[node.op].raw or bool(node.bodies) or node.op in ("cast", "round_to_half")

    def _input(self, name: str) -> str:
        """A rounded copy of a weight or of an input of the graph."""
        tensor, integer_bits = self._graph.tensors[name], self._precision.integer_bits
        data, step = tensor.data, self._steps.get(name, 0.0)
        if data is None and name not in self._graph.inputs:
            return name
        if tensor.quant:
            is_same = data is not None and self._precision.same_weights
            if is_same or not (integer_bits or step) or (tensor.dtype is not None and tensor.dtype.itemsize > 2):
                return name
            self._dither(name, copy := self._draft.like(name), _TWIN_SHARE, name, spare_zero=data is None)
        elif data is None:
            self._coarsen(name, copy := self._draft.like(name), _INTEGER_GUARD * step, range_share=self._unknown(name))
        elif is_float(data.dtype) and (self._unknown_bits or self._precision.bits < FP32.bits):
            is_matrix = sum(extent > 1 for extent in data.shape) > 1
            share = _share(min(self._unknown_bits or 0, self._precision.weight_bits))
            self._coarsen(name, copy := self._draft.like(name), range_share=share * is_matrix)
        else:
            return name  # rounding the inputs disturbs each term of a sum as much, at less cost
        return copy

    def _result(self, node: Node, name: str) -> str:
        """Add noise to a result. Returns the tensor that the node must now write, from which `name` is made."""
        if self._graph.tensors[name].quant:
            return self._integer_result(node, name)
        is_table = (self._unknown_bits or 0) > 8 and (has(node, Trait.APPROXIMATED) or node.op.endswith("softmax"))
        bits = min(self._precision.bits, _ESTIMATED_BITS if is_table or has(node, Trait.ESTIMATED) else FP32.bits)
        if node.attrs.get("quantized"):  # a recurrent layer rounds its own state to 8 bits, where a tie goes either way
            bits = min(bits, 8 + GUARD_BITS)
        unit = 2.0 ** (GUARD_BITS - bits)
        self._coarsen(
            source := self._draft.like(name),
            name,
            unit / 16 if has(node, Trait.APPROXIMATED) else 0.0,
            bits=bits - GUARD_BITS,
            range_share=0.0 if node.op == "convert" else self._unknown(name),
            rms_share=unit * math.sqrt(self._terms.get(node, 0)),
        )
        return source

    def _integer_result(self, node: Node, name: str) -> str:
        quant, is_twin = self._graph.tensors[name].quant, self._precision.integer_bits
        keeps_scale = node.op == "clip" and self._graph.tensors[node.inputs[0]].quant == quant
        is_a_sum = (dtype := self._graph.tensors[name].dtype) is not None and dtype.itemsize > 2
        if not quant or name in self._final or keeps_scale or is_a_sum or node.op in self._exact_ops:
            return name  # the verdict allows an output its one step
        if not is_twin and quant.axis is None and (has(node, Trait.MULTIPLIES) or node.op == "convert"):
            scale = quant.scale * (1 + _JITTER * self._random.uniform(-1, 1))
            source = self._draft.like(name, quant=replace(quant, scales=(scale,)))
            self._nodes.append(Node("identity", (source,), (name,)))
            return source
        is_table = has(node, Trait.APPROXIMATED | Trait.ESTIMATED) or node.op in ("hard_swish", "hard_sigmoid")
        share = _TWIN_SHARE if is_twin else _TABLE_SHARE if is_table else _TIES
        self._dither(source := self._draft.like(name), name, share, node.inputs[0] if node.op == "identity" else name)
        return source

    @property
    def _unknown_bits(self) -> int | None:
        return self._precision.integer_bits if self._precision.unknown_grids else None

    def _unknown(self, name: str) -> float:
        """The step of an activation's unknown grid, as a share of its range."""
        return _share(max(self._unknown_bits, 8)) if self._unknown_bits and not self._steps.get(name) else 0.0

    def _coarsen(self, source: str, result: str, step: float = 0.0, **overrides: Any) -> None:
        attrs = {
            "bits": self._precision.bits - GUARD_BITS,
            "stretch": float(self._random.uniform(1.0, 1.3)),
            "step": max(step, self._precision.underflow * 2**GUARD_BITS),
        }
        self._nodes.append(make_node("coarsen", [source], result, **attrs | overrides))

    def _dither(self, source: str, result: str, share: float, original: str, spare_zero: bool = True) -> None:
        """Copies of one `original` move alike. What a ReLU has set to zero is exact on any runtime."""
        quant = self._draft.tensors[source].quant
        spare = quant.zero_points[0] if quant and spare_zero and not quant.block else None
        attrs = {"seed": self._seeds[original], "spare": spare, "share": share}
        # A block has few levels, so moving each level's values together would err grossly.
        alike = quant is not None and not quant.block
        self._nodes.append(make_node("dither", [source], result, **attrs, alike=alike))


def _share(bits: int | None) -> float:
    return _INTEGER_GUARD * 2.0**-bits if bits else 0.0
