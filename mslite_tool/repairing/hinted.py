"""A model's file with the edits of hints in it.

An edit changes our ops, and no table leads back from those to a file's attributes. So each changed layer is cut out,
and its attributes and constants are varied until the importer makes the edited layer of it.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np

from mslite_tool.diagnosis import measure
from mslite_tool.errors import BAD_DATA, Error, UnsupportedError
from mslite_tool.graph import Array, Graph, Layer, Value, is_float
from mslite_tool.planner.infer import infer_graph
from mslite_tool.quantisation.constants import computing_nodes
from mslite_tool.repairing.checking import read_back
from mslite_tool.runtime.trace import arrays, run_unfused
from mslite_tool.runtime.work import Work
from mslite_tool.writers import cutter_of, editor_of

_SAME = 1e-5  # relative L2 error; float32 sums in another order stay below it
_MOST_SETTINGS = 6  # of one layer, as for a window's size, strides and padding
_FEW = 16  # elements of a constant that an importer may have made from an attribute

_Settings: TypeAlias = dict[str | int, Any]  # attributes by name, and constants by their place among the inputs


def edited_file(model: Graph, edited: Graph, feeds: Mapping[str, Value], work: Work) -> bytes:
    """Its outputs on `feeds` are those of `edited`. Raises if the file cannot hold a change."""
    pairs = [(old, new) for old, new in zip(model.layers, edited.layers, strict=True) if old is not new]
    names = {*edited.outputs, *(x for _, new in pairs for x in (*edited.cut([new]).inputs, *new.outputs))}
    values, changes = {**feeds, **run_unfused(edited, feeds, names - feeds.keys(), work)}, dict[Layer, _Settings]()
    for done, (old, new) in enumerate(pairs):
        work.report("changing the layers", done, len(pairs))
        changes[old] = _LayerSearch(model, old, edited.cut([new]), values, work).settings()
    with read_back(content := _with_settings(model, changes), model) as written:
        if not _gives(written, feeds, [values[name] for name in edited.outputs], work):
            raise UnsupportedError("the file cannot hold the edit: other layers share what it changes")
    return content


def _with_settings(graph: Graph, changes: Mapping[Layer, _Settings]) -> bytes:
    editor = editor_of(graph)
    for layer, settings in changes.items():
        for key, value in settings.items():
            if isinstance(key, int):
                editor.set_constant(layer, layer.inputs[key], value)
            else:
                editor.set_attribute(layer, key, value)
    return editor.finished()


def _gives(graph: Graph, feeds: Mapping[str, Value], expected: list[Value], work: Work) -> bool:
    results = run_unfused(graph, {name: feeds[name] for name in graph.inputs}, graph.outputs, work)
    pairs = ((np.asarray(results[name]), np.asarray(x)) for name, x in zip(graph.outputs, expected, strict=True))
    return all(a.shape == b.shape and measure(a, b).relative_l2 <= _SAME for a, b in pairs)


class _Form:
    """A layer's ops, with their attributes and constants."""

    def __init__(self, graph: Graph) -> None:
        self.known = known = {name: x.value for name, x in infer_graph(graph, {}).items() if x.data is not None}
        self.parts: dict[Hashable, Any] = {}
        for _, node in computing_nodes(graph, known):
            self.parts[node.op] = None
            self.parts |= {(node.op, key, repr(value)): value for key, value in node.attrs.items()}
            constants = (known[name] for name in node.inputs if name in known)
            self.parts |= {(node.op, hash(each.tobytes())): each for each in constants}

    def lacking(self, other: _Form) -> list[Any]:
        """The values that `other` has, and this one does not."""
        return [value for key, value in other.parts.items() if key not in self.parts and value is not None]

    def distance(self, other: _Form) -> int:
        """Numbers count one by one, since a file may have an attribute for each of them."""
        a, b = (Counter(each._numbered()) for each in (self, other))
        return ((a - b) + (b - a)).total()

    def _numbered(self) -> Iterator[Hashable]:
        for key, value in self.parts.items():
            yield key
            if isinstance(key, tuple) and isinstance(value, tuple):
                yield from ((key[:2], place, each) for place, each in np.ndenumerate(np.array(value, object)))


