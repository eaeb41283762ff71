"""A TFLite file as tables. The numbers are the slots of its schema's fields."""

from __future__ import annotations

import re

from mslite_tool.errors import UnsupportedError
from mslite_tool.files import read_bytes
from mslite_tool.graph import Graph
from mslite_tool.importers.slots import Layout
from mslite_tool.writers.flatbuffer import Table, Vector, number, read_table

VERSION, CODES, SUBGRAPHS, BUFFERS, METADATA_BUFFERS, METADATA = 0, 1, 2, 4, 5, 6  # of the model
TENSORS, INPUTS, OUTPUTS, OPERATORS, TITLE = range(5)  # of a subgraph; an operator's lists are at 1 and 2 too
CODE, OPTIONS_TYPE, OPTIONS, CUSTOM_OPTIONS, INTERMEDIATES, CUSTOM_OFFSET = 0, 3, 4, 5, 8, 9  # of an operator
SHAPE, TYPE, BUFFER, NAME, QUANTISATION, SPARSITY, SIGNATURE, EXTERNAL_BUFFER = 0, 1, 2, 3, 4, 6, 7, 10  # of a tensor
SCALES, ZERO_POINTS, DETAILS_TYPE, DETAILS, AXIS = 2, 3, 4, 5, 6  # of its quantisation
DATA, DATA_OFFSET = 0, 1  # of a buffer
IDENTIFIER = b"TFL3"


class TfliteTables:
    def __init__(self, graph: Graph, layout: Layout) -> None:
        assert graph.path
        self.content = read_bytes(graph.path).data
        self.model = read_table(self.content, layout)
        tensors = (tensor for each in self.model[SUBGRAPHS] for tensor in each.get(TENSORS, []))
        if any(number(tensor, EXTERNAL_BUFFER) for tensor in tensors):
            raise UnsupportedError("a TFLite model whose weights are in other files cannot be cut or rewritten")
        self.main = main = self.model[SUBGRAPHS][graph.subgraph]
        self.nodes = [(listed(x, INPUTS), listed(x, OUTPUTS)) for x in main.get(OPERATORS, [])]
        # Tensor names may be empty or repeated, so all is matched by position. A layer's name ends in its own.
        self.layers = {int(re.findall(r"-(\d+)", layer.name)[-1]): layer for layer in graph.layers}
        self.keys = dict(zip(graph.inputs, listed(main, INPUTS), strict=True))
        for place, layer in self.layers.items():
            self.keys.update(zip(layer.inputs, self.nodes[place][0], strict=False))
            self.keys.update(zip(layer.outputs, self.nodes[place][1], strict=False))
        self.keys.update(zip(graph.outputs, listed(main, OUTPUTS), strict=True))

    def inlined(self, table: Table, slot: int, offset_slot: int) -> Table:
        """Large files keep data behind the flatbuffer, at an offset with its size in the next slot."""
        offset, size = (number(table, offset_slot + index, 8) for index in range(2))
        table = {key: value for key, value in table.items() if key not in (offset_slot, offset_slot + 1)}
        return table | {slot: Vector(self.content[offset : offset + size], 1)} if offset > 1 else table


def listed(table: Table, slot: int) -> list[int]:
    return [index for index in table[slot].integers() if index >= 0] if slot in table else []
