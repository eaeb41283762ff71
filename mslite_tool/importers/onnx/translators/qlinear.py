"""Operators whose inputs and result are quantised: QLinear* and QGemm."""

from __future__ import annotations

from functools import partial
from typing import Any

from mslite_tool.importers.onnx.site import Site
from mslite_tool.importers.onnx.table import MICROSOFT, translates
from mslite_tool.importers.onnx.translators.normalization import along_axis
from mslite_tool.importers.onnx.translators.scales import Scaling
from mslite_tool.importers.onnx.translators.windows import CONVOLUTION, POOLING, convolution, pooling
from mslite_tool.importers.site import real
from mslite_tool.ops.rules import require


def _operands(site: Site, *inputs: Any) -> list[str]:
    """The real values of tensors that each come with a scale and a zero point."""
    require(inputs and len(inputs) % 3 == 0 and all(inputs[::3]), "its inputs do not come in threes")
    return [Scaling(site, *inputs[at + 1 : at + 3]).of(inputs[at]) for at in range(0, len(inputs), 3)]


def _bias(site: Site, bias: str | None, x_scale: str, w_scale: str) -> str | None:
    """An int32 bias counts in steps of the product of the two scales."""
    if bias is None:
        return None
    first, second = site.value(x_scale), site.value(w_scale)
    if first is not None and second is not None:
        return Scaling(site, site.builder.constant(first * second), None, axis=-1).of(bias)
    return Scaling(site, site.emit("mul", x_scale, w_scale), None, axis=-1).of(bias)


@translates("QLinearConv", as_stored=True, passes_to=CONVOLUTION)
def conv(
    site: Site,
    x: str,
    x_scale: str,
    x_zero: str,
    w: str,
    w_scale: str,
    w_zero: str,
    y_scale: str,
    y_zero: str,
    bias: str | None = None,
    **attributes: Any,
) -> str:
    attrs = convolution(site, w, **attributes)
    x, w = Scaling(site, x_scale, x_zero).of(x), Scaling(site, w_scale, w_zero, axis=0).of(w)
    return Scaling(site, y_scale, y_zero).store(
        partial(site.emit, "conv", x, w, _bias(site, bias, x_scale, w_scale), **attrs)
    )


@translates("QLinearMatMul", as_stored=True)
def matmul(
    site: Site, a: str, a_scale: str, a_zero: str, b: str, b_scale: str, b_zero: str, y_scale: str, y_zero: str
) -> str:
    a, b = Scaling(site, a_scale, a_zero, axis=-2).of(a), Scaling(site, b_scale, b_zero, axis=-1).of(b)
    return Scaling(site, y_scale, y_zero, axis=-2).store(partial(site.emit, "matmul", a, b))


@translates("QGemm", domain=MICROSOFT, as_stored=True)
def gemm(
    site: Site,
    a: str,
    a_scale: str,
    a_zero: str,
    b: str,
    b_scale: str,
    b_zero: str,
    bias: str | None = None,
    y_scale: str | None = None,
    y_zero: str | None = None,
    *,
    alpha: float = 1.0,
    transA: bool = False,
    transB: bool = False,
) -> str:
    known, dtype = site.value(a_scale), site.dtype(a)
    a_scale = site.affine(a_scale, alpha) if known is None else site.builder.constant(real(alpha) * known)
    a, b = Scaling(site, a_scale, a_zero).of(a), Scaling(site, b_scale, b_zero, axis=0 if transB else 1).of(b)
    bias = _bias(site, bias, a_scale, b_scale)
    product = partial(site.emit, "matmul", a, b, bias, transpose_a=transA, transpose_b=transB)
    return Scaling(site, y_scale, y_zero).store(product, dtype) if y_scale else product()


@translates("QLinearAdd", "QLinearMul", domain=MICROSOFT, as_stored=True)
def binary(site: Site, a: str, *inputs: Any) -> str:
    operands, (y_scale, y_zero, *_) = _operands(site, a, *inputs[:5]), (*inputs[5:], None)
    op = "add" if site.type == "QLinearAdd" else "mul"
    return Scaling(site, y_scale, y_zero).store(partial(site.emit, op, *operands), site.dtype(a))


def _unary(site: Site, op: str, inputs: tuple[Any, ...], *more: Any, **attrs: Any) -> str:
    require(len(inputs) in (4, 5), f"it cannot have {len(inputs)} inputs")
    (x,), (y_scale, y_zero, *_) = _operands(site, *inputs[:3]), (*inputs[3:], None)
    return Scaling(site, y_scale, y_zero).store(partial(site.emit, op, x, *more, **attrs), site.dtype(inputs[0]))


@translates("QLinearSigmoid", domain=MICROSOFT, as_stored=True)
def sigmoid(site: Site, *inputs: str | None) -> str:
    return _unary(site, "sigmoid", inputs)


@translates("QLinearLeakyRelu", domain=MICROSOFT, as_stored=True)
def leaky_relu(site: Site, *inputs: str | None, alpha: float = 0.01) -> str:
    return _unary(site, "leaky_relu", inputs, alpha=alpha)


@translates("QLinearGlobalAveragePool", domain=MICROSOFT, as_stored=True)
def global_average_pool(site: Site, *inputs: str | None, channels_last: bool = False) -> str:
    return _unary(site, "pool", inputs, kind="average", channels_last=channels_last)


@translates("QLinearAveragePool", domain=MICROSOFT, as_stored=True, passes_to=POOLING)
def average_pool(site: Site, *inputs: str | None, channels_last: bool = False, **attributes: Any) -> str:
    return _unary(site, "pool", inputs, kind="average", channels_last=channels_last, **pooling(**attributes))


@translates("QLinearSoftmax", domain=MICROSOFT, as_stored=True)
def softmax(
    site: Site, x: str, x_scale: str, x_zero: str | None, y_scale: str, y_zero: str, *, opset: int, axis: int = -1
) -> str:
    x = Scaling(site, x_scale, x_zero).of(x)
    return Scaling(site, y_scale, y_zero).store(partial(along_axis, site, "softmax", x, axis, opset))


@translates("QLinearConcat", domain=MICROSOFT, as_stored=True)
def concat(site: Site, y_scale: str, y_zero: str, *inputs: str, axis: int) -> str:
    return site.emit("concat", *map(Scaling(site, y_scale, y_zero).requantized, _operands(site, *inputs)), axis=axis)


@translates("QLinearWhere", domain=MICROSOFT, as_stored=True)
def where(site: Site, condition: str, *inputs: Any) -> str:
    require(len(inputs) == 8, f"it cannot have {1 + len(inputs)} inputs")
    a, b = map(Scaling(site, *inputs[6:]).requantized, _operands(site, *inputs[:6]))
    return site.emit("where", condition, a, b, like=site.tensors[a])
