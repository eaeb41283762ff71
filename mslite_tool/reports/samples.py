"""The samples of a data set for people: each one's error and answers, and its picture."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mslite_tool.diagnosis import Diagnosis
from mslite_tool.diagnosis.outputs.task import Answer
from mslite_tool.graph import Array, Format, Graph, is_float
from mslite_tool.tensorio.feeds import Sample
from mslite_tool.tensorio.images import image_layout

_SMALLEST = 8  # pixels each way; a smaller input is likelier a table than a picture


@dataclass(frozen=True)
class SampleRow:
    """The answers are empty where they do not apply."""

    index: int
    name: str
    error: float | None = None
    ours: str = ""
    reference: str = ""
    label: str = ""
    is_flipped: bool = False


def sample_rows(diagnosis: Diagnosis) -> list[SampleRow]:
    """Worst first: by the metric if there is one; else those whose answer has flipped, and then by error."""
    results, names = diagnosis.results, diagnosis.results.task.class_names
    answers: dict[int, list[Answer]] = {}
    for answer in () if results.task.is_guess else results.task.top:
        answers.setdefault(answer.sample, []).append(answer)

    def named(number: int | None) -> str:
        return "" if number is None else names[number] if 0 <= number < len(names) else str(number)

    def row(index: int) -> SampleRow:
        name, error, own = diagnosis.sample_names[index], results.errors[index], answers.get(index, [])
        flips = sum(each.ours != each.reference for each in own)
        if len(own) == 1:
            ours, reference, label = map(named, (own[0].ours, own[0].reference, own[0].label))
            return SampleRow(index, name, error, ours, reference, label, flips > 0)
        return SampleRow(index, name, error, f"{flips:,} of {len(own):,} differ" if own else "", is_flipped=flips > 0)

    return sorted(map(row, results.worst_first), key=lambda each: not (each.is_flipped or bool(results.task.score)))


def thumbnail(graph: Graph, sample: Sample, size: int, enlarges: bool = True) -> Array | None:
    """RGB bytes, `size` pixels on the longer side: of a picture file, or else of an input in a picture's shape."""
    from PIL import Image

    pixels = next((each.pixels for each in sample.pictures.values()), None)
    if pixels is None and (pixels := _as_picture(graph, sample)) is None:
        return None
    pixels = pixels if pixels.dtype == np.uint8 else _as_bytes(pixels)
    image = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels).convert("RGB")
    scale = size / max(*image.size, 0 if enlarges else size)
    width, height = (max(1, round(each * scale)) for each in image.size)
    return np.asarray(image.resize((width, height), Image.Resampling.BOX))


def _as_picture(graph: Graph, sample: Sample) -> Array | None:
    for name, value in sample.values.items():
        if not isinstance(value, np.ndarray) or value.ndim != 4 or not value.size:
            continue
        layout = image_layout(value.shape, graph.format is Format.ONNX)
        if layout and (is_float(value.dtype) or value.dtype.kind in "iu"):
            real = sample.real(graph.tensors[name])[0]
            real = np.moveaxis(real, 0, -1) if layout == "NCHW" else real
            if min(real.shape[:2]) >= _SMALLEST:
                return _as_bytes(real)
    return None


def _as_bytes(pixels: Array) -> Array:
    """The colours, stretched from black to white: floats have no fixed white, and few sensors fill 16 bits."""
    real = np.nan_to_num(pixels[..., :3].astype(np.float64), posinf=0, neginf=0)
    return np.rint(255 * (real - real.min()) / (np.ptp(real) or 1)).astype(np.uint8)
