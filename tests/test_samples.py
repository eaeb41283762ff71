import numpy as np
import onnx
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from onnxruntime import InferenceSession

from mslite_tool import samples


def stored_probabilities(sample):
    *_, header, values = sample.calibration.read_text().splitlines()
    assert header == "probabilities 2 1 10"
    return np.array([values.split()], np.float32)


def onnx_runtime(sample):
    return InferenceSession(sample.model).run(None, {"image": np.load(sample.input)})[0]


def litert(sample):
    runtime = Interpreter(str(sample.model), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    runtime.allocate_tensors()
    runtime.set_tensor(runtime.get_input_details()[0]["index"], np.load(sample.input))
    runtime.invoke()
    return runtime.get_tensor(runtime.get_output_details()[0]["index"])


@pytest.mark.parametrize(("sample", "runtime"), [(samples.ONNX, onnx_runtime), (samples.TFLITE, litert)])
def test_the_calibration_file_belongs_to_its_model_and_input(sample, runtime):
    np.testing.assert_allclose(runtime(sample), stored_probabilities(sample), rtol=1e-4)


def test_the_twin_reads_another_digit():
    assert onnx_runtime(samples.FAULTY).argmax() != onnx_runtime(samples.ONNX).argmax()


def test_the_twin_differs_in_one_layer():
    good, faulty = (onnx.load(sample.model).graph for sample in (samples.ONNX, samples.FAULTY))
    changed = {a.name for a, b in zip(good.initializer, faulty.initializer, strict=True) if a != b}
    assert good.node == faulty.node
    assert [node.name for node in good.node if changed & set(node.input)] == [samples.FAULTY_LAYER]


def test_the_files_stay_small():
    assert sum(path.stat().st_size for path in samples.FOLDER.rglob("*.*")) < 2_000_000
