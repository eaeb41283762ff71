"""Another language model, whose masks, positions or caches are not those of ours. It is given the same tokens."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from mslite_tool.backends.base import Dump, RunOptions, Shown
from mslite_tool.backends.decoding import Decoder, for_decoding
from mslite_tool.backends.other_model import OtherModel
from mslite_tool.errors import InputError, blaming
from mslite_tool.graph import Graph
from mslite_tool.runtime.state import Stream
from mslite_tool.runtime.trace import Tensors
from mslite_tool.runtime.work import Work
from mslite_tool.tensorio.feeds import Sample
from mslite_tool.tensorio.fitting import fit
from mslite_tool.tensorio.python_values import public_inputs
from mslite_tool.tensorio.tokens.inputs import TextInputs
from mslite_tool.tensorio.tokens.roles import Role
from mslite_tool.text import some


def takes_text_otherwise(graph: Graph, other: Graph) -> bool:
    def forms(side: Graph) -> dict[str, list[int | None]]:
        shapes = {key: side.tensors[name].shape or () for key, name in public_inputs(side).items()}
        return {key: [x if isinstance(x, int) else None for x in shape[1:]] for key, shape in shapes.items()}

    return forms(graph) != forms(other)


class OtherTextModel(OtherModel):
    def __init__(self, graph: Graph, options: RunOptions, other: Graph) -> None:
        super().__init__(graph, options, for_decoding(other), None)

    def _pair_inputs(self, stream: Stream | None) -> None:
        with blaming(self.title, InputError):
            self._ours, self._theirs = TextInputs.of(self.graph), TextInputs.of(self.other)
            if unknown := [name for name in self.other.inputs if name not in self._theirs.roles]:
                raise InputError(f"its input {some(unknown, 3)} is none of tokens, a mask, positions and a cache")
        shared = (Role.TOKENS, Role.SEGMENTS, *[Role.MASK] * (not self._ours.caches and not self._theirs.caches))
        by_role = {role: name for name, role in self._theirs.roles.items() if role in shared}
        self._inputs = {name: by_role[role] for name, role in self._ours.roles.items() if role in by_role}
        self._carried = {}

    def dump(self, sample: Sample, shown: Shown, ours: Tensors, work: Work) -> Dump:
        """Its caches, masks and positions have another form than ours, and count by what they do to the tokens."""
        return super().dump(sample, shown, ours, work).without(self._unlike_ours)

    @cached_property
    def _unlike_ours(self) -> set[str]:
        graph, reached = self.other, {self._theirs.tokens}
        for layer in graph.layers:
            nodes = (node for node in layer.nodes if node.op != "shape")
            reached.update(layer.outputs if any(not reached.isdisjoint(node.inputs) for node in nodes) else ())
        if self._theirs.length and not self._ours.length and not self._theirs.caches:  # all else has its padding
            reached = {*graph.outputs}
        return {*graph.inputs, *graph.layer_outputs} - reached | {*self._theirs.caches.values()}

    @property
    def _are_outputs_pooled(self) -> bool:
        """Else they would have a row for each token of padding too."""
        return all(len(self.other.tensors[name].shape or ()) in (1, 2) for name in self.other.outputs)

    def converted(self, sample: Sample) -> Sample:
        with blaming(self.title):
            if sample.written and (history := sample.written.history):
                token = int(np.asarray(sample.values[self._ours.tokens]).flat[0])
                decoder = Decoder(
                    self.other, lambda graph: type(self._runtime)(graph, self.options), Work(self.threads)
                )
                return Sample(decoder.feeds_of_step(history, token))
            tensors, ids = self.other.tensors, np.asarray(sample.values[self._ours.tokens])
            is_padded = self._theirs.length and not self._ours.length and not sample.is_probe
            if is_padded and ids.size < (self._theirs.length or 0) and self._are_outputs_pooled:
                return Sample(self._theirs.feeds(ids.ravel().tolist()))
            given = {x: fit(np.asarray(sample.values[name]), tensors[x])[0] for name, x in self._inputs.items()}
            return Sample({**given, **self._theirs.completed(given)})
