"""What the lines of a text mean for a model's input: rows, samples, or mere wrapping."""

from __future__ import annotations

import math
from functools import partial

from mslite_tool.errors import InputError
from mslite_tool.graph import Array, Tensor, is_float
from mslite_tool.tensorio.tensor_set import Adapter
from mslite_tool.text import format_shape


def from_lines(widths: Array, has_commas: bool) -> Adapter | None:
    """For flat values, of which each line held so many."""
    return partial(_arranged, widths, has_commas) if len(widths) > 1 and widths.max() > 1 else None


def _arranged(widths: Array, has_commas: bool, values: Array, tensor: Tensor) -> tuple[Array, list[str]]:
    rows, columns, is_table = len(widths), int(widths[0]), bool((widths == widths[0]).all())
    if tensor.shape is None:
        return values.reshape(rows, columns) if is_table else values, []
    wanted = [extent for extent in tensor.shape if extent != 1]
    is_open = any(isinstance(extent, str) for extent in wanted)
    joined = values, [f"joined its {rows:,} lines"]
    table = f"it has {rows:,} rows of {columns:,} values, but the model takes {format_shape(tensor.shape)}"
    if not is_open and math.prod(map(int, wanted)) == values.size:
        if is_table and rows != columns and wanted == [columns, rows]:
            raise InputError(f"{table}; transpose it, or put all the values on one line")
        return joined
    if len(wanted) == 1 and is_open:
        are_pairs = has_commas and is_table and columns == 2 and values.dtype.kind == "i"
        if are_pairs and tensor.dtype and is_float(tensor.dtype):
            raise InputError("each line may be two values, or one with a decimal comma; write decimal points")
        return joined
    if not is_table:
        if is_open and (isinstance(tensor.shape[0], str) or not (widths[:-1] == columns).all()):
            odd = int((widths != columns).argmax())
            raise InputError(
                f"its rows differ in length: row {odd + 1:,} has {widths[odd]:,} values, and the first {columns:,}. "
                "If its lines are only wrapped, give --shape"
            )
        return joined
    row = math.prod(extent for extent in wanted if isinstance(extent, int))
    if is_open and len(wanted) > 2 and isinstance(wanted[0], str) and row == columns:
        return joined  # Each line has a flattened sample.
    if is_open and wanted[-1] != columns and isinstance(wanted[-1], int) and wanted[0] != rows:
        raise InputError(f"{table}. If its lines are only wrapped, give --shape")
    return joined if is_open and len(wanted) > 2 else (values.reshape(rows, columns), [])
