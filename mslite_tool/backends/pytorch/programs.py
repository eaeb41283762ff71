"""Programs from `torch.export`, which take and give their tensors in the containers that they were exported with."""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence
from typing import IO, Any
from unittest.mock import patch

import torch
from torch.utils import _pytree as pytree


def load_program(file: IO[bytes]) -> Any:
    """PyTorch alone refuses a program that names a class that this process lacks, such as a result of transformers."""

    def read_spec(text: str) -> Any:
        protocol, spec = json.loads(text)
        return pytree.treespec_loads(json.dumps([protocol, _in_plain_containers(spec)]))

    with patch("torch._export.serde.serialize.treespec_loads", read_spec):
        return torch.export.load(file)


def _in_plain_containers(spec: dict[str, Any]) -> dict[str, Any]:
    """Only the tensors and their keys matter here, so each class becomes a dict, or a tuple if it has no keys."""
    children = list(map(_in_plain_containers, spec["children_spec"]))
    if spec["type"] is None or spec["type"].startswith("builtins."):
        return spec | {"children_spec": children}
    keys = _keys(spec["context"], len(children))
    kind = "builtins.tuple" if keys is None else "builtins.dict"
    return {"type": kind, "context": json.dumps(keys), "children_spec": children}


def _keys(context: Any, count: int) -> list[str] | None:
    """A mapping stores its keys. A dataclass stores the names of its fields, and then of those that are None."""
    match json.loads(context) if isinstance(context, str) and context.startswith("[") else context:
        case [[*keys], [*_]] | [*keys] if len(keys) == count and all(isinstance(each, str) for each in keys):
            return keys
    return None


class Program:
    """The parameters of an exported program, as one flat list without those that the export fixed."""

    def __init__(self, module: Any, spec: Any) -> None:
        self._spec = spec
        self._examples = {each.name: each.meta.get("val") for each in module.graph.find_nodes(op="placeholder")}
        self._open = [name for name, each in self._examples.items() if isinstance(each, torch.Tensor | torch.SymInt)]

    @classmethod
    def of(cls, module: Any) -> Program | None:
        """`module` is one if it comes from `unflatten`, or from a program's `module()`."""
        if isinstance(module, torch.export.UnflattenedModule):
            return cls(module, module.module_call_graph[0].signature.in_spec)
        is_program = isinstance(module, torch.fx.GraphModule) and hasattr(module, "range_constraints")
        return cls(module, module._in_spec) if is_program else None

    def names(self, given: Collection[str]) -> list[str]:
        """Spelt as in `given`. The export writes names in lower case, and `input` as `input_1`."""
        spellings = {"input_1" if name == "input" else name.lower(): name for name in given if name not in self._open}
        return [name if name in given else spellings.get(name, name) for name in self._open]

    def arguments(self, tensors: Sequence[Any]) -> tuple[Sequence[Any], dict[str, Any]]:
        """What the program is called with, for a tensor for each of its `names`."""
        values = self._examples | {
            name: int(each) if isinstance(self._examples[name], torch.SymInt) else each
            for name, each in zip(self._open, tensors, strict=True)
        }
        return pytree.tree_unflatten(values.values(), self._spec)
