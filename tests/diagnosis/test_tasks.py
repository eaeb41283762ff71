"""Models that are judged by a metric, or by labels that are no classes. ONNX Runtime and NumPy give the figures."""

import itertools
import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization
from PIL import Image

import mslite_tool
from mslite_tool import samples

COUNT = 40


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def twins(shape, calibration, ending="Identity (h)", more=""):
    """A model that passes its input on, and its twin with ranges from other data. Returns what runs each."""
    head = f"g (float[{', '.join(map(str, shape))}] x) => (y{', z' * bool(more)})"
    made = onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["" : 17]> {head} {{ h = MatMul (x, w) y = {ending} {more}}}'
    )
    made.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(shape[-1], dtype="f"), "w"))
    onnx.save(onnx.shape_inference.infer_shapes(made), "float.onnx")
    feeds = ({"x": np.float32(each).reshape(-1, *shape[1:])[:1]} for each in calibration)
    reader = type("Reader", (quantization.CalibrationDataReader,), {"get_next": lambda self: next(feeds, None)})()
    quantization.quantize_static("float.onnx", "int8.onnx", reader, op_types_to_quantize=["MatMul"])
    plain = onnxruntime.SessionOptions()
    plain.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    sessions = (onnxruntime.InferenceSession(name, plain) for name in ("int8.onnx", "float.onnx"))
    return [lambda xs, each=each: np.array([each.run(["y"], {"x": x})[0] for x in xs]) for each in sessions]


def compare(inputs, **keywords):
    return mslite_tool.compare("int8.onnx", "float.onnx", inputs, **keywords)


def figures(report):
    task = report.to_dict()["task"]
    return task["metric_name"], pytest.approx([task["metric"], task["reference_metric"]], rel=1e-3)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype("f")


@pytest.mark.parametrize(("stretch", "verdict"), [(1, "pass"), (12, "fail")])
def test_targets_give_the_rmse(stretch, verdict):
    x = noise(COUNT, 1, 6)
    runs, targets = twins((1, 6), x * stretch), x[:, 0] + noise(COUNT, 6, seed=1) / 20
    report = compare(list(x), labels=targets)
    assert figures(report) == ("RMSE", [np.sqrt(np.mean((run(x)[:, 0] - targets) ** 2)) for run in runs])
    assert report.verdict == verdict and ("RMSE rises" in report.summary) == (verdict == "fail")
    assert report.to_dict()["task"]["agreement"] is None and "answers" not in str(report)


def test_targets_in_other_units_vouch_for_nothing():
    x = noise(COUNT, 1, 6)
    twins((1, 6), x)
    report = compare(list(x), labels=x[:, 0] * 255, max_drop=0.01)
    assert report.verdict == "inconclusive" and "no better than guessing" in report.summary


def mean_iou(found, masks):
    counted = masks != 255
    return np.mean(
        [((found == n) & (masks == n)).sum() / (((found == n) | (masks == n)) & counted).sum() for n in range(3)]
    )


@pytest.mark.parametrize("axis", [1, 3])
@pytest.mark.parametrize("form", ["array", "pictures"])
def test_masks_give_the_iou(axis, form):
    scores = noise(COUNT, 1, 10, 12, 3) / 10 + 4 * noise(COUNT, 1, 10, 12, 1, seed=1)
    x, masks = np.ascontiguousarray(np.moveaxis(scores, -1, axis + 1)), scores[:, 0].argmax(-1).astype(np.uint8)
    masks[:, 0] = 255
    Path("x").mkdir(), Path("masks").mkdir()
    runs = twins(x.shape[1:], x)
    for index, (sample, mask) in enumerate(zip(x, masks, strict=True)):
        np.save(f"x/{index:02}.npy", sample)
        picture = Image.fromarray(mask.repeat(2, 0).repeat(2, 1))
        picture.putpalette(np.random.default_rng(0).bytes(768))
        picture.save(f"masks/{index:02}_mask.png")
    report = compare("x", labels=masks if form == "array" else "masks")
    assert figures(report) == ("IoU", [mean_iou(run(x).argmax(axis + 1)[:, 0], masks) for run in runs])
    assert report.verdict == "fail" and report.to_dict()["results"]["error"] < 0.02


