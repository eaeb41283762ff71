"""Pictures, resized, normalised and laid out for a model's input."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from mslite_tool.errors import InputError
from mslite_tool.graph import Array, Dim, Normalisation, Tensor, is_float
from mslite_tool.tensorio.picture_files import decode_picture
from mslite_tool.tensorio.resizing import Framing, Resizing, white_of
from mslite_tool.text import format_shape

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


@dataclass(frozen=True)
class Preprocessing:
    """value = (pixel - mean) / std, with one figure for all channels or one for each, in the model's order."""

    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    bgr: bool = False
    resizing: Resizing = field(default_factory=Resizing)
    is_stated: bool = False  # by the metadata, whose figures are always for pixels from 0 to 255

    def or_else(self, stated: Normalisation | None, tensor: Tensor) -> Preprocessing:
        """With the metadata's figures, unless the user has given any."""
        if self.mean or self.std or not stated or _takes_pixels(tensor, stated):
            return self
        return replace(self, mean=stated.mean, std=stated.std, is_stated=True)


def _takes_pixels(tensor: Tensor, stated: Normalisation) -> bool:
    """Applications feed an input of bytes the pixels themselves, where its scale only restates the metadata."""
    if tensor.dtype is None or not tensor.quant or tensor.dtype.itemsize > 1:
        return not (tensor.dtype is None or tensor.quant or is_float(tensor.dtype))
    ends = tensor.real(np.array([np.iinfo(tensor.dtype).min, np.iinfo(tensor.dtype).max], tensor.dtype))
    pixels = ends[:, None, None] * np.array(stated.std) + np.array(stated.mean)[:, None]
    return bool(np.abs(pixels - np.array([0, 255])[:, None, None]).max() <= 1)


def image_layout(shape: Sequence[Dim], channels_first: bool) -> str | None:
    """The letters of the axes, if a picture fits. `channels_first` decides where both orders do."""
    layouts = {2: ["HW"], 3: ["HWC", "CHW"], 4: ["NHWC", "NCHW"]}.get(len(shape), [])
    layouts = layouts[::-1] if channels_first else layouts
    channels = {layout: dict(zip(layout, shape, strict=True)).get("C", 1) for layout in layouts}
    stated = [layout for layout in layouts if channels[layout] in _MODES]
    return next(iter(stated or [layout for layout in layouts if isinstance(channels[layout], str)]), None)


@dataclass(frozen=True, eq=False)
class Picture:
    """A decoded picture, and how it is made into a model's input."""

    pixels: Array  # uint8, uint16 or float32, as [height, width, channels]
    tensor: Tensor
    layout: str
    steps: Preprocessing
    is_lossy: bool  # JPEG decoders differ in the last bit
    remarks: tuple[str, ...] = ()  # what decoding changed

    @property
    def _extents(self) -> dict[str, int]:
        return _stated_extents(self.tensor, self.layout)

    @property
    def size(self) -> tuple[int, int]:
        """The height and width that the model takes."""
        height, width = map(int, self.pixels.shape[:2])
        return self._extents.get("H", height), self._extents.get("W", width)

    @property
    def sets_size(self) -> bool:
        """Whether the model leaves the height or the width to the picture."""
        return not {"H", "W"} <= {*self._extents}

    @property
    def is_resized(self) -> bool:
        return self.size != self.pixels.shape[:2]

    @property
    def level(self) -> float:
        """What one grey level is worth in the input's real values."""
        if is_float(self.pixels.dtype):
            return 0.0
        levels = np.broadcast_to(np.arange(2, dtype=self.pixels.dtype)[:, None], (2, self.pixels.shape[-1]))
        values = _normalised(levels, self.tensor, self.steps)[0]
        return float(
            np.abs(np.diff((values if is_float(values.dtype) else self.tensor.real(values)) * 1.0, axis=0)).max()
        )

    def prepared(self, resizing: Resizing | None = None) -> tuple[Array, list[str]]:
        """Real values, or raw ones for an integer input without a mean or std; and the conversions made."""
        pixels, layout, resizing = self.pixels, self.layout, resizing or self.steps.resizing
        (height, width), mode, conversions = self.size, _MODES[pixels.shape[-1]], list(self.remarks)
        if self.is_resized:
            how = "" if resizing.framing is Framing.STRETCH else f"{resizing.framing}, "
            conversions.append(f"resized {pixels.shape[1]}x{len(pixels)} to {width}x{height} ({how}{resizing.filter})")
            pixels = resizing.apply(pixels, height, width)
        if self.steps.bgr and mode != "L":
            pixels, mode = pixels[..., [2, 1, 0, 3][: len(mode)]], mode.replace("RGB", "BGR")
        values, scaling = _normalised(pixels, self.tensor, self.steps)
        conversions += ["grey" if mode == "L" else mode, scaling, layout]
        values = values[..., 0] if layout == "HW" else np.moveaxis(values, -1, 0) if "CHW" in layout else values
        if "N" in layout:
            values = np.broadcast_to(values, (self._extents.get("N", 1), *values.shape))
            conversions += [f"repeated {len(values)} times"] if len(values) > 1 else []
        return values, conversions


