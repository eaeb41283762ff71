"""What a lowering works with: it is handed views, and records kernel calls."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import DTypeLike

from kernels_cy.movement import Copy
from kernels_cy.runner import Runner
from kernels_cy.step import Step
from mslite_tool import limits
from mslite_tool.graph import Layer
from mslite_tool.memory import Slabs, aligned_bytes
from mslite_tool.planner.sharing import shared
from mslite_tool.planner.view import View, inverse


@dataclass(frozen=True)
class Call:
    """`kernel(*args, **kwargs)` makes the step, once each `View` among the arguments is an array."""

    kernel: Callable[..., Step]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    layers: tuple[Layer, ...]
    name: str
    ran_on: str = "kernel"
    is_layout_copy: bool = False

    @property
    def views(self) -> list[View]:
        return [arg for arg in (*self.args, *self.kwargs.values()) if isinstance(arg, View)]

    def step(self, array_of: Callable[[View], Any]) -> Step:
        def real(arg: Any) -> Any:
            return array_of(arg) if isinstance(arg, View) else arg

        return self.kernel(*map(real, self.args), **{key: real(arg) for key, arg in self.kwargs.items()})


class Calls:
    """The calls of one plan. `layers` and `name` label those that are recorded next."""

    def __init__(self, threads: int, may_round_differently: bool, runs_once: bool) -> None:
        self.threads = threads
        self.may_round_differently = may_round_differently
        self.recorded: list[Call] = []
        self.views: dict[str, View] = {}
        self.layers: tuple[Layer, ...] = ()
        self.name = ""
        self._runs_once = runs_once
        self._slabs = Slabs()
        self._copies: dict[View, View] = {}

    def __call__(self, kernel: Callable[..., Step], /, *args: Any, **kwargs: Any) -> None:
        self.recorded.append(Call(kernel, args, kwargs, self.layers, self.name))

    def forget_since(self, count: int) -> None:
        del self.recorded[count:]
        self._copies.clear()

    def empty(self, dtype: DTypeLike, shape: Sequence[int], order: Sequence[int] | None = None) -> View:
        view = View.empty(dtype, shape, order)
        limits.TENSOR_BYTES.check(view.buffer.size, f"a buffer of shape {list(shape)}")
        return view

    def derive(self, kernel: Callable[..., Step], x: View, y: View, *args: Any, is_kept: bool = True) -> View:
        """`kernel(x, y, *args)` for a new dense `y`: now if `x` is constant, else in each run.

        A plan that runs once gains nothing by holding `y`, and puts it in the arena. `x` may not be aligned.
        """
        source = x.in_place if x.is_constant else x
        if self._runs_once or not x.is_constant:
            self(kernel, source, y, *args)
            return y
        y = View.constant(y.over((self._slabs.take if is_kept else aligned_bytes)(y.buffer.size)))
        Runner([kernel(source, y.data, *args)], self.threads).run()
        return shared(y) if is_kept else y

    def copy(self, x: View, y: View, is_layout_copy: bool = False) -> None:
        """`x` is broadcast to `y`."""
        if y.size:
            args = (x.broadcast(y.shape).transposed(y.order), y.transposed(y.order))
            name = "layout copy" if is_layout_copy else self.name
            layers = self.layers[:1] if is_layout_copy else self.layers
            self.recorded.append(Call(Copy, args, {}, layers, name, is_layout_copy=is_layout_copy))

    def dense(self, x: View, order: Sequence[int] | None = None) -> View:
        """`x` without gaps, and with its axes in C order or else in `order`. Copies if it must."""
        if order is not None:
            return self.dense(x.transposed(order)).transposed(inverse(order))
        if x.is_dense:
            return x
        if x not in self._copies:
            y = self.empty(x.dtype, x.shape)
            if x.is_constant:
                y = View.constant(x.data.copy())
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
