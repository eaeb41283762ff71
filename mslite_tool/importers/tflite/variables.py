"""Resource variables. Every run starts from their initial values, so they become plain tensors."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mslite_tool.errors import ModelError, UnsupportedError
from mslite_tool.graph import Graph
from mslite_tool.importers.builder import GraphBuilder
from mslite_tool.importers.tflite.file import Operator

VARIABLE_OPERATORS = ("CALL_ONCE", "VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE")


class Variables:
    """Follows one subgraph in file order, knowing which tensor holds each variable's present value.

    A layer that assigns has no output in the file. Here it gets one, so that the state can be seen.
    """

    def __init__(self) -> None:
        self._handles: dict[str, str] = {}  # tensor -> variable
        self._values: dict[str, str] = {}  # variable -> tensor
        self._initial: dict[str, str] = {}

    @property
    def state(self) -> dict[str, str]:
        """From the first value of each variable that a run changes, to its last."""
        return {first: self._values[key] for key, first in self._initial.items() if self._values[key] != first}

    def layer(
        self,
        name: str,
        operator: Operator,
        inputs: list[str],
        outputs: list[str],
        builder: GraphBuilder,
        read_subgraph: Callable[[int, Variables], Graph],
    ) -> None:
        options = operator.options
        if operator.type == "CALL_ONCE":
            initial = Variables()
            body = read_subgraph(options.get("init_subgraph_index", 0), initial)
            body = replace(body, outputs=tuple(initial._values.values()))
            outputs = [self._assign(variable, value, builder) for variable, value in initial._values.items()]
            self._initial = dict(self._values)
        elif operator.type == "ASSIGN_VARIABLE" and len(inputs) == 2 and all(inputs):
            outputs = [self._assign(self._handles.get(inputs[0], inputs[0]), inputs[1], builder)]
        with builder.layer(name, operator.type, inputs, outputs, options, unknown=operator.unknown):
            match operator.type, inputs, outputs:
                case "CALL_ONCE", _, _:
                    results = builder.emit_many("call", len(outputs), body=body)
                case "VAR_HANDLE", _, [handle]:
                    path = filter(None, (options.get("container"), options.get("shared_name")))
                    self._handles[handle] = "/".join(path) or handle
                    results = [builder.constant(len(self._handles), np.int32)]
                case "ASSIGN_VARIABLE", [_, value], [_]:
                    results = [value]
                case "READ_VARIABLE", [handle], [_]:
                    if (variable := self._handles.get(handle, handle)) not in self._values:
                        raise UnsupportedError(f"variable {variable!r} has no initial value")
                    results = [self._values[variable]]
                case _:
                    raise ModelError(f"it cannot have {len(inputs)} inputs and {len(outputs)} outputs")
            builder.bind(outputs, results)

    def _assign(self, variable: str, value: str, builder: GraphBuilder) -> str:
        source = builder.tensors[value]
        self._values[variable] = builder.tensor(variable, source.dtype, source.shape, source.quant)
        return self._values[variable]
