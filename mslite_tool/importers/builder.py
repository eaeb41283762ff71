"""What every importer builds its graph with."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from mslite_tool import limits
from mslite_tool.errors import BAD_DATA, ModelError, UnsupportedError, blaming
from mslite_tool.graph import Array, Dim, Format, Graph, Layer, Node, Origin, Quant, Tensor
from mslite_tool.importers.origins import origin_in_names
from mslite_tool.ops import OPS

Input: TypeAlias = str | Array | None  # a tensor's name, a new constant, or an omitted input


class Names:
    """Hands out each name once; a repeat gets a suffix such as `#2`."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._uses = dict.fromkeys(taken, 1)

    def claim(self, wanted: str) -> str:
        name = wanted
        while name in self._uses:
            self._uses[wanted] += 1
            name = f"{wanted}#{self._uses[wanted]}"
        self._uses[name] = 1
        return name


class GraphBuilder:
    """Collects the tensors and layers of one graph. `body()` gives the builder of a subgraph."""

    def __init__(self, file_format: Format, parent: GraphBuilder | None = None) -> None:
        self.format = file_format
        self.tensors: dict[str, Tensor] = parent.tensors if parent else {}
        self._unreadable: dict[str, str] = parent._unreadable if parent else {}
        self._tensor_names: Names = parent._tensor_names if parent else Names()
        self._layer_names: Names = parent._layer_names if parent else Names()
        self._depth: int = parent._depth + 1 if parent else 0
        limits.SUBGRAPH_DEPTH.check(self._depth, "the nesting of subgraphs")
        self._layers: list[Layer] = []
        self._nodes: list[Node] = []
        self._open = Layer("", "", (), (), ())

    def body(self) -> GraphBuilder:
        return GraphBuilder(self.format, self)

    def tensor(
        self,
        name: str,
        dtype: DTypeLike | None = None,
        shape: Iterable[Dim] | None = None,
        quant: Quant | None = None,
        data: Array | None = None,
    ) -> str:
        """Declare a tensor, and return its name in the graph: `name`, unless that is taken."""
        name = self._tensor_names.claim(name or "tensor")
        if data is not None:
            dtype, shape = data.dtype, data.shape
        kind, dims = None if dtype is None else np.dtype(dtype), None if shape is None else tuple(shape)
        self.tensors[name] = Tensor(name, kind, dims, quant, data)
        return name

    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None, quant: Quant | None = None) -> str:
        return self.tensor(f"{self._open.name}#constant", quant=quant, data=np.asarray(value, dtype))

    def mark_unreadable(self, tensor: str, reason: str) -> None:
        """The file stores the tensor in a way that is not known, so no layer that reads or writes it can run."""
        self._unreadable[tensor] = f"tensor {tensor!r}: {reason}"

    @contextmanager
    def layer(
        self,
        name: str,
        kind: str,
        inputs: Iterable[str],
        outputs: Iterable[str],
        attributes: Mapping[str, object] | None = None,
        origin: Origin | None = None,
        unknown: str | None = None,
    ) -> Iterator[None]:
        """Within it, `emit` the layer's nodes and then `bind` its results.

        An `UnsupportedError` marks the layer as one that cannot run, and the import goes on. So does an
        unreadable tensor, and `unknown`, which says what the file has on this layer that is not known.
        """
        name, outputs = self._layer_names.claim(name or kind), tuple(filter(None, outputs))
        origin = origin or origin_in_names(name, outputs)
        layer = Layer(name, kind, tuple(filter(None, inputs)), outputs, (), attributes or {}, origin=origin)
        self._open, self._nodes = layer, []
        refusal = self._first_unreadable((*layer.inputs, *outputs))
        with blaming(layer.label):
            try:
                yield
            except UnsupportedError as reason:
                refusal = refusal or str(reason)
            except (ModelError, *BAD_DATA):
                if not (refusal or unknown):  # otherwise the layer may only look wrong for want of what is not known
                    raise
            if refusal or unknown:
                self._layers.append(replace(layer, unsupported=refusal or unknown))
                return
            made = {output for node in self._nodes for output in node.outputs}
            if missing := [output for output in layer.outputs if output not in made]:
                raise ModelError(f"it does not produce {missing[0]!r}")
            for node in self._nodes:
                if early := made.intersection(node.inputs):
                    raise ModelError(f"it reads its own output {min(early)!r}, which makes a cycle")
                made.difference_update(node.outputs)
            self._layers.append(replace(layer, nodes=tuple(self._nodes)))

    def _first_unreadable(self, tensors: Iterable[str]) -> str | None:
        return next(filter(None, map(self._unreadable.get, tensors)), None) if self._unreadable else None

    def emit(self, op: str, /, *inputs: Input, like: Tensor | None = None, **attrs: Any) -> str:
        """Add a node, and return its result.

        The result is stored with the dtype and quantisation of `like`. Without that, an op that moves
        raw values keeps its first input's quantisation, and any other gives real values.
        """
        return self.emit_many(op, 1, *inputs, like=like, **attrs)[0]

    def emit_many(
        self, op: str, results: int, /, *inputs: Input, like: Tensor | None = None, **attrs: Any
    ) -> list[str]:
        definition = OPS[op]
        names = tuple(x or "" if x is None or isinstance(x, str) else self.constant(x) for x in inputs)
        given = definition.signature.bind(*names, **attrs).arguments
        if missing := [key for key in definition.required_inputs if not given[key]]:
            raise ModelError(f"its input {missing[0]!r} is missing")
        if like is None and definition.raw and definition.shape and op not in _NEW_VALUES:
            like = self._moved(op, names)
        dtype, quant = (like.dtype, like.quant) if like else (None, None)
        outputs = [self.tensor(f"{self._open.name}#{op}", dtype, quant=quant) for _ in range(results)]
        self._nodes.append(Node(op, names, tuple(outputs), definition.defaults | attrs))
        return outputs

    def _moved(self, op: str, inputs: tuple[str, ...]) -> Tensor | None:
        if not inputs or not inputs[0]:
            return None
        source = self.tensors[inputs[0]]
        if op == "transpose" and source.quant and source.quant.axis is not None:
            perm = self.tensors[inputs[1]].data
            if perm is None:
                raise UnsupportedError("transposing a per-channel tensor needs a constant order")
            axis = perm.tolist().index(source.quant.axis % len(perm))
            return replace(source, quant=replace(source.quant, axis=axis))
        return source

    def bind(self, outputs: Sequence[str], results: Sequence[str]) -> None:
        """Make `results` the layer's `outputs`, whose declared storage then applies. "" skips one."""
        made = {name for node in self._nodes for name in node.outputs}
        spare = made - {name for node in self._nodes for name in node.inputs} - set(self._open.outputs)
        renamed: dict[str, str] = {}
        for output, result in zip(outputs, results, strict=False):
            if output and result in spare and result not in renamed:
                renamed[result] = output
            elif output:
                self._nodes.append(Node("identity", (renamed.get(result, result),), (output,)))
        self._nodes = [
            replace(node, outputs=tuple(renamed.get(name, name) for name in node.outputs)) for node in self._nodes
        ]

    def finish(self, name: str, inputs: Iterable[str], outputs: Iterable[str]) -> Graph:
        inputs, outputs = tuple(inputs), tuple(outputs)
        if reason := self._first_unreadable(x for x in outputs if self.tensors[x].data is not None):
            raise UnsupportedError(reason)  # there is no layer to refuse
        return Graph(name, self.format, inputs, outputs, self._sorted(set(inputs), outputs), self.tensors)

    def _sorted(self, inputs: set[str], outputs: Sequence[str]) -> tuple[Layer, ...]:
        """The layers in running order, as near the file's as their dependencies allow."""
        layers = self._layers
        makers: dict[str, int] = {}
        for index, layer in enumerate(layers):
            for name in layer.outputs:
                if name in makers or name in inputs or self.tensors[name].data is not None:
                    raise ModelError(f"{layer.label}: it writes {name!r}, which already has a value")
                makers[name] = index

        def maker(name: str, reader: str) -> int | None:
            if name not in makers and name not in inputs and self.tensors[name].data is None:
                raise ModelError(f"{reader}: nothing produces {name!r}")
            return makers.get(name)

        for name in outputs:
            maker(name, "the outputs")
        waits = [{maker(name, layer.label) for name in layer.reads} - {None} for layer in layers]
        followers: dict[int | None, list[int]] = {}
        for index, awaited in enumerate(waits):
            for each in awaited:
                followers.setdefault(each, []).append(index)
        ready, order = [index for index, awaited in enumerate(waits) if not awaited], []
        while ready:
            order.append(layers[index := heapq.heappop(ready)])
            for follower in followers.get(index, ()):
                waits[follower].remove(index)
                if not waits[follower]:
                    heapq.heappush(ready, follower)
        if len(order) < len(layers):
            stuck = next(layer for layer, awaited in zip(layers, waits, strict=True) if awaited)
            raise ModelError(f"{stuck.label}: it waits on a cycle of layers")
        return tuple(order)


_NEW_VALUES = ("cast", "shape", "fill", "where")  # raw ops whose result is unlike their first input
