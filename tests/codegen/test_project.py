"""What `mslite-tool codegen` writes, and what it refuses."""

import re

import numpy as np
import pytest

from mslite_tool import samples
from mslite_tool.codegen.project import write_project
from mslite_tool.codegen.span import cut_span
from mslite_tool.errors import UnsupportedError
from mslite_tool.graph import Tensor
from mslite_tool.tensorio.reading import read_tensors
from tests.codegen.sheet import STORAGES, Sheet
from tests.codegen.tools import execute, succeed

SAMPLE = (samples.ONNX.model, "--input", samples.ONNX.input)
INTEGERS = Tensor("", np.dtype(np.int64))


def test_a_range_comes_with_its_inputs_and_matches_the_whole_model(cli, link, tmp_path):
    result = cli("codegen", *SAMPLE, "-o", tmp_path, "--from", "gate/mul", "--to", "block/add")
    rows = [line.split()[:2] for line in result.out.splitlines() if line.startswith(("input", "output"))]
    assert rows == [["input", "block/relu"], ["input", "gate/sigmoid"], ["input", "stem/pool"], ["output", "block/add"]]
    inputs = sorted(tmp_path.glob("input*.bin"))
    for calibration in (tmp_path / "expected.txt", samples.ONNX.calibration):
        assert "PASSED: 3 of 3" in succeed(link(tmp_path), *inputs, "--calibration", calibration).stdout


def test_the_faulty_twin_first_departs_at_its_fault(cli, link, tmp_path):
    cli("codegen", samples.FAULTY.model, "--input", samples.FAULTY.input, "-o", tmp_path)
    done = execute(link(tmp_path), tmp_path / "input0.bin", "--calibration", samples.FAULTY.calibration)
    assert done.returncode == 1
    assert done.stdout.startswith(f"MISMATCH in layer {samples.FAULTY_LAYER},")


def test_half_precision_is_written_too(cli, link, tmp_path):
    cli("codegen", *SAMPLE, "-o", tmp_path, "--precision", "fp16")
    succeed(link(tmp_path), "input0.bin", "--calibration", "expected.txt", "--dump", "dump.txt", cwd=tmp_path)
    values = read_tensors(tmp_path / "dump.txt")["head/dense"]
    np.testing.assert_array_equal(values, values.astype(np.float16))


def test_a_range_folds_the_shapes_that_it_takes_from_earlier_layers():
    s = Sheet()
    shape = s.add("shape", s.x(3, 2), dtype=np.dtype(np.int64), like=INTEGERS)
    s.add("reshape", s.add("neg", s.x(6)), shape)
    part, feeds = cut_span(s.graph(), s.feeds, "reshape", None)
    assert part.inputs == tuple(feeds) == ("neg",)
    assert part.tensors[shape].data.tolist() == [3, 2]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--from", "head/dense", "--to", "stem/bn"], "runs after"),
        (["--from", "stem"], "more than one layer"),
        (["--to", "stem/cnov"], "did you mean 'stem/conv'"),
    ],
)
def test_a_bad_range_writes_nothing(cli, tmp_path, flags, cause):
    result = cli("codegen", *SAMPLE, "-o", tmp_path / "out", *flags)
    assert (result.code, list(tmp_path.iterdir())) == (2, [])
    assert cause in result.err


def test_only_the_operators_in_use_are_copied_and_none_allocates(cli, tmp_path):
    cli("codegen", *SAMPLE, "-o", tmp_path, "--from", "head/pool")
    out = cli("codegen", *SAMPLE, "-o", tmp_path, "--to", "stem/bn").out
    assert {file.stem for file in tmp_path.glob("ops/*.c")} == {
        "batch_norm",
        "conv",
        "product_real",
        "quantize",
        "real",
        "tensor",
    }
    assert not any("alloc(" in file.read_text() for file in (*tmp_path.glob("*.c"), *tmp_path.glob("ops/*")))
    arena = re.search(r"Arena: (\d+) bytes", out)[1]
    assert f"#define NN_ARENA_BYTES {arena}\n" in (tmp_path / "tensors.h").read_text()


def test_a_chain_of_element_wise_layers_needs_one_buffer(tmp_path):
    s = Sheet()
    y = s.add("add", s.add("reshape", s.add("tanh", s.add("neg", s.x(100))), [10, 10]), s.w(10))
    assert write_project(s.graph([y]), s.feeds, tmp_path).arena_bytes == 400


def test_it_replaces_its_own_files_but_nobody_elses(cli, tmp_path):
    assert [cli("codegen", *SAMPLE, "-o", tmp_path, "--to", "stem/bn").code for _ in range(2)] == [0, 0]
    (tmp_path / "Makefile").write_text("mine")
    result = cli("codegen", *SAMPLE, "-o", tmp_path)
    assert (result.code, (tmp_path / "Makefile").read_text()) == (2, "mine")
    assert "will not write over" in result.err


def test_every_layer_without_a_c_form_is_refused_at_once(tmp_path):
    s = Sheet(STORAGES["tflite-int8"])
    s.add("gather", s.x(4), s.feed(np.int32([1])), [0], name="a")
    s.add("add", whole := s.feed(np.int64([2, 2])), whole, like=INTEGERS, name="b")
    unknown = s.add("reshape", s.x(4), whole, name="c")
    s.add("l2_normalize", s.add("tanh", unknown), name="d")
    s.add("gather", s.add("shape", unknown, dtype=np.dtype(np.int64), like=INTEGERS), [0], [0])
    s.add("log_softmax", s.x(4), name="e")
    s.add("pool", s.x(1, 1, 2, 2, 2), kind="max", name="f")
    s.add("pad", s.x(4), [1, 1], s.x(), name="g")
    with pytest.raises(UnsupportedError) as refusal:
        write_project(s.graph(), s.feeds, tmp_path / "out")
    assert re.findall(r"layer '(\w+)'", str(refusal.value)) == list("abcdefg")
    assert not list(tmp_path.iterdir())


def test_names_stay_names(link, tmp_path):
    names = [
        '"); exit(3); ("',
        "*/ #error out /*",
        "a\\",
        "what??/",
        "two\n#error lines",
        "%s%n",
        "int",
        "9",
        "é\x1b[2J",
    ]
    names += ["a/b", "a.b", "# note", "x 2", "nul\0", "long" * 300]
    s = Sheet()
    x = s.x(3)
    for name in names:
        x = s.add("neg", x, name=name)
    write_project(s.graph(), s.feeds, tmp_path)
    done = succeed(link(tmp_path), "input0.bin", "--calibration", "expected.txt", "--dump", "dump.txt", cwd=tmp_path)
    assert f"PASSED: {len(names)} of {len(names)}" in done.stdout
    assert "\x1b" not in done.stdout
    dumped = list(read_tensors(tmp_path / "dump.txt"))
    assert (len(dumped), dumped[:4]) == (len(names), names[:4])
