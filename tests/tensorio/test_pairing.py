"""Stored results as people keep them, each with a damaged twin. ONNX Runtime gives the right values."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from mslite_tool import compare
from mslite_tool.backends import RunOptions
from mslite_tool.backends.references import OpenedReference
from mslite_tool.errors import InputError
from mslite_tool.importers import read_model
from mslite_tool.tensorio.feeds import FeedSpec
from mslite_tool.tensorio.samples import Samples

pytestmark = pytest.mark.usefixtures("in_scratch")

XS = np.random.default_rng(3).normal(size=(12, 1, 4)).astype(np.float32)
SERIES = [f"img{n}" for n in range(12)]
NUMBERS = [str(n) for n in range(12)]
CLASSES = [f"{kind}/{n}" for kind in ("cat", "tiger cat", "3") for n in range(4)]
WORDS = ["p", "p_q", "q", "café", "golden_retriever", "x (1)", "x (2)", "v1.2", "3f2a", "9_z", "Up", "up-1"]
SHUFFLED = np.random.default_rng(4).permutation(12).tolist()
SPELLED = sorted(range(12), key=str)


def model(text="(float[1, 4] x) => (float[1, 4] y) { y = Tanh(x) }"):
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {text}'), "m.onnx")
    return onnxruntime.InferenceSession("m.onnx")


def save(files):
    for name, value in files.items():
        (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(value, str):
            path.write_text(value, "utf-8")
        elif path.suffix == ".npz":
            np.savez(path, **value)
        elif path.suffix == ".json":
            path.write_text(json.dumps(value, default=np.ndarray.tolist))
        else:
            {".npy": np.save, ".txt": np.savetxt}.get(path.suffix, lambda file, array: array.tofile(file))(path, value)
    return Path(next(iter(files))).parts[0]


def prepared(names):
    save({f"in/{name}.npy": x for name, x in zip(names, XS, strict=True)})
    session = model()
    return [session.run(None, {"x": x})[0] for x in XS]


def table(rows, heading="file,a,b,c,d\n", between=","):
    return heading + "".join(between.join([name, *map(str, y.ravel())]) + "\n" for name, y in rows)


def files(form):
    return lambda rows: {form.format(name): y for name, y in rows}


FORMS = {
    "files": files("out/{}.npy"),
    "suffix": files("out/{}_out.bin"),
    "two suffixes": files("out/{}.jpg.npy"),
    "text": files("out/{}.txt"),
    "numbered output": files("out/{}_0.bin"),
    "pulled": lambda rows: files("out/tmp/run_2/{}.raw")(rows) | {"out/log.txt": "done"},
    "folders": files("out/{}/result.raw"),
    "prefix": lambda rows: {f"out/{Path(name).parent}/out_{Path(name).name}.npy": y for name, y in rows},
    "archives": lambda rows: {f"out/{name}.npz": {"y": y} for name, y in rows},
    "table": lambda rows: {"r.csv": table((f"{name}.npy", y) for name, y in rows)},
    "stems": lambda rows: {"r.csv": table(rows, "name,a,b,c,d\n")},
    "index": lambda rows: {"r.csv": table(((f"{n},{x}.npy", y) for n, (x, y) in enumerate(rows)), ",file,0,1,2,3\n")},
    "lists in cells": lambda rows: {"r.csv": "file,y\n" + "".join(f'{x},"{y[0].tolist()}"\n' for x, y in rows)},
    "printed": lambda rows: {"r.txt": repr([{"file": f"{x}.png", "y": y[0].tolist()} for x, y in rows])},
    "windows": lambda rows: {"r.tsv": table(((f"C:/v 2/{x}.png".replace("/", "\\"), y) for x, y in rows), "", "\t")},
    "log": lambda rows: {"r.log": table(((f"{name}.png:", y) for name, y in rows), "started\n", " ")},
    "keys": lambda rows: {"r.json": {f"{name}.npy": y for name, y in rows}},
    "objects": lambda rows: {"r.json": {f"{name}.png": {"scores": y, "ms": 3.5} for name, y in rows}},
    "records": lambda rows: {"r.json": [{"file": name, "label": 1, "scores": y} for name, y in rows]},
    "lines": lambda rows: {"r.jsonl": "".join(json.dumps({"id": x, "y": y.tolist()}) + "\n" for x, y in rows)},
    "lists": lambda rows: {"r.json": {"files": [f"{x}.png" for x, _ in rows], "scores": [y for _, y in rows]}},
    "by columns": lambda rows: {
        "r.json": {f"p{at}": {f"{x}.png": y[0, at].item() for x, y in rows} for at in range(4)}
    },
    "npz": lambda rows: {"r.npz": dict(rows)},
    "npz with names": lambda rows: {"r.npz": {"names": [x for x, _ in rows], "y": [y for _, y in rows]}},
}


@pytest.mark.parametrize("names", [SERIES, NUMBERS, CLASSES, WORDS], ids=["series", "numbers", "classes", "words"])
@pytest.mark.parametrize("form", FORMS)
def test_results_are_paired_by_name(form, names):
    def against(rows):
        shutil.rmtree("out", ignore_errors=True)
        return compare("m.onnx", save(FORMS[form](rows)), "in", probe=False)

    ys = prepared(names)
    rows = [(names[at], ys[at]) for at in SHUFFLED]
    with pytest.raises(InputError, match=f"no result for '{re.escape(rows[0][0])}.npy', and"):
        against(rows[1:])
    assert not against([(rows[0][0], rows[1][1]), (rows[1][0], rows[0][1]), *rows[2:]])
    report = against([*rows, ("spare", -ys[0])])
    assert report.passed and report.to_dict()["samples"] == 12


ORDERED = {
    "stack": lambda ys: {"r.npy": np.array(ys)},
    "raw": lambda ys: {"r.bin": np.array(ys)},
    "index": lambda ys: {"r.csv": table(((str(n), y) for n, y in enumerate(ys)), ",0,1,2,3\n")},
    "counted": lambda ys: {f"out/output_{n}.bin": y for n, y in enumerate(ys)},
    "pulled": lambda ys: {f"out/run/Result_{n}/y.raw": y for n, y in enumerate(ys)} | {"out/run/notes.txt": "ok"},
    "positional": lambda ys: {"r.npz": {f"arr_{n}": y for n, y in enumerate(ys)}},
}


@pytest.mark.parametrize("form", ORDERED)
@pytest.mark.parametrize(("order", "said"), [(range(12), "2 before 10"), (SPELLED, "10 before 2")])
def test_the_values_settle_which_of_two_orders_it_is(form, order, said, cli):
    ys = [prepared(SERIES)[at] for at in order]
    done = cli("calibration-diff", "m.onnx", save(ORDERED[form](ys)), "-i", "in")
    assert done.code == 0 and said in " ".join(done.err.split())
    ys[5], ys[8] = ys[8], ys[5]
    assert cli("calibration-diff", "m.onnx", save(ORDERED[form](ys)), "-i", "in").code


@pytest.mark.parametrize("form", ORDERED)
@pytest.mark.parametrize("count", [11, 13])
def test_counts_that_differ_are_both_given(form, count):
    with pytest.raises(InputError, match=f"holds {count} results, but there are 12 samples"):
        compare("m.onnx", save(ORDERED[form]((prepared(SERIES) * 2)[:count])), "in")


def test_results_in_a_third_order_are_asked_about():
    ys = prepared(SERIES)
    with pytest.raises(InputError, match="fit neither order plainly"):
        compare("m.onnx", save({"r.npy": np.array(ys)[SHUFFLED]}), "in")


def test_names_are_not_overruled_by_the_values():
    ys = prepared(SERIES)
    assert not compare("m.onnx", save({f"out/img{n}.npy": ys[at] for n, at in enumerate(SPELLED)}), "in")


@pytest.mark.parametrize("order", [range(12), SPELLED])
def test_a_stack_of_inputs_follows_the_results_files(order):
    save({f"out/{name}.npy": y for name, y in zip(SERIES, prepared(SERIES), strict=True)} | {"x.npy": XS[order]})
    assert compare("m.onnx", "out", "x.npy")


@pytest.mark.parametrize("rival", ["img3.txt", "img3.bin", "img3_npu.npy", "npu_img3.npy"])
@pytest.mark.parametrize("inputs", ["in", "in/img3.npy"])
def test_rival_results_are_both_named(rival, inputs):
    ys = prepared(SERIES)
    save({f"out/{name}.npy": y for name, y in zip(SERIES, ys, strict=True)} | {f"out/{rival}": -ys[3]})
    with pytest.raises(InputError, match="could each be") as caught:
        compare("m.onnx", "out", inputs)
    assert "img3.npy" in str(caught.value) and rival in str(caught.value)


@pytest.mark.parametrize(
    "written",
    [
        lambda rows: files("out/{}_cpu.npy")(rows) | files("out/{}_npu.npy")((x, -y) for x, y in rows),
        lambda rows: files("out/cpu/{}.npy")(rows) | files("out/npu/{}.npy")((x, -y) for x, y in rows),
        lambda rows: files("out/{}_y.npy")(rows) | files("out/{}_y_npu.npy")((x, -y) for x, y in rows),
        lambda rows: files("out/{}/y.npy")(rows) | {"out/img3/y.txt": -XS[0]},
        lambda rows: files("out/{}/y.npy")(rows) | {"out/img3/y_npu.npy": -XS[0]},
        lambda rows: {"r.csv": table([*rows, ("img3", -XS[0])])},
        lambda rows: {"r.json": [{"file": x, "host": y, "device": -y} for x, y in rows]},
        lambda rows: {"r.json": {"host": dict(rows), "device": {x: -y for x, y in rows}}},
        lambda rows: {"out/a.npz": {"y": [y for _, y in rows]}, "out/b.npz": {"y": -XS}},
        lambda rows: {"out/y.npy": np.array([y for _, y in rows]), "out/y.txt": -XS[:, 0]},
    ],
)
def test_no_version_is_chosen_in_silence(written):
    with pytest.raises(InputError, match="could each be"):
        compare("m.onnx", save(written(list(zip(SERIES, prepared(SERIES), strict=True)))), "in")


@pytest.mark.parametrize("form", ["files", "suffix", "folders", "archives", "table", "keys", "records", "npz"])
def test_one_sample_gets_its_own_result_of_many(form):
    rows = list(zip(SERIES, prepared(SERIES), strict=True))
    assert compare("m.onnx", save(FORMS[form](rows)), "in/img1.npy")
    swapped = [("img1", rows[2][1]), ("img2", rows[1][1]), *rows[3:]]
    assert not compare("m.onnx", save(FORMS[form](swapped)), "in/img1.npy")


@pytest.mark.parametrize("form", ["out/{0}_{2}.npy", "out/{2}/{0}.npy", "out/{0}_{1}.bin", "out/{0}/{0}_{2}.npy"])
@pytest.mark.parametrize("names", [SERIES, NUMBERS])
def test_a_file_for_each_output_of_each_sample(form, names):
    prepared(names)
    session = model("(float[1, 4] x) => (float[1, 4] scores, float[1, 4] boxes) { scores = Tanh(x) boxes = Exp(x) }")
    for name, x in zip(names, XS, strict=True):
        results = zip(("scores", "boxes"), session.run(None, {"x": x}), strict=True)
        save({form.format(name, at, output): y for at, (output, y) in enumerate(results)})
    assert compare("m.onnx", "out", "in")
    save({form.format(names[7], 1, "boxes"): XS[0]})
    assert not compare("m.onnx", "out", "in")


@pytest.mark.parametrize("count", [2, 12])
@pytest.mark.parametrize("written", [lambda ys: {"r.npz": ys}, lambda ys: files("out/{}.npy")(ys.items())])
def test_numbered_outputs_are_not_taken_for_numbered_samples(count, written):
    save({f"in/{n}.npy": XS[n] for n in range(count)})
    session = model("(float[1, 4] x) => (float[1, 4] a, float[1, 4] b) { a = Tanh(x) b = Exp(x) }")
    ys = np.array([session.run(None, {"x": x}) for x in XS[:count]])
    assert compare("m.onnx", save(written({"output_0": ys[:, 0], "output_1": ys[:, 1]})), "in")


TWO = "(float[1, 4] a, float[1, 4] b) => (float[1, 4] y) { y = Sub(a, b) }"


def samples_of(*given):
    return Samples(read_model(Path("m.onnx")), FeedSpec(given))


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (SERIES, SERIES),
        (CLASSES, CLASSES),
        (WORDS, [f"{x}_mask" for x in WORDS]),
        ([f"left_{n}" for n in NUMBERS], [f"right_{n:0>3}" for n in NUMBERS]),
    ],
)
def test_folders_of_several_inputs_are_paired_by_name(left, right):
    model(TWO)
    save({f"a/{x}.npy": y for x, y in zip(left, XS, strict=True)})
    save({f"b/{x}.bin": -y for x, y in zip(right, XS, strict=True)})
    assert [np.array_equal(each.values["a"], -each.values["b"]) for each in samples_of("a=a", "b=b")] == [True] * 12
    Path(f"b/{right[2]}.bin").rename("b/spare.bin")
    with pytest.raises(InputError, match=f"b has nothing for .*'{left[2]}.npy'"):
        samples_of("a=a", "b=b")


def test_every_file_that_a_sample_reads_is_listed():
    model(TWO)
    save(written := {f"{name}/s{n}.npy": XS[n] for name in "ab" for n in range(3)})
    assert set(samples_of("a=a", "b=b").files) == set(map(Path, written))
    save(written := {f"set/s{n}/{name}.npy": XS[n] for name in "ab" for n in range(3)})
    assert set((samples := samples_of("set")).files) == set(map(Path, written))
    save(written := {f"out/run/s{n}/y.npy": XS[n] for n in range(3)})
    graph = read_model(Path("m.onnx"))
    assert set(OpenedReference("out").backend(graph, graph, samples, RunOptions()).files) == set(map(Path, written))


PEOPLE = 'id;Fare (EUR);city;age;survived\r\n7;1,5;Oslo;30;1\r\n3;;Rome;41;0\r\n5;2,25;"A;B";9;1\r\n'


@pytest.mark.parametrize("batch", ["1", "n"])
def test_a_table_with_a_column_for_each_input(batch):
    inputs = f"int64[{batch}, 1] age, float[{batch}, 1] Fare__EUR_, string[{batch}, 1] city"
    session = model(f"({inputs}) => (float[{batch}, 1] y) {{ r = Cast<to = 1>(age) y = Mul(r, Fare__EUR_) }}")
    wanted = {"age": [30, 41, 9], "Fare__EUR_": np.float32([1.5, np.nan, 2.25]), "city": ["Oslo", "Rome", "A;B"]}
    samples = samples_of(save({"x.csv": PEOPLE}))
    for name, column in wanted.items():
        np.testing.assert_array_equal(np.ravel([each.values[name] for each in samples]).tolist(), column)
    feeds = ({name: np.array([[each[row]]]) for name, each in wanted.items()} for row in range(3))
    a, b, c = (session.run(None, each)[0] for each in feeds)
    assert compare("m.onnx", save({"r.csv": table([("3", b), ("5", c), ("7", a)], "id,y\n")}), "x.csv")
    assert not compare("m.onnx", save({"r.csv": table([("5", a), ("3", b), ("7", c)], "id,y\n")}), "x.csv")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,c\n1,2\n", "none for 'b'"),
        ("id,A,B\nx,1,2\nTotal,1,2\n", "line 3: the row 'Total'"),
        ("a,b,a\n1,2,3\n", "two columns are named after the input 'a'"),
        ("a,b\n1,2\n3\n", "line 3: it has 1 cells"),
        ("a,b\n1,#DIV/0!\n", "line 2: '#DIV/0!' is not a number"),
    ],
)
def test_a_damaged_table_of_inputs_is_refused(text, cause):
    model(TWO.replace("1, 4", "n, 1"))
    with pytest.raises(InputError, match=cause):
        list(samples_of(save({"x.csv": text})))


@pytest.mark.parametrize(("heading", "is_read"), [(b"id\xff", True), (b"\xffd", False)])
def test_a_damaged_heading_does_not_make_the_index_a_value(heading, is_read):
    model("(float[n, m] x) => (float[n, m] y) { y = Tanh(x) }")
    Path("x.csv").write_bytes(heading + b",a,b\n0,0.5,1.5\n1,2.5,3.5\n")
    if is_read:
        assert samples_of("x.csv").first.values["x"].tolist() == [[0.5, 1.5], [2.5, 3.5]]
    else:
        with pytest.raises(InputError, match="may be an index or values"):
            samples_of("x.csv")


def classified(folders, hits=5):
    """Three samples in each folder, which a model of 12 classes gives to the class of the folder's place."""
    model("(float[1, 12] x) => (float[1, 12] y) { y = Softmax(x) }")
    scores = np.eye(12, dtype=np.float32)[:, None] * hits
    return save({f"in/{name}/{n}.npy": scores[at] for at, name in enumerate(folders) for n in range(3)})


