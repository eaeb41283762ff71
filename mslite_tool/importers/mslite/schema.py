"""The facts of the .ms flatbuffer schema: type ids, enums, and the fields of each table.

A table is written as its fields in slot order, each `name:type` or `name:type=default`. The
default is otherwise 0, and `[type]` is a vector. Primitives that cannot run have no fields here.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from mslite_tool.errors import UnsupportedError

IDENTIFIER = b"MSL2"

TENSOR_LIST = 17
STRING = 12
FIRST_UNSETTLED_TYPE = 45  # bfloat16 was put in here, so the ids from this one on differ between releases
DTYPES = {
    30: "bool", 32: "int8", 33: "int16", 34: "int32", 35: "int64", 37: "uint8", 38: "uint16", 39: "uint32",
    40: "uint64", 42: "float16", 43: "float32", 44: "float64",
    31: "int32", 36: "uint32", 41: "float32",  # the ids without a width
}  # fmt: skip

SCALARS = {"bool": "?", "byte": "i1", "ubyte": "u1", "int": "<i4", "uint": "<u4", "long": "<i8"}
SCALARS |= {"float": "<f4", "double": "<f8"}

# Each enum's storage type, then its names from 0 up.
_ENUMS = {
    "ActivationType": "byte NO_ACTIVATION RELU SIGMOID RELU6 ELU LEAKY_RELU ABS RELU1 SOFTSIGN SOFTPLUS TANH SELU "
    "HSWISH HSIGMOID THRESHOLDRELU LINEAR HARD_TANH SIGN SWISH GELU FAST_GELU",
    "Compression": "int NONE INDEXING SPARSE FSE BITPACKING FSE_INT FSE_INFER",
    "CoordinateTransformMode": "byte ASYMMETRIC ALIGN_CORNERS HALF_PIXEL",
    "EltwiseMode": "byte PROD SUM MAXIMUM",
    "Format": "int NCHW NHWC NHWC4 HWKC HWCK KCHW CKHW KHWC CHWK HW HW4 NC NC4 NC4HW4 NUM_OF_FORMAT NCDHW NWC NCW "
    "NC8HW8",
    "NearestMode": "byte NORMAL ROUND_HALF_DOWN ROUND_HALF_UP FLOOR CEIL",
    "PadMode": "byte PAD SAME VALID",
    "PaddingMode": "byte CONSTANT REFLECT SYMMETRIC",
    "QuantType": "int QUANT_NONE AwareTraining WeightQuant PostTraining QUANT_WEIGHT QUANT_ALL QUANT_DYNAMIC",
    "ReduceMode": "byte ReduceMean ReduceMax ReduceMin ReduceProd ReduceSum ReduceSumSquare ReduceASum ReduceAll "
    "ReduceL2",
    "ResizeMethod": "byte LINEAR NEAREST CUBIC",
    "RoundMode": "byte FLOOR CEIL",
}

_FILE_FIELDS = {
    "MetaGraph": "name:string version:string fmkType:int inputIndex:[uint] outputIndex:[uint] mempoolSize:uint "
    "nodes:[CNode] allTensors:[Tensor] subGraph:[SubGraph] obfuscate:bool obfMetaData:[ubyte]",
    "SubGraph": "name:string inputIndices:[uint] outputIndices:[uint] nodeIndices:[uint] tensorIndices:[uint]",
    "CNode": "name:string nodeType:int primitive:Primitive inputIndex:[uint] outputIndex:[uint] quantType:QuantType "
    "deviceType:int=-1",
    "Primitive": "type:ubyte value:union",
    "Tensor": "nodeType:int dataType:int dims:[int] format:Format refCount:int offset:int data:[ubyte] "
    "quantParams:[QuantParam] quantClusters:[float] name:string enableHuffmanCode:bool compression:Compression "
    "externalData:[ExternalData]",
    "QuantParam": "scale:double=1 zeroPoint:int min:double max:double narrowRange:bool=1 numBits:int=8 inited:bool "
    "varCorr:float=1 meanCorr:float dstDtype:int=32 roundType:int=1 multiplier:int=1",
    "ExternalData": "checkSum:string location:string offset:long length:long=-1",
    "Attribute": "name:string data:[ubyte]",
    "Vec": "data:[long]",
    "Vec2D": "data:[Vec]",
}

# The members of the primitive union, from id 0 up.
_PRIMITIVES = """
    NONE Abs Activation ActivationGrad Adam AddFusion AdderFusion AddGrad AddN All ApplyMomentum ArgMaxFusion
    ArgMinFusion Assert Assign AssignAdd AudioSpectrogram AvgPoolFusion AvgPoolGrad BatchNorm BatchNormGrad
    BatchToSpace BatchToSpaceND BiasAdd BinaryCrossEntropy BinaryCrossEntropyGrad BiasAddGrad BroadcastTo Cast Ceil
    Clip Concat Attention Conv2DBackpropFilterFusion Conv2DBackpropInputFusion Conv2DFusion Conv2dTransposeFusion Cos
    ConstantOfShape Crop CustomExtractFeatures CustomNormalize CustomPredict DeConv2DGradFilter Depend DepthToSpace
    DetectionPostProcess DivFusion DivGrad Dropout DropoutGrad Elu Eltwise Equal EmbeddingLookupFusion ExpFusion
    ExpandDims FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel FftReal FftImag Flatten FlattenGrad Floor
    FloorDiv FloorMod Fill FullConnection FusedBatchNorm Gather GatherNd Greater GreaterEqual HashtableLookup
    InstanceNorm LayerNormFusion LeakyRelu Less LessEqual Log LogGrad LogicalAnd LogicalNot LogicalOr LpNormalization
    LRN LshProjection LSTM L2NormalizeFusion MatMulFusion Maximum MaximumGrad MaxPoolFusion MaxPoolGrad SwitchLayer
    Mfcc Minimum MinimumGrad Mod MulFusion MulGrad Neg NegGrad NotEqual NonMaxSuppression OneHot OnesLike PadFusion
    PartialFusion PowerGrad PowFusion PriorBox PReLUFusion QuantDTypeCast Rank Range Reciprocal RealDiv ReduceFusion
    Reshape Resize ReverseSequence ReverseV2 Rfft ROIPooling Round Rsqrt ScaleFusion ScatterNd SGD Shape
    SigmoidCrossEntropyWithLogits SigmoidCrossEntropyWithLogitsGrad Sin SkipGram SliceFusion SmoothL1Loss
    SmoothL1LossGrad Softmax SoftmaxCrossEntropyWithLogits SpaceToBatch SpaceToBatchND SpaceToDepth
    SparseSoftmaxCrossEntropyWithLogits SparseToDense Split Sqrt Squeeze Square SquaredDifference Stack StridedSlice
    SubFusion SubGrad Switch TensorListFromTensor TensorListGetItem TensorListReserve TensorListSetItem
    TensorListStack TileFusion TopKFusion Transpose Unique UnsortedSegmentSum Unsqueeze Unstack LSTMGrad Where
    ZerosLike Select ScatterNdUpdate GRU NonZero InvertPermutation Size RandomStandardNormal CropAndResize Erf
    StridedSliceGrad IsFinite LinSpace UniformReal AbsGrad RsqrtGrad SqrtGrad LayerNormGrad ResizeGrad Splice
    LogSoftmax Call Custom CumSum SplitWithOverlap GenOP RaggedRange GLU TensorArray TensorArrayRead TensorArrayWrite
    Affine AllGather ReduceScatter DynamicQuant LSTMGradData LSTMGradWeight RandomNormal NLLLoss NLLLossGrad
    FormatTranspose GatherD GroupNormFusion Log1p TensorScatterAdd SparseFillEmptyRows SparseReshape SparseSegmentSum
    ScatterElements Triu Tril AdamWeightDecay FillV2
