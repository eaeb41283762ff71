"""Each primitive alone, against NumPy or ONNX Runtime."""

import math

import numpy as np
import pytest

from tests.importers.mslite.single_layers import case, floats, ints, normal
from tests.importers.onnx.models import on_onnxruntime, one_node

X, Y, IMAGE = normal(2, 3, 4) * 3, normal(2, 3, 4, seed=1), normal(2, 7, 6, 4)
POSITIVE, ROW, MATRIX = np.abs(X) + 0.1, normal(4), normal(5, 4)
TIES = floats(np.arange(-8, 9) + 0.5)
erf = np.vectorize(math.erf)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def onnx(op, *inputs, outputs=1, **attributes):
    """The operator's results on ONNX Runtime. None omits an input."""
    model, feeds = one_node(op, *inputs, fed=len(inputs), outputs=outputs, opset=17, **attributes)
    results = list(on_onnxruntime(model.SerializeToString(), feeds).values())
    return results if outputs > 1 else results[0]


def nchw(x):
    return x.transpose(0, 3, 1, 2)


def on_image(op, *parameters, **attributes):
    return onnx(op, nchw(IMAGE), *parameters, **attributes).transpose(0, 2, 3, 1)


def standardised(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-3)


def activations():
    for kind, want, attributes in [
        ("RELU", np.maximum(X, 0), {}),
        ("RELU6", np.clip(X, 0, 6), {}),
        ("RELU1", np.clip(X, -1, 1), {}),
        ("SIGMOID", sigmoid(X), {}),
        ("TANH", np.tanh(X), {}),
        ("SWISH", X * sigmoid(X), {}),
        ("HSWISH", X * np.clip(X + 3, 0, 6) / 6, {}),
        ("HSIGMOID", np.clip(X + 3, 0, 6) / 6, {"alpha": 0.2}),
        ("SOFTPLUS", np.log1p(np.exp(X)), {}),
        ("SOFTSIGN", X / (1 + np.abs(X)), {}),
        ("SELU", onnx("Selu", X), {}),
        ("ELU", onnx("Elu", X, alpha=0.7), {"alpha": 0.7}),
        ("LEAKY_RELU", np.where(X < 0, 0.1 * X, X), {"alpha": 0.1}),
        ("THRESHOLDRELU", np.where(X > 0.5, X, 0), {"alpha": 0.5}),
        ("HARD_TANH", np.clip(X, -2, 0.5), {"min_val": -2, "max_val": 0.5}),
        ("GELU", X / 2 * (1 + erf(X / 2**0.5)), {}),
        ("FAST_GELU", X * sigmoid(1.702 * X), {}),
        ("LINEAR", X, {}),
    ]:
        yield case("Activation", [X], want, activation_type=kind, **attributes)
    yield case("LeakyRelu", [X], np.where(X < 0, 0.3 * X, X), negative_slope=0.3)
    yield case("Elu", [X], onnx("Elu", X, alpha=2.0), alpha=2)
    yield case("PReLUFusion", [IMAGE, ROW.reshape(4, 1, 1)], np.where(IMAGE < 0, IMAGE * ROW, IMAGE))
    yield case("PReLUFusion", [IMAGE, floats([0.2])], np.where(IMAGE < 0, IMAGE * 0.2, IMAGE), channel_shared=True)
    yield case("Clip", [X], np.clip(X, -1, 2), min=-1, max=2)
    yield case("Clip", [X, floats(-1), floats(2)], np.clip(X, -1, 2))
    yield case("GLU", [X], X[..., :2] * sigmoid(X[..., 2:]))
    yield case("Softmax", [X], onnx("Softmax", X, axis=1), axis=[1])
    yield case("LogSoftmax", [X], onnx("LogSoftmax", X, axis=1), axis=1)


