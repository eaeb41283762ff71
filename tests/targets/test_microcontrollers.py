"""TFLite Micro and the Ethos-U. What is claimed is held against the runtime itself."""

import json
import subprocess
import sys

import numpy as np
import pytest

from mslite_tool import samples
from tests.importers.tflite import files as tfl
from tests.quantisation import tflite_twins as twins
from tests.targets.models import parted, save_float, save_twins, tiled

pytest.importorskip("tflite_micro")


def runs_within(model, arena_bytes):
    """In a process of its own, since too small an arena may crash it."""
    program = (
        "import sys; from tflite_micro import runtime\n"
        "runtime.Interpreter.from_file(sys.argv[1], arena_size=int(sys.argv[2])).invoke()"
    )
    done = subprocess.run([sys.executable, "-c", program, model, str(arena_bytes)], capture_output=True, check=False)
    return done.returncode == 0


def test_the_arena_is_the_least_that_works(ask):
    done = ask(model := samples.TFLITE.model, "tflite-micro")
    assert (done.code, done.found, done.fit["flash_bytes"]) == (0, [], model.stat().st_size)
    arena = done.fit["arena_bytes"]
    assert runs_within(model, arena) and not runs_within(model, int(0.99 * arena))


def test_the_resolver_has_each_operator_once(ask, tmp_path):
    done = ask(save_float(tmp_path / "m.tflite", parted("LOGISTIC", "HARD_SWISH")), "tflite-micro")
    calls = [f"resolver.Add{each}();" for each in ("Conv2D", "HardSwish", "Logistic")]
    assert done.fit["resolver"] == ["tflite::MicroMutableOpResolver<3> resolver;", *calls]


def test_every_refused_layer_is_listed(ask, tmp_path):
    model = save_float(tmp_path / "m.tflite", parted("SIGN", "LOGISTIC", "RELU_N1_TO_1", "SIGN"))
    assert not runs_within(model, 1 << 20)
    done = ask(model, "tflite-micro")
    assert (done.code, done.fit["runs"], done.fit["arena_bytes"]) == (1, False, None)
    assert done.found == [("refused", op) for op in ("SIGN", "RELU_N1_TO_1", "SIGN")]
    assert done.out.startswith("DOES NOT RUN")


def test_a_type_that_a_kernel_lacks_is_refused(ask, tmp_path):
    x, y = tfl.fed(np.zeros((1, 4), np.uint8), (0.1, 128)), tfl.Tensor(np.uint8, (1, 4), (2**-8, 0))
    (model := tmp_path / "m.tflite").write_bytes(tfl.packed(tfl.model(tfl.Op("LOGISTIC", [x], [y]))))
    assert not runs_within(model, 1 << 20)
    assert ask(model, "tflite-micro").found == [("refused", "LOGISTIC")]


def test_a_comparison_fails_if_the_target_refuses_the_model(cli, tmp_path):
    arguments = save_twins(tmp_path, tiled())
    assert cli("calibration-diff", *arguments).code == 0
    done = cli("calibration-diff", *arguments, "--target", "tflite-micro")
    assert done.code == 1 and "TILE" in done.out


def test_a_repair_stops_if_the_target_refuses_the_model(cli, tmp_path):
    done = cli(
        "repair", *save_twins(tmp_path, tiled(), 50), "--target", "tflite-micro", "--output", tmp_path / "out.tflite"
    )
    assert done.code == 2 and "TILE" in done.err
    assert not (tmp_path / "out.tflite").exists()


@pytest.mark.parametrize("target", ["tflite-micro", "ethos-u55"])
def test_a_repaired_file_runs_on_the_target(cli, ask, tmp_path, target):
    arguments, written = save_twins(tmp_path, twins.branching(), 50), tmp_path / "out.tflite"
    done = cli("repair", *arguments, "--target", target, "--max-int16", "100%", "--output", written)
    assert done.code == 0 and runs_within(written, 1 << 20)
    before, after = (twins.error(each, arguments[1], twins.pictures(2)) for each in (arguments[0], written))
    assert after < before / 3
    assert ask(written, target).found == []


