"""Padding is left out where it is certain, and a real token never is."""

import itertools

import numpy as np
import onnx
import onnxruntime
import pytest

import mslite_tool
from mslite_tool.diagnosis.outputs.masks import unpadded
from mslite_tool.tensorio.feeds import Sample

SIX = np.arange(6)
WORDS = np.array([101, 7, 23, 5, 48, 102])
NAMES = ["attention_mask", "padding_mask", "key_padding_mask", "src_key_padding_mask", "input_mask", "mask", "input_2"]


def kept(width=1, **inputs):
    values = np.broadcast_to(SIX[None, :, None], (1, 6, width))
    return unpadded(Sample({name: np.array([each]) for name, each in inputs.items()}), values)[..., 0].ravel().tolist()


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", [bool, np.int64, np.float32])
def test_no_sense_of_a_mask_loses_a_real_token(name, dtype):
    for count, is_left, marks_tokens, filler in itertools.product(range(3, 5), (0, 1), (0, 1), (0, 1, 50256)):
        is_real = (SIX[::-1] if is_left else SIX) < count
        found = kept(ids=np.where(is_real, WORDS, filler), **{name: (is_real == marks_tokens).astype(dtype)})
        is_certain = "pad" in name or name == "attention_mask" or (marks_tokens and filler < 2)
        assert found == (SIX[is_real] if is_certain else SIX).tolist()


@pytest.mark.parametrize(
    ("inputs", "places"),
    [
        ({"attention_mask": [1, 1, 1, 1, 1, 0]}, SIX[:5]),
        ({"serving_default_attention_mask:0": [0, 0, 1, 1, 1, 1]}, SIX[2:]),
        ({"mask": [0, 0, 0, 0, -np.inf, -np.inf]}, SIX[:4]),
        ({"key_padding_mask": [-1e4, -1e4, 0, 0, 0, 0]}, SIX[2:]),
        ({"src_key_padding_mask": SIX > 3}, SIX[:4]),
        ({"src_key_padding_mask": SIX < 2}, SIX[2:]),
        ({"attention_mask": [1, 1, 1, 0, 0, 0], "decoder_attention_mask": [1, 1, 1, 1, 1, 0]}, SIX[:5]),
        ({"a": [101, 7, 23, 102, 0, 0], "b": [1, 1, 1, 1, 0, 0], "c": [0, 0, 1, 1, 0, 0]}, SIX[:4]),
        ({"frames": np.outer([1, 2, 3, 4, 0, 0], [0.5, 2]), "padding_mask": SIX > 3}, SIX[:4]),
    ],
)
def test_what_is_certainly_padding_is_left_out(inputs, places):
    assert kept(**inputs) == places.tolist()


@pytest.mark.parametrize(
    "inputs",
    [
        {"padding_mask": [0, 0, 1, 1, 1, 1]},
        {"padding_mask": [1, 0, 0, 0, 0, 0], "ids": WORDS},
        {"key_padding_mask": SIX > 3},
        {"attention_mask": SIX > 3},
        {"attention_mask": [0] * 6},
        {"attention_mask": [1, 1, 1, 2, 2, 2]},
        {"token_type_ids": [0, 0, 0, 1, 1, 1], "ids": WORDS},
        {"token_type_ids": [1, 1, 1, 0, 0, 0], "ids": WORDS},
        {"global_attention_mask": [1, 0, 0, 0, 0, 0], "ids": WORDS},
        {"bool_masked_pos": [0, 1, 0, 1, 0, 0]},
        {"loss_mask": [0, 0, 0, 0, 1, 1], "ids": [101, 7, 23, 5, 103, 103]},
        {"observed_mask": [1, 1, 1, 1, 0, 0], "series": [0.5, 0.1, 0.7, 0.2, 0, 0]},
        {"attention_mask": [1, 1, 1, 0, 0, 0], "decoder_input_ids": WORDS},
        {"encoder_attention_mask": [0, 0, 0, -1e9, -1e9, -1e9], "input_ids": WORDS},
        {"attention_mask": [1, 1, 1, 0, 0, 0], "width": 6},
    ],
)
def test_nothing_is_left_out_in_doubt(inputs):
    assert kept(**inputs) == SIX.tolist()


def test_a_fault_in_the_real_tokens_is_measured_behind_padding_on_the_left(tmp_path):
    table = np.random.default_rng(0).standard_normal((103, 8), np.float32)
    inputs = {"ids": np.where(SIX > 1, WORDS, 0)[None], "padding_mask": (SIX > 1)[None].astype(np.int64)}
    outputs = []
    for name, weights in ("right", table), ("wrong", np.vstack([table[:1], -table[1:]])):
        model = onnx.parser.parse_model(
            """<ir_version: 8, opset_import: ["": 17]>
            g (int64[1,6] ids, int64[1,6] padding_mask) => (float[1,6,8] y) { y = Gather(table, ids) }"""
        )
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "table"))
        onnx.save(model, path := tmp_path / f"{name}.onnx")
        outputs.append(onnxruntime.InferenceSession(path).run(None, inputs)[0][0, 2:])
    right, wrong = outputs
    report = mslite_tool.compare(tmp_path / "wrong.onnx", tmp_path / "right.onnx", inputs).to_dict()
    assert report["results"]["error"] == pytest.approx(np.sqrt(np.mean((wrong - right) ** 2)) / right.std(), rel=1e-4)
