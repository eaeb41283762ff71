"""Write what the guides work on: labelled pictures, a ruined int8 model and a board's log."""

import numpy as np
from data import FOLDER, digits, report
from network import INPUT, OUTPUT
from onnxruntime import InferenceSession, quantization
from PIL import Image
from quantize import RANGE_IMAGES, trace_litert

PICTURES_PER_CLASS = 5


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, images: np.ndarray) -> None:
        self._feeds = ({INPUT: image[None]} for image in images)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)


def write_pictures(images: np.ndarray, labels: np.ndarray) -> None:
    for digit in range(10):
        (folder := FOLDER / "pictures" / str(digit)).mkdir(parents=True, exist_ok=True)
        for name, image in zip("abcde", images[labels == digit][:PICTURES_PER_CLASS], strict=True):
            Image.fromarray(np.rint(image[0] * 255).astype(np.uint8)).save(folder / f"{name}.png", optimize=True)


def write_ruined(training: np.ndarray, images: np.ndarray, labels: np.ndarray) -> None:
    """One calibration picture was left in 0..255, which stretches every range."""
    calibration = training[:RANGE_IMAGES].copy()
    calibration[0] *= 255
    path = FOLDER / "digits_int8_ruined.onnx"
    quantization.quantize_static(FOLDER / "digits.onnx", path, Calibration(calibration), per_channel=True)
    session = InferenceSession(path)
    report(path.name, np.concatenate([session.run([OUTPUT], {INPUT: image[None]})[0] for image in images]), labels)


def write_log() -> None:
    """The firmware scales pixels to -1..1, where the model takes 0..1."""
    pixels = np.asarray(Image.open(FOLDER / "pictures" / "8" / "a.png"), np.float32)[None, ..., None]
    scores = trace_litert((FOLDER / "digits_int8.tflite").read_bytes(), pixels / 127.5 - 1)[OUTPUT].ravel()
    lines = [
        "boot: app starts",
        "digits: Arena used: 21760 bytes",
        f"digits: output: {' '.join(f'{p:f}' for p in scores)}",
    ]
    (FOLDER / "board.log").write_text("".join(f"I ({310 + 45 * n}) {line}\n" for n, line in enumerate(lines)))


def main() -> None:
    (training, _), (images, labels) = digits()
    write_pictures(images, labels)
    write_ruined(training, images, labels)
    write_log()


if __name__ == "__main__":
    main()
