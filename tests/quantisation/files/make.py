"""Makes the files beside it with the real quantisers: python -m tests.quantisation.files.make AI_EDGE MINDSPORE

The arguments are two Pythons, one with ai-edge-quantizer 0.10.0 and one (3.7) with mindspore-lite 2.0.0.
Each `*.recipe` is what `repair` wrote for `*quantised.*`, and `*mended.*` is what the quantiser made with it.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

from mslite_tool.cli import main
from tests.importers.tflite import files as tfl
from tests.quantisation.models import channels_last, classifier, classifier_weights

HERE = Path(__file__).parent
AI_EDGE = """
import json, sys, numpy
from ai_edge_quantizer import quantizer, recipe
source, target, samples, entries = sys.argv[1:]

def float_at(regex, operation="*"):
    return [{"regex": regex, "operation": operation, "algorithm_key": "no_quantize", "op_config": {}}]

def changed(entries, regex=".*", **weights):
    entries[0]["regex"] = regex
    entries[0]["op_config"]["weight_tensor_config"].update(weights)
    return entries

tool = quantizer.Quantizer(source, eval(entries))
runs = [tool.calibrate({"main": [{"x": each}]}) for each in numpy.load(samples)]  # together, it would average them
ends = {"min": numpy.min, "max": numpy.max}
ranges = {name: {key: end([run[name][key] for run in runs], 0) for key, end in ends.items()} for name in runs[0]}
tool.quantize(ranges).export_model(target, overwrite=True)
"""
AI_EDGE_FORMS = {  # by the start of the files' names
    "": "recipe.static_wi8_ai8()",
    "16x8_": "recipe.static_wi8_ai16()",
    "partly_": "recipe.static_wi8_ai8() + float_at('net/stem') + float_at('^', 'INPUT') + float_at('^', 'OUTPUT')",
    "per_tensor_": "changed(recipe.static_wi8_ai16(), granularity='TENSORWISE')",
    "weight_only_": "recipe.weight_only_wi8_afp32() + changed(recipe.weight_only_wi4_afp32(), 'net/stem')",
    "mixed_": "recipe.static_wi8_ai8() + changed(recipe.static_wi8_ai16(), 'net/stem')"
    " + changed(recipe.dynamic_wi8_afp32(), 'net/wide')",
}
MINDSPORE = """
import sys, mindspore_lite as lite
converter = lite.Converter()
converter.save_type = lite.ModelType.MINDIR_LITE
converter.convert(lite.FmkType[sys.argv[1].rpartition(".")[2].upper()], sys.argv[1], sys.argv[2], "", sys.argv[3])
"""
# The Python package's converter cannot calibrate, so it quantises the weights alone.
WEIGHT_QUANT = """[common_quant_param]
quant_type=WEIGHT_QUANT
bit_num=5
min_quant_weight_size=0
min_quant_weight_channel=0
"""


def float_tflite():
    weights = {name: np.float32(value) for name, value in classifier_weights("outlier channels").items()}
    ops = []

    def named(name, value):
        return tfl.constant(np.ascontiguousarray(value), name=name)

    def layer(name, kind, inputs, shape, options=None):
        ops.append(tfl.Op(kind, inputs, [tfl.Tensor(np.float32, shape, fields={"name": name})], options))
        return ops[-1].outputs[0]

    def conv(name, x, number, activation):
        w, steps = weights[f"w{number}"], {"strideH": 1, "strideW": 1, "fusedActivationFunction": activation}
        kind, order, options = "CONV_2D", (0, 2, 3, 1), tfl.options("Conv2D", **steps)
        if name == "depthwise":
            kind, order = "DEPTHWISE_CONV_2D", (1, 2, 3, 0)
            options = tfl.options("DepthwiseConv2D", depthMultiplier=1, **steps)
        inputs = [x, named(f"w{number}", w.transpose(order)), named(f"b{number}", weights[f"b{number}"])]
        return layer(f"net/{name}", kind, inputs, (1, 8, 8, len(w)), options)

    x = tfl.Tensor(np.float32, (1, 8, 8, 3), fed=True, fields={"name": "x"})
    stem = conv("stem", x, 1, tfl.RELU)
    pointwise = conv("pointwise", conv("depthwise", stem, 2, tfl.RELU), 3, tfl.NONE)
    wide = conv("wide", layer("net/skip", "ADD", [pointwise, stem], stem.shape, tfl.options("Add")), 4, tfl.RELU)
    window = tfl.options("Pool2D", strideH=4, strideW=4, filterHeight=4, filterWidth=4)
    pool = layer("net/pool", "MAX_POOL_2D", [wide], (1, 2, 2, 16), window)
    features = layer("net/flatten", "RESHAPE", [pool, named("shape", np.int32([1, 64]))], (1, 64))
    head = named("w5", weights["w5"].reshape(16, 4, -1).T.reshape(-1, 64)), named("b5", weights["b5"])
    layer("y", "FULLY_CONNECTED", [features, *head], (1, 5), tfl.options("FullyConnected"))
    model, signature = tfl.model(tfl.Net(ops)), tfl.schema.SignatureDefT()
    ends = {"x": model.subgraphs[0].inputs[0], "y": model.subgraphs[0].outputs[0]}
    signature.inputs, signature.outputs = ([tfl.schema.TensorMapT(name, index)] for name, index in ends.items())
    signature.signatureKey, model.signatureDefs = "main", [signature]
    return tfl.packed(model)


def make(ai_edge, mindspore):
    def call(python, code, *arguments):
        subprocess.run([python, "-c", code, *map(str, arguments)], check=True, env={"PATH": os.environ["PATH"]})

    def recipe(form, suffix, tool):
        words = (HERE / f"{form}quantised.{suffix}", HERE / f"float.{suffix}", "-i", "samples.npy", "--quantiser", tool)
        path = HERE / f"{form}{suffix}.recipe"
        assert not main(["repair", *map(str, words), "--recipe", str(path)])
        return path

    def convert(name, config="", source="float.onnx"):
        Path("config").write_text(config)
        call(mindspore, MINDSPORE, source, "converted", config and "config")
        shutil.copyfile("converted.ms", HERE / f"{name}.ms")
        Path("converted.ms").unlink()  # it is read-only

    subject = classifier(flaw="outlier channels")
    np.save("seen.npy", channels_last(subject.calibration))
    np.save("samples.npy", channels_last(subject.samples))
    (HERE / "float.tflite").write_bytes(float_tflite())
    for form, entries in AI_EDGE_FORMS.items():
        call(ai_edge, AI_EDGE, HERE / "float.tflite", HERE / f"{form}quantised.tflite", "seen.npy", entries)
        again = f"json.load(open({str(recipe(form, 'tflite', 'ai-edge-quantizer'))!r}))"
        call(ai_edge, AI_EDGE, HERE / "float.tflite", HERE / f"{form}mended.tflite", "seen.npy", again)

    model = subject.but().model
    for node in (node for node in model.graph.node if node.op_type == "Conv"):  # the converter has no defaults
        kernel = classifier_weights()[node.input[1]].shape[2:]
        given = {"kernel_shape": kernel, "strides": (1, 1), "dilations": (1, 1)}
        node.attribute.extend(onnx.helper.make_attribute(*each) for each in given.items())
    onnx.save(model, "float.onnx")
    convert("float")
    convert("int8", source=HERE / "quantised.tflite")
    convert("quantised", WEIGHT_QUANT)
    convert("mended", WEIGHT_QUANT + recipe("", "ms", "mindspore").read_text())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        make(*sys.argv[1:])
