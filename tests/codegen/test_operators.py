"""Each C operator against the NumPy reference, in float32 and in each runtime's 8-bit arithmetic."""

import itertools

import numpy as np
import pytest

from mslite_tool.codegen.emitters import EMITTERS
from mslite_tool.codegen.project import write_project
from mslite_tool.graph import Quant, Rounding, Tensor
from mslite_tool.tensorio.reading import read_tensors
from tests.codegen.sheet import STORAGES, Sheet, assert_matches_reference
from tests.codegen.tools import succeed

FLOATS = Tensor("", np.dtype(np.float32))
UNARY = "abs ceil cos erf exp floor log neg reciprocal round rsqrt sigmoid silu sin softplus sqrt square tanh convert"
BINARY = "add sub mul div floor_div floor_mod pow minimum maximum squared_difference prelu"


def unary(s):
    x = s.x(4, 100)
    for op in UNARY.split():
        s.add(op, x)
    s.add("clip", x, low=0.0, high=6.0)
    s.add("clip", x, low=-1.0, like=s.builder.tensors[x])
    s.add("leaky_relu", x, alpha=0.1)
    s.add("elu", x, alpha=1.5, gamma=1.1)
    s.add("hard_sigmoid", x, alpha=0.2, beta=0.4)
    s.add("hard_swish", x)
    s.add("gelu", x)
    s.add("gelu", x, approximate=True)
    s.add("round_to_half", x)
    s.add("cast", x, to=np.dtype(np.float32))
    s.add("convert", x, like=FLOATS)
    if s.is_quantized:
        s.add("rescale_part", x)
        ties = Tensor("", np.dtype(s.storage.dtype), quant=Quant.of(0.25, 3, s.storage.rounding))
        s.add("convert", s.feed(np.arange(-40, 40, 0.125, np.float32)), like=ties)
        s.add("convert", s.feed(s.values((3, 4, 5)), s.quant(channels=4, axis=1)), like=FLOATS)


def binary(s):
    shapes = [((40, 50), (40, 50)), ((2, 1, 9, 4), (3, 1, 4)), ((), (500,))]
    for op, (a, b) in itertools.product(BINARY.split(), shapes):
        s.add(op, s.x(*a), s.x(*b))
    s.add("mul", s.x(3, 70), s.w(70))
    x = s.x(300)
    s.add("add", x, x)
    if s.is_quantized:
        s.add("div", x, s.x(300), like=Tensor("", np.dtype(s.storage.dtype), quant=s.quant(span=4000)))


def products(s):
    last = {"channels_last": True}
    s.add("conv", s.x(2, 3, 9, 8), s.w(5, 3, 3, 2, axis=0), s.bias(5), pads=((1, 2), (0, 1)), strides=(2, 1))
    s.add("conv", s.x(1, 9, 8, 6), s.w(4, 3, 3, 3), None, pads="same", dilations=(2, 1), groups=2, **last)
    s.add("conv", s.x(2, 7, 7, 3), s.w(6, 1, 3, 3, axis=0), s.bias(6), pads="same", strides=(2, 2), **last)
    s.add("conv", s.x(2, 4, 11), s.x(3, 4, 3), s.bias(3), pads="same_lower", strides=(2,))
    s.add("conv", s.x(1, 11, 4), s.w(3, 4, 2), **last)
    s.add("conv_transpose", s.x(2, 3, 4, 5), s.w(3, 2, 3, 2, axis=1), s.bias(2), strides=(2, 3), output_padding=(1, 0))
    s.add("conv_transpose", s.x(1, 4, 5, 4), s.w(4, 3, 3, 3), strides=(2, 2), pads="same", groups=2, **last)
    s.add("conv_transpose", s.x(1, 3, 6), s.w(3, 1, 3, axis=0), pads=((1, 2),), dilations=(2,), groups=3)
    s.add("dense", s.x(4, 3, 2, 5), s.w(70, 10, axis=0), s.bias(70))
    s.add("dense", s.x(2, 3, 9), s.w(4, 9), keep_dims=True)
    s.add("dense", s.feed(np.float32([[1, -2, 3]])), s.w(4, 3, axis=0), like=FLOATS)
    s.add("matmul", s.x(2, 3, 7), s.w(7, 5, axis=1), s.bias(5))
    s.add("matmul", s.x(7, 3), s.w(5, 7, axis=0), s.bias((3, 1)), transpose_a=True, transpose_b=True)
    for a, b in [((2, 1, 3, 4), (5, 4, 6)), ((4,), (2, 4, 3)), ((2, 3, 4), (4,)), ((4,), (4,))]:
        s.add("matmul", s.x(*a), s.x(*b))


