"""Small float models with data sets, their twins from ONNX Runtime's quantiser, and their errors on ONNX Runtime."""

import logging
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import onnx
import onnx.parser
import onnxruntime as ort
from onnx import numpy_helper
from onnxruntime import quantization

CLASSES = 5
logging.getLogger().setLevel(logging.ERROR)  # the quantiser advises on every call


def parsed(text, weights, opset=17):
    model = onnx.parser.parse_model(f'<ir_version: {8 if opset < 21 else 10}, opset_import: ["": {opset}]> {text}')
    for name, value in weights.items():
        if any(name in node.input for node in model.graph.node):
            value = np.asarray(value)
            model.graph.initializer.append(
                numpy_helper.from_array(value.astype("f") if value.dtype == float else value, name)
            )
    return model


def run(model, feeds, optimised=False):
    """Every sample's outputs. Optimised, it is the session that an application gets."""
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.add_session_config_entry("session.x64quantprecision", "1")  # or sums saturate without VNNI
    options.add_session_config_entry("session.qdq_matmulnbits_accuracy_level", "1")  # or float inputs are quantised
    if not optimised:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(model.SerializeToString() if isinstance(model, onnx.ModelProto) else model, options)
    return [session.run(None, feed) for feed in feeds]


def relative_error(ours, right):
    ours, right = (np.concatenate([np.ravel(each) for each in side]).astype(float) for side in (ours, right))
    return float(np.sqrt(np.mean((ours - right) ** 2)) / right.std())


def claimed(report, when):
    """A repair's error over all its samples."""
    parts = report["search"], report["held_out"]
    return np.sqrt(np.average([each[when] ** 2 for each in parts], weights=[each["samples"] for each in parts]))


@dataclass(frozen=True)
class Subject:
    model: onnx.ModelProto
    calibration: list
    samples: list
    labels: np.ndarray | None = None

    def but(self, **edits):
        """A copy, with each named weight passed through a function."""
        model = deepcopy(self.model)
        for each in (each for each in model.graph.initializer if each.name in edits):
            each.CopyFrom(numpy_helper.from_array(np.float32(edits[each.name](numpy_helper.to_array(each))), each.name))
        return replace(self, model=model)

    def save(self, folder):
        """As float.onnx, and a folder of samples."""
        onnx.save(self.model, folder / "float.onnx")
        (folder / "samples").mkdir()
        for index, feed in enumerate(self.samples):
            np.savez(folder / "samples" / f"{index:02}.npz", **feed)
        return self

    def quantise(self, path, calibration=None, **options):
        class Reader(quantization.CalibrationDataReader):
            left = iter(calibration or self.calibration)

            def get_next(self):
                return next(self.left, None)

        options = {"per_channel": True, "activation_type": quantization.QuantType.QUInt8} | options
        quantization.quantize_static(path.with_name("float.onnx"), path, Reader(), **options)
        return path

    def quantise_dynamically(self, path, **options):
        quantization.quantize_dynamic(
            path.with_name("float.onnx"), path, weight_type=quantization.QuantType.QUInt8, **options
        )
        return path

    def scaled(self, factor):
        return [{name: value * np.float32(factor) for name, value in feed.items()} for feed in self.calibration]

    def outputs(self, path=None, optimised=False):
        return [each[0] for each in run(path or self.model, self.samples, optimised)]

    def error(self, path, optimised=False):
        sides = self.outputs(path, optimised), self.outputs()
        if "attention_mask" in self.samples[0]:
            masks = [feed["attention_mask"] == 1 for feed in self.samples]
            sides = ([each[mask] for each, mask in zip(side, masks, strict=True)] for side in sides)
        return relative_error(*sides)


def pictures(count, seed):
    """A pattern for each class under noise, from 0 to 1; and the classes."""
    patterns, random = np.random.default_rng(0).uniform(size=(CLASSES, 3, 8, 8)), np.random.default_rng(seed)
    classes = np.arange(count) % CLASSES
    return (0.6 * patterns[classes] + 0.4 * random.uniform(size=(count, 3, 8, 8))).astype("f"), classes


_FEATURES = """
    [stem] a = Conv<pads = [1, 1, 1, 1]>(x, w1, b1)
    [stem_relu] b = Relu(a)
    [depthwise] c = Conv<pads = [1, 1, 1, 1], group = 8>(b, w2, b2)
    [depthwise_relu] d = Clip(c, zero, six)
    [pointwise] e = Conv(d, w3, b3)
    [skip] f = Add(e, b)
    [wide] g = Conv<pads = [1, 1, 1, 1]>(f, w4, b4)
    [wide_relu] h = Relu(g)
    [pool] i = MaxPool<kernel_shape = [4, 4], strides = [4, 4]>(h)
    [flatten] features = Flatten(i)
"""
_HEADS = {
    "logits": ("float", CLASSES, "[head] y = Gemm(features, w5, b5)"),
    "softmax": ("float", CLASSES, "[head] z = Gemm(features, w5, b5) [softmax] y = Softmax(z)"),
    "argmax": ("int64", 1, "[head] z = Gemm(features, w5, b5) [top] y = ArgMax<axis = 1>(z)"),
    "embedding": ("float", 128, "[head] y = Gemm(features, projection)"),
}


