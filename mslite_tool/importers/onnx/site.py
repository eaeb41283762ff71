"""What a translator works with."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike

from mslite_tool.graph import Array, Graph, Quant, Tensor
from mslite_tool.importers.site import BaseSite, integers


class Subgraph(Protocol):
    """How a graph attribute reaches a translator."""

    @property
    def captures(self) -> Sequence[str]:
        """The tensors, other than constants, that it uses from outside."""

    def build(self, captures: Sequence[str]) -> Graph:
        """The graph, with `captures` as further inputs after its own."""


@dataclass
class Site(BaseSite):
    SHAPE_TYPE = np.dtype(np.int64)

    type: str
    opset: int
    outputs: Sequence[str]  # "" where one is not wanted
    unread: set[str]  # the model's inputs and constants that no earlier layer has read

    def wants(self, output: int) -> bool:
        """Whether the file uses that output, or any after it."""
        return any(self.outputs[output:])

    def value(self, name: str | None) -> Array | None:
        """The data of a constant."""
        return self.tensors[name].data if name else None

    def dtype(self, name: str) -> np.dtype[Any] | None:
        return self.tensors[name].dtype

    def cast(self, x: str, dtype: DTypeLike) -> str:
        return self.emit("cast", self.raw(x), to=np.dtype(dtype), like=Tensor("", np.dtype(dtype)))

    def rank(self, x: str) -> str:
        return self.shape_of(self.shape_of(x))

    def extent(self, x: str, axis: int) -> str:
        """As a vector of one."""
        return self.shape_of(x, axis, axis + 1 or None)

    def extents(self, *parts: int | str) -> str:
        """A shape, from numbers and pieces of other shapes."""
        return self.emit("concat", *(each if isinstance(each, str) else integers([each]) for each in parts), axis=0)

    def count_to(self, extent: str) -> str:
        return self.emit("range", integers(0), extent, integers(1))

    def raw(self, x: str) -> str:
        """The stored integers of `x`, without their scale."""
        return self.emit("identity", x, like=Tensor("", self.dtype(x))) if self.tensors[x].quant else x

    def labelled(self, x: str, quant: Quant | None) -> str:
        """The stored integers of `x`, standing for real values by `quant`.

        ONNX keeps scales on layers. Weights and inputs take theirs from the first layer that reads
        them, so that users see their real values too.
        """
        if x in self.unread:
            self.unread.remove(x)
            self.tensors[x] = replace(self.tensors[x], quant=quant)
        if self.tensors[x].quant == quant:
            return x
        return self.emit("identity", x, like=Tensor("", self.dtype(x), quant=quant))


def either(given: str | Sequence[int] | None, attribute: Sequence[int] | None = None) -> str | Array | None:
    """A list that old opsets give as an attribute, and new ones as an input."""
    chosen = given if attribute is None else attribute
    return chosen if chosen is None or isinstance(chosen, str) else integers(chosen)
