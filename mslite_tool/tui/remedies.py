"""Changes to a model's quantisers, tried in a simulation: layers that are kept in float, or the choices of a repair."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from mslite_tool.backends.other_model import OtherModel
from mslite_tool.diagnosis.experiments.simulation import Form
from mslite_tool.diagnosis.experiments.study import Study
from mslite_tool.errors import InputError
from mslite_tool.graph import Layer
from mslite_tool.remedies.costs import Costs, Widened
from mslite_tool.remedies.job import Outcome
from mslite_tool.remedies.steps import Change, Kind, Price
from mslite_tool.repairing.job import Wanted, repair_session
from mslite_tool.repairing.studies import study_of
from mslite_tool.reports.repair import leading_changes, summary
from mslite_tool.runtime.work import Work
from mslite_tool.session import Session
from mslite_tool.text import plural, some

_WORDS = {Kind.PER_CHANNEL: "scales", Kind.EQUALISED: "scales", Kind.ROUNDING: "rounded"}


@dataclass(frozen=True)
class Remedy:
    title: str
    steps: tuple[tuple[str, str], ...]  # what is changed, and how
    by_layer: Mapping[str, str]  # that in a word
    before: float  # the outputs' error, relative to their spread
    after: float
    evidence: str  # the samples that those are of
    price: Price
    kept: frozenset[str] = frozenset()  # the layers that the user has put in float


class Remedies:
    """They are of the model as it is in its file."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._study: Study | None = None

    def in_float(self, names: Collection[str], work: Work) -> Remedy:
        """Without the quantisers of the layers' weights and results, and of the inputs that they alone read."""
        self._require_float_model()
        if not self._study:
            self._study = study_of(self._session, work)
            work.finish()
        simulation, costs = self._study.simulation, Costs(self._study)
        layers = [each for each in simulation.graph.layers if each.name in names]
        undone = {*costs.undone_with(frozenset(layers)), *(x for x in simulation.quantisers if x.layer in layers)}
        if not undone:
            raise InputError(f"there is no quantiser to undo in {some(sorted(names), 3)}")
        before, after = Study(simulation, self._study.cases, work).errors(
            [simulation.as_is, simulation.as_is | dict.fromkeys(undone, Form.FLOAT)]
        )
        return Remedy(
            f"With {layers[0].name if len(layers) == 1 else plural(len(layers), 'layer')} in float",
            tuple((each.name, "float") for each in layers),
            dict.fromkeys(names, "float"),
            before,
            after,
            plural(len(self._study.cases), "sample"),
            costs.price(Widened(frozenset(undone))),
            frozenset(names),
        )

    def repaired(self, work: Work) -> Remedy:
        self._require_float_model()
        if self._session.sample.random:
            raise InputError("repair needs real samples: give a folder of them with --input")
        found, _ = repair_session(self._session, Wanted(), work)
        if found.outcome in (Outcome.GOOD, Outcome.UNHELPED):
            raise InputError(summary(found)[1])
        changes = [each for step in found.steps for each in step.changes]
        words = {self._layer_of(each).name: _WORDS.get(each.kind, each.kind.value) for each in changes}
        words |= {layer.name: "float" for step in found.steps for layer in step.layers}
        evidence = (
            plural(len(found.held_out), "held-out sample") if found.held_errors else plural(found.searched, "sample")
        )
        steps = tuple((where, what) for where, what, _ in leading_changes(found)[0])
        return Remedy("With the repair", steps, words, *found.errors, evidence, found.steps[-1].price)

    def _require_float_model(self) -> None:
        if not isinstance(self._session.reference, OtherModel):
            raise InputError("this needs the float model as the reference; R opens it")

    def _layer_of(self, change: Change) -> Layer:
        """The quantiser of an input counts for its first reader."""
        return change.layer or self._session.graph.consumers[change.tensor or ""][0]
