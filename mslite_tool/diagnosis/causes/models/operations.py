"""Follow a PyTorch module op by op, to the line at which it diverges from the file.

The ops' results are matched with the span's tensors by value. The difference ends at the first of theirs that mends
the span when it is put in place of one of ours, and it starts at the last ones that match.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, cached_property

import numpy as np

from mslite_tool.backends import Operation
from mslite_tool.diagnosis.align import arrangements
from mslite_tool.diagnosis.causes.contest import FAR_BETTER
from mslite_tool.diagnosis.causes.experiment import Experiment
from mslite_tool.diagnosis.causes.hints import Finding, Hint, HintKind
from mslite_tool.diagnosis.causes.models.frozen import why_frozen
from mslite_tool.diagnosis.causes.models.in_code import module_around
from mslite_tool.diagnosis.experiments.engine import Edit
from mslite_tool.diagnosis.metrics import measure, sketch
from mslite_tool.errors import Error
from mslite_tool.graph import Array, Layer, Node, Shape
from mslite_tool.graph.rewrite import Draft, renamed
from mslite_tool.graph.spans import layers_behind
from mslite_tool.ops import OPS, make_node
from mslite_tool.ops.attention import MASK
from mslite_tool.quantisation.levels import only_converts
from mslite_tool.text import plural, some

# If the steps lead back to an unmatched input, they are reported only if they span at most this many lines.
_FEW_LINES = 3
# Each of the module's results is tried in place of this many of our tensors, for each way of ranking them.
_NEAREST = 3


def op_by_op(experiment: Experiment) -> Finding | None:
    """A cause if the file lacks a step or has frozen one; otherwise the place where module and file diverge."""
    comparison, culprit = experiment.comparison, experiment.culprit
    if comparison.dump.operations is None or not culprit.span:
        return None
    with suppress(Error):
        path = module_around(comparison, culprit.check)
        return _Parting(experiment, path, comparison.dump.operations(path)).finding()
    return None


class _Parting:
    def __init__(self, experiment: Experiment, path: str, operations: Sequence[Operation]) -> None:
        self._experiment, self._path, self._operations = experiment, path, operations
        self._constants = {
            name: x.data for name, x in experiment.survey.operands.items() if x.data is not None and not x.quant
        }
        self._ours, self._by_size = {**self._constants, **experiment.values}, dict[int, list[str]]()
        for name, values in self._ours.items():
            self._by_size.setdefault(values.size, []).append(name)
        self._tolerance = min(
            2 * (experiment.culprit.check.allowed or 1e-4), experiment.residual(experiment.result) / 3
        )
        self._matches = cache(self._find_matches)

    def finding(self) -> Finding | None:
        comparison, name = self._experiment.comparison, self._experiment.tensor
        result = comparison.dump.real(comparison.pairs[name].theirs)
        made = (each for each in self._operations if each.name and each.value is not None)
        if (last := next((x for x in made if np.array_equal(x.value, result, equal_nan=True)), None)) is None:  # type: ignore[arg-type]
            return None
        pairs = ((each, own) for each in self._unmatched_behind(last)[:-1] for own in self._stand_ins(each))
        end, name = next((pair for pair in pairs if self._mends(*pair)), (last, name))
        if not (steps := [each for each in self._unmatched_behind(end) if each.name]):
            return None
        sources = [each for step in steps for each in step.inputs if each not in steps]
        is_open = any(not each.name and each.value is not None and not self._matches(each) for each in sources)
        if is_open and len({each.source for each in steps}) > _FEW_LINES:
            return None  # Nothing matches all the way back to an input, so the divergence cannot be placed.
        if name in self._matched and any(name in self._matches(each) for each in sources):
            return self._lost(steps, name)
        return self._computed_otherwise(steps, layers_behind(comparison.graph, [name], self._matched.__contains__))

    def _lost(self, steps: list[Operation], after: str) -> Finding:
        graph, main = self._experiment.comparison.graph, self._main(steps)
        main = next((each for each in steps if each.is_in_place or each.leaves_pytorch), main)
        frozen = why_frozen(self._experiment, self._path, self._operations, steps, is_lost=True)
        text = f"The file lacks a step that the module takes after {after!r}: {_in_words(steps, main)}."
        text += " It writes in place, which an export can lose: compute a new tensor instead." * main.is_in_place
        hint = Hint(HintKind.FROZEN if frozen else HintKind.MISSING_STEP, f"{text} {frozen}".strip())
        around = tuple(filter(None, (graph.producers.get(after), *graph.consumers.get(after, ()))))
        return Finding((hint,), around, overrides_pass=True, is_between=True, source=main.source, module=main.module)

    def _computed_otherwise(self, steps: list[Operation], layers: tuple[Layer, ...]) -> Finding:
        graph, main = self._experiment.comparison.graph, self._main(steps)
        follows_shapes = any(x in self._constants and not graph.is_constant(x) for layer in layers for x in layer.reads)
        frozen = (
            "" if follows_shapes else why_frozen(self._experiment, self._path, self._operations, steps, is_lost=False)
        )
        text = f"The module computes {_in_words(steps, main)}. "
        text += f"The file has {some((each.name for each in layers), 3)} there, with a different result."
        hint = Hint(HintKind.FROZEN if frozen else HintKind.PATTERN, f"{text} {frozen}".strip())
        is_one_line = all(each.source == main.source for each in steps)
        return Finding((hint,), layers, overrides_pass=bool(frozen), source=main.source * is_one_line)

    def _main(self, steps: list[Operation]) -> Operation:
        """The first step that reads a computed tensor, rather than one that only prepares a mask."""
        fed = (x for x in steps if any(set(self._matches(each)) - self._constants.keys() for each in x.inputs))
        return next(fed, steps[0])

    def _find_matches(self, operation: Operation) -> list[str]:
        if (value := operation.value) is None:
            return []
        names = self._by_size.get(value.size, ())
        return [name for name in names if _gap(self._ours[name], value, self._tolerance) <= self._tolerance]

    @cached_property
    def _matched(self) -> set[str]:
        """Our tensors that the module has too."""
        found = {each for x in self._operations for each in self._matches(x) if not self._is_idle(each)}
        return found | set(self._experiment.source.feeds)

    def _is_idle(self, name: str) -> bool:
        """Whether a layer computes it to no effect, as a rotation by 0 does. It then matches what came before."""
        layer, values = self._experiment.source.graph.producers.get(name), self._ours
        if layer is None or name in self._constants or only_converts(layer) or all(OPS[x.op].raw for x in layer.nodes):
            return False
        return any(np.array_equal(values[name], values[each]) for each in layer.reads if each in values)

    def _unmatched_behind(self, end: Operation) -> list[Operation]:
        """The ops that lead to `end`, in running order, back to those whose results we have too."""
        found = {end}
        for operation in reversed(self._operations):
            found.update(each for each in operation.inputs if operation in found and not self._matches(each))
        return [each for each in self._operations if each in found]

    def _stand_ins(self, operation: Operation) -> list[str]:
        """Our tensors that its result might replace: its sources, the first unmatched ones, and the most similar."""
        if (value := operation.value) is None or self._experiment.is_misshapen or self._experiment.budget.is_spent:
            return []
        computed = {name: self._ours[name] for name in self._by_size.get(value.size, ()) if name not in self._constants}
        names = [name for name, x in computed.items() if x.dtype.kind == value.dtype.kind and _layouts(value, x.shape)]
        sources = {name for each in self._unmatched_behind(operation) for x in each.inputs for name in self._matches(x)}
        orders = (
            [name for name in reversed(names) if name in sources],
            [name for name in names if name not in self._matched],
            sorted(names, key=lambda name: _gap(self._ours[name], value, 0)),
        )
        return list(dict.fromkeys(name for order in orders for name in order[:_NEAREST]))

    def _mends(self, operation: Operation, name: str) -> bool:
        experiment, ours = self._experiment, self._ours[name]
        assert operation.value is not None
        values = min(_layouts(operation.value, ours.shape), key=lambda each: measure(ours, each).relative_l2)

        def rule(node: Node, draft: Draft) -> list[Node]:
            return [*renamed([node], {name: draft.like(name)}), make_node("convert", [draft.constant(values)], name)]

        makers = frozenset(
            node for layer in experiment.source.graph.layers for node in layer.nodes if name in node.outputs
        )
        predicted = experiment.predict(Edit(makers, rule) if makers else Edit(inputs={name: values}))
        return (
            predicted is not None
            and experiment.error_of(predicted) < experiment.error / FAR_BETTER
            and experiment.accepts(predicted)
        )


def _layouts(theirs: Array, shape: Shape) -> list[Array]:
    return [each.apply(theirs, shape) for each in arrangements(shape, theirs.shape)]


def _gap(ours: Array, theirs: Array, enough: float) -> float:
    """The relative error in the layout that fits best. It is only an estimate if it is well over `enough`."""

    def gap(a: Array, b: Array) -> float:
        a, b = (np.nan_to_num(each.astype(np.float64), nan=1e30).clip(-MASK, 1e30) for each in (a, b))
        is_open = (a > -MASK) | (b > -MASK)  # beside a mask that both have, any scores would seem alike
        return measure(a[is_open], b[is_open]).relative_l2 if is_open.any() else 0.0

    estimates = ((gap(sketch(ours), sketch(each)), each) for each in _layouts(theirs, ours.shape))
    rough, best = min(estimates, key=lambda each: each[0], default=(math.inf, ours))
    return gap(ours, best) if rough <= 10 * enough else rough


def _in_words(steps: Sequence[Operation], main: Operation) -> str:
    """The ops on the line of the `main` one."""
    names = list(dict.fromkeys(each.name for each in steps if (each.source, each.module) == (main.source, main.module)))
    listed = ", ".join(names if len(names) <= 4 else [*names[:2], "...", names[-1]])
    more = len({each.source for each in steps[steps.index(main) :]}) - 1
    return listed + main.place + f", and {plural(more, 'line')} more" * bool(more)
