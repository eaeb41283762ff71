"""The metrics that labels imply: the RMSE of targets, the IoU of masks, and the error rate of tokens."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from mslite_tool.diagnosis.outputs.scoring.metric import Figure, Item, Metric
from mslite_tool.errors import InputError, blaming
from mslite_tool.graph import Array, Graph, is_float
from mslite_tool.quantisation.probabilities import probability_source
from mslite_tool.tensorio.feeds import Sample
from mslite_tool.text import format_shape

_MOST_CLASSES = 4096  # of a mask
_SMALLEST_PICTURE = 8  # A mask with at least this many pixels each way is resized to the output, as its picture was.
_LOOKED_AT = 64  # This many labels are examined to tell their kind.


def labelled_metrics(graph: Graph, outputs: Mapping[str, Array], labels: Sequence[Any]) -> Iterator[Metric]:
    """Every metric that the labels could be meant for, for each output. The reference's scores then decide."""
    try:
        some = [np.asarray(labels[at], float) for at in range(min(len(labels), _LOOKED_AT))]
    except (TypeError, ValueError):
        return
    are_whole, rank = all((each % 1 == 0).all() for each in some), max(each.squeeze().ndim for each in some)
    values = np.unique(np.concatenate([np.unique(each) for each in some]))
    is_picture = are_whole and _are_black_and_white(some, values)
    is_binary = are_whole and rank > 0 and {*values[values >= 0]} <= {0, 1, 255}
    for name, output in outputs.items():
        axes = [axis for axis, extent in enumerate(output.shape) if extent > 1]
        if are_whole and rank and not is_float(output.dtype):
            yield IntersectionOverUnion(name, is_picture, None)
        elif are_whole and rank:
            for axis in dict.fromkeys((*axes[:1], *axes[1:2] * (axes[:1] == [0]), *axes[-1:]) if axes[1:] else ()):
                yield from [IntersectionOverUnion(name, is_picture, axis)] * (output.shape[axis] <= _MOST_CLASSES)
            if is_binary or is_picture:
                is_logit = not probability_source(graph, name) and (output.min() < 0 or output.max() > 1)
                yield IntersectionOverUnion(name, is_picture, None, 0 if is_logit else 0.5)
        if are_whole and rank == 1 and is_float(output.dtype) and axes[1:] and not _are_by_frame(some, output):
            yield from (ErrorRate(name, blank) for blank in (0, output.shape[-1] - 1))
        if not is_binary and (is_float(output.dtype) or not are_whole):
            yield RootMeanSquareError(name)


def _are_by_frame(labels: Sequence[Array], scores: Array) -> bool:
    """Whether there is a label for each frame, as for a tagger. CTC labels are fewer than the frames, or padded."""
    classes = scores.shape[-1]
    ends = [each.ravel()[-2:] for each in labels if each.size in scores.shape[:-1]]
    are_padded = [(end == end[0]).all() and not 0 < end[0] < classes - 1 for end in ends]
    return len(ends) == len(labels) and bool(np.mean(are_padded) < 0.9)


def _are_black_and_white(masks: Sequence[Array], values: Array) -> bool:
    """Whether the masks are black-and-white pictures, allowing for the greys that JPEG and resizing leave at edges."""
    is_plain = np.mean([np.mean(np.abs(each - 127.5) > 96) for each in masks]) > 0.8
    return values.max() <= 255 and ({*values} == {0, 255} or bool(is_plain and (values > 127).sum() > 2))


class _Summed(Metric):
    """A metric that is computed from sums over the samples, so only a few numbers are resampled."""

    def __init__(self, output: str) -> None:
        self.read, self._output = {output}, output

    def kept(self, sample: Sample, outputs: Mapping[str, Array]) -> Item:
        return Item({self._output: self._answer(outputs[self._output])}, {})

    def figure(self, items: Sequence[Item], labels: Sequence[Any]) -> Figure:
        with blaming("a label", InputError):
            rows = [self._sums(x.outputs[self._output], np.asarray(y)) for x, y in zip(items, labels, strict=True)]
        table = np.zeros((len(rows), max(map(len, rows))))
        for place, row in enumerate(rows):
            table[place, : len(row)] = row
        return lambda places: self._figure(table[places].sum(0))

    def _answer(self, output: Array) -> Array:
        return np.array(output)

    @abstractmethod
    def _sums(self, answer: Array, label: Array) -> Array: ...

    @abstractmethod
    def _figure(self, sums: Array) -> float: ...

    def _misfit(self, answer: Array, label: Array) -> InputError:
        theirs = format_shape(answer.shape)
        return InputError(f"its shape {format_shape(label.shape)} does not fit the {theirs} of {self._output!r}")


class Accuracy(_Summed):
    name = "accuracy"

    def __init__(self, output: str, edge: float) -> None:
        """A lone score stands for class 1 if it is over the `edge`."""
        super().__init__(output)
        self._edge = edge

    def _answer(self, output: Array) -> Array:
        rows = output.reshape(len(output) if output.ndim > 1 else 1, -1)
        return rows.argmax(1) if rows.shape[1] > 1 else rows[:, 0] > self._edge if is_float(rows.dtype) else rows[:, 0]

    def _sums(self, answer: Array, label: Array) -> Array:
        return np.array([np.sum(answer == label), answer.size])

    def _figure(self, sums: Array) -> float:
        return float(sums[0] / sums[1])


