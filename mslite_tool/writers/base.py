"""What cutting and editing a model mean, in any format."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from mslite_tool.errors import UnsupportedError
from mslite_tool.graph import Array, Graph, Layer, Shape

Key = TypeVar("Key", bound=Hashable)  # what a file knows a tensor by


class Typed(Protocol):
    """An array, or what is known of one."""

    @property
    def dtype(self) -> np.dtype[np.generic]: ...

    @property
    def shape(self) -> Shape: ...


class Editor(Protocol):
    def attributes(self, layer: Layer) -> Mapping[str, type | Sequence[object]]:
        """Those that it could have in the file, each with its choices, or else with `int`, `float` or `tuple`."""

    def set_attribute(self, layer: Layer, name: str, value: Any) -> None: ...

    def set_constant(self, layer: Layer, name: str, data: Array) -> None: ...

    def finished(self) -> bytes: ...


@dataclass(frozen=True)
class Cut:
    content: bytes
    inputs: Mapping[str, str]  # in order, from our name to the copy's
    outputs: Mapping[str, str]


class Cutter(ABC, Generic[Key]):
    keys: Mapping[str, Key]  # of the inputs and of all that can be shown
    nodes: Sequence[tuple[Sequence[Key], Sequence[Key]]]  # the file's, each as what it reads and what it writes

    def __init__(self, graph: Graph) -> None:
        assert graph.path
        self.graph, self.path = graph, graph.path

    @abstractmethod
    def cut(self, given: Collection[str], outputs: Sequence[str], types: Mapping[str, Typed]) -> Cut:
        """A model of just the nodes that compute `outputs`, from those of `given` that they need, without metadata.

        `given` has the model's inputs, and may have inner tensors. `types` has at least those of the latter.
        """

    def needed(self, given: Collection[str], outputs: Sequence[str]) -> tuple[list[int], list[str]]:
        """The places of the nodes, and the tensors that they take from `given`."""
        if inner := [name for name in outputs if name not in self.keys]:
            raise UnsupportedError(f"{inner[0]!r} is no tensor of the file, as within a function")
        names = {self.keys[name]: name for name in given if name in self.keys and name not in outputs}
        makers = {key: place for place, (_, writes) in enumerate(self.nodes) for key in writes}
        # A variable is written by a node that has no result.
        places = set(range(len(self.nodes))) if self.graph.state else set()
        wanted = [*(self.keys[name] for name in outputs), *self.read_by(places)]
        for key in wanted:  # grows while it is read
            if key not in names and key in makers and makers[key] not in places:
                places.add(makers[key])
                wanted += self.nodes[makers[key]][0]
        made = {key for place in places for key in self.nodes[place][1]}
        taken = set(wanted) - made
        return sorted(places), [name for name in given if self.keys.get(name) in taken]

    def read_by(self, places: Iterable[int]) -> list[Key]:
        return [key for place in places for key in self.nodes[place][0]]

    def used_by(self, places: Sequence[int]) -> list[Key]:
        return [key for place in places for keys in self.nodes[place] for key in keys]
