import io
import pickle
import shutil
import subprocess
import zipfile

import flatbuffers
import pytest

from mslite_tool import samples
from mslite_tool.errors import Error, ModelError
from mslite_tool.graph import Format
from mslite_tool.importers import is_model, read_model


def zipped(member):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr(member, "x")
    return content.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        ("m.onnx", b"", "empty"),
        ("m.onnx", b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "git lfs pull"),
        ("m.tflite", b"\n\n<!DOCTYPE html>\n<html>", "HTML"),
        ("m.onnx", zipped("archive/data.pkl"), "torch.onnx.export"),
        ("m.bin", pickle.dumps({"weight": 1}), "never loaded"),
        ("m.tflite", zipped("m.tflite"), "unpack"),
        ("m.task", b"\0\0" + zipped("hand_detector.tflite"), "task bundle.* 1 model: 'hand_detector.tflite'.*unzip"),
        ("m.task", zipped("TF_LITE_PREFILL_DECODE")[:40], "task bundle that is truncated"),
        ("m.litertlm", b"LITERTLM" + bytes(range(99)), "LiteRT-LM bundle that is truncated"),
        ("m.mindir", b"\n\x010\x12\tMindSpore", "converter_lite"),
        ("saved_model.pb", b"\x08\x01\x12\x80\x01\n\x05serve", "TensorFlow"),
        ("frozen.pb", b"\n\x20\n\x05input", "TensorFlow"),
        ("m.h5", b"\x89HDF\r\n", "Keras"),
        ("m.ms", b"\x10\0\0\0MSL1" + bytes(20), "old schema"),
        ("m.ms", bytes(range(200)), "not an ONNX, TFLite or MindSpore Lite model"),
    ],
)
def test_a_file_that_is_no_model_gets_advice(tmp_path, name, content, advice):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ModelError, match=f"{name}: .*{advice}"):
        read_model(tmp_path / name)


def litertlm(content):
    """A bundle with a tokenizer's section and a model's, as the schema of its header lays them out."""
    builder = flatbuffers.Builder()

    def table(*fields):
        builder.StartObject(len(fields))
        for slot, (kind, value) in enumerate(fields):
            getattr(builder, f"Prepend{kind}Slot")(slot, value, 0)
        return "UOffsetTRelative", builder.EndObject()

    def listed(*tables):
        builder.StartVector(4, len(tables), 4)
        for _, offset in reversed(tables):
            builder.PrependUOffsetTRelative(offset)
        return "UOffsetTRelative", builder.EndVector()

    key, value = (("UOffsetTRelative", builder.CreateString(text)) for text in ("model_type", "tf_lite_embedder"))
    items = listed(table(key, ("Uint8", 9), table(value)))
    tokenizer = table(listed(), ("Uint64", 512), ("Uint64", 600), ("Uint8", 4))
    model = table(items, ("Uint64", 1024), ("Uint64", 1024 + len(content)), ("Uint8", 3))
    builder.Finish(table(table(), table(listed(tokenizer, model)))[1])
    header = bytes(builder.Output())
    return (
        (b"LITERTLM" + bytes(16) + (32 + len(header)).to_bytes(8, "little") + header).ljust(1024) + content + bytes(9)
    )


def test_a_litertlm_bundle_tells_how_to_cut_its_model_out(tmp_path):
    (path := tmp_path / "my model.litertlm").write_bytes(litertlm(content := samples.TFLITE.model.read_bytes()))
    with pytest.raises(ModelError, match="LiteRT-LM bundle with 1 TFLite model") as refusal:
        read_model(path)
    subprocess.run(str(refusal.value).partition("tf_lite_embedder: ")[2], shell=True, check=True, cwd=tmp_path)
    assert (tmp_path / "model.tflite").read_bytes() == content


def test_a_folder_and_a_missing_file(tmp_path):
    with pytest.raises(Error, match="a folder"):
        read_model(tmp_path)
    with pytest.raises(ModelError, match="No such file"):
        read_model(tmp_path / "m.onnx")


@pytest.mark.parametrize("name", ["m.ms", "m.pb", "m"])
@pytest.mark.parametrize(("sample", "expected"), [(samples.ONNX, Format.ONNX), (samples.TFLITE, Format.TFLITE)])
def test_the_content_decides_over_the_suffix(tmp_path, name, sample, expected):
    assert read_model(shutil.copy(sample.model, tmp_path / name)).format is expected


@pytest.mark.parametrize("sample", [samples.ONNX, samples.TFLITE])
def test_a_model_cut_anywhere_is_refused(tmp_path, sample):
    content, path = sample.model.read_bytes(), tmp_path / sample.model.name
    for length in (1, 7, 9, 100, len(content) // 2, len(content) - 40):
        path.write_bytes(content[:length])
        with pytest.raises(ModelError, match=path.name):
            read_model(path)


def test_models_are_told_from_tensors(tmp_path):
    assert is_model(shutil.copy(samples.TFLITE.model, tmp_path / "nameless"))
    assert not any(map(is_model, (samples.ONNX.input, samples.ONNX.calibration, tmp_path)))


def test_the_old_schema_without_an_identifier(shared_cases):
    with pytest.raises(ModelError, match="old schema"):
        read_model(shared_cases / "refuse/msl1.ms")
