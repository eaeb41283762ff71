"""The model and the loaded sample, under the edits that hints carry."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mslite_tool.diagnosis import Hint
from mslite_tool.errors import InputError
from mslite_tool.graph import Graph
from mslite_tool.tensorio.feeds import Sample


class Edits:
    """An edit names nodes of the graph that its hint was found on, so each graph is kept."""

    def __init__(self, graph: Graph, sample: Sample) -> None:
        self._graphs, self._samples = [graph], [sample]
        self.hints: tuple[Hint, ...] = ()

    @property
    def graph(self) -> Graph:
        return self._graphs[-1]

    @property
    def sample(self) -> Sample:
        return self._samples[-1]

    @property
    def changes_inputs(self) -> bool:
        return len(self._samples) > 1

    def load(self, sample: Sample) -> None:
        """Edits of the inputs go with the sample that they were made for."""
        self._samples = [sample]
        self.hints = tuple(each for each in self.hints if each.edit and each.edit.rule)

    def apply(self, hint: Hint, can_change_inputs: bool) -> None:
        """A reference that computes would get the changed inputs too, and nothing would be learnt."""
        edit, sample = hint.edit, self.sample
        assert edit
        if edit.after or (edit.inputs and not can_change_inputs):
            raise InputError("this hint is about the code around the model, so there is nothing in it to edit")
        if edit.rule:
            self._graphs.append(edit.applied(self.graph))
        else:
            tensors, old = self.graph.tensors, sample.values
            values = {name: tensors[name].stored(x, np.asarray(old[name]).dtype) for name, x in edit.inputs.items()}
            self._samples.append(replace(sample, values=old | values, unquantised={}, pictures={}))
        self.hints += (hint,)

    def undo(self) -> None:
        edit, self.hints = self.hints[-1].edit, self.hints[:-1]
        (self._graphs if edit and edit.rule else self._samples).pop()
