import numpy as np
import pytest
from numpy import float32, int8, int16, int32, uint8

from tests.importers.tflite.files import (
    Net,
    Op,
    Tensor,
    activation,
    constant,
    fed,
    ints,
    options,
    result,
    some_quant,
    values,
)

EIGHT_BIT = [int8, uint8]
QUANTIZED = [int8, uint8, int16]


def each(table):
    return [(kind, dtype) for kinds, dtypes in table.items() for kind in kinds.split() for dtype in dtypes]


def every_value(rng, dtype, span=8.0):
    """All that an 8-bit type holds, or many values of a wider one."""
    if np.dtype(dtype).itemsize > 1:
        return activation(rng, dtype, (4096,), span)
    return fed(np.arange(256).astype(dtype), some_quant(rng, dtype, span))


def every_pair(rng, dtype):
    first, second = every_value(rng, dtype), every_value(rng, dtype)
    return fed(first.value[:256, None], first.quant), fed(second.value[:256], second.quant)


@pytest.mark.parametrize(
    ("kind", "dtype"), each({"ADD SUB MUL": [*QUANTIZED, float32, int32], "DIV": [*EIGHT_BIT, float32, int32]})
)
def test_arithmetic(check, rng, kind, dtype):
    a, b = every_pair(rng, dtype)
    if kind == "DIV":
        b = fed(b.value[b.value != (b.quant or (0, 0))[1]], b.quant)
    table = options(kind.title(), fusedActivationFunction=rng.integers(4))
    if hasattr(table, "potScaleInt16"):
        table.potScaleInt16 = False
    check(Op(kind, [a, b], [result(rng, dtype, 16)], table))


@pytest.mark.parametrize(
    ("kind", "dtype"),
    each({"SQUARED_DIFFERENCE": [int8, float32, int32], "PRELU": [*EIGHT_BIT, float32], "ATAN2": [float32]}),
)
def test_functions_of_two(check, rng, kind, dtype):
    a, b = every_pair(rng, dtype)
    a, b = (fed(np.broadcast_to(x.value, (256, 256)).copy(), x.quant) for x in (a, b))
    check(Op(kind, [a, b], [result(rng, dtype, 30)]))


@pytest.mark.parametrize(
    ("x", "slope", "y_scale"),
    [
        (fed(int8([-59, -51]), (0.027, 0)), fed(int8([51, 59]), (0.067, 0)), 0.11),
        (fed(int8([9, 27]), (0.011, 0)), fed(int8([1, 1]), (0.067, 0)), 0.018),
    ],
    ids=["below zero", "above zero"],
)
def test_prelu_widens_its_scales_before_multiplying_them(check, x, slope, y_scale):
    """With factors worked out in float32, each result would be a step away."""
    check(Op("PRELU", [x, slope], [Tensor(int8, quant=(y_scale, 0))]))


@pytest.mark.parametrize(("kind", "dtype"), each({"MAXIMUM MINIMUM": [*QUANTIZED, float32, int32]}))
def test_extremes(check, rng, kind, dtype):
    a, b = every_pair(rng, dtype)
    check(Op(kind, [a, fed(b.value, a.quant)], [a.like()]))


@pytest.mark.parametrize(
    ("kind", "dtype"), each({"EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL": [*EIGHT_BIT, int32]})
)
def test_comparisons(check, rng, kind, dtype):
    check(Op(kind, every_pair(rng, dtype), [Tensor(bool)]))


@pytest.mark.parametrize(
    ("kind", "dtype"), each({"FLOOR_DIV FLOOR_MOD": [float32, int32], "BITWISE_XOR RIGHT_SHIFT": [int32]})
)
def test_whole_number_functions(check, rng, kind, dtype):
    a, b = values(rng, dtype, (2, 50))
    check(Op(kind, [fed(a), fed(np.where(b == 0, 1, b))], [Tensor(dtype)]))


@pytest.mark.parametrize(
    ("kind", "dtype"),
    each(
        {
            "RELU RELU6": [*QUANTIZED, float32],
            "RELU_N1_TO_1 RELU_0_TO_1 HARD_SWISH": [*EIGHT_BIT, float32],
            "ABS EXP": [int8, int16, float32],
            "ELU": [int8, float32],
            "CEIL FLOOR ROUND NEG SIGN SIN COS SQUARE": [float32],
        }
    ),
)
def test_functions_of_one(check, rng, kind, dtype):
    check(Op(kind, [every_value(rng, dtype, rng.choice([2, 8, 100]))], [result(rng, dtype, 20)]))


@pytest.mark.parametrize(("kind", "dtype"), each({"LOG RSQRT SQRT": [int8, int16, float32]}))
def test_functions_of_positive_values(check, rng, kind, dtype):
    x = every_value(rng, dtype)
    check(Op(kind, [fed(x.value[x.value >= (x.quant or (0, 0))[1]], x.quant)], [result(rng, dtype)]))


