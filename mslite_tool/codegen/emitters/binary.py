"""Element-wise functions of two tensors."""

from __future__ import annotations

from mslite_tool.codegen.program import Pointer, Variable
from mslite_tool.codegen.site import Site, emits, factor, refuse_unless, require_real
from mslite_tool.graph import Rounding
from mslite_tool.ops.quantized.arithmetic import alignment, is_held, prelu_ratios, product_ratio, quotient_ratio
from mslite_tool.ops.quantized.fixed_point import factor_of
from mslite_tool.ops.quantized.operands import dialect


@emits("add", "sub", "mul", "div", "floor_div", "floor_mod", "pow", "minimum", "maximum", "squared_difference", "prelu")
def binary(site: Site, y: Variable, a: Variable, b: Variable) -> None:
    op, in_place = site.node.op, (a if a.data is None and a.size == y.size else b, y)
    require_real(a, b, y)
    if not site.has_integer_rule():
        site.call(f"arithmetic.{op}", a, b, y, in_place=in_place)
    elif op in ("minimum", "maximum"):
        site.call(f"arithmetic_fixed.{op}_fixed", a, b, y, in_place=in_place)
    elif dialect(y) is Rounding.ONNX:
        refuse_unless(op in ("add", "mul"), f"{op} in {y.dtype}")
        a, b = (b, a) if op == "add" and is_held(a.shape, b.shape) else (a, b)
        site.call(f"arithmetic_onnx.{op}_onnx", a, b, y, in_place=in_place)
    else:
        site.call(f"arithmetic_fixed.{op}_fixed", a, b, y, *_fixed_point(op, y, a, b), in_place=in_place)


def _fixed_point(op: str, y: Variable, a: Variable, b: Variable) -> list[Pointer]:
    if op in ("add", "sub", "squared_difference"):
        rule = alignment(op, y, a, b)
        factors = {"a": factor_of(rule.a), "b": factor_of(rule.b), "y": factor_of(rule.y)}
        return [Pointer("Alignment", {"headroom": rule.headroom, **factors})]
    refuse_unless(op in ("mul", "div", "prelu"), f"{op} in {y.dtype}")
    reals = prelu_ratios(y, a, b) if op == "prelu" else [(product_ratio if op == "mul" else quotient_ratio)(y, a, b)]
    return list(map(factor, reals))
