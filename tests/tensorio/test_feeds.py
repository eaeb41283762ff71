import contextlib
import tracemalloc
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

from mslite_tool.errors import InputError, LimitError
from mslite_tool.graph import Format
from mslite_tool.tensorio.feeds import FeedSpec
from mslite_tool.tensorio.reading import read_tensors
from mslite_tool.tensorio.samples import Samples, first_sample
from tests.tensorio.inputs import QUANT, feed, taking, tensor

X = np.arange(60, dtype=np.float32).reshape(1, 3, 4, 5)
pytestmark = pytest.mark.usefixtures("in_scratch")


@pytest.mark.parametrize(
    ("given", "stated"),
    [
        (X.astype(np.float64), "converted float64 to float32"),
        (X.astype(">f4"), "byte order"),
        (np.asfortranarray(X), "Fortran"),
        (X[0], "added the batch axis"),
        (X[None], "dropped the leading axis"),
        (X.ravel(), "reshaped"),
        (X.transpose(0, 2, 3, 1), "NHWC to NCHW"),
        (X[0].transpose(1, 2, 0).astype(np.uint8), "NHWC to NCHW, converted uint8"),
    ],
)
def test_each_conversion_is_made_and_stated(given, stated):
    np.save("in.npy", given)
    value, notes = feed(tensor(("N", 3, 4, 5)), "in.npy")
    np.testing.assert_array_equal(value, X, strict=True)
    assert value.flags.c_contiguous and stated in notes


def test_a_fitting_file_needs_no_note():
    np.save("a=b.npy", X)
    assert feed(tensor(X.shape), "a=b.npy")[1] == feed(tensor(X.shape), "x=a=b.npy")[1] == ""


def test_floats_are_quantised_and_clipping_is_stated():
    np.save("in.npy", np.float32([0, 1, 100]))
    value, notes = feed(tensor((3,), np.int8, quant=QUANT), "in.npy")
    assert value.tolist() == [-3, -1, 127]
    assert "scale 0.5, zero point -3" in notes and "clipped 1 of 3" in notes


@pytest.mark.parametrize(
    ("given", "wanted", "message"),
    [
        (X.reshape(1, 5, 4, 3), tensor(X.shape), r"takes shape \[1, 3, 4, 5\], not \[1, 5, 4, 3\]"),
        (np.array([0.5]), tensor((1,), np.int64), "cannot hold"),
        (np.array([200], np.uint8), tensor((1,), np.int8), "cannot hold"),
        (np.array(["a"]), tensor((1,)), "cannot hold"),
    ],
)
def test_what_would_lose_meaning_is_refused(given, wanted, message):
    np.save("in.npy", given)
    with pytest.raises(InputError, match=f"input 'x': in.npy: .*{message}"):
        feed(wanted, "in.npy")


@pytest.mark.parametrize("shape", [X.shape, ("N", 3, 4, 5), ("N", 3, "H", 5)])
def test_raw_bytes_take_the_inputs_type(shape):
    X.tofile("in.bin")
    np.testing.assert_array_equal(feed(tensor(shape), "in.bin")[0], X, strict=True)


@pytest.mark.parametrize(
    ("given", "shape", "message"),
    [
        (X.astype(np.uint8), X.shape, "has 60 bytes, .* takes 240: .*uint8"),
        (X.astype(np.float64), X.shape, "has 480 bytes, .* takes 240: .*float64.*batch of 2"),
        (X[..., :4], X.shape, "48 values, not 60"),
        (X, (1, 3, "H", "W"), "give --shape"),
    ],
)
def test_raw_bytes_of_the_wrong_size(given, shape, message):
    given.tofile("in.bin")
    with pytest.raises(InputError, match=message):
        feed(tensor(shape), "in.bin")


def test_files_find_their_inputs_by_name_then_by_position():
    graph = taking(*(tensor((), name=name) for name in "abcd"))
    np.savez("some.npz", d=4.0, unrelated=0.0, a=-1.0)
    np.save("one.npy", 1.0)
    np.save("two.npy", 2.0)
    feeds = first_sample(graph, FeedSpec(("two.npy", "some.npz", "a=one.npy")))
    assert [feeds.values[name] for name in "abd"] == [1, 2, 4]
    assert feeds.random == ("c",)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["y=in.npy"], "no input 'y'; it has 'x'"),
        (["x=in.npy", "x=in.npy"], "given twice"),
        (["in.npy", "in.npy"], "one too many"),
        (["two.npz"], "has 'p', 'q', but the model's inputs are 'x'"),
        (["missing.npy"], "No such file"),
    ],
)
def test_files_that_find_no_input(files, message):
    np.save("in.npy", X)
    np.savez("two.npz", p=X, q=X)
    with pytest.raises(InputError, match=message):
        feed(tensor(X.shape), *files)


def test_inputs_that_come_with_a_reference(tmp_path):
    for name in ("input_0.pb", "output_0.pb"):
        onnx.save_tensor(onnx.numpy_helper.from_array(X if "input" in name else -X), name)
    graph = taking(tensor(X.shape))
    np.testing.assert_array_equal(first_sample(graph, FeedSpec(), read_tensors(tmp_path).inputs).values["x"], X)
    np.testing.assert_array_equal(first_sample(graph, FeedSpec((".",))).values["x"], X)


