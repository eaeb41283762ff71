"""Pictures inside the page: heat maps and the samples' thumbnails."""

from __future__ import annotations

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageColor

from mslite_tool.graph import Array
from mslite_tool.reports.viewing.ramps import NOT_FINITE

_SHARP = 64 * 64  # Photographs of more pixels than this are stored as JPEG, at a sixth of the size.


class Picture(NamedTuple):
    uri: str
    title: str
    caption: str = ""
    scale: tuple[str, str, str] | None = None  # its least value, its colours as CSS lists them, and its greatest


@dataclass(frozen=True)
class Gallery:
    style: str
    pictures: Sequence[Picture]


def photograph(pixels: Array) -> str:
    return _uri(pixels, "png" if pixels[..., 0].size <= _SHARP else "jpeg")


def heat_picture(title: str, values: Array, ramp: Sequence[str], low: float, high: float) -> Picture:
    with np.errstate(all="ignore"):
        shares = np.nan_to_num((values - low) / (high - low)) if high > low else np.full(values.shape, 0.5)
    stops, colours = np.linspace(0, 1, len(ramp)), np.array([ImageColor.getrgb(each) for each in ramp])
    pixels = np.stack([np.interp(shares, stops, channel) for channel in colours.T], -1).round().astype(np.uint8)
    pixels[~np.isfinite(values)] = ImageColor.getrgb(NOT_FINITE)
    caption = "" if np.isfinite(values).all() else "Pink is a NaN or Inf."
    return Picture(_uri(pixels, "png"), title, caption, (f"{low:.3g}", ", ".join(ramp), f"{high:.3g}"))


def _uri(pixels: Array, kind: str) -> str:
    Image.fromarray(pixels).save(file := io.BytesIO(), kind)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
