"""Pictures, resized, normalised and laid out for a model's input."""

from __future__ import annotations

import io
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mslite_tool.errors import InputError
from mslite_tool.graph import Array, Dim, Tensor, is_float
from mslite_tool.text import format_shape

if TYPE_CHECKING:
    from PIL.Image import Image

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp")
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


@dataclass(frozen=True)
class Preprocessing:
    """value = (pixel - mean) / std, with one figure for all channels or one for each, in the model's order."""

    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    bgr: bool = False


def is_image(path: Path, head: bytes) -> bool:
    return head.startswith(b"\x89PNG\r\n") or path.suffix.lower() in IMAGE_SUFFIXES


def image_layout(shape: Sequence[Dim], channels_first: bool) -> str | None:
    """The letters of the axes, if a picture fits. `channels_first` decides where both orders do."""
    layouts = {2: ["HW"], 3: ["HWC", "CHW"], 4: ["NHWC", "NCHW"]}.get(len(shape), [])
    layouts = layouts[::-1] if channels_first else layouts
    channels = {layout: dict(zip(layout, shape, strict=True)).get("C", 1) for layout in layouts}
    stated = [layout for layout in layouts if channels[layout] in _MODES]
    return next(iter(stated or [layout for layout in layouts if isinstance(channels[layout], str)]), None)


def read_image(path: Path, tensor: Tensor, steps: Preprocessing, channels_first: bool) -> tuple[Array, list[str]]:
    """Real values, or raw ones for an integer input without a mean or std; and the conversions made."""
    from PIL.Image import Resampling

    shape = tensor.shape or ("?",) * 4
    layout = image_layout(shape, channels_first)
    if layout is None:
        raise InputError(f"a picture does not fit the shape {format_shape(shape)}")
    extents = {axis: extent for axis, extent in zip(layout, shape, strict=True) if isinstance(extent, int)}
    mode = _MODES[extents.get("C", 3 if "C" in layout else 1)]
    picture = _open(path, mode)
    size = extents.get("W", picture.width), extents.get("H", picture.height)
    conversions = []
    if size != picture.size:
        conversions.append(f"resized {picture.width}x{picture.height} to {size[0]}x{size[1]} (bilinear)")
        picture = picture.resize(size, resample=Resampling.BILINEAR)
    pixels = np.atleast_3d(np.asarray(picture))
    if steps.bgr and mode != "L":
        pixels, mode = pixels[..., [2, 1, 0, 3][: len(mode)]], mode.replace("RGB", "BGR")
    values, scaling = _normalised(pixels, tensor, steps)
    conversions += ["grey" if mode == "L" else mode, scaling, layout]
    values = values[..., 0] if layout == "HW" else np.moveaxis(values, -1, 0) if "CHW" in layout else values
    if "N" in layout:
        values = np.broadcast_to(values, (extents.get("N", 1), *values.shape))
        conversions += [f"repeated {len(values)} times"] if len(values) > 1 else []
    return values, conversions


def _open(path: Path, mode: str) -> Image:
    from PIL import Image, ImageOps, UnidentifiedImageError

    content = io.BytesIO(path.read_bytes())  # reading a file would allocate whatever length a chunk claims
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(content, formats=("PNG", "JPEG", "BMP")) as stored:
            upright = ImageOps.exif_transpose(stored)
            if upright.mode.startswith("I"):  # Pillow would clip 16-bit grey rather than scale it
                upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
            return upright.convert(mode)
    except UnidentifiedImageError:
        raise InputError("it is not a PNG, JPEG or BMP picture") from None
    except (Image.DecompressionBombError, SyntaxError) as error:
        raise InputError(str(error)) from None


def _normalised(pixels: Array, tensor: Tensor, steps: Preprocessing) -> tuple[Array, str]:
    dtype = tensor.dtype or np.dtype(np.float32)
    if not steps.mean and not steps.std:
        if dtype == np.int8:
            return (pixels.astype(np.int16) - 128).astype(np.int8), "pixels - 128"
        if dtype == np.uint8 or not (tensor.quant or is_float(dtype)):
            return pixels, "pixels in 0..255"
        return pixels / np.float32(255), "pixels / 255"
    for flag, figures in (("--mean", steps.mean), ("--std", steps.std)):
        if len(figures) not in (0, 1, pixels.shape[-1]):
            raise InputError(f"{flag} has {len(figures)} values, but the input has {pixels.shape[-1]} channel(s)")
    if 0 in steps.std:
        raise InputError("--std cannot be 0")
    in_unit_range = all(abs(figure) < 1 for figure in steps.mean + steps.std)
    mean, std = steps.mean or (0,), steps.std or (1,)
    values = ((pixels / 255 if in_unit_range else pixels) - np.array(mean, float)) / std
    formula = f"(pixels{' / 255' if in_unit_range else ''} - {_listed(mean)}) / {_listed(std)}"
    return values.astype(np.float32), formula


def _listed(figures: Sequence[float]) -> str:
    return f"{figures[0]:g}" if len(figures) == 1 else format_shape(f"{figure:g}" for figure in figures)
