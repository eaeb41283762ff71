import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from kernels_cy.product import paired_lanes
from mslite_tool.graph import Quant, Rounding, Tensor
from mslite_tool.runtime.executor import Executor
from tests.kernels.harness import Net, check, integers, normal, rngs, shuffled, small, stored_as, widths, with_specials

bytes_ = st.sampled_from([np.int8, np.uint8])
dialects = st.sampled_from(list(Rounding))


@st.composite
def windows(draw, ranks=(1, 2, 2, 3)):
    """An image, a kernel and the attributes of a window that fits."""
    rank = draw(st.sampled_from(ranks))

    def each(*choices):
        return tuple(draw(st.sampled_from(choices)) for _ in range(rank))

    kernel, dilations = each(1, 2, 3, 3, 5), each(1, 1, 1, 2)
    room = (*each(0, 1, 4)[1:], draw(st.sampled_from([0, 3, 8, 23, 36])))
    image = tuple((k - 1) * d + 1 + extra for k, d, extra in zip(kernel, dilations, room, strict=True))
    pads = draw(st.sampled_from([(), "same", "same_lower", tuple(zip(each(0, 1, 3), each(0, 2), strict=True))]))
    attrs = {"strides": each(1, 1, 2, 3), "dilations": dilations, "pads": pads, "channels_last": draw(st.booleans())}
    return image, kernel, attrs


@st.composite
def channels(draw):
    """Groups, and the inputs and outputs of each: dense, grouped or depthwise."""
    dense, depthwise = (
        (1, draw(st.sampled_from([1, 3, 4, 9])), draw(widths)),
        (draw(widths), 1, draw(st.integers(1, 2))),
    )
    return draw(st.sampled_from([dense, depthwise, (draw(small), draw(small), draw(small))]))


def image_shape(image, depth, attrs):
    return (2, *image, depth) if attrs["channels_last"] else (2, depth, *image)


@given(rngs, windows(), channels(), st.booleans(), st.booleans())
def test_conv(rng, window, layout, special, constant):
    (image, kernel, attrs), (groups, taken, made), net = window, layout, Net()
    x, w = normal(rng, *image_shape(image, groups * taken, attrs)), normal(rng, groups * made, taken, *kernel)
    x = net.input(shuffled(rng, with_specials(rng, x) if special else x))
    y = net("conv", x, w if constant else net.input(w), normal(rng, groups * made), **attrs)
    check(net, net("clip", y, low=-3.0, high=6.0), tolerance=1e-5)


@pytest.mark.parametrize(("size", "stride"), [(3, 1), (3, 2), (5, 1), (5, 2), (7, 1)])
@pytest.mark.parametrize("depth", [8, 35])
def test_depthwise_edges_and_interior(size, stride, depth):
    rng, net = np.random.default_rng(0), Net()
    x, w = net.input(normal(rng, 1, depth, 9, 52)), normal(rng, depth, 1, size, size)
    check(net, net("hard_swish", net("conv", x, w, pads="same", strides=(stride, stride))))


@given(rngs, windows(), channels(), st.booleans())
def test_conv_transpose(rng, window, layout, special):
    (image, kernel, attrs), (groups, taken, made), net = window, layout, Net()
    assume(isinstance(attrs["pads"], str) or min(image) > 5 or not attrs["pads"])
    x, w = normal(rng, *image_shape(image, groups * taken, attrs)), normal(rng, groups * taken, made, *kernel)
    extra = tuple(int(rng.integers(stride)) for stride in attrs["strides"])
    x, bias = net.input(with_specials(rng, x) if special else x), normal(rng, groups * made)
    check(net, net("conv_transpose", x, w, bias, groups=groups, output_padding=extra, **attrs))


@given(rngs, st.sampled_from([(7, 7), (12, 19), (30, 33)]), st.sampled_from([48, 50, 65]), st.sampled_from([0, 1, 2]))
def test_winograd(rng, image, depth, pad):
    net = Net()
    x, w = net.input(normal(rng, 2, 67, *image)), normal(rng, depth, 67, 3, 3) / 25
    y = net("conv", x, w, normal(rng, depth), pads=((pad, 1), (1, pad)))
    skip = net.input(normal(rng, 2, depth, image[0] + pad - 1, image[1] + pad - 1))
    steps = check(net, net(str(rng.choice(["tanh", "clip"])), net("add", y, skip)), tolerance=5e-5)
    assert [step.kernel for step in steps] == ["winograd conv"]


@given(rngs, small, small, widths)
def test_conv_transpose_whose_blocks_do_not_overlap(rng, rows, columns, made):
    net = Net()
    x, w = net.input(normal(rng, 2, 5, 3, 4)), normal(rng, 5, made, rows, columns)
    y = net("conv_transpose", x, w, normal(rng, made), strides=(rows, columns))
    check(net, net("sigmoid", net("mul", y, normal(rng, made, 1, 1))))


