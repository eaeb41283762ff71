import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from mslite_tool import samples
from tests.tui.driver import of_files
from tests.tui.models import model_of, write_stripes


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def plain_terminal(monkeypatch):
    for name in ("NO_COLOR", "COLORFGBG", "TEXTUAL_THEME"):
        monkeypatch.delenv(name, raising=False)


def network(faulty):
    """Its numbers are small multiples of a power of two, so every instruction set gives the same bits."""

    def pattern(*shape):
        return ((np.arange(np.prod(shape)) * 7 % 11 - 5) / 4).reshape(shape).astype(np.float32)

    weights = {"stem.w": pattern(4, 1, 3, 3), "mix.w": pattern(4, 4, 1, 1), "fc.w": pattern(3, 4)}
    weights["gain.w"] = np.float32([1, 2, 1, 1] if faulty else [1, 0.5, 1, 1]).reshape(4, 1, 1)
    weights["fc.b"] = np.float32([0, 64 if faulty else 0, 0])
    layers = [
        ("stem", "Conv", ["x", "stem.w"], {"pads": [1, 1, 1, 1]}),
        ("relu", "Relu", ["stem.out"], {}),
        ("gain", "Mul", ["relu.out", "gain.w"], {}),
        ("mix", "Conv", ["gain.out", "mix.w"], {}),
        ("skip", "Add", ["mix.out", "relu.out"], {}),
        ("pool", "GlobalMaxPool", ["skip.out"], {}),
        ("flat", "Flatten", ["pool.out"], {}),
        ("fc", "Gemm", ["flat.out", "fc.w", "fc.b"], {"transB": 1}),
    ]
    graph = helper.make_graph(
        [helper.make_node(op, inputs, [f"{name}.out"], name, **attributes) for name, op, inputs, attributes in layers],
        "net",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, 1, 8, 8])],
        [onnx.ValueInfoProto(name=f"{name}.out") for name, *_ in (layers[-1:] if faulty else layers)],
        [numpy_helper.from_array(value, name) for name, value in weights.items()],
    )
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


@pytest.fixture(scope="session")
def case(tmp_path_factory):
    """net.onnx has faults in `gain` and `fc`; good.npz is ONNX Runtime's run of the healthy network."""
    folder = tmp_path_factory.mktemp("case")
    onnx.save(network(faulty=True), folder / "net.onnx")
    x = (np.arange(64) ** 3 % 101 - 30).reshape(1, 1, 8, 8).astype(np.float32)
    np.save(folder / "x.npy", x)
    oracle = onnxruntime.InferenceSession(network(faulty=False).SerializeToString())
    names = [output.name for output in oracle.get_outputs()]
    np.savez(folder / "good.npz", **dict(zip(names, oracle.run(names, {"x": x}), strict=True)))
    return folder


@pytest.fixture
def alone(case):
    return of_files(case / "net.onnx", inputs=[case / "x.npy"])


@pytest.fixture
def compared(case):
    return of_files(case / "net.onnx", case / "good.npz", [case / "x.npy"])


@pytest.fixture(scope="session")
def stripes(tmp_path_factory):
    return write_stripes(tmp_path_factory.mktemp("stripes"))


@pytest.fixture
def ruined(stripes):
    return of_files(stripes / "int8.onnx", stripes / "float.onnx", [stripes / "pictures"])


@pytest.fixture
def converted(tmp_path):
    """Two models, whose `gate` differs in an attribute and whose `fc` in its weights."""
    for name, alpha, gain in (("ours", 0.125, 2), ("source", 0.25, 1)):
        weights = np.arange(64, dtype=np.float32).reshape(8, 8) % 5 * np.float32([gain, *[1] * 7]) / 4
        layers = [("gate", "HardSigmoid", ["x"], {"alpha": alpha}), ("fc", "MatMul", ["gate.out", "w"], {})]
        onnx.save(model_of(layers, [32, 8], {"w": weights}), tmp_path / f"{name}.onnx")
    np.save(tmp_path / "x.npy", np.arange(256, dtype=np.float32).reshape(32, 8) * 37 % 101 / 32 - 1.5)
    return of_files(tmp_path / "ours.onnx", tmp_path / "source.onnx", [tmp_path / "x.npy"])


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def counting():
    """A language model in 4 bits, against its source."""
    model, source, prompts, tokenizer = (
        samples.FOLDER / name for name in ("counter_4bit.onnx", "counter.onnx", "prompts.txt", "tokenizer.json")
    )
    return of_files(model, source, [prompts], tokenizer=tokenizer, generate=12)
