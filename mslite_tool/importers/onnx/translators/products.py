"""Matrix products."""

from __future__ import annotations

from typing import Any

from mslite_tool.importers.onnx.site import Site
from mslite_tool.importers.onnx.table import MICROSOFT, translates
from mslite_tool.importers.site import integers


@translates("MatMul")
def matmul(site: Site, a: str, b: str) -> str:
    return site.emit("matmul", a, b)


@translates("Gemm")
def gemm(
    site: Site,
    a: str,
    b: str,
    c: str | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: bool = False,
    transB: bool = False,
) -> str:
    flips: dict[str, Any] = {"transpose_a": transA, "transpose_b": transB}
    bias = site.affine(c, beta) if c and beta else None
    if alpha == 1:
        return site.emit("matmul", a, b, bias, **flips)
    product = site.affine(site.emit("matmul", a, b, **flips), alpha)
    return site.emit("add", product, bias) if bias else product


@translates("FusedMatMul", domain=MICROSOFT, passes_to=(gemm,))
def fused_matmul(
    site: Site, a: str, b: str, *, transBatchA: bool = False, transBatchB: bool = False, **attributes: Any
) -> str:
    a, b = (_rows_inside(site, x) if moved else x for x, moved in ((a, transBatchA), (b, transBatchB)))
    return gemm(site, a, b, **attributes)


def _rows_inside(site: Site, x: str) -> str:
    """From [rows, *batch, columns] to [*batch, rows, columns]."""
    last = site.emit("sub", site.rank(x), integers(1))
    return site.emit("transpose", x, site.extents(site.emit("range", integers(1), last, integers(1)), 0, last))


@translates("Einsum")
def einsum(site: Site, *operands: str, equation: str) -> str:
    return site.emit("einsum", *operands, equation=equation.replace(" ", ""))
