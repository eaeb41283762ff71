"""Single operators against ONNX Runtime, in the forms that the standard's own tests leave out."""

import itertools

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import mslite_tool
from tests.importers.onnx.models import assert_matches_onnxruntime, floats, ints, noise, on_onnxruntime, one_node, saved

IMAGE, ROWS = noise(2, 4, 5, 6), noise(3, 5, 8)
CHANNELS = [noise(4, seed=1), noise(4, seed=2), noise(4, seed=3), np.abs(noise(4))]
SPECIAL = floats(np.nan, np.inf, -np.inf, 0, -2.5, 1.5)
BOXES, SCORES = np.abs(noise(2, 40, 4)), np.abs(noise(2, 3, 40))


def case(kind, *inputs, **options):
    return pytest.param(kind, inputs, options, id=kind)


CASES = [
    case("Clip", IMAGE, opset=9, min=-0.5),
    case("Clip", IMAGE, None, np.float32(0.5)),
    case("Clip", noise(9, dtype=np.int64), np.int64(-5), np.int64(300)),
    case("Clip", IMAGE, np.float32(1), np.float32(-1)),
    case("Div", noise(20, dtype=np.int32), np.int32(-7)),
    case("Mod", noise(20, dtype=np.int64), np.int64(-7)),
    case("Pow", IMAGE, np.int64(3)),
    case("Pow", noise(6, dtype=np.int32), np.float32(2)),
    case("Mean", IMAGE, noise(5, 1), noise(6)),
    case("Max", SPECIAL, floats(0)),
    case("Sum", IMAGE),
    case("PRelu", IMAGE, noise(4, 1, 1)),
    case("Celu", IMAGE, alpha=0.3),
    case("IsInf", SPECIAL.astype(np.float64), detect_positive=0),
    case("Cast", SPECIAL[1:], to=9),
    case("Dropout", IMAGE, opset=9, ratio=0.3),
    case("Pad", IMAGE, opset=9, pads=[0, 0, 1, -1, 0, 0, 2, 3], value=1.5),
    *(
        case("Pad", IMAGE, ints(1, 2, 3, 1), None, ints(-1, 2), mode=mode, opset=19)
        for mode in ("reflect", "edge", "wrap")
    ),
    case("Slice", IMAGE, opset=9, starts=[1, -3], ends=[9, -1], axes=[1, 3]),
    case("Slice", IMAGE, ints(-1, -99), ints(-(2**63), -(2**63)), ints(2, 3), ints(-2, -1)),
    case("Split", IMAGE, outputs=2, opset=11, axis=-1, split=[2, 4]),
    case("Split", noise(7, 2), outputs=3, num_outputs=3),
    case("Squeeze", noise(1, 3, 1), opset=11, axes=[-1]),
    case("Unsqueeze", noise(3), opset=11, axes=[-1, 0]),
    case("Reshape", IMAGE, ints(0, -1, 3)),
    case("Gather", IMAGE, np.int64(-1), axis=2),
    case("Size", np.float32(1)),
    case("TopK", np.round(ROWS), outputs=2, opset=9, k=3, axis=1),
    case("NonZero", np.round(ROWS)),
    *(case(kind, IMAGE, opset=11, axis=1) for kind in ("Softmax", "LogSoftmax", "Hardmax")),
    case("ReduceMean", noise(4, 5, dtype=np.int32), opset=11, axes=[1]),
    case("ReduceSum", IMAGE, noop_with_empty_axes=1),
    case("ReduceLogSumExp", 100 * IMAGE, ints(1, -1), keepdims=0),
    case("BatchNormalization", IMAGE, *CHANNELS, opset=9),
    case("BatchNormalization", noise(3, 4), *CHANNELS),
    case("BatchNormalization", noise(3, 4, 2), *(np.abs(noise(4, 2, seed=s)) for s in range(4)), opset=7, spatial=0),
    case("InstanceNormalization", noise(2, 4, 9), *CHANNELS[:2]),
    case("GroupNormalization", IMAGE, *CHANNELS[:2], num_groups=2, opset=21),
    case("LayerNormalization", ROWS, noise(8), noise(8, seed=1)),
    case("RMSNormalization", ROWS, noise(5, 8), axis=1, opset=23),
    case("SimplifiedLayerNormalization", ROWS, noise(8)),
    case("LpNormalization", np.round(ROWS / 3), p=1),
    case("LRN", IMAGE, size=3, alpha=0.5),
    case("GlobalLpPool", IMAGE, p=3),
    case("Gemm", noise(5, 3), noise(4, 5), noise(3, 1), transA=1, transB=1, alpha=0.5, beta=2.0),
    case("MatMul", noise(8), noise(3, 8, 2)),
    case("MatMul", ROWS, noise(8)),
    case("Einsum", ROWS, noise(8, 2), equation="...j, jk"),
    case("Einsum", ROWS, noise(3, 7, 8), equation="bqd,bkd->bkq"),
    case("Upsample", IMAGE, opset=7, scales=[1.0, 1.0, 2.0, 1.5]),
    case("Upsample", IMAGE, floats(1, 1, 2, 3), opset=9, mode="linear"),
    case("Resize", IMAGE, floats(1, 1, 0.6, 1.7), opset=10),
    *(
        case("GridSample", IMAGE, noise(2, 3, 7, 2), mode=mode, padding_mode=padding, align_corners=corners)
        for mode, padding, corners in itertools.product(
            ("bilinear", "nearest", "bicubic"), ("zeros", "border", "reflection"), (0, 1)
        )
    ),
    *(case("NonMaxSuppression", BOXES, SCORES, ints(9), floats(0.2), floats(0.4), center_point_box=c) for c in (0, 1)),
    case("ai.onnx.ml.Scaler", ints(1, 2, 3)[None], offset=[0.5], scale=[0.3]),
    case("ai.onnx.ml.Scaler", noise(4, 3), offset=[0.5, 1.0, 2.0], scale=[0.3, 1.0, 2.0]),
    case("ai.onnx.ml.Normalizer", np.vstack([noise(4, 3), floats(0, -1, -2)]), norm="MAX"),
    case("com.microsoft.Gelu", ROWS),
    case("com.microsoft.BiasGelu", ROWS, noise(8)),
    case("com.microsoft.FastGelu", ROWS),
    case("com.microsoft.QuickGelu", ROWS),
    case("com.microsoft.FusedMatMul", ROWS, noise(3, 2, 8), transB=1, alpha=0.25),
    case("com.microsoft.SkipLayerNormalization", ROWS, -ROWS / 3, noise(8), noise(8, seed=1), noise(8, seed=2)),
]


