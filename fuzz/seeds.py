"""The healthy files that mutations start from."""

import base64
import json
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import soundfile
from PIL import Image
from safetensors.numpy import save_file

from fuzz.targets import MODEL_SUFFIXES
from fuzz.texts import TEXTS
from mslite_tool import samples
from mslite_tool.tensorio.saving import save_tensors

LARGEST = 128 << 10
FORMATS = {
    "onnx": (".onnx",),
    "tflite": (".tflite",),
    "ms": (".ms",),
    "text": (".out", ".json", ".csv", ".txt", ".log", ".h", ".labels", ".profile"),
    "tensors": (".npy", ".npz", ".pb", ".safetensors"),
    "media": (".png", ".jpg", ".gif", ".webp", ".tiff", ".ppm", ".bmp", ".wav", ".flac"),
}


def gather(work: Path, folders: Iterable[Path] = ()) -> dict[str, list[Path]]:
    """Seeds by format: tensor files written below `work`, the samples, and the small models in `folders`."""
    files = _write_tensor_files(work / "seeds")
    for folder in (samples.FOLDER, *folders):
        files += sorted(p for p in folder.rglob("*") if p.suffix in MODEL_SUFFIXES and p.stat().st_size <= LARGEST)
    found = {name: [file for file in files if file.suffix in suffixes] for name, suffixes in FORMATS.items()}
    return {name: seeds for name, seeds in found.items() if seeds}


def _write_tensor_files(folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    values = np.random.default_rng(0).normal(size=(1, 2, 3)).astype(np.float32)
    tensors = {"conv/out:0": values, "17": np.array([2**62, -1]), "a b": np.array(np.nan), "wide": values * 1e30}
    save_tensors(folder / "plain.out", tensors)
    save_tensors(folder / "stored.npz", tensors)
    save_tensors(folder / "one.npy", {"x": values})
    np.savez_compressed(folder / "packed.npz", x=values, y=values.T)
    (folder / "windows.out").write_text("# made by hand\r\nx 2 2 2\r\n0,5 1,25\r\n-3,0e-2 inf\r\n", "utf-16")
    (folder / "bare.out").write_text("0.5, 1.5, 2\n3, 4e1, -nan\n")
    onnx.save_tensor(onnx.numpy_helper.from_array(values, "x"), folder / "input.pb")
    array = {"values": {"array": base64.b64encode((folder / "one.npy").read_bytes()).decode()}}
    (folder / "polygraphy.json").write_text(json.dumps({"lst": [["runner", [{"outputs": {"x": array}}]]]}))
    save_file({"x": values, "ids": np.arange(3)}, folder / "two.safetensors")
    for name, text in TEXTS.items():
        (folder / name).write_text(text, "utf-8")
    grey = Image.radial_gradient("L").resize((12, 10))
    for suffix in FORMATS["media"][:-2]:
        grey.convert("RGB").save(folder / f"picture{suffix}")
    Image.merge("LA", [grey, grey]).save(folder / "clear.png")
    for name in ("deep.png", "deep.tiff"):
        Image.fromarray(np.asarray(grey).astype(np.uint16) * 250).save(folder / name)
    for name, encoding in {"short.wav": "PCM_16", "float.wav": "FLOAT", "packed.flac": "PCM_16"}.items():
        soundfile.write(folder / name, np.sin(np.arange(64).reshape(32, 2)) / 2, 16000, encoding)
    return sorted(folder.iterdir())


def onnx_operator_models(work: Path) -> Path:
    """A folder with the onnx package's test of each operator, written on first use."""
    folder = work / f"onnx-{onnx.__version__}"
    if not folder.is_dir():
        models = dict(_operator_models())
        folder.mkdir(parents=True)
        for name, content in models.items():
            (folder / f"{name}.onnx").write_bytes(content)
    return folder


def _operator_models() -> Iterator[tuple[str, bytes]]:
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        cases: list[Any] = collect_testcases("")
    for case in cases:
        if "expanded" not in case.name:
            graph = case.model.graph
            # Random shapes and axes would be refused at once, so all inputs but the first become weights.
            for declared, value in list(zip(graph.input, case.data_sets[0][0], strict=False))[1:]:
                if isinstance(value, np.ndarray | np.generic):
                    graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), declared.name))
                    graph.input.remove(declared)
            yield case.name, case.model.SerializeToString()