class _LayerSearch:
    def __init__(self, model: Graph, layer: Layer, wanted: Graph, values: Mapping[str, Value], work: Work) -> None:
        given = {name: values[name] for name in model.cut([layer]).inputs if name in values}
        cut = cutter_of(model).cut(given, layer.outputs, arrays(values))
        self._model, self._label, self._content, self._work = model, layer.label, cut.content, work
        self._feeds = {theirs: values[ours] for ours, theirs in cut.inputs.items()}
        self._expected, self._wanted = [values[name] for name in layer.outputs], _Form(wanted)

    def settings(self) -> _Settings:
        with read_back(self._content, self._model) as alone:
            layer, best = alone.producers[alone.outputs[0]], _Settings()
            options, least = list(self._options(alone, layer)), self._misfit(alone, layer, best)
            is_shown = least[0]  # or else the loaded sample cannot tell the edited layer from the old one
            while least != (False, 0) and len(best) < _MOST_SETTINGS:
                tries = [{**best, key: value} for key, value in options if key not in best]
                misfits = [self._misfit(alone, layer, each) for each in tries]
                if not min(misfits, default=least) < least:
                    break
                best, least = tries[misfits.index(min(misfits))], min(misfits)
        if least[0] or (least[1] and not is_shown):
            raise UnsupportedError(f"the file cannot hold the edit: no attribute or weight of {self._label} makes it")
        return best

    def _misfit(self, alone: Graph, layer: Layer, settings: _Settings) -> tuple[bool, float]:
        """Whether its result is still wrong with these, and how far its ops are from the edited ones."""
        self._work.check()
        with suppress(Error, *BAD_DATA), read_back(_with_settings(alone, {layer: settings}), alone) as graph:
            return not _gives(graph, self._feeds, self._expected, self._work), _Form(graph).distance(self._wanted)
        return True, np.inf

    def _options(self, alone: Graph, layer: Layer) -> Iterator[tuple[str | int, Any]]:
        own = _Form(alone)
        new, old = own.lacking(self._wanted), self._wanted.lacking(own)
        for place, name in enumerate(layer.inputs):
            if (stored := own.known.get(name)) is not None:
                kinds = (np.ndarray, float) if is_float(stored.dtype) else np.ndarray  # such as the limits of a clip
                fitting_constants = (np.asarray(x) for x in new if isinstance(x, kinds) and np.size(x) == stored.size)
                yield from ((place, _stored_like(stored, each, old)) for each in fitting_constants)
        values = list(dict.fromkeys(form for each in new for form in _spellings(each)))
        for name, kind in editor_of(alone).attributes(layer).items():
            fitting = (x for x in (*values, 0, 1) if type(x) is kind) if isinstance(kind, type) else kind
            yield from ((name, each) for each in dict.fromkeys(fitting))


def _stored_like(stored: Array, new: Array, old: list[Any]) -> Array:
    """An importer may have moved the axes of a constant. One of the `old` values then shows how."""
    orders = list(itertools.permutations(range(stored.ndim)))
    read = [each.ravel() for each in old if isinstance(each, np.ndarray)]
    order = next((x for x in orders for each in read if np.array_equal(stored.transpose(x).ravel(), each)), orders[0])
    return np.asarray(new.reshape(stored.transpose(order).shape).transpose(np.argsort(order)), stored.dtype, order="C")


def _spellings(value: Any) -> Iterator[Any]:
    """As files keep numbers: one by one, or in a list. A list of pairs goes by rows or by columns."""
    if (numbers := np.asarray(value)).dtype.kind in "iuf" and numbers.size <= _FEW:
        yield from numbers.ravel().tolist()
        yield from (tuple(each.ravel().tolist()) for each in (numbers, numbers.T))