@pytest.mark.parametrize(("kind", "inputs", "options"), CASES)
def test_operator(tmp_path, kind, inputs, options):
    assert_matches_onnxruntime(tmp_path, *one_node(kind, *inputs, **options))


@pytest.mark.parametrize(
    ("kind", "inputs", "options"),
    [
        case("Conv", IMAGE, noise(3, 4, 3, 3), noise(3)),
        case("Clip", IMAGE, np.float32(0), np.float32(0.5)),
        case("ReduceL2", 1000 * ROWS, axes=[2], opset=13),  # the squares would overflow float16
        case("InstanceNormalization", IMAGE, *CHANNELS[:2]),
        case("Greater", IMAGE, np.float32(0.1)),
        case("Transpose", IMAGE),
    ],
)
def test_half_precision_layers_round_once(tmp_path, kind, inputs, options):
    halves = (x.astype(np.float16) for x in inputs)
    assert_matches_onnxruntime(tmp_path, *one_node(kind, *halves, **options), tolerance=2**-10)


@st.composite
def windows(draw, dilated=True):
    """An image's extents, and the attributes of a window that fits it."""
    rank = draw(st.integers(1, 3))

    def per_axis(low, high):
        return draw(st.lists(st.integers(low, high), min_size=rank, max_size=rank))

    attributes = {"kernel_shape": (kernel := per_axis(1, 3)), "strides": per_axis(1, 3)}
    if auto_pad := draw(st.sampled_from([None, None, "SAME_UPPER", "SAME_LOWER", "VALID"])):
        return per_axis(5, 8), attributes | {"auto_pad": auto_pad}
    pads = [draw(st.integers(0, k - 1)) for k in kernel * 2]
    return per_axis(5, 8), attributes | {"pads": pads, "dilations": per_axis(1, 2 if dilated else 1)}


