"""Branches, loops and calls."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from mslite_tool import limits
from mslite_tool.graph import Array, Value
from mslite_tool.ops.registry import op
from mslite_tool.ops.rules import axis_of, require

Body: TypeAlias = Callable[..., list[Value]]  # how a graph attribute reaches a reference
Walk: TypeAlias = tuple[int, int]  # an axis, and a step of 1 or -1 along it
Routes: TypeAlias = Mapping[int, tuple[int, ...]]  # for each possible target, which arguments are its inputs


def _truth(condition: Value) -> bool:
    flag = np.asarray(condition)
    require(flag.size == 1, f"a condition has shape {list(flag.shape)}, not one element")
    return bool(flag.item())


def _trips() -> Iterator[int]:
    """0, 1, 2 and so on, until the loop limit raises."""
    yield from range(limit := limits.LOOP_TRIPS.value)
    limits.LOOP_TRIPS.check(limit + 1, "the loop")


@op("if", raw=True, foldable=False)
def if_(condition: Value, *arguments: Value, then_body: Body, else_body: Body) -> tuple[Value, ...]:
    """Both bodies take all of `arguments`."""
    return tuple((then_body if _truth(condition) else else_body)(*arguments))


@op("while", raw=True, foldable=False)
def while_(*state: Value, condition: Body, body: Body) -> tuple[Value, ...]:
    for _ in _trips():
        if not _truth(condition(*state)[0]):
            break
        state = tuple(body(*state))
    return state


@op(raw=True, foldable=False)
def call(*arguments: Value, body: Body) -> tuple[Value, ...]:
    return tuple(body(*arguments))


def _require_tensors(values: Sequence[Value]) -> None:
    require(all(isinstance(x, np.ndarray) for x in values), "what it scans cannot be a tensor list, or empty")


class _Stacks:
    """Collects each trip's results. `empty` is what they come to if there is no trip."""

    def __init__(self, empty: Sequence[Array]) -> None:
        self._empty = empty
        self._rows: list[list[Array]] = []

    def add(self, results: Sequence[Value]) -> None:
        if results:
            self._rows.append(row := [np.array(each) for each in results])  # copied: the body reuses its memory
            limits.TENSOR_BYTES.check(len(self._rows) * max(each.nbytes for each in row), "the loop's result")

    def stacked(self) -> list[Array]:
        return [np.stack(column) for column in zip(*self._rows, strict=True)] or list(self._empty)


@op(raw=True, foldable=False)
def loop(
    count: Array | None, condition: Value, *arguments: Value, body: Body, carried: int, empty: tuple[Array, ...]
) -> tuple[Value, ...]:
    """The first `carried` arguments are the state, and the rest stay the same.

    The body maps (trip, condition, *arguments) to (condition, *state, *results to stack).
    """
    state, fixed, stacks = list(arguments[:carried]), arguments[carried:], _Stacks(empty)
    condition = np.array(True) if condition is None else condition
    for trip in _trips():
        if (count is not None and trip >= count.item()) or not _truth(condition):
            break
        condition, *results = body(np.array(trip, np.int64), condition, *state, *fixed)
        state = results[:carried]
        stacks.add(results[carried:])
    return (*state, *stacks.stacked())


@op(raw=True, foldable=False)
def scan(
    *arguments: Any,
    body: Body,
    carried: int,
    reading: tuple[Walk, ...],
    writing: tuple[Walk, ...],
    empty: tuple[Array, ...],
) -> tuple[Any, ...]:
    """The arguments are the state, the tensors that are read a slice per trip, and what stays the same."""
    state, fixed, stacks = list(arguments[:carried]), arguments[carried + len(reading) :], _Stacks(empty)
    _require_tensors(arguments[carried : carried + len(reading)])
    sources = [
        np.moveaxis(x, axis_of(axis, x.ndim), 0)[::step]
        for x, (axis, step) in zip(arguments[carried:], reading, strict=False)
    ]
    require(len({len(x) for x in sources}) == 1, "the scanned inputs differ in length")
    limits.LOOP_TRIPS.check(len(sources[0]), "the scan")
    for trip in range(len(sources[0])):
        results = body(*state, *(x[trip, ...] for x in sources), *fixed)
        state = results[:carried]
        stacks.add(results[carried:])
    placed = (np.moveaxis(y[::step], 0, axis) for y, (axis, step) in zip(stacks.stacked(), writing, strict=True))
    return (*state, *placed)


@op(raw=True, foldable=False)
def batched_scan(
    lengths: Array | None,
    *arguments: Any,
    body: Body,
    carried: int,
    reading: tuple[Walk, ...],
    writing: tuple[Walk, ...],
    empty: tuple[Array, ...],
) -> tuple[Array, ...]:
    """A `scan` of each batch item for its own length, with its results padded by zeros."""
    end = carried + len(reading)
    _require_tensors(arguments[:end])
    (batch, steps), items = arguments[carried].shape[:2], []
    for item in range(batch):
        length = steps if lengths is None else int(lengths[item])
        own = [x[item, ...] for x in arguments[:carried]] + [x[item, :length] for x in arguments[carried:end]]
        results = scan(
            *own, *arguments[end:], body=body, carried=carried, reading=reading, writing=writing, empty=empty
        )
        padded = (np.pad(y, [(0, steps - len(y))] + [(0, 0)] * (y.ndim - 1)) for y in results[carried:])
        items.append([*map(np.array, results[:carried]), *padded])
    return tuple(np.stack(column) for column in zip(*items, strict=True))


@op(raw=True, foldable=False)
def tail_calls(
    target: Value,
    *arguments: Value,
    routes: Routes,
    targets: tuple[int, ...],
    bodies: tuple[Body, ...],
    exits: tuple[Routes | None, ...],
) -> tuple[Value, ...]:
    """Control flow as .ms files have it: run bodies in turn, until one has no exit or the target is none of them.

    `targets` numbers the bodies. One with an exit returns the next target and its arguments. The
    result is the last target, followed by its body's outputs or, if it has no body, by its inputs.
    """
    steps = {number: (body, exit_, _trips()) for number, body, exit_ in zip(targets, bodies, exits, strict=True)}
    while True:
        number = int(np.asarray(target).item())
        require(number in routes, f"subgraph {number} cannot be called from here")
        inputs = [arguments[position] for position in routes[number]]
        if number not in steps:
            return target, *inputs
        body, exit_, visits = steps[number]
        next(visits)
        outputs = body(*inputs)
        if exit_ is None:
            return target, *outputs
        target, arguments, routes = outputs[0], tuple(outputs[1:]), exit_