def windows(s):
    for kind in ("max", "average", "l2"):
        x = s.x(2, 9, 10, 3)
        same = s.builder.tensors[x]
        s.add("pool", x, kind=kind, kernel=(2, 3), strides=(1, 2), pads="same", channels_last=True, like=same)
        s.add(
            "pool", x, kind=kind, kernel=(3, 2), strides=(2, 2), pads=((1, 1), (0, 0)), ceil_mode=True, count_pads=True
        )
        s.add("pool", x, kind=kind)
        s.add("pool", s.x(1, 2, 12), kind=kind, kernel=(2,), dilations=(2,))
    for kind, axes in itertools.product(("mean", "sum", "max", "min", "prod"), ([1, 2], [-1], [0, 3], None)):
        s.add("reduce", s.x(2, 3, 4, 3), axes, kind=kind, keep_dims=axes == [1, 2])


def normalization(s):
    statistics = [s.random.uniform(0.5, 2, 3).astype(np.float32) for _ in range(4)]
    s.add("batch_norm", s.x(2, 3, 4, 5), *statistics, epsilon=1e-3, axis=1)
    s.add("batch_norm", s.x(2, 4, 3), None, None, *statistics[2:], epsilon=1e-5, axis=-1)
    for axis, beta in itertools.product((-1, 1), (0.7, 1.0)):
        result = Tensor("", np.dtype(s.storage.dtype), quant=s.quant(span=1))
        s.add("softmax", s.x(20, 7, 6), axis=axis, beta=beta, like=result)
    if s.storage.rounding is not Rounding.TFLITE:
        s.add("log_softmax", s.x(3, 4, 5), axis=1)


def movement(s):
    x = s.x(2, 4, 6, 4)
    s.add("identity", x)
    s.add("flatten", s.add("reshape", x, [4, -1, 3]))
    s.add("squeeze", s.add("unsqueeze", x, [1]))
    s.add("split_heads", s.add("reshape", x, [1, -1, 6]), heads=2)
    s.add("label_columns", s.add("reshape", x, [-1, 3]), labels=(7, 8, 9))
    s.add("transpose", x, [3, 1, 0, 2])
    s.add("reverse", x, [1, 3])
    s.add("expand", s.x(3, 1), [2, 3, 4])
    s.add("tile", s.x(2, 3), [2, 3])
    s.add("slice", x, [3, 1], [0, 5], [1, 2], [-2, 3])
    s.add("slice_by_size", x, [1, 0, 0, 0], [1, -1, -1, -1])
    s.add("strided_slice", x, [1, 2, 3, 1], [2, 3, 4, 2], shrink_mask=15)
    s.add("split", x, [2], [1, 0, 5], count=3, results=3)
    s.add("unstack", x, axis=0, results=2)
    s.add("depth_to_space", x, block=2)
    s.add("space_to_depth", x, block=2, channels_last=True)
    s.add("batch_to_space", s.add("space_to_batch", x, [2, 3]), [3, 2])
    s.add("concat", x, s.x(2, 4, 0, 4), s.w(2, 4, 1, 4), x, axis=-2)
    s.add("concat", s.feed(np.int64([2**40, -5])), np.int64([-(2**63)]), axis=0)
    s.add("pad", x, [[0, 0], [1, 2], [-1, 1], [0, 3]], s.values(()))
    s.add("pad", x, [[0, -1], [0, 0], [-2, 0], [0, 0]])
    for mode in ("reflect", "symmetric", "edge", "wrap"):
        s.add("pad", s.x(1, 3, 4), [[1, 1], [7, 2], [0, 9]], mode=mode)


def resize(s):
    x = s.x(2, 5, 7, 3)
    for mode, coordinates in itertools.product(
        ("nearest", "linear", "cubic"), ("half_pixel", "align_corners", "asymmetric")
    ):
        s.add("resize", x, [9, 4], axes=(1, 2), mode=mode, coordinates=coordinates, like=s.builder.tensors[x])
    s.add("resize", s.x(2, 3, 4), None, np.float32([1, 2.5, 0.5]), mode="cubic")
    s.add("resize", s.x(2, 3, 4, 6), None, np.float32([1, 1, 2.5, 0.5]), mode="linear")
    s.add("resize", s.x(2, 3), [2, 3])