def functions():
    of_one = {"Abs": np.abs, "Ceil": np.ceil, "Cos": np.cos, "Floor": np.floor, "Sin": np.sin, "Square": np.square}
    for primitive, function in of_one.items():
        yield case(primitive, [X], function(X))
    for primitive, want in {"Log": np.log(POSITIVE), "Sqrt": POSITIVE**0.5, "Rsqrt": POSITIVE**-0.5}.items():
        yield case(primitive, [POSITIVE], want)
    a, b = np.round(X), np.where(Y < 0, -2, 1).astype(np.float32)  # whole numbers, so that some are equal
    for primitive, want in {
        "RealDiv": a / b,
        "FloorDiv": a // b,
        "Maximum": np.maximum(a, b),
        "Minimum": np.minimum(a, b),
        "SquaredDifference": (a - b) ** 2,
        "Equal": a == b,
        "NotEqual": a != b,
        "Less": a < b,
        "LessEqual": a <= b,
        "Greater": a > b,
        "GreaterEqual": a >= b,
    }.items():
        yield case(primitive, [a, b], want, fed=2)
    yield case("LogicalNot", [X > 0], X <= 0)
    yield case("LogicalAnd", [X > 0, Y > 0], (X > 0) & (Y > 0), fed=2)
    yield case("LogicalOr", [X > 0, Y > 0], (X > 0) | (Y > 0), fed=2)


def elementwise():
    yield case("BiasAdd", [X, ROW], X + ROW)
    yield case("Round", [TIES], np.rint(TIES))
    yield case("Erf", [X], erf(X))
    yield case("Log1p", [POSITIVE], np.log1p(POSITIVE))
    yield case("Reciprocal", [X], 1 / X)
    yield case("IsFinite", [floats([1, np.inf, -np.inf, np.nan])], [True, False, False, False])
    yield case("SubFusion", [X, ROW], np.clip(X - ROW, 0, 6), activation_type="RELU6")
    yield case("DivFusion", [ints([7, -7, 7]), ints([2, 2, -2])], [3, -3, -3])
    yield case("Mod", [X, Y], np.fmod(X, Y))
    yield case("FloorMod", [X, Y], np.mod(X, Y))
    yield case("Eltwise", [X, Y], X * Y, mode="PROD")
    yield case("Eltwise", [X, Y], np.maximum(X, Y), mode="MAXIMUM")
    yield case("AddN", [X, Y, X], 2 * X + Y)
    yield case("PowFusion", [POSITIVE, floats([1.5])], (2 * POSITIVE + 1) ** 1.5, scale=2, shift=1)
    yield case("ExpFusion", [Y], 3 ** (0.5 * Y + 2), base=3, scale=0.5, shift=2)
    yield case("ScaleFusion", [X, ROW[:3], ROW[1:]], X * ROW[:3, None] + ROW[1:, None], axis=1)
    yield case("ScaleFusion", [X, Y[:, :, 0]], np.maximum(X * Y[:, :, :1], 0), axis=-3, activation_type="RELU")
    yield case("Where", [X > 0, X, Y], np.where(X > 0, X, Y), fed=3)
    yield case("Select", [X > 0, X, Y], np.where(X > 0, X, Y), fed=3)
    yield case("Where", [X > 0], np.argwhere(X > 0))
    yield case("Cast", [X, ints([34])], X.astype(np.int32))
    yield case("Cast", [ints([0, 2]), ints([30])], [False, True])


