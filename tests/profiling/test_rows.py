"""From made-up step times to rows."""

import numpy as np
import pytest

from mslite_tool.graph import Format
from mslite_tool.importers import read_model
from mslite_tool.importers.builder import GraphBuilder
from mslite_tool.profiling.costs import Work, group_work
from mslite_tool.profiling.plan_check import check_plan
from mslite_tool.profiling.roofline import Roofline
from mslite_tool.profiling.rows import tabulate
from mslite_tool.profiling.step_log import StepLog
from mslite_tool.runtime.executor import Executor
from mslite_tool.runtime.profile import Profile, StepTime
from mslite_tool.runtime.survey import survey
from tests.importers.onnx.models import saved
from tests.kernels.harness import Net, stored_as
from tests.planner.test_quantized_onnx import qdq
from tests.profiling.models import FEEDS, save_convnet
from tests.runtime.graphs import branching, chain


def rows_of(graph, feeds, runs, folded=()):
    """`runs` has for each run its steps: (layer names, milliseconds, is a layout copy)."""
    layers, log = {layer.name: layer for layer in graph.walk()}, StepLog(graph)
    for run in runs:
        steps = [StepTime(tuple(map(layers.get, names)), "k", "kernel", copy, 0, ms / 1e3) for names, ms, copy in run]
        log.add(Profile({}, tuple(steps), frozenset(map(layers.get, folded)), 0, 0.0))
    return {row.name: row for row in tabulate(survey(graph, feeds), log.charges(), log.idle())[0]}


def test_a_fused_step_counts_once_and_a_layout_copy_has_its_own_row(tmp_path):
    graph = read_model(save_convnet(tmp_path / "model.onnx"))
    runs = [
        [(["conv1"], 1, True), (["conv1", "relu"], ms, False), (["conv2"], 2, False), (["pool"], 1, False)]
        for ms in (5, 6, 90)
    ]
    rows = rows_of(graph, FEEDS, runs, folded=["softmax"])
    assert [(row.name, row.ms, row.ran_on) for row in rows.values()] == [
        ("conv1 (layout copy)", 1, "kernel"),
        ("conv1", 6, "kernel"),
        ("relu", 0, "fused"),
        ("conv2", 2, "kernel"),
        ("pool", 1, "kernel"),
        ("softmax", 0, "folded"),
    ]
    conv, activation = rows["conv1"], 16 * 8 * 8 * 4
    assert (rows["relu"].fused_into, conv.share, conv.macs) == ("conv1", 0.6, 16 * 8 * 8 * 16 * 9)
    assert conv.bytes == 2 * activation + 16 * 16 * 9 * 4
    assert conv.gflops == pytest.approx(2 * conv.macs / 6e6)


def test_a_view_that_needed_a_layout_copy_is_folded():
    rows = rows_of(chain(("view", "identity")), {"x": np.ones(4, np.float32)}, [[(["view"], 1, True)]])
    assert (rows["view"].ran_on, rows["view"].kernel) == ("folded", "")


def test_repeated_steps_add_up_and_a_branch_not_taken_says_so():
    feeds = {"x": np.ones(4, np.float32), "flag": np.array(True)}
    rows = rows_of(branching(), feeds, [[(["before"], 1, False)] * 2 + [(["twice"], 2, False)] * 3])
    assert (rows["before"].ms, rows["before"].calls) == (2, 1)
    assert (rows["twice"].ms, rows["twice"].calls) == (6, 3)
    assert (rows["less"].ms, rows["less"].kernel) == (0, "not reached")


def test_a_lookup_reads_only_the_rows_that_it_takes():
    builder = GraphBuilder(Format.ONNX)
    table = builder.tensor("table", data=np.zeros((1000, 8), np.float32))
    ids, y = builder.tensor("ids", np.int32, (2,)), builder.tensor("y")
    with builder.layer("lookup", "Gather", [table, ids], [y]):
        builder.bind([y], [builder.emit("gather", table, ids, np.array(0))])
    graph = builder.finish("lookup", [ids], [y])
    assert group_work(survey(graph, {ids: np.zeros(2, np.int32)}), graph.layers) == Work(0, 8 + 64, 64, False)


def test_a_product_between_conversions_counts_as_the_integer_one_that_runs(tmp_path):
    model, feeds = qdq("real = Conv(x, w)", (8, 4, 1, 1), 0)
    graph = read_model(saved(model, tmp_path))
    (step,) = (step for step in Executor(graph).profile(feeds).steps if not step.is_layout_copy)
    work = group_work(survey(graph, feeds), step.layers)
    assert (work.integer, work.macs, work.activation_bytes) == (True, 72 * 4 * 8, 72 * (4 + 8))
    assert 4 * 8 <= work.weight_bytes < 2 * 4 * 8  # with the scales


def test_the_roofline_takes_the_slower_of_arithmetic_and_traffic():
    roofline = Roofline(100, 400, {1000: 50, 1_000_000: 10})
    assert roofline.least_ms(Work(10**8, 500, 0, False), 0) == (2, "compute")
    assert roofline.least_ms(Work(10**8, 500, 0, True), 0) == (0.5, "compute")
    assert roofline.least_ms(Work(1, 500, 100, False), 10**7) == (pytest.approx(2e-5), "memory")


@pytest.mark.parametrize(
    ("fast", "passed"),
    [([np.nan, 100, 1.01], True), ([np.nan, 100, 5], False), ([0, 100, 1], False), ([np.nan, 100], False)],
)
def test_the_plan_check(fast, passed):
    check = check_plan(chain(("a", "add", 1)), {"a_out": np.array(fast)}, {"a_out": np.array([np.nan, 100, 1])})
    assert (check.passed, check.output) == (passed, "a_out")


def test_winograd_is_held_against_the_products_that_it_needs(tmp_path, monkeypatch):
    monkeypatch.setattr("mslite_tool.profiling.rows.measure_roofline", lambda *_, **__: Roofline(1, None, {1: 1e9}))
    graph, shares = read_model(save_convnet(tmp_path / "model.onnx")), {}
    for kernel in ("conv", "winograd conv"):
        log = StepLog(graph)
        log.add(Profile({}, (StepTime(graph.layers[:1], kernel, "kernel", False, 0, 1e-3),), frozenset(), 0, 1e-3))
        row = tabulate(survey(graph, FEEDS), log.charges(), log.idle(), threads=1)[0][0]
        shares[kernel] = row.roofline_share / row.gflops
    assert shares == pytest.approx({"conv": 1, "winograd conv": 36 / 144})


@pytest.mark.parametrize(("midway", "off", "passed"), [(True, 3, True), (True, 30, False), (False, 3, False)])
def test_the_plan_check_allows_for_floats_that_are_quantised_midway(midway, off, passed):
    net = Net()
    x = net.input(np.ones(2, np.float32))
    stored = net("convert", net("neg", x) if midway else x, like=stored_as(np.random.default_rng(0), np.int8, 1))
    y = net("convert", stored)
    assert check_plan(net.graph(y), {y: np.array([100, off])}, {y: np.array([100, 0])}).passed == passed