def test_conv_transpose_spreads_a_nan_weight_no_further_than_it_reaches():
    net, w = Net(), np.ones((1, 1, 3), np.float32)
    w[0, 0, 0] = np.nan
    y = net("conv_transpose", net.input(np.ones((1, 1, 2), np.float32)), w)
    np.testing.assert_array_equal(Executor(net.graph(y)).run(net.feeds)[y].ravel(), [np.nan, np.nan, 2, 1])


def test_winograd_does_not_smear_non_finite_values():
    rng, net = np.random.default_rng(0), Net()
    x = net.input(with_specials(rng, normal(rng, 1, 64, 24, 24), 3))
    steps = check(net, net("conv", x, normal(rng, 64, 64, 3, 3), pads="same"))
    assert {step.kernel for step in steps} == {"conv"}


@given(rngs, st.integers(1, 14), widths, widths, st.booleans(), st.booleans(), st.booleans(), st.data())
def test_matmul(rng, rows, depth, columns, flip_a, flip_b, constant, data):
    batch_a, batch_b = data.draw(st.sampled_from([((), ()), ((3,), ()), ((), (2,)), ((2, 1), (3,)), ((2, 3), (2, 3))]))
    a = normal(rng, *batch_a, *(rows, depth)[:: -1 if flip_a else 1])
    b = normal(rng, *batch_b, *(depth, columns)[:: -1 if flip_b else 1])
    bias = data.draw(st.sampled_from([None, (), (columns,), (rows, 1), (rows, columns)]))
    net = Net()
    inputs = net.input(shuffled(rng, a)), b if constant else net.input(shuffled(rng, b))
    check(
        net,
        net("matmul", *inputs, None if bias is None else normal(rng, *bias), transpose_a=flip_a, transpose_b=flip_b),
    )


def test_product_with_many_blocks_and_panels():
    rng, net = np.random.default_rng(0), Net()
    check(net, net("dense", net.input(normal(rng, 461, 300)), normal(rng, 270, 300), normal(rng, 270)))


@given(rngs, small, small, widths, st.booleans(), st.booleans())
def test_lstm(rng, steps, batch, hidden, backward, has_state):
    net = Net()
    state = [net.input(normal(rng, batch, hidden)) if has_state else None for _ in range(2)]
    weights = normal(rng, 4 * hidden, 5), normal(rng, 4 * hidden, hidden) / hidden, normal(rng, 4 * hidden)
    x = net.input(normal(rng, steps, batch, 5))
    check(net, *net("lstm", x, *weights, *state, results=3, backward=backward, cell_clip=1.5))


def quantized_weights(net, rng, dtype, rounding, shape, axis):
    """int8 has a scale per channel, and uint8 a zero point."""
    if dtype is np.int8:
        quant = Quant.of(rng.uniform(0.005, 0.02, shape[axis]), 0, rounding, axis)
    else:
        quant = stored_as(rng, dtype, 0.01, rounding).quant
    return net.builder.constant(integers(rng, dtype, *shape), quant=quant)


@given(rngs, windows((1, 2, 2)), channels(), bytes_, dialects, st.sampled_from([0.25, 1e-4]))
def test_integer_conv(rng, window, layout, dtype, rounding, scale):
    (image, kernel, attrs), (groups, taken, made), net = window, layout, Net()
    x = integers(rng, dtype, *image_shape(image, groups * taken, attrs))
    x, like = net.input(x, stored_as(rng, dtype, 0.05, rounding)), stored_as(rng, dtype, scale, rounding)
    w = quantized_weights(net, rng, dtype, rounding, (groups * made, taken, *kernel), 0)
    y = net("conv", x, w, rng.integers(-5000, 5000, groups * made, np.int32), like=like, **attrs)
    check(net, net("clip", y, like=like, low=-8.0, high=6.0))


def kernels_on_this_cpu(net, y):
    return {step.kernel for step in Executor(net.graph(y)).profile(net.feeds).steps}


@given(rngs, st.sampled_from([(12, 19), (30, 33)]), st.sampled_from([32, 48]), st.integers(0, 7), bytes_, dialects)
def test_integer_winograd(rng, image, taken, pad, dtype, rounding):
    net, made = Net(), int(rng.choice([31, 40, 65]))
    x = net.input(shuffled(rng, integers(rng, dtype, 2, taken, *image)), stored_as(rng, dtype, 0.05, rounding))
    w = quantized_weights(net, rng, np.int8, rounding, (made, taken, 3, 3), 0)
    bias = rng.integers(-5000, 5000, made, np.int32) if rng.integers(2) else None
    y = net("conv", x, w, bias, like=stored_as(rng, dtype, 1, rounding), pads=((pad, 1), (1, pad)))
    check(net, y)
    assert ("winograd conv" in kernels_on_this_cpu(net, y)) == bool(paired_lanes())