@pytest.mark.parametrize("dtype", [*QUANTIZED, float32])
def test_leaky_relu(check, rng, dtype):
    check(Op("LEAKY_RELU", [every_value(rng, dtype)], [result(rng, dtype)], options("LeakyRelu", alpha=rng.uniform())))


@pytest.mark.parametrize("dtype", [*QUANTIZED, float32])
@pytest.mark.parametrize("approximate", [False, True])
def test_gelu(check, rng, dtype, approximate):
    op = Op("GELU", [every_value(rng, dtype)], [result(rng, dtype)], options("Gelu", approximate=approximate))
    check(op)


def test_int16_gelu_is_tabulated_in_single_precision(check):
    """This value is on a knot of the table, which double precision would move by a step."""
    check(Op("GELU", [fed(int16([8704]), (0.00011, 0))], [Tensor(int16, quant=(0.00039, 0))], options("Gelu")))


@pytest.mark.parametrize(
    ("kind", "dtype", "quant"),
    [
        ("LOGISTIC", int8, (1 / 256, -128)),
        ("LOGISTIC", uint8, (1 / 256, 0)),
        ("LOGISTIC", int16, (2**-15, 0)),
        ("LOGISTIC", float32, None),
        ("TANH", int8, (1 / 128, 0)),
        ("TANH", uint8, (1 / 128, 128)),
        ("TANH", int16, (2**-15, 0)),
        ("TANH", float32, None),
    ],
)
def test_squashing_functions(check, rng, kind, dtype, quant):
    check(Op(kind, [every_value(rng, dtype, 16)], [Tensor(dtype, quant=quant)]))


@pytest.mark.parametrize(
    ("source", "target"),
    [(float32, t) for t in QUANTIZED]
    + [(s, t) for s in EIGHT_BIT for t in QUANTIZED]
    + [(int16, int8), (int16, int16)],
)
def test_quantize(check, rng, source, target):
    check(Op("QUANTIZE", [every_value(rng, source)], [result(rng, target)]))


@pytest.mark.parametrize("dtype", [*QUANTIZED, np.float16])
def test_dequantize(check, rng, dtype):
    check(Op("DEQUANTIZE", [every_value(rng, dtype)], [Tensor(float32)]), tolerance=0)


def test_dequantize_per_channel(check, rng):
    weights = constant(values(rng, int8, (2, 3, 4)), (rng.uniform(size=3), [1, 2, 3], 1))
    check(Op("DEQUANTIZE", [weights], [Tensor(float32)]), tolerance=0)


@pytest.mark.parametrize(("source", "target"), [(float32, int32), (int32, bool), (int32, np.int64), (uint8, float32)])
def test_cast(check, rng, source, target):
    check(Op("CAST", [fed(values(rng, source, (20,)) * 5)], [Tensor(target)]))


@pytest.mark.parametrize(("source", "target"), [(float32, int32), (int32, uint8), (uint8, int32)])
def test_bitcast(check, rng, source, target):
    check(Op("BITCAST", [fed(values(rng, source, (3, 4)))], [Tensor(target)]))


@pytest.mark.parametrize(("kind", "shape"), [("SELECT", (3,)), ("SELECT", (3, 3)), ("SELECT_V2", (3,))])
@pytest.mark.parametrize("dtype", [float32, int8])
def test_select(check, rng, kind, shape, dtype):
    a = activation(rng, dtype, (3, 3))
    check(Op(kind, [fed(rng.random(shape) < 0.5), a, fed(values(rng, dtype, (3, 3)), a.quant)], [a.like()]))


@pytest.mark.parametrize(("kind", "count"), [("LOGICAL_NOT", 1), ("LOGICAL_AND", 2), ("LOGICAL_OR", 2)])
def test_logic(check, kind, count):
    inputs = [fed([False, False, True, True]), fed([False, True, False, True])]
    check(Op(kind, inputs[:count], [Tensor(bool)]))


def test_pow(check):
    check(Op("POW", [fed(float32([2, 0.5, -3, 0])), fed(float32([1.5, -2, 3, 0]))], [Tensor(float32)]))


def test_add_n(check, rng):
    check(Op("ADD_N", [activation(rng, float32, (2, 3)) for _ in range(3)], [Tensor(float32)]))


def test_fake_quant(check, rng):
    table = options("FakeQuant", min=-rng.uniform(), max=rng.uniform(), numBits=6)
    check(Op("FAKE_QUANT", [every_value(rng, float32)], [Tensor(float32)], table))


@pytest.mark.parametrize("part", ["REAL", "IMAG", "COMPLEX_ABS"])
def test_spectrum(check, rng, part):
    spectrum = Tensor(np.complex64)
    transform = Op("RFFT2D", [activation(rng, float32, (2, 3, 20)), ints(4, 16)], [spectrum])
    check(Net([transform, Op(part, [spectrum], [Tensor(float32)])]))
