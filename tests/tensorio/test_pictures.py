import re
import struct
import zlib
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from PIL import Image

from mslite_tool.errors import InputError
from mslite_tool.reports.samples import thumbnail
from mslite_tool.tensorio.feeds import FeedSpec
from mslite_tool.tensorio.resizing import Filter, Framing, Resizing
from mslite_tool.tensorio.samples import first_sample
from tests.tensorio.inputs import feed, taking, tensor

pytestmark = pytest.mark.usefixtures("in_scratch")

RANDOM = np.random.default_rng(0)
PIXELS = RANDOM.integers(0, 256, (12, 20, 3), np.uint8)
DEEP = RANDOM.integers(0, 1 << 16, (12, 20, 3), np.uint16)


@pytest.mark.parametrize("name", ["a.webp", "a.tiff", "a.ppm", "a.bmp", "a.jp2", "a.tga", "a.dib"])
def test_any_format_by_its_mark_or_else_its_suffix(name):
    Image.fromarray(PIXELS).save(name, lossless=True)
    name = name if name in ("a.tga", "a.dib") else str(Path(name).rename("frame.bin"))
    np.testing.assert_array_equal(feed(tensor((1, 12, 20, 3), np.uint8), name)[0][0], PIXELS)


@pytest.mark.parametrize("name", ["a.png", "a.tiff", "a.pgm"])
def test_grey_keeps_its_sixteen_bits(name):
    Image.fromarray(DEEP[..., 0]).save(name)
    np.testing.assert_array_equal(feed(tensor((12, 20), np.uint16), name)[0], DEEP[..., 0])
    np.testing.assert_allclose(feed(tensor((1, 3, 12, 20)), name)[0][0, 2], DEEP[..., 0] / 65535, atol=1e-7)
    np.testing.assert_allclose(feed(tensor((12, 20)), name, std=(1000,))[0], DEEP[..., 0] / 1000, rtol=1e-6)
    np.testing.assert_allclose(feed(tensor((12, 20)), name, std=(127.5,))[0], DEEP[..., 0] / 32767.5, rtol=1e-6)


