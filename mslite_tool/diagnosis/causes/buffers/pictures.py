"""Was the picture brought to the model's size in another way?"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from mslite_tool.diagnosis.causes.hints import HintKind, Hypothesis
from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.experiments.engine import Edit
from mslite_tool.graph import is_float
from mslite_tool.tensorio.resizing import Filter, Framing, Resizing

_USUAL_FILTERS = (Filter.BILINEAR, Filter.CV2_LINEAR)
_FRAMINGS = {
    "stretched, whatever its aspect ratio": Resizing(),
    "cropped to its centre, keeping its aspect ratio": Resizing(Framing.CROP),
    "cropped to its central 224 of 256 pixels, keeping its aspect ratio": Resizing(Framing.CROP, zoom=256 / 224),
    **{
        f"in a letterbox: it keeps its aspect ratio, and is padded with {fill} {where}": Resizing(
            Framing.LETTERBOX, fill=fill, centred=centred
        )
        for centred, where in ((True, "on both sides"), (False, "at the bottom or the right"))
        for fill in (114, 0, 128, 255)
    },
}


def resizings(comparison: Comparison, name: str) -> Iterator[Hypothesis]:
    picture = comparison.sample.pictures.get(name)
    if picture is None or not picture.is_resized:
        return
    own = picture.steps.resizing
    options = {
        f"resized with the filter {each}{'' if each.antialiases else ', which does not antialias'}": replace(
            own, filter=each
        )
        for each in Filter
        if each is not own.filter
    }
    for text, framing in _FRAMINGS.items():
        for each in dict.fromkeys((own.filter, *_USUAL_FILTERS)) if replace(framing, filter=own.filter) != own else ():
            options[f"{text}, with the filter {each}"] = replace(framing, filter=each)
    for text, resizing in options.items():
        has_flags = resizing == Resizing(resizing.framing, resizing.filter)
        flags = f" (--resize {resizing.framing} --filter {resizing.filter})" * has_flags
        claim = f"when the picture is {text}{flags}"
        yield Hypothesis.on_each(HintKind.INPUT_RESIZE, claim, partial(_resized, name, resizing), comparison)


def _resized(name: str, resizing: Resizing, comparison: Comparison) -> Edit | None:
    if (picture := comparison.sample.pictures.get(name)) is None:
        return None
    values = picture.prepared(resizing)[0]
    return Edit(inputs={name: values if is_float(values.dtype) else picture.tensor.real(values)})
