"""What may be done to a model: conversions that keep its meaning, and random changes that need not."""

import logging

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnxruntime import quantization

from tests.campaign.models import ACTIVATIONS, copy_of, pruned, session_of

_SIBLINGS = (
    ACTIVATIONS,
    ("Add", "Sub", "Mul", "Max"),
    ("MaxPool", "AveragePool"),
    ("GlobalMaxPool", "GlobalAveragePool"),
    ("ReduceMean", "ReduceMax", "ReduceSum"),
    ("Softmax", "LogSoftmax"),
    ("ArgMax", "ArgMin"),
)
_ATTRIBUTES = {
    "Conv": [{"pads": [2, 2, 0, 0]}, {"pads": [2] * 4, "dilations": [2, 2]}],
    "AveragePool": [{"count_include_pad": 1}],
    "LeakyRelu": [{"alpha": 0.2}],
    "HardSigmoid": [{"alpha": 1 / 6}],
    "BatchNormalization": [{"epsilon": 0.1}],
    "LayerNormalization": [{"epsilon": 0.1}],
    "Softmax": [{"axis": 1}, {"axis": 0}],
    "TopK": [{"largest": 0}],
}


def pick(random, options):
    options = list(options)
    return options[random.integers(len(options))]


def _put(tensor, values):
    tensor.CopyFrom(numpy_helper.from_array(np.asarray(values, numpy_helper.to_array(tensor).dtype), tensor.name))


# Conversions. Each takes a copy, samples to calibrate on, a scratch file and the generator.


def copied(model, *_):
    return model


def renamed(model, *_):
    kept = {each.name for each in (*model.graph.input, *model.graph.output)}
    numbers = {}
    for node in model.graph.node:
        for names in node.input, node.output:
            names[:] = [name if name in kept else numbers.setdefault(name, str(len(numbers))) for name in names]
        node.name = ""
    for each in model.graph.initializer:
        each.name = numbers[each.name]
    return model


def optimised(model, _, scratch, random):
    session_of(model, pick(random, ["ENABLE_BASIC", "ENABLE_EXTENDED"]), scratch)
    return onnx.load(scratch)


def permuted(model, _, __, random):
    """The units between two dense layers change places."""
    nodes, weights = list(model.graph.node), {each.name: each for each in model.graph.initializer}
    readers = {name: [node for node in nodes if name in node.input] for each in nodes for name in each.output}
    for first, bias, activation in zip(nodes, nodes[1:], nodes[2:], strict=False):
        after = readers[activation.output[0]]
        is_dense = first.op_type == "MatMul" and first.input[1] in weights and activation.op_type in ACTIVATIONS
        is_inner = activation.input[0] == bias.output[0] not in {each.name for each in model.graph.output}
        if is_dense and is_inner and after and all(each.op_type == "MatMul" for each in after):
            order = random.permutation(weights[bias.input[1]].dims[0])
            for node, axis in (first, 1), (bias, 0), *((each, 0) for each in after):
                _put(tensor := weights[node.input[1]], numpy_helper.to_array(tensor).take(order, axis))
    return model


def half_weights(model, *_):
    for each in [each for each in model.graph.initializer if each.data_type == each.FLOAT]:
        model.graph.node.insert(0, helper.make_node("Cast", [f"{each.name}_half"], [each.name], to=each.FLOAT))
        each.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(each).astype(np.float16), f"{each.name}_half"))
    return model


class _Reader(quantization.CalibrationDataReader):
    def __init__(self, samples):
        self._samples = iter(samples)

    def get_next(self):
        return next(({"x": x} for x in self._samples), None)


def int8(model, samples, scratch, random):
    onnx.save(model, scratch)
    logging.disable(logging.WARNING)
    kinds = pick(random, [["Conv", "MatMul"], ["Conv", "MatMul", "Relu", "Add", "Gather", "MaxPool", "Concat"]])
    quantization.quantize_static(
        scratch, scratch, _Reader(samples), per_channel=pick(random, [False, True]), op_types_to_quantize=kinds
    )
    logging.disable(logging.NOTSET)
    return onnx.load(scratch)


def dynamic(model, _, scratch, random):
    onnx.save(model, scratch)
    logging.disable(logging.WARNING)
    quantization.quantize_dynamic(
        scratch, scratch, ["MatMul", "Gather"], pick(random, [False, True]), reduce_range=True
    )
    logging.disable(logging.NOTSET)
    return onnx.load(scratch)


EXACT = copied, renamed, optimised, permuted
LOSSY = half_weights, int8, int8, dynamic


# Changes. Each edits the model in place, and may leave one that does not run.


def other_op(model, random):
    node, family = pick(random, ((x, each) for x in model.graph.node for each in _SIBLINGS if x.op_type in each))
    if node.op_type in ACTIVATIONS:
        node.ClearField("attribute")
    node.op_type = pick(random, (each for each in family if each != node.op_type))


def other_attribute(model, random):
    node = pick(random, (each for each in model.graph.node if each.op_type in _ATTRIBUTES))
    values = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    node.ClearField("attribute")
    values |= pick(random, _ATTRIBUTES[node.op_type])
    node.attribute.extend(helper.make_attribute(*each) for each in values.items())


def other_wiring(model, random):
    nodes = list(model.graph.node)
    place = random.integers(1, len(nodes))
    nodes[place].input[0] = pick(random, nodes[:place]).output[0]
    pruned(model)


def other_constant(model, random):
    tensor = pick(random, (each for each in model.graph.initializer if each.data_type == each.FLOAT and each.dims))
    values = numpy_helper.to_array(tensor).copy()
    match pick(random, ["gain", "noise", "row", "tail", "roll", "zeros", "turned"]):
        case "gain":
            values *= pick(random, [0.5, 0.9, 1.2, -1])
        case "noise":
            values += random.normal(size=values.shape) * values.std() * pick(random, [0.1, 1])
        case "row":
            values[random.integers(len(values))] = 0
        case "tail":
            values.flat[-max(values.size // 4, 1) :] = 0
        case "roll":
            values = np.roll(values, 1)
        case "zeros":
            values *= 0
        case "turned":
            values = values.T.reshape(values.shape)
    _put(tensor, values)


def lost_output(model, random):
    model.graph.output.remove(pick(random, model.graph.output))
    pruned(model)


def turned_output(model, random):
    output = pick(random, (each for each in model.graph.output if len(each.type.tensor_type.shape.dim) == 4))
    for node in model.graph.node:
        for names in node.input, node.output:
            names[:] = ["unturned" if name == output.name else name for name in names]
    model.graph.node.append(helper.make_node("Transpose", ["unturned"], [output.name], perm=[0, 1, 3, 2]))


CHANGES = other_op, other_attribute, other_wiring, other_constant, other_constant, lost_output, turned_output


def changed(model, random, runs):
    """A changed copy that `runs`, and the change."""
    while True:
        copy, change = copy_of(model), pick(random, CHANGES)
        try:
            change(copy, random)
            runs(copy)
        except Exception:
            continue
        return copy, change.__name__
