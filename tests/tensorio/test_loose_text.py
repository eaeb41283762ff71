"""Text as people's programs print it. Each is fed to an input, and gives its values or an error with the cause."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from mslite_tool.errors import InputError
from mslite_tool.tensorio.feeds import FeedSpec
from mslite_tool.tensorio.reading import read_tensors
from mslite_tool.tensorio.samples import Samples
from tests.tensorio.inputs import QUANT, feed, taking, tensor

pytestmark = pytest.mark.usefixtures("in_scratch")

TABLE = np.float32([[0.5, -1.25, 3], [4, 5.5, -6], [7.75, 8, 9], [1.5, 0, 2]])
ROW = np.float32([[0.5, -1.25, 3, 4]])
LEVELS = np.int8([[-128, 9, -61, 127, 0, 18]])


def rows(between=",", before="", after="", table=TABLE):
    return "".join(before.format(n) + between.join(map(str, row)) + f"{after}\n" for n, row in enumerate(table))


def fed(text, wanted, name="in.txt"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return feed(wanted, name)


CSV = {
    "bare": rows(),
    "heading": "a,b,c\n" + rows(),
    "excel": ("a,b,c\n" + rows()).replace("\n", "\r\n").encode("utf-8-sig"),
    "unicode text": ("a\tb\tc\n" + rows("\t")).encode("utf-16"),
    "windows-1252": ("größe,b,c\n" + rows()).encode("cp1252"),
    "european": "sep=;\na;b;c\n" + rows(";").replace(".", ","),
    "quoted decimal commas": "a,b,c\n" + rows('"|"', '"', '"').replace(".", ",").replace("|", ","),
    "quoted": '"a","b","c"\n' + rows('","', '"', '"'),
    "pandas": ",0,1,2\n" + rows(before="{},"),
    "pandas, no index": "0,1,2\n" + rows(),
    "unix times": rows(before="171600000{}.125,"),
    "two-level index": ",,a,b,c\n" + rows(before="0.5,{},"),
    "clock": rows(before="10:31:1{},"),
    "pandas, no heading": rows(before="{},"),
    "pandas, named": ",a,b,c\n" + rows(before="{},"),
    "pandas, read and saved": "Unnamed: 0,a,b,c\n" + rows(before="{},"),
    "R": '"","V1","V2","V3"\n' + rows(before='"{}",'),
    "id": "id,f0,f1,f2\n" + rows(before="{},"),
    "row names": "file,a,b,c\n" + rows(before="img {}.png,"),
    "times": "time,a,b,c\n" + rows(before="2024-05-01 10:00:0{},"),
    "timestamp": "timestamp,accX,accY,accZ\n" + rows(before="1{}0,"),
    "species": rows(after=",setosa"),
    "label": "label,a,b,c\n" + rows(before="7,"),
    "title and units": "Readings of 3 May\n\na,b,c\nm,m,s\n" + rows(),
    "empty rows and columns": ",a,b,c,\n,,,,\n" + rows(before=",", after=",\n,,,,"),
    "spaces": "a, b, c\n" + rows(", "),
    "minus sign": rows().replace("-", "\u2212"),
}
PRINTED = {
    "savetxt": "# a b c\n" + rows(" "),
    "numpy": str(TABLE),
    "numpy repr": repr(TABLE),
    "with its shape": f"{TABLE.shape} float32\n{TABLE}\n",
    "labelled": f"loading model...\ninput shape: {TABLE.shape}\ninput: {TABLE}\ndone in 0.4 s\n",
    "list": str(TABLE.tolist()),
    "list of scalars": str([list(row) for row in TABLE]),
    "tuples": str(tuple(map(tuple, TABLE.tolist()))),
    "list of arrays": f"[{TABLE!r}]",
    "dictionary": str({"x": TABLE}),
    "torch": f"torch.Size([4, 3])\ntensor({TABLE.tolist()}, device='cuda:0',\n       grad_fn=<AddmmBackward0>)",
    "tensorflow": f"tf.Tensor(\n{TABLE}, shape=(4, 3), dtype=float32)",
    "tensorflow repr": f"<tf.Tensor: shape=(4, 3), dtype=float32, numpy=\n{TABLE!r}>",
    "mindspore": f"Tensor(shape=[4, 3], dtype=Float32, value=\n{TABLE.tolist()})",
    "opencv": "[" + rows(", ", after=";").rstrip(";\n") + "]",
    "a list a line": rows(", ", "[", "]"),
    "data frame": "     a     b    c\n" + rows("  ", "{}  "),
    "numbered data frame": "     0     1    2\n" + rows("  ", "{}  "),
    "markdown": "| a | b | c |\n|---|---|---|\n" + rows(" | ", "| ", " |"),
    "fenced": f"```python\n{TABLE}\n```\n",
    "C": "#include <x.h>\n/* 2 of 3\n 4 5 6 */\nconst float x[4][3] =\n{\n" + rows("f, ", "{{", "f}, // 1 2 3") + "};",
    "flat C": "#define N 12\nalignas(16) static const float x[4][3] = {\n" + rows(", ", after=",") + "};\nint n = 12;",
    "numbered rows": rows(" ", "row {}: "),
    "subscripts": "".join(f"x[{i}][{j}] = {value}\n" for (i, j), value in np.ndenumerate(TABLE)),
    "logcat": rows(" ", "05-31 10:31:13.02{}  4242  4242 I MyApp   : "),
    "logcat array": "".join(f"I/python  ( 812): {line}\n" for line in str(TABLE).splitlines()),
    "serial": rows(" ", "[ 1{}.000] "),
    "arduino": rows(",", "12:00:0{}.123 -> "),
    "keys": "".join(f"x={a} y={b} z={c}\n" for a, b, c in TABLE),
    "json": json.dumps(TABLE.tolist(), indent=2),
    "json by name": json.dumps({"version": "a", "x": TABLE.tolist()}),
    "json with a shape": json.dumps({"inputs": [{"name": "x", "shape": [4, 3], "data": TABLE.ravel().tolist()}]}),
    "json with a shape of reals": json.dumps({"shape": [4.0, 3.0], "data": TABLE.ravel().tolist()}),
    "json beside a label": json.dumps({"label": 3, "features": TABLE.tolist()}),
    "json from pandas": json.dumps({"columns": [*"abc"], "index": [0, 1, 2, 3], "data": TABLE.tolist()}),
    "json record lines": "".join(json.dumps(dict(zip("abc", row, strict=True))) + "\n" for row in TABLE.tolist()),
    "dictionary lines": "".join(f"{dict(zip('abc', row, strict=True))}\n" for row in TABLE.tolist()),
    "json records in any order": json.dumps(
        [{"id": 7, "a": a, "b": b, "c": c} if a < 1 else {"c": c, "a": a, "b": b} for a, b, c in TABLE.tolist()]
    ),
    "shuffled data frame": "     a     b    c\n" + rows("  ", "1{}7  "),
    "json records": json.dumps([dict(zip("abc", row, strict=True)) for row in TABLE.tolist()]),
    "json lines": "".join(json.dumps({"x": row}) + "\n" for row in TABLE.tolist()),
}


@pytest.mark.parametrize("form", [*CSV, *PRINTED])
@pytest.mark.parametrize("shape", [("n", 3), ("n", "t"), (4, 3)])
def test_a_table_keeps_its_shape(form, shape):
    value, notes = fed((CSV | PRINTED)[form], tensor(shape), "in.csv" if form in CSV else "in.txt")
    np.testing.assert_array_equal(value, TABLE, strict=True)
    assert "took " in notes


@pytest.mark.parametrize(
    "text",
    [
        "0.5\n-1.25\n3\n4\n",
        "value\n0,5\n-1,25\n3\n4\n",
        "0,5 -1,25 3 4",
        "0.5 -1.25 3\n4\n",
        "Booting core 0\nArena: 22772\nUsed 22772 bytes\noutput: 0.5, -1.25, 3, 4,\nInvoke took 41 ms\n",
        "output 0.5 -1.25 3 4\n",
        "a,0.5\nb,-1.25\nc,3\nd,4\n",
        "out: [1, 4] 0.5 -1.25 3 4",
        "i=0, v=0.5\ni=1, v=-1.25\ni=2, v=3\ni=3, v=4\n",
        "time: 41\ntime: 42\ntime: 40\nout: 0.5 -1.25 3 4 took: 3\n",
        "#define INPUT {0.5, -1.25, \\\n 3, 4}",
        "Output (4 values):\n0.5 -1.25\n3 4\nDone.\n",
        "output: 0.5 -1.25\n 3 4\n",
        "output [1, 4]: 0.5 -1.25 3 4 (41 ms)\n",
        "dims: 1 4\nscale=0.1, zero_point=-128\nout = 0.5 -1.25 3 4\n",
        "out[0] = 0.5\nout[1] = -1.25\nwifi up\nout[2] = 3\nout[3] = 4\n",
        "out[0]=0.5, out[1]=-1.25, out[2]=3, out[3]=4",
        "class 1: 0.5\nclass 2: -1.25\nclass 3: 3\nclass 4: 4\n",
        "[0] 0.5\n[1] -1.25\n[2] 3\n[3] 4\n",
        "[1] 0.5 -1.25 3\n[4] 4\n",
        "0    0.50\n1   -1.25\n2    3.00\n3    4.00\ndtype: float64\n",
        "\x1b[0;32mI (312) main: out: 0.5 -1.25 3 4\x1b[0m\r\r\nI (320) cpu: freq: 160\r\n",
        "[00:00:01.250,000] <inf> app: result: 0.5 -1.25 3 4\n",
        "2024-05-31 10:31:13.022  4242-4242  Net  com.example.app  D  [0.5, -1.25, 3.0, 4.0]\n",
        "2024-05-31 10:31:13,022 - root - INFO - out=[0.5, -1.25, 3, 4]\n",
        "run 1\noutput: 0.5 -1.25 3 4\ntook 3 ms\nrun 2\noutput: 0.5 -1.25 3 4\n",
        "name: y, DataType: 43, Elements: 4, Shape: [1 4 ], Data: \n0.500000, -1.250000, 3.000000, 4.000000, \n",
        " 0.5000 -1.2500  3.0000  4.0000\n[ CPUFloatType{1,4} ]\n",
        "Float32Array(4) [ 0.5, -1.25, 3, 4 ]",
        "std::vector<float> x{0.5F, -1.25F, 3.f, 4e0f};",
        "0x3f000000, 0xbfa00000, 0x40400000, 0x40800000",
        "00000000: 0000 003f 0000 a0bf 0000 4040 0000 8040  ...?......@@...@\n",
    ],
)
def test_a_row_is_found_among_other_lines(text):
    np.testing.assert_array_equal(fed(text, tensor((1, "t")))[0], ROW, strict=True)


@pytest.mark.parametrize(
    "text",
    [
        "-128 9 -61 127 0 18",
        "-1.280e+02\n9.000e+00\n-6.100e+01\n1.270e+02\n0.000e+00\n1.800e+01\n",
        "0x80 0x09 0xc3 0x7f 0x00 0x12",
        "out: 80 09 C3 7F\n00 12\n",
        "0xffffff80 0x9 0xffffffc3 0x7f 0x0 0x12",
        "8009c37f0012",
        "00000000  80 09 c3 7f 00 12                                 |......|\n00000006\n",
        "unsigned char x_bin[] = {\n  0x80, 0x09, 0xc3, 0x7f,\n  0x00, 0x12\n};\nunsigned int x_bin_len = 6;\n",
        "const int8_t x[6] = {-128, 9, 0xc3, 127, 0, 18};",
    ],
)
def test_quantised_values_stay_raw(text):
    np.testing.assert_array_equal(fed(text, tensor((1, "t"), np.int8, quant=QUANT))[0], LEVELS, strict=True)


@pytest.mark.parametrize(
    "ids",
    [[[101, 7592, 102, 0, 0]], [[1, 1, 1]], [[7, 0]], [[5, 1, 3], [1, 2, 3]], [[0, 1, 2], [3, 4, 5]], [[1, 0], [1, 0]]],
)
@pytest.mark.parametrize("between", [" ", ",", ", ", "\t"])
def test_integers_are_not_taken_for_a_heading(ids, between):
    assert fed(rows(between, table=ids), tensor(("n", "t"), np.int64))[0].tolist() == ids


@pytest.mark.parametrize(
    ("text", "shape", "cause"),
    [
        (str(np.arange(2000.0)), (1, "t"), r"cut short with '\.\.\.'"),
        (repr(np.ones((50, 50))), ("n", "t"), r"cut short with '\.\.\.'"),
        ("1 2 3\n...\n4 5 6\n", ("n", 3), "line 2: .*cut short"),
        ("out: 1 2 3 …", (1, "t"), "cut short"),
        ("[[1, 2], [3, 4", ("n", 2), "never closed"),
        ("[[1, 2], [3]]", ("n", 2), "differ"),
        ("x = [[1, 2], [3]]", ("n", 2), "differ"),
        ("[1, null, 3]", (1, "t"), "'null' is not a number"),
        ('{"x": [1, 2], "y": [3', (1, "t"), "cut short"),
        ("float x[4] = {1, 2, 3};", (1, "t"), "needs 4 values, but 3"),
        ("name: y, DataType: 43, Elements: 20, Shape: [1 20 ], Data: \n1, 2, 3, \n", (1, "t"), "needs 20 values"),
        (rows().replace("5.5", "#DIV/0!"), ("n", 3), "line 2: '#DIV/0!' is not a number"),
        (rows().replace("1.5,", "#N/A,"), ("n", 3), "line 4: '#N/A'"),
        (rows().replace("5.5", ""), ("n", 3), "line 2: a cell is empty"),
        (rows().replace("-6.0", ""), (1, "t"), "line 2: a cell is empty"),
        (rows() + "Total,1,2\n", ("n", 3), "'Total' is not a number"),
        ("name,a,b\nx,1.5,2\nTotal,1.5,2\n", ("n", 2), "sum up"),
        ("1.5\n2.5\nNA\n", (1, "t"), "'NA' is not a number"),
        ("1.5 kg\n2.5\n3.5\n", (1, "t"), "line 1"),
        ("a,b,c\n1,2,3\n4,5\n", ("n", 3), "line 3: it has 2 cells"),
        ('a,b\n"1,234",5\n"2,500",6\n', ("n", 2), "thousands"),
        ("0,1,2\n5,7,1\n", ("n", 3), "names or their first values"),
        ("0 5\n1 7\n2 9\n3 1\n", (1, "t"), "index or values"),
        ("0,5\n1,25\n", (1, "t"), "decimal comma"),
        (rows(table=TABLE.T), (4, 3), "transpose"),
        (rows(table=TABLE.T), ("n", 3), "3 rows of 4 values"),
        ("101 7 102\n101 102\n", ("n", "t"), "differ in length"),
        ("out[0] = 1\nout[1] = 2\nout[3] = 4\n", (1, "t"), r"line 3: the index \[2\] is missing"),
        ("out[0] = 1\nout[1] = 2\nout[2] = ovf\n", (1, "t"), "'ovf' is not a number"),
        ("out: 1 2 3 4\nok\nout: 1 2\n", (1, "t"), "2 values here and 4"),
        ("out: 1 2 x 4", (1, "t"), "'x' is not a number"),
        ("expected: 1 2 3\ngot: 1 2 9\n", (1, 3), "two versions"),
        ("a: 1 2 3\nb: 4 5 6\n", (1, 3), "has 'a', 'b'"),
        ("80 09 10 12", (1, "t"), "decimal or hexadecimal"),
        ("00000000  00 00 00 00  |....|\n*\n00000020  01 02 03 04  |....|\n", (1, "t"), "leaves out lines"),
        ("0.01 *\n 1.5 2.5\n[ CPUFloatType{1,2} ]", (1, "t"), "factor"),
        ("out: 1 2 Guru Meditation Error: Core 0 panicked\n", (1, "t"), "'Guru' is not"),
        ("1 2 3 12:00:01 wifi is up\n4 5 6", (1, "t"), "line 1"),
        ("00000000: 0000 " + "9" * 601, (1, "t"), "index|too long"),
        ("0,70 80 82\n2,151 150 147\n", ("n", "t"), "may be a decimal point or end a label"),
        ("#if A\nint x[] = {1, 2};\n#else\nint x[] = {3, 4};\n#endif", (1, "t"), "defined twice"),
        ("0x3c00 0x4000", (1, "t"), "not the bits of float32"),
        ("a,b\n5%,6%\n", (1, "t"), "line 2, '5%,6%', is not a row"),
        ('{"expected": [1, 2, 3], "actual": [1, 2, 9]}', (1, 3), "two versions"),
        ("expected: 1 2 3\nactual: 1 2\n", (1, 3), "two versions"),
        ("expected[0] = 0.1 (got 0.9)\n", (1, "t"), "two versions"),
        ('{"cpu": {"y": [1, 2]}, "npu": {"y": [1, 9]}}', (1, 2), "'cpu/y', 'npu/y'"),
        ('{"y": [null, null]}', (1, 2), "'null' is not a number"),
        ('{"0": {"0": 1, "1": 2}, "1": {"0": 3, "1": 4}}', (2, 2), "rows or columns"),
        ("out: 1 2 3\nout: ovf ovf ovf\n", (1, 3), "'ovf' is not a number"),
        ("00000000: 3f000000 bfa00000  ...?....", (1, 2), "either order"),
        ("x(:,:,1) =\n\n 1 2\n 3 4\n", (1, "t"), "in parts"),
        ("   1.0e+03   *\n\n 1.5 2.5\n", (1, "t"), "factor"),
        ("a;b\n0,5;7\n1.300;2\n", ("n", 2), "line 3: .*'1.300' may part thousands"),
        ("a;b\n1.250;750\n", (1, 2), "thousands"),
        ("0,0.5,1.5\n1,2.5,3.5\n", ("n", "t"), "index or values"),
        ("int x[] = {010, 7};", (1, "t"), "octal"),
        ("int x[] = {\n#if 0\n9, 9,\n#endif\n1, 2};", (1, "t"), "line 2: .*#if"),
        ("4\n0.50\n-1.25\n3.00\n4.00\n", (1, "t"), "line 1: .*values or the shape"),
        ('{"0": 0.5, "1": -1.25, "2": 3, "3": 4}', (1, "t"), "numbered keys"),
        ('[["a.png", [1, 2]], ["b.png", [3, 4]]]', ("n", 2), "'a.png' stands beside a list"),
        ("3f000000 bfa00000 40400000 40800000", (1, "t"), "line 1: .*write 0x before each"),
        ("10 11 12\nffffff80 9 ffffffc3 7f 0 12", (1, "t"), "line 2: .*write 0x before each"),
        ("out: [1, 4] 0.5 -1.25 3", (1, "t"), "has 'out'"),
        ("x = [[1, 2], 3]", ("n", 2), "line 1: '3' stands beside a list"),
        ("x = [1, 2; 3]", ("n", 2), "line 1: its rows differ"),
        ("x = [1, 2;\n 3, 4;\n 5, oops]", ("n", 2), "line 3: 'oops'"),
        ("nothing to see\n", (1, "t"), "no tensors"),
    ],
)
def test_what_is_damaged_or_ambiguous_is_refused(text, shape, cause):
    with pytest.raises(InputError, match=cause):
        fed(text, tensor(shape))


NOISE = b"r\x00l\x9c\x9e|\x8c7\xe0\x03\x0c\x8c\x04l\xec\x84 2 \xe2|\x83\xfb\r\n"  # a boot loader at another baud rate


def test_a_serial_line_s_noise_is_passed_over():
    log = NOISE + b"\xffready\r\nout: 0.5 -1.25 3 4\r\n" + NOISE
    np.testing.assert_array_equal(fed(log, tensor((1, "t")))[0], ROW, strict=True)


@pytest.mark.parametrize("form", ["bare", "heading", "serial", "logcat", "a list a line", "numbered rows"])
def test_a_stray_byte_loses_no_row(form):
    text = (CSV | PRINTED)[form].encode()
    for place in range(len(text)):
        for damaged in (text[:place] + b"\xa0" + text[place + lost :] for lost in (0, 1)):
            try:
                np.testing.assert_array_equal(fed(damaged, tensor(("n", "t")))[0], TABLE)
            except InputError as error:
                assert "in.txt" in str(error)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"1 2\n3 \xb54\n", "line 2 has bytes that are not UTF-8"),
        (b"1\n2\n\xff\n4\n", "line 3 has bytes that are not UTF-8"),
        (NOISE.strip() + b"1 2\n3 4\n", "line 1 has bytes that are not UTF-8"),
        ('{"größe":\n[1, 2],\n"b": [3]}'.encode("cp1252"), "the name .* is not UTF-8"),
        ("1 2\n3 4".encode("utf-16-le"), "it has zero bytes between its digits"),
        ("1 2\n3 4".encode("utf-32"), "it has zero bytes between its digits"),
        ("1 2\n3 4".encode("utf-16")[:-1], "line 2 is not UTF-16"),
    ],
)
def test_what_cannot_be_decoded_is_refused_with_its_place(content, cause):
    with pytest.raises(InputError, match=f"in.txt: {cause}"):
        fed(content, tensor((1, "t")))


@pytest.mark.parametrize("first", ["2019,2020,2021\n", "1,2,3\n"])
def test_rising_integers_above_reals_may_be_names(first):
    with pytest.raises(InputError, match="names or their first values"):
        fed(first + rows(), tensor(("n", 3)), "in.csv")


def test_a_named_row_is_not_taken_for_a_heading():
    assert fed("a.png,1,2\nb.png,3,4\n", tensor(("n", 2)))[0].tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("output: 0 1 0\n", [0, 1, 0]),
        ("0     101\n1    7592\ndtype: int64\n", [101, 7592]),
        ("0x383c30, 0x1", [0x383C30, 1]),
    ],
)
def test_integers_that_look_like_something_else(text, values):
    assert fed(text, tensor((1, "t")))[0].tolist() == [values]


@pytest.mark.parametrize(
    ("element", "words", "values"),
    [
        ("int16_t", "0xffff, 0x7fff", [-1, 32767]),
        ("short int", "0xffff, 0x1", [-1, 1]),
        ("int", "0xffffffff, 0xffff", [-1, 65535]),
        ("s32", "0xffffffff, 0xff", [-1, 255]),
        ("long long", "0xffffffff, 0x1", [4294967295, 1]),
        ("signed char", "0xff, 1", [-1, 1]),
        ("unsigned short", "0xffff, 1", [65535, 1]),
        ("uint8_t", "0xff, 1", [255, 1]),
    ],
)
def test_a_c_array_s_type_gives_hexadecimal_words_their_sign(element, words, values):
    assert fed(f"const {element} x[] = {{{words}}};", tensor((1, "t"), np.int64))[0].tolist() == [values]


def test_hexadecimal_words_of_another_width_are_numbers():
    assert fed("0x65 0x1da8 0x66", tensor((1, "t"), np.int64))[0].tolist() == [[101, 7592, 102]]


def test_wrapped_lines_fill_any_shape_of_their_size():
    np.testing.assert_array_equal(fed(rows(" "), tensor((1, 2, 3, 2)))[0], TABLE.reshape(1, 2, 3, 2))
    assert read_tensors(Path("in.txt"))["in"].shape == (12,)


@pytest.mark.parametrize("heading", ["", "a,b,c,d\n"])
def test_rows_are_samples_for_a_model_that_takes_one(heading):
    Path("in.csv").write_text(heading + rows(table=TABLE.T))
    samples = Samples(taking(tensor((1, 1, 2, 2))), FeedSpec(("in.csv",)))
    assert [each.values["x"].ravel().tolist() for each in samples] == TABLE.T.tolist()
    assert "took 12 values" in samples.first.notes[0]


def test_several_tensors_keep_their_labels():
    Path("log").write_text(f"conv1: 1 2 3\nconv2: 4 5 6\nlayer 3: {TABLE}\nyes: 0.25\n{ {'a/b:0': ROW} }")
    assert {name: each.shape for name, each in read_tensors(Path("log")).items()} == {
        "conv1": (3,),
        "conv2": (3,),
        "layer 3": (4, 3),
        "a/b:0": (1, 4),
    }


def test_the_only_tensor_of_the_input_s_size_is_taken():
    value, notes = fed("features: 0.5 -1.25 3 4\noutput: 1 2\n", tensor((1, 4)))
    assert value.tolist() == ROW.tolist() and "took 'features'" in notes


def test_a_runtime_s_list_of_outputs_is_numbered():
    Path("out.txt").write_text(str([ROW, ROW + 1]))
    assert [(each.index, each.load().tolist()) for each in read_tensors(Path("out.txt")).entries.values()] == [
        (0, ROW.tolist()),
        (1, (ROW + 1).tolist()),
    ]


def test_scores_by_class():
    assert fed("took 3 ms\n  no: 0.25\n  yes: 0.75\nanomaly score: 0.3\n", tensor((1, 2)))[0].tolist() == [[0.25, 0.75]]


@pytest.mark.parametrize("options", [{}, {"delimiter": ",", "fmt": "%.9g"}, {"delimiter": "\t", "header": "a"}])
@pytest.mark.parametrize("name", ["long.txt", "long.dat"])
def test_a_long_table(options, name):
    table = np.random.default_rng(0).standard_normal((3000, 8), np.float32)
    np.savetxt(name, table, **options)
    np.testing.assert_array_equal(feed(tensor(("n", "t")), name)[0], table)


@given(
    arrays.arrays(st.sampled_from(["f8", "i8", "?"]), arrays.array_shapes(max_dims=4)),
    st.sampled_from([str, repr, lambda x: str(x.tolist()), lambda x: json.dumps({"x": x.tolist()})]),
)
def test_what_numpy_prints_reads_back(tmp_path_factory, array, printed):
    path = tmp_path_factory.getbasetemp() / "printed.txt"
    with np.printoptions(threshold=sys.maxsize, floatmode="unique"):
        path.write_text(printed(array))
    (found,) = read_tensors(path).values()
    assert found.shape == array.shape
    np.testing.assert_allclose(found, array, rtol=1e-7)


def test_what_pytorch_prints_reads_back():
    torch = pytest.importorskip("torch")
    values = torch.linspace(-2, 3, 60, requires_grad=True).reshape(2, 3, 10) * 1.1
    for each in (values, values * 1e-6, values.half(), values.long()):
        Path("out.txt").write_text(f"{each.shape}\n{each}")
        (entry,) = read_tensors(Path("out.txt")).entries.values()
        assert (
            abs(entry.load() - each.detach().double().numpy()) <= 1.01 * entry.precision.error(entry.load()) + 1e-12
        ).all()
