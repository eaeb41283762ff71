"""What each input of a language model is for: by its name, and else by what the model does with it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from enum import Enum
from functools import cached_property

from mslite_tool.graph import Graph, Node
from mslite_tool.ops import OPS
from mslite_tool.runtime.feedback import are_namesakes, may_feed


class Role(Enum):
    """Notes show the values."""

    TOKENS = "the tokens"
    MASK = "a mask that shows the tokens"
    POSITIONS = "the tokens' positions"
    SEGMENTS = "zeros, for one segment"
    HAS_PAST = "whether there is a past"
    PAST_LENGTH = "the length of the past"
    CACHE = "an empty cache"


_NAMES = {
    Role.HAS_PAST: "use_cache",
    Role.PAST_LENGTH: "past_?(seq(uence)?_?)?len|cache_?len",
    Role.MASK: "(attention|attn|input|padding|causal|^)_?mask",
    Role.POSITIONS: r"position_?ids?|cache_position|(?<![a-z])pos(itions?)?(?![a-z])",
    Role.SEGMENTS: "segment|type_?ids?",
}
_TOKENS = re.compile("input_ids|word_ids|token(s|_ids)?(?![a-z_])")
_OTHER_SEQUENCE = re.compile("encoder|cross|memory")  # a decoder attends to it, and its length is another
_MOST_SEGMENTS = 16  # rows of a table: one of positions has more
_WRITES = ("update_slice", "scatter_nd", "scatter_elements", "scatter_slices", "extend_cache")
_KEEP_VALUES = ("cast", "convert", "where", "quantize", "dequantize", "round_to_half", *_WRITES)


class Uses:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        aliases = (*graph.input_aliases.items(), *graph.output_aliases.items())
        self._labels = {name: name.lower() for name in (*graph.inputs, *graph.outputs)}
        self._labels |= {name: alias.lower() for alias, name in aliases}
        self._inputs = [name for name in graph.inputs if not _OTHER_SEQUENCE.search(self._labels[name])]

    def roles(self, is_text: bool) -> dict[str, Role]:
        """Empty if no input takes tokens. Unless it `is_text`, names must tell: any integers may look up a table."""
        if not any(map(self._is_row_of_integers, self._inputs)):
            return {}
        found = {name: role for name in self._inputs if (role := self._role_by_name(name))}
        found |= dict.fromkeys(self.caches, Role.CACHE)
        free = [name for name in self._inputs if name not in found and self._is_row_of_integers(name)]
        named = [name for name in free if _TOKENS.search(self._labels[name])]
        if not (candidates := named or free * (is_text or bool(self.caches))):
            return {}
        found[tokens := max(candidates, key=self.table_rows)] = Role.TOKENS
        if not (is_text or named or self.table_rows(tokens)):
            return {}
        left = (name for name in self._inputs if name not in found and is_text)
        return found | {name: role for name in left if (role := self._role_by_use(name))}

    @cached_property
    def caches(self) -> dict[str, str]:
        """Each with its next value: the output of a like name, or else the first that is copied from it."""
        tensors, labels, found = self._graph.tensors, self._labels, dict[str, str]()
        wanted = [x for x in self._inputs if len(tensors[x].shape or ()) > 2 and not self._role_by_name(x)]
        fitting = {x: [y for y in self._graph.outputs if may_feed(tensors[y], tensors[x])] for x in wanted}
        for name in wanted:
            if len(alike := [x for x in fitting[name] if are_namesakes(labels[name], labels[x])]) == 1:
                found[name] = alike[0]
        for name in (name for name in wanted if name not in found):
            copies = (x for node in self._reached(name, _computes) if not _computes(node) for x in node.outputs)
            if output := next((x for x in copies if x in fitting[name] and x not in found.values()), None):
                found[name] = output
        return found

    def table_rows(self, name: str) -> int:
        """Of the largest table that an input looks up."""
        return max(map(self._rows_looked_up, self._reached(name, self._shows_a_purpose)), default=0)

    def _is_row_of_integers(self, name: str) -> bool:
        tensor = self._graph.tensors[name]
        is_integer = tensor.dtype is not None and tensor.dtype.kind in "iu" and tensor.dtype.itemsize > 1
        return is_integer and not tensor.quant and (tensor.shape is None or 0 < len(tensor.shape) <= 2)

    def _role_by_name(self, name: str) -> Role | None:
        label = self._labels[name].removeprefix("serving_default_")
        return next((role for role, pattern in _NAMES.items() if re.search(pattern, label)), None)

    def _role_by_use(self, name: str) -> Role | None:
        """Models count a mask's ones to get positions, and compare positions to get a mask."""
        ops, rows = {node.op for node in self._reached(name, self._shows_a_purpose)}, self.table_rows(name)
        if not self._is_row_of_integers(name):
            is_scaled = not ops.isdisjoint(("matmul", "dense", "conv", "einsum"))
            return Role.MASK if "softmax" in ops and not is_scaled else None
        if not ops.isdisjoint(("cumsum", "reduce")) and "softmax" in ops:
            return Role.MASK
        if rows > _MOST_SEGMENTS or not ops.isdisjoint(("sin", "cos", *_WRITES)):
            return Role.POSITIONS
        return Role.SEGMENTS if rows else Role.MASK if "softmax" in ops else None

    def _shows_a_purpose(self, node: Node) -> bool:
        return node.op in ("shape", "softmax", "sin", "cos", *_WRITES) or self._rows_looked_up(node) > 0

    def _rows_looked_up(self, node: Node) -> int:
        if node.op != "gather" or not self._graph.is_constant(node.inputs[0]):
            return 0
        rows, *rest = self._graph.tensors[node.inputs[0]].shape or (0,)
        return rows if rest and isinstance(rows, int) else 0

    def _reached(self, name: str, is_last: Callable[[Node], bool]) -> Iterator[Node]:
        """The nodes that an input's values reach, the nearest first."""
        names, seen = [name], set[Node]()
        for each in names:  # grows while it is read
            for node in (node for node in self._readers.get(each, ()) if node not in seen):
                seen.add(node)
                yield node
                names += () if is_last(node) else node.outputs

    @cached_property
    def _readers(self) -> dict[str, list[Node]]:
        found: dict[str, list[Node]] = {}
        for node in (node for layer in self._graph.walk() for node in layer.nodes):
            for name in filter(None, node.inputs):
                found.setdefault(name, []).append(node)
        return found


def _computes(node: Node) -> bool:
    return node.op == "shape" or not (OPS[node.op].raw or node.op in _KEEP_VALUES)
