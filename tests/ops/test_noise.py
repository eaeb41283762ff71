import numpy as np
import pytest

from mslite_tool.ops.noise import coarsen

SCORES = np.float32([-2.3, 0.4, 1.7])


@pytest.mark.parametrize("mask", [-1e4, -1e9, -3e38, -np.inf])
def test_a_mask_does_not_coarsen_the_scores_beside_it(mask):
    rounded = coarsen(np.append(SCORES, np.float32(mask)), bits=14, stretch=1.0, range_share=1 / 16)
    assert rounded[:3].tolist() == [-2.25, 0.5, 1.75]


def test_large_values_that_are_no_mask_set_the_range():
    rounded = coarsen(np.float32([-20000.5, 300.5, 11999.5]), bits=14, stretch=1.0, range_share=1 / 16)
    assert rounded.tolist() == [-20000, 0, 12000]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("step", [0, 0.01])
def test_it_rounds_as_defined_in_any_memory_order(dtype, step):
    random = np.random.default_rng(0)
    x = (random.normal(size=(5, 6, 7)) * 10.0 ** random.integers(-3, 4, (5, 6, 7))).astype(dtype).transpose(2, 0, 1)
    wide = x.astype(float) * 1.25
    spacing = np.maximum(2.0 ** (np.frexp(wide)[1] - 6), step)
    expected = np.where((x == np.rint(x)) & (np.abs(x) < 64), x, np.rint(wide / spacing) * spacing / 1.25).astype(dtype)
    np.testing.assert_allclose(coarsen(x, bits=6, stretch=1.25, step=step), expected, rtol=2 * np.finfo(dtype).eps)


def test_what_is_not_finite_or_would_not_be_stays():
    x = np.float32([np.nan, np.inf, -np.inf, 0, np.finfo(np.float32).max])
    np.testing.assert_array_equal(coarsen(x, bits=4, stretch=1.0), x)
