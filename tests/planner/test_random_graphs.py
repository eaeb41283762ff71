"""Whole random graphs, as a user runs them, against ONNX Runtime and the references."""

import numpy as np
import pytest

import mslite_tool
from mslite_tool.importers import read_model
from mslite_tool.runtime.executor import Executor, Options
from tests.importers.onnx.models import on_onnxruntime, saved
from tests.kernels.harness import assert_close, with_specials
from tests.planner.random_graphs import REFUSALS, RandomGraph


def assert_gives(model, feeds, expected, tolerance=2e-4):
    for results in (model.run(feeds), model.trace(feeds)):
        for name in results.keys() & expected.keys():
            assert_close(results[name], expected[name], tolerance)


@pytest.mark.parametrize("seed", range(40))
def test_float32_as_shapes_change(tmp_path, seed):
    graph = RandomGraph(seed)
    model = mslite_tool.load(saved(graph.model(graph.outputs), tmp_path), threads=1 + seed % 2)
    assert_gives(model, graph.feeds, graph.values)
    larger = graph.feeds | {"x": graph.noise(3, *graph.feeds["x"].shape[1:])}
    try:
        expected = on_onnxruntime(graph.model(graph.values).SerializeToString(), larger)
    except REFUSALS:  # some weight is tied to the batch size
        return
    assert_gives(model, larger, expected)


@pytest.mark.parametrize("seed", range(300, 320))
def test_an_adapted_plan_gives_what_a_fresh_one_does(tmp_path, seed):
    """Whichever extents change, to 0 and 1 too. If the shapes do not fit, both say so."""
    graph = RandomGraph(seed, size=6)
    ours = read_model(saved(graph.model(graph.outputs), tmp_path))
    adapting = Executor(ours)
    for _ in range(12):
        shapes = [np.array(x.shape) for x in graph.feeds.values()]
        axis, extent = -graph.rng.integers(1, len(shapes[0]) + 1), graph.rng.integers(0, 9)
        for shape in (shape for shape in shapes if len(shape) >= -axis and graph.rng.random() < 0.8):
            shape[axis] = extent
        feeds = {name: graph.noise(*shape) for name, shape in zip(graph.feeds, shapes, strict=True)}
        try:
            expected = Executor(ours).run(feeds)
        except mslite_tool.Error:
            with pytest.raises(mslite_tool.Error):
                adapting.run(feeds)
            continue
        for name, value in adapting.run(feeds).items():
            assert_close(value, expected[name], 2e-5)


@pytest.mark.parametrize("seed", range(100, 110))
def test_float16(tmp_path, seed):
    graph = RandomGraph(seed, np.float16)
    model = mslite_tool.load(saved(graph.model(graph.outputs), tmp_path))
    assert_gives(model, graph.feeds, graph.values, tolerance=3e-2)


@pytest.mark.parametrize("seed", range(200, 220))
def test_nan_and_inf_spread_as_in_the_references(tmp_path, seed):
    graph = RandomGraph(seed)
    path = saved(graph.model(graph.outputs), tmp_path)
    feeds, ours = graph.feeds | {"x": with_specials(graph.rng, graph.feeds["x"], 1)}, read_model(path)
    assert_gives(mslite_tool.load(path), feeds, Executor(ours, ours.layer_outputs, Options(kernels=False)).run(feeds))