def images():
    w, bias, window = normal(6, 3, 2, 2), normal(6), {"kernel_size": [3, 2], "format": "NHWC"}
    grouped = window | {"group": 2, "in_channel": 4, "out_channel": 6, "stride": [2, 1]}
    want = on_image("Conv", nchw(w), bias, group=2, strides=[2, 1], dilations=[1, 2], pads=[1, 0, 2, 1])
    yield case("Conv2DFusion", [IMAGE, w, bias], want, dilation=[1, 2], pad_list=[1, 2, 0, 1], **grouped)
    want = np.maximum(on_image("Conv", nchw(w), group=2, strides=[2, 1], auto_pad="SAME_UPPER"), 0)
    same = {"dilation": [1, 1], "pad_mode": "SAME", "pad_list": [9, 9, 9, 9], "activation_type": "RELU"}
    yield case("Conv2DFusion", [IMAGE, w], want, **same, **grouped)

    w = normal(4, 3, 2, 6)
    want = on_image("ConvTranspose", nchw(w), bias, strides=[2, 2], pads=[1, 0, 0, 1], output_padding=[1, 0])
    scatter = {"group": 1, "in_channel": 4, "out_channel": 6, "stride": [2, 2], "dilation": [1, 1], "pad": [0] * 4}
    scatter |= {"pad_list": [1, 0, 0, 1], "output_paddings": [1, 0]}
    yield case("Conv2dTransposeFusion", [IMAGE, w, bias], want, **scatter, **window)

    for primitive, op in (("MaxPoolFusion", "MaxPool"), ("AvgPoolFusion", "AveragePool")):
        want = on_image(op, kernel_shape=[3, 2], strides=[2, 3], pads=[1, 1, 0, 0], ceil_mode=1)
        yield case(primitive, [IMAGE], want, strides=[2, 3], pad=[1, 0, 1, 0], round_mode="CEIL", **window)
        want = on_image(op, kernel_shape=[3, 2], strides=[2, 1], auto_pad="SAME_UPPER")
        yield case(primitive, [IMAGE], want, strides=[2, 1], pad_mode="SAME", **window)
        yield case(primitive, [IMAGE], on_image(f"Global{op}"), strides=[1, 1], **{"global": True})

    for method in ("LINEAR", "NEAREST", "CUBIC"):
        for coordinates in ("ASYMMETRIC", "ALIGN_CORNERS", "HALF_PIXEL"):
            rule = {"mode": method.lower(), "coordinate_transformation_mode": coordinates.lower()}
            rule["nearest_mode"] = "round_prefer_ceil" if coordinates == "ALIGN_CORNERS" else "floor"
            want = on_image("Resize", None, None, np.array([2, 4, 11, 5]), **rule)
            how = {"method": method, "coordinate_transform_mode": coordinates, "cubic_coeff": -0.75, "format": "NHWC"}
            yield case("Resize", [IMAGE], want, new_height=11, new_width=5, **how)
    boxes, scores, limits = normal(1, 9, 4), normal(1, 2, 9), [floats([0.1]), floats([-0.5])]
    want = onnx("NonMaxSuppression", boxes, scores, np.array([3]), *limits)
    yield case("NonMaxSuppression", [boxes, scores, ints([3]), *limits], want, fed=2)
    # With no offsets each box is its anchor, and the second is the better of two that coincide.
    anchors, scores = floats([[0.5, 0.5, 0.2, 0.4]] * 2), floats([[[0, 0.6], [0, 0.9]]])
    limits = {"nms_iou_threshold": 0.5, "max_detections": 2, "max_classes_per_detection": 1, "num_classes": 1}
    want = [[[0.4, 0.3, 0.6, 0.7], [0] * 4]], [[0.0, 0]], [[0.9, 0]], [1.0]
    inputs = [np.zeros((1, 2, 4), np.float32), scores, anchors]
    yield case("DetectionPostProcess", inputs, *want, scale=[5, 5, 10, 10], fed=2, **limits)
    want = on_image("Resize", None, None, np.array([2, 4, 11, 12]), mode="linear")
    for target in (ints([11, 12]), ints([2, 11, 12, 4]), floats([1.5, 2]), floats([1, 1.5, 2, 1])):
        yield case("Resize", [IMAGE, target], want, coordinate_transform_mode="HALF_PIXEL", format="NHWC")


def products():
    yield case("MatMulFusion", [X, Y], X.mT @ Y, transpose_a=True, fed=2)
    yield case("MatMulFusion", [X, MATRIX, normal(5)], X @ MATRIX.T + normal(5), transpose_b=True)
    yield case("FullConnection", [X, MATRIX], X.reshape(6, 4) @ MATRIX.T)
    yield case("FullConnection", [X, MATRIX], X @ MATRIX.T, use_axis=True, axis=2)
    for n in (1, 2):
        w, r, bias, h, c = normal(n, 20, 4), normal(n, 20, 5), normal(n, 40), normal(n, 3, 5), normal(n, 3, 5, seed=1)
        direction = "bidirectional" if n == 2 else "forward"
        want = onnx("LSTM", Y, w, r, bias, None, h, c, outputs=3, hidden_size=5, direction=direction)
        yield case("LSTM", [Y, w, r, bias, h, c], *want, bidirectional=n == 2)
        # MindSpore's own form: one flat tensor, with the gates as input, forget, cell, output.
        w_, r_, b_w, b_r = (p.reshape(n, 4, -1)[:, [0, 2, 3, 1]].reshape(n, -1) for p in (w, r, *np.split(bias, 2, 1)))
        sizes = {"input_size": 4, "hidden_size": 5, "num_layers": 1, "has_bias": True, "bidirectional": n == 2}
        for parts in ([np.hstack([w_, r_]), np.hstack([b_w, b_r])], [w_, r_, b_w + b_r]):
            flat = np.concatenate(parts, axis=None)
            yield case("LSTM", [Y, h, c, flat], want[0].swapaxes(1, 2).reshape(2, 3, -1), *want[1:], **sizes)
        w, r, bias = w[:, :15], r[:, :15], bias[:, :30]
        want = onnx("GRU", Y, w, r, bias, None, h, outputs=2, hidden_size=5, direction=direction)
        yield case("GRU", [Y, w, r, bias, h], *want, bidirectional=n == 2)


