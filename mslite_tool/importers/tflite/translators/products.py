"""Convolutions and matrix products, in float, integer and hybrid form."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from mslite_tool.errors import UnsupportedError
from mslite_tool.graph import Tensor, is_float
from mslite_tool.importers.site import real
from mslite_tool.importers.table import Translator
from mslite_tool.importers.tflite.site import TRANSLATORS, Site, int32, translates
from mslite_tool.ops.window import Pads

Product = Callable[[str, str, str], str]  # emits the layer for an input, weights and a bias


def pads_of(padding: str) -> Pads:
    return "same" if padding == "SAME" else ()


def is_hybrid(site: Site, x: str, w: str) -> bool:
    """Float input and quantised weights: the runtime quantises the input as it arrives."""
    dtype = site.tensor(x).dtype
    return site.tensor(w).quant is not None and dtype is not None and is_float(dtype)


def whole_weights(site: Site, w: str) -> str:
    """A hybrid layer's raw weights as floats. They are signed even where old files call them uint8."""
    signed = site.emit("cast", w, to=np.dtype(np.int8)) if site.tensor(w).dtype == np.uint8 else w
    return site.emit("cast", signed, to=np.dtype(np.float32))


def _hybrid(
    site: Site, product: Product, x: str, w: str, bias: str, *, symmetric: bool, axis: int, in_turn: bool = False
) -> str:
    quant = site.tensor(w).quant
    assert quant is not None
    if quant.block:  # each block's scale enters the sums
        weights, w_scales = site.emit("convert", w), real([1])
    else:
        weights, w_scales = whole_weights(site, w), real(quant.scales)
    steps, scales = site.emit_many("tflite_dynamic_quantize", 2, x, symmetric=symmetric, axis=axis)
    return site.result("scale_sums", product(steps, weights, ""), scales, w_scales, bias, in_turn=in_turn)


def _convolution(site: Site, op: str, order: list[int], *size: str, padding: str, **window: Any) -> Product:
    """`order` takes the file's weights to the op's layout."""
    attrs = {"pads": pads_of(padding), "channels_last": True, **window}
    return lambda x, w, bias: site.result(op, x, site.emit("transpose", w, int32(order)), bias, *size, **attrs)


def _conv_2d(is_depthwise: bool) -> Translator:
    def translator(
        site: Site,
        x: str,
        w: str,
        bias: str = "",
        *,
        padding: str,
        stride_h: int,
        stride_w: int,
        dilation_h_factor: int,
        dilation_w_factor: int,
    ) -> str:
        window = {"strides": (stride_h, stride_w), "dilations": (dilation_h_factor, dilation_w_factor)}
        product = _convolution(site, "conv", [3, 0, 1, 2] if is_depthwise else [0, 3, 1, 2], padding=padding, **window)
        if not is_hybrid(site, x, w):
            return product(x, w, bias)
        quant, depth = site.tensor(w).quant, site.extents(w, 4)[3]
        is_grouped = is_depthwise or (site.tensor(x).shape or (depth,))[-1] != depth
        symmetric = quant is not None and len(set(quant.scales)) == 1 and not is_grouped
        return _hybrid(site, product, x, w, bias, symmetric=symmetric, axis=1, in_turn=not (symmetric or is_depthwise))

    return translator


TRANSLATORS.update(CONV_2D=_conv_2d(is_depthwise=False), DEPTHWISE_CONV_2D=_conv_2d(is_depthwise=True))


def _spatial(site: Site, shape: str) -> str:
    return shape and site.emit("slice", shape, int32([1]), int32([-1]))


@translates("TRANSPOSE_CONV")
def transpose_conv(
    site: Site,
    shape: str,
    w: str,
    x: str,
    bias: str = "",
    *,
    padding: str,
    stride_h: int,
    stride_w: int,
    quantized_bias_type: str = "FLOAT32",
) -> str:
    if not bias and quantized_bias_type == "INT32" and site.output.dtype == np.int16:
        bias = site.builder.constant(np.zeros(site.extents(w, 4)[0], np.int32))  # its type says how the sums are scaled
    size = _spatial(site, shape)
    product = _convolution(site, "conv_transpose", [3, 0, 1, 2], size, padding=padding, strides=(stride_h, stride_w))
    return _hybrid(site, product, x, w, bias, symmetric=False, axis=1) if is_hybrid(site, x, w) else product(x, w, bias)


def _conv_3d(is_transposed: bool) -> Translator:
    def translator(
        site: Site,
        first: str,
        w: str,
        third: str = "",
        fourth: str = "",
        *,
        padding: str,
        stride_d: int,
        stride_h: int,
        stride_w: int,
        dilation_d_factor: int,
        dilation_h_factor: int,
        dilation_w_factor: int,
    ) -> str:
        strides, dilations = (stride_d, stride_h, stride_w), (dilation_d_factor, dilation_h_factor, dilation_w_factor)
        window: dict[str, Any] = {"padding": padding, "strides": strides, "dilations": dilations}
        if is_transposed:
            product = _convolution(site, "conv_transpose", [4, 3, 0, 1, 2], _spatial(site, first), **window)
            return product(third, w, fourth)
        return _convolution(site, "conv", [4, 3, 0, 1, 2], **window)(first, w, third)

    return translator


TRANSLATORS.update(CONV_3D=_conv_3d(is_transposed=False), CONV_3D_TRANSPOSE=_conv_3d(is_transposed=True))


@translates("FULLY_CONNECTED")
def fully_connected(
    site: Site,
    x: str,
    w: str,
    bias: str = "",
    *,
    keep_num_dims: bool = False,
    weights_format: str = "DEFAULT",
    asymmetric_quantize_inputs: bool = False,
) -> str:
    if weights_format != "DEFAULT":
        raise UnsupportedError(f"its weights are in format {weights_format}")

    def product(x: str, w: str, bias: str) -> str:
        return site.result("dense", x, w, bias, keep_dims=keep_num_dims)

    if not is_hybrid(site, x, w):
        if (quant := site.tensor(w).quant) and quant.block:
            raise UnsupportedError("weights in blocks need a float input")
        return product(x, w, bias)
    rows = x if keep_num_dims else site.emit("reshape", x, int32([-1, site.extents(w, 2)[1]]))
    if site.blocks and not site.blocks.shape:  # the runtime's kernel for the older form has no symmetric mode
        asymmetric_quantize_inputs = True
    return _hybrid(site, product, rows, w, bias, symmetric=not asymmetric_quantize_inputs, axis=-1)


@translates("BATCH_MATMUL")
def batch_matmul(
    site: Site, a: str, b: str, *, adj_x: bool = False, adj_y: bool = False, asymmetric_quantize_inputs: bool = False
) -> str:
    if not is_hybrid(site, a, b):
        return site.result("matmul", a, b, transpose_a=adj_x, transpose_b=adj_y)
    if adj_x:
        rank = len(site.tensor(a).shape or ())
        a = site.emit("transpose", a, int32([*range(rank - 2), rank - 1, rank - 2]))

    def product(a: str, b: str, _bias: str) -> str:
        return site.result("matmul", a, b, transpose_b=adj_y)

    return _hybrid(site, product, a, b, "", symmetric=not asymmetric_quantize_inputs, axis=-1)


def real_weights(site: Site, w: str) -> str:
    """Weights of a hybrid layer as the real numbers that they stand for."""
    quant = site.tensor(w).quant
    if quant is None:
        return w
    signed = Tensor("", np.dtype(np.int8), quant=replace(quant, zero_points=(0,) * len(quant.scales)))
    return site.emit("convert", site.emit("cast", w, to=signed.dtype, like=signed))