def edits(a, b):
    row = list(range(len(b) + 1))
    for i, x in enumerate(a, 1):
        last, row[0] = row[0], i
        for j, y in enumerate(b, 1):
            last, row[j] = row[j], min(row[j] + 1, row[j - 1] + 1, last + (x != y))
    return row[-1]


@pytest.mark.parametrize("blank", [0, 4])
def test_tokens_give_the_ctc_error_rate(blank):
    x = noise(COUNT, 1, 20, 5)
    runs = twins((1, 20, 5), x * 30)

    def said(outputs):
        return [[token for token, _ in itertools.groupby(each[0].argmax(1)) if token != blank] for each in outputs]

    right = [each[1:] for each in said(x)]
    rates = [sum(map(edits, said(run(x)), right)) / sum(map(len, right)) for run in runs]
    padded = np.array([each + [-100] * (20 - len(each)) for each in right])
    for labels in (right, padded):
        assert figures(report := compare(list(x), labels=labels)) == ("CTC error rate", rates)
        assert "CTC error rate rises" in report.summary


def signs(outputs, labels):
    return np.mean([(y[0, 0] > 0) == label for y, label in zip(outputs, labels, strict=True)])


def test_a_metric_decides_under_the_users_limit_and_picks_the_worst_sample():
    x = noise(COUNT, 1, 6)
    x[:, 0, 0], x[17, 0, 0] = 3 * np.sign(x[:, 0, 0]), 0.01
    ours, _ = twins((1, 6), x * 90)
    labels = x[:, 0, 0] > 0
    assert signs(ours(x), labels) == 1 - 1 / COUNT
    assert compare(list(x), labels=labels, metric=signs).verdict == "fail"
    assert compare(list(x), labels=labels, metric=signs, max_drop=0.03).passed
    report = compare(list(x), labels=labels, metric=signs, max_drop=0.02)
    assert "signs falls from 1 to 0.975, by more than 2 points" in report.summary
    assert report.to_dict()["results"]["worst_sample"] == "17"
    assert report.to_dict()["task"]["drop_interval"] == pytest.approx([0, 3 / COUNT], abs=0.01)


def test_a_metric_vouches_only_for_the_outputs_that_it_reads():
    x = noise(COUNT, 1, 6)
    x[:, 0, 0] = 3 * np.sign(x[:, 0, 0])
    twins((1, 6), x * 90, more="z = Neg (h)")

    def of(*names):
        return lambda outputs, labels: np.mean(
            [signs([abs(y[name]) * y["y"] for y in outputs], labels) for name in names]
        )

    verdicts = [
        compare(list(x), labels=x[:, 0, 0] > 0, metric=of(*names), max_drop=0.01).verdict for names in ("y", "yz")
    ]
    assert verdicts == ["fail", "pass"]


def test_a_batch_is_a_sample_for_each_row():
    x, seen = noise(COUNT, 6), set()
    twins(("n", 6), x)

    def closeness(outputs, inputs):
        seen.add((len(outputs), outputs[0].shape, inputs[0].shape))
        return 1 - np.abs(np.subtract(outputs, inputs)).mean()

    assert compare(x, metric=closeness).passed and seen == {(COUNT, (1, 6), (1, 6))}


@pytest.mark.parametrize(
    ("metric", "cause"),
    [
        (lambda y_true, y_pred: 1, "parameters are `outputs`"),
        (lambda outputs, labels: 1, "takes `labels`"),
        (lambda outputs: outputs, "must return one number"),
        (lambda outputs: 1 / 0, r"test_tasks.py, line \d+: ZeroDivisionError"),
        (lambda outputs: np.nan, "the reference's lambda is nan"),
    ],
)
def test_a_bad_metric_is_refused(metric, cause):
    twins((1, 6), x := noise(COUNT, 1, 6))
    with pytest.raises(mslite_tool.Error, match=cause):
        compare(list(x), metric=metric)


