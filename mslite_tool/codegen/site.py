"""What an emitter turns one node into calls with."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from mslite_tool.codegen.program import Call, Pointer, Variable, variables_in
from mslite_tool.codegen.syntax import ELEMENT_TYPES, MAX_RANK, identifier
from mslite_tool.errors import UnsupportedError
from mslite_tool.graph import Array, Node, Quant, Shape, TensorType
from mslite_tool.ops import OPS, Operand
from mslite_tool.ops.quantized.fixed_point import factor_of
from mslite_tool.ops.registry import Function
from mslite_tool.text import printable

View = Callable[[Array], Array]  # uses nothing but NumPy's views

EMITTERS: dict[str, Callable[..., None]] = {}


def emits(*ops: str) -> Callable[[Function], Function]:
    """Register an emitter. It takes a `Site`, the first output, the inputs by position and the attributes."""

    def register(emitter: Function) -> Function:
        EMITTERS.update(dict.fromkeys(ops, emitter))
        return emitter

    return register


def refuse_unless(condition: object, what: str) -> None:
    if not condition:
        raise UnsupportedError(f"there is no C operator for {what}")


def is_8_bit(x: TensorType) -> bool:
    return x.dtype in (np.int8, np.uint8)


def is_narrow(x: TensorType) -> bool:
    return is_8_bit(x) or x.dtype == np.int16


def factor(real: float | np.floating) -> Pointer:
    """The C `Factor` that scales by `real` in fixed point."""
    return Pointer("Factor", dict(zip(("multiplier", "exponent"), factor_of(real), strict=True)))


def require_real(*variables: Variable | None) -> None:
    """Operators compute on float32 and on quantised 8- and 16-bit tensors. Constants may be of any type that C has."""
    for x in filter(None, variables):
        refuse_unless(
            x.data is not None or x.dtype == np.float32 or (is_narrow(x) and x.quant), f"{x.dtype} arithmetic"
        )


def require_storable(x: Variable) -> None:
    refuse_unless(x.dtype.name in ELEMENT_TYPES, f"{x.dtype} tensors")
    refuse_unless(x.ndim <= MAX_RANK, f"more than {MAX_RANK} axes")
    refuse_unless(x.size < 2**31, f"a tensor of {x.size:,} elements")


def reported_name(name: str) -> str:
    """A tensor's name as a terminal and calibration text can hold it. Ordinary names stay as they are."""
    return re.sub(r"^[\s#,;]|[\s,;](?=\d*$)", "_", printable(name))


@dataclass
class Scope:
    """Hands out the variables of one program."""

    aliases: dict[str, Variable] = field(default_factory=dict)
    _numbers: Iterator[int] = field(default_factory=itertools.count)

    def variable(self, name: str, like: TensorType, data: Array | None = None) -> Variable:
        symbol = identifier(f"{'t' if data is None else 'w'}{next(self._numbers)}", name)
        return Variable(like.dtype, like.shape, like.quant, data, symbol=symbol, name=reported_name(name))


@dataclass
class Site:
    scope: Scope
    layer: str
    node: Node
    inputs: list[Variable | None]
    outputs: list[Variable]
    calls: list[Call] = field(default_factory=list)

    def call(self, target: str, *arguments: object, in_place: tuple[Variable, Variable] | None = None) -> None:
        """`target` is `header.function`, or one word for both."""
        for variable in variables_in(arguments):
            require_storable(variable)
            refuse_unless(variable.size, "empty tensors")
        header, _, function = target.partition(".")
        self.calls.append(Call(header, function or header, arguments, in_place))

    def constant(self, role: str, values: ArrayLike, dtype: DTypeLike, quant: Quant | None = None) -> Variable:
        data = np.asarray(values).astype(dtype, copy=False)
        return self.scope.variable(f"{self.layer}#{role}", TensorType(data.dtype, data.shape, quant), data)

    def scratch(self, role: str, dtype: DTypeLike, shape: Shape, quant: Quant | None = None) -> Variable:
        return self.scope.variable(f"{self.layer}#{role}", TensorType(np.dtype(dtype), shape, quant))

    def share(self, x: Variable, y: Variable) -> None:
        """Make `y` another reading of the bytes of `x`."""
        self.scope.aliases[y.symbol] = x

    def raw(self, x: Variable) -> Variable:
        """`x` as plain integers."""
        plain = self.scope.variable(f"{x.name}#raw", TensorType(x.dtype, x.shape), x.data)
        if x.data is None:
            self.share(x, plain)
        return plain

    def move(self, x: Variable, view: View, y: Variable) -> None:
        """Make `y` hold the elements of a view of `x`, copying only if they are not in that order already."""
        whole = np.empty(x.shape, np.uint8)
        part = view(whole)
        if part.size == x.size and part.flags.c_contiguous:
            self.share(x, y)
        elif part.size:
            self.call("copy", x, y, walk(part, whole))

    def viewed(self, x: Variable, view: View) -> Variable:
        """A view of `x` as a variable of its own. A constant is rearranged now."""
        shape = view(np.empty(x.shape, np.uint8)).shape
        quant = x.quant and _viewed_quant(x.quant, x.shape, view)
        if x.data is not None:
            return self.scope.variable(x.name, TensorType(x.dtype, shape, quant), view(x.data))
        self.move(x, view, y := self.scratch("view", x.dtype, shape, quant))
        return y

    def has_integer_rule(self) -> bool:
        """Whether the reference computes this node in a runtime's integer arithmetic, not on real values."""
        exact, y = OPS[self.node.op].exact, self.outputs[0]
        if not exact or not any(x and x.quant for x in (y, *self.inputs)):
            return False
        operands = [x and Operand.holding(x.hollow if x.data is None else x.data, x.quant) for x in self.inputs]
        with np.errstate(all="ignore"):
            return exact(y, *operands, **self.node.attrs) is not NotImplemented

    def call_real(self, target: str, *arguments: object, **options: Any) -> None:
        """Call an operator that works on real values, where the reference does too."""
        require_real(*self.inputs, *self.outputs)
        refuse_unless(not self.has_integer_rule(), f"{self.node.op} in {self.outputs[0].dtype}")
        self.call(target, *arguments, **options)


def walk(part: Array, whole: Array) -> Pointer:
    """The C `Walk` that visits a view of an array of bytes."""
    axes = [(n, stride) for n, stride in zip(part.shape, part.strides, strict=True) if n != 1]
    refuse_unless(len(axes) <= MAX_RANK, f"more than {MAX_RANK} axes")
    fields = {"rank": len(axes), "shape": [n for n, _ in axes], "strides": [stride for _, stride in axes]}
    return Pointer("Walk", fields | {"offset": part.ctypes.data - whole.ctypes.data})


def _viewed_quant(quant: Quant, shape: Shape, view: View) -> Quant:
    """Per-channel parameters follow their channels."""
    if quant.axis is None:
        return quant
    numbers = np.arange(len(quant.scales)).reshape(quant.along(len(shape))[0].shape)
    channels = view(np.ascontiguousarray(np.broadcast_to(numbers, shape)))
    for axis in range(channels.ndim):
        lines = np.moveaxis(channels, axis, 0).reshape(channels.shape[axis], -1)
        if (lines == lines[:, :1]).all():
            scales, zero_points = (np.take(each, lines[:, 0]) for each in (quant.scales, quant.zero_points))
            return Quant.of(scales, zero_points, quant.rounding, axis)
    raise UnsupportedError("there is no C operator for weights with scales along this axis")
