"""The masks, positions and caches that go with some tokens."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mslite_tool.errors import InputError
from mslite_tool.graph import Array, Dim, Graph, Shape, Value, is_float
from mslite_tool.planner.infer import infer_graph
from mslite_tool.tensorio.tokens.roles import Role, Uses
from mslite_tool.text import format_shape, some


@dataclass(frozen=True)
class TextInputs:
    graph: Graph
    tokens: str  # the input that takes them
    vocabulary: int  # the rows of the table that they look up; 0 if none was found
    roles: Mapping[str, Role]  # of the inputs whose purpose is plain
    caches: Mapping[str, str]  # for each such input, the output that is its next value

    @classmethod
    def of(cls, graph: Graph) -> TextInputs:
        """For a model that is known to take text."""
        if (found := cls.guessed(graph, is_text=True)) is None:
            raise InputError(f"none of the inputs {some(graph.inputs)} takes tokens, which are a row of whole numbers")
        return found

    @classmethod
    def guessed(cls, graph: Graph, is_text: bool = False) -> TextInputs | None:
        uses = Uses(graph)
        roles = uses.roles(is_text)
        tokens = next((name for name, role in roles.items() if role is Role.TOKENS), None)
        return None if tokens is None else cls(graph, tokens, uses.table_rows(tokens), roles, uses.caches)

    @property
    def length(self) -> int | None:
        """How many tokens it takes at once, if that is fixed."""
        extent = (self.graph.tensors[self.tokens].shape or ("?",))[-1]
        return extent if isinstance(extent, int) else None

    @property
    def room(self) -> int | None:
        """How many tokens it can hold in all, if that is fixed."""
        if not self.caches:
            return self.length
        shape = self.graph.tensors[next(iter(self.caches))].shape or ()
        masks = [self.graph.tensors[name].shape or ("?",) for name, x in self.roles.items() if x is Role.MASK]
        if masks and isinstance(extent := masks[0][-1], int):
            return extent
        return None if any(isinstance(each, str) for each in shape[1:]) else max(map(int, shape[1:]))

    def feeds(
        self, tokens: Sequence[int], past: int = 0, cache: Mapping[str, Value] | None = None, padding: int = 0
    ) -> dict[str, Value]:
        """For tokens that follow `past` others. Without a `cache`, that is empty."""
        if self.vocabulary and (largest := max(tokens)) >= self.vocabulary:
            raise InputError(f"the tokenizer gives token {largest:,}, but the model knows only {self.vocabulary:,}")
        tensor = self.graph.tensors[self.tokens]
        row = np.array([*tokens, *[padding] * ((self.length or 0) - len(tokens))], tensor.dtype)
        batch = [each if isinstance(each, int) else 1 for each in (tensor.shape or (1, 1))[:-1]]
        given: dict[str, Value] = {**(cache or {}), self.tokens: np.tile(row, (*batch, 1))}
        return given | {name: self._made(name, given, len(tokens), past) for name in self.roles if name not in given}

    def completed(self, given: Mapping[str, Value]) -> dict[str, Array]:
        """The inputs that go with the `given` tokens, and perhaps with a cache or a mask."""
        if self.tokens not in given or not (ids := np.asarray(given[self.tokens])).ndim:
            return {}
        masks = [np.asarray(given[x]).shape for x, role in self.roles.items() if role is Role.MASK and x in given]
        pasts = [np.asarray(given[x]).shape[at] for x in self.caches if x in given for at in self._open_axes(x)[-1:]]
        grows = any(map(self._open_axes, self.caches))
        past = pasts[0] if pasts else max(masks[0][-1] - ids.shape[-1], 0) if masks and grows else 0
        return {name: self._made(name, given, ids.shape[-1], past) for name in self.roles if name not in given}

    def described(self, name: str, made: Array) -> str:
        role = self.roles[name]
        return "zeros, as a cache" if role is Role.CACHE and made.size else role.value

    def _open_axes(self, name: str) -> list[int]:
        return _open_axes(self._cache_shapes[name])

    @cached_property
    def _cache_shapes(self) -> dict[str, tuple[Dim, ...]]:
        """A file may leave a head's width open too. It is that of the new values which join the cache."""
        graph = self.graph
        shapes = {name: tuple(graph.tensors[name].shape or ()) for name in self.caches}
        if all(len(_open_axes(each)) < 2 for each in shapes.values()):
            return shapes
        others = replace(self, roles={x: role for x, role in self.roles.items() if x not in shapes}, caches={})
        known, extents = infer_graph(graph, others.feeds([0])), dict[Dim, int]()
        for name, shape in shapes.items():
            nodes = (node for layer in graph.consumers.get(name, ()) for node in layer.nodes if name in node.inputs)
            for new in (known[x].shape for node in nodes for x in node.inputs if x in known):
                extents |= {dim: n for dim, n in zip(shape, new, strict=False) if len(new) == len(shape) and n > 1}
        return {name: tuple(extents.get(x, x) if x != "?" else x for x in shape) for name, shape in shapes.items()}

    def _made(self, name: str, given: Mapping[str, Value], count: int, past: int) -> Array:
        """`count` tokens are real, and the rest of their input is padding."""
        tensor, (*rows, width) = self.graph.tensors[name], np.asarray(given[self.tokens]).shape
        declared, dtype = tensor.shape if tensor.shape is not None else ("?", "?"), tensor.dtype or np.dtype(np.int64)

        def shaped(*last: int) -> Shape:
            """Its open axes get the `last` extents, and the one before those the batch."""
            wanted = (*[1] * len(declared), *rows[:1], *[1] * (len(declared) - len(last) - 1), *last)
            return tuple(x if isinstance(x, int) else wanted[at - len(declared)] for at, x in enumerate(declared))

        match self.roles[name]:
            case Role.CACHE:
                declared = self._cache_shapes[name]
                if len(axes := self._open_axes(name)) > 1:
                    raise InputError(f"nothing tells the size of cache {name!r}, {format_shape(declared)}")
                shape = shaped(*(past if axis in axes else 1 for axis in range(1, len(declared))))
                return tensor.stored(np.zeros(shape, np.float32), dtype)
            case Role.MASK:
                shape = shaped(width, past + width) if len(declared) > 2 else shaped(past + width)
                last = past + np.minimum(np.arange(width), count - 1)[:, None]
                is_causal = len(declared) > 2 and bool(self.caches)
                seen = np.broadcast_to(np.arange(shape[-1]) <= (last if is_causal else past + count - 1), shape)
                if len(declared) > 2 and is_float(dtype):  # it is added to the scores
                    return np.where(seen, 0, np.finfo(np.result_type(dtype, np.float16)).min).astype(dtype)
                return (seen != ("key_padding" in name)).astype(dtype)  # PyTorch's mask marks what is hidden
            case Role.POSITIONS:
                shape = shaped(width)
                return np.broadcast_to(past + np.arange((shape or (1,))[-1]).squeeze(), shape).astype(dtype)
            case Role.HAS_PAST | Role.PAST_LENGTH:
                return np.full(shaped(1), past).astype(dtype)
        return np.zeros(shaped(width), dtype)


def _open_axes(shape: Sequence[Dim]) -> list[int]:
    """But for the batch."""
    return [axis for axis, extent in enumerate(shape) if axis and isinstance(extent, str)]
