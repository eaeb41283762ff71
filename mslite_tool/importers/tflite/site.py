"""What a translator works with, and the table that it is listed in."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mslite_tool.errors import ModelError
from mslite_tool.graph import Array, Graph, Quant, Shape, Tensor
from mslite_tool.importers.builder import Input
from mslite_tool.importers.site import BaseSite
from mslite_tool.importers.table import Table
from mslite_tool.importers.tflite.blocks import Blocks

TRANSLATORS = Table()
translates = TRANSLATORS.translates


def int32(values: ArrayLike) -> Array:
    return np.array(values, np.int32)


@dataclass
class Site(BaseSite):
    """An omitted input or output is "" here."""

    outputs: list[str]
    intermediates: list[Quant | None]
    blocks: Blocks | None  # how its weights are stored, if in blocks
    body: Callable[[int], Graph]
    state: dict[str, str] = field(default_factory=dict)  # from what the layer overwrites, to the new value

    @property
    def output(self) -> Tensor:
        return self.tensor(self.outputs[0] if self.outputs else "")

    def result(self, op: str, /, *inputs: Input, **attrs: Any) -> str:
        """Emit a node whose result is stored as the layer's output is."""
        return self.emit(op, *inputs, like=self.output, **attrs)

    def results(self, op: str, /, *inputs: Input, **attrs: Any) -> list[str]:
        """Emit a node with a result for each of the layer's outputs."""
        return self.emit_many(op, len(self.outputs), *inputs, **attrs)

    def recurrent(self, op: str, state: Sequence[str], /, *inputs: Input, **attrs: Any) -> str:
        """`result`, for an op whose further results are the next values of `state`."""
        result, *lasts = self.emit_many(op, 1 + len(state), *inputs, like=self.output, **attrs)
        for first, last in zip(state, lasts, strict=True):
            self.overwrite(first, last)
        return result

    def overwrite(self, first: str, last: str) -> None:
        """Note that the runtime's next run finds `last` in place of `first`, unless that is fed or computed."""
        stored = self.tensor(first)
        self.tensors[last] = replace(stored, name=last, data=None)
        if stored.data is not None:
            self.state[first] = last

    def extents(self, name: str, rank: int) -> Shape:
        """The declared shape of weights or parameters."""
        shape = self.tensor(name).shape or ()
        if len(shape) != rank or any(isinstance(n, str) for n in shape):
            raise ModelError(f"{name!r} has shape {list(shape)}, not a fixed one of rank {rank}")
        return tuple(map(int, shape))

    def zero(self, name: str) -> Array:
        """The raw scalar that stands for 0 in a tensor."""
        tensor = self.tensor(name)
        return np.array(tensor.quant.zero_point if tensor.quant else 0, tensor.dtype)