def normalization():
    variance, scale, bias = np.abs(ROW), normal(4, seed=1), normal(4, seed=2)
    plain = (IMAGE - ROW) / np.sqrt(variance + 0.01)
    yield case("BatchNorm", [IMAGE, ROW, variance], plain, epsilon=0.01)
    yield case("FusedBatchNorm", [IMAGE, scale, bias, ROW, variance], plain * scale + bias, epsilon=0.01)
    norm = {"epsilon": 1e-3, "elementwise_affine": True, "begin_norm_axis": 1}
    yield case("LayerNormFusion", [X, scale, bias], standardised(X, (1, 2)) * scale + bias, begin_params_axis=2, **norm)
    planes = nchw(IMAGE).copy()
    want = onnx("InstanceNormalization", planes, scale, bias, epsilon=1e-3)
    yield case("InstanceNorm", [planes, scale, bias], want, epsilon=1e-3)
    want = standardised(planes.reshape(2, 2, -1), 2).reshape(planes.shape) * scale[:, None, None] + bias[:, None, None]
    yield case("GroupNormFusion", [planes, scale, bias], want, num_groups=2, epsilon=1e-3)
    want = Y / np.sqrt(np.maximum((Y * Y).sum(2, keepdims=True), 3))
    yield case("L2NormalizeFusion", [Y], want, axis=[2], epsilon=3)
    yield case("L2NormalizeFusion", [Y], Y / np.linalg.norm(Y), axis=[0, 1, 2], epsilon=1e-6)
    for p in (1, 2):
        yield case("LpNormalization", [X], onnx("LpNormalization", X, axis=1, p=p), axis=1, p=p)
    want = on_image("LRN", size=3, alpha=0.6, beta=0.75, bias=2.0)
    yield case("LRN", [IMAGE], want, depth_radius=1, alpha=0.2, beta=0.75, bias=2)


def reductions():
    for mode, want in {
        "ReduceMean": Y.mean((0, 2)),
        "ReduceMax": Y.max((0, 2)),
        "ReduceMin": Y.min((0, 2)),
        "ReduceProd": Y.prod((0, 2)),
        "ReduceSum": Y.sum((0, 2)),
        "ReduceSumSquare": (Y * Y).sum((0, 2)),
        "ReduceASum": np.abs(Y).sum((0, 2)),
        "ReduceL2": np.sqrt((Y * Y).sum((0, 2))),
    }.items():
        yield case("ReduceFusion", [Y, ints([0, -1])], want, mode=mode)
    yield case("ReduceFusion", [Y, ints([1])], Y.sum((1, 2)) * 2, mode="ReduceSum", reduce_to_end=True, coeff=2)
    yield case("ReduceFusion", [Y > -1, ints([2])], (Y > -1).all(2, keepdims=True), mode="ReduceAll", keep_dims=True)
    yield case("All", [Y > -1, ints([2])], (Y > -1).all(2))
    yield case("ArgMaxFusion", [X], X.argmax(1, keepdims=True), axis=1, keep_dims=True)
    yield case("ArgMaxFusion", [X], X.max(2), axis=-1, out_max_value=True)
    yield case("ArgMinFusion", [X], X.argmin(0), X.min(0), axis=0, top_k=1)
    yield case("ArgMaxFusion", [X], np.argsort(-X, 1)[:, :2], axis=1, top_k=2, keep_dims=True)


