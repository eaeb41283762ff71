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
