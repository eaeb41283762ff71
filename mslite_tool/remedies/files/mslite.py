"""Write a repair's parameters into a MindSpore Lite model."""

from __future__ import annotations

from mslite_tool.diagnosis.experiments.simulation import Simulation
from mslite_tool.quantisation.constants import Constant
from mslite_tool.quantisation.quantisers import Quantiser, Weights
from mslite_tool.remedies.files.base import ModelFile, as_stored, is_stored_plainly
from mslite_tool.remedies.files.patch import Patch
from mslite_tool.remedies.steps import Kind
from mslite_tool.writers.mslite_editor import MsliteEditor

_BY_CHANNEL = ("Conv2DFusion", "FullConnection", "MatMulFusion")


class MsliteFile(ModelFile):
    def __init__(self, simulation: Simulation) -> None:
        super().__init__(simulation)
        self._editor = MsliteEditor(self.graph)

    def can_hold(self, quantiser: Quantiser, kind: Kind) -> bool:
        """Mixed-bit weights cannot be quantised anew, and the runtime accepts only floats in their place."""
        is_mixed = isinstance(quantiser, Weights) and any(
            self._editor.is_mixed(x.stored.name) for x in quantiser.constants
        )
        return super().can_hold(quantiser, kind) and (not is_mixed or kind in (Kind.FLOAT, Kind.BIAS))

    def can_rescale(self, tensor: str) -> bool:
        return tensor in self._editor.keys

    def can_replace(self, constant: Constant) -> bool:
        readers = self.graph.consumers.get(constant.stored.name, ())
        is_known = constant.stored.name in self._editor.keys and len(readers) == len(constant.layers)
        return is_known and is_stored_plainly(constant)

    def can_split(self, weights: Weights) -> bool:
        return weights.layer.type in _BY_CHANNEL

    def can_retype(self, quantiser: Quantiser, kind: Kind) -> bool:
        """Only weights that are decoded before their layer computes in float."""
        if not isinstance(quantiser, Weights):
            return False
        layer, graph = quantiser.layer, self.graph
        is_in_float = not any(
            graph.tensors[x].quant for x in (*layer.inputs, *layer.outputs) if not graph.is_constant(x)
        )
        is_narrow = all(each.stored.quant and (each.stored.quant.bits or 8) < 8 for each in quantiser.constants)
        return is_in_float and (kind is Kind.FLOAT or is_narrow)

    def written(self, patch: Patch) -> bytes:
        for name, tensor in patch.activations.items():
            self._editor.set(name, tensor)
        for constant, tensor in patch.constants.items():
            self._editor.set(constant.stored.name, as_stored(constant, tensor))
        return self._editor.finished()
