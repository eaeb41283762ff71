"""What a translator works with, and the table that it is listed in."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from mslite_tool.errors import UnsupportedError
from mslite_tool.graph import Array, Shape, Tensor
from mslite_tool.importers.builder import Input
from mslite_tool.importers.mslite.file import ModelFile, Operator
from mslite_tool.importers.options import Options
from mslite_tool.importers.site import BaseSite, integers
from mslite_tool.importers.table import Table

TRANSLATORS = Table()
translates = TRANSLATORS.translates


@dataclass
class Site(BaseSite):
    file: ModelFile
    operator: Operator
    options: Options
    outputs: Sequence[Tensor]

    @property
    def type(self) -> str:
        return self.operator.type

    def value(self, name: str, what: str) -> Array:
        """The data of an input that has to be constant."""
        if (data := self.tensor(name).data) is None:
            raise UnsupportedError(f"its {what} must be constant")
        return data

    def dims(self, position: int) -> Shape:
        """An input's shape as the file declares it. Empty if the converter did not know."""
        return self.file.tensors[self.operator.inputs[position]].dims

    def result(self, op: str, /, *inputs: Input, **attrs: Any) -> str:
        """Emit a node whose result is stored as the layer's output is, quantised or not."""
        return self.emit(op, *inputs, like=self.outputs[0] if self.outputs[0].quant else None, **attrs)

    def as_output(self, x: str) -> str:
        """`x` with the output's quantisation, ready for an op that only moves raw values."""
        return x if self.tensor(x).quant == self.outputs[0].quant else self.result("convert", x)

    def move(self, op: str, x: str, /, *rest: Input, **attrs: Any) -> str:
        return self.emit(op, self.as_output(x), *rest, **attrs)


def either(given: str | None, attribute: ArrayLike) -> str | Array:
    """A parameter that some files give as an input, and others as an attribute."""
    return given or integers(attribute)
