import gc
import threading
import tracemalloc

import numpy as np
import pytest

from mslite_tool.errors import Cancelled, LimitError, ModelError
from mslite_tool.runtime.executor import Executor, Options
from mslite_tool.runtime.half_precision import to_half_precision
from mslite_tool.runtime.survey import survey
from tests.kernels.harness import Net, normal


def test_each_input_shape_gets_its_own_plan():
    net = Net()
    x = net.input(np.zeros((1, 2), np.float32))
    shape = net("concat", net("shape", x, dtype=np.dtype(np.int64), end=1), np.array([-1, 1]), axis=0)
    y = net("neg", net("reshape", x, shape))
    executor = Executor(graph := net.graph(y))
    for rows in [*range(1, 12), 1]:
        profile = executor.profile({x: (value := np.arange(rows * 2, dtype=np.float32).reshape(rows, 2))})
        np.testing.assert_array_equal(profile.values[y], -value[..., None], strict=True)
        assert profile.folded == set(graph.layers[:-1])


def test_shapes_that_depend_on_values_are_planned_again():
    net = Net()
    x, pads = net.input(np.ones(2, np.float32)), net.input(np.array([[0, 0]]))
    y = net("neg", net("pad", net("neg", x), net("add", pads, np.array(1))))
    executor = Executor(net.graph(y))
    for before in (0, 2, 0):
        got = executor.run(net.feeds | {pads: np.array([[before, 0]])})[y]
        assert got.tolist() == [0] * (before + 1) + [1, 1, 0]


@pytest.mark.parametrize("size", [4, 1 << 19], ids=["copied", "lent"])
def test_results_outlive_later_runs(size):
    net = Net()
    names = [x := net.input(np.zeros(size, np.float32))]
    for _ in range(8):
        names.append(net("add", names[-1], np.float32([1])))
    executor = Executor(net.graph(*names))
    feed, kept = np.zeros(size, np.float32), []
    for start in range(4):
        feed[:] = start
        values = executor.run({x: feed})
        kept.append((values[x], values[names[-1]][1:]))
        del values
        gc.collect()
    assert [(first[0], last[0]) for first, last in kept] == [(n, n + 8) for n in range(4)]


def test_shape_arithmetic_folds_on_after_a_data_dependent_shape():
    net = Net()
    x = net.input(np.ones((2, 3), np.float32))
    rows = net("shape", x, dtype=np.dtype(np.int64), end=1)
    found = net("nonzero", x)
    y = net("neg", net("reshape", net("neg", x), net("concat", rows, np.array([1, -1]), axis=0)))
    executor = Executor(net.graph(found, y))
    for shape in [(2, 3), (3, 2), (2, 3)]:
        profile = executor.profile({x: np.ones(shape, np.float32)})
        assert [step.kernel for step in profile.steps] == ["nonzero", "neg", "neg"]
        assert profile.values[y].shape == (shape[0], 1, shape[1])


def memory_used(work):
    """The bytes that stay allocated, and the most at any time."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()


def test_plans_for_new_shapes_keep_one_copy_of_the_weights_and_one_arena():
    net, w = Net(), normal(np.random.default_rng(0), 512, 512)
    x = net.input(w)
    executor = Executor(net.graph(net("reduce", net("matmul", x, w), kind="sum")))
    kept, _ = memory_used(lambda: [executor.run({x: w[:rows]}) for rows in range(500, 510)])
    assert kept < 4 * w.nbytes  # the weights, the input and the product


def test_weights_that_differ_in_one_value_are_not_shared():
    net, w = Net(), np.zeros((2, 128, 128), np.float32)
    w[1, 77, 5] = 1
    x = net.input(np.ones((1, 128), np.float32))
    results = Executor(net.graph(net("matmul", x, w[0]), net("matmul", x, w[1]))).run(net.feeds)
    assert [y.sum() for y in results.values()] == [0, 1]


def test_a_reference_run_drops_what_it_no_longer_needs():
    net = Net()
    y = net.input(x := np.ones(1 << 16, np.float32))
    for _ in range(40):
        y = net("neg", y)
    _, peak = memory_used(lambda: Executor(net.graph(y), options=Options(kernels=False)).run(net.feeds))
    assert peak < 10 * x.nbytes


def test_bool_does_not_mix_with_numbers():
    net = Net()
    y = net("add", net.input(np.array([True])), np.uint8([255]))
    with pytest.raises(ModelError, match="cannot combine bool with uint8"):
        Executor(net.graph(y)).run(net.feeds)


def test_a_survey_counts_lookups_by_their_results_and_knows_lists():
    net = Net()
    rows = net("gather", net.input(np.ones((1000, 8), np.float32)), net.input(np.array([3, 4])), np.array(0))
    both = net("list_of", rows, rows)
    sizes = survey(graph := net.graph(both), net.feeds)
    assert sizes.cost(graph.layers[0]).bytes == 64 + 16 + 64
    assert sizes.list_lengths == {both: 2}


def test_a_run_can_be_cancelled_within_a_step():
    class Countdown(threading.Event):
        asked = 0

        def is_set(self):
            self.asked += 1
            return self.asked > 1

    net = Net()
    x = net.input(np.ones((1, 64, 600, 600), np.float32))
    y = net("conv", x, np.ones((256, 64, 21, 21), np.float32))  # minutes of work
    with pytest.raises(Cancelled):
        Executor(net.graph(y), options=Options(threads=2)).run(net.feeds, Countdown())


def test_huge_results_are_refused_before_they_are_allocated():
    net = Net()
    y = net("tile", net.input(np.ones((1, 1), np.float32)), np.array([10**6, 10**6]))
    with pytest.raises(LimitError, match=r"layer 'tile'.*MSLITE_MAX_TENSOR_BYTES"):
        Executor(net.graph(y)).run(net.feeds)


@pytest.mark.parametrize("fuse", [False, True])
def test_half_precision_rounds_weights_inputs_and_every_output(fuse):
    rng, net = np.random.default_rng(0), Net()
    x, w = normal(rng, 50) * 40, normal(rng, 50) * 10
    y = net("sqrt", net("square", net("mul", net.input(x), w)))
    got = Executor(to_half_precision(net.graph(y)), options=Options(fuse=fuse)).run(net.feeds)[y]
    with np.errstate(over="ignore"):
        want = np.sqrt(np.square(x.astype(np.float16) * w.astype(np.float16)))
    assert np.isinf(want).any()
    np.testing.assert_array_equal(got, want.astype(np.float32), strict=True)


def test_an_executor_frees_its_memory_without_the_garbage_collector():
    net = Net()
    graph = net.graph(net("neg", net.input(np.ones(1 << 20, np.float32))))
    gc.disable()
    tracemalloc.start()
    try:
        Executor(graph).run(net.feeds)
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert held < 1 << 20
