"""Gradients against finite differences of the forward primitives, and optimisers against their formulas."""

import numpy as np
import pytest

import mslite_tool
from mslite_tool.importers import read_model
from mslite_tool.ops import evaluate
from mslite_tool.runtime.executor import Executor
from sample_models.scripts.ms_writer import MsWriter
from tests.importers.mslite.single_layers import case, floats, ints, normal

STEP = 1e-6
BROADCASTS = [((3, 4), (3, 4)), ((2, 3, 4), (4,)), ((3, 1), (2, 3, 4)), ((2, 1, 4), (1, 3, 1)), ((), (5,)), ((1,), ())]


def in_float64(graph, values):
    """Every tensor, by the NumPy references on widened values, which finite differences need."""
    known = {name: tensor.data for name, tensor in graph.tensors.items() if tensor.data is not None} | values
    known = {name: x.astype(np.float64) if x.dtype.kind == "f" else x for name, x in known.items()}
    for node in (node for layer in graph.layers for node in layer.nodes):
        known.update(zip(node.outputs, evaluate(node, [known.get(x) for x in node.inputs], graph.tensors), strict=True))
    return known


def assert_gradient(got, loss, x):
    """Along a few random directions, each of which involves every element."""
    assert got.shape == x.shape
    for seed in range(3):
        direction = normal(*x.shape, seed=seed + 10).astype(np.float64)
        slope = (loss(x + STEP * direction) - loss(x - STEP * direction)) / (2 * STEP)
        assert np.sum(got * direction) == pytest.approx(slope, rel=1e-4, abs=1e-5)


class Forward:
    """A forward layer, whose loss is the sum of its output times a random `dy`."""

    def __init__(self, folder, primitive, *inputs, outputs=1, **attributes):
        self.folder, layer = folder, case(primitive, inputs, *[0.0] * outputs, fed=len(inputs), **attributes)
        self.graph, self.feeds = read_model(layer.write(folder / "forward.ms", training=True)), layer.feeds
        self.y = in_float64(self.graph, self.feeds)["y0"].astype(np.float32)
        self.dy = normal(*self.y.shape, seed=5)

    def check(self, primitive, *inputs, of=(0,), **attributes):
        """`of` has the positions of the forward inputs whose gradients the layer gives."""
        fed = sum(x.dtype.kind == "f" for x in inputs)
        gradients = case(primitive, inputs, *[0.0] * len(of), fed=fed, **attributes).run(self.folder)
        for position, got in zip(of, gradients, strict=True):
            assert_gradient(got, self.loss_by(f"x{position}"), self.feeds[f"x{position}"])

    def loss_by(self, name):
        return lambda x: np.sum(in_float64(self.graph, self.feeds | {name: x})["y0"] * self.dy)


@pytest.mark.parametrize("shapes", BROADCASTS)
@pytest.mark.parametrize("name", ["Add", "Sub", "Mul", "Div", "Maximum", "Minimum"])
def test_arithmetic(tmp_path, name, shapes):
    a, b = np.asarray(normal(*shapes[0])), np.asarray(normal(*shapes[1], seed=1))
    is_extreme = name.endswith("imum")
    f = Forward(tmp_path, name if is_extreme else f"{name}Fusion", a, b)
    f.check(f"{name}Grad", *((a, b, f.dy) if is_extreme else (f.dy, a, b)), of=(0, 1))


@pytest.mark.parametrize("primitive", ["MaximumGrad", "MinimumGrad"])
def test_a_tie_goes_to_the_second_input(tmp_path, primitive):
    case(primitive, [floats([1, 1]), floats([1]), floats([2, 3])], [0.0, 0], [5.0], fed=3).check(tmp_path)


@pytest.mark.parametrize(
    "kind", ["RELU", "RELU6", "LEAKY_RELU", "ELU", "SIGMOID", "TANH", "HSWISH", "HSIGMOID", "GELU", "SOFTPLUS"]
)
def test_activations(tmp_path, kind):
    x = normal(6, 7) * 4
    f = Forward(tmp_path, "Activation", x, activation_type=kind, alpha=0.3)
    inputs = {"SIGMOID": (f.y, f.dy), "TANH": (f.y, f.dy), "ELU": (f.dy, f.y), "RELU": (f.dy, f.y)}.get(kind, (f.dy, x))
    f.check("ActivationGrad", *inputs, activation_type=kind, alpha=0.3)