def open_picture(path: Path, tensor: Tensor, steps: Preprocessing, channels_first: bool) -> Picture:
    shape = tensor.shape or ("?",) * 4
    if (layout := image_layout(shape, channels_first)) is None:
        raise InputError(f"a picture does not fit the shape {format_shape(shape)}")
    mode = _MODES[_stated_extents(tensor, layout).get("C", 3 if "C" in layout else 1)]
    pixels, is_lossy, remarks = decode_picture(path, mode)
    return Picture(pixels, tensor, layout, steps, is_lossy, remarks)


def _stated_extents(tensor: Tensor, layout: str) -> dict[str, int]:
    return {axis: n for axis, n in zip(layout, tensor.shape or (), strict=False) if isinstance(n, int)}


def _normalised(pixels: Array, tensor: Tensor, steps: Preprocessing) -> tuple[Array, str]:
    dtype, white = tensor.dtype or np.dtype(np.float32), white_of(pixels)
    if not steps.mean and not steps.std:
        return _plain(pixels, tensor, dtype)
    for flag, figures in (("--mean", steps.mean), ("--std", steps.std)):
        if len(figures) not in (0, 1, pixels.shape[-1]):
            given = f"the metadata's {flag.lstrip('-')}" if steps.is_stated else flag
            raise InputError(f"{given} has {len(figures)} values, but the input has {pixels.shape[-1]} channel(s)")
    if 0 in steps.std:
        raise InputError("--std cannot be 0")
    divisor = max(white // 255, 1) if steps.is_stated else _divisor(steps, white)
    mean, std = steps.mean or (0,), steps.std or (1,)
    values = (pixels / divisor - np.array(mean, float)) / std
    formula = f"(pixels{f' / {divisor}' * (divisor > 1)} - {_listed(mean)}) / {_listed(std)}"
    return values.astype(np.float32), formula + " as the metadata says" * steps.is_stated


def _divisor(steps: Preprocessing, white: int) -> int:
    """What brings pixels to the scale of the mean and std. Fractions tell one scale, and figures above 1 another."""
    sizes = [abs(each) for each in (*steps.mean, *steps.std)]
    if not any(0 < each < 1 for each in sizes):
        return max(white // 255, 1) if max(sizes) <= 255 else 1
    if max(sizes) <= 1 or white == 1:
        return white

    def flags(change: Callable[[float], float]) -> str:
        given = {"--mean": steps.mean, "--std": steps.std or (1,)}
        return " ".join(f"{flag} {','.join(f'{change(x):g}' for x in each)}" for flag, each in given.items() if each)

    raise InputError(
        f"{flags(float)} mixes fractions and figures above 1, so the scale of the pixels is unclear. "
        f"If all are for pixels from 0 to 1, write {flags(lambda x: x * white)}. "
        f"If only the fractions are, write {flags(lambda x: x * 255 if abs(x) < 1 else x)}. "
        "--std divides, so give a factor such as 1/128 as 128"
    )


def _plain(pixels: Array, tensor: Tensor, dtype: np.dtype[np.generic]) -> tuple[Array, str]:
    if (white := white_of(pixels)) == 1:
        return pixels, "values as stored"
    if dtype in (np.int8, np.uint8) and white > 255:
        values, formula = _plain((pixels >> 8).astype(np.uint8), tensor, dtype)
        return values, f"kept 8 of its 16 bits, {formula}"
    if dtype == np.int8:
        return (pixels.astype(np.int16) - 128).astype(np.int8), "pixels - 128"
    if dtype == np.uint8 or not (tensor.quant or is_float(dtype)):
        return pixels, f"pixels in 0..{white}"
    return pixels / np.float32(white), f"pixels / {white}"


def _listed(figures: Sequence[float]) -> str:
    return f"{figures[0]:g}" if len(figures) == 1 else format_shape(f"{figure:g}" for figure in figures)
