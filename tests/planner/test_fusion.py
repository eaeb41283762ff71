import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.kernels.harness import Net, check, normal, rngs


def scalar(value):
    return np.array(value, np.float32)


def convolved(net, rng, depthwise=False):
    x = net.input(normal(rng, 1, 8, 5, 5))
    return x, net("conv", x, normal(rng, 8, 1 if depthwise else 8, 1, 1), normal(rng, 8))


def hard_swish(net, x):
    return net("div", net("mul", x, net("clip", net("add", x, scalar(3)), low=0, high=6)), scalar(6))


def gelu(net, x):
    return net("mul", net("mul", x, net("add", net("erf", net("div", x, scalar(2**0.5))), scalar(1))), scalar(0.5))


def tanh_gelu(net, x):
    inner = net("add", x, net("mul", scalar(0.044715), net("pow", x, scalar(3))))
    gate = net("add", scalar(1), net("tanh", net("mul", inner, scalar(math.sqrt(2 / math.pi)))))
    return net("mul", net("mul", x, scalar(0.5)), gate)


def silu(net, x):
    return net("mul", net("sigmoid", x), x)


@pytest.mark.parametrize("spelling", [hard_swish, gelu, tanh_gelu, silu])
@pytest.mark.parametrize("depthwise", [False, True])
def test_a_convolution_absorbs_its_whole_tail(spelling, depthwise):
    rng, net = np.random.default_rng(0), Net()
    _, y = convolved(net, rng, depthwise)
    y = net("batch_norm", y, *(normal(rng, 8) for _ in range(3)), np.ones(8, np.float32), epsilon=1e-3, axis=1)
    y = net("add", net("mul", spelling(net, net("mul", scalar(1.5), y)), scalar(0.3)), scalar(-2))
    (step,) = check(net, y)
    assert step.layers == net.graph(y).layers


def test_layer_norm_is_recognised():
    rng, net, last = np.random.default_rng(0), Net(), np.array([-1])
    x = net.input(normal(rng, 2, 3, 40))
    centred = net("sub", x, net("reduce", x, last, kind="mean", keep_dims=True))
    variance = net("reduce", net("pow", centred, scalar(2)), last, kind="mean", keep_dims=True)
    y = net("div", centred, net("sqrt", net("add", variance, scalar(1e-5))))
    y = net("add", net("mul", y, normal(rng, 40)), normal(rng, 40))
    assert [step.kernel for step in check(net, y)] == ["layer_norm"]
    assert len(check(net, y, centred)) > 1  # an observed tensor is never swallowed


@pytest.mark.parametrize("op", ["softmax", "log_softmax"])
@pytest.mark.parametrize("peak", ["max", "min"])
def test_softmax_is_recognised(op, peak):
    net, axis = Net(), np.array([1])
    x = net.input(normal(np.random.default_rng(0), 2, 7, 3))
    shifted = net("sub", x, net("reduce", x, axis, kind=peak, keep_dims=True))
    total = net("reduce", terms := net("exp", shifted), axis, kind="sum", keep_dims=True)
    y = net("div", terms, total) if op == "softmax" else net("sub", shifted, net("log", total))
    assert ([step.kernel for step in check(net, y)] == [op]) == (peak == "max")


def test_attention_needs_no_transposing_copy():
    rng, net = np.random.default_rng(0), Net()
    x, mask = net.input(normal(rng, 1, 9, 24)), net.input(normal(rng, 1, 1, 1, 9))

    def heads(perm):
        y = net("add", normal(rng, 24), net("matmul", x, normal(rng, 24, 24) / 5))
        return net("transpose", net("reshape", y, np.array([1, 9, 3, 8])), np.array(perm))

    scores = net("add", net("div", net("matmul", heads([0, 2, 1, 3]), heads([0, 2, 3, 1])), scalar(8**0.5)), mask)
    mixed = net("transpose", net("matmul", net("softmax", scores), heads([0, 2, 1, 3])), np.array([0, 2, 1, 3]))
    y = net("reshape", mixed, np.array([1, 9, 24]))
    assert {step.kernel for step in check(net, y, layout_copies=True)} == {"matmul", "attention"}


def test_unfused_plans_keep_layers_apart():
    rng, net = np.random.default_rng(0), Net()
    y = hard_swish(net, convolved(net, rng)[1])
    assert [len(step.layers) for step in check(net, y, fuse=False)] == [1] * 5


@settings(max_examples=80)
@given(rngs, st.booleans(), st.lists(st.integers(0, 10), min_size=1, max_size=6))
def test_any_chain_survives_fusion(rng, depthwise, choices):
    net = Net()
    x, y = convolved(net, rng, depthwise)
    seen = [x, y]
    for choice in choices:
        constant = 2 + np.abs(normal(rng, *[(), (8, 1, 1), (5,), (1, 1, 1, 1)][rng.integers(4)]))
        other = seen[rng.integers(len(seen))]
        op, *inputs = [
            ("add", y, constant),
            ("mul", constant, y),
            ("sub", constant, y),
            ("sub", y, constant),
            ("div", y, constant),
            ("add", other, y),
            ("mul", y, other),
            ("tanh", y),
            ("abs", y),
            ("matmul", y, normal(rng, 5, 5)),
            ("conv_transpose", y, normal(rng, 8, 8, 1, 1)),
        ][choice]
        seen.append(y := net(op, *inputs))
    check(net, y, tolerance=2e-5)