@given(windows(), st.integers(1, 3), st.integers(1, 2))
def test_conv(tmp_path, window, groups, taken):
    image, attributes = window
    x, w = noise(2, groups * taken, *image), noise(groups * 2, taken, *attributes["kernel_shape"])
    assert_matches_onnxruntime(tmp_path, *one_node("Conv", x, w, noise(groups * 2), group=groups, **attributes))


@given(windows(), st.integers(1, 2), st.sampled_from(["output_padding", "output_shape", None]))
def test_conv_transpose(tmp_path, window, groups, extra):
    image, attributes = window
    kernel, strides = attributes["kernel_shape"], attributes["strides"]
    if "SAME" in attributes.get("auto_pad", ""):  # ONNX Runtime departs from the standard otherwise
        assume(all(k >= s for k, s in zip(kernel, strides, strict=True)))
    if extra == "output_padding":
        attributes[extra] = [s - 1 for s in strides]
    elif extra:
        attributes[extra] = [(n - 1) * s + k - 1 for n, s, k in zip(image, strides, kernel, strict=True)]
    x, w = noise(2, groups * 2, *image), noise(groups * 2, 3, *kernel)
    model = one_node("ConvTranspose", x, w, noise(groups * 3), group=groups, **attributes)
    assert_matches_onnxruntime(tmp_path, *model)


POOLS = [
    ("MaxPool", {}),
    ("MaxPool", {"outputs": 2}),
    ("MaxPool", {"outputs": 2, "storage_order": 1}),
    ("AveragePool", {}),
    ("AveragePool", {"count_include_pad": 1}),
    ("LpPool", {"p": 3}),
]


@settings(max_examples=100)
@given(windows(), st.sampled_from(POOLS), st.integers(0, 1))
def test_pool(tmp_path, window, pool, ceil_mode):
    (image, attributes), (kind, options) = window, pool
    if "SAME" in attributes.get("auto_pad", ""):  # ONNX Runtime pads by a negative amount otherwise
        assume(all(k >= s for k, s in zip(attributes["kernel_shape"], attributes["strides"], strict=True)))
    if ceil_mode and "count_include_pad" in options:  # ONNX Runtime fails the standard's test otherwise: see test_edges
        assume(max(attributes.get("dilations", [1])) == 1)
    model = one_node(kind, noise(2, 3, *image), ceil_mode=ceil_mode, opset=22, **attributes, **options)
    assert_matches_onnxruntime(tmp_path, *model)


