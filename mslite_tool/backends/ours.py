"""Our own executor: on its kernels, or on the NumPy references of its ops."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import kernels_cy
from mslite_tool.backends.base import Backend, RunOptions
from mslite_tool.graph import Graph, Value
from mslite_tool.runtime.executor import Executor, Options
from mslite_tool.runtime.profile import Profile
from mslite_tool.runtime.trace import run_unfused
from mslite_tool.runtime.work import Work


class Ours(Backend):
    name = "mslite-tool"
    exposes = resumes = True
    reads_file = False
    uses_kernels = True

    def __init__(self, graph: Graph, options: RunOptions) -> None:
        super().__init__(graph, options)
        self.executor = Executor(
            graph, None, Options(options.threads, options.fuse and self.uses_kernels, self.uses_kernels)
        )
        if self.uses_kernels:
            self.title = f"{self.name}'s kernels ({kernels_cy.isa()}{'' if options.fuse else ', unfused'})"

    def run(self, inputs: Mapping[str, Value], names: Sequence[str] | None = None) -> Mapping[str, Value]:
        return self.executor.run(inputs) if names is None else self.show(inputs, names, Work())

    def show(self, inputs: Mapping[str, Value], names: Sequence[str] | None, work: Work) -> Mapping[str, Value]:
        if names is None:
            return self.executor.run(inputs, work.cancel)
        return run_unfused(self.graph, inputs, names, replace(work, threads=self.threads), self.uses_kernels)

    def profile(self, inputs: Mapping[str, Value], work: Work) -> Profile:
        return self.executor.profile(inputs, work.cancel)


class NumPyOps(Ours):
    name = "reference"
    title = "NumPy reference"
    uses_kernels = False