def test_an_ethos_takes_a_plain_int8_model_whole(ask, tmp_path):
    done = ask(save_twins(tmp_path, parted("LOGISTIC"))[0], "ethos-u55-128")
    assert (done.code, done.found, done.fit["operators"]) == (0, [], ["ethos-u"])
    assert done.fit["partitions"] == [["CONV_2D-0", "LOGISTIC-1", "CONV_2D-2"]]
    assert done.fit["cycles"]["CONV_2D-0"] > 0 and done.fit["arena_bytes"] >= 8 * 8 * 4


def test_an_ethos_leaves_float_layers_to_the_cpu_with_a_reason(ask, tmp_path):
    done = ask(save_float(tmp_path / "m.tflite", parted()), "ethos-u55")
    assert (done.code, done.found, done.fit["partitions"]) == (0, [("cpu", "CONV_2D")], [])
    assert "no reason" not in done.fit["problems"][0]["text"]


def test_what_an_ethos_leaves_must_run_on_the_cpu(ask, tmp_path):
    done = ask(save_float(tmp_path / "m.tflite", parted("SIGN")), "ethos-u55")
    assert (done.code, [op for kind, op in done.found if kind == "refused"]) == (1, ["SIGN"])


def test_an_ethos_runs_what_tflite_micro_lacks(ask, tmp_path):
    assert ask(save_twins(tmp_path, tiled())[0], "ethos-u55").found == []


def test_the_targets_outputs_are_what_is_judged(cli, tmp_path):
    done = cli("calibration-diff", *save_twins(tmp_path, twins.branching()), "--target", "tflite-micro", "--json", "-")
    assert json.loads(done.out)["verdict"] == "pass" and "TFLite Micro" in done.out


@pytest.mark.parametrize(
    ("model", "target", "words"),
    [
        (samples.ONNX.model, "tflite-micro", "TFLite models only"),
        (samples.TFLITE.model, "ethos-u99", "ethos-u99"),
        (samples.TFLITE.model, "ethos-u55:--no-such-option", "--no-such-option"),
        (samples.TFLITE.model, "arduino", "choose from"),
    ],
)
def test_a_bad_target_is_a_clear_error(ask, model, target, words):
    done = ask(model, target)
    assert done.code == 2 and words in done.err


def two_signatures(path):
    """TFLite Micro lacks the op of the second."""
    x = tfl.fed(np.ones((1, 4), np.float32))
    made = tfl.model(*(tfl.Op(kind, [x], [tfl.Tensor(np.float32, (1, 4))]) for kind in ("TANH", "SIGN")))
    for index, name in enumerate("ab"):
        tfl.signed(made, name, index, ["x"], ["y"])
    path.write_bytes(tfl.packed(made))
    return path


@pytest.mark.parametrize("target", ["tflite-micro", "ethos-u55"])
def test_every_signature_must_run(ask, tmp_path, target):
    model = two_signatures(tmp_path / "m.tflite")
    assert not runs_within(model, 1 << 20)
    done = ask(model, target)
    assert (done.code, done.fit["runs"]) == (1, False) and "SIGN" in done.fit["operators"]


@pytest.mark.parametrize("target", ["tflite-micro", "ethos-u55"])
def test_another_shape_blames_no_layer(ask, tmp_path, target):
    done = ask(save_float(tmp_path / "m.tflite", parted()), target, "--shape", "1,16,16,3")
    assert done.code == 2 and "cannot resize" in done.err


def test_dynamic_extents_are_those_of_the_file(ask, tmp_path):
    x = tfl.fed(np.ones((1, 6, 4), np.float32))
    x.fields["shapeSignature"] = [1, -1, 4]
    made = tfl.model(tfl.Op("TANH", [x], [tfl.Tensor(np.float32, (1, 6, 4))]))
    (model := tmp_path / "m.tflite").write_bytes(tfl.packed(made))
    assert ask(model, "tflite-micro").code == 0


def test_integer_arithmetic_is_probed_beyond_zero_and_one(cli, tmp_path):
    """Its int32 ADD drops a fused ReLU."""
    a, b = (tfl.fed(np.zeros((1, 16), np.int32)) for _ in range(2))
    add = tfl.Op("ADD", [a, b], [tfl.Tensor(np.int32, (1, 16))], tfl.options("Add", fusedActivationFunction=tfl.RELU))
    (model := tmp_path / "m.tflite").write_bytes(tfl.packed(tfl.model(add)))
    assert cli("calibration-diff", model, "litert").code == 0
    done = cli("calibration-diff", model, "--target", "tflite-micro")
    assert done.code == 1 and "integers of both signs" in done.out
