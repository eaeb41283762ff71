import numpy as np
import pytest

import mslite_tool
from tests.importers.onnx.models import parse, saved


def run(folder, text, **feeds):
    feeds = {name: np.array(values, np.float16) for name, values in feeds.items()}
    model = mslite_tool.load(saved(parse(text), folder))
    return model.run(feeds)["y"], model.trace(feeds)["y"]


@pytest.mark.parametrize("between", ["q = Identity(s)", "q = Cast<to=10>(s)"])
def test_the_fast_plan_keeps_digits_between_layers(tmp_path, between):
    text = f"g (float16[N] x, float16[N] k) => (float16[N] y) {{ s = Add(x, k) {between} y = Sub(q, k) }}"
    fast, observed = run(tmp_path, text, x=[0.25, 3], k=[2048, 2048])
    assert (fast.tolist(), observed.tolist()) == ([0.25, 3], [0, 4])


def test_the_fast_plan_still_overflows_and_underflows(tmp_path):
    text = "g (float16[N] x, float16[N] k) => (float16[N] y) { p = Mul(x, k) y = Div(p, k) }"
    fast, observed = run(tmp_path, text, x=[300, -300, 2**-14, 255], k=[300, 300, 2**-14, 256])
    assert fast.tolist() == observed.tolist() == [np.inf, -np.inf, 0, 255]


def test_a_cast_in_the_file_still_rounds(tmp_path):
    text = """g (float16[N] x, float16[N] k) => (float[N] y) {
        s = Add(x, k)  wide = Cast<to=1>(s)  third = Reciprocal(wide)  narrow = Cast<to=10>(third)
        product = Mul(narrow, k)  y = Cast<to=1>(product) }"""
    fast, observed = run(tmp_path, text, x=[0.25, 3], k=[2048, 1000])
    x, k = np.float16([0.25, 3]), np.float16([2048, 1000])
    assert fast.tolist() == observed.tolist() == ((1 / np.float32(x + k)).astype(np.float16) * k).tolist()


@pytest.mark.parametrize(
    "nodes",
    [
        "h = Mul(x, k)  same = Flatten<axis=0>(h)  y = Sub(h, same)",
        "h = Mul(x, k)  top = Max(h, h)  same = Flatten<axis=0>(top)  y = Sub(h, same)",
        "h = Div(x, k)  whole = Mul(h, k)  y = Floor(whole)",
    ],
)
def test_a_value_still_equals_its_copy(tmp_path, nodes):
    text = f"g (float16[N] x, float16[N] k) => (float16[N] y) {{ {nodes} }}"
    fast, observed = run(tmp_path, text, x=[1, 0.7, 5], k=[3, 0.9, 7])
    assert fast.tolist() == observed.tolist()


@pytest.mark.parametrize(
    ("nodes", "expected"), [("y = Floor(s)", [2048, 2048]), ("same = Equal(s, k)  y = Cast<to=10>(same)", [0, 1])]
)
def test_a_layer_that_decides_gets_the_rounded_value(tmp_path, nodes, expected):
    text = f"g (float16[N] x, float16[N] k) => (float16[N] y) {{ s = Add(x, k)  {nodes} }}"
    fast, observed = run(tmp_path, text, x=[0.75, 0.25], k=[2047, 2048])  # both sums round to 2048
    assert fast.tolist() == observed.tolist() == expected
