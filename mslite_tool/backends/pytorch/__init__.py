"""The user's PyTorch module. torch is imported only once the user has handed us something of it."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mslite_tool.backends.base import Backend, Dump, RunOptions, Scope, Shown
from mslite_tool.backends.function import users_failures
from mslite_tool.backends.other_model import takes_channels_last
from mslite_tool.errors import InputError, blaming
from mslite_tool.extras import import_extra
from mslite_tool.graph import Array, Graph, Value
from mslite_tool.runtime.trace import Tensors
from mslite_tool.runtime.work import Work
from mslite_tool.tensorio.feeds import Sample
from mslite_tool.tensorio.python_values import as_array, public_inputs

PROGRAM_SUFFIX = ".pt2"


def is_module(reference: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(reference, torch.nn.Module | torch.export.ExportedProgram)


def read_program(path: Path) -> Any:
    with blaming(str(path), InputError), path.open("rb") as file:
        torch = import_extra("torch", "torch")
        from mslite_tool.backends.pytorch.programs import load_program

        try:
            return load_program(file)
        except Exception as error:  # it has no narrower type for a file that it cannot read
            raise InputError(f"PyTorch {torch.__version__} cannot read it as an exported program: {error}") from error


class PyTorch(Backend):
    """It answers with what each submodule took and gave."""

    def __init__(self, graph: Graph, options: RunOptions, module: Any) -> None:
        from mslite_tool.backends.pytorch.calling import unwrapped
        from mslite_tool.backends.pytorch.programs import Program

        super().__init__(graph, options)
        self.title, self._module = f"PyTorch's {type(module).__name__}", unwrapped(module)
        if Program.of(self._module) is None and any(each.training for each in self._module.modules()):
            self.warnings = (
                "The module is in training mode. It was compared in evaluation mode, and left as it was. "
                "Call .eval() before you export it, and wherever you use it.",
            )
        self._channels_last = [key for key, name in public_inputs(graph).items() if takes_channels_last(graph, name)]

    def run(self, inputs: Mapping[str, Value], names: Sequence[str] | None = None) -> Mapping[str, Value]:
        return self._captured(Sample(dict(inputs)), inside=False).values

    def dump(self, sample: Sample, shown: Shown, ours: Tensors, work: Work) -> Dump:
        return self._captured(sample, inside=shown is Scope.ALL)

    def weights(self) -> Mapping[str, Array]:
        held = (*self._module.named_parameters(), *self._module.named_buffers())
        dense = ((name, x) for name, x in held if str(x.layout) == "torch.strided" and not x.is_meta)
        return {name: as_array(x) for name, x in dense if x.is_floating_point()}

    def _captured(self, sample: Sample, inside: bool) -> Dump:
        """PyTorch's images have their channels first, unless the module itself turns them."""
        from mslite_tool.backends.pytorch.capture import capture

        given = {key: sample.real(self.graph.tensors[name]) for key, name in public_inputs(self.graph).items()}
        turned = {name: np.moveaxis(given[name], -1, 1) for name in self._channels_last if given[name].ndim > 2}
        with users_failures(self.title):
            try:
                return capture(self._module, given | turned, inside, self.title)
            except RuntimeError:
                if not turned:
                    raise
                return capture(self._module, given, inside, self.title)