@pytest.mark.parametrize(("taken", "fits"), [(112, True), (128, False)])
@pytest.mark.parametrize("weight", [-128, 127])
def test_integer_winograd_is_exact_up_to_the_largest_sums_that_it_takes(taken, fits, weight):
    """255 * 128 * 9 * 112 is just below 2^25. The signs of the second image give the largest transformed input."""
    net, whole = Net(), Quant.of(1, 0, Rounding.ONNX)
    x = np.full((2, taken, 18, 18), 255, np.uint8)
    x[1] *= np.outer(*[np.resize([1, 1, -1, -1], 18)] * 2) > 0
    w = net.builder.constant(np.full((32, taken, 3, 3), weight, np.int8), quant=whole)
    y = net("conv", net.input(x, Tensor("", quant=whole)), w, like=Tensor("", np.dtype(np.int32), quant=whole))
    check(net, y)
    assert ("winograd conv" in kernels_on_this_cpu(net, y)) == (fits and bool(paired_lanes()))


@given(rngs, windows((2,)), small, widths, bytes_)
def test_integer_conv_transpose(rng, window, taken, made, dtype):
    (image, kernel, attrs), net = window, Net()
    x = net.input(integers(rng, dtype, *image_shape(image, taken, attrs)), stored_as(rng, dtype, 0.05))
    w = quantized_weights(net, rng, dtype, Rounding.TFLITE, (taken, made, *kernel), 1)
    check(net, net("conv_transpose", x, w, like=stored_as(rng, dtype, 0.25), **attrs | {"pads": "same"}))


@given(rngs, st.sampled_from(["dense", "matmul"]), st.integers(1, 14), widths, widths, bytes_, dialects)
def test_integer_products(rng, op, rows, depth, columns, dtype, rounding):
    net = Net()
    x = net.input(integers(rng, dtype, rows, depth), stored_as(rng, dtype, 0.05, rounding))
    shape, axis = ((columns, depth), 0) if op == "dense" else ((depth, columns), 1)
    w, bias = quantized_weights(net, rng, dtype, rounding, shape, axis), rng.integers(-5000, 5000, columns, np.int32)
    check(net, net(op, x, w, bias, like=stored_as(rng, dtype, 0.25, rounding)))


@pytest.mark.parametrize("weight", [-128, 127])
def test_integer_sums_never_saturate(weight):
    def unit(dtype):
        return Tensor("", np.dtype(dtype), quant=Quant.of(1, 0, Rounding.ONNX))

    net = Net()
    w = net.builder.constant(np.full((4096, 19), weight, np.int8), quant=unit(np.int8).quant)
    check(net, net("matmul", net.input(np.full((7, 4096), 255, np.uint8), unit(np.uint8)), w, like=unit(np.int32)))


@given(rngs, dialects)
def test_ties_round_as_the_dialect_does(rng, rounding):
    def scaled(scale):
        return Tensor("", np.dtype(np.int8), quant=Quant.of(scale, 0, rounding))

    net = Net()
    x = net.input(rng.integers(-20, 20, (1, 4, 9, 9), np.int8), scaled(1))
    w = net.builder.constant(rng.integers(-3, 3, (20, 4, 1, 1), np.int8), quant=scaled(1).quant)
    rows = net.builder.constant(rng.integers(-3, 3, (20, 9), np.int8), quant=scaled(1).quant)
    check(
        net,
        *(net(op, x, weights, like=scaled(step)) for op, weights in [("conv", w), ("dense", rows)] for step in (2, 8)),
    )


@pytest.mark.parametrize(
    ("equation", "left", "right"),
    [
        ("bhid,bhjd->bhij", (2, 3, 5, 8), (2, 3, 7, 8)),
        ("bchw,bnc->bnhw", (2, 6, 4, 5), (2, 9, 6)),
        ("...ij,...jk", (4, 1, 3, 5), (2, 5, 6)),
        ("abc,cbd->da", (3, 4, 5), (5, 1, 2)),
        ("i,j->ji", (3,), (4,)),
        ("i,i", (7,), (7,)),
    ],
)
def test_einsum_of_two_operands(equation, left, right):
    rng, net = np.random.default_rng(0), Net()
    check(net, net("einsum", net.input(normal(rng, *left)), net.input(normal(rng, *right)), equation=equation))


@pytest.mark.parametrize(("left", "right"), [((2, 3, 5), (5,)), ((5,), (2, 5, 3)), ((5,), (5,))])
def test_matmul_with_a_vector(left, right):
    rng, net = np.random.default_rng(0), Net()
    check(net, net("matmul", net.input(normal(rng, *left)), normal(rng, *right)))