def test_colour_keeps_its_sixteen_bits():
    """Pillow cannot write it. Each row is stored as its difference from the one above."""

    def chunk(kind, body):
        return len(body).to_bytes(4) + kind + body + zlib.crc32(kind + body).to_bytes(4)

    rows = np.diff(DEEP.astype(">u2").view(np.uint8).reshape(12, -1), axis=0, prepend=np.uint8(0))
    body = chunk(b"IDAT", zlib.compress(b"".join(b"\2" + row.tobytes() for row in rows)))
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 20, 12, 16, 2, 0, 0, 0))
    Path("a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + body + chunk(b"IEND", b""))
    np.testing.assert_array_equal(feed(tensor((12, 20, 3), np.uint16), "a.png")[0], DEEP)


def test_a_deep_picture_is_resized_at_its_depth():
    Image.fromarray(np.uint16([[1000, 1002], [1004, 1006]])).save("a.png")
    assert feed(tensor((1, 1), np.uint16), "a.png", resizing=Resizing(filter=Filter.AREA))[0] == 1003


def test_floats_are_taken_as_they_are():
    Image.fromarray(depth := np.float32([[-1.5, 300.25]])).save("a.tiff")
    np.testing.assert_array_equal(feed(tensor((1, 2)), "a.tiff")[0], depth)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparency_is_laid_on_white_and_stated(mode):
    Image.fromarray(np.uint8([[[0, 0, 0, 0], [0, 0, 0, 255]]] * 2)).convert(mode).save("a.png")
    value, notes = feed(tensor((1, 2, 2, 3)), "a.png")
    assert value[0, 0].tolist() == [[1, 1, 1], [0, 0, 0]] and "transparent" in notes
    assert feed(tensor((1, 2, 2, 4), np.uint8), "a.png")[0][0, 0, :, 3].tolist() == [0, 255]


def test_an_animation_gives_its_first_frame():
    Image.new("L", (2, 2), 255).save("a.gif", save_all=True, append_images=[Image.new("L", (2, 2))])
    value, notes = feed(tensor((2, 2)), "a.gif")
    assert value.all() and "first of 2 frames" in notes


def resized(height, width, **resizing):
    Image.fromarray(PIXELS).save("a.png")
    return feed(tensor((height, width, 3), np.uint8), "a.png", resizing=Resizing(**resizing))[0]


def test_framings():
    np.testing.assert_array_equal(resized(12, 12, framing=Framing.CROP), PIXELS[:, 4:16])
    boxed = resized(20, 20, framing=Framing.LETTERBOX)
    np.testing.assert_array_equal(boxed[4:16], PIXELS)
    assert (boxed[:4] == 114).all() and (boxed[16:] == 114).all()


@pytest.mark.parametrize(
    ("size", "zoom", "scaled", "corner"),
    [
        ((640, 427), 1, (335, 224), (56, 0)),
        ((500, 375), 1, (298, 224), (37, 0)),
        ((333, 500), 1, (224, 336), (0, 56)),
        ((375, 504), 1, (224, 301), (0, 38)),
        ((640, 427), 256 / 224, (383, 256), (80, 16)),
    ],
)
def test_a_crop_is_torchvisions(size, zoom, scaled, corner):
    """`scaled` is what its Resize makes of `size`, and `corner` is where its CenterCrop(224) then starts."""
    (picture := Image.fromarray(PIXELS).resize(size)).save("a.bmp")
    right = picture.resize(scaled, Image.Resampling.BILINEAR).crop((*corner, *(each + 224 for each in corner)))
    value, _ = feed(tensor((224, 224, 3), np.uint8), "a.bmp", resizing=Resizing(Framing.CROP, zoom=zoom))
    np.testing.assert_array_equal(value, right)


def test_mixed_scales_are_refused_with_a_way_to_write_each_meaning():
    Image.fromarray(PIXELS).save("a.png")
    with pytest.raises(InputError, match="scale of the pixels is unclear") as refusal:
        feed(tensor(PIXELS.shape), "a.png", mean=(0.5,), std=(58,))
    advice = re.findall(r"write --mean ([\d.]+) --std (\d+)", str(refusal.value))
    for (mean, std), right in zip(advice, [(PIXELS / 255 - 0.5) / 58, (PIXELS - 0.5 * 255) / 58], strict=True):
        value, _ = feed(tensor(PIXELS.shape), "a.png", mean=(float(mean),), std=(float(std),))
        np.testing.assert_allclose(value, right, atol=1e-6)


@pytest.mark.parametrize("name", ["a.png", "a.tiff", "a.webp"])
@pytest.mark.parametrize(
    ("orientation", "upright", "note"),
    [
        (1, PIXELS, ""),
        (2, PIXELS[:, ::-1], "mirrored"),
        (3, np.rot90(PIXELS, 2), "turned by 180 degrees"),
        (4, PIXELS[::-1], "flipped top to bottom"),
        (5, np.rot90(PIXELS, -1)[:, ::-1], "turned clockwise and mirrored"),
        (6, np.rot90(PIXELS, -1), "turned clockwise"),
        (7, np.rot90(PIXELS)[:, ::-1], "turned anticlockwise and mirrored"),
        (8, np.rot90(PIXELS), "turned anticlockwise"),
    ],
)
def test_the_exif_turn_is_stated(name, orientation, upright, note):
    (exif := Image.Exif())[0x0112] = orientation
    Image.fromarray(PIXELS).save(name, exif=exif, lossless=True)
    value, notes = feed(tensor(("h", "w", 3), np.uint8), name)
    np.testing.assert_array_equal(value, upright)
    assert re.findall(r": ([\w ]+) as its EXIF", notes) == [note] * bool(note)


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
def test_a_deep_picture_has_a_thumbnail(channels, dtype):
    ramp = np.arange(256).reshape(16, 16)
    Image.fromarray((ramp * 16).astype(dtype)).save("a.tiff")
    graph = taking(tensor((1, channels, 16, 16)))
    shown = thumbnail(graph, first_sample(graph, FeedSpec(("a.tiff",))), 16)
    np.testing.assert_array_equal(shown, np.dstack([ramp] * 3))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("bilinear", {"mode": "bilinear", "antialias": True}),
        ("area", {"mode": "area"}),
        ("nearest", {"mode": "nearest-exact"}),
        ("cv2-linear", {"mode": "bilinear"}),
        ("cv2-cubic", {"mode": "bicubic"}),
        ("cv2-nearest", {"mode": "nearest"}),
        ("align-corners", {"mode": "bilinear", "align_corners": True}),
    ],
)
def test_filters_agree_with_pytorch_s(name, options):
    torch = pytest.importorskip("torch")
    whole = torch.tensor(PIXELS).permute(2, 0, 1)[None].float()
    expected = torch.nn.functional.interpolate(whole, (6, 5), **options)[0].permute(1, 2, 0).clip(0, 255)
    np.testing.assert_allclose(resized(6, 5, filter=Filter(name)), expected, atol=1)


def test_a_size_that_the_model_cannot_take_is_answered_with_one_that_it_can(cli):
    nodes = [
        helper.make_node("MaxPool", ["x"], ["small"], kernel_shape=[8, 8], strides=[8, 8]),
        helper.make_node("Resize", ["small", "", "scales"], ["large"]),
        helper.make_node("Add", ["x", "large"], ["y"]),
    ]
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 3, "h", "w"])
    scales = onnx.numpy_helper.from_array(np.float32([1, 1, 8, 8]), "scales")
    graph = helper.make_graph(nodes, "g", [x], [onnx.ValueInfoProto(name="y")], [scales])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), "m.onnx")
    Image.new("RGB", (45, 27)).save("a.png")
    refused = cli("run", "m.onnx", "-i", "a.png")
    assert refused.code == 2 and "It takes 48x24: add --shape 1,3,24,48" in refused.err
    assert cli("run", "m.onnx", "-i", "a.png", "--shape", "1,3,24,48", "--resize", "crop").code == 0


def test_a_damaged_picture():
    Image.fromarray(PIXELS).save("a.png")
    Path("a.png").write_bytes(Path("a.png").read_bytes()[:200])
    with pytest.raises(InputError, match="truncated"):
        feed(tensor((12, 20, 3)), "a.png")


def test_a_deep_tiff_whose_white_is_zero():
    Image.fromarray(DEEP[..., 0]).save("a.tiff")
    black_is_zero, white_is_zero = (struct.pack("<HHIH", 262, 3, 1, each) for each in (1, 0))
    Path("a.tiff").write_bytes(Path("a.tiff").read_bytes().replace(black_is_zero, white_is_zero))
    np.testing.assert_allclose(feed(tensor((12, 20)), "a.tiff")[0], 1 - DEEP[..., 0] / 65535, atol=1e-6)
