"""One executor on inputs of many shapes must give what the references do, without planning afresh."""

import gc

import numpy as np
import pytest

from mslite_tool.errors import ModelError
from mslite_tool.graph import Quant, Rounding, Tensor
from mslite_tool.planner import plan, template
from mslite_tool.planner.lowering import weights
from mslite_tool.runtime.executor import Executor, Options
from tests.kernels.harness import Net, assert_close, integers, normal

INT64, FLOAT32 = np.dtype(np.int64), np.dtype(np.float32)


@pytest.fixture
def counted(monkeypatch):
    """Lists the calls of a module's function."""

    def count(module, name):
        made, original = [], getattr(module, name)
        monkeypatch.setattr(module, name, lambda *args: (made.append(args), original(*args))[1])
        return made

    return count


def check_each(net, output, all_feeds, tolerance=3e-6):
    graph = net.graph(output)
    fast, reference = Executor(graph), Executor(graph, options=Options(kernels=False))
    for values in all_feeds:
        feeds = dict(zip(net.feeds, values, strict=True))
        assert_close(fast.run(feeds)[output], reference.run(feeds)[output], tolerance)


def attention_block(net, rng, x):
    length = net("shape", x, dtype=INT64, end=1)
    split = net("concat", length, np.array([2, 12]), axis=0)
    q, k, v = (
        net("reshape", net("add", net("matmul", x, normal(rng, 24, 24) / 5), normal(rng, 24)), split) for _ in range(3)
    )
    scores = net("matmul", net("transpose", q, np.array([1, 0, 2])), net("transpose", k, np.array([1, 2, 0])))
    shares = net("softmax", net("div", scores, np.float32(3.5)))
    mixed = net("transpose", net("matmul", shares, net("transpose", v, np.array([1, 0, 2]))), np.array([1, 0, 2]))
    positions = net("slice", normal(rng, 64, 24), np.array([0]), length)
    return net("add", net("add", net("reshape", mixed, net("shape", x, dtype=INT64)), x), positions)


def test_sentences_of_new_lengths_are_fused_and_packed_once(counted):
    outlines, packs = counted(plan, "Outline"), counted(weights, "Pack")
    rng, net = np.random.default_rng(0), Net()
    y = attention_block(net, rng, attention_block(net, rng, net.input(normal(rng, 5, 24))))
    check_each(net, y, ([normal(rng, n, 24)] for n in (5, 7, 12, 24, 1, 2, 40, 7)), 1e-5)
    assert len(outlines) == 1
    assert sum(w.shape == (24, 1, 24) for w, *_ in packs) == 6


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_integer_weights_are_centred_and_packed_once(counted, dtype):
    packs, centrings = counted(weights, "Pack"), counted(weights, "_centred")
    rng, net = np.random.default_rng(0), Net()
    x, y = (Tensor("", np.dtype(dtype), quant=Quant.of(scale, 3, Rounding.TFLITE)) for scale in (0.1, 2))
    w = net.builder.constant(integers(rng, dtype, 20, 33), quant=Quant.of(0.02, 5, Rounding.TFLITE))
    result = net("dense", net.input(integers(rng, dtype, 1, 33), x), w, like=y)
    check_each(net, result, ([integers(rng, dtype, n, 33)] for n in (3, 9, 1, 17)))
    assert (len(packs), len(centrings)) == (1, 1)


def test_a_factor_that_comes_from_a_shape_is_not_kept_in_the_weights(counted):
    outlines = counted(plan, "Outline")
    rng, net = np.random.default_rng(0), Net()
    x = net.input(normal(rng, 3, 8))
    rows = net("cast", net("shape", x, dtype=INT64, end=1), to=FLOAT32)
    y = net("div", net("matmul", x, normal(rng, 8, 9)), rows)
    check_each(net, y, ([normal(rng, n, 8)] for n in range(3, 9)))
    assert len(outlines) == 2


