"""The dumps that MINDSPORE_DUMP_CONFIG asks for."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from mslite_tool.errors import InputError, blaming
from mslite_tool.graph import Format, Graph, Layer, Value
from mslite_tool.runtime.executor import Executor, Options
from mslite_tool.tensorio.dumps import Role, stand_ins, write_dump
from mslite_tool.tensorio.saving import write_name_map
from mslite_tool.tensorio.writing import new_folder
from mslite_tool.text import some

_VARIABLE = "MINDSPORE_DUMP_CONFIG"
_ROLES: dict[int, tuple[Role, ...]] = {0: ("input", "output"), 1: ("input",), 2: ("output",)}


@dataclass(frozen=True)
class DumpConfig:
    folder: Path  # each run gets a numbered folder in it
    kernels: tuple[str, ...] | None  # None for every layer
    roles: tuple[Role, ...]


def dump_config() -> DumpConfig | None:
    if not (path := os.environ.get(_VARIABLE)):
        return None
    with blaming(f"{_VARIABLE}={path}", InputError):
        try:
            document = json.loads(Path(path).read_bytes())
        except OSError as error:
            raise InputError(error.strerror) from error
        settings = _field(document, "common_dump_settings", dict)
        mode, kernels = _field(settings, "dump_mode", int), _field(settings, "kernels", list, [])
        if kernels and mode == 0:
            raise InputError('"dump_mode" should be 1 when "kernels" isn\'t empty')
        if (roles := _ROLES.get(_field(settings, "input_output", int, 0))) is None:
            raise InputError('"input_output" must be 0, 1 or 2')
        folder = Path(_field(settings, "path", str), _field(settings, "net_name", str, "default").lstrip("/"))
        return DumpConfig(folder, tuple(map(str, kernels)) if mode else None, roles)


def _field(settings: Any, key: str, kind: type, default: object = None) -> Any:
    value = settings.get(key, default) if isinstance(settings, dict) else None
    if value is None:
        raise InputError(f'"{key}" is required')
    if not isinstance(value, kind):
        raise InputError(f'"{key}" cannot be {json.dumps(value)}')
    return value


def dump_tensors(graph: Graph, feeds: Mapping[str, Value], config: DumpConfig, threads: int) -> Path:
    """Runs the model once more, unfused, and returns the new folder."""
    layers = [layer for layer in graph.walk() if config.kernels is None or layer.name in config.kernels]
    if unknown := set(config.kernels or ()) - {layer.name for layer in layers}:
        raise InputError(f'{_VARIABLE}: "kernels" has {some(sorted(unknown))}, and the model has no such layer')
    slots = [(layer, *slot) for layer in layers for slot in _slots(layer, config.roles)]
    known = {name: tensor.data for name, tensor in graph.tensors.items() if tensor.data is not None} | dict(feeds)
    computed = dict.fromkeys(name for *_, name in slots if name not in known)
    values = known | Executor(graph, computed, Options(threads, fuse=False, once=True)).run(feeds)
    folder = next(path for number in count() if not os.path.lexists(path := config.folder / str(number)))
    renamed = stand_ins(layer.name for layer in layers)
    outputs: dict[str, str] = {}
    with new_folder(folder) as draft:
        for layer, role, index, name in slots:
            if isinstance(array := values.get(name), np.ndarray):
                node = renamed.get(layer.name, layer.name)
                file = write_dump(draft, node, role, index, array, _layout(graph, name, array.ndim))
                outputs |= {file.name: name} if role == "output" else {}
        if renamed:
            write_name_map(draft, outputs)
    return folder


def _slots(layer: Layer, roles: tuple[Role, ...]) -> Iterator[tuple[Role, int, str]]:
    for role in roles:
        for index, name in enumerate(layer.inputs if role == "input" else layer.outputs):
            yield role, index, name


def _layout(graph: Graph, name: str, rank: int) -> str:
    is_filter = rank == 4 and graph.tensors[name].data is not None
    if graph.format is Format.ONNX:
        return "KCHW" if is_filter else "NCHW"
    return "KHWC" if is_filter else "NHWC"
