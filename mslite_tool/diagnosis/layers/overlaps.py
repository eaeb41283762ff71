"""Find tensors that were dumped after their memory had been used again: they share bytes with a later one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.metrics import sketch
from mslite_tool.graph import Array, is_float

_ALIGNMENT = 16  # TFLite Micro's arena has the finest alignment, in bytes.
# An overlap needs this many bytes in common, with this many distinct values, since flat stretches agree anyway.
_LEAST_BYTES, _LEAST_VALUES = 64, 16
_ANCHORS = 64  # The search key is the first word with varied bytes among this many at a tensor's start.
_MOST_PLACES = 8  # At most this many matches of a key are tried, since more come only from data that repeats.


def overwritten(comparison: Comparison, failing: Sequence[str]) -> dict[str, bool]:
    """The `failing` tensors whose bytes overlap a later tensor's, and for each whether the two coincide exactly."""
    graph = comparison.graph
    suspects = [name for name in failing if name not in graph.outputs]
    if not suspects or not comparison.dump.entries:
        return {}
    names = [name for name in comparison.present if name not in graph.inputs]
    if len(failing) == 1:  # Its readers pass, so only a reader that works in place can have overwritten it.
        readers = graph.consumers.get(suspects[0], ())
        names = [name for name in names if name in suspects or graph.producers.get(name) in readers]
    found, places, doubted = dict[str, bool](), {name: at for at, name in enumerate(names)}, set(suspects)
    for a, b, is_same in _overlapping(comparison, names):
        if (earlier := min(a, b, key=places.__getitem__)) in doubted and not _only_moves(comparison, a, b):
            found[earlier] = found.get(earlier, False) or is_same
    return {name: found[name] for name in suspects if name in found}


def _overlapping(comparison: Comparison, names: Sequence[str]) -> Iterator[tuple[str, str, bool]]:
    """Of two buffers that overlap, one holds the start of the other. So each is searched once, for all the starts."""

    def stored(name: str) -> Array:
        return _bytes(comparison.dump.values[comparison.pairs[name].theirs])

    starts: dict[int, list[tuple[str, int]]] = {}  # for each word, the tensors whose anchor it is, and its place there
    for name in names:
        if anchor := _anchor(stored(name)):
            starts.setdefault(int(anchor[1]), []).append((name, anchor[0]))
    sought = np.array(sorted(starts), np.uint64)
    for name in names if starts else ():
        words = _words(data := stored(name))
        places = np.flatnonzero(sought.take(np.searchsorted(sought, words), mode="clip") == words)
        for word in np.unique(words[places]):
            for other, start in (each for each in starts[int(word)] if each[0] != name):
                for shift in (places[words[places] == word][:_MOST_PLACES] - start) * _ALIGNMENT:
                    if _overlap(data, theirs := stored(other), shift):
                        yield name, other, not shift and data.size == theirs.size


def _only_moves(comparison: Comparison, *names: str) -> bool:
    """Whether one of our two tensors holds the other's values, as after a Reshape or a Concat."""
    part, whole = sorted((comparison.ours[name] for name in names), key=np.size)
    if is_float(part.dtype):  # the reference may have another layout
        return bool(np.isin(sketch(part), whole).all())
    return part.tobytes() in whole.tobytes()


def _bytes(values: Array) -> Array:
    return np.ascontiguousarray(values).reshape(-1).view(np.uint8)


def _words(data: Array) -> Array:
    """The first eight bytes at each aligned place."""
    return data[: data.size // _ALIGNMENT * _ALIGNMENT].view(np.uint64)[:: _ALIGNMENT // 8]


def _anchor(data: Array) -> tuple[int, np.uint64] | None:
    words = _words(data)[:_ANCHORS]
    return next(((place, word) for place, word in enumerate(words) if len(set(word.tobytes())) > 4), None)


def _overlap(a: Array, b: Array, shift: int) -> bool:
    """Whether they agree wherever both lie, if `b` starts `shift` bytes after `a`."""
    a, b = a[max(shift, 0) :], b[max(-shift, 0) :]
    size = min(a.size, b.size)
    is_equal = size >= _LEAST_BYTES and np.array_equal(a[:size], b[:size])
    return is_equal and int(np.count_nonzero(np.bincount(a[:size]))) >= _LEAST_VALUES
