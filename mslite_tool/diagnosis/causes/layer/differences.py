"""How the reference's version of a constant differs from ours, in the plainest words that fit."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mslite_tool.diagnosis.causes.buffers.misreadings import reorderings
from mslite_tool.diagnosis.metrics import measure, norm
from mslite_tool.graph import Array
from mslite_tool.quantisation.schemes import SCHEMES
from mslite_tool.text import plural, show

_CLOSE = 1 / 10  # A description fits if it leaves at most this share of the difference unexplained.
_FEWEST = 4  # A description needs this many values for each number that it fits.
_LARGEST = 2**22  # Roundings and reorderings are tried only on constants of up to this many values.

_Accounts = Iterator[tuple[str, Array]]  # the words, and our values changed as they say


class Account(NamedTuple):
    text: str  # follows the constant's name
    values: Array
    is_mechanism: bool  # it tells what was done to them, and not just where they differ
    rough: str  # A plain statement of the size of the difference.


def difference(ours: Array, theirs: Array) -> Account:
    ours, theirs = np.asarray(ours, np.float64), np.asarray(theirs, np.float64)
    metrics, limit = measure(theirs, ours), _CLOSE * norm(theirs - ours)
    rough = f"changed by {metrics.relative_l2:.2g} (relative L2)"
    if ours.size == 1:
        return Account(f"{show(theirs.item())} instead of {show(ours.item())}", theirs, True, rough)
    if not ours.any():
        return Account("filled with values, where the model has only zeros", theirs, True, "filled with values")
    for accounts in (_zeroed, _scaled, _reordered, _rounded, _clipped, _by_channel, _in_places):
        for text, values in accounts(ours, theirs):
            if norm(values - theirs) <= limit:
                return Account(text, values, accounts not in (_in_places, _by_channel), rough)
    kin = "as those of another checkpoint would be" if metrics.cosine > 0.5 else "so that they are unrelated"
    return Account(f"{rough} all over, {kin}", theirs, False, rough)


def _zeroed(ours: Array, theirs: Array) -> _Accounts:
    is_lost = (np.abs(theirs) < np.abs(ours) / 2) | (ours == 0)
    kept, values = np.flatnonzero(~is_lost), np.where(is_lost, 0, ours)
    if not kept.size:
        yield "all zeros", values
    elif is_lost.ravel()[: kept[-1]].sum() <= np.count_nonzero(ours == 0):
        yield f"cut off after {kept[-1] + 1:,} of its {ours.size:,} values, and the rest are zeros", values
    elif (largest := np.abs(ours[is_lost]).max(initial=0)) <= np.abs(ours[~is_lost]).min():
        yield f"set to zero wherever they are no larger than {largest:.3g}", values
    else:
        yield f"set to zero {_where(is_lost & (ours != 0))}", values


def _scaled(ours: Array, theirs: Array) -> _Accounts:
    gain, offset = np.vdot(ours, theirs) / (np.vdot(ours, ours) or 1), np.mean(theirs - ours)
    yield f"times {gain:.4g}", ours * gain
    yield f"plus {offset:.4g}", ours + offset
    if ours.size >= 2 * _FEWEST and ours.var():
        gain, offset = np.polyfit(ours.ravel(), theirs.ravel(), 1)
        yield f"times {gain:.4g}, plus {offset:.4g}", ours * gain + offset


def _reordered(ours: Array, theirs: Array) -> _Accounts:
    yield from ((each.text, each.apply(ours)) for each in reorderings(ours.shape) if ours.size <= _LARGEST)
    for axis in (axis for axis, extent in enumerate(ours.shape) if 1 < extent <= ours.size / _FEWEST and extent < 4096):
        a, b = (np.moveaxis(each, axis, 0).reshape(ours.shape[axis], -1) for each in (ours, theirs))
        order = (np.square(a).sum(1) - 2 * b @ a.T).argmin(1)
        moved = np.flatnonzero(order != np.arange(len(order)))
        way = "in another order" if len(set(order)) == len(order) else "repeated in place of others"
        listed = ", ".join(f"{at} is our {order[at]}" for at in moved[:3])
        yield f"with {plural(len(moved), 'slice')} along axis {axis} {way} (its {listed})", ours.take(order, axis)
    if ours.size >= 4 * _FEWEST:  # two large samples of one distribution are alike once sorted, but not this alike
        values = np.sort(ours, None)[theirs.argsort(None).argsort()].reshape(ours.shape)
        if norm(values - theirs) < _CLOSE * norm(ours - ours.mean()) / np.sqrt(ours.size):
            yield "in another order", values


def _rounded(ours: Array, theirs: Array) -> _Accounts:
    ratio = norm(theirs - ours) / (norm(ours) or 1)
    for scheme in (each for each in SCHEMES if 1 / 8 < ratio * 2**each.bits < 16 and ours.size <= _LARGEST):
        for axis in range(min(ours.ndim, 2) if scheme.is_by_channel else 1):
            yield f"rounded to {scheme.name}", scheme.round(ours, axis)
    levels = np.sort(theirs, None)
    if len(jumps := np.flatnonzero(np.diff(levels) > norm(theirs - ours) / np.sqrt(ours.size) / 2)) < ours.size / 8:
        centres = np.array([each.mean() for each in np.split(levels, jumps + 1)])
        text = f"rounded to {len(centres):,} levels, which take {(len(centres) - 1).bit_length()} bits"
        text = text if len(centres) > 1 else f"at {centres[0]:.4g} throughout"
        yield text, centres[np.searchsorted(levels[jumps], theirs)]


def _clipped(ours: Array, theirs: Array) -> _Accounts:
    yield f"clipped to {theirs.min():.4g} and {theirs.max():.4g}", ours.clip(theirs.min(), theirs.max())
    yield "without their signs", np.abs(ours)


def _by_channel(ours: Array, theirs: Array) -> _Accounts:
    for axis in (axis for axis, extent in enumerate(ours.shape) if 1 < extent <= ours.size / _FEWEST):
        others = tuple(each for each in range(ours.ndim) if each != axis)
        gains = (ours * theirs).sum(others, keepdims=True) / (np.square(ours).sum(others, keepdims=True) + 1e-300)
        offsets = (theirs - ours).mean(others, keepdims=True)
        yield (
            f"times a factor for each index along axis {axis}, from {gains.min():.3g} to {gains.max():.3g}",
            ours * gains,
        )
        yield f"plus an offset for each index along axis {axis}, as with other zero points", ours + offsets


def _in_places(ours: Array, theirs: Array) -> _Accounts:
    is_changed = np.abs(theirs - ours) > _CLOSE * norm(theirs - ours) / np.sqrt(ours.size)
    if is_changed.mean() <= 1 / 2:
        yield f"changed {_where(is_changed)}", np.where(is_changed, theirs, ours)


def _where(is_marked: Array) -> str:
    """Describe where the marked values are, along the axis on which they are most concentrated."""
    places = [
        np.flatnonzero(np.moveaxis(is_marked, axis, 0).reshape(n, -1).any(1)) for axis, n in enumerate(is_marked.shape)
    ]
    axis = min(range(is_marked.ndim), key=lambda axis: len(places[axis]) / is_marked.shape[axis])
    count, own = f"in {is_marked.sum():,} of {is_marked.size:,} values", places[axis]
    if len(own) in (0, is_marked.shape[axis]):
        return count
    return f"{count}, at {own[0]}" + f" to {own[-1]}" * (len(own) > 1) + f" along axis {axis}"
