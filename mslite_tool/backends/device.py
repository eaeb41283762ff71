"""What runs whole files only, and fuses as it likes. It is asked for a few tensors at a time, by cut copies."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from mslite_tool.backends.base import Backend, Crash, Dump, Kind, Scope, Shown
from mslite_tool.graph import Array, Value
from mslite_tool.runtime.trace import Tensors, arrays, trace
from mslite_tool.runtime.work import Work
from mslite_tool.tensorio.feeds import Sample
from mslite_tool.tensorio.tensor_set import Entry
from mslite_tool.writers import Cutter, cutter_of


class Device(Backend):
    is_device = True
    _most_outputs = math.inf

    @abstractmethod
    def ask(
        self, cut: bytes | None, inputs: Mapping[str, Value], outputs: Mapping[str, str], ours: Tensors, work: Work
    ) -> Dump:
        """One run of a cut copy, or else of the model's file. `outputs` goes from our names to that file's."""

    def run(self, inputs: Mapping[str, Value], names: Sequence[str] | None = None) -> Mapping[str, Value]:
        work = Work(self.threads)
        return self._from_cuts(inputs, names or self.graph.outputs, trace(self.graph, inputs, work), work).values

    def dump(self, sample: Sample, shown: Shown, ours: Tensors, work: Work) -> Dump:
        if not isinstance(shown, Scope):
            return self._from_cuts(sample.values, shown, ours, work)
        graph = self.graph
        outputs = [name for name in graph.outputs if name in ours]
        if len(outputs) <= self._most_outputs and not graph.subgraph:  # another signature goes as a model of its own
            inputs = {name: sample.values[name] for name in graph.inputs}
            try:
                return self.ask(None, inputs, dict(zip(outputs, outputs, strict=True)), ours, work)
            except Crash:
                if len(outputs) == 1:
                    raise
                self._most_outputs = len(outputs) // 2
        return self._from_cuts(sample.values, outputs, ours, work)

    def _from_cuts(self, inputs: Mapping[str, Value], names: Sequence[str], ours: Tensors, work: Work) -> Dump:
        """A device that fails on many outputs is asked for fewer at a time. The last go together."""
        left, values, entries = list(names), dict[str, Array](), dict[str, Entry]()
        while left:
            wanted = left[-int(min(self._most_outputs, len(left))) :]
            cut = self._cutter.cut(inputs, wanted, {**arrays(inputs), **{name: ours[name] for name in wanted}})
            feeds = {theirs: inputs[name] for name, theirs in cut.inputs.items()}
            try:
                shown = self.ask(cut.content, feeds, cut.outputs, ours, work)
            except Crash:
                if len(wanted) == 1:
                    raise
                self._most_outputs = len(wanted) // 2
                continue
            values, entries, left = {**shown.values, **values}, {**shown.entries, **entries}, left[: -len(wanted)]
        return Dump(Kind.STORED, Tensors(values), entries=entries)

    @cached_property
    def _cutter(self) -> Cutter[Any]:
        return cutter_of(self.graph)
