"""The fewest layers of a float16 model that must compute in float32, so that nothing overflows or underflows."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, replace

import numpy as np

from mslite_tool.diagnosis.experiments.engine import Edit, Engine
from mslite_tool.diagnosis.experiments.study import Case, Study
from mslite_tool.diagnosis.metrics import measure
from mslite_tool.diagnosis.outputs.error import GOOD
from mslite_tool.graph import Array, Graph, Layer, Node, is_float
from mslite_tool.graph.rewrite import Draft, renamed, rewrite
from mslite_tool.remedies.steps import Change, Kind, Price, Step
from mslite_tool.remedies.sums import MOST, operands_of_sums, peak_of_sums
from mslite_tool.runtime.executor import Executor, Options
from mslite_tool.runtime.half_precision import to_half_precision, to_single_precision
from mslite_tool.runtime.survey import survey

_LEAST = float(np.finfo(np.float16).smallest_normal)
_HEADROOM = 2  # Other samples may give values this many times larger.
_HARM = GOOD / 8  # A smaller error is harmless: rounding one tensor to 11 bits stays below it.
_ROUNDING = 2.0**-10  # A constant whose relative error exceeds this has left float16's range.


def is_float16(graph: Graph) -> bool:
    is_imitated = any(node.op == "round_to_half" for layer in graph.layers for node in layer.nodes)
    return is_imitated or any(each.dtype == np.float16 for each in graph.tensors.values())


@dataclass(frozen=True)
class _Trouble:
    tensor: str
    layers: frozenset[Layer]  # The layers that must be in float32 to fix it.
    text: str
    case: Case  # The case that shows it most.


class Float16:
    """A float16 model as GPUs and NPUs run it, with each layer's result and sums in float16."""

    def __init__(self, study: Study, source: Graph) -> None:
        self._study, self.graph = study, study.simulation.graph
        surveyed = survey(graph := self.graph, study.cases[0].sample.values)
        self.halves = {name for name, each in surveyed.operands.items() if each.dtype == np.float16}
        layers = [each for each in graph.layers if graph.varies(each)]
        # If only the weights are float16, the device chooses the precision, and runs every layer in float16.
        self.is_typed = any(name in self.halves for each in layers for name in each.outputs)
        self._wide = {x for x in layers if self.is_typed and self.halves.isdisjoint(x.outputs)}
        self._macs = {layer: surveyed.cost(layer).macs for layer in layers}
        self.originals = dict(_out_of_range(graph, source))
        self._single = to_single_precision(graph)
        self._tensors, self.sums = self._troubles()

    def keeping(self, layers: Set[Layer], originals: Iterable[str] | None = None) -> Graph:
        """The model with `layers` in float32, and the float model's values for constants that float16 cannot hold."""
        kept = {each.name for each in (*layers, *self._wide)}
        values = {name: self.originals[name] for name in (self.originals if originals is None else originals)}
        data = {name: each.data for name, each in self._single.tensors.items() if each.data is not None}

        def restored(layer: Layer, draft: Draft) -> list[Node]:
            """The importer may have given the nodes a widened copy of a constant, so they are matched by value."""
            own = [name for name in layer.inputs if name in values and layer.name in kept]
            copies = (x for x in layer.reads if x in data)
            pairs = ((x, y) for x in copies for y in own if np.array_equal(data[x], data[y]))
            return renamed(layer.nodes, {name: draft.constant(values[stored]) for name, stored in pairs})

        return to_half_precision(rewrite(self._single, restored), kept)

    def price(self, layers: Set[Layer]) -> Price:
        return Price(
            sum(self._macs.get(each, 0) for each in {*layers, *self._wide}) / max(sum(self._macs.values()), 1), 0
        )

    def step(self) -> Step | None:
        """The layers to keep in float32.

        Each trouble is tried with all others fixed, and is fixed only if it does harm.
        """
        constants = [self._constant_trouble(name) for name in self.originals]
        all_kept = frozenset[Layer]().union(*(each.layers for each in (*self._tensors, *self.sums, *constants)))
        floor = self._study.error_of(self.keeping(all_kept))
        found = [*self.sums, *self._harmful(all_kept), *self._needed(constants, all_kept, floor)]
        layers = frozenset[Layer]().union(*(each.layers for each in found))
        if (error := self._study.error_of(self.keeping(layers))) > max(2 * floor, GOOD):  # some do harm only together
            found, layers, error = [*self.sums, *self._tensors, *constants], all_kept, floor
        reasons = {layer: each.text for each in reversed(found) for layer in each.layers}
        in_order = sorted(layers - self._wide, key=self.graph.positions.__getitem__)
        changes = tuple(Change(Kind.FLOAT, x, None, x.label, f"float32, since {reasons[x]}") for x in in_order)
        return Step("float32", changes, self.price(layers), error, layers=tuple(in_order)) if in_order else None

    def _troubles(self) -> tuple[list[_Trouble], list[_Trouble]]:
        """The tensors and the sums that leave float16's range, in a run in float32."""
        graph, study, exact = self.graph, self._study, self.keeping(set(self._macs))
        layers = [each for each in self._macs if each not in self._wide]
        sums = {node: layer for layer in layers for node in layer.nodes if operands_of_sums(node)}
        names = [name for layer in layers for name in layer.outputs if name not in graph.outputs]
        constants = {name: each.data for name, each in self._single.tensors.items() if each.data is not None}
        watched = dict.fromkeys((*names, *(x for node in sums for x in operands_of_sums(node) if x not in constants)))
        executor = Executor(replace(exact, outputs=tuple(watched)), options=Options(study.work.threads))
        worst: dict[str | Node, tuple[float, _Trouble]] = {}

        def note(key: str | Node, size: float, trouble: _Trouble) -> None:
            worst[key] = max(worst.get(key, (0, trouble)), (size, trouble), key=lambda each: each[0])

        for done, case in enumerate(study.cases):
            study.work.report("measuring the ranges", done, len(study.cases))
            values = executor.run(case.sample.fed_to(exact, graph), study.work.cancel)
            for name in (x for x in names if isinstance(y := values.get(x), np.ndarray) and is_float(y.dtype)):
                sizes, around = np.abs(np.nan_to_num(np.asarray(values[name]), posinf=0, neginf=0)), self._around(name)
                if _HEADROOM * (peak := float(sizes.max(initial=0))) > MOST:
                    note(name, peak, _Trouble(name, around, f"{name!r} reaches {peak:.3g}", case))
                elif (least := float(sizes.min(initial=_LEAST, where=sizes > 0))) < _LEAST:
                    share = np.count_nonzero(sizes < _LEAST) / sizes.size - math.log(least) / 1e3
                    note(name, share, _Trouble(name, around, f"{name!r} falls to {least:.3g}", case))
            for node, layer in sums.items():
                operands = (np.asarray(constants.get(x, values.get(x)), np.float32) for x in operands_of_sums(node))
                if MOST < (peak := peak_of_sums(node, layer, *operands)) < math.inf:
                    text = f"a sum in {layer.label} reaches {peak:.3g}"
                    note(node, peak, _Trouble(layer.outputs[0], frozenset([layer]), text, case))
        return tuple([x for key, (_, x) in worst.items() if isinstance(key, kind)] for kind in (str, Node))  # type: ignore[return-value]

    def _harmful(self, all_kept: frozenset[Layer]) -> Iterator[_Trouble]:
        study, model = self._study, self.keeping(all_kept)
        taps = {each.tensor for each in self._tensors}
        engine = Engine(model, lambda stage: stage, Options(study.work.threads), study.work, taps)
        for done, case in enumerate(study.cases):
            study.work.report("trying the layers", done, len(study.cases))
            own = [each for each in self._tensors if each.case is case]
            known = engine.run(case.sample.fed_to(model, self.graph), shows_taps=True) if own else {}
            for each in own:
                values = engine.run({}, [Edit(taps={each.tensor: _in_float16})], known)
                if not study.error_between(case, values, known) < _HARM:
                    yield each

    def _needed(self, constants: Sequence[_Trouble], all_kept: frozenset[Layer], floor: float) -> Iterator[_Trouble]:
        """Equal constants, such as the epsilons of all the norms, are tried together."""
        alike: dict[bytes, list[_Trouble]] = {}
        for each in constants:
            alike.setdefault(self.originals[each.tensor].tobytes(), []).append(each)
        for group in alike.values():
            others = self.originals.keys() - {each.tensor for each in group}
            if not self._study.error_of(self.keeping(all_kept, others)) < math.hypot(floor, _HARM):
                yield from group

    def _constant_trouble(self, name: str) -> _Trouble:
        value = self.originals[name].flat[np.abs(self.originals[name]).argmax()]
        return _Trouble(
            name, self._around(name), f"float16 cannot hold the {value:.3g} of {name!r}", self._study.cases[0]
        )

    def _around(self, name: str) -> frozenset[Layer]:
        layers = (self.graph.producers.get(name), *self.graph.consumers.get(name, ()))
        return frozenset(each for each in layers if each and each in self._macs and not each.bodies)


