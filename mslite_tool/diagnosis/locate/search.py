"""Close in on a fault in a runtime that shows only the tensors that it is asked for, a few a run."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mslite_tool.backends import Backend, Dump
from mslite_tool.diagnosis.align import namesakes
from mslite_tool.diagnosis.comparison import Comparison, computing
from mslite_tool.diagnosis.cuts import best_cuts
from mslite_tool.diagnosis.layers import Culprit, TensorCheck, check_layers
from mslite_tool.diagnosis.rounding import Grade, describe
from mslite_tool.diagnosis.settings import Settings
from mslite_tool.graph import Layer
from mslite_tool.runtime.trace import Tensors
from mslite_tool.text import some

_CUTS = 7  # a run then leaves an eighth of the suspects, and shows eight tensors with the one that fails
_MOST_LOOKS = 30  # enough for a million layers, and for a fusion of five


@dataclass(frozen=True)
class Location:
    """The least that still shows the fault, or else what comes nearest to one."""

    comparison: Comparison  # with the tensors that have been shown
    check: TensorCheck
    layers: tuple[Layer, ...]  # that may hold it
    hidden: tuple[str, ...] = ()  # tensors among them that cannot be shown without the fault going away
    is_steady: bool = True  # whatever was shown twice was the same, so the runs fit together

    @property
    def is_wrong(self) -> bool:
        return self.check.has_grade(Grade.WRONG)

    @property
    def culprit(self) -> Culprit:
        """The quantisers around a layer run as part of it."""
        return Culprit.within(computing(self.layers), self.check, is_twin=False)

    @property
    def place(self) -> str:
        layers = some(layer.name for layer in computing(self.layers))
        if self.hidden:
            fused = "fused" if computing(self.layers) == self.layers else "fused with the quantisers"
            return f"The fault needs {layers} {fused}: it goes away when {self.hidden[0]!r} is made an output."
        return f"It goes wrong in {layers}."


def checks_of(comparison: Comparison, settings: Settings, names: Sequence[str] | None = None) -> Sequence[TensorCheck]:
    return check_layers(comparison, describe(comparison, settings.precision), settings.thresholds, names).checks


def most_suspect(checks: Iterable[TensorCheck]) -> TensorCheck | None:
    """The first that is wrong, or else the one that rounding explains least well."""
    suspects = [each for each in checks if each.span and each.has_grade(Grade.WRONG, Grade.DOUBTFUL, Grade.LOOSE)]
    wrong = (each for each in suspects if each.has_grade(Grade.WRONG))
    return next(wrong, None) or max(suspects, key=lambda each: each.excess, default=None)


def close_in(comparison: Comparison, suspect: TensorCheck, runtime: Backend, settings: Settings) -> Location | None:
    """None if the fault comes and goes by itself."""
    search, found = _Search(runtime, settings), Location(comparison, suspect, suspect.span)
    doubted: list[str] = []  # shown together, they made the fault go away
    for _ in range(_MOST_LOOKS):
        cuts = _cuts(found, doubted, runtime) or _cuts(found, None, runtime)
        if not cuts or found.check.has_grade(Grade.EXACT, Grade.ROUNDING):
            break
        if narrower := search.look(found, cuts):
            found, doubted = narrower, [name for name in doubted if name not in cuts]
        elif len(cuts) > 1:
            doubted = cuts
        elif found.hidden or search.look(found, []):
            found, doubted = replace(found, hidden=(*found.hidden, *cuts)), []
        else:
            return None
    inside = {name for layer in found.layers for name in layer.outputs}
    return replace(found, hidden=tuple(name for name in found.hidden if name in inside))


def can_show(comparison: Comparison, runtime: Backend, name: str) -> bool:
    return comparison.is_telling(name) and runtime.can_cut_at(comparison.ours[name])


def _cuts(found: Location, among: Sequence[str] | None, runtime: Backend) -> list[str]:
    def may_show(name: str) -> bool:
        is_new = name not in found.hidden and name not in found.comparison.dump.values
        return is_new and (among is None or name in among) and can_show(found.comparison, runtime, name)

    return best_cuts(found.layers, _CUTS if among is None else max(len(among) // 2, 1), may_show)


@dataclass(frozen=True)
class _Search:
    runtime: Backend
    settings: Settings

    def look(self, found: Location, cuts: Sequence[str]) -> Location | None:
        """Where the fault is with `cuts` shown; None if it has gone."""
        before, name = found.comparison, found.check.name
        before.work.close_in(found.layers)
        shown = self.runtime.dump(before.sample, [*cuts, name], before.ours, before.work)
        after = _with(before, shown, shown.values)
        checks = checks_of(after, self.settings, list(shown.values))
        suspect = most_suspect(checks) or next(each for each in checks if each.name == name)
        is_same = np.array_equal(before.dump.values[before.pairs[name].theirs], shown.values[name], equal_nan=True)
        if not is_same and _fails(found.check) and not suspect.has_grade(Grade.WRONG):
            (again,) = checks_of(_with(before, shown, [name]), self.settings, [name])
            if not _fails(again):
                return None
        clean = (each for each in checks if each is not suspect and not _fails(each) and _fails(suspect))
        cleared = {layer for each in clean for layer in each.span}
        layers = tuple(layer for layer in suspect.span if layer in found.layers and layer not in cleared)
        return Location(after, suspect, layers or suspect.span, found.hidden, found.is_steady and is_same)


def _fails(check: TensorCheck) -> bool:
    return not (check.assessment and check.assessment.passes)


def _with(comparison: Comparison, shown: Dump, names: Iterable[str]) -> Comparison:
    old, names = comparison.dump, list(names)
    values = Tensors({**old.values, **{name: shown.values[name] for name in names}})
    dump = replace(old, values=values, entries={**old.entries, **shown.entries})
    pairs = {**comparison.pairs, **namesakes(comparison.graph, comparison.ours, shown, names)}
    return replace(comparison, dump=dump, pairs={name: pairs[name] for name in comparison.ours if name in pairs})
