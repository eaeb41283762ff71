"""The text profiles are laid out as their producers' sources write them; ONNX Runtime writes its own."""

import json

import numpy as np
import pytest

from mslite_tool import samples
from mslite_tool.backends import open_runtime
from mslite_tool.errors import InputError
from mslite_tool.importers import read_model
from mslite_tool.profiling.device import parse_profile, read_profile
from tests.profiling.models import FEEDS, save_convnet

RULE = "-" * 73
MINDSPORE = f"""Running benchmark loops...
{RULE}
opName           \tavg(ms)     \tpercent     \tcalledTimes\topTotalTime \t
CONV_2D-1        \t0.500000    \t0.625000    \t10         \t5.000000    \t
CONV_2D-1_post   \t0.100000    \t0.125000    \t10         \t1.000000    \t
SOFTMAX-15       \t0.150000    \t0.187500    \t20         \t1.500000    \t
some new node    \t0.050000    \t0.062500    \t10         \t0.500000    \t
{RULE}
opType      \tavg(ms)     \tpercent     \tcalledTimes\topTotalTime \t
Conv2DFusion\t0.500000    \t0.625000    \t10         \t5.000000    \t
Model = digits.ms, NumThreads = 2, MinRunTime = 0.800000 ms, MaxRuntime = 1.200000 ms, AvgRunTime = 0.900000 ms
"""
TITLE = "=" * 30 + " {} " + "=" * 30
HEADER = "node type, first, avg_ms, %, cdf%, mem KB, times called, name"


def tflite_profile(*rows, header=HEADER, after=()):
    table = [TITLE.format("Run Order"), header, *rows, "", TITLE.format("Top by Computation Time"), header, rows[0], ""]
    return "\n".join(
        [
            "Profiling Info for Benchmark Initialization:",
            TITLE.format("Run Order"),
            HEADER,
            "AllocateTensors, 9, 9, 100%, 100%, 0, 1, AllocateTensors/0",
            "Timings (microseconds): count=1 curr=9000",
            "Operator-wise Profiling Info for Regular Benchmark Runs:",
            *table,
            "Timings (microseconds): count=50 first=900 curr=800 min=700 max=1100 avg=825.5 std=40",
            *after,
        ]
    )


@pytest.fixture
def read(tmp_path):
    graph = read_model(samples.TFLITE.model)

    def read(text, encoding="utf-8"):
        (tmp_path / "profile").write_bytes(text.encode(encoding))
        return read_profile(tmp_path / "profile", graph, {"image": np.load(samples.TFLITE.input)})

    return read


def times(timing):
    return {row.name: row.ms for row in timing.rows if row.ms}


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (MINDSPORE, "utf-8"),
        (MINDSPORE.replace("\n", "\r\n"), "utf-16"),
        (MINDSPORE.replace("\t", "  "), "utf-8-sig"),
        (MINDSPORE.replace("0.5", "0.7") + MINDSPORE, "utf-8"),
    ],
)
def test_mindspore(read, text, encoding):
    timing = read(text, encoding)
    assert times(timing) == {"CONV_2D-1": 0.5, "SOFTMAX-15": 0.15, "CONV_2D-1_post": 0.1, "some new node": 0.05}
    rows = {row.name: row for row in timing.rows}
    assert (rows["CONV_2D-1_post"].kind, rows["some new node"].kind) == ("layout", "unplaced")
    assert (rows["SOFTMAX-15"].calls, rows["CONV_2D-1"].macs) == (2, 32 * 32 * 12 * 9)
    latency = timing.latency
    assert (timing.threads, latency.runs, latency.min, latency.mean, latency.median) == (2, 10, 0.8, 0.9, None)
    assert timing.title.startswith("MindSpore Lite")
    assert timing.roofline is None


@pytest.mark.parametrize(
    "text",
    [
        tflite_profile(
            "CONV_2D, 0.6, 0.5, 62.5%, 62.5%, 0, 1, [a\t b]:1", "SOFTMAX, 0.2, 1e-01, 37.5%, 100%, 0, 2, [c]:15"
        ),
        tflite_profile(
            "CONV_2D, 0, 0.6, 0.5, 62.5%, 62.5%, 0, 1, [a]:1",
            "SOFTMAX, 0.5, 0.2, 0.2, 37.5%, 100%, 0, 1, [c]:15",
            header=HEADER.replace("first", "start, first"),
        ),
        tflite_profile(
            "\t   CONV_2D\t    0.600\t    0.500\t 62.500%\t 62.500%\t     0.000\t        1\t[a, b]:1",
            "\t   SOFTMAX\t    0.200\t    0.200\t 37.500%\t100.000%\t     0.000\t        1\t[c]:15",
            header="\t[node type]\t  [first]\t [avg ms]\t     [%]\t  [cdf%]\t  [mem KB]\t[times called]\t[Name]",
        ),
    ],
    ids=["csv", "older csv", "printed"],
)
def test_tflite(read, text):
    timing = read(text)
    assert times(timing) == {"CONV_2D-1": 0.5, "SOFTMAX-15": 0.2}
    assert (timing.latency.runs, timing.latency.min, timing.latency.mean) == (50, 0.7, 0.8255)


def xnnpack_rows(kinds):
    return [
        f"{kind}, 1, {n + 1}, 10%, 10%, 0, 1, Delegate/{kind.replace(',', chr(9))}:{n}" for n, kind in enumerate(kinds)
    ]