def test_repair_stops_where_the_metric_is_back(cli):
    x = noise(COUNT, 1, 6)
    twins((1, 6), x * 60)
    np.save("x.npy", x), np.save("y.npy", x[:, 0, 0] > 0)
    Path("task.py").write_text(
        "def signs(outputs, labels):\n    return sum((y[0, 0] > 0) == x for y, x in zip(outputs, labels)) / len(labels)"
    )
    flags = "int8.onnx", "float.onnx", "-i", "x.npy", "--labels", "y.npy", "--metric", "task.py:signs", "--json", "-"
    report = json.loads(cli("repair", *flags, "--max-drop", "3%", "-o", "mended.onnx").out)
    session = onnxruntime.InferenceSession("mended.onnx")
    right = signs([session.run(None, {"x": each})[0] for each in x], x[:, 0, 0] > 0)
    assert (
        report["outcome"] == "repaired" and report["task"]["metric_before"] < 0.95 < right == report["task"]["metric"]
    )
    assert json.loads(cli("repair", *flags, "--max-drop", "50%").out)["outcome"] == "good"


def digits():
    paths = sorted((samples.FOLDER / "pictures").glob("*/*"))
    return np.float32([Image.open(each).convert("L") for each in paths])[:, None] / 255, [
        int(x.parent.name) for x in paths
    ]


def of_digits(inputs, **keywords):
    models = (samples.FOLDER / name for name in ("digits_int8_ruined.onnx", "digits.onnx"))
    task = mslite_tool.compare(*models, inputs, **keywords).to_dict()["task"]
    return task["accuracy"], task["reference_accuracy"]


def test_any_iterable_gives_samples_and_their_labels():
    torch = pytest.importorskip("torch")
    (x, y), right = digits(), of_digits(samples.FOLDER / "pictures")
    data = torch.utils.data.TensorDataset(torch.tensor(x), torch.tensor(y))
    assert of_digits(torch.utils.data.DataLoader(data, batch_size=16, shuffle=True)) == right
    assert of_digits(data) == right
    assert of_digits((each for each in x), labels=y) == right
    assert of_digits({"image": a, "label": b} for a, b in zip(x, y, strict=True)) == right


def test_an_endless_iterable_meets_a_limit(monkeypatch):
    monkeypatch.setenv("MSLITE_MAX_SPOOL_BYTES", "1e5")
    with pytest.raises(mslite_tool.Error, match="storing the samples needs"):
        of_digits(itertools.repeat(digits()[0][0]))


def test_the_users_function_reads_files_of_any_kind():
    for index, (picture, label) in enumerate(zip(*digits(), strict=True)):
        (folder := Path("data", str(label))).mkdir(parents=True, exist_ok=True)
        (folder / f"{index}.scan").write_bytes(picture.tobytes()[::-1])
        (folder / f"{index}.txt").write_text("a remark")
    Path("data/0/Thumbs.db").touch()

    def load(path):
        return np.frombuffer(Path(path).read_bytes()[::-1], "f").reshape(32, 32)

    assert of_digits("data", preprocess=load) == of_digits(samples.FOLDER / "pictures")
    Path("data/3/cut.scan").write_bytes(b"1234")
    with pytest.raises(mslite_tool.Error, match=r"cut.scan: the preprocessing fails: .*line \d+: ValueError"):
        of_digits("data", preprocess=load)


def test_a_metric_that_never_moves_excuses_nothing():
    twins((1, 6), (x := noise(COUNT, 1, 6)) * 90)
    for metric in (
        lambda outputs, labels: np.mean([str(a.argmax()) == b for a, b in zip(outputs, labels, strict=True)]),
        lambda outputs: 1,
    ):
        assert not compare(list(x), labels=x.argmax(-1).ravel(), metric=metric, max_drop=0.01).passed