def test_a_folder_of_samples():
    for number in (10, 9):
        np.save(f"sample{number}.npy", X + number)
    graph = taking(tensor(X.shape))
    assert [each.values["x"].flat[0] for each in Samples(graph, FeedSpec((".",)))] == [9, 10]
    assert "first of 2 samples" in feed(tensor(X.shape), ".")[1]


def test_random_values_are_seeded_and_stated():
    (first, notes), (again, _), (other, _) = (feed(tensor((50,)), seed=seed) for seed in (7, 7, 8))
    assert (first == again).all() and (first != other).any()
    assert "random" in notes and "seed 7" in notes


@pytest.mark.parametrize(
    ("declared", "chosen"),
    [
        (("N", 3, "H", "W"), (1, 3, 224, 224)),
        (("?", "?", "?", 1), (1, 224, 224, 1)),
        (("batch", "tokens"), (1, 128)),
        ((2, "?", 64), (2, 1, 64)),
    ],
)
def test_dynamic_extents_get_stated_defaults(declared, chosen):
    value, notes = feed(tensor(declared))
    assert value.shape == chosen and "--shape" in notes


def test_a_named_extent_follows_the_input_that_settles_it():
    graph = taking(tensor(("batch", "tokens"), np.int64, "mask"), tensor(("batch", "tokens"), np.int64, "ids"))
    assert first_sample(graph, FeedSpec(shapes={"ids": (2, 7)})).values["mask"].shape == (2, 7)


def test_only_onnx_fixes_its_static_extents():
    spec = FeedSpec(shapes={"": (2, 4)})
    assert first_sample(taking(tensor((1, 4)), file_format=Format.TFLITE), spec).values["x"].shape == (2, 4)
    with pytest.raises(InputError, match=r"cannot be \[2, 4\]"):
        first_sample(taking(tensor((1, 4))), spec)


def test_an_absurd_input_is_refused_before_allocating():
    with pytest.raises(LimitError, match="input 'x'"):
        feed(tensor((10**6, 10**6)))


@pytest.mark.parametrize(
    ("wanted", "spec", "pixel"),
    [
        (tensor((1, 3, 2, 2)), {}, [1, 0.2, 0]),
        (tensor((1, 2, 2, 3)), {"bgr": True}, [0, 0.2, 1]),
        (tensor((3, 2, 2)), {"mean": (127.5,), "std": (127.5,)}, [1, -0.6, -1]),
        (tensor((1, 2, 2, 3)), {"mean": (0.5, 0.1, 0.2), "std": (0.25,)}, [2, 0.4, -0.8]),
        (tensor((1, 2, 2, 3)), {"mean": (0.5,), "std": (1,)}, [0.5, -0.3, -0.5]),
        (tensor((1, 2, 2, 3)), {"mean": (0,), "std": (1,)}, [255, 51, 0]),
        (tensor((1, 2, 2, 3), np.uint8), {}, [255, 51, 0]),
        (tensor((1, 2, 2, 3), np.int8, quant=QUANT), {}, [127, -77, -128]),
        (tensor((1, 2, 2, 3), np.int8, quant=QUANT), {"std": (51,)}, [7, -1, -3]),
        (tensor((1, 1, 2, 2), np.uint8), {}, [106]),
    ],
)
def test_pictures(wanted, spec, pixel):
    Image.new("RGB", (6, 4), (255, 51, 0)).save("in.png")
    value, notes = feed(wanted, "in.png", **spec)
    assert (value.shape, value.dtype) == (wanted.shape, wanted.dtype)
    channels_last = value if value.shape[-1] == 3 else np.moveaxis(value, -3, -1)
    np.testing.assert_allclose(channels_last.reshape(4, -1), [pixel] * 4, atol=1e-6)
    assert "resized 6x4 to 2x2" in notes


def test_a_picture_is_turned_upright_and_keeps_its_size_where_the_model_allows():
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (6, 4)).save("in.jpg", exif=exif)
    assert feed(tensor(("N", 3, "H", "W")), "in.jpg")[0].shape == (1, 3, 6, 4)


def test_sixteen_bit_grey_is_scaled():
    Image.fromarray(np.full((2, 2), 0x8000, np.uint16)).save("in.png")
    assert feed(tensor((2, 2), np.uint8), "in.png")[0].flat[0] == 128


def test_picture_options_are_not_ignored_silently():
    with pytest.raises(InputError, match="apply to pictures"):
        feed(tensor((1,)), mean=(1.0,))


def test_a_png_chunk_takes_no_more_memory_than_its_file_holds():
    Image.new("RGB", (6, 4)).save("in.png")
    content = Path("in.png").read_bytes()
    at = content.index(b"IDAT")
    Path("in.png").write_bytes(content[: at - 4] + (1 << 30).to_bytes(4) + content[at:])
    tracemalloc.start()
    try:
        with contextlib.suppress(InputError):
            feed(tensor((1, 3, 4, 6)), "in.png")
        assert tracemalloc.get_traced_memory()[1] < 1 << 26
    finally:
        tracemalloc.stop()
