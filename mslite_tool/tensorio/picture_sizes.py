"""A model with a dynamic height and width may still need multiples of its stride."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from mslite_tool.errors import Error, InputError
from mslite_tool.graph import Array, Graph, Shape, Value
from mslite_tool.planner.infer import infer_graph
from mslite_tool.tensorio.images import Picture

_STRIDES = (2, 4, 8, 16, 32, 64, 128, 14)  # of pyramids, and of DINOv2's patches
_USUAL_SIZES = (224, 256, 299, 320, 384, 416, 512, 518, 640, 32, 28)  # where a dense layer fixes one


def check_picture_sizes(graph: Graph, values: Mapping[str, Value], pictures: Mapping[str, Picture]) -> None:
    """If the shapes do not work out and another size of picture mends that, the error gives the size."""
    free = {name: picture for name, picture in pictures.items() if picture.sets_size}
    if not free or (failure := _failure(graph, values)) is None:
        return
    height, width = next(iter(free.values())).size
    for size in _sizes_near(height, width):
        shapes = {name: _resized(np.shape(values[name]), picture, size) for name, picture in free.items()}  # type: ignore[arg-type]
        hollow: dict[str, Array] = {
            name: np.broadcast_to(np.zeros((), graph.tensors[name].dtype), shape) for name, shape in shapes.items()
        }
        if _failure(graph, {**values, **hollow}) is None:
            flags = (
                f"--shape {f'{name}=' * (len(graph.inputs) > 1)}{','.join(map(str, each))}"
                for name, each in shapes.items()
            )
            raise InputError(
                f"the model cannot take a picture of {width}x{height} ({failure}). "
                f"It takes {size[1]}x{size[0]}: add {' '.join(flags)}"
            )


def _failure(graph: Graph, values: Mapping[str, Value]) -> Error | None:
    try:
        infer_graph(graph, values)
    except Error as error:
        return error
    return None


def _sizes_near(height: int, width: int) -> Iterator[tuple[int, int]]:
    for stride in _STRIDES:
        yield max(round(height / stride), 1) * stride, max(round(width / stride), 1) * stride
    yield from ((size, size) for size in _USUAL_SIZES)


def _resized(shape: Shape, picture: Picture, size: tuple[int, int]) -> Shape:
    declared = picture.tensor.shape or ("?",) * len(shape)
    extents = dict(zip("HW", size, strict=True))
    axes = zip(picture.layout, shape, declared, strict=True)
    return tuple(extents.get(axis, now) if isinstance(stated, str) else now for axis, now, stated in axes)
