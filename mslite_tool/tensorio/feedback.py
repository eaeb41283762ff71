"""Which outputs of a model are fed back to which of its inputs, and what those start as."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from mslite_tool.errors import Error, InputError
from mslite_tool.graph import Array, Graph
from mslite_tool.runtime.executor import Executor
from mslite_tool.runtime.feedback import are_namesakes
from mslite_tool.runtime.state import Stream
from mslite_tool.runtime.trace import arrays
from mslite_tool.tensorio.feeds import Sample
from mslite_tool.tensorio.fitting import suits
from mslite_tool.tensorio.input_files import by_input
from mslite_tool.text import some


def fed_back(graph: Graph, frame: Sample, stated: Mapping[str, str], shaped: Collection[str]) -> Stream:
    """The inputs that `frame` does not give are the state. The user has paired those `stated`, and sized `shaped`."""
    if not frame.random:
        raise InputError("--stream: the model keeps no state, and the frames give all its inputs")
    stated = {name: graph.output_aliases.get(each, each) for name, each in by_input(graph, stated).items()}
    if odd := [name for name in stated if name not in frame.random]:
        raise InputError(f"--state: {odd[0]!r} is not among the inputs that the frames leave out, {some(frame.random)}")
    axes = {name: [] if name in shaped else _open_axes(graph, frame, name) for name in frame.random}
    try:
        outputs = _outputs_on(graph, frame, axes, extent := 1)
    except Error:  # such as where the frame's mask leaves no room for a past
        outputs = _outputs_on(graph, frame, axes, extent := 0)
    carried, first = dict[str, str](), dict[str, Array]()
    for name in sorted(frame.random, key=lambda name: name not in stated):
        like, declared = np.asarray(frame.values[name]), graph.tensors[name].shape
        fitting = [
            each
            for each, value in outputs.items()
            if each not in carried and value.dtype == like.dtype and suits(value.shape, declared or value.shape)
        ]
        carried[output := _chosen(graph, name, fitting, stated.get(name))] = name
        # A cache that grows starts empty.
        extents = {axis: extent * (outputs[output].shape[axis] == extent) for axis in axes[name]}
        first[name] = _zeros(graph, frame, name, extents)
    return Stream(graph, first, carried)


def successors(graph: Graph, name: str, fitting: Sequence[str]) -> list[str]:
    """Of the outputs that fit an input of state, the only one or else its namesakes."""
    keys = {own: alias for alias, own in (*graph.input_aliases.items(), *graph.output_aliases.items())}
    return [x for x in fitting if len(fitting) == 1 or are_namesakes(keys.get(name, name), keys.get(x, x))]


def _chosen(graph: Graph, name: str, fitting: Sequence[str], stated: str | None) -> str:
    if stated and stated not in fitting:
        raise InputError(f"--state: input {name!r} can take {some(fitting) or 'no output'}, not {stated!r}")
    if len(best := [stated] if stated else successors(graph, name, fitting)) != 1:
        why = f"it could take {some(fitting)}: say which with --state INPUT=OUTPUT" if fitting else "no output fits it"
        raise InputError(f"--stream: no frame gives input {name!r}, so it is taken for state, but {why}")
    return best[0]


def _open_axes(graph: Graph, frame: Sample, name: str) -> list[int]:
    """The dynamic ones that no input of the frame settles."""
    given = {dim for each in graph.inputs if each not in frame.random for dim in graph.tensors[each].shape or ()}
    dims = enumerate(graph.tensors[name].shape or ())
    return [axis for axis, dim in dims if isinstance(dim, str) and (dim == "?" or dim not in given)]


def _outputs_on(graph: Graph, frame: Sample, axes: Mapping[str, Sequence[int]], extent: int) -> Mapping[str, Array]:
    state = {name: _zeros(graph, frame, name, dict.fromkeys(each, extent)) for name, each in axes.items()}
    return arrays(Executor(graph).run(frame.values | state))


def _zeros(graph: Graph, frame: Sample, name: str, extents: Mapping[int, int]) -> Array:
    like = np.asarray(frame.values[name])
    return graph.tensors[name].stored(np.zeros([extents.get(*each) for each in enumerate(like.shape)]), like.dtype)
