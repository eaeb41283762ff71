"""The tensor that is being looked at, and how."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from mslite_tool.diagnosis import Verdict, channel_axis, error_by_channel, worst_elements
from mslite_tool.diagnosis.metrics import Element
from mslite_tool.diagnosis.outputs.writing import Text
from mslite_tool.errors import InputError
from mslite_tool.graph import Array, Layer, Shape, Value
from mslite_tool.reports.viewing.numbers import Numbers
from mslite_tool.reports.viewing.plane import Plane
from mslite_tool.reports.viewing.statistics import Statistics, describe
from mslite_tool.tui.listing.tree import Entry
from mslite_tool.tui.state import State

T = TypeVar("T")

WORST_COUNT = 8


class Absent(InputError):
    """There is nothing to show, for an ordinary reason that the message gives."""


@dataclass(frozen=True)
class Selection:
    """What the user has chosen to see. The plane and the cursor carry over to tensors of the same shape."""

    layer: Layer
    tensor: str
    item: int = 0  # of a tensor list
    plane: Plane | None = None
    cursor: Shape | None = None
    real: bool = True
    local: bool = False  # compare the layer rerun on the reference's inputs, not the plain run
    side_by_side: bool = True
    group: Entry | None = None  # if that is what is selected; `layer` is then its last
    sample: int | None = None  # under the cursor of the Samples pane, if not the loaded one
    token: int | None = None  # and there, in a generated text, once the user has moved it

    def place_in(self, text: Text) -> int:
        """The chosen token; at first, the one at which the two sides part, or else the one that differs most."""
        if self.token is not None:
            return min(self.token, len(text.tokens) - 1)
        return int(np.argmax(text.divergences)) if text.parting is None else text.parting

    def sample_rank(self, state: State) -> int:
        index = state.sample_index if self.sample is None else self.sample
        return next((rank for rank, row in enumerate(state.sample_rows) if row.index == index), 0)


class Subject:
    """One tensor of one state. It remembers its slow results, which belong on a thread."""

    def __init__(self, state: State, name: str, item: int = 0) -> None:
        self.state = state
        self.name = name
        self.item = item
        self.tensor = state.tensor(name)
        self.check = state.diagnosis.checks.get(name) if state.diagnosis else None
        self._results: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.Lock] = {}

    @property
    def value(self) -> Value:
        try:
            return self.state.value(self.name)
        except KeyError:
            raise Absent(self.state.why_absent if self.name else "This layer has no tensors.") from None

    @property
    def array(self) -> Array:
        value = self.value
        if isinstance(value, list) and value:
            value = value[self.item % len(value)]
        if not isinstance(value, np.ndarray) or not value.size:
            raise Absent("It has no elements.")
        if value.dtype.kind == "V" and "int" in value.dtype.name:  # NumPy has no arithmetic for under a byte
            return self.once("widened", partial(value.astype, np.int8))
        return value

    @property
    def channel_axis(self) -> int:
        return channel_axis(self.state.graph, self.array.ndim) % max(self.array.ndim, 1)

    def plane(self, view: Selection) -> Plane:
        shape = self.array.shape
        if view.plane and view.plane.shape == shape:
            return view.plane
        first = Plane.first(shape, channels_last=self.channel_axis == len(shape) - 1)
        return self.once(("plane", view.local), lambda: self._through_worst(first, view.local))

    def _through_worst(self, plane: Plane, local: bool) -> Plane:
        """The parallel plane in the worst channel."""
        try:
            worst = self.worst(local) if plane.pages > 1 else ()
        except Absent:
            return plane
        return plane.in_worst_channel(worst[0].index, self.channel_axis, self.channel_errors(local)) if worst else plane

    def cell(self, view: Selection) -> tuple[int, int]:
        """The cursor's row and column."""
        plane = self.plane(view)
        return plane.cell(view.cursor) if view.cursor and plane is view.plane else (0, 0)

    def numbers(self, real: bool = True) -> Numbers:
        return Numbers(self.array, self.tensor.quant if real else None)

    def statistics(self, real: bool, bins: int, cancel: threading.Event) -> Statistics:
        array, quant = self.array, self.tensor.quant
        return self.once((real, bins), lambda: describe(array, quant, real=real, bins=bins, cancel=cancel))

    def pair(self, local: bool, real: bool = True) -> tuple[Numbers, Numbers]:
        """Our values and the reference's."""
        if not self.state.diagnosis:
            raise Absent(self.state.why_no_diagnosis)
        if self.state.entered and self.state.graph.producers.get(self.name) not in self.state.graph.positions:
            raise Absent("A body's tensors are compared once the loop or branch has ended. h on it runs that far.")
        comparison, ours = self.state.diagnosis.comparison, self.numbers(real or local)
        fetch = comparison.stored if self.tensor.quant and not ours.quant else comparison.target
        theirs = (
            self.once(fetch.__name__, lambda: fetch(self.name))
            if self.check and comparison.is_paired(self.name)
            else None
        )
        if theirs is None and self.check and self.check.verdict is Verdict.FAIL:
            raise Absent("The two sides have no elements to compare one by one. o goes to the layer's other tensors.")
        if theirs is None:
            raise Absent("The reference has no partner for this tensor, so it is unchecked.")
        if theirs.shape != ours.shape:
            raise Absent(f"The reference has shape {list(theirs.shape)}.")
        if local:
            rerun = self.once("local", lambda: comparison.local(self.name))
            if rerun is None:
                raise Absent("This layer cannot be rerun on the reference's inputs. l shows the plain run.")
            ours = Numbers(rerun)
        return ours, Numbers(theirs)

    def worst(self, local: bool) -> tuple[Element, ...]:
        return self.once(("worst", local), lambda: worst_elements(*self._whole(local), WORST_COUNT))

    def channel_errors(self, local: bool) -> Array:
        return self.once(("channels", local), lambda: error_by_channel(*self._whole(local), self.channel_axis))

    def _whole(self, local: bool) -> tuple[Array, Array]:
        ours, theirs = self.pair(local)
        return ours[()] if ours.quant else ours.stored, theirs.stored

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._results:
                self._results[key] = compute()
            return self._results[key]
