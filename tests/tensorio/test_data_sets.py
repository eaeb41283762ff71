"""Folders and stacks of samples, and their labels."""

import base64
import io
import json
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mslite_tool.errors import InputError
from mslite_tool.tensorio.feeds import FeedSpec
from mslite_tool.tensorio.labels import read_labels
from mslite_tool.tensorio.reading import read_tensors
from mslite_tool.tensorio.samples import Samples
from tests.tensorio.inputs import taking, tensor

pytestmark = pytest.mark.usefixtures("in_scratch")

GRAPH = taking(tensor((1, 2, 2), np.uint8))
NAMES = ["a b.png", "café.png", "c.png"]


def write(files):
    for name, content in files.items():
        (path := Path("set", name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content) if isinstance(content, str) else Image.new("L", (2, 2), content).save(path)
    return Samples(GRAPH, FeedSpec(("set",)))


def firsts(samples):
    return [each.values["x"].flat[0] for each in samples]


def test_class_folders_are_numbered_in_sorted_order():
    samples = write({"dog/1.png": 1, "cat/10.png": 2, "cat/9.png": 3, "cat/Thumbs.db": "", "about.txt": "Pets"})
    assert (samples.names, firsts(samples)) == (["cat/9.png", "cat/10.png", "dog/1.png"], [3, 2, 1])
    assert (samples.labels.classes, samples.labels.names) == ((0, 0, 1), ("cat", "dog"))
    assert "skipped 'about.txt', 'cat/Thumbs.db'" in samples.first.notes[0]


def test_a_stray_picture_does_not_hide_the_class_folders():
    samples = write({"a/1.png": 1, "b/1.png": 2, "preview.png": 3, "__MACOSX/1.png": 4, "classes.txt": "0 b\n1 a\n"})
    assert (firsts(samples), samples.labels.classes) == ([1, 2], (1, 0))


def test_class_folders_follow_a_list_of_the_classes():
    assert write({"cat/1.png": 1, "dog/1.png": 2, "labels.txt": "background\ndog\ncat\n"}).labels.classes == (2, 1)


def test_a_list_of_classes_is_not_taken_for_the_samples_labels():
    samples = write({"a.png": 1, "b.png": 2, "labels.txt": "dog\ncat\n"})
    assert samples.labels is None and "seems to list the classes" in samples.first.notes[0]


def test_text_samples_and_the_labels_beside_them():
    samples = write({"a.csv": "1,2\n3,4", "b.txt": "[5 6 7 8]", "README.txt": "1 2", "labels.csv": "b.txt,0\na.csv,4"})
    assert (firsts(samples), samples.labels.classes) == ([1, 5], (4, 0))
    assert Path("set/labels.csv") in samples.files


def test_a_folder_for_each_sample_of_several_inputs():
    for number in range(2):
        Path(f"set/{number}").mkdir(parents=True)
        np.save(f"set/{number}/b", [number + 10.0]), np.save(f"set/{number}/a", [number + 0.0])
    samples = Samples(taking(tensor((1,), name="a"), tensor((1,), name="b")), FeedSpec(("set",)))
    assert [(each.values["a"], each.values["b"]) for each in samples] == [(0, 10), (1, 11)]
    assert samples.labels is None


@pytest.mark.parametrize(("shape", "count"), [((1, 2, 2), 3), ((1, 2, 2, 1), 3), ((2, 2), 3), (("n", 2, 2), 1)])
def test_a_stack_is_split_unless_the_model_takes_it_whole(shape, count):
    np.save("x.npy", stack := np.arange(12, dtype=np.float32).reshape(3, 2, 2))
    samples = Samples(taking(tensor(shape)), FeedSpec(("x.npy",)))
    assert len(samples) == count
    np.testing.assert_array_equal(np.ravel([each.values["x"] for each in samples]), stack.ravel())


def test_polygraphy_s_folders_of_iterations():
    def encoded(value):
        np.save(npy := io.BytesIO(), np.full((1, 2, 2), value, np.uint8))
        return {"array": base64.b64encode(npy.getvalue()).decode(), "polygraphy_class": "ndarray"}

    assert firsts(write({f"{n:010}.json": json.dumps({"x": encoded(n + 5)}) for n in range(2)})) == [5, 6]
    for n in range(2):
        result = {"outputs": {"y": {"values": encoded(n + 7), "polygraphy_class": "LazyArray"}}}
        Path(f"set/{n:010}.json").write_text(json.dumps({"lst": [["onnxrt", [result]]]}))
    found = read_tensors(Path("set"))
    assert found["y"].flat[0] == 7 and "first of 2 iterations" in found.notes[0]


@pytest.mark.parametrize(
    "text",
    [
        "file,label\nc.png,2\na b.png,1\ncafé.png,0\nother.png,5\n",
        "My test set\r\n\r\nLabel;Weight;File\r\n1,0;3;a b.png\r\n0,0;4;café.png\r\n2,0;5;c.png\r\n",
        ",image,class_name,class_id\n0,a b,x,1\n1,café,y,0\n2,c,z,2\n",
        unicodedata.normalize("NFD", "C:\\set\\a b.png\t1\nC:\\set\\café.png\t0\nC:\\set\\c.png\t2\n"),
        '"a b.png" 1\ncafé.png 0\nc.png 2\n',
        '{"a b.png": 1, "café.png": 0, "c.png": 2}',
        "1 \n0 \n2 \n",
        "1.000000000000000000e+00\n0.000000000000000000e+00\n2.000000000000000000e+00\n",
        "digit\n1\n0\n2\n",
        "id,label\n0,1\n1,0\n2,2\n",
        "1, 0, 2",
        "[1, 0, 2]",
        "siamese cat\ndog\ntabby cat\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_labels_as_people_list_them(text, encoding):
    Path("labels.csv").write_text(text, encoding)
    assert read_labels(Path("labels.csv"), NAMES).classes == (1, 0, 2)


def test_labels_are_not_taken_for_the_names_of_numbered_files():
    Path("labels.csv").write_text("file,label\n1,0\n0,2\n2,1\n")
    assert read_labels(Path("labels.csv"), ["0.npy", "1.npy", "2.npy"]).classes == (2, 0, 1)


@pytest.mark.parametrize("array", [[1, 0, 2], [[1.0], [0], [2]], np.eye(3)[[1, 0, 2]], ["b", "a", "c"]])
def test_labels_in_an_array(array):
    np.save("y.npy", array)
    assert read_labels(Path("y.npy"), NAMES).classes == (1, 0, 2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a b.png,1\nc.png,2\n", "no label, or several, for 'café.png'"),
        ("a b.png,1\ncafé.png,\nc.png,2\n", "no label, or several, for 'café.png'"),
        ("a b.png,1\ncafé.png,0\nc.png,2\nc.png,1\n", "several, for 'c.png'"),
        ("a b.png,1\ncafé.png,#N/A\nc.png,2\n", "'#N/A' is neither"),
        ("x.png,1\ny.png,0\nz.png,2\n", "name none of the samples"),
        ("café.png,0".encode("cp1252"), "CSV UTF-8"),
    ],
)
def test_unsure_labels_are_refused(text, cause):
    Path("labels.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    with pytest.raises(InputError, match=cause):
        read_labels(Path("labels.csv"), NAMES)


@pytest.mark.parametrize(
    ("text", "cause", "values"),
    [
        ("c.png,2,8\na b.png,1,7\ncafé.png,0,7\n", "2 columns could hold", [[1, 7], [0, 7], [2, 8]]),
        ("1\n-1\n2\n", "'-1' is neither", [[1], [-1], [2]]),
        ("u;v;file\n1,5;2;c.png\n0,5;7;a b.png\n-3;4,25;café.png\n", "", [[0.5, 7], [-3, 4.25], [1.5, 2]]),
        ('"u","v"\n"0.5","1"\n"1.5","2"\n"2.5","3"\n', "", [[0.5, 1], [1.5, 2], [2.5, 3]]),
        ("file,seconds,text\nc.png,1.5,NO\na b.png,2,YES\ncafé.png,3,SO SO\n", "", ["YES", "SO SO", "NO"]),
        ("u,v\n0.5,1\n1.5,2\n2.5,3\n", "", [[0.5, 1], [1.5, 2], [2.5, 3]]),
        ("a b.png,Cat\ncafé.png,cat\nc.png,dog\n", "seem to be one class", ["Cat", "cat", "dog"]),
        ('a b.png,"Yes, ""no"""\ncafé.png,so, so\nc.png,yes, "NO"\n', "", ['Yes, "no"', "so, so", 'yes, "NO"']),
        ('{"c.png": [3], "café.png": [], "a b.png": [1, 2]}', "", [[1, 2], [], [3]]),
    ],
)
def test_labels_that_are_no_classes_are_kept_as_they_stand(text, cause, values):
    Path("labels.csv").write_text(text, "utf-8")
    labels = read_labels(Path("labels.csv"), NAMES)
    assert not labels.classes and cause in labels.unfit
    assert [np.asarray(each).tolist() for each in labels.values] == values
