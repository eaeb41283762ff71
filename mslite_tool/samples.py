"""The bundled sample: a small digit classifier in each format, with inputs and trusted results."""

from dataclasses import dataclass
from pathlib import Path

_INSTALLED = Path(__file__).parent / "sample_models"
FOLDER = _INSTALLED if _INSTALLED.is_dir() else Path(__file__).parents[1] / "sample_models"


@dataclass(frozen=True)
class Example:
    """`calibration` has the right result of every layer for `input`."""

    model: Path
    input: Path
    calibration: Path


ONNX = Example(FOLDER / "digits.onnx", FOLDER / "digit.npy", FOLDER / "digits.calibration.txt")
FAULTY = Example(FOLDER / "digits_faulty.onnx", ONNX.input, ONNX.calibration)
FAULTY_LAYER = "block/depthwise"  # its kernel's height and width have changed places
TFLITE = Example(FOLDER / "digits_int8.tflite", FOLDER / "digit_nhwc.npy", FOLDER / "digits_int8.calibration.txt")
MSLITE = Example(FOLDER / "digits.ms", TFLITE.input, ONNX.calibration)  # channels-last, unlike its calibration file
