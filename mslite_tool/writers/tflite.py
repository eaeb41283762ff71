"""Cut a TFLite model."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence

from mslite_tool.graph import Graph
from mslite_tool.importers.tflite import layouts
from mslite_tool.writers import tflite_tables as slots
from mslite_tool.writers.base import Cut, Cutter, Typed
from mslite_tool.writers.flatbuffer import Table, Vector, file_of, number, scalar, unknown_fields
from mslite_tool.writers.tflite_tables import TfliteTables

# Runtimes heed these. The others describe the whole model, or tell of its maker.
_KEPT_METADATA = (b"min_runtime_version", b"reduced_precision_support", b"keep_stablehlo_constant")


class TfliteCutter(Cutter[int]):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self._tables = tables = TfliteTables(graph, layouts.MODEL)
        self._model, self._main, self.layers, self.nodes = tables.model, tables.main, tables.layers, tables.nodes
        self.keys = {
            name: key for name, key in tables.keys.items() if name in graph.outputs or not graph.is_constant(name)
        }

    def first(self, renames: bool = False) -> bytes:
        """The whole model, with its signature's subgraph in the first place, where simple runtimes look for it.

        If it `renames`, that subgraph's tensors are called by their numbers.
        """
        tensors = enumerate(self._main.get(slots.TENSORS, []))
        named = {slots.TENSORS: [x | {slots.NAME: Vector.text(f"t{n}")} for n, x in tensors]} if renames else {}
        return self._file([self._main | named, *self._model[slots.SUBGRAPHS][1:]])

    def cut(self, given: Collection[str], outputs: Sequence[str], types: Mapping[str, Typed]) -> Cut:
        places, inputs = self.needed(given, outputs)
        tensors = list(self._main[slots.TENSORS])
        for name in (*inputs, *outputs):
            tensors[self.keys[name]] = tensor = tensors[self.keys[name]] | {slots.NAME: Vector.text(name)}
            if name in inputs and name not in self.graph.inputs:
                tensor[slots.SHAPE] = tensor[slots.SIGNATURE] = Vector.of(types[name].shape)
        ends = ([self.keys[name] for name in names] for names in (inputs, outputs))
        main = _renumbered(tensors, [self._main[slots.OPERATORS][place] for place in places], *ends) | unknown_fields(
            self._main
        )
        keys = (key for place in places if place in self.layers for key in self.layers[place].attributes)
        calls = self.graph.state or any("subgraph" in key or key == "called_computations" for key in keys)
        content = self._file([main, *(self._model[slots.SUBGRAPHS][1:] if calls else ())])
        return Cut(content, *({name: name for name in names} for names in (inputs, outputs)))

    def _file(self, subgraphs: list[Table]) -> bytes:
        """With just the operator codes and the buffers that are used."""
        codes, buffers = dict[int, int](), {0: 0}

        def operator(table: Table) -> Table:
            table = _moved(table, slots.CODE, codes)
            return self._tables.inlined(table, slots.CUSTOM_OPTIONS, slots.CUSTOM_OFFSET)

        subgraphs = [
            each
            | {
                slots.TENSORS: [_moved(tensor, slots.BUFFER, buffers) for tensor in each.get(slots.TENSORS, [])],
                slots.OPERATORS: list(map(operator, each.get(slots.OPERATORS, []))),
            }
            for each in subgraphs
        ]
        named = (each for each in self._model.get(slots.METADATA, []) if 0 in each)
        metadata = [_moved(each, 1, buffers) for each in named if bytes(each[0].data) in _KEPT_METADATA]
        stored = self._model.get(slots.BUFFERS) or [{}]
        root = {
            slots.VERSION: self._model[slots.VERSION],
            slots.CODES: [self._model[slots.CODES][index] for index in codes],
            slots.SUBGRAPHS: subgraphs,
            slots.BUFFERS: [self._tables.inlined(stored[index], slots.DATA, slots.DATA_OFFSET) for index in buffers],
            slots.METADATA: metadata,
        }
        return file_of(root | unknown_fields(self._model), slots.IDENTIFIER)


def _moved(table: Table, slot: int, numbers: dict[int, int]) -> Table:
    """With the index in `slot` counted anew, in the order of first use."""
    return table | {slot: scalar(numbers.setdefault(number(table, slot), len(numbers)))}


def _renumbered(tensors: Sequence[Table], operators: list[Table], inputs: list[int], outputs: list[int]) -> Table:
    """A subgraph with just the tensors that it uses."""
    numbers = dict[int, int]()

    def counted(indices: Iterable[int]) -> Vector:
        return Vector.of([index if index < 0 else numbers.setdefault(index, len(numbers)) for index in indices])

    subgraph: Table = {
        slots.TITLE: Vector.text("main"),
        slots.INPUTS: counted(inputs),
        slots.OUTPUTS: counted(outputs),
        slots.TENSORS: [],
    }
    lists = slots.INPUTS, slots.OUTPUTS, slots.INTERMEDIATES
    subgraph[slots.OPERATORS] = [
        x | {slot: counted(x[slot].integers()) for slot in lists if slot in x} for x in operators
    ]
    while len(kept := subgraph[slots.TENSORS]) < len(numbers):
        for tensor in [tensors[index] for index in list(numbers)[len(kept) :]]:
            if number(quantisation := tensor.get(slots.QUANTISATION, {}), slots.DETAILS_TYPE, 1) in (
                layouts.BLOCKWISE,
                layouts.MULTI_AXIS,
            ):
                details = quantisation[slots.DETAILS]  # its scales and zero points are tensors
                indices = (int.from_bytes(details.get(slot, b"")[:4], "little", signed=True) for slot in range(2))
                moved = dict(enumerate(map(scalar, counted(indices).integers())))
                tensor = tensor | {slots.QUANTISATION: quantisation | {slots.DETAILS: details | moved}}
            kept.append(tensor)
    return subgraph