def layout():
    yield case("Reshape", [X, ints([0, -1])], X.reshape(2, 12))
    yield case("Flatten", [X], X.reshape(6, 4), axis=2)
    yield case("Squeeze", [X[:1, :, :1]], X[0, :, 0])
    yield case("Squeeze", [X[:1, :, :1]], X[:1, :, 0], axis=[-1])
    yield case("Unsqueeze", [X], X[None, :, None], axis=[0, 2])
    yield case("ExpandDims", [X, ints([-1])], X[..., None])
    yield case("Transpose", [X, ints([2, 0, 1])], X.transpose(2, 0, 1))
    yield case("FormatTranspose", [IMAGE], nchw(IMAGE), src_format="NHWC", dst_format="NCHW")
    yield case("ReverseV2", [X], X[::-1, :, ::-1], axis=[0, 2])
    yield case("BroadcastTo", [X[:, :1]], np.broadcast_to(X[:, :1], (2, 5, 4)), shape=[-1, 5, 4])
    yield case("BroadcastTo", [ROW, ints([3, 4])], np.tile(ROW, (3, 1)))
    yield case("TileFusion", [X, ints([3])], np.tile(X, (1, 3, 1)), dims=[1])
    yield case("Concat", [X, Y], np.concatenate([X, Y], 1), axis=1, fed=2)
    yield case("Stack", [X, Y], np.stack([X, Y], -1), axis=-1)
    yield case("Split", [X], *np.split(X, 2, 2), axis=2, output_num=2)
    yield case("Split", [X], X[:, :1], X[:, 1:], axis=1, output_num=2, size_splits=[1, -1])
    yield case("Unstack", [X], *X, axis=0)
    yield case("SliceFusion", [X, ints([0, 1, 1]), ints([1, -1, 2])], X[:1, 1:, 1:3], axes=[0, 1, 2])
    yield case("SliceFusion", [X, ints([1, 1]), ints([-1, 1])], X[:, 1:2, 1:], axes=[2, 1])
    yield case("StridedSlice", [X, ints([1]), ints([2**31 - 1]), ints([-1]), ints([2])], X[..., 1::2])
    masks = {"ellipsis_mask": 1, "new_axis_mask": 2, "shrink_axis_mask": 4}
    yield case("StridedSlice", [X, ints([0, 0, 1]), ints([0, 0, 2]), ints([1, 1, 1])], X[..., None, 1], **masks)
    yield case("Crop", [IMAGE, normal(2, 4, 3, 2)], IMAGE[:, 1:5, 1:4, 1:3], axis=1, offsets=[1], fed=2)
    yield case("Crop", [IMAGE, normal(2, 7, 3, 2)], IMAGE[:, :, 3:6, :2], axis=2, offsets=[3, 0], fed=2)
    widths = ints([[0, 0], [1, 2], [2, 0], [0, 1]])
    yield case("PadFusion", [IMAGE, widths], np.pad(IMAGE, widths, constant_values=2), constant_value=2)
    yield case("PadFusion", [IMAGE, widths, floats([3])], np.pad(IMAGE, widths, constant_values=3))
    yield case("PadFusion", [IMAGE, widths], np.pad(IMAGE, widths, "symmetric"), padding_mode="SYMMETRIC")
    deep = normal(1, 2, 3, 8)
    for mode in ("DCR", "CRD"):
        want = onnx("DepthToSpace", nchw(deep), blocksize=2, mode=mode).transpose(0, 2, 3, 1)
        yield case("DepthToSpace", [deep], want, block_size=2, mode=mode, format="NHWC")
    want = onnx("SpaceToDepth", nchw(IMAGE[:, 1:]), blocksize=2).transpose(0, 2, 3, 1)
    yield case("SpaceToDepth", [IMAGE[:, 1:]], want, block_size=2, format="NHWC")
    padded, margins = np.pad(IMAGE, [(0, 0), (1, 0), (0, 0), (0, 0)]), [[1, 0], [0, 0]]
    blocks = np.concatenate([padded[:, i::2, j::3] for i in range(2) for j in range(3)])
    yield case("SpaceToBatch", [IMAGE], blocks, block_size=[2, 3], paddings=margins)
    yield case("SpaceToBatchND", [IMAGE, ints([2, 3]), ints(margins)], blocks)
    yield case("BatchToSpace", [blocks], IMAGE, block_size=[2, 3], crops=margins)
    yield case("BatchToSpaceND", [blocks, ints([2, 3]), ints(margins)], IMAGE)