class RootMeanSquareError(_Summed):
    name, is_loss, is_relative = "RMSE", True, True

    def _sums(self, answer: Array, label: Array) -> Array:
        """NaN targets are ignored."""
        answer, label = answer.squeeze(), label.squeeze().astype(float)
        if answer.shape != label.shape and not (label.ndim == 1 and label.size == answer.size):
            raise self._misfit(answer, label)
        gaps = (answer.reshape(label.shape) - label)[np.isfinite(label)]
        return np.array([np.vdot(gaps, gaps), gaps.size])

    def _figure(self, sums: Array) -> float:
        return math.sqrt(sums[0] / max(sums[1], 1))

    def skill(self, figure: float, labels: Sequence[Any]) -> float:
        spread = float(np.nanstd(np.concatenate([np.ravel(each) for each in labels]).astype(float)))
        return 1 - figure / spread if spread else 0.0


class IntersectionOverUnion(_Summed):
    """The mean IoU over the classes in the masks or the output. With two classes, only the foreground counts."""

    name = "IoU"

    def __init__(self, output: str, is_picture: bool, axis: int | None, edge: float | None = None) -> None:
        """The output has scores along `axis`, or one score that counts over an `edge`, or else the classes."""
        super().__init__(output)
        self._axis, self._edge, self._is_picture = axis, edge, is_picture
        self._classes = 2 if edge is not None or is_picture else 255

    def _answer(self, output: Array) -> Array:
        if self._axis is None:
            return (output if self._edge is None else output > self._edge).astype(np.int16)
        self._classes = output.shape[self._axis]
        return output.argmax(self._axis).astype(np.int16)

    def _sums(self, answer: Array, label: Array) -> Array:
        """A label outside the classes, such as 255 or -100, marks a pixel to ignore."""
        answer, label = answer.squeeze(), label.squeeze()
        for axis in (-1, 0) if label.ndim == answer.ndim + 1 else ():
            if label.shape[axis] == self._classes and (label.sum(axis) == 1).all():  # one-hot
                label = label.argmax(axis)
                break
        if label.ndim == answer.ndim == 2 and min(*answer.shape, *label.shape) >= _SMALLEST_PICTURE:
            rows, columns = ((np.arange(n) + 0.5) * m // n for n, m in zip(answer.shape, label.shape, strict=True))
            label = label[np.ix_(rows.astype(int), columns.astype(int))]
        if label.shape != answer.shape:
            raise self._misfit(answer, label)
        label = label > 127 if self._is_picture and self._classes == 2 else label
        counted = (label >= 0) & (label < self._classes) & (answer >= 0)
        answer, label = answer[counted], label[counted].astype(int)
        size = int(max(answer.max(initial=1), label.max(initial=1))) + 1
        shared, ours, right = (np.bincount(each, minlength=size) for each in (label[label == answer], answer, label))
        return np.stack([shared, ours + right - shared], 1).ravel()

    def _figure(self, sums: Array) -> float:
        shared, union = sums.reshape(-1, 2)[int(len(sums) == 4) :].T
        return float(np.mean(shared[union > 0] / union[union > 0])) if union.any() else 1.0

    def skill(self, figure: float, labels: Sequence[Any]) -> float:
        return figure


class ErrorRate(_Summed):
    """The edit distance from the greedy CTC decoding to the right tokens, divided by their number."""

    name, is_loss = "CTC error rate", True

    def __init__(self, output: str, blank: int) -> None:
        super().__init__(output)
        self._blank = blank

    def _answer(self, output: Array) -> Array:
        best = output.argmax(-1)
        return best.T if best.ndim == 2 and best.shape[1] == 1 else np.atleast_2d(best)  # PyTorch has time first

    def _sums(self, answer: Array, label: Array) -> Array:
        """Labels may be padded with blanks or negative numbers."""
        if answer.size != max(answer.shape) or label.squeeze().ndim > 1:
            raise self._misfit(answer, label)
        frames, right = answer.ravel(), label[(label >= 0) & (label != self._blank)]
        said = frames[(np.diff(frames, prepend=-1) != 0) & (frames != self._blank)]
        return np.array([_edits(said, right), len(right)])

    def _figure(self, sums: Array) -> float:
        return float(sums[0] / max(sums[1], 1))

    def skill(self, figure: float, labels: Sequence[Any]) -> float:
        return 1 - figure


def _edits(said: Array, right: Array) -> int:
    """Levenshtein's distance, a row of the table at a time."""
    row = steps = np.arange(len(right) + 1)
    for count, token in enumerate(said, 1):
        best = np.concatenate([[count], np.minimum(row[1:] + 1, row[:-1] + (right != token))])
        row = np.minimum.accumulate(best - steps) + steps
    return int(row[-1])
