"""A detector's boxes are compared as a set. LiteRT and ONNX Runtime list them."""

import numpy as np
import pytest
from flatbuffers import flexbuffers

from mslite_tool.diagnosis import Verdict
from mslite_tool.reports.text import as_text
from tests.diagnosis.devices import Net, diagnose, kinds
from tests.importers.tflite import files

_RANDOM = np.random.default_rng(1)
FEEDS = _RANDOM.normal(size=(1, 60, 4)).astype(np.float32), _RANDOM.random((1, 60, 4), np.float32)
CENTRES, SIZES = _RANDOM.random((60, 2)), _RANDOM.uniform(0.1, 0.3, (60, 2))
SHUFFLED = _RANDOM.permutation(12)


def against_ssd(change, folder, threshold=0.3, fed=FEEDS):
    """`change` takes LiteRT's boxes, classes and scores, and gives the reference's."""
    settings = {"max_detections": 12, "max_classes_per_detection": 1, "num_classes": 3, "nms_iou_threshold": 0.4}
    settings |= {"nms_score_threshold": threshold, "y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0}
    inputs = [*map(files.fed, FEEDS), files.constant(np.hstack([CENTRES, SIZES]).astype(np.float32))]
    outputs = [files.Tensor(np.float32) for _ in range(4)]
    op = files.Op("TFLite_Detection_PostProcess", inputs, outputs, bytes(flexbuffers.Dumps(settings)))
    (folder / "m.tflite").write_bytes(content := files.packed(files.model(op)))
    *lists, count = files.litert(content, fed)
    dump = dict(zip(("t3", "t4", "t5", "t6"), (*change(*lists), count), strict=True))
    return diagnose(folder / "m.tflite", dump, dict(zip(("t0", "t1"), FEEDS, strict=True)))


def test_boxes_in_another_order_pass(tmp_path):
    diagnosis = against_ssd(lambda *lists: [each[:, SHUFFLED] for each in lists], tmp_path)
    assert (diagnosis.verdict, diagnosis.results.task.matched_boxes) == (Verdict.PASS, 1)
    assert "another order" in diagnosis.warnings[0]


def test_boxes_that_have_lost_their_scores_fail(tmp_path):
    diagnosis = against_ssd(lambda boxes, *rest: [boxes[:, SHUFFLED], *rest], tmp_path)
    assert diagnosis.verdict is Verdict.FAIL


def test_a_cause_is_found_though_it_changes_the_order(tmp_path):
    diagnosis = against_ssd(lambda *lists: lists, tmp_path, fed=FEEDS[::-1])
    assert kinds(diagnosis) == ["input-mix-up"]


def with_stale_rows(*lists):
    for each in lists:
        each[:, 3:] = _RANDOM.normal(size=each[:, 3:].shape) * 1e3
    return lists


@pytest.mark.parametrize("change", [with_stale_rows, lambda *lists: [each[:, :3] for each in lists]])
def test_rows_beyond_the_count_mean_nothing(change, tmp_path):
    assert against_ssd(change, tmp_path, threshold=0.97).verdict is Verdict.PASS  # it leaves three boxes
    assert against_ssd(change, tmp_path).verdict is Verdict.FAIL


def centred(boxes):
    return np.concatenate([(boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]], -1)


@pytest.mark.parametrize(
    ("change", "text"),
    [
        (lambda b, c, s: (b[..., [1, 0, 3, 2]], c, s), "with x and y exchanged"),
        (lambda b, c, s: (centred(b)[:, SHUFFLED], c[:, SHUFFLED], s[:, SHUFFLED]), "as a centre and a size"),
        (lambda b, c, s: (b * np.float32([480, 640] * 2), c, s), "scaled by 480 and 640"),
        (lambda b, c, s: (b, c + 1, s), "with their classes numbered one higher"),
    ],
)
def test_boxes_written_in_another_way(change, text, tmp_path):
    assert [hint.text for hint in against_ssd(change, tmp_path).hints[:1]] == [
        f"The reference matches our boxes {text}."
    ]


def suppression(overlap=0.3, least=0.5):
    boxes = np.hstack([CENTRES, CENTRES + SIZES])
    layers = {
        "s": ("Sigmoid", "x"),
        "kept": ("NonMaxSuppression", "all s most overlap least"),
        "rows": ("Gather", "kept two", {"axis": 1}),
        "boxes": ("Gather", "table rows"),
    }
    weights = {"all": boxes[None], "table": boxes, "most": np.array([60]), "two": np.array(2)}
    return Net(layers, weights | {"overlap": [overlap], "least": [least]}, FEEDS[0][None, ..., 0], ["boxes"])


@pytest.mark.parametrize("device", [suppression(overlap=0.2), suppression(least=0.55), suppression(least=1)])
def test_a_shorter_list_fails(device, tmp_path):
    diagnosis = suppression().against(device.dump("boxes"), tmp_path)
    assert diagnosis.verdict is Verdict.FAIL
    assert "the boxes (ours" in as_text(diagnosis)


def test_a_box_at_the_threshold_may_come_and_go(tmp_path):
    dump = suppression().dump("s boxes")
    [last] = dump["s"].ravel()[np.isclose(CENTRES, dump["boxes"][-1, :2]).all(1)]
    net, device = suppression(least=last - 1e-7), suppression(least=last + 1e-7)
    assert len(net.dump("boxes")["boxes"]) == len(device.dump("boxes")["boxes"]) + 1
    assert as_text(net.against(device.dump("boxes"), tmp_path)).startswith("PASS")
