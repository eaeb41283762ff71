"""What a lowering works with: it is handed views, and records kernel calls."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from kernels_cy.movement import Copy
from kernels_cy.product import paired_lanes
from kernels_cy.runner import Runner
from kernels_cy.step import Step
from mslite_tool import limits
from mslite_tool.graph import Array, Layer
from mslite_tool.memory import Slabs, aligned_bytes
from mslite_tool.planner.keeping import Keeper
from mslite_tool.planner.view import View, inverse


@dataclass(slots=True)
class Call:
    """`kernel(*args)` makes the step, once each `View` among the arguments is an array."""

    kernel: Callable[..., Step]
    args: tuple[Any, ...]
    layers: tuple[Layer, ...]
    name: str
    ran_on: str = "kernel"
    is_layout_copy: bool = False

    def but(self, args: Sequence[Any]) -> Call:
        return Call(self.kernel, tuple(args), self.layers, self.name, self.ran_on, self.is_layout_copy)


class Calls:
    """The calls of one plan. `layers` and `name` label those that are recorded next.

    A lowering runs again for each new input shape, so it leaves any work on constants to `kept` or `derived`.
    """

    def __init__(self, threads: int, may_round_differently: bool, runs_once: bool) -> None:
        self.threads = threads
        self.may_round_differently = may_round_differently
        self.recorded: list[Call] = []
        self.views: dict[str, View] = {}
        self.layers: tuple[Layer, ...] = ()
        self.name = ""
        self.kept = Keeper()
        self.runs_once = runs_once
        self._slabs = Slabs()
        self._copies: dict[View, View] = {}
        self._most_bytes = limits.TENSOR_BYTES.value

    def __call__(self, kernel: Callable[..., Step], /, *args: Any) -> None:
        self.recorded.append(Call(kernel, args, self.layers, self.name))

    @property
    def paired_lanes(self) -> int:
        """0 unless 8-bit weights may be rearranged for this CPU's quicker products. One run would not repay that."""
        return 0 if self.runs_once else paired_lanes()

    def forget_since(self, count: int) -> None:
        """And share no layout copy with the calls before."""
        del self.recorded[count:]
        self._copies.clear()

    def empty(self, dtype: DTypeLike, shape: Sequence[int], order: Sequence[int] | None = None) -> View:
        view = View.empty(dtype, shape, order)
        if view.buffer.size > self._most_bytes:
            raise limits.TENSOR_BYTES.exceeded(view.buffer.size, f"a buffer of shape {list(shape)}")
        return view

    def constant(self, array: Array, dtype: DTypeLike | None = None) -> View:
        """The same view each time, for an array that outlasts the plan."""
        return self.kept(_constant, array, dtype)

    def derived(self, lowering: Callable[..., View], x: View, *args: Any) -> View:
        """`lowering(calls, x, *args)`, which fills a new buffer: now and for good if `x` is constant, else in each run.

        A plan that runs once gains nothing by holding the result, and puts it in the arena.
        """
        if self.runs_once or not x.is_constant:
            return lowering(self, x, *args)
        return self.kept.under((lowering, x, *args), self._at_once, lowering, x, *args)

    def _at_once(self, lowering: Callable[..., View], *args: Any) -> View:
        inner = Calls(self.threads, self.may_round_differently, runs_once=True)
        y = lowering(inner, *args)
        memory = {y.buffer: self._slabs.take(y.buffer.size)}

        def real(arg: Any) -> Any:
            if not isinstance(arg, View):
                return arg
            if not arg.is_constant and arg.buffer not in memory:
                memory[arg.buffer] = aligned_bytes(arg.buffer.size)
            return arg.data if arg.is_constant else arg.over(memory[arg.buffer])

        Runner([call.kernel(*map(real, call.args)) for call in inner.recorded], self.threads).run()
        return View.constant(y.over(memory[y.buffer]))

    def copy(self, x: View, y: View, is_layout_copy: bool = False) -> None:
        """`x` is broadcast to `y`."""
        if y.size:
            order = y.order
            args = (x.broadcast(y.shape).transposed(order), y.transposed(order))
            name = "layout copy" if is_layout_copy else self.name
            layers = self.layers[:1] if is_layout_copy else self.layers
            self.recorded.append(Call(Copy, args, layers, name, is_layout_copy=is_layout_copy))

    def dense(self, x: View, order: Sequence[int] | None = None) -> View:
        """`x` without gaps, and with its axes in C order or else in `order`. Copies if it must."""
        if order is not None:
            return self.dense(x.transposed(order)).transposed(inverse(order))
        if x.is_dense:
            return x
        if x not in self._copies:
            y = self.empty(x.dtype, x.shape)
            if x.is_constant:
                y = self.kept(_dense, x)
            else:
                self.copy(x, y, is_layout_copy=True)
            self._copies[x] = y
        return self._copies[x]

    def with_contiguous_rows(self, x: View) -> View:
        return x if x.shape[-1] == 1 or x.strides[-1] == x.dtype.itemsize else self.dense(x)

    def reshaped(self, x: View, *shape: int) -> View:
        try:
            return x.reshaped(*shape)
        except ValueError:
            return self.dense(x).reshaped(*shape)

    def padded(
        self, x: View, widths: Sequence[tuple[int, int]], fill: View, order: Sequence[int] | None = None
    ) -> View:
        """A copy of `x` within a border of the scalar `fill`. No width is negative."""
        y = rest = self.empty(x.dtype, [n + sum(pair) for n, pair in zip(x.shape, widths, strict=True)], order)
        for axis in y.order:
            if any(widths[axis]):
                start, end = widths[axis][0], widths[axis][0] + x.shape[axis]
                self.copy(fill, rest.part(axis, 0, start))
                self.copy(fill, rest.part(axis, end, y.shape[axis]))
                rest = rest.part(axis, start, end)
        self.copy(x, rest)
        return y


def _constant(array: Array, dtype: DTypeLike | None) -> View:
    return View.constant(np.asarray(array, dtype))


def _dense(x: View) -> View:
    return View.constant(x.data.copy())