def test_a_sum_that_starts_to_broadcast_is_no_longer_fused():
    rng, net = np.random.default_rng(0), Net()
    x, other = net.input(normal(rng, 4, 8)), net.input(normal(rng, 4, 9))
    y = net("add", net("matmul", x, normal(rng, 8, 9)), other)
    check_each(net, y, ([normal(rng, a, 8), normal(rng, b, 9)] for a, b in [(4, 4), (1, 6), (6, 1), (5, 5), (0, 0)]))


def test_a_rank_that_depends_on_an_extent():
    rng, net = np.random.default_rng(0), Net()
    y = net("softmax", net("mul", net("squeeze", net.input(normal(rng, 2, 3, 4))), np.float32(2)), axis=0)
    check_each(net, y, ([normal(rng, *shape)] for shape in [(2, 3, 4), (1, 3, 4), (5, 1, 4), (5, 2, 4)]))


def test_a_shape_that_does_not_fit_names_its_layer_and_spoils_nothing():
    rng, net = np.random.default_rng(0), Net()
    y = net("matmul", x := net.input(normal(rng, 2, 8)), w := normal(rng, 8, 9))
    executor = Executor(net.graph(y))
    executor.run(net.feeds)
    with pytest.raises(ModelError, match=r"layer 'matmul'.*cannot multiply \[3, 7\]"):
        executor.run({x: normal(rng, 3, 7)})
    assert_close(executor.run({x: (value := normal(rng, 3, 8))})[y], value @ w, 3e-6)


def test_executors_of_one_graph_share_derived_and_packed_weights(counted):
    packs = counted(weights, "Pack")
    rng, net = np.random.default_rng(0), Net()
    graph = net.graph(net("matmul", net.input(normal(rng, 2, 32)), net("neg", normal(rng, 32, 32))))
    executors = [Executor(graph, options=Options(fuse=fuse)) for fuse in (False, True)]
    for executor in executors:
        executor.run(net.feeds)
    assert len(packs) == 1
    assert gc.isenabled()


def test_repeated_blocks_are_lowered_once_for_a_new_length(counted):
    def lowerings(blocks):
        rng, net = np.random.default_rng(0), Net()
        x = y = net.input(normal(rng, 5, 24))
        for _ in range(blocks):
            y = net("add", net("softmax", net("matmul", y, normal(rng, 24, 24))), y)
        check_each(net, y, ([normal(rng, n, 24)] for n in (5, 7, 9, 30, 6, 64, 8)), 1e-4)
        executor = Executor(net.graph(y))
        for length in (5, 7):
            executor.run({x: normal(rng, length, 24)})
        made = counted(template, "lower")
        executor.run({x: normal(rng, 9, 24)})
        return len(made)

    assert lowerings(2) == lowerings(6) > 0


def test_caches_that_grow_and_start_again():
    """Each block has its own weights, and its own slope for the same op."""
    rng, net = np.random.default_rng(0), Net()
    y = net.input(normal(rng, 1, 8))
    for slope in (0.1, 0.1, 0.3, 0.1):
        keys = net("concat", net.input(normal(rng, 2, 8)), net("matmul", y, normal(rng, 8, 8) / 3), axis=0)
        shares = net("softmax", net("matmul", y, net("transpose", keys, np.array([1, 0]))))
        y = net("leaky_relu", net("matmul", shares, keys), alpha=slope)
    lengths = (*range(2, 20), 0, 1, 300, 3)
    check_each(net, y, ([normal(rng, 1, 8), *(normal(rng, n, 8) for _ in range(4))] for n in lengths), 1e-5)


def test_an_empty_tensor_that_no_call_names():
    rng, net = np.random.default_rng(0), Net()
    x = net.input(normal(rng, 1, 6))
    nothing = net("neg", net("slice", x, np.array([3]), np.array([3]), np.array([1])))
    y = net("concat", net("tanh", x), nothing, axis=1)
    check_each(net, y, ([normal(rng, n, 6)] for n in (1, 4, 16, 0, 3)))
