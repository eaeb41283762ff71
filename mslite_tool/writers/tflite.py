"""Cut a TFLite model. The numbers are the slots of its schema's fields."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from mslite_tool.errors import UnsupportedError
from mslite_tool.files import read_bytes
from mslite_tool.graph import Graph
from mslite_tool.importers.tflite import layouts
from mslite_tool.writers.base import Cut, Cutter, Typed
from mslite_tool.writers.flatbuffer import Table, Vector, file_of, number, read_table, scalar, unknown_fields

_VERSION, _CODES, _SUBGRAPHS, _BUFFERS, _METADATA = 0, 1, 2, 4, 6  # of the model
_TENSORS, _INPUTS, _OUTPUTS, _OPERATORS, _TITLE = range(5)  # of a subgraph; an operator's lists are at 1 and 2 too
_CODE, _CUSTOM_OPTIONS, _INTERMEDIATES, _CUSTOM_OFFSET = 0, 5, 8, 9  # of an operator
_SHAPE, _BUFFER, _NAME, _QUANTISATION, _SIGNATURE, _EXTERNAL_BUFFER = 0, 2, 3, 4, 7, 10  # of a tensor
_DETAILS_TYPE, _DETAILS = 4, 5  # of its quantisation
_DATA, _DATA_OFFSET = 0, 1  # of a buffer
# Runtimes heed these. The others describe the whole model, or tell of its maker.
_KEPT_METADATA = (b"min_runtime_version", b"reduced_precision_support", b"keep_stablehlo_constant")


class TfliteCutter(Cutter[int]):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self._content = read_bytes(self.path).data
        self._model = read_table(self._content, layouts.MODEL)
        tensors = (tensor for each in self._model[_SUBGRAPHS] for tensor in each.get(_TENSORS, []))
        if any(number(tensor, _EXTERNAL_BUFFER) for tensor in tensors):
            raise UnsupportedError("a TFLite model whose weights are in other files cannot be cut")
        self._main = main = self._model[_SUBGRAPHS][graph.subgraph]
        self.nodes = [(_listed(x, _INPUTS), _listed(x, _OUTPUTS)) for x in main.get(_OPERATORS, [])]
        # Tensor names may be empty or repeated, so all is matched by position. A layer's name ends in its own.
        self._layers = {int(re.findall(r"-(\d+)", layer.name)[-1]): layer for layer in graph.layers}
        keys = dict(zip(graph.inputs, _listed(main, _INPUTS), strict=True))
        for place, layer in self._layers.items():
            keys.update(zip(layer.outputs, self.nodes[place][1], strict=False))
        keys = {name: key for name, key in keys.items() if not graph.is_constant(name)}
        self.keys = keys | dict(zip(graph.outputs, _listed(main, _OUTPUTS), strict=True))

    def first(self) -> bytes:
        """The whole model, with its signature's subgraph in the first place, where simple runtimes look for it."""
        return self._file([self._main, *self._model[_SUBGRAPHS][1:]])

    def cut(self, given: Collection[str], outputs: Sequence[str], types: Mapping[str, Typed]) -> Cut:
        places, inputs = self.needed(given, outputs)
        tensors = list(self._main[_TENSORS])
        for name in (*inputs, *outputs):
            tensors[self.keys[name]] = tensor = tensors[self.keys[name]] | {_NAME: Vector.text(name)}
            if name in inputs and name not in self.graph.inputs:
                tensor[_SHAPE] = tensor[_SIGNATURE] = Vector.of(types[name].shape)
        ends = ([self.keys[name] for name in names] for names in (inputs, outputs))
        main = _renumbered(tensors, [self._main[_OPERATORS][place] for place in places], *ends) | unknown_fields(
            self._main
        )
        keys = (key for place in places if place in self._layers for key in self._layers[place].attributes)
        calls = self.graph.state or any("subgraph" in key or key == "called_computations" for key in keys)
        content = self._file([main, *(self._model[_SUBGRAPHS][1:] if calls else ())])
        return Cut(content, *({name: name for name in names} for names in (inputs, outputs)))

    def _file(self, subgraphs: list[Table]) -> bytes:
        """With just the operator codes and the buffers that are used."""
        codes, buffers = dict[int, int](), {0: 0}

        def operator(table: Table) -> Table:
            table = _moved(table, _CODE, codes)
            return self._inlined(table, _CUSTOM_OPTIONS, _CUSTOM_OFFSET)

        subgraphs = [
            each
            | {
                _TENSORS: [_moved(tensor, _BUFFER, buffers) for tensor in each.get(_TENSORS, [])],
                _OPERATORS: list(map(operator, each.get(_OPERATORS, []))),
            }
            for each in subgraphs
        ]
        named = (each for each in self._model.get(_METADATA, []) if 0 in each)
        metadata = [_moved(each, 1, buffers) for each in named if bytes(each[0].data) in _KEPT_METADATA]
        stored = self._model.get(_BUFFERS) or [{}]
        root = {
            _VERSION: self._model[_VERSION],
            _CODES: [self._model[_CODES][index] for index in codes],
            _SUBGRAPHS: subgraphs,
            _BUFFERS: [self._inlined(stored[index], _DATA, _DATA_OFFSET) for index in buffers],
            _METADATA: metadata,
        }
        return file_of(root | unknown_fields(self._model), b"TFL3")

    def _inlined(self, table: Table, slot: int, offset_slot: int) -> Table:
        """Large files keep data behind the flatbuffer, at an offset with its size in the next slot."""
        offset, size = (number(table, offset_slot + index, 8) for index in range(2))
        table = {key: value for key, value in table.items() if key not in (offset_slot, offset_slot + 1)}
        return table | {slot: Vector(self._content[offset : offset + size], 1)} if offset > 1 else table


def _listed(table: Table, slot: int) -> list[int]:
    return [index for index in table[slot].integers() if index >= 0] if slot in table else []


def _moved(table: Table, slot: int, numbers: dict[int, int]) -> Table:
    """With the index in `slot` counted anew, in the order of first use."""
    return table | {slot: scalar(numbers.setdefault(number(table, slot), len(numbers)))}


def _renumbered(tensors: Sequence[Table], operators: list[Table], inputs: list[int], outputs: list[int]) -> Table:
    """A subgraph with just the tensors that it uses."""
    numbers = dict[int, int]()

    def counted(indices: Iterable[int]) -> Vector:
        return Vector.of([index if index < 0 else numbers.setdefault(index, len(numbers)) for index in indices])

    subgraph: Table = {_TITLE: Vector.text("main"), _INPUTS: counted(inputs), _OUTPUTS: counted(outputs), _TENSORS: []}
    lists = _INPUTS, _OUTPUTS, _INTERMEDIATES
    subgraph[_OPERATORS] = [x | {slot: counted(x[slot].integers()) for slot in lists if slot in x} for x in operators]
    while len(kept := subgraph[_TENSORS]) < len(numbers):
        for tensor in [tensors[index] for index in list(numbers)[len(kept) :]]:
            if number(quantisation := tensor.get(_QUANTISATION, {}), _DETAILS_TYPE, 1) in (
                layouts.BLOCKWISE,
                layouts.MULTI_AXIS,
            ):
                details = quantisation[_DETAILS]  # its scales and zero points are tensors
                indices = (int.from_bytes(details.get(slot, b"")[:4], "little", signed=True) for slot in range(2))
                moved = dict(enumerate(map(scalar, counted(indices).integers())))
                tensor = tensor | {_QUANTISATION: quantisation | {_DETAILS: details | moved}}
            kept.append(tensor)
    return subgraph
