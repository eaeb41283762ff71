"""ONNX Runtime's rotary position embedding. The standard's runs by its definition."""

from __future__ import annotations

from mslite_tool.importers.onnx.site import Site
from mslite_tool.importers.onnx.table import MICROSOFT, Unusual, translates
from mslite_tool.importers.site import integers
from mslite_tool.ops.rules import require


def rotated(site: Site, x: str, cos: str, sin: str, *, interleaved: bool) -> str:
    """Turn pairs of features, one for each column of the tables. `x` has rank 4, and further features pass."""
    pairs = site.extent(cos, -1)
    width = site.emit("add", pairs, pairs)
    turning, rest = site.emit_many("split", 2, x, integers(3), site.extents(width, -1), count=2)
    axis, pairing = (4, [0, 0, 0, -1, 2]) if interleaved else (3, [0, 0, 0, 2, -1])
    a, b = site.emit_many("unstack", 2, site.emit("reshape", turning, integers(pairing), zero_copies=True), axis=axis)
    first = site.emit("sub", site.emit("mul", a, cos), site.emit("mul", b, sin))
    second = site.emit("add", site.emit("mul", b, cos), site.emit("mul", a, sin))
    if not interleaved:
        return site.emit("concat", first, second, rest, axis=3)
    both = site.emit("concat", *(site.emit("unsqueeze", each, integers([4])) for each in (first, second)), axis=4)
    return site.emit("concat", site.emit("reshape", both, site.shape_of(turning)), rest, axis=3)


@translates("RotaryEmbedding", domain=MICROSOFT)
def rotary_embedding(
    site: Site,
    x: str,
    positions: str,
    cos: str,
    sin: str,
    *,
    interleaved: bool = False,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    is_packed_batching: bool = False,
    scale: float = 1.0,
) -> str:
    """`x` is [batch, position, features] or [batch, head, position, feature]. ONNX Runtime ignores `scale`."""
    if is_packed_batching:
        raise Unusual("packed batches are not implemented")
    require(num_heads > 0 or not rotary_embedding_dim, "rotary_embedding_dim needs num_heads")
    last, rank = site.extent(x, -1), site.rank(x)
    if rotary_embedding_dim:
        size = site.emit("div", last, integers(num_heads))
        # ONNX Runtime reads the tables in rows of this length, even if they are as wide as half a head.
        cos, sin = (site.reshaped(each, -1, rotary_embedding_dim // 2) for each in (cos, sin))
    else:
        size = site.emit("mul", site.extent(cos, -1), integers(2))
    size = site.emit("where", site.emit("equal", rank, integers(4)), last, size)
    heads = site.emit("reshape", x, site.extents(0, 0, -1, size), zero_copies=True)
    # A lone position is that of the first token.
    is_offset = site.emit("less", site.rank(positions), integers(2))
    steps = site.emit("where", is_offset, site.count_to(site.extent(x, -2)), integers(0))
    places = site.emit("add", positions, site.reshaped(steps, 1, -1))
    head_axis = site.emit("sub", integers(5), rank)
    tables = [site.emit("unsqueeze", site.emit("gather", each, places, integers(0)), head_axis) for each in (cos, sin)]
    return site.emit("reshape", rotated(site, heads, *tables, interleaved=interleaved), site.shape_of(x))