@pytest.mark.parametrize(("suffix", "mode"), [("png", "RGBA"), ("jpg", "L"), ("png", "1")])
def test_black_and_white_masks_are_read_however_they_were_saved(suffix, mode):
    masks = (noise(12, 4, 4) > 0).repeat(8, 1).repeat(8, 2)
    x = np.float32(masks * 4 - 2)[:, None, None] + noise(12, 1, 1, 32, 32)
    runs, _ = twins((1, 1, 32, 32), x), Path("masks").mkdir()
    for index, mask in enumerate(masks):
        Image.fromarray(mask).convert(mode).save(f"masks/{index}.{suffix}")
    found = [run(x).squeeze() > 0 for run in runs]
    assert figures(compare(list(x), labels="masks")) == ("IoU", [(y & masks).sum() / (y | masks).sum() for y in found])


@pytest.mark.parametrize("heading", ["", "a,b,c\n", ",0,1,2\n", "0,1,2\n"])
def test_targets_may_come_as_a_table_for_one_batch(heading):
    runs = twins(("n", 3), x := noise(COUNT, 3))
    targets = x + noise(COUNT, 3, seed=1) / 4
    rows = (",".join(map(str, [index] * heading.startswith(",") + each)) for index, each in enumerate(targets.tolist()))
    Path("y.csv").write_text(heading + "\n".join(rows))
    assert figures(compare(x, labels="y.csv")) == (
        "RMSE",
        [np.sqrt(np.mean((run([x]) - targets) ** 2)) for run in runs],
    )


def test_unlabelled_samples_do_not_turn_classes_into_tokens():
    twins(("n", 6), x := noise(COUNT, 6))
    with pytest.raises(mslite_tool.Error, match="a label is not a whole number from 0"):
        compare(x, labels=np.where(np.arange(COUNT) % 5, x.argmax(1), -1))


def test_texts_of_digits_reach_a_metric_as_texts():
    twins((1, 6), x := noise(3, 1, 6))
    Path("y.json").write_text('["2012", "7", "19"]')
    seen = []
    compare(list(x), labels="y.json", metric=lambda outputs, labels: seen.append(labels) or 1)
    assert seen[0] == ["2012", "7", "19"]


def test_the_best_rows_of_a_table_are_no_boxes():
    nodes = "s = ReduceSum <keepdims = 0> (x, one) v, i = TopK (s, k) y = Gather (x, i)"
    made = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 17]> g (float[50, 4] x) => (y) {{ {nodes} }}')
    made.graph.initializer.extend(onnx.numpy_helper.from_array(np.int64([n]), x) for x, n in (("one", 1), ("k", 30)))
    onnx.save(made, "m.onnx")
    shares = [
        mslite_tool.compare("m.onnx", "onnxruntime", x).to_dict()["task"]["matched_boxes"]
        for x in (noise(50, 4), abs(noise(50, 4)).cumsum(1))
    ]
    assert shares == [None, 1]


@pytest.mark.parametrize("ignored", [-1, 255])
def test_a_mask_of_one_class_may_have_places_to_ignore(ignored):
    masks = (noise(12, 16, 16) > 0).astype(int)
    runs = twins((1, 1, 16, 16), x := np.float32(masks * 4 - 2)[:, None, None] + noise(12, 1, 1, 16, 16))
    found, right = [run(x).squeeze()[:, 2:] > 0 for run in runs], masks[:, 2:] > 0
    masks[:, :2] = ignored
    assert figures(compare(list(x), labels=masks)) == ("IoU", [(y & right).sum() / (y | right).sum() for y in found])


def test_a_label_for_each_frame_is_no_sequence_to_decode():
    twins((1, 12, 5), x := noise(COUNT, 1, 12, 5))
    assert figures(compare(list(x), labels=(x + noise(*x.shape, seed=1)).argmax(-1)[:, 0]))[0] == "IoU"