@pytest.mark.parametrize(
    ("folders", "said"),
    [(NUMBERS, "2 before 10"), (sorted(NUMBERS), "10 before 2"), (sorted(map(str, range(1, 13))), "10 before 2")],
)
def test_the_reference_s_answers_settle_how_class_folders_are_numbered(folders, said):
    report = compare("m.onnx", "onnxruntime", classified(folders), probe=False).to_dict()
    assert report["task"]["accuracy"] == 1 and said in report["warnings"][0]


def test_a_numbering_that_nothing_settles_is_asked_for():
    order = [NUMBERS[at] for at in SHUFFLED]
    assert "labels.txt" in compare("m.onnx", "onnxruntime", classified(order), probe=False).to_dict()["warnings"][0]
    save({"in/labels.txt": "\n".join(order)})
    assert compare("m.onnx", "onnxruntime", "in", probe=False).to_dict()["task"]["accuracy"] == 1


@pytest.mark.parametrize("order", [range(12), SPELLED])
def test_and_the_order_of_labels_without_names(order):
    classified(NUMBERS)
    save({f"set/img{n}.npy": np.load(f"in/{n}/0.npy") for n in range(12)} | {"y.npy": np.array(order)})
    assert compare("m.onnx", "onnxruntime", "set", labels="y.npy", probe=False).to_dict()["task"]["accuracy"] == 1
