import numpy as np
import pytest

from mslite_tool.graph import Quant, Rounding
from mslite_tool.tensorio.tensor_string import tensor_to_string
from mslite_tool.text import format_bytes, format_count, printable


def test_the_first_ten_values_in_the_files_order():
    array = np.arange(12, dtype=np.float32).reshape(2, 6).T
    assert tensor_to_string("y", array) == (
        "name: y, DataType: 43, Elements: 12, Shape: [6 2 ], Data: \n"
        "0.000000, 6.000000, 1.000000, 7.000000, 2.000000, 8.000000, 3.000000, 9.000000, 4.000000, 10.000000, "
    )


@pytest.mark.parametrize(
    ("array", "type_id", "values"),
    [
        (np.float16([0.5, np.inf, np.nan]), 42, "0.500000, inf, nan, "),
        (np.array(2**62), 35, f"{2**62}, "),
        (np.array([True, False]), 30, "1, 0, "),
        (np.array(["a\n"], object), 12, "a\\n, "),
        (np.zeros(0, np.uint8), 37, ""),
    ],
)
def test_types(array, type_id, values):
    heading, data = tensor_to_string("y", array).split("\n")
    assert f"DataType: {type_id}," in heading and data == values


def test_quantised_tensors_show_raw_and_real_values():
    quant = Quant((0.5, 2.0), (1, 0), Rounding.ONNX, axis=1)
    assert tensor_to_string("y", np.int8([[3, 3], [-1, -1]]), quant).split("\n")[1:] == [
        "3, 3, -1, -1, ",
        "Real (scale 0.5 to 2, zero point 0 to 1, along axis 1): ",
        "1.000000, 6.000000, -1.000000, -2.000000, ",
    ]


def test_a_list_shows_its_items():
    assert tensor_to_string("y", [np.int32([7])]).split("\n") == [
        "name: y, DataType: 17, Elements: 1, Shape: [1 ], Data: ",
        "name: y[0], DataType: 34, Elements: 1, Shape: [1 ], Data: ",
        "7, ",
    ]


def test_names_cannot_drive_the_terminal():
    assert printable("\x1b[2J\x9b\u202e\r层 [red]") == "\\x1b[2J\\x9b\\u202e\\r层 [red]"


def test_figures():
    assert [format_count(n) for n in (0, 999, 999_999, 11_689_512)] == ["0", "999", "1M", "11.7M"]
    assert [format_bytes(n) for n in (12, 1536, 4 << 30)] == ["12 B", "1.5 KiB", "4 GiB"]