@cache
def classifier_weights(flaw=None):
    """The head is fitted by least squares. Each `flaw` is harmless in float."""
    random = np.random.default_rng(1)
    shapes = {1: (8, 3, 3, 3), 2: (8, 1, 3, 3), 3: (8, 8, 1, 1), 4: (16, 8, 3, 3)}
    weights = {f"w{n}": random.normal(size=shape) * np.sqrt(2 / np.prod(shape[1:])) for n, shape in shapes.items()}
    weights |= {f"b{n}": random.normal(size=shape[0]) / 10 for n, shape in shapes.items()}
    weights |= {"zero": 0.0, "six": 6.0}
    if flaw == "outlier channels":
        weights["w2"][:3] *= 300
        weights["b2"][:3] = 150
        weights["w3"][:, :3] /= 300
        weights["six"] = 1e6
    if flaw == "tiny weights":  # beside which a bias does not fit in 32 bits
        weights["w3"][:4], weights["b3"][:4] = weights["w3"][:4] * 1e-9, 1
    if flaw == "dead channel":  # it has huge weights, as folding a batch norm of no variance leaves them
        weights["w1"][5], weights["b1"][5] = 0, -1
        weights["w2"][5] *= 400
    x, classes = pictures(200, seed=1)
    body = parsed(f"g (float[N,3,8,8] x) => (float[N,64] features) {{ {_FEATURES} }}", weights)
    features = run(body, [{"x": x}])[0][0].astype(float)
    centred = features - (mean := features.mean(0))
    head = np.linalg.solve(centred.T @ centred + 20 * np.eye(64), centred.T @ (8 * np.eye(CLASSES)[classes]))
    return weights | {"w5": head, "b5": -mean @ head, "projection": random.normal(size=(64, 128))}


@cache
def classifier(head="logits", flaw=None, batch=1, opset=17):
    dtype, width, layers = _HEADS[head]
    text = f"g (float[{batch},3,8,8] x) => ({dtype}[{batch},{width}] y) {{ {_FEATURES} {layers} }}"
    (seen, _), (shown, labels) = pictures(20, seed=2), pictures(20, seed=3)
    feeds = ([{"x": each[None]} for each in part] for part in (seen, shown))
    return Subject(parsed(text, classifier_weights(flaw), opset), *feeds, labels)


@cache
def encoder(masked=-1e4, outlier=1.0):
    """One block of a transformer. `outlier` scales one hidden unit up, and its weights in the next product down."""
    text = """g (int64[1,12] input_ids, int64[1,12] attention_mask) => (float[1,12,32] y) {
        [embed] x = Gather(table, input_ids)
        [cast] real = Cast<to = 1>(attention_mask)
        [invert] hidden = Sub(one, real)
        [mask] mask = Mul(hidden, masked)
        [query] q = MatMul(x, wq)
        [key] k = MatMul(x, wk)
        [value] v = MatMul(x, wv)
        [turn] kt = Transpose<perm = [0, 2, 1]>(k)
        [scores] s = MatMul(q, kt)
        [hide] m = Add(s, mask)
        [softmax] p = Softmax(m)
        [attend] a = MatMul(p, v)
        [skip] b = Add(a, x)
        [up] c = MatMul(b, wu)
        [relu] d = Relu(c)
        [down] e = MatMul(d, wd)
        [skip2] f = Add(e, b)
        [norm] y = LayerNormalization(f, gain, shift)
    }"""
    random = np.random.default_rng(2)
    shapes = {"wq": (32, 32), "wk": (32, 32), "wv": (32, 32), "wu": (32, 48), "wd": (48, 32)}
    weights = {name: random.normal(size=shape) / np.sqrt(shape[0]) for name, shape in shapes.items()}
    weights |= {"table": random.normal(size=(50, 32)), "one": 1.0, "masked": masked}
    weights |= {"gain": random.uniform(0.5, 1.5, 32), "shift": random.normal(size=32) / 10}
    weights["wq"] /= 2
    weights["wu"][:, 0] *= outlier
    weights["wd"][0] /= outlier
    masks = (np.arange(12) < random.integers(3, 12, (32, 1, 1))).astype(np.int64)
    feeds = [{"input_ids": random.integers(1, 50, (1, 12)) * mask, "attention_mask": mask} for mask in masks]
    return Subject(parsed(text, weights), feeds[:16], feeds[16:])


