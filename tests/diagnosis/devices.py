"""Small ONNX models, and ONNX Runtime playing the device that they were deployed on."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from mslite_tool.diagnosis import Settings
from mslite_tool.importers import read_model
from mslite_tool.session import Request, Session
from mslite_tool.tensorio.feeds import FeedSpec

RANDOM = np.random.default_rng(7)
PICTURE = RANDOM.random((1, 3, 12, 10), np.float32)


def normal(*shape, scale=0.3, seed=None):
    """Outside a test, give a `seed`: the draws would depend on which modules were imported before."""
    return ((RANDOM if seed is None else np.random.default_rng(seed)).normal(size=shape) * scale).astype(np.float32)


def narrowed(value):
    """Integer arrays are indices or quantised weights; all else is float32."""
    return value if isinstance(value, np.ndarray) and value.dtype.kind == "i" else np.asarray(value, np.float32)


class Net:
    """Layers are `output=(op, "input input", attributes)`, named as their outputs in capitals."""

    def __init__(self, layers, weights=(), x=PICTURE, outputs=None):
        self.layers, self.weights, self.x = dict(layers), dict(weights), x
        self.outputs = outputs or list(self.layers)[-1:]

    def but(self, x=None, **changes):
        layers = {name: changes.pop(name, layer) for name, layer in self.layers.items()}
        return Net(layers, self.weights | changes, self.x if x is None else x, self.outputs)

    def proto(self, outputs, half=False):
        nodes = []
        for name, (op, inputs, *attributes) in self.layers.items():
            names = ["" if each == "-" else each for each in inputs.split()]
            nodes.append(helper.make_node(op, names, [name + "_" * half], name.upper(), **dict(*attributes)))
            if half:  # the transposes keep the runtime from cancelling the casts
                nodes.append(helper.make_node("Cast", [f"{name}_"], [f"{name}_1"], to=onnx.TensorProto.FLOAT16))
                nodes.append(helper.make_node("Transpose", [f"{name}_1"], [f"{name}_2"]))
                nodes.append(helper.make_node("Transpose", [f"{name}_2"], [f"{name}_3"]))
                nodes.append(helper.make_node("Cast", [f"{name}_3"], [name], to=onnx.TensorProto.FLOAT))
        graph = helper.make_graph(
            nodes,
            "net",
            [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, self.x.shape)],
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs],
            [numpy_helper.from_array(narrowed(value), name) for name, value in self.weights.items()],
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)

    def save(self, path):
        onnx.save(self.proto(self.outputs), path)
        return path

    def dump(self, names=None, half=False):
        names = names.split() if names else list(self.layers)
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        session = onnxruntime.InferenceSession(self.proto(names, half).SerializeToString(), options)
        return dict(zip(names, session.run(names, {"x": self.x}), strict=True))

    def against(self, reference, folder, **settings):
        """`reference` is a dict of tensors, a path or a runtime's name."""
        if isinstance(reference, dict):
            np.savez(folder / "reference.npz", **reference)
            reference = folder / "reference.npz"
        return diagnose(self.save(Path(folder, "model.onnx")), reference, {"x": self.x}, **settings)


def diagnose(model, reference, inputs=None, **settings):
    """`inputs` is an array, a sample, a list of them or a path; by default, inputs.npz beside the model."""
    inputs = model.with_name("inputs.npz") if inputs is None else inputs
    if isinstance(inputs, np.ndarray):
        inputs = {(read_model(model) if isinstance(model, Path) else model).inputs[0]: inputs}
    arrays = tuple(inputs) if isinstance(inputs, list) else (inputs,)
    spec = FeedSpec((str(inputs),)) if isinstance(inputs, Path) else FeedSpec(arrays=arrays)
    return Session(Request(model, spec, reference, Settings(**settings), threads=1)).diagnose()


SAME = {"pads": [1, 1, 1, 1]}
CNN = Net(
    {
        "stem": ("Conv", "x w1 b1", SAME),
        "norm": ("BatchNormalization", "stem scale shift mean variance", {"epsilon": 1e-5}),
        "act": ("Relu", "norm"),
        "left": ("Conv", "act w2 b2", SAME),
        "gate": ("HardSigmoid", "left", {"alpha": 0.2}),
        "right": ("Conv", "act w3"),
        "mix": ("Mul", "gate right"),
        "pool": ("AveragePool", "mix", {"kernel_shape": [3, 3], "strides": [2, 2], **SAME}),
        "flat": ("Flatten", "pool"),
        "y": ("MatMul", "flat w4"),
    },
    {
        **{"w1": normal(8, 3, 3, 3), "w2": normal(8, 8, 3, 3), "w3": normal(8, 8, 1, 1), "w4": normal(240, 10)},
        **{name: normal(8) for name in ("b1", "b2", "shift", "mean")},
        **{name: 0.5 + normal(8) ** 2 for name in ("scale", "variance")},
    },
)


def attention(blocks=3):
    """A masked transformer with its GELU spelled out, long enough to be replayed in several stages."""
    layers, last = {"peak": ("ReduceMax", "x"), "ones": ("Sign", "peak"), "mask": ("Mul", "ones hidden")}, "x"
    weights = {"root": 2.0, "sqrt2": 2**0.5, "one": 1.0, "hidden": np.float32([0, 0, 0, 0, -3e38, -3e38])}
    for i in range(blocks):
        weights[f"w{i}"] = np.random.default_rng(i).normal(size=(8, 8)) / 3
        layers |= {
            f"q{i}": ("MatMul", f"{last} w{i}"),
            f"k{i}": ("Transpose", last, {"perm": [0, 2, 1]}),
            f"scores{i}": ("MatMul", f"q{i} k{i}"),
            f"scaled{i}": ("Div", f"scores{i} root"),
            f"masked{i}": ("Add", f"scaled{i} mask"),
            f"p{i}": ("Softmax", f"masked{i}"),
            f"v{i}": ("MatMul", f"p{i} q{i}"),
            f"u{i}": ("Div", f"v{i} sqrt2"),
            f"erf{i}": ("Erf", f"u{i}"),
            f"gate{i}": ("Add", f"erf{i} one"),
            f"gelu{i}": ("Mul", f"gate{i} v{i}"),
            f"out{i}": ("Add", f"gelu{i} {last}"),
        }
        last = f"out{i}"
    return Net(layers, weights, np.random.default_rng(9).normal(size=(2, 6, 8)).astype(np.float32))


def numbered(tensors):
    return {f"n{i}": value for i, value in enumerate(tensors.values())}


def blamed(diagnosis):
    return [culprit.tensor for culprit in diagnosis.culprits]


def kinds(diagnosis):
    return [hint.kind for hint in told(diagnosis)]


def told(diagnosis):
    """The hints, without the advice."""
    return [hint for hint in diagnosis.hints if hint.kind != "next-step"]


def causes(diagnosis):
    return [hint for hint in diagnosis.hints if hint.kind.is_cause]
