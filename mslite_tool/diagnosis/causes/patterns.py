"""The shape of an error whose cause is unknown. A pattern counts if undoing it leaves only rounding."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from mslite_tool.backends import Kind
from mslite_tool.diagnosis.align import channel_axis
from mslite_tool.diagnosis.causes.contest import FAR_BETTER, LUCK, luck
from mslite_tool.diagnosis.causes.experiment import FEWEST, Experiment
from mslite_tool.diagnosis.causes.hints import Finding, Hint, HintKind
from mslite_tool.diagnosis.metrics import error_by_channel, norm
from mslite_tool.graph import Array

_WIDEST_BORDER = 3

_Candidates = Iterator[tuple[HintKind, str, Array]]  # the kind, the text, and our result with the pattern undone


def zeros(experiment: Experiment) -> Finding | None:
    if np.nan_to_num(experiment.result, posinf=0, neginf=0).any() and not experiment.expected.any():
        is_read_out = experiment.comparison.dump.kind is Kind.STORED
        cause = ": was the buffer read before the device wrote it?" if is_read_out else "."
        text = f"The reference is all zeros here, and we are not{cause}"
    elif experiment.expected.any() and not experiment.result.any():
        text = "Our values are all zeros here, and the reference's are not."
    else:
        return None
    return Finding((Hint(HintKind.ALL_ZERO, text),))


def error_pattern(experiment: Experiment, is_placed: bool) -> Finding | None:
    """The first pattern that fits. With `is_placed`, the fault is already located, so its extent is not reported."""
    ours, theirs = experiment.result.astype(np.float64), experiment.expected.astype(np.float64)
    if (
        experiment.is_misshapen
        or experiment.freedom < FEWEST
        or not (np.isfinite(ours).all() and np.isfinite(theirs).all())
    ):
        return None
    axis = channel_axis(experiment.comparison.graph, ours.ndim)
    for pattern in (_clipping, _affine, _channels, _channel_offsets, *[_places] * (not is_placed), _border):
        for kind, text, undone in pattern(ours, theirs, axis):
            if (error := experiment.error_of(undone)) < experiment.error / FAR_BETTER and experiment.accepts(undone):
                # Rounding too may be worst in a few channels or at the border, but it never has a gain.
                overrides_pass = (
                    kind is HintKind.FACTOR and luck(experiment, error, [experiment.error], fitted=2) < LUCK
                )
                text = f"On this sample, {text[0].lower()}{text[1:]}" if len(experiment.peers.errors) > 1 else text
                return Finding((Hint(kind, text, residual=experiment.residual(undone)),), overrides_pass=overrides_pass)
    return None


def _clipping(ours: Array, theirs: Array, _axis: int) -> _Candidates:
    def ends(narrow: Array, wide: Array) -> str:
        slack = np.ptp(wide) / 100
        below = [f"below {narrow.min():.4g}"] * bool(wide.min() < narrow.min() - slack)
        above = [f"above {narrow.max():.4g}"] * bool(wide.max() > narrow.max() + slack)
        return " or ".join(below + above)

    if np.ptp(theirs) > np.ptp(ours) / 100 and (cut := ends(theirs, ours)):  # else it is constant
        yield (
            HintKind.CLIPPING,
            f"The reference is clipped: it has nothing {cut}.",
            np.clip(ours, theirs.min(), theirs.max()),
        )
    if cut := ends(ours, theirs):
        lost = theirs - np.clip(theirs, ours.min(), ours.max())
        yield HintKind.CLIPPING, f"Our values are clipped: we have nothing {cut}.", ours + lost


def _affine(ours: Array, theirs: Array, _axis: int) -> _Candidates:
    offset = np.mean(theirs - ours)
    yield HintKind.OFFSET, f"The reference is our result plus {offset:.4g}.", ours + offset
    if ours.var():
        factor = np.vdot(ours, theirs) / np.vdot(ours, ours)
        yield HintKind.FACTOR, f"The reference is our result times {factor:.4g}.", ours * factor
        factor = np.mean((ours - ours.mean()) * theirs) / ours.var()
        offset = theirs.mean() - factor * ours.mean()
        yield (
            HintKind.FACTOR,
            f"The reference is our result times {factor:.4g}, plus {offset:.4g}.",
            ours * factor + offset,
        )


def _channels(ours: Array, theirs: Array, axis: int) -> _Candidates:
    errors = error_by_channel(ours, theirs, axis)
    wrong = np.flatnonzero(errors > errors.max() / 20)
    if wrong.size <= max(errors.size / 4, errors.size > 1):
        undone = ours.copy()
        np.moveaxis(undone, axis, 0)[wrong] = np.moveaxis(theirs, axis, 0)[wrong]
        listed = ", ".join(map(str, wrong[:8])) + (", ..." if wrong.size > 8 else "")
        constant = not np.ptp(np.moveaxis(theirs, axis, 0)[wrong].reshape(wrong.size, -1), axis=1).any()
        remark = " The reference is constant there." if constant and ours.size > errors.size else ""
        yield (
            HintKind.CHANNELS,
            f"The error is in {wrong.size} of {errors.size} channels only: {listed}.{remark}",
            undone,
        )


def _places(ours: Array, theirs: Array, channels: int) -> _Candidates:
    """An error that is confined to one contiguous range, along an axis or in memory."""
    for axis in (*range(1, ours.ndim), None):
        a, b = (each.ravel() if axis is None else np.moveaxis(each, axis, 0) for each in (ours, theirs))
        errors = error_by_channel(a, b, 0)
        wrong = np.flatnonzero(errors > errors.max() / 1000)
        stretch = range(wrong.min(initial=len(a)), wrong.max(initial=0) + 1)
        rest = np.delete(b, stretch, 0)
        is_a_border = ours.ndim > 3 and axis not in (None, channels) and len(stretch) <= _WIDEST_BORDER
        if wrong.size > len(stretch) / 2 and rest.size >= FEWEST and norm(rest) > norm(b) / 20 and not is_a_border:
            undone = np.concatenate([a[: stretch.start], b[stretch], a[stretch.stop :]])
            undone = undone.reshape(ours.shape) if axis is None else np.moveaxis(undone, 0, axis)
            places = f"{stretch[0]:,}" + f" to {stretch[-1]:,}" * (len(stretch) > 1)
            where = (
                "values in memory" if axis is None else "channels" if axis == channels else f"indices along axis {axis}"
            )
            yield HintKind.PATTERN, f"Of the {len(a):,} {where}, the error is only in {places}.", undone


def _channel_offsets(ours: Array, theirs: Array, axis: int) -> _Candidates:
    if ours.size >= FEWEST * ours.shape[axis]:
        offsets = np.mean(theirs - ours, tuple(each for each in range(ours.ndim) if each != axis), keepdims=True)
        yield HintKind.OFFSET, "Each channel is off by a constant of its own, as with a wrong bias.", ours + offsets


def _border(ours: Array, theirs: Array, axis: int) -> _Candidates:
    for width in range(1, _WIDEST_BORDER + 1) if ours.ndim > 2 else ():
        spatial = [each not in (0, axis) and extent > 2 * width for each, extent in enumerate(ours.shape)]
        if any(spatial):
            inner = tuple(slice(width, -width) if is_spatial else slice(None) for is_spatial in spatial)
            undone = theirs.copy()
            undone[inner] = ours[inner]
            yield HintKind.BORDER, f"The error is only on the border, {width} deep: look at the padding.", undone
