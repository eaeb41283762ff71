"""Save tensors in the format that the path's suffix names."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from mslite_tool.errors import InputError
from mslite_tool.graph import Array, Value, is_float
from mslite_tool.serialising import to_json
from mslite_tool.tensorio.calibration import write_calibration
from mslite_tool.tensorio.numpy_files import write_npy, write_npz
from mslite_tool.tensorio.reading import NAME_MAP
from mslite_tool.tensorio.writing import atomic_file, atomic_folder, check_writable, safe_file_names

TEXT_SUFFIXES = (".out", ".txt")


def save_tensors(path: Path, values: Mapping[str, Value]) -> None:
    """Write .npz, calibration text, one tensor as .npy or .bin, or else a folder of .npy with a name map."""
    arrays = {name: _portable(array) for name, array in flatten(values).items()}
    suffix = check_target(path)
    if not suffix:
        _save_folder(path, arrays)
        return
    if suffix in (".npy", ".bin") and len(arrays) != 1:
        raise InputError(f"{path} can hold one tensor, not {len(arrays)}: use .npz, .out or a folder")
    with atomic_file(path) as file:
        if suffix == ".npz":
            write_npz(file, arrays)
        elif suffix == ".npy":
            write_npy(file, *arrays.values())
        elif suffix == ".bin":
            file.writelines(array.tobytes() for array in arrays.values())
        else:
            write_calibration(file, arrays)


def check_target(path: Path) -> str:
    """The suffix that picks the format, or "" for a folder. Call it before long work to fail early."""
    suffix = "" if path.is_dir() else path.suffix.lower()
    if str(path) == "-" or suffix not in ("", ".npz", ".npy", ".bin", *TEXT_SUFFIXES):
        raise InputError(f"cannot tell a format from {path}: use .npz, .out (text), .npy, .bin or a folder")
    if suffix:
        check_writable(path)
    return suffix


def flatten(values: Mapping[str, Value]) -> dict[str, Array]:
    """The items of a tensor list become NAME[0], NAME[1] and so on. Empty optionals are left out."""
    arrays: dict[str, Array] = {}
    for name, value in values.items():
        if isinstance(value, list):
            arrays |= flatten({f"{name}[{index}]": item for index, item in enumerate(value)})
        elif value is not None:
            arrays[name] = value
    return arrays


def _portable(array: Array) -> Array:
    """The same values in a type that NumPy alone can read back."""
    if array.dtype.hasobject:
        texts = [item.decode(errors="backslashreplace") if isinstance(item, bytes) else item for item in array.flat]
        return np.array(texts, str).reshape(array.shape)
    if array.dtype.isbuiltin == 2:  # bfloat16, the 8-bit floats, the 4-bit integers
        return array.astype(np.float32 if is_float(array.dtype) else np.int8)
    return array


def _save_folder(path: Path, arrays: Mapping[str, Array]) -> None:
    files = {f"{stem}.npy": name for name, stem in safe_file_names(arrays).items()}
    with atomic_folder(path) as folder:
        for file_name, name in files.items():
            with (folder / file_name).open("wb") as file:
                write_npy(file, arrays[name])
        write_name_map(folder, files)


def write_name_map(folder: Path, tensors_by_file: Mapping[str, str]) -> None:
    (folder / NAME_MAP).write_text(to_json({"files": tensors_by_file}))
