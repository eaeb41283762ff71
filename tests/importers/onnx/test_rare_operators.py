"""The standard's operators that have neither an op here nor a case in the onnx package."""

import numpy as np
import pytest

import mslite_tool
from mslite_tool.errors import UnsupportedError
from tests.importers.onnx.models import assert_same, floats, ints, noise, on_onnxruntime, one_node, parse, saved

X = noise(5, 2)
STUMP = {
    "nodes_treeids": [0, 0, 0],
    "nodes_nodeids": [0, 1, 2],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
    "nodes_featureids": [1, 0, 0],
    "nodes_values": [0.0, 0.0, 0.0],
    "nodes_truenodeids": [1, 0, 0],
    "nodes_falsenodeids": [2, 0, 0],
}
LEAVES = {"treeids": [0, 0], "nodeids": [1, 2], "weights": [0.25, 0.75]}
LINE = {"coefficients": [0.5, -1.0, 2.0, 0.25], "intercepts": [0.1, 0.2]}
SUPPORT = {"support_vectors": [1.0, 2.0, -1.0, 0.5], "coefficients": [0.5, -0.5], "rho": [0.1]}
SUPPORT |= {"kernel_type": "RBF", "kernel_params": [0.5, 0.0, 3.0]}


def stump(prefix, ids):
    return STUMP | {f"{prefix}_{key}": value for key, value in (LEAVES | {"ids": ids}).items()}


MACHINE_LEARNING = {
    "FeatureVectorizer": {"inputdimensions": [2]},
    "Imputer": {"imputed_value_floats": [9.0], "replaced_value_float": X.item(3)},
    "LinearClassifier": LINE | {"classlabels_ints": [3, 7], "outputs": 2},
    "LinearRegressor": LINE | {"targets": 2},
    "Normalizer": {"norm": "L2"},
    "SVMClassifier": SUPPORT | {"vectors_per_class": [1, 1], "classlabels_ints": [0, 1], "outputs": 2},
    "SVMRegressor": SUPPORT | {"n_supports": 2},
    "TreeEnsembleClassifier": stump("class", [0, 2]) | {"classlabels_int64s": [3, 5, 7], "outputs": 2},
    "TreeEnsembleRegressor": stump("target", [0, 0]) | {"n_targets": 1},
}


@pytest.mark.parametrize(
    ("kind", "x", "attributes"),
    [
        *(pytest.param(kind, X, attributes, id=kind) for kind, attributes in MACHINE_LEARNING.items()),
        ("OneHotEncoder", ints(7, 3, 4), {"cats_int64s": [3, 7]}),
    ],
)
def test_machine_learning(tmp_path, kind, x, attributes):
    model, feeds = one_node(f"ai.onnx.ml.{kind}", x, **attributes)
    results = mslite_tool.load(path := saved(model, tmp_path)).run(feeds)
    for name, want in on_onnxruntime(path, feeds).items():
        assert_same(results[name], want)


@pytest.mark.parametrize(("law", "mean", "deviation"), [("Normal", 0, 1), ("Uniform", 0.5, 12**-0.5)])
@pytest.mark.parametrize("is_like", [False, True])
def test_random_numbers(tmp_path, law, mean, deviation, is_like):
    model, feeds = (
        one_node(f"Random{law}Like", np.zeros(10_000, np.float32), seed=1.0)
        if is_like
        else one_node(f"Random{law}", shape=[10_000], seed=1.0)
    )
    y = mslite_tool.load(saved(model, tmp_path)).run(feeds)["y0"]
    assert (y.dtype, y.shape) == (np.float32, (10_000,))
    assert (y.mean(), y.std()) == pytest.approx((mean, deviation), abs=0.05)


@pytest.mark.parametrize(
    ("kind", "inputs", "attributes"),
    [
        ("MaxRoiPool", [noise(1, 1, 4, 4), floats([0, 0, 0, 3, 3])], {"pooled_shape": [2, 2]}),
        ("Multinomial", [X], {}),
        ("ai.onnx.ml.CategoryMapper", [ints(3)], {"cats_int64s": [3], "cats_strings": ["three"]}),
    ],
)
def test_what_onnx_reference_lacks_is_refused(tmp_path, kind, inputs, attributes):
    model, feeds = one_node(kind, *inputs, **attributes)
    with pytest.raises(UnsupportedError, match=r"layer 'node'.*onnx.reference does not implement it"):
        mslite_tool.load(saved(model, tmp_path)).run(feeds)


@pytest.mark.parametrize("node", ["CastMap", "DictVectorizer<int64_vocabulary=[3, 7]>"])
def test_a_layer_that_reads_a_map_does_not_run(tmp_path, node):
    model = parse(f"g (map(int64, float) x) => (float[1,2] y) {{ y = ai.onnx.ml.{node}(x) }}")
    with pytest.raises(mslite_tool.Error, match="layer 'y'"):
        mslite_tool.load(saved(model, tmp_path)).run({"x": {3: 1.0, 7: 2.0}})