@pytest.mark.parametrize("name", ["Abs", "Sqrt", "Rsqrt", "Log", "Neg"])
def test_unary_maths(tmp_path, name):
    x = normal(3, 4) if name == "Abs" else np.abs(normal(3, 4)) + 0.1
    f = Forward(tmp_path, name, x)
    f.check(f"{name}Grad", *{"Abs": (x, f.dy), "Log": (f.dy, x), "Neg": (f.dy,)}.get(name, (f.y, f.dy)))


@pytest.mark.parametrize("pad_mode", ["VALID", "SAME"])
@pytest.mark.parametrize(("kernel", "strides"), [([2, 2], [2, 2]), ([3, 2], [1, 2]), ([1, 2], [3, 3])])
@pytest.mark.parametrize("name", ["MaxPool", "AvgPool"])
def test_pooling(tmp_path, name, kernel, strides, pad_mode):
    x, window = normal(2, 7, 6, 3), {"kernel_size": kernel, "strides": strides, "pad_mode": pad_mode}
    f = Forward(tmp_path, f"{name}Fusion", x, **window)
    f.check(f"{name}Grad", x, f.y, f.dy, **window)


def test_the_first_maximum_takes_the_gradient(tmp_path):
    x, dy = floats([0, 2, 2, 1]).reshape(1, 2, 2, 1), floats([[[[5]]]])
    case("MaxPoolGrad", [x, dy, dy], floats([0, 5, 0, 0]).reshape(x.shape), kernel_size=[2, 2], fed=3).check(tmp_path)