def detection(s):
    anchors = s.random.uniform(0.2, 0.6, (60, 4)).astype(np.float32)
    scores = s.x(1, 60, 4) if s.is_quantized else s.feed(s.values((1, 60, 4)).round())  # with many ties
    common = {"scales": (10, 10, 5, 5), "score_threshold": 0.5, "iou_threshold": 0.4, "results": 4, "like": FLOATS}
    for options in (
        {"num_classes": 3, "max_detections": 5, "classes_per_detection": 2},
        {"num_classes": 4, "max_detections": 70},
        {"num_classes": 3, "max_detections": 6, "detections_per_class": 3, "regular": True},
        {"num_classes": 4, "max_detections": 200, "regular": True},
    ):
        s.add("detection_postprocess", s.x(1, 60, 4), scores, anchors, **common, **options)


def hybrid(s):
    if s.is_quantized:
        return
    x = s.feed(s.values((3, 40)) * np.float32([[1], [0], [50]]))
    for symmetric in (True, False):
        steps, scales = s.add("tflite_dynamic_quantize", x, symmetric=symmetric, results=2)
        sums = s.add("dense", steps, s.random.integers(-127, 128, (5, 40)).astype(np.float32))
        s.add("scale_sums", sums, scales, s.values(5), s.values(5) if symmetric else None, in_turn=symmetric)


FAMILIES = [unary, binary, products, windows, normalization, movement, resize, detection, hybrid]


def every_operator(storage, seed=0):
    sheet = Sheet(storage, seed)
    for family in FAMILIES:
        family(sheet)
    return sheet


def dumped(sheet, link, folder, outputs=None):
    project = write_project(graph := sheet.graph(outputs), sheet.feeds, folder)
    succeed(link(folder), *project.inputs, "--dump", "dump.txt", cwd=folder)
    return read_tensors(folder / "dump.txt"), graph, sheet.feeds


@pytest.mark.parametrize("storage", STORAGES)
def test_each_operator_matches_its_reference(storage, link, tmp_path):
    """With one output, every other result gives its memory to later layers, and many work in place."""
    sheet = every_operator(STORAGES[storage])
    assert_matches_reference(*dumped(sheet, link, tmp_path, sheet.outputs[-1:]))


def test_prelu_multiplies_its_scales_in_double_precision(link, tmp_path):
    """With these scales, single precision changes a few of the results."""
    s, values = Sheet(STORAGES["tflite-int8"]), np.arange(-128, 128, dtype=np.int8)
    x, slope, y = (Quant.of(scale, 0, Rounding.TFLITE) for scale in (0.0523, 0.0073, 0.0551))
    s.add("prelu", s.feed(values[:, None], x), s.feed(values, slope), like=Tensor("", values.dtype, quant=y))
    assert_matches_reference(*dumped(s, link, tmp_path))


def test_no_emitter_is_left_out():
    """The LSTM is in test_tflite.py."""
    sheets = (every_operator(STORAGES[storage]) for storage in ("float32", "tflite-int8"))
    assert {layer.type for sheet in sheets for layer in sheet.graph().layers} | {"tflite_lstm"} == set(EMITTERS)


def test_nan_and_infinity_pass_as_they_do_in_the_reference(link, tmp_path):
    s = Sheet()
    values = np.float32([np.nan, 1, np.inf, -2, -np.inf, 0, 7e4, 65519, 3e-8, -6e-5, 1e-45, 3e38])
    x, image = s.feed(values), s.feed(values.reshape(1, 1, 6, 2))
    for op in (*UNARY.split(), "hard_sigmoid", "elu", "round_to_half"):
        s.add(op, x)
    s.add("clip", x, low=0.0, high=6.0)
    for op in ("maximum", "minimum", "mul", "prelu"):
        s.add(op, x, values[::-1].copy())
    s.add("pool", image, kind="max", kernel=(1, 2))
    s.add("reduce", image, [3], kind="max")
    s.add("softmax", image)
    s.add("conv", image, np.float32([[[[1.5]]]]))
    s.add("convert", x, like=Tensor("", np.dtype(np.int8), quant=Quant.of(0.1, 5, Rounding.TFLITE)))
    assert_matches_reference(*dumped(s, link, tmp_path))
