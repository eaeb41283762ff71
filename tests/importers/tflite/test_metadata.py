import json
import zipfile

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from PIL import Image

from mslite_tool.importers import read_model
from tests.importers.tflite.files import Net, Op, Tensor, constant, fed, ints, model, options, packed

NAMES = ["red", "green", "blue"]


def metadata(mean, std):
    """By the slots of metadata_schema.fbs."""
    builder = flatbuffers.Builder()

    def table(offsets, codes=()):
        builder.StartObject(8)
        for slot, offset in offsets.items():
            builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
        for slot, code in codes:
            builder.PrependUint8Slot(slot, code, 0)
        return builder.EndObject()

    def alone(offset):
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()

    figures = table({slot: builder.CreateNumpyVector(np.float32(each)) for slot, each in enumerate((mean, std))})
    picture = alone(table({4: alone(table({1: figures}, [(0, 1)]))}))
    scores = alone(table({6: alone(table({0: builder.CreateString("labels.txt")}, [(2, 2)]))}))
    builder.Finish(table({0: builder.CreateString("Colours"), 3: alone(table({2: picture, 3: scores}))}), b"M001")
    return bytes(builder.Output())


def colours(path, content=None):
    """Scores each colour by its mean."""
    mean = Op("MEAN", [fed(np.zeros((1, 4, 4, 3), "f")), ints(1, 2)], [Tensor(np.float32, (1, 3))], options("Reducer"))
    made = model(Net([mean, Op("MUL", [*mean.outputs, constant(np.float32([1]))], [Tensor(np.float32, (1, 3))])]))
    if content:
        made.buffers.append(schema.BufferT(data=np.frombuffer(content, np.uint8)))
        made.metadata = [schema.MetadataT(name="TFLITE_METADATA", buffer=len(made.buffers) - 1)]
    path.write_bytes(packed(made))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("labels.txt", "\r\n".join(NAMES))
    return path


@pytest.fixture
def pictures(tmp_path):
    for name in NAMES:
        (tmp_path / "pictures" / name).mkdir(parents=True)
        Image.new("RGB", (4, 4), name if name != "green" else "lime").save(tmp_path / "pictures" / name / "a.png")
    return tmp_path / "pictures"


@pytest.mark.parametrize(
    ("stated", "flags", "red"),
    [
        (([127.5], [127.5]), (), [1, -1, -1]),
        (([0.5, 1, 0], [0.5]), (), [509, -2, 0]),
        (([9], [9]), ("--std", 255), [1, 0, 0]),
    ],
)
def test_it_prepares_pictures_unless_flags_are_given(cli, tmp_path, pictures, stated, flags, red):
    cli(
        "run",
        colours(tmp_path / "m.tflite", metadata(*stated)),
        "-i",
        pictures / "red/a.png",
        *flags,
        "-o",
        tmp_path / "y.npy",
    )
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), [red], atol=1e-4)


def test_the_references_names_the_classes_and_numbers_the_folders(cli, tmp_path, pictures):
    ours, theirs = colours(tmp_path / "a.tflite"), colours(tmp_path / "b.tflite", metadata([127.5], [127.5]))
    done = cli("calibration-diff", ours, theirs, "-i", pictures, "--json", "-")
    assert json.loads(done.out)["task"]["accuracy"] == 1 and "as the metadata says" in done.err


def test_inspect_shows_it(cli, tmp_path):
    shown = cli("inspect", colours(tmp_path / "m.tflite", metadata([1, 2, 3], [4]))).out
    assert all(each in shown for each in ("Colours", "mean 1,2,3 and std 4", "3 labels: 'red', 'green', 'blue'"))


def test_a_model_opens_however_damaged_it_is(tmp_path):
    content, random = metadata([1], [2]), np.random.default_rng(0)
    for place in range(len(content)):
        damaged = content[:place] + random.bytes(2) + content[place + 2 :]
        assert len(read_model(colours(tmp_path / "m.tflite", damaged)).layers) == 2


def test_that_of_a_published_model(shared_cases):
    found = read_model(shared_cases / "tflite/mobilenet_v1_025_128_u8/model.tflite").metadata
    (names,), (figures,) = found.class_names.values(), found.normalisations.values()
    assert (len(names), names[0], figures.mean, figures.std) == (1001, "background", (127.5,), (127.5,))
