"""Small float TFLite models, their int8 twins by the rules of TFLite's specification, and their results on LiteRT."""

import numpy as np

from tests.importers.tflite import files as tfl
from tests.quantisation.models import relative_error

CODES = {number: name for name, number in vars(tfl.schema.BuiltinOperator).items() if name.isupper()}
TIED = ("AVERAGE_POOL_2D", "MAX_POOL_2D", "RESHAPE", "CONCATENATION", "PAD")
RESOLVERS = tfl.OpResolverType.AUTO, tfl.OpResolverType.BUILTIN_REF


class Builder:
    def __init__(self, shape):
        self.ops, self.random = [], np.random.default_rng(0)
        self.x = tfl.Tensor(np.float32, shape, fed=True, fields={"name": "x"})

    def add(self, kind, inputs, shape, options=None):
        result = tfl.Tensor(np.float32, shape, fields={"name": f"{kind.lower()}{len(self.ops)}"})
        self.ops.append(tfl.Op(kind, inputs, [result], options))
        return result

    def weights(self, shape, gains=1):
        values = self.random.normal(size=shape) * np.sqrt(2 / np.prod(shape[1:])) * gains
        return tfl.constant(np.float32(values)), tfl.constant(np.float32(self.random.normal(size=shape[0]) / 10))

    def conv(self, x, width, activation=tfl.NONE, gains=1):
        options = tfl.options("Conv2D", strideH=1, strideW=1, fusedActivationFunction=activation)
        return self.add("CONV_2D", [x, *self.weights((width, 3, 3, x.shape[3]), gains)], (*x.shape[:3], width), options)

    def pool(self, kind, x):
        options = tfl.options("Pool2D", strideH=2, strideW=2, filterHeight=2, filterWidth=2)
        return self.add(kind, [x], (1, x.shape[1] // 2, x.shape[2] // 2, x.shape[3]), options)

    def join(self, *parts):
        shape = (*parts[0].shape[:3], sum(each.shape[3] for each in parts))
        return self.add("CONCATENATION", list(parts), shape, tfl.options("Concatenation", axis=3))

    def flat(self, x, *shape):
        return self.add("RESHAPE", [x, tfl.ints(*shape)], shape)


def branching():
    """It has each kind of tie, and results whose scales are fixed."""
    net = Builder((1, 8, 8, 3))
    stem = net.conv(net.x, 8, tfl.RELU6)
    gate = net.add("LOGISTIC", [net.conv(stem, 8)], stem.shape)
    gated = net.add("MUL", [stem, gate], stem.shape, tfl.options("Mul"))
    left, right = net.pool("MAX_POOL_2D", gated), net.pool("AVERAGE_POOL_2D", net.conv(stem, 4, tfl.RELU))
    joined = net.join(left, right)
    summed = net.add("ADD", [net.conv(joined, 12), joined], joined.shape, tfl.options("Add"))
    logits = net.add(
        "FULLY_CONNECTED", [net.flat(summed, 1, 192), *net.weights((6, 192))], (1, 6), tfl.options("FullyConnected")
    )
    net.add("SOFTMAX", [logits], (1, 6), tfl.options("Softmax", beta=1.0))
    return net


def boxes_and_scores():
    net = Builder((1, 8, 8, 3))
    stem = net.conv(net.x, 8, tfl.RELU)
    net.flat(net.join(net.conv(stem, 4, gains=300), net.conv(stem, 2)), 1, 64, 6)
    return net


def pictures(seed, count=24):
    return np.random.default_rng(seed).uniform(size=(count, 1, 8, 8, 3)).astype("f")


def float_model(net):
    return tfl.signed(tfl.model(tfl.Net(net.ops)), "main", 0, ["picture"], ["result"])


def int8_model(net, calibration, has_float_ends=False):
    """The model as the schema's object. Weights get one scale each."""
    device = tfl.Interpreter(model_content=tfl.packed(float_model(net)), experimental_preserve_all_tensors=True)
    device.allocate_tensors()
    places = {each["name"]: each["index"] for each in device.get_tensor_details()}
    ends = {each: [0, 0] for each in (net.x, *(op.outputs[0] for op in net.ops))}
    for x in calibration:
        device.set_tensor(places["x"], x)
        device.invoke()
        for each, own in ends.items():
            values = device.get_tensor(places[each.fields["name"]])
            own[:] = min(own[0], values.min()), max(own[1], values.max())
    for op in (each for each in net.ops * 3 if each.kind in TIED):
        tied = [each for each in (*op.inputs, *op.outputs) if each in ends]
        ends |= dict.fromkeys(tied, (min(ends[x][0] for x in tied), max(ends[x][1] for x in tied)))
    ends |= {op.outputs[0]: (0, 255 / 256) for op in net.ops if op.kind in ("LOGISTIC", "SOFTMAX")}
    quants = {x: ((high - low) / 255, round(-128 - 255 * low / (high - low))) for x, (low, high) in ends.items()}
    twins = {x: tfl.Tensor(np.int8, x.shape, quant, fed=x.fed, fields=x.fields) for x, quant in quants.items()}
    for op in (each for each in net.ops if len(each.inputs) == 3):
        x, w, bias = op.inputs
        step = np.abs(w.value).max() / 127
        twins[w] = tfl.constant(np.int8(np.rint(w.value / step)), (step, 0))
        twins[bias] = tfl.constant(np.int32(np.rint(bias.value / step / quants[x][0])), (step * quants[x][0], 0))
    ops = [tfl.Op(op.kind, [twins.get(x, x) for x in op.inputs], [twins[op.outputs[0]]], op.options) for op in net.ops]
    if has_float_ends:
        first, last = twins[net.x], ops[-1].outputs[0]
        first.fed, first.fields, y, last.fields = False, {}, tfl.Tensor(np.float32, last.shape, fields=last.fields), {}
        ops = [tfl.Op("QUANTIZE", [net.x], [first]), *ops, tfl.Op("DEQUANTIZE", [last], [y])]
    return tfl.signed(tfl.model(tfl.Net(ops)), "main", 0, ["picture"], ["result"])


def results(path, xs, resolver=RESOLVERS[0]):
    """In real numbers, by the scales that the file has."""
    device = tfl.Interpreter(str(path), experimental_op_resolver_type=resolver)
    device.allocate_tensors()
    (given,), (taken,) = device.get_input_details(), device.get_output_details()
    (scale, zero), (step, offset) = given["quantization"], taken["quantization"]
    if scale:
        bounds = np.iinfo(given["dtype"])
        xs = np.clip(np.rint(xs / scale) + zero, bounds.min, bounds.max).astype(bounds.dtype)
    found = []
    for x in xs:
        device.set_tensor(given["index"], x)
        device.invoke()
        found.append((device.get_tensor(taken["index"]).astype(float) - offset) * (step or 1))
    return np.array(found)


def error(path, source, xs, resolver=RESOLVERS[0]):
    return relative_error(results(path, xs, resolver), results(source, xs))


def types_of(path):
    """Each operator, with the type of its result."""
    model = tfl.schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)
    (graph,) = model.subgraphs
    kinds = [CODES[max(each.builtinCode, each.deprecatedBuiltinCode)] for each in model.operatorCodes]
    return [(kinds[op.opcodeIndex], graph.tensors[op.outputs[0]].type) for op in graph.operators]
