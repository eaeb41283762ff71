"""The share of the MACs in float is that of the model which ONNX Runtime makes for its default session."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnxruntime.quantization import QuantType

from mslite_tool.cli.opening import model_request
from mslite_tool.cli.options import ModelOptions
from mslite_tool.diagnosis.experiments.simulation import Form
from mslite_tool.remedies.costs import Costs, Widened
from mslite_tool.remedies.files.onnx import OnnxFile
from mslite_tool.repairing.studies import comparisons_of, draw
from mslite_tool.runtime.work import Work
from mslite_tool.session import Session
from tests.quantisation.models import Subject, classifier, parsed

IN_FLOAT = ("Conv", "FusedConv", "ConvTranspose", "Gemm", "FusedGemm", "MatMul", "FusedMatMul", "MatMulNBits")
CLASSIFIER_MACS = {"stem": 64 * 216, "depthwise": 64 * 72, "pointwise": 64 * 64, "wide": 64 * 1152, "head": 320}


def share_in_float(path, macs):
    """A node that the session makes of others has a name that starts with the product's."""
    options = ort.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = "optimised.onnx", 3
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.add_session_config_entry("session.qdqisint8allowed", "0")  # as on x86
    ort.InferenceSession(path, options)
    names = [
        node.name.removeprefix("fused ") for node in onnx.load("optimised.onnx").graph.node if node.op_type in IN_FLOAT
    ]
    return sum(macs[max((x for x in macs if name.startswith(x)), key=len)] for name in names) / sum(macs.values())


def random_model(random):
    """Convolutions and then matrix products, with clamps, moves and skips between them; and each product's MACs."""
    lines, macs, shape = [], {}, [1, 4, 4, 4]
    weights = {"zero": 0.0, "one": 1.0, "six": 6.0}

    def add(op, *more, name=None):
        lines.append(f"[{name or f'n{len(lines)}'}] t{len(lines) + 1} = {op}({', '.join((f't{len(lines)}', *more))})")

    def constant(value):
        weights[name := f"c{len(weights)}"] = value
        return name

    def product(kind):
        name, width = f"p{len(macs)}", shape[1 if "Conv" in kind else -1]
        w = constant(random.normal(size=(width, width, 1, 1) if "Conv" in kind else (width, width)) / width**0.5)
        bias = [constant(random.normal(size=width))] * (random.random() < 0.7)
        start = f"t{len(lines)}"
        macs[name] = math.prod(shape) * width
        add(kind, w, *bias * (kind != "MatMul"), name=name)
        if bias and kind == "MatMul":
            add("Add", *bias)
        for step in random.choice(["Relu", "Clip", "Tanh", "skip", "Transpose", "MaxPool"], random.integers(3), False):
            if step == "Clip":
                add(step, "zero", random.choice(["one", "six"]))
            elif step == "skip":
                add("Add", start)
            elif step in ("Relu", "Tanh"):
                add(step)
            elif len(shape) == 4 and step == "Transpose":
                add("Transpose<perm = [0, 1, 3, 2]>")
            elif len(shape) == 4 and shape[2] > 2:
                add("MaxPool<kernel_shape = [2, 2], pads = [0, 0, 1, 1]>")

    for _ in range(random.integers(1, 4)):
        product(random.choice(["Conv", "ConvTranspose"], p=[0.85, 0.15]))
    shape = [[1, 64], [8, 8], [1, 4, 16]][random.integers(3)]
    add("Flatten") if shape == [1, 64] else add("Reshape", constant(shape))
    for _ in range(random.integers(1, 4)):
        product(random.choice(["Gemm", "MatMul"]) if len(shape) == 2 else "MatMul")
    model = parsed(f"g (float[1,4,4,4] t0) => (float{shape} t{len(lines)}) {{ {' '.join(lines)} }}", weights)
    feeds = [{"t0": each} for each in random.normal(size=(4, 1, 4, 4, 4)).astype("f")]
    return Subject(model, feeds, feeds[:1]), macs


def random_options(random, products):
    switches = ("ActivationSymmetric", "QDQKeepRemovableActivations", "DedicatedQDQPair", "AddQDQPairToWeight")
    extra = {name: True for name in switches if random.random() < 0.15} | {"QuantizeBias": random.random() < 0.85}
    return {
        "activation_type": [QuantType.QUInt8, QuantType.QInt8][random.integers(2)],
        "per_channel": random.random() < 0.5,
        "nodes_to_exclude": [name for name in products if random.random() < 0.1],
        "op_types_to_quantize": ["Conv", "Gemm", "MatMul"] if random.random() < 0.2 else None,
        "extra_options": extra,
    }


