"""Did the reference get the same input, prepared or handed over in another way?"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from hashlib import blake2b

import numpy as np

from mslite_tool.backends import Kind
from mslite_tool.diagnosis.causes.buffers.misreadings import Misreading, cut_short, reorderings, restridings, retypings
from mslite_tool.diagnosis.causes.buffers.pictures import resizings
from mslite_tool.diagnosis.causes.buffers.preparations import Step, colour_axis, preparations
from mslite_tool.diagnosis.causes.experiment import Experiment
from mslite_tool.diagnosis.causes.hints import HintKind, Hypothesis
from mslite_tool.diagnosis.causes.solving import solve
from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.experiments.engine import Edit
from mslite_tool.graph import Array, is_float
from mslite_tool.text import show


def in_inputs(experiment: Experiment) -> Iterator[Hypothesis]:
    """Single mistakes first, then the combinations of the usual ones."""
    inputs = _inputs(experiment)
    if not experiment.comparison.dump.kind.is_model:
        yield from (found for each in inputs for found in resizings(experiment.comparison, each.name))
        yield from (_exchanged(a, b) for a, b in itertools.combinations(inputs, 2) if a.real.shape == b.real.shape)
        yield from (each.hypothesis([step]) for each in inputs for step in _mix_ups(each.real))
    for each in inputs:
        yield from each.distinct(preparations(each.tensor, each.real, each.dtype))


def misread_inputs(experiment: Experiment) -> Iterator[Hypothesis]:
    """The application and the runtime disagree about the input's buffer."""
    for each in _inputs(experiment) if experiment.comparison.dump.kind is Kind.STORED else ():
        yield from each.distinct([step] for step in each.misreadings())


def solved_inputs(experiment: Experiment) -> Iterator[Hypothesis]:
    """Inputs that arrive only in part, or that are normalised with another mean and std."""
    for each in _inputs(experiment) if experiment.comparison.dump.kind is Kind.STORED else ():
        yield from each.cuts()
        for axis in (
            dict.fromkeys((None, colour_axis(each.real))) if experiment.can_fit and is_float(each.real.dtype) else ()
        ):
            yield from each.normalised(axis)


