"""Builds small TFLite files, and holds our results for them to LiteRT's."""

from dataclasses import dataclass, field

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import mslite_tool
from mslite_tool.importers import read_model
from mslite_tool.runtime.executor import Executor, Options
from mslite_tool.runtime.feeds import check_feeds
from mslite_tool.runtime.state import explicit_state

SAME, VALID = schema.Padding.SAME, schema.Padding.VALID
NONE, RELU, RELU_N1_TO_1, RELU6, TANH = range(5)


@dataclass(eq=False)
class Tensor:
    """A graph input if `fed`, a constant if it has a value otherwise, or else a result."""

    dtype: object
    shape: tuple = ()
    quant: tuple | None = None  # scales, zero points and, optionally, their axis
    value: np.ndarray | None = None
    fed: bool = False
    fields: dict = field(default_factory=dict)  # of the schema's Tensor, overriding the rest

    def like(self, dtype=None):
        return Tensor(dtype or self.dtype, quant=None if dtype else self.quant)


def fed(value, quant=None):
    value = np.asarray(value)
    return Tensor(value.dtype, value.shape, quant, value, fed=True)


def constant(value, quant=None, **fields):
    value = np.asarray(value)
    return Tensor(value.dtype, value.shape, quant, value, fields=fields)


def ints(*values):
    return constant(np.int32(values))


def state(dtype, shape, quant=None):
    return Tensor(dtype, shape, quant, fields={"isVariable": True})


def values(rng, dtype, shape):
    if np.dtype(dtype).kind == "f":
        return rng.normal(size=shape).astype(dtype)
    if np.dtype(dtype).itemsize > 2:
        return rng.integers(-50, 50, shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, endpoint=True).astype(dtype)


def some_quant(rng, dtype, span=8.0):
    """A scale and zero point that cover about `span`, for the types that are quantised."""
    if np.dtype(dtype).kind == "f" or np.dtype(dtype).itemsize > 2:
        return None
    bounds = np.iinfo(dtype)
    zero = 0 if bounds.bits == 16 else rng.integers(bounds.min + 30, bounds.max - 30)
    return span * rng.uniform(0.5, 1.5) / 2**bounds.bits, zero


def activation(rng, dtype, shape, span=8.0):
    return fed(values(rng, dtype, shape), some_quant(rng, dtype, span))


def result(rng, dtype, span=8.0):
    return Tensor(dtype, quant=some_quant(rng, dtype, span))


def options(table, **fields):
    made = getattr(schema, f"{table}OptionsT")()
    for name, value in fields.items():
        assert hasattr(made, name), name
        setattr(made, name, value)
    return made


@dataclass
class Op:
    kind: str  # a builtin, or else a custom operator
    inputs: list
    outputs: list
    options: object = None  # a table, or a custom operator's bytes
    intermediates: tuple = ()


@dataclass
class Net:
    ops: list
    inputs: list | None = None  # by default, every fed tensor
    outputs: list | None = None  # by default, the last operator's
    spare: tuple = ()  # further tensors, after all the others


def model(*nets):
    """The schema's object for a file with these subgraphs. A lone `Op` stands for its `Net`."""
    made = schema.ModelT()
    made.version, made.buffers, made.operatorCodes = 3, [schema.BufferT()], []
    made.subgraphs = [_subgraph(made, net if isinstance(net, Net) else Net([net])) for net in nets]
    return made


def signed(made, name, subgraph, inputs, outputs):
    """Add a signature. `inputs` and `outputs` are its names for the subgraph's, in their order."""

    def entries(aliases, indices):
        return [schema.TensorMapT(name=alias, tensorIndex=i) for alias, i in sorted(zip(aliases, indices, strict=True))]

    graph, signature = made.subgraphs[subgraph], schema.SignatureDefT(signatureKey=name, subgraphIndex=subgraph)
    signature.inputs, signature.outputs = entries(inputs, graph.inputs), entries(outputs, graph.outputs)
    made.signatureDefs = [*(made.signatureDefs or ()), signature]
    return made


def _tensors(net):
    listed = [t for op in net.ops for t in (*op.inputs, *op.outputs, *op.intermediates) if t]
    return list(dict.fromkeys([*(net.inputs or ()), *listed, *(net.outputs or ()), *net.spare]))


def _subgraph(made, net):
    tensors = _tensors(net)
    index = {None: -1} | {tensor: i for i, tensor in enumerate(tensors)}
    graph = schema.SubGraphT()
    graph.tensors = [_tensor(made, tensor, f"t{i}") for i, tensor in enumerate(tensors)]
    graph.inputs = [index[t] for t in (net.inputs or [t for t in tensors if t.fed])]
    graph.outputs = [index[t] for t in (net.ops[-1].outputs if net.outputs is None else net.outputs)]
    graph.operators = [_operator(made, op, index) for op in net.ops]
    return graph


