import threading

import numpy as np
import pytest

from mslite_tool.errors import Cancelled, InputError
from mslite_tool.graph import Quant, Rounding
from mslite_tool.reports.viewing import numbers
from mslite_tool.reports.viewing.heat import heat_map
from mslite_tool.reports.viewing.numbers import Difference, Numbers
from mslite_tool.reports.viewing.plane import Plane, parse_element
from mslite_tool.reports.viewing.statistics import describe

CUBE = np.arange(2 * 3 * 4 * 5).reshape(2, 3, 4, 5)
ALL = slice(None)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(numbers, "BLOCK", 17)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1, 2", CUBE[1, 2]),
        ("[0, :, ::2, -1]", CUBE[0, :, ::2, -1]),
        ("..., 1, 3", CUBE[..., 1, 3]),
        ("1, ::-1, 0, 3:0:-2", CUBE[1, ::-1, 0, 3:0:-2]),
        ("0, 1, 2, -2:99,", CUBE[0, 1, 2, -2:, None]),
        ("1, 1, 1, 1", CUBE[1, 1, 1, 1, None, None]),
        ("", CUBE[0, 0]),
        ("1, :, :, 2:3", CUBE[1, :, :, 2]),
    ],
)
def test_slices_mean_what_they_do_in_numpy(text, expected):
    plane = Plane.parse(text, CUBE.shape)
    np.testing.assert_array_equal(plane.window(Numbers(CUBE), ALL, ALL), expected, strict=True)
    assert Plane.parse(str(plane), CUBE.shape) == plane
    for cell in np.ndindex(expected.shape):
        assert CUBE[plane.element(*cell)] == expected[cell]
        assert plane.cell(plane.element(*cell)) == cell


@pytest.mark.parametrize("text", ["2", "0,0,0,0,0", "..., ...", "x", "0, 2:1", "::0", "1:2:3:4", "0,,1", "1.5"])
def test_bad_slices_are_refused(text):
    with pytest.raises(InputError):
        Plane.parse(text, CUBE.shape)


@pytest.mark.parametrize(
    ("shape", "channels_last", "text"),
    [
        ((1, 8, 4, 5), False, "0, 0, :, :"),
        ((1, 4, 5, 8), True, "0, :, :, 0"),
        ((1, 8, 1, 1), False, "0, :, 0, 0"),
        ((1, 7, 9), True, "0, :, :"),
        ((), False, ""),
    ],
)
def test_the_first_plane_is_an_image_where_there_is_one(shape, channels_last, text):
    assert str(Plane.first(shape, channels_last)) == text


def test_paging_counts_through_the_pinned_axes_and_wraps():
    plane = Plane.first(CUBE.shape)
    assert [str(plane.turned(n))[:4] for n in (1, 3, 6, -1)] == ["0, 1", "1, 0", "0, 0", "1, 2"]
    assert (plane.turned(4).page, plane.pages) == (4, 6)


def test_going_to_an_element_widens_a_slice_only_if_it_must():
    plane = Plane.parse("0, 0, ::2, :2", CUBE.shape)
    assert str(plane.through(parse_element("1, -1, 2, 4", CUBE.shape))) == "1, 2, ::2, :"
    assert CUBE[parse_element("77", CUBE.shape)] == 77
    with pytest.raises(InputError, match="2 indices"):
        parse_element("1, 2", CUBE.shape)


def test_a_window_decodes_each_channel_with_its_own_scale():
    quant = Quant.of([1, 0.5, 0.25], [0, 1, 2], Rounding.ONNX, axis=1)
    window = Plane.parse("1, :, 2, :", CUBE.shape).window(Numbers(CUBE, quant), slice(1, 3), slice(0, 2))
    np.testing.assert_array_equal(window, quant.decode(CUBE)[1, 1:3, 2, :2])


def test_differences_neither_wrap_nor_invent_nan():
    assert Difference(Numbers(np.uint8([1])), Numbers(np.uint8([3])))[(ALL,)].tolist() == [-2]
    assert Difference(Numbers(np.array([np.inf])), Numbers(np.array([np.inf])))[(ALL,)].tolist() == [0]


def test_statistics_match_numpy():
    values = np.random.default_rng(0).normal(1e6, 1, (3, 7, 11))
    values[0, 0, :4] = np.nan, np.inf, -np.inf, np.nan
    finite = values[np.isfinite(values)]
    found = describe(values, bins=9)
    assert (found.minimum, found.maximum) == (finite.min(), finite.max())
    assert (found.mean, found.deviation) == pytest.approx((finite.mean(), finite.std()))
    assert (found.count, found.nans, found.infinities, found.zeros, found.clipped) == (231, 2, 2, 0, 0)
    assert list(found.histogram) == np.histogram(finite, 9)[0].tolist()


def test_clipping_counts_limits_but_not_the_zeros_of_a_relu():
    assert describe(np.float32([0, 0, 0, 1, 6, 6])).clipped == 2
    stored, quant = np.int8([-128, -128, 0, 127]), Quant.of(0.5, -128, Rounding.TFLITE)
    real, raw = describe(stored, quant), describe(stored, quant, real=False)
    assert (real.clipped, real.zeros, real.maximum) == (1, 2, 127.5)
    assert (raw.clipped, raw.zeros, raw.maximum) == (1, 1, 127)


@pytest.mark.parametrize(
    ("values", "histogram"),
    [([], ()), ([np.nan], ()), (2.0, (1, 0)), ([True, False, True], (1, 2)), ([-1.7e308, 1.7e308], (1, 1))],
)
def test_statistics_of_awkward_tensors(values, histogram):
    assert describe(np.array(values), bins=2).histogram == histogram


def test_a_shrunk_heat_map_keeps_peaks_and_nan():
    values = np.random.default_rng(0).normal(size=(40, 60))
    values[3, 7], values[39, 59] = -99, np.nan
    found = heat_map(Numbers(values), Plane.first(values.shape), 4, 100)
    tiles = values.reshape(4, 10, 6, 10).transpose(0, 2, 1, 3).reshape(4, 6, 100)
    np.testing.assert_array_equal(found.pixels, np.take_along_axis(tiles, abs(tiles).argmax(2)[..., None], 2)[..., 0])
    assert (found.low, found.high, found.element(1, 2)) == (-99, np.nanmax(values), (10, 20))


def test_a_small_plane_is_stretched_and_a_vector_lies_down():
    square = np.array([[1, 2], [3, 4]])
    assert (heat_map(Numbers(square), Plane.first((2, 2)), 7, 50).pixels == np.kron(square, np.ones((3, 3)))).all()
    vector = heat_map(Numbers(np.arange(100)), Plane.first((100,)), 20, 10)
    assert vector.pixels.tolist() == [list(range(9, 100, 10))] * 4
    assert vector.element(0, 3) == (30,)


def test_long_work_can_be_cancelled():
    cancel = threading.Event()
    cancel.set()
    with pytest.raises(Cancelled):
        describe(CUBE, cancel=cancel)
