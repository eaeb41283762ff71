"""A trace beyond its memory budget gives the same tensors, a window at a time."""

import weakref

import numpy as np
import onnx
import pytest

from mslite_tool import limits
from mslite_tool.importers import read_model
from mslite_tool.runtime.trace import Trace, run_unfused, trace
from mslite_tool.runtime.work import Work
from tests.quantisation.models import parsed, run

DEPTH, SIZE = 40, 256
X = {"v0": np.linspace(-1, 1, SIZE, dtype="f")}
NAMES = [f"v{index}" for index in range(1, DEPTH + 1)]


@pytest.fixture
def chain(tmp_path, monkeypatch):
    """With skips that reach across windows of three tensors; and ONNX Runtime's values of all."""
    monkeypatch.setenv(limits.TRACE_BYTES.variable, str(16 * 3 * 4 * SIZE))
    layers = (f"v{n} = Add(v{n - 1}, v{n - 8})" if n % 9 == 0 else f"v{n} = Cos(v{n - 1})" for n in range(1, DEPTH + 1))
    model = parsed(f"g (float[{SIZE}] v0) => (float[{SIZE}] v{DEPTH}) {{ {' '.join(layers)} }}", {})
    onnx.save(model, tmp_path / "chain.onnx")
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in NAMES[:-1])
    right = dict(zip([NAMES[-1], *NAMES[:-1]], run(model, [X])[0], strict=True))
    return read_model(tmp_path / "chain.onnx"), right


@pytest.mark.parametrize("order", [NAMES, NAMES[::-1], np.random.default_rng(0).permutation(NAMES * 2).tolist()])
def test_any_order_of_reading_gives_the_same(chain, order):
    graph, right = chain
    tensors = trace(graph, X, Work())
    assert list(tensors) == ["v0", *NAMES]
    for name in order:
        np.testing.assert_allclose(tensors[name], right[name], atol=1e-5)


def spied(graph, resumes):
    runs = []

    def spy(feeds, names):
        runs.append((set(feeds), list(names)))
        return run_unfused(graph, feeds, names, Work())

    return Trace(graph, X, NAMES, spy, resumes), runs


def test_shapes_take_no_run(chain):
    tensors, runs = spied(chain[0], resumes=True)
    assert {tensors.shape(name) for name in NAMES if name in tensors} == {(SIZE,)}
    assert runs == [({"v0"}, NAMES[-1:])]


@pytest.mark.parametrize("resumes", [True, False])
def test_reading_in_order_computes_each_tensor_once_and_holds_few(chain, resumes):
    tensors, runs = spied(chain[0], resumes)
    read = []
    for name in NAMES:
        read.append(weakref.ref(tensors[name]))
        assert sum(each() is not None for each in read) <= 12
    assert [name for _, names in runs[1:] for name in names] == NAMES[:-1]
    for feeds, names in runs[2:]:
        needed = {each for name in names for each in chain[0].producers[name].reads} - set(names)
        assert needed <= feeds if resumes else feeds == {"v0"}