def _in_float16(values: Array) -> Array:
    """The values rounded to float16. Those within `_HEADROOM` of its limit overflow too."""
    rounded = values.astype(np.float16).astype(values.dtype)
    return np.where(_HEADROOM * np.abs(values) > MOST, np.copysign(np.inf, values), rounded)


def _out_of_range(graph: Graph, source: Graph) -> Iterator[tuple[str, Array]]:
    """The float model's values for the constants that converting has flushed or capped. Converters keep the names."""
    namesakes = {layer.name: layer for layer in source.layers}
    for layer in graph.layers:
        other = namesakes.get(layer.name)
        partners = dict(zip(layer.inputs, other.inputs, strict=False)) if other and other.type == layer.type else {}
        for name in layer.inputs:
            ours, theirs = graph.tensors[name].data, source.tensors.get(partners.get(name, name))
            if ours is None or theirs is None or theirs.data is None or theirs.data.dtype != np.float32:
                continue
            is_extreme = not _LEAST < np.abs(theirs.data).max(initial=0) < MOST / 8  # some converters cap at 10,000
            if (
                is_extreme
                and ours.shape == theirs.data.shape
                and not measure(ours.astype(np.float16), theirs.data).relative_l2 < _ROUNDING
            ):
                yield name, theirs.data
