"""Bounds that stop a damaged model from exhausting the machine."""

import os
from dataclasses import dataclass

from mslite_tool.errors import InputError, LimitError


@dataclass(frozen=True)
class Limit:
    """A bound that an environment variable can move."""

    variable: str
    default: int
    unit: str

    @property
    def value(self) -> int:
        text = os.environ.get(self.variable)
        try:
            return int(float(text)) if text else self.default
        except (ValueError, OverflowError):
            raise InputError(f"{self.variable} must be a number, not {text!r}") from None

    def check(self, amount: int, what: str) -> None:
        if amount > self.value:
            raise self.exceeded(amount, what)

    def exceeded(self, amount: int, what: str) -> LimitError:
        return LimitError(
            f"{what} needs {amount:,} {self.unit}, over the limit of {self.value:,} (set {self.variable} to raise it)"
        )


TENSOR_BYTES = Limit("MSLITE_MAX_TENSOR_BYTES", 4 << 30, "bytes")
ARENA_BYTES = Limit("MSLITE_MAX_ARENA_BYTES", 16 << 30, "bytes")
TRACE_BYTES = Limit("MSLITE_MAX_TRACE_BYTES", 1 << 30, "bytes")  # the debugger spills to disk beyond it
SPOOL_BYTES = Limit("MSLITE_MAX_SPOOL_BYTES", 16 << 30, "bytes")  # on disk, of the samples of an iterable
SUBGRAPH_DEPTH = Limit("MSLITE_MAX_SUBGRAPH_DEPTH", 32, "levels")
LOOP_TRIPS = Limit("MSLITE_MAX_LOOP_TRIPS", 1_000_000, "trips")
INLINED_LAYERS = Limit("MSLITE_MAX_INLINED_LAYERS", 500_000, "layers")  # from ONNX functions
