"""Sound and safetensors; and containers that are not read, which must never be taken for raw bytes."""

import bz2
import gzip
import json
import lzma
import wave
import zipfile
from pathlib import Path

import numpy as np
import pytest
import soundfile
from safetensors.numpy import save_file

from mslite_tool.errors import InputError
from mslite_tool.tensorio.feeds import FeedSpec
from mslite_tool.tensorio.reading import read_tensors
from mslite_tool.tensorio.samples import Samples
from tests.tensorio.inputs import feed, taking, tensor

pytestmark = pytest.mark.usefixtures("in_scratch")

PCM = (np.sin(np.arange(80).reshape(40, 2) / 3) * 2e4).astype("<i2")


def write_wav(name, frames):
    with wave.open(name, "wb") as file:
        file.setparams((frames[0].size, 2, 16000, 0, "NONE", ""))
        file.writeframes(frames.tobytes())


@pytest.mark.parametrize("name", ["a.wav", "a.bin"])
def test_wav(name):
    write_wav(name, PCM[:, 0])
    value, notes = feed(tensor((1, "t")), name)
    np.testing.assert_array_equal(value, PCM.T[:1] / 32768)
    assert "16,000 Hz" in notes
    np.testing.assert_array_equal(feed(tensor((40, 1), np.int16), name)[0], PCM[:, :1])


@pytest.mark.parametrize(("name", "subtype"), [("a.wav", "FLOAT"), ("a.wav", "PCM_24"), ("a.flac", "PCM_16")])
def test_other_encodings(name, subtype):
    soundfile.write(name, PCM[:, 0] / 32768, 8000, subtype)
    np.testing.assert_allclose(feed(tensor(("t",)), name)[0], PCM[:, 0] / 32768, atol=4e-5)


def test_stereo_is_laid_out_as_the_model_asks_or_mixed():
    write_wav("a.wav", PCM)
    np.testing.assert_array_equal(feed(tensor((1, 2, "t")), "a.wav")[0][0], PCM.T / 32768)
    np.testing.assert_array_equal(feed(tensor(("t", 2)), "a.wav")[0], PCM / 32768)
    value, notes = feed(tensor((1, "t")), "a.wav")
    np.testing.assert_array_equal(value[0], PCM.mean(1) / 32768)
    assert "mixed its 2 channels" in notes


@pytest.mark.parametrize("length", [0x7FFFF000, 0x7FFFEFFC, 0x80000000, 0xFFFFFFFF])
def test_a_wav_that_was_piped_is_read_to_its_end(length):
    """These are the lengths that SoX writes, for two sizes of frame, and those of arecord and FFmpeg."""
    write_wav("a.wav", PCM)
    content = bytearray(Path("a.wav").read_bytes())
    content[4:8], content[40:44] = (min(each, 0xFFFFFFFF).to_bytes(4, "little") for each in (length + 36, length))
    Path("a.wav").write_bytes(content)
    np.testing.assert_array_equal(feed(tensor(("t", 2)), "a.wav")[0], PCM / 32768)


@pytest.mark.parametrize("kind", ["WAV", "WAVEX", "RF64", "AIFF"])
def test_any_sound_that_lacks_its_end_is_told(kind):
    soundfile.write("a.wav", PCM, 16000, format=kind)
    assert read_tensors(Path("a.wav"))["a"].shape == PCM.T.shape
    Path("a.wav").write_bytes(Path("a.wav").read_bytes()[:-40])
    with pytest.raises(InputError, match="cut short"):
        read_tensors(Path("a.wav"))


def test_a_data_set_has_one_rate():
    for name, rate in ("a.wav", 16000), ("b.wav", 16000), ("c.flac", 44100):
        soundfile.write(name, PCM[:, 0], rate)
    with pytest.raises(InputError, match=r"a\.wav is at 16,000 Hz, but c\.flac at 44,100 Hz"):
        list(Samples(taking(tensor((1, "t"))), FeedSpec((".",))))
    two = taking(tensor((1, "t"), name="low"), tensor((1, "t"), name="high"))
    assert len(list(Samples(two, FeedSpec(("low=a.wav", "high=c.flac"))))) == 1


@pytest.mark.parametrize(("size", "cause"), [(100, "cut short"), (20, "cannot be read as sound")])
def test_a_wav_that_is_cut_short(size, cause):
    write_wav("a.wav", PCM)
    Path("a.wav").write_bytes(Path("a.wav").read_bytes()[:size])
    with pytest.raises(InputError, match=cause):
        read_tensors(Path("a.wav"))


def test_safetensors():
    tensors = {"a/b": np.float16([[1.5, 2]]), "ids": np.int64([7]), "none": np.zeros((0, 2), np.float32)}
    save_file(tensors, "t.bin")
    for name, found in read_tensors(Path("t.bin")).items():
        np.testing.assert_array_equal(found, tensors.pop(name), strict=True)
    assert not tensors
    Path("t.safetensors").write_bytes(Path("t.bin").read_bytes()[:-2])
    with pytest.raises(InputError, match="cut short or damaged"):
        read_tensors(Path("t.safetensors"))


def test_bfloat16_in_safetensors():
    header = json.dumps({"x": {"dtype": "BF16", "shape": [2], "data_offsets": [0, 4]}}).encode()
    Path("t.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + b"\xc0\x3f\x00\xc0")
    assert feed(tensor((2,)), "t.safetensors")[0].tolist() == [1.5, -2]


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        *((each.compress(bytes(64)), "unpack it") for each in (gzip, bz2, lzma)),
        (b"\x89HDF\r\n\x1a\n" + bytes(56), "HDF"),
        (b"MATLAB 5.0 MAT-file" + bytes(109), "MATLAB"),
        (b"PAR1" + bytes(60), "save it as CSV"),
        (b"\0\0\0\x18ftypheic" + bytes(52), "convert it"),
        (b"\x1c\0\0\0TFL3" + bytes(56), "a model"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_known_container_is_never_raw_bytes(content, advice):
    Path("a.bin").write_bytes(content)
    with pytest.raises(InputError, match=advice):
        feed(tensor((1, "t"), np.uint8), "a.bin")


def test_a_workbook():
    with zipfile.ZipFile("a.xlsx", "w") as archive:
        archive.writestr("xl/workbook.xml", "")
    with pytest.raises(InputError, match="save the sheet as CSV"):
        read_tensors(Path("a.xlsx"))