"""

_PRIMITIVE_FIELDS = {
    "Activation": "activation_type:ActivationType alpha:float min_val:float max_val:float approximate:bool beta:float",
    "ActivationGrad": "activation_type:ActivationType alpha:float",
    "Adam": "use_locking:bool use_nesterov:bool",
    "AddFusion": "activation_type:ActivationType",
    "All": "keep_dims:long",
    "ApplyMomentum": "use_nesterov:bool use_locking:bool gradient_scale:float",
    "ArgMaxFusion": "axis:long top_k:long=1 keep_dims:bool out_max_value:bool",
    "ArgMinFusion": "axis:long top_k:long=1 keep_dims:bool out_max_value:bool",
    "Assert": "summarize:long",
    "AvgPoolFusion": "kernel_size:[long] strides:[long] pad:[long] pad_mode:PadMode round_mode:RoundMode "
    "format:Format global:bool activation_type:ActivationType",
    "AvgPoolGrad": "kernel_size:[long] strides:[long] pad_mode:PadMode format:Format",
    "BatchNorm": "epsilon:float format:Format is_training:bool",
    "BatchNormGrad": "epsilon:float is_training:bool",
    "BatchToSpace": "block_size:[long] crops:Vec2D",
    "BatchToSpaceND": "block_shape:[long] crops:Vec2D",
    "BiasAdd": "format:Format",
    "BroadcastTo": "shape:[long]",
    "Call": "is_tail_call:bool=1",
    "Clip": "max:float min:float",
    "Concat": "axis:long",
    "ConstantOfShape": "data_type:long value:[float] element_size:int shape:[long]",
    "Conv2DBackpropFilterFusion": "format:Format kernel_size:[long] stride:[long] dilation:[long] pad_mode:PadMode "
    "pad_list:[long] mode:long group:long in_channel:long out_channel:long "
    "activation_type:ActivationType",
    "Conv2DBackpropInputFusion": "format:Format kernel_size:[long] stride:[long] dilation:[long] pad_mode:PadMode "
    "pad:[long] pad_list:[long] mode:long group:long in_channel:long out_channel:long "
    "activation_type:ActivationType",
    "Conv2DFusion": "format:Format kernel_size:[long] stride:[long] dilation:[long] pad_mode:PadMode pad_list:[long] "
    "mode:long group:long in_channel:long out_channel:long activation_type:ActivationType",
    "Conv2dTransposeFusion": "format:Format kernel_size:[long] stride:[long] dilation:[long] pad_mode:PadMode "
    "pad:[long] pad_list:[long] mode:long group:long in_channel:long out_channel:long "
    "activation_type:ActivationType output_paddings:[long]",
    "Crop": "axis:long offsets:[long]",
    "CumSum": "exclusive:bool reverse:bool",
    "Custom": "type:string attr:[Attribute]",
    "DepthToSpace": "block_size:long format:Format mode:string",
    "DetectionPostProcess": "format:Format input_size:long scale:[float] nms_iou_threshold:float "
    "nms_score_threshold:float max_detections:long detections_per_class:long "
    "max_classes_per_detection:long num_classes:long use_regular_nms:bool out_quantized:bool",
    "DivFusion": "activation_type:ActivationType",
    "Dropout": "keep_prob:float=0.5",
    "DropoutGrad": "keep_prob:float",
    "DynamicQuant": "symmetric:bool dst_type:long=32 activation_channel:bool prefer_axis:long transpose:bool "
    "prefer_axes:[int]",
    "Eltwise": "mode:EltwiseMode",
    "Elu": "alpha:float",
    "EmbeddingLookupFusion": "max_norm:float",
    "ExpFusion": "base:float=-1 scale:float=1 shift:float",
    "Flatten": "axis:long=1",
    "FormatTranspose": "src_format:Format=1 dst_format:Format=1",
    "FullConnection": "has_bias:bool use_axis:bool axis:long activation_type:ActivationType",
    "FusedBatchNorm": "epsilon:float=0.0001 momentum:float=0.9 mode:long",
    "GLU": "axis:long=-1",
    "GRU": "bidirectional:bool",
    "GroupNormFusion": "num_groups:long epsilon:float=1e-05 affine:bool=1",
    "InstanceNorm": "epsilon:float",
    "L2NormalizeFusion": "axis:[long] epsilon:float activation_type:ActivationType",
    "LRN": "depth_radius:long bias:float alpha:float beta:float norm_region:string",
    "LSTM": "bidirectional:bool has_bias:bool input_size:long hidden_size:long num_layers:long num_directions:long "
    "dropout:float zoneout_cell:float zoneout_hidden:float proj_size:long",
    "LayerNormFusion": "begin_norm_axis:long epsilon:float=1e-05 elementwise_affine:bool begin_params_axis:long",
    "LeakyRelu": "negative_slope:float",
    "LogSoftmax": "axis:long",
    "LpNormalization": "axis:long p:long",
    "MatMulFusion": "transpose_a:bool transpose_b:bool activation_type:ActivationType",
    "MaxPoolFusion": "kernel_size:[long] strides:[long] pad:[long] pad_mode:PadMode round_mode:RoundMode "
    "format:Format global:bool activation_type:ActivationType",
    "MaxPoolGrad": "kernel_size:[long] strides:[long] pad_mode:PadMode format:Format",
    "MaximumGrad": "grad_x:bool grad_y:bool",
    "MinimumGrad": "grad_x:bool grad_y:bool",
    "MulFusion": "activation_type:ActivationType",
    "NonMaxSuppression": "center_point_box:long",
    "OneHot": "axis:long",
    "PReLUFusion": "channel_shared:bool",
    "PadFusion": "paddings:Vec2D padding_mode:PaddingMode constant_value:float",
    "PartialFusion": "sub_graph_index:long",
    "PowFusion": "scale:float=1 shift:float",
    "QuantDTypeCast": "src_t:long dst_t:long axis:long",
    "Range": "d_type:long start:long limit:long delta:long=1",
    "ReduceFusion": "keep_dims:bool mode:ReduceMode reduce_to_end:bool coeff:float",
    "Resize": "format:Format method:ResizeMethod new_height:long new_width:long preserve_aspect_ratio:bool "
    "coordinate_transform_mode:CoordinateTransformMode cubic_coeff:float exclude_outside:long "
    "extrapolation_value:float nearest_mode:NearestMode",
    "ReverseSequence": "seq_dim:long batch_dim:long",
    "ReverseV2": "axis:[long]",
    "SGD": "nesterov:bool dampening:float weight_decay:float",
    "ScaleFusion": "axis:long activation_type:ActivationType",
    "ScatterElements": "axis:long",
    "SliceFusion": "axes:[long]",
    "Softmax": "axis:[long]",
    "SpaceToBatch": "block_size:[long] paddings:Vec2D",
    "SpaceToBatchND": "block_shape:[long] paddings:Vec2D",
    "SpaceToDepth": "block_size:long format:Format",
    "SparseSoftmaxCrossEntropyWithLogits": "is_grad:bool",
    "Splice": "context:[long] forward_indexes:[long] output_dim:long",
    "Split": "output_num:long size_splits:[long] axis:long",
    "Squeeze": "axis:[long]",
    "Stack": "axis:long",
    "StridedSlice": "begin_mask:long end_mask:long ellipsis_mask:long new_axis_mask:long shrink_axis_mask:long",
    "SubFusion": "activation_type:ActivationType",
    "TensorListFromTensor": "element_dtype:long shape_type:long",
    "TensorListGetItem": "element_dtype:long",
    "TensorListReserve": "element_dtype:long shape_type:long",
    "TensorListSetItem": "element_dtype:long",
    "TensorListStack": "num_elements:long element_dtype:long",
    "TileFusion": "dims:[long]",
    "TopKFusion": "sorted:bool=1 axis:long largest:long",
    "Unsqueeze": "axis:[long]",
    "Unstack": "axis:long",
}

PRIMITIVES = tuple(_PRIMITIVES.split())


@dataclass(frozen=True)
class Field:
    name: str
    type: str  # a key of `SCALARS`, a table's name, "string" or "union"
    is_vector: bool
    default: float
    names: tuple[str, ...]  # of an enum's values


def _field(text: str) -> Field:
    name, _, rest = text.partition(":")
    kind, _, default = rest.partition("=")
    element, *names = _ENUMS.get(kind, kind.strip("[]")).split()
    return Field(name, element, kind.startswith("["), float(default or 0), tuple(names))


@cache
def fields_of(table: str) -> tuple[Field, ...]:
    """The table's fields, in slot order."""
    return tuple(map(_field, (_FILE_FIELDS | _PRIMITIVE_FIELDS).get(table, "").split()))


def primitive_name(union_id: int) -> str:
    return PRIMITIVES[union_id] if union_id < len(PRIMITIVES) else f"Primitive{union_id}"


def dtype_of(type_id: int) -> np.dtype[Any]:
    if type_id not in DTYPES:
        raise UnsupportedError("strings are not supported" if type_id == STRING else f"unknown data type {type_id}")
    return np.dtype(DTYPES[type_id])
