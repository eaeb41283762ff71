"""Ops that move stored values of any type."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from mslite_tool.codegen.program import Pointer, Symbol, Variable
from mslite_tool.codegen.site import Site, emits, refuse_unless
from mslite_tool.graph import Array
from mslite_tool.ops import OPS
from mslite_tool.ops.blocks import SHUFFLES
from mslite_tool.ops.movement import crop_and_pad, pad_widths
from mslite_tool.ops.rules import ints
from mslite_tool.ops.views import VIEW_OPS


@emits(*VIEW_OPS)
def view(site: Site, _y: Variable, x: Variable, *parameters: Variable | None, **attrs: Any) -> None:
    def part(whole: Array, index: int) -> Array:
        result = OPS[site.node.op].reference(whole, *(each and each.value for each in parameters), **attrs)
        return result[index] if isinstance(result, tuple) else result

    for index, y in enumerate(site.outputs):
        site.move(x, partial(part, index=index), y)


@emits(*SHUFFLES)
def shuffle(site: Site, y: Variable, x: Variable, *parameters: Variable, **attrs: Any) -> None:
    plan = SHUFFLES[site.node.op](x.shape, *(each.value for each in parameters), **attrs)
    site.move(x, lambda whole: whole.reshape(plan.split).transpose(plan.perm), y)


@emits("tile")
def tile(site: Site, y: Variable, x: Variable, repeats: Variable) -> None:
    spread = [n for pair in zip(ints(repeats.value), x.shape, strict=True) for n in pair]
    site.move(x, lambda whole: np.broadcast_to(np.expand_dims(whole, tuple(range(0, len(spread), 2))), spread), y)


@emits("concat")
def concat(site: Site, y: Variable, *parts: Variable, axis: int) -> None:
    filled = [
        x if x.data is None or x.dtype == y.dtype else site.constant("part", x.data, y.dtype) for x in parts if x.size
    ]
    refuse_unless(all(x.dtype == y.dtype for x in filled), "joining tensors of different types")
    site.call("concat", Pointer("Tensor *const", filled), len(filled), y, axis % y.ndim)


@emits("pad")
def pad(
    site: Site,
    y: Variable,
    x: Variable,
    pads: Variable,
    value: Variable | None = None,
    axes: Variable | None = None,
    *,
    mode: str,
) -> None:
    widths = pad_widths(x.ndim, pads.value, axes.value if axes else None)
    kept, borders = crop_and_pad(x.shape, widths)
    if np.any(np.less(widths, 0)):
        x = site.viewed(x, lambda whole: whole[kept])
    if x.shape == y.shape:
        site.share(x, y)
        return
    fill = site.constant("fill", value.value if value and value.size else 0, y.dtype)
    before = Pointer("int", [width for width, _ in borders])
    site.call("pad", x, y, before, Symbol(f"NN_PAD_{mode.upper()}"), fill)
