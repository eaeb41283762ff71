"""A layer beside the layers of a reference model that compute the same tensor, op by op."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from itertools import zip_longest

import numpy as np

from mslite_tool.diagnosis import measure
from mslite_tool.diagnosis.comparison import Comparison, computing
from mslite_tool.graph import Array, Graph, Layer, Node, Tensor, is_float
from mslite_tool.graph.spans import layers_behind
from mslite_tool.ops import OPS, Operand
from mslite_tool.planner.infer import infer_graph
from mslite_tool.text import format_shape

# Formats express these differently, so they are not compared.
_LAYOUT = ("channels_last", "axis", "axes", "perm", "transpose_b", "groups")
_FOLDABLE, _LEARNT = ("batch_norm", "add", "mul", "scale_sums"), ("weights", "bias")
_PLUMBING = ("convert", "identity")
_FEW = 4  # A constant of up to this many elements is printed in full.
_ROUNDING = 1e-6  # a few float32 roundings
_UNITS = {"float16": 2.0**-10, "bfloat16": 2.0**-7}
_SEARCHED = 8  # A paired tensor is looked for up to this many layers further on.


@dataclass(frozen=True)
class Line:
    label: str
    ours: str
    theirs: str
    differs: bool = False
    is_op: bool = False  # the lines that follow are its attributes and constants
    values: tuple[Array, Array] | None = None  # of two large constants of one shape, in our layout


@dataclass(frozen=True)
class _Constant:
    """A constant as a node reads it, with the tensors that it is made from."""

    operand: Operand
    sources: tuple[Tensor, ...]

    @property
    def real(self) -> Array:
        quant, value = self.operand.quant, self.operand.value
        return np.asarray(quant.decode(value) if quant else value)

    @property
    def dtype(self) -> str:
        """The type in which the file stores it."""
        return str(self.sources[-1].dtype or self.operand.dtype)

    @property
    def step(self) -> float:
        return max((max(map(abs, each.quant.scales)) for each in self.sources if each.quant), default=0)


@dataclass(frozen=True)
class Counterpart:
    """Both sides' layers between the same two sets of paired tensors."""

    ours: Graph
    theirs: Graph

    def lines(self) -> Iterator[Line]:
        (ours, own), (theirs, other) = _computing_nodes(self.ours), _computing_nodes(self.theirs)
        ops = [each.op for each in ours], [each.op for each in theirs]
        # A converter folds such ops into the weights before them, which are then expected to differ.
        is_folded = any(ops[0].count(op) != ops[1].count(op) for op in _FOLDABLE)
        for _, start, end, their_start, their_end in SequenceMatcher(None, *ops, autojunk=False).get_opcodes():
            for a, b in zip_longest(ours[start:end], theirs[their_start:their_end]):
                is_same = bool(a and b and a.op == b.op)
                yield Line("op", a.op if a else "", b.op if b else "", not is_same, is_op=True)
                left, right = _parts(a, own), _parts(b, other)
                for key in left | right:
                    line = self._line(key, left.get(key), right.get(key), is_same)
                    yield replace(line, differs=False) if is_folded and key in _LEARNT else line

    def _line(self, key: str, ours: object, theirs: object, is_compared: bool) -> Line:
        if isinstance(ours, _Constant) and isinstance(theirs, _Constant) and is_compared:
            return _of_constants(key, ours, theirs)
        is_layout = key in _LAYOUT and self.ours.format is not self.theirs.format
        return Line(key, written(ours), written(theirs), is_compared and not is_layout and not _is_same(ours, theirs))


def counterpart(comparison: Comparison, layer: Layer) -> Counterpart | None:
    """Both sides' versions of one of our layers.

    None unless the reference is a model with its result or one soon after.
    """
    graph, other = comparison.graph, comparison.dump.other_model
    if other is None or layer not in graph.positions:
        return None
    paired, reached = {pair.theirs for pair in comparison.pairs.values()}, [layer]
    for index, each in enumerate(reached):  # grows while it is read
        for name in each.outputs:
            theirs = comparison.pairs[name].theirs if comparison.is_paired(name) else ""
            if other.producers.get(theirs) in other.positions:
                behind = layers_behind(other, [theirs], paired.__contains__)
                return Counterpart(graph.cut(comparison.span(name)), other.cut(behind))
            if index < _SEARCHED:
                reached += (reader for reader in graph.consumers.get(name, ()) if reader in graph.positions)
    return None


