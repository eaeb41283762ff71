import numpy as np
import pytest

from mslite_tool.diagnosis import error_by_channel, measure, worst_elements


@pytest.mark.parametrize("size", [1, 7, 100_003])
@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_metrics_follow_their_definitions(size, scale):
    random = np.random.default_rng(size)
    theirs = (random.normal(size=size) * scale).astype(np.float32)
    ours = (theirs * (1 + random.normal(size=size) / 10)).astype(np.float32)
    a, b = ours.astype(np.float64), theirs.astype(np.float64)
    found = measure(ours, theirs)
    relative = np.linalg.norm(a - b) / np.linalg.norm(b)
    assert [
        found.max_abs,
        found.mean_abs,
        found.sum_abs,
        found.relative_l2,
        found.sqnr_db,
        found.cosine,
    ] == pytest.approx(
        [
            *(reduce(np.abs(a - b)) for reduce in (np.max, np.mean, np.sum)),
            relative,
            -20 * np.log10(relative),
            a @ b / np.linalg.norm(a) / np.linalg.norm(b),
        ],
        rel=1e-4,
        abs=0,
    )


def test_memory_order_does_not_matter():
    ours, theirs = np.random.default_rng(0).normal(size=(2, 1, 5, 9, 11)).astype(np.float32)
    view = np.moveaxis(np.moveaxis(ours, 1, -1).copy(), -1, 1)
    assert measure(view, theirs).sum_abs == pytest.approx(np.abs(ours - theirs).sum())


def test_mean_bias_counts_only_the_elements_that_are_off():
    ours, theirs = np.float32([1, 2.2, 5e-6, 0.3, 4]), np.float32([1, 2, 0, 0, 4])
    assert measure(ours, theirs).mean_bias == pytest.approx(100 * (0.1 + 0.3) / 2)


def test_non_finite_values_are_counted_and_left_out():
    found = measure(np.float32([np.nan, np.nan, np.inf, 3]), np.float32([np.nan, 1, np.inf, 2]), step=0.5)
    assert (found.nan, found.inf, found.reference_nan, found.reference_inf) == (2, 1, 1, 1)
    assert (found.non_finite_mismatches, found.max_abs, found.steps) == (1, 1, 2)


def test_empty_and_zero_tensors():
    assert measure(np.zeros(0), np.zeros(0)).relative_l2 == 0
    assert measure(np.zeros(3), np.zeros(3)).cosine == 1
    assert measure(np.ones(3), np.zeros(3)).cosine == 0


def test_worst_elements_and_channels():
    theirs = np.zeros((2, 3))
    ours = np.array([[0, 3, 0], [np.nan, 4, 0]])
    assert [each.index for each in worst_elements(ours, theirs)] == [(1, 0), (1, 1), (0, 1)]
    assert error_by_channel(ours, theirs, 1).tolist() == pytest.approx([np.inf, 12.5**0.5, 0])
    assert [each.index for each in worst_elements(np.ones(99), np.zeros(99), 2)] == [(0,), (1,)]


def test_steps_are_a_plain_number():
    assert type(measure(np.float32([3.5]), np.float32([3]), np.float32(0.25)).steps) is float
