"""The interface of a task's metric, and the adapter for the user's own function."""

from __future__ import annotations

import inspect
import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mslite_tool.errors import InputError, failure_of
from mslite_tool.graph import Array, Graph
from mslite_tool.tensorio.feeds import Sample
from mslite_tool.tensorio.python_values import public_inputs, public_outputs
from mslite_tool.text import some

_PARAMETERS = ("outputs", "inputs", "labels")

# The metric's value over the items at these indices, which may repeat.
Figure: TypeAlias = Callable[[Sequence[int]], float]


class Item(NamedTuple):
    """What a metric keeps of one sample."""

    outputs: Mapping[str, Array]
    inputs: Mapping[str, Array]

    @property
    def rows(self) -> int:
        """The batch size; 0 if the arrays have no first axis in common."""
        firsts = {len(each) if each.ndim else 0 for each in (*self.outputs.values(), *self.inputs.values())}
        return firsts.pop() if len(firsts) == 1 else 0

    def row(self, row: int) -> Item:
        return Item(*({name: each[row : row + 1] for name, each in part.items()} for part in self))


class Metric(ABC):
    name: str
    read: set[str]  # the outputs that it goes by
    is_loss = False  # lower is better
    is_relative: bool | None = False  # Whether a drop is relative to the reference's value; None if that value decides.
    needs_labels = True
    has_partners = True  # It compares outputs with their labels or inputs, so it notices shuffled samples.

    @abstractmethod
    def kept(self, sample: Sample, outputs: Mapping[str, Array]) -> Item: ...

    @abstractmethod
    def figure(self, items: Sequence[Item], labels: Sequence[Any]) -> Figure:
        """A function that scores any selection of the items.

        It, or this call, raises `InputError` if the labels do not fit.
        """

    def skill(self, figure: float, labels: Sequence[Any]) -> float:
        """1 for a perfect model, and 0 or less for one that knows nothing, as far as the figure alone tells."""
        return 1.0


class UsersMetric(Metric):
    is_relative = None

    def __init__(self, function: Callable[..., Any], graph: Graph) -> None:
        self.name, self._function, self._graph = getattr(function, "__name__", "metric").strip("<>"), function, graph
        self._wanted, self.read = metric_parameters(function), set()
        self.needs_labels, self.has_partners = "labels" in self._wanted, len(self._wanted) > 1

    def kept(self, sample: Sample, outputs: Mapping[str, Array]) -> Item:
        graph = self._graph
        names = public_inputs(graph) if "inputs" in self._wanted else {}
        inputs = {key: _fixed(sample.real(graph.tensors[name])) for key, name in names.items()}
        return Item({key: _fixed(outputs[x]) for key, x in public_outputs(graph).items() if x in outputs}, inputs)

    def figure(self, items: Sequence[Item], labels: Sequence[Any]) -> Figure:
        lists = {
            "outputs": [self._outputs(each.outputs) for each in items],
            "inputs": [next(iter(each.inputs.values())) if len(each.inputs) == 1 else each.inputs for each in items],
            "labels": [_fixed(each) if isinstance(each, np.ndarray) else each for each in labels],
        }

        def call(places: Sequence[int]) -> float:
            try:
                with warnings.catch_warnings(action="ignore"):
                    result = self._function(**{key: [lists[key][at] for at in places] for key in self._wanted})
            except (Exception, SystemExit) as error:  # the user's code may fail in any way
                raise InputError(f"the metric fails: {failure_of(self._function, error)}") from error
            try:
                return float(result) if not isinstance(result, str) else math.nan
            except (TypeError, ValueError, RuntimeError):
                raise InputError(f"the metric must return one number, not {type(result).__name__}") from None

        return call

    def _outputs(self, outputs: Mapping[str, Array]) -> Array | Mapping[str, Array]:
        names = public_outputs(self._graph)
        if len(names) > 1:
            return _Watched(outputs, lambda key: self.read.add(names[key]))
        self.read.update(names.values())
        return next(iter(outputs.values()))


def metric_parameters(function: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    if any(each.kind is each.VAR_KEYWORD for each in parameters) and not any(x.name in _PARAMETERS for x in parameters):
        return ["outputs"]
    odd = [x.name for x in parameters if x.name not in _PARAMETERS and x.default is x.empty and x.kind < x.VAR_KEYWORD]
    wanted = [each.name for each in parameters if each.name in _PARAMETERS]
    if odd or "outputs" not in wanted:
        has = some(each.name for each in parameters) or "none"
        raise InputError(
            f"a metric's parameters are `outputs` and, if it needs them, `inputs` and `labels`; it has {has}"
        )
    return wanted


def _fixed(values: Array) -> Array:
    """A read-only copy, since the user's function is called many times and must see the same values."""
    (copy := np.array(values, order="C")).flags.writeable = False
    return copy


class _Watched(Mapping[str, Array]):
    """Records which outputs a metric reads, since it cannot vouch for the others."""

    def __init__(self, values: Mapping[str, Array], on_read: Callable[[str], None]) -> None:
        self._values, self._on_read = values, on_read

    def __getitem__(self, key: str) -> Array:
        if key not in self._values:
            raise KeyError(f"{key}; the outputs are {some(self._values)}")
        self._on_read(key)
        return self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)