@settings(max_examples=150)
@given(
    st.tuples(st.integers(1, 12), st.integers(1, 12)),
    st.tuples(st.integers(1, 20), st.integers(1, 20)),
    st.sampled_from([None, 0.5, 0.6, 0.7, 1.2, 1.5, 2, 3]),
    st.sampled_from(["nearest", "linear", "cubic"]),
    st.sampled_from(["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "half_pixel_symmetric"]),
    st.sampled_from(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
)
def test_resize(tmp_path, old, new, scale, mode, coordinates, nearest):
    assume(scale is None or (min(old) * scale >= 1 and all(int(n * scale) != n for n in old)))
    target = (None, ints(1, 2, *new)) if scale is None else (floats(1, 1, scale, scale),)
    attributes = {"mode": mode, "coordinate_transformation_mode": coordinates, "nearest_mode": nearest}
    assert_matches_onnxruntime(tmp_path, *one_node("Resize", noise(1, 2, *old), None, *target, opset=19, **attributes))


@given(
    st.tuples(st.integers(2, 30), st.integers(2, 30)),
    st.tuples(st.integers(2, 20), st.integers(2, 20)),
    st.sampled_from(["linear", "cubic"]),
    st.sampled_from(["stretch", "not_larger", "not_smaller"]),
    st.integers(0, 1),
)
def test_resize_with_antialiasing(tmp_path, old, new, mode, policy, exclude):
    assume(policy != "not_larger" or min(old) * min(new) >= max(old))
    scale = (min if policy == "not_larger" else max)(np.divide(new, old))
    assume(policy == "stretch" or all(int(n * scale + 0.5) != n for n in old))  # ONNX Runtime would skip that axis
    attributes = {"mode": mode, "keep_aspect_ratio_policy": policy, "exclude_outside": exclude, "axes": [2, 3]}
    model = one_node("Resize", noise(1, 2, *old), None, None, ints(*new), opset=19, antialias=1, **attributes)
    assert_matches_onnxruntime(tmp_path, *model)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_an_antialiased_picture_is_rounded(tmp_path, mode):
    x = noise(1, 3, 40, 50, dtype=np.uint8) // 2 + 64
    model, feeds = one_node("Resize", x, None, None, ints(1, 3, 17, 23), opset=19, antialias=1, mode=mode)
    path = saved(model, tmp_path)
    error = mslite_tool.load(path).run(feeds)["y0"].astype(int) - on_onnxruntime(path, feeds)["y0"]
    assert np.abs(error).max() <= 1 and abs(error.mean()) < 0.05


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("samples", [0, 2])
@pytest.mark.parametrize("coordinates", [None, "half_pixel", "output_half_pixel"])
def test_roi_align(tmp_path, mode, samples, coordinates):
    corners = 12 + 10 * noise(9, 2)  # some boxes leave the image, and some are under a pixel
    boxes = np.hstack([corners, corners + 9 * noise(9, 2, seed=1) ** 2])
    attributes = {"mode": mode, "sampling_ratio": samples, "output_height": 3, "output_width": 2, "spatial_scale": 0.5}
    attributes |= {"coordinate_transformation_mode": coordinates, "opset": 16} if coordinates else {"opset": 10}
    assert_matches_onnxruntime(
        tmp_path, *one_node("RoiAlign", noise(2, 3, 11, 14), boxes, np.arange(9) % 2, **attributes)
    )


CELLS = [
    ("RNN", 1, {}),
    ("RNN", 1, {"activations": ["Relu"], "clip": 0.5}),
    ("GRU", 3, {}),
    ("GRU", 3, {"linear_before_reset": 1, "clip": 0.7}),
    ("GRU", 3, {"activations": ["HardSigmoid", "Softsign"], "activation_alpha": [0.3], "activation_beta": [0.4]}),
    ("LSTM", 4, {}),
    ("LSTM", 4, {"clip": 0.6}),
    ("LSTM", 4, {"input_forget": 1}),
    ("LSTM", 4, {"activations": ["Sigmoid", "LeakyRelu", "Elu"], "activation_alpha": [0.1, 0.8]}),
]


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(("kind", "gates", "options"), CELLS)
def test_recurrent(tmp_path, kind, gates, options, direction):
    ways, hidden, lstm = 1 + (direction == "bidirectional"), 5, kind == "LSTM"
    weights = [noise(ways, gates * hidden, 4), noise(ways, gates * hidden, hidden), noise(ways, 2 * gates * hidden)]
    states = [noise(ways, 3, hidden), noise(ways, 3, hidden, seed=1), noise(ways, 3 * hidden)][: 3 if lstm else 1]
    options = {key: value * ways if isinstance(value, list) else value for key, value in options.items()}
    inputs = noise(6, 3, 4), *(w / 2 for w in weights), np.array([6, 2, 4], np.int32), *states
    model = one_node(kind, *inputs, outputs=2 + lstm, hidden_size=hidden, direction=direction, **options)
    assert_matches_onnxruntime(tmp_path, *model)