@pytest.mark.parametrize(
    "window",
    [
        {"pad_mode": "VALID", "stride": [2, 2]},
        {"pad_mode": "SAME", "stride": [2, 3], "group": 2},
        {"pad_list": [1, 2, 0, 1], "stride": [1, 1, 1, 2], "dilation": [2, 1], "group": 4},
    ],
)
def test_convolution(tmp_path, window):
    x, w = normal(2, 8, 7, 4), normal(8, 3, 2, 4 // window.get("group", 1))
    f = Forward(tmp_path, "Conv2DFusion", x, w, **window)
    f.check("Conv2DBackpropInputFusion", f.dy, w, ints([2, 4, 8, 7]), **window)
    f.check("Conv2DBackpropFilterFusion", f.dy, x, ints([8, w.shape[3], 3, 2]), of=(1,), **window)


def test_bias_and_flatten(tmp_path):
    x = normal(2, 3, 3, 4)
    f = Forward(tmp_path, "BiasAdd", x, normal(4))
    f.check("BiasAddGrad", f.dy, of=(1,))
    f = Forward(tmp_path, "Flatten", x)
    f.check("FlattenGrad", f.dy, ints(x.shape))


@pytest.mark.parametrize("is_training", [False, True])
def test_batch_norm(tmp_path, is_training):
    x, scale, mean, variance = normal(2, 3, 3, 4), normal(4), normal(4, seed=1), np.abs(normal(4, seed=2))
    f = Forward(tmp_path, "FusedBatchNorm", x, scale, scale, mean, variance, outputs=5, epsilon=0.01, mode=is_training)
    if is_training:
        mean, variance = x.mean((0, 1, 2)), x.var((0, 1, 2))
    f.check("BatchNormGrad", f.dy, x, scale, mean, variance, of=(0, 1, 2), epsilon=0.01, is_training=is_training)


def test_cross_entropies(tmp_path):
    logits, labels = normal(3, 5), ints([4, 0, 2])
    hot = np.eye(5, dtype=np.float32)[labels]

    def losses(z):
        return np.log(np.exp(z).sum(1)) - z[range(3), labels]

    loss, gradient = case("SoftmaxCrossEntropyWithLogits", [logits, hot], 0.0, 0.0).run(tmp_path)
    np.testing.assert_allclose(loss, losses(logits)[:, None], rtol=1e-5)
    assert_gradient(gradient, lambda z: losses(z).sum(), logits)

    case("SparseSoftmaxCrossEntropyWithLogits", [logits, labels], [losses(logits).mean()]).check(tmp_path)
    (gradient,) = case("SparseSoftmaxCrossEntropyWithLogits", [logits, labels], 0.0, is_grad=True).run(tmp_path)
    assert_gradient(gradient, lambda z: losses(z).mean(), logits)

    f = Forward(tmp_path, "SigmoidCrossEntropyWithLogits", logits, hot)
    np.testing.assert_allclose(f.y, want := np.log1p(np.exp(np.where(hot, -logits, logits))), rtol=1e-5)
    case("SigmoidCrossEntropyWithLogits", [logits, hot], want, fed=2).check(tmp_path)
    f.check("SigmoidCrossEntropyWithLogitsGrad", logits, hot, f.dy)


def updates():
    w, g, v, s = normal(2, 3), normal(2, 3, seed=1), normal(2, 3, seed=2), np.abs(normal(2, 3, seed=3))
    rate, decay, no, yes = floats(0.1), floats(0.9), floats([0]), floats([1])
    yield case("ApplyMomentum", [w, v, rate, g.reshape(1, 1, 2, 3), decay], w - 0.1 * (0.9 * v + g))
    yield case("ApplyMomentum", [w, v, rate, g, decay], w - 0.1 * (0.9 * (0.9 * v + g) + g), use_nesterov=True)
    yield case(
        "SGD", [w, g, rate, v, decay, no], w - 0.1 * (0.9 * v + 0.75 * (g + w / 2)), dampening=0.25, weight_decay=0.5
    )
    yield case("SGD", [w, g, rate, v, decay, yes], w - 0.1 * 1.9 * g, nesterov=True)
    yield case("SGD", [w, g, rate, v, floats(0), no], w - 0.1 * g, dampening=0.25)
    mean, square = 0.9 * v + 0.1 * g, 0.8 * s + 0.2 * g * g
    want = w - 0.1 * np.sqrt(1 - 0.64) / (1 - 0.81) * mean / (np.sqrt(square) + 0.01)
    yield case("Adam", [w, v, s, *map(floats, (0.81, 0.64, 0.1, 0.9, 0.8, 0.01)), g], want, mean, square)
    yield case("Assign", [w, g], g)
    yield case("AssignAdd", [w, g], w + g)
    yield case("Depend", [w, g], w)
    yield case("Dropout", [w], w, np.ones_like(w))
    yield case("DropoutGrad", [g, floats(w > 0)], g * (w > 0))


@pytest.mark.parametrize("each", list(updates()), ids=lambda each: each.primitive)
def test_updates(each, tmp_path):
    each.check(tmp_path)


def test_a_timed_run_includes_updates_that_no_output_needs(tmp_path):
    writer, weight = MsWriter(), normal(3)
    x = writer.input("x", [3])
    loss = writer.node("MulFusion", x, weight)
    writer.node("ApplyMomentum", weight, weight, floats(0.1), writer.node("NegGrad", x), floats(0.9))
    profile = Executor(read_model(writer.save(tmp_path / "model.ms", [loss]))).profile({"x": normal(3)})
    assert len(profile.values) == 1
    assert {layer.type for step in profile.steps for layer in step.layers} == {"MulFusion", "NegGrad", "ApplyMomentum"}


def test_a_real_training_step_descends_the_loss_and_repeats(shared_cases):
    path = shared_cases / "train" / "model.ms"
    graph, model = read_model(path), mslite_tool.load(path)
    feeds = dict(zip(graph.inputs, (normal(4, 6, 6, 5), np.eye(160, dtype=np.float32)[[3, 50, 7, 159]]), strict=True))
    first, second = model.trace(feeds), model.trace(feeds)
    optimisers = [layer for layer in graph.layers if layer.type == "ApplyMomentum"]
    assert len(optimisers) == 2
    for layer in optimisers:
        name, updated = layer.inputs[0], first[layer.outputs[0]]
        np.testing.assert_array_equal(updated, second[layer.outputs[0]])
        weight, gradient = graph.tensors[name].data, first[layer.inputs[3]].reshape(updated.shape)
        np.testing.assert_allclose(updated, weight - 0.1 * gradient, atol=1e-6)
        assert_gradient(
            gradient, lambda w, name=name: in_float64(graph, feeds | {name: w})[graph.outputs[0]][0], weight
        )