def their_weights(comparison: Comparison, tensor: Tensor) -> Array | None:
    """The float constant that one of our quantised ones was made from, in the reference's own layout."""
    readers = comparison.graph.consumers.get(tensor.name, ())
    if not readers or tensor.data is None or not (sides := counterpart(comparison, readers[0])):
        return None
    nodes, known = _computing_nodes(sides.theirs)
    constants = (known[name] for node in nodes for name in node.inputs if name in known)
    fitting = [x.real for x in constants if not x.step and is_float(x.real.dtype) and x.real.size == tensor.data.size]
    own, step = np.sort(tensor.real(tensor.data), None), max(map(abs, tensor.quant.scales)) if tensor.quant else 0
    return next((each for each in fitting if np.abs(np.sort(each, None) - own).mean() <= step), None)


def main_layers(graph: Graph) -> Sequence[Layer]:
    """The graph's layers, without those that only convert or prepare weights."""
    return computing(each for each in graph.layers if graph.varies(each))


def runs_as(graph: Graph, layer: Layer) -> list[Node]:
    """Its nodes, without those that only prepare its weights."""
    fixed = {name for name in layer.reads if graph.is_constant(name)}
    for node in layer.nodes:
        if node.inputs and fixed.issuperset(filter(None, node.inputs)):
            fixed.update(node.outputs)
    return [node for node in layer.nodes if not fixed.issuperset(node.outputs) and node.op != "identity"]


def attributes_of(node: Node) -> dict[str, object]:
    return {} if node.bodies else {key: value for key, value in node.attrs.items() if value not in ((), None)}


def written(value: object) -> str:
    if isinstance(value, _Constant):
        real = value.real
        if real.size <= _FEW:
            return written(tuple(real.ravel().tolist())) if real.size != 1 else written(real.item())
        return f"{value.dtype} {format_shape(real.shape)}"
    if isinstance(value, np.ndarray):
        return np.array2string(value, separator=", ", threshold=24, precision=6, max_line_width=1000)
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(written, value))}]"
    return "" if value is None else f"{value:.7g}" if isinstance(value, float) else str(value)


def _computing_nodes(graph: Graph) -> tuple[list[Node], Mapping[str, _Constant]]:
    """The nodes that compute from activations, and the constants that they read."""
    makers = {name: node for layer in graph.layers for node in layer.nodes for name in node.outputs}

    def sources(name: str) -> tuple[Tensor, ...]:
        earlier = makers[name].inputs[:1] if name in makers else ()
        return (graph.tensors[name], *(each for source in earlier for each in sources(source)))

    operands = infer_graph(graph.trimmed(), {}).items()
    known = {name: _Constant(each, sources(name)) for name, each in operands if each.data is not None}
    nodes = (node for layer in graph.layers for node in layer.nodes if node.outputs and node.outputs[0] not in known)
    return [node for node in nodes if node.op not in _PLUMBING], known


def _parts(node: Node | None, known: Mapping[str, _Constant]) -> dict[str, object]:
    if node is None:
        return {}
    roles = {index: OPS[node.op].role(index).name.lower() for index, name in enumerate(node.inputs) if name in known}
    names = {n: role if role in _LEARNT else f"input {n}" for n, role in roles.items()}
    return attributes_of(node) | {label: known[node.inputs[index]] for index, label in names.items()}


def _of_constants(label: str, ours: _Constant, theirs: _Constant) -> Line:
    """A line for two constants. They count as different only if their storage's rounding does not explain it."""
    a, b, line = ours.real.squeeze(), theirs.real.squeeze(), Line(label, written(ours), written(theirs))
    forms = [each for each in ([b, b.T] if b.ndim == 2 else [b]) if each.shape == a.shape]
    if not (forms and a.size and (is_float(a.dtype) or is_float(b.dtype))):
        return replace(line, differs=not np.array_equal(a, b))
    found, b = min(((measure(np.atleast_1d(a), np.atleast_1d(x)), x) for x in forms), key=lambda x: x[0].max_abs)
    step = max(ours.step, theirs.step)
    unit = max(_UNITS.get(each.dtype, _ROUNDING) for each in (ours, theirs))
    differs = found.max_abs > step + unit * found.reference_peak or bool(found.non_finite_mismatches)
    if a.size <= _FEW:
        return replace(line, differs=differs)
    note = f"{found.relative_l2:.2g} apart" if found.max_abs or differs else "equal"
    return replace(line, theirs=f"{line.theirs}, {note}", differs=differs, values=(a, b))


def _is_same(ours: object, theirs: object) -> bool:
    """One side may spell out a default: no padding, or strides of 1."""
    if ours is None or theirs is None:
        given = ours if theirs is None else theirs
        return isinstance(given, tuple) and set(np.ravel(np.array(given, object)).tolist()) in ({0}, {1})
    if isinstance(ours, float) and isinstance(theirs, float):
        return math.isclose(ours, theirs, rel_tol=_ROUNDING)
    return written(ours) == written(theirs)
