"""The JSON that Polygraphy writes for --save-outputs and --save-inputs."""

from __future__ import annotations

import base64
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mslite_tool.errors import InputError
from mslite_tool.graph import Array
from mslite_tool.tensorio.numpy_files import parse_npy
from mslite_tool.tensorio.tensor_set import Entry, TensorSet


def polygraphy_tensors(path: Path, content: Any) -> TensorSet | None:
    """The first iteration of the first runner; None for other JSON. In a folder, each iteration has a file."""
    match content:
        case {"lst": [[str(runner), [{"outputs": dict(tensors)}, *iterations]], *runners]}:
            notes = [f"{path}: took the first run of {runner!r}"] if iterations or runners else []
        case [dict(tensors), *iterations] if _are_encoded(tensors):
            notes = [f"{path}: took the first of {len(iterations) + 1} sets of inputs"] if iterations else []
        case dict(tensors) if _are_encoded(tensors):
            notes = []
        case _:
            return None
    entries = (Entry(name, path, partial(_decode, item)) for name, item in tensors.items())
    return TensorSet.of("Polygraphy JSON", entries, notes)


def _are_encoded(tensors: dict[str, Any]) -> bool:
    return any(isinstance(each, dict) and "polygraphy_class" in each for each in tensors.values())


def _decode(item: Any) -> Array:
    match item:
        case {"values": inner}:
            return _decode(inner)
        case {"array": str(text)}:
            return parse_npy(np.frombuffer(base64.b64decode(text, validate=True), np.uint8))
        case {"tensor": _}:
            raise InputError("it is a pickled PyTorch tensor, which is never loaded; save NumPy arrays")
    raise InputError("it is not an array as Polygraphy saves them")