def test_xnnpack_operators_are_placed_by_order(read):
    product, convolution = "Fully Connected (NC, QS8, QC8W) GEMM", "Convolution (NHWC, QC8) IGEMM"
    kinds = [
        convolution,
        "Max Pooling (NHWC, S8)",
        convolution,
        product,
        product,
        convolution,
        product,
        "Copy (NC, X8)",
    ]
    timing = read(tflite_profile(*xnnpack_rows(kinds)))
    placed = ["CONV_2D-1", "MAX_POOL_2D-2", "DEPTHWISE_CONV_2D-3", "CONV_2D-5", "CONV_2D-8", "CONV_2D-11"]
    names = [*placed, "FULLY_CONNECTED-14", "Delegate/Copy (NC, X8):7"]
    assert times(timing) == {name: n + 1 for n, name in enumerate(names)}


def test_an_order_that_does_not_fit_is_not_guessed(read):
    timing = read(tflite_profile(*xnnpack_rows(["Convolution (NHWC, QC8) IGEMM"] * 2)))
    assert {row.kind for row in timing.rows if row.ms} == {"unplaced"}
    assert "100% of the time" in timing.warnings[0]


def test_a_delegates_own_row_does_not_count_its_operators_twice(read):
    inside = "DelegateOpInvoke, 3, 3, 100%, 100%, 0, 1, Delegate/Softmax (NC\t F32):0"
    after = ["Delegate internal: ", TITLE.format("Run Order"), HEADER, inside]
    timing = read(tflite_profile("TfLiteXNNPackDelegate, 4, 4, 100%, 100%, 0, 1, [probabilities]:17", after=after))
    assert times(timing) == {"SOFTMAX-15": 3}


def test_litert_s_own_table_sums_over_its_runs(read):
    rows = [
        "[node type] [start] [first] [avg ms] [%] [cdf%] [mem KB] [times called] [Name]",
        "Delegate/Convert (NC)      0.000 0.1 0.010 10.0%  10.0% 0.000 40 [Delegate]:0",
        "Delegate/Max Pooling (NHWC, S8) 0.000 0.2 0.130 65.0% 75.0% 0.000 20 [Delegate]:1",
        "SOFTMAX                    0.016 0.1 0.050 25.0% 100.0% 0.000 20 [Builtin]:15",
        "Timings (microseconds): count=3 curr=4000",
    ]
    timing = read("\n".join(rows))
    assert (timing.latency.mean, timing.latency.runs) == (0.2, 20)
    found = times(timing)
    assert (found.pop("MAX_POOL_2D-2"), found.pop("SOFTMAX-15"), *found.values()) == pytest.approx((0.13, 0.05, 0.02))


@pytest.mark.parametrize("prefix", ["05-31 10:31:13.022  4242  4242 I {}  : ", "I/{}( 4242): "])
@pytest.mark.parametrize("text", [MINDSPORE, tflite_profile("CONV_2D, 0.6, 0.5, 62.5%, 62.5%, 0, 1, [a]:1")])
def test_a_table_from_logcat(read, prefix, text):
    logged = "".join(f"{prefix.format('bench')}{line}\n{prefix.format('wifi')}scan done\n" for line in text.split("\n"))
    assert (times(read(logged)), read(logged).latency) == (times(read(text)), read(text).latency)


@pytest.mark.parametrize("named", [True, False])
def test_onnx_runtimes_own_profile(tmp_path, named):
    graph = read_model(save_convnet(tmp_path / "model.onnx", named=named))
    text = open_runtime("onnxruntime", graph).native_profile(FEEDS, 2)
    (tmp_path / "profile.json").write_text(text)
    timing = read_profile(tmp_path / "profile.json", graph, FEEDS)

    events = json.loads(text)
    last_run = [event for event in events if event["name"] == "model_run"][-1]
    nodes = [event for event in events if event["cat"] == "Node" and event["ts"] >= last_run["ts"]]
    rows = [row for row in timing.rows if row.kind == "layer"]
    assert timing.latency.median == last_run["dur"] / 1000
    assert timing.rows_ms == pytest.approx(sum(event["dur"] for event in nodes) / 1000)
    assert [row.ran_on for row in rows] == ["kernel", "fused", "kernel", "kernel", "kernel"]
    convolutions = [event["dur"] / 1000 for event in nodes if "Conv" in event["args"]["op_name"]]
    assert [rows[0].ms, rows[2].ms] == convolutions
    assert "unplaced" not in {row.kind for row in timing.rows}


def test_a_loop_does_not_count_its_bodys_time():
    def node(name, op, start, length):
        return {"cat": "Node", "name": f"{name}_kernel_time", "ts": start, "dur": length, "args": {"op_name": op}}

    events = [node("add", "Add", 10, 300), node("add", "Add", 400, 300), node("loop", "Loop", 10, 1000)]
    events += [node("last", "Relu", 1010, 50), {"cat": "Session", "name": "model_run", "ts": 0, "dur": 1100}]
    found = {node.name: (node.ms.tolist(), node.calls) for node in parse_profile(json.dumps(events)).nodes}
    assert found == {"loop": ([0.4], 1), "add": ([0.6], 2), "last": ([0.05], 1)}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "this is not MindSpore Lite's"),
        ('[{"cat": "Node", ', "cut short"),
        ('{"schema": 1}', "no `model_run` event"),
        ('[{"name": "model_run", "ts": 0, "dur": "soon"}]', "'soon' is not a time"),
        ('[{"name": "model_run", "ts": 0, "dur": 1}]', "no times of nodes"),
        (MINDSPORE.replace("0.500000", "nan"), "'nan' is not a time"),
        (MINDSPORE[: MINDSPORE.index("0.187500")], "not a row of the table"),
        (MINDSPORE.replace("-1", "-X"), "none of its nodes"),
        (tflite_profile("CONV_2D, 1, 1"), "not a row of the table"),
        (tflite_profile("x").partition("Operator")[0], "initialisation only"),
    ],
)
def test_bad_profiles_are_refused_with_the_cause(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)