def _tensor(made, tensor, name):
    stored = schema.TensorT()
    stored.name, stored.shape = name, list(tensor.shape)
    stored.type = getattr(schema.TensorType, np.dtype(tensor.dtype).name.upper())
    if tensor.quant:
        scales, zeros = np.broadcast_arrays(*np.atleast_1d(*tensor.quant[:2]))
        stored.quantization = quant = schema.QuantizationParametersT()
        quant.scale, quant.zeroPoint = scales.tolist(), zeros.tolist()
        quant.quantizedDimension = (*tensor.quant, 0)[2]
    if tensor.value is not None and not tensor.fed:
        stored.buffer = len(made.buffers)
        made.buffers.append(schema.BufferT())
        made.buffers[-1].data = np.frombuffer(tensor.value.tobytes(), np.uint8)
    vars(stored).update(tensor.fields)
    return stored


def _operator(made, op, index):
    code, stored = schema.OperatorCodeT(), schema.OperatorT()
    code.builtinCode = getattr(schema.BuiltinOperator, op.kind, schema.BuiltinOperator.CUSTOM)
    code.deprecatedBuiltinCode, code.customCode = min(code.builtinCode, 127), op.kind
    code.version = 2 if op.kind == "BROADCAST_TO" else 1  # LiteRT has no first version of it
    stored.opcodeIndex = len(made.operatorCodes)
    made.operatorCodes.append(code)
    stored.inputs, stored.outputs, stored.intermediates = (
        [index[t] for t in tensors] for tensors in (op.inputs, op.outputs, op.intermediates)
    )
    table = type(op.options).__name__[:-1]
    if isinstance(op.options, bytes):
        stored.customOptions = list(op.options)
    elif hasattr(schema.BuiltinOptions, table):
        stored.builtinOptionsType, stored.builtinOptions = getattr(schema.BuiltinOptions, table), op.options
    elif op.options:
        stored.builtinOptions2Type, stored.builtinOptions2 = getattr(schema.BuiltinOptions2, table), op.options
    return stored


def packed(made):
    builder = flatbuffers.Builder()
    builder.Finish(made.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def feeds_of(net):
    return [t.value for t in _tensors(net if isinstance(net, Net) else Net([net])) if t.fed]


def litert(content, feeds, reference=True):
    kernels = OpResolverType.BUILTIN_REF if reference else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(model_content=content, experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    for details, value in zip(interpreter.get_input_details(), feeds, strict=True):
        interpreter.set_tensor(details["index"], value)
    interpreter.invoke()
    return [interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()]


def assert_like_litert(path, *nets, reference=True, tolerance=1e-5, steps=0):
    """On kernels, twice, and on the NumPy references. `tolerance` is a share of a float result's peak."""
    path.write_bytes(content := packed(model(*nets)))
    expected = litert(content, feeds_of(nets[0]), reference)
    graph, loaded = read_model(path), mslite_tool.load(path)
    feeds = dict(zip(graph.inputs, feeds_of(nets[0]), strict=True))
    for got in (Executor(graph, options=Options(kernels=False)).run(feeds), loaded.run(feeds), loaded.run(feeds)):
        for name, want in zip(graph.outputs, expected, strict=True):
            assert (got[name].dtype, got[name].shape) == (want.dtype, want.shape)
            allowed = tolerance * np.abs(want).max(initial=0) if want.dtype.kind in "fc" else steps
            np.testing.assert_allclose(got[name] * 1.0, want * 1.0, rtol=0, atol=allowed)


def assert_streams_like_litert(path, *nets, frames=4):
    """Each frame is the fed values, rolled further. LiteRT carries its state by itself."""
    assert_like_litert(path, *nets)
    interpreter = Interpreter(model_path=str(path), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    interpreter.allocate_tensors()
    stream = explicit_state(graph := read_model(path))
    assert graph.is_stateful and not stream.graph.is_stateful
    executor, state = Executor(stream.graph), stream.first
    for frame in range(frames):
        feeds = [np.roll(value, frame) for value in feeds_of(nets[0])]
        for details, value in zip(interpreter.get_input_details(), feeds, strict=True):
            interpreter.set_tensor(details["index"], value)
        interpreter.invoke()
        got = executor.run(check_feeds(stream.graph, dict(zip(graph.inputs, feeds, strict=True)) | state))
        state = stream.after(got)
        for name, details in zip(graph.outputs, interpreter.get_output_details(), strict=True):
            want = interpreter.get_tensor(details["index"])
            allowed = 1e-5 * np.abs(want).max() if want.dtype.kind == "f" else 0
            np.testing.assert_allclose(got[name] * 1.0, want * 1.0, rtol=0, atol=allowed, err_msg=f"frame {frame}")