@cache
def detector():
    """A box around each bright spot, after non-maximum suppression: its corners and its score."""
    text = """g (float[1,1,8,8] x) => (float[K,4] boxes, float[K] scores) {
        [stem] a = Conv<pads = [1, 1, 1, 1]>(x, w1, b1)
        [relu] b = Relu(a)
        [class] c = Conv(b, w2, b2)
        [sigmoid] d = Sigmoid(c)
        [all_scores] e = Reshape(d, row)
        [box] f = Conv(b, w3)
        [rows] g = Reshape(f, rows)
        [turn] h = Transpose<perm = [0, 2, 1]>(g)
        [decode] i = Add(h, anchors)
        [nms] kept = NonMaxSuppression(i, e, most, half, half)
        [index] index = Gather<axis = 1>(kept, two)
        [flat_boxes] j = Reshape(i, table)
        [flat_scores] k = Reshape(e, flat)
        [pick_boxes] boxes = Gather(j, index)
        [pick_scores] scores = Gather(k, index)
    }"""
    random = np.random.default_rng(3)
    places = np.mgrid[:8, :8].reshape(2, 64).T * 4.0
    weights = {"w1": random.normal(size=(4, 1, 3, 3)) / 20, "b1": np.zeros(4), "b2": [-5.0], "half": [0.5]}
    weights["w1"][:, 0, 1, 1] = 1
    weights |= {"w2": np.full((1, 4, 1, 1), 2.5), "w3": random.normal(size=(4, 4, 1, 1)) / 4}
    weights |= {"anchors": np.hstack([places, places + 4]), "most": [10], "two": 2}
    weights |= {"row": [1, 1, 64], "rows": [1, 4, 64], "table": [64, 4], "flat": [64]}
    x = random.uniform(0, 0.2, (24, 64))
    for each in x:
        each[random.choice(64, 3, replace=False)] = random.uniform(0.7, 1, 3)
    feeds = [{"x": each.reshape(1, 1, 8, 8).astype("f")} for each in x]
    return Subject(parsed(text, weights), feeds[:12], feeds[12:])


@cache
def assorted():
    """The rarer kinds of layers with weights: in one dimension, transposed, scaled, shared and normalised."""
    text = """g (float[1,4,16] x) => (float[1,6] y) {
        [line] a = Conv<pads = [1, 1]>(x, w1, b1)
        [leak] b = LeakyRelu(a)
        [up] c = ConvTranspose<strides = [2]>(b, w2, b2)
        [norm] d = InstanceNormalization(c, gain, shift)
        [flatten] e = Flatten(d)
        [dense] f = Gemm<transB = 1, alpha = 0.5>(e, w3, b3)
        [first] g = MatMul(f, tied)
        [tanh] h = Tanh(g)
        [second] i = MatMul(h, tied)
        [head] j = MatMul(i, w4)
        [bias] y = Add(j, b4)
    }"""
    random = np.random.default_rng(4)
    shapes = {"w1": (8, 4, 3), "w2": (8, 4, 2), "w3": (12, 128), "tied": (12, 12), "w4": (12, 6)}
    weights = {name: random.normal(size=shape) / np.sqrt(np.prod(shape) / 8) for name, shape in shapes.items()}
    sizes = {"b1": 8, "b2": 4, "b3": 12, "b4": 6, "shift": 4}
    weights |= {name: random.normal(size=size) / 4 for name, size in sizes.items()} | {"gain": np.ones(4)}
    weights["w2"][:, 0] *= 40
    weights["tied"][0, 0] = 12
    feeds = [{"x": each} for each in random.normal(size=(36, 1, 4, 16)).astype("f")]
    return Subject(parsed(text, weights), feeds[:20], feeds[20:])


def spots(output, layers):
    """Pictures that are bright on 3% of their pixels. By `w` and `b` those score above 0; by `w2` and `b2`, class 1."""
    weights = {"w": [[[[10.0]]]], "b": [-5.0], "w2": np.reshape([0, 10.0], (2, 1, 1, 1)), "b2": [0, -5.0]}
    weights |= {"wide": np.reshape([600.0, 500, -400, 300], (4, 1, 1, 1)), "table": [1, 5, 1024]}
    random = np.random.default_rng(5)
    x = random.uniform(0, 0.4, (24, 1, 1, 32, 32)) + 0.6 * (random.uniform(size=(24, 1, 1, 32, 32)) < 0.03)
    feeds = [{"x": each} for each in x.astype("f")]
    return Subject(parsed(f"g (float[1,1,32,32] x) => ({output}) {{ {layers} }}", weights), feeds[:12], feeds[12:])


def channels_last(feeds):
    """The classifier's samples as one stack, for its TFLite and MindSpore Lite forms."""
    return np.stack([feed["x"].transpose(0, 2, 3, 1) for feed in feeds])
