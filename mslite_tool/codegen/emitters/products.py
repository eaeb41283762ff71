"""Convolutions and matrix products."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from mslite_tool.codegen.emitters.windows import window_struct
from mslite_tool.codegen.program import Pointer, Symbol, Variable
from mslite_tool.codegen.site import Site, emits, is_narrow, refuse_unless, require_real
from mslite_tool.graph import Array
from mslite_tool.ops.quantized.fixed_point import quantize_multiplier
from mslite_tool.ops.quantized.operands import quant_of
from mslite_tool.ops.quantized.products import Requantisation, output_multipliers, requantisation
from mslite_tool.ops.window import scattering, sliding, split_image


def _product(site: Site, y: Variable, x: Variable, w: Variable, bias: Variable | None, length: int) -> Pointer:
    """`w` has a row of `length` weights for each output channel."""
    require_real(x, w, y)
    if not site.has_integer_rule():
        if w.data is not None and not w.quant and np.array_equal(w.data, w.data.clip(-128, 127).round()):
            w = site.constant("weights", w.data, np.int8)  # such as a hybrid layer's, which the graph holds as floats
        row = site.scratch("row", np.float64, (length,))
        return Pointer(
            "Product", {"arithmetic": Symbol("&nn_sum_real", "product_real"), "weights": w, "bias": bias, "row": row}
        )
    refuse_unless(is_narrow(w), f"{w.dtype} weights")
    kind = requantisation(site.node.op, y, w, bias)
    factors = _factors(kind, output_multipliers(quant_of(x), quant_of(w), quant_of(y)))
    fields = {"arithmetic": Symbol(f"&nn_sum_{kind}", "product_integer"), "weights": w, "bias": bias}
    row = site.scratch("row", np.int32, (length,))
    return Pointer("Product", {**fields, "factors": site.constant("factors", factors, factors.dtype), "row": row})


def _factors(kind: Requantisation, reals: Array) -> Array:
    """In the form that `product_integer.h` gives for each kind."""
    if kind == "float32":
        return reals.astype(np.float32)
    if kind == "float64":
        fractions, exponents = np.frexp(reals)
        return np.stack([np.ldexp(fractions, 63), exponents], -1).astype(np.int64)
    refuse_unless(kind in ("fixed_point", "wide"), "the rounding of these kernels")
    return np.stack(quantize_multiplier(reals), -1)


@emits("conv")
def conv(site: Site, y: Variable, x: Variable, w: Variable, bias: Variable | None = None, **attrs: Any) -> None:
    last = attrs["channels_last"]
    window = window_struct(sliding(split_image(x.shape, last)[1], w.shape[2:], **attrs), last)
    site.call("conv", x, y, window, _product(site, y, x, w, bias, math.prod(w.shape[1:])))


@emits("conv_transpose")
def conv_transpose(
    site: Site,
    y: Variable,
    x: Variable,
    w: Variable,
    bias: Variable | None = None,
    size: Variable | None = None,
    **attrs: Any,
) -> None:
    last, groups, kernel = attrs["channels_last"], attrs["groups"], w.shape[2:]
    window = scattering(split_image(x.shape, last)[1], kernel, output_size=tuple(size.value) if size else (), **attrs)
    taken, made = w.shape[0] // groups, w.shape[1]

    def by_output(whole: Array) -> Array:
        return whole.reshape(groups, taken, made, *kernel).swapaxes(1, 2).reshape(groups * made, taken, *kernel)

    refuse_unless(w.data is not None, "a transposed convolution whose weights are not constant")
    product = _product(site, y, x, site.viewed(w, by_output), bias, taken * math.prod(kernel))
    site.call("conv.conv_transpose", x, y, window_struct(window, last), product)


@emits("dense")
def dense(site: Site, y: Variable, x: Variable, w: Variable, bias: Variable | None = None, **_: object) -> None:
    if bias and bias.ndim != 1:
        bias = site.viewed(bias, np.ravel)
    site.call("matmul", x, y, _product(site, y, x, w, bias, w.shape[1]))


@emits("matmul")
def matmul(
    site: Site,
    y: Variable,
    a: Variable,
    b: Variable,
    bias: Variable | None = None,
    *,
    transpose_a: bool,
    transpose_b: bool,
) -> None:
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])

    def rows(x: Variable, flip: bool) -> Variable:
        """With the summed axis last. If `b` has several matrices, both sides get the whole batch."""

        def view(whole: Array) -> Array:
            matrices = whole[None] if whole.ndim == 1 else whole.mT if flip else whole
            return np.broadcast_to(matrices, batch + matrices.shape[-2:]) if is_batched else matrices

        return site.viewed(x, view) if flip or is_batched or x.ndim == 1 else x

    is_batched = math.prod(b.shape[:-2]) > 1
    x, w = rows(a, transpose_a), rows(b, not transpose_b)
    site.call("matmul", x, y, _product(site, y, x, w, bias, w.shape[-1]))


@emits("tflite_dynamic_quantize")
def tflite_dynamic_quantize(site: Site, y: Variable, x: Variable, *, symmetric: bool, **_: object) -> None:
    refuse_unless(x.dtype == np.float32, f"{x.dtype} arithmetic")
    site.call("hybrid.quantize_dynamically", x, *site.outputs, symmetric, in_place=(x, y))


@emits("scale_sums")
def scale_sums(
    site: Site,
    y: Variable,
    sums: Variable,
    x_scales: Variable,
    w_scales: Variable,
    bias: Variable | None = None,
    *,
    in_turn: bool,
) -> None:
    scales = Pointer("Scales", {"x_scales": x_scales, "w_scales": w_scales, "bias": bias, "in_turn": in_turn})
    site.call_real("hybrid.scale_sums", sums, y, scales, in_place=(sums, y))
