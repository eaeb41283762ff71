"""The types of a stage's tensors for inputs of other shapes.

Tensors that were alike share one fact, and nodes that ask the same of the same facts share one rule. So the work goes
by the kinds of node in a model, however often it repeats its blocks.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

from mslite_tool.errors import BAD_DATA, Error
from mslite_tool.graph import Node, Shape, Tensor, Value
from mslite_tool.ops import Operand, ValueUnknown
from mslite_tool.planner.infer import settle
from mslite_tool.planner.stage import LONGEST_SHAPE, Stage

# All that can change about a tensor: its shape and, if it is worked out from shapes, its bytes.
Fact: TypeAlias = tuple[Shape, bytes | None]


class Operands(dict[str, Operand]):
    """Made when they are asked for, since fusion has swallowed most. One that has not changed keeps its identity."""

    def __init__(self, before: Mapping[str, Operand], places: Mapping[str, int], old: list[Fact]) -> None:
        self._before, self._places, self._old = before, places, old
        self.facts: dict[int, Fact] = {}

    def __missing__(self, name: str) -> Operand:
        operand = self._before[name]
        if self.has_changed(name):
            shape, data = self.facts[self._places[name]]
            array = None if data is None else np.ndarray(shape, operand.dtype, data)
            operand = Operand(operand.dtype, shape, operand.quant, array)
        self[name] = operand
        return operand

    def has_changed(self, name: str) -> bool:
        return (place := self._places.get(name)) is not None and self.facts[place] != self._old[place]

    def learn(self, place: int, fact: Fact) -> bool:
        """False if its rank is another, or if tensors that were alike no longer are."""
        return self.facts.setdefault(place, fact) == fact and len(fact[0]) == len(self._old[place][0])


class _Rule(NamedTuple):
    node: Node
    reads: tuple[int, ...]  # the places of the facts
    gives: tuple[int, ...]


class Resizer:
    def __init__(self, stage: Stage, tensors: Mapping[str, Tensor]) -> None:
        self._stage, self._tensors, facts = stage, tensors, dict[Fact, int]()

        def place(name: str) -> int:
            return self.places.setdefault(name, facts.setdefault(_fact(stage.operands[name]), len(facts)))

        self.places: dict[str, int] = {}  # of the fact of each tensor that is not the same for all shapes
        self._inputs = [(name, place(name)) for name in stage.inputs]
        rules: dict[Hashable, _Rule] = {}
        for node in stage.nodes:
            if reads := tuple([self.places[name] for name in node.inputs if name in self.places]):
                rule = _Rule(node, reads, tuple(map(place, node.outputs)))
                rules.setdefault(self.form(node), rule)
        self._facts, self._rules = list(facts), list(rules.values())

    def operands(self, values: Mapping[str, Value]) -> Operands | None:
        """None if more than extents would change, or if they do not fit: planning afresh then says what is wrong."""
        stage, old = self._stage, self._facts
        known = Operands(stage.operands, self.places, old)
        for name, place in self._inputs:
            array = values[name]
            if not isinstance(array, np.ndarray) or array.dtype != stage.operands[name].dtype:
                return None
            if not known.learn(place, (array.shape, array.tobytes() if name in stage.guards else None)):
                return None
        for node, reads, gives in self._rules:
            is_as_before = all(known.facts[place] == old[place] for place in reads)
            results = [old[place] for place in gives] if is_as_before else self._answer(node, known)
            if results is None or not all(map(known.learn, gives, results)):
                return None
        return known

    def form(self, node: Node) -> Hashable:
        """Nodes of one form have results of the same types, whatever the shapes of the stage's inputs."""
        folds = self._folds(node)

        def described(name: str) -> Hashable:
            operand = self._stage.operands[name]
            kind = operand.dtype, id(operand.quant) if folds else operand.quant is None
            if name in self.places or name in node.outputs:
                return kind, self.places.get(name)
            if operand.size <= LONGEST_SHAPE:
                return kind, _fact(operand)
            return kind, name if folds or (operand.dtype.kind == "i" and not operand.quant) else operand.shape

        attrs = tuple(node.attrs.items())
        try:
            hash(attrs)
        except TypeError:
            return node
        return node.op, attrs, len(node.inputs), *[name and described(name) for name in node.inputs + node.outputs]

    def _folds(self, node: Node) -> bool:
        return self._stage.operands[node.outputs[0]].data is not None

    def _answer(self, node: Node, known: Operands) -> list[Fact] | None:
        folds = self._folds(node)

        def shown(name: str) -> Operand:
            """Without the values that the form leaves out, so that no rule can depend on them."""
            x = known[name]
            return x if folds or name in self.places or x.size <= LONGEST_SHAPE else Operand(x.dtype, x.shape, x.quant)

        try:
            results = settle(node, [shown(name) if name else None for name in node.inputs], self._tensors)
        except (Error, ValueUnknown, *BAD_DATA):
            return None
        before = [self._stage.operands[name] for name in node.outputs]
        if results is None or any(new.dtype != old.dtype for new, old in zip(results, before, strict=True)):
            return None
        return list(map(_fact, results))


def _fact(operand: Operand) -> Fact:
    return operand.shape, None if operand.data is None else operand.data.tobytes()