class _Input:
    def __init__(self, experiment: Experiment, name: str) -> None:
        self.experiment, self.name, self.tensor = experiment, name, experiment.comparison.graph.tensors[name]
        self.real, self.dtype = experiment.comparison.meant(name), experiment.comparison.ours[name].dtype

    def hypothesis(self, steps: Sequence[Step]) -> Hypothesis:
        def edit(own: Comparison) -> Edit | None:
            x, kinds = own.meant(self.name).astype(np.float64), {step.kind for step in steps}
            if x.shape != self.real.shape and kinds & {HintKind.INPUT_LAYOUT, HintKind.INPUT_CUT_SHORT}:
                return None  # The edit's strides and counts are valid for one shape only.
            return Edit(inputs={self.name: reduce(lambda values, step: step.apply(values), steps, x)})

        claims = tuple((step.kind, f"when input {self.name!r} {step.text}") for step in steps)
        is_usual = len(steps) == 1 and steps[0].is_usual
        return Hypothesis(claims, edit(self.experiment.comparison) or Edit(), is_usual=is_usual, elsewhere=edit)

    def distinct(self, variants: Iterable[Sequence[Step]]) -> Iterator[Hypothesis]:
        """The variants as hypotheses. Duplicates are dropped, since each would cost a run."""
        seen = set[bytes]()
        for each in map(self.hypothesis, variants):
            if (key := blake2b(each.edit.inputs[self.name].tobytes()).digest()) not in seen:
                seen.add(key)
                yield each

    def misreadings(self) -> list[Step]:
        """Indices are likelier to have the wrong type, and any other input the wrong strides."""
        shape, dtype, (floats, *_) = self.real.shape, self.dtype, retypings(self.dtype)
        layouts = itertools.chain(*itertools.zip_longest(restridings(shape, dtype.itemsize), reorderings(shape)))
        moves = [self._on_bytes(HintKind.INPUT_LAYOUT, each) for each in layouts if each]
        types = [self._on_bytes(HintKind.INPUT_TYPE, each) for each in retypings(dtype)]
        if self.tensor.quant:
            text = f"is not quantised, but {floats.text}"
            types.append(Step(HintKind.INPUT_TYPE, text, lambda x: self.tensor.real(floats.apply(x)), False))
        return types + moves if _are_indices(self.real) else moves + types

    def cuts(self) -> Iterator[Hypothesis]:
        def cut(misreading: Misreading) -> Hypothesis:
            return self.hypothesis([self._on_bytes(HintKind.INPUT_CUT_SHORT, misreading)])

        found = (
            cut_short(self.experiment, self.real.shape, lambda x: cut(x).edit, at_start) for at_start in (False, True)
        )
        return (replace(cut(each), fitted=1) for each in found if each)

    def normalised(self, axis: int | None) -> Iterator[Hypothesis]:
        """Solve for (x - mean) / std, over all values or for each colour along `axis`."""

        def by(*numbers: float) -> Hypothesis:
            """All the numbers start at 1, so that a first step moves each by a tenth of its natural size."""
            gains, shifts = np.reshape(numbers, (2, *shape))
            offsets = (shifts - 1) * spread
            mean, std = (show((each / gains + 0).squeeze().tolist()) for each in (-offsets, 1))
            text = f"is normalised further, as (x - mean) / std with a mean of {mean} and a std of {std}"
            return self.hypothesis([Step(HintKind.INPUT_SCALE, text, lambda x: x * gains + offsets, False)])

        shape, spread = [3 if each == axis else 1 for each in range(self.real.ndim)], float(self.real.std())
        if spread and (
            found := solve(self.experiment, [1.0] * 2 * math.prod(shape), lambda *numbers: by(*numbers).edit)
        ):
            yield replace(by(*found), fitted=len(found))

    def _on_bytes(self, kind: HintKind, misreading: Misreading) -> Step:
        def apply(real: Array) -> Array:
            return self.tensor.real(misreading.apply(self.tensor.stored(real, self.dtype)))

        return Step(kind, f"is {misreading.text}", apply, False)


def _inputs(experiment: Experiment) -> list[_Input]:
    """The inputs to suspect. A probe has none: the user's samples passed, so both sides prepare inputs alike."""
    names = () if experiment.is_misshapen or experiment.comparison.sample.is_probe else experiment.own_inputs
    return [each for name in names if (each := _Input(experiment, name)).real.size]


def _exchanged(a: _Input, b: _Input) -> Hypothesis:
    def edit(own: Comparison) -> Edit:
        return Edit(inputs={a.name: own.meant(b.name), b.name: own.meant(a.name)})

    claim = f"when inputs {a.name!r} and {b.name!r} change places"
    return Hypothesis.on_each(HintKind.INPUT_MIX_UP, claim, edit, a.experiment.comparison)


def _mix_ups(x: Array) -> Iterator[Step]:
    changes: dict[str, Callable[[Array], Array]] = {"is all zeros, as if it was never written": np.zeros_like}
    if x.min() == 0 and x.max() == 1 and not (x * 1.0 % 1).any():
        changes["is all ones, so that it masks nothing"] = np.ones_like
        changes["has its ones and zeros exchanged"] = partial(np.subtract, 1)
    elif _are_indices(x):
        changes |= {"is counted from one higher": partial(np.add, 1), "is counted from one lower": partial(np.add, -1)}
    if x.ndim > 1 and len(x) > 1:
        changes["has its first row in every row"] = lambda values: values[:1].repeat(len(values), 0)
    return (Step(HintKind.INPUT_MIX_UP, text, change, False) for text, change in changes.items())


def _are_indices(x: Array) -> bool:
    return x.dtype.kind == "i" and x.dtype.itemsize > 2
