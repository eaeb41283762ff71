"""A function of one quantised value, given by all its results. That is exact in every runtime's arithmetic."""

from __future__ import annotations

import numpy as np

from mslite_tool.codegen.program import Variable
from mslite_tool.codegen.site import Site
from mslite_tool.graph import Array
from mslite_tool.ops.quantized.tables import interpolate

_KNOT_SPACING = 128


def every_value(x: Variable) -> Array:
    bounds = np.iinfo(x.dtype)
    return np.arange(bounds.min, bounds.max + 1).astype(x.dtype)


def look_up(site: Site, x: Variable, y: Variable, results: Array) -> None:
    """`results` are for `every_value(x)`."""
    role = f"{site.node.op}_table"
    if results.tobytes() == every_value(x).tobytes():
        site.share(x, y)
    elif x.dtype == y.dtype == np.int16 and (knots := _knots(results, every_value(x))) is not None:
        site.call("lookup.interpolate", x, y, site.constant(role, knots, np.int16), in_place=(x, y))
    else:
        site.call("lookup", x, y, site.constant(role, results, y.dtype), in_place=(x, y))


def _knots(results: Array, values: Array) -> Array | None:
    """Those that give all the results, if there are any: 1 KiB in place of 128. The last is one step beyond int16."""
    known = results[::_KNOT_SPACING].astype(np.int64)
    guess = known[-1] + round((int(results[-1]) - known[-1]) * _KNOT_SPACING / (_KNOT_SPACING - 1))
    tables = (np.append(known, np.clip(guess + off, -32768, 32767)) for off in (0, -1, 1))
    return next((each for each in tables if np.array_equal(interpolate(each, values.astype(np.int64)), results)), None)