def sources():
    yield case("Shape", [X], [2, 3, 4])
    yield case("Rank", [X], [3])
    yield case("Size", [X], 24)
    yield case("Fill", [floats([2.5]), ints([2, 3])], np.full((2, 3), 2.5))
    yield case("FillV2", [ints([2, 3]), floats([2.5])], np.full((2, 3), 2.5), fed=2)
    yield case("ConstantOfShape", [ints([2, 3])], np.full((2, 3), 7), data_type=34, value=[7])
    yield case("ZerosLike", [X], np.zeros_like(X))
    yield case("OnesLike", [ints([4, 5])], [1, 1])
    yield case("Range", [ints(9), ints(2), ints(-3)], [9, 6, 3])
    yield case("Range", [floats(0.5), floats(2), floats(0.5)], [0.5, 1, 1.5])
    yield case("Range", [X], [1, 3], start=1, limit=5, delta=2, d_type=34)
    yield case("LinSpace", [floats(1), floats(2), ints(5)], np.linspace(1, 2, 5))


def indexing():
    rows, places = ints([[3], [0]]), ints([[1, 0, 3, 3], [2, 2, 0, 4]])
    yield case("Gather", [X, ints([[2, -1]]), ints([1])], X[:, [[2, 2]]])
    yield case("GatherNd", [X, ints([[1, 2], [0, 0]])], X[[1, 0], [2, 0]])
    yield case("GatherD", [MATRIX, ints(0), places], np.take_along_axis(MATRIX, places, 0))
    yield case("EmbeddingLookupFusion", [MATRIX, X[0], ints([6, 1])], [X[0, 1], MATRIX[1]], fed=3)
    yield case("ScatterNd", [rows, X[0, :2], ints([5, 4])], onnx("ScatterND", MATRIX * 0, rows.astype(int), X[0, :2]))
    yield case("ScatterNdUpdate", [MATRIX, rows, X[0, :2]], onnx("ScatterND", MATRIX, rows.astype(int), X[0, :2]))
    want = onnx("ScatterND", MATRIX, rows.astype(int), X[0, :2], reduction="add")
    yield case("TensorScatterAdd", [MATRIX, rows, X[0, :2]], want)
    yield case("ScatterElements", [MATRIX, places, X[0, :2]], onnx("ScatterElements", MATRIX, places, X[0, :2]))
    yield case("SparseToDense", [ints([1, 3]), ints([4]), floats([5, 6]), floats([-1])], [-1.0, 5, -1, 6])
    yield case("InvertPermutation", [ints([2, 0, 1])], [1, 2, 0])
    yield case("UnsortedSegmentSum", [X[0], ints([1, -1, 1]), ints([2])], [ROW * 0, X[0, 0] + X[0, 2]])
    yield case("OneHot", [ints([1, -1]), ints([3]), floats([5]), floats([2])], [[2.0, 2], [5, 2], [2, 2]], axis=0)
    yield case("OneHot", [ints([1, -1]), ints([3]), floats([2, 5])], [[2.0, 5, 2], [2, 2, 5]], axis=-1)
    yield case("TopKFusion", [X, ints([2])], *onnx("TopK", X, np.array([2]), outputs=2, axis=1), axis=1)
    yield case("Unique", [floats([4, 1, 4, 2, 1])], [4.0, 1, 2], [0, 1, 0, 2, 1])
    yield case("NonZero", [X > 0], np.nonzero(X > 0))
    want = onnx("CumSum", X, ints(1), exclusive=1, reverse=1)
    yield case("CumSum", [X, ints([1])], want, exclusive=True, reverse=True)
    want = onnx("ReverseSequence", X, np.array([2, 3]), batch_axis=0, time_axis=1)
    yield case("ReverseSequence", [X, ints([2, 3])], want, seq_dim=1, batch_dim=0)
    yield case("Triu", [X, ints([1])], np.triu(X, 1))
    yield case("Tril", [X], np.tril(X))


FAMILIES = activations, functions, elementwise, images, products, normalization, reductions, layout, sources, indexing
CASES = [each for family in FAMILIES for each in family()]


@pytest.mark.parametrize("each", CASES, ids=lambda each: each.primitive)
def test_primitive(each, tmp_path):
    each.check(tmp_path)
