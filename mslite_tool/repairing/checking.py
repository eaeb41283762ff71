"""A repaired model, read back from its bytes and put to the target."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from mslite_tool import targets
from mslite_tool.diagnosis.experiments.study import Study
from mslite_tool.errors import ModelError
from mslite_tool.graph import Graph
from mslite_tool.importers import read_model
from mslite_tool.quantisation.quantisers import Quantiser
from mslite_tool.remedies.costs import Costs
from mslite_tool.remedies.progress import Progress
from mslite_tool.remedies.steps import Kind
from mslite_tool.session import Session
from mslite_tool.targets import Fit, Problem
from mslite_tool.tensorio.writing import atomic_file

_MOST_SEARCHES = 4  # before a whole kind of change is given up


@contextmanager
def read_back(content: bytes, like: Graph) -> Iterator[Graph]:
    with TemporaryDirectory() as folder:
        with atomic_file(copy := Path(folder, "repaired").with_suffix(like.format.suffix)) as file:
            file.write(content)
        try:
            yield read_model(copy, like.signature.name if like.signature else None)
        except ModelError as error:
            cause = str(error).removeprefix(f"{copy}: ")
            raise ModelError(f"the repaired model does not run, so it was not written: {cause}") from error


class TargetGuard:
    """It keeps a repair to what the target runs."""

    def __init__(self, name: str, study: Study) -> None:
        self._name, self._study, self._model = name, study, study.simulation.model
        self._has_float_unit, self.warnings = targets.has_float_unit(name), list[str]()
        self._before = self._fit(self._model)
        if grave := next((each for each in self._before.problems if each.is_grave), None):
            raise ModelError(f"{self._told(grave)}, so no repair would help there; inspect --target lists all")

    @classmethod
    def of(cls, session: Session, study: Study) -> TargetGuard | None:
        return cls(name, study) if (name := session.request.settings.target) else None

    def objections(self, content: bytes, done: Progress, costs: Costs) -> set[tuple[Kind, Quantiser]]:
        """The changes to bar, if the target refuses the result: those around its types of layer, or else all."""
        if not (problems := self._new_problems(content, spares_cpu=bool(done.widened.undone))):
            return set()
        made = {Kind.WIDER: done.widened.wider, Kind.FLOAT: done.has_had(Kind.FLOAT)}
        made[Kind.PER_CHANNEL] = done.has_had(Kind.PER_CHANNEL)
        if (kind := next((each for each in made if made[each]), None)) is None:
            raise ModelError(f"nothing was written, since after the repair {self._told(problems[0])}")
        self.warnings.append(f"A change of the kind '{kind}' was left out, since with it {self._told(problems[0])}.")
        types = {each.op for each in problems}
        near = {each for each, layers in costs.around.items() if any(layer.type in types for layer in layers)}
        is_narrow = len(self.warnings) < _MOST_SEARCHES and not near.isdisjoint(made[kind])
        return {(kind, each) for each in (near if is_narrow else costs.around)}

    def require_runs(self, content: bytes) -> None:
        if problems := self._new_problems(content, spares_cpu=True):
            raise ModelError(f"nothing was written, since after the repair {self._told(problems[0])}")

    def _new_problems(self, content: bytes, spares_cpu: bool) -> list[Problem]:
        """Float is known to cost an NPU's place, but more bits must not. Names change with the file, so types count."""
        with read_back(content, self._model) as written:
            found = self._fit(written).problems
        more = Counter((x.kind, x.op) for x in found) - Counter((x.kind, x.op) for x in self._before.problems)
        counts_cpu = not (spares_cpu or self._has_float_unit)
        kept = (x for x in found if x.is_grave or (counts_cpu and x.kind is targets.Kind.CPU))
        return [each for each in kept if more[each.kind, each.op]]

    def _fit(self, graph: Graph) -> Fit:
        return targets.assess(
            self._name, graph, self._study.cases[0].sample.fed_to(graph, self._model), self._study.work
        )

    def _told(self, problem: Problem) -> str:
        return f"{self._before.title} fails on {problem.op or 'the model'} ({problem.text})"
