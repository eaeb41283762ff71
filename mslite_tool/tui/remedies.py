"""Changes to a model's quantisers, tried in a simulation: those that the user picks, and those of a search."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from mslite_tool.backends.other_model import OtherModel
from mslite_tool.errors import InputError
from mslite_tool.graph import Graph
from mslite_tool.remedies.by_hand import HandChange
from mslite_tool.remedies.job import Outcome, Repair
from mslite_tool.remedies.steps import Kind
from mslite_tool.repairing.job import Repairer, Wanted
from mslite_tool.reports.repair import measure_of, score_change, shown, summary
from mslite_tool.runtime.work import Work
from mslite_tool.session import Session

MORE_FLOAT = "press X again, and give a larger budget"
_WORDS = {Kind.PER_CHANNEL: "scales", Kind.EQUALISED: "scales", Kind.ROUNDING: "rounded"}


@dataclass(frozen=True)
class Remedy:
    """All the changes so far: the result of a search, if there was one, and then the user's own."""

    graph: Graph
    repair: Repair
    searched: tuple[Wanted, Repair] | None = None
    changes: tuple[HandChange, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def errors(self) -> tuple[float, float]:
        """Before and after, always on all the samples, so that one change can be compared with the next."""
        return self.repair.errors if self.repair.goes_by_runtime else self.repair.overall_errors

    @property
    def figures(self) -> tuple[float, float]:
        """The same as they are shown: for generated texts, as the mean KL."""
        before, after = self.errors
        return shown(self.repair, before), shown(self.repair, after)

    @property
    def effect(self) -> str:
        """On the task's metric if there is one, and on the error."""
        repair, (before, after) = self.repair, self.figures
        whose = "worst output's " * (len(repair.cases[0].right) > 1)
        text = f"the {whose}{measure_of(repair)[0]} goes from {before:.2g} to {after:.2g}"
        if repair.judge and repair.score_after:
            return f"{score_change(repair.judge.before, repair.score_after)}, and {text}"
        return text

    @cached_property
    def by_layer(self) -> Mapping[str, str]:
        """A word for each layer that is changed. The quantiser of an input counts for its first reader."""
        changes = (each for step in self.repair.steps for each in step.changes)
        found = {
            (each.layer or self.graph.consumers[each.tensor or ""][0]).name: _WORDS.get(each.kind, each.kind.value)
            for each in sorted(changes, key=lambda each: (each.kind in (Kind.FLOAT, Kind.WIDER), each.gain))
        }
        return found | {layer.name: "float" for layer in self.repair.float_layers}


class Remedies:
    """They apply to the model as it is in its file, without the edits of hints."""

    def __init__(self, session: Session) -> None:
        self._session, self._work = session, Work(session.threads)
        self._repairer: Repairer | None = None
        self._history: list[Remedy | None] = [None]

    @property
    def current(self) -> Remedy | None:
        return self._history[-1]

    def undo(self) -> None:
        self._history.pop()

    def toggle(self, change: HandChange, work: Work) -> None:
        """A second time, it takes float or more bits back, and goes on from one new range to all that misfit."""
        old = self.current
        changes, searched = (old.changes, old.searched) if old else ((), None)
        if change.kind is Kind.RANGE:
            kept, added = changes, [HandChange(Kind.RANGE) if change in changes else change]
        else:
            kept = tuple(x for x in changes if x.kind is Kind.RANGE or replace(x, kind=change.kind) != change)
            added = [change] * (change not in changes)
        if not (kept or added or searched):
            self._history.append(None)
            return
        with self._repairing(work) as repairer:
            if old and kept == changes:
                found = repairer.by_hand(old.repair, added)
            else:
                found = repairer.by_hand(searched[1] if searched else None, [*kept, *added])
        self._history.append(Remedy(self._session.graph, found, searched, (*kept, *added)))

    def search(self, budget: Wanted, work: Work) -> None:
        """It starts from the model in the file, so it takes the place of the changes so far."""
        with self._repairing(work) as repairer:
            found, warnings = repairer.search(budget)
        if found.outcome in (Outcome.GOOD, Outcome.UNHELPED):
            raise InputError(summary(found, MORE_FLOAT)[1])
        self._history.append(Remedy(self._session.graph, found, (budget, found), (), tuple(warnings)))

    def write_model(self, remedy: Remedy, path: Path, work: Work) -> Remedy:
        """Returns it with the figures of the file."""
        with self._repairing(work) as repairer:
            found, warnings = repairer.write_model(remedy.repair, path)
        return replace(remedy, repair=found, warnings=tuple(warnings))

    def write_recipe(self, remedy: Remedy, path: Path, work: Work) -> Remedy:
        """A quantising tool can be told less than a file can hold, so the changes are made again within that."""
        budget, found = remedy.searched[0] if remedy.searched else Wanted(), None
        if budget.max_int16 or any(each.kind is Kind.WIDER for each in remedy.changes):
            raise InputError("a recipe cannot hold more bits: write the model itself")
        with self._repairing(work) as repairer:
            if remedy.searched:
                found, warnings = repairer.search(replace(budget, recipe=path))
                if not found.is_written:
                    raise InputError(f"no recipe was written, since in one {summary(found, MORE_FLOAT)[1]}")
            if remedy.changes or not found:
                found = repairer.by_hand(found, remedy.changes, for_recipe=True)
                warnings = repairer.write_recipe(found, path)
        return replace(remedy, repair=found, warnings=tuple(warnings))

    @contextmanager
    def _repairing(self, work: Work) -> Iterator[Repairer]:
        if not isinstance(self._session.reference, OtherModel):
            raise InputError("this needs the float model as the reference; R opens it")
        with self._work.as_part_of(work):
            self._repairer = self._repairer or Repairer(self._session, self._work)
            yield self._repairer
