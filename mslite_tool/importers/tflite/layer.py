"""Turns one operator into our ops."""

from __future__ import annotations

from mslite_tool.errors import UnsupportedError
from mslite_tool.importers.options import Options
from mslite_tool.importers.tflite.file import Operator
from mslite_tool.importers.tflite.site import Site
from mslite_tool.importers.tflite.translators import TRANSLATORS
from mslite_tool.importers.tflite.translators.elementwise import activate

_ACTIVATION = "fused_activation_function"
# Any other option that is set, and that the translator does not take, refuses the layer.
_WITHOUT_EFFECT = {
    # The tensors say the same.
    *("depth_multiplier", "num", "num_splits", "values_count"),
    *("idx_out_type", "in_data_type", "out_data_type", "out_type", "output_type", "quantized_bias_type"),
    # These let a runtime choose a faster kernel, or check its inputs.
    *("indices_are_sorted", "unique_indices", "validate_indices"),
    # A composite runs by its decomposition.
    *("composite_attributes", "composite_attributes_format", "name", "version"),
    # TensorFlow's notes to its converter, which stay on a custom operator.
    *("_output_quantized", "_output_shapes", "_output_types", "_support_output_type_float_in_quantized_op"),
}


def translate(site: Site, operator: Operator, inputs: list[str]) -> list[str]:
    """Emit an operator's nodes, then its fused activation unless the translator takes that itself."""
    if operator.type not in TRANSLATORS:
        raise UnsupportedError(_refusal(operator))
    options = Options(operator.options, operator.defaults)
    results = TRANSLATORS.translate(operator.type, site, inputs, options)
    if _ACTIVATION not in TRANSLATORS.keywords(operator.type):
        results = [activate(site, x, options.get(_ACTIVATION, "NONE")) for x in results]
    options.require_read(_WITHOUT_EFFECT)
    return results


def _refusal(operator: Operator) -> str:
    if operator.builtin != "CUSTOM":
        return "this builtin is not implemented"
    if operator.type.startswith("Flex"):
        return "it is a TensorFlow op that needs the Flex delegate; convert with builtins only, or use --plugin"
    if operator.type == "edgetpu-custom-op":
        return "it is compiled for the Edge TPU; open the model that the compiler was given"
    return "it is a custom op; define it with --plugin"
