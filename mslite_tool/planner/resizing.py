"""The types of a stage's tensors for inputs of other shapes, at a dictionary look-up for most nodes.

Models repeat their blocks, so few nodes ask a question that another has not asked already.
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

    def __init__(self, before: Mapping[str, Operand], old: Mapping[str, Fact], new: Mapping[str, Fact]) -> None:
        self._before, self._old, self._new = before, old, new

    def __missing__(self, name: str) -> Operand:
        operand, fact = self._before[name], self._new.get(name)
        if fact is not None and fact != self._old[name]:
            shape, data = fact
            array = None if data is None else np.frombuffer(data, operand.dtype).reshape(shape)
            operand = Operand(operand.dtype, shape, operand.quant, array)
        self[name] = operand
        return operand

    def has_changed(self, name: str) -> bool:
        return self._new.get(name) != self._old.get(name)

    @property
    def keeps_equal_shapes(self) -> bool:
        """Whether all have kept their ranks, and the tensors of the run that were of one shape still are."""
        pairs = set(zip(self._old.values(), self._new.values(), strict=True))
        shapes = [(old, new) for (old, data), (new, _) in pairs if data is None]
        return len(dict(shapes)) == len(shapes) and all(len(old) == len(new) for (old, _), (new, _) in pairs)


class _Rule(NamedTuple):
    node: Node
    form: int  # nodes of one form give the same results for the same facts
    varying: list[str]  # its inputs that are not the same for all shapes
    folds: bool


class Resizer:
    def __init__(self, stage: Stage, tensors: Mapping[str, Tensor]) -> None:
        self._stage, self._tensors = stage, tensors
        self._facts = facts = {name: _fact(stage.operands[name]) for name in stage.inputs}
        self._rules: list[_Rule] = []
        self._answers: dict[Hashable, list[Fact]] = {}
        forms: dict[Hashable, int] = {}
        for node in stage.nodes:
            if varying := [name for name in node.inputs if name in facts]:
                folds = stage.operands[node.outputs[0]].data is not None
                form = forms.setdefault(self._form(node, folds), len(forms))
                self._rules.append(_Rule(node, form, varying, folds))
                results = [_fact(stage.operands[name]) for name in node.outputs]
                self._answers[form, *map(facts.__getitem__, varying)] = results
                facts.update(zip(node.outputs, results, strict=True))

    def operands(self, values: Mapping[str, Value]) -> Operands | None:
        """None if more than shapes would change, or if they do not fit: planning afresh then says what is wrong."""
        stage, facts, answers = self._stage, dict[str, Fact](), self._answers.copy()
        for name in stage.inputs:
            array = values[name]
            if not isinstance(array, np.ndarray) or array.dtype != stage.operands[name].dtype:
                return None
            facts[name] = array.shape, array.tobytes() if name in stage.guards else None
        known, fact_of = Operands(stage.operands, self._facts, facts), facts.__getitem__
        for node, form, varying, folds in self._rules:
            if (results := answers.get(question := (form, *map(fact_of, varying)))) is None:
                if (results := self._answer(node, folds, known)) is None:
                    return None
                answers[question] = results
            if len(results) == 1:
                facts[node.outputs[0]] = results[0]
            else:
                facts.update(zip(node.outputs, results, strict=True))
        return known

    def _form(self, node: Node, folds: bool) -> Hashable:
        """All that the node's results depend on, but for its inputs' facts."""

        def described(name: str) -> Hashable:
            operand = self._stage.operands[name]
            kind = operand.dtype, operand.data is None, id(operand.quant) if folds else None
            if name in self._facts or name in node.outputs:
                return kind
            if operand.size <= LONGEST_SHAPE:
                return kind, _fact(operand)
            return kind, name if folds else operand.shape

        attrs = tuple(node.attrs.items())
        try:
            hash(attrs)
        except TypeError:
            return node
        return node.op, attrs, len(node.inputs), *[name and described(name) for name in node.inputs + node.outputs]

    def _answer(self, node: Node, folds: bool, known: Operands) -> list[Fact] | None:
        def shown(name: str) -> Operand:
            """Without the values that the form leaves out, so that no rule can depend on them."""
            x = known[name]
            return x if folds or name in self._facts or x.size <= LONGEST_SHAPE else Operand(x.dtype, x.shape, x.quant)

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
