"""A Python function of the model's inputs."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from inspect import Parameter, Signature
from itertools import takewhile
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from mslite_tool.backends.base import Backend, Dump, Kind, RunOptions, Shown
from mslite_tool.errors import InputError
from mslite_tool.graph import Array, Graph, Value
from mslite_tool.runtime.trace import Tensors, arrays
from mslite_tool.runtime.work import Work
from mslite_tool.tensorio.feeds import Sample
from mslite_tool.tensorio.python_values import as_array, public_inputs
from mslite_tool.tensorio.tensor_set import Entry

_T = TypeVar("_T")
_NUMBERED = "output_"
_POSITIONAL = re.compile(r"args_(\d+)")  # as exporters name what was not given by keyword


class Function(Backend):
    """It gets the inputs as arrays, by keyword if it has their names, and returns one array, several or a mapping."""

    def __init__(self, graph: Graph, options: RunOptions, function: Callable[..., Any]) -> None:
        super().__init__(graph, options)
        self.title, self._function = getattr(function, "__qualname__", type(function).__name__), function

    def run(self, inputs: Mapping[str, Value], names: Sequence[str] | None = None) -> Mapping[str, Value]:
        copies = {key: np.array(inputs[name]) for key, name in public_inputs(self.graph).items()}
        function = self._function
        with users_failures(self.title):
            result = call_with(copies, signature_of(function), lambda values, named: function(*values, **named))
        return named_results(result)

    def dump(self, sample: Sample, shown: Shown, ours: Tensors, work: Work) -> Dump:
        return dump_of(arrays(self.run({**sample.values, **sample.unquantised})), self.title)


@contextmanager
def users_failures(title: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the user's code may fail in any way
        raise InputError(f"{title} fails on the model's inputs: {type(error).__name__}: {error}") from error


def signature_of(function: Callable[..., Any]) -> Signature:
    try:
        return Signature.from_callable(function)
    except ValueError:  # a built-in function may not tell
        return Signature()


def call_with(
    inputs: Mapping[str, Array], signature: Signature, call: Callable[[list[Array], dict[str, Array]], _T]
) -> _T:
    """`call` gets the inputs by name if `signature` has their names, and else in order.

    A wrapper's `**kwargs` hide the names that it takes, so it is tried by keyword first.
    """
    kinds = {name: each.kind for name, each in signature.parameters.items()}
    ordered = [name for name, kind in kinds.items() if kind <= Parameter.POSITIONAL_OR_KEYWORD]
    numbered = sorted((int(found[1]), name) for name in inputs if (found := _POSITIONAL.fullmatch(name)))
    leading = [name for _, name in numbered]
    leading += takewhile(inputs.__contains__, ordered[len(leading) :])  # hooks and decorators may expect these in order
    positional = [inputs[name] for name in leading]
    keywords = {name: value for name, value in inputs.items() if name not in leading}
    if all(kinds.get(name) in (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY) for name in keywords):
        return call(positional, keywords)
    if Parameter.VAR_KEYWORD in kinds.values() and (not ordered or inputs.keys() & ordered):
        with suppress(Exception):  # the code behind it may refuse unknown names in any way
            return call(positional, keywords)
    return call(list(inputs.values()), {})


def fields_of(result: Any) -> Any:
    """A dataclass as a mapping. Anything else stays as it is."""
    if isinstance(result, Mapping | type) or not dataclasses.is_dataclass(result):
        return result
    return {each.name: getattr(result, each.name, None) for each in dataclasses.fields(result)}


def named_results(result: Any) -> dict[str, Array]:
    """Those without names are numbered, as `output_0`."""
    if result is None:
        raise InputError("the reference returned nothing")
    if not isinstance(result := fields_of(result), Mapping):
        several = result if isinstance(result, tuple | list) else [result]
        result = {f"{_NUMBERED}{index}": each for index, each in enumerate(several)}
    return {str(name): as_array(value) for name, value in result.items() if value is not None}


def dump_of(values: Mapping[str, Array], title: str) -> Dump:
    def entry(name: str) -> Entry:
        place = name.removeprefix(_NUMBERED)
        is_numbered = name != place and place.isdecimal()
        return Entry(
            name, Path(title), values[name].view, named=not is_numbered, index=int(place) if is_numbered else None
        )

    return Dump(Kind.STORED, Tensors(values), entries={name: entry(name) for name in values})
