"""The StableHLO operators that converters leave where TFLite has no builtin of its own."""

from __future__ import annotations

from typing import get_args

from mslite_tool.errors import UnsupportedError
from mslite_tool.importers.tflite.site import Site, translates
from mslite_tool.ops.stablehlo import Combiner, Slices


def _combiner(site: Site, subgraph: int) -> str | None:
    """The one op of a body that combines two scalars. None if it returns the second."""
    body = site.body(subgraph)
    nodes = [node for layer in body.layers for node in layer.nodes]
    if len(body.inputs) == 2 and not body.layers and body.outputs == body.inputs[1:]:
        return None
    is_one_op = len(body.layers) == len(nodes) == 1 and nodes[0].op in get_args(Combiner)
    if is_one_op and sorted(nodes[0].inputs) == sorted(body.inputs) and nodes[0].outputs == body.outputs:
        return nodes[0].op
    raise UnsupportedError("its body is not one sum, product, minimum, maximum or logical operation")


@translates("STABLEHLO_GATHER")
def gather(
    site: Site,
    x: str,
    indices: str,
    *,
    offset_dims: list[int],
    collapsed_slice_dims: list[int],
    start_index_map: list[int],
    index_vector_dim: int,
    slice_sizes: list[int],
) -> str:
    slices = Slices(tuple(offset_dims), tuple(collapsed_slice_dims), tuple(start_index_map), index_vector_dim)
    return site.result("gather_slices", x, indices, slices=slices, sizes=tuple(slice_sizes))


@translates("STABLEHLO_SCATTER")
def scatter(
    site: Site,
    x: str,
    indices: str,
    updates: str,
    *,
    update_window_dims: list[int],
    inserted_window_dims: list[int],
    scatter_dims_to_operand_dims: list[int],
    index_vector_dim: int,
    update_computation_subgraph_index: int,
) -> str:
    axes = tuple(update_window_dims), tuple(inserted_window_dims), tuple(scatter_dims_to_operand_dims)
    combiner = _combiner(site, update_computation_subgraph_index)
    return site.result("scatter_slices", x, indices, updates, slices=Slices(*axes, index_vector_dim), combiner=combiner)


@translates("STABLEHLO_REDUCE_WINDOW")
def reduce_window(
    site: Site,
    x: str,
    first: str,
    *,
    window_dimensions: list[int],
    window_strides: list[int],
    base_dilations: list[int],
    window_dilations: list[int],
    padding: list[int],
    body_subgraph_index: int,
) -> str:
    if (combiner := _combiner(site, body_subgraph_index)) is None:
        raise UnsupportedError("its body combines nothing")
    ones = (1,) * len(window_dimensions)
    return site.result(
        "reduce_window",
        x,
        first,
        window=tuple(window_dimensions),
        strides=tuple(window_strides) or ones,
        base_dilations=tuple(base_dilations) or ones,
        dilations=tuple(window_dilations) or ones,
        pads=tuple(padding) or (0, 0) * len(ones),
        combiner=combiner,
    )
