"""Close in on a fault in a runtime that shows only the tensors that it is asked for, a few a run."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from mslite_tool.diagnosis.align import Match, Pair, arrangements
from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.cuts import best_cuts
from mslite_tool.diagnosis.layers import TensorCheck, Thresholds, check_layers
from mslite_tool.diagnosis.numerics import Precision, describe
from mslite_tool.graph import Array, Layer
from mslite_tool.runtime.trace import Tensors

_CUTS = 7  # a run then leaves an eighth of the suspects, and shows eight tensors with the one that fails

Show = Callable[[Sequence[str]], Mapping[str, Array]]


@dataclass(frozen=True)
class Sighting:
    """The least that still shows the fault."""

    comparison: Comparison
    check: TensorCheck  # of the tensor that shows it
    layers: tuple[Layer, ...]  # that may hold it
    hidden: str | None = None  # the tensor among them that cannot be shown without the fault going away


def close_in(comparison: Comparison, failed: TensorCheck, show: Show, precision: Precision | None) -> Sighting:
    """`failed` is a check of `comparison` that does not pass, and `show` runs the reference again."""
    search = _Search(comparison, show, precision)
    found = Sighting(comparison, failed, failed.span)
    while cuts := best_cuts(found.layers, _CUTS, partial(search.is_worth_showing, found=found)):
        comparison.work.report(f"closing in among {len(found.layers):,} layers", 0, 0)
        if narrower := search.look(found, cuts):
            found = narrower
        else:
            return search.hiding(found, cuts)
    return found


class _Search:
    def __init__(self, comparison: Comparison, show: Show, precision: Precision | None) -> None:
        self._graph, self._ours, self._show, self._precision = comparison.graph, comparison.ours, show, precision
        self._tried: set[str] = set()

    def is_worth_showing(self, name: str, found: Sighting) -> bool:
        return name not in self._tried and name != found.check.name and found.comparison.is_telling(name)

    def look(self, found: Sighting, cuts: Sequence[str]) -> Sighting | None:
        """Where the fault is with `cuts` shown; None if it has gone."""
        self._tried.update(cuts)
        before, names = found.comparison, [*cuts, found.check.name]
        shown = self._show(names)
        values = {name: before.dump.values[name] for name in before.dump.values} | dict(shown)
        pairs = {**before.pairs, **{name: self._pair(name, value) for name, value in shown.items()}}
        dump = replace(before.dump, values=Tensors(values))
        comparison = replace(before, dump=dump, pairs={name: pairs[name] for name in self._ours if name in pairs})
        checks = check_layers(comparison, describe(comparison, self._precision), Thresholds(), names).checks
        if (failed := next((each for each in checks if each.ruling and not each.ruling.passes), None)) is None:
            return None
        cleared = {layer for each in checks if each.ruling and each.ruling.passes for layer in each.span}
        suspects = [layer for layer in failed.span if layer in found.layers and layer not in cleared]
        # What the reference made of the fault is of no use as an input to later checks.
        spoilt = [each.name for each in checks if each is not failed and not (each.ruling and each.ruling.passes)]
        return Sighting(comparison.without(spoilt), failed, tuple(suspects) or failed.span)

    def hiding(self, found: Sighting, cuts: list[str]) -> Sighting:
        """Halve `cuts` until one is left whose showing alone takes the fault away."""
        is_confirmed = True
        while len(cuts) > 1:
            half = cuts[: len(cuts) // 2]
            is_confirmed = self.look(found, half) is None
            cuts = half if is_confirmed else cuts[len(half) :]
        if not is_confirmed and self.look(found, cuts):
            return found
        around = [self._graph.producers[cuts[0]], *self._graph.consumers.get(cuts[0], ())]
        return replace(found, layers=tuple(dict.fromkeys(around)), hidden=cuts[0])

    def _pair(self, name: str, value: Array) -> Pair:
        return Pair(name, Match.NAME, next(iter(arrangements(self._ours.shape(name), value.shape)), None))
