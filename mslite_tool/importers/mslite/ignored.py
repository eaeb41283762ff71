"""The attributes that change no result. Any other that is set refuses its layer, unless the translator reads it."""

from __future__ import annotations

from functools import cache

_CONVOLUTION = "kernel_size in_channel out_channel mode"
_LIST = "element_dtype shape_type num_elements"

# The layer's tensors say the same.
_REDUNDANT = {
    "ConstantOfShape": "element_size shape",
    "Conv2DBackpropFilterFusion": _CONVOLUTION,
    "Conv2DBackpropInputFusion": f"{_CONVOLUTION} pad",
    "Conv2DFusion": _CONVOLUTION,
    "Conv2dTransposeFusion": f"{_CONVOLUTION} pad",
    "DetectionPostProcess": "input_size out_quantized",
    "FullConnection": "has_bias",
    "GroupNormFusion": "affine",
    "LSTM": "has_bias input_size hidden_size num_directions",
    "LayerNormFusion": "elementwise_affine begin_params_axis",
    "PReLUFusion": "channel_shared",
    "QuantDTypeCast": "src_t dst_t axis",
    "Split": "output_num",
    "TensorListFromTensor": _LIST,
    "TensorListGetItem": _LIST,
    "TensorListReserve": _LIST,
    "TensorListSetItem": _LIST,
    "TensorListStack": _LIST,
}
# The runtime's CPU kernels do not look at these.
_UNREAD_THERE = {
    "Adam": "use_locking",
    "ApplyMomentum": "use_locking gradient_scale",
    "LSTM": "dropout",
    "MaximumGrad": "grad_x grad_y",
    "MinimumGrad": "grad_x grad_y",
    "Range": "d_type",
    "Resize": "exclude_outside extrapolation_value nearest_mode",
    "TopKFusion": "sorted largest",
}
# Nothing is dropped here, and no statistic is updated.
_OF_TRAINING = {"Dropout": "keep_prob", "DropoutGrad": "keep_prob", "FusedBatchNorm": "momentum"}


@cache
def without_effect(primitive: str) -> set[str]:
    """`format` is a label that converters leave as they found it: images are channels-last whatever it says."""
    listed = (table.get(primitive, "") for table in (_REDUNDANT, _UNREAD_THERE, _OF_TRAINING))
    return {"format", *(name for names in listed for name in names.split())}
