"""Random ONNX models of pictures, tokens or rows, with random heads, and samples for them."""

from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

onnxruntime.set_default_logger_severity(4)

OPSET = 20
ACTIVATIONS = ("Relu", "Tanh", "Sigmoid", "LeakyRelu", "HardSigmoid", "HardSwish", "Elu", "Softplus")
_VOCABULARY = 200


@dataclass(frozen=True)
class Subject:
    model: onnx.ModelProto
    samples: list  # of the input 'x'
    calibration: list  # others of their kind


class Builder:
    def __init__(self, random):
        self.random, self.nodes, self.weights = random, [], []

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def op(self, kind, *inputs, **attributes):
        name = f"{kind.lower()}{len(self.nodes)}"
        inputs = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.nodes.append(helper.make_node(kind, inputs, [name], name.upper(), **attributes))
        return name

    def constant(self, values):
        values = np.asarray(values)
        values = values.astype(np.float32) if values.dtype.kind == "f" else values
        self.weights.append(numpy_helper.from_array(values, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def normal(self, *shape, fan=1):
        return self.random.normal(size=shape) / np.sqrt(fan)

    def activated(self, x):
        return self.op(self.pick(*ACTIVATIONS[:1] * 4, *ACTIVATIONS), x)

    def dense(self, x, before, after):
        return self.op(
            "Add", self.op("MatMul", x, self.normal(before, after, fan=before / 2)), self.normal(after, fan=9)
        )

    def conv(self, x, before, after, size=3, groups=1):
        weights = self.normal(after, before // groups, size, size, fan=before // groups * size**2 / 2)
        return self.op("Conv", x, weights, self.normal(after, fan=9), pads=[size // 2] * 4, group=groups)


def _pictures(b, is_dynamic):
    side, width = b.pick(8, 12, 16), b.pick(8, 12)
    x = b.activated(b.conv("x", 3, width))
    for _ in range(b.random.integers(1, 5)):
        match b.pick("conv", "separable", "residual", "norm", "pool", "gate", "concat"):
            case "conv":
                x = b.activated(b.conv(x, width, width))
            case "separable":
                x = b.activated(b.conv(b.conv(x, width, width, groups=width), width, width, 1))
            case "residual":
                x = b.op("Add", x, b.conv(b.activated(b.conv(x, width, width, 1)), width, width))
            case "norm":
                gain, variance = 0.5 + b.random.random((2, width))
                x = b.op("BatchNormalization", b.conv(x, width, width, 1), gain, *b.normal(2, width, fan=9), variance)
            case "pool":
                x = b.op(b.pick("MaxPool", "AveragePool"), x, kernel_shape=[3, 3], pads=[1] * 4)
            case "gate":
                x = b.op("Mul", x, b.op("Sigmoid", b.conv(b.op("GlobalAveragePool", x), width, width, 1)))
            case "concat":
                x = b.conv(b.op("Concat", x, b.activated(b.conv(x, width, 4)), axis=1), width + 4, width, 1)

    def sample():
        return (b.random.random((1, 3, side, side)) + b.random.normal(size=(1, 3, 1, 1))).astype(np.float32)

    row, extents = b.op("Flatten", b.op("GlobalMaxPool", x)), ("height", "width") if is_dynamic else (side, side)
    return row, b.conv(x, width, 2, 1), width, (1, 3, *extents), sample


def _tokens(b, is_dynamic):
    length, width = b.pick(6, 9, 12), b.pick(16, 32)
    x = b.op("Gather", b.normal(_VOCABULARY, width), "x")
    for _ in range(b.random.integers(1, 4)):
        if b.random.random() < 0.5:
            q, k, v = (b.dense(x, width, width) for _ in range(3))
            scores = b.op("Mul", b.op("MatMul", q, b.op("Transpose", k, perm=[0, 2, 1])), 1 / width)
            branch = b.op("MatMul", b.op("Softmax", scores, axis=-1), v)
        else:
            branch = b.dense(b.activated(b.dense(x, width, 2 * width)), 2 * width, width)
        gain = 0.5 + b.random.random(width)
        x = b.op("LayerNormalization", b.op("Add", x, branch), gain, b.normal(width, fan=9), epsilon=1e-5)
    row, shape = b.op("ReduceMean", x, [1], keepdims=0), (1, "length" if is_dynamic else length)
    return row, b.dense(x, width, 5), width, shape, lambda: b.random.integers(0, _VOCABULARY, (1, length))


def _rows(b, is_dynamic):
    first = width = b.pick(8, 20, 48)
    x = "x"
    for _ in range(b.random.integers(1, 4)):
        x, width = b.activated(b.dense(x, width, after := b.pick(16, 24, 40))), after
    shape = "batch" if is_dynamic else 1, first
    return x, b.dense(x, width, 36), width, shape, lambda: b.normal(1, first).astype(np.float32)


def _head(b, row, whole, width):
    match b.pick("logits", "softmax", "class", "best", "regression", "whole", "sigmoid"):
        case "logits":
            return [b.dense(row, width, 10)]
        case "softmax":
            return [b.op("Softmax", b.dense(row, width, 10), axis=-1)]
        case "class":
            return [scores := b.dense(row, width, 7), b.op("ArgMax", scores, axis=1)]
        case "best":
            name = b.op("TopK", b.dense(row, width, 12), [3])
            b.nodes[-1].output.append(f"{name}_places")
            return list(b.nodes[-1].output)
        case "regression":
            return [b.op("Mul", b.dense(row, width, 4), b.pick(0.01, 1.0, 300.0))]
        case "sigmoid":
            return [b.op("Sigmoid", whole)]
    return [whole]


def random_subject(random):
    b = Builder(random)
    row, whole, width, shape, sample = b.pick(_pictures, _tokens, _rows)(b, b.pick(False, True))
    outputs = dict.fromkeys(name for _ in range(b.pick(1, 1, 2)) for name in _head(b, row, whole, width))
    kind = TensorProto.INT64 if sample().dtype.kind == "i" else TensorProto.FLOAT
    inputs, declared = [helper.make_tensor_value_info("x", kind, shape)], [onnx.ValueInfoProto(name=x) for x in outputs]
    graph = helper.make_graph(b.nodes, "random", inputs, declared, b.weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=9)
    model = onnx.shape_inference.infer_shapes(pruned(model))
    del model.graph.value_info[:]
    return Subject(model, [sample() for _ in range(b.pick(1, 3, 12, 30))], [sample() for _ in range(64)])


def pruned(model):
    """Without what no output depends on."""
    graph, wanted = model.graph, {each.name for each in model.graph.output}
    for node in reversed(list(graph.node)):
        if wanted.isdisjoint(node.output):
            graph.node.remove(node)
        else:
            wanted.update(node.input)
    for each in [each for each in graph.initializer if each.name not in wanted]:
        graph.initializer.remove(each)
    return model


def copy_of(model):
    return onnx.ModelProto.FromString(model.SerializeToString())


def session_of(model, level="DISABLE_ALL", saved=None, has_exact_sums=False):
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", str(int(has_exact_sums)))
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, f"ORT_{level}")
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.optimized_model_filepath = str(saved or "")
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def results_of(model, samples, every_layer=False):
    """From ONNX Runtime: the tensors by name, for each sample."""
    if every_layer:
        model, outputs = copy_of(model), {each.name for each in model.graph.output}
        inner = [name for node in model.graph.node for name in node.output if name not in outputs]
        ends = [*(onnx.ValueInfoProto(name=name) for name in inner), *map(copy_value, model.graph.output)]
        model.graph.ClearField("output")
        model.graph.output.extend(ends)
    session = session_of(model)
    names = [each.name for each in model.graph.output]
    return [dict(zip(names, session.run(names, {"x": x}), strict=True)) for x in samples]


def copy_value(value):
    return onnx.ValueInfoProto.FromString(value.SerializeToString())
