"""Can an error come from early in a span? The last product maps all such errors into the same few directions."""

from __future__ import annotations

import numpy as np

from mslite_tool.diagnosis.experiments.engine import Edit
from mslite_tool.graph import Array, Graph
from mslite_tool.ops import multiplies

_SEEN = 32  # The effects of this many early edits are collected before they are compared with the error.
_FEWEST, _MOST = 16 * _SEEN, 1 << 14  # A result with fewer values cannot be judged, and one with more is subsampled.
# The effects must explain this many times more of the error than chance would, and this many times more again of one
# another.
_MARGIN = 2


class Depth:
    """Rules out edits to early layers, once their effects are seen to explain one another but not the error."""

    def __init__(self, span: Graph, error: Array) -> None:
        last = max((at for at, layer in enumerate(span.layers) if multiplies(layer)), default=0)
        self._deep = {node for layer in span.layers[:last] for node in layer.nodes}
        self._stride = -(-error.size // _MOST) | 1
        self._error, self._changes = error[:: self._stride], list[Array]()
        self._can_tell, self._is_shallow = bool(np.count_nonzero(self._error) >= _FEWEST and self._deep), False

    def rules_out(self, edit: Edit) -> bool:
        return self._is_shallow and self._is_deep(edit) and not edit.after

    def wants(self, edit: Edit) -> bool:
        return self._can_tell and len(self._changes) < _SEEN and self._is_deep(edit)

    def learn(self, change: Array) -> None:
        if length := np.linalg.norm(change := change[:: self._stride]):
            self._changes.append(change / length)
        if len(self._changes) == _SEEN:
            changes, least = np.array(self._changes), _MARGIN * _SEEN / self._error.size
            alike = (_explained(np.delete(changes, at, 0), each) > _MARGIN * least for at, each in enumerate(changes))
            self._is_shallow = _explained(changes, self._error) < least and all(alike)

    def _is_deep(self, edit: Edit) -> bool:
        return bool(edit.inputs) or not self._deep.isdisjoint(edit.nodes)


def _explained(rows: Array, values: Array) -> float:
    """The share of the energy of `values` that a linear combination of the rows explains."""
    fitted = np.linalg.lstsq(rows @ rows.T, rows @ values)[0] @ rows
    return float(fitted @ fitted / (values @ values))
