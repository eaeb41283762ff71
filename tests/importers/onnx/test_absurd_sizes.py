"""A number in a file must meet a limit before it becomes an allocation or a loop."""

import threading

import numpy as np
import pytest

import mslite_tool
from kernels_cy.allocation import TooLarge, arrays_of_at_most
from tests.importers.onnx.models import floats, ints, noise, one_node, saved

HUGE = 1 << 32
IMAGE, BOX = noise(1, 1, 4, 4), (floats(0, 0, 3, 3)[None], ints(0))
GRAMS = {"mode": "TF", "min_gram_length": 1, "max_gram_length": 1, "ngram_counts": [0], "pool_int64s": [1]}
CASES = {
    "RoiAlign size": one_node("RoiAlign", IMAGE, *BOX, output_width=HUGE),
    "RoiAlign samples": one_node("RoiAlign", IMAGE, *BOX, sampling_ratio=1 << 20),
    "RoiAlign box": one_node("RoiAlign", IMAGE, BOX[0] * 1e9, BOX[1]),
    "Resize": one_node("Resize", IMAGE, None, None, ints(1, 1, 4, HUGE), mode="linear", antialias=1),
    "AffineGrid": one_node("AffineGrid", noise(1, 2, 3), ints(1, 1, 1 << 20, 1 << 20), opset=20),
    "CenterCropPad": one_node("CenterCropPad", IMAGE, ints(1, 1, 4, HUGE)),
    "MaxUnpool": one_node("MaxUnpool", IMAGE, np.zeros(IMAGE.shape, np.int64), kernel_shape=[2, HUGE]),
    "TfIdf width": one_node("TfIdfVectorizer", ints(1, 2), max_skip_count=0, ngram_indexes=[HUGE], **GRAMS),
    "TfIdf skips": one_node("TfIdfVectorizer", ints(1, 2), max_skip_count=HUGE, ngram_indexes=[0], **GRAMS),
}


@pytest.mark.parametrize("case", CASES)
def test_the_refusal_names_a_limit(tmp_path, case):
    model, feeds = CASES[case]
    with pytest.raises(mslite_tool.Error, match=r"layer 'node'.*MSLITE_MAX_"):
        mslite_tool.load(saved(model, tmp_path)).run(feeds)


@pytest.mark.parametrize("allocate", [np.empty, np.zeros, lambda n: np.ones(1).resize(n, refcheck=False)])
def test_every_way_to_allocate_is_bounded(allocate):
    with pytest.raises(TooLarge) as refused, arrays_of_at_most(800):
        allocate(100)
        allocate(101)
    assert refused.value.size == 808


def test_the_bound_holds_only_in_its_block_and_thread():
    made = []
    with arrays_of_at_most(800):
        kept = np.ones(100)
        (other := threading.Thread(target=lambda: made.append(np.ones(1000)))).start()
        other.join()
    kept.resize(1000, refcheck=False)
    assert (made[0].sum(), kept.sum(), np.ones(1000).sum()) == (1000, 100, 1000)


def test_an_empty_result_may_not_have_absurd_extents(tmp_path):
    model, feeds = one_node("Resize", IMAGE, None, floats(1e38, 1e38, 1e-9, 1e-9))
    with pytest.raises(mslite_tool.Error, match=r"layer 'node'.*would have shape"):
        mslite_tool.load(saved(model, tmp_path)).run(feeds)
