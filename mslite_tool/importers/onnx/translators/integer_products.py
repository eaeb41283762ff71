"""The products of dynamic and weight-only quantisation, whose results are int32 or float."""

from __future__ import annotations

from typing import Any

import numpy as np

from mslite_tool.graph import Quant, Rounding, Shape, Tensor
from mslite_tool.importers.onnx.site import Site
from mslite_tool.importers.onnx.table import MICROSOFT, Unusual, translates
from mslite_tool.importers.onnx.translators.scales import Scaling, onnx_dynamic_quantize
from mslite_tool.importers.onnx.translators.windows import CONVOLUTION, convolution
from mslite_tool.importers.site import integers, real
from mslite_tool.ops.quantized.operands import WHOLE
from mslite_tool.ops.rules import require
from mslite_tool.ops.runtime_scales import unpack_bits

_SUMS = Tensor("", np.dtype(np.int32), quant=WHOLE)


def _product(site: Site, op: str, x: str, w: str, x_zero: str | None, w_zero: str | None, **attrs: Any) -> str:
    """The exact int32 result of `op` on `x` and `w` less their zero points."""
    one, weights = site.builder.constant(real(1)), site.value(w)
    x_scaling, w_scaling = (
        Scaling(site, one, x_zero, axis=-2),
        Scaling(site, one, w_zero, axis=0 if op == "conv" else -1),
    )
    x_quant = x_scaling.constant(site.dtype(x))
    w_quant = w_scaling.constant(site.dtype(w), None if weights is None else weights.shape)

    def sums(operand: str, quant: Quant, bias: str | None = None) -> str:
        # These scales of 1 are not the tensors' own, so they are not labelled with them.
        pairs = ((operand, quant), (w, w_quant))
        factors = (site.emit("identity", name, like=Tensor("", site.dtype(name), quant=q)) for name, q in pairs)
        return site.raw(site.emit(op, *factors, bias, like=_SUMS, **attrs))

    if w_quant and x_quant:
        return sums(x, x_quant)
    if w_quant and x_zero and site.tensors[x_zero].shape in (None, (), (1,)):
        # (x - z) w = x w - z (1 w), so a zero point that is known only at run time leaves x w to the
        # integer kernel. 1 w is constant; for a matrix of weights, one row of it serves as a bias.
        one_row = op == "matmul" and weights is not None and weights.ndim == 2
        ones = site.emit("fill", site.shape_of(x, -1 if one_row else 0), np.array(1, np.uint8))
        minus_zero = site.emit("sub", np.array(0, np.int32), site.cast(site.reshaped(x_zero), np.int32))
        offset = site.emit("mul", sums(ones, WHOLE), minus_zero)
        return sums(x, WHOLE, offset) if one_row else site.emit("add", sums(x, WHOLE), offset)
    centred = (
        site.emit("dequantize", site.raw(name), one, scaling.zero, axis=scaling.axis)
        for name, scaling in ((x, x_scaling), (w, w_scaling))
    )
    return site.cast(site.emit(op, *(site.cast(each, np.float64) for each in centred), **attrs), np.int32)


@translates("MatMulInteger")
def matmul_integer(site: Site, a: str, b: str, a_zero: str | None = None, b_zero: str | None = None) -> str:
    return _product(site, "matmul", a, b, a_zero, b_zero)


@translates("ConvInteger", passes_to=CONVOLUTION)
def conv_integer(
    site: Site, x: str, w: str, x_zero: str | None = None, w_zero: str | None = None, **attributes: Any
) -> str:
    return _product(site, "conv", x, w, x_zero, w_zero, **convolution(site, w, **attributes))


@translates("MatMulIntegerToFloat", domain=MICROSOFT, as_stored=True)
def matmul_to_float(
    site: Site,
    a: str,
    b: str,
    a_scale: str,
    b_scale: str,
    a_zero: str | None = None,
    b_zero: str | None = None,
    bias: str | None = None,
) -> str:
    sums = site.cast(matmul_integer(site, a, b, a_zero, b_zero), np.float32)
    y = site.emit("mul", sums, site.emit("mul", a_scale, b_scale))
    return site.emit("add", y, bias) if bias else y


@translates("DynamicQuantizeMatMul", domain=MICROSOFT)
def dynamic_matmul(site: Site, a: str, b: str, b_scale: str, b_zero: str | None = None, bias: str | None = None) -> str:
    raw, a_scale, a_zero = onnx_dynamic_quantize(site, a)
    return matmul_to_float(site, raw, b, a_scale, b_scale, a_zero, b_zero, bias)


@translates("MatMulNBits", domain=MICROSOFT)
def matmul_n_bits(
    site: Site,
    a: str,
    b: str,
    scales: str,
    zeros: str | None = None,
    groups: str | None = None,
    bias: str | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
    weight_prepacked: int = 0,
) -> str:
    """`b` has a row of K packed values for each of N outputs, with a scale for each block of a row.

    `groups` says which block each of the K is in, where they are not in order. `zeros` are packed, or floats.
    """
    if weight_prepacked or bits not in (2, 4, 8):
        raise Unusual("its weights are packed for a GPU" if weight_prepacked else f"its weights have {bits} bits")

    def rows(packed: str, length: int) -> str:
        return site.emit("unpack_bits", site.reshaped(packed, N, -1), bits=bits, count=length)

    require(block_size > 0, f"its block size is {block_size}")
    blocks, is_packed = -(-K // block_size), not zeros or site.dtype(zeros) == np.uint8
    if is_packed and not groups and (quant := _blocks(site, scales, zeros, (N, blocks), block_size, bits)):
        labelled = site.emit("identity", rows(b, K), like=Tensor("", np.dtype(np.uint8), quant=quant))
        weights = site.emit("convert", labelled, like=Tensor("", np.dtype(np.float32)))
    else:
        given = [site.reshaped(scales, N, -1)]
        given += [rows(zeros, blocks) if is_packed else site.reshaped(zeros, N, -1)] if zeros else []
        if groups:
            order = site.emit("slice", groups, integers([0]), integers([K]))
            given = [site.emit("gather", each, order, integers(1)) for each in given]
        scale, zero, *_ = *given, site.builder.constant(1 << (bits - 1))
        weights = site.emit("dequantize", rows(b, K), scale, zero, axis=1, block=0 if groups else block_size)
    return site.emit("matmul", a, weights, bias, transpose_b=True)


def _blocks(site: Site, scales: str, zeros: str | None, shape: Shape, block: int, bits: int) -> Quant | None:
    """The weights' label, if the scales and the packed zero points are constant. `shape` counts rows and blocks."""
    scale, zero = site.value(scales), site.value(zeros) if zeros else np.array(1 << (bits - 1))
    if scale is None or zero is None:
        return None
    if zeros:
        zero = unpack_bits(zero.reshape(shape[0], -1), bits=bits, count=shape[1])
    return Quant.of_blocks(scale.reshape(shape), zero, Rounding.ONNX, 1, block, bits)