@pytest.mark.parametrize("seed", range(40))
def test_random_models_and_choices(here, seed):
    random = np.random.default_rng(seed)
    subject, macs = random_model(random)
    subject.save(here).quantise(here / "int8.onnx", **random_options(random, macs))
    request = model_request(ModelOptions(Path("int8.onnx"), inputs=["samples"], threads=1))
    study = draw(comparisons_of(Session(replace(request, reference=Path("float.onnx"))), Work(1)), Work(1)).study
    simulation, costs = study.simulation, Costs(study)
    for chance in (0, 0.1, 0.2, 0.2, 0.4):
        moves = [move for each in simulation.quantisers for move in costs.moves(each)]
        undone = {each for move in moves if random.random() < chance for each in move}
        file = OnnxFile(simulation)
        Path("changed.onnx").write_bytes(
            file.written(file.patch(simulation, dict.fromkeys(undone, Form.FLOAT), Widened()))
        )
        price = costs.price(Widened(frozenset(undone)))
        assert (price.macs if price.has_integer_kernels else 1) == pytest.approx(share_in_float("changed.onnx", macs))


def quantisers_in(path):
    return sum(node.op_type == "QuantizeLinear" for node in onnx.load(path).graph.node)


def test_the_printed_price_is_the_runtimes(here, repair):
    subject = classifier(flaw="outlier channels").save(here)
    before = subject.error(subject.quantise(here / "int8.onnx"))
    result = repair("--max-float", "12%", "--output", "mended.onnx")
    macs, gone = (
        share_in_float("mended.onnx", CLASSIFIER_MACS),
        1 - quantisers_in("mended.onnx") / quantisers_in("int8.onnx"),
    )
    last = result.report["steps"][-1]
    assert (last["macs"], last["quantisers"]) == pytest.approx((macs, gone))
    assert f"{macs:.0%} of the MACs in float, and {gone:.0%} of the quantisers gone" in result.out
    assert (0 < max(macs, gone) <= 0.12, subject.error("mended.onnx") < before / 10) == (True, True)


@pytest.mark.parametrize("budget", [0.1, 0.25, 0.95])
@pytest.mark.parametrize("excluded", [[], ["stem", "stem_relu"]], ids=str)
def test_the_budget_covers_a_product_whose_result_is_left_float(here, repair, budget, excluded):
    """The worst range lies between the largest product and the smallest."""
    loud = np.float32([300] + [1] * 15)
    subject = classifier().but(
        w4=lambda w: w * loud[:, None, None, None],
        b4=lambda b: np.abs(b) * loud,
        w5=lambda w: w / loud.repeat(4)[:, None],
    )
    subject.save(here).quantise(here / "int8.onnx", nodes_to_exclude=excluded)
    report = repair("--max-float", f"{budget:.0%}", "--output", "mended.onnx").report
    before = share_in_float("int8.onnx", CLASSIFIER_MACS)
    after = share_in_float("mended.onnx", CLASSIFIER_MACS) if report["steps"] else before
    assert report["macs_in_float_before"] == pytest.approx(before)
    assert [before, *(step["macs"] for step in report["steps"])][-1] == pytest.approx(after)
    assert (after <= max(budget, before), after > 0.7) == (True, budget > 0.7)


def test_a_model_without_integer_kernels_says_so(here, repair):
    subject = classifier(flaw="dead channel").save(here)
    options = {"activation_type": QuantType.QInt16, "extra_options": {"UseQDQContribOps": True}}
    subject.quantise(here / "int8.onnx", per_channel=False, **options)
    result = repair("--output", "mended.onnx")
    assert result.report["macs_in_float_before"] == share_in_float("mended.onnx", CLASSIFIER_MACS) == 1
    assert "all ran in float before" in result.out


def test_a_float_layer_that_the_session_quantises_is_told_of(here, repair):
    subject = classifier(flaw="outlier channels").save(here)
    subject.quantise(here / "int8.onnx", nodes_to_exclude=["stem"], op_types_to_quantize=["Conv", "Gemm"])
    subject.quantise(here / "between.onnx", nodes_to_exclude=["pointwise"])
    for name, is_told in (("int8.onnx", False), ("between.onnx", True)):
        report = repair("--max-float", "0%", model=name).report
        assert (share_in_float(name, CLASSIFIER_MACS) == 0) == is_told
        assert any("quantises the float weights" in each for each in report["warnings"]) == is_told
