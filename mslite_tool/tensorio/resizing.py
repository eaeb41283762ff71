"""The ways in which applications bring a picture to a model's size."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from fractions import Fraction
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # the command line reads the choices, and `--help` does without NumPy
    from mslite_tool.graph import Array


class Framing(StrEnum):
    STRETCH = "stretch"
    CROP = "crop"
    LETTERBOX = "letterbox"


class Filter(StrEnum):
    """Pillow's filters, which antialias; then those of OpenCV and TensorFlow, which do not."""

    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    LANCZOS = "lanczos"
    AREA = "area"
    NEAREST = "nearest"
    CV2_LINEAR = "cv2-linear"
    CV2_CUBIC = "cv2-cubic"
    CV2_NEAREST = "cv2-nearest"
    TF1_LINEAR = "tf1-linear"
    ALIGN_CORNERS = "align-corners"

    @property
    def antialiases(self) -> bool:
        return self not in _SAMPLED and self is not Filter.NEAREST


_SAMPLED: dict[Filter, dict[str, Any]] = {
    Filter.CV2_LINEAR: {"mode": "linear"},
    Filter.CV2_CUBIC: {"mode": "cubic"},
    Filter.CV2_NEAREST: {"mode": "nearest", "coordinates": "asymmetric", "nearest": "floor"},
    Filter.TF1_LINEAR: {"mode": "linear", "coordinates": "asymmetric"},
    Filter.ALIGN_CORNERS: {"mode": "linear", "coordinates": "align_corners"},
}


def white_of(pixels: Array) -> int:
    return 1 if pixels.dtype.kind == "f" else 256**pixels.itemsize - 1


@dataclass(frozen=True)
class Resizing:
    framing: Framing = Framing.STRETCH
    filter: Filter = Filter.BILINEAR
    fill: int = 114  # of a letterbox's bars: the grey that YOLO uses
    centred: bool = True  # else the picture lies at the letterbox's top left
    zoom: float = 1.0  # of a crop; ImageNet's recipe takes 224 pixels out of 256

    def apply(self, pixels: Array, height: int, width: int) -> Array:
        """`pixels` are [height, width, channels], and keep their type."""
        frame = {Framing.STRETCH: self._scaled, Framing.CROP: self._cropped, Framing.LETTERBOX: self._boxed}
        return frame[self.framing](pixels, height, width)

    def _cropped(self, pixels: Array, height: int, width: int) -> Array:
        """As torchvision's Resize and CenterCrop do it: the longer side is rounded down, and the margin to even."""
        rows, columns = pixels.shape[:2]
        ratio = max(Fraction(round(height * self.zoom), rows), Fraction(round(width * self.zoom), columns))
        scaled = self._scaled(pixels, int(rows * ratio), int(columns * ratio))
        top, left = round((scaled.shape[0] - height) / 2), round((scaled.shape[1] - width) / 2)
        return scaled[top : top + height, left : left + width]

    def _boxed(self, pixels: Array, height: int, width: int) -> Array:
        import numpy as np

        ratio = min(height / pixels.shape[0], width / pixels.shape[1])
        scaled = self._scaled(pixels, *(max(round(extent * ratio), 1) for extent in pixels.shape[:2]))
        spare = height - scaled.shape[0], width - scaled.shape[1]
        top, left = (each // 2 * self.centred for each in spare)
        bars = [(top, spare[0] - top), (left, spare[1] - left), (0, 0)]
        return np.pad(scaled, bars, constant_values=self.fill * white_of(pixels) / 255)

    def _scaled(self, pixels: Array, height: int, width: int) -> Array:
        import numpy as np
        from PIL import Image

        from mslite_tool.ops.resize import resize

        if self.filter in _SAMPLED:
            scaled = resize(pixels.astype(np.float32), np.array([height, width]), axes=(0, 1), **_SAMPLED[self.filter])
        else:  # Pillow takes depths beyond 8 bits only as planes of floats
            resampling = Image.Resampling["BOX" if self.filter is Filter.AREA else self.filter.name]
            planes = np.moveaxis(pixels if pixels.itemsize == 1 else pixels.astype(np.float32), -1, 0)
            scaled = np.dstack(
                [np.asarray(Image.fromarray(each).resize((width, height), resampling)) for each in planes]
            )
        return (
            scaled if scaled.dtype == pixels.dtype else np.rint(scaled.clip(0, white_of(pixels))).astype(pixels.dtype)
        )
