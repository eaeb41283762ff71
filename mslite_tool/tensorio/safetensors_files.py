"""Hugging Face's safetensors."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from mslite_tool.errors import InputError
from mslite_tool.graph import Array
from mslite_tool.tensorio.tensor_set import Entry, TensorSet


def is_safetensors(head: bytes) -> bool:
    """It starts with the length of a JSON object."""
    return head[4:10] == b'\0\0\0\0{"'


def read_safetensors(path: Path) -> TensorSet:
    with _opened(path) as file:
        return TensorSet.of(
            "safetensors", [Entry(name, path, partial(_load, path, name)) for name in file.offset_keys()]
        )


def _load(path: Path, name: str) -> Array:
    with _opened(path) as file:
        kind = file.get_slice(name).get_dtype()
        if kind == "BF16":
            import ml_dtypes  # noqa: F401  (it gives NumPy the type)
        try:
            return file.get_tensor(name)
        except AttributeError:
            raise InputError(f"its type, {kind}, cannot be read; save it as float32") from None


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "numpy") as file:
            yield file
    except SafetensorError as error:
        raise InputError(f"it is cut short or damaged ({error})") from None
