"""What an op is: a NumPy reference, a shape rule and a cost."""

from __future__ import annotations

import importlib
import inspect
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar, get_type_hints

import numpy as np

from mslite_tool.graph import Array, Graph, Layer, Node, Quant, Shape, TensorType, Value
from mslite_tool.ops.traits import Role, Trait

Function = TypeVar("Function", bound=Callable[..., Any])

# What a reference's input may be, by its annotation. NumPy's own functions have none.
_KINDS = {
    inspect.Parameter.empty: ("a tensor",),
    "Array": ("a tensor",),
    "Array | None": ("a tensor", "empty"),
    "list[Array]": ("a tensor list",),
}


class ValueUnknown(Exception):
    """A shape rule asked for the value of a tensor that has not been computed."""

    def __init__(self, operand: Operand) -> None:
        self.operand = operand


@dataclass(frozen=True, eq=False)
class Operand(TensorType):
    """An op's input as rules see it: its type and, where known, its raw data."""

    data: Array | None = field(default=None, repr=False)

    @classmethod
    def holding(cls, data: Array, quant: Quant | None = None) -> Operand:
        return cls(data.dtype, data.shape, quant, data)

    @property
    def value(self) -> Array:
        if self.data is None:
            raise ValueUnknown(self)
        return self.data

    @property
    def hollow(self) -> Array:
        """An array of this type that takes no memory, for asking NumPy about shapes."""
        if self.dtype.hasobject:
            return np.broadcast_to(np.zeros((), self.dtype), self.shape)
        return np.ndarray(self.shape, self.dtype, bytes(self.dtype.itemsize), 0, (0,) * len(self.shape))


@dataclass(eq=False)
class Op:
    """A canonical operation. Its reference's signature is its schema.

    reference: takes the inputs by position (None if omitted) and the attributes by keyword, and
        returns a value or a tuple of them. Floats and quantised tensors arrive as real float64 and
        are encoded again afterwards, unless `raw`. A graph attribute arrives as a function from
        the graph's inputs to the list of its outputs.
    shape: takes `Operand`s and the attributes. It returns a shape (the type is then the first
        input's) or a `TensorType`, or a list with one per output. It raises ValueError on anything
        inconsistent: kernels rely on it. Without one, the op's result shapes depend on its data.
    macs: takes the first output's type, the `Operand`s and the attributes.
    raw: the op moves stored values and does not interpret them.
    exact: the source runtime's integer arithmetic, see `exact`.
    ran_on: the label that users see when the reference runs it.
    foldable: it may be computed once when its inputs are constant.
    traits, roles: see `ops.traits`. Inputs beyond `roles` are data.
    axes: what the axes of its first input are, if each has a meaning of its own.
    terms: what users call its inputs and attributes, where that is not their name here.
    """

    name: str
    reference: Callable[..., Any]
    shape: Callable[..., Shape | TensorType | list[Any]] | None = None
    macs: Callable[..., int] | None = None
    raw: bool = False
    exact: Callable[..., Any] | None = None
    ran_on: str = "numpy"
    foldable: bool = True
    traits: Trait = Trait.NONE
    roles: tuple[Role, ...] = ()
    axes: tuple[str, ...] = ()
    terms: Mapping[str, str] = field(default_factory=dict)

    def role(self, index: int) -> Role:
        return self.roles[index] if index < len(self.roles) else Role.DATA

    @cached_property
    def numbers(self) -> tuple[str, ...]:
        """Its attributes that are real numbers, in order."""
        return tuple(p.name for p in self.signature.parameters.values() if p.annotation == "float")

    @cached_property
    def attributes(self) -> dict[str, Any]:
        """The type of each."""
        types = get_type_hints(self.reference)
        return {p.name: types.get(p.name) for p in self.signature.parameters.values() if p.kind is p.KEYWORD_ONLY}

    @cached_property
    def siblings(self) -> list[Op]:
        """The other ops of its family that need as many inputs."""
        family = (each for each in OPS.values() if each.reference.__module__ == self.reference.__module__)
        return [each for each in family if each is not self and len(each.required_inputs) == len(self.required_inputs)]

    def input(self, index: int) -> inspect.Parameter:
        return self._inputs[min(index, len(self._inputs) - 1)]

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.reference)

    @cached_property
    def defaults(self) -> dict[str, Any]:
        keywords = (p for p in self.signature.parameters.values() if p.kind is p.KEYWORD_ONLY)
        return {p.name: p.default for p in keywords if p.default is not p.empty}

    @cached_property
    def _inputs(self) -> list[inspect.Parameter]:
        return [p for p in self.signature.parameters.values() if p.kind is not p.KEYWORD_ONLY]

    @cached_property
    def required_inputs(self) -> list[str]:
        single = (p for p in self._inputs if p.kind is p.POSITIONAL_OR_KEYWORD and p.default is p.empty)
        return [p.name for p in single if not any(word in str(p.annotation) for word in ("None", "Value"))]

    def check_kinds(self, values: Sequence[Value]) -> None:
        """Refuse a tensor list or an empty optional where the reference takes a tensor, and the reverse."""
        for place, value in enumerate(values):
            parameter = self.input(place)
            kind = "empty" if value is None else "a tensor list" if isinstance(value, list) else "a tensor"
            if kind not in _KINDS.get(parameter.annotation, (kind,)):
                raise ValueError(f"its input {parameter.name!r} cannot be {kind}")


OPS: dict[str, Op] = {}


def has(node: Node, trait: Trait) -> bool:
    """Whether the node's op has any of the traits."""
    return bool(OPS[node.op].traits & trait)


def multiplies(layer: Layer) -> bool:
    return any(has(node, Trait.MULTIPLIES) for node in layer.nodes)


def downstream_of(graph: Graph, trait: Trait) -> set[str]:
    """The tensors that depend on an op with the trait."""
    found: set[str] = set()
    for layer in graph.layers:
        inner = (node for each in (layer, *(x for body in layer.bodies for x in body.walk())) for node in each.nodes)
        if not found.isdisjoint(layer.reads) or any(has(node, trait) for node in inner):
            found.update(layer.outputs)
    return found


def make_node(op: str, inputs: Sequence[str], output: str, /, **attrs: Any) -> Node:
    return Node(op, tuple(inputs), (output,), OPS[op].defaults | attrs)


def op(name: str | None = None, **rules: Any) -> Callable[[Function], Function]:
    """Register the decorated reference as an op; `rules` are fields of `Op`."""

    def register(reference: Function) -> Function:
        key = name or reference.__name__
        if key in OPS:
            raise ValueError(f"op {key} is defined twice")
        OPS[key] = Op(key, reference, **rules)
        return reference

    return register


def exact(*names: str) -> Callable[[Function], Function]:
    """Register the integer arithmetic of ops, used when an input or the output is quantised.

    The function takes the first output's `TensorType`, then `Operand`s that hold raw data, then the
    attributes. It returns the raw result or results, or NotImplemented to have it computed on real values.
    """

    def register(function: Function) -> Function:
        for name in names:
            OPS[name].exact = function
        return function

    return register


def import_families(package: str) -> None:
    """Import each module of a package, so that its decorators fill their table."""
    for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
        if not module.ispkg:
            importlib.import_module(f"{package}.{module.name}")
